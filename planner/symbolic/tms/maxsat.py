"""Repair by MaxSAT: the fewest changes to a network's assumptions that meet its goals and break no constraint.

z3 is given only the goals and constraints that are broken. If its answer breaks others, those join them, and it is
asked again. An answer that breaks none is the best for a part of the problem, so none is better for the whole.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import z3

from planner.model.graphs import has_cycle
from planner.model.logic.terms import FALSE, Term
from planner.symbolic.solver.budget import Budget
from planner.symbolic.tms.network import Justification, Network

Requirement: TypeAlias = Term | Justification
"""A proposition that has to be true, or a constraint."""

MAX_BATCH = 12
"""Where more than this are broken, they are repaired so many at a time: the best for all is out of reach."""


class TruthMaintainer:
    """`asked` counts the propositions that have been put to z3."""

    def __init__(self, network: Network, is_assumable: Callable[[Term], bool]) -> None:
        self.network, self.is_assumable, self.asked = network, is_assumable, 0
        self._context = z3.Context()

    def repair(self, budget: Budget) -> list[Requirement]:
        """Where no assumptions will do, nothing changes, and it gives goals and constraints that exclude each other."""
        flipped: list[Term] = []
        try:
            while broken := list(self._broken()):
                if conflict := self._repair_batch(set(broken[MAX_BATCH:]), flipped, budget):
                    return conflict
            flipped.clear()
            return []
        finally:
            self._flip(reversed(flipped))

    def _repair_batch(self, later: set[Requirement], flipped: list[Term], budget: Budget) -> list[Requirement]:
        requirements: dict[Requirement, Requirement] = {}
        changes: list[Term] = []
        while broken := {part: whole for part, whole in self._broken().items() if part not in later}:
            self._flip(changes)
            requirements = (self._neighbours(broken) if requirements else {}) | broken | requirements
            problem = _MaxSatInstance(self, list(requirements), self._context, budget)
            if (cheapest := problem.cheapest()) is None:
                return list(dict.fromkeys([requirements[part] for part in problem.conflict()]))
            self._flip(changes := cheapest)
        flipped += changes
        return []

    def _broken(self) -> dict[Requirement, Requirement]:
        """Each with the goal or constraint that it is part of. Of a goal with one way to it, only what that lacks."""
        network = self.network
        found: dict[Requirement, Requirement] = {constraint: constraint for constraint in network.violated}
        for goal in network.unmet:
            found |= dict.fromkeys(network.missing_premises(goal), goal)
        return found

    def _neighbours(self, broken: Iterable[Requirement]) -> dict[Requirement, Requirement]:
        """What else bears directly on the same propositions is likely to be broken next."""
        network = self.network
        near = [j for proposition in network.cone(_roots(broken)) for j in network.by_premise.get(proposition, ())]
        choices = [j.head for j in near if j.head in network.goals and len(network.by_head[j.head]) > 1]
        requirements: list[Requirement] = [*[j for j in near if j.head is FALSE], *choices]
        return {requirement: requirement for requirement in requirements}

    def _flip(self, assumptions: Iterable[Term]) -> None:
        for assumption in assumptions:
            (self.network.withdraw if assumption in self.network.true else self.network.assume)(assumption)

    def prune(self) -> None:
        """Withdraws each assumption that no goal needs. Those just adopted are the first to go."""
        network = self.network
        suspects = network.cone(network.unsettled, only_satisfied=True)[::-1]
        needed = network.needed([suspect for suspect in suspects if suspect in network.goals])
        for assumption in sorted(suspects, key=lambda suspect: network.before.get(suspect, True)):
            if assumption in network.true and assumption not in needed and self.is_assumable(assumption):
                network.withdraw(assumption)
                if network.unmet:
                    network.assume(assumption)
        network.unsettled.clear()


def _roots(requirements: Iterable[Requirement]) -> list[Term]:
    return [root for d in requirements for root in (d.body if isinstance(d, Justification) else (d,))]


def _all(parts: Iterable[str]) -> str:
    return f"(and true {' '.join(parts)})"


class _MaxSatInstance:
    """Some requirements, with Clark's completion of all the clauses that can go into them."""

    def __init__(
        self, maintainer: TruthMaintainer, requirements: list[Requirement], context: Any, budget: Budget
    ) -> None:
        self._network, self._requirements = maintainer.network, requirements
        self._context, self._budget = context, budget
        cone = self._network.cone(_roots(requirements))
        maintainer.asked += len(cone)
        self._names = {proposition: f"p{number}" for number, proposition in enumerate(cone)}
        self._assumptions = [proposition for proposition in cone if maintainer.is_assumable(proposition)]
        derived = {p: list(self._network.by_head.get(p, ())) for p in cone if not maintainer.is_assumable(p)}
        self._theory = "".join([f"(declare-const {name} Bool)" for name in self._names.values()])
        self._theory += "".join([f"(assert (= {self._names[p]} {self._any(ways)}))" for p, ways in derived.items()])
        self._theory += self._well_founded(derived)

    def _any(self, ways: Sequence[Justification], more: Callable[[Term], str] = lambda premise: "") -> str:
        return f"(or false {' '.join(_all(self._names[p] + more(p) for p in way.body) for way in ways)})"

    def _well_founded(self, derived: dict[Term, list[Justification]]) -> str:
        """Where the rules go round in a circle, levels keep a proposition from justifying itself."""
        if not has_cycle({p: [q for way in ways for q in way.body] for p, ways in derived.items()}):
            return ""
        text = "".join([f"(declare-const {name}.level Int)" for name in self._names.values()])
        for head, ways in derived.items():
            name = self._names[head]
            lower = self._any(ways, lambda p, name=name: f" (< {self._names[p]}.level {name}.level)")  # type: ignore[misc]
            text += f"(assert (=> {name} {lower}))"
        return text

    def _formula(self, requirement: Requirement) -> str:
        if isinstance(requirement, Justification):
            return f"(not {_all(self._names[premise] for premise in requirement.body)})"
        return self._names[requirement]

    def cheapest(self) -> list[Term] | None:
        """The assumptions to flip: as few as can be and, of those to adopt, the earliest."""
        held = self._network.true
        text = self._theory + "".join([f"(assert {self._formula(requirement)})" for requirement in self._requirements])
        kept = [self._names[a] if a in held else f"(not {self._names[a]})" for a in self._assumptions]
        text += "".join([f"(assert-soft {literal} :id changes)" for literal in kept])
        lateness = self._lateness()
        late = [a for a in self._assumptions if a not in held and lateness.get(a)]
        text += "".join([f"(assert-soft (not {self._names[a]}) :weight {lateness[a]} :id order)" for a in late])
        optimizer = z3.Optimize(ctx=self._context)
        optimizer.from_string(text)
        if not self._is_satisfiable(optimizer):
            return None
        model = optimizer.model()
        values = [z3.is_true(model.eval(self._constant(self._names[a]), True)) for a in self._assumptions]
        return [a for a, value in zip(self._assumptions, values, strict=True) if value != (a in held)]

    def _lateness(self) -> dict[Term, int]:
        """How many earlier rules are passed over on the way to each proposition."""
        found: dict[Term, int] = {}
        for proposition in self._names:
            for place, way in enumerate(self._network.by_head.get(proposition, ())):
                for premise in way.body:
                    found.setdefault(premise, found.get(proposition, 0) + place)
        return found

    def conflict(self) -> list[Requirement]:
        """A minimal unsatisfiable core of the requirements."""
        solver = z3.SimpleSolver(ctx=self._context)
        switches = {f"d{number}": requirement for number, requirement in enumerate(self._requirements)}
        text = "".join([f"(declare-const {s} Bool)(assert (=> {s} {self._formula(d)}))" for s, d in switches.items()])
        solver.from_string(self._theory + text)
        core = list(switches)
        for suspect in [None, *reversed(switches)]:
            rest = [name for name in core if name != suspect]
            if (suspect is None or suspect in core) and not self._is_satisfiable(solver, *map(self._constant, rest)):
                needed = {str(switch) for switch in solver.unsat_core()}
                core = [name for name in rest if name in needed]
        return [switches[name] for name in core]

    def _constant(self, name: str) -> Any:
        return z3.Bool(name, self._context)

    def _is_satisfiable(self, solver: Any, *assumed: Any) -> bool:
        self._budget.check()
        solver.set("timeout", max(int(self._budget.left * 1000), 1))
        answer = solver.check(*assumed)
        if answer == z3.unknown:
            raise self._budget.exhausted()
        return bool(answer == z3.sat)
