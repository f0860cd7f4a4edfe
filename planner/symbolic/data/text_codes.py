"""The codes of texts, such that a prefix that the spec writes is an interval of them.

The prefixes are sorted, and the texts whose longest one is the nth have the nth block of codes. So `starts_with` is
linear and exact. Any other prefix, and a join that does not cancel, is an uninterpreted function.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from planner.model.logic.formulas import (
    ZERO,
    Guard,
    Substitution,
    Sum,
    all_of,
    any_of,
    at_most,
    both,
    either,
    equal,
    negate,
)
from planner.model.logic.functions import Function, FunctionCall
from planner.model.logic.places import ONE, is_within

BLOCK = 2**40
_JOINS = range(BLOCK // 4, BLOCK // 2)  # the part of each block in which a realistic model has the joins
_MAX_PREFIXES = 200
_MAX_DEPTH = 16
_WRITTEN = r'"(?:[^"\\\n]|\\.)*"'


def _prefixes(source: str) -> list[str]:
    """Where one is not written out, it may be any text of the spec. To list too many or too few is never wrong."""
    written = re.findall(rf"starts_with\s*({_WRITTEN})?", source)
    written += [text for text, is_joined in re.findall(rf"({_WRITTEN})(\s*\+\+)?", source) if is_joined]
    found = set[str]()
    for each in [*written, *(re.findall(_WRITTEN, source) if "" in written else ())]:
        with suppress(ValueError):
            found.update([json.loads(each)] if len(found) < _MAX_PREFIXES else [])
    return sorted(found | {""})


class TextCodes:
    def __init__(self, source: str, written: Callable[[int], object]) -> None:
        """`written` gives the text of a code, if it has been given to one."""
        self.prefixes, self._written = _prefixes(source), written
        self.join, self._starts = _Join(self._begins), _Starts()

    def _begins(self, whole: Sum, first: Sum) -> Guard:
        """The blocks in which a text may be that begins with `first`."""
        if first.terms or not isinstance(start := self._written(first.constant), str):
            return at_most(ZERO, whole)
        blocks = [self.block(start), *[n * BLOCK for n, other in enumerate(self.prefixes) if other.startswith(start)]]
        return any_of([is_within(whole.plus(Sum.of(low), -1), Sum.of(BLOCK)) for low in blocks])

    def block(self, text: str) -> int:
        """The least code that the text may have."""
        return BLOCK * max(n for n, prefix in enumerate(self.prefixes) if text.startswith(prefix))

    def in_block(self, code: int, name: str) -> str:
        """A text with this name in it that may have the code."""
        prefix = self.prefixes[min(code // BLOCK, len(self.prefixes) - 1)]
        texts = (prefix + (chr(ord("0") + n) if n >= 0 else "") + name for n in count(-1))
        return next(text for text in texts if self.block(text) == self.block(prefix))

    def starts_with(self, text: Sum, prefix: Sum, written: str | None) -> Guard:
        if written not in self.prefixes:
            return either(equal(text, prefix), at_most(ONE, self._starts(text, prefix)))
        inside = [n for n, other in enumerate(self.prefixes) if other.startswith(written)]
        is_last = inside[-1] == len(self.prefixes) - 1
        return both(
            at_most(Sum.of(inside[0] * BLOCK), text), is_last or at_most(text, Sum.of(inside[-1] * BLOCK + BLOCK - 1))
        )

    def from_code_on(self, code: int) -> list[str] | None:
        """The texts that have this code or a greater one are those with one of these prefixes, if any say that."""
        later = self.prefixes[code // BLOCK :]
        shortest = [
            prefix for prefix in later if not any(prefix.startswith(other) for other in later if other < prefix)
        ]
        return shortest if code > 0 and later and not code % BLOCK else None

    def spelt(self, code: int, model: Substitution, constant: Callable[[int], object], depth: int = 0) -> str | None:
        """The text of a code, if the model has it for a join."""
        if code < 0 or code % BLOCK not in _JOINS or depth > _MAX_DEPTH:
            return None
        halves = [model.sum(half(Sum.of(code))).constant for half in self.join.halves]
        return "".join([self.spelt(half, model, constant, depth + 1) or str(constant(half)) for half in halves])


class _Join(Function):
    """Either half follows from the whole and the other half."""

    def __init__(self, begins: Callable[[Sum, Sum], Guard]) -> None:
        super().__init__("code")
        self._begins = begins
        self._others, self.halves = (Function(), Function()), (Function(), Function())

    def facts(self, call: FunctionCall) -> Guard:
        whole = Sum.of(call)
        inverses = [equal(other(whole, call.number(1 - n)), call.number(n)) for n, other in enumerate(self._others)]
        return all_of([self._begins(whole, call.number(0)), *inverses])

    def realistic(self, call: FunctionCall, size: int) -> Guard:
        whole, first = Sum.of(call), call.number(0)
        start = Sum.of(_JOINS.start + (0 if first.terms else first.constant // BLOCK * BLOCK))
        spelt = [equal(half(whole), call.number(n)) for n, half in enumerate(self.halves)]
        return all_of([is_within(whole.plus(start, -1), Sum.of(len(_JOINS))), *spelt])


class _Starts(Function):
    """Positive where the first text has the second for a proper prefix. A model's made-up texts have none."""

    def realistic(self, call: FunctionCall, size: int) -> Guard:
        return negate(at_most(ONE, Sum.of(call)))
