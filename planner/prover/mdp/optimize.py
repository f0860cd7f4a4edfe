"""`minimize cost` as a stochastic shortest-path problem over the winning options, and the probabilities of a plan.

Costs are floats from value iteration, good to about ten digits. No safety property rests on them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial

from planner.model.ast.theory import Query
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic.formulas import Guard
from planner.model.logic.quantities import Quantity
from planner.model.results import Probability
from planner.model.semantics.solutions import Env
from planner.model.semantics.unification import EvaluationError, need_decimal
from planner.prover.game.winning_regions import Game
from planner.prover.mdp.piecewise_linear import TIE, ZERO, Linear, Piecewise
from planner.prover.mdp.value_iteration import Expectation, Mdp
from planner.symbolic.cfa.graph import Edge, Graph, Option
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.checking.reachability import Reachability
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd
from planner.symbolic.solver.budget import Budget

MAX_ENDINGS = 20
# Iterating upwards from 0 would take a free loop for the best way on. Coming down from far above, a state's value
# falls only by way of an end.
_UPPER_BOUND = 1e18
_ONE = Linear((), 1)


def check_chances(graph: Graph, budget: Budget) -> None:
    """Raises an error if a run can come to outcomes whose chances do not add up."""
    mdp = Mdp(graph, Regions(budget))
    for location in graph.locations if graph.machine.theory.chances else ():
        for option in location.options:
            for region, _, error in mdp.distributions(option):
                there = mdp.regions.formula(mdp.regions.both(region, mdp.allowed(option)))
                if error and Reachability(graph, [there], budget).find({location: there}, budget):
                    raise DylogError(error)


def _edge_cost(mdp: Mdp, edge: Edge) -> Piecewise:
    context, regions = mdp.graph.machine.context, mdp.regions
    left, found = ALWAYS, []
    for law in context.theory.costs if edge.event else ():
        env: Env = {}
        try:
            assert edge.event
            fits = law.head.key == edge.event.term.key and context.match_head(law.head, edge.event.term, env)
            if fits is not False:
                written = law.amount
                amount = (
                    Linear((), float(written))
                    if isinstance(written, Fraction)
                    else _linear(need_decimal(context.resolve(written, env)))
                )
                found.append((amount, regions.both(left, regions.of(fits))))
                left = regions.unless(left, regions.of(fits))
        except EvaluationError as misuse:
            raise misuse.at(law.span) from None
    return mdp.algebra.gather([*found, (ZERO, left)])


def _linear(amount: Quantity) -> Linear:
    return Linear.of(amount.units, amount.places)


def _cost(mdp: Mdp) -> Expectation:
    expectation = Expectation(mdp, partial(_edge_cost, mdp), initial=_UPPER_BOUND)
    if expectation.overall > _UPPER_BOUND * 1e-5:
        raise Undecided("with these chances a run may never end, or its cost is too large to work out")
    return expectation


def expected_cost(planned: Graph, budget: Budget) -> float:
    return _rounded(_cost(Mdp(planned, Regions(budget))).overall)


def cheapest(game: Game) -> tuple[float, dict[Option, Guard]]:
    """The least expected cost of any safe plan, and the states in which each option attains it."""
    regions, mdp = game.regions, Mdp(game.graph, game.regions, game.wins)
    found = _cost(mdp)
    best = {}
    for location in game.graph.locations[1:]:
        for option in location.options:
            pairs = mdp.algebra.pairs(found.by_option[option], found.values[location])
            attains = [regions.both(shared, regions.of(own.at_most(least, TIE))) for own, least, shared in pairs]
            best[option] = regions.formula(regions.simplified(regions.any_of(attains)))
    return _rounded(found.overall), best


def probabilities(
    planned: Graph, query: Query, describe: Callable[[Edge], str], budget: Budget
) -> Iterator[Probability]:
    """The chance of each ending, which is known by its last step, and of each `sometimes`."""
    mdp = Mdp(planned, Regions(budget))
    regions = mdp.regions
    ends = {location: regions.of(location.end) for location in planned.locations}
    at_end, _ = regions.backward_reachable(ends, lambda edge: edge.event is None and edge is not planned.entry_edge, 1)
    endings: dict[str, dict[Edge, Bdd]] = {}
    for edge in planned.edges:
        if edge.target in at_end and (edge.event or edge is planned.entry_edge):
            text = describe(edge) if edge.event else ""
            endings.setdefault(text, {})[edge] = regions.assigned(edge, at_end[edge.target])
    for text, last in endings.items() if len(endings) <= MAX_ENDINGS else ():
        low, high = _range(partial(Expectation, mdp, partial(_indicator, mdp, last)))
        yield from [Probability("ending", text, low, high)] if high else []
    for prop in [prop for prop in query.properties if prop.kind == "sometimes"]:
        stops = {at: mdp.algebra.gather([(_ONE, regions.of(at.truth[prop]))]) for at in planned.locations[1:]}
        yield Probability(
            "sometimes", prop.text, *_range(partial(Expectation, mdp, lambda _: {ZERO: ALWAYS}, stops=stops))
        )


def _indicator(mdp: Mdp, regions: dict[Edge, Bdd], edge: Edge) -> Piecewise:
    region = regions.get(edge, NEVER)
    return mdp.algebra.gather([(_ONE, region), (ZERO, mdp.regions.negate(region))])


def _range(expectation: Callable[..., Expectation]) -> tuple[float, float]:
    return _rounded(expectation(greatest=False).overall), _rounded(expectation(greatest=True).overall)


def _rounded(value: float) -> float:
    """The digits that iteration has settled."""
    return round(float(f"{value:.10g}"), 9) + 0.0
