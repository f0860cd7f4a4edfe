"""Grounds a protocol, or a plan that follows it, to locations with guarded moves: a relaxed reachability analysis.

A location is a place of the program, with the plan's cursor. Passes over the locations step each new event, until no
new fact turns up. The result is that of a pass in which no result is outdated, so it has just the runs of the step
function, up to the first point that has a `fault` or lies `beyond` what it can tell.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import Literal, NamedTuple

from planner.explicit.limits import Limits, TooLarge
from planner.explicit.steps import Place, Step, Stepper, numbers_in
from planner.explicit.symbolic_steps import settled
from planner.explicit.values import FiniteDomain, Inputs, instances
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Symbol, any_of, both, either, unless
from planner.model.logic.terms import Struct, Term
from planner.model.plans import graph as plans
from planner.model.plans.interpreter import Cursor, PlanInterpreter
from planner.model.semantics.faults import Fault
from planner.model.semantics.unification import EvaluationError
from planner.model.step.events import Act, Event, Options
from planner.model.step.machine import Machine
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.cfa.graph import NO_ARM
from planner.symbolic.solver.deadline import OutOfTime


class Choice(NamedTuple):
    """What the agent does. A plan `decide`s at a `branch` or a `let`."""

    kind: Literal["act", "sense", "wait", "end", "decide"]
    term: Struct | None = None


class Result(NamedTuple):
    """What comes of it. Where the other side has picked, `value` is its instance of `pattern`."""

    event: Event | None
    pattern: Term | None = None
    value: Term | None = None


class Edge(NamedTuple):
    result: Result
    guard: Guard
    updates: dict[Symbol, Guard]
    targets: dict[Location, Guard]
    fault: Guard
    beyond: Guard


class Move(NamedTuple):
    choice: Choice
    guard: Guard
    edges: list[Edge]


@dataclass(eq=False)
class Location:
    symbol: Symbol
    place: Place
    cursor: Cursor | None
    moves: list[Move] = field(default_factory=list)
    fault: Guard = False
    beyond: Guard = False

    @property
    def edges(self) -> list[Edge]:
        return [edge for move in self.moves for edge in move.edges]


class Grounder:
    def __init__(
        self, problem: Problem, inputs: Inputs, limits: Limits, kind: type[Stepper], spend: Callable[[int], None]
    ) -> None:
        plan, domain, self.limits = problem.plan, FiniteDomain(spend), limits
        self.machine = Machine(problem.theory, problem.query, inputs.values, plan.conditions() if plan else (), domain)
        self.interpreter = PlanInterpreter(self.machine, plan) if plan else None
        while not self._ground(kind(self.machine, domain, limits, spend)):
            self.machine.context.watched |= domain.watched
            self.machine.context.common_knowledge.clear()

    def _ground(self, stepper: Stepper) -> bool:
        """False if it has to start again."""
        self.stepper = stepper
        self.locations: list[Location] = []
        self._todo: list[tuple[int, int]] = []
        self._known: dict[object, Location] = {}
        self._location(stepper.first, Cursor(0) if self.interpreter else None)
        self._exact, is_settled = False, False
        while not (is_settled and self._exact):
            self._exact, version = is_settled, stepper.version
            self._todo = [(0, number) for number in range(len(self.locations))]
            while self._todo:  # the largest new numbers first, so that a counter with no bound soon shows as one
                self._visit(self.locations[heappop(self._todo)[1]])
                if stepper.must_restart():
                    return False
            is_settled = version == stepper.version
        self.readings = stepper.readings()
        return not stepper.must_restart()

    def _location(self, place: Place, cursor: Cursor | None) -> Location:
        place = self.stepper.past_calls(place)
        key = frozenset(place.threads), place.facts, cursor
        if key not in self._known:
            for term in (*place.threads, Struct("", cursor.values if cursor else ())):
                self.stepper.admit(term)
            if len(self.locations) >= self.limits.locations:
                raise TooLarge(f"the program has over {self.limits.locations} places")
            self._known[key] = Location(self.stepper.new_symbol(), place, cursor)
            self.locations.append(self._known[key])
            size = sum(abs(number) for term in (*place.threads, *place.facts) for number in numbers_in(term))
            heappush(self._todo, (-size, len(self.locations) - 1))
        return self._known[key]

    def _visit(self, location: Location) -> None:
        faults: list[Fault] = []
        location.moves, location.fault, location.beyond = [], False, False
        self.stepper.spend(1)
        try:
            with self.machine.context.faults.collecting(faults):
                moves = self._of_plan(location, self.interpreter) if self.interpreter else self._of_protocol(location)
                location.moves = [move for move in moves if move.guard and (move.edges or move.choice.kind == "end")]
        except (DylogError, EvaluationError):
            location.fault = True
        except OutOfTime:
            raise
        except Undecided:
            location.beyond = True
        location.fault = any_of([location.fault, *[guard for guard, _ in faults]])

    def _options(self, location: Location) -> Options:
        at = self.stepper.options(location.place)
        location.fault = any_of([guard for guard, _ in at.faults])
        return at

    def _of_protocol(self, location: Location) -> Iterator[Move]:
        at = self._options(location)
        met = set()
        for entry in at.order:
            if not isinstance(entry, Act):
                yield self._wait(location, at) if entry == "wait" else Move(Choice("end"), at.can_end, [])
            elif (entry.term, entry.guard) not in met:  # one step advances all the clauses that offer it
                met.add((entry.term, entry.guard))
                yield self._act(location, at, entry.guard, entry)

    def _of_plan(self, location: Location, interpreter: PlanInterpreter) -> Iterator[Move]:
        cursor = location.cursor
        if cursor is None or cursor == NO_ARM:
            return
        node = interpreter.plan.nodes[cursor.node]
        if isinstance(node, plans.Branch | plans.Let):
            evaluator = self.machine.evaluator(self.stepper.point(location.place))
            for guard, following in _with_settled_origins(interpreter.decide(evaluator, cursor)):
                edge = Edge(Result(None), True, {}, {self._location(location.place, following): True}, False, False)
                yield Move(Choice("decide"), guard, [edge])
            return
        at = self._options(location)
        if isinstance(node, plans.Act | plans.Sense):
            yield from [self._act(location, at, guard, act) for guard, act in interpreter.acts(at, cursor)]
        else:
            yield self._wait(location, at) if isinstance(node, plans.Wait) else Move(Choice("end"), at.can_end, [])

    def _act(self, location: Location, at: Options, guard: Guard, act: Act) -> Move:
        offered = any_of([guard for guard, _ in self.machine.offering(at, act.term)])
        if act.kind != "sense":
            step = self.stepper.step(location.place, Event(act.kind, act.term, None, act.span), offered, self._exact)
            return Move(Choice("act", act.term), guard, [self._edge(location, Result(step.event), True, step)])
        context, edges = self.machine.context, {}
        for pattern in act.outcomes:
            for value in instances(context, pattern, self.limits.values):
                sensed = t.plain(value)
                if sensed not in edges and (fits := any_of([context.unify(o, sensed, {}) for o in act.outcomes])):
                    step = self.stepper.step(location.place, Event("sense", act.term, sensed), offered, self._exact)
                    edges[sensed] = self._edge(location, Result(step.event, pattern, value), fits, step)
        return Move(Choice("sense", act.term), guard, list(edges.values()))

    def _wait(self, location: Location, at: Options) -> Move:
        edges = {}
        for reply in at.replies:
            for value in instances(self.machine.context, reply.term, self.limits.values):
                term = t.plain(value)
                assert isinstance(term, Struct)
                event = Event(reply.kind, term)
                if event not in edges and (comes := self.machine.can_come(at, event)) is not False:
                    step = self.stepper.step(location.place, event, comes, self._exact)
                    edges[event] = self._edge(location, Result(step.event, reply.term, value), comes, step)
        return Move(Choice("wait"), at.can_wait, list(edges.values()))

    def _edge(self, location: Location, result: Result, guard: Guard, step: Step) -> Edge:
        cursors: list[tuple[Guard, Cursor | None]] = [(True, None)]
        if self.interpreter and location.cursor and step.arrivals:
            cursors = [*_with_settled_origins(self.interpreter.after(location.cursor, step.event))]
            cursors.append((unless(True, any_of([taken for taken, _ in cursors])), NO_ARM))
        targets: dict[Location, Guard] = {}
        for case, place in step.arrivals:
            for taken, cursor in cursors:
                if (arrives := unless(both(case, taken), step.beyond)) is not False:
                    target = self._location(place, cursor)
                    targets[target] = either(targets.get(target, False), arrives)
        return Edge(result, guard, step.updates, targets, step.fault, step.beyond)


def _with_settled_origins(cases: list[tuple[Guard, Cursor]]) -> Iterator[tuple[Guard, Cursor]]:
    """A guard is about the bits as they are now, so a register cannot keep one for later."""
    for guard, cursor in cases:
        for case, (held,) in settled({Struct("", cursor.values): True}, True):
            yield both(guard, case), cursor._replace(values=held.args)
