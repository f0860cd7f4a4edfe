"""`planner.run` and `planner.resume`: they turn Python arguments into a session, which does the work."""

from __future__ import annotations

import asyncio
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from typing import Literal

from planner.analysis import load
from planner.analysis.recursion import deep_recursion
from planner.language import read_file
from planner.model.diagnostics import DylogError, Source
from planner.model.plans.graph import Plan
from planner.model.results import Planning
from planner.runtime import arguments, session
from planner.runtime import inputs as given_inputs
from planner.runtime.arguments import Path, Peers, Reply, require, with_peers
from planner.runtime.connection_setup import Setup
from planner.runtime.core.conversation import Command, SetAside, State
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.engine.simulated_peers import RandomPeer, ScriptedPeer, SimulatedPeer
from planner.runtime.journal.store import Journal
from planner.runtime.result import Result, set_aside_text
from planner.runtime.transports.python_actions import Functions
from planner.runtime.wire.term_python import Value


@deep_recursion()
def run(
    plan: Plan | Planning | Path | None,
    *,
    inputs: Mapping[str, Value] | None = None,
    actions: Functions | None = None,
    peers: Peers = None,
    replies: Iterable[Reply] | Path | None = None,
    simulate: bool = False,
    seed: int = 0,
    journal: Path | bool | None = None,
    conversation: str | None = None,
    detach: bool = False,
    timeout: float = 30,
) -> Result:
    """Proves a plan again, and carries it out.

    `peers` maps agents to URLs, or names a peers' file. `replies`, lines or a file of them, or `simulate` stands in
    for whatever is not in `peers` or `actions`. A run is journalled unless `journal` is False, or it is a
    rehearsal with no real peer and no `detach`.
    """
    require(inputs, Mapping | None, "`inputs` maps the names of inputs to values")
    require(journal, str | os.PathLike | bool | None, "`journal` is a path, True or False")
    loaded = arguments.read_plan(plan)
    values = given_inputs.from_python(loaded.theory, inputs or {}, loaded.query)
    if replies is not None and simulate:
        raise DylogError("give either `replies` or `simulate`")
    with _settings(actions, detach, timeout) as settings:
        if simulate:
            settings.simulated_peer = lambda role: RandomPeer(seed)
        elif replies is not None:
            settings.simulated_peer = partial(_script, replies=replies)
        prepared = session.Session(loaded, values, with_peers(Setup(), peers), settings)
        return _outside_event_loop(lambda: prepared.run(conversation, journal))


@deep_recursion()
def resume(
    conversation: str,
    *,
    actions: Functions | None = None,
    peers: Peers = None,
    replies: Iterable[Reply] = (),
    in_doubt: Literal["done", "again"] | None = None,
    journal: Path | None = None,
    detach: bool = False,
    timeout: float = 30,
) -> Result:
    """Takes up a journalled conversation. `replies` are messages that have come for it meanwhile."""
    require(conversation, str, "`conversation` is the id of a conversation, as a string")
    require(journal, str | os.PathLike | None, "`journal` is a path")
    resolution = arguments.resolution(in_doubt, replies)

    def resume_with(settings: session.Settings) -> Result:
        resumption = session.Resumption(settings, partial(with_peers, peers=peers), resolution)
        with closing(Journal(journal, create=False)) as store:
            return resumption.run(store, [store.claim_one(conversation)])[0]

    with _settings(actions, detach, timeout) as settings:
        return _outside_event_loop(partial(resume_with, settings))


def _script(role: PlanRunner, replies: Iterable[Reply] | Path) -> SimulatedPeer:
    if isinstance(replies, str | os.PathLike):
        return ScriptedPeer(role, read_file(os.fspath(replies)))
    return ScriptedPeer(role, Source("`replies`", "\n".join(arguments.lines(replies))))


@contextmanager
def _settings(actions: Functions | None, detach: bool, timeout: float) -> Iterator[session.Settings]:
    """Warnings wait until the run has stopped, since a filter that makes one an error would end it halfway."""
    require(actions, Mapping | None, "`actions` maps the names of actions to functions")
    pending: list[str] = []

    def observe(state: State, command: Command) -> None:
        if isinstance(command, SetAside) and (text := set_aside_text(state, command)):
            pending.append(f"conversation {state.id}: {text}")

    try:
        yield session.Settings(
            timeout=load.seconds(timeout),
            warn=pending.append,
            observer=observe,
            functions=lambda setup: actions or setup.functions(),
            detach=detach,
        )
    finally:
        for text in pending:
            warnings.warn(text, RuntimeWarning, stacklevel=4)


def _outside_event_loop(work: Callable[[], Result]) -> Result:
    """A session starts an event loop, so it needs a thread of its own where one is running, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(work).result()
    return work()
