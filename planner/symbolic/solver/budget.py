"""The resources of one job, such as verifying a query: its time and its z3 context. They are passed along together."""

from __future__ import annotations

from planner.symbolic.solver.deadline import Deadline
from planner.symbolic.solver.smt import Z3


class Budget(Deadline):
    """Each `share` of a budget has the same `z3`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.z3 = Z3()
