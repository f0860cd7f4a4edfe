"""The journal's SQLite file: its schema, its key and its transactions.

A write that fails is the end of an ordinary command. A process that runs conversations is *patient*, and has an outage
instead while the file is locked or the disk is full: all that was to be written is kept for one later transaction. So
the file always holds a state that the process was once in, and a crash during an outage is like any other.
"""

from __future__ import annotations

import asyncio
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import msgspec
import platformdirs

from planner.model.diagnostics import Diagnostic, DylogError
from planner.runtime.journal import encryption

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
    """
CREATE TABLE tombstones (digest INTEGER PRIMARY KEY);
CREATE TABLE removals (count INTEGER NOT NULL, highest_number INTEGER NOT NULL);
INSERT INTO removals VALUES (0, 0);
CREATE TABLE requests (
    token TEXT PRIMARY KEY, conversation INTEGER NOT NULL, expires REAL NOT NULL, answered INTEGER NOT NULL,
    sealed BLOB NOT NULL);
CREATE INDEX halted ON conversations (status) WHERE status IN ('stalled', 'in_doubt');
CREATE INDEX conversations_by_role ON conversations (role);
CREATE INDEX routes_by_conversation ON routes (conversation);
CREATE INDEX shared_routes ON routes (key) WHERE instr(conversation, ' ')
""",
    """
ALTER TABLE tombstones ADD COLUMN made INTEGER NOT NULL DEFAULT 0;
UPDATE tombstones SET made = strftime('%s', 'now');
CREATE INDEX tombstones_by_age ON tombstones (made)
""",
)
VERSION = len(_MIGRATIONS)
_LOCK_SECONDS, _PATIENT_LOCK_SECONDS = 30, 2  # for which a write waits for the lock, and blocks the event loop
_RETRY_SECONDS = 0.1
_PASSING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
RESUME_HINT = "once it can be written, `dylog resume` goes on; a call whose result it has missed is then in doubt"
_this_thread = threading.local()


class JournalError(DylogError):
    pass


class Outage(JournalError):
    """A patient journal cannot be written for now."""


class Plaintext(NamedTuple):
    """A value of a staged statement. It is encrypted whenever that is run, as the key may change during an outage."""

    data: bytes
    associated_data: bytes


def default_path() -> Path:
    return Path(os.environ.get("DYLOG_JOURNAL") or platformdirs.user_state_path("dylog") / "journal.db")


class Database:
    key: encryption.Key

    def __init__(self, path: str | os.PathLike[str] | None, create: bool) -> None:
        self.path = default_path() if path is None else Path(path)
        self.outage: str | None = None  # its cause
        self._on_outage: Callable[[str | None], None] | None = None
        self._retry: asyncio.TimerHandle | None = None
        self._staged: list[tuple[str, Sequence[object]]] = []  # the writes since the last commit
        self._deferred: list[Callable[[], object]] = []
        self._proof = b""
        if not create and not self.path.exists():
            raise DylogError(Diagnostic(f"there is no journal `{self.path}`", hint="name it with --journal"))
        with self.reporting():
            if path is None:
                self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            if not self.path.exists():
                self.path.touch(mode=0o600)
            self.path = self.path.resolve()
            self._db = sqlite3.connect(self.path, timeout=_LOCK_SECONDS, isolation_level=None)
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise

    def _prepare(self) -> None:
        self.query("BEGIN IMMEDIATE")
        with self._db as db:
            fresh = not db.execute("SELECT 1 FROM sqlite_master").fetchone()
            if not fresh and db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
                raise DylogError(f"`{self.path}` is not a dylog journal")
            version = 0 if fresh else db.execute("PRAGMA user_version").fetchone()[0]
            if not fresh and not 1 <= version <= VERSION:
                problem = f"has version {version}, and this dylog reads 1 to {VERSION}"
                raise DylogError(f"the journal `{self.path}` {problem}")
            for number, migration in enumerate(_MIGRATIONS[version:], version + 1):
                for statement in [*migration.split(";"), f"PRAGMA user_version = {number}"]:
                    db.execute(statement)
            if fresh:
                db.execute(f"PRAGMA application_id = {_APPLICATION}")
                db.execute("INSERT INTO keys VALUES (?)", [encryption.load_keys(create=True)[0].proof()])
            self._follow_key()
        with suppress(sqlite3.OperationalError):  # another process is at it; either mode is safe
            self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = FULL")
        self._db.execute("PRAGMA secure_delete = ON")

    def _follow_key(self) -> None:
        """Takes the key that the file has now, which another process may have rotated."""
        proof = (self._db.execute("SELECT proof FROM keys").fetchone() or [b"lost"])[0]
        if proof != self._proof:
            if (key := encryption.key_of(proof)) is None:
                hint = f"the key comes from DYLOG_KEY, or else from `{encryption.key_file()}`"
                raise DylogError(Diagnostic(f"`{self.path}` was written with another key", hint=hint))
            self.key, self._proof = key, proof

    def decrypt(self, ciphertext: bytes, associated_data: bytes) -> bytes:
        with self.reporting():
            with suppress(encryption.DecryptionFailed):
                return self.key.decrypt(ciphertext, associated_data)
            self._follow_key()
            return self.key.decrypt(ciphertext, associated_data)

    def size(self) -> int:
        return sum(file.stat().st_size for file in (self.path, Path(f"{self.path}-wal")) if file.exists())

    def be_patient(self, on_outage: Callable[[str | None], None]) -> None:
        """`on_outage` hears the cause when an outage begins, and None when it ends."""
        self._on_outage = on_outage
        self._wait_for_lock(_PATIENT_LOCK_SECONDS)

    def _wait_for_lock(self, seconds: int) -> None:
        self._db.execute(f"PRAGMA busy_timeout = {seconds * 1000}")

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            if self._on_outage and (
                isinstance(error, OSError) or getattr(error, "sqlite_errorcode", 0) % 256 in _PASSING
            ):
                self._begin_outage(str(why))
            hint = RESUME_HINT if self.outage else None
            raise JournalError(Diagnostic(f"cannot use the journal `{self.path}`: {why}", hint=hint)) from None
        except (encryption.DecryptionFailed, msgspec.DecodeError):
            raise JournalError(f"the journal `{self.path}` is damaged: an entry has been changed or lost") from None

    def _begin_outage(self, why: str) -> NoReturn:
        assert self._on_outage
        self._db.rollback()
        if self.outage is None:
            self._wait_for_lock(0)
            self._on_outage(why)
        self.outage = why
        self._retry = self._retry or asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._try_again)
        raise Outage(f"cannot use the journal `{self.path}` for now: {why}") from None

    def _try_again(self) -> None:
        self._retry = None
        self._flush_quietly()

    def _end_outage(self) -> None:
        ended, self.outage = self.outage, None
        if ended and self._on_outage:
            self._wait_for_lock(_PATIENT_LOCK_SECONDS)
            self._on_outage(None)

    def end_patience(self) -> None:
        was_patient, self._on_outage = self._on_outage, None
        if self._retry:
            self._retry.cancel()
            self._retry = None
        if was_patient and not self.outage:
            self._wait_for_lock(_LOCK_SECONDS)

    def _begin(self) -> None:
        self.query("BEGIN IMMEDIATE")
        try:
            self._follow_key()
        except DylogError as error:
            if self._on_outage:
                self._begin_outage(error.diagnostics[0].message)
            self._db.rollback()
            raise
        for statement, values in self._staged:
            self.query(statement, *values)
        while self._deferred:
            self._deferred[0]()
            del self._deferred[0]

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """It commits what is staged too, so whoever has a journal with pending entries flushes it first."""
        with self.reporting():
            if not self._db.in_transaction:
                self._begin()
            with self._db:
                yield self._db
        self._staged = []

    def query(self, statement: str, *values: object) -> list[Any]:
        # Another journal on this event loop may hold the file's lock, and could never let go while this one waits.
        if (staging := getattr(_this_thread, "staging", self)) is not self:
            del _this_thread.staging
            staging._flush_quietly()
        with self.reporting():
            sealed = [self.key.encrypt(*value) if isinstance(value, Plaintext) else value for value in values]
            return self._db.execute(statement, sealed).fetchall()

    def stage(self, statement: str, *values: object) -> list[Any]:
        """Runs a statement in the transaction that will write this turn's entries. Other writers wait until then.

        After an outage a write is run again, so that must do no harm.
        """
        if not self._db.in_transaction:
            with self.reporting():
                self._begin()
            _this_thread.staging = self
            asyncio.get_running_loop().call_soon(self._flush_quietly)
        found = self.query(statement, *values)
        if not statement.startswith("SELECT"):
            self._staged.append((statement, values))
        return found

    def stage_or_defer(self, staging: Callable[[], object]) -> None:
        """For work that cannot be refused. If an outage cuts it short, it is done again before the next write."""
        try:
            staging()
        except Outage:
            self._deferred.append(staging)

    def _flush_quietly(self) -> None:
        with suppress(Exception):  # whoever next needs the journal hears of it
            self.flush()

    def flush(self) -> None:
        raise NotImplementedError
