"""Generalization, which keeps partial evaluation finite: points that differ only in their values share a plan node.

A point's outline is its continuations with a hole for each number, input and dynamic value. Its template fills the
holes with the most specific generalization of all that have come to it: a constant where they agree, else a register.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from planner.language.patterns import ARITHMETIC, is_a
from planner.model.ast import theory as n
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import Fixed
from planner.model.logic.terms import Struct, Term, Var
from planner.model.step.continuations import FINISHED, Code
from planner.prover.residual.terms import REGISTER, is_dynamic, is_static, register, registers_in

_HOLE = Struct("hole ")


class Hole(NamedTuple):
    name: str  # of the variable that holds it
    value: Term


class Generalizer:
    """`changed` is set when a template that was in use has had to be widened."""

    def __init__(self, theory: n.Theory, code: Code) -> None:
        self.code, self.changed = code, False
        self._templates: dict[tuple[Struct, ...], list[Term]] = {}
        self._names = {key: _parameters(clauses) for key, clauses in theory.procedures.items()}

    def may_recur(self, goal: Struct) -> bool:
        """Whether it stands at a call or a loop."""
        program = None if goal is FINISHED else self.code.places[goal.name].program
        return isinstance(program, n.While | n.For) or (isinstance(program, n.Step) and program.term.key in self._names)

    def generalized(self, goals: Sequence[Struct]) -> tuple[tuple[Struct, ...], dict[Struct, Term]]:
        """The goals as their template has them, and the value that each of its registers is to get."""
        holes: list[Hole] = []

        def collect(hole: Hole) -> Term:
            holes.append(hole)
            return _HOLE

        outline = tuple([self._filled(goal, collect, not self.may_recur(goal)) for goal in goals])
        old = self._templates.get(outline)
        if old is None or _assignment(old, holes) is None:
            self._templates[outline] = _template(old or [hole.value for hole in holes], holes)
            self.changed |= old is not None
        template = self._templates[outline]
        values = iter(template)
        general = [self._filled(goal, lambda _: next(values), not self.may_recur(goal)) for goal in goals]
        return tuple(general), _assignment(template, holes) or {}

    def _filled(self, goal: Term, fill: Callable[[Hole], Term], deep: bool) -> Struct:
        assert isinstance(goal, Struct)
        if goal is FINISHED:
            return goal
        program, _, variables = self.code.places[goal.name]
        names = [var.name for var in variables] + ([program.variable.name] if isinstance(program, n.For) else [])
        if isinstance(program, n.Step) and program is self.code.calls.get(program.term.key):
            names = self._names[program.term.key]
        values = [_with_holes(value, name, fill, deep) for value, name in zip(goal.args[:-1], names, strict=False)]
        return Struct(goal.name, (*values, self._filled(goal.args[-1], fill, True)))


def _parameters(clauses: Sequence[n.Clause]) -> list[str]:
    """A name for each argument of a procedure."""
    places = zip(*[clause.head.args for clause in clauses], strict=True)
    return [next((a.name for a in args if isinstance(a, Var) and a.name != "_"), "Argument") for args in places]


def _with_holes(value: Term, name: str, fill: Callable[[Hole], Term], deep: bool) -> Term:
    """Where it looks `deep`, a short sum such as `N + 1` stays as it is written, and needs no register."""
    if deep and is_a(value, *ARITHMETIC) and value.depth <= 2:
        return Struct(value.name, tuple([_with_holes(arg, name, fill, deep) for arg in value.args]))
    is_built = is_a(value, t.CONS) and t.is_ground(value) and bool(registers_in(value))
    if is_built or is_dynamic(value) or isinstance(value, int | Fixed) or value is t.NIL:
        return fill(Hole(name, value)) if t.is_ground(value) else value
    if not isinstance(value, Struct) or (value.name == t.CONS and t.is_ground(value)):
        return value
    return Struct(value.name, tuple([_with_holes(arg, name, fill, deep) for arg in value.args]))


def _assignment(template: list[Term], holes: list[Hole]) -> dict[Struct, Term] | None:
    """None if the values are no instance of the template."""
    found: dict[Struct, Term] = {}
    for held, (_, value) in zip(template, holes, strict=True):
        if (found.setdefault(held, value) if is_a(held, REGISTER) else held) != value:
            return None
    return found


def _template(old: list[Term], holes: list[Hole]) -> list[Term]:
    """A register keeps its name where it can, so that no `let` is needed to move its value."""
    pairs = {(before, hole.value): hole.name for before, hole in reversed(list(zip(old, holes, strict=True)))}
    chosen: dict[tuple[Term, Term], Term] = {}
    for before, now in pairs:
        is_constant = before == now and (is_static(now) or is_a(now, t.INPUT))
        if is_constant or (before is now and is_a(now, REGISTER)):
            chosen[before, now] = now
    for pair, name in pairs.items():
        if pair not in chosen:
            chosen[pair] = register(name, list(chosen.values()))
    return [chosen[before, hole.value] for before, hole in zip(old, holes, strict=True)]
