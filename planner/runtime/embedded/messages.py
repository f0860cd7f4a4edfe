"""Makes a message from the Python values that an application delivers.

One that no wait could ever take is refused, since it would be acknowledged and then kept for ever.
"""

from __future__ import annotations

from collections.abc import Sequence

from planner.language.messages import code, suggest
from planner.model.ast.theory import Step, parts
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import Key, Struct
from planner.model.plans.graph import Plan
from planner.model.step import forms
from planner.runtime.core.plan_runner import PlanRunner, awaited_patterns
from planner.runtime.transports.peers_file import agent_named
from planner.runtime.wire import term_json, term_python
from planner.runtime.wire.term_python import Value


def awaited_message(role: PlanRunner, sender: str, name: str, values: Sequence[Value]) -> Struct:
    agent, context = agent_named(sender), role.machine.context
    try:
        given = [term_python.from_python(value, role.plan.theory.has_json) for value in values]
    except term_json.Malformed as error:
        raise DylogError(f"the message cannot be delivered: {error}") from None
    term, awaited = Struct(name, (agent, role.agent, *given)), awaited_patterns(role.plan, agent)
    if agent is role.agent or all(pattern.key != term.key for pattern in awaited):
        count = f"{len(values)} value{'s' * (len(values) != 1)}"
        hint = suggest(name, {pattern.name for pattern in awaited} - {name})
        raise DylogError(Diagnostic(f"the plan never waits for {code(name)} from {agent} with {count}", hint=hint))
    problem = f"the plan waits for no `{name}` with these values"
    for step in _steps(role.plan, term.key):
        for pattern in forms.typed(context, step):
            declared = term_python.as_declared(term, pattern)
            assert isinstance(declared, Struct)
            if forms.fits(context, declared) is not True:
                problem = f"`{name}` {forms.mismatch(context, declared)}"
            elif role.may_match(step, declared):
                return declared
    raise DylogError(problem)


def _steps(plan: Plan, key: Key) -> list[Struct]:
    """As the spec writes them. Unlike the plan's patterns, they have types."""
    bodies = [clause.body for clauses in plan.theory.procedures.values() for clause in clauses]
    steps = [part for program in (plan.query.program, *bodies) for part in parts(program) if isinstance(part, Step)]
    return [step.term for step in steps if step.term.key == key]
