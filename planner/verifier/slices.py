"""Checks a query on its slice, and then each property that is left undecided on a smaller slice of its own.

One slice for all comes first, since the properties then share a graph and can serve each other as lemmas. A finding on
a slice is one on the whole spec (see `symbolic.slicing`), and its run has been replayed on the whole spec.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from planner.model.ast.theory import Property
from planner.model.results import Finding
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.slicing import ANYTHING, Cone, Slicer
from planner.symbolic.solver.budget import Budget

Group = tuple[Property, ...]
"""The parts of one written property."""
Check = Callable[[Problem, Sequence[Group], Budget], dict[Property, Finding]]


def check_by_slices(problem: Problem, groups: Sequence[Group], budget: Budget, check: Check) -> dict[Property, Finding]:
    problem = replace(problem, sliced=True)
    slicer = Slicer(problem.theory, problem.query, problem.plan.conditions() if problem.plan else ())
    # Under a plan, `hides` of a first belief asks for all the other properties in each world.
    spans_all = [group for group in groups if problem.plan and group[-1].kind == "hides"]
    cones = {group: slicer.cone(problem.query.properties if group in spans_all else group) for group in groups}
    smaller = {group: cone for group, cone in cones.items() if not all(_covers(cone, c) for c in set(cones.values()))}
    found = check(problem, groups, budget.share(0.8 if smaller else 1))
    wanted = [cone for group, cone in smaller.items() if any(found[part].doubt for part in group if part in found)]
    todo = sorted(dict.fromkeys(wanted), key=len)
    for place, cone in enumerate(todo):
        inside = [group for group in groups if _covers(cone, cones[group])]
        query = replace(problem.query, properties=tuple([part for group in inside for part in group]))
        again = check(replace(problem, query=query), inside, budget.share(1 / (len(todo) - place)))
        found |= {
            part: new for part, new in again.items() if part not in found or (found[part].doubt and not new.doubt)
        }
    return found


def _covers(cone: Cone, other: Cone) -> bool:
    return ANYTHING in cone or other <= cone
