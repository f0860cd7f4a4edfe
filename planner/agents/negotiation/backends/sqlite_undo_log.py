"""An undo log inside a SQLite database.

A negotiation outlives any connection, so an update takes effect at once. In the same SQLite transaction, triggers write
down how to put back each row that it touches. Those notes are also the locks that keep other negotiations off the rows.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

HELD = "the row is held by another negotiation"
# `quote` alone cuts a text at a NUL, and spells infinity in a way that cannot be read back.
_LITERAL = """CASE typeof({0}) WHEN 'text' THEN 'CAST(x''' || hex({0}) || ''' AS TEXT)'
    WHEN 'real' THEN replace(quote({0}), 'Inf', '9e999') ELSE quote({0}) END"""
_TABLES = (
    "CREATE TABLE IF NOT EXISTS dylog_calls (call TEXT PRIMARY KEY, answer TEXT NOT NULL)",
    "CREATE TABLE IF NOT EXISTS dylog_undo (number INTEGER PRIMARY KEY, call TEXT, held TEXT, statement TEXT)",
    "CREATE INDEX IF NOT EXISTS dylog_undo_held ON dylog_undo (held)",
)


def begin(db: sqlite3.Connection, call: str) -> str | None:
    """A repeated call gets its answer."""
    db.execute("PRAGMA foreign_keys = ON")
    db.execute("PRAGMA recursive_triggers = ON")  # or else REPLACE deletes rows unseen
    _lock(db)
    seen = db.execute("SELECT answer FROM dylog_calls WHERE call = ?", [call]).fetchone()
    return str(seen[0]) if seen else None


def stands_alone(db: sqlite3.Connection, own: Sequence[str], succeeds: Callable[[], bool]) -> bool:
    """Whether work would succeed if all other negotiations were rolled back. It leaves no trace.

    Locks do not show that work relies on a row that it only reads, or on one that another has deleted.
    """
    calls = db.execute("SELECT call FROM dylog_undo GROUP BY call ORDER BY max(number) DESC").fetchall()
    if not (others := [call for (call,) in calls if call not in own]):
        return True
    db.execute("SAVEPOINT trial")
    db.execute("PRAGMA defer_foreign_keys = ON")
    try:
        for call in others:
            undo(db, call)
        return succeeds()
    except sqlite3.IntegrityError:
        return False
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK TO trial")
        db.execute("PRAGMA defer_foreign_keys = OFF")


def watch(db: sqlite3.Connection, call: str, own: Sequence[str]) -> None:
    """Notes all that follows under `call`, which may touch the rows of `own`."""
    mine = {call, *own}
    db.create_function("dylog_call", 0, lambda: call)
    db.create_function("dylog_is_mine", 1, lambda other: other in mine)
    listed = "SELECT name, wr FROM pragma_table_list WHERE schema = 'main' AND type = 'table'"
    tables = db.execute(f"{listed} AND name NOT GLOB 'sqlite_*' AND name NOT IN ('dylog_calls', 'dylog_undo')")
    keyed = dict(tables.fetchall())
    links = [link for table in keyed for link in _links(db, table)]
    for trigger in [trigger for table in keyed for trigger in _triggers(db, table, keyed[table], links)]:
        db.execute(trigger)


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


def _triggers(db: sqlite3.Connection, table: str, keyed: bool, links: Sequence[_Link]) -> Iterator[str]:
    """A table `WITHOUT ROWID` is `keyed`."""
    key = _primary_key(db, table) if keyed else ["_rowid_"]
    columns = [*([] if keyed else key), *_columns(db, "SELECT name FROM pragma_table_info(?, 'main')", table)]
    target, listed, unique = _name(table), ", ".join(columns), _unique(db, table)
    where = _text(f" WHERE ({', '.join(key)}) = ") + " || " + _values("NEW", key)
    undoings = {
        "INSERT": f"{_text(f'DELETE FROM {target}')} || {where}",
        "UPDATE": f"{_text(f'UPDATE {target} SET ({listed}) = ')} || {_values('OLD', columns)} || {where}",
        "DELETE": f"{_text(f'INSERT INTO {target} ({listed}) VALUES ')} || {_values('OLD', columns)}",
    }
    for event, sides in (("INSERT", ["NEW"]), ("UPDATE", ["OLD", "NEW"]), ("DELETE", ["OLD"])):
        holds = [_hold(f"{table} {parts}", side, parts) for side in sides for parts in (key, *unique)]
        holds += [hold for side in sides for link in links for hold in link.holds(table, event, side)]
        note = f"INSERT INTO dylog_undo VALUES (NULL, dylog_call(), NULL, {undoings[event]});"
        name = _name(f"dylog {event} {table}")
        yield f"CREATE TEMP TRIGGER {name} AFTER {event} ON main.{target} BEGIN {' '.join(holds)} {note} END"


class _Link(NamedTuple):
    """A foreign key. Many may refer to one row at a time, but none while another could take its key away."""

    child: str
    referring: list[str]
    parent: str
    key: list[str]

    def holds(self, table: str, event: str, side: str) -> Iterator[str]:
        referred, changed = [f"{what} {self.child} {self.referring}" for what in ("referred", "changed")]
        if table == self.child:
            yield _hold(referred, side, self.referring, against=changed)
        if table.lower() == self.parent.lower():
            moved = f"{_values('OLD', self.key)} != {_values('NEW', self.key)}" if event == "UPDATE" else "1"
            yield _hold(changed, side, self.key, against=referred, when=moved)


def _links(db: sqlite3.Connection, table: str) -> Iterator[_Link]:
    listed = """SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?, 'main') ORDER BY id, seq"""
    for (_, parent), group in groupby(db.execute(listed, [table]).fetchall(), lambda row: row[:2]):
        pairs = [row[2:] for row in group]
        key = [_name(column) for _, column in pairs if column] or _primary_key(db, parent)
        yield _Link(table, [_name(column) for column, _ in pairs], parent, key)


def _primary_key(db: sqlite3.Connection, table: str) -> list[str]:
    return _columns(db, "SELECT name FROM pragma_table_info(?, 'main') WHERE pk ORDER BY pk", table)


def _unique(db: sqlite3.Connection, table: str) -> list[list[str]]:
    """A unique value that was given up is held too, or its row could not be put back."""
    indexes = db.execute("""SELECT name FROM pragma_index_list(?, 'main') WHERE "unique" AND NOT partial""", [table])
    plain = (
        "SELECT name FROM pragma_index_info(?1, 'main') WHERE (SELECT min(cid) FROM pragma_index_info(?1, 'main')) >= 0"
    )
    return [columns for (index,) in indexes.fetchall() if (columns := _columns(db, plain, index))]


def _columns(db: sqlite3.Connection, query: str, of: str) -> list[str]:
    return [_name(name) for (name,) in db.execute(query, [of])]


def _hold(lock: str, side: str, columns: Sequence[str], against: str | None = None, when: str = "1") -> str:
    """Takes a lock on these values, unless another negotiation has that lock, or the lock `against`."""
    taken, checked = [f"{_text(name)} || {_values(side, columns)}" for name in (lock, against or lock)]
    when = " AND ".join([when, *[f"{side}.{column} IS NOT NULL" for column in columns]])
    return (
        f"SELECT RAISE(ABORT, '{HELD}') FROM dylog_undo WHERE held = {checked} AND {when} AND NOT dylog_is_mine(call);"
        f"INSERT INTO dylog_undo SELECT NULL, dylog_call(), {taken}, NULL WHERE {when};"
    )


def _values(side: str, columns: Sequence[str]) -> str:
    return "'(' || " + " || ',' || ".join([_LITERAL.format(f"{side}.{column}") for column in columns]) + " || ')'"


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
