"""`planner.run` and `planner.resume`: they turn Python arguments into a session, which does the work."""

from __future__ import annotations

import asyncio
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from types import UnionType
from typing import Literal, TypeAlias

from planner.analysis import load, planfile
from planner.analysis.recursion import deep_recursion
from planner.language import read_file
from planner.model.diagnostics import DylogError, Source
from planner.model.logic.terms import show
from planner.model.plans.graph import Plan
from planner.model.results import Planning
from planner.runtime import inputs as given_inputs
from planner.runtime import session
from planner.runtime.connection_setup import Setup
from planner.runtime.core.conversation import Command, Message, SetAside, State
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.engine.manual_resolution import Resolution
from planner.runtime.engine.simulated_peers import RandomPeer, ScriptedPeer, SimulatedPeer, read_reply
from planner.runtime.journal.store import Journal
from planner.runtime.result import Result, set_aside_text
from planner.runtime.transports.python_actions import Functions
from planner.runtime.wire import term_python
from planner.runtime.wire.term_json import Malformed
from planner.runtime.wire.term_python import Compound, Value

_Path: TypeAlias = str | os.PathLike[str]
_Reply: TypeAlias = str | Compound
_Peers: TypeAlias = Mapping[str, str] | _Path | None


@deep_recursion()
def run(
    plan: Plan | Planning | _Path | None,
    *,
    inputs: Mapping[str, Value] | None = None,
    actions: Functions | None = None,
    peers: _Peers = None,
    replies: Iterable[_Reply] | _Path | None = None,
    simulate: bool = False,
    seed: int = 0,
    journal: _Path | bool | None = None,
    conversation: str | None = None,
    detach: bool = False,
    timeout: float = 30,
) -> Result:
    """Proves a plan again, and carries it out.

    `peers` maps agents to URLs, or names a peers' file. `replies`, lines or a file of them, or `simulate` stands in
    for whatever is not in `peers` or `actions`. A run is journalled unless `journal` is False, or it is a
    rehearsal with no real peer and no `detach`.
    """
    _require(inputs, Mapping | None, "`inputs` maps the names of inputs to values")
    _require(journal, str | os.PathLike | bool | None, "`journal` is a path, True or False")
    loaded = _plan(plan)
    values = given_inputs.from_python(loaded.theory, inputs or {}, loaded.query)
    if replies is not None and simulate:
        raise DylogError("give either `replies` or `simulate`")
    with _settings(actions, detach, timeout) as settings:
        if simulate:
            settings.simulated_peer = lambda role: RandomPeer(seed)
        elif replies is not None:
            settings.simulated_peer = partial(_script, replies=replies)
        prepared = session.Session(loaded, values, _with_peers(Setup(), peers), settings)
        return _outside_event_loop(lambda: prepared.run(conversation, journal))


@deep_recursion()
def resume(
    conversation: str,
    *,
    actions: Functions | None = None,
    peers: _Peers = None,
    replies: Iterable[_Reply] = (),
    in_doubt: Literal["done", "again"] | None = None,
    journal: _Path | None = None,
    detach: bool = False,
    timeout: float = 30,
) -> Result:
    """Takes up a journalled conversation. `replies` are messages that have come for it meanwhile."""
    if in_doubt not in (None, "done", "again"):
        raise DylogError('`in_doubt` is "done" or "again"')
    _require(conversation, str, "`conversation` is the id of a conversation, as a string")
    _require(journal, str | os.PathLike | None, "`journal` is a path")
    lines = _lines(replies)

    def resolution(role: PlanRunner) -> Resolution:
        return Resolution(in_doubt, [Message(read_reply(role, line)) for line in lines])

    def resume_with(settings: session.Settings) -> Result:
        resumption = session.Resumption(settings, partial(_with_peers, peers=peers), resolution)
        with closing(Journal(journal, create=False)) as store:
            return resumption.run(store, [store.claim_one(conversation)])[0]

    with _settings(actions, detach, timeout) as settings:
        return _outside_event_loop(partial(resume_with, settings))


def _plan(plan: Plan | Planning | _Path | None) -> Plan:
    plan = plan.plan if isinstance(plan, Planning) else plan
    if not isinstance(plan, Plan | str | os.PathLike):
        raise DylogError("there is no plan to run: give one that `plan` has found, or a plan file")
    return plan if isinstance(plan, Plan) else planfile.read(plan)


def _with_peers(setup: Setup, peers: _Peers) -> Setup:
    _require(peers, Mapping | str | os.PathLike | None, "`peers` maps agents to URLs, or is the path of a peers' file")
    if peers is None or isinstance(peers, Mapping):
        return setup.with_overrides(None, [f"{name}={url}" for name, url in (peers or {}).items()], None, None)
    return setup.with_overrides(os.fspath(peers), (), None, None)


def _script(role: PlanRunner, replies: Iterable[_Reply] | _Path) -> SimulatedPeer:
    if isinstance(replies, str | os.PathLike):
        return ScriptedPeer(role, read_file(os.fspath(replies)))
    return ScriptedPeer(role, Source("`replies`", "\n".join(_lines(replies))))


def _lines(replies: Iterable[_Reply] | _Reply) -> list[str]:
    listed = list(replies) if isinstance(replies, Iterable) and not isinstance(replies, str) else [replies]
    if not all(isinstance(reply, str | Compound) for reply in listed):
        raise DylogError("`replies` is a list of strings or Compounds")
    try:
        return [reply if isinstance(reply, str) else show(term_python.from_python(reply, True)) for reply in listed]
    except Malformed as problem:
        raise DylogError(f"a Compound in `replies` is not a message: {problem}") from None


def _require(value: object, kind: type | UnionType, problem: str) -> None:
    if not isinstance(value, kind):
        raise DylogError(problem)


@contextmanager
def _settings(actions: Functions | None, detach: bool, timeout: float) -> Iterator[session.Settings]:
    """Warnings wait until the run has stopped, since a filter that makes one an error would end it halfway."""
    _require(actions, Mapping | None, "`actions` maps the names of actions to functions")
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
