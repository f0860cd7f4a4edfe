"""Writes symbolic values and guards as terms and conditions of the language, as a plan holds them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce

from planner.language import parse_condition, parse_term
from planner.model.ast.theory import Condition
from planner.model.diagnostics import Undecided
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.formulas import Formula, Guard, Substitution, Sum, Symbol
from planner.model.logic.functions import FunctionCall
from planner.model.logic.quantities import scaled
from planner.model.logic.terms import GIVEN, Struct, Term, Type, Unknown, Var, show
from planner.prover.extraction.field_paths import FieldPaths, symbol_of
from planner.prover.extraction.linear_terms import LinearWriter
from planner.symbolic.cfa.graph import Graph

_OR, _AND = 0, 1
_UNWRITABLE = "a choice depends on what a list, a map or a joined text holds; test that with `if`"


class SyntaxWriter:
    """`register` names each symbol that is neither an input nor a belief."""

    def __init__(self, graph: Graph, register: Callable[[Symbol], Var]) -> None:
        self.values, self.theory, self.register = graph.values, graph.machine.theory, register
        self.paths = FieldPaths(graph)
        self._inputs = {v.value.terms[0][0]: name for name, v in self.values.inputs.items() if isinstance(v, Unknown)}
        self._linear = LinearWriter(self.theory, self._name)

    def term(self, term: Term) -> Term:
        if isinstance(term, t.Traced):
            own = term.own[0] if len(term.own) == 1 else None
            given = own and own[1] is True and own[0].name == GIVEN
            return parse_term(f"${own[0].args[0]}", self.theory.agent) if own and given else self.term(term.value)
        if t.is_record(term) and records.tail_of(term) is not None and (whole := symbol_of(term)):
            return self.paths.term(whole, self.register)
        if records.is_maybe(term):
            return self.term(term.args[1])
        if isinstance(term, Unknown):
            return self.value(term.value, term.type)
        if isinstance(term, Struct) and term.name == t.JOINED:
            return reduce(lambda left, right: Struct(t.JOIN, (left, right)), map(self.term, term.args))
        if isinstance(term, Struct) and term.name == t.SUFFIX:
            raise Undecided(_UNWRITABLE)
        if isinstance(term, Struct) and term.flags & (t.SYMBOLIC | t.TRACED):
            return Struct(term.name, tuple(map(self.term, term.args)))
        return term

    def value(self, total: Sum, kind: Type) -> Term:
        if kind.is_numeric or total.terms:
            return self._linear.term(scaled(total, kind))
        return self.values.constant(total.constant)

    def _name(self, symbol: Symbol) -> Term:
        if isinstance(symbol, FunctionCall):
            raise Undecided(_UNWRITABLE)
        if symbol in self.paths.flags:  # its path gives the field's value, which is not that number
            raise Undecided("a plan would have to remember whether an optional field was there")
        return self.paths.term(symbol, self.register)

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
        if (flag := formula.sum.terms[0][0]) in self.paths.flags:
            is_given = Substitution({flag: Sum.of(1)}).guard(formula) is holds
            return f"{show(self.paths.term(flag, self.register))} {'!=' if is_given else '='} null"
        if formula.sum.terms[0][0].kind == "code":
            return self._of_codes(formula, holds)
        return self._linear.comparison(formula, holds)

    def _of_codes(self, atom: Formula, holds: bool) -> str:
        (symbol, factor), *others = atom.sum.terms
        if atom.op == "<=" and not others and (prefixes := self.values.texts.from_code_on(1 - atom.sum.constant)):
            tests = [f"{show(self._name(symbol))} starts_with {show(prefix)}" for prefix in prefixes]
            return "not " * holds + (f"({' or '.join(tests)})" if tests[1:] else tests[0])
        if atom.op != "=" or factor != 1 or [n for _, n in others] not in ([], [-1]) or (others and atom.sum.constant):
            raise Undecided("a plan would have to test whether a value with no type is a text; give it a type")
        left = show(self._name(symbol))
        right = self._name(others[0][0]) if others else self.values.constant(-atom.sum.constant)
        is_flag = symbol in self._inputs and self.theory.inputs[self._inputs[symbol]].type is types.BOOL
        if is_flag and right in (t.TRUE, t.FALSE):
            return ("" if holds == (right is t.TRUE) else "not ") + left
        return f"{left} {'=' if holds else '!='} {show(right)}"
