"""Replay of a run of several roles through the step function, on ground values. No other run is shown to a user."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from planner.model.ast.theory import Property
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard
from planner.model.logic.terms import Term
from planner.model.results import Entry, Explanation, SequenceChart
from planner.model.semantics.context import Context
from planner.model.step.machine import Machine
from planner.model.step.messages import has_instance
from planner.symbolic.cfa.builder import Problem
from planner.verifier.composition import properties, trace_notes
from planner.verifier.composition.monitor import Monitor
from planner.verifier.composition.product.data_flow import DataFlow
from planner.verifier.composition.product.state import GlobalState
from planner.verifier.composition.product.transitions import (
    ExternalValue,
    Mode,
    Move,
    Network,
    Outcome,
    after,
    message_read,
    need_not_come,
)
from planner.verifier.composition.properties import Check
from planner.verifier.replay import Replay
from planner.verifier.trace_notes import Note

_MAX_ALTERNATIVES = 32


class GroundTrace(NamedTuple):
    inputs: list[dict[str, Term]]
    moves: list[Move]


class GroundRun(NamedTuple):
    """A ground state, and the moves that led to it, each with the state before it."""

    state: GlobalState
    past: tuple[tuple[GlobalState, Move, Outcome], ...] = ()


class ProductReplay:
    def __init__(self, roles: Sequence[Problem], inputs: list[dict[str, Term]], mode: Mode) -> None:
        flow = DataFlow(roles, mode.system)
        self.replays = [
            Replay(role, given, Machine(role.theory, role.query, given, needs=needs))
            for role, given, needs in zip(roles, inputs, flow.histories(), strict=True)
        ]
        self.network = Network(roles, [each.machine for each in self.replays], flow, self._pick, mode)
        self.monitor = Monitor(self.network, mode)
        self._common_inputs = mode.system.common_inputs if mode.system else frozenset()
        self._wanted: Term | None = None

    def _pick(self, context: Context, pattern: Term, _: str, wanted: Callable[[Term], Guard]) -> list[ExternalValue]:
        value = self._wanted
        if value is None:
            return [ExternalValue(pattern, has_instance(context, pattern))]
        return [ExternalValue(value)] if context.unify(pattern, value, {}) and wanted(value) else []

    def runs(self, moves: list[Move]) -> list[GroundRun]:
        """Where the moves lead, if they are a run. Equal acts may differ in origin, so there can be several."""
        runs = [GroundRun(self.network.start()[0])]
        for move in moves:
            later = {(r.state.parties, *r.state.queues.items()): r for run in runs for r in self._step(run, move)}
            runs = list(later.values())[:_MAX_ALTERNATIVES]
        return runs

    def _step(self, run: GroundRun, wanted: Move) -> Iterator[GroundRun]:
        event = wanted.event
        value = event and (event.term if event.outcome is None else event.outcome)
        for move in self.moves(run.state, wanted.party, value):
            if _observable(move) == _observable(wanted):
                outcome = self.network.follow(run.state, move)
                yield GroundRun(after(run.state, move, outcome), (*run.past, (run.state, move, outcome)))

    def moves(self, state: GlobalState, who: int, wanted: Term | None = None) -> list[Move]:
        """What comes from outside has the `wanted` value or, with none, is a pattern."""
        self._wanted = wanted
        return self.network.moves(state, who)

    def can_move(self, state: GlobalState) -> bool:
        """Whether some move has to come. It asks every party, and so raises any error that one of them has run into."""
        moves = [move for who in range(len(state.parties)) for move in self.moves(state, who)]
        return not all(need_not_come(state, move) for move in moves)

    def chart(self, run: GroundRun, notes: list[Note], loop: int | None = None, check: Check = None) -> SequenceChart:
        names = [str(name) for name in self.network.names]
        entries = [entry for past in run.past for entry in _entries(names[past[1].party], *past)]
        told = [(n, outcome.event) for n, (_, move, outcome) in enumerate(run.past) if move.position is None]
        events = [(n, event) for n, event in told if event]
        inputs = {
            key if key in self._common_inputs else f"{key} of {name}": value
            for name, each in zip(names, self.replays, strict=True)
            for key, value in each.inputs.items()
        }
        again = None if loop is None else sum(n < loop for n, _ in events)
        sequence = tuple([event for _, event in events])
        chart = SequenceChart(sequence, inputs, tuple(notes), again, parties=tuple(names), entries=tuple(entries))

        def explain() -> Explanation | None:
            from planner.verifier.composition.localization import explained

            return explained(self, chart, run.past, run.state, check, loop)

        return chart if isinstance(check, Property) and check.kind == "sometimes" else replace(chart, explain=explain)

    def witness(self, moves: list[Move], check: Check) -> SequenceChart | None:
        """The run, if it is one and its end hits the check."""
        monitor = self.monitor
        for run in self.runs(moves):
            state, last = run.state, run.past[-1] if run.past else None
            if (check, True) in (
                properties.on_move(monitor, *last) if last else properties.at_start(monitor, state, ())
            ):
                return self.chart(run, trace_notes.of_move(monitor, self.replays, check, state, last), check=check)
            if not self.can_move(state) and (check, True) in properties.at_rest(monitor, state):
                return self.chart(run, trace_notes.of_rest(monitor, check, state), check=check)
        return None


def _entries(name: str, state: GlobalState, move: Move, outcome: Outcome) -> Iterator[Entry]:
    if move.position is not None and message_read(state, move).is_copy:
        yield Entry(name, "repeat", outcome.event)
    yield Entry(name, move.kind, outcome.event)
    if move.mishap == "lost":
        yield Entry(name, "lose", outcome.event)


def _observable(move: Move) -> object:
    event = move.event
    return move.kind, move.peer, move.mishap, event and (t.plain(event.term), event.outcome)
