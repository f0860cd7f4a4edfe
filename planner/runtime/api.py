"""`planner.run` and `planner.resume`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from contextlib import closing, nullcontext
from typing import Literal, TypeAlias

from planner.analysis import load, planfile
from planner.language import read_file
from planner.model.diagnostics import DylogError, Source
from planner.model.plans.graph import Plan
from planner.model.results import Planning
from planner.runtime import inputs as given_inputs
from planner.runtime import session
from planner.runtime.connection_setup import Setup, connect, require_complete
from planner.runtime.core.conversation import Message
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.core.step_cache.runner import PractisedRole
from planner.runtime.engine.driver import Driver
from planner.runtime.engine.engine import Engine
from planner.runtime.engine.manual_resolution import Resolution
from planner.runtime.engine.simulated_peers import RandomPeer, ScriptedPeer, SimulatedPeer, read_reply
from planner.runtime.journal.store import Journal
from planner.runtime.reverify import prove
from planner.runtime.session import Result
from planner.runtime.transports.python_actions import Functions
from planner.runtime.wire.term_python import Value

_Path: TypeAlias = str | os.PathLike[str]
_Peers: TypeAlias = Mapping[str, str] | _Path | None


def run(
    plan: Plan | Planning | _Path | None,
    *,
    inputs: Mapping[str, Value] | None = None,
    actions: Functions | None = None,
    peers: _Peers = None,
    replies: Iterable[str] | _Path | None = None,
    simulate: bool = False,
    seed: int = 0,
    journal: _Path | bool | None = None,
    conversation: str | None = None,
    detach: bool = False,
    timeout: float = 30,
) -> Result:
    """Proves a plan again, and carries it out.

    `peers` maps agents to URLs, or names a peers' file. `replies`, lines or a file of them, or `simulate` stands in
    for whatever is not in `peers` or `actions`. Without either the run is journalled, unless `journal` is False.
    """
    proved = _plan(plan)
    values = given_inputs.from_python(proved.theory, inputs or {}, proved.query)
    if replies is not None and simulate:
        raise DylogError("give either `replies` or `simulate`")
    prove(proved, load.seconds(timeout))
    role, setup = (
        PractisedRole(proved, values),
        _setup(Setup(declared_servers=replies is None and not simulate), peers).for_plan(proved),
    )
    simulated_peer = RandomPeer(seed) if simulate else None if replies is None else _script(role, replies)
    journalled = (simulated_peer is None or bool(peers)) if journal is None else journal is not False
    known = setup.peers()
    effects = connect(known, actions or {}, plan=proved, declared_servers=setup.declared_servers)
    require_complete(role, effects, simulated=simulated_peer is not None)

    async def main() -> list[Result]:
        with (
            closing(Journal(None if isinstance(journal, bool) else journal))
            if journalled
            else nullcontext() as journal_store
        ):
            engine = Engine(effects, journal_store, simulated_peer, warn=_warn, detach=detach)
            if journal_store:
                journal_store.setup = setup
            return await session.see_through(
                engine, lambda: [session.start(engine, role, conversation)], setup, known, role.agent
            )

    return session.complete(main())[0]


def resume(
    conversation: str,
    *,
    actions: Functions | None = None,
    peers: _Peers = None,
    replies: Iterable[str] = (),
    in_doubt: Literal["done", "again"] | None = None,
    journal: _Path | None = None,
    detach: bool = False,
    timeout: float = 30,
) -> Result:
    """Takes up a journalled conversation. `replies` are messages that have come for it meanwhile."""
    load.allow_deep_terms()
    if in_doubt not in (None, "done", "again"):
        raise DylogError('`in_doubt` is "done" or "again"')

    async def main() -> list[Result]:
        with closing(Journal(journal, create=False)) as journal_store:
            row = journal_store.take(conversation)
            role, stored = journal_store.role(row.role)
            prove(role.plan, load.seconds(timeout))
            setup = _setup(stored, peers).for_plan(role.plan)
            known = setup.peers()
            effects = connect(
                known, actions or setup.functions(), plan=role.plan, declared_servers=setup.declared_servers
            )
            engine = Engine(effects, journal_store, warn=_warn, detach=detach or row.served)
            lines = [replies] if isinstance(replies, str) else replies
            resolution = Resolution(in_doubt, [Message(read_reply(role, line)) for line in lines])
            return await session.see_through(
                engine, lambda: [session.take_up(engine, role, row, resolution)], setup, known, role.agent
            )

    return session.complete(main())[0]


def _plan(plan: Plan | Planning | _Path | None) -> Plan:
    load.allow_deep_terms()
    plan = plan.plan if isinstance(plan, Planning) else plan
    if not isinstance(plan, Plan | str | os.PathLike):
        raise DylogError("there is no plan to run: give one that `plan` has found, or a plan file")
    return plan if isinstance(plan, Plan) else planfile.read(plan)


def _setup(setup: Setup, peers: _Peers) -> Setup:
    if peers is None or isinstance(peers, Mapping):
        return setup.with_overrides(None, [f"{name}={url}" for name, url in (peers or {}).items()], None, None)
    return setup.with_overrides(os.fspath(peers), (), None, None)


def _script(role: PlanRunner, replies: Iterable[str] | _Path) -> SimulatedPeer:
    if isinstance(replies, str | os.PathLike):
        return ScriptedPeer(role, read_file(os.fspath(replies)))
    return ScriptedPeer(role, Source("`replies`", "\n".join(replies)))


def _warn(driver: Driver, text: str) -> None:
    warnings.warn(text, RuntimeWarning, stacklevel=1)
