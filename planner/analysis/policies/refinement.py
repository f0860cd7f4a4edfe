"""Counterexample-guided abstraction refinement (CEGAR) over the rules of a policy.

A property is first checked with weak rules, and a proof there is one for the policy. A run there names some calls, and
those are tried in that order under all the rules, which takes no loop. If they cannot be made, the rules that stopped
the run become exact. So only a run that every rule allows is reported.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from planner.analysis.policies.abstraction import Precision, localized, turns_of, with_nothing_shown
from planner.analysis.policies.secrecy import as_order_of_calls
from planner.language.static.occurrences import flat
from planner.language.static.read_write_sets import ANYTHING, WHAT_WAS_TOLD, Footprint, reads
from planner.model.ast import lookups
from planner.model.ast import theory as n
from planner.model.diagnostics import DylogError, Span, Undecided
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct
from planner.model.results import RULED_OUT, Finding, Run, undecided
from planner.model.step import filters
from planner.model.step.events import Event
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.cfa.symbolic_values import SymbolicValues
from planner.symbolic.solver.budget import Budget
from planner.verifier import safety
from planner.verifier.check import check_pointwise, check_properties
from planner.verifier.counterexample_search import CounterexampleSearch
from planner.verifier.replay import Replay, ReplayState
from planner.verifier.trace_notes import evidence

_POINTWISE = ("goal", "always", "never", "sometimes")
_LIGHT_REFINEMENTS = 2
_STOPPED = "the rules allow the last call; only a guard that runs this very query denies it, for this property"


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
    """The properties share their first abstraction."""
    if props[0].kind not in _POINTWISE:
        return check_properties(_asking(problem, [problem.query.properties[0], *props]), budget)
    found = {prop: finding for prop in props if (finding := _by_order_of_calls(problem, prop, budget.share(0.7)))}
    if rest := [prop for prop in props if prop not in found]:
        precision = _first_precision(problem.theory, rest[0])
        first = _abstract_findings(_asking(problem, rest), precision, budget)
        found |= {prop: _refined(_asking(problem, [prop]), first[prop], precision, budget) for prop in rest}
    return found


def _by_order_of_calls(problem: Problem, prop: n.Property, budget: Budget) -> Finding | None:
    """The model is not shown a look-up, so a leak is more often found without those."""
    for with_look_ups in (True, False):
        if not (reduced := as_order_of_calls(problem, prop, with_look_ups)):
            break
        found = decide(reduced, reduced.query.properties, budget).values()
        if with_look_ups and all(finding.is_ruled_out for finding in found):
            return Finding(None, trusted=tuple([item for finding in found for item in finding.trusted]))
        for run in [finding.run for finding in found if finding.run]:
            if real := _along(_asking(problem, [prop]), prop, run, budget):
                return real
    return None


def _asking(problem: Problem, props: Sequence[n.Property]) -> Problem:
    return replace(problem, query=replace(problem.query, properties=tuple(props)))


def _first_precision(theory: n.Theory, prop: n.Property) -> Precision:
    """What it reads, and the sets that change along with that. A run to show needs every set, to be a real one."""
    claim = prop.condition
    read = reads(theory, [claim.condition if isinstance(claim, n.Unmet) else claim])
    changes = [Footprint(theory).effects(laws[0].head) for laws in theory.effects.values()]
    beside = set[Key]().union(*[changed for changed in changes if prop.kind == "sometimes" or changed & read])
    return Precision(frozenset(read | _sets(theory, beside)))


def _sets(theory: n.Theory, keys: Iterable[Key]) -> set[Key]:
    """A set of names costs a proof little. A table of records costs it much."""
    return {key for key in keys if key[1] <= 1 and key not in theory.comes_from and key != ANYTHING}


def _abstract_findings(problem: Problem, precision: Precision, budget: Budget) -> safety.Findings:
    """An error counts only on a run that all the rules allow."""
    try:
        return check_pointwise(replace(problem, theory=localized(problem.theory, problem.query, precision)), budget)
    except DylogError:
        exact = _everything(problem.theory)
        return check_pointwise(replace(problem, theory=localized(problem.theory, problem.query, exact)), budget)


def _everything(theory: n.Theory) -> Precision:
    places = [rule.span for rule in flat(theory.tell)] + [law.span for law in flat(theory.effects)]
    return Precision(frozenset(), frozenset(places))


def _refined(problem: Problem, finding: Finding, precision: Precision, budget: Budget) -> Finding:
    theory, (prop,) = problem.theory, problem.query.properties
    while run := finding.run:
        if real := _replayed(problem, prop, run):
            return real
        stopping = {x.span: reads(theory, [x.condition]) for x in _stopping(problem, run)}
        stopping = {place: read - theory.rules.keys() for place, read in stopping.items()}
        if not (better := _light_refinement(theory, prop, precision, stopping)):
            if real := _along(problem, prop, run, budget.share(0.5)):
                return real
            if precision == _everything(theory):
                return undecided("the run that was found is not a real one")
            added = stopping.keys() - precision.exact
            better = precision._replace(exact=precision.exact | added) if added else _everything(theory)
        finding = _abstract_findings(problem, precision := better, budget)[prop]
    return finding


def _light_refinement(
    theory: n.Theory, prop: n.Property, precision: Precision, stopping: dict[Span, set[Key]]
) -> Precision | None:
    """One rule that is about the property's fluents and reads no table that calls change, or else more sets."""
    read, sets = reads(theory, [prop.condition]), _sets(theory, set[Key]().union(*stopping.values()))
    cheap, tables = precision.visible | sets | theory.comes_from.keys(), read - sets
    related = [x for x, keys in stopping.items() if keys & tables and keys <= cheap and x not in precision.exact]
    if related and len(precision.exact) < _LIGHT_REFINEMENTS:
        return precision._replace(exact=precision.exact | {min(related, key=lambda place: len(stopping[place]))})
    return None if sets <= precision.visible else precision._replace(visible=precision.visible | sets)


def _replayed(problem: Problem, prop: n.Property, run: Run) -> Finding | None:
    """Without the turns in which nothing was made."""
    idle = {place - back for place, x in enumerate(run.events) if x.term is lookups.STOPPED for back in (0, 1)}
    events = [_bare(event) for place, event in enumerate(run.events) if place not in idle]
    with suppress(DylogError):
        for state in Replay(problem, run.inputs).after(events):
            if state.settles(prop):
                found = evidence(state, prop)
                is_stopped = prop.kind in ("always", "never") and state.event and state.event.kind == "send"
                return Finding(replace(found, notes=(*found.notes, (_STOPPED, None))) if is_stopped else found)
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
    """A real run with the same calls, and any look-ups that their rules need. Its lists have at most one item."""
    opening = n.children(problem.query.program)[:-1]  # reads the clock, if there is one
    follows_data = WHAT_WAS_TOLD in reads(
        problem.theory, [prop.condition, *[x.condition for x in flat(problem.theory.tell)]]
    )
    for length in (0, 1):
        steps = n.Seq((*opening, *_turns(problem.theory, run, length + 1, follows_data)), problem.query.span)
        path = replace(problem, query=replace(problem.query, program=steps), sliced=True)
        values = SymbolicValues(path.theory, path.query)
        values.list_length = length
        with suppress(Undecided, DylogError):
            found = safety.refute(_RunSearch(path, explore(path, budget, values=values), budget), [prop]).get(prop)
            if found and found.run:
                return _replayed(problem, prop, found.run)
    return None


def _turns(theory: n.Theory, run: Run, rounds: int, follows_data: bool) -> Iterator[n.Program]:
    """Each begins with a message from the model, and may stop there. So a look-up that is not needed does no harm."""
    every = turns_of(theory).items()
    firsts = [
        (x.received[0].key if x.received else n.NOW, turn, x) for turn, x in every if x.received or n.NOW in x.writes
    ]
    turns = {name: (turn, _read_by_messages(theory, does)) for (name, _), turn, does in firsts}
    finding = {key: lookups.need_name(source) for key, source in theory.comes_from.items()}
    verdicts = [turn.body for turn, does in every if WHAT_WAS_TOLD in does.writes and not does.received]
    shown = [n.Choice((n.children(body)[0], n.Seq((), body.span)), body.span) for body in verdicts]

    def look_ups_of(name: str) -> list[str]:
        return [finding[key] for key in reversed(finding) if key in turns[name][1]]

    for name in [event.term.name for event in run.events if event.term.name in turns]:
        yield from shown if follows_data and name not in finding.values() else ()
        needed = [] if name in finding.values() else list(reachable([name], look_ups_of))[:0:-1]
        clock = [n.NOW[0]] if theory.has_clock and n.NOW in turns[name][1] else []
        yield from [n.children(turns[each][0].body)[0] for each in (*clock, *needed * rounds, name)]


def _read_by_messages(theory: n.Theory, turn: Footprint) -> set[Key]:
    """By the rules and laws of its calls and replies. The turn also reads what it forgets, which needs no look-up."""
    keys = [message.key for message in (*turn.sent, *turn.received)]
    laws: list[n.Rule | n.Effect] = [law for key in keys for law in theory.tell.get(key, ())]
    laws += [law for key in keys for law in theory.effects.get(key, ())]
    return reads(theory, [law.condition for law in laws])


def _stopping(problem: Problem, run: Run) -> Iterator[n.Rule]:
    """The rules that deny one of the run's calls, or lack a look-up for it, if each call is made all the same."""
    is_shown = any(event.term.name == lookups.SEES for event in run.events)
    theory = problem.theory if is_shown else with_nothing_shown(problem.theory)
    idle = {("no event", 0): list(flat(theory.tell))}  # a state keeps only the events that some condition reads
    replay = Replay(replace(problem, theory=replace(theory, tell=idle, told={}, possible={})), run.inputs)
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
