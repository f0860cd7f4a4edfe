"""Concolic execution of one step, which finds its result for all the values that the model would treat alike.

The step is run on placeholders. The model can tell a name or a text that the spec never mentions from another only by
equality, so any distinct placeholders serve for those. A number or a time is replaced by an unknown, and each
comparison of it is answered from its real value and added to the path condition. The result is valid for all values
that have the same equalities and satisfy the path condition.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeAlias

from planner.model.ast.theory import DONE
from planner.model.logic import types
from planner.model.logic.fixed_point import MAX_DIGITS, Fixed
from planner.model.logic.formulas import Guard, Sum, Symbol
from planner.model.logic.quantities import units_of
from planner.model.logic.terms import Struct, Term, Type, Unknown
from planner.model.step.events import Event
from planner.runtime.core.step_cache.templates import Values, as_struct, fill, in_scale, slot, substitute

MOST_SLOTS = 64
_MOST_PARTS = 200
_MOST_COMPARISONS = 1_000
_TOO_BIG = 10**MAX_DIGITS
_KINDS = {int: 0, str: 1, Struct: 2}


class Uncacheable(Exception):
    """This step is better taken with its real values."""


class LinearForm(NamedTuple):
    constant: int
    factors: tuple[tuple[int, int], ...] = ()  # of slots

    @staticmethod
    def of(total: Sum) -> LinearForm:
        return LinearForm(total.constant, tuple([(symbol.newest, factor) for symbol, factor in total.terms]))

    def at(self, values: Values) -> int:
        total = self.constant
        for index, factor in self.factors:
            total += factor * values[index]  # type: ignore[operator]
        if abs(total) >= _TOO_BIG:
            raise Uncacheable
        return total


class Comparison(NamedTuple):
    op: str
    total: LinearForm
    modulus: int

    def at(self, values: Values) -> bool:
        total = self.total.at(values)
        return total <= 0 if self.op == "<=" else total == 0 if self.op == "=" else total % self.modulus == 0


Source: TypeAlias = int | LinearForm
"""Where a new slot takes its value from: an old slot, or a sum of old slots."""


def slot_values(sources: Sequence[Source], old: Values) -> list[Term]:
    return [old[source] if isinstance(source, int) else source.at(old) for source in sources]


def abstract_term(term: Term, values: list[Term], known: frozenset[Term]) -> Hashable:
    """A key for the term without its values, which are appended to `values`. Equal names and texts share an index.

    A value is written as three times its index plus its kind, from `_KINDS`.
    """
    if isinstance(term, int):
        values.append(term)
        return 3 * len(values) - 3
    if isinstance(term, Fixed):
        scale = types.scale_for(term)
        return scale, abstract_term(units_of(term, scale).constant, values, known)
    if term in known:
        return term
    if isinstance(term, Struct) and (term.args or not term.name.isidentifier()):
        if term.key == DONE or len(values) + len(term.args) + term.depth > _MOST_PARTS:
            raise Uncacheable
        return (term.name, *[arg if arg in known else abstract_term(arg, values, known) for arg in term.args])
    if term not in values:
        values.append(term)
    return 3 * values.index(term) + _KINDS[type(term)]


class ConcolicRun:
    """One step on placeholders. Its unknowns are its own, so nothing that the model caches of them outlives it."""

    def __init__(self, values: Values) -> None:
        if len(values) > MOST_SLOTS:
            raise Uncacheable
        self.values, self.path_condition = values, dict[Comparison, bool]()
        self.placeholders = [self._placeholder(index, value) for index, value in enumerate(values)]

    def _placeholder(self, index: int, value: Term) -> Term:
        if isinstance(value, int):
            return Unknown(Sum.of(_Number(index, self)), types.INT)
        # No real name has a space in it, and no real text half of a surrogate pair.
        return f"\ud800{index}" if isinstance(value, str) else Struct(f"name {index}")

    def term(self, abstracted: Hashable) -> Term:
        if isinstance(abstracted, tuple) and isinstance(abstracted[0], types.Scale):
            return in_scale(self.term(abstracted[1]), abstracted[0])
        if isinstance(abstracted, tuple):
            return Struct(abstracted[0], tuple(map(self.term, abstracted[1:])))
        assert isinstance(abstracted, int | str | Struct)
        return self.placeholders[abstracted // 3] if isinstance(abstracted, int) else abstracted

    def decide(self, comparison: Comparison) -> bool:
        if len(self.path_condition) >= _MOST_COMPARISONS:
            raise Uncacheable
        return self.path_condition.setdefault(comparison, comparison.at(self.values))


class _Number(Symbol):
    __slots__ = ("_run",)

    def __init__(self, index: int, run: ConcolicRun) -> None:
        super().__init__(index, "int", "number")
        self._run: ConcolicRun = weakref.proxy(run)  # or the intern table's key would keep its own term alive

    def compare(self, op: str, total: Sum, modulus: int = 0) -> Guard:
        return self._run.decide(Comparison(op, LinearForm.of(total), modulus))


class TemplateBuilder:
    """Turns the terms that a concolic run gave into templates, numbering the slots as it meets them."""

    def __init__(self, run: ConcolicRun) -> None:
        self._old = {placeholder: index for index, placeholder in enumerate(run.placeholders)}
        self.sources: dict[Source, int] = {}

    def leaf(self, part: Term) -> Term:
        if part in self._old:
            return self._slot(self._old[part])
        if not isinstance(part, Unknown):
            return part
        return self._slot(LinearForm.of(part.value), None if part.type.is_integer else part.type)

    def leaf_or_number(self, part: Term) -> Term:
        """Makes a slot of a constant number too, so that the rounds of a loop that counts have one template."""
        if isinstance(part, Fixed):
            scale = types.scale_for(part)
            return self._slot(LinearForm.of(units_of(part, scale)), scale)
        return self._slot(LinearForm(part)) if isinstance(part, int) else self.leaf(part)

    def template(self, term: Term) -> Term:
        return substitute(term, self.leaf)

    def _slot(self, source: Source, scale: Type | None = None) -> Term:
        return slot(self.sources.setdefault(source, len(self.sources)), scale)


def compile_event(event: Event, run: ConcolicRun) -> Callable[[Values], Event]:
    builder = TemplateBuilder(run)
    term, outcome = builder.template(event.term), None if event.outcome is None else builder.template(event.outcome)
    sources, kind, span = list(builder.sources), event.kind, event.span

    def make(old: Values) -> Event:
        values = slot_values(sources, old)
        return Event(kind, as_struct(fill(term, values)), None if outcome is None else fill(outcome, values), span)

    return make
