"""Counterexample-guided abstraction refinement (CEGAR) over the rules of a policy.

A property is first checked with weak rules, and a proof there is one for the policy. A run there names some calls, and
those are tried in that order under all the rules, which takes no loop. If they cannot be made, the rules that stopped
the run become exact. So only a run that every rule allows is reported.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from planner.analysis.policies.abstraction import localized, reads, turns_of
from planner.language.static.occurrences import flat
from planner.model.ast import lookups
from planner.model.ast import theory as n
from planner.model.diagnostics import DylogError, Span, Undecided
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct
from planner.model.results import RULED_OUT, Finding, Run, undecided
from planner.model.step import filters
from planner.model.step.events import Event
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.solver.budget import Budget
from planner.verifier import safety
from planner.verifier.check import check_properties
from planner.verifier.counterexample_search import CounterexampleSearch
from planner.verifier.replay import Replay, ReplayState
from planner.verifier.trace_notes import evidence

POINTWISE = ("always", "never", "sometimes")


def findings(problem: Problem, budget: Budget) -> safety.Findings:
    """`finishes` holds by construction, since the model may stop after any call."""
    finishes, *props = problem.query.properties
    found: safety.Findings = {finishes: RULED_OUT}
    for place, prop in enumerate(props):
        found[prop] = decide(problem, prop, budget.share(1 if place == len(props) - 1 else 0.6))
    return found


def decide(problem: Problem, prop: n.Property, budget: Budget) -> Finding:
    problem, theory = _asking(problem, [prop]), problem.theory
    if prop.kind not in POINTWISE:
        return check_properties(problem, budget)[prop]
    exact, everything = set[Span](), {law.span for law in (*flat(theory.tell), *flat(theory.effects))}
    while True:
        try:
            finding = abstract_findings(problem, [prop], exact, budget)[prop]
        except DylogError:
            if exact == everything:
                raise
            exact = everything  # some rule that was left out may keep every run from the error
            continue
        if finding.run is None:
            return finding
        if real := _replayed(problem, prop, finding.run) or _along(problem, prop, finding.run, budget.share(0.5)):
            return real
        if exact == everything:
            return undecided("the run that was found is not a real one")
        stopping = [rule for rule in _stopping(problem, finding.run) if rule.span not in exact]
        read = reads(theory, [prop.condition]) - theory.rules.keys()
        related = [rule for rule in stopping if read & reads(theory, [rule.condition])]
        exact |= {rule.span for rule in related or stopping} or everything


def abstract_findings(
    problem: Problem, props: Sequence[n.Property], exact: Collection[Span], budget: Budget
) -> safety.Findings:
    problem = _asking(problem, props)
    return check_properties(replace(problem, theory=localized(problem.theory, problem.query, exact)), budget)


def _asking(problem: Problem, props: Sequence[n.Property]) -> Problem:
    return replace(problem, query=replace(problem.query, properties=(problem.query.properties[0], *props)))


def _replayed(problem: Problem, prop: n.Property, run: Run) -> Finding | None:
    with suppress(DylogError):
        for state in Replay(problem, run.inputs).after(list(map(_bare, run.events))):
            if state.settles(prop):
                return Finding(evidence(state, prop))
    return None


def _bare(event: Event) -> Event:
    term = t.plain(event.term)
    assert isinstance(term, Struct)
    return event._replace(term=term, outcome=None if event.outcome is None else t.plain(event.outcome))


class _RunSearch(CounterexampleSearch):
    """Looks only for a run, so it need not rule out errors first."""

    def _doubt(self) -> str | None:
        return "only some runs were searched"


def _along(problem: Problem, prop: n.Property, run: Run, budget: Budget) -> Finding | None:
    """A real run with the same calls, and any look-ups that their rules need."""
    opening = n.children(problem.query.program)[:-1]  # reads the clock, if there is one
    for rounds in (1, 2):
        steps = n.Seq((*opening, *_turns(problem.theory, run, rounds)), problem.query.span)
        path = replace(problem, query=replace(problem.query, program=steps), sliced=True)
        with suppress(Undecided, DylogError):
            found = safety.refute(_RunSearch(path, explore(path, budget), budget), [prop]).get(prop)
            if found and found.run:
                return _replayed(problem, prop, found.run)
    return None


def _turns(theory: n.Theory, run: Run, rounds: int) -> Iterator[n.Program]:
    """Each begins with a message from the model, and may stop there. So a look-up that is not needed does no harm."""
    turns = {does.received[0].name: (turn, does.reads) for turn, does in turns_of(theory).items() if does.received}
    finding = {key: lookups.need_name(source) for key, source in theory.comes_from.items()}
    for name in [event.term.name for event in run.events if event.term.name in turns]:
        needed = [] if name in finding.values() else [finding[key] for key in finding if key in turns[name][1]]
        yield from [n.children(turns[each][0].body)[0] for each in (*needed * rounds, name)]


def _stopping(problem: Problem, run: Run) -> Iterator[n.Rule]:
    """The rules that deny one of the run's calls, or lack a look-up for it, if each call is made all the same."""
    theory = problem.theory
    replay = Replay(replace(problem, theory=replace(theory, tell={}, told={}, possible={})), run.inputs)
    with suppress(DylogError):
        states = replay.after([])
        for event in map(_bare, run.events):
            call, lacking = event.term, lookups.lacking(event.term)
            for state in states[:1]:
                yield from [rule for rule in theory.tell.get(call.key, ()) if _rejects(state, rule, call)]
                yield from [x for x in theory.rules.get(lacking.key, ()) if _rejects(state, _negated(x), lacking)]
            states = replay.advance(states, [event])


def _negated(rule: n.Rule) -> n.Rule:
    return replace(rule, condition=rule.condition and n.Not(rule.condition, rule.span))


def _rejects(state: ReplayState, rule: n.Rule, event: Struct) -> bool:
    try:
        return bool(filters.rejections(state.evaluator, {event.key: [rule]}, event))
    except DylogError:
        return True
