"""Unknown values as integer symbols, and the real values that a model gives them.

A number stands for itself. A text, a list or any other term has a code: that of a text is 0 or more, and that of an
atom is negative.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from itertools import count

from planner.model.ast.theory import Theory
from planner.model.logic import containers, records, types
from planner.model.logic import terms as t
from planner.model.logic.formulas import (
    ZERO,
    Guard,
    Substitution,
    Sum,
    Symbol,
    any_of,
    at_most,
    equal,
    negate,
)
from planner.model.logic.quantities import readable, scaled
from planner.model.logic.terms import Origins, Struct, Term, Traced, Type, Unknown
from planner.model.semantics import provenance
from planner.model.semantics.data import texts
from planner.symbolic.data.text_codes import BLOCK, TextCodes
from planner.symbolic.data.unknown_data import UnknownData


class ValueCodes:
    data: UnknownData

    def __init__(self, theory: Theory, more_text: str) -> None:
        self._theory = theory
        self._text = more_text + "".join(source.text for source in theory.sources)
        self._numbers = count()
        self._codes: dict[Struct | str, int] = {}
        self._constants: dict[int, Struct | str] = {}
        self.bounds: dict[Symbol, tuple[int, int]] = {}
        self._open: dict[Symbol, Type] = {}
        self._named: dict[Symbol, Guard] = {}
        self._stems = Counter[str]()
        self.texts = TextCodes(self._text if theory.has_json else "", self._constants.get)
        # For the tail of a record: the other types of record with which the whole has been compared.
        self._compared: dict[Type, dict[types.Record, None]] = {}

    def symbol(self, kind: str, hint: str = "") -> Symbol:
        return Symbol(next(self._numbers), kind, hint)

    def symbol_of(self, value_type: Type, hint: str = "") -> Symbol:
        """For a value of this type."""
        if isinstance(value_type, types.Scale):
            return Symbol(next(self._numbers), "int", hint, value_type.places, value_type.is_time)
        return self.symbol("int" if value_type.is_integer else "code", hint)

    def code(self, constant: Struct | str) -> Sum:
        if constant not in self._codes:
            n = len(self._codes)
            self._codes[constant] = n = self.texts.block(constant) + n if isinstance(constant, str) else -1 - n
            self._constants[n] = constant
        return Sum.of(self._codes[constant])

    def constant(self, code: int) -> Struct | str:
        """The atom or text of a code. One that nothing has named gets a name that the spec does not use."""
        if code in self._constants:
            return self._constants[code]
        if code < 0:
            return Struct(self._unused(f"other{-code}"))
        return self.texts.in_block(code, self._unused(f"text{code % BLOCK}"))

    def name_for(self, pick: Symbol, number: int) -> int | None:
        """For a text or an untyped value, the code of a text that is named after it."""
        return self.code(self._unused(f"{pick.hint.lower()}_{number}")).constant if pick in self._open else None

    def preferences(self, picks: Collection[Symbol]) -> list[Guard]:
        """For a counterexample: that numbers are round, and each text or untyped value has a name of its own."""
        for pick in [pick for pick in picks if pick in self._open and pick not in self._named]:
            stem = pick.hint.strip("$_").lower().replace(" ", "_") or "value"
            self._stems[stem] += 1
            name = self._unused(f"{stem}{'_' * stem[-1].isdigit()}{self._stems[stem]}")
            self._named[pick] = equal(Sum.of(pick), self.code(name if self._open[pick] is types.TEXT else Struct(name)))
        return [*[self._named[pick] for pick in picks if pick in self._named], *readable(picks)]

    def _unused(self, name: str) -> str:
        while name in self._text:
            name += "_"
        return name

    def most(self, total: Sum) -> int | None:
        """A bound on a sum that follows from the types of the values in it."""
        bounds = self.bounds
        if any(symbol not in bounds for symbol, _ in total.terms):
            return None
        return total.constant + sum([max(n * bound for bound in bounds[symbol]) for symbol, n in total.terms])

    def unknown(self, value: Sum, value_type: Type) -> Term:
        if value.terms:
            return Unknown(value, value_type)
        return scaled(value, value_type).term if value_type.is_numeric else self.constant(value.constant)

    def domain(self, value: Unknown) -> Guard:
        """That a value is of its type, which matching takes for granted."""
        if (items := value.type.members) is not None:
            return any_of([equal(value.value, self.code(item)) for item in items if isinstance(item, Struct | str)])
        if types.is_sender(value):
            return negate(equal(value.value, self.code(self._theory.agent)))
        return value.type is not types.TEXT or at_most(ZERO, value.value)

    def evaluate(self, term: Term, model: Substitution) -> Term:
        """The ground term, without origins, that a symbolic one is in a model."""
        term = t.peel(term)
        if isinstance(term, Unknown | Struct) and containers.is_unknown(term):
            return self.data.evaluate(term, model)
        if isinstance(term, Unknown):
            value = model.sum(term.value)
            is_named = bool(value.terms) or term.type.is_numeric or value.constant in self._constants
            return (not is_named and self.texts.spelt(value.constant, model, self.constant)) or self.unknown(
                value, term.type
            )
        if isinstance(term, Struct) and term.name == t.JOINED:
            return texts.joined([self.evaluate(part, model) for part in term.args])
        if records.is_maybe(term):
            return self.evaluate(term.args[1], model) if self.evaluate(term.args[0], model) != 0 else t.NULL
        if t.is_record(term) and records.is_maybe(tail := records.tail_of(term) or t.NULL):
            return self._evaluate_record(term, tail, model)
        if isinstance(term, Struct) and term.flags & (t.SYMBOLIC | t.TRACED):
            args = tuple([self.evaluate(arg, model) for arg in term.args])
            return t.deny(args[0]) if term.name == t.DENIAL else Struct(term.name, args)
        return term

    def substituted(self, term: Term, substitution: Substitution) -> Term:
        def origins(held: Origins) -> Origins:
            changed = [(self.substituted(origin, substitution), substitution.guard(guard)) for origin, guard in held]
            return provenance.union([(origin, guard) for origin, guard in changed if isinstance(origin, Struct)])

        if isinstance(term, Unknown):
            return self.unknown(substitution.sum(term.value), term.type)
        if isinstance(term, Traced):
            return provenance.trace(self.substituted(term.value, substitution), origins(term.own), origins(term.via))
        if isinstance(term, Struct) and term.flags & (t.SYMBOLIC | t.TRACED):
            return Struct(term.name, tuple([self.substituted(arg, substitution) for arg in term.args]))
        return term

    def _evaluate_record(self, value: Struct, tail: Struct, model: Substitution) -> Term:
        """The tail gives the required fields that were not followed and, if its flag is higher still, one more.

        Tails with one code must give the same fields, so each also has those of the types that it is compared with.
        """
        kind = records.type_of_tail(tail)
        fields = {name: self.evaluate(part, model) for name, part in records.fields_of(value).items()}
        missing = [name for name in kind.required if name not in fields] if isinstance(kind, types.Record) else []
        fields |= {name: records.example(kind.part(name), name) for name in missing if kind}
        flag, opaque = self.evaluate(tail.args[0], model), t.peel(tail.args[1])
        others = self._compared.get(opaque.type, {}) if flag and isinstance(opaque, Unknown) else {}
        fields = {name: records.example(other.part(name), name) for other in others for name in other.required} | fields
        if others or flag != int(bool(missing)):
            fields[self._unused("other")] = t.show(self.evaluate(tail.args[1], model)).strip('"')
        return records.record({name: part for name, part in fields.items() if part is not t.NULL})
