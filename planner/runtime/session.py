"""Sees conversations through to where they stop: new ones, and those that the journal holds."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from planner.language import parse_condition
from planner.model.ast.theory import terms_in
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct
from planner.runtime.connection_setup import Setup
from planner.runtime.core.conversation import State
from planner.runtime.core.effects import Local
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.engine.driver import Driver
from planner.runtime.engine.durable_state import Status
from planner.runtime.engine.engine import Engine
from planner.runtime.engine.manual_resolution import Resolution, apply_resolution
from planner.runtime.transports.peers_file import Peer
from planner.runtime.transports.python_actions import Action
from planner.runtime.wire import term_python
from planner.runtime.wire.envelope import ConversationId

if TYPE_CHECKING:
    from planner.runtime.journal.store import Row

T = TypeVar("T")


@dataclass(frozen=True)
class Result:
    """How a conversation stands. It is true only if it completed. Inputs are masked in `trace` and `reason`.

    `error` is what a bound function raised. It is not masked, so it is never printed.
    """

    status: Status
    trace: list[str]
    reason: str | None
    conversation: str
    error: BaseException | None = field(default=None, repr=False, compare=False)
    _state: State | None = field(default=None, repr=False, compare=False)
    outputs: dict[str, Any] = field(default_factory=dict, repr=False)  # of an Arazzo workflow

    def __bool__(self) -> bool:
        return self.status == "completed"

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
        return [{name: term_python.to_python(value) for name, value in row} for row in dict.fromkeys(rows)]


def _is_unknown_input(term: t.Term, state: State) -> bool:
    return isinstance(term, Struct) and term.name == t.INPUT and term.args[0] not in state.role.inputs


def result_of(driver: Driver) -> Result:
    state, effects = driver.durable.state, driver.engine.effects
    trace = [state.role.mask.event(event) for event in driver.durable.trace or ()]
    stopped_at = state.position.term.name if state.position.kind in ("action", "sense") else ""
    action = effects.actions.get(stopped_at) if isinstance(effects, Local) else None
    result = Result(
        driver.status, trace, driver.reason, state.id, action.error if isinstance(action, Action) else None, state
    )
    if state.role.mask.of_workflow:
        from planner.runtime.arazzo.redaction import outputs

        result.outputs.update(outputs(driver.durable.trace or (), state.role.mask.scrub))
    return result


def conversation_id(given: str | None) -> str:
    try:
        return secrets.token_hex(16) if given is None else str(msgspec.convert(given, ConversationId))
    except msgspec.ValidationError:
        raise DylogError(
            "a conversation's id is up to 100 letters, digits and `._:-`, and starts with a letter or digit"
        ) from None


def start(engine: Engine, role: PlanRunner, conversation: str | None = None) -> Driver:
    name = conversation_id(conversation)
    if engine.journal and any(row.agent == str(role.agent) for row in engine.journal.rows(name)):
        raise DylogError(
            Diagnostic(f"the journal already has a conversation {name}", hint="`dylog resume` takes it up")
        )
    return engine.begin(role, name)


def take_up(engine: Engine, role: PlanRunner, row: Row, resolution: Resolution) -> Driver:
    assert engine.journal
    log, past = engine.journal.read(row)
    driver = engine.restore(role, row.id, past, log, traced=True)
    apply_resolution(driver, resolution)
    if not driver.durable.finished:
        log.mark("open")
    return driver


async def see_through(
    engine: Engine,
    prepare: Callable[[], Sequence[Driver]],
    setup: Setup,
    peers: Mapping[str, Peer],
    agent: Struct,
) -> list[Result]:
    """Closes the engine. The port for callbacks is taken before `prepare` puts anything in the journal."""
    async with AsyncExitStack() as stack:
        stack.push_async_callback(engine.close)
        if setup.listen is not None:
            from planner.runtime.server.dispatch import Dispatcher
            from planner.runtime.server.http import Endpoint, listening

            dispatcher = Dispatcher(engine, agent)
            await stack.enter_async_context(listening(Endpoint(dispatcher, peers), setup.host, setup.listen))
        drivers = prepare()
        for driver in drivers:
            if setup.listen is not None:
                dispatcher.known[driver.durable.state.id] = driver
            driver.resume()
        for driver in drivers:
            await engine.until_stopped(driver)
        return [result_of(driver) for driver in drivers]


def complete(work: Coroutine[Any, Any, T]) -> T:
    """Also where a loop is already running, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)
