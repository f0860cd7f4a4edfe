"""What the agent believes at each step of a plan, for the plan explorer of the HTML report.

The solver picks inputs and replies that lead to the step, and the plan is run on those. So each snapshot is of one
example run, and need not be true of other runs through that step.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from planner.analysis.views.flowchart.workflows import workflow_criteria, workflow_words
from planner.model.diagnostics import DylogError, Span, Undecided
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, Var, show
from planner.model.plans import graph as plans
from planner.model.plans.graph import Plan, PlanGraph
from planner.model.plans.ground import GroundInterpreter, event_of
from planner.model.plans.interpreter import Cursor
from planner.model.semantics.kd45 import Literal
from planner.model.semantics.store import EXCEPTED, Store, is_belief
from planner.model.step.events import Event, Options, Point
from planner.model.step.machine import Machine
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.cfa.graph import Location
from planner.symbolic.checking.reachability import Reachability
from planner.symbolic.solver.budget import Budget

_Facts = dict[Struct, list[str]]
"""Facts of the store, each with the instances that are excepted from it."""


def beliefs_in(machine: Machine, store: Store) -> tuple[list[str], list[str]]:
    """The agent's beliefs about the world, and those about other agents. Weaker forms are left out."""
    general: dict[object, tuple[Struct, list[str]]] = {
        index: (_readable(fact), [])
        for group in machine.context.defaults.values()
        for index, fact, guard in group
        if guard is True
    }
    for exception, _ in store:
        if exception.name == EXCEPTED and exception.args[0] in general:
            fact, excepted = general[exception.args[0]]
            parts = zip(fact.args, exception.args[1:], strict=True)
            excepted.append(" and ".join([_shown(part) for pattern, part in parts if not t.is_ground(pattern)]))
    facts: _Facts = dict(general.values()) | {fact: [] for fact, _ in store if is_belief(fact)}
    own = {fact: excepted for fact, excepted in facts.items() if len(fact.args) == 1}
    return _texts(own), _texts({fact: excepted for fact, excepted in facts.items() if fact not in own})


def belief_changes(machine: Machine, before: Store, after: Store) -> tuple[list[str], list[str]]:
    """What a step gained, and what it lost."""
    modes: dict[Term, str] = {index: f.name for group in machine.context.defaults.values() for index, f, _ in group}
    new = [fact for fact, _ in after if before.get(fact) is False]
    lost = [fact for fact, _ in before if is_belief(fact) and after.get(fact) is False]
    lost += [Struct(modes[fact.args[0]], fact.args[1:]) for fact in new if fact.name == EXCEPTED]
    return _texts({fact: [] for fact in new if is_belief(fact)}), _texts({fact: [] for fact in lost})


def _readable(fact: Struct) -> Struct:
    """The model has put a number after the name of each variable."""
    renamed = t.rename(fact, lambda var: Var(var.name.split()[0]))
    assert isinstance(renamed, Struct)
    return renamed


def _texts(facts: _Facts) -> list[str]:
    """`M[a] x` and `M[a] -x` together are `U[a] x`."""
    texts = []
    for fact, excepted in facts.items():
        belief = Literal(fact.name, fact.args).term()
        twin = Struct(fact.name[:-1] + {"+": "-", "-": "+"}[fact.name[-1]], fact.args)
        if fact.name[:-1].lstrip("B") == "M" and twin in facts:
            belief, excepted = _unsure(fact.args), sorted({*excepted, *facts[twin]})
        texts.append(_shown(belief) + f", except for {', '.join(excepted)}" * bool(excepted))
    return list(dict.fromkeys(texts))


def _unsure(subject: tuple[Term, ...]) -> Term:
    belief = Struct(t.UNSURE, (subject[-2], Literal("+", subject[-1:]).term()))
    for agent in reversed(subject[:-2]):
        belief = Struct(t.BELIEVES, (agent, belief))
    return belief


def _shown(term: Term) -> str:
    return show(term, reveal=True)


MOST_STEPS = 600
_IMPLIED = ("computed(", "-called", "-succeeded")  # beliefs of a compiled workflow that tell its author nothing
_HEADINGS: dict[type, str] = {
    plans.Wait: "wait",
    plans.Sense: "about to sense",
    plans.Branch: "a choice",
    plans.Let: "let",
    plans.End: "end",
}


class Position(NamedTuple):
    """A node or, with `way`, one of its arms or cases. With `ending`, the end that comes right after that."""

    node: int
    way: int | None = None
    ending: bool = False


class Snapshot(NamedTuple):
    """The state after a step, on the `way` given. `shared` says that other ways lead here too."""

    heading: str
    span: Span | None
    own: list[str]
    nested: list[str]
    gained: list[str]
    lost: list[str]
    inputs: list[str]
    way: list[str]
    shared: bool


def snapshots(plan: Plan, timeout: float) -> dict[Position, Snapshot]:
    """For the first MOST_STEPS steps, as far as runs reach them and time allows."""
    explorer, budget = _Explorer(plan), Budget(timeout)
    with suppress(Undecided):
        graph = explore(explorer.problem, budget)
        places: dict[int, list[Location]] = {}
        for location in sorted(graph.locations, key=lambda location: location.depth):
            if (cursor := location.state.cursor) and cursor.node >= 0 and len(places) < MOST_STEPS:
                places.setdefault(cursor.node, []).append(location)
        reach = Reachability(graph, [], budget)
        for node in reversed(places):  # a run to a deep step passes many others
            with suppress(Undecided):
                if node not in explorer.visited and (
                    path := reach.find(dict.fromkeys(places[node], True), budget.share(0.3))
                ):
                    inputs, events = path.ground(graph)
                    explorer.follow(inputs, [event for event in events if event.kind in ("receive", "after", "sense")])
            budget.check()
    return explorer.snapshots


def as_sequence(plan: Plan) -> Plan:
    """A plan that picks its moves by conditions, and depends on no input or reply, as the moves of its only run.

    Any other is left as it is. So is a loop that only counts, which reads better than its rounds.
    """
    theory, kinds = plan.theory, set(map(type, plan.graph.nodes))
    has_other_worlds = theory.inputs or theory.life or any(prop.kind == "hides" for prop in plan.query.properties)
    if has_other_worlds or plans.Branch not in kinds or kinds & {plans.Wait, plans.Sense}:
        return plan
    machine = Problem(theory, plan.query, plan.graph).machine({})
    with suppress(DylogError):  # a plan file need not be valid
        *visits, last = islice(_visits(GroundInterpreter(machine, plan.graph), iter(())), MOST_STEPS)
        has_ended = isinstance(plan.graph.nodes[last.node], plans.End)
        if has_ended and any(len(machine.options(visit.point).acts) > 1 for visit in visits):
            moves = [plans.Act(t.plain_struct(event.term), n) for n, event in enumerate(last.events, 1)]
            return replace(plan, graph=PlanGraph((*moves, plans.End())))
    return plan


class _Visit(NamedTuple):
    """A run on its arrival at a node. `before` is its point before the last event."""

    node: int
    before: Point
    point: Point
    events: list[Event]


class _Explorer:
    """Runs a copy of the plan that has a node on every edge, so that the solver can be asked for any arm or case."""

    def __init__(self, plan: Plan) -> None:
        self.nodes = plan.graph.nodes
        self.graph, self.edge_nodes = _with_edges_split(plan.graph)
        self.problem = Problem(plan.theory, plan.query, self.graph)
        self.words, self.criteria = workflow_words(plan.theory), workflow_criteria(plan.theory, plan.graph)
        self.shared = _after_joins(self.graph)
        self.visited: set[int] = set()
        self.snapshots: dict[Position, Snapshot] = {}

    def follow(self, inputs: dict[str, Term], replies: list[Event]) -> None:
        machine = self.problem.machine(inputs)
        given = [f"${name} = {show(inputs[name], reveal=True)}" for name in machine.theory.inputs]
        given = self.words.inputs(inputs) if self.words else given
        # A plan that is not proved may spin for ever without a reply.
        for visit in islice(_visits(GroundInterpreter(machine, self.graph), iter(replies)), 10 * MOST_STEPS):
            if visit.node not in self.visited and len(self.snapshots) < 2 * MOST_STEPS:
                way, beliefs = self._texts(visit.events), beliefs_in(machine, visit.point.store)
                beliefs = [x for x in beliefs[0] if not (self.words and x.startswith(_IMPLIED))], beliefs[1]
                for position, heading, event in self._steps_at(visit):
                    changes = belief_changes(machine, visit.before.store, visit.point.store) if event else ([], [])
                    span, shared = event.span if event else None, visit.node in self.shared
                    self.snapshots[position] = Snapshot(heading, span, *beliefs, *changes, given, way, shared)
            self.visited.add(visit.node)

    def _texts(self, events: list[Event]) -> list[str]:
        if not self.words:
            return [event.text(reveal=True) for event in events]
        events = [event for event in events if not self.words.is_bookkeeping(event.term)]
        worded = self.words.events([event.term for event in events])
        return [text or event.text(reveal=True) for text, event in zip(worded, events, strict=True)]

    def _steps_at(self, visit: _Visit) -> Iterator[tuple[Position, str, Event | None]]:
        if visit.node not in self.edge_nodes:
            if heading := _HEADINGS.get(type(self.nodes[visit.node])):
                yield Position(visit.node), heading, None
            return
        index, way = self.edge_nodes[visit.node]
        node = self.nodes[index]
        position = Position(index, None if isinstance(node, plans.Act | plans.Let) else way)
        if isinstance(node, plans.Branch):
            guard = node.cases[way].guard
            yield position, f"if {self.criteria.get(guard, guard.span.text)}" if guard else "else", None
        elif not isinstance(node, plans.Let) and not (self.words and self.words.is_bookkeeping(visit.events[-1].term)):
            yield position, self._texts(visit.events)[-1], visit.events[-1]
        if isinstance(self.nodes[plans.successors(node)[way]], plans.End):
            yield position._replace(ending=True), "end", None


def _visits(interpreter: GroundInterpreter, replies: Iterator[Event]) -> Iterator[_Visit]:
    """Until the plan ends or is stuck, or needs a reply and there is none left."""
    machine = interpreter.machine
    first = machine.start().point
    visit = _Visit(0, first, first, [])
    cursor: Cursor | None = Cursor(0)
    while cursor is not None:
        yield visit._replace(node=cursor.node)
        if interpreter.is_decision(cursor):
            cursor = interpreter.decide(visit.point, cursor)
            continue
        at = machine.options(visit.point)
        if (event := _next_event(interpreter, at, cursor, replies)) is None:
            return
        step = machine.step(visit.point, at, event)
        assert step.event
        visit = _Visit(cursor.node, visit.point, step.point, [*visit.events, step.event])
        cursor = interpreter.after(cursor, step.event)


def _next_event(interpreter: GroundInterpreter, at: Options, cursor: Cursor, replies: Iterator[Event]) -> Event | None:
    if isinstance(interpreter.plan.nodes[cursor.node], plans.Act):
        act = interpreter.act(at, cursor)
        return None if act is None else event_of(interpreter.machine, act)
    reply = next(replies, None)
    return None if reply is None else interpreter.accept(at, cursor, reply)


def _with_edges_split(graph: PlanGraph) -> tuple[PlanGraph, dict[int, tuple[int, int]]]:
    """Also gives, for each new node, the old node and the way on from it that it lies on."""
    nodes, edge_nodes = list(graph.nodes), {}
    for index, node in enumerate(graph.nodes):
        first = len(nodes)
        for way, target in enumerate(plans.successors(node)):
            edge_nodes[len(nodes)] = index, way
            nodes.append(plans.Let((), (), target))
        if isinstance(node, plans.Wait | plans.Sense):
            nodes[index] = replace(node, arms=tuple([replace(a, next=n) for n, a in enumerate(node.arms, first)]))
        elif isinstance(node, plans.Branch):
            nodes[index] = replace(node, cases=tuple([replace(c, next=n) for n, c in enumerate(node.cases, first)]))
        elif not isinstance(node, plans.End):
            nodes[index] = replace(node, next=first)
    return PlanGraph(tuple(nodes)), edge_nodes


def _after_joins(graph: PlanGraph) -> set[int]:
    in_degrees = Counter([0, *[target for node in graph.nodes for target in plans.successors(node)]])
    joins = [node for node, count in in_degrees.items() if count > 1]
    return set(reachable(joins, lambda node: plans.successors(graph.nodes[node])))
