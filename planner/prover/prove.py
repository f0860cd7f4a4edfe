"""The search for a valid plan: solve the game, extract candidates, and have the verifier check each.

A conditional plan is `found` only if the verifier accepts it. `none` is a proof: it needs an exact graph, a loss even
in an optimistic game, or a replayed run that fails before the agent has any choice. All else is `unknown`.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import chain, combinations
from math import isclose

from planner.model.ast.theory import Property, Query, Theory
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic.containers import suffixes_in
from planner.model.plans.graph import End, Plan, PlanGraph
from planner.model.plans.interpreter import binds_by_guard
from planner.model.results import Planning, Report, Verdict
from planner.prover.candidates import HYPERPROPERTIES, Candidate, CandidateSearch
from planner.prover.game.winning_regions import Game, is_exact
from planner.prover.sometimes_witness import has_witness, may_witness_both
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.cfa.graph import Graph, Location
from planner.symbolic.hides_safety_part import spell_out
from planner.symbolic.solver.budget import Budget

_HORIZONS = (6, 12, 24)
_VARIANTS = ((), ("careful",), ("careful", "hurried"), ("careful", "eager"))  # of the residual plan
_MANY = 32
LOST = "whatever the agent does, some replies or inputs break a property or leave no way to an end"


class Prover:
    def __init__(self, theory: Theory, query: Query, budget: Budget, verify: Callable[[PlanGraph], Report]) -> None:
        self.theory, self.query, self.budget = theory, query, budget
        self.problem = Problem(theory, spell_out(theory, query)[0], sliced=True)
        self.candidates = CandidateSearch(query, budget, verify)
        self.has_passed_over = False  # whether the last residual plan left out some runs of the protocol

    def graph(self) -> Graph:
        return explore(self.problem, self.budget.share(0.85), for_planning=True)

    def linear(self, graph: Graph) -> Planning:
        from planner.prover.linear_plan import linear_plan

        game = Game(graph, self.problem.query, self.budget)
        if plan := linear_plan(game):
            return Planning(self.query.name, "found", Plan(self.theory, self.query, plan))
        if game.is_exact:
            return self._none("no run keeps every property")
        return Planning(self.query.name, "unknown", reason=_why_inexact(graph))

    def conditional(self, graph: Graph) -> Planning:
        # A graph for planning may lack the runs that need a forgotten fact, which one for a proof has.
        if _has_no_end(graph) and (graph.exact or _has_no_end(self._graph_for_proof())):
            return self._none("no run of the protocol comes to an end, and a plan must always be able to reach one")
        if (planning := self._without_game(graph)) is not None:
            return planning
        game = Game(graph, self.problem.query, self.budget)
        candidate = self.candidates.of(game, game.choices())
        if not candidate or candidate.failed:
            if candidate and (forced := next(filter(None, map(_forced, candidate.failed.items())), None)):
                return self._none(forced)
            if game.is_exact and (reason := self._impossible(game, candidate)):
                return self._none(reason)
            candidate = next(self.candidates.valid(game), None)
        if candidate is None:
            return self.unknown(self.candidates.rejection if game.is_exact else _why_inexact(graph), game)
        if self.query.minimize_cost:
            return self._cheapest(graph, candidate)
        return self._found(self._pruned(candidate) if graph.heads else candidate)  # the game has pruned the others

    def _graph_for_proof(self) -> Graph:
        return explore(self.problem, self.budget.share(0.5), relational=True)

    def _without_game(self, graph: Graph) -> Planning | None:
        """Where the game may be slow: with loops, with tables, or with many numbers that differ at joins."""
        if graph.heads:
            # The game would keep a total in a register, and not say what it stands for.
            # Nor can its plans name what is left of a list.
            walks_list = any(suffixes_in(goal) for head in graph.heads for goal in head.state.point.threads)
            return self.follow(as_the_game=graph.exact and not graph.views and not walks_list)
        has_numbers = sum(phi.kind == "int" for at in graph.locations for phi in at.phis) > _MANY
        if not has_numbers and not any(map(_is_table, graph.locations)):
            return None
        if (planning := self.follow(as_the_game=True)) is None and has_numbers and is_exact(graph):
            from planner.prover.game.forced_loss import has_forced_loss

            with suppress(Undecided):
                if has_forced_loss(graph, self.problem.query, self.budget.share(0.3)):
                    return self._none(LOST)
        return planning

    def follow(self, as_the_game: bool = False) -> Planning | None:
        """Tries the residual plans, or only one that the game would give too: first options, none chosen in a loop."""
        from planner.prover.residual.plan import residual_plan

        for variant in () if self.query.minimize_cost else _VARIANTS:
            residual = residual_plan(self.theory, self.query, **dict.fromkeys(variant, True))
            if residual is None or (as_the_game and residual.chooses_in_loop):
                break
            self.has_passed_over = residual.chooses or binds_by_guard(residual.plan)
            if (planning := self._judged(residual.plan)) is not None:
                return planning
            if as_the_game or not residual.chooses:
                break
        return None

    def _judged(self, plan: PlanGraph) -> Planning | None:
        """What checking a residual plan settles. One with no end is invalid, which the verifier may be slow to show."""
        if any(isinstance(node, End) for node in plan.nodes):
            with suppress(DylogError):  # the plan's own: the spec's errors are looked for on the protocol
                candidate = self.candidates.checked(plan)
                if not candidate.failed:
                    return self._found(self._pruned(candidate))
                if forced := next(filter(None, map(_forced, candidate.failed.items())), None):
                    return self._none(forced)
        return None

    def _pruned(self, valid: Candidate) -> Candidate:
        """A branch that only seemed dead shows as a dead end, and then the plan stays as it was."""
        from planner.prover.extraction.dead_branches import without_dead_branches

        with suppress(Undecided):
            pruned = self.candidates.checked(without_dead_branches(self.problem, valid.plan, self.budget.share(0.3)))
            return valid if pruned.failed else pruned
        return valid

    def unknown(self, reason: object, game: Game | None = None) -> Planning:
        """Unless a residual plan will do, or the other side can win within a few steps."""
        if (planning := self.follow()) is not None:
            return planning
        if not game or not (game.is_exact and game.converged):
            with suppress(Undecided, RecursionError):
                budget = self.budget.share(0.5)
                for horizon in _HORIZONS:
                    unrolled = explore(self.problem, budget, horizon=horizon)
                    if unrolled.exact and Game(unrolled, self.problem.query, budget, optimistic=True).is_lost():
                        return self._none(LOST)
        return Planning(self.query.name, "unknown", reason=str(reason or "no plan was found, and none is ruled out"))

    def _found(self, candidate: Candidate) -> Planning:
        return Planning(self.query.name, "found", Plan(self.theory, self.query, candidate.plan), candidate.report)

    def _none(self, reason: str) -> Planning:
        return Planning(self.query.name, "none", reason=reason)

    def _impossible(self, game: Game, candidate: Candidate | None) -> str | None:
        failed = candidate.failed if candidate else {}
        with suppress(Undecided):
            if game.is_lost():
                return LOST
            sometimes = [prop for prop in self.query.properties if prop.kind == "sometimes"]
            for prop in sometimes:
                if (not failed or prop in failed) and not has_witness(game, prop):
                    return f"no plan that keeps the other properties has {prop.title}"
            broken = [prop for prop, verdict in failed.items() if _is_the_protocols_fault(prop, verdict)]
            if broken and not game.find(game.choice_points()):
                return LOST if broken[0].kind == "finishes" else f"the only safe plan breaks {broken[0].title}"
            if not failed or any(prop.kind not in HYPERPROPERTIES for prop in failed):
                return LOST if Game(game.graph, game.query, self.budget, everything=True).is_lost() else None
            for one, other in combinations(sometimes, 2):
                if (one in failed or other in failed) and not may_witness_both(game, one, other):
                    return f"no plan has both {one.title} and {other.title}"
        return None

    def _cheapest(self, graph: Graph, valid: Candidate) -> Planning:
        try:
            with self.budget.timing("weighing the costs"):
                return self._optimize(graph, valid)
        except Undecided as limit:
            reason = f"there is a valid plan, which you get without `minimize cost`; but {limit}"
            return Planning(self.query.name, "unknown", reason=reason)

    def _optimize(self, graph: Graph, valid: Candidate) -> Planning:
        """Only winning options are weighed, so safety is never traded. Among the cheapest, a plan must still end."""
        from planner.prover.mdp import optimize

        game = Game(graph, self.problem.query, self.budget, everything=True)
        if not game.is_exact or not game.converged:
            raise Undecided("a loop that counts or piles up facts keeps its plans from being compared; bound it")
        least, best = optimize.cheapest(game)
        cheapest_only = Game(graph, game.query, self.budget, everything=True, only=best)
        preferred = {at: [(o, game.regions.of(best[o])) for o in at.options] for at in graph.locations[1:]}
        priced: list[tuple[float, Candidate]] = []
        for candidate in chain(self.candidates.valid(cheapest_only), [valid], self.candidates.valid(game, preferred)):
            planned = explore(Problem(self.theory, self.query, candidate.plan), self.budget)
            priced.append((optimize.expected_cost(planned, self.budget), candidate))
            if isclose(priced[-1][0], least, rel_tol=1e-7, abs_tol=1e-7):
                return replace(self._found(candidate), expected_cost=priced[-1][0])
        cost, candidate = min(priced, key=lambda pair: pair[0])
        bound = f"this is the cheapest of the valid plans that were tried; none can cost less than {least:.6g}"
        return replace(self._found(candidate), expected_cost=cost, reason=bound)


def _has_no_end(graph: Graph) -> bool:
    return not graph.partial and all(at.end is False and not at.unsupported for at in graph.locations)


def _is_table(location: Location) -> bool:
    """Whether many options hang on tests, as the rows of a table do."""
    return len(location.options) > _MANY and any(option.guard is not True for option in location.options)


def _forced(failure: tuple[Property, Verdict]) -> str | None:
    prop, verdict = failure
    if prop.kind in ("always", "never", "goal") and verdict.verdict == "fails" and verdict.run and verdict.run.forced:
        return f"some replies or inputs break {prop.title} before the agent has any choice"
    return None


def _is_the_protocols_fault(prop: Property, verdict: Verdict) -> bool:
    """A plan that fails to follow the protocol, or that fails for other first beliefs, shows nothing about others."""
    if verdict.verdict != "fails" or (verdict.run is not None and verdict.run.supposing):
        return False
    return prop.kind != "finishes" or (verdict.run is not None and verdict.run.kind == "blocking")


def _why_inexact(graph: Graph) -> str:
    reasons = (case.reason for at in graph.locations for case in (*at.unsupported, *at.undecided.values()))
    if graph.has_inexact_calls():
        cause = "a choice depends on what a list, a map or a joined text holds; test that"
    elif graph.reads_summary():
        cause = "a loop builds a list that the plan has to read; bound the loop, or keep the items as facts"
    else:
        cause = "a loop piles up facts that the plan has to read; bound the loop"
    return graph.partial or next(reasons, cause)
