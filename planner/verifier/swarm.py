"""Swarm testing (Groce et al.): random runs on real values, each with only some kinds of event and of value.

A run that leaves most kinds out repeats the others, and so passes a limit that takes too many facts for bounded model
checking. What it finds is a real run, cut down by delta debugging. It proves nothing. The seeds are fixed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from random import Random

from planner.model.ast.theory import Property
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic.terms import Term
from planner.model.results import Finding
from planner.model.semantics.unification import EvaluationError, Matcher
from planner.model.step.events import Event
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from planner.verifier.random_values import RandomValues, replies
from planner.verifier.replay import Replay, ReplayState
from planner.verifier.safety import Findings
from planner.verifier.trace_notes import evidence

_RUNS, _STEPS = 32, 36


def search(problem: Problem, props: Sequence[Property], budget: Budget) -> Findings:
    found: Findings = {}
    for seed in range(_RUNS):
        with suppress(Undecided, DylogError, EvaluationError):  # an untyped value may be of a kind that cannot be used
            for state in _Walk(problem, Random(seed)).states():
                for prop in [prop for prop in props if prop not in found and state.settles(prop)]:
                    found[prop] = Finding(evidence(_shortened(state, prop), prop))
        if len(found) == len(props) or budget.left <= 0:
            break
    return found


class _Walk:
    def __init__(self, problem: Problem, random: Random) -> None:
        self.problem, self.random = problem, random
        self._weights: dict[str, int] = {}  # of each kind of event
        self._values = RandomValues(random)

    def states(self) -> Iterator[ReplayState]:
        theory, inputs = self.problem.theory, dict[str, Term]()
        for name, declared in theory.inputs.items():
            inputs[name] = self._values.value(name, Matcher(theory, inputs, None).resolve_type(declared.type, {}))
        state: ReplayState | None = Replay(self.problem, inputs).after([])[0]
        for _ in range(_STEPS):
            if state is None:
                return
            yield state
            following = [later for event in self._events(state) for later in state.step(event)]
            going_on = [later for later in following if not later.ends or later.at.order != ["end"]] or following
            state = self.random.choices(going_on, list(map(self._weight, going_on)))[0] if going_on else None

    def _weight(self, state: ReplayState) -> int:
        assert state.event
        return self._weights.setdefault(state.event.term.name, self.random.choice((1, 4, 16)))

    def _events(self, state: ReplayState) -> Iterator[Event]:
        context = state.machine.context
        offers = replies(context, state.at)
        offers += [Event(act.kind, act.term, outcome) for act in state.at.acts for outcome in act.outcomes or [None]]
        return (self._values.instance(context, offer) for offer in offers)


def _shortened(state: ReplayState, prop: Property) -> ReplayState:
    """Leaves out stretches of up to four events, for as long as the rest is a run that settles the property."""
    start = 0
    while start < len(events := [event.bare() for event in state.events]):
        shorter = (
            end
            for length in range(1, 5)
            for end in state.replay.after(events[:start] + events[start + length :])
            if end.settles(prop)
        )
        if better := next(shorter, None):
            state = better
        else:
            start += 1
    return state
