"""The journal: a write-ahead log of every conversation, encrypted, in one SQLite file that processes may share.

Entries made in one turn of the event loop are written in one transaction (group commit), and are on disk once `synced`
returns. A conversation has at most one owner, whose file lock shows that it is still alive.
"""

from __future__ import annotations

import asyncio
import os
import secrets
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import filelock

from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import quote, show
from planner.runtime.connection_setup import Setup
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.journal import entries, plan_runner_codec
from planner.runtime.journal.database import Database, JournalError, Outage

_SOCIETY = "society "  # begins the name of a society's manifest, which is stored where a role would be
GUARD = "guard "  # then the digest of the server that `dylog guard` stands before
_EMBEDDED = "embedded "  # then the name of a plan that is stored without inputs, and the digest of the inputs
ENDED = ("completed", "broken")
COLUMNS = "number, id, agent, query, role, served, started, status"
_ONE_ROW = f"SELECT {COLUMNS} FROM conversations WHERE id = ? AND agent = ?"
# No number is given twice, and a process that still has a removed conversation in memory writes nothing of it.
_NEW_ROW = """INSERT INTO conversations VALUES (
    (SELECT max(highest_number, (SELECT ifnull(max(number), 0) FROM conversations)) + 1 FROM removals),
    ?,?,?,?,?,?,?,?)"""
_NEW_ENTRIES = "INSERT INTO entries SELECT number, ?, ? FROM conversations WHERE number = ?"


class Removed(DylogError):
    """The conversation has been pruned or erased."""


class Row(NamedTuple):
    """A conversation as the index lists it, unencrypted. `role` is the digest of its plan, inputs and setup."""

    number: int
    id: str
    agent: str
    query: str
    role: str
    served: bool
    started: float
    status: str

    @property
    def is_society(self) -> bool:
        return self.role.startswith(_SOCIETY)

    @property
    def is_guard(self) -> bool:
        return self.role.startswith(GUARD)

    @property
    def embedded_plan(self) -> str | None:
        """The name of its plan, if a `planner.Runtime` began it. Such conversations share one stored plan."""
        return self.role.split()[1] if self.role.startswith(_EMBEDDED) else None


class ConversationLog:
    """One conversation's entries. What is appended here is on disk once the journal has `synced`."""

    __slots__ = ("id", "is_released", "journal", "number", "parts", "pending", "row", "status")

    def __init__(self, journal: Journal, row: Row, parts: int) -> None:
        self.journal, self.row, self.id, self.number, self.parts = journal, row, row.id, row.number, parts
        self.pending: list[entries.Timed] = []
        self.status: str | None = None  # still to be written
        self.is_released = False

    def append(self, time: float, entry: entries.Entry) -> None:
        self.pending.append((time, entry))
        self.journal.schedule_write(self)

    def mark(self, status: str) -> None:
        self.status = status
        self.journal.schedule_write(self)


class Journal(Database):
    """A conversation has one owner, which holds a lock for as long as it lives. After a failed write, all fail."""

    def __init__(self, path: str | os.PathLike[str] | None = None, create: bool = True) -> None:
        self.setup = Setup()  # stored with each role, so that `resume` needs no options
        self._owner = secrets.token_hex(8)
        self._lock: filelock.BaseFileLock | None = None
        self._names: dict[PlanRunner, tuple[str, str]] = {}
        self._roles: dict[str, bytes] = {}  # each is written with a conversation, since pruning may have removed it
        self._dirty: dict[ConversationLog, None] = {}
        self._waiters: list[asyncio.Future[None]] = []
        self._failure: Exception | None = None
        self._removals = 0
        super().__init__(path, create)

    def close(self) -> None:
        self.end_patience()
        try:
            self.flush()
        finally:
            self._failure = self._failure or JournalError("the journal is closed")
            self._db.close()
            if self._lock:
                self._lock.release()
                Path(self._lock.lock_file).unlink(missing_ok=True)

    def _lock_of(self, owner: str) -> filelock.BaseFileLock:
        return filelock.FileLock(f"{self.path}-owners/{owner}", blocking=False, thread_local=False)

    def _become_owner(self) -> None:
        if self._lock is None:
            Path(f"{self.path}-owners").mkdir(exist_ok=True)
            self._lock = self._lock_of(self._owner)
            self._lock.acquire()

    def _is_alive(self, owner: str) -> bool:
        lock = self._lock_of(owner)
        try:
            with lock:
                Path(lock.lock_file).unlink(missing_ok=True)
        except filelock.Timeout:
            return True
        return False

    def new_log(
        self, role: PlanRunner, conversation: str, served: bool, started: float, stored_as: str | None = None
    ) -> ConversationLog:
        if not stored_as and role not in self._names:
            self._names[role] = self.store_plan(plan_runner_codec.pack(role, self.setup)), show(role.agent)
        name, agent = (stored_as, show(role.agent)) if stored_as else self._names[role]
        return ConversationLog(
            self, Row(0, conversation, agent, role.plan.query.name, name, served, started, "open"), 0
        )

    def store_plan(self, packed: bytes) -> str:
        return self._store_role(self.key.digest(packed), packed)

    def store_inputs(self, plan: str, packed: bytes) -> str:
        """The name of the role that has these inputs and a stored plan."""
        return self._store_role(f"{_EMBEDDED}{plan} {self.key.digest(packed)}", packed)

    def _store_role(self, name: str, stored: bytes) -> str:
        with self.reporting():
            self._become_owner()
        self._roles[name] = stored
        return name

    def name_of(self, role: PlanRunner) -> str:
        return self.new_log(role, "", False, 0).row.role

    def society_name(self, manifest: bytes) -> str:
        return _SOCIETY + self.key.digest(manifest)

    def new_society_log(self, manifest: bytes, conversation: str, agents: str, started: float) -> ConversationLog:
        name = self._store_role(self.society_name(manifest), manifest)
        return ConversationLog(self, Row(0, conversation, "society", agents, name, False, started, "open"), 0)

    def stored(self, name: str) -> bytes:
        if name in self._roles:
            return self._roles[name]
        found = self.query("SELECT sealed FROM roles WHERE name = ?", name)
        return self.decrypt(found[0][0] if found else b"", name.encode())

    def role(self, name: str) -> tuple[PlanRunner, Setup]:
        """Its plan has not been proved."""
        if name.startswith(_SOCIETY):
            raise DylogError("that is a society, which only `dylog resume` takes up")
        if name.startswith(GUARD):
            hint = "here, `--in-doubt again` lets its calls that are in doubt be made again"
            raise DylogError(
                Diagnostic("that is a guard's conversation, which only `dylog guard --id` takes up", hint=hint)
            )
        with self.reporting():
            if not name.startswith(_EMBEDDED):
                return plan_runner_codec.unpack(self.stored(name))
            plan, setup, _ = plan_runner_codec.unpack_plan(self.stored(name.split()[1]))
            return PlanRunner(plan, plan_runner_codec.unpack_inputs(self.stored(name))), setup

    def schedule_write(self, log: ConversationLog) -> None:
        # Everything that comes up in one turn of the event loop shares one write to disk.
        if not self._dirty:
            asyncio.get_running_loop().call_soon(self._flush_quietly)
        self._dirty[log] = None

    async def synced(self, through_outage: bool = False) -> None:
        """Raises Outage during one, unless it is to wait for its end."""
        while not self._failure and self._has_unwritten:
            if self.outage and not through_outage:
                raise Outage(f"cannot use the journal `{self.path}` for now: {self.outage}")
            self._waiters.append(waiter := asyncio.get_running_loop().create_future())
            await waiter
            if not self.outage:
                break
        if self._failure:
            raise self._failure

    @property
    def _has_unwritten(self) -> bool:
        return bool(self._dirty or self._db.in_transaction or self.outage)

    def flush(self) -> None:
        waiters, self._waiters = self._waiters, []
        try:
            if not self._failure and self._has_unwritten:
                with self.reporting():
                    self._write(list(self._dirty))
                self._end_outage()
            self._dirty = {}
        except Outage:
            raise
        except Exception as error:
            self._failure = error
            raise
        finally:
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)

    def _write(self, logs: list[ConversationLog]) -> None:
        """The logs change only after the commit, so a write that fails can be made again."""
        with self.transaction() as db:
            self._write_roles(db, [log.row for log in logs if not log.number])
            numbers = [self._write_row(db, log) for log in logs]
            parts = [(log.parts, self._sealed(log), n) for log, n in zip(logs, numbers, strict=True) if log.pending]
            db.executemany(_NEW_ENTRIES, parts)
        for log, number in zip(logs, numbers, strict=True):
            if not log.number and log.row.embedded_plan:
                self._roles.pop(log.row.role, None)  # the inputs of this one conversation
            log.number, log.parts, log.pending, log.status = number, log.parts + bool(log.pending), [], None
            log.is_released = False

    def _write_roles(self, db: sqlite3.Connection, rows: list[Row]) -> None:
        for name in {name for row in rows for name in (row.role, row.embedded_plan) if name and name in self._roles}:
            if not db.execute("SELECT 1 FROM roles WHERE name = ?", [name]).fetchone():
                db.execute(
                    "INSERT INTO roles VALUES (?, ?)", [name, self.key.encrypt(self._roles[name], name.encode())]
                )

    def _write_row(self, db: sqlite3.Connection, log: ConversationLog) -> int:
        row, number = log.row, log.number
        if not number:
            values = (row.id, row.agent, row.query, row.role, row.served, row.started, log.status or "open")
            number = db.execute(_NEW_ROW, (*values, self._owner)).lastrowid or 0
        elif log.status:
            db.execute("UPDATE conversations SET status = ? WHERE number = ?", [log.status, number])
        if log.is_released:
            db.execute("UPDATE conversations SET owner = NULL WHERE number = ?", [number])
        return number

    def _sealed(self, log: ConversationLog) -> bytes:
        return self.key.encrypt(entries.encode(log.pending), associated_data(log.row, log.parts))

    def rows(self, conversation: str | None = None, unfinished: bool = False) -> list[Row]:
        where = "id = ?1" if conversation is not None else "?1 IS NULL"
        where += " AND status NOT IN ('completed', 'broken')" if unfinished else ""
        with self.reporting():
            found = self._db.execute(f"SELECT {COLUMNS} FROM conversations WHERE {where}", [conversation]).fetchall()
        return sorted(map(Row._make, found))

    def reserve(self, conversation: str, agent: str) -> Row | None:
        """The conversation's row. If it has none, no other process can make one before this one's next write."""
        if found := self.stage(_ONE_ROW, conversation, agent):
            return Row._make(found[0])
        self.require_not_removed(conversation, agent)
        return None

    def digest_of(self, conversation: str, agent: str) -> str:
        return self.key.digest(f"conversation {conversation} {agent}".encode(errors="replace"))

    def has_tombstone(self, digest: str) -> bool:
        return bool(self.query("SELECT 1 FROM tombstones WHERE digest = ?", tombstone(digest)))

    def require_not_removed(self, conversation: str, agent: str) -> None:
        if self.has_tombstone(self.digest_of(conversation, agent)):
            raise Removed(f"conversation {conversation} has ended and was pruned or erased, so its id is used up")

    def is_removed(self, number: int) -> bool:
        return bool(number) and not self.query("SELECT 1 FROM conversations WHERE number = ?", number)

    def has_new_removals(self) -> bool:
        """Since it was last asked."""
        before, self._removals = self._removals, int(self.query("SELECT count FROM removals")[0][0])
        return before != self._removals

    def count_halted(self) -> dict[str, int]:
        statement = "SELECT status, count(*) FROM conversations WHERE status IN ('stalled', 'in_doubt') GROUP BY status"
        return {"stalled": 0, "in_doubt": 0} | dict(self.query(statement))

    def abandoned(self, agent: str, query: str, served: bool = False) -> list[Row]:
        """The open conversations of `planner.Runtime`, or else of `serve`, that no living process has."""
        where = "status = 'open' AND agent = ? AND query = ? AND served = ? AND role LIKE ?"
        values = (agent, query, served, "%" if served else f"{_EMBEDDED}%")
        owners = [owner for (owner,) in self.query("SELECT DISTINCT owner FROM conversations WHERE status = 'open'")]
        with self.reporting():
            gone = [owner for owner in owners if owner is None or (owner != self._owner and not self._is_alive(owner))]
        statement = f"SELECT {COLUMNS} FROM conversations WHERE {where} AND owner IS ?"
        return [Row._make(found) for owner in gone for found in self.query(statement, *values, owner)]

    def read(self, row: Row) -> tuple[ConversationLog, list[entries.Timed]]:
        self.flush()
        with self.reporting():
            parts = self._db.execute("SELECT sealed FROM entries WHERE conversation = ? ORDER BY part", [row.number])
            opened = [
                self.decrypt(ciphertext, associated_data(row, n))
                for n, (ciphertext,) in enumerate(parts.fetchall() or [[b""]])
            ]
            return ConversationLog(self, row, len(opened)), [
                entry for part in opened for entry in entries.decode_entries(part)
            ]

    def claim(self, rows: list[Row]) -> list[Row]:
        """Takes over those conversations that no living process has."""
        self.flush()  # what is staged must not be written without the entries that go with it
        with self.transaction() as db:
            self._become_owner()
            statement = "SELECT owner FROM conversations WHERE number = ?"
            owners = {row: owner for row in rows for (owner,) in db.execute(statement, [row.number])}
            alive = {owner for owner in set(owners.values()) - {None, self._owner} if self._is_alive(owner)}
            free = [row for row, owner in owners.items() if owner not in alive]
            db.executemany(
                "UPDATE conversations SET owner = ? WHERE number = ?", [(self._owner, r.number) for r in free]
            )
        return free

    def find(self, conversation: str, agent: str | None = None) -> list[Row]:
        """One row for each agent of the conversation that writes to this journal."""
        rows = [row for row in self.rows(conversation) if agent in (None, row.agent)]
        if not rows:
            hint = "`dylog history` lists those that it has"
            raise DylogError(Diagnostic(f"the journal has no conversation {quote(conversation)}", hint=hint))
        return rows

    def find_one(self, conversation: str, agent: str | None = None) -> Row:
        """Where both sides share the journal, the side that was run is meant, not the one that served."""
        rows = self.find(conversation, agent)
        rows = [row for row in rows if not row.served] or rows
        if len(rows) > 1:
            hint = f"choose one with --agent: {', '.join([row.agent for row in rows])}"
            raise DylogError(Diagnostic(f"several agents have a conversation {conversation}", hint=hint))
        return rows[0]

    def claim_one(self, conversation: str, agent: str | None = None) -> Row:
        if not self.claim([row := self.find_one(conversation, agent)]):
            raise DylogError(f"another process is running conversation {conversation}")
        return row

    def release(self, log: ConversationLog) -> None:
        log.is_released, self._dirty[log] = True, None
        with suppress(Outage):  # it is written when that is over
            self.flush()


def associated_data(row: Row, part: int) -> bytes:
    return f"{part} {row.role} {row.agent} {row.id}".encode()


def tombstone(digest: str) -> int:
    return int(digest[:15], 16)
