"""Flow-insensitive type inference: the types that each variable's value may have been given where it came in.

Types spread both ways between an argument and each variable that stands in it, so a set may hold too many. It is
empty where nothing is known. Only the checks of field names read the result; no proof does.
"""

from __future__ import annotations

from collections.abc import Iterable

from planner.language.patterns import direction, is_a, is_named, structs
from planner.language.static.occurrences import Owner, Use, UseIndex
from planner.model.ast import theory as n
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, Type, Var

Kinds = frozenset[Type]


def is_matched(use: Use, theory: n.Theory) -> bool:
    """Whether the records in it only take others apart."""
    is_message = isinstance(use.term, Struct) and use.term.key in theory.messages
    if use.role == "step" and isinstance(use.term, Struct):
        return is_message and direction(use.term, theory.agent) == "in"
    return use.role in ("read", "law", "reply", "filter", "clause")


def parts(kinds: Iterable[Type], name: str | None) -> Kinds:
    """The types of a field, or of the items."""
    return _given([kind.part(name) for kind in kinds if has_part(kind, name)])


def has_part(kind: Type, name: str | None) -> bool:
    if isinstance(kind, types.Record):
        return name in kind.fields or (name is not None and types.OTHER_FIELDS in kind.fields)
    return kind is types.ANY or isinstance(kind, types.ListOf if name is None else types.MapOf)


def _given(kinds: Iterable[Type]) -> Kinds:
    return frozenset([kind.inner if isinstance(kind, types.Nullable) else kind for kind in kinds])


class TypeInference:
    def __init__(self, index: UseIndex) -> None:
        self.index, self.theory = index, index.theory
        self._known: dict[object, Kinds] = {
            (key, place): _given(kinds)
            for key, message in self.theory.messages.items()
            for place, kinds in enumerate(zip(*message.forms, strict=True))
        }
        self._declared = dict(self._known)
        for step, use in index.calls("step"):
            if is_matched(use, self.theory) and not self.theory.messages[step.key].forms:
                given = t.variables(use.owner.head) if isinstance(use.owner, n.Clause) else []
                for var in [arg for arg in step.args if isinstance(arg, Var) and arg not in given and arg.name != "_"]:
                    self._add((use.owner, var), Kinds([types.ANY]))
        before = None
        while self._known != before:
            before = dict(self._known)
            self._spread()

    def _of_place(self, holder: Struct, place: int) -> Kinds:
        return self._known.get((holder.key, place), frozenset())

    def of(self, term: Term, owner: Owner, is_matched: bool = False) -> Kinds:
        if pick := types.as_pick(term):
            return _given([pick.type])
        if isinstance(term, Var):
            return self._known.get((owner, term), frozenset())
        if is_a(term, t.INPUT):
            return _given([each.type for each in self.theory.inputs.values() if each.name == term.args[0]])
        if is_a(term, t.FIELD):
            return parts(self.of(term.args[0], owner), str(term.args[1]))
        if is_a(term, t.INDEX):
            whole = self.of(term.args[0], owner)
            return _given([kind.item if isinstance(kind, types.ListOf | types.MapOf) else types.ANY for kind in whole])
        return Kinds([types.ANY] if t.is_record(term) and not is_matched else [])

    def _spread(self) -> None:
        for use in self.index.uses:
            for holder in filter(is_named, structs(use.term)):
                for place, arg in enumerate(holder.args):
                    if (holder.key, place) not in self._declared:
                        self._add((holder.key, place), self.of(arg, use.owner, is_matched(use, self.theory)))
                    self._push(arg, self.of_argument(holder, place), use.owner)
        for atom, owner in self.index.atoms:
            if isinstance(atom, n.Compare) and atom.operator == "=":
                self._push(atom.left, self.of(atom.right, owner), owner)
                self._push(atom.right, self.of(atom.left, owner), owner)
            elif isinstance(atom, n.Compare) and atom.operator == "in":
                self._push(atom.left, parts(self.of(atom.right, owner), None), owner)
        owners = {use.span: use.owner for use in self.index.uses}
        for loop in self.index.loops:
            self._push(loop.variable, parts(self.of(loop.items, owners[loop.span]), None), owners[loop.span])

    def of_argument(self, holder: Struct, place: int) -> Kinds:
        """Of a message's declarations, only those count that list the most of its written constants."""
        forms = self.theory.messages[holder.key].forms if holder.key in self.theory.messages else ()
        scores = [
            sum(x in (kind.members or ()) for x, kind in zip(holder.args[:-1], form, strict=False)) for form in forms
        ]
        best = [form[place] for form, score in zip(forms, scores, strict=True) if score == max(scores)]
        kinds = _given(best) if forms else self._of_place(holder, place)
        return kinds if len(kinds) < 2 or not forms else kinds - {types.ANY}

    def _push(self, pattern: Term, kinds: Kinds, owner: Owner) -> None:
        if pick := types.as_pick(pattern):
            self._push(pick.variable, kinds if pick.type is types.ANY else _given([pick.type]), owner)
        elif isinstance(pattern, Var):
            self._add((owner, pattern), kinds)
        elif is_a(pattern, t.CONS):
            self._push(pattern.args[0], parts(kinds, None), owner)
            self._push(pattern.args[1], kinds, owner)
        elif t.is_record(pattern):
            for name, part in records.fields_of(pattern).items():
                self._push(part, parts(kinds, name), owner)

    def _add(self, key: object, kinds: Kinds) -> None:
        if kinds:
            self._known[key] = self._known.get(key, frozenset()) | kinds
