"""The steps that runs can take, and for each event the silent steps that can follow it. Nothing is folded here.

A location of the automaton merges the states of all the edges into it, so an option may be open after one event and
closed after another. A history variable at each location therefore says which event came last, and each arc is put to
the solver once for each such event. An arc is left out only if it is proved that no run takes it after that event.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal, TypeVar

from planner.analysis.views.flowchart.coverage import Question, covered
from planner.analysis.views.flowchart.safety import silent_closure, winning_guards
from planner.analysis.views.flowchart.silent_steps import (
    ENTRY,
    Arc,
    Arcs,
    PlanPoint,
    Test,
    named,
    node_at,
    plan_arcs,
    precondition,
    program_arcs,
    site_of,
    tested,
)
from planner.analysis.views.flowchart.wording import as_written
from planner.model.ast.theory import Property, Query, Theory
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.formulas import (
    Guard,
    Substitution,
    Sum,
    all_of,
    any_of,
    both,
    conjuncts,
    equal,
    negate,
    unless,
)
from planner.model.plans.graph import PlanGraph
from planner.model.results import Report
from planner.model.step.continuations import FINISHED
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.cfa.graph import Edge, Location, Option
from planner.symbolic.solver.budget import Budget
from planner.verifier.replay import ReplayState

Kind = Literal["act", "wait", "end", "short", "missed", "dead", "error", "unsupported"]
"""An end is `missed` if a goal is false there, and `short` if no `sometimes` is true there."""
K = TypeVar("K", bound=Hashable)
_GOALS_MET = "goals met"


@dataclass(eq=False)
class Step:
    """An option at one location, or a way in which a run stops there."""

    kind: Kind
    location: Location
    option: Option | None = None
    subjects: tuple[str, ...] = ()  # the properties that an end is about, or why a run stops

    @property
    def edges(self) -> list[Edge]:
        return self.option.edges if self.option else []

    def is_open_in(self, state: ReplayState) -> bool:
        if self.option is None:
            return self.kind == "dead" and state.is_dead
        if state.interpreter and (state.cursor is None or state.cursor.node != node_at(self.location)):
            return False
        if self.kind == "act":
            return any(act.span == edge.event.span for act in state.at.acts for edge in self.edges if edge.event)
        return state.at.can_wait is True if self.kind == "wait" else state.ends


class ControlFlow:
    """With a plan, its runs alone. `report` has the verdicts on the same runs, and what holds there is not looked for.

    `after` has the arcs that can follow each event, and `breaks` the properties that it can break. In both, False marks
    what the solver could neither confirm nor rule out. `unchecked` has the other questions that were left open.
    """

    def __init__(self, theory: Theory, query: Query, plan: PlanGraph | None, report: Report, budget: Budget) -> None:
        verdicts = {verdict.text: verdict.verdict for verdict in report.properties}
        self.theory, self.query, self.plan = theory, query, plan
        self._doubted = [claim for claim in query.properties if verdicts.get(claim.text) != "holds"]
        self._wishes = [replace(claim, kind="goal") for claim in query.properties if claim.kind == "sometimes"]
        problem = Problem(
            theory, replace(query, properties=(*query.properties, *self._wishes)), plan, keeps_options=True
        )
        self.graph = graph = explore(problem, budget.share(0.7))
        self.code, self.wording = graph.machine.code, cache(partial(as_written, theory.agent))
        self.all_safe = all(claim.kind in ("sometimes", "hides") for claim in self._doubted)
        winning = {} if plan or self.all_safe else winning_guards(graph, query, budget.share(0.4))
        self.unchecked = [verdict.title for verdict in report.properties if verdict.verdict == "unknown"]
        self.unchecked += [] if winning or plan or self.all_safe else ["which ways are unsafe"]
        self._names: dict[Guard, Test] = {}
        arcs = {location: _joined(self._arcs(location, budget)) for location in graph.locations[1:]}
        events = [graph.entry_edge, *[edge for edge in graph.edges if edge.event]]
        self._came = self._add_history(events)
        ways = {edge: list(self._ways_after(edge, arcs)) for edge in events}
        faults = {edge: list(self._faults_of(edge)) for edge in events}
        safe = {
            part: Question(at, winning[part])
            for at in graph.locations
            for part in (*at.options, *at.edges)
            if part in winning
        }
        asked = [question for found in (ways, faults) for pairs in found.values() for _, question in pairs]
        # An undecided question uses all the time that it gets. In a protocol it only makes an arrow dotted.
        met = covered(problem, graph, [*asked, *safe.values()], budget if plan else budget.share(0.5))
        self.after = {edge: _answered(pairs, met) for edge, pairs in ways.items()}
        self.breaks = {edge: _answered(pairs, met) for edge, pairs in faults.items()}
        self.unsafe = {part for part, question in safe.items() if question not in met}
        self.safe = {part for part, question in safe.items() if met.get(question)}
        self.steps = reachable(self.steps_after(graph.entry_edge), self.successors)

    def steps_after(self, edge: Edge) -> list[Step]:
        return list(dict.fromkeys([arc.target for arc in self.after[edge] if isinstance(arc.target, Step)]))

    def successors(self, step: Step) -> list[Step]:
        return [later for edge in step.edges for later in self.steps_after(edge)]

    def tests_of_reply(self, edge: Edge) -> list[Test]:
        """Those that the program makes before it waits for this reply, and not for all the others."""
        replies = edge.source.offered.replies if edge.source.offered else []
        own = any_of([reply.guard for reply in replies if edge.event and reply.span == edge.event.span])
        if isinstance(own, bool) or all(reply.guard is own for reply in replies):
            return []
        parts = [part for part in conjuncts(own) if not all(part in conjuncts(reply.guard) for reply in replies)]
        return named(own, parts, self._names)

    def _arcs(self, location: Location, budget: Budget) -> Arcs:
        budget.check()
        stops = list(self._stops(location))
        arcs = [*self._program_arcs(location), *[(Arc(ENTRY, step), guard) for step, guard in stops]]
        yield from arcs
        if self.plan is None:
            yield from self._handed_on(location)
            return
        yield from self._entries(location) if location.offered else ()
        yield from plan_arcs(self.plan, location)
        here = PlanPoint(node_at(location))
        for arc, guard in arcs:  # the same steps again, as they follow the plan's own points
            if arc.source is FINISHED or arc.source == _GOALS_MET:
                target = (here, _GOALS_MET) if arc.target == _GOALS_MET else arc.target
                yield Arc(here if arc.source is FINISHED else (here, _GOALS_MET), target, arc.test), guard
            elif isinstance(arc.target, Step):
                yield Arc(here, arc.target), guard

    def _handed_on(self, location: Location) -> Arcs:
        """Over an edge with no event, a continuation may get other symbols."""
        goals = [*location.state.point.threads, *(location.offered.expansion.frontier if location.offered else ())]
        for edge in [edge for edge in location.edges if edge.event is None]:
            for later in [goal for goal in edge.target.state.point.threads if goal not in goals]:
                alike = [goal for goal in goals if site_of(self.code, goal) == site_of(self.code, later)]
                yield from [(Arc(goal, later), edge.guard) for goal in alike]

    def _program_arcs(self, location: Location) -> Arcs:
        if (at := location.offered) is None:
            return
        yield from program_arcs(self.code, at.expansion, self._names)
        steps = [Step(o.kind, location, o) for o in location.options if o.kind == "act" or o.kind == "wait"]
        incoming = {(offer.span, offer.term, offer.rest): offer.guard for offer in at.incoming}
        for goal, offer in at.expansion.reached.items():
            reach = at.expansion.guards.get(goal, False)
            if (waits := incoming.get((offer.span, offer.term, offer.rest), False)) is not False:
                yield from [(Arc(goal, s), both(waits, s.option.guard)) for s in steps if s.option and s.kind == "wait"]
            acts = [(e, s) for s in steps if s.kind == "act" for e in s.edges if e.event and e.event.span == offer.span]
            exact = [(e, s) for e, s in acts if e.event and t.plain(e.event.term) is t.plain(offer.term)]
            if ways := list({s: (s.option.guard, s) for _, s in exact or acts if s.option}.values()):
                yield from tested(goal, precondition(self.theory, offer.term), reach, ways)
        for option in [option for option in location.options if option.kind == "end"]:
            yield from self._ends(location, option)

    def _ends(self, location: Location, option: Option) -> Arcs:
        guard = option.guard
        goals = [claim for claim in self._doubted if claim.kind == "goal"]
        for goal in goals:
            step, truth = Step("missed", location, option, (goal.name or goal.text,)), location.truth.get(goal, True)
            yield Arc(FINISHED, step, Test("the goal is met", False)), unless(option.guard, truth)
            guard = both(guard, truth)
        yield Arc(FINISHED, _GOALS_MET, Test("the goal is met", True)), guard
        subjects = tuple([wish.text.removeprefix("sometimes ") for wish in self._wishes])
        good = any_of([location.truth.get(wish, False) for wish in self._wishes]) if subjects else True
        test = Test(" or ".join(subjects), True)
        yield Arc(_GOALS_MET, Step("end", location, option), test), both(guard, good)
        yield Arc(_GOALS_MET, Step("short", location, option, subjects), test.opposite()), unless(guard, good)

    def _stops(self, location: Location) -> Iterator[tuple[Step, Guard]]:
        if self.query.properties[0] in self._doubted:
            yield Step("dead", location), location.dead
            for edge, (guard, problem) in location.faults:
                if edge is None:
                    yield Step("error", location, None, (problem.message,)), guard
        for guard, reason in location.unsupported:
            yield Step("unsupported", location, None, (reason,)), guard

    def _add_history(self, events: list[Edge]) -> Callable[[Edge, Location], Guard]:
        """Gives the condition that an event was the last one before a location."""
        numbers, arrivals = {edge: Sum.of(number) for number, edge in enumerate(events)}, dict[Location, list[Edge]]()
        for edge in events:
            for location in silent_closure(edge.target):
                arrivals.setdefault(location, []).append(edge)
        symbols = {location: self.graph.values.symbol("int") for location, edges in arrivals.items() if edges[1:]}
        last = {at: Sum.of(symbols[at]) if at in symbols else numbers[edges[0]] for at, edges in arrivals.items()}
        for location, symbol in symbols.items():
            location.scope.append(symbol)
            for edge in location.incoming:
                edge.assign[symbol] = numbers[edge] if edge in numbers else last[edge.source]
        return lambda edge, location: equal(last[location], numbers[edge])

    def _ways_after(self, edge: Edge, arcs: dict[Location, dict[Arc, Guard]]) -> Iterator[tuple[Arc, Question]]:
        first, assigned = edge.target, Substitution({} if edge.target.is_head else edge.assign)
        for location in silent_closure(first):
            own = _joined(self._entries(first)) | arcs[first] if location is first and not self.plan else arcs[location]
            for arc, guard in own.items():
                if location is not first or assigned.guard(guard) is not False:
                    confirm = arc.target.is_open_in if isinstance(arc.target, Step) else None
                    group = edge.event and edge.event.span, *map(self._place, arc[:2]), arc.test and arc.test[:2]
                    yield arc, Question(location, both(self._came(edge, location), guard), confirm, group)

    def _place(self, point: Hashable) -> Hashable:
        """What an end of an arc has in common with itself in other rounds."""
        if isinstance(point, Step):
            return point.kind, point.subjects, *[edge.event.span for edge in point.edges if edge.event]
        return point.name if isinstance(point, t.Struct) else point

    def _entries(self, location: Location) -> Arcs:
        """A continuation's guard is a test that was made before the last event."""
        for goal, guard in location.state.point.threads.items():
            tests = [] if isinstance(guard, bool) else named(guard, conjuncts(guard), self._names)
            yield from tested(ENTRY, tests[0] if tests else None, True, [(guard, goal)])

    def _faults_of(self, edge: Edge) -> Iterator[tuple[str, Question]]:
        """The properties that some run has kept before the edge, and not after it."""
        for claim in [claim for claim in self._doubted if claim.kind in ("always", "never")]:
            before, wrong = _violation(edge.source, claim), _violation(edge.target, claim)
            if wrong is not False and not isinstance(before, bool):
                symbol = self.graph.values.symbol("bool")
                edge.target.scope.append(symbol)
                for other in edge.target.incoming:
                    other.assign[symbol] = other is edge and before
                before = symbol
            guard = all_of([self._came(edge, edge.target), wrong, negate(before)])
            yield claim.name or claim.text, Question(edge.target, guard, partial(ReplayState.settles, prop=claim))


def _violation(location: Location, claim: Property) -> Guard:
    if claim not in location.truth:
        return False
    return location.truth[claim] if claim.kind == "never" else negate(location.truth[claim])


def _joined(arcs: Arcs) -> dict[Arc, Guard]:
    found: dict[Arc, list[Guard]] = {}
    for arc, guard in arcs:
        if guard is not False:
            found.setdefault(arc, []).append(guard)
    return {arc: any_of(guards) for arc, guards in found.items()}


def _answered(pairs: list[tuple[K, Question]], met: dict[Question, bool]) -> dict[K, bool]:
    found: dict[K, bool] = {}
    for key, question in pairs:
        if question in met:
            found[key] = found.get(key, False) or met[question]
    return found
