"""The parts of lists and maps of unknown length, as uninterpreted functions of their codes (the theory of arrays).

Each unknown in an item of some type has a function of its own, from the code and the place. A map is a list of keys
with their items, and one more function finds the place of a key. Every list and map has such functions, and any
functions describe one, so nothing is lost or added. Only equality is looser: equal codes mean equal lists, but two
codes may describe the same one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from planner.model.diagnostics import Undecided
from planner.model.logic import containers, records, types
from planner.model.logic import terms as t
from planner.model.logic.formulas import (
    ZERO,
    Guard,
    Substitution,
    Sum,
    Symbol,
    Value,
    all_of,
    assuming,
    at_most,
    both,
    equal,
    same,
    symbols,
)
from planner.model.logic.functions import Arguments, Function, FunctionCall, Selector
from planner.model.logic.places import Place, all_conjuncts, is_within
from planner.model.logic.terms import Struct, Term, Type, Unknown
from planner.model.message_limits import PARTS
from planner.model.semantics.symbolic_domain import DataDomain
from planner.symbolic.data.text_codes import TextCodes


class Values(Protocol):
    """What is needed here of `SymbolicValues`, which owns this."""

    bounds: dict[Symbol, tuple[int, int]]
    texts: TextCodes

    def symbol(self, kind: str, hint: str = "") -> Symbol: ...
    def code(self, constant: Struct | str) -> Sum: ...
    def constant(self, code: int) -> Struct | str: ...
    def evaluate(self, term: Term, model: Substitution) -> Term: ...
    def substituted(self, term: Term, substitution: Substitution) -> Term: ...
    def any_item(self, kind: Type) -> tuple[Term, tuple[Symbol, ...], Guard]: ...
    def name_for(self, symbol: Symbol, number: int) -> int | None: ...


class _Template(NamedTuple):
    item: Term
    selectors: dict[Symbol, Selector]


class UnknownData(DataDomain):
    def __init__(self, values: Values) -> None:
        self.values = values
        self.may_have_lists = False
        self.unlike: set[Struct] = set()  # the pairs that `note_unlike` has been given
        self._templates: dict[Type, _Template] = {}
        number, code = values.symbol("int"), values.symbol("code", "Key")
        self._length = _Length(number, lambda: values.code(t.NIL))
        self._size, self._place = Selector(number, at_most(ZERO, Sum.of(number))), Selector(number, True)
        self._key = _Leaf(code, at_most(ZERO, Sum.of(code)), lambda n: values.code(f"key{n}").constant)
        self._rest = Function("code")

    def start_again(self) -> None:
        """More fields or shapes are followed from now on."""
        self._templates.clear()

    def place(self, size: Sum) -> Place:
        return Place(self.values.symbol("int").newest, size)

    def size(self, container: Unknown) -> Sum:
        return (self._size if isinstance(container.type, types.MapOf) else self._length)(container.value)

    def item(self, container: Unknown, place: Sum) -> Term:
        assert isinstance(container.type, types.ListOf | types.MapOf)
        item, selectors = self._template(container.type.item)
        parts: dict[Symbol, Value] = {}
        for symbol, selector in selectors.items():
            parts[symbol] = part = selector(container.value, place)
            if symbol in self.values.bounds:
                self.values.bounds[part.terms[0][0]] = self.values.bounds[symbol]
        return self.values.substituted(item, Substitution(parts))

    def _template(self, kind: Type) -> _Template:
        if kind not in self._templates:
            item, picks, domain = self.values.any_item(kind)
            given = all_of([records.is_given(part) for part in t.subterms(item) if records.is_maybe(part)])
            parts = list(all_conjuncts(assuming(given).guard(domain)))
            self._templates[kind] = _Template(item, {pick: self._selector(pick, parts) for pick in picks})
        return self._templates[kind]

    def _selector(self, pick: Symbol, domains: list[Guard]) -> Selector:
        own = [part for part in domains if symbols([part]) == [pick]]
        if pick in self.values.bounds:
            low, high = self.values.bounds[pick]
            own += [at_most(Sum.of(low), Sum.of(pick)), at_most(Sum.of(pick), Sum.of(high))]
        return _Leaf(pick, all_of(own), lambda n: self.values.name_for(pick, n))

    def find(self, container: Unknown, key: Sum) -> tuple[Guard, Sum]:
        place = self._place(container.value, key)
        return both(is_within(place, self.size(container)), equal(self._key(container.value, place), key)), place

    def key(self, container: Unknown, place: Sum) -> tuple[Guard, Term]:
        key = self._key(container.value, place)
        return equal(self._place(container.value, key), place), Unknown(key, types.TEXT)

    def rest(self, items: Unknown, start: Sum) -> Sum:
        return self._rest(items.value, start)

    def note_unlike(self, first: Term, second: Term) -> None:
        self.unlike.add(Struct("", (t.plain(first), t.plain(second))))

    def joined(self, first: Sum, second: Sum) -> Sum:
        return self.values.texts.join(first, second)

    def starts_with(self, text: Sum, prefix: Sum) -> Guard:
        written = None if prefix.terms else str(self.values.constant(prefix.constant))
        return self.values.texts.starts_with(text, prefix, written)

    def short_lists(self, calls: Sequence[FunctionCall]) -> list[Guard]:
        """Preferences for a counterexample, the weakest first."""
        sizes = [Sum.of(call) for call in calls if call.function in (self._length, self._size)]
        return [at_most(size, Sum.of(most)) for most in (PARTS // 10, 200, 3, 1) for size in sizes]

    def evaluate(self, value: Term, model: Substitution) -> Term:
        """The real list or map that it is in a model."""
        container, start = containers.parts_of(value)
        size = model.sum(self.size(container)).constant
        if size > PARTS:
            raise Undecided(f"the only run that was found has a list of over {PARTS:,} items")
        places = list(map(Sum.of, range(model.sum(start).constant, size)))
        items = [self.values.evaluate(self.item(container, place), model) for place in places]
        if isinstance(container.type, types.ListOf):
            return t.make_list(items)
        keys = [self.key(container, place) for place in places]
        entries = [(key, item) for (is_first, key), item in zip(keys, items, strict=True) if model.guard(is_first)]
        return records.record({str(self.values.evaluate(key, model)): item for key, item in entries})


class _Length(Selector):
    """The empty list has the code of the atom `[]`, and no other has."""

    def __init__(self, value: Symbol, empty: Callable[[], Sum]) -> None:
        super().__init__(value, at_most(ZERO, Sum.of(value)))
        self._empty = empty

    def facts(self, call: FunctionCall) -> Guard:
        return both(super().facts(call), same(at_most(Sum.of(call), ZERO), equal(call.number(0), self._empty())))

    def completed(self, value: int | None, arguments: Arguments) -> int:
        """Lists that nothing reads differ in length, since a run may need them to differ."""
        (code,) = arguments
        assert isinstance(code, Sum)
        return 0 if code == self._empty() else 1 + code.constant % 2 if value is None else max(value, 1)


class _Leaf(Selector):
    """A text that nothing reads is named after its place."""

    def __init__(self, value: Symbol, domain: Guard, named: Callable[[int], int | None]) -> None:
        super().__init__(value, domain)
        self._named = named

    def completed(self, value: int | None, arguments: Arguments) -> int:
        place = arguments[1]
        assert isinstance(place, Sum)
        return super().completed(self._named(place.constant + 1) if value is None else value, arguments)
