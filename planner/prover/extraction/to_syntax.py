"""Writes symbolic values and guards as terms and conditions of the language, as a plan holds them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cached_property, reduce

from planner.language import parse_condition
from planner.model.ast.theory import Condition
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import Formula, Guard, Operation, Sum, Symbol
from planner.model.logic.terms import GIVEN, Struct, Term, Unknown, Var, show
from planner.symbolic.cfa.graph import Graph

_OR, _AND = 0, 1


class SyntaxWriter:
    """`register` names each symbol that is neither an input nor a belief."""

    def __init__(self, graph: Graph, register: Callable[[Symbol], Var]) -> None:
        self.values, self.theory, self.register = graph.values, graph.machine.theory, register
        self._inputs = {v.value.terms[0][0]: name for name, v in self.values.inputs.items() if isinstance(v, Unknown)}

    @cached_property
    def _written(self) -> set[int]:
        """The spec's own numbers: where it says `P >= 10`, a guard should not say `P > 9`."""
        return {int(digits) for source in self.theory.sources for digits in re.findall("[0-9]{1,30}", source.text)}

    def term(self, term: Term) -> Term:
        if isinstance(term, t.Traced):
            own = term.own[0] if len(term.own) == 1 else None
            given = own and own[1] is True and own[0].name == GIVEN
            return Struct(t.INPUT, own[0].args) if own and given else self.term(term.value)
        if isinstance(term, Unknown):
            return self.value(term.value, term.type.is_integer)
        if isinstance(term, Struct) and term.flags & (t.SYMBOLIC | t.TRACED):
            return Struct(term.name, tuple(map(self.term, term.args)))
        return term

    def value(self, total: Sum, is_number: bool) -> Term:
        if not total.terms:
            return total.constant if is_number else self.values.constant(total.constant)
        parts: list[tuple[int, Term]] = [(n, self._times(abs(n), symbol)) for symbol, n in reversed(total.terms)]
        parts += [(total.constant, abs(total.constant))] if total.constant else []
        (sign, first), *rest = sorted(parts, key=lambda part: part[0] < 0)
        start = first if sign > 0 else Struct(t.MINUS, (0, first))
        return reduce(lambda left, part: Struct(t.PLUS if part[0] > 0 else t.MINUS, (left, part[1])), rest, start)

    def _times(self, factor: int, symbol: Symbol) -> Term:
        name: Term
        if isinstance(symbol, Operation):
            operands = self.value(symbol.left, True), self.value(symbol.right, True)
            name = Struct(t.TIMES if symbol.op == "*" else t.MODULO, operands)
        else:
            name = Struct(t.INPUT, (self._inputs[symbol],)) if symbol in self._inputs else self.register(symbol)
        return name if factor == 1 else Struct(t.TIMES, (factor, name))

    def condition(self, guard: Guard, beliefs: Mapping[Symbol, Term]) -> Condition:
        text = str(guard).lower() if isinstance(guard, bool) else self._text(guard, beliefs, True, _OR)
        return parse_condition(text, self.theory.agent)

    def _text(self, formula: Formula, beliefs: Mapping[Symbol, Term], holds: bool, level: int) -> str:
        if formula.op == "not":
            return self._text(formula.parts[0], beliefs, not holds, level)
        if formula.parts:
            own = _AND if (formula.op == "and") == holds else _OR
            parts = [self._text(part, beliefs, holds, own) for part in sorted(formula.parts, key=lambda p: p.newest)]
            text = (" and " if own == _AND else " or ").join(parts)
            return f"({text})" if own < level else text
        if isinstance(formula, Symbol):
            name = self.term(beliefs[formula]) if formula in beliefs else self.register(formula)
            return ("" if holds else "not ") + show(name)
        if formula.sum.terms[0][0].kind == "code":
            return self._of_codes(formula, holds)
        return self._of_numbers(formula, holds)

    def _of_codes(self, atom: Formula, holds: bool) -> str:
        (symbol, factor), *others = atom.sum.terms
        if atom.op != "=" or factor != 1 or [n for _, n in others] not in ([], [-1]) or (others and atom.sum.constant):
            raise Undecided("a plan would have to test whether a value with no type is a text; give it a type")
        left = show(self._times(1, symbol))
        right = self._times(1, others[0][0]) if others else self.values.constant(-atom.sum.constant)
        is_flag = symbol in self._inputs and self.theory.inputs[self._inputs[symbol]].type is types.BOOL
        if is_flag and right in (t.TRUE, t.FALSE):
            return ("" if holds == (right is t.TRUE) else "not ") + left
        return f"{left} {'=' if holds else '!='} {show(right)}"

    def _of_numbers(self, atom: Formula, holds: bool) -> str:
        terms, constant = atom.sum
        if atom.op == "|":
            value = self.value(Sum(terms, 0), True)
            return (
                f"{show(Struct(t.MODULO, (value, atom.modulus)))} {'=' if holds else '!='} {-constant % atom.modulus}"
            )
        left = Sum(tuple([(symbol, n) for symbol, n in terms if n > 0]), 0)
        right = Sum(tuple([(symbol, -n) for symbol, n in terms if n < 0]), -constant)
        operators = ("=", "!=") if atom.op == "=" else ("<=", ">")
        bound, beyond = abs(right.constant), abs(right.constant + 1)
        if atom.op == "<=" and bound and (not beyond or (beyond in self._written and bound not in self._written)):
            operators, right = ("<", ">="), right.plus(Sum.of(1))
        return f"{show(self.value(left, True))} {operators[not holds]} {show(self.value(right, True))}"
