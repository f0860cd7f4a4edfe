"""A query's protocol as a map: which ways a plan takes, which cannot be made safe, and where properties break."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Literal, NamedTuple

from planner.analysis.plan import find_plan
from planner.analysis.verify import verify
from planner.language import parse_term
from planner.language.patterns import inputs_in, may_match
from planner.model.ast.theory import Query, Theory
from planner.model.diagnostics import DylogError, Undecided
from planner.model.graphs import reachable
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Substitution, all_of, both, negate, unless
from planner.model.logic.terms import GIVEN, Struct, Term, Traced, Unknown, Var
from planner.model.plans import graph as plans
from planner.model.plans.graph import PlanGraph
from planner.model.results import Report
from planner.model.step.events import Event
from planner.prover.game.winning_regions import Game
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.cfa.graph import Edge, Graph, Location, Option
from planner.symbolic.checking.reachability import Reachability
from planner.symbolic.solver.budget import Budget


def as_written(agent: Struct, edge: Edge) -> Event:
    """A value that only a run will fix reads as the step has it."""
    event, written = edge.event, None
    assert event
    with suppress(DylogError):
        written = parse_term(event.span.text, agent) if event.span else None
    names = {value: var for var, value in edge.choice.bindings.items()} if edge.choice else {}
    term = _as_written(event.term, written, names)
    assert isinstance(term, Struct)
    return event._replace(term=term, outcome=None if event.outcome is None else _as_written(event.outcome, None, names))


def _as_written(term: Term, written: Term | None, names: dict[Term, Var]) -> Term:
    if isinstance(term, Traced) and len(term.own) == 1 and term.own[0][0].name == GIVEN:
        with suppress(DylogError):  # the fields that a type does not list have no name
            return parse_term(f"${term.own[0][0].args[0]}", Struct("self"))
    term = t.peel(term)
    if t.is_record(term) and written is not None and t.is_record(written):
        own, fields = records.fields_of(term), records.fields_of(written)
        return records.record({name: _as_written(own.get(name, word), word, names) for name, word in fields.items()})
    if _is_open(term):
        return names.get(t.plain(term)) or (Var("_") if written is None else written)
    if not isinstance(term, Struct) or not term.flags:
        return term
    alike = written.args if isinstance(written, Struct) and written.key == term.key else [None] * len(term.args)
    return Struct(term.name, tuple([_as_written(arg, word, names) for arg, word in zip(term.args, alike, strict=True)]))


def _is_open(term: Term) -> bool:
    """Whether it is an unknown, or stands in a proof for an unknown record, list or optional value."""
    if t.is_record(term):
        return records.tail_of(term) is not None
    return isinstance(term, Unknown) or (isinstance(term, Struct) and term.name in (t.MAYBE, t.SUFFIX))


def planned(plan: PlanGraph, first: Location, wording: Callable[[Edge], Event]) -> dict[Option | Edge, str]:
    """Walks the plan and the protocol side by side. An option comes with its condition, if it has just one."""
    found: dict[Option | Edge, str] = {}

    def visit(pair: tuple[Location, int]) -> Iterator[tuple[Location, int]]:
        location, index = pair
        for node, when in _next_steps(plan, index):
            for option in location.options:
                taken = list(_followed(option, node, wording))
                if taken or (option.kind == "end" and isinstance(node, plans.End)):
                    found[option] = when if found.get(option, when) == when else ""
                found.update({edge: "" for edge, _ in taken})
                yield from [(edge.target, following) for edge, following in taken]

    reachable([(first, 0)], visit)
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


Status = Literal["planned", "unsafe", "unused", ""]
"""`unsafe`: no run that goes this way can be finished safely. Empty where that could not be decided."""


class Outcome(NamedTuple):
    """What comes of a move: a reply or an outcome or, with no `event`, just the next place."""

    event: Event | None
    target: int
    status: Status


class Move(NamedTuple):
    """An option of the agent. `when` is the plan's condition for it, and `breaks` the properties that it can break."""

    option: Option
    event: Event | None
    outcomes: list[Outcome]
    status: Status
    when: str
    breaks: list[str]


class ProtocolMap:
    """A place is a location with the options that the way into it leaves open. Places are numbered from 0.

    Each is put to the solver only when it is asked for, since a picture shows few.
    """

    def __init__(self, theory: Theory, query: Query, plan: PlanGraph | None, report: Report, timeout: float) -> None:
        self.query, self._budget = query, Budget(timeout)
        # A loop may make the graph forget facts, so the verifier has the last word on what can break.
        self._failing = {v.text: v.name or v.text for v in report.properties if v.verdict == "fails"}
        self.has_plan = plan is not None
        self._graph = graph = explore(Problem(theory, query), self._budget)
        entered = {edge: (edge.target, _open_options(edge)) for edge in graph.edges}
        self.places = list(dict.fromkeys(entered.values()))
        numbers = {place: number for number, place in enumerate(self.places)}
        self._targets = {edge: numbers[place] for edge, place in entered.items()}
        self._winning = _winning_guards(graph, query, self._budget.share(0.6))
        self._wording = cache(partial(as_written, theory.agent))
        self._planned = planned(plan, graph.locations[1], self._wording) if plan else {}
        marks = [guard for at in graph.locations for guard in (at.dead, at.end, *at.truth.values())]
        self._reach = Reachability(graph, [*marks, *self._winning.values()], self._budget)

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
        outcomes = [
            Outcome(None if is_act else self._wording(e), self._targets[e], self._status(location, e)) for e in edges
        ]
        claims = self.query.properties if option.kind == "end" else ()
        goals = [claim for claim in claims if claim.kind == "goal" and claim.text in self._failing]
        missed = [
            goal.name or goal.text for goal in goals if self._can(location, unless(option.guard, location.truth[goal]))
        ]
        event = self._wording(option.edges[0]) if option.act and option.edges else None
        status, when = self._status(location, option), self._planned.get(option, "")
        return Move(option, event, list(dict.fromkeys(outcomes)), status, when, missed + self._breaks(edges))

    def _status(self, location: Location, part: Option | Edge) -> Status:
        safe = self._can(location, self._winning[part]) if part in self._winning else None
        if safe is False:
            return "unsafe"
        return "planned" if part in self._planned else "unused" if safe and self.has_plan else ""

    def _breaks(self, edges: list[Edge]) -> list[str]:
        """The properties that some run has kept before one of these edges, and not after it."""
        found = {}
        for edge in edges:
            taken, after = all_of([edge.guard, *edge.defined.values()]), Substitution(edge.assign)
            before = _violations(edge.source)
            for text, wrong in _violations(edge.target).items():
                if text == "finishes" and not self.places[self._targets[edge]][1]:
                    continue  # the place itself shows as a dead end
                newly = unless(both(taken, after.guard(wrong)), before.get(text, False))
                if text in self._failing and self._can(edge.source, newly):
                    found[self._failing[text]] = True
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


def _open_options(edge: Edge) -> tuple[Option, ...]:
    after = Substitution(edge.assign)
    return tuple([option for option in edge.target.options if after.guard(option.guard) is not False])


def _violations(location: Location) -> dict[str, Guard]:
    return {"finishes": location.dead} | {
        claim.text: truth if claim.kind == "never" else negate(truth)
        for claim, truth in location.truth.items()
        if claim.kind in ("always", "never")
    }


def _winning_guards(graph: Graph, query: Query, budget: Budget) -> dict[Option | Edge, Guard]:
    """For each option and edge, the states in which the agent can take it and still keep every property."""
    found: dict[Option | Edge, Guard] = {}
    with suppress(Undecided):
        game = Game(graph, query, budget, everything=True, optimistic=True)
        formula = game.regions.formula
        for location in graph.locations[1:]:
            for option in location.options:
                found[option] = both(game.safe(location), formula(game.wins[option]))
            for edge in location.edges:
                found[edge] = formula(game.regions.pre_exists(edge, game.winning[edge.target]))
    return found
