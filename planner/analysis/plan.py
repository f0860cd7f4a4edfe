"""Planning: the prover proposes, and the verifier checks."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from planner.analysis import engines
from planner.analysis.soundness.report import report
from planner.explicit.limits import may_loop
from planner.model.ast.theory import Query, Theory
from planner.model.diagnostics import DylogError, Undecided
from planner.model.plans.graph import Plan, PlanGraph
from planner.model.results import Engine, Planning, Probability, Report
from planner.prover.prove import Prover
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.solver.budget import Budget
from planner.verifier.check import TOO_DEEP
from planner.verifier.counterexample_search import CounterexampleSearch

if TYPE_CHECKING:
    from planner.verifier.noninterference.first_beliefs import Worlds

_FEW_RETRIES = 5  # the game writes so many out, and leaves no test in them that a reply has settled


def find_plan(
    theory: Theory, query: Query, timeout: float = 30, linear: bool = False, engine: Engine | None = None
) -> Planning:
    budget, written = Budget(timeout), Problem(theory, query)
    worlds = None if linear else _worlds(written)
    planning = _plan(theory, query, budget.share(0.4) if worlds else budget, linear, engine)
    if worlds and planning.status == "unknown":
        planning = _plan_for_all(written, worlds, budget)
    return replace(planning, chances=_chances(planning, budget), stats=budget.stats)


def _worlds(problem: Problem) -> Worlds | None:
    if all(prop.kind != "hides" for prop in problem.query.properties):
        return None
    from planner.verifier.noninterference import first_beliefs

    with suppress(Undecided):  # the verifier will say why
        worlds = first_beliefs.vary(problem, problem.query.properties)
        return worlds if worlds.statements else None
    return None


def _plan_for_all(written: Problem, worlds: Worlds, budget: Budget) -> Planning:
    """These worlds are only some of all. So to have no plan for them is to have none, and a plan must be checked."""
    from planner.analysis import plan_worlds

    name = written.query.name
    try:
        planning = _plan(worlds.problem.theory, worlds.problem.query, budget.share(0.7), False, Engine.SYMBOLIC)
    except DylogError as error:
        return Planning(name, "unknown", reason=f"with another first belief, {error.diagnostics[0].message}")
    if not planning.plan:
        return planning
    plan = plan_worlds.by_beliefs(planning.plan.graph, worlds)
    checked = report(replace(written, plan=plan), budget)
    if unproved := [verdict for verdict in checked.properties if not verdict]:
        problem = f"`{unproved[0].text}` was not proved of the plan for all first beliefs"
        return Planning(name, "unknown", reason=f"{problem}; make what is hidden an input, and plan again")
    return replace(planning, plan=Plan(written.theory, written.query, plan), report=checked)


def _plan(theory: Theory, query: Query, budget: Budget, linear: bool, engine: Engine | None = None) -> Planning:
    def verify(plan: PlanGraph) -> Report:
        return report(Problem(theory, query, plan), budget.share(0.9), engine if engine is Engine.SYMBOLIC else None)

    prover = Prover(theory, query, budget, verify)

    def symbolic() -> Planning:
        return _by_regression(prover, linear)

    is_free = not linear and engine is not Engine.EXPLICIT
    may_cycle = is_free and may_loop(prover.problem, unrolling=_FEW_RETRIES)
    if may_cycle and (followed := prover.follow(as_the_game=True)) is not None:
        if prover.has_passed_over:  # an error in the spec may lie behind an option that the plan does not take
            report(Problem(theory, replace(query, properties=query.properties[:1])), budget.share(0.5))
        return followed
    chosen = Engine.SYMBOLIC if linear or query.minimize_cost else engine
    return engines.planning(Problem(theory, query), budget, symbolic, verify, chosen)


def _by_regression(prover: Prover, linear: bool) -> Planning:
    query, budget = prover.query, prover.budget
    try:
        graph = prover.graph()
        # An error in the spec is one even where a plan could avoid it.
        CounterexampleSearch(prover.problem, graph, budget)
        if query.minimize_cost:
            from planner.prover.mdp import optimize

            optimize.check_chances(graph, budget)
        return prover.linear(graph) if linear else prover.conditional(graph)
    except (Undecided, RecursionError) as limit:
        reason = str(limit) if isinstance(limit, Undecided) else TOO_DEEP
        return Planning(query.name, "unknown", reason=reason) if linear else prover.unknown(reason)


def _chances(planning: Planning, budget: Budget) -> tuple[Probability, ...]:
    """As many as there is time for: the plan stands without them."""
    found: list[Probability] = []
    if planning.expected_cost is not None and (plan := planning.plan):
        from planner.analysis.plan_paths import EventText
        from planner.prover.mdp import optimize

        with suppress(Undecided):
            planned = explore(Problem(plan.theory, plan.query, plan.graph), budget)
            found.extend(optimize.probabilities(planned, plan.query, EventText(plan.graph).text, budget))
    return tuple(found)
