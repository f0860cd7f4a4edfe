"""Serialises a plan with its inputs and setup, for a later process or a Temporal worker to go on with."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from planner.analysis import planfile
from planner.model.logic.terms import Term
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
    return pack_plan(role.plan, setup, role.inputs)


def pack_plan(plan: Plan, setup: Setup, inputs: Mapping[str, Term]) -> bytes:
    written = {name: term_json.to_json(value) for name, value in inputs.items()}
    return msgspec.json.encode(_Packed(planfile.dump(plan).decode(), written, setup))


def pack_inputs(inputs: Mapping[str, Term]) -> bytes:
    return msgspec.json.encode({name: term_json.to_json(inputs[name]) for name in sorted(inputs)})


def unpack(packed: bytes) -> tuple[PlanRunner, Setup]:
    """The plan has not been proved. Roles with the same plan share one `Plan`."""
    plan, setup, inputs = unpack_plan(packed)
    return CachingPlanRunner(plan, inputs), setup


def unpack_plan(packed: bytes) -> tuple[Plan, Setup, dict[str, Term]]:
    read = msgspec.json.decode(packed, type=_Packed)
    return _plan(read.plan), read.setup, _terms(read.inputs)


def digest_without_inputs(packed: bytes) -> str:
    read = msgspec.json.decode(packed, type=_Packed)
    return hashlib.sha256(msgspec.json.encode([read.plan, read.setup])).hexdigest()


def unpack_inputs(packed: bytes) -> dict[str, Term]:
    return _terms(msgspec.json.decode(packed))


def _terms(written: dict[str, Any]) -> dict[str, Term]:
    return {name: term_json.from_stored(value) for name, value in written.items()}


@lru_cache(maxsize=64)
def _plan(text: str) -> Plan:
    return planfile.parse(text.encode(), "of this conversation")
