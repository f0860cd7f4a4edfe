"""Checks a journal for damage: SQLite's own structure, each ciphertext, and that each conversation replays."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache

from planner.model.diagnostics import DylogError
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.engine.engine import replay
from planner.runtime.journal.database import JournalError
from planner.runtime.journal.store import ENDED, Journal, Row


def damage(journal: Journal) -> Iterator[str]:
    faults = [fault for (fault,) in journal.query("PRAGMA integrity_check") if fault != "ok"]
    yield from [f"the file: {fault}" for fault in faults]
    orphans = (
        "SELECT count(DISTINCT conversation) FROM entries WHERE conversation NOT IN (SELECT number FROM conversations)"
    )
    if count := journal.query(orphans)[0][0]:
        yield f"conversations that have entries but are not listed: {count}"
    role = lru_cache(maxsize=64)(lambda name: journal.role(name)[0])
    for row in journal.rows():
        # Another process may have pruned it meanwhile.
        if (problem := _problem(journal, row, role)) and not journal.is_removed(row.number):
            yield f"conversation {row.id} of {row.agent}: {problem}"
    for number, key, sealed in journal.query("SELECT number, key, sealed FROM held"):
        try:
            journal.decrypt(sealed, key.encode())
        except JournalError:
            yield f"held message {number}: it has been changed"


def _problem(journal: Journal, row: Row, role: Callable[[str], PlanRunner]) -> str | None:
    try:
        past = journal.read(row)[1]
    except JournalError:
        return "an entry has been changed or lost"
    try:
        if row.is_society:
            journal.stored(row.role)
        elif (
            not row.is_guard and not replay(role(row.role), row.id, past, traced=False).finished and row.status in ENDED
        ):
            return "it is listed as ended, but its last entries are lost"
    except DylogError:
        return "its plan or its inputs have been changed or lost"
    except (ValueError, AssertionError):
        return "its entries do not replay"
    return None
