"""One role's part of a run, in detail: its steps, with the calls, tests, rules and laws around each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from planner.model.ast import lookups
from planner.model.ast.theory import Condition, If, Program, Step, Test, While
from planner.model.diagnostics import Span
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct
from planner.model.plans import graph as plans
from planner.model.plans.ground import GroundInterpreter
from planner.model.plans.interpreter import Cursor
from planner.model.results import DetailKind
from planner.model.semantics.kd45 import Literal
from planner.model.semantics.solutions import Env
from planner.model.step.events import Event, Point
from planner.model.step.machine import Machine
from planner.verifier.localization import silent_paths
from planner.verifier.localization.silent_paths import Sequel, Trail, program_at
from planner.verifier.localization.wording import Wording

_MOST_LAWS = 3
_MOST_DECISIONS = 100  # of a plan, between two steps


@dataclass(eq=False, repr=False)
class Item:
    """A `Detail`, with what it takes to ask what else could have happened there."""

    kind: DetailKind
    text: str
    span: Span | None
    position: int  # how many of its role's events have gone before
    caller: Item | None = None
    condition: Condition | None = None
    outcome: bool | None = None
    program: Program | None = None
    event: Event | None = None
    literal: Literal | None = None  # what a law gains
    step: int | None = None
    party: str | None = None

    @property
    def is_act(self) -> bool:
        return self.event is not None and self.event.kind in ("send", "action", "sense")


class Role:
    """`points` has one point before each of the events, and one after the last."""

    def __init__(self, machine: Machine, points: Sequence[Point], events: Sequence[Event], wording: Wording) -> None:
        self.machine, self.points, self.events, self.wording = machine, points, events, wording

    def items(self, sequel: Sequel, plan: GroundInterpreter | None = None) -> list[Item]:
        trails: list[list[Trail]] = [[] for _ in self.points]
        if not self.machine.query.is_guard:  # nobody has written a guard's program
            for trail in silent_paths.path(self.machine, self.points, self.events, sequel):
                trails[trail.position].append(trail)
        guards: dict[int, list[Item]] = {}
        for guard in self._plan_guards(plan, sequel) if plan else ():
            guards.setdefault(guard.position, []).append(guard)
        found: list[Item] = []
        calls: list[tuple[int, Item]] = []
        for position, passed in enumerate(trails):
            own = [item for trail in passed if (item := self._passed(trail, calls))]
            has_criteria = any(x.kind == "test" and x.span and x.span.gloss.text for x in own)
            found += own if has_criteria else guards.get(position, []) + own  # a plan only repeats a workflow's tests
            if position < len(self.events):
                wait = passed and program_at(self.machine.code, passed[-1].goal)[0]
                found += self._step(position, calls[-1][1] if calls else None, wait.span if wait else None)
        return found

    def _passed(self, trail: Trail, calls: list[tuple[int, Item]]) -> Item | None:
        """`calls` has those under way, each with the height of the stack to which it returns."""
        code, evaluator = self.machine.code, self.machine.evaluator(self.points[trail.position])
        (program, env), height = program_at(code, trail.goal), len(code.frames(trail.goal))
        calls[:] = [call for call in calls if call[0] < height]
        caller = calls[-1][1] if calls else None
        if isinstance(program, Test | If | While):
            solutions = evaluator.solve(program.condition, env)
            bound, outcome = solutions[trail.branch or 0][1] if solutions else env, bool(solutions)
            text = self.wording.test(evaluator, program.condition, bound, outcome)
            return Item("test", text, program.span, trail.position, caller, program.condition, outcome, program)
        if not isinstance(program, Step) or program.term.key not in self.machine.theory.procedures:
            return None
        if program is self.machine.query.program and not program.term.args:
            return None
        if program.span.source.marks:  # an importer writes a call for each jump, and glosses those that the user wrote
            text = program.span.gloss.text
            return Item("goto", text, program.span, trail.position, caller) if text else None
        # A tail call of a procedure that is under way is the next round of a loop, and takes that one's place.
        rounds = [n for n, (below, x) in enumerate(calls) if below == height - 1 and _key(x) == program.term.key]
        del calls[rounds[0] if rounds else len(calls) :]
        text = self.wording.term(evaluator.context.resolve(program.term, env, keep_types=True))
        call = Item("call", text, program.span, trail.position, calls[-1][1] if calls else None, program=program)
        calls.append((height - 1, call))
        return call

    def _step(self, position: int, caller: Item | None, place: Span | None) -> Iterator[Item]:
        """The rules that allow the event, the event, and what its laws make of it."""
        event, theory = self.events[position], self.machine.theory
        evaluator, key = self.machine.evaluator(self.points[position]), event.term.key
        if position + 1 < len(self.events) and self._is_bookkeeping(event):
            return
        tables = (theory.told,) if event.kind == "receive" else (theory.possible, theory.tell)
        for rule in [rule for table in tables for rule in table.get(key, ())]:
            is_written = rule.condition and rule.condition.span != rule.span
            if rule.condition and is_written and evaluator.context.match_head(rule.head, event.term, env := Env()):
                for _, bound in evaluator.solve(rule.condition, env)[:1]:
                    text = self.wording.test(evaluator, rule.condition, bound, True)
                    yield Item("rule", text, rule.span, position, caller, rule.condition, True)
        yield Item("step", event.text(reveal=True), event.span or place, position, caller, event=event, step=position)
        for change in self.machine.effects(evaluator, event.term):
            is_secret = change.literal.fluent.args and change.literal.fluent.key in evaluator.context.secrets
            if not (change.span.source.marks or is_secret) and not self.points[position].store.get(change.literal.fact):
                text = f"{'causes' if change.sure else 'may cause'} {self.wording.term(change.literal.term())}"
                yield Item("law", text, change.span, position, caller, literal=change.literal)

    def _is_bookkeeping(self, event: Event) -> bool:
        if not self.machine.theory.procedures.get(lookups.ANY_CALLS):
            return event.span is not None and event.span.gloss.is_bookkeeping
        return lookups.is_bookkeeping(event.term) or (event.kind == "after" and self.machine.query.is_guard)

    def _plan_guards(self, plan: GroundInterpreter, sequel: Sequel) -> Iterator[Item]:
        cursor: Cursor | None = Cursor(0)
        for position, point in enumerate(self.points if sequel else self.points[:-1]):
            for _ in range(_MOST_DECISIONS):
                if cursor is None or not plan.is_decision(cursor):
                    break
                yield from self._cases(plan, cursor, position)
                cursor = plan.decide(point, cursor)
            if cursor is None or plan.is_decision(cursor) or position == len(self.events):
                return
            cursor = plan.after(cursor, self.events[position])

    def _cases(self, plan: GroundInterpreter, cursor: Cursor, position: int) -> Iterator[Item]:
        """The guards of a branch, up to the one that holds. They stand in no file."""
        node, evaluator = plan.plan.nodes[cursor.node], self.machine.evaluator(self.points[position])
        for case in node.cases if isinstance(node, plans.Branch) else ():
            env = {var: value for var, value in plan.registers(cursor).items() if var not in case.binds}
            outcome = bool(evaluator.solve(case.guard, env))
            if case.guard:
                text = self.wording.test(evaluator, case.guard, env, outcome)
                yield Item("plan", text, None, position, outcome=outcome)
            if outcome:
                return


def _key(call: Item) -> Key | None:
    return call.program.term.key if isinstance(call.program, Step) else None


def last_laws(items: Iterable[Item], read: set[Key]) -> list[Item]:
    """The last few that changed what is `read`."""
    last: dict[tuple[str | None, Struct], Item] = {}
    for item in items:
        if (fact := item.literal) and fact.fluent.key in read:
            last.pop(key := (item.party, t.plain_struct(Struct("", fact.subject))), None)
            last[key] = item
    return list(last.values())[-_MOST_LAWS:]
