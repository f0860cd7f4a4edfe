"""Joining texts, and testing how they begin.

In a proof, a join with an unknown part stays a term: its parts in order, with no two written texts side by side.
Comparisons cancel what both sides begin and end with. A part with few values is split into cases, and a
written text into all its possible pieces. Only what is then left needs an uninterpreted function.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import islice, product

from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import Guard, Sum, all_of, any_of, both, equal
from planner.model.logic.functions import IF
from planner.model.logic.terms import Struct, Term, Unknown
from planner.model.semantics.data.record_matching import Matcher, unwrapped

_MAX_PARTS = 8  # a loop may join without end
_MAX_CASES = 64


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


def _cases(matcher: Matcher, text: Term) -> list[tuple[Guard, Term]]:
    """The text for each value of those parts whose types list them."""
    cases: list[tuple[Guard, Term]] = [(True, "")]
    for part in _parts(text):
        listed = part.type.members if isinstance(part, Unknown) and is_joined(text) else None
        values = listed if listed and len(cases) * len(listed) <= _MAX_CASES else [part]
        cases = [(both(g, matcher.unify(part, v, {})), joined([start, v])) for g, start in cases for v in values]
    return cases


def _by_cases(matcher: Matcher, a: Term, b: Term, test: Callable[[Matcher, list[Term], list[Term]], Guard]) -> Guard:
    if (are_texts := both(matcher.has_type(a, types.TEXT), matcher.has_type(b, types.TEXT))) is False:
        return False
    pairs = product(_cases(matcher, a), _cases(matcher, b))
    return both(are_texts, any_of([all_of([g, h, test(matcher, _parts(x), _parts(y))]) for (g, x), (h, y) in pairs]))


def code(matcher: Matcher, text: Term) -> Sum:
    domain, found = matcher.domain, None
    for guard, case in _cases(matcher, text):
        codes = [part.value if isinstance(part, Unknown) else domain.code(str(part)) for part in _parts(case)]
        whole = reduce(lambda rest, first: domain.data.joined(first, rest), reversed(codes))
        found = whole if found is None else IF(guard, whole, found)
    assert found is not None
    return found


def equals(matcher: Matcher, a: Term, b: Term) -> Guard:
    """One of the two is a join that is still a term."""
    return _by_cases(matcher, a, b, _equal)


def _equal(matcher: Matcher, left: list[Term], right: list[Term]) -> Guard:
    if not (_cancel(left, right, 0) and _cancel(left, right, -1)):
        return False
    if not (left and right):
        return all_of([matcher.unify(part, "", {}) for part in left + right])
    if len(left) == len(right) == 1:
        return matcher.unify(left[0], right[0], {})
    for parts, other in ((left, joined(right)), (right, joined(left))):
        if isinstance(other, str) and (ways := list(islice(_pieces(parts, other), _MAX_CASES + 1)))[_MAX_CASES:] == []:
            return any_of([all_of([matcher.unify(*pair, {}) for pair in zip(parts, way, strict=True)]) for way in ways])
    return equal(code(matcher, joined(left)), code(matcher, joined(right)))


def _pieces(parts: Sequence[Term], text: str) -> Iterator[tuple[str, ...]]:
    """Each way to cut a text into one piece for each part."""
    first, *rest = parts
    if isinstance(first, str) and not text.startswith(first):
        return
    if not rest:
        yield from [(text,)] if first == text or not isinstance(first, str) else []
    elif all(part in text for part in rest if isinstance(part, str)):
        for end in [len(first)] if isinstance(first, str) else range(len(text) + 1):
            yield from ((text[:end], *more) for more in _pieces(rest, text[end:]))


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
    return all_of([has_text, has_prefix, _by_cases(matcher, text, prefix, _starts)])


def _starts(matcher: Matcher, left: list[Term], right: list[Term]) -> Guard:
    if not _cancel(left, right, 0):
        return False
    text, prefix = joined(left), joined(right)
    if text == "" or prefix == "":
        return all_of([matcher.unify(part, "", {}) for part in right])
    if isinstance(text, str) and len(text) < _MAX_CASES:
        return any_of([matcher.unify(prefix, text[:end], {}) for end in range(len(text) + 1)])
    return matcher.domain.data.starts_with(code(matcher, text), code(matcher, prefix))
