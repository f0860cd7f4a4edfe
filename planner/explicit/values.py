"""The values that grounding tries: each of a small type, and one opaque value for an input of any other.

An opaque value is an unknown that nothing compares. So a run does the same whatever it is, and any value will do in a
replay. As soon as something does compare it, the query is `NotFinite`.
"""

from __future__ import annotations

from typing import NamedTuple

from planner.explicit.limits import NotFinite
from planner.model.ast.theory import Theory
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import Sum, Symbol
from planner.model.logic.terms import Key, Struct, Term, Type, Unknown, Var
from planner.model.semantics.context import Context
from planner.model.semantics.symbolic_domain import SymbolicDomain
from planner.model.semantics.unification import Matcher

COMPARED = "it compares an input that has too many values to list"


class FiniteDomain(SymbolicDomain):
    """Only truth values are unknown. `asked` has the fluents that `learns` has asked about."""

    def __init__(self) -> None:
        self.asked: dict[Key, None] = {}

    def code(self, constant: Struct | str) -> Sum:
        raise NotFinite(COMPARED)

    def most(self, total: Sum) -> int | None:
        raise NotFinite(COMPARED)

    def truth_value(self, guard: object) -> Term:
        raise NotFinite("the plan keeps the result of a test in a register")

    def watch(self, fluent: Key) -> None:
        self.asked[fluent] = None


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
    sample: Term = name if kind is types.TEXT else 0
    if isinstance(kind, types.Range) and isinstance(kind.low, int) and isinstance(kind.high, int):
        sample = kind.low
    elif kind not in (types.TEXT, types.INT):
        raise NotFinite(f"the values of ${name} cannot be listed")
    symbol = Symbol(-1 - len(inputs.samples), "int" if kind.is_integer else "code", name)
    opaque = Unknown(Sum.of(symbol), types.INT if kind.is_integer else types.TEXT)
    return [Inputs(inputs.values | {name: opaque}, inputs.samples | {opaque: sample})]


def instances(context: Context, pattern: Term, most: int) -> list[Term]:
    """All that the other side might pick for a pattern. The step function says which of them it can."""
    envs: list[dict[Var, Term]] = [{}]
    for variable, kind, _ in types.picks_in(pattern) if t.flags_of(pattern) & t.PICKED else ():
        if isinstance(variable, Var) and variable not in envs[0]:
            listed = [(env, _members(context.resolve_type(kind, env), most)) for env in envs]
            envs = [env | {variable: member} for env, members in listed for member in members or ()]
            if len(envs) > most or any(members is None for _, members in listed):
                raise NotFinite(f"`{t.show(t.plain(pattern))}` can come with over {most} values")
            if not envs:
                return []
    if isinstance(pattern, Struct) and pattern.key in context.theory.messages and isinstance(pattern.args[1], Var):
        envs = [{pattern.args[1]: context.theory.agent} | env for env in envs]
    found = [context.resolve(pattern, env) for env in envs]
    if not all(map(t.is_ground, found)):
        raise NotFinite(f"`{t.show(t.plain(pattern))}` has a value with no type")
    return found
