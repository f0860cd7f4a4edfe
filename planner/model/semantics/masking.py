"""Marks the values that a property keeps secret, so that a real run prints none of them.

A mark is an origin, so it passes to whatever is computed, looked up or echoed from the value, and `show` masks all that
has it. No condition can see a mark: a run takes the same steps with or without them.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from weakref import WeakSet

from planner.model.logic import terms as t
from planner.model.logic.fixed_point import Fixed
from planner.model.logic.terms import Key, Origins, Struct, Term, Var
from planner.model.semantics import provenance

HOLE = Var("Secret")
_MARK = ((t.SECRET, True),)
SHORTEST_INSIDE = 3  # characters; a shorter value turns up by chance inside too many others


class SecretPlaces:
    """Patterns of messages, outcomes and fluents. A value at a `HOLE` is secret, and other variables match anything."""

    def __init__(self, patterns: Iterable[Struct] = ()) -> None:
        self.patterns = frozenset(patterns)
        self._by_key: dict[Key, list[Struct]] = {}
        self._unmarked = WeakSet[Struct]()  # lists with no secret in them; a loop may look one up for each of its items
        for pattern in self.patterns:
            self._by_key.setdefault(pattern.key, []).append(pattern)

    def __bool__(self) -> bool:
        return bool(self.patterns)

    def marked(self, term: Term) -> Term:
        """The term with a mark on each secret value, however deep inside it a pattern matches."""
        bare = t.peel(term)
        if not (self.patterns and isinstance(bare, Struct) and bare.args) or bare in self._unmarked:
            return term
        result = t.map_arguments(bare, self.marked)
        for pattern in self._by_key.get(bare.key, ()):
            if _matches(pattern, bare):
                result = _mark_holes(pattern, result)
        if result is bare and bare.name == t.CONS:
            self._unmarked.add(bare)
        return provenance.inherit(result, term)

    def marked_event(self, event: Struct) -> Struct:
        marked = self.marked(event)
        assert isinstance(marked, Struct)
        return marked


class ShortInputs:
    """Finds copies of inputs in `fresh` values. They are too short to be masked wherever they turn up in a text."""

    def __init__(self, values: Iterable[tuple[str, str]] = ()) -> None:
        """Each is the name of an input, and the spelling of a value in it."""
        self._patterns = [(f"${name}", re.compile(_copy_of(spelt))) for name, spelt in dict.fromkeys(values) if spelt]

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def copied_in(self, term: Term) -> list[str]:
        texts = [text for part in t.subterms(t.plain(term)) if (text := spelling(part))]
        return [label for label, pattern in self._patterns if any(map(pattern.search, texts))]

    def marks(self, term: Term, told: Origins) -> Origins:
        """For the inputs of which the term holds a copy, and its sender has been told."""
        known = {label.partition(".")[0] for label in t.mask_labels(t.Traced(t.NIL, (), told))}
        return provenance.union([(Struct(t.MASKED, (x,)), True) for x in self.copied_in(term) if x in known])


def spelling(term: Term) -> str | None:
    """Of a number, a text or a name."""
    if isinstance(term, Struct):
        return None if term.args or term in (t.TRUE, t.FALSE, t.NULL, t.NIL) else term.name
    return str(term) if isinstance(term, int | Fixed | str) else None


def _copy_of(spelt: str) -> str:
    """A pattern for the value alone or, unless it is very short, as a word or a number of its own in a text."""
    if len(spelt) < SHORTEST_INSIDE:
        return rf"\A{re.escape(spelt)}\Z"
    before, after = [r"\d" if end.isdigit() else r"[^\W\d_]" for end in (spelt[0], spelt[-1])]
    return f"(?<!{before}){re.escape(spelt)}(?!{after})"


def _matches(pattern: Term, term: Term) -> bool:
    bare = t.peel(term)
    if isinstance(pattern, Struct) and isinstance(bare, Struct):
        return pattern.key == bare.key and all(map(_matches, pattern.args, bare.args))
    return isinstance(pattern, Var) or pattern == bare


def _mark_holes(pattern: Term, term: Term) -> Term:
    if pattern is HOLE:
        return provenance.trace(term, via=_MARK)
    bare = t.peel(term)
    if isinstance(pattern, Struct) and isinstance(bare, Struct) and pattern.flags & t.OPEN:
        return provenance.inherit(Struct(bare.name, tuple(map(_mark_holes, pattern.args, bare.args))), term)
    return term


def with_marks(term: Term, paths: Iterable[tuple[str, ...]]) -> Term:
    """The bare value, masked as one that derives from these."""
    return provenance.trace(t.plain(term), via=tuple([(Struct(t.MASKED, path), True) for path in paths]))


def only_marks(term: Term) -> Term:
    """The term as it passes to another agent in this process: masked as it is here, but with no other origin."""
    if t.is_masked(term):
        if copied := t.copied_input(term):
            return t.Traced(t.plain(term), ((Struct(t.MASKED, (copied,)), True),), ())
        return with_marks(term, t.mask_paths(term))
    bare = t.peel(term)
    if isinstance(bare, Struct) and bare.flags & t.TRACED:
        return t.map_arguments(bare, only_marks)
    return bare
