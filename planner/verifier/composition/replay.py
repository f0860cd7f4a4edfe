"""Running what a search found through the step function, with real values. Only what survives is shown."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard
from planner.model.logic.terms import Term
from planner.model.results import Entry, SequenceChart
from planner.model.semantics.context import Context
from planner.symbolic.cfa.builder import Problem
from planner.verifier.composition import properties, trace_notes
from planner.verifier.composition.product.state import GlobalState
from planner.verifier.composition.product.transitions import Move, Network, Outcome, Pick, after
from planner.verifier.composition.properties import Check
from planner.verifier.replay import Replay
from planner.verifier.trace_notes import Note

_MAX_ALTERNATIVES = 32


class Script(NamedTuple):
    inputs: list[dict[str, Term]]
    moves: list[Move]


class Scene(NamedTuple):
    """A real world, and the moves that led to it, each with the world before it."""

    world: GlobalState
    past: tuple[tuple[GlobalState, Move, Outcome], ...] = ()


class Rehearsal:
    def __init__(self, roles: Sequence[Problem], inputs: list[dict[str, Term]]) -> None:
        self.replays = [Replay(role, given) for role, given in zip(roles, inputs, strict=True)]
        self.network = Network([each.machine for each in self.replays], [role.plan for role in roles], self._pick)
        self._wanted: Term | None = None

    def _pick(self, context: Context, pattern: Term, _: str, wanted: Callable[[Term], Guard]) -> list[Pick]:
        value = self._wanted
        if value is None:
            return [Pick(pattern)]
        return [Pick(value)] if context.unify(pattern, value, {}) and wanted(value) else []

    def scenes(self, moves: list[Move]) -> list[Scene]:
        """Where the moves lead, if they are a run. Equal acts may differ in origin, so there can be several."""
        scenes = [Scene(self.network.start()[0])]
        for move in moves:
            scenes = [later for scene in scenes for later in self._step(scene, move)][:_MAX_ALTERNATIVES]
        return scenes

    def _step(self, scene: Scene, wanted: Move) -> Iterator[Scene]:
        event = wanted.event
        self._wanted = event and (event.term if event.outcome is None else event.outcome)
        for move in self.network.moves(scene.world, wanted.party):
            if _gist(move) == _gist(wanted):
                outcome = self.network.follow(scene.world, move)
                yield Scene(after(scene.world, move, outcome), (*scene.past, (scene.world, move, outcome)))

    def can_move(self, world: GlobalState) -> bool:
        """It asks every party, and so raises any error that one of them has run into."""
        self._wanted = None
        return any([self.network.moves(world, who) for who in range(len(world.parties))])  # noqa: C419

    def chart(self, scene: Scene, notes: list[Note], loop: int | None = None) -> SequenceChart:
        names = [str(name) for name in self.network.names]
        entries = [Entry(names[move.party], move.deed, outcome.event) for _, move, outcome in scene.past]
        told = [(n, outcome.event) for n, (_, move, outcome) in enumerate(scene.past) if move.position is None]
        events = [(n, event) for n, event in told if event]
        inputs = {
            f"{key} of {name}": value
            for name, each in zip(names, self.replays, strict=True)
            for key, value in each.inputs.items()
        }
        again = None if loop is None else sum(n < loop for n, _ in events)
        sequence = tuple([event for _, event in events])
        return SequenceChart(sequence, inputs, tuple(notes), again, parties=tuple(names), entries=tuple(entries))


def _gist(move: Move) -> object:
    event = move.event
    return move.deed, move.peer, event and (t.plain(event.term), event.outcome)


def replay(roles: Sequence[Problem], script: Script, check: Check) -> SequenceChart | None:
    """The run, if it is one and its end hits the check."""
    rehearsal = Rehearsal(roles, script.inputs)
    for scene in rehearsal.scenes(script.moves):
        world, last = scene.world, scene.past[-1] if scene.past else None
        if (check, True) in (properties.on_move(*last) if last else properties.at_start(world, ())):
            return rehearsal.chart(scene, trace_notes.of_move(rehearsal.replays, check, world, last))
        if not rehearsal.can_move(world) and (check, True) in properties.at_rest(world):
            return rehearsal.chart(scene, trace_notes.of_rest(check, world))
    return None
