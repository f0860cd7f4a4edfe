"""Refuses an action that is given a secret and is not `local`: it may be a message that nobody declared."""

from collections.abc import Iterator

from planner.language.checks.steps import looks_like_message, message_declaration
from planner.language.messages import pattern, shown
from planner.language.patterns import is_input
from planner.language.static.occurrences import UseIndex, flat
from planner.language.static.taint import TaintAnalysis
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic
from planner.model.logic.terms import variables


def check(index: UseIndex) -> Iterator[Diagnostic]:
    theory = index.theory
    always_local = {law.head.key for law in flat(theory.locals) if list(law.head.args) == variables(law.head)}
    if index.actions <= always_local or not (theory.secrets or theory.inputs):
        return
    roots: list[n.Query | n.Clause] = [*theory.queries.values(), *index.agent_clauses, *flat(theory.procedures)]
    for step, origin in TaintAnalysis(theory, roots).exposures.items():
        action = step.term
        kind = "input" if is_input(origin) else "secret"
        declare = message_declaration(action) if looks_like_message(action, theory.agent) else "`message`"
        hint = f"if it sends nothing, say `local {pattern(action.key)}.`; otherwise declare it with {declare}"
        if action.key in theory.locals:
            hint = f"{shown(theory.locals[action.key][0].head)} does not cover it: say `local {pattern(action.key)}.`"
        message = (
            f"the action `{action.name}` is given the {kind} {shown(origin)}, but is neither `local` nor a message"
        )
        yield Diagnostic(message, step.span, hint)
