"""The checker of inductive invariants. No proof by an invariant is believed unless it has passed here.

It trusts nothing of the search that found the invariant, and asks each question of a fresh solver. If it accepts, no
run of the graph reaches a marked state.
"""

from __future__ import annotations

from collections.abc import Mapping

from planner.model.logic.formulas import Guard, Substitution, all_of, negate
from planner.model.logic.quantifiers import free_symbols
from planner.symbolic.cfa.graph import Location
from planner.symbolic.checking.block_encoding import Marks
from planner.symbolic.invariants.transition_system import TransitionSystem
from planner.symbolic.solver.budget import Budget
from planner.symbolic.solver.quantified import QuantifiedSolver, encoded

Invariant = Mapping[Location, list[Guard]]
"""At each loop head, formulas over its state."""


def is_inductive(system: TransitionSystem, invariant: Invariant, budget: Budget) -> bool:
    """Initiation and consecution: it holds after each step from the start, or from a state where it holds."""
    if not all(_speaks_of_state(system, head, formulas) for head, formulas in invariant.items()):
        return False
    return all(
        _is_impossible(system, invariant, entry, [taken, negate(Substitution(edge.assign).guard(formula))], budget)
        for entry in system.blocks
        for edge, taken in system.steps(entry)
        for formula in invariant.get(edge.target, ())
    )


def excludes(system: TransitionSystem, invariant: Invariant, marks: Marks, budget: Budget) -> bool:
    """Safety: no marked state lies between the start, or a state of the invariant, and the next head."""
    return all(
        _is_impossible(system, invariant, entry, [system.meets(entry, marks)], budget) for entry in system.blocks
    )


def _speaks_of_state(system: TransitionSystem, head: Location, formulas: list[Guard]) -> bool:
    columns = {parameter for relation in system.graph.relations for parameter in relation.parameters}
    state = {*system.graph.entry_edge.picks, *head.scope} - columns
    return head.is_head and state.issuperset(free_symbols(formulas))


def _is_impossible(
    system: TransitionSystem, invariant: Invariant, entry: Location, guards: list[Guard], budget: Budget
) -> bool:
    question = all_of([*invariant.get(entry, ()), *guards, system.background(entry)])
    if question is False:
        return True
    for model_based in (False, True):
        solver = QuantifiedSolver(budget, model_based)
        solver.add([encoded(question)])
        if solver.refutes():
            return True
    return False
