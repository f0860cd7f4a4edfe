"""Takes the model's step once for all the values that it would treat alike.

The step is tried on stand-ins. The model can tell a name or a text that the spec never mentions from another only
by equality, so any distinct stand-ins serve for those. A number stands in as an unknown, and each comparison of it is
answered from its real value and noted. The result then holds wherever the noted comparisons come out the same.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeAlias

from planner.model.ast.theory import DONE
from planner.model.logic import types
from planner.model.logic.formulas import Guard, Sum, Symbol
from planner.model.logic.terms import Struct, Term, Unknown
from planner.model.semantics.unification import MAX_DIGITS
from planner.model.step.events import Event
from planner.runtime.core.step_cache.templates import Values, as_struct, fill, slot, substitute

MOST_SLOTS = 64
_MOST_PARTS = 200
_MOST_CHECKS = 1_000
_TOO_BIG = 10**MAX_DIGITS
_KINDS = {int: 0, str: 1, Struct: 2}


class Unfit(Exception):
    """This step is better taken with its real values."""


class Linear(NamedTuple):
    constant: int
    factors: tuple[tuple[int, int], ...] = ()  # of slots

    @staticmethod
    def of(total: Sum) -> Linear:
        return Linear(total.constant, tuple([(symbol.newest, factor) for symbol, factor in total.terms]))

    def at(self, values: Values) -> int:
        total = self.constant
        for index, factor in self.factors:
            total += factor * values[index]  # type: ignore[operator]
        if abs(total) >= _TOO_BIG:
            raise Unfit
        return total


class Check(NamedTuple):
    op: str
    total: Linear
    modulus: int

    def at(self, values: Values) -> bool:
        total = self.total.at(values)
        return total <= 0 if self.op == "<=" else total == 0 if self.op == "=" else total % self.modulus == 0


Source: TypeAlias = int | Linear
"""Where a new slot takes its value from: an old slot, or a sum of old slots."""


def gather(sources: Sequence[Source], old: Values) -> list[Term]:
    return [old[source] if isinstance(source, int) else source.at(old) for source in sources]


def outline(term: Term, values: list[Term], known: frozenset[Term]) -> Hashable:
    """What the term is but for its values, which are added to `values` if they are new."""
    if isinstance(term, int):
        values.append(term)
        return 3 * len(values) - 3
    if term in known:
        return term
    if isinstance(term, Struct) and (term.args or not term.name.isidentifier()):
        if term.key == DONE or len(values) + len(term.args) + term.depth > _MOST_PARTS:
            raise Unfit
        return (term.name, *[arg if arg in known else outline(arg, values, known) for arg in term.args])
    if term not in values:
        values.append(term)
    return 3 * values.index(term) + _KINDS[type(term)]


class Trial:
    """One step on stand-ins. Its unknowns are its own, so nothing that the model caches of them outlives it."""

    def __init__(self, values: Values) -> None:
        if len(values) > MOST_SLOTS:
            raise Unfit
        self.values, self.checks = values, dict[Check, bool]()
        self.stand_ins = [self._stand_in(index, value) for index, value in enumerate(values)]

    def _stand_in(self, index: int, value: Term) -> Term:
        if isinstance(value, int):
            return Unknown(Sum.of(_Number(index, self)), types.INT)
        # No real name has a space in it, and no real text half of a surrogate pair.
        return f"\ud800{index}" if isinstance(value, str) else Struct(f"name {index}")

    def term(self, outlined: Hashable) -> Term:
        if isinstance(outlined, tuple):
            return Struct(outlined[0], tuple(map(self.term, outlined[1:])))
        assert isinstance(outlined, int | str | Struct)
        return self.stand_ins[outlined // 3] if isinstance(outlined, int) else outlined

    def decide(self, check: Check) -> bool:
        if len(self.checks) >= _MOST_CHECKS:
            raise Unfit
        return self.checks.setdefault(check, check.at(self.values))


class _Number(Symbol):
    __slots__ = ("_trial",)

    def __init__(self, index: int, trial: Trial) -> None:
        super().__init__(index, "int", "number")
        self._trial = trial

    def compare(self, op: str, total: Sum, modulus: int = 0) -> Guard:
        return self._trial.decide(Check(op, Linear.of(total), modulus))


class Slots:
    """Turns what a trial gave into templates, numbering the slots as it meets them."""

    def __init__(self, trial: Trial) -> None:
        self._old = {stand_in: index for index, stand_in in enumerate(trial.stand_ins)}
        self.sources: dict[Source, int] = {}

    def leaf(self, part: Term) -> Term:
        if part in self._old:
            return self._slot(self._old[part])
        return self._slot(Linear.of(part.value)) if isinstance(part, Unknown) else part

    def number_too(self, part: Term) -> Term:
        """So that the rounds of a loop that counts have one shape."""
        return self._slot(Linear(part)) if isinstance(part, int) else self.leaf(part)

    def template(self, term: Term) -> Term:
        return substitute(term, self.leaf)

    def _slot(self, source: Source) -> Term:
        return slot(self.sources.setdefault(source, len(self.sources)))


def event_maker(event: Event, trial: Trial) -> Callable[[Values], Event]:
    slots = Slots(trial)
    term, outcome = slots.template(event.term), None if event.outcome is None else slots.template(event.outcome)
    sources, kind, span = list(slots.sources), event.kind, event.span

    def make(old: Values) -> Event:
        values = gather(sources, old)
        return Event(kind, as_struct(fill(term, values)), None if outcome is None else fill(outcome, values), span)

    return make
