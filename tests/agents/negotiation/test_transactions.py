"""Negotiation with a capsule around a database."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from planner.agents.negotiation.backends import sqlite_undo_log
from tests.agents.societies import desk, notes_left, rows, sold, story, write


def says(who, *steps):
    """`begin [t]` is begin(who, d, [t])."""
    return [f"{act}({who}, d, {rest})" for act, rest in [step.split(" ", 1) for step in steps]]


def test_a_rollback_undoes_its_children_even_committed_ones_but_not_its_siblings(call):
    desk("d", 4)
    steps = [
        *("begin [t]", "query [t], book(outer)"),
        *("begin [a, t]", "begin [b, t]", "begin [x, a, t]"),
        *("query [x, a, t], book(grandchild)", "query [b, t], book(sibling)", "query [a, t], book(child)"),
        *("commit [x, a, t]", "rollback [a, t]", "commit [b, t]", "prepare [t]", "commit [t]"),
    ]
    told = story(call, *says("u", *steps))
    assert (told.status, told.dropped, sold("d")) == (0, [], {1: "outer", 3: "sibling"})
    assert "answer(d, u, [x, a, t], 2)" in told.trace


def test_a_name_that_is_used_again_is_another_transaction(call):
    desk("d")
    once = ["begin [a, t]", "query [a, t], book(first)", "commit [a, t]", "rollback [a, t]"]
    told = story(call, *says("u", *once, "begin [a, t]", "query [a, t], book(second)", "rollback [a, t]", "commit [t]"))
    assert sold("d") == {1: "first"}
    assert told.dropped == [("rollback(u, d, [a, t])", "d has no such open transaction")]


def test_a_row_is_held_against_all_but_the_children_of_its_holder(call):
    desk("d")
    told = story(
        call,
        *says("u", "begin [t]", "query [t], give(1, u)", "begin [c, t]", "query [c, t], give(1, child)"),
        *says("u", "query [t], give(1, parent)"),
        *says("v", "begin [t]", "query [t], give(1, v)", "rollback [t]"),
        *says("u", "rollback [c, t]", "commit [t]"),
        *says("v", "begin [t]", "query [t], give(2, v)", "commit [t]"),
    )
    assert told.of("conflict") == ["conflict(d, u, [t], held)", "conflict(d, v, [t], held)"]
    assert sold("d") == {1: "u", 2: "v"}


@pytest.mark.parametrize(
    ("steps", "reply"),
    [
        (["query [], book(u)"], "reject(d, u, [], no_transaction)"),
        (["query [t], book(u)"], "reject(d, u, [t], no_transaction)"),
        (["prepare [t]"], "reject(d, u, [t], no_transaction)"),
        (["query [], sing"], "reject(d, u, [], no_such_method)"),
        (["begin [t]", 'query [t], book("u")'], "reject(d, u, [t], ill_typed)"),
        (["begin [t]", "query [t], give(7, u)"], "reject(d, u, [t], no_answer)"),
        (["begin [t]", f"query [t], give({10**30}, u)"], "reject(d, u, [t], failed)"),
        (["begin [c, t]", "query [c, t], book(u)", "prepare [t]"], "reject(d, u, [t], unfinished([c, t]))"),
        (["begin [c, t]", "query [c, t], book(u)", "commit [t]"], "rollback(d, u, [t])"),
        (["begin [t]", "query [t], book(u)"], "answer(d, u, [t], 1)"),
        (["query [], free"], "answer(d, u, [], 2)"),
    ],
)
def test_nothing_lasts_without_a_commit(call, steps, reply):
    desk("d")
    told = story(call, *says("u", *steps))
    assert (told.status, told.to("u")[-1], sold("d")) == (0, reply, {})


def test_nobody_ends_another_agents_transaction(call):
    desk("d")
    story(call, *says("u", "begin [t]", "query [t], book(u)"), *says("v", "rollback [t]"), *says("u", "commit [t]"))
    assert sold("d") == {1: "u"}


def test_a_lease_runs_out_and_nothing_can_commit_after_it(call):
    desk("d", more="lease(60).")
    slow = """use negotiation. query q: do
        begin(self, d, [a, t]); query(self, d, [a, t], book(u)); answer(d, self, _, _); commit(self, d, [a, t]);
        rollback(d, self, [t]);
        begin(self, d, [b, t]); query(self, d, [b, t], book(u)); reject(d, self, _, rolled_back);
        prepare(self, d, [t]); reject(d, self, _, rolled_back)."""
    write(u=slow)
    told = story(call)
    assert (told.status, told.record["seconds"], sold("d")) == (0, 60, {})


@pytest.mark.parametrize(("decision", "seats"), [("commit", {1: "u"}), ("rollback", {})])
def test_a_prepared_transaction_waits_for_its_decision_however_long(call, decision, seats):
    desk("d", more="lease(60).")
    told = story(call, *says("u", "begin [t]", "query [t], book(u)", "prepare [t]", "query [t], book(u)"))
    assert (told.status, told.record["status"], told.trace[-1]) == (4, "stalled", "reject(d, u, [t], prepared)")
    assert "d: it has prepared [t] of u" in told.err
    other = story(call, *says("v", "begin [t]", "query [t], give(1, v)"))
    assert other.of("conflict") == ["conflict(d, v, [t], held)"]
    assert call("resume", told.record["conversation"], "--reply", f"{decision}(u, d, [t])").status == 0
    assert sold("d") == seats


def test_what_was_told_stays_told_after_a_rollback(call):
    spec = """use negotiation. input card: text.
        query q: do begin(self, d, [t]); query(self, d, [t], pay($card)); rollback(self, d, [t])
        goal not learns(d, $card)."""
    write(u=spec)
    assert call("verify", "u.dylog").status == 1


def test_a_text_stays_a_value_and_statements_go_together(call):
    more = """update(rename(int, text), text, "UPDATE seats SET who = :2 WHERE number = :1 RETURNING who").
        update(pair(int, int), none,
            ["UPDATE seats SET who = 'x' WHERE number = :1", "UPDATE seats SET who = 'x' WHERE number = :2"]).
        method(all, list(seat(int, text)), "SELECT number, who FROM seats WHERE who NOT NULL")."""
    desk("d", more=more)
    text = "'); DROP TABLE seats; --"
    steps = ["begin [t]", f'query [t], rename(1, "{text}")', "query [t], pair(2, 3)", "commit [t]", "query [], all"]
    assert story(call, *says("u", *steps)).to("u")[1:] == [
        "reject(d, u, [t], no_answer)",
        f'answer(d, u, [], [seat(1, "{text}")])',
    ]


def test_an_update_with_an_answer_of_the_wrong_type_is_undone(call):
    desk("d", more="""update(odd, int, "UPDATE seats SET who = 'x' RETURNING who").""")
    told = story(call, *says("u", "begin [t]", "query [t], odd", "commit [t]"))
    assert (told.to("u"), sold("d")) == (["reject(d, u, [t], failed)"], {})


SCHEMA = """
CREATE TABLE "a ""b' c" (id INTEGER PRIMARY KEY, code TEXT UNIQUE, amount REAL, twice AS (amount * 2));
CREATE TABLE keyed (x INTEGER, y TEXT, data BLOB, PRIMARY KEY (x, y)) WITHOUT ROWID;
CREATE TABLE kids (parent INTEGER REFERENCES "a ""b' c" ON DELETE CASCADE ON UPDATE CASCADE, note);
CREATE TABLE audit (what);
CREATE TRIGGER watch AFTER DELETE ON keyed BEGIN INSERT INTO audit VALUES (OLD.x); END;
"""
CHANGES = [
    """INSERT OR REPLACE INTO "a ""b' c" VALUES (:a, 'it''s ' || :b, :a / 7.0)""",
    """UPDATE OR REPLACE "a ""b' c" SET id = :b, amount = iif(:a, 1e-300 / 3, -9e999) WHERE id = :a""",
    """DELETE FROM "a ""b' c" WHERE id = :a""",
    "INSERT OR IGNORE INTO keyed VALUES (:a, :b, x'00ff')",
    "UPDATE OR IGNORE keyed SET x = :b, data = 'a' || char(0) || 'b' WHERE x = :a",
    "DELETE FROM keyed WHERE y = :b",
    """INSERT INTO kids SELECT id, NULL FROM "a ""b' c" WHERE id >= :a""",
    "DELETE FROM kids",
]


def dump():
    tables = ("""a ""b' c""", "kids", "audit")
    return [rows("x.db", f'SELECT rowid, * FROM "{table}"') for table in tables] + [rows("x.db", "SELECT * FROM keyed")]


def change(call, own, statement, values):
    with closing(sqlite3.connect("x.db", isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        sqlite_undo_log.begin(db, call)
        sqlite_undo_log.watch(db, call, own)
        db.execute(statement, values)
        db.commit()


def undo(call):
    with closing(sqlite3.connect("x.db", isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        sqlite_undo_log.undo(db, call)
        db.commit()


def test_undoing_puts_back_every_kind_of_row():
    with closing(sqlite3.connect("x.db")) as db:
        db.executescript(SCHEMA)
    chance, calls, before = random.Random(1), [], []
    for number in range(80):
        before.append(dump())
        change(str(number), calls, chance.choice(CHANGES), {"a": chance.randrange(3), "b": chance.randrange(3)})
        calls.append(str(number))
    assert all(any(tables[n] for tables in before) for n in range(4))
    while calls:
        undo(calls.pop())
        assert dump() == before.pop()
    assert notes_left("x.db") == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("""DELETE FROM "a ""b' c" """, """INSERT INTO "a ""b' c" VALUES (2, 'one', 0)"""),
        ("""DELETE FROM "a ""b' c" """, """INSERT INTO "a ""b' c" VALUES (1, 'two', 0)"""),
        ("""INSERT INTO "a ""b' c" VALUES (2, 'two', 0)""", "INSERT INTO kids VALUES (2, NULL)"),
        ("DELETE FROM kids", """DELETE FROM "a ""b' c" """),
    ],
)
def test_nobody_may_stand_in_the_way_of_an_undoing(first, second):
    with closing(sqlite3.connect("x.db")) as db:
        db.executescript(SCHEMA + """INSERT INTO "a ""b' c" VALUES (1, 'one', 0); INSERT INTO kids VALUES (1, 0)""")
    change("first", [], first, {})
    with pytest.raises(sqlite3.IntegrityError, match=sqlite_undo_log.HELD):
        change("second", [], second, {})


def test_several_may_refer_to_one_row_while_another_changes_the_rest_of_it():
    with closing(sqlite3.connect("x.db")) as db:
        db.executescript(SCHEMA + """INSERT INTO "a ""b' c" VALUES (1, 'one', 0)""")
    before = dump()
    for call in "xy":
        change(call, [], "INSERT INTO kids VALUES (1, NULL)", {})
    change("z", [], """UPDATE "a ""b' c" SET amount = 5""", {})
    assert len(rows("x.db", "SELECT * FROM kids")) == 2
    for call in "xzy":
        undo(call)
    assert dump() == before


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('method(bad, int, "SELEKT 1").', "syntax error"),
        ('method(bad(int), int, "SELECT :2").', "the arguments are :1, :2"),
        ('method(bad, int, "DELETE FROM seats").', "may not change the database"),
        ('update(bad, none, "DROP TABLE seats").', "can only select"),
        ('update(bad, none, "COMMIT").', "can only select"),
        ("method(bad, int, 1).", "a SQL statement in quotes"),
        ('method(bad(txt), int, "SELECT 1").', "did you mean `text`?"),
        ('method(bad(X), int, "SELECT 1").', "plain fact"),
        ("method(bad, int).", "means nothing to a capsule"),
        ("decline(_, _).", "did you mean `declines`?"),
        ("use negotiation. told query(From, self, _, _) if From = boss.", "has no filter"),
        ("lease(0).", "a number of seconds"),
        ("input pin: int.", "takes no input"),
        ('capsule(python("x.py")).', "stated twice"),
    ],
)
def test_a_slip_in_a_capsule_is_found_before_the_first_message(call, text, words):
    desk("d", more=text)
    status, out, err = call("society", "d.dylog", "--send", "query(u, d, [], free)")
    assert (status, out, "d.dylog:7:" in err, words in err) == (2, "", True, True), err


def test_a_missing_database_is_not_made_up(call):
    write(d='capsule(sqlite("d.db")). method(one, int, "SELECT 1").')
    assert "there is no database" in call("society", "d.dylog").err
    assert not Path("d.db").exists()


@pytest.mark.parametrize("index", ["", "CREATE UNIQUE INDEX one ON sales (seat) WHERE seat > 0;"])
def test_a_seat_that_may_yet_be_taken_back_is_not_sold_again(call, index):
    Path("d.sql").write_text(
        f"CREATE TABLE sales (seat, who); {index} INSERT INTO sales VALUES (1, 'ann'), (2, 'bob');"
    )
    free = "" if index else " WHERE :1 NOT IN (SELECT seat FROM sales)"
    write(
        d=f"""capsule(sqlite("d.db", "d.sql")).
        update(release(int), none, "DELETE FROM sales WHERE seat = :1").
        update(buy(int, name), none, "INSERT INTO sales SELECT :1, :2{free}")."""
    )
    buys = says("v", "begin [t]", "query [t], buy(1, cy)", "query [t], buy(3, cy)", "commit [t]")
    told = story(call, *says("u", "begin [t]", "query [t], release(1)"), *buys, *says("u", "rollback [t]"))
    assert (told.status, told.to("v")) == (0, ["conflict(d, v, [t], held)", "accept(d, v, [t])"])
    assert rows("d.db", "SELECT * FROM sales ORDER BY seat") == [(1, "ann"), (2, "bob"), (3, "cy")]
