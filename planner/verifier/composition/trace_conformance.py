"""Whether a record of events is a run of one role, for some values of its inputs and of whatever is masked."""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

from planner.model.ast.theory import AFTER
from planner.model.diagnostics import Span, Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, all_of, any_of, both
from planner.model.logic.terms import Struct, Term, show
from planner.model.results import Conformance, EntryKind, Logged
from planner.model.semantics.solutions import Env
from planner.model.step.events import Event
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from planner.verifier.composition.context import Findings, Proof
from planner.verifier.composition.product import late_replies
from planner.verifier.composition.product.dependencies import Rethink
from planner.verifier.composition.product.state import GlobalState, QueuedMessage
from planner.verifier.composition.product.transitions import Move, after
from planner.verifier.composition.search.subsumption import Region
from planner.verifier.replay import Replay

_UNREAD = 64


class Reading(NamedTuple):
    """One way to read the log up to `position`. `unread` holds the positions of messages that are still on the way."""

    world: GlobalState
    given: tuple[Guard, ...]
    position: int = 0
    unread: tuple[int, ...] = ()
    move: Move | None = None
    earlier: Reading | None = None
    late: tuple[int, ...] = ()
    unrecorded: tuple[Term, ...] = ()

    @property
    def first_open(self) -> int:
        return min(self.unread, default=self.position)


def conformance(
    role: Problem, log: Sequence[Logged], as_sent: bool, omits: Container[EntryKind], budget: Budget
) -> Conformance:
    """A step of a kind that the log `omits` may happen anywhere, unless the log has one of its name."""
    findings = Findings()
    while True:
        try:
            return _Reader(Proof([role], findings, budget), log, as_sent, omits).result()
        except Rethink:
            continue
        except Undecided as limit:
            return Conformance("unknown", reason=str(limit))


class _Reader:
    def __init__(self, proof: Proof, log: Sequence[Logged], as_sent: bool, omits: Container[EntryKind]) -> None:
        self._proof, self._log, self._as_sent, self._omits = proof, log, as_sent, omits
        self._machine = proof.network.machines[0]
        self._context = self._machine.context
        self._recorded = {entry.term.key for entry in log}
        self._seen: dict[Hashable, list[Region]] = {}

    def result(self) -> Conformance:
        todo = deque([Reading(self._proof.network.start()[0], (self._proof.domain,))])
        best, most = list[Reading](), (0, 0)
        while todo:
            self._proof.budget.check()
            reading = todo.popleft()
            can_end = reading.world.parties[0].at.can_end
            if reading.first_open == len(self._log) and self._proof.can(*reading.given, can_end):
                self._confirm(reading, can_end)
                return self._answer("conforms", reading)
            if (progress := (reading.position - len(reading.unread), reading.first_open)) >= most:
                best, most = [*(best if progress == most else ()), reading], progress
            for later in filter(self._is_new, self._next(reading)):  # what reads on goes first
                (todo.append if later[2:4] == reading[2:4] else todo.appendleft)(later)
        return self._shortfall(best)

    def _shortfall(self, best: list[Reading]) -> Conformance:
        if self._proof.values.partial:
            raise Undecided(self._proof.values.partial)
        expected = dict([option for reading in best for option in self._expected(reading)])
        if best[0].first_open < len(self._log):
            return Conformance("departs", self._log[self._culprit(best)], tuple(expected.items()))
        self._confirm(best[0], True)
        return self._answer("unfinished", best[0])._replace(expected=tuple(expected.items()))

    def _answer(self, status: Literal["conforms", "unfinished"], reading: Reading) -> Conformance:
        unrecorded = tuple(dict.fromkeys(map(_shown, reading.unrecorded)))
        return Conformance(status, unrecorded=unrecorded, late=tuple([self._log[n] for n in reading.late]))

    def _culprit(self, best: list[Reading]) -> int:
        """A message on the way is to blame if its sender is listened to, or if nothing else is left."""
        waits, last = [reading.world.parties[0] for reading in best], best[0]
        heard = [n for n in last.unread if any(p.listens_to(self._log[n].term.args[0]) is not False for p in waits)]
        return min(heard, default=last.position if last.position < len(self._log) else last.first_open)

    def _next(self, reading: Reading) -> Iterator[Reading]:
        position, unread = reading.position, reading.unread
        entry = self._log[position] if position < len(self._log) else None
        if entry and self._is_incoming(entry) and (not unread or (self._as_sent and len(unread) < _UNREAD)):
            yield reading._replace(position=position + 1, unread=(*unread, position))
            return
        if entry and self._as_sent and self._is_incoming(entry):
            self._proof.values.partial = f"over {_UNREAD} messages of the log are on their way at once"
        firsts = {self._log[n].term.args[0]: n for n in reversed(unread)}
        for n in firsts.values():
            yield from self._read(reading._replace(unread=tuple([m for m in unread if m != n])), n)
        for move in self._own_moves(reading.world):
            assert move.event
            if self._is_unrecorded(move.deed, move.event.term):
                yield from self._take(reading._replace(unrecorded=(*reading.unrecorded, move.event.term)), move)
            elif entry and (self._as_sent or not unread):
                yield from self._take(reading._replace(position=position + 1), move, self._matches(move.event, entry))

    def _is_unrecorded(self, deed: EntryKind, step: Struct) -> bool:
        return deed in self._omits and step.key not in self._recorded

    def _is_incoming(self, entry: Logged) -> bool:
        """A message from `_` to another agent can only be our own."""
        theory = self._machine.theory
        if entry.term.key not in theory.messages:
            return False
        sender, receiver = entry.term.args[:2]
        return sender is not theory.agent and (receiver is theory.agent or not t.is_ground(receiver))

    def _own_moves(self, world: GlobalState) -> list[Move]:
        """Whether the role waits is for the log to say, so it makes no such choice here."""
        replies = world.parties[0].at.replies
        timers = [Move(0, "after", r.guard, Event("after", r.term, None, r.span)) for r in replies if r.kind == "after"]
        acts = [move for move in self._proof.network.moves(world, 0) if move.deed in ("send", "action", "sense")]
        return [*acts, *timers]

    def _matches(self, event: Event, entry: Logged) -> Guard:
        env: Env = {}
        unify, resolve = self._context.unify, self._context.resolve
        fits = unify(event.term, resolve(entry.term, {}), env)
        if entry.outcome is None or fits is False:
            return fits
        return event.outcome is not None and both(fits, unify(event.outcome, resolve(entry.outcome, {}), env))

    def _read(self, reading: Reading, position: int) -> Iterator[Reading]:
        party, context = reading.world.parties[0], self._context
        message = t.plain(context.resolve(self._log[position].term, {}))
        assert isinstance(message, Struct)
        late = late_replies.is_late(party, QueuedMessage(message, late_replies.NO_ID, late_replies.FORGOTTEN_ID))
        if self._proof.can(*reading.given, late):
            yield reading._replace(given=_with(reading.given, late), late=(*reading.late, position))
        for value, domain in self._unmasked(reading, message):
            assert isinstance(value, Struct)
            event = Event("receive", value)
            taken = any_of([both(offer.guard, context.unify(offer.term, value, {})) for offer in party.at.incoming])
            guard = all_of(
                [domain, taken, self._machine.can_come(party.at, event), self._machine.admits(party.at, event)]
            )
            yield from self._take(reading, Move(0, "receive", guard, event))

    def _unmasked(self, reading: Reading, message: Struct) -> list[tuple[Term, Guard]]:
        """The values that a message can have had."""
        if t.is_ground(message):
            return [(message, True)]
        found = []
        for offer in reading.world.parties[0].at.incoming:
            picks = self._proof.pick(self._context, offer.term, offer.term.name, lambda _: True)
            found += [(pick.value, both(pick.domain, self._context.unify(message, pick.value, {}))) for pick in picks]
        return [case for case in found if case[1] is not False]

    def _take(self, reading: Reading, move: Move, fits: Guard = True) -> Iterator[Reading]:
        guard = all_of([move.guard, move.domain, fits])
        if guard is True or (guard is not False and self._proof.can(*reading.given, guard)):
            world = after(reading.world, move, self._proof.network.follow(reading.world, move))
            yield reading._replace(world=world, given=_with(reading.given, guard), move=move, earlier=reading)

    def _is_new(self, reading: Reading) -> bool:
        region = Region(reading.world, reading.given)
        alike = self._seen.setdefault((reading.position, reading.unread, region.shape), [])
        if any(old.plainly_covers(region, self._proof) or old.covers(region, self._proof) for old in alike):
            return False
        alike.append(region)
        return True

    def _expected(self, reading: Reading) -> Iterator[tuple[str, Span | None]]:
        at = reading.world.parties[0].at
        steps = [(act.guard, act.term, act.span) for act in at.acts if not self._is_unrecorded(act.kind, act.term)]
        offers = [o for o in at.incoming if o.term.key != AFTER or not self._is_unrecorded("after", o.term)]
        steps += [(offer.guard, offer.term, offer.span) for offer in offers]
        yield from [(_shown(term), span) for guard, term, span in steps if self._proof.can(*reading.given, guard)]
        if self._proof.can(*reading.given, at.can_end):
            yield "the end", None

    def _confirm(self, reading: Reading, last: Guard) -> None:
        """Replays a reading with real values."""
        moves, step = [], reading
        while step.move and step.earlier:
            moves.append(step.move)
            step = step.earlier
        script = self._proof.script([(move, True) for move in reversed(moves)], *reading.given, last)
        if not Replay(self._proof.roles[0], script.inputs[0]).after(
            [move.event for move in script.moves if move.event]
        ):
            raise Undecided("the solver found a run that the step function does not confirm")


def _with(given: tuple[Guard, ...], guard: Guard) -> tuple[Guard, ...]:
    return given if guard is True or guard in given else (*given, guard)


def _shown(term: Term) -> str:
    return show(_blanked(term))


def _blanked(term: Term) -> Term:
    """With `_` for each value that the log has left open. An input keeps its origin, and so shows by its name."""
    if isinstance(term, t.Traced):
        return t.Traced(_blanked(term.value), term.own, term.via)
    if isinstance(term, Struct) and term.flags & t.SYMBOLIC:
        return Struct(term.name, tuple(map(_blanked, term.args)))
    return t.Var("_") if isinstance(term, t.Unknown) else term
