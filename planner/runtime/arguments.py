"""Checks and reads the arguments that `planner.run`, `planner.resume` and `planner.Runtime` share."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from types import UnionType
from typing import Literal, TypeAlias

from planner.analysis import planfile
from planner.model.diagnostics import DylogError
from planner.model.logic.terms import show
from planner.model.plans.graph import Plan
from planner.model.results import Planning
from planner.runtime.connection_setup import Setup
from planner.runtime.core.conversation import Message
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.engine.manual_resolution import Resolution
from planner.runtime.engine.simulated_peers import read_reply
from planner.runtime.wire import term_python
from planner.runtime.wire.term_json import Malformed
from planner.runtime.wire.term_python import Compound

Path: TypeAlias = str | os.PathLike[str]
Reply: TypeAlias = str | Compound
Peers: TypeAlias = Mapping[str, str] | Path | None


def resolution(
    in_doubt: Literal["done", "again"] | None, replies: Iterable[Reply], abandon: bool = False
) -> Callable[[PlanRunner], Resolution]:
    if in_doubt not in (None, "done", "again"):
        raise DylogError('`in_doubt` is "done" or "again"')
    written = lines(replies)
    return lambda role: Resolution(in_doubt, [Message(read_reply(role, line)) for line in written], abandon)


def read_plan(plan: Plan | Planning | Path | None) -> Plan:
    plan = plan.plan if isinstance(plan, Planning) else plan
    if not isinstance(plan, Plan | str | os.PathLike):
        raise DylogError("there is no plan to run: give one that `plan` has found, or a plan file")
    return plan if isinstance(plan, Plan) else planfile.read(plan)


def with_peers(setup: Setup, peers: Peers) -> Setup:
    require(peers, Mapping | str | os.PathLike | None, "`peers` maps agents to URLs, or is the path of a peers' file")
    if peers is None or isinstance(peers, Mapping):
        return setup.with_overrides(None, [f"{name}={url}" for name, url in (peers or {}).items()], None, None)
    return setup.with_overrides(os.fspath(peers), (), None, None)


def lines(replies: Iterable[Reply] | Reply) -> list[str]:
    listed = list(replies) if isinstance(replies, Iterable) and not isinstance(replies, str) else [replies]
    if not all(isinstance(reply, str | Compound) for reply in listed):
        raise DylogError("`replies` is a list of strings or Compounds")
    try:
        return [reply if isinstance(reply, str) else show(term_python.from_python(reply, True)) for reply in listed]
    except Malformed as problem:
        raise DylogError(f"a Compound in `replies` is not a message: {problem}") from None


def require(value: object, kind: type | UnionType, problem: str) -> None:
    if not isinstance(value, kind):
        raise DylogError(problem)
