"""Sees conversations through to where they stop: new ones, and those that the journal holds."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import msgspec

from planner.language import parse_condition
from planner.model import terms as t
from planner.model.source import Diagnostic, DylogError
from planner.model.terms import Struct
from planner.model.theory import terms_in
from planner.runtime import entries, values
from planner.runtime.actions import Action
from planner.runtime.conversation import Arrived, Done, Failed, Message, Send, State, TimedOut
from planner.runtime.dialogue import Status
from planner.runtime.driver import Driver
from planner.runtime.engine import Engine
from planner.runtime.envelope import ConversationId
from planner.runtime.peers import Peer
from planner.runtime.role import Role
from planner.runtime.setup import Setup
from planner.runtime.world import Local

if TYPE_CHECKING:
    from planner.runtime.journal import Row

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
    error: Exception | None = field(default=None, repr=False, compare=False)
    _state: State | None = field(default=None, repr=False, compare=False)
    outputs: dict[str, Any] = field(default_factory=dict, repr=False)  # of an Arazzo workflow

    def __bool__(self) -> bool:
        return self.status == "completed"

    def ask(self, condition: str) -> list[dict[str, values.Value]]:
        """The real values of the variables for which a condition holds now, such as `cinema(C)`."""
        assert self._state
        machine, read = self._state.role.machine, parse_condition(condition, self._state.role.agent)
        if unknown := [s for term in terms_in(read) for s in t.subterms(term) if _is_unknown_input(s, self._state)]:
            raise DylogError(f"the plan has no input called {unknown[0]}")
        wanted = [var for var in t.variables(*terms_in(read)) if var.name != "_"]
        rows = []
        for _, env in machine.solver(self._state.position.point).solve(read, {}):
            found = [(var.name, t.plain(machine.context.resolve(var, env))) for var in wanted]
            rows.append(tuple([(name, value) for name, value in found if not t.flags_of(value)]))
        return [{name: values.to_python(value) for name, value in row} for row in dict.fromkeys(rows)]


def _is_unknown_input(term: t.Term, state: State) -> bool:
    return isinstance(term, Struct) and term.name == t.INPUT and term.args[0] not in state.role.inputs


def result_of(driver: Driver) -> Result:
    state, world = driver.dialogue.state, driver.engine.world
    trace = [state.role.mask.event(event) for event in driver.dialogue.trace or ()]
    stopped_at = state.position.term.name if state.position.kind in ("action", "sense") else ""
    action = world.actions.get(stopped_at) if isinstance(world, Local) else None
    result = Result(
        driver.status, trace, driver.reason, state.id, action.error if isinstance(action, Action) else None, state
    )
    if state.role.mask.of_workflow:
        from planner.runtime.workflows.showing import outputs

        result.outputs.update(outputs(driver.dialogue.trace or (), state.role.mask.scrub))
    return result


def conversation_id(given: str | None) -> str:
    try:
        return secrets.token_hex(16) if given is None else str(msgspec.convert(given, ConversationId))
    except msgspec.ValidationError:
        raise DylogError(
            "a conversation's id is up to 100 letters, digits and `._:-`, and starts with a letter or digit"
        ) from None


def start(engine: Engine, role: Role, conversation: str | None = None) -> Driver:
    name = conversation_id(conversation)
    if engine.journal and any(row.agent == str(role.agent) for row in engine.journal.rows(name)):
        raise DylogError(
            Diagnostic(f"the journal already has a conversation {name}", hint="`dylog resume` takes it up")
        )
    return engine.begin(role, name)


@dataclass(frozen=True)
class Ruling:
    """What the user has to say about a conversation that is taken up again."""

    in_doubt: Literal["done", "again"] | None = None
    replies: Sequence[Message] = ()
    abandon: bool = False


def take_up(engine: Engine, role: Role, row: Row, ruling: Ruling) -> Driver:
    assert engine.journal
    page, past = engine.journal.read(row)
    driver = engine.restore(role, row.id, past, page, traced=True)
    rule(driver, ruling)
    if not driver.dialogue.finished:
        page.mark("open")
    return driver


def rule(driver: Driver, ruling: Ruling) -> None:
    dialogue, replies = driver.dialogue, list(ruling.replies)
    senses = ruling.in_doubt == "done" and dialogue.state.position.kind == "sense"
    outcome = replies.pop(0).term if senses and replies else None
    _check(driver, ruling, outcome, replies)
    if ruling.abandon:
        driver.record(Failed("it was abandoned"))
    elif ruling.in_doubt == "again":
        driver.record(entries.Missed())
    elif ruling.in_doubt == "done":
        order = dialogue.state.order
        driver.record(Done(outcome))
        if isinstance(order, Send) and (earlier := dialogue.answers.get(order.message.term.args[1])):
            driver.record(entries.Answered(earlier.peer, None, None, earlier.memo))  # its reply may yet be brought
    elif dialogue.deadline is not None and dialogue.deadline <= driver.engine.clock():
        driver.record(TimedOut())
    for message in replies:
        driver.record(Arrived(message))


def _check(driver: Driver, ruling: Ruling, outcome: Struct | None, replies: list[Message]) -> None:
    """A slip of the user's must not break off a conversation."""
    state = driver.dialogue.state
    role, position = state.role, state.position
    if ruling.in_doubt and (driver.busy or not driver.dialogue.began):
        raise DylogError(f"nothing is in doubt in conversation {state.id}")
    if ruling.in_doubt == "done" and position.kind == "sense" and not (outcome and role.move(position, outcome)):
        raise DylogError(Diagnostic(role.expectation(position), hint="give its outcome with --reply"))
    for message in replies:
        term = message.term
        if term.key not in role.plan.theory.messages or term.args[1] is not role.agent or term.args[0] is role.agent:
            raise DylogError(f"{role.mask.message(term)} is not a message of the spec that {role.agent} can receive")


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
            from planner.runtime.server import Endpoint, listening
            from planner.runtime.service import Switchboard

            switchboard = Switchboard(engine, agent)
            await stack.enter_async_context(listening(Endpoint(switchboard, peers), setup.host, setup.listen))
        drivers = prepare()
        for driver in drivers:
            if setup.listen is not None:
                switchboard.known[driver.dialogue.state.id] = driver
            driver.resume()
        for driver in drivers:
            await engine.settle(driver)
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
