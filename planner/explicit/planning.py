"""Plans for a query's ground tasks: exactly where the states are few, and by heuristic search where they are many.

What it proposes is for the verifier to check. That a task is lost is a proof only if the task is exact.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from planner.explicit.encoding import GroundQuery, ground_query
from planner.explicit.limits import Limits, NotFinite
from planner.explicit.plan_writing import write_plan
from planner.explicit.verifying import is_exact
from planner.model.ast.theory import Property, Query
from planner.model.plans.graph import Plan, PlanGraph
from planner.model.results import Planning, Report
from planner.prover.candidates import why_rejected
from planner.prover.prove import LOST
from planner.search.attractor import Attractor
from planner.search.conditions import all_of, cases, holds
from planner.search.controller import Controller, merged
from planner.search.pruning import avoiding
from planner.search.relaxation import Relaxation
from planner.search.state_graph import Effort, Exhausted
from planner.search.state_space import StateSpace
from planner.search.strong_cyclic import strong_cyclic, terminating
from planner.search.task import Task
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.hides_safety_part import spell_out
from planner.symbolic.solver.deadline import Deadline

_HEURISTIC_EFFORT = 50  # times that of a breadth-first search
_FEW_FACTS = 10
_SAMPLE = 5000  # the effort of the look for a choice
_READABLE = 200  # nodes: past that, a plan that is much smaller is worth a few more steps


def propose(problem: Problem, limits: Limits, deadline: Deadline, verify: Callable[[PlanGraph], Report]) -> Planning:
    theory, query = problem.theory, problem.query
    spelt = replace(problem, query=spell_out(theory, query)[0])
    grounds = ground_query(spelt, limits, deadline)
    if not limits.is_last_resort and not any(map(_is_hard_to_regress, grounds)):
        raise NotFinite("the symbolic planner writes a better plan")
    exact = is_exact(spelt, grounds)
    if not limits.is_last_resort and not exact and any(ground.beyond for ground in grounds):
        raise NotFinite("it may go beyond the limits")
    try:
        with deadline.timing("searching for a plan"):
            games = [Game(spelt.query, ground) for ground in grounds]
    except Exhausted:
        return Planning(query.name, "unknown", reason="the search for a plan met too many states")
    if reason := _why_impossible(games):
        return Planning(query.name, "none" if exact else "unknown", reason=reason)
    plan = write_plan(theory, [(game.ground.inputs, game.controller or []) for game in games])
    deadline.count("plans tried")
    report = verify(plan)
    if not report.holds:
        failed = next(verdict for verdict in report.properties if not verdict)
        return Planning(query.name, "unknown", reason=why_rejected(failed))
    return Planning(query.name, "found", Plan(theory, query, plan), report)


def _is_hard_to_regress(ground: GroundQuery) -> bool:
    """Whether the agent has to choose in a loop that changes many facts, as far as the first states show."""
    if ground.facts_changed_in_loops <= _FEW_FACTS:
        return False
    space, repeating = StateSpace(ground.task, Effort(_SAMPLE)), ground.repeating
    looping = (state for state in space.parents if state & repeating)
    chooses = any(len({operator.label for operator in ground.task.applicable(state)}) > 1 for state in looping)
    return chooses or not any(state & repeating for state in space.edges)


def _why_impossible(games: list[Game]) -> str | None:
    if any(game.controller is None for game in games):
        return LOST
    for prop in games[0].wishes:
        if all(game.cannot_show(prop) for game in games):
            return f"no plan that keeps the other properties has {prop.title}"
    return None


def _size(controller: Controller) -> int:
    return len(merged([controller])[0])


class Game:
    """A task in which the agent may neither risk a property nor end short of a goal."""

    def __init__(self, query: Query, ground: GroundQuery) -> None:
        self.ground = ground
        self.attractor: Attractor | None = None
        kinds = {prop: prop.kind for prop in query.properties}
        self.wishes = {prop: ground.truth[prop] for prop, kind in kinds.items() if kind == "sometimes"}
        goals = [ground.truth[prop] for prop, kind in kinds.items() if kind == "goal"]
        broken = [bad for prop, kind in kinds.items() if kind in ("always", "never") for bad in ground.targets(prop)]
        operators = [
            operator if operator.outcomes else operator._replace(condition=all_of([operator.condition, *goals]))
            for operator in ground.task.operators
        ]
        initial = ground.task.initial
        starts_broken = any(holds(bad, initial) for bad in broken)
        bad_cases = [case for bad in broken for case in cases(bad)]
        self.task = avoiding(Task(initial, [] if starts_broken else operators), bad_cases)
        self.controller = self._solve("terminates" in kinds.values())

    def _solve(self, strong: bool) -> Controller | None:
        """None if the game is lost."""
        task, reach = self.task, self.ground.reach
        if Relaxation(task, task.ends).plan(task.initial) is None:
            return None
        effort, wishes, exact = reach.effort(), list(self.wishes.values()), None
        if (space := StateSpace(task, effort)).is_complete:
            self.attractor = Attractor(space, strong, self.ground.acyclic)
            exact = self.attractor.controller(wishes) if self.attractor.is_won else None
            if exact is None or _size(exact) <= _READABLE:
                return exact
        more = Effort(_HEURISTIC_EFFORT * effort.limit, effort.check)
        search = partial(
            terminating if strong else strong_cyclic, task, self.ground.acyclic, wishes, lambda: reach.mutexes, more
        )
        if exact is None:
            return search()
        with suppress(Exhausted):
            if (other := search()) and 2 * _size(other) < _size(exact):
                return other
        return exact

    def cannot_show(self, prop: Property) -> bool:
        """Whether it is sure that no plan has this `sometimes`."""
        if self.attractor:
            return not self.attractor.can_show(self.wishes[prop])
        return Relaxation(self.task, self.wishes[prop]).plan(self.task.initial) is None
