"""Symbolic bounded model checking (BMC) of a composition: all its runs at once, as one state whose parts have guards.

An explicit search meets a state for each set of bidders who have replied. Here the choice among moves is left to the
solver and their outcomes are merged, so the work grows with the length of a run. Partial-order reduction applies as
well: a party that awaits nobody moves alone.

The unrolling stops only when no run has a further move, so a search that ends has covered every run, and shows that all
are finite. Where a run can go on for ever, it runs out of time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from planner.model.ast.channels import RELIABLE
from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import Guard, all_of, any_of, both, either, negate, unless
from planner.model.logic.terms import Struct
from planner.verifier.composition import properties
from planner.verifier.composition.product.state import Channel, GlobalState, Party, Queue, QueuedMessage
from planner.verifier.composition.product.transitions import Move, need_not_come
from planner.verifier.composition.search.cardinality_lemmas import CardinalityLemmas, GuardedMove
from planner.verifier.composition.search.state_merging import StateMerger
from planner.verifier.composition.symbolic_product import SymbolicProduct

_MODELS = 3
_LAST_STEPS = 60


def can_unroll(product: SymbolicProduct) -> bool:
    """Merged queues have no length and no choice of what comes next, and a party that moves alone hides orders."""
    is_plain = all(kind._replace(selective=False) == RELIABLE for kind in product.network.kinds.values())
    return is_plain and not product.monitor.sees_moves


class SymbolicBmc:
    def __init__(self, product: SymbolicProduct) -> None:
        self.product, self.network = product, product.network
        self.state, faults = product.start()
        self.most_sent = Counter[Channel]()  # a run makes at most one move in a step
        self._history: list[tuple[Move, Guard]] = []
        self._until: Callable[[], bool] = bool
        self._steps_left = _LAST_STEPS
        self._merger = StateMerger(product)
        self._lemmas = CardinalityLemmas(product, self._merger)
        product.assume(product.domain)
        product.renew_solver()
        product.check_hits(properties.at_start(product.monitor, self.state, faults), [], list)

    def run(self, until: Callable[[], bool] = bool) -> None:
        """Soon after `until` holds, it gives up."""
        self._until = until
        everyone = range(len(self.state.parties))
        while sum(map(self._run_alone, everyone)) or self._step([m for who in everyone for m in self._moves(who)]):
            pass
        if self.product.solver.check() is None:  # then anything would hold
            raise Undecided("the formula of all runs has no model")
        self.product.check_hits(properties.at_rest(self.product.monitor, self.state), [], self._history.copy)

    def _run_alone(self, who: int) -> bool:
        """A party decides wherever it can before it reads on anywhere, which keeps its runs abreast."""
        began = len(self._history)
        while self._step(self._moves(who, self.state.parties[who].deciding)) or self._step(
            self._independent_moves(who)
        ):
            pass
        return len(self._history) > began

    def _independent_moves(self, who: int) -> list[Move]:
        return self._moves(who, negate(any_of(self.product.topology.awaits(self.state, who).values())))

    def _moves(self, who: int, allowed: Guard = True) -> list[Move]:
        moves = [] if allowed is False else self.network.moves(self.state, who)
        return [move._replace(guard=both(allowed, move.guard)) for move in moves]

    def _step(self, moves: list[Move]) -> bool:
        """Wherever some of the moves can be made, one is. False if that is nowhere."""
        self.product.budget.check()
        self._steps_left -= self._until()
        if self._steps_left < 0:
            raise Undecided("the search was stopped")
        moves = self._possible(moves)
        if not moves:
            return False
        if any(need_not_come(self.state, move) is not False for move in moves):
            raise Undecided("a run may end although a move can be made")
        self.product.budget.count("merged steps")
        serial, before = Struct("at", (len(self._history),)), self.state
        chosen = self._choose(moves, self._merger.certain(any_of([move.guard for move in moves])))
        self._history += zip(moves, chosen, strict=True)
        made = [(m, guard, self.product.follow(before, m, serial)) for m, guard in zip(moves, chosen, strict=True)]
        hits: dict[properties.Check, Guard] = {}
        for move, guard, outcome in made:
            for check, hit in properties.on_move(self.product.monitor, before, move, outcome):
                hits[check] = either(hits.get(check, False), both(guard, hit))
        self.product.check_hits(iter(hits.items()), [], self._history.copy)
        parties = [self._party(who, made) for who in range(len(before.parties))]
        state = GlobalState(tuple(parties), self._queues(made), before.kinds)
        self._lemmas.count(before, state, made)
        self.state = self._without_read(before, state)
        self._lemmas.add_pending_lemma(self.state, made)
        self._lemmas.retire(self.state)
        return True

    def _possible(self, moves: list[Move]) -> list[Move]:
        """Some run makes one of these. To ask about each of many costs more than to keep a few that no run makes."""
        kinds = {move.kind: any_of([other.guard for other in moves if other.kind == move.kind]) for move in moves}
        kept = []
        for kind, guard in zip(kinds, self._merger.possible(list(kinds.values())), strict=True):
            alike = [move for move in moves if move.kind == kind and guard is not False]
            guards = [guard] if len(alike) == 1 else self._merger.possible([m.guard for m in alike], _MODELS)
            kept += [move._replace(guard=g) for move, g in zip(alike, guards, strict=True) if g is not False]
        return kept

    def _choose(self, moves: list[Move], enabled: Guard) -> list[Guard]:
        """For each move, whether it is the one that is made."""
        if len(moves) == 1:
            self._merger.imply(enabled, moves[0].domain)
            return [enabled]
        chosen: list[Guard] = []
        earlier: Guard = False
        for move in moves:
            chosen.append(flag := self.product.values.symbol("bool"))
            self._merger.imply(flag, all_of([move.guard, move.domain, negate(earlier)]))
            earlier = self._merger.named(either(earlier, flag))
        self._merger.imply(enabled, earlier)
        return chosen

    def _party(self, who: int, made: Sequence[GuardedMove]) -> Party:
        cases = [(guard, outcome.party) for move, guard, outcome in made if move.party == who]
        return self._merger.party(self.state.parties[who], cases) if cases else self.state.parties[who]

    def _queues(self, made: Sequence[GuardedMove]) -> dict[Channel, Queue]:
        queues = {channel: list(queue) for channel, queue in self.state.queues.items()}
        enqueued: dict[tuple[Channel, QueuedMessage], Guard] = {}
        for move, guard, outcome in made:
            if move.peer is not None and move.position is not None:
                queued, present = queues[move.peer, move.party][move.position]
                queues[move.peer, move.party][move.position] = queued, self._merger.named(unless(present, guard))
            elif move.peer is not None and outcome.enqueued:
                key = (move.party, move.peer), outcome.enqueued
                enqueued[key] = either(enqueued.get(key, False), guard)
        self.most_sent.update({channel for channel, _ in enqueued})
        for (channel, queued), guard in enqueued.items():
            queues.setdefault(channel, []).append((queued, self._merger.named(guard)))
        return {channel: tuple(queue) for channel, queue in queues.items()}

    def _without_read(self, before: GlobalState, state: GlobalState) -> GlobalState:
        """Drops the messages that every run has read."""
        old = {guard for queue in before.queues.values() for _, guard in queue}
        touched = [
            g for channel, queue in state.queues.items() for _, g in queue[: len(before.queues.get(channel, ()))]
        ]
        touched = [guard for guard in touched if guard not in old]
        left = dict(zip(touched, self._merger.possible(touched, _MODELS), strict=True))
        return state._replace(
            queues={
                channel: tuple([(queued, guard) for queued, guard in queue if left.get(guard, guard) is not False])
                for channel, queue in state.queues.items()
            }
        )
