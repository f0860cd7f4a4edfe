"""Marks the values that a property keeps secret, so that a real run prints none of them.

A mark is an origin, so it passes to whatever is computed, looked up or echoed from the value, and `show` masks all that
has it. No condition can see a mark: a run takes the same steps with or without them.
"""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakSet

from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Var
from planner.model.semantics import provenance

HOLE = Var("Secret")
_MARK = ((t.SECRET, True),)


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


def only_marks(term: Term) -> Term:
    """The term as it passes to another agent in this process: masked as it is here, but with no other origin."""
    if t.is_masked(term):
        marks = tuple([(Struct(t.MASKED, (label,)), True) for label in t.mask_labels(term)])
        is_copy = t.copied_input(term) is not None
        return t.Traced(t.plain(term), marks[:1] if is_copy else (), () if is_copy else marks)
    bare = t.peel(term)
    if isinstance(bare, Struct) and bare.flags & t.TRACED:
        return t.map_arguments(bare, only_marks)
    return bare
