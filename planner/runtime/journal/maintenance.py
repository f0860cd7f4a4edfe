"""Removes conversations from a journal and rotates its key, beside the processes that use it.

Invariant: nothing that was removed can happen again while it has its tombstones. A conversation leaves one for its
id, and one for each delivery id and key of its webhooks. A tombstone is 60 bits of a keyed digest, so it gives no value
away. Its age counts from the removal, so a caller always has the whole period after the conversation's last entry.
"""

from __future__ import annotations

import math
import sqlite3
import time
from collections.abc import Iterator, Sequence

from planner.model.diagnostics import Diagnostic, DylogError
from planner.runtime.journal import encryption, entries
from planner.runtime.journal.database import JournalError, Outage
from planner.runtime.journal.store import COLUMNS, ENDED, Journal, Row, associated_data, tombstone

_BATCH = 200  # conversations in one transaction, for which other writers wait
_TOMBSTONE_BATCH = 2_000


def prune(journal: Journal, retain: float, forget_after: float | None) -> Iterator[int]:
    """Removes ended conversations and tombstones of those ages, in seconds. Counts the former after each batch."""
    now = time.time()
    if forget_after is not None:
        yield from _remove_tombstones(journal, now - forget_after)
    yield from _remove_ended(journal, now - retain)


def _remove_tombstones(journal: Journal, before: float) -> Iterator[int]:
    old = f"SELECT digest FROM tombstones WHERE made < ? LIMIT {_TOMBSTONE_BATCH}"
    while True:
        journal.flush()
        with journal.transaction() as db:
            if db.execute(f"DELETE FROM tombstones WHERE digest IN ({old})", [before]).rowcount < _TOMBSTONE_BATCH:
                break
        yield 0


def _remove_ended(journal: Journal, before: float) -> Iterator[int]:
    page = f"SELECT {COLUMNS} FROM conversations WHERE number > ? AND status IN {ENDED} ORDER BY number LIMIT {_BATCH}"
    last = 0
    while True:
        journal.flush()
        with journal.transaction() as db:
            rows = [row for row in map(Row._make, db.execute(page, [last])) if row.started < before]
            old = [row for row in rows if _last_time(journal, row) < before]
            _remove(journal, db, old)
        if not rows:  # numbers are given in the order of starting, so the rest are newer still
            return
        last = rows[-1].number
        yield len(old)


def _last_time(journal: Journal, row: Row) -> float:
    statement = "SELECT part, sealed FROM entries WHERE conversation = ? ORDER BY part DESC LIMIT 1"
    try:
        for part, sealed in journal.query(statement, row.number):
            return entries.decode_entries(journal.decrypt(sealed, associated_data(row, part)))[-1][0]
    except Outage:
        raise
    except JournalError:  # a damaged conversation must not keep the others in the journal
        pass
    return row.started


def erase(journal: Journal, conversation: str, agent: str | None) -> int:
    """Removes each side of one conversation, and counts them."""
    with journal.transaction() as db:
        rows = journal.find(conversation, agent)
        if any(row.status not in ENDED for row in rows):
            hint = f"settle it, or break it off with `dylog resume {conversation} --abandon`"
            raise DylogError(Diagnostic(f"conversation {conversation} has not ended", hint=hint))
        _remove(journal, db, rows)
    return len(rows)


def empty_write_ahead_log(journal: Journal) -> bool:
    """It holds earlier copies of pages. False if a reader is in the way."""
    return not journal.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]


def _remove(journal: Journal, db: sqlite3.Connection, rows: Sequence[Row]) -> None:
    if not rows:
        return
    numbers = [[row.number] for row in rows]
    db.executemany("DELETE FROM conversations WHERE number = ?", numbers)
    db.executemany("DELETE FROM entries WHERE conversation = ?", numbers)
    db.executemany("DELETE FROM requests WHERE conversation = ?", numbers)
    db.executemany("DELETE FROM held WHERE agent = ? AND conversation = ?", [(row.agent, row.id) for row in rows])
    digests = [journal.digest_of(row.id, row.agent) for row in rows] + _remove_routes(db, rows)
    made = math.ceil(time.time())
    db.executemany("INSERT OR REPLACE INTO tombstones VALUES (?, ?)", [[tombstone(each), made] for each in digests])
    db.execute("UPDATE removals SET count = count + 1, highest_number = max(highest_number, ?)", max(numbers))
    # A role holds inputs. `!` is the character after the space that follows a plan's name in an embedded role.
    in_use = (
        "SELECT 1 FROM conversations WHERE role = ?1 OR role BETWEEN 'embedded ' || ?1 AND 'embedded ' || ?1 || '!'"
    )
    names = {name for row in rows for name in (row.role, row.embedded_plan) if name}
    db.executemany(f"DELETE FROM roles WHERE name = ?1 AND NOT EXISTS ({in_use})", [[name] for name in names])


def _remove_routes(db: sqlite3.Connection, rows: Sequence[Row]) -> list[str]:
    """Gives the keys that lead nowhere now. A route does not name its agent, so it goes with an id's last side."""
    gone = {row.id for row in rows if not db.execute("SELECT 1 FROM conversations WHERE id = ?", [row.id]).fetchone()}
    routes = db.execute("SELECT key, conversation FROM routes WHERE instr(conversation, ' ')").fetchall()
    for conversation in gone:
        routes += db.execute("SELECT key, conversation FROM routes WHERE conversation = ?", [conversation])
    queues = {key: queue.split() for key, queue in routes if not gone.isdisjoint(queue.split())}
    left = {key: " ".join([each for each in queue if each not in gone]) for key, queue in queues.items()}
    db.executemany("DELETE FROM routes WHERE key = ?", [[key] for key in left])
    db.executemany("INSERT INTO routes VALUES (?, ?)", [route for route in left.items() if route[1]])
    return [key for key, queue in left.items() if not queue]


def rotate_key(journal: Journal) -> None:
    """Encrypts everything with a new key, in one transaction. Digests stay as they are, or tombstones would be lost."""
    with journal.transaction() as db:
        old = journal.key
        new = encryption.successor(old)

        def resealed(sealed: bytes, place: bytes) -> bytes:
            return new.encrypt(old.decrypt(sealed, place), place)

        for table, column in (("roles", "name"), ("held", "key"), ("requests", "token")):
            for (rowid,) in db.execute(f"SELECT rowid FROM {table}").fetchall():
                place, sealed = db.execute(f"SELECT {column}, sealed FROM {table} WHERE rowid = ?", [rowid]).fetchone()
                db.execute(f"UPDATE {table} SET sealed = ? WHERE rowid = ?", [resealed(sealed, place.encode()), rowid])
        for row in map(Row._make, db.execute(f"SELECT {COLUMNS} FROM conversations")):
            parts = db.execute("SELECT part, sealed FROM entries WHERE conversation = ?", [row.number]).fetchall()
            db.executemany(
                "UPDATE entries SET sealed = ? WHERE conversation = ? AND part = ?",
                [(resealed(sealed, associated_data(row, part)), row.number, part) for part, sealed in parts],
            )
        db.execute("UPDATE keys SET proof = ?", [new.proof()])
