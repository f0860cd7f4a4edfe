"""Conformance checking: whether a log is a run of one role, for some values of its inputs and of whatever is masked.

It searches the alignments of the log with the role's symbolic runs, and skips one that an earlier one subsumes.
`conforms` and `unfinished` come with a run that has been replayed, and `departs` only from a complete search.
"""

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
from planner.verifier.composition.product import late_replies
from planner.verifier.composition.product.dependencies import RestartSearch
from planner.verifier.composition.product.state import GlobalState, QueuedMessage
from planner.verifier.composition.product.transitions import Move, after
from planner.verifier.composition.search.subsumption import Region
from planner.verifier.composition.symbolic_product import Findings, SymbolicProduct
from planner.verifier.replay import Replay

_UNREAD = 64


class Alignment(NamedTuple):
    """A run that explains the log up to `position`. `unread` has the positions of messages still on the way."""

    state: GlobalState
    given: tuple[Guard, ...]
    position: int = 0
    unread: tuple[int, ...] = ()
    move: Move | None = None
    earlier: Alignment | None = None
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
            return _AlignmentSearch(SymbolicProduct([role], findings, budget), log, as_sent, omits).result()
        except RestartSearch:
            continue
        except Undecided as limit:
            return Conformance("unknown", reason=str(limit))


class _AlignmentSearch:
    def __init__(
        self, product: SymbolicProduct, log: Sequence[Logged], as_sent: bool, omits: Container[EntryKind]
    ) -> None:
        self._product, self._log, self._as_sent, self._omits = product, log, as_sent, omits
        self._machine = product.network.machines[0]
        self._context = self._machine.context
        self._recorded = {entry.term.key for entry in log}
        self._seen: dict[Hashable, list[Region]] = {}

    def result(self) -> Conformance:
        todo = deque([Alignment(self._product.network.start()[0], (self._product.domain,))])
        best, most = list[Alignment](), (0, 0)
        while todo:
            self._product.budget.check()
            alignment = todo.popleft()
            can_end = alignment.state.parties[0].at.can_end
            if alignment.first_open == len(self._log) and self._product.can(*alignment.given, can_end):
                self._confirm(alignment, can_end)
                return self._answer("conforms", alignment)
            explained = alignment.position - len(alignment.unread)
            if (progress := (explained, alignment.first_open)) > most:
                best, most = [alignment], progress
            elif progress == most:
                best.append(alignment)
            for successor in filter(self._is_new, self._next(alignment)):
                advanced_in_log = (successor.position, successor.unread) != (alignment.position, alignment.unread)
                if advanced_in_log:
                    todo.appendleft(successor)  # depth first along the log: a loop can make endless unrecorded steps
                else:
                    todo.append(successor)
        return self._best_failure(best)

    def _best_failure(self, best: list[Alignment]) -> Conformance:
        if self._product.values.partial:
            raise Undecided(self._product.values.partial)
        expected = dict([option for alignment in best for option in self._expected(alignment)])
        if best[0].first_open < len(self._log):
            return Conformance("departs", self._log[self._first_mismatch(best)], tuple(expected.items()))
        self._confirm(best[0], True)
        return self._answer("unfinished", best[0])._replace(expected=tuple(expected.items()))

    def _answer(self, status: Literal["conforms", "unfinished"], alignment: Alignment) -> Conformance:
        unrecorded = tuple(dict.fromkeys(map(_shown, alignment.unrecorded)))
        return Conformance(status, unrecorded=unrecorded, late=tuple([self._log[n] for n in alignment.late]))

    def _first_mismatch(self, best: list[Alignment]) -> int:
        """A message on the way is to blame if its sender is listened to, or if nothing else is left."""
        waits, last = [alignment.state.parties[0] for alignment in best], best[0]
        heard = [n for n in last.unread if any(p.listens_to(self._log[n].term.args[0]) is not False for p in waits)]
        return min(heard, default=last.position if last.position < len(self._log) else last.first_open)

    def _next(self, alignment: Alignment) -> Iterator[Alignment]:
        position, unread = alignment.position, alignment.unread
        entry = self._log[position] if position < len(self._log) else None
        if entry and self._is_incoming(entry) and (not unread or (self._as_sent and len(unread) < _UNREAD)):
            yield alignment._replace(position=position + 1, unread=(*unread, position))
            return
        if entry and self._as_sent and self._is_incoming(entry):
            self._product.values.partial = f"over {_UNREAD} messages of the log are on their way at once"
        firsts = {self._log[n].term.args[0]: n for n in reversed(unread)}
        for n in firsts.values():
            yield from self._read(alignment._replace(unread=tuple([m for m in unread if m != n])), n)
        for move in self._own_moves(alignment.state):
            assert move.event
            if self._is_unrecorded(move.kind, move.event.term):
                yield from self._take(alignment._replace(unrecorded=(*alignment.unrecorded, move.event.term)), move)
            elif entry and (self._as_sent or not unread):
                yield from self._take(alignment._replace(position=position + 1), move, self._matches(move.event, entry))

    def _is_unrecorded(self, kind: EntryKind, step: Struct) -> bool:
        return kind in self._omits and step.key not in self._recorded

    def _is_incoming(self, entry: Logged) -> bool:
        """A message from `_` to another agent can only be our own."""
        theory = self._machine.theory
        if entry.term.key not in theory.messages:
            return False
        sender, receiver = entry.term.args[:2]
        return sender is not theory.agent and (receiver is theory.agent or not t.is_ground(receiver))

    def _own_moves(self, state: GlobalState) -> list[Move]:
        """Whether the role waits is for the log to say, so it makes no such choice here."""
        replies = state.parties[0].at.replies
        timers = [Move(0, "after", r.guard, Event("after", r.term, None, r.span)) for r in replies if r.kind == "after"]
        acts = [move for move in self._product.network.moves(state, 0) if move.kind in ("send", "action", "sense")]
        return [*acts, *timers]

    def _matches(self, event: Event, entry: Logged) -> Guard:
        env: Env = {}
        unify, resolve = self._context.unify, self._context.resolve
        fits = unify(event.term, resolve(entry.term, {}), env)
        if entry.outcome is None or fits is False:
            return fits
        return event.outcome is not None and both(fits, unify(event.outcome, resolve(entry.outcome, {}), env))

    def _read(self, alignment: Alignment, position: int) -> Iterator[Alignment]:
        party, context = alignment.state.parties[0], self._context
        message = t.plain(context.resolve(self._log[position].term, {}))
        assert isinstance(message, Struct)
        late = late_replies.is_late(party, QueuedMessage(message, late_replies.NO_ID, late_replies.FORGOTTEN_ID))
        if self._product.can(*alignment.given, late):
            yield alignment._replace(given=_with(alignment.given, late), late=(*alignment.late, position))
        for value, domain in self._unmasked(alignment, message):
            assert isinstance(value, Struct)
            event = Event("receive", value)
            taken = any_of([both(offer.guard, context.unify(offer.term, value, {})) for offer in party.at.incoming])
            guard = all_of(
                [domain, taken, self._machine.can_come(party.at, event), self._machine.admits(party.at, event)]
            )
            yield from self._take(alignment, Move(0, "receive", guard, event))

    def _unmasked(self, alignment: Alignment, message: Struct) -> list[tuple[Term, Guard]]:
        """The values that a message can have had."""
        if t.is_ground(message):
            return [(message, True)]
        found = []
        for offer in alignment.state.parties[0].at.incoming:
            picks = self._product.pick(self._context, offer.term, offer.term.name, lambda _: True)
            found += [(pick.value, both(pick.domain, self._context.unify(message, pick.value, {}))) for pick in picks]
        return [case for case in found if case[1] is not False]

    def _take(self, alignment: Alignment, move: Move, fits: Guard = True) -> Iterator[Alignment]:
        guard = all_of([move.guard, move.domain, fits])
        if guard is True or (guard is not False and self._product.can(*alignment.given, guard)):
            state = after(alignment.state, move, self._product.network.follow(alignment.state, move))
            yield alignment._replace(state=state, given=_with(alignment.given, guard), move=move, earlier=alignment)

    def _is_new(self, alignment: Alignment) -> bool:
        region = Region(alignment.state, alignment.given)
        alike = self._seen.setdefault((alignment.position, alignment.unread, region.shape), [])
        if any(old.syntactically_covers(region, self._product) or old.covers(region, self._product) for old in alike):
            return False
        alike.append(region)
        return True

    def _expected(self, alignment: Alignment) -> Iterator[tuple[str, Span | None]]:
        at = alignment.state.parties[0].at
        steps = [(act.guard, act.term, act.span) for act in at.acts if not self._is_unrecorded(act.kind, act.term)]
        offers = [o for o in at.incoming if o.term.key != AFTER or not self._is_unrecorded("after", o.term)]
        steps += [(offer.guard, offer.term, offer.span) for offer in offers]
        yield from [(_shown(term), span) for guard, term, span in steps if self._product.can(*alignment.given, guard)]
        if self._product.can(*alignment.given, at.can_end):
            yield "the end", None

    def _confirm(self, alignment: Alignment, last: Guard) -> None:
        """Replays an alignment on ground values."""
        moves, step = [], alignment
        while step.move and step.earlier:
            moves.append(step.move)
            step = step.earlier
        ground_trace = self._product.ground_trace([(move, True) for move in reversed(moves)], *alignment.given, last)
        events = [move.event for move in ground_trace.moves if move.event]
        if not Replay(self._product.roles[0], ground_trace.inputs[0]).after(events):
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
