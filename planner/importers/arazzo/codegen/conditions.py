"""Prints predicates as conditions of the language."""

import json
from collections.abc import Callable, Iterable

from planner.importers.arazzo.ir import expr as v
from planner.importers.arazzo.ir.binding import choice
from planner.importers.arazzo.ir.evaluate import number
from planner.importers.arazzo.ir.expr import Expr
from planner.importers.arazzo.ir.predicates import STATUS, STATUSES, Junction, Membership, Predicate
from planner.importers.openapi.pointers import Json
from planner.model.logic.terms import show

_TOO_LARGE = 10**27  # for `Decimal` to tell whether it is whole

Native = Callable[[Expr], tuple[str, str] | None]
"""Gives the term and the type of a value that the language can compute with, if it is one."""


def condition(test: Predicate, leaf: Callable[[Membership], str | bool]) -> str | bool:
    if not isinstance(test, Junction):
        return test if isinstance(test, bool) else leaf(test)
    parts = [condition(part, leaf) for part in test.parts]
    if (not test.is_and) in parts:
        return not test.is_and
    kept = [f"({part})" if " or " in part and test.is_and else part for part in parts if isinstance(part, str)]
    return (" and " if test.is_and else " or ").join(kept) or test.is_and


def membership(term: str, member: Membership) -> str | bool:
    if member.scrutinee == STATUS:
        return _statuses(term, member.values)
    return _one_of(term, [show(choice(str(value))) for value in sorted(member.values)], member.positive)


def native_condition(scrutinee: Expr, member: Membership, native: Native) -> str | bool | None:
    """The test itself, where it reads only integers and truth values. Then a proof sees all that it says."""
    inner = scrutinee.parts[0]
    if scrutinee.op == "which" and (known := native(inner)):
        literals = [json.loads(str(value)) for value in sorted(member.values)]
        if known[1] == "bool":
            return _one_of(known[0], [json.dumps(x) for x in literals if isinstance(x, bool)], member.positive)
        if any(abs(amount) >= _TOO_LARGE for x in literals if (amount := number(x))):
            return None
        null = ["null"] * (None in literals and known[1] != "int")
        return _one_of(known[0], [*[found for x in literals if (found := integer(x))], *null], member.positive)
    if scrutinee.op == "test" and inner.op == "truth" and (known := native(inner.parts[0])):
        falsy = {"bool": ["false"], "int": ["0"]}.get(known[1], ["0", "null"])
        return _one_of(known[0], falsy, not member.positive)
    if scrutinee.op != "test" or inner.op not in ("compare", "below"):
        return None
    operands = inner.parts if inner.op == "compare" else (inner.parts[0], v.constant(int(inner.data[0])))
    sides = [side for side in map(native, operands) if side and side[1] != "bool"]
    if len(sides) < 2:
        return None
    relation = "<" if inner.op == "below" else inner.data[0].replace("==", "=")
    given = [term for term, kind in sides if kind != "int" and relation != "="]  # what is missing is in no order
    if "null" in given:
        return not member.positive
    text = " and ".join([*[f"{term} != null" for term in given], f"{sides[0][0]} {relation} {sides[1][0]}"])
    return text if member.positive else f"not ({text})" if given else f"not {text}"


def integer(value: Json) -> str | None:
    amount = number(value)
    return str(int(amount)) if amount is not None and abs(amount) < _TOO_LARGE and amount % 1 == 0 else None


def _one_of(term: str, values: list[str], positive: bool) -> str | bool:
    if len(values) < 2:
        return f"{term} {'=' if positive else '!='} {values[0]}" if values else not positive
    return f"{'' if positive else 'not '}{term} in [{', '.join(values)}]"


def _intervals(numbers: Iterable[int | str]) -> list[tuple[int, int]]:
    intervals: list[tuple[int, int]] = []
    for value in sorted(map(int, numbers)):
        if intervals and intervals[-1][1] == value - 1:
            intervals[-1] = intervals[-1][0], value
        else:
            intervals.append((value, value))
    return intervals


def _statuses(term: str, values: frozenset[int | str]) -> str | bool:
    others = STATUSES - values
    if min(len(values), len(others)) <= 8:
        listed = values if len(values) <= 8 else others
        return _one_of(term, [str(status) for status in sorted(listed)], listed is values)
    return " or ".join(
        [f"{term} = {low}" if low == high else f"{term} in {low}..{high}" for low, high in _intervals(values)]
    )


def status_type(values: frozenset[int | str]) -> str:
    ordered = sorted(map(int, values))
    return str(ordered) if len(ordered) <= 8 else f"{ordered[0]}..{ordered[-1]}"
