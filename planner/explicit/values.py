"""The values that grounding tries: each of a small type, and one opaque value for any other type.

An opaque value is an unknown that nothing compares. So a run does the same whatever it is, and any value will do in a
replay. As soon as something does compare it, the query is `NotFinite`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from planner.explicit.limits import NotFinite, TooLarge
from planner.model.ast.theory import Theory
from planner.model.diagnostics import Span
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Sum, Symbol, symbols
from planner.model.logic.terms import Key, Struct, Term, Type, Unknown, Var
from planner.model.semantics.context import Context
from planner.model.semantics.solutions import Env
from planner.model.semantics.store import Family
from planner.model.semantics.symbolic_domain import Shape, SymbolicDomain
from planner.model.semantics.unification import Matcher
from planner.model.step import forms

COMPARED = "it compares a value that has too many others beside it to list"
_OPAQUE = (types.TEXT, types.INT, types.DECIMAL, types.TIME)
_FIRST_PICK = 10**6  # the symbols of opaque values count downwards, those of the inputs first


class FiniteDomain(SymbolicDomain):
    """Only truth values are unknown. It notes what conditions ask about."""

    has_arithmetic = False

    def __init__(self, spend: Callable[[int], None]) -> None:
        self._spend = spend
        self.watched: dict[Key, None] = {}
        self.looked_up: set[tuple[Family, str]] = set()
        self._picked: dict[tuple[Var, Type], Unknown] = {}

    def check_time(self) -> None:
        self._spend(1)

    def code(self, constant: Struct | str) -> Sum:
        raise NotFinite(COMPARED)

    def most(self, total: Sum) -> int | None:
        raise NotFinite(COMPARED)

    def note_shape(self, value: Unknown, shape: Shape) -> None:
        raise NotFinite(COMPARED)

    def take_on_trust(self, value: Unknown, claim: str, span: Span | None) -> None:
        raise NotFinite(COMPARED)

    def truth_value(self, guard: Guard) -> Term:
        raise TooLarge("the plan keeps the result of a test in a register")

    def watch(self, fluent: Key) -> None:
        self.watched[fluent] = None

    def note_lookup(self, family: Family, modes: str) -> None:
        self.looked_up.add((family, modes))

    def picked(self, variable: Var, kind: Type) -> Unknown:
        """An opaque value from the other side. It serves for every reception, so nothing may keep it."""
        if (variable, kind) not in self._picked:
            symbol = Symbol(-len(self._picked) - _FIRST_PICK, "int" if kind.is_numeric else "code", variable.name)
            self._picked[variable, kind] = Unknown(Sum.of(symbol), kind)
        return self._picked[variable, kind]


def is_picked(term: Term) -> bool:
    """Whether it is, or was computed from, an opaque value from the other side."""
    return isinstance(term, Unknown) and any(symbol.newest <= -_FIRST_PICK for symbol in symbols([term.value]))


class Inputs(NamedTuple):
    """`samples` has a real value for each opaque one."""

    values: dict[str, Term]
    samples: dict[Term, Term]

    def real(self, term: Term) -> Term:
        """With no origins, and no opaque value."""
        term = t.plain(term)
        if isinstance(term, Struct) and term.flags & t.SYMBOLIC:
            args = tuple(map(self.real, term.args))
            return t.deny(args[0]) if term.name == t.DENIAL else Struct(term.name, args)
        if isinstance(term, Unknown) and is_picked(term):
            name = term.value.terms[0][0].hint.strip("_").lower() or "value"
            return records.example(term.type, name) if term.type in _OPAQUE else Struct(f"some_{name}")
        if isinstance(term, Unknown) and term not in self.samples:
            raise NotFinite("it computes with an input that has too many values to list")
        return self.samples.get(term, term)


def _members(kind: Type, most: int) -> list[Term] | None:
    """None if there are more than `most`."""
    if isinstance(kind, types.Range) and isinstance(kind.low, int) and isinstance(kind.high, int):
        return list(range(kind.low, kind.high + 1)) if kind.high - kind.low < most else None
    if kind.members is None or len(kind.members) > most or any(t.flags_of(item) & t.OPEN for item in kind.members):
        return None
    return list(dict.fromkeys(kind.members))


def all_inputs(theory: Theory, most: int) -> list[Inputs]:
    found = [Inputs({}, {})]
    for name, declared in theory.inputs.items():
        kinds = [Matcher(theory, inputs.values, None).resolve_type(declared.type, {}) for inputs in found]
        found = [more for inputs, kind in zip(found, kinds, strict=True) for more in _with(inputs, name, kind, most)]
        if not 0 < len(found) <= most:
            raise NotFinite(f"the inputs have over {most} combinations of values, or none")
    return found


def _with(inputs: Inputs, name: str, kind: Type, most: int) -> list[Inputs]:
    if (members := _members(kind, most)) is not None:
        return [Inputs(inputs.values | {name: member}, inputs.samples) for member in members]
    is_range = isinstance(kind, types.Range) and isinstance(kind.low, int) and isinstance(kind.high, int)
    if not is_range and kind not in _OPAQUE:
        raise NotFinite(f"the values of ${name} cannot be listed")
    symbol = Symbol(-1 - len(inputs.samples), "int" if kind.is_numeric else "code", name)
    opaque = Unknown(Sum.of(symbol), types.INT if is_range else kind)
    return [Inputs(inputs.values | {name: opaque}, inputs.samples | {opaque: records.example(kind, name)})]


def instances(context: Context, pattern: Term, most: int) -> list[Term]:
    """All that the other side might pick for a pattern. The step function says which of them it can."""
    domain, envs = context.unknowns, [Env()]
    assert isinstance(domain, FiniteDomain)
    if isinstance(pattern, Struct) and pattern.key in context.theory.messages and isinstance(pattern.args[1], Var):
        envs[0][pattern.args[1]] = context.theory.agent
    if t.flags_of(pattern) & t.PARTIAL or forms.forms_of(context, pattern):
        raise NotFinite(f"`{t.show(t.plain(pattern))}` can come with any further fields")
    kinds = {pick.variable: pick.type for pick in reversed(types.picks_in(pattern))}
    for var in [var for var in t.variables(pattern) if var not in envs[0]]:
        extended: list[Env] = []
        for env in envs:
            kind = context.resolve_type(kinds[var], env) if var in kinds else types.untyped("", var.name)
            is_opaque = kind in _OPAQUE or var not in kinds
            members = [domain.picked(var, kind)] if is_opaque else _members(kind, most)
            if members is None or len(extended) + len(members) > most:
                raise NotFinite(f"`{t.show(t.plain(pattern))}` can come with over {most} values")
            extended += [env | {var: member} for member in members]
        envs = extended
    return [context.resolve(pattern, env) for env in envs]
