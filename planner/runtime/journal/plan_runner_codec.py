"""Serialises a plan with its inputs and setup, for a later process or a Temporal worker to go on with."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import msgspec

from planner.analysis import planfile
from planner.model.plans.graph import Plan
from planner.runtime.connection_setup import Setup
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.core.step_cache.runner import CachingPlanRunner
from planner.runtime.wire import term_json


class _Packed(msgspec.Struct):
    plan: str
    inputs: dict[str, Any]
    setup: Setup


def pack(role: PlanRunner, setup: Setup) -> bytes:
    """Holds the inputs' values, so it must be encrypted."""
    inputs = {name: term_json.to_json(value) for name, value in role.inputs.items()}
    return msgspec.json.encode(_Packed(planfile.dump(role.plan).decode(), inputs, setup))


def unpack(packed: bytes) -> tuple[PlanRunner, Setup]:
    """The plan has not been proved. Roles with the same plan share one `Plan`."""
    read = msgspec.json.decode(packed, type=_Packed)
    inputs = {name: term_json.from_stored(value) for name, value in read.inputs.items()}
    return CachingPlanRunner(_plan(read.plan), inputs), read.setup


@lru_cache(maxsize=64)
def _plan(text: str) -> Plan:
    return planfile.parse(text.encode(), "of this conversation")
