"""The journal: a write-ahead log of every conversation, encrypted, in one SQLite file that processes may share.

Entries made in one turn of the event loop are written in one transaction (group commit), and are on disk once `synced`
returns. A conversation has at most one owner, whose file lock shows that it is still alive.
"""

from __future__ import annotations

import asyncio
import os
import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import msgspec
import platformdirs

from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import quote, show
from planner.runtime.connection_setup import Setup
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.journal import encryption, entries, plan_runner_codec

_APPLICATION = int.from_bytes(b"dylg")
_MIGRATIONS = (  # each leads from one version to the next, and the first from an empty file
    """
CREATE TABLE keys (proof BLOB NOT NULL);
CREATE TABLE roles (name TEXT PRIMARY KEY, sealed BLOB NOT NULL);
CREATE TABLE conversations (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL, agent TEXT NOT NULL, query TEXT NOT NULL, role TEXT NOT NULL,
    served INTEGER NOT NULL, started REAL NOT NULL, status TEXT NOT NULL, owner TEXT, UNIQUE (id, agent));
CREATE TABLE entries (
    conversation INTEGER NOT NULL, part INTEGER NOT NULL, sealed BLOB NOT NULL, PRIMARY KEY (conversation, part)
) WITHOUT ROWID""",
    """
CREATE TABLE routes (key TEXT PRIMARY KEY, conversation TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE held (
    number INTEGER PRIMARY KEY, delivery TEXT NOT NULL UNIQUE, agent TEXT NOT NULL, conversation TEXT,
    key TEXT NOT NULL, received REAL NOT NULL, size INTEGER NOT NULL, sealed BLOB NOT NULL);
CREATE INDEX held_by_key ON held (key, size);
CREATE INDEX held_by_conversation ON held (agent, conversation);
CREATE INDEX open_by_owner ON conversations (owner) WHERE status = 'open'
""",
)
VERSION = len(_MIGRATIONS)
_SOCIETY = "society "  # begins the name of a society's manifest, which is stored where a role would be
GUARD = "guard "  # then the digest of the server that `dylog guard` stands before
_EMBEDDED = "embedded "  # then the name of a plan that is stored without inputs, and the digest of the inputs
_COLUMNS = "number, id, agent, query, role, served, started, status"
_ONE_ROW = f"SELECT {_COLUMNS} FROM conversations WHERE id = ? AND agent = ?"
_this_thread = threading.local()


class JournalError(DylogError):
    pass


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

    __slots__ = ("id", "journal", "number", "parts", "pending", "row", "status")

    def __init__(self, journal: Journal, row: Row, parts: int) -> None:
        self.journal, self.row, self.id, self.number, self.parts = journal, row, row.id, row.number, parts
        self.pending: list[entries.Timed] = []
        self.status: str | None = None  # still to be written

    def append(self, time: float, entry: entries.Entry) -> None:
        self.pending.append((time, entry))
        self.journal.schedule_write(self)

    def mark(self, status: str) -> None:
        self.status = status
        self.journal.schedule_write(self)


def default_path() -> Path:
    return Path(os.environ.get("DYLOG_JOURNAL") or platformdirs.user_state_path("dylog") / "journal.db")


class Journal:
    """A conversation has one owner, which holds a lock for as long as it lives. After a failed write, all fail."""

    def __init__(self, path: str | os.PathLike[str] | None = None, create: bool = True) -> None:
        self.path = default_path() if path is None else Path(path)
        self.setup = Setup()  # stored with each role, so that `resume` needs no options
        self._owner = secrets.token_hex(8)
        self._lock: filelock.BaseFileLock | None = None
        self._names: dict[PlanRunner, tuple[str, str]] = {}
        self._dirty: dict[ConversationLog, None] = {}
        self._waiters: list[asyncio.Future[None]] = []
        self._failure: Exception | None = None
        if not create and not self.path.exists():
            raise DylogError(Diagnostic(f"there is no journal `{self.path}`", hint="name it with --journal"))
        with self.reporting():
            if path is None:
                self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            if not self.path.exists():
                self.path.touch(mode=0o600)
            self.path = self.path.resolve()
            self._db = sqlite3.connect(self.path, timeout=30, isolation_level=None)
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise

    def _prepare(self) -> None:
        with self._transaction() as db:
            fresh = not db.execute("SELECT 1 FROM sqlite_master").fetchone()
            if not fresh and db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
                raise DylogError(f"`{self.path}` is not a dylog journal")
            version = 0 if fresh else db.execute("PRAGMA user_version").fetchone()[0]
            if not fresh and not 1 <= version <= VERSION:
                problem = f"has version {version}, and this dylog reads 1 to {VERSION}"
                raise DylogError(f"the journal `{self.path}` {problem}")
            self.key = encryption.load_key(create=fresh)
            for number, migration in enumerate(_MIGRATIONS[version:], version + 1):
                for statement in [*migration.split(";"), f"PRAGMA user_version = {number}"]:
                    db.execute(statement)
            if fresh:
                db.execute(f"PRAGMA application_id = {_APPLICATION}")
                db.execute("INSERT INTO keys VALUES (?)", [self.key.encrypt(b"", b"key")])
            try:
                self.key.decrypt(db.execute("SELECT proof FROM keys").fetchone()[0], b"key")
            except encryption.DecryptionFailed:
                hint = f"the key comes from DYLOG_KEY, or else from `{encryption.key_file()}`"
                raise DylogError(Diagnostic(f"`{self.path}` was written with another key", hint=hint)) from None
        with suppress(sqlite3.OperationalError):  # another process is at it; either mode is safe
            self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = FULL")

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            raise JournalError(f"cannot use the journal `{self.path}`: {why}") from None
        except (encryption.DecryptionFailed, msgspec.DecodeError):
            raise JournalError(f"the journal `{self.path}` is damaged: an entry has been changed or lost") from None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        if not self._db.in_transaction:  # `stage` may have begun it
            self.query("BEGIN IMMEDIATE")
        with self._db:
            yield self._db

    def query(self, statement: str, *values: object) -> list[Any]:
        # Another journal on this event loop may hold the file's lock, and could never let go while this one waits.
        if (staging := getattr(_this_thread, "staging", self)) is not self:
            del _this_thread.staging
            staging._flush_quietly()
        with self.reporting():
            return self._db.execute(statement, values).fetchall()

    def stage(self, statement: str, *values: object) -> list[Any]:
        """Runs a statement in the transaction that will write this turn's entries. Other writers wait until then."""
        if not self._db.in_transaction:
            self.query("BEGIN IMMEDIATE")
            _this_thread.staging = self
            asyncio.get_running_loop().call_soon(self._flush_quietly)
        return self.query(statement, *values)

    def close(self) -> None:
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
        self.query("INSERT OR IGNORE INTO roles VALUES (?, ?)", name, self.key.encrypt(stored, name.encode()))
        return name

    def name_of(self, role: PlanRunner) -> str:
        return self.new_log(role, "", False, 0).row.role

    def society_name(self, manifest: bytes) -> str:
        return _SOCIETY + self.key.digest(manifest)

    def new_society_log(self, manifest: bytes, conversation: str, agents: str, started: float) -> ConversationLog:
        name = self._store_role(self.society_name(manifest), manifest)
        return ConversationLog(self, Row(0, conversation, "society", agents, name, False, started, "open"), 0)

    def stored(self, name: str) -> bytes:
        with self.reporting():
            found = self._db.execute("SELECT sealed FROM roles WHERE name = ?", [name]).fetchone()
            return self.key.decrypt(found[0] if found else b"", name.encode())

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

    async def synced(self) -> None:
        if not self._failure and (self._dirty or self._db.in_transaction):
            self._waiters.append(waiter := asyncio.get_running_loop().create_future())
            await waiter
        if self._failure:
            raise self._failure

    def _flush_quietly(self) -> None:
        with suppress(Exception):  # whoever next needs the journal hears of it
            self.flush()

    def flush(self) -> None:
        logs, waiters, self._dirty, self._waiters = list(self._dirty), self._waiters, {}, []
        try:
            if not self._failure and (logs or self._db.in_transaction):
                with self.reporting():
                    self._write(logs)
        except Exception as error:
            self._failure = error
            raise
        finally:
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)

    def _write(self, logs: list[ConversationLog]) -> None:
        with self._transaction() as db:
            for log in logs:
                if not log.number:
                    row, status = log.row, log.status or "open"
                    values = (row.id, row.agent, row.query, row.role, row.served, row.started, status, self._owner)
                    log.number = (
                        db.execute("INSERT INTO conversations VALUES (NULL,?,?,?,?,?,?,?,?)", values).lastrowid or 0
                    )
                elif log.status:
                    db.execute("UPDATE conversations SET status = ? WHERE number = ?", [log.status, log.number])
                log.status = None
            db.executemany(
                "INSERT INTO entries VALUES (?,?,?)", [self._encrypt_pending(log) for log in logs if log.pending]
            )

    def _encrypt_pending(self, log: ConversationLog) -> tuple[int, int, bytes]:
        ciphertext = self.key.encrypt(entries.encode(log.pending), _associated_data(log.row, log.parts))
        log.pending, log.parts = [], log.parts + 1
        return log.number, log.parts - 1, ciphertext

    def rows(self, conversation: str | None = None, unfinished: bool = False) -> list[Row]:
        where = "id = ?1" if conversation is not None else "?1 IS NULL"
        where += " AND status NOT IN ('completed', 'broken')" if unfinished else ""
        with self.reporting():
            found = self._db.execute(f"SELECT {_COLUMNS} FROM conversations WHERE {where}", [conversation]).fetchall()
        return sorted(map(Row._make, found))

    def reserve(self, conversation: str, agent: str) -> Row | None:
        """The conversation's row. If it has none, no other process can make one before this one's next write."""
        return next(map(Row._make, self.stage(_ONE_ROW, conversation, agent)), None)

    def abandoned(self, agent: str, query: str) -> list[Row]:
        """The open conversations of `planner.Runtime` that no living process has."""
        where = "status = 'open' AND agent = ? AND query = ? AND role LIKE ?"
        values = (agent, query, f"{_EMBEDDED}%")
        owners = [owner for (owner,) in self.query("SELECT DISTINCT owner FROM conversations WHERE status = 'open'")]
        with self.reporting():
            gone = [owner for owner in owners if owner is None or (owner != self._owner and not self._is_alive(owner))]
        statement = f"SELECT {_COLUMNS} FROM conversations WHERE {where} AND owner IS ?"
        return [Row._make(found) for owner in gone for found in self.query(statement, *values, owner)]

    def read(self, row: Row) -> tuple[ConversationLog, list[entries.Timed]]:
        self.flush()
        with self.reporting():
            parts = self._db.execute("SELECT sealed FROM entries WHERE conversation = ? ORDER BY part", [row.number])
            opened = [
                self.key.decrypt(ciphertext, _associated_data(row, n))
                for n, (ciphertext,) in enumerate(parts.fetchall() or [[b""]])
            ]
            return ConversationLog(self, row, len(opened)), [
                entry for part in opened for entry in entries.decode_entries(part)
            ]

    def claim(self, rows: list[Row]) -> list[Row]:
        """Takes over those conversations that no living process has."""
        self.flush()  # what is staged must not be written without the entries that go with it
        with self.reporting(), self._transaction() as db:
            self._become_owner()
            owners = [
                db.execute("SELECT owner FROM conversations WHERE number = ?", [r.number]).fetchone()[0] for r in rows
            ]
            alive = {owner for owner in set(owners) - {None, self._owner} if self._is_alive(owner)}
            free = [row for row, owner in zip(rows, owners, strict=True) if owner not in alive]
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

    def claim_one(self, conversation: str, agent: str | None = None) -> Row:
        """Where both sides share the journal, the side that was run is meant, not the one that served."""
        rows = self.find(conversation, agent)
        rows = [row for row in rows if not row.served] or rows
        if len(rows) > 1:
            hint = f"choose one with --agent: {', '.join([row.agent for row in rows])}"
            raise DylogError(Diagnostic(f"several agents have a conversation {conversation}", hint=hint))
        if not self.claim(rows):
            raise DylogError(f"another process is running conversation {conversation}")
        return rows[0]

    def release(self, log: ConversationLog) -> None:
        self.flush()
        self.query("UPDATE conversations SET owner = NULL WHERE number = ?", log.number)


def _associated_data(row: Row, part: int) -> bytes:
    return f"{part} {row.role} {row.agent} {row.id}".encode()
