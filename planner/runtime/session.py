"""Assembles a run: the proof, the transports, the journal, the engine and the port.

`dylog run`, `resume` and `serve`, and `planner.run`, `planner.resume` and `planner.Runtime`, all come through here, so
an option means the same to each. No plan takes a step before it has been proved again. Nothing here prints.
"""

from __future__ import annotations

import asyncio
import math
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar

import msgspec
from msgspec.structs import replace

from planner.analysis.recursion import deep_recursion
from planner.importers.arazzo import binding_of
from planner.importers.services import services_of
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import Struct, Term
from planner.model.plans.graph import Plan
from planner.model.results import Report
from planner.runtime import reverify
from planner.runtime.connection_setup import Setup, connect, require_complete
from planner.runtime.core.effects import LocalEffects
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.core.step_cache.runner import CachingPlanRunner
from planner.runtime.engine.context import Observer
from planner.runtime.engine.driver import Driver
from planner.runtime.engine.engine import Engine, as_recorded, replay
from planner.runtime.engine.manual_resolution import Resolution, apply_resolution
from planner.runtime.engine.simulated_peers import ScriptedPeer, SimulatedPeer
from planner.runtime.result import Result, result_of
from planner.runtime.server.dispatch import Dispatcher
from planner.runtime.transports.peers_file import Peer
from planner.runtime.transports.python_actions import Functions
from planner.runtime.wire.envelope import ConversationId

if TYPE_CHECKING:
    from planner.runtime.embedded.host import Host
    from planner.runtime.journal.entries import Timed
    from planner.runtime.journal.store import ConversationLog, Journal, Row
    from planner.runtime.server.lifecycle import Address, Hooks, RunningServer
    from planner.runtime.server.upkeep import Policy
    from planner.runtime.webhooks.inbox import Inbox
    from planner.runtime.webhooks.reader import WebhookReader

T = TypeVar("T")
JournalChoice: TypeAlias = str | os.PathLike[str] | bool | None
"""A file, True for the default file, False for no journal, or None for the default file where a journal is needed."""


@dataclass(kw_only=True)
class Settings:
    """The choices of one process. Unlike a `Setup`, they are not stored with a conversation."""

    timeout: float  # for each proof
    warn: Callable[[str], None]
    prove: Callable[[Plan, float], Report] = field(default_factory=lambda: reverify.prove)
    observer: Observer | None = None
    functions: Callable[[Setup], Functions] = Setup.functions
    simulated_peer: Callable[[PlanRunner], SimulatedPeer] | None = None
    detach: bool = False
    patience: float | None = None

    def new_engine(
        self, plan: Plan, setup: Setup, peers: dict[str, Peer], role: PlanRunner | None = None, threaded: bool = False
    ) -> Engine:
        """A simulated peer needs the `role` that it plays against."""
        simulated_peer = self.simulated_peer(role) if self.simulated_peer and role else None
        effects = connect(peers, self.functions(setup), threaded, plan, setup.declared_servers, self.warn)
        engine = Engine(effects, None, simulated_peer, self.observer, warn=self.warn, detach=self.detach)
        engine.self_timed = effects.self_timed
        if self.patience is not None:
            engine.patience = self.patience
        return engine


class Session:
    """A proved plan with its inputs, to be run once or served."""

    def __init__(self, plan: Plan, inputs: Mapping[str, Term], setup: Setup, settings: Settings) -> None:
        self.setup, self.settings = setup.for_plan(plan), settings
        self.peers = self.setup.peers()
        self.report = settings.prove(plan, settings.timeout)
        self.role = CachingPlanRunner(plan, inputs)
        self.journalled_as: str | None = None  # the conversation's id, once it has begun in a journal

    def run(
        self,
        conversation: str | None,
        journal: JournalChoice,
        on_ready: Callable[[Setup], None] = lambda setup: None,
        on_journalled: Callable[[str], None] = lambda conversation: None,
    ) -> Result:
        """Runs one new conversation until it stops. `on_ready` is called once the plan is known to lack nothing."""
        is_rehearsal = self.settings.simulated_peer is not None
        setup = replace(self.setup, declared_servers=not is_rehearsal and bool(binding_of(self.role.plan.theory)))
        engine = self.settings.new_engine(self.role.plan, setup, self.peers, self.role)
        require_complete(self.role.plan, engine.effects, simulated=is_rehearsal)
        if journal is None:
            has_real_peer = bool(setup.urls or setup.peers_file or setup.listen)
            journal = not is_rehearsal or has_real_peer or self.settings.detach
        readers = _webhook_readers(self.peers, [self.role.plan], self.settings, journal, setup.listen is not None)

        def begin() -> list[Driver]:
            name = conversation_id(conversation)
            if engine.journal:
                _require_unused(engine.journal, name, self.role.agent)
            driver = engine.begin(self.role, name)
            if engine.journal:
                self.journalled_as = name
                on_journalled(name)
            return [driver]

        with _opened(journal, setup) as engine.journal:
            on_ready(setup)
            work = _drive(engine, begin, setup, self.peers, readers, self.role.agent)
            return asyncio.run(_patiently(work, engine.journal, self.settings))[0]

    def server(
        self, address: Address, journal: JournalChoice, policy: Policy, hooks: Hooks
    ) -> AbstractAsyncContextManager[RunningServer]:
        """Loads the user's functions now. The server listens while the result is entered."""
        from planner.runtime.server.lifecycle import running
        from planner.runtime.server.serving import ServingDispatcher

        engine = self.settings.new_engine(self.role.plan, self.setup, self.peers, threaded=True)
        engine.patience = math.inf
        require_complete(self.role.plan, engine.effects, served=True)
        readers = _webhook_readers(self.peers, [self.role.plan], self.settings, journal)

        def prove_stored(role: PlanRunner) -> None:
            reverify.prove(role.plan, self.settings.timeout)
            assert isinstance(engine.effects, LocalEffects)
            own = connect(self.peers, {}, plan=role.plan, warn=self.settings.warn)
            engine.earlier_effects[role] = LocalEffects(own.peers, {**engine.effects.actions, **own.actions})
            for reader in readers.values():
                reader.add_plan(role.plan)

        @asynccontextmanager
        async def serving() -> AsyncIterator[RunningServer]:
            with _opened(journal, self.setup) as engine.journal:
                dispatcher = ServingDispatcher(engine, self.role, prove_stored, policy.max_open)
                async with running(
                    dispatcher, self.peers, _inbox(dispatcher, readers), address, policy, hooks
                ) as server:
                    yield server

        return serving()


@asynccontextmanager
async def hosting(plan: Plan, setup: Setup, settings: Settings, journal: JournalChoice) -> AsyncIterator[Host]:
    """Runs a plan's conversations on the caller's event loop, for as long as the result is entered."""
    from planner.runtime.embedded.host import Host, ProvedPlan
    from planner.runtime.journal.plan_runner_codec import pack_plan

    setup = replace(setup.for_plan(plan), declared_servers=bool(binding_of(plan.theory)))
    peers = setup.peers()

    @deep_recursion()
    def prove(plan: Plan) -> ProvedPlan:
        settings.prove(plan, settings.timeout)
        engine = settings.new_engine(plan, setup, peers, threaded=True)
        engine.patience = math.inf
        require_complete(plan, engine.effects)
        return ProvedPlan.of(plan, engine)

    @deep_recursion()
    def prepare() -> tuple[ProvedPlan, bytes, dict[str, WebhookReader]]:
        return prove(plan), pack_plan(plan, setup, {}), _webhook_readers(peers, [plan], settings, journal)

    prepared = await asyncio.to_thread(prepare)
    with _opened(journal, setup) as store:
        assert store
        host = Host(store, *prepared, prove)
        try:
            await host.open()
            yield host
        finally:
            await host.close()


class _Group(NamedTuple):
    """Conversations that reach their peers in the same way. They share an engine, and so a port."""

    setup: Setup
    members: list[tuple[PlanRunner, ConversationLog, list[Timed]]]


@dataclass
class Resumption:
    """Takes up journalled conversations, each under the plan and the setup that it began with.

    `on_refused` hears of those that cannot be taken up, and the others go on; without it the error is raised.
    `on_restored` hears how each stands before it takes its next step.
    """

    settings: Settings
    update_setup: Callable[[Setup], Setup]
    resolution: Callable[[PlanRunner], Resolution]
    on_refused: Callable[[DylogError, list[Row]], None] | None = None
    on_restored: Callable[[Result], None] | None = None

    def run(self, journal: Journal, rows: Sequence[Row]) -> list[Result]:
        """The caller has claimed the rows."""
        groups = self._grouped(journal, rows)

        async def run_all() -> list[list[Result]]:
            return await asyncio.gather(*[self._run_group(journal, group) for group in groups])

        return [result for results in asyncio.run(_patiently(run_all(), journal, self.settings)) for result in results]

    def hand_to_owner(self, journal: Journal, row: Row) -> Result:
        """For a conversation that a server or an application has. The result says how it stands just afterwards."""
        from planner.runtime.engine.resolution_requests import ask_owner

        role = journal.role(row.role)[0]
        ask_owner(journal, row, self.resolution(role))
        row, past = journal.find_one(row.id, row.agent), journal.read(row)[1]
        driver = as_recorded(Engine(LocalEffects({}, {})), replay(role, row.id, past, traced=True), row.status, past)
        if driver.status == "open":
            driver.status, driver.reason = "waiting", "the process that has it goes on with it"
        if self.on_restored:
            self.on_restored(result_of(driver))
        return result_of(driver)

    def _grouped(self, journal: Journal, rows: Sequence[Row]) -> list[_Group]:
        proved: dict[str, tuple[PlanRunner, Setup]] = {}
        groups: dict[tuple[str, str], _Group] = {}
        for row in rows:
            with self._refusing([row]):
                if row.role not in proved:
                    role, setup = journal.role(row.role)
                    self.settings.prove(role.plan, self.settings.timeout)
                    proved[row.role] = role, self.update_setup(setup).for_plan(role.plan)
                role, setup = proved[row.role]
                # Each plan with a workflow or a service has transports of its own.
                owner = row.role if binding_of(role.plan.theory) or services_of(role.plan.theory) else row.agent
                member = (role, *journal.read(row))  # now, since a read would fail during an outage
                groups.setdefault((owner, repr(setup)), _Group(setup, [])).members.append(member)
        return list(groups.values())

    async def _run_group(self, journal: Journal, group: _Group) -> list[Result]:
        first, rows = group.members[0][0], [log.row for _, log, _ in group.members]
        with self._refusing(rows):
            peers = group.setup.peers()
            engine = self.settings.new_engine(first.plan, group.setup, peers, first)
            engine.journal = journal
            # It goes back to its server or its application as soon as it waits.
            engine.detach |= any(row.served or row.embedded_plan for row in rows)
            plans = list({id(role.plan): role.plan for role, _, _ in group.members}.values())
            listens = engine.detach or group.setup.listen is not None
            readers = _webhook_readers(peers, plans, self.settings, True, listens)

            def restore() -> list[Driver]:
                return [self._restore(engine, *member) for member in group.members]

            return await _drive(engine, restore, group.setup, peers, readers, first.agent)
        return []

    def _restore(self, engine: Engine, role: PlanRunner, log: ConversationLog, past: list[Timed]) -> Driver:
        resolution = self.resolution(role)
        driver = engine.restore(role, log.id, past, log, traced=True)
        apply_resolution(driver, resolution)
        if not driver.durable.finished:
            log.mark("open")
        if self.on_restored:
            self.on_restored(result_of(driver))
        return driver

    @contextmanager
    def _refusing(self, rows: list[Row]) -> Iterator[None]:
        try:
            yield
        except DylogError as error:
            if self.on_refused is None:
                raise
            self.on_refused(error, rows)


def conversation_id(given: str | None) -> str:
    try:
        return secrets.token_hex(16) if given is None else str(msgspec.convert(given, ConversationId))
    except msgspec.ValidationError:
        raise DylogError(
            "a conversation's id is up to 100 letters, digits and `._:-`, and starts with a letter or digit"
        ) from None


def _require_unused(journal: Journal, conversation: str, agent: Struct) -> None:
    if any(row.agent == str(agent) for row in journal.rows(conversation)):
        problem = f"the journal already has a conversation {conversation}"
        raise DylogError(Diagnostic(problem, hint="`dylog resume` takes it up"))
    journal.require_not_removed(conversation, str(agent))


@contextmanager
def _opened(choice: JournalChoice, setup: Setup) -> Iterator[Journal | None]:
    if choice is False:
        yield None
        return
    from planner.runtime.journal.store import Journal

    with closing(Journal(None if choice is True else choice)) as journal:
        journal.setup = setup
        yield journal


async def _patiently(work: Awaitable[T], journal: Journal | None, settings: Settings) -> T:
    if journal is None:
        return await work
    from planner.runtime.journal.outages import through_outages

    return await through_outages(journal, work, settings.warn, settings.patience)


def _webhook_readers(
    peers: Mapping[str, Peer], plans: Sequence[Plan], settings: Settings, journal: JournalChoice, listens: bool = True
) -> dict[str, WebhookReader]:
    has_webhooks = any(peer.webhooks for peer in peers.values())
    if has_webhooks and journal is False:
        raise DylogError("a webhook is journalled before it is acknowledged, so this run needs a journal")
    if not has_webhooks and not any(services_of(plan.theory) for plan in plans):
        return {}
    from planner.runtime.webhooks.reader import webhook_readers

    return webhook_readers(peers, plans, listens or settings.detach, settings.warn)


def _inbox(dispatcher: Dispatcher, readers: Mapping[str, WebhookReader]) -> Inbox | None:
    if not readers:
        return None
    from planner.runtime.webhooks.inbox import Inbox

    return Inbox(dispatcher.engine, dispatcher.agent, readers, dispatcher)


async def _drive(
    engine: Engine,
    prepare: Callable[[], list[Driver]],
    setup: Setup,
    peers: Mapping[str, Peer],
    readers: Mapping[str, WebhookReader],
    agent: Struct,
) -> list[Result]:
    """Runs the conversations that `prepare` gives until all have stopped, and closes the engine.

    The port for callbacks is taken first, so that nothing is put in the journal if it is in use.
    """
    async with AsyncExitStack() as stack:
        stack.push_async_callback(engine.close)
        dispatcher = Dispatcher(engine, agent)
        inbox = _inbox(dispatcher, readers)
        if setup.listen is not None:
            from planner.runtime.server.http import Endpoint, listening

            await stack.enter_async_context(listening(Endpoint(dispatcher, peers, inbox), setup.host, setup.listen))
        drivers = prepare()
        for driver in drivers:
            dispatcher.known[driver.durable.state.id] = driver
            driver.resume()
        for driver in drivers:
            await engine.until_stopped(driver)
        results, script = [result_of(driver) for driver in drivers], engine.simulated_peer
        if all(results) and isinstance(script, ScriptedPeer) and script.unused:
            engine.warn(f"the plan ended with {script.unused} of the lines of {script.name} unused")
        return results
