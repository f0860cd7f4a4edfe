"""The reference monitor: judges each call of one conversation, and takes in its result. It does no I/O.

A call is allowed only if it fits its schema, passes every rule, and breaks no `always` or `never`. In any other case,
an error included, it is denied or undecided. To look something up, the monitor yields a request, and is answered.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple, TypeAlias, TypeVar

from planner.guard import goals
from planner.guard.footprints import Access, of_event, with_look_ups
from planner.guard.policy import OFFER, Tool, title
from planner.guard.state import Entry, Stepper
from planner.importers.services.binding import INVALID
from planner.importers.services.replies import reply_to
from planner.language.static.read_write_sets import ANYTHING, WHAT_WAS_TOLD, overlap
from planner.model.ast import lookups
from planner.model.ast import theory as n
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import json_values, types
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Type
from planner.model.semantics.demand import NotLookedUp
from planner.model.semantics.solutions import Env
from planner.model.semantics.store import Bucket
from planner.model.semantics.unification import EvaluationError
from planner.model.step import filters, forms
from planner.model.step.events import Act, Point

T = TypeVar("T")
Verdict: TypeAlias = Literal["allowed", "denied", "undecided"]
OK, ERROR, LOST = lookups.OK, Struct("error"), Struct(INVALID)
_log = logging.getLogger("planner.guard")
_MAX_LOOK_UPS, _MAX_NESTING = 1000, 8  # for one call
_PLAIN_TIME = re.compile(r"\d{4}-\d\d-\d\d([Tt ]\d\d:\d\d.*)?")  # Pydantic reads "20250131" as seconds since 1970


class Read(NamedTuple):
    """A request for a look-up by a tool. It is sent an `Answer`."""

    tool: str
    arguments: object


class Answer(NamedTuple):
    status: Struct
    body: object


class Sense(NamedTuple):
    """A request for a sensing action. The answer is its outcome. A `question` may be put to the user."""

    act: Act
    is_question: bool


Steps: TypeAlias = Generator[Read | Sense, object, T]


class Unavailable(Exception):
    """Something that a rule needs cannot be found out. The text says what, and holds no value."""


@dataclass(frozen=True)
class Decision:
    """The verdict on one call. It is true if the call may go ahead, which under a guard that observes it always may."""

    tool: str
    verdict: Verdict
    rules: tuple[str, ...] = ()
    reason: str = ""
    id: int = field(default=0, repr=False)
    goes_ahead: bool = field(default=False, repr=False)

    def __bool__(self) -> bool:
        return self.goes_ahead

    @property
    def message(self) -> str:
        """What to tell the model."""
        if self.verdict == "allowed":
            return f"The call to {self.tool} is allowed."
        broken = f" It breaks {'this rule' if len(self.rules) == 1 else 'these rules'}:" if self.rules else ""
        start = f"The call to {self.tool} was not made{': ' + self.reason if self.reason else ''}.{broken}"
        return "\n".join([start, *[f"- {rule}" for rule in self.rules]])


class _Question(Exception):
    """A rule needs a yes or a no that is not to be asked for yet."""


@dataclass
class _Findings:
    broken: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    after: Point | None = None  # the state if the call is made


class Pending(NamedTuple):
    """A call that has been made. `reply` has come, but must not be taken in before that to an earlier call."""

    tool: Tool
    reply: Struct | None = None


class Monitor:
    """An observer lets each call take effect whatever its verdict, and trusts that an error has changed nothing."""

    def __init__(self, stepper: Stepper, is_observing: bool) -> None:
        self.stepper, self.policy, self.is_observing = stepper, stepper.policy, is_observing
        self.point, self.log = stepper.first, list[Entry]()
        self.pending: dict[int, Pending] = {}
        self.unknown: set[Key] = set()  # a reply that was lost may have changed these, and nothing can look them up
        self.nested: set[str] = set()  # tools that are called in the middle of another call, which waits for them
        self.calls = self._look_ups = 0
        self._in_hand = ""  # the name of the call or the reply that is being judged
        self._failed: dict[Struct, str] = {}  # the look-ups for this call or result that are not to be tried again
        self._counted: dict[n.Property, tuple[list[Bucket], int]] = {}  # each invariant's breaches, and in which facts
        self._evaluator = stepper.machine.evaluator(self.point)  # the rules of a call share its tables

    def commit(self, entry: Entry, point: Point | None = None) -> None:
        self.point = point or self.stepper.after(self.point, entry)
        self.log.append(entry)

    def awaited(self, name: str) -> list[str]:
        """The calls under way whose results a call of this tool has to wait for."""
        return [] if self.is_observing else self._conflicting(name)

    def _conflicting(self, name: str) -> list[str]:
        tool = self.policy.tools.get(name)
        is_backlog = any(each.reply for each in self.pending.values())
        made, is_nested = [each.tool for each in self.pending.values()], name in self.nested and len(self.pending) == 1
        waits = [each for each in made if tool and (is_backlog or tool.must_wait_for(each, is_nested))]
        return list(dict.fromkeys([each.name for each in waits]))

    def offered(self) -> list[str]:
        self._show_verdict(OFFER)
        return [
            name
            for name, tool in self.policy.tools.items()
            if all(map(self._may_hold, self.policy.preconditions(tool)))
        ]

    def _may_hold(self, test: n.Condition) -> bool:
        """A reply that is pending or lost may change what it reads. An error leaves the verdict to the call."""
        unsettled = self.unknown.union(*[each.tool.reply_writes for each in self.pending.values()])
        with suppress(Unavailable), _unavailable_on_errors():
            return overlap(self.policy.reads_of(test), unsettled) or bool(self.stepper.machine.holds(self.point, test))
        return True

    # A call

    def check(self, name: str, arguments: object) -> Steps[Decision]:
        self.calls, self._look_ups, self._failed = self.calls + 1, 0, {}
        self._evaluator = self.stepper.machine.evaluator(self.point)
        if (tool := self.policy.tools.get(name)) is None:
            return self._decision(name, _Findings(), "the policy does not know this tool")
        waits = [f"it has to wait for the result of {other}" for other in self._conflicting(name)]
        if waits and not self.is_observing:
            return self._decision(name, _Findings(doubts=waits))
        self._in_hand = tool.head.name
        call, found = tool.call(json_values.from_json(arguments, tool.arguments)), _Findings()
        misfit = None if forms.fits(self.stepper.context, call) is True else forms.mismatch(self.stepper.context, call)
        misfit = misfit or next(_misread(arguments, tool.arguments), None)
        try:
            yield from () if misfit else self._judge(tool, call, found)
            found.doubts += waits
            decision = self._decision(name, found, misfit and f"it {misfit}")
            if decision:
                self._make(tool, call, found.after)
        finally:
            self._show_verdict(tool.head.name)
            self._forget_answers()
        return decision

    def _decision(self, name: str, found: _Findings, fault: str | None = None) -> Decision:
        verdict: Verdict = "denied" if fault or found.broken else "undecided" if found.doubts else "allowed"
        reason = fault or (found.doubts[0] if verdict == "undecided" else "")
        goes_ahead = verdict == "allowed" or self.is_observing
        return Decision(name, verdict, tuple(dict.fromkeys(found.broken)), reason, self.calls, goes_ahead)

    def _make(self, tool: Tool, call: Struct, after: Point | None) -> None:
        """Only a call that is merely observed can lack a state after it."""
        if after:
            self.commit(Entry("call", call), self.stepper.with_verdict(after, call.name, read_at=self.point))
        else:
            self._observe(call)
        self.pending[self.calls] = Pending(tool)

    def _observe(self, call: Struct) -> None:
        """Takes in a call whose laws could not be judged. What they may make of it is unknown, unless that is plain."""
        theory = self.policy.theory
        writes, laws = of_event(theory, call.key).writes, theory.effects.get(call.key, ())
        unsettled = {*self.unknown, *theory.comes_from, n.NOW}
        if not t.is_record(t.plain(call.args[2])):  # the tool may have read arguments that the guard cannot
            self.unknown |= writes
        elif any(overlap(self.policy.reads_of(law.condition), unsettled) for law in laws):
            self.unknown |= writes - {call.key}
        try:
            self.commit(Entry("call", call))
        except (DylogError, Undecided):
            self.unknown |= writes | {WHAT_WAS_TOLD}

    def _show_verdict(self, name: str) -> None:
        if self.policy.follows_data and self.log[-1:] != [entry := Entry("verdict", Struct(name))]:
            self.commit(entry)

    def _forget_answers(self) -> None:
        for source in filter(lookups.is_question, self.policy.theory.comes_from.values()):
            answers = (source.fluent.key, lookups.known(source).key)
            if any(about in answers and bucket.facts for (_, about), bucket in self.point.store.buckets.items()):
                self.commit(Entry("action", lookups.forget(source)))

    def _judge(self, tool: Tool, call: Struct, found: _Findings) -> Steps[None]:
        """A look-up takes time, and may change what an earlier rule has read. So the pass that counts makes none."""
        try:
            made = None
            while made != self._look_ups and not found.doubts:
                made, found.broken = self._look_ups, []
                yield from self._pass(tool, call, found)
            if self.policy.goals and found.after and not (found.broken or found.doubts):
                found.broken += goals.put_out_of_reach(self.stepper, tool, call, self.point, found.after)
        except Unavailable as problem:
            found.doubts.append(str(problem))

    def _pass(self, tool: Tool, call: Struct, found: _Findings) -> Steps[None]:
        """The user is asked last, and only about a call that nothing else stops."""
        made, found.after = self._look_ups, None
        if self.policy.theory.has_clock and n.NOW in tool.reads and ANYTHING not in self.unknown:
            yield from self._read_clock(found)
        if ANYTHING in self.unknown or overlap(tool.reads, self.unknown):
            found.doubts.append("an earlier call has had no usable result, so what it changed is not known")
        if found.doubts:
            yield from self._apply(self._unaffected(tool.rules), call, found, may_ask=False)
            return
        asking = yield from self._apply(tool.rules, call, found, may_ask=False)
        yield from self._step(call, found, may_ask=False)
        if made == self._look_ups and not (found.broken or found.doubts):
            yield from self._apply(asking, call, found, may_ask=True)
            yield from () if found.broken or found.doubts or found.after else self._step(call, found, may_ask=True)

    def _read_clock(self, found: _Findings) -> Steps[None]:
        try:
            yield from self._sense(Struct(n.NOW[0], (t.NULL,)), is_question=False)
        except Unavailable as problem:
            found.doubts.append(str(problem))

    def _unaffected(self, rules: Sequence[n.Rule]) -> list[n.Rule]:
        """Those that can deny a call although the time, or what a lost reply has changed, is not known."""
        theory, unsettled = self.policy.theory, {*self.unknown, n.NOW}
        needs = {rule: with_look_ups(theory, Access(self.policy.reads_of(rule.condition))) for rule in rules}
        return [rule for rule in rules if not overlap(needs[rule].reads, unsettled)]

    def _apply(self, rules: Sequence[n.Rule], call: Struct, found: _Findings, may_ask: bool) -> Steps[list[n.Rule]]:
        """Gives the rules that have a question for the user."""
        asking = []
        for rule in rules:
            try:
                if (yield from self._supplied(partial(self._rejects, rule, call), may_ask)):
                    found.broken.append(title(rule))
            except _Question:
                asking.append(rule)
            except Unavailable as problem:
                found.doubts.append(f"the rule {t.quote(title(rule))} could not be checked, as {problem}")
        return asking

    def _rejects(self, rule: n.Rule, call: Struct) -> bool:
        is_picked = call.name in self.policy.by_message
        point, call = self.stepper.picked(self.point, call) if is_picked else (self.point, call)
        if self._evaluator.store is not point.store:
            self._evaluator = self.stepper.machine.evaluator(point)
        return bool(filters.rejections(self._evaluator, {call.key: [rule]}, call))

    def _step(self, call: Struct, found: _Findings, may_ask: bool) -> Steps[None]:
        found.after = None
        with suppress(_Question):
            found.after = yield from self._supplied(lambda: self.stepper.made(self.point, call), may_ask)
            found.broken += self._broken_by(found.after)

    def _broken_by(self, after: Point) -> list[str]:
        """An observer goes on past a breach, so it blames only a call that adds to it."""
        with _unavailable_on_errors():
            counted = [(prop, self._breaches(prop, after)) for prop in self.policy.invariants]
            return [
                prop.name or prop.text
                for prop, count in counted
                if count and (not self.is_observing or count > self._breaches(prop, self.point))
            ]

    def _breaches(self, prop: n.Property, point: Point) -> int:
        facts, known = self.stepper.facts_read(point, prop.condition), self._counted.get(prop)
        if known is None or known[0] != facts:
            known = self._counted[prop] = facts, self._count_breaches(prop, point)
        return known[1]

    def _count_breaches(self, prop: n.Property, point: Point) -> int:
        evaluator, condition = self.stepper.machine.evaluator(point), prop.condition
        if prop.kind == "always" and not isinstance(condition, n.Not):
            return int(evaluator.holds(condition) is not True)
        return len(
            evaluator.solve(
                condition.condition if prop.kind == "always" and isinstance(condition, n.Not) else condition, {}
            )
        )

    # Look-ups

    def _supplied(self, evaluate: Callable[[], T], may_ask: bool, depth: int = 0) -> Steps[T]:
        """Evaluates again after each look-up that the evaluation turns out to need.

        A proof can show the model a fact only while it stands, and a key only through the model. So where origins must
        be exact, the model counts as shown the sources before the step that reads them.
        """
        while True:
            try:
                with _unavailable_on_errors(), self.stepper.demanding():
                    if self.policy.needs_exact_origins:
                        self._show_verdict(self._in_hand)
                    return evaluate()
            except NotLookedUp as missing:
                source, key = missing.source, missing.key
            if lookups.is_question(source) and not may_ask:
                raise _Question
            self._look_ups += 1
            if self._look_ups > _MAX_LOOK_UPS or depth > _MAX_NESTING:
                raise Unavailable(f"looking up `{source.fluent.name}` needs ever more look-ups")
            yield from self._look_up(source, key, depth)

    def _look_up(self, source: n.ComesFrom, key: Env, depth: int) -> Steps[None]:
        step, marker = [self.stepper.filled(term, key) for term in (source.step, lookups.known(source))]
        if step in self._failed:
            raise Unavailable(self._failed[step])
        try:
            if step.name not in self.policy.by_message:
                yield from self._sense(step, lookups.is_question(source))
            elif not (yield from self._read(self.policy.by_message[step.name], step, depth)):
                return
        except Unavailable as problem:
            self._failed[step] = str(problem)
            raise
        self.commit(Entry("action", marker))

    def _sense(self, action: Struct, is_question: bool) -> Steps[None]:
        with _unavailable_on_errors():
            at, act = self.stepper.sensing(self.point, action)
        outcome = yield Sense(act, is_question)
        assert isinstance(outcome, Struct)
        with _unavailable_on_errors():
            self.commit(Entry("sense", action, outcome), self.stepper.sensed(self.point, at, act, outcome))

    def _read(self, tool: Tool, call: Struct, depth: int) -> Steps[bool]:
        """A look-up passes the gate as any call does. False if that took other look-ups, which may make it needless."""
        quiet, context, made = Entry("send", lookups.quiet(call)), self.stepper.context, self._look_ups
        after = yield from self._supplied(partial(self._gated, tool, quiet), True, depth + 1)
        if made != self._look_ups:
            return False
        if forms.fits(context, call) is not True or self._broken_by(after):
            raise Unavailable(f"the policy does not allow the look-up by {tool.name}")
        self.commit(quiet, after)
        answer = yield Read(tool.name, json_values.to_json(call.args[2]))
        assert isinstance(answer, Answer)
        reply = Entry("receive", lookups.quiet(reply_to(context, call, answer.status, answer.body)[0]))
        if reply.term.args[2] is not OK:
            raise Unavailable(f"the look-up by {tool.name} has failed")
        self.commit(reply, (yield from self._supplied(lambda: self.stepper.after(self.point, reply), True, depth + 1)))
        return True

    def _gated(self, tool: Tool, look_up: Entry) -> Point:
        """The state after it. All its rules are read in one state."""
        for rule in self.policy.theory.tell.get(look_up.term.key, ()):
            if self._rejects(rule, look_up.term):
                raise Unavailable(f"the look-up by {tool.name} breaks the rule {t.quote(title(rule))}")
        return self.stepper.after(self.point, look_up)

    # A result

    def record(self, call: int, answer: Answer) -> Steps[None]:
        if (made := self.pending.get(call)) is None or made.reply:
            return
        reply = reply_to(self.stepper.context, made.tool.head, answer.status, answer.body)[0]
        if answer.status is OK and reply.args[2] is not OK:  # even of a mere read: the model has seen what no law has
            self.unknown |= made.tool.reply_effects - self.policy.theory.comes_from.keys()
        self.pending[call], self._look_ups, self._failed = made._replace(reply=reply), 0, {}
        earlier: list[Tool] = []
        for number, (tool, ready) in list(self.pending.items()):
            if ready and not any(map(tool.reply_follows, earlier)):
                self.pending[number] = Pending(tool)  # a session that is saved during a look-up still awaits it
                try:
                    yield from self._take_in(tool, Entry("receive", ready))
                finally:
                    del self.pending[number]
            else:
                earlier.append(tool)

    def _take_in(self, tool: Tool, reply: Entry) -> Steps[None]:
        status, self._in_hand = None, reply.term.name
        if overlap(tool.reply_reads, self.unknown):  # what its laws make of an unknown fact is unknown too
            self.unknown |= tool.reply_writes - {reply.term.key}
        try:
            with suppress(Unavailable):
                self.commit(reply, (yield from self._supplied(lambda: self.stepper.after(self.point, reply), True)))
                status = reply.term.args[2]
        finally:
            if status is None:
                self._take_as_invalid(reply.term)
            self._forget_answers()
            if status is not OK and not (status is ERROR and self.is_observing):
                self._doubt(tool, is_refusal=status is ERROR or (tool.is_look_up and status is not None))

    def _take_as_invalid(self, reply: Struct) -> None:
        """A proof covers that reply, but no call without one. The model has seen the real one all the same."""
        self.unknown |= {WHAT_WAS_TOLD} if self.policy.follows_data else set()
        try:
            with self.stepper.demanding():
                self.commit(Entry("receive", Struct(reply.name, (*reply.args[:2], LOST, t.NULL))))
        except (DylogError, Undecided, EvaluationError, NotLookedUp):
            self.unknown.add(ANYTHING)

    def _doubt(self, tool: Tool, is_refusal: bool) -> None:
        """What the reply could have changed is looked up again. What cannot be is taken to stand after an error."""
        sources = self.policy.theory.comes_from
        for key in sorted(tool.reply_effects & sources.keys()):
            self.commit(Entry("action", lookups.forget(sources[key])))
        self.unknown |= set() if is_refusal else tool.reply_effects - sources.keys()


def _misread(value: object, kind: Type) -> Iterator[str]:
    """Where a tool may read the arguments otherwise than the rules: `ID` as `id`, or the text "false" as true."""
    kind = kind.inner if isinstance(kind, types.Nullable) else kind
    if isinstance(value, str) and kind is types.BOOL:
        yield "has a text where its schema asks for true or false"
    if isinstance(value, str) and kind.is_time and not _PLAIN_TIME.fullmatch(value):
        yield "has a time that is not written like 2025-01-31T09:30:00Z"
    if isinstance(value, dict) and isinstance(kind, types.Record):
        unlisted = {name.casefold() for name in value.keys() - kind.fields.keys()}
        yield from [f"spells the field `{name}` in another case" for name in kind.fields if name.casefold() in unlisted]
    if isinstance(value, dict | list) and kind is not types.ANY:
        for name, part in value.items() if isinstance(value, dict) else [(None, item) for item in value]:
            yield from _misread(part, kind.part(name))


@contextmanager
def _unavailable_on_errors() -> Iterator[None]:
    """The text of an error may hold a value, so only its place is told, and the log leaves out what it quotes."""
    try:
        yield
    except (DylogError, Undecided, EvaluationError) as error:
        span = error.diagnostics[0].span if isinstance(error, DylogError) else None
        _log.warning("the policy has met an error: %s", re.sub("`.*`", "`…`", str(error)))
        raise Unavailable(f"the policy has met an error{f' at {span.place}' if span else ''}") from None
