"""Joining texts, and testing how they begin.

In a proof, a join with an unknown part stays a term: its parts in order, with no two written texts side by side.
Comparisons cancel what both sides begin and end with. Only what is then left needs an uninterpreted function.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import Guard, Sum, all_of, both, equal
from planner.model.logic.terms import Struct, Term, Unknown
from planner.model.semantics.record_matching import Matcher, unwrapped

_MAX_PARTS = 8  # a loop may join without end


def is_joined(term: Term) -> bool:
    return isinstance(term, Struct) and term.name == t.JOINED


def _parts(text: Term) -> list[Term]:
    return list(text.args) if isinstance(text, Struct) and text.name == t.JOINED else [text]


def joined(texts: Sequence[Term]) -> Term:
    parts: list[Term] = []
    for part in [part for text in texts for part in _parts(text) if part != ""]:
        if parts and isinstance(parts[-1], str) and isinstance(part, str):
            parts[-1] += part
        else:
            parts.append(part)
    return Struct(t.JOINED, tuple(parts)) if len(parts) > 1 else parts[0] if parts else ""


def join(matcher: Matcher, left: Term, right: Term) -> Term:
    whole = joined([left, right])
    return Unknown(code(matcher, whole), types.TEXT) if len(_parts(whole)) > _MAX_PARTS else whole


def code(matcher: Matcher, text: Term) -> Sum:
    domain = matcher.domain
    codes = [part.value if isinstance(part, Unknown) else domain.code(str(part)) for part in _parts(text)]
    return reduce(lambda rest, first: domain.data.joined(first, rest), reversed(codes))


def equals(matcher: Matcher, a: Term, b: Term) -> Guard:
    """One of the two is a join that is still a term."""
    are_texts = both(matcher.has_type(a, types.TEXT), matcher.has_type(b, types.TEXT))
    left, right = _parts(a), _parts(b)
    if are_texts is False or not (_cancel(left, right, 0) and _cancel(left, right, -1)):
        return False
    if not (left and right):
        return both(are_texts, all_of([matcher.unify(part, "", {}) for part in left + right]))
    if len(left) == len(right) == 1:
        return both(are_texts, matcher.unify(left[0], right[0], {}))
    return both(are_texts, equal(code(matcher, joined(left)), code(matcher, joined(right))))


def _cancel(left: list[Term], right: list[Term], end: int) -> bool:
    """Takes off what both have at one end. False if they surely differ there."""
    step = -1 if end else 1
    while left and right:
        a, b = left[end], right[end]
        if not (isinstance(a, str) and isinstance(b, str)):
            if a is not b:
                break
            del left[end], right[end]
            continue
        shared = min(len(a), len(b))
        if a[::step][:shared] != b[::step][:shared]:
            return False
        for side, text in ((left, a), (right, b)):
            side[end] = text[::step][shared:][::step]
            if side[end] == "":
                del side[end]
    return True


def starts_with(matcher: Matcher, text: Term, prefix: Term) -> Guard:
    """False unless both are texts."""
    (has_text, text), (has_prefix, prefix) = unwrapped(t.plain(text)), unwrapped(t.plain(prefix))
    are_texts = all_of([has_text, has_prefix, *[matcher.has_type(each, types.TEXT) for each in (text, prefix)]])
    left, right = _parts(text), _parts(prefix)
    if are_texts is False or not _cancel(left, right, 0):
        return False
    if not left or joined(right) == "":
        return both(are_texts, all_of([matcher.unify(part, "", {}) for part in right]))
    return both(are_texts, matcher.domain.data.starts_with(code(matcher, joined(left)), code(matcher, joined(right))))
