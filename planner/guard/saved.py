"""A saved session: JSON with a format version, the policy's fingerprint, and the steps that led to its state."""

from __future__ import annotations

import hashlib
from typing import Any

import msgspec

from planner.guard.monitor import Monitor, Pending
from planner.guard.state import Entry, Kind
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic.terms import Key, Struct
from planner.runtime.wire.term_json import from_stored, to_json

VERSION = 1


class _Saved(msgspec.Struct):
    dylog_session: int
    policy: str
    calls: int
    steps: list[tuple[Kind, Any, Any]]
    pending: list[tuple[int, str, Any]]
    unknown: list[Key]
    settings: str | None = None  # the earliest texts lack it


def fingerprint(monitor: Monitor) -> str:
    """Of what the user wrote. The text that is made from a file of tools may change with the version of dylog."""
    written = [source.text for source in monitor.policy.theory.sources if not source.made_from]
    texts = [monitor.policy.query.name, sorted(monitor.policy.tools), *written]
    return hashlib.sha256(msgspec.json.encode(texts)).hexdigest()


def _settings(monitor: Monitor) -> str:
    """The steps were allowed for these inputs, or were merely observed."""
    inputs = {name: to_json(value) for name, value in monitor.stepper.inputs.items()}
    return hashlib.sha256(msgspec.json.encode([inputs, monitor.is_observing], order="sorted")).hexdigest()


def dump(monitor: Monitor, since: int = 0) -> str:
    """With `since` it leaves out that many steps, and is restored on top of the texts that have them."""
    steps = [(kind, to_json(term), outcome and to_json(outcome)) for kind, term, outcome in monitor.log[since:]]
    pending = [(number, tool.name, reply and to_json(reply)) for number, (tool, reply) in monitor.pending.items()]
    unknown = sorted(monitor.unknown)
    saved = _Saved(VERSION, fingerprint(monitor), monitor.calls, steps, pending, unknown, _settings(monitor))
    return msgspec.json.encode(saved).decode()


def restore(monitor: Monitor, text: str | bytes) -> None:
    try:
        saved = msgspec.json.decode(text, type=_Saved)
        if saved.dylog_session != VERSION:
            raise DylogError(f"this session was saved in format {saved.dylog_session}, and this dylog reads {VERSION}")
        if saved.policy != fingerprint(monitor):
            raise DylogError("this session was saved under another policy")
        if saved.settings not in (None, _settings(monitor)):
            raise DylogError("this session was saved with other inputs, or another value of `observe`")
        for kind, term, outcome in saved.steps:
            monitor.commit(Entry(kind, _struct(term), outcome and _struct(outcome)))
        monitor.pending.clear()
        for number, name, reply in saved.pending:
            monitor.pending[number] = Pending(monitor.policy.tools[name], reply and _struct(reply))
    except (ValueError, LookupError, TypeError, AttributeError, Undecided):
        raise DylogError("this is no saved session, or a damaged one") from None
    monitor.calls, monitor.unknown = saved.calls, set(saved.unknown)


def _struct(data: object) -> Struct:
    if not isinstance(term := from_stored(data), Struct):
        raise TypeError
    return term
