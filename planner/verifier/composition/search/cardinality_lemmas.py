"""Lemmas for BMC about inboxes that have many senders, such as how many messages they hold.

They follow from the formula of the runs, so they change no answer. But without them, the solver needs the pigeonhole
principle to see that twelve receptions leave none of twelve messages, and its proofs of that take exponential time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce

from planner.model.logic.formulas import ZERO, Guard, Sum, all_of, any_of, at_most, both, either, equal, same
from planner.model.logic.terms import subterms
from planner.verifier.composition.product.state import GlobalState
from planner.verifier.composition.product.transitions import Move, Outcome
from planner.verifier.composition.search.state_merging import StateMerger
from planner.verifier.composition.symbolic_product import SymbolicProduct

GuardedMove = tuple[Move, Guard, Outcome]
"""A move, the condition under which it is the one that is made, and what comes of it."""

_ONE = Sum.of(1)
_WORTH_RETIRING = 50
_FEW = 2  # senders to one inbox


class CardinalityLemmas:
    def __init__(self, product: SymbolicProduct, merger: StateMerger) -> None:
        self._product, self._merger = product, merger
        self._indicators: dict[Guard, Sum] = {True: _ONE, False: ZERO}

    def count(self, before: GlobalState, after: GlobalState, made: Sequence[GuardedMove]) -> None:
        for who in self._crowded():
            posts = [(move, guard) for move, guard, outcome in made if outcome.enqueued and move.peer == who]
            sent = any_of([guard for _, guard in posts])
            read = any_of([guard for move, guard, _ in made if move.position is not None and move.party == who])
            if either(sent, read) is not False:
                sent, read = self._merger.certain(sent), self._merger.certain(read)
                old = self._total([sent, *[guard for _, guard in before.inbox(who)]])
                self._product.solver.add(equal(old, self._total([read, *[guard for _, guard in after.inbox(who)]])))
            for sender in dict.fromkeys([move.party for move, _ in posts]):
                self._bound([guard for _, guard in after.queues[sender, who]])

    def add_pending_lemma(self, state: GlobalState, made: Sequence[GuardedMove]) -> None:
        """Tries the lemma that each sender to a crowded inbox has ended or is still being dealt with.

        Its message is then in the queue, or it is named in the reader's continuations, or an answer is on its way. That
        is easy to prove step by step, and hard at the end.
        """
        for who in {move.party for move, _, _ in made}.intersection(self._crowded()):
            peers = [peer for peer, receiver in state.queues if receiver == who]
            self._merger.is_invariant(
                all_of([either(state.parties[p].over, self._is_pending(state, who, p)) for p in peers])
            )

    def _is_pending(self, state: GlobalState, reader: int, peer: int) -> Guard:
        party, name = state.parties[reader], state.parties[peer].name
        messages = [guard for channel in ((peer, reader), (reader, peer)) for _, guard in state.queues.get(channel, ())]
        in_continuations = [
            both(guard, party.machine.context.unify(part, name, {}))
            for goal, guard in party.point.threads.items()
            for part in subterms(goal)
            if self._product.network.is_party(part)
        ]
        return any_of([*messages, *in_continuations])

    def retire(self, state: GlobalState) -> None:
        """Once the inboxes are empty the counts have done their work, and would only slow the solver down."""
        if len(self._indicators) > _WORTH_RETIRING and not any(list(state.inbox(who)) for who in self._crowded()):
            self._indicators = {True: _ONE, False: ZERO}
            self._product.renew_solver()

    def _crowded(self) -> list[int]:
        senders = Counter(receiver for _, receiver in self._product.findings.channels)
        return sorted([who for who, number in senders.items() if number > _FEW])

    def _bound(self, messages: list[Guard]) -> None:
        """Most often a channel holds one message, or at most one, whichever way its sender has gone."""
        length = self._total(messages)
        self._merger.is_invariant(at_most(length, _ONE))
        self._merger.is_invariant(at_most(_ONE, length))

    def _total(self, guards: Iterable[Guard]) -> Sum:
        return reduce(Sum.plus, [self._indicator(self._merger.named(guard)) for guard in guards], ZERO)

    def _indicator(self, guard: Guard) -> Sum:
        if guard not in self._indicators:
            number = self._indicators[guard] = Sum.of(self._product.values.symbol("int"))
            is_one = same(guard, at_most(_ONE, number))
            self._product.solver.add(all_of([at_most(ZERO, number), at_most(number, _ONE), is_one]))
        return self._indicators[guard]
