"""A linear plan, found by a reachability query: one run that keeps the properties if the replies are as it needs."""

from __future__ import annotations

from planner.model.logic.formulas import all_of
from planner.model.plans.graph import PlanGraph
from planner.prover.extraction.registers import extract_plan
from planner.prover.extraction.strategy import StrategyGraph
from planner.prover.game.winning_regions import Game
from planner.prover.sometimes_witness import WitnessStep, all_satisfied, option_of
from planner.symbolic.solver.bdd import ALWAYS


def linear_plan(game: Game) -> PlanGraph | None:
    graph = game.graph.restricted(lambda edge: game.safe(edge.source))
    satisfied = all_satisfied(graph, [prop for prop in game.query.properties if prop.kind == "sometimes"])
    marks = {at: all_of([at.end, game.safe(at), game.goal(at), satisfied[at.index]]) for at in game.graph.locations}
    if (path := game.find(marks, graph)) is None:
        return None
    edges = [edge.original for edge, _ in path.steps if edge.original]
    witness = tuple([WitnessStep(edge, option_of(edge), ALWAYS) for edge in edges])
    return extract_plan(StrategyGraph(game, game.choices(), [witness], linear=True))
