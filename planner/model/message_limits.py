"""The executor's bounds on messages. No proof has them, so a report lists those that a run may exceed."""

from __future__ import annotations

import json

from planner.model.logic import terms as t
from planner.model.logic.containers import as_suffix
from planner.model.logic.fixed_point import DECIMAL_PLACES, TIME_PLACES, Fixed
from planner.model.logic.formulas import Sum
from planner.model.logic.quantities import Quantity, quantity
from planner.model.logic.terms import Struct, Term

BODY_BYTES = 256 * 1024
NAME_CHARACTERS = 200
NESTING = 32
PARTS = 10_000
UNREAD = 256  # messages of one sender that a conversation holds until its plan asks for them


def excess(message: Struct) -> str | None:
    """The bound that a message breaks even if each value that is not known yet is as small as can be."""
    parts, level = 0, [t.plain(message)]
    for _ in range(NESTING):
        level = [part for term in level for part in _parts(term)]
        if (parts := parts + len(level)) > PARTS:
            return f"has over {PARTS:,} parts"
        if not level:
            return None
    return f"nests over {NESTING} deep" if any(map(_is_container, level)) else None


def conditions(message: Struct) -> list[str]:
    """What the wire requires of the message's values, where the way in which they are made does not ensure it."""
    parts = list(t.subterms(t.plain(message)))
    found = [condition for part in parts for condition in _conditions(part)]
    if sum([len(json.dumps(part)) for part in parts if isinstance(part, str)]) > BODY_BYTES // 2:
        found.append(f"it takes at most {BODY_BYTES // 1024} KiB")
    return list(dict.fromkeys(found))


def _conditions(term: Term) -> list[str]:
    amount = quantity(term)
    if amount is not None and amount.is_time:
        return [] if _is_plain_time(term, amount) else ["its times are whole microseconds in the years 1 to 9999"]
    if amount is not None and amount.places > DECIMAL_PLACES:
        return [f"its decimals have at most {DECIMAL_PLACES} places"]
    if isinstance(term, Struct) and term.name == t.CONS and not _is_list(term.args[1]):
        return ["its lists end in `[]`"]
    if isinstance(term, Struct) and (len(term.name) > NAME_CHARACTERS or term.name == "self"):
        return [f"its names have at most {NAME_CHARACTERS} characters, and none is `self`"]
    return []


def _is_plain_time(term: Term, amount: Quantity) -> bool:
    """An unknown one that is not computed has come from outside, and so has passed the same limits."""
    if amount.places > TIME_PLACES:
        return False
    return term.has_date if isinstance(term, Fixed) else amount.units == Sum.of(amount.units.terms[0][0])


def _is_list(term: Term) -> bool:
    return term is t.NIL or (isinstance(term, Struct) and term.name == t.CONS) or bool(as_suffix(term))


def _parts(term: Term) -> list[Term]:
    if isinstance(term, Struct) and term.name == t.CONS:
        return t.split_list(term)[0]
    return list(term.args) if isinstance(term, Struct) else []


def _is_container(term: Term) -> bool:
    """On the wire even a name has an array of arguments."""
    return isinstance(term, Struct) and term not in (t.TRUE, t.FALSE)
