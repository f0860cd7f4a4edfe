"""The local transitions of each party, worked out once for all the global states that share them.

What a party can do depends only on its *view*: its own state, the messages that it could read next, and the length of
its bounded channels. The symbols for a value that it senses or gets from outside belong to the view too, so every order
of the same moves has the same symbols. No path has one twice, since a view also counts the party's earlier such moves.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, any_of, both, unless
from planner.model.semantics.unification import EvaluationError
from planner.verifier.composition import properties
from planner.verifier.composition.product.state import EXPIRED, GlobalState, Party
from planner.verifier.composition.product.transitions import Move, Outcome, need_not_come
from planner.verifier.composition.properties import Check, Hits
from planner.verifier.composition.symbolic_product import SymbolicProduct


@dataclass(eq=False, slots=True)
class Step:
    """A move of a view. If it `picks`, it brings new symbols. It is visible if some parties are `watched` with it."""

    move: Move
    guard: Guard
    picks: bool
    watched: frozenset[int]
    outcome: Outcome | None = None
    is_harmless: bool = False  # it hits none of the open checks that the view alone settles


class View(NamedTuple):
    steps: list[Step]
    has_to_move: Guard
    watched: frozenset[int]
    receivers: frozenset[int | None]
    needs: dict[Hashable, frozenset[int]]  # by which parties may still send


class LocalTransitions:
    def __init__(self, product: SymbolicProduct, observed: Callable[[Move], bool] | None) -> None:
        self._product, self._network, self._observed = product, product.network, observed
        self._views: dict[Hashable, View] = {}
        self._settled = 0

    def views(self, state: GlobalState, picked: tuple[int, ...]) -> list[View]:
        if len(charts := self._product.findings.charts) > self._settled:
            self._settled = len(charts)
            if self._product.monitor.retire(charts):
                self._views.clear()  # fewer moves are visible from now on
        parties, kinds, known = state.parties, state.kinds, self._views
        keys: list[tuple[Hashable, ...]] = list(zip(parties, picked, strict=True))
        for channel, queue in state.queues.items():
            (sender, receiver), kind = channel, kinds.get(channel)
            if (reader := parties[receiver]).waiting is not False:
                sees_all = kind.unordered if kind else reader.is_eager and reader.recorded(EXPIRED)
                keys[receiver] += sender, queue if sees_all else queue[0]
            if kind and kind.is_full(len(queue)):
                keys[sender] += channel, len(queue)
        return [known.get(key) or known.setdefault(key, self._view(state, who)) for who, key in enumerate(keys)]

    def _view(self, state: GlobalState, who: int) -> View:
        moves = self._network.moves(state, who)
        steps = [Step(move, both(move.guard, move.domain), _picks(move), self._watched(state, move)) for move in moves]
        return View(
            steps,
            any_of([unless(move.guard, need_not_come(state, move)) for move in moves]),
            frozenset[int]().union(*[step.watched for step in steps]),
            frozenset([move.peer for move in moves if move.kind == "send"]),
            {},
        )

    def _watched(self, state: GlobalState, move: Move) -> frozenset[int]:
        def following() -> Party | None:
            with suppress(DylogError, EvaluationError, Undecided):  # it may be a move that no values have
                return self._network.follow(state, move).party
            return None

        if self._observed and self._observed(move):
            return frozenset(range(len(state.parties)))
        return self._product.monitor.watched_with(state.parties[move.party], move, following)

    def needs(self, state: GlobalState, views: list[View]) -> tuple[frozenset[int], ...]:
        """For each party, those that a stubborn set must have with it."""
        topology = self._product.topology
        senders = tuple(map(topology.may_send, state.parties))
        for who, view in enumerate(views):
            if senders not in view.needs:
                view.needs[senders] = view.watched.union(topology.awaits(state, who))
        return tuple([view.needs[senders] for view in views])

    def follow(self, state: GlobalState, step: Step) -> Outcome:
        """For a move that some run can make."""
        if step.outcome is None:
            step.outcome = self._product.follow(state, step.move)
        return self._network.follow(state, step.move) if self._network.numbers(step.move) else step.outcome

    def hits(self, state: GlobalState, step: Step, outcome: Outcome) -> list[tuple[Check, Guard]]:
        """The open checks that the move may hit. For most moves the view alone settles that."""
        move, monitor, hits = step.move, self._product.monitor, list[tuple[Check, Guard]]()
        is_local = not (outcome.party.over or (outcome.enqueued and state.parties[move.peer or 0].over))
        if not (is_local and step.is_harmless):
            hits = self._open(properties.of_fit(monitor, state, move, outcome))
        elif not step.watched:
            return hits
        written = self._open(properties.of_written(monitor, state, move, outcome))
        step.is_harmless |= is_local and not hits and bool(step.watched or not written)
        return hits + written

    def _open(self, hits: Hits) -> list[tuple[Check, Guard]]:
        return [hit for hit in hits if hit[1] is not False and self._product.findings.is_open(hit[0])]


def _picks(move: Move) -> bool:
    is_from_outside = move.kind == "sense" or (move.kind == "receive" and move.peer is None)
    if not (is_from_outside and move.event):
        return False
    value = move.event.term if move.event.outcome is None else move.event.outcome
    return move.domain is not True or bool(t.flags_of(value) & t.SYMBOLIC)
