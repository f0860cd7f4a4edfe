"""Drives one conversation: performs the sends, actions, timers and polls that the pure core asks for.

Invariant (write-ahead logging): nothing leaves the process before every entry that led to it is on disk. The driver
changes the conversation only by `record`, so after a crash the journal gives back the same state.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from planner.model.logic.terms import Struct, Term, show
from planner.model.step import clock
from planner.runtime import limits
from planner.runtime.core import conversation as core
from planner.runtime.core.conversation import Arrived, Done, Failed, Finish, Message, Send, TimedOut, Wait
from planner.runtime.core.effects import Failure, Job, Receipt
from planner.runtime.engine import retry
from planner.runtime.engine.context import DriverContext
from planner.runtime.engine.durable_state import DurableState, Status
from planner.runtime.engine.simulated_peers import NoMoreReplies, plays_clock
from planner.runtime.journal import entries
from planner.runtime.journal.entries import Entry
from planner.runtime.wire.term_json import Malformed

if TYPE_CHECKING:
    from planner.runtime.journal.store import ConversationLog

_KEPT = entries.Kept()
_UNREAD_BYTES = 512  # of a message that is set aside, past which its content is not journalled
_OMITTED = Struct("omitted")


class Driver:
    """Makes one job at a time for the core's current order. A send that outlasts the plan's timer goes on beside it."""

    def __init__(
        self,
        context: DriverContext,
        durable: DurableState,
        log: ConversationLog | None,
        on_stop: Callable[[Driver], None],
        on_message: Callable[[Driver, Message], None] | None = None,
    ) -> None:
        self.context, self.durable, self.log = context, durable, log
        self._on_stop, self._on_message = on_stop, on_message
        self.status: Status = "open"
        self.reason: str | None = None
        self.opener: Term | None = None
        self.jobs_in_flight = 0  # overdue ones included
        self.current_job: Job | None = None  # the one for the current order
        self.attempting: tuple[asyncio.Task[object], ...] = ()  # the tasks of the jobs whose attempt is under way
        self._timer: asyncio.TimerHandle | None = None
        self._polled: dict[Term, Literal["polling", "silent"]] = {}
        self._waiters: list[asyncio.Future[None]] = []

    def __repr__(self) -> str:
        return f"<Conversation {self.durable.state.id}: {self.status}>"

    @property
    def _is_released(self) -> bool:
        """Whether it has halted and is left to `dylog resume`, which may have abandoned it since."""
        return self.log is None and self.context.journal is not None

    def record(self, entry: Entry) -> None:
        context = self.context
        time = context.clock()
        commands = self.durable.apply(entry, time)
        if self.log:
            self.log.append(time, _abridged(entry, commands) if len(commands) == 1 else entry)
        elif context.on_entry:
            context.on_entry(time, _abridged(entry, commands) if len(commands) == 1 else entry)
        if self._timer and commands and isinstance(commands[-1], core.Order):
            self._cancel_timer()
        if context.observer:
            for command in commands:
                context.observer(self.durable.state, command)
        if self._on_message:
            for each in (entry, *commands):
                if isinstance(each, Arrived | Send):
                    self._on_message(self, each.message)

    def deliver(self, message: Message) -> None:
        self.record(Arrived(message))
        self.advance()

    def resume(self) -> None:
        for job in list(self.durable.overdue.values()):
            self._spawn_job(job)
        self.advance()

    def suspend(self) -> None:
        self.status = "waiting"
        self._cancel_timer()
        self.wake()

    async def changed(self, seconds: float | None = None) -> None:
        """Returns at the next `wake`, or after that many seconds."""
        loop = asyncio.get_running_loop()
        self._waiters.append(waiter := loop.create_future())
        timer = None if seconds is None else loop.call_later(seconds, self.wake)
        try:
            await waiter
        finally:
            if timer:
                timer.cancel()

    def wake(self) -> None:
        while self._waiters:
            if not (waiter := self._waiters.pop()).done():
                waiter.set_result(None)

    def advance(self) -> None:
        """Does all that can be done at once, and starts what takes time."""
        while self.status == "open" and not (self.current_job and not self.durable.finished):
            order = self.durable.state.order
            if isinstance(order, Finish):
                self._stop("completed" if order.reason is None else "broken", order.reason)
            elif isinstance(order, Wait):
                if not self._try_to_end_wait():
                    break
            else:
                self._start(order)
        self.wake()

    def _stop(self, status: Status, reason: str | None) -> None:
        self.status, self.reason = status, reason and self.durable.state.role.mask.scrub(reason)
        self._cancel_timer()
        if self.reason and (status == "stalled" or status == "in_doubt"):
            self.record(entries.Halted(status, self.reason))
        self._on_stop(self)
        self.wake()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _start(self, order: Send | core.Perform) -> None:
        context, position = self.context, self.durable.state.position
        receiver = position.term.args[1] if isinstance(order, Send) else None
        has_transport = position.term.name in context.effects.actions if receiver is None else context.reaches(receiver)
        if has_transport:
            self.current_job = self.durable.job()
            self._spawn_job(self.current_job)
        elif receiver is not None and (receiver in self.durable.credentials or receiver in context.callers):
            self.record(_KEPT)
        elif self.durable.reads_clock and not plays_clock(context.simulated_peer):
            self.record(Done(clock.reading(position.act, context.clock())))
        elif context.simulated_peer and position.kind == "sense":
            self._ask_simulated_peer()
        elif context.simulated_peer:
            self.record(Done())
        elif receiver is not None:
            self._stop("stalled", f"the receiver of {self.durable.step_text} has no address")
        else:
            self._stop("stalled", f"no function is bound to {self.durable.step_text}")

    def _ask_simulated_peer(self) -> None:
        assert self.context.simulated_peer
        state = self.durable.state
        try:
            picked = self.context.simulated_peer.pick(state.role, state.position)
        except NoMoreReplies as error:
            self._stop("waiting" if self.context.detach else "stalled", str(error))
            return
        if state.position.kind == "sense":
            self.record(Done(picked))
        elif picked is state.position.timer:
            self.record(TimedOut())
        elif state.role.move(state.position, picked) or state.role.drops(state.position, picked):
            self.record(Arrived(Message(picked)))
        else:
            self.record(Failed(state.role.unexpected(state.position, picked)))

    def _try_to_end_wait(self) -> bool:
        """Ends the wait if it can end now, and gives True. Otherwise starts polls and the timer, or stops."""
        context, state, deadline = self.context, self.durable.state, self.durable.deadline
        reachable = [peer for peer in self._awaited_peers() if context.reaches(peer)] if context.effects.peers else []
        if context.simulated_peer and not reachable and (state.position.senders or not context.effects.peers):
            self._ask_simulated_peer()
            return True
        if deadline is not None and deadline <= context.clock():
            self.record(TimedOut())
            return True
        all_are_reachable = reachable and len(reachable) == len(state.position.senders)
        if deadline is None and all_are_reachable and all(map(self._has_ended, reachable)):
            self.record(Failed(f"the other side has no more to say, but {state.role.expectation(state.position)}"))
            return True
        for peer in reachable:
            if peer not in self._polled and self._can_be_polled(peer):
                self._polled[peer] = "polling"
                context.spawn(self._poll(peer))
        is_polling = any(self._polled.get(peer) == "polling" for peer in reachable)
        can_end_unasked = context.listening or self.jobs_in_flight or deadline is not None
        if not is_polling and (context.detach or not can_end_unasked):
            self._stop("waiting", state.role.expectation(state.position))
        elif deadline is not None and not self._timer:
            self._timer = context.later(deadline - context.clock(), self._time_out, state.order)
        return False

    def _time_out(self, order: Wait) -> None:
        self._timer = None
        if self.status == "open" and self.durable.state.order is order:
            self.record(TimedOut())
            self.advance()

    def _awaited_peers(self) -> list[Term]:
        state = self.durable.state
        known = [sender for sender in state.position.senders if sender is not None]
        # In a fixed order, since Temporal replays this.
        return sorted({*known, *filter(state.listens_to, state.channels)}, key=show)

    def _has_ended(self, peer: Term) -> bool:
        answer = self.durable.answers.get(peer)
        anyone_may_call = None in self.durable.state.position.senders and self.context.listening
        return answer is not None and answer.standing == "ended" and not self.jobs_in_flight and not anyone_may_call

    def _can_be_polled(self, peer: Term) -> bool:
        if peer in self.durable.answers:
            return self.durable.answers[peer].standing == "open"
        return peer not in self.durable.state.channels and peer not in self.durable.credentials

    async def _poll(self, peer: Term) -> None:
        """Long-polls a peer until it has something new, less often as the wait grows. With `detach`, it asks once."""
        context, durable, pauses = self.context, self.durable, _backoff()
        effects = context.effects_for(durable.state.role)
        silent, asking = False, f"asking {durable.state.role.mask.agent(peer)} for its messages"
        while self.status == "open" and durable.state.listens_to(peer) and not silent:
            await context.synced()
            asked = context.clock()
            result = await effects.attempt(durable.poll(peer, 0 if context.detach else limits.HOLD))
            if isinstance(result, Receipt):
                if result.standing != "open" or not all(map(durable.state.has_seen, result.messages)):
                    self._record_receipt(peer, None, result)
                    break
                period = min(max((asked - durable.since) / 10, 0.05), context.max_poll_interval)
                await asyncio.sleep(0 if context.detach else asked + period - context.clock())
            elif result.kind == "failed":
                self._break_off(result, asking)
            elif result.kind == "blocked" and durable.deadline is None and not context.listening:
                self._stop("stalled", self._describe(result, asking))
            elif not context.detach:
                await asyncio.sleep(max(next(pauses), result.retry_after))
            silent = context.detach
        if silent:
            self._polled[peer] = "silent"
        else:
            del self._polled[peer]
        self.advance()

    def _record_receipt(self, peer: Term, answered: str | None, receipt: Receipt) -> None:
        assert isinstance(peer, Struct)
        self.record(entries.Answered(peer, answered, receipt.standing, receipt.memo))
        for message in receipt.messages:
            if not self.durable.state.has_seen(message):
                self.record(Arrived(message))

    def _spawn_job(self, job: Job) -> None:
        self.jobs_in_flight += 1
        self.context.spawn(self._run_job(job))

    async def _run_job(self, job: Job) -> None:
        """Tries until the job is done or must not be tried again. The plan may have gone on by then."""
        context, durable, pauses = self.context, self.durable, _backoff()
        effects, task = context.effects_for(durable.state.role), asyncio.current_task()
        assert task
        repeatable, give_up_at = await effects.repeatable(job), context.clock() + context.patience

        def attempt_ended() -> None:
            self.attempting = tuple([each for each in self.attempting if each is not task])

        async def before_attempt() -> bool:
            if durable.broken or context.stopping or self._is_released:
                return False
            self.attempting += (task,)
            if job is self.current_job and not durable.began:
                self.record(entries.Began())
            await context.synced()
            if job is self.current_job and not durable.finished:
                self._start_timer(job)  # it steps the plan, which whoever waits for the same write need not wait for
            return not durable.broken

        def pause_after(failure: Failure, may_have_arrived: bool) -> float | None:
            attempt_ended()
            if job is self.current_job and not may_have_arrived:
                self._cancel_timer()
                self.record(entries.Missed())
            elif not (may_have_arrived or failure.is_in_order):
                self._withdraw(job)
                return None
            pause = max(next(pauses), failure.retry_after)
            if context.stopping:
                return None
            # Where the plan has a timer running, that says when to give up.
            plan_has_timer = job is self.current_job and self._timer is not None
            return pause if plan_has_timer or context.clock() + pause <= give_up_at else None

        delivery = await retry.deliver(
            effects,
            job,
            repeatable=repeatable,
            may_have_arrived=durable.began or job is not self.current_job,
            before_attempt=before_attempt,
            pause_after=pause_after,
            is_overdue=lambda: job is not self.current_job,
        )
        attempt_ended()
        self.jobs_in_flight -= 1
        self._job_ended(job, delivery.result, delivery.in_doubt)
        self.advance()

    def _start_timer(self, job: Job) -> None:
        if job.kind != "send" or self._timer:
            return
        receiver = job.message.term.args[1]
        # Two timers would race, and the outcome of this request could then be taken for that of the next.
        if self.context.self_timed and show(receiver) in self.context.self_timed:
            return
        # A peer that answers in its response keeps the request open, so the plan's `after` runs from now.
        after_sending = core.step(self.durable.state, Done())[0]
        seconds = after_sending.order.seconds if isinstance(after_sending.order, Wait) else None
        if seconds and after_sending.position.listens_to(receiver):
            self._timer = self.context.later(min(seconds, limits.LONGEST_WAIT), self._mark_overdue, job)

    def _mark_overdue(self, job: Job) -> None:
        self._timer = None
        if job is self.current_job and self.status == "open":
            self.current_job = None
            unread = self.durable.state.mailbox
            self.record(entries.Overdue())
            if self.durable.deadline is not None and self.durable.state.mailbox == unread:  # or one has ended the wait
                self.record(TimedOut())
            self.advance()

    def _withdraw(self, job: Job) -> None:
        """An overdue call that never arrived. To make it now would put it after later steps, as its cancellation."""
        peer = job.message.term.args[1]
        assert isinstance(peer, Struct)
        if not self._is_released:
            self.record(replace(self.durable.answers.get(peer, entries.Answered(peer, None)), id=job.message.id))
        what = self.durable.state.role.mask.message(job.message.term)
        self.context.warn(f"{what}: it never arrived, and is not sent now that the plan has gone on")

    def _job_ended(self, job: Job, result: Receipt | Failure, in_doubt: bool) -> None:
        current = job is self.current_job and not self.durable.finished
        if job is self.current_job:
            self.current_job = None
        if isinstance(result, Failure) and result.kind != "failed" and self.context.stopping:
            return  # the journal says whether it may have arrived, and the next process decides what follows
        if isinstance(result, Failure):
            what = self.durable.step_text if current else self.durable.state.role.mask.message(job.message.term)
            if not current:
                self.context.warn(self._describe(result, what))
            elif result.kind == "failed":
                self._break_off(result, what)
            elif in_doubt:
                self._stop("in_doubt", f"{self._describe(result, what)}; {retry.NOT_REPEATED}")
            else:
                self._stop("stalled", self._describe(result, what))
        elif self._is_released:
            what = self.durable.state.role.mask.message(job.message.term)
            self.context.warn(f"the answer to {what} came after {job.conversation} had halted, and was not recorded")
        elif job.kind == "send":
            if current:
                self.record(Done())
            self._record_receipt(job.message.term.args[1], job.message.id, result)
        elif current:
            self._record_sensed(result)

    def _record_sensed(self, receipt: Receipt) -> None:
        position = self.durable.state.position
        try:
            self.record(Done(self.durable.sensed(receipt)))
        except Malformed as problem:
            self.record(Failed(f"{self.durable.state.role.expectation(position)}, so {problem}"))

    def _break_off(self, failure: Failure, what: str) -> None:
        self.record(Failed(self._describe(failure, what)))
        self.advance()

    def _describe(self, failure: Failure, what: str) -> str:
        mask = self.durable.state.role.mask
        return mask.scrub(f"{what}: {failure.reason}{mask.remark(failure.remark)}")


def _abridged(entry: Entry, commands: Sequence[core.Command]) -> Entry:
    """An entry that leads to the same state, but holds nothing large that was never read."""
    aside = commands[0]
    if not (isinstance(entry, Arrived) and isinstance(aside, core.SetAside) and aside.message is entry.message):
        return entry
    term = entry.message.term
    if aside.why not in ("late", "unexpected", "dropped") or len(entries.encode(term)) <= _UNREAD_BYTES:
        return entry
    message = replace(entry.message, term=Struct(term.name, (*term.args[:2], _OMITTED)))
    return Arrived(replace(message, in_reply_to=None, transaction=None), (aside.why, aside.reason))


def _backoff() -> Iterator[float]:
    pause = 0.05
    while True:
        yield pause
        pause = min(pause * 2, 30)
