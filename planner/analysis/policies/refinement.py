"""Counterexample-guided abstraction refinement (CEGAR) over the rules of a policy.

A property is first checked with the simple rules alone. A proof there is one for the policy. A run there is replayed on
the whole policy, and if some other rule stops it, that rule is added. So only runs that every rule allows are reported.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from planner.analysis.policies.abstraction import localized, simple_rules
from planner.language.static.occurrences import flat
from planner.model.ast import lookups
from planner.model.ast.theory import Not, Property, Rule
from planner.model.diagnostics import DylogError, Span
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct
from planner.model.results import RULED_OUT, Finding, Run, undecided
from planner.model.step import filters
from planner.model.step.events import Event
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from planner.verifier.check import check_properties
from planner.verifier.replay import Replay, ReplayState
from planner.verifier.safety import Findings
from planner.verifier.trace_notes import evidence

POINTWISE = ("always", "never", "sometimes")


def findings(problem: Problem, budget: Budget) -> Findings:
    """`finishes` holds by construction, since the model may stop after any call."""
    finishes, *props = problem.query.properties
    found: Findings = {finishes: RULED_OUT}
    for place, prop in enumerate(props):
        found[prop] = decide(problem, prop, budget.share(1 if place == len(props) - 1 else 0.6))
    return found


def decide(problem: Problem, prop: Property, budget: Budget) -> Finding:
    theory = problem.theory
    if prop.kind not in POINTWISE:
        return check_properties(_asking(problem, [prop]), budget)[prop]
    rules = simple_rules(theory)
    while True:
        finding = abstract_findings(problem, [prop], rules, budget)[prop]
        if finding.run is None:
            return finding
        state, stopped = _replayed(problem, finding.run)
        if stopped is None and state.settles(prop):
            return Finding(evidence(state, prop))
        everything = {law.span for law in (*flat(theory.tell), *flat(theory.effects))}
        if not (added := (stopped and _stopping(state, stopped) - rules) or everything - rules):
            return undecided("the run that was found is not a real one")
        rules |= added


def abstract_findings(problem: Problem, props: Sequence[Property], rules: Collection[Span], budget: Budget) -> Findings:
    problem = _asking(problem, props)
    return check_properties(replace(problem, theory=localized(problem.theory, problem.query, rules)), budget)


def _asking(problem: Problem, props: Sequence[Property]) -> Problem:
    return replace(problem, query=replace(problem.query, properties=(problem.query.properties[0], *props)))


def _replayed(problem: Problem, run: Run) -> tuple[ReplayState, Event | None]:
    """The last state that the whole policy reaches, and the event that it does not allow there."""
    state = Replay(problem, run.inputs).after([])[0]
    for event in run.events:
        bare = event._replace(term=_plain(event.term), outcome=event.outcome and t.plain(event.outcome))
        try:
            state = next(state.step(bare))
        except (StopIteration, DylogError):
            return state, bare
    return state, None


def _stopping(state: ReplayState, event: Event) -> set[Span]:
    """The places of the rules that deny the event, and of those rules and laws that lack a look-up for it."""
    theory, lacking = state.machine.theory, lookups.lacking(event.term)

    def denies(rule: Rule, term: Struct) -> bool:
        try:
            return bool(filters.rejections(state.evaluator, {term.key: [rule]}, term))
        except DylogError:
            return True

    denying = [rule for rule in theory.tell.get(event.term.key, ()) if denies(rule, event.term)]
    unmet = [replace(rule, condition=_negated(rule)) for rule in theory.rules.get(lacking.key, ())]
    return {rule.span for rule in (*denying, *[rule for rule in unmet if denies(rule, lacking)])}


def _negated(rule: Rule) -> Not | None:
    return rule.condition and Not(rule.condition, rule.span)


def _plain(term: Struct) -> Struct:
    bare = t.plain(term)
    assert isinstance(bare, Struct)
    return bare
