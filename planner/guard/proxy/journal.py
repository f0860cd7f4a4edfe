"""The proxy's conversations in the journal.

The invariant: a call is on disk before it leaves, and a verdict or a result before the model is shown it. So a call
with no `result` entry is one that may have had its effect. It is under way or in doubt, in every
conversation with that server.
"""

from __future__ import annotations

import secrets
import time
from collections.abc import Sequence

import msgspec

from planner.guard.policy import Policy
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import show
from planner.runtime.journal.entries import Guarded
from planner.runtime.journal.store import GUARD, ConversationLog, Journal, Row
from planner.runtime.wire.envelope import PLAIN_JSON


class ServerJournal:
    """All the conversations with one server. `settings` must be the same for a conversation to go on."""

    def __init__(self, journal: Journal, policy: Policy, server: Sequence[str], settings: bytes) -> None:
        self._journal, self._policy, self._settings = journal, policy, journal.key.digest(settings)
        self._role = GUARD + journal.key.digest(msgspec.json.encode(server))
        self._live: set[str] = set()

    def open(self, conversation: str | None) -> tuple[ConversationLog, list[Guarded]]:
        """With the entries that it has from an earlier process."""
        self._wind_up_abandoned()
        name, agent = conversation or secrets.token_hex(8), show(self._policy.theory.agent)
        if rows := [row for row in self._journal.rows(name) if row.agent == agent] if conversation else []:
            log, past = self._take_up(rows[0])
        else:
            self._journal.require_not_removed(name, agent)
            self._journal.claim([])  # makes this process an owner that others can see to be alive
            row = Row(0, name, agent, self._policy.query.name, self._role, True, time.time(), "open")
            log, past = ConversationLog(self._journal, row, 0), []
            log.append(row.started, Guarded("opened", text=self._settings))
        log.mark("in_doubt" if unanswered(past) else "open")
        self._journal.flush()
        self._live.add(name)
        return log, past

    def _take_up(self, row: Row) -> tuple[ConversationLog, list[Guarded]]:
        if row.role != self._role or _read(self._journal, row)[1][0].text != self._settings:
            hint = "its server, its inputs and --observe must be as they were"
            raise DylogError(Diagnostic(f"conversation {row.id} was begun in another way", hint=hint))
        if not self._journal.claim([row]):
            raise DylogError(f"another process is running conversation {row.id}")
        return _read(self._journal, row)

    def close(self, log: ConversationLog) -> None:
        self._live.discard(log.id)
        _wind_up(self._journal, log.row._replace(number=log.number))

    def doubt_about(self, call: str) -> str | None:
        """The conversation in which this call is in doubt. Another process may raise or settle one at any time."""
        self._wind_up_abandoned()
        value = PLAIN_JSON.decode(call)
        for row in [row for row in self._unfinished() if row.status == "in_doubt"]:
            if any(_may_be_same(value, each) for each in self._unanswered_in(row)):
                return row.id
        return None

    def is_under_way_elsewhere(self, call: str) -> bool:
        """Whether another process has written this call down, and no result for it."""
        value, rows = PLAIN_JSON.decode(call), [row for row in self._unfinished() if row.id not in self._live]
        return any(repeats(value, each) for row in rows for each in self._unanswered_in(row))

    def _unanswered_in(self, row: Row) -> list[object]:
        return [PLAIN_JSON.decode(call) for call in unanswered(_read(self._journal, row)[1]).values()]

    def _wind_up_abandoned(self) -> None:
        self._journal.flush()
        left = [row for row in self._unfinished() if row.status == "open" and row.id not in self._live]
        for row in self._journal.claim(left) if left else ():
            _wind_up(self._journal, row)

    def _unfinished(self) -> list[Row]:
        return [row for row in self._journal.rows(unfinished=True) if row.role == self._role]


def _may_be_same(one: object, other: object) -> bool:
    """Only a field that both give tells two calls apart. The tool may ignore any other, or have it as its default."""
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_may_be_same(one[name], other[name]) for name in one.keys() & other.keys())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_may_be_same, one, other))
    return one is None or other is None or one == other


def repeats(one: object, other: object) -> bool:
    """Narrower than `_may_be_same`, since parallel calls often set different fields of one record."""
    return _includes(one, other) or _includes(other, one)


def _includes(whole: object, part: object) -> bool:
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(_includes(whole.get(name), value) for name, value in part.items())
    if isinstance(whole, list) and isinstance(part, list):
        return len(whole) == len(part) and all(map(_includes, whole, part))
    return part is None or whole == part


def unanswered(past: Sequence[Guarded]) -> dict[int, str]:
    """The calls that must not be repeated, by their numbers."""
    calls: dict[int, str] = {}
    for entry in past:
        if entry.kind == "settled":
            calls.clear()
        elif entry.kind == "result":
            calls.pop(entry.number, None)
        elif entry.call:
            calls[entry.number] = entry.call
    return calls


async def settle(journal: Journal, row: Row) -> None:
    """Lets the calls that are in doubt be made again."""
    journal.read(row)[0].append(time.time(), Guarded("settled", text="what was in doubt may be called again"))
    _wind_up(journal, row)


def _wind_up(journal: Journal, row: Row) -> None:
    log, past = _read(journal, row)
    log.mark("in_doubt" if unanswered(past) else "completed")
    journal.release(log)


def _read(journal: Journal, row: Row) -> tuple[ConversationLog, list[Guarded]]:
    log, past = journal.read(row)
    return log, [entry for _, entry in past if isinstance(entry, Guarded)]
