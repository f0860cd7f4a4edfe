"""A query's protocol as a map: which ways a plan takes, which cannot be made safe, and where properties break."""

from contextlib import suppress
from functools import cache, partial
from typing import Literal, NamedTuple

from planner.analysis.marking import planned, worded
from planner.analysis.planning import find_plan
from planner.analysis.verifying import verify
from planner.model.events import Event
from planner.model.formulas import Guard, Substitution, all_of, both, negate, unless
from planner.model.plans import PlanGraph
from planner.model.source import Undecided
from planner.model.theory import Query, Theory
from planner.model.verdicts import Report
from planner.prover.game import Game
from planner.symbolic.budget import Budget
from planner.symbolic.exploring import Subject, explore
from planner.symbolic.graph import Edge, Graph, Location, Option
from planner.symbolic.reaching import Reach

Standing = Literal["planned", "unsafe", "unused", ""]
"""`unsafe`: no run that goes this way can be finished safely. Empty where that could not be decided."""


class Way(NamedTuple):
    """What comes of a move: a reply or an outcome or, with no `event`, just the next place."""

    event: Event | None
    target: int
    standing: Standing


class Move(NamedTuple):
    """An option of the agent. `when` is the plan's condition for it, and `breaks` the properties that it can break."""

    option: Option
    event: Event | None
    ways: list[Way]
    standing: Standing
    when: str
    breaks: list[str]


class ProtocolMap:
    """A place is a location with the options that the way into it leaves open. Places are numbered from 0.

    Each is put to the solver only when it is asked for, since a picture shows few.
    """

    def __init__(self, theory: Theory, query: Query, plan: PlanGraph | None, report: Report, timeout: float) -> None:
        self.query, self._budget = query, Budget(timeout)
        # A loop may make the graph forget facts, so the verifier has the last word on what can break.
        self._failing = {verdict.text for verdict in report.properties if verdict.verdict == "fails"}
        self.has_plan = plan is not None
        self._graph = graph = explore(Subject(theory, query), self._budget)
        entered = {edge: (edge.target, _left_open(edge)) for edge in graph.edges}
        self.places = list(dict.fromkeys(entered.values()))
        numbers = {place: number for number, place in enumerate(self.places)}
        self._targets = {edge: numbers[place] for edge, place in entered.items()}
        self._chances = _chances(graph, query, self._budget.share(0.6))
        self._wording = cache(partial(worded, theory.agent))
        self._planned = planned(plan, graph.locations[1], self._wording) if plan else {}
        marks = [guard for at in graph.locations for guard in (at.dead, at.end, *at.truth.values())]
        self._reach = Reach(graph, [*marks, *self._chances.values()], self._budget)

    def successors(self, number: int) -> list[int]:
        return [self._targets[edge] for option in self.places[number][1] for edge in option.edges]

    def broken_at_first(self) -> list[str]:
        return self._breaks(self._graph.start.edges)

    def moves(self, number: int) -> list[Move]:
        location, options = self.places[number]
        return [self._move(location, option) for option in options if self._can(location, option.guard) is not False]

    def _move(self, location: Location, option: Option) -> Move:
        edges = [edge for edge in option.edges if self._can(location, edge.guard) is not False]
        is_act = option.act is not None and option.act.kind != "sense"
        ways = [Way(None if is_act else self._wording(e), self._targets[e], self._standing(location, e)) for e in edges]
        claims = self.query.properties if option.kind == "end" else ()
        goals = [claim for claim in claims if claim.kind == "goal" and claim.text in self._failing]
        missed = [goal.text for goal in goals if self._can(location, unless(option.guard, location.truth[goal]))]
        event = self._wording(option.edges[0]) if option.act and option.edges else None
        standing, when = self._standing(location, option), self._planned.get(option, "")
        return Move(option, event, list(dict.fromkeys(ways)), standing, when, missed + self._breaks(edges))

    def _standing(self, location: Location, part: Option | Edge) -> Standing:
        safe = self._can(location, self._chances[part]) if part in self._chances else None
        if safe is False:
            return "unsafe"
        return "planned" if part in self._planned else "unused" if safe and self.has_plan else ""

    def _breaks(self, edges: list[Edge]) -> list[str]:
        """The properties that some run has kept before one of these edges, and not after it."""
        found = {}
        for edge in edges:
            taken, after = all_of([edge.guard, *edge.defined.values()]), Substitution(edge.assign)
            before = _wrong(edge.source)
            for text, wrong in _wrong(edge.target).items():
                if text == "finishes" and not self.places[self._targets[edge]][1]:
                    continue  # the place itself shows as a dead end
                newly = unless(both(taken, after.guard(wrong)), before.get(text, False))
                if text in self._failing and self._can(edge.source, newly):
                    found[text] = True
        return list(found)

    def _can(self, location: Location, guard: Guard) -> bool | None:
        """Whether some run is at the location while the guard holds."""
        with suppress(Undecided):
            return self._reach.find({location: guard}, self._budget.share(0.1)) is not None
        return None


def map_protocol(theory: Theory, query: Query, plan: PlanGraph | None, timeout: float) -> ProtocolMap:
    """With no plan given, it marks the one that the planner finds."""
    if plan is None and (found := find_plan(theory, query, timeout / 3).plan):
        plan = found.graph
    return ProtocolMap(theory, query, plan, verify(theory, query, None, timeout / 3), timeout / 3)


def _left_open(edge: Edge) -> tuple[Option, ...]:
    after = Substitution(edge.assign)
    return tuple([option for option in edge.target.options if after.guard(option.guard) is not False])


def _wrong(location: Location) -> dict[str, Guard]:
    return {"finishes": location.dead} | {
        claim.text: truth if claim.kind == "never" else negate(truth)
        for claim, truth in location.truth.items()
        if claim.kind in ("always", "never")
    }


def _chances(graph: Graph, query: Query, budget: Budget) -> dict[Option | Edge, Guard]:
    """For each option and edge, the states in which the agent can take it and still keep every property."""
    found: dict[Option | Edge, Guard] = {}
    with suppress(Undecided):
        game = Game(graph, query, budget, everything=True, hopeful=True)
        formula = game.regions.formula
        for location in graph.locations[1:]:
            for option in location.options:
                found[option] = both(game.safe(location), formula(game.wins[option]))
            for edge in location.edges:
                found[edge] = formula(game.regions.some(edge, game.winning[edge.target]))
    return found
