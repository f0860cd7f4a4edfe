"""Concretization: turns a run of a policy's abstraction into a real run, or finds the rules that stand in its way.

The abstraction has weakened rules and fewer look-ups, so its run may be spurious. `replayed` tries the run as it is.
`with_same_calls` keeps only the order of its calls, and searches for arguments, results and look-ups that fit every
rule. That search has no loop, so it is bounded model checking of one path.

Each run that is returned has been replayed under all the rules. To find none proves nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from planner.analysis.policies.abstraction import turns_of, with_nothing_shown
from planner.language.static.occurrences import flat
from planner.language.static.read_write_sets import WHAT_WAS_TOLD, Footprint, reads
from planner.model.ast import lookups
from planner.model.ast import theory as n
from planner.model.diagnostics import DylogError, Undecided
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct
from planner.model.results import Finding, Run
from planner.model.step import filters
from planner.model.step.events import Event
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.cfa.symbolic_values import SymbolicValues
from planner.symbolic.solver.budget import Budget
from planner.verifier import safety
from planner.verifier.counterexample_search import CounterexampleSearch
from planner.verifier.replay import Replay, ReplayState
from planner.verifier.trace_notes import evidence

_LIST_LENGTHS = (0, 1)
_ONLY_A_GUARD_DENIES = (
    "the rules allow the last call; only a guard that runs this very query denies it, for this property"
)


def replayed(problem: Problem, prop: n.Property, run: Run) -> Finding | None:
    """The run as evidence for the property, if all the rules allow it. Calls that were not made are left out."""
    stops = [place for place, event in enumerate(run.events) if event.term is lookups.STOPPED]
    idle = {*stops, *[place - 1 for place in stops]}  # the model's request comes just before
    events = [_without_origins(event) for place, event in enumerate(run.events) if place not in idle]
    with suppress(DylogError):
        for state in Replay(problem, run.inputs).after(events):
            if state.settles(prop):
                found = evidence(state, prop)
                if prop.kind in ("always", "never") and state.event and state.event.kind == "send":
                    found = replace(found, notes=(*found.notes, (_ONLY_A_GUARD_DENIES, None)))
                return Finding(found)
    return None


def _without_origins(event: Event) -> Event:
    term = t.plain(event.term)
    assert isinstance(term, Struct)
    return event._replace(term=term, outcome=None if event.outcome is None else t.plain(event.outcome))


# Other values for the same calls


def with_same_calls(problem: Problem, prop: n.Property, run: Run, budget: Budget) -> Finding | None:
    """A real run that makes these calls in this order, with any look-ups that they need. Its lists are short."""
    opening = n.children(problem.query.program)[:-1]  # reads the clock, if there is one
    schedule = _Schedule(problem.theory, prop)
    for length in _LIST_LENGTHS:
        program = n.Seq((*opening, *schedule.steps(run, look_ups_each=length + 1)), problem.query.span)
        path = replace(problem, query=replace(problem.query, program=program), sliced=True)
        values = SymbolicValues(path.theory, path.query)
        values.list_length = length
        with suppress(Undecided, DylogError):
            found = safety.refute(_RunSearch(path, explore(path, budget, values=values), budget), [prop]).get(prop)
            if found and found.run:
                return replayed(problem, prop, found.run)
    return None


class _RunSearch(CounterexampleSearch):
    """Looks only for a run, so it need not rule out errors first."""

    def _doubt(self) -> str | None:
        return "only some runs were searched"


class _Turn(NamedTuple):
    """One round of `any_calls`, with what the rules and laws of its messages read."""

    step: n.Program
    reads: set[Key]


class _Schedule:
    """Writes a run's calls as a program with no loop. Before each call come the turns that may have to precede it.

    A turn for a call or a look-up may stop after the model's request, so one that is not needed does no harm.
    """

    def __init__(self, theory: n.Theory, prop: n.Property) -> None:
        self._theory = theory
        self._look_ups = {key: lookups.need_name(source) for key, source in theory.comes_from.items()}
        self._turns: dict[str, _Turn] = {}  # by the name of their first event
        self._verdicts: list[n.Program] = []
        tests = [prop.condition, *[rule.condition for rule in flat(theory.tell)]]
        verdicts_matter = WHAT_WAS_TOLD in reads(theory, tests)
        for clause, does in turns_of(theory).items():
            if does.received or n.NOW in does.writes:
                name = does.received[0].name if does.received else n.NOW[0]
                self._turns[name] = _Turn(n.children(clause.body)[0], self._read_by_messages(does))
            elif does.sent and verdicts_matter:
                self._verdicts.append(n.Choice((n.children(clause.body)[0], n.Seq((), clause.span)), clause.span))

    def steps(self, run: Run, look_ups_each: int) -> Iterator[n.Program]:
        """A call may need a fluent for several keys, so each of its look-ups is offered that many times."""
        for name in [event.term.name for event in run.events if event.term.name in self._turns]:
            is_look_up = name in self._look_ups.values()
            yield from () if is_look_up else self._verdicts
            clock = [n.NOW[0]] if self._theory.has_clock and n.NOW in self._turns[name].reads else []
            needed = [] if is_look_up else self._look_ups_before(name)
            yield from [self._turns[each].step for each in (*clock, *needed * look_ups_each, name)]

    def _look_ups_before(self, call: str) -> list[str]:
        """Those that its rules and laws need, after those that these look-ups need themselves."""

        def needed_by(name: str) -> list[str]:
            return [self._look_ups[key] for key in reversed(self._look_ups) if key in self._turns[name].reads]

        _, *needed = reachable([call], needed_by)
        return needed[::-1]

    def _read_by_messages(self, turn: Footprint) -> set[Key]:
        """The turn also reads what it forgets, but that needs no look-up."""
        theory, keys = self._theory, [message.key for message in (*turn.sent, *turn.received)]
        laws: list[n.Rule | n.Effect] = [law for key in keys for law in theory.tell.get(key, ())]
        laws += [law for key in keys for law in theory.effects.get(key, ())]
        return reads(theory, [law.condition for law in laws])


# Why a run is spurious


def blocking_rules(problem: Problem, run: Run) -> Iterator[n.Rule]:
    """The rules that deny one of the run's calls, or lack a look-up for it, if each call is made all the same."""
    is_shown = any(event.term.name == lookups.SEES for event in run.events)
    theory = problem.theory if is_shown else with_nothing_shown(problem.theory)
    # A state keeps only the events that some condition reads, so the rules stay, under a name that no call has.
    unenforced = replace(theory, tell={("no event", 0): flat(theory.tell)}, told={}, possible={})
    replay = Replay(replace(problem, theory=unenforced), run.inputs)
    with suppress(DylogError):
        states = replay.after([])
        for event in map(_without_origins, run.events):
            call, lacking = event.term, lookups.lacking(event.term)
            for state in states[:1]:
                yield from [rule for rule in theory.tell.get(call.key, ()) if _rejects(state, rule, call)]
                yield from [x for x in theory.rules.get(lacking.key, ()) if _rejects(state, _negated(x), lacking)]
            states = replay.advance(states, [event])


def _negated(rule: n.Rule) -> n.Rule:
    return replace(rule, condition=rule.condition and n.Not(rule.condition, rule.span))


def _rejects(state: ReplayState, rule: n.Rule, event: Struct) -> bool:
    """An error stops a call too."""
    try:
        return bool(filters.rejections(state.evaluator, {event.key: [rule]}, event))
    except DylogError:
        return True
