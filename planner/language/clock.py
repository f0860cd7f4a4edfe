"""Gives `now` its meaning in a spec that has none of its own for it.

The step `now(T)` reads the clock, and the condition `now(T)` gives the last reading. Where a spec has that condition,
its programs also read the clock at their start and after each event but a send. What follows an event then does not
depend on the way that took it, so the readings add no choice and take none away.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from planner.language.patterns import called, direction, rules_with, strip_prefixes
from planner.language.static.occurrences import Use, UseIndex, flat
from planner.model.ast import theory as n
from planner.model.ast.theory import NOW
from planner.model.diagnostics import Diagnostic, Span
from planner.model.logic import types
from planner.model.logic.terms import Key, Struct, Term, Var

_DEFINING = ("written", "rule", "clause", "law")


def with_clock(theory: n.Theory) -> n.Theory:
    """The theory with the law of `now`, if it uses the clock. An agent that lives on has a `now` of its own."""
    if theory.life or NOW in theory.messages or not any(NOW[0] in source.text for source in theory.sources):
        return theory
    uses = [use for use in UseIndex(theory).uses if _is_now(use.term)]
    meant = [use for use in uses if use.role == "step" or (use.role == "read" and theory.has_json)]
    if not meant or any(use.role in _DEFINING for use in uses):
        return theory
    time = Var("Time")
    law = n.Senses(Struct(NOW[0], (time,)), (Struct(NOW[0], (types.Pick(time, types.TIME).term,)),), meant[0].span)
    return replace(theory, senses={**theory.senses, NOW: [law]}, has_clock=True, has_json=True)


def _is_now(term: Term) -> bool:
    return isinstance(fluent := strip_prefixes(term), Struct) and fluent.key == NOW


def _tests(index: UseIndex) -> list[Use]:
    return [use for use in index.of("read") if _is_now(use.term)] if index.theory.has_clock else []


def check(index: UseIndex) -> Iterator[Diagnostic]:
    theory, tests = index.theory, _tests(index)
    for use in tests:
        if strip_prefixes(use.term) is not use.term:
            yield Diagnostic("`now` gives the time, and cannot stand under `-`, `B`, `M` or `U`", use.span)
    timed = rules_with(theory.rules, _tests_clock) if tests else frozenset()
    for event, condition in _read_before_events(theory) if tests else ():
        for atom in n.atoms(condition) if _comes(theory, event) else ():
            if _tests_clock(atom) or called(atom, theory.rules) in timed:
                message = f"this would read the time from before the wait for `{event.name}`"
                hint = "read the clock once it has come, as in `…; now(T); note(T)`, and speak of that later step"
                yield Diagnostic(message, atom.span, hint)


def _tests_clock(atom: n.Condition) -> bool:
    return isinstance(atom, n.Holds) and _is_now(atom.term)


def _read_before_events(theory: n.Theory) -> Iterator[tuple[Struct, n.Condition | None]]:
    laws: list[n.Effect | n.Rule] = [*flat(theory.effects), *flat(theory.told)]
    yield from [(law.head, law.condition) for law in laws]
    for claim in [prop.condition for query in theory.queries.values() for prop in query.properties]:
        if isinstance(claim, n.Unmet) and isinstance(claim.occurs.event, Struct):
            yield claim.occurs.event, claim.condition


def _comes(theory: n.Theory, event: Struct) -> bool:
    return direction(event, theory.agent) == "in" if event.key in theory.messages else event.key == n.AFTER


def with_readings(theory: n.Theory) -> n.Theory:
    """The theory with the readings that its conditions need."""
    of_all = [atom for prop in theory.system.properties for atom in n.atoms(prop.condition)] if theory.system else []
    if not theory.has_clock or not (_tests(UseIndex(theory)) or any(map(_tests_clock, of_all))):
        return theory

    def begun(program: n.Program) -> n.Program:
        first = [] if _needs_no_time(theory, program, set()) else [_reading(program.span)]
        return n.Seq((*first, _timed(theory, program)), program.span)

    procedures = {
        key: [replace(clause, body=_timed(theory, clause.body)) for clause in clauses]
        for key, clauses in theory.procedures.items()
    }
    queries = {name: replace(query, program=begun(query.program)) for name, query in theory.queries.items()}
    return replace(theory, procedures=procedures, queries=queries)


def _reading(span: Span) -> n.Step:
    return n.Step(Struct(NOW[0], (Var("_", 10**8 + span.start),)), span)


def _needs_no_time(theory: n.Theory, program: n.Program, entered: set[Key]) -> bool:
    """Whether it surely begins with a wait or a reading. A server must not act before its first request."""
    if isinstance(program, n.Seq | n.Choice):
        firsts = program.programs[:1] if isinstance(program, n.Seq) else program.programs
        return bool(firsts) and all(_needs_no_time(theory, first, entered) for first in firsts)
    if not isinstance(program, n.Step) or (key := program.term.key) in entered:
        return False
    if key in theory.procedures:
        return all(_needs_no_time(theory, clause.body, entered | {key}) for clause in theory.procedures[key])
    return key == NOW or (key in theory.messages and _comes(theory, program.term))


def _timed(theory: n.Theory, program: n.Program) -> n.Program:
    match program:
        case n.Seq() | n.Choice():
            return replace(program, programs=tuple([_timed(theory, part) for part in program.programs]))
        case n.If():
            return replace(program, then=_timed(theory, program.then), otherwise=_timed(theory, program.otherwise))
        case n.While() | n.For():
            return replace(program, body=_timed(theory, program.body))
        case n.Step(term=step) if step.key != NOW and step.key not in theory.procedures:
            if step.key not in theory.messages or direction(step, theory.agent) != "out":
                return n.Seq((program, _reading(program.span)), program.span)
    return program
