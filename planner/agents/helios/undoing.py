"""An undo log inside a SQLite database.

A negotiation outlives any connection, so an update takes effect at once. In the same SQLite transaction, triggers write
down how to put back each row that it touches. Those notes are also the locks that keep other negotiations off the rows.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence

HELD = "the row is held by another negotiation"
_TABLES = (
    "CREATE TABLE IF NOT EXISTS dylog_calls (call TEXT PRIMARY KEY, answer TEXT NOT NULL)",
    "CREATE TABLE IF NOT EXISTS dylog_undo (number INTEGER PRIMARY KEY, call TEXT, held TEXT, statement TEXT)",
    "CREATE INDEX IF NOT EXISTS dylog_undo_held ON dylog_undo (held)",
)


def begin(db: sqlite3.Connection, call: str, own: Sequence[str]) -> str | None:
    """Notes all that follows under `call`, which may touch the rows of `own`. A repeated call gets its answer."""
    db.execute("PRAGMA foreign_keys = ON")
    db.execute("PRAGMA recursive_triggers = ON")  # or else REPLACE deletes rows unseen
    _lock(db)
    if seen := db.execute("SELECT answer FROM dylog_calls WHERE call = ?", [call]).fetchone():
        return str(seen[0])
    mine = {call, *own}
    db.create_function("dylog_call", 0, lambda: call)
    db.create_function("dylog_is_mine", 1, lambda other: other in mine)
    plain = "type = 'table' AND name NOT GLOB 'sqlite_*' AND name NOT IN ('dylog_calls', 'dylog_undo')"
    for table, keyed in db.execute(
        f"SELECT name, wr FROM pragma_table_list WHERE schema = 'main' AND {plain}"
    ).fetchall():
        for trigger in _triggers(db, table, keyed):
            db.execute(trigger)
    return None


def remember(db: sqlite3.Connection, call: str, answer: str) -> None:
    db.execute("INSERT INTO dylog_calls VALUES (?, ?)", [call, answer])


def undo(db: sqlite3.Connection, call: str) -> None:
    """The database's own triggers must not fire, since what they did was noted and is undone as well."""
    _lock(db)
    triggers = db.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
    notes = db.execute("SELECT statement FROM dylog_undo WHERE call = ? ORDER BY number DESC", [call]).fetchall()
    dropping, making = [f"DROP TRIGGER {_name(name)}" for name, _ in triggers], [sql for _, sql in triggers]
    for statement in (*dropping, *[note for (note,) in notes if note], *making):
        db.execute(statement)
    forget(db, [call])


def forget(db: sqlite3.Connection, calls: Sequence[str]) -> None:
    _lock(db)
    for table in ("dylog_undo", "dylog_calls"):
        db.executemany(f"DELETE FROM {table} WHERE call = ?", [(call,) for call in calls])


def _lock(db: sqlite3.Connection) -> None:
    for statement in () if db.in_transaction else ("BEGIN IMMEDIATE", *_TABLES):
        db.execute(statement)


def _triggers(db: sqlite3.Connection, table: str, keyed: bool) -> Iterator[str]:
    """A table `WITHOUT ROWID` is `keyed`."""
    described = db.execute("SELECT name, pk FROM pragma_table_info(?, 'main')", [table]).fetchall()
    key = [_name(name) for name, in_key in described if in_key] if keyed else ["_rowid_"]
    columns = [*([] if keyed else key), *[_name(name) for name, _ in described]]
    target, listed, unique = _name(table), ", ".join(columns), _unique(db, table)
    where = _text(f" WHERE ({', '.join(key)}) = ") + " || " + _values("NEW", key)
    undoings = {
        "INSERT": f"{_text(f'DELETE FROM {target}')} || {where}",
        "UPDATE": f"{_text(f'UPDATE {target} SET ({listed}) = ')} || {_values('OLD', columns)} || {where}",
        "DELETE": f"{_text(f'INSERT INTO {target} ({listed}) VALUES ')} || {_values('OLD', columns)}",
    }
    for event, sides in (("INSERT", ["NEW"]), ("UPDATE", ["OLD", "NEW"]), ("DELETE", ["OLD"])):
        holds = [_hold(table, side, parts) for side in sides for parts in (key, *unique)]
        note = f"INSERT INTO dylog_undo VALUES (NULL, dylog_call(), NULL, {undoings[event]});"
        name = _name(f"dylog {event} {table}")
        yield f"CREATE TEMP TRIGGER {name} AFTER {event} ON main.{target} BEGIN {' '.join(holds)} {note} END"


def _unique(db: sqlite3.Connection, table: str) -> list[list[str]]:
    """A unique value that was given up is held too, or its row could not be put back."""
    indexes = db.execute("SELECT name FROM pragma_index_list(?, 'main') WHERE \"unique\"", [table]).fetchall()
    columns = [db.execute("SELECT name FROM pragma_index_info(?, 'main')", index).fetchall() for index in indexes]
    return [[_name(name) for (name,) in names] for names in columns if (None,) not in names]


def _hold(table: str, side: str, columns: Sequence[str]) -> str:
    held = f"{_text(' '.join([table, *columns]))} || {_values(side, columns)}"
    known = " AND ".join([f"{side}.{column} IS NOT NULL" for column in columns])
    return (
        f"SELECT RAISE(ABORT, '{HELD}') FROM dylog_undo WHERE held = {held} AND NOT dylog_is_mine(call); "
        f"INSERT INTO dylog_undo SELECT NULL, dylog_call(), {held}, NULL WHERE {known};"
    )


def _values(side: str, columns: Sequence[str]) -> str:
    return "'(' || " + " || ',' || ".join([f"quote({side}.{column})" for column in columns]) + " || ')'"


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
