"""The path through a program that a run has taken: the tests and calls between its events.

A point keeps all the continuations that are open, and not how each came about. So the silent steps are taken again
here, on the run's own states, and each continuation keeps a trail. Where several paths fit the events, the first as
written is taken.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from planner.model.ast.theory import If, Program, Test, While
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.solutions import Env
from planner.model.step.continuations import FINISHED, Code, Offer, close, new_round, silent_step
from planner.model.step.enabled import options
from planner.model.step.events import Event, Point
from planner.model.step.machine import Machine

Sequel = Event | Literal["end", "stop"] | None
"""How far to follow the program past the last event: up to one more, to its end, to where it stops, or not at all."""


class Trail(NamedTuple):
    """A continuation, and which of its successors came next. With none, it stands at an event or is blocked."""

    goal: Struct
    branch: int | None
    position: int  # how many events have gone before
    previous: Trail | None

    def listed(self) -> list[Trail]:
        found = [self]
        while previous := found[-1].previous:
            found.append(previous)
        return found[::-1]


def path(machine: Machine, points: Sequence[Point], events: Sequence[Event], sequel: Sequel) -> list[Trail]:
    """There is one point before each event, and one after the last."""
    code, query = machine.code, machine.query
    first = query.pending() or [close(machine.evaluator(points[0]), code.push(query.program, {}, FINISHED), {})]
    threads: dict[Term, Trail | None] = dict.fromkeys(first)
    for position, event in enumerate([*events, sequel] if isinstance(sequel, Event) else events):
        evaluator = machine.evaluator(points[position])
        stops, threads = list(_stops(evaluator, code, threads, position)), {}
        for trail, offer in stops:
            for goal in _after(evaluator, code, trail.goal, offer, event) if offer else ():
                threads.setdefault(goal, trail)
        if not threads:  # it may come, but the program does not take it
            return next((trail.listed() for trail, offer in stops if offer), [])
    if isinstance(sequel, str):
        ends = [trail for trail, _ in _stops(machine.evaluator(points[-1]), code, threads, len(events))]
        ends.sort(key=lambda trail: (trail.goal is FINISHED) != (sequel == "end"))
        threads = {trail.goal: trail for trail in ends} or threads
    return last.listed() if (last := next(iter(threads.values()))) else []


def _stops(
    evaluator: ConditionEvaluator, code: Code, threads: Mapping[Term, Trail | None], position: int = 0
) -> Iterator[tuple[Trail, Offer | None]]:
    """Where the silent steps lead, depth first: to an event, to the end, or to a test or call that blocks."""
    todo, seen = [*reversed(list(threads.items()))], set[Term]()
    while todo:
        goal, previous = todo.pop()
        if goal in seen:
            continue
        seen.add(goal)
        assert isinstance(goal, Struct)
        step = [] if goal is FINISHED else silent_step(evaluator, code, goal, [])
        if isinstance(step, Offer) or not step:
            yield Trail(goal, None, position, previous), step if isinstance(step, Offer) else None
        else:
            todo += [(target, Trail(goal, n, position, previous)) for n, (_, target) in enumerate(step)][::-1]


def _after(evaluator: ConditionEvaluator, code: Code, goal: Struct, offer: Offer, event: Event) -> Iterator[Term]:
    """What follows if this offer takes the event. Unlike the machine's continuation, it still has its call site."""
    if offer.term.key != event.term.key:
        return
    context = evaluator.context
    if event.kind in ("receive", "after"):
        if context.unify(offer.term, event.term, env := Env()):
            yield close(evaluator, offer.rest, env)
        return
    for act in options(evaluator, code, {goal: True}).acts:
        for outcome in act.outcomes or [None]:
            env = Env()
            if outcome is None or (event.outcome is not None and context.unify(outcome, event.outcome, env)):
                done = t.plain(context.resolve(act.term, env))
                if done is t.plain(event.term) or not t.is_ground(done):
                    yield close(evaluator, act.rest, env)


def program_at(code: Code, goal: Struct) -> tuple[Program | None, Env]:
    if goal is FINISHED:
        return None, {}
    program, _, variables = code.places[goal.name]
    env = dict(zip(variables, goal.args, strict=False))
    return program, new_round(env) if isinstance(program, While) else env


def switched(machine: Machine, point: Point, test: Program, outcome: bool) -> Iterator[Point]:
    """Predicate switching: the point as it would be, had the test not had this outcome.

    A `?` test has no other branch, so in its place an alternative goes on that a `?` test has blocked.
    """
    evaluator, code = machine.evaluator(point), machine.code
    stops = [trail for trail, _ in _stops(evaluator, code, dict.fromkeys(point.threads))]
    for goal in dict.fromkeys([each.goal for trail in stops for each in trail.listed()]):
        (program, env), targets = program_at(code, goal), list[Term]()
        if program is not test or not isinstance(test, Test | If | While):
            continue
        if bool(evaluator.solve(test.condition, env)) != outcome:
            continue
        rest = goal.args[-1]
        if isinstance(test, If):
            targets = [code.push(test.otherwise if outcome else test.then, env, rest)]
        elif isinstance(test, While):
            targets = [rest if outcome else code.push(test.body, env, goal)]
        elif not outcome:
            targets = [rest]
        else:
            targets = [x.goal.args[-1] for x in stops if isinstance(program_at(code, x.goal)[0], Test)]
        for target in [close(evaluator, target, {}) for target in targets]:
            assert isinstance(target, Struct)
            yield point._replace(threads={target: True})
