"""Checks a query's properties by searching its ground tasks.

A run is reported only after it has been replayed on real values. One is ruled out only if no task has it, and if no
run of any task meets a fault or goes beyond the limits of the grounding.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from planner.explicit.encoding import GroundQuery, ground_query
from planner.explicit.limits import Limits, NotFinite
from planner.model.ast.theory import Property
from planner.model.diagnostics import Undecided
from planner.model.logic.terms import Struct
from planner.model.results import VACUOUS, Finding, Run
from planner.model.step.events import Event
from planner.search import task as tasks
from planner.search.conditions import cases
from planner.search.state_graph import Exhausted
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.deadline import Deadline
from planner.verifier.check import proved_goals
from planner.verifier.replay import Replay, ReplayState
from planner.verifier.safety import Findings
from planner.verifier.trace_notes import blocking, evidence, run_to


def _events(run: tasks.Run) -> list[Event]:
    return [event for transition in run if (event := transition.outcome.label.event)]


def _replayed(problem: Problem, ground: GroundQuery, events: Sequence[Event]) -> list[ReplayState]:
    real, steps = ground.inputs.real, []
    for kind, term, outcome, *_ in events:
        step = real(term)
        assert isinstance(step, Struct)
        steps.append(Event(kind, step, None if outcome is None else real(outcome)))
    return Replay(problem, {name: real(value) for name, value in ground.inputs.values.items()}).after(steps)


def is_exact(problem: Problem, grounds: Sequence[GroundQuery]) -> bool:
    """Whether the tasks surely have just the query's runs. Raises an error in the spec that a run is found to meet."""
    try:
        for ground in grounds:
            if found := ground.reach.find([condition for condition, _ in ground.faults]):
                last = ground.faults[found[1]][1]
                for state in _replayed(problem, ground, _events(found[0]) + ([last] if last else [])):
                    state.raise_errors()
                return False
        return not any(ground.reach.find(ground.beyond) for ground in grounds)
    except (Exhausted, NotFinite):
        return False


def check(problem: Problem, props: Sequence[Property], limits: Limits, deadline: Deadline) -> Findings:
    """Leaves out each property that it cannot decide, and `hides`."""
    grounds = ground_query(problem, limits, deadline)
    if not limits.is_last_resort and not any(ground.repeating for ground in grounds):
        raise NotFinite("it has no loop")
    exact = is_exact(problem, grounds)
    if not limits.is_last_resort and not exact:
        raise NotFinite("it may go beyond the limits")
    found = {}
    for prop in [prop for prop in props if prop.kind != "hides"]:
        runs: list[Run] = []
        searched = 0
        for ground in grounds:
            with suppress(Exhausted, NotFinite, Undecided):
                runs += filter(None, [_run(problem, ground, prop)])
                searched += 1
        if runs or (exact and searched == len(grounds)):
            found[prop] = Finding(min(runs, key=lambda run: len(run.events), default=None))
    if (goals := proved_goals(found)) and _never_ends(grounds):
        found |= dict.fromkeys(goals, VACUOUS)
    sends = tuple([event for ground in grounds for event in _events(ground.task.transitions) if event.kind == "send"])
    return {prop: replace(each, sends=sends) if prop.kind == "finishes" else each for prop, each in found.items()}


def _never_ends(grounds: Sequence[GroundQuery]) -> bool:
    with suppress(Exhausted, Undecided):
        return not any(ground.reach.find(cases(ground.task.ends)) for ground in grounds)
    return False


def _run(problem: Problem, ground: GroundQuery, prop: Property) -> Run | None:
    if prop.kind == "terminates":
        return _endless_run(problem, ground)
    if found := ground.reach.find(ground.targets(prop)):
        for state in _replayed(problem, ground, _events(found[0])):
            if state.settles(prop):
                return evidence(state, prop)
        raise Undecided("a run does not replay")
    return _blocking_run(problem, ground) if prop.kind == "finishes" and problem.plan else None


def _exactly(problem: Problem, ground: GroundQuery, run: tasks.Run) -> ReplayState:
    """For a claim about all that can follow a run, which no replay confirms."""
    if not is_exact(problem, [ground]) or not (states := _replayed(problem, ground, _events(run))):
        raise Undecided("a run does not replay")
    return states[0]


def _endless_run(problem: Problem, ground: GroundQuery) -> Run | None:
    if (lasso := ground.reach.lasso()) is None:
        return None
    stem, cycle = lasso
    if not _events(cycle):
        raise Undecided("the plan goes round without a step")
    return run_to(_exactly(problem, ground, stem + cycle), loop=len(_events(stem)))


def _blocking_run(problem: Problem, ground: GroundQuery) -> Run | None:
    run = ground.reach.trap()
    return None if run is None else blocking(_exactly(problem, ground, run))
