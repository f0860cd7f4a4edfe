"""First-order guards: a relation applied to values, and the existential quantifier.

`exists` gives a formula that is equivalent to the quantified one, with as few quantifiers as it can: it pushes them
inwards (miniscoping), and drops a variable that an equation fixes (the one-point rule). What is left has each variable
as an argument of a relation, where E-matching can find its instances. For the places of a list, see `places`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import reduce

from planner.model.logic.formulas import (
    ZERO,
    FirstOrder,
    Formula,
    Guard,
    Substitution,
    Sum,
    Symbol,
    Value,
    all_of,
    any_of,
    as_value,
    negate,
    symbols,
    walk,
)
from planner.model.logic.hash_consing import InternTable
from planner.model.logic.places import Place, for_some

_MAX_SPLITS = 2000


class Relation(Symbol):
    """A symbol for a set of rows. A substitution replaces it by a guard over its `parameters`."""

    __slots__ = ("parameters",)

    def __init__(self, index: int, parameters: Sequence[Symbol]) -> None:
        super().__init__(index, "relation", "")
        self.parameters = tuple(parameters)

    def __call__(self, *arguments: Value) -> Application:
        key = self, arguments
        return _applications.get(key) or _applications.add(key, Application(self, arguments))

    @property
    def of_parameters(self) -> Application:
        return self(*map(as_value, self.parameters))


class Bound(Symbol):
    """The variable of one quantifier. It is free nowhere, so no substitution can capture it."""

    __slots__ = ()


class Application(FirstOrder):
    __slots__ = ("arguments", "relation")

    def __init__(self, relation: Relation, arguments: tuple[Value, ...]) -> None:
        self.op, self.parts, self.sum = "apply", (), ZERO
        self.relation, self.arguments = relation, arguments
        self.newest = max([symbol.newest for symbol in symbols(self.operands())])

    def __repr__(self) -> str:
        return f"{self.relation}{list(self.arguments)}"

    def operands(self) -> Sequence[Value]:
        return self.relation, *self.arguments

    def substituted(self, substitution: Substitution) -> Guard:
        arguments = [substitution.value(argument) for argument in self.arguments]
        definition = substitution.guard(self.relation)
        if definition is self.relation:
            return self.relation(*arguments)
        return Substitution(dict(zip(self.relation.parameters, arguments, strict=True))).guard(definition)


class Exists(FirstOrder):
    """`height` is greater than that of each quantifier inside."""

    __slots__ = ("body", "bound", "height")

    def __init__(self, variables: Sequence[Symbol], body: Formula) -> None:
        self.op, self.parts, self.sum, self.newest = "exists", (), ZERO, body.newest
        self.bound = tuple([Bound(variable.newest, variable.kind, variable.hint) for variable in variables])
        self.body = renaming(variables, self.bound).guard(body)
        self.height: int = 1 + max([part.height for part in walk([self.body]) if isinstance(part, Exists)], default=0)

    def __repr__(self) -> str:
        return f"(exists {list(self.bound)} {self.body})"

    def operands(self) -> Sequence[Value]:
        return (self.body,)

    @property
    def projection(self) -> tuple[Application, list[bool]] | None:
        """If it says just that a relation has a row with some given columns: the application, and which those are."""
        if not isinstance(self.body, Application):
            return None
        given = [set(self.bound).isdisjoint(symbols([argument])) for argument in self.body.arguments]
        others = [argument for argument, is_given in zip(self.body.arguments, given, strict=True) if not is_given]
        return (self.body, given) if Counter(others) == Counter(map(as_value, self.bound)) else None

    def substituted(self, substitution: Substitution) -> Guard:
        body = substitution.guard(self.body)
        if body is self.body:
            return self
        if any(part is self for part in walk([body])):  # from a relation's definition: it must keep its own variables
            assert isinstance(self.body, Formula)
            return Exists(self.bound, self.body).substituted(substitution)
        return exists(self.bound, body)


_applications: InternTable[Application] = InternTable()


def renaming(old: Sequence[Symbol], new: Sequence[Symbol]) -> Substitution:
    return Substitution(dict(zip(old, map(as_value, new), strict=True)))


def free_symbols(values: Collection[Value]) -> list[Symbol]:
    return [symbol for symbol in symbols(values) if not isinstance(symbol, Bound)]


def is_first_order(values: Collection[Value]) -> bool:
    return any(isinstance(part, FirstOrder) for part in walk(values))


def exists(variables: Sequence[Symbol], body: Guard) -> Guard:
    places = [variable for variable in variables if isinstance(variable, Place)]
    if places and not is_first_order([body]):
        body = exists([variable for variable in variables if variable not in places], body)
        return reduce(lambda inner, place: for_some(place, inner), reversed(places), body)
    return _Miniscoping(variables).of(body) if variables else body


class _Miniscoping:
    def __init__(self, variables: Sequence[Symbol]) -> None:
        self.variables, self.oldest = variables, min([variable.newest for variable in variables])
        self.splits = _MAX_SPLITS
        self._inside: dict[Formula, frozenset[Symbol]] = {variable: frozenset([variable]) for variable in variables}

    def inside(self, value: Value) -> frozenset[Symbol]:
        """The variables that occur in a value."""
        if isinstance(value, Sum):
            return frozenset().union(*[self.inside(symbol) for symbol, _ in value.terms])
        if isinstance(value, bool) or value.newest < self.oldest:
            return frozenset()
        if value not in self._inside:
            self._inside[value] = frozenset().union(*map(self.inside, value.parts or value.operands()))
        return self._inside[value]

    def of(self, body: Guard) -> Guard:
        if isinstance(body, bool) or not self.inside(body):
            return body
        parts = list(dict.fromkeys(_flattened(body, "and")))
        outside, parts = [p for p in parts if not self.inside(p)], [p for p in parts if self.inside(p)]
        return all_of([*outside, self._conjunction(parts)])

    def _conjunction(self, parts: list[Formula]) -> Guard:
        body = all_of(parts)
        if isinstance(body, bool):
            return body
        if fixed := next(filter(None, [solved(part, self.variables) for part in parts]), None):
            return self.of(Substitution(fixed).guard(body))
        arguments = [argument for part in parts if isinstance(part, Application) for argument in part.arguments]
        present = [variable for variable in self.variables if variable in self.inside(body)]
        loose = [variable for variable in present if as_value(variable) not in arguments]
        for part in parts:
            cases = list(_flattened(part, "or"))
            if 1 < len(cases) <= self.splits and self.inside(part).intersection(loose):
                self.splits -= len(cases)
                return any_of([self.of(all_of([case, *[p for p in parts if p is not part]])) for case in cases])
        for variable in loose:  # `R(x + 1)` becomes `R(x)`
            for shifted in [a for a in arguments if isinstance(a, Sum) and (variable, 1) in a.terms]:
                offset = shifted.plus(Sum.of(variable), -1)
                if not self.inside(offset):
                    return self.of(Substitution({variable: Sum.of(variable).plus(offset, -1)}).guard(body))
        return Exists(present, body)


def solved(part: Formula, variables: Collection[Symbol]) -> dict[Symbol, Value]:
    """The value that a formula forces on one of the variables, if it does."""
    atom = part.parts[0] if part.op == "not" else part
    if isinstance(atom, Symbol) and atom in variables:
        return {atom: atom is part}
    for symbol, factor in part.sum.terms if part.op == "=" else ():
        if symbol in variables and abs(factor) == 1:
            value = Sum.of(symbol).plus(part.sum, -factor)
            if symbol not in symbols([value]):
                return {symbol: value}
    return {}


def _flattened(formula: Formula, op: str) -> Iterator[Formula]:
    """The parts of a conjunction or of a disjunction, through nesting and De Morgan's laws."""
    dual = "or" if op == "and" else "and"
    if formula.op == op:
        parts = list(formula.parts)
    elif formula.op == "not" and formula.parts[0].op == dual:
        parts = [part for part in map(negate, formula.parts[0].parts) if not isinstance(part, bool)]
    else:
        yield formula
        return
    for part in parts:
        yield from _flattened(part, op)
