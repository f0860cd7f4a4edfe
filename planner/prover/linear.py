"""The paper's linear plan: one run that keeps the properties, counting on the replies that it needs."""

from __future__ import annotations

from planner.model.formulas import Sum, all_of, at_most, either
from planner.model.plans import PlanGraph
from planner.model.theory import Property
from planner.prover.building import Layout
from planner.prover.detours import Turn, option_of
from planner.prover.game import Game
from planner.prover.writing import write
from planner.symbolic.diagrams import ALWAYS
from planner.symbolic.graph import Graph


def linear_plan(game: Game) -> PlanGraph | None:
    graph = game.graph.narrowed(lambda edge: game.safe(edge.source))
    shown = {prop: _times_shown(graph, prop) for prop in game.query.properties if prop.kind == "sometimes"}
    marks = {}
    for at in [location for location in game.graph.locations if location.end is not False]:
        hopes = [either(at.truth[prop], at_most(Sum.of(1), times[at.index])) for prop, times in shown.items()]
        marks[at] = all_of([at.end, game.safe(at), game.goal(at), *hopes])
    if (path := game.find(marks, graph)) is None:
        return None
    detour = tuple([Turn(edge.original, option_of(edge.original), ALWAYS) for edge, _ in path.steps if edge.original])
    return write(Layout(game, game.choices(), [detour], linear=True))


def _times_shown(graph: Graph, prop: Property) -> list[Sum]:
    return graph.count(lambda edge: edge.source.truth.get(prop, False))
