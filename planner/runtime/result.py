"""`planner.Result`: the status and the masked trace of a conversation that has stopped."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from planner.analysis.recursion import deep_recursion
from planner.language import parse_condition
from planner.model.ast.theory import terms_in
from planner.model.diagnostics import DylogError
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct
from planner.model.persistent.packed_log import PackedLog
from planner.runtime.core.conversation import SetAside, State
from planner.runtime.core.effects import LocalEffects
from planner.runtime.engine.driver import Driver
from planner.runtime.engine.durable_state import Status
from planner.runtime.transports.python_actions import Action
from planner.runtime.wire import term_python


@dataclass(frozen=True)
class Result:
    """How a conversation stands. It is true only if it completed. `trace` and `reason` mask inputs and secrets.

    `error` is what a bound function raised. It is not masked, so it is never printed. `set_aside` names each
    message that came and was not taken, such as a reply after its timer.
    """

    status: Status
    trace: list[str]
    reason: str | None
    conversation: str
    error: BaseException | None = field(default=None, repr=False, compare=False)
    _state: State | None = field(default=None, repr=False, compare=False)
    outputs: dict[str, Any] = field(default_factory=dict, repr=False)  # of an Arazzo workflow
    set_aside: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.status == "completed"

    @deep_recursion()
    def ask(self, condition: str) -> list[dict[str, term_python.Value]]:
        """The real values of the variables for which a condition holds now, such as `cinema(C)`."""
        assert self._state
        machine, read = self._state.role.machine, parse_condition(condition, self._state.role.agent)
        if unknown := [s for term in terms_in(read) for s in t.subterms(term) if _is_unknown_input(s, self._state)]:
            raise DylogError(f"the plan has no input called {unknown[0]}")
        wanted = [var for var in t.variables(*terms_in(read)) if var.name != "_"]
        rows = []
        for _, env in machine.evaluator(self._state.position.point).solve(read, {}):
            found = [(var.name, t.plain(machine.context.resolve(var, env))) for var in wanted]
            rows.append(tuple([(name, value) for name, value in found if not t.flags_of(value)]))
        return [
            {name: term_python.to_python(value, machine.theory.has_json) for name, value in row}
            for row in dict.fromkeys(rows)
        ]


def _is_unknown_input(term: t.Term, state: State) -> bool:
    return isinstance(term, Struct) and term.name == t.INPUT and term.args[0] not in state.role.inputs


def result_of(driver: Driver, skipped: int = 0) -> Result:
    """Its trace leaves out the first `skipped` events."""
    state, effects = driver.durable.state, driver.context.effects
    trace = [state.role.mask.event(event) for event in (driver.durable.trace or PackedLog()).since(skipped)]
    stopped_at = state.position.term.name if state.position.kind in ("action", "sense") else ""
    action = effects.actions.get(stopped_at) if isinstance(effects, LocalEffects) else None
    error = action.errors.get(state.id) if isinstance(action, Action) else None
    result = Result(driver.status, trace, driver.reason, state.id, error, state)
    result.set_aside.extend(filter(None, [set_aside_text(state, each) for each in driver.durable.set_aside or ()]))
    if state.role.mask.of_workflow:
        from planner.runtime.core.arazzo_redaction import outputs

        result.outputs.update(outputs(driver.durable.trace or (), state.role.mask.scrub))
    return result


def set_aside_text(state: State, command: SetAside) -> str | None:
    """None for a duplicate, which loses nothing, and for a message that the conversation's own `reason` names."""
    if command.why == "duplicate" or (command.why == "unexpected" and not command.message.by_callback):
        return None
    message = state.role.mask.message(command.message.term)
    return (
        f"dropped {message}: {command.reason}" if command.why == "dropped" else f"set aside ({command.why}): {message}"
    )
