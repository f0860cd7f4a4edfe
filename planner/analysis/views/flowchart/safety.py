"""What a protocol's picture is coloured by: the ways that a plan takes, and those that cannot be finished safely."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy

from planner.language.patterns import inputs_in, may_match
from planner.model.ast.theory import Query
from planner.model.diagnostics import Undecided
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, both
from planner.model.logic.terms import Struct
from planner.model.plans import graph as plans
from planner.model.plans.graph import PlanGraph
from planner.model.step.events import Event
from planner.prover.game.winning_regions import Game
from planner.symbolic.cfa.graph import Edge, Graph, Location, Option
from planner.symbolic.solver.budget import Budget


def silent_closure(location: Location) -> list[Location]:
    return reachable([location], lambda at: [edge.target for edge in at.edges if edge.event is None])


def planned(plan: PlanGraph, entry: Edge, wording: Callable[[Edge], Event]) -> dict[tuple[Edge, Option], set[str]]:
    """Walks the plan and the protocol side by side: the options that it takes after each edge, and its conditions."""
    found: dict[tuple[Edge, Option], set[str]] = {}

    def visit(pair: tuple[Edge, int]) -> Iterator[tuple[Edge, int]]:
        last, index = pair
        options = [option for location in silent_closure(last.target) for option in location.options]
        for node, when in _next_steps(plan, index):
            for option in [option for option in options if option.kind != "silent"]:
                taken = list(_followed(option, node, wording))
                if taken or (option.kind == "end" and isinstance(node, plans.End)):
                    found.setdefault((last, option), set()).add(when)
                yield from taken

    reachable([(entry, 0)], visit)
    return found


def _followed(option: Option, node: plans.Node, wording: Callable[[Edge], Event]) -> Iterator[tuple[Edge, int]]:
    if not isinstance(node, plans.Wait if option.kind == "wait" else plans.Act | plans.Sense):
        return
    for edge in option.edges:
        event = wording(edge)
        if isinstance(node, plans.Act | plans.Sense) and not _is_same_act(node.event, event.term):
            continue
        if isinstance(node, plans.Act):
            yield edge, node.next
        elif isinstance(node, plans.Wait | plans.Sense):
            came = event.term if event.outcome is None else event.outcome
            yield from [(edge, arm.next) for arm in node.arms if may_match(arm.pattern, came)]


def _next_steps(plan: PlanGraph, first: int) -> Iterator[tuple[plans.Node, str]]:
    """The steps that the branches and lets from a node on can lead to, each with the last condition on the way."""
    todo, seen = [(first, "")], {first}
    for index, when in todo:
        node = plan.nodes[index]
        if isinstance(node, plans.Branch):
            following = [(case.next, f"if {case.guard.span.text}" if case.guard else "else") for case in node.cases]
        elif isinstance(node, plans.Let):
            following = [(node.next, when)]
        else:
            yield node, when
            continue
        todo += [pair for pair in following if pair[0] not in seen]
        seen.update(target for target, _ in following)


def _is_same_act(planned: Struct, offered: Struct) -> bool:
    """To `may_match` an input is any value, but a plan that sends `$card` does not send `cash`."""
    fixed = [pair for pair in zip(planned.args, offered.args, strict=False) if all(map(t.is_ground, pair))]
    return may_match(planned, offered) and all(inputs_in(a) == inputs_in(b) for a, b in fixed)


def winning_guards(graph: Graph, query: Query, budget: Budget) -> dict[Option | Edge, Guard]:
    """For each option and edge, the states in which the agent can take it and still keep every property."""
    found: dict[Option | Edge, Guard] = {}

    class OwnGoals(Game):
        """The graph also has each `sometimes` as a goal, which only tells the ends apart."""

        def goal(self, location: Location) -> Guard:
            own = copy(location)
            own.truth = {prop: truth for prop, truth in location.truth.items() if prop in query.properties}
            return super().goal(own)

    with suppress(Undecided):
        game = OwnGoals(graph, query, budget, everything=True, optimistic=True)
        formula = game.regions.formula
        for location in graph.locations[1:]:
            for option in location.options:
                found[option] = both(game.safe(location), formula(game.wins[option]))
            for edge in location.edges:
                found[edge] = formula(game.regions.pre_exists(edge, game.winning[edge.target]))
    return found
