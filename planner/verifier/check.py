"""Checks each property of a query, by the method for its kind, over one control-flow automaton (CFA).

Safety properties go to reachability or, in a loop that keeps facts, to induction, each with the other behind it.
`terminates` goes to lassos and ranking functions, and `hides` to noninterference.
Where the CFA cannot be built or abstracts too much, the loops are unrolled instead, which can still find a run.
A method is imported when it is first needed, since loading takes longer than a small proof.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from planner.language.patterns import conjuncts
from planner.model.ast.theory import Flow, Property, atoms
from planner.model.diagnostics import Undecided
from planner.model.logic.terms import Var
from planner.model.results import VACUOUS, Finding, Run, undecided
from planner.model.semantics.context import TrackedHistory
from planner.symbolic.cfa.builder import KeepsFacts, Problem, explore
from planner.symbolic.hides_safety_part import spell_out
from planner.symbolic.solver.budget import Budget
from planner.verifier import safety
from planner.verifier.counterexample_search import SAFETY, CounterexampleSearch
from planner.verifier.safety import Findings
from planner.verifier.slices import check_by_slices

if TYPE_CHECKING:
    from planner.symbolic.cfa.graph import Graph
    from planner.verifier.induction import InductiveProver

TOO_DEEP = "a term or a recursion is nested too deeply; keep what a loop builds to a fixed size"

_FEW_STEPS = 4


def check_properties(problem: Problem, budget: Budget) -> Findings:
    query, parts = spell_out(problem.theory, problem.query)
    found = check_by_slices(replace(problem, query=query), list(parts.values()), budget, _check_slice)
    return {prop: _worst([found[part] for part in group if part in found]) for prop, group in parts.items()}


def check_pointwise(problem: Problem, budget: Budget) -> Findings:
    """For a query with nothing but `always`, `never` and `sometimes`."""
    props = list(problem.query.properties)
    try:
        checker = _Checker(replace(problem, sliced=True), budget)
        trusted = tuple(checker.graph.values.trusted.values())
        return {prop: replace(finding, trusted=trusted) for prop, finding in checker.safety(props).items()}
    except (Undecided, RecursionError) as limit:
        doubt = undecided(limit if isinstance(limit, Undecided) else TOO_DEEP)
        return dict.fromkeys(props, doubt) | safety.check_bounded(problem, props, budget)


def _check_slice(problem: Problem, groups: Iterable[tuple[Property, ...]], budget: Budget) -> Findings:
    try:
        return _check_parts(problem, groups, budget)
    except RecursionError:
        return dict.fromkeys(problem.query.properties, undecided(TOO_DEEP))


def _worst(findings: Sequence[Finding]) -> Finding:
    """A counterexample to any part refutes the whole, and a doubt about any part is one about the whole."""
    worst = min(findings, key=lambda finding: (finding.run is None, finding.doubt is None))
    return replace(worst, trusted=tuple([item for finding in findings for item in finding.trusted]))


def _check_parts(problem: Problem, groups: Iterable[tuple[Property, ...]], budget: Budget) -> Findings:
    props = problem.query.properties
    try:
        checker = _Checker(problem, budget)
    except Undecided as limit:
        pointwise = [prop for prop in props if prop.kind in SAFETY]
        return dict.fromkeys(props, undecided(limit)) | safety.check_bounded(problem, pointwise, budget)
    found, finishes, graph = checker.safety([prop for prop in props if prop.kind in SAFETY]), props[0], checker.graph
    may_cycle = problem.plan and graph.heads
    if may_cycle and found[finishes].is_ruled_out and not (checker.prover and checker.prover.is_nonblocking()):
        from planner.verifier.nonblocking import blocking_run

        found[finishes] = checker.by_run(blocking_run, 0.6)
    sends = [edge.event for edge in graph.edges if edge.event and edge.event.kind == "send"]
    found[finishes] = replace(found[finishes], sends=tuple(sends), trusted=tuple(graph.values.trusted.values()))
    surely_ends = found[finishes].is_ruled_out and (problem.plan or not graph.heads)
    if (goals := proved_goals(found)) and not surely_ends and checker.never_ends():
        found |= dict.fromkeys(goals, VACUOUS)
    for *safety_parts, prop in groups:
        if prop.kind == "terminates":
            from planner.verifier.termination import endless_run

            found[prop] = checker.by_run(endless_run, 0.7)
        elif prop.kind == "hides" and not found[safety_parts[0]].run:
            found[prop] = checker.hides(prop, safety_parts[0])
    return found


class _Checker:
    """`graph` holds the facts that a loop piles up in relations. What cannot work with those uses `search`."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem, self.budget = problem, budget
        self.prover: InductiveProver | None = None
        self._settled: Findings = {}
        may_merge = self._reads_receptions(list(problem.query.properties)) and not self._reads_receptions([])
        try:
            self.graph = explore(problem, budget.share(0.85), relational=True, may_keep_facts=not may_merge)
        except Undecided as limit:
            merged = self._merged_graph() if may_merge else None
            if not merged and not isinstance(limit, KeepsFacts):
                raise
            self.graph = merged or explore(problem, budget.share(0.85), relational=True)

    def _merged_graph(self) -> Graph | None:
        """The graph with merged receptions, if the first turns of induction on it settle all safety properties.

        It is far cheaper to build than the one that tells receptions apart, and has to forget facts for that.
        """
        from planner.verifier.induction import TURNS, InductiveProver

        budget = self.budget.share(0.5)
        props = [prop for prop in self.problem.query.properties if prop.kind in SAFETY]
        self._settled = self._short_runs(props, budget)
        of_one_owner = [prop for prop in props if _asks_who_learns(prop) or not self._reads_receptions([prop])]
        for some in [of_one_owner, props] if any(map(_asks_who_learns, props)) else [props]:
            problem = replace(self.problem, merges_receptions=True, follows_one_owner=some is of_one_owner)
            with suppress(Undecided):
                if (graph := explore(problem, budget, relational=True)).relations:
                    prover = InductiveProver(problem, graph, [p for p in some if p not in self._settled], budget)
                    self._settled |= safety.decided(prover.settle(TURNS[: 2 if graph.values.owners else 1]))
                    if len(self._settled) == len(props):
                        self.prover = prover
                        return graph
        return None

    def _short_runs(self, props: list[Property], budget: Budget) -> Findings:
        """Rows with origins can cost the prover all its time, so a leak of a few steps is looked for first."""
        return safety.check_bounded(self._only(props), props, budget.share(0.1), horizons=[_FEW_STEPS])

    @cached_property
    def search(self) -> CounterexampleSearch:
        # The unknown function of an opaque view may differ between two runs, so `hides` must not meet it.
        is_relational = self.graph.relations or any(view.is_opaque for view in self.graph.views.values())
        graph = explore(self.problem, self.budget.share(0.85)) if is_relational else self.graph
        return CounterexampleSearch(self.problem, graph, self.budget)

    def safety(self, props: list[Property]) -> Findings:
        methods = [self._by_reachability, *([self._by_induction] if self.graph.heads else [])]
        lacks_values = self._forgets_for_receptions and any(at.unsupported for at in self.graph.locations)
        if self.graph.relations or self.problem.query.lemmas or lacks_values:
            methods.reverse()
        found = self._settled | self._without_receptions([prop for prop in props if prop not in self._settled])
        for method in methods:
            if rest := [prop for prop in props if prop not in found or found[prop].doubt]:
                again = method(rest)
                found |= {prop: _better(found.get(prop), finding) for prop, finding in again.items()}
        return found

    def _without_receptions(self, props: list[Property]) -> Findings:
        """`learns` of a received value keeps a graph from having relations. The other properties get one that has."""
        plain = [prop for prop in props if self._forgets_for_receptions and not self._reads_receptions([prop])]
        with suppress(Undecided):
            if 0 < len(plain) < len(self.problem.query.properties):
                return safety.decided(_Checker(self._only(plain), self.budget.share(0.5)).safety(plain))
        return {}

    def _by_induction(self, props: list[Property]) -> Findings:
        from planner.verifier.induction import InductiveProver

        budget = self.budget.share(0.8)
        if not self._forgets_for_receptions or self._reads_receptions([]):
            self.prover = InductiveProver(self.problem, self.graph, props, budget)
            return self.prover.check()
        found = self._short_runs(props, budget)
        if rest := [prop for prop in props if prop not in found]:
            problem = replace(self._only(rest), merges_receptions=True)
            with suppress(Undecided):
                found |= InductiveProver(problem, explore(problem, budget, relational=True), rest, budget).check()
        return found

    @property
    def _forgets_for_receptions(self) -> bool:
        return not self.graph.exact and self.graph.machine.context.needs.receptions

    def _reads_receptions(self, props: list[Property]) -> bool:
        """Whether these properties, the program or the plan ask who learns a received value."""
        problem = self._only(props)
        return TrackedHistory(
            problem.theory, problem.query, problem.plan.conditions() if problem.plan else ()
        ).receptions

    def _only(self, props: list[Property]) -> Problem:
        return replace(self.problem, query=replace(self.problem.query, properties=tuple(props)))

    def _by_reachability(self, props: list[Property]) -> Findings:
        try:
            found = safety.check(self.search, props)
        except Undecided as limit:
            found = dict.fromkeys(props, undecided(limit))
        if self.graph.heads and (rest := [prop for prop in props if found[prop].doubt]):
            found |= safety.check_bounded(self.problem, rest, self.budget.share(0.3))
        return found

    def hides(self, prop: Property, learns: Property) -> Finding:
        from planner.verifier.noninterference import check as noninterference

        with suppress(Undecided):
            if (self.graph.relations or not self.graph.exact) and (finding := self._unsteered(prop)):
                return finding
        try:
            return noninterference.check(self.search, prop, learns, self.budget.share(0.7))
        except Undecided as limit:
            return undecided(limit)

    def _unsteered(self, prop: Property) -> Finding | None:
        """On a graph without the part about `learns`, if that keeps it from having relations."""
        from planner.verifier.induction import InductiveProver
        from planner.verifier.noninterference.check import is_unsteered

        problem, budget = self._only([self.problem.query.properties[0], prop]), self.budget.share(0.4)
        graph = explore(problem, budget, relational=True) if self._forgets_for_receptions else self.graph
        if is_unsteered(problem, graph, prop, budget) and InductiveProver(problem, graph, [], budget).has_every_run():
            return Finding(None, trusted=tuple(graph.values.trusted.values()))
        return None

    def never_ends(self) -> bool:
        ends = {location: location.end for location in self.graph.locations}
        if self.prover and self.graph.relations:
            return self.prover.is_unreachable(ends)
        with suppress(Undecided):
            return not self.search.doubt and not self.search.find(ends, self.budget.share(0.2))
        return False

    def by_run(self, refute: Callable[[CounterexampleSearch, Budget], Run | None], share: float) -> Finding:
        try:
            run = refute(self.search, self.budget.share(share))
        except Undecided as limit:
            return undecided(limit)
        return Finding(run, None if run else self.search.doubt)


def _asks_who_learns(prop: Property) -> bool:
    """Whether it forbids one `learns` of a value by an agent that is left open, so that one reception can break it."""
    flows = [atom for atom in atoms(prop.condition) if isinstance(atom, Flow)]
    if prop.kind != "never" or len(flows) != 1 or flows[0] not in conjuncts(prop.condition):
        return False
    return flows[0].relation == "learns" and all(isinstance(part, Var) for part in (flows[0].agent, flows[0].subject))


def _better(first: Finding | None, second: Finding) -> Finding:
    if first is None or not second.doubt:
        return second
    return replace(first, induction=first.induction or second.induction)


def proved_goals(found: Findings) -> list[Property]:
    return [prop for prop, finding in found.items() if prop.kind == "goal" and finding.is_ruled_out]
