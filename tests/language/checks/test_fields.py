"""Errors in records and their types, and the two readings of `X.name`."""

import pytest

from planner.analysis.verify import verify
from planner.language import load_text
from planner.model.diagnostics import DylogError

TYPES = """type line = {sku: text, n: 1..9}. type order = {id: text, first?: line, state: ["open"]}.
input me: {email: text}. message got(From, To, Order: order). message put(From, To, Order: order). """


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("query q: do send(self, a, $me.▸emial).", "did you mean `email`"),
        ("query q: do got(a, self, O); send(self, a, O.first.▸skew).", "`line` has no field `skew`"),
        ("p(X) is send(self, a, X.▸di). query q: do got(a, self, O); p(O).", "`order` has no field `di`"),
        ("got(a, self, O) causes kept(O). query q: do got(a, self, _) never kept(K), K.▸stat = 1.", "`state`"),
        ("query q: do got(a, self, {first: {▸count: 1}}).", "it has `n`, `sku`"),
        ("got(a, self, O) gives fresh O.▸idd. query q: do got(a, self, _).", "did you mean `id`"),
        ("got(a, self, O) gives fresh ▸P.id.", "no part of `got`"),
        ('query q: do put(self, a, {id: "x", ▸sate: "open"}).', "did you mean `state`"),
        ('query q: do ▸put(self, a, {id: "x"}).', "`Order` lacks the required field `state`"),
        ('query q: do put(self, a, {id: "x", state: ▸open}).', 'in quotes, as in "open"'),
        ('query q: do put(self, a, {id: "x", state: "open", first: {sku: "s", n: ▸$me.email}}).', "`Order.first.n`"),
        ("query q: do send(self, a, {a: 1, ▸a: 2}).", "stands twice"),
        ("query q: do send(self, a, {▸a?: 1}).", "only a type has optional fields"),
        ("input x: ▸odrer.", "did you mean `order`"),
        ("type ▸text = int.", "built in"),
        ("type ▸line = int.", "defined twice"),
        ("type tree = ▸{left?: tree}.", "contains itself"),
        ("input x: ▸set of int.", "neither `list` nor `map`"),
    ],
)
def test_errors(expect, marked, words):
    expect("error", TYPES + marked, words)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("got(a, self, O); send(self, a, O.first.n + 1)", "`null` is used as a number"),
        ('send(a, self, N: int); put(self, a, {id: "x", state: "open", first: {sku: "s", n: N}})', "`Order.first.n`"),
        ("send(a, self, X); put(self, a, X)", "does not fit its declaration"),
    ],
)
def test_errors_that_only_some_runs_meet(program, words):
    theory = load_text(f"agent me. message send(From, To, What). {TYPES} query q: do {program}.")
    with pytest.raises(DylogError, match=words):
        verify(theory, theory.query())


def test_a_dot_without_a_space_still_ends_a_statement_of_an_older_spec(expect):
    expect("warning", "p(X) :- q(Y), X = Y▸.q(a).", "ends a statement")


def test_with_any_newer_form_the_dot_reads_a_field():
    theory = load_text("agent me. input n: 0..*. p(X) :- q(Y), X = Y.r. q(1).")
    assert set(theory.rules) == {("p", 1), ("q", 1)}


def test_the_new_words_are_still_names():
    theory = load_text("agent me. type. list(of). null. gives(any, time, hours). type(x) :- type, null.")
    assert not theory.has_json and len(theory.rules) == 5


def test_a_warning_about_a_decision_goes_by_field(diagnose):
    spec = "input u: {a: bool, b: text}. query q: do if $u.a then send(self, x, 1) end never learns(x, $u.%s)."
    assert (diagnose(spec % "b"), "hides $u.a from x" in str(diagnose(spec % "a")[0])) == ([], True)
