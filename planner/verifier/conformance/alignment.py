"""Aligns a log with the symbolic runs of one role, for some values of its inputs and of whatever is masked.

The search goes depth first along the log, and skips an alignment that an earlier one subsumes. If it ends without one
that explains the whole log, no run does.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from planner.model.ast.theory import Property
from planner.model.conformance import Logged
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.fixed_point import Fixed
from planner.model.logic.formulas import Guard, all_of, any_of, both, negate
from planner.model.logic.terms import Struct, Term
from planner.model.results import EntryKind
from planner.model.semantics.faults import Fault
from planner.model.step import forms
from planner.model.step.enabled import is_timer
from planner.model.step.events import Event
from planner.verifier.composition.product import late_replies
from planner.verifier.composition.product.state import GlobalState, QueuedMessage
from planner.verifier.composition.product.transitions import Move, after
from planner.verifier.composition.search.subsumption import Region
from planner.verifier.composition.symbolic_product import SymbolicProduct
from planner.verifier.conformance.comparison import agreements, with_typed_masks
from planner.verifier.conformance.live_facts import ReadByProgram
from planner.verifier.conformance.log import Log, has_inputs, is_instance, matches
from planner.verifier.replay import Replay, ReplayState

_UNREAD = 64
_UNRECORDED_ALIKE = 8  # of the messages of one kind that may have come between two entries


class Alignment(NamedTuple):
    """A run that explains the log up to `position`. `unread` has the positions of messages still on the way."""

    state: GlobalState
    given: tuple[Guard, ...]
    position: int = 0
    unread: tuple[int, ...] = ()
    move: Move | None = None
    earlier: Alignment | None = None
    late: tuple[int, ...] = ()
    unrecorded: tuple[Struct, ...] = ()
    last_entry: int | None = None  # the latest that a step has explained
    settled: int = 0  # how many of the unrecorded steps came before that
    has_ended: bool = False
    has_broken: bool = False  # the claim that the search is to break

    @property
    def first_open(self) -> int:
        return min(self.unread, default=self.position)

    @property
    def progress(self) -> tuple[int, int, bool]:
        explained = self.position - len(self.unread)
        return explained, self.first_open, self.has_ended

    @property
    def is_recorded(self) -> bool:
        """Whether its move is the one that explains `last_entry`."""
        return self.move is not None and self.settled == len(self.unrecorded)

    def path(self) -> list[Alignment]:
        """The first state, and that after each step."""
        found = [self]
        while earlier := found[-1].earlier:
            found.append(earlier)
        return found[::-1]


def keeps(state: GlobalState, prop: Property) -> Guard:
    party = state.parties[0]
    holds = party.machine.holds(party.point, prop.condition)
    return negate(holds) if prop.kind == "never" else holds


class AlignmentSearch:
    """With a `claim`, it looks for a run that `breaks` that property, or else for one that keeps it."""

    def __init__(self, product: SymbolicProduct, log: Log, claim: Property | None = None, breaks: bool = False) -> None:
        self.product, self.log, self._claim, self._breaks = product, log, claim, breaks
        self._machine = product.network.machines[0]
        self._context = self._machine.context
        self._recorded = {entry.term.key for entry in log.entries}.union(log.traffic.recorded if log.traffic else ())
        self._in_flight = _in_flight(log)
        self._is_cut = False
        self._read_by_program = ReadByProgram(product.roles[0])
        self.may_have_others = False  # whether other runs than the first that it gave may get as far
        self.faulty: Alignment | None = None  # the furthest that meets an error in the spec, and so is no run
        self._seen: dict[Hashable, list[Region]] = {}

    def run(self) -> list[Alignment]:
        """One alignment that explains the whole log and can end, or else all that get furthest."""
        start, faults = self.product.network.start()
        first = self._arrived(Alignment(start, (self.product.domain,)), faults)
        todo, best = deque(first), list[Alignment]()
        while todo:
            self.product.budget.check()
            alignment = todo.popleft()
            if alignment.first_open == len(self.log.entries) and (ended := self._ended(alignment)):
                self.may_have_others |= bool(todo)
                return ended
            if not best or alignment.progress > best[0].progress:
                best = [alignment]
            elif alignment.progress == best[0].progress:
                best.append(alignment)
            for successor in filter(self._is_new, self._next(alignment)):
                advanced_in_log = (successor.position, successor.unread) != (alignment.position, alignment.unread)
                if advanced_in_log:
                    todo.appendleft(successor)  # depth first along the log: a loop can make endless unrecorded steps
                else:
                    todo.append(successor)
        if self.product.values.partial:
            raise Undecided(self.product.values.partial)
        if self._is_cut:
            raise Undecided(self._cut_short(best))
        self.may_have_others |= len(best) > 1
        return best

    def _cut_short(self, best: list[Alignment]) -> str:
        entries = self.log.entries
        is_whole = not best or best[0].first_open == len(entries)
        goal = "ends" if is_whole else f"explains {self.log.unit} {entries[self.first_mismatch(best)].number}"
        bound = f"up to {_UNRECORDED_ALIKE} unrecorded messages of a kind in a row"
        return f"no run {goal} with {bound}; more were not tried"

    def _where(self, alignment: Alignment, guard: Guard) -> list[Alignment]:
        """The alignment for those values that satisfy the guard, if there are any."""
        if guard is True or (guard is not False and self.product.can(*alignment.given, guard)):
            return [alignment._replace(given=_with(alignment.given, guard))]
        return []

    def _arrived(self, alignment: Alignment, faults: Sequence[Fault]) -> list[Alignment]:
        """Goes on with the values that meet no error, in the step that led here or in the options that follow."""
        cases = self._faultless(alignment, faults)
        cases = [case for each in cases for case in self._faultless(each, each.state.parties[0].at.faults)]
        return [case for each in cases for case in self._judged(each)]

    def _faultless(self, alignment: Alignment, faults: Sequence[Fault]) -> list[Alignment]:
        meets_error = any_of([guard for guard, _ in faults])
        if not (faulty := self._where(alignment, meets_error)):
            return [alignment]
        if not self.faulty or alignment.progress > self.faulty.progress:
            self.faulty = faulty[0]
        return self._where(alignment, negate(meets_error))

    def _judged(self, alignment: Alignment) -> list[Alignment]:
        """The cases of a new state that are worth following. A `goal` is judged at the end, other claims before."""
        claim = self._claim
        if claim is None or alignment.has_broken or (claim.kind == "goal") != alignment.has_ended:
            return [alignment]
        is_kept = keeps(alignment.state, claim)
        broken = self._where(alignment._replace(has_broken=True), negate(is_kept)) if self._breaks else []
        return [*self._where(alignment, is_kept), *broken]

    def _ended(self, alignment: Alignment) -> list[Alignment]:
        ends = self._where(alignment._replace(has_ended=True), alignment.state.parties[0].at.can_end)
        return [case for end in ends for case in self._judged(end) if case.has_broken == self._breaks]

    def first_mismatch(self, best: list[Alignment]) -> int:
        """A message on the way is to blame if its sender is listened to, or if nothing else is left."""
        waits, last = [alignment.state.parties[0] for alignment in best], best[0]
        heard = [
            n for n in last.unread if any(p.listens_to(self.log.entries[n].term.args[0]) is not False for p in waits)
        ]
        return min(heard, default=last.position if last.position < len(self.log.entries) else last.first_open)

    def _next(self, alignment: Alignment) -> Iterator[Alignment]:
        position, unread = alignment.position, alignment.unread
        entry = self.log.entries[position] if position < len(self.log.entries) else None
        if entry and self._is_incoming(entry) and (not unread or (self.log.as_sent and len(unread) < _UNREAD)):
            yield alignment._replace(position=position + 1, unread=(*unread, position))
            return
        if entry and self.log.as_sent and self._is_incoming(entry):
            self.product.values.partial = f"over {_UNREAD} messages of the log are on their way at once"
        firsts = {self.log.entries[n].term.args[0]: n for n in reversed(unread)}
        for n in unread if self.log.traffic else firsts.values():
            yield from self._read(alignment._replace(unread=tuple([m for m in unread if m != n])), n)
        for move in (*self._own_moves(alignment), *self._unrecorded_messages(alignment)):
            assert move.event
            if self.is_unrecorded(move.kind, move.event.term):
                yield from self._take(
                    alignment._replace(unrecorded=(*alignment.unrecorded, move.event.term)), move, None
                )
            elif entry and (self.log.as_sent or not unread):
                fits = matches(self._context, move.event, entry)
                yield from self._take(alignment._replace(position=position + 1), move, position, fits)

    def is_unrecorded(self, kind: EntryKind, step: Struct) -> bool:
        """Such a step may happen anywhere, unless the log has one of its name."""
        return (kind in self.log.omits or step.key in self.log.unattributed) and step.key not in self._recorded

    def _is_incoming(self, entry: Logged) -> bool:
        """A message from `_` to another agent can only be our own."""
        theory = self._machine.theory
        if entry.term.key not in theory.messages:
            return False
        sender, receiver = entry.term.args[:2]
        return sender is not theory.agent and (receiver is theory.agent or not t.is_ground(receiver))

    def _own_moves(self, alignment: Alignment) -> list[Move]:
        """Whether the role waits is for the log to say, so it makes no such choice here."""
        state = alignment.state
        replies = [reply for reply in state.parties[0].at.replies if not self._is_forestalled(alignment, reply.term)]
        timers = [Move(0, "after", r.guard, Event("after", r.term, None, r.span)) for r in replies if r.kind == "after"]
        acts = [move for move in self.product.network.moves(state, 0) if move.kind in ("send", "action", "sense")]
        return [*acts, *timers]

    def _is_forestalled(self, alignment: Alignment, step: Struct) -> bool:
        """Whether it is an `after` that cannot have passed, since a reply that the role waits for came sooner."""
        if not (self.log.traffic and is_timer(step) and isinstance(seconds := t.plain(step.args[0]), int | Fixed)):
            return False
        limit = seconds if isinstance(seconds, int) else seconds.to_decimal()
        pending = [*alignment.unread, *self._in_flight.get(alignment.position, ())]
        quick = [self.log.entries[n].term for n in pending if self.log.traffic.answers[n].seconds < limit]
        awaited = [reply.term for reply in alignment.state.parties[0].at.replies]
        return any(
            a.key == b.key and self._context.unify(a.args[0], b.args[0], {}) is not False
            for a in quick
            for b in awaited
        )

    def _unrecorded_messages(self, alignment: Alignment) -> Iterator[Move]:
        """Each may leave a new fact, so only a few are supposed in a row, and then no departure is certain."""
        at, recent = alignment.state.parties[0].at, alignment.unrecorded[alignment.settled :]
        for offer in [x for x in at.incoming if not is_timer(x.term) and self.is_unrecorded("receive", x.term)]:
            if sum(step.key == offer.term.key for step in recent) >= _UNRECORDED_ALIKE:
                self._is_cut = True
                continue
            for pick in self.product.pick(self._context, offer.term, offer.term.name, lambda _: True):
                assert isinstance(pick.value, Struct)
                event = Event("receive", pick.value)
                guards = [
                    offer.guard,
                    pick.possible,
                    self._machine.can_come(at, event),
                    self._machine.admits(at, event),
                ]
                yield Move(0, "receive", all_of(guards), event, pick.domain)

    def _read(self, alignment: Alignment, position: int) -> Iterator[Alignment]:
        party, context = alignment.state.parties[0], self._context
        entry = self.log.entries[position]
        message = t.plain(context.resolve(entry.term, {}))
        assert isinstance(message, Struct)
        late = late_replies.is_late(party, QueuedMessage(message, late_replies.NO_ID, late_replies.FORGOTTEN_ID))
        yield from self._where(alignment._replace(late=(*alignment.late, position)), late)
        offers = [(both(o.guard, has_inputs(context, o.term, entry.term, entry)), o.term) for o in party.at.incoming]
        for value, domain in self._unmasked(alignment, message):
            assert isinstance(value, Struct)
            event = Event("receive", value)
            taken = any_of([both(offered, context.unify(pattern, value, {})) for offered, pattern in offers])
            guard = all_of(
                [domain, taken, self._machine.can_come(party.at, event), self._machine.admits(party.at, event)]
            )
            yield from self._take(alignment, Move(0, "receive", guard, event), position)

    def _unmasked(self, alignment: Alignment, message: Struct) -> list[tuple[Term, Guard]]:
        """The values that a message can have had."""
        if t.is_ground(message):
            return [(message, True)]
        found = []
        if self._machine.theory.has_json and any(map(_is_data, t.subterms(message))):
            return self._with_masks_filled(message)
        for offer in alignment.state.parties[0].at.incoming:
            picks = self.product.pick(self._context, offer.term, offer.term.name, lambda _: True)
            found += [(pick.value, both(pick.domain, self._context.unify(message, pick.value, {}))) for pick in picks]
        return [case for case in found if case[1] is not False]

    def _with_masks_filled(self, message: Struct) -> list[tuple[Term, Guard]]:
        """What the log shows of a record or a list stays as it is, and need not be matched with an unknown one."""
        found: list[tuple[Term, Guard]] = []
        untyped = [types.ANY] * len(message.args)
        for form in [form for _, form in forms.selected(self._context, message)] or [untyped]:
            pattern = Struct(message.name, tuple(map(with_typed_masks, message.args, form)))
            for pick in self.product.pick(self._context, pattern, message.name, lambda _: True):
                assert isinstance(pick.value, Struct)
                fits = agreements(self._context, pick.value, Logged(message, None, "", 0))
                found.append((pick.value, all_of([pick.domain, *[guard for _, guard in fits]])))
        return found

    def _take(self, alignment: Alignment, move: Move, entry: int | None, fits: Guard = True) -> Iterator[Alignment]:
        for allowed in self._where(alignment, all_of([move.guard, move.domain, fits])):
            outcome = self.product.network.follow(alignment.state, move)
            state = after(alignment.state, move, outcome)
            taken = allowed._replace(state=state, move=move, earlier=alignment)
            if entry is not None:
                taken = taken._replace(last_entry=entry, settled=len(taken.unrecorded))
            yield from self._arrived(taken, outcome.faults)

    def _is_new(self, alignment: Alignment) -> bool:
        region = Region(alignment.state if self._claim else self._read_by_program(alignment.state), alignment.given)
        alike = self._seen.setdefault((alignment.position, alignment.unread, alignment.has_broken, region.shape), [])
        if any(old.syntactically_covers(region, self.product) or old.covers(region, self.product) for old in alike):
            self.may_have_others = True
            return False
        alike.append(region)
        return True

    def confirm(self, alignment: Alignment) -> list[ReplayState]:
        """Replays an alignment on ground values. A model may misread a sum or a join, so they are compared again."""
        steps = [step for step in alignment.path() if step.move]
        history: list[tuple[Move, Guard]] = [(step.move, True) for step in steps if step.move]
        ground_trace = self.product.ground_trace(history, *alignment.given)
        events = [move.event for move in ground_trace.moves if move.event]
        replay = Replay(self.product.roles[0], ground_trace.inputs[0])
        recorded = [(event, step.last_entry) for step, event in zip(steps, events, strict=True) if step.is_recorded]
        is_as_logged = all(is_instance(replay.machine.context, e, self.log.entries[n or 0]) for e, n in recorded)
        if not (states := replay.after(events)) or not is_as_logged:
            raise Undecided("the solver found a run that the step function does not confirm")
        return states


def _is_data(term: Term) -> bool:
    return isinstance(term, Struct) and (t.is_record(term) or term.name == t.CONS)


def _in_flight(log: Log) -> dict[int, list[int]]:
    """For a position, those of the replies that are yet to come to the requests before it."""
    found: dict[int, list[int]] = {}
    for reply, answer in log.traffic.answers.items() if log.traffic else ():
        for position in range(answer.request + 1, reply + 1):
            found.setdefault(position, []).append(reply)
    return found


def _with(given: tuple[Guard, ...], guard: Guard) -> tuple[Guard, ...]:
    return given if guard is True or guard in given else (*given, guard)
