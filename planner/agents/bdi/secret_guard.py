"""Keeps inputs and secrets out of an agent's explanations, and out of actions that are not `local`."""

from __future__ import annotations

from collections.abc import Iterable

from planner.language.patterns import subsumes
from planner.model.logic import terms as t
from planner.model.logic.terms import GIVEN, Struct, Term, Var
from planner.model.plans.interpreter import carried_names
from planner.model.semantics import information_flow, provenance
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.step.events import Act
from planner.model.step.machine import Machine
from planner.runtime.core.gate import Stopped


def without_secrets(machine: Machine, reasons: Iterable[Term], about: Term) -> Term:
    """The list of those reasons that carry no input or secret beyond what the thing that they explain does."""
    known = _secrets(machine, about)
    return t.make_list([reason for reason in reasons if _secrets(machine, reason) <= known])


def _secrets(machine: Machine, term: Term) -> set[str]:
    return {name for name, _ in carried_names(machine, Struct("", (term,))) if not name.startswith("from ")}


def require_local(evaluator: ConditionEvaluator, act: Act) -> None:
    """`check` sees to this where the text shows the flow. Decisions and remembered events hide it from that.

    As there, a value does not count just because its sender may be echoing what it was told.
    """
    context, term = evaluator.context, act.term
    if act.kind == "send" or any(subsumes(law.head, t.plain(term)) for law in context.theory.locals.get(term.key, ())):
        return
    direct = {origin for part in provenance.traced_parts(term) for origin, _ in part.own}
    direct.update([provenance.of_fluent(fluent) for _, fluent, _ in information_flow.content(context, term)])
    echoes = {origin for origin, _ in information_flow.told(evaluator, Var("Anyone"))} - direct
    for origin, _ in information_flow.carried(context, term):
        subject = origin.args[0] if origin.args else None
        is_secret = origin.name == provenance.FLUENT and isinstance(subject, Struct) and subject.key in context.secrets
        if origin not in echoes and (is_secret or origin.name == GIVEN):
            given = "a secret" if is_secret else f"${subject}"
            raise Stopped(f"`{term.name}` is given {given}, but is neither `local` nor a message")
