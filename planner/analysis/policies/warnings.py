"""Warns of a rule that can never deny, and of a tool that can never be called.

Each warning rests on a proof. The questions with the least to read go first, and those for which no time is left are
not asked.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from planner.analysis.policies.refinement import decide
from planner.language.messages import warning
from planner.language.policies.lookups import guarded_calls
from planner.language.static.read_write_sets import reads
from planner.model.ast import lookups
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic, DylogError, Span, Undecided
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct
from planner.model.step import filters
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget


class _Question(NamedTuple):
    """The warning is due if no run breaks any of the claims."""

    claims: list[n.Property]
    cost: int
    warning: Diagnostic


def warnings(problem: Problem, budget: Budget) -> Iterator[Diagnostic]:
    for question in sorted(_questions(problem), key=lambda question: question.cost):
        with suppress(DylogError, Undecided):  # a verdict reports the errors that matter to it
            claims = question.claims
            if all(budget.left > 0 and decide(problem, [each], budget)[each].is_ruled_out for each in claims):
                yield question.warning


def _questions(problem: Problem) -> Iterator[_Question]:
    """But for those that one call in the first state answers."""
    theory, by_place = problem.theory, dict[Span, list[n.Rule]]()
    denying: set[Span] = set()
    for call in guarded_calls(theory):
        rules = theory.tell.get(call.key, ())
        for rule in rules:
            by_place.setdefault(rule.span, []).append(rule)
        denials = _first_denials(problem, call)
        denying |= denials or set()
        if denials != set():
            advice = "no state and no arguments pass all its rules"
            said = warning(
                f"`{call.name}` can never be called", rules[0].span if rules else theory.messages[call.key].span, advice
            )
            cost = len(reads(theory, [rule.condition for rule in rules])) + len(rules)
            yield _Question([n.before(call, n.Holds(t.FALSE, said.span or problem.query.span))], cost, said)
    for place, rules in [(place, rules) for place, rules in by_place.items() if place not in denying]:
        name = f"the rule {t.quote(rules[0].name)}" if rules[0].name else "this rule"
        said = warning(f"{name} can never deny a call", place, "it holds of every call, in every state that can come")
        claims = [n.before(_picked(rule.head), rule.condition) for rule in rules if rule.condition]
        yield _Question(claims, len(reads(theory, [rules[0].condition])) * len(rules), said)


def _first_denials(problem: Problem, call: Struct) -> set[Span] | None:
    """The rules that deny a plain call before anything has happened or been looked up. None if that cannot be told."""
    theory = problem.theory
    with suppress(DylogError, Undecided):
        machine = problem.machine({name: records.example(each.type) for name, each in theory.inputs.items()})
        plain = Struct(call.name, (*call.args[:2], records.example(theory.messages[call.key].forms[0][-1])))
        return {x.span for _, x in filters.rejections(machine.evaluator(machine.start().point), theory.tell, plain)}
    return None


def _picked(call: Struct) -> Struct:
    """The message in which the model asks for the call, which comes whether or not the call is then made."""
    return Struct(lookups.pick_name(call.name), (lookups.MODEL, call.args[0], call.args[2]))
