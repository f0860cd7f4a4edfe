"""Skolemization: a property about the facts that a loop accumulates is checked for one arbitrary, fixed instance.

`always paid(P) implies offered(P)` breaks for some P or for none. A symbol that keeps one value all through a run
stands for that P, and then what has been forgotten about it fits in two bits: `paid(P)` and `offered(P)`.
The symbol is free, so a proof holds for every P.
"""

from __future__ import annotations

from planner.model.ast.theory import Condition, Holds
from planner.model.logic import terms as t
from planner.model.logic.formulas import all_of, both
from planner.model.logic.terms import Struct
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.solutions import Env, Solutions, total, when
from planner.model.semantics.store import Store
from planner.symbolic.cfa.abstract_domain import AbstractDomain
from planner.symbolic.cfa.state_layout import skeleton
from planner.symbolic.cfa.symbolic_values import unknowns_in


class SkolemEvaluator(ConditionEvaluator):
    """Lets each of the `sites` find only its fixed instance. That has no origins, so nothing may ask for them."""

    def __init__(self, domain: AbstractDomain, store: Store, sites: list[Condition]) -> None:
        super().__init__(domain.context, store)
        self.domain, self.sites = domain, sites

    def solve(self, condition: Condition | None, env: Env, doubting: bool = False) -> Solutions:
        if not isinstance(condition, Holds) or condition not in self.sites:
            return super().solve(condition, env, doubting)
        belief = self.context.resolve(condition.term, env)
        free = tuple([var for var in t.variables(belief) if var.name != "_"])
        if not free or self._is_defined(belief):
            return super().solve(condition, env, doubting)
        with self.domain.shapes_only():
            found = super().solve(condition, env)
        shapes = dict.fromkeys([skeleton(self.context.resolve(Struct("", free), bound)) for _, bound in found])
        solutions: Solutions = []
        for shape in shapes:
            witness = self.domain.witness(condition, shape)
            assert isinstance(witness, Struct)
            bound = env | dict(zip(free, witness.args, strict=True))
            typed = all_of([self.domain.values.domain(leaf) for leaf in unknowns_in(witness)])
            solutions += when(both(typed, total(super().solve(condition, bound))), bound)
        return solutions

    def _is_defined(self, belief: t.Term) -> bool:
        """A rule's answers are tabled, and those of `shapes_only` must not get among them."""
        return any(isinstance(part, Struct) and part.key in self.context.theory.rules for part in t.subterms(belief))
