"""The transitions of the asynchronous product. A role's own steps are those of the model's step function.

A party that waits reads the first message from any peer that it listens to. Messages from others stay in their
channels, unless they are late. Nothing bounds how long a message takes, so an `after` can always happen, but a party
never leaves a `rest` except by a message.

A lossy channel loses a message as it is sent. A duplicating one may keep a copy of a message as it is read, and so
repeat it any number of times. A party whose message overfills a bounded channel has no move until there is room, and
until then that message cannot be read.

Equal points and equal parties are one object, so the step function is called once for each step of a role, however
many global states have it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import permutations
from typing import Literal, NamedTuple, cast

from planner.model.ast.channels import RELIABLE, ChannelKind, kind_of
from planner.model.ast.theory import AFTER, REST, Property, System
from planner.model.ast.theory import Step as ProgramStep
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import Guard, all_of, any_of, both, either, negate, unless
from planner.model.logic.terms import Struct, Term
from planner.model.plans.interpreter import PlanInterpreter
from planner.model.results import EntryKind
from planner.model.semantics.context import Context, programs
from planner.model.semantics.faults import Fault, any_fault
from planner.model.step import forms
from planner.model.step.continuations import Threads
from planner.model.step.events import Act, Event, Point, Reply, Transition
from planner.model.step.machine import Machine
from planner.symbolic.cfa.builder import Problem
from planner.verifier.composition.product import decisions, late_replies
from planner.verifier.composition.product.data_flow import DataFlow
from planner.verifier.composition.product.dependencies import RestartSearch
from planner.verifier.composition.product.state import (
    BROKEN,
    OVER,
    WAITS,
    Channel,
    GlobalState,
    Party,
    Queue,
    QueuedMessage,
    Records,
    add_record,
    heads,
)

PASSED = "passed"  # (pattern): the party sent where it could have waited for this


class Mode(NamedTuple):
    """With a `system`, the roles are all of its roles, in its order. `selective` makes every channel so."""

    system: System | None = None
    selective: bool = False
    has_ids: bool = True  # for these two, see `late_replies`
    is_eager: bool = False
    left_out: frozenset[Property] = frozenset()  # those that cannot be evaluated

    def after(self, restart: RestartSearch) -> Mode:
        """The mode in which to start again. Ids come first, since they may show that a message is not late at all."""
        if isinstance(restart, late_replies.NeedsEagerParties) and self.has_ids:
            return self._replace(is_eager=True)
        needs_ids = isinstance(restart, late_replies.NeedsIds | late_replies.NeedsEagerParties)
        return self._replace(has_ids=self.has_ids or needs_ids)


class ExternalValue(NamedTuple):
    """A value from outside the composition. Where it is `possible`, some values of its symbols are in `domain`."""

    value: Term
    possible: Guard = True
    domain: Guard = True


ValuePicker = Callable[[Context, Term, str, Callable[[Term], Guard]], list[ExternalValue]]
"""The cases of a pattern, given the name of its event and a further condition on the value."""


class Move(NamedTuple):
    """`peer` is the party at the other end of a message, and `position` that of the message which is read.

    A refused message that `is_expected` still has its effects, as it has for a role alone.
    """

    party: int
    kind: EntryKind
    guard: Guard
    event: Event | None = None
    domain: Guard = True
    peer: int | None = None
    position: int | None = None
    answers: Term = late_replies.NO_ID
    is_expected: bool = False
    mishap: Literal["lost", "copied"] | None = None  # what the channel does to the message
    next_round: Struct | None = None  # where a loop goes on that `passes_item`; a real run has no such move


class Outcome(NamedTuple):
    party: Party
    enqueued: QueuedMessage | None = None
    faults: Sequence[Fault] = ()
    event: Event | None = None


def channel_kinds(roles: Sequence[Problem], mode: Mode) -> dict[Channel, ChannelKind]:
    """Those that are not plainly reliable. A role that is taken out of a system brings its channels along."""
    rules = dict.fromkeys([rule for role in roles if role.theory.system for rule in role.theory.system.channels])
    pairs = permutations(enumerate([role.theory.agent for role in roles]), 2) if rules or mode.selective else ()
    kinds = {(i, j): kind_of(rules, sender, receiver, mode.selective) for (i, sender), (j, receiver) in pairs}
    return {channel: kind for channel, kind in kinds.items() if kind != RELIABLE}


class Network:
    def __init__(
        self, roles: Sequence[Problem], machines: Sequence[Machine], flow: DataFlow, pick: ValuePicker, mode: Mode
    ) -> None:
        self.machines, self.flow, self._pick = machines, flow, pick
        self._is_proof = machines[0].context.unknowns is not None  # a replay picks what its run says
        self._interpreters = [
            PlanInterpreter(m, role.plan) if role.plan else None for m, role in zip(machines, roles, strict=True)
        ]
        for who, machine in enumerate(machines):
            machine.context.followed = flow.followed_by(who)
        self.kinds = channel_kinds(roles, mode)
        self._is_eager = mode.is_eager or any(kind.bound for kind in self.kinds.values())
        self._points: dict[Hashable, Point] = {}
        self._parties: dict[Hashable, Party] = {}
        self._steps: dict[tuple[int, Event], Transition] = {}
        self.outside_senders: dict[Term, None] = {}  # of the waits so far: those that name no party
        self.hears_anyone = False
        self.hears_itself: set[int] = set()  # the parties whose wait may meet their own message, which no move reads
        self.names = [machine.theory.agent for machine in machines]
        self._timed = [mode.has_ids and _can_be_late(machine) for machine in machines]

    def start(self) -> tuple[GlobalState, list[Fault]]:
        firsts = [self._recorded(machine, machine.start()) for machine in self.machines]
        parties = [
            Party(machine, first.point, decisions.first_records(interpreter is not None), interpreter, self._is_eager)
            for machine, first, interpreter in zip(self.machines, firsts, self._interpreters, strict=True)
        ]
        parties = [replace(party, first=party) for party in parties]
        return GlobalState(tuple(parties), {}, self.kinds), [fault for first in firsts for fault in first.faults]

    def moves(self, state: GlobalState, who: int) -> list[Move]:
        party = state.parties[who]
        if state.holding_up(who) is not None:
            return []
        found = [] if party.deciding is False else self._decisions(party, who)
        found = found if party.waiting is False else [*found, *self._arrivals(state, who)]
        found = [move for move in found if move.guard is not False]
        return [each for move in found for each in _with_mishaps(state, move)] if self.kinds else found

    def _decisions(self, party: Party, who: int) -> list[Move]:
        if (found := party.memo.get("decisions")) is None:
            found = [
                move
                for what, guard in decisions.decisions(party)
                for move in (self._acts(party, who, what, guard) if isinstance(what, Act) else [Move(who, what, guard)])
            ]
            rounds = party.at.expansion.next_rounds.items()
            found += [Move(who, "decide", both(party.deciding, guard), next_round=goal) for goal, guard in rounds]
            if not any(move.event and t.flags_of(move.event.outcome or 0) & (t.SYMBOLIC | t.OPEN) for move in found):
                party.memo["decisions"] = found if self._is_proof else None
        return found

    def _acts(self, party: Party, who: int, act: Act, guard: Guard) -> Iterator[Move]:
        context, event = party.machine.context, Event(act.kind, act.term, None, act.span)
        if act.kind == "action":
            yield Move(who, "action", guard, event)
        elif act.kind == "sense":
            for outcome in act.outcomes:
                for pick in self._pick(context, outcome, act.term.name, partial(party.machine.fills_in, act, outcome)):
                    sensed = event._replace(outcome=pick.value, filler=outcome)
                    yield Move(who, "sense", both(guard, pick.possible), sensed, pick.domain)
        else:
            for peer, name in enumerate(self.names):
                if (addressed := both(guard, context.unify(act.term.args[1], name, {}))) is not False:
                    for id_, case in late_replies.answered(party, name):
                        yield Move(who, "send", both(addressed, case), event, peer=peer, answers=id_)
            yield Move(who, "send", both(guard, self._is_outside(context, act.term.args[1])), event)

    def _is_outside(self, context: Context, agent: Term) -> Guard:
        return not self.is_party(agent) and negate(any_of([context.unify(agent, name, {}) for name in self.names]))

    def is_party(self, agent: Term) -> bool:
        """Whatever its value."""
        agent = t.plain(agent)
        if pick := types.as_pick(agent):
            listed = pick.type.members if isinstance(pick.variable, t.Var) else (pick.variable,)
            return listed is not None and all(map(self.is_party, listed))
        return all(name in self.names for name in (isinstance(agent, t.Unknown) and agent.type.members) or [agent])

    def _arrivals(self, state: GlobalState, who: int) -> Iterator[Move]:
        party = state.parties[who]
        for channel, queue in state.queues.items():
            for position, queued, first in heads(queue, state.kind(channel)) if channel[1] == who != channel[0] else ():
                for move in self._receptions(party, channel, queued):
                    yield move._replace(guard=both(first, move.guard), position=position)
            if channel[1] == who != channel[0]:
                yield from self._unheard(state, channel)
        if (who, who) in state.queues and party.listens_to(party.name) is not False:
            self.hears_itself.add(who)
        for reply in party.at.replies:
            if reply.kind == "receive":
                yield from self._from_outside(party, who, reply)
            elif reply.term is not REST:
                yield Move(who, "after", both(party.waiting, reply.guard), Event("after", reply.term, None, reply.span))

    def _unheard(self, state: GlobalState, channel: Channel) -> Iterator[Move]:
        """The late messages of a peer that is not listened to. Over a reliable channel, all may be in the mailbox."""
        (peer, who), kind, queue = channel, state.kind(channel), state.queues[channel]
        if (is_open := state.parties[who].may_set_aside(self.names[peer])) is False:
            return
        arrived = [(n, *entry) for n, entry in enumerate(queue)] if kind == RELIABLE else heads(queue, kind)
        for position, queued, is_there in arrived:
            message = self.flow.delivered(who, queued.term)
            guard = all_of([is_open, is_there, late_replies.is_late(state.parties[who], queued._replace(term=message))])
            yield Move(who, "set aside", guard, Event("receive", message), peer=peer, position=position)

    def _receptions(self, party: Party, channel: Channel, queued: QueuedMessage) -> list[Move]:
        """What the party may do with a message, if it is the next."""
        if queued not in party.memo:
            (peer, who), found = channel, []
            message = self.flow.delivered(who, queued.term)
            event, heard = Event("receive", message), both(party.waiting, party.listens_to(self.names[peer]))
            stays = _may_stay(party, self.names[peer], self.kinds.get(channel, RELIABLE))
            for kind, guard in _receptions(party, queued._replace(term=message)) if heard is not False else ():
                move = Move(who, kind, both(heard, unless(guard, kind == "refuse" and stays)), event, peer=peer)
                with party.machine.context.faults.collecting([]):  # those of a `told` rule, which `drop` has
                    expected = kind == "refuse" and move.guard is not False and party.machine.can_come(party.at, event)
                found.append(move._replace(guard=unless(move.guard, expected)))
                found.append(move._replace(guard=both(move.guard, expected), is_expected=True))
            party.memo[queued] = [move for move in found if move.guard is not False]
        return cast(list[Move], party.memo[queued])

    def _from_outside(self, party: Party, who: int, reply: Reply) -> Iterator[Move]:
        """An agent that is named but is no party may send whatever can come. A wait for anyone hears only parties."""
        context, sender = party.machine.context, t.plain(reply.term.args[0])
        if self.is_party(sender):
            return
        if self._is_anyone(party, sender):
            self.hears_anyone = True
            return
        self.outside_senders[sender] = None

        def can_come(message: Term) -> Guard:
            assert isinstance(message, Struct)
            is_ours = party.machine.can_come(party.at, Event("receive", message))
            return both(is_ours, self._is_outside(context, message.args[0]))

        for pick in self._pick(context, reply.term, reply.term.name, can_come):
            assert isinstance(pick.value, Struct)
            guard = all_of([party.waiting, reply.guard, pick.possible])
            yield Move(who, "receive", guard, Event("receive", pick.value, None, reply.span), pick.domain)

    def _is_anyone(self, party: Party, sender: Term) -> bool:
        """A variable, or a pattern such as `bidder(N)` that fits a peer and does not list whom else it fits."""
        peers = [name for name in self.names if name is not party.name]
        return _is_open(sender) and any(party.machine.context.unify(sender, name, {}) is not False for name in peers)

    def follow(self, state: GlobalState, move: Move, serial: Term | None = None) -> Outcome:
        """What the move makes of its party. In a proof, `serial` tells this reception from all others."""
        party = state.parties[move.party]
        if serial is not None:
            return self._follow(state, move, serial)
        ids: Hashable = None if move.position is None else message_read(state, move).id
        if move.peer is not None and self.numbers(move):
            ids = late_replies.in_use(state, move.party, move.peer)
        key = move, ids
        if key not in party.memo:
            party.memo[key] = self._follow(state, move, None)
        return cast(Outcome, party.memo[key])

    def numbers(self, move: Move) -> bool:
        """Whether it sends a message with an id, which depends on the ids that are on their way."""
        return move.kind == "send" and self._timed[move.party]

    def _follow(self, state: GlobalState, move: Move, serial: Term | None) -> Outcome:
        party = state.parties[move.party]
        point, records = party.point, dict(party.records)
        if move.next_round:
            return Outcome(self.going_on(party, {move.next_round: True}))
        if move.kind in ("wait", "decide", "set aside", "drop"):
            if move.kind == "set aside":
                late_replies.require_ids(party)
            if move.kind == "decide":
                decisions.advance(party, records, None)
            add_record(records, WAITS, move.kind == "wait")
            return Outcome(self._party(party, point, records), event=move.event)
        records.pop(WAITS, None)
        if move.kind in ("end", "dead end", "refuse") and not move.is_expected:
            return Outcome(self._stopped(party, point, records, move), event=move.event)
        assert move.event
        step = self._step(party, move.event, serial)
        if move.is_expected:
            return Outcome(self._stopped(party, step.point, records, move), None, step.faults, move.event)
        decisions.advance(party, records, step.event)
        enqueued = self._send(state, move, records) if move.kind == "send" else None
        if move.kind in ("receive", "after"):
            self._stop_waiting(state, move, records)
        return Outcome(self._party(party, step.point, records), enqueued, step.faults, step.event)

    def going_on(self, party: Party, threads: Threads) -> Party:
        point = party.point._replace(threads=threads)
        return self._party(party, self._points.setdefault((party.name, point.key()), point), party.records)

    def _step(self, party: Party, event: Event, serial: Term | None) -> Transition:
        if serial is not None:
            return self._recorded(
                party.machine, party.machine.step(party.point._replace(serial=serial), party.at, event), serial
            )
        key = id(party.at), event  # the role keeps its options, so no other gets their `id`
        if key not in self._steps:
            step = self._recorded(party.machine, party.machine.step(party.point, party.at, event), party.point.serial)
            self._steps[key] = step._replace(point=self._points.setdefault((party.name, step.point.key()), step.point))
        return self._steps[key]

    def _recorded(self, machine: Machine, step: Transition, serial: Term | None = None) -> Transition:
        return step._replace(point=self.flow.recorded(machine.context, step, serial))

    def _party(self, old: Party, point: Point, records: Records) -> Party:
        key = id(point), frozenset(records.items())
        if key not in self._parties:
            self._parties[key] = replace(old, point=point, records=records)
        return self._parties[key]

    def _stopped(self, party: Party, point: Point, records: Records, move: Move) -> Party:
        point = point._replace(threads={})
        point = self._points.setdefault((party.name, point.key()), point)
        return self._party(party, point, records | {OVER: True} | ({} if move.kind == "end" else {BROKEN: True}))

    def _send(self, state: GlobalState, move: Move, records: Records) -> QueuedMessage | None:
        assert move.event
        for reply in state.parties[move.party].at.replies:
            if reply.kind == "receive":
                add_record(records, Struct(PASSED, (t.canonical(t.plain(reply.term)),)), reply.guard)
        if move.peer is None:
            late_replies.send_outside(state.parties[move.party], t.plain_struct(move.event.term), records, self.names)
            return None
        content = self.flow.sent(move.party, self.machines[move.party].context, move.event.term)
        message = Struct(move.event.term.name, (self.names[move.party], self.names[move.peer], *content))
        id_: Term = late_replies.NO_ID
        if self._timed[move.party]:
            id_ = late_replies.send(state, move.party, move.peer, t.plain_struct(message), records)
        must_be_read = not state.kind((move.party, move.peer)).lossy
        return None if move.mishap == "lost" else QueuedMessage(message, id_, move.answers, must_be_read)

    def _stop_waiting(self, state: GlobalState, move: Move, records: Records) -> None:
        party = state.parties[move.party]
        late_replies.wait_ends(party, records, [name for name in self.names if name is not party.name])
        if move.kind == "after":
            late_replies.time_out(party, records, self._timed[move.party])
        elif move.peer is not None:
            late_replies.read(records, message_read(state, move))
            for (pattern,), guard in party.recorded(PASSED):
                assert isinstance(pattern, Struct)
                sender, passed = pattern.args[0], Struct(PASSED, (pattern,))
                is_read = t.is_ground(sender) and party.machine.context.unify(sender, self.names[move.peer], {})
                if state.kind((move.peer, move.party)).unordered:  # what it would have taken may yet come
                    is_read = both(is_read, party.machine.context.unify(pattern, message_read(state, move).term, {}))
                del records[passed]
                add_record(records, passed, unless(guard, is_read))


def _with_mishaps(state: GlobalState, move: Move) -> list[Move]:
    if move.peer is None:
        return [move]
    if move.kind != "send":
        may_copy = state.kind((move.peer, move.party)).duplicating and move.kind != "refuse"
        return [move, move._replace(mishap="copied")] if may_copy else [move]
    kind, queue = state.kind((move.party, move.peer)), state.queues.get((move.party, move.peer), ())
    if not kind.lossy:
        return [move]
    return [move] * (not kind.is_full(len(queue))) + [move._replace(mishap="lost")]


def _may_stay(party: Party, sender: Struct, kind: ChannelKind) -> Guard:
    """Whether a message that does not fit is left in its channel, since something else can end the wait."""
    if not kind.selective or kind.unordered:
        return kind.selective

    def is_only_from_sender(reply: Reply) -> Guard:
        awaited = t.plain(reply.term.args[0])
        is_named = reply.kind == "receive" and not t.flags_of(awaited) & (t.OPEN | t.PICKED)
        return is_named and party.machine.context.unify(awaited, sender, {})

    return any_of([unless(r.guard, is_only_from_sender(r)) for r in party.at.replies if r.term is not REST])


def _is_open(term: Term) -> bool:
    """Whether some variable in it can have endlessly many values."""
    if pick := types.as_pick(term):
        return pick.type.members is None and not isinstance(pick.type, types.Range) and _is_open(pick.variable)
    return isinstance(term, t.Var) or (isinstance(term, Struct) and any(map(_is_open, term.args)))


def _can_be_late(machine: Machine) -> bool:
    steps = [part.term for part in programs(machine.theory, machine.query) if isinstance(part, ProgramStep)]
    return bool(machine.theory.expects) or any(term.key == AFTER and term is not REST for term in steps)


def _receptions(party: Party, queued: QueuedMessage) -> list[tuple[EntryKind, Guard]]:
    unify = party.machine.context.unify
    fits = any_of([both(offer.guard, unify(offer.term, queued.term, {})) for offer in party.at.incoming])
    fits = fits is not False and both(fits, forms.fits(party.machine.context, queued.term))  # its own declaration
    stale, unwanted = late_replies.is_late(party, queued, fits=True), late_replies.is_late(party, queued)
    faults: list[Fault] = []
    with party.machine.context.faults.collecting(faults):
        admitted = party.machine.admits(party.at, Event("receive", queued.term))
    admitted = unless(admitted, any_fault(faults))  # an error counts as a drop, whose replay raises it
    cases: dict[EntryKind, Guard] = {
        "receive": unless(fits, stale),
        "set aside": either(both(fits, stale), unless(unwanted, fits)),
        "refuse": negate(either(fits, unwanted)),
    }
    return [*[(kind, both(admitted, guard)) for kind, guard in cases.items()], ("drop", negate(admitted))]


def need_not_come(state: GlobalState, move: Move) -> Guard:
    """Whether it brings a party that rests a message from an agent with no role. A run may end without such a move."""
    return move.kind == "receive" and move.peer is None and state.parties[move.party].rests


def message_read(state: GlobalState, move: Move) -> QueuedMessage:
    assert move.peer is not None and move.position is not None
    return state.queues[move.peer, move.party][move.position][0]


def after(state: GlobalState, move: Move, outcome: Outcome) -> GlobalState:
    """The state in which this move is made for certain. Messages to a party that is over go no further."""
    who, peer, queues = move.party, move.peer, state.queues
    parties = (*state.parties[:who], outcome.party, *state.parties[who + 1 :])
    if peer is not None and outcome.enqueued and not parties[peer].over:
        queues = _with_queue(state, (who, peer), (*queues.get((who, peer), ()), (outcome.enqueued, True)))
    elif peer is not None and move.position is not None:
        queue, at = queues[peer, who], move.position
        copy = [(queue[at][0]._replace(must_be_read=False, is_copy=True), True)] if move.mishap == "copied" else []
        queues = _with_queue(state, (peer, who), (*queue[:at], *copy, *queue[at + 1 :]))
    if outcome.party.over:
        queues = {channel: queue for channel, queue in queues.items() if channel[1] != who}
    return GlobalState(parties, queues, state.kinds)


def _with_queue(state: GlobalState, channel: Channel, queue: Queue) -> dict[Channel, Queue]:
    """The channels stay sorted, and an empty one is left out."""
    queues, kind = dict(state.queues), state.kind(channel)
    if not queue:
        del queues[channel]
        return queues
    queues[channel] = _in_order(queue, kind.bound) if kind.unordered and len(queue) > 1 else queue
    return queues if channel in state.queues else dict(sorted(queues.items()))


def _in_order(queue: Queue, bound: int | None) -> Queue:
    """An unordered channel is sorted, so that the order of sending does not tell its states apart.

    A message that waits for room stays last.
    """
    inside = queue[:bound]
    return (*sorted(inside, key=_as_text), *queue[len(inside) :])


_as_text = lru_cache(maxsize=4096)(repr)
