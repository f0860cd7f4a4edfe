"""Could the agent have kept a property by doing something else? A depth-first AND-OR search on real values.

The agent picks an option, and each outcome of it must be safe. The search has a horizon, a limit on its steps, and
only a few values for each reply. So a yes is evidence and no proof, and only a counterexample's mark rests on it.
The limits are counts, so one spec always gets one mark.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from random import Random
from typing import Generic, NamedTuple, Protocol, TypeVar

from planner.model.diagnostics import DylogError, Undecided
from planner.model.semantics.context import Context
from planner.model.semantics.unification import EvaluationError
from planner.model.step.events import Event
from planner.verifier.random_values import RandomValues

S = TypeVar("S")
Option = Iterable[S | bool]
"""The states that one option may lead to. A truth value stands for one that is safe, or lost, for good."""
FAILURES = (DylogError, EvaluationError, Undecided, RecursionError)

_TO_AN_END = 40
_SLACK = (5, 1)  # steps past where the run failed; a search that is too wide is tried again with fewer
_TRIES = 4  # full searches that one counterexample may cost
_OWN_VALUES = 2


class Game(Protocol[S]):
    def key(self, state: S) -> Hashable: ...
    def options(self, state: S) -> Iterator[Option[S]]: ...


class Aim(NamedTuple):
    """Whether a run is safe that comes to the horizon, and one that comes back to a state."""

    at_horizon: bool
    on_cycle: bool


SAFETY, GOAL, TERMINATION = Aim(True, True), Aim(False, True), Aim(False, False)


class Lookahead(Generic[S]):
    def __init__(self, aim: Aim, steps: int) -> None:
        """One search may take so many `steps`."""
        self._aim, self._steps, self._left, self._floor = aim, steps, _TRIES * steps, 0

    def keeps(self, game: Game[S], option: Option[S], ahead: int) -> bool:
        """`ahead` is how many more steps the counterexample took from there."""
        outcomes: list[S | bool] = []
        for horizon in [ahead + slack for slack in _SLACK] if self._aim.at_horizon else [_TO_AN_END]:
            self._floor = max(self._left - self._steps, 0)
            try:
                outcomes = outcomes or list(option)
                return self._all_safe(game, outcomes, horizon, {})
            except FAILURES:  # a switched test may leave a variable unbound
                continue
        return False

    @property
    def is_spent(self) -> bool:
        return self._left <= 0

    def _all_safe(self, game: Game[S], option: Option[S], horizon: int, known: dict[Hashable, bool]) -> bool:
        is_safe = False
        for state in option:
            self._left -= 1
            if self._left < self._floor:
                raise Undecided("the search is too large")
            if not (is_safe := state if isinstance(state, bool) else self._is_safe(game, state, horizon - 1, known)):
                break
        return is_safe

    def _is_safe(self, game: Game[S], state: S, horizon: int, known: dict[Hashable, bool]) -> bool:
        if horizon <= 0:
            return self._aim.at_horizon
        if (key := game.key(state)) not in known:
            known[key] = self._aim.on_cycle
            known[key] = any(self._all_safe(game, option, horizon, known) for option in game.options(state))
        return known[key]


class Samples:
    """What the other side is taken to pick: the values that it had in the counterexample, and one more."""

    def __init__(self, events: Sequence[Event]) -> None:
        self._values = RandomValues(Random(0))
        self._own = list(dict.fromkeys([event.bare() for event in reversed(events)]))
        self._drawn: dict[Event, Event] = {}

    def of(self, context: Context, offer: Event) -> list[Event]:
        if (pattern := offer.bare()) not in self._drawn:
            self._drawn[pattern] = self._values.instance(context, pattern)
        alike = [own for own in self._own if (own.kind, own.term.key) == (offer.kind, offer.term.key)]
        if offer.outcome is None:
            fitting = [own for own in alike if context.unify(pattern.term, own.term, {})]
        else:
            fitting = [own for own in alike if own.outcome and context.unify(offer.outcome, own.outcome, {})]
        return list(dict.fromkeys([*fitting[:_OWN_VALUES], self._drawn[pattern]]))
