"""Decimals and times as ground values, and on their ways in and out."""

from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from planner.language import load_text
from planner.model.diagnostics import DylogError
from planner.model.logic import json_values, types
from planner.model.logic.terms import show
from planner.model.semantics.unification import EvaluationError, Matcher
from planner.runtime.wire import term_json, term_python
from planner.runtime.wire.term_json import Malformed
from tests.runtime.samples import term


def value(text):
    return Matcher(load_text("agent me."), {}, None).resolve(term(text), {})


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("0.1 + 0.2", "0.3"),
        ("2.0", "2"),
        ("0.5 * 4", "2"),
        ("19.99 * 0.19", "3.7981"),
        ("-0.05", "-0.05"),
        ("-7 div 2", "-4"),
        ("7 div -2", "-4"),
        ("7.5 mod 2", "1.5"),
        ("3.7981 div 0.01 * 0.01", "3.79"),
        ("1.5 hours + 1 week", "610200"),
        ("2024-02-28T23:00+01:00 + 1 day", "2024-02-29T22:00:00Z"),
        ('"2025-01-02" - 2025-01-01T00:00:00.25Z', "86399.75"),
        ("1969-12-31T23:59:59.5Z", "1969-12-31T23:59:59.5Z"),
        ("9999-12-31T23:59:59Z + 1", "(1970-01-01T00:00:00Z + 253402300800)"),
    ],
)
def test_arithmetic_is_exact_and_reads_back(written, shown):
    assert show(value(written)) == shown
    assert value(shown) == value(written)


@pytest.mark.parametrize("written", ["T + T", "T * 2", "1 - T", "T mod 60", "1 div (1 - 1)"])
def test_senseless_arithmetic_is_an_error(written):
    with pytest.raises(EvaluationError):
        value(written.replace("T", "2025-01-01T00:00Z"))


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ("0.5..2", "only integers"),
        ("decimal in 2.5..1", "has no values"),
        ("0.5..*", "only int"),
        ("0.00..1.00", "only int"),
        ("0.0..*", "only int"),
        ("-0.5..2", "only int"),
        ("-1.0..0", "only int"),
        ("0.5 seconds..2", "only int"),
        ("(-1.0)..0", "only int"),
        ("{a: 1..5.0}", "only int"),
    ],
)
def test_ranges_are_checked(declared, words):
    with pytest.raises(DylogError, match=words):
        load_text(f"agent me. input x: {declared}.")


def test_the_wire_tags_them():
    written = {"paid": [{"#decimal": "-19.99"}, {"#time": "2025-01-01T09:30:00.5Z"}]}
    assert term_json.to_json(term("paid(-19.99, 2025-01-01T09:30:00.5Z)")) == written
    assert (
        term_json.from_json(written) is term_json.from_stored(written) is term("paid(-19.99, 2025-01-01T09:30:00.5Z)")
    )
    assert term_json.from_json({"#decimal": "2.00"}) == 2


@pytest.mark.parametrize(
    "data",
    [{"#decimal": f"0.{'0' * 30}7"}, {"#decimal": "7e999999999"}, {"#decimal": 7.5}, {"#time": "2025-17-01"}, 7.5],
)
def test_the_wire_refuses_others_without_quoting_them(data):
    with pytest.raises(Malformed) as refusal:
        term_json.from_json(data)
    assert "7" not in str(refusal.value)


def test_python_has_decimal_and_datetime():
    given = [Decimal("19.990"), datetime(2025, 1, 1, 1, tzinfo=timezone(timedelta(hours=1))), datetime(2025, 1, 1)]
    new_year = datetime(2025, 1, 1, tzinfo=UTC)
    assert term_python.to_python(term_python.from_python(given)) == [Decimal("19.99"), new_year, new_year]
    for refused in (0.1, Decimal("NaN"), Decimal("1e999999999")):
        with pytest.raises(Malformed):
            term_python.from_python(refused)


def test_plain_json_has_a_time_where_the_type_says_so():
    kind = types.record({"at": types.TIME, "price": types.DECIMAL})
    read = json_values.from_json(
        {"at": "2025-01-01T01:00:00+01:00", "day": "2025-01-01", "price": Decimal("1.50")}, kind
    )
    assert read is term('{at: 2025-01-01T00:00Z, day: "2025-01-01", price: 1.5}')
    assert json_values.to_json(read) == {"at": "2025-01-01T00:00:00Z", "day": "2025-01-01", "price": Decimal("1.5")}
