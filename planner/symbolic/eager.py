"""A solver for formulas that are nearly all truth values."""

from planner.symbolic.budget import Budget
from planner.symbolic.smt import Z3, Solver


class EagerSolver(Solver):
    """It gives every atom a value. To track which of them matter costs more there than it saves."""

    def __init__(self, owner: Z3, budget: Budget) -> None:
        super().__init__(owner, budget)
        self._solver.set("relevancy", 0)
