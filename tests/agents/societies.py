"""Writes specs to the current folder, and runs them as a society."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple


class Story(NamedTuple):
    status: int
    trace: list
    dropped: list
    record: dict
    err: str

    def to(self, agent):
        return [event for event in self.trace if event.split(", ")[1:2] == [agent]]

    def of(self, *acts):
        return [event for event in self.trace if event.partition("(")[0] in acts]


def write(**specs):
    for agent, text in specs.items():
        Path(f"{agent}.dylog").write_text(f"agent {agent}.\n{text}\n", encoding="utf-8")


def story(call, *sends, specs=(".",), options=()):
    sent = [word for message in sends for word in ("--send", message)]
    status, out, err = call("society", *specs, *sent, *options, "--json")
    assert out, err
    record = json.loads(out)
    return Story(status, record["trace"], [(x["message"], x["reason"]) for x in record["dropped"]], record, err)


def rows(database, statement):
    with closing(sqlite3.connect(database)) as db:
        return db.execute(statement).fetchall()


def notes_left(database):
    """What a capsule still holds in its database."""
    tables = rows(database, "SELECT name FROM sqlite_master WHERE name IN ('dylog_undo', 'dylog_calls')")
    return [row for (table,) in tables for row in rows(database, f"SELECT * FROM {table}")]


def desk(name, seats=2, more=""):
    """A capsule that sells numbered seats."""
    made = ", ".join(f"({number}, NULL)" for number in range(1, seats + 1))
    Path(f"{name}.sql").write_text(
        "CREATE TABLE seats (number INTEGER PRIMARY KEY, who TEXT);" + f"INSERT INTO seats VALUES {made};" * bool(made)
    )
    free = "(SELECT min(number) FROM seats WHERE who IS NULL)"
    methods = f"""
        capsule(sqlite("{name}.db", "{name}.sql")).
        method(free, int, "SELECT count(*) FROM seats WHERE who IS NULL").
        update(book(name), int, "UPDATE seats SET who = :1 WHERE number = {free} RETURNING number").
        update(give(int, name), none, "UPDATE seats SET who = :2 WHERE number = :1").
    """
    write(**{name: methods + more})


def sold(name):
    assert notes_left(f"{name}.db") == []
    return dict(rows(f"{name}.db", "SELECT number, who FROM seats WHERE who IS NOT NULL"))
