"""The sets of assumptions that may give a plan, as a BDD: the winning region of a game with a symbol for each.

More beliefs can take a plan away as well as give one, so nothing here counts on the sets being closed upwards.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from planner.model.ast.theory import Belief, Property, Query, Theory
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Substitution, Sum, same, symbols
from planner.prover.game.overapproximation import optimistic_graphs
from planner.prover.game.subset_lattice import SubsetFamily
from planner.prover.game.winning_regions import Game
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.cfa.graph import Graph
from planner.symbolic.hides_safety_part import spell_out
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd
from planner.symbolic.solver.budget import Budget

_HORIZONS = (24, 6, 1)
_ITERATIONS = 12


class AssumptionSets(SubsetFamily[Belief]):
    """Holds every consistent set that gives a plan.

    It holds no other if the game is exact and has converged, and the query has no `hides` and at most one `sometimes`.
    """

    def __init__(self, theory: Theory, query: Query, beliefs: Sequence[Belief], budget: Budget) -> None:
        problem = Problem(theory, spell_out(theory, query)[0], assumable=tuple(beliefs))
        graph = _graph(replace(problem, assumable=_in_reading_order(_graph(problem, budget))), budget)
        self.game = game = Game(graph, problem.query, budget, everything=True, optimistic=True)
        regions, entry_edge = game.regions, graph.entry_edge
        needs = [regions.pre_forall(entry_edge, game.winning[entry_edge.target])]
        needs += [regions.negate(regions.pre_exists(entry_edge, ALWAYS, clash)) for _, (clash, _) in graph.start.faults]
        if game.is_exact:
            needs += [self._has_witness(prop) for prop in game.query.properties if prop.kind == "sometimes"]
        super().__init__(regions, graph.values.assumable, regions.all_of(needs))

    def _has_witness(self, prop: Property) -> Bdd:
        game, regions = self.game, self.game.regions
        allowed = game.winning_condition()
        seeds = {at: regions.of(at.truth[prop]) for at in game.graph.locations if prop in at.truth}
        found, complete = regions.backward_reachable(seeds, allowed, _ITERATIONS)
        return found.get(game.graph.start, NEVER) if complete else ALWAYS

    def drop(self, items: Collection[Belief]) -> None:
        """With it go all the sets that make the same game, since the planner would say the same of them."""
        if not self._determines_verdicts:
            super().drop(items)
            return
        regions, assumable = self.game.regions, set(self.symbols.values())
        chosen = Substitution({symbol: belief in items for belief, symbol in self.symbols.items()})
        alike = [
            regions.forall([s for s in symbols([guard]) if s not in assumable], regions.of(same(guard, fixed)))
            for guard in _guards_read(self.game.graph)
            if (fixed := chosen.guard(guard)) is not guard
        ]
        self.left = regions.unless(self.left, regions.all_of(alike))

    @cached_property
    def _determines_verdicts(self) -> bool:
        """To hide a fluent is to compare first states that differ in it, and this graph has only one."""
        hidden = [prop.hidden for prop in self.game.query.properties if isinstance(prop.hidden, t.Struct)]
        return self.game.is_exact and all(term.name == t.INPUT for term in hidden)


def _graph(problem: Problem, budget: Budget) -> Graph:
    if graph := next(optimistic_graphs(problem, budget, _HORIZONS), None):
        return graph
    budget.check()
    raise Undecided("the program cannot be followed with all the assumable beliefs left open; declare fewer")


def _guards_read(graph: Graph) -> list[Guard]:
    """All that decides what a run can do and which properties it keeps, in the program's order."""
    roots: list[Guard] = []
    for at in graph.locations[1:]:
        roots += [*[option.guard for option in at.options], *at.truth.values()]
        roots += [value for edge in at.edges for value in (edge.guard, *edge.defined.values())]
        roots += [guard for _, (guard, _) in at.faults]
    relevant = graph.cone_of_influence(roots)
    assigned = [value for edge in graph.edges for symbol, value in edge.assign.items() if symbol in relevant]
    return list(dict.fromkeys(roots + [value for value in assigned if not isinstance(value, Sum)]))


def _in_reading_order(graph: Graph) -> tuple[Belief, ...]:
    """A BDD stays small only if beliefs that are read together are neighbours in it."""
    places = {symbol: place for place, symbol in enumerate(symbols(_guards_read(graph)))}
    assumable = graph.values.assumable
    return tuple(sorted(assumable, key=lambda belief: places.get(assumable[belief], len(places))))
