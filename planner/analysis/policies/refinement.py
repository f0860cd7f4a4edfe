"""Decides the properties of a policy, by counterexample-guided abstraction refinement (CEGAR) over its rules.

1. `abstraction` weakens the rules, as far as a *precision* lets it. A proof there is one for the policy.
2. A run there may be spurious, so `real_runs` tries to make a real one of it. Only a real run is reported.
3. If there is none, the precision grows by the rules that have blocked the run, and step 1 comes again.

The precision only grows, and at its greatest every rule is exact, so the loop ends.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from planner.analysis.policies import real_runs
from planner.analysis.policies.abstraction import Precision, localized
from planner.analysis.policies.secrecy import as_order_of_calls
from planner.language.static.occurrences import flat
from planner.language.static.read_write_sets import ANYTHING, Footprint, reads
from planner.model.ast import theory as n
from planner.model.diagnostics import DylogError, Span
from planner.model.logic.terms import Key
from planner.model.results import RULED_OUT, Finding, undecided
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from planner.verifier import safety
from planner.verifier.check import check_pointwise, check_properties

_POINTWISE = ("goal", "always", "never", "sometimes")  # one state of a run settles these
_MOST_CHEAP_RULES = 2


def findings(problem: Problem, budget: Budget) -> safety.Findings:
    """`finishes` holds by construction, since the model may stop after any call."""
    finishes, *props = problem.query.properties
    found: safety.Findings = {finishes: RULED_OUT}
    groups: dict[object, list[n.Property]] = {}
    for prop in props:
        groups.setdefault(_first_precision(problem.theory, prop) if prop.kind in _POINTWISE else prop, []).append(prop)
    for place, group in enumerate(groups.values()):
        found |= decide(problem, group, budget.share(1 if place == len(groups) - 1 else 0.6))
    return {prop: found[prop] for prop in problem.query.properties}


def decide(problem: Problem, props: Sequence[n.Property], budget: Budget) -> safety.Findings:
    """The properties must have the same first precision. They share that abstraction, and are refined one by one."""
    if props[0].kind not in _POINTWISE:
        return check_properties(_with_properties(problem, [problem.query.properties[0], *props]), budget)
    found = {prop: finding for prop in props if (finding := _by_order_of_calls(problem, prop, budget.share(0.7)))}
    if rest := [prop for prop in props if prop not in found]:
        precision = _first_precision(problem.theory, rest[0])
        first = _check_abstraction(_with_properties(problem, rest), precision, budget)
        found |= {prop: _refine(_with_properties(problem, [prop]), first[prop], precision, budget) for prop in rest}
    return found


def _by_order_of_calls(problem: Problem, prop: n.Property, budget: Budget) -> Finding | None:
    """A short cut for the secrecy of a result: see `secrecy`. None if it does not apply, or settles nothing.

    Only the reduction that counts the results of look-ups can prove the property. But the model is not shown a
    look-up, so a run of the one without them is more often a real leak.
    """
    for with_look_ups in (True, False):
        if not (reduced := as_order_of_calls(problem, prop, with_look_ups)):
            break
        found = decide(reduced, reduced.query.properties, budget).values()
        if with_look_ups and all(finding.is_ruled_out for finding in found):
            return Finding(None, trusted=tuple([item for finding in found for item in finding.trusted]))
        for run in [finding.run for finding in found if finding.run]:
            if real := real_runs.with_same_calls(_with_properties(problem, [prop]), prop, run, budget):
                return real
    return None


def _with_properties(problem: Problem, props: Sequence[n.Property]) -> Problem:
    return replace(problem, query=replace(problem.query, properties=tuple(props)))


def _check_abstraction(problem: Problem, precision: Precision, budget: Budget) -> safety.Findings:
    """A weakened rule may let a run get to an error that no real run meets. So an error must come again without any."""
    try:
        return check_pointwise(replace(problem, theory=localized(problem.theory, problem.query, precision)), budget)
    except DylogError:
        exact = _full_precision(problem.theory)
        return check_pointwise(replace(problem, theory=localized(problem.theory, problem.query, exact)), budget)


def _refine(problem: Problem, finding: Finding, precision: Precision, budget: Budget) -> Finding:
    """Goes on from what was found at that precision, until there is a proof or a real run.

    The search for other values is costly, so it waits until no cheap refinement is left.
    """
    theory, (prop,) = problem.theory, problem.query.properties
    while run := finding.run:
        if real := real_runs.replayed(problem, prop, run):
            return real
        rules = real_runs.blocking_rules(problem, run)
        blocking = {rule.span: reads(theory, [rule.condition]) - theory.rules.keys() for rule in rules}
        if not (finer := _cheap_refinement(theory, prop, precision, blocking)):
            if real := real_runs.with_same_calls(problem, prop, run, budget.share(0.5)):
                return real
            if not (weakened := _full_precision(theory).exact - precision.exact):
                return undecided("the run that was found is not a real one")
            finer = precision._replace(exact=precision.exact.union(blocking.keys() - precision.exact or weakened))
        precision = finer
        finding = _check_abstraction(problem, precision, budget)[prop]
    return finding


# Choosing a precision


def _first_precision(theory: n.Theory, prop: n.Property) -> Precision:
    """No rule is exact. Visible is what the property reads, and each cheap fluent that an event changes along with it.

    A `sometimes` asks for a real run, which is likelier with all the cheap fluents.
    """
    claim = prop.condition
    read = reads(theory, [claim.condition if isinstance(claim, n.Unmet) else claim])
    changes = [Footprint(theory).effects(laws[0].head) for laws in theory.effects.values()]
    along = set[Key]().union(*[changed for changed in changes if prop.kind == "sometimes" or changed & read])
    return Precision(frozenset(read | _cheap_fluents(theory, along)))


def _cheap_fluents(theory: n.Theory, keys: Iterable[Key]) -> set[Key]:
    """Flags and sets of names, which cost a proof little. A table of records or a look-up costs it much."""
    return {key for key in keys if key[1] <= 1 and key not in theory.comes_from and key != ANYTHING}


def _cheap_refinement(
    theory: n.Theory, prop: n.Property, precision: Precision, blocking: dict[Span, set[Key]]
) -> Precision | None:
    """A step that adds no costly fluent but those that are looked up, or None. `blocking` has what each rule reads.

    It makes the smallest such rule exact that reads one of the property's costly fluents. Failing that, it makes
    visible the cheap fluents that the rules read.
    """
    cheap = _cheap_fluents(theory, set[Key]().union(*blocking.values()))
    affordable = precision.visible | cheap | theory.comes_from.keys()
    costly = reads(theory, [prop.condition]) - cheap
    related = [x for x, read in blocking.items() if read & costly and read <= affordable and x not in precision.exact]
    if related and len(precision.exact) < _MOST_CHEAP_RULES:
        return precision._replace(exact=precision.exact | {min(related, key=lambda place: len(blocking[place]))})
    return None if cheap <= precision.visible else precision._replace(visible=precision.visible | cheap)


def _full_precision(theory: n.Theory) -> Precision:
    places = [rule.span for rule in flat(theory.tell)] + [law.span for law in flat(theory.effects)]
    return Precision(frozenset(), frozenset(places))
