"""The one place that says `holds`: it turns the verifier's findings into verdicts.

A finding is about the spec's program. What a user runs may do more than that, as an agent with reactions or an
imported workflow does. Each qualifier knows one such gap, and may give a reason why a finding does not carry over.
The verdict is then `unknown`: a qualifier can never make one `holds`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from planner.analysis.engines import findings
from planner.analysis.soundness import agent_layers, arazzo_gaps, executor_bounds
from planner.importers.services import counted_without_id
from planner.language import assumptions
from planner.model.ast.theory import Property
from planner.model.diagnostics import Diagnostic
from planner.model.results import Answer, Engine, Finding, Report, Run, Verdict
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget

Qualifier = Callable[[Property, Finding], str | None]


def report(problem: Problem, budget: Budget, engine: Engine | None = None) -> Report:
    """Verifies one role, against any peers."""
    found = findings(problem, budget, engine)
    bounds = executor_bounds.oversized([event for finding in found.values() for event in finding.sends])
    searched = dict.fromkeys([item for finding in found.values() for item in finding.trusted])
    trusted = (*searched, *_assumptions(problem), *bounds)
    return Report(problem.query.name, verdicts(problem, found), trusted, stats=budget.stats)


def verdicts(
    problem: Problem,
    found: Mapping[Property, Finding],
    more: Sequence[Qualifier] = (),
    unseen: str = "no run has such a point",
) -> tuple[Verdict, ...]:
    """`unseen` is the reason to give for a `sometimes` that fails."""
    theory, query = problem.theory, problem.query
    qualifiers = [
        agent_layers.qualifier(theory, query, of_plan=problem.plan is not None),
        arazzo_gaps.qualifier(theory, query),
        *more,
    ]
    explained = {prop: arazzo_gaps.annotated(theory, prop, finding) for prop, finding in found.items()}
    return tuple([replace(_verdict(p, finding, qualifiers, unseen), name=p.name) for p, finding in explained.items()])


def _verdict(prop: Property, finding: Finding, qualifiers: Sequence[Qualifier], unseen: str) -> Verdict:
    doubt, span = finding.doubt, None if prop.kind == "fit" else prop.span
    for qualifier in qualifiers:
        doubt = qualifier(prop, finding) if doubt is None else doubt
    if doubt is not None:
        cause = (
            _unmarked(finding.run) if finding.run and finding.doubt else None
        )  # a run that shows why the search does not end
        return Verdict(prop.text, "unknown", span, cause, reason=doubt, induction=finding.induction)
    if prop.kind == "sometimes" and finding.run is None:
        return Verdict(prop.text, "fails", span, reason=unseen, invariant=finding.invariant)
    if finding.is_vacuous:
        return Verdict(prop.text, "holds", span, reason="warning: no run can end, so any goal would hold")
    is_refuted = prop.kind != "sometimes" and finding.run is not None
    answer: Answer = "fails" if is_refuted else "holds"
    return Verdict(prop.text, answer, span, finding.run, contrast=finding.contrast, invariant=finding.invariant)


def _unmarked(run: Run) -> Run:
    """Nothing is known to be violated, so no line is blamed."""
    return replace(run, explain=lambda: run.explanation._replace(mark=None))


def _assumptions(problem: Problem) -> tuple[Diagnostic, ...]:
    theory, query = problem.theory, problem.query
    listed = [*assumptions(theory, query), *agent_layers.assumptions(theory, query, of_plan=problem.plan is not None)]
    listed += counted_without_id(theory, [query])
    return tuple(arazzo_gaps.restated(theory, query, listed))
