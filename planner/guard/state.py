"""The state of one guarded conversation, and the steps that change it. Each is a step of the one step function.

The invariant: replaying `log` from the first state gives `point`, origins included. That is how a session is restored.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal, NamedTuple

from planner.guard.policy import Policy
from planner.language.patterns import input_paths
from planner.language.policies.verdict_sources import Sources
from planner.language.static.read_write_sets import ANYTHING
from planner.model.ast import lookups
from planner.model.ast import theory as n
from planner.model.diagnostics import DylogError
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.terms import Origins, Struct, Term, Var
from planner.model.semantics import information_flow, provenance
from planner.model.semantics.solutions import Env
from planner.model.semantics.store import AWAITED, Bucket
from planner.model.step import clock
from planner.model.step.continuations import FINISHED, Offer
from planner.model.step.events import Act, Event, Options, Point, Transition
from planner.model.step.machine import Machine

Kind = Literal["call", "send", "receive", "action", "sense", "verdict"]


class Entry(NamedTuple):
    """`term` has no origins. A `call` is one that the model has picked, and a `verdict` shows it one for a tool."""

    kind: Kind
    term: Struct
    outcome: Term | None = None


class Stepper:
    """Serves all the conversations under one policy, so it keeps no state of theirs."""

    def __init__(self, policy: Policy, inputs: dict[str, Term]) -> None:
        # A policy has `told` rules only to make a proof wait for the look-ups that the monitor makes on demand.
        self.policy, self.machine = policy, Machine(replace(policy.theory, told={}), policy.query, inputs)
        self.context, self.first = self.machine.context, self.machine.start().point._replace(threads={})
        self.machine.requirements = {}  # the monitor reads each `before` as a rule
        self.inputs = inputs
        self._programs: dict[t.Key, n.Step] = {}

    @contextmanager
    def demanding(self, is_on: bool = True) -> Iterator[None]:
        """Meanwhile to read a fluent that has not been looked up raises NotLookedUp."""
        was_on, self.context.is_demanding = self.context.is_demanding, is_on
        try:
            yield
        finally:
            self.context.is_demanding = was_on

    def after(self, point: Point, entry: Entry) -> Point:
        match entry.kind:
            case "call":
                return self.with_verdict(self.made(point, entry.term), entry.term.name, read_at=point)
            case "receive":
                return self.with_verdict(self._receive(point, entry.term), entry.term.name, read_at=point)
            case "send":
                return self.with_verdict(self.act(point, self.asked(point, entry.term)).point, entry.term.name, point)
            case "sense":
                return self.sensed(point, *self.sensing(point, entry.term), entry.outcome)
            case "verdict":
                return self.with_verdict(point, entry.term.name, read_at=point)
        return self.act(point, entry.term).point

    def made(self, point: Point, call: Struct) -> Point:
        """The state in which a call has gone out, and the model has not been told so yet."""
        return self.act(*self.picked(point, call)).point

    def with_verdict(self, point: Point, name: str, read_at: Point) -> Point:
        """An event may change the facts that its rules and laws have read, so those are taken from the state before."""
        if not self.policy.follows_data or name not in self.policy.verdict_sources:
            return point
        origins = self._origins(read_at, self.policy.verdict_sources[name])
        return self._show(point, provenance.trace(Struct("verdict"), via=origins))

    def facts_read(self, point: Point, condition: n.Condition | None) -> list[Bucket]:
        """A step shares the buckets that it leaves alone, so where these are the same the condition is as it was."""
        reads = self.policy.reads_of(condition)
        return [
            bucket
            for (kind, about), bucket in point.store.buckets.items()
            if about in reads or ANYTHING in reads or (about is None and kind != AWAITED)
        ]

    def picked(self, point: Point, call: Struct) -> tuple[Point, Struct]:
        """The call, with arguments that derive from all that the model has been shown."""
        if not self.policy.follows_data:
            return point, call
        asked = self._take(point, Struct(lookups.pick_name(call.name), (lookups.MODEL, call.args[0], call.args[2])))
        assert asked.event
        return asked.point, Struct(call.name, (*call.args[:2], asked.event.term.args[2]))

    def asked(self, point: Point, step: Struct) -> Struct:
        """A look-up with its origins. The model picks its key, and a tool's may come from whatever a rule reads."""
        sources = self.policy.theory.comes_from.values()
        written = [x.step for x in sources if step.key in (x.step.key, lookups.quiet(x.step).key)]
        if not (written and self.policy.follows_data):
            return step
        key = information_flow.told(self.machine.evaluator(point), lookups.MODEL)
        key += ((provenance.of_sender(lookups.MODEL), True),) if self.context.needs.senders else ()
        key += self._origins(point, self.policy.key_sources) if step.key in self.policy.theory.messages else ()
        places = zip(step.args, *[each.args for each in written], strict=True)
        return Struct(step.name, tuple([self._derived(point, value, parts, key) for value, *parts in places]))

    def _derived(self, point: Point, value: Term, written: list[Term], key: Origins) -> Term:
        """`written` has what each `comes from` puts in the place of this value. A constant there has no origins."""
        if t.is_record(value) and all(map(t.is_record, written)):
            parts = [records.fields_of(each) for each in written if t.is_record(each)]
            fields = records.fields_of(value).items()
            return records.record(
                {name: self._derived(point, x, [p[name] for p in parts if name in p], key) for name, x in fields}
            )
        inputs = self._origins(point, Sources([], [path for each in written for path in input_paths(each)]))
        return provenance.trace(value, via=(*inputs, *(key if t.variables(*written) else ())))

    def filled(self, term: Struct, key: Env) -> Struct:
        step = t.plain(records.as_value(self.context.resolve(term, key)))
        assert isinstance(step, Struct)
        return step

    def act(self, point: Point, term: Struct) -> Transition:
        is_message = term.key in self.policy.theory.messages
        return self.machine.step(point, Options(store=point.store), Event("send" if is_message else "action", term))

    def sensing(self, point: Point, action: Struct) -> tuple[Options, Act]:
        """The program that does this one action offers it, with its outcomes, unless a precondition fails."""
        general = Struct(action.name, tuple([Var("Argument", place) for place in range(len(action.args))]))
        program = self._programs.setdefault(action.key, n.Step(general, self.policy.query.span))
        is_clock = clock.is_reading(self.policy.theory, action)
        env: Env = {} if is_clock else dict(zip(t.variables(general), self.asked(point, action).args, strict=True))
        goal = t.canonical(self.machine.code.push(program, env, FINISHED))
        assert isinstance(goal, Struct)
        at = self.machine.options(point._replace(threads={goal: True}))
        if not at.acts:
            raise DylogError(f"`{action.name}` is not possible")
        return at, at.acts[0]

    def sensed(self, point: Point, at: Options, act: Act, outcome: Term | None) -> Point:
        after = self.machine.step(point, at, Event("sense", act.term, outcome or t.NIL, act.span)).point
        if not after.threads:
            raise DylogError(f"what `{act.term.name}` gave is none of its outcomes")
        return self.with_verdict(after._replace(threads={}), act.term.name, read_at=point)

    def _take(self, point: Point, message: Struct) -> Transition:
        pattern = Struct(message.name, (*message.args[:2], *[Var("Part", n) for n in range(len(message.args) - 2)]))
        at = Options(incoming=[Offer(True, pattern, FINISHED, self.policy.query.span)], store=point.store)
        step = self.machine.step(point, at, Event("receive", message))
        return step._replace(point=step.point._replace(threads={}))

    def _receive(self, point: Point, reply: Struct) -> Point:
        """The model is shown the reply to its own call, and not that to a look-up."""
        step = self._take(point, reply)
        assert step.event
        is_shown = self.policy.follows_data and reply.name.isidentifier()
        return self._show(step.point, t.make_list(step.event.term.args[2:])) if is_shown else step.point

    def _origins(self, point: Point, sources: Sources) -> Origins:
        """All that a message with these sources in it would carry."""
        evaluator, resolve = self.machine.evaluator(point), self.context.resolve
        with self.demanding(False):
            values = [resolve(belief, env) for belief in sources.beliefs for _, env in evaluator.believes(belief, {})]
        values += [resolve(path, {}) for path in sources.inputs]
        return information_flow.carried(self.context, Struct("sources", tuple(values)))

    def _show(self, point: Point, what: Term) -> Point:
        return self.act(point, Struct(lookups.SEES, (self.policy.theory.agent, lookups.MODEL, what))).point
