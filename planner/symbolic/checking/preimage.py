"""Pre-images of sets of states (regions), and backward reachability over them.

A region is a BDD over the symbols of a location. Picked values are quantified out, by cofactors for truth values and
by z3 for numbers, so a pre-image is exact. A backward fixpoint may be cut short; it then says that it is incomplete.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from planner.model.logic.formulas import Formula, Guard, Substitution, Symbol, both, symbols
from planner.model.logic.functions import IF, calls_in
from planner.symbolic.cfa.graph import Edge, Location
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd, BddManager
from planner.symbolic.solver.budget import Budget
from planner.symbolic.solver.instantiation import are_real_if_short, realistic
from planner.symbolic.solver.simplify import simplify
from planner.symbolic.solver.smt import Solver

# A BDD knows nothing of arithmetic, so past this size one that has some is worth handing to z3.
_TIDY_ABOVE = 12


class Regions(BddManager):
    def __init__(self, budget: Budget) -> None:
        super().__init__(budget)
        self._solver: Solver | None = None
        self._before: dict[tuple[Edge, Bdd, Guard], Bdd] = {}
        self._tidied: dict[Bdd, Bdd] = {}

    @property
    def solver(self) -> Solver:
        """For small questions, each asked on its own."""
        self._solver = self._solver or self.budget.z3.solver(self.budget)
        return self._solver

    def assigned(self, edge: Edge, region: Bdd) -> Bdd:
        """A region of the edge's target, in terms of its source and what the edge picks."""
        if not edge.assign:
            return region
        return self.substitute(region, Substitution(edge.assign), min(symbol.newest for symbol in edge.assign))

    def pre_exists(self, edge: Edge, region: Bdd, condition: Guard = True) -> Bdd:
        """The states in which the edge can be taken into the region, in a way that meets the condition."""
        if region is NEVER or condition is False:
            return NEVER
        key = edge, region, condition
        if key not in self._before:
            self._before[key] = self.on_edge(edge, self.both(self.of(condition), self.assigned(edge, region)))
        return self._before[key]

    def pre_forall(self, edge: Edge, region: Bdd) -> Bdd:
        """The states in which the edge, if it can be taken, leads only into the region."""
        if region is ALWAYS:
            return ALWAYS
        if not (edge.picks or edge.defined or edge.selectors):
            return self.ite(self.of(edge.guard), self.assigned(edge, region), ALWAYS)
        return self.negate(self.pre_exists(edge, self.negate(region)))

    def on_edge(self, edge: Edge, after: Bdd) -> Bdd:
        """For some of the edge's picks, its guard holds and so does `after`."""
        body = self.both(self.of(edge.guard), after)
        if edge.defined:
            read: set[Formula] = set(symbols([self.formula(body)]))
            body = self.both(body, self.of(edge.definitions(read)))
        return self.exists([*edge.picks, *edge.defined, *edge.selectors], body)

    def backward_reachable(
        self, seeds: Mapping[Location, Bdd], through: Callable[[Edge], Guard], rounds: int
    ) -> tuple[dict[Location, Bdd], bool]:
        """The states from which some way over such edges leads to the seeds, whatever forgotten facts said.

        Also whether those are all: a loop is gone round only so many times.
        """
        found: dict[Location, Bdd] = {}
        ways, iterations, complete = dict(seeds), Counter[Location](), True
        todo = {location.index: location for location in seeds}
        while todo:
            location = todo.pop(max(todo))
            old, new = found.get(location, NEVER), self.forall(location.havocs, ways[location])
            if location.is_head:
                if self.is_empty(self.unless(new, old)):
                    continue
                iterations[location] += new.has_arithmetic  # with truth values alone it must come to an end
                if iterations[location] > rounds:
                    complete = False
                    continue
                new = self.simplified(new)
            found[location] = new
            for edge in location.incoming if new is not old else ():
                before = ways.get(edge.source, NEVER)
                ways[edge.source] = self.either(before, self.pre_exists(edge, new, through(edge)))
                if ways[edge.source] is not before:
                    todo[edge.source.index] = edge.source
        return {location: region for location, region in found.items() if region is not NEVER}, complete

    def exists(self, bound: Sequence[Symbol], region: Bdd) -> Bdd:
        if not bound or region.atom is None:
            return region
        found = []
        for older, condition in self.split(region, min(symbol.newest for symbol in bound)).items():
            found.append(self.both(self._eliminate(bound, condition), older))
        return self.any_of(found)

    def forall(self, bound: Sequence[Symbol], region: Bdd) -> Bdd:
        return self.negate(self.exists(bound, self.negate(region))) if bound else region

    def _eliminate(self, bound: Sequence[Symbol], region: Bdd) -> Bdd:
        for symbol in bound:
            if symbol.kind == "bool":
                cases = [
                    self.substitute(region, Substitution({symbol: value}), symbol.newest) for value in (False, True)
                ]
                region = self.any_of(cases)
        formula = self.formula(region)
        free = symbols([formula])
        numbers = [symbol for symbol in free if symbol in bound]
        if not numbers:
            return region
        if len(numbers) == len(free):
            if self.solver.check(formula) is None:
                return NEVER
            if all(call.function is IF for call in calls_in([formula])) or self._has_real_model(formula):
                return ALWAYS
        return self.of(self.budget.z3.eliminate(numbers, formula, self.budget))

    def _has_real_model(self, formula: Guard) -> bool:
        """A model may give a function a meaning that it does not have, and a pre-image must not rest on that."""
        calls = calls_in([formula])
        if not are_real_if_short(calls, formula):
            return False
        return any(self.solver.check(both(formula, realistic(calls, size))) for size in (2, 12))

    def is_empty(self, region: Bdd, given: Guard = True) -> bool:
        if region is NEVER or not region.has_arithmetic:
            return region is NEVER
        return self.solver.check(given, self.formula(region)) is None

    def simplified(self, region: Bdd) -> Bdd:
        """The same states, with fewer comparisons."""
        if region not in self._tidied:
            result = region
            if region.has_arithmetic and region.size() > _TIDY_ABOVE + self._needed_atoms(region):
                result = self.of(simplify(self.solver, self.formula(region)))
            self._tidied[region] = self._tidied[result] = result
        return self._tidied[region]

    def _needed_atoms(self, region: Bdd) -> int:
        """Many independent groups of symbols make a region large, but only repeats are then worth tidying."""
        return len(set(region.atoms())) if self.anchors else 0
