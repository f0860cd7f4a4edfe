"""A SQLite database as the inside of a capsule."""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from planner.agents.negotiation.agent_description import LIST, NONE, Description, Method
from planner.agents.negotiation.backends import sqlite_undo_log
from planner.agents.negotiation.backends.base import CONFLICT, NO_ANSWER, BackendCall, Invocation, answered, in_thread
from planner.agents.negotiation.spec_facts import error
from planner.language import read_file
from planner.model.ast.theory import Rule
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, show
from planner.runtime import limits
from planner.runtime.core.effects import Failure, Receipt
from planner.runtime.wire import term_json, term_python
from planner.runtime.wire.term_json import Malformed

_ROW_WORK = {
    *(sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE),
    *(sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE),
}
_Job = Callable[[sqlite3.Connection], Receipt | Failure]


class SqliteBackend:
    """Every call may be repeated: the database itself knows which calls it has seen."""

    def __init__(self, path: Path, schema: Path | None, fact: Rule, description: Description, seconds: int) -> None:
        self._path, self._seconds = path.absolute(), seconds
        script = read_file(str(schema)).text if schema else None
        if not script and not path.exists():
            hint = 'a second argument names the SQL that makes it: sqlite("seats.db", "seats.sql")'
            raise error(fact.span, f"there is no database `{path}`", hint)
        try:
            with closing(self._connect()) as db:
                if script and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    db.executescript(f"BEGIN IMMEDIATE;\n{script}\n;COMMIT")
                for method in description.methods:
                    _check(db, method)
        except sqlite3.Error as problem:
            raise error(fact.span, f"cannot use the database `{path}`: {problem}") from None

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._path, timeout=self._seconds, isolation_level=None)
        until = time.monotonic() + self._seconds
        db.set_progress_handler(lambda: time.monotonic() > until, 100_000)
        return db

    def do(self, invocation: Invocation, own: Sequence[Invocation]) -> BackendCall:
        return self._backend_call(
            partial(_update, invocation, own) if invocation.method.updates else partial(_read, invocation)
        )

    def undo(self, invocation: Invocation) -> BackendCall:
        return self._backend_call(partial(_undo, invocation))

    def keep(self, invocations: Sequence[Invocation]) -> BackendCall:
        return self._backend_call(partial(_forget, invocations))

    def _backend_call(self, job: _Job) -> BackendCall:
        return BackendCall(partial(in_thread, partial(self._transact, job)), repeatable=True)

    def _transact(self, job: _Job) -> Receipt | Failure:
        try:
            with closing(self._connect()) as db:
                if isinstance(result := job(db), Receipt):
                    db.commit()
                return result
        except sqlite3.OperationalError as problem:
            # It may be the second try of a call that went through, so a database that cannot be asked leaves doubt.
            own_fault = problem.sqlite_errorcode in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_INTERRUPT)
            return Failure("failed" if own_fault else "doubt", f"SQLite says: {problem}")
        except (sqlite3.Error, OverflowError, Malformed) as problem:
            return (
                CONFLICT
                if str(problem) == sqlite_undo_log.HELD
                else Failure("failed", f"its statement failed: {problem}")
            )


def _statements(method: Method) -> list[str]:
    written = method.fact.head.args[2]
    listed = t.split_list(written)[0] or [written]
    if not all(isinstance(statement, str) for statement in listed):
        raise error(method.fact.span, "a method of a database is a SQL statement in quotes, or a list of them")
    return list(map(str, listed))


def _check(db: sqlite3.Connection, method: Method) -> None:
    """Whatever else a statement might do, such as to drop a table or to commit, could not be rolled back."""
    writes = {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}
    virtual = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL %'")}
    asked: list[tuple[int, str | None]] = []

    def note(action: int, table: str | None, *_: str | None) -> int:
        asked.append((action, table))
        return sqlite3.SQLITE_OK

    for statement in _statements(method):
        try:
            for listener in (None, note):  # the first pass lets a virtual table set itself up
                db.set_authorizer(listener)
                db.execute(f"EXPLAIN {statement}", _parameters(method.signature.args))
        except sqlite3.Error as problem:
            raise error(method.fact.span, f"SQLite says: {problem}", "the arguments are :1, :2 and so on") from None
    if any(action not in _ROW_WORK or (action in writes and table in virtual) for action, table in asked):
        raise error(method.fact.span, "a capsule can only select, and insert, update or delete rows of plain tables")
    if not method.updates and any(action in writes for action, _ in asked):
        raise error(method.fact.span, "a `method` may not change the database", "call it an `update`")


def _parameters(arguments: Sequence[Term]) -> dict[str, object]:
    truths: dict[Term, int] = {t.TRUE: 1, t.FALSE: 0}
    plain = [a if isinstance(a, int | str) else truths.get(a, show(a)) for a in arguments]
    return {str(number): value for number, value in enumerate(plain, 1)}


def _read(invocation: Invocation, db: sqlite3.Connection) -> Receipt | Failure:
    """The rows of the last statement are the answer. One before it that changes or finds no row ends the work."""
    kind, rows = invocation.method.result, []
    many = isinstance(kind, Struct) and kind.key == LIST
    for number, statement in enumerate(statements := _statements(invocation.method), 1):
        before, cursor = db.total_changes, db.execute(statement, _parameters(invocation.job.args))
        rows = [row[0] if len(row) == 1 else row for row in cursor.fetchmany(limits.PARTS + 1)]
        cursor.close()
        if not rows and db.total_changes == before and not (many and number == len(statements)):
            return NO_ANSWER
    if kind is NONE:
        return Receipt()
    if many:
        return answered(term_python.from_python(rows))
    return answered(term_python.from_python(rows[0])) if rows and rows[0] is not None else NO_ANSWER


def _update(invocation: Invocation, own: Sequence[Invocation], db: sqlite3.Connection) -> Receipt | Failure:
    if (seen := sqlite_undo_log.begin(db, invocation.key)) is not None:
        return answered(None if (answer := json.loads(seen)) is None else term_json.from_stored(answer))
    keys = [earlier.key for earlier in own]
    stands_alone = sqlite_undo_log.stands_alone(db, keys, lambda: isinstance(_read(invocation, db), Receipt))
    if not db.in_transaction:  # its own `OR ROLLBACK` has ended the trial, and given up the lock
        return CONFLICT
    sqlite_undo_log.watch(db, invocation.key, keys)
    if isinstance(result := _read(invocation, db), Receipt):
        if not stands_alone:
            return CONFLICT
        sqlite_undo_log.remember(
            db, invocation.key, json.dumps(result.value and term_json.to_json(result.value.args[0]))
        )
    return result


def _undo(invocation: Invocation, db: sqlite3.Connection) -> Receipt:
    sqlite_undo_log.undo(db, invocation.key)
    return Receipt()


def _forget(invocations: Sequence[Invocation], db: sqlite3.Connection) -> Receipt:
    sqlite_undo_log.forget(db, [invocation.key for invocation in invocations])
    return Receipt()
