"""Builds terms, conditions and programs from parse trees."""

import json
from collections.abc import Iterator
from itertools import repeat
from typing import Any, cast

from lark import Token, Tree

from planner.language import limits
from planner.language.messages import code, shown, suggest
from planner.language.syntax.parser import Node
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic, DylogError, Source, Span
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Struct, Term, Type, Var

_OPERATORS = {"+": t.PLUS, "-": t.MINUS, "*": t.TIMES, "mod": t.MODULO}
_TYPES = "the types are `int`, `bool`, `text`, a range such as `1..5` and a list such as `[red, green]`"


def subtrees(tree: Node) -> list[Node]:
    return [child for child in tree.children if isinstance(child, Tree)]


def word(tree: Node, position: int = 0) -> str:
    return str(tree.children[position])


def _outer_token(tree: Node | Token, side: int) -> Token:
    while isinstance(tree, Tree):
        tree = tree.children[side]
    return tree


class TreeReader:
    """Reads the trees of one source. `wildcard_ids` numbers each `_`."""

    def __init__(self, source: Source, agent: Struct, wildcard_ids: Iterator[int]) -> None:
        self.source, self.agent, self.wildcard_ids = source, agent, wildcard_ids

    def span(self, tree: Node | Token) -> Span:
        return Span(self.source, _outer_token(tree, 0).start_pos or 0, _outer_token(tree, -1).end_pos or 0)

    def error(self, tree: Node | Token, message: str, hint: str | None = None) -> DylogError:
        return DylogError(Diagnostic(message, self.span(tree), hint))

    def _deeper(self, tree: Node, depth: int) -> int:
        if depth >= limits.NESTING:
            message = f"this is nested more than {limits.NESTING} levels deep"
            raise self.error(_outer_token(tree, 0), message, "give the inner part a name of its own")
        return depth + 1

    # Terms

    def term(self, tree: Node, depth: int = 0) -> Term:
        term = self._term(tree, self._deeper(tree, depth))
        if isinstance(term, Struct) and term.depth > limits.TERM_DEPTH:
            raise self.error(_outer_token(tree, 0), f"this chains more than {limits.TERM_DEPTH:,} items or operators")
        return term

    def _term(self, tree: Node, depth: int) -> Term:
        match tree.data:
            case "call":
                return self._resolve_builtin(self.call(tree, depth))
            case "variable":
                return self.variable(tree)
            case "integer":
                return int(self.digits(tree))
            case "string":
                return self.text(_outer_token(tree, 0))
            case "input_name":
                return Struct(t.INPUT, (word(tree)[1:],))
            case "list":
                return self._list(tree, depth)
            case "prefixed":
                return self._prefixed(tree, depth)
            case "sum" | "product":
                return self._arithmetic(tree, depth)
            case "extent":
                return Struct(t.RANGE, tuple(map(self.term, subtrees(tree), repeat(depth))))
            case "typed":
                variable, extent = subtrees(tree)
                fresh = len(tree.children) == 4
                return types.Pick(self.variable(variable), self.type(extent, depth), fresh).term
            case "group" | "lone_term":
                return self.term(subtrees(tree)[0], depth)
        hint = "`B[…]` and `-` take one belief: write `B[a] p, B[a] q`, and `not (…)` to negate a condition"
        raise self.error(
            tree,
            f"{code(self.span(tree).text)} is a condition, but a value or a belief must stand here",
            hint,
        )

    def call(self, tree: Node, depth: int = 0) -> Struct:
        return Struct(word(tree), tuple(map(self.term, subtrees(tree), repeat(depth))))

    def _resolve_builtin(self, term: Struct) -> Struct:
        if term.key == ("self", 0):
            return self.agent
        return Struct(t.TOPIC, term.args) if term.key == ("topic", 1) else term

    def variable(self, tree: Node) -> Var:
        name = word(tree)
        return Var(name, next(self.wildcard_ids) if name == "_" else 0)

    def digits(self, tree: Node) -> str:
        if len(word(tree)) > limits.DIGITS:
            raise self.error(tree, f"this number has more than {limits.DIGITS:,} digits")
        return word(tree)

    def text(self, token: Token) -> str:
        try:
            text: str = json.loads(token, strict=False)
            text.encode()
        except ValueError:
            hint = r"the escapes are \", \\, \n, \t, \r, \b, \f, \/ and \u with four hexadecimal digits"
            raise self.error(token, "this text has a `\\` that stands for no character", hint) from None
        return text

    def _list(self, tree: Node, depth: int) -> Term:
        items = subtrees(tree)
        tail = self.term(subtrees(items.pop())[0], depth) if items and items[-1].data == "tail" else t.NIL
        return t.make_list(list(map(self.term, items, repeat(depth))), tail)

    def _prefixed(self, tree: Node, depth: int) -> Term:
        term = self.term(subtrees(tree)[-1], depth)
        for prefix in reversed(tree.children[:-1]):
            if isinstance(prefix, Tree):
                term = Struct(f"{word(prefix)[0]}[]", (self.term(subtrees(prefix)[0], depth), term))
            else:
                term = t.deny(term)
        return term

    def _arithmetic(self, tree: Node, depth: int) -> Term:
        first, *rest = subtrees(tree)
        term = self.term(first, depth)
        for sign, operand in zip(tree.children[1::2], rest, strict=True):
            term = Struct(_OPERATORS[str(sign)], (term, self.term(operand, depth)))
        return term

    def type(self, tree: Node, depth: int = 0) -> Type:
        term = self.term(tree, depth)
        if term in types.NAMED or tree.data in ("extent", "list"):
            return types.of(term)
        hint = suggest(term.name, ("int", "bool", "text")) if isinstance(term, Struct) else None
        raise self.error(tree, f"{shown(term)} is not a type", f"{hint} {_TYPES.capitalize()}" if hint else _TYPES)

    # Conditions

    def condition(self, tree: Node, depth: int = 0) -> n.Condition:
        span, depth = self.span(tree), self._deeper(tree, depth)
        if tree.data in ("group", "proviso", "lone_condition"):
            return self.condition(subtrees(tree)[0], depth)
        if tree.data == "comparison":
            left, right = (self.term(side, depth) for side in subtrees(tree))
            return n.Compare(cast(Any, word(tree, 1)), left, right, span)
        if tree.data not in ("condition", "disjunction", "conjunction", "negation"):
            term = self.term(tree, depth)
            if isinstance(term, Struct) and term.key in (("learns", 2), ("came_from", 2)):
                return n.Flow(cast(Any, term.name), term.args[0], term.args[1], span)
            return n.Holds(term, span)
        parts = tuple([self.condition(part, depth) for part in subtrees(tree)])
        if tree.data == "condition":
            return n.Not(n.And((parts[0], n.Not(parts[1], parts[1].span)), span), span)
        if tree.data == "negation":
            return n.Not(parts[0], span)
        return n.Or(parts, span) if tree.data == "disjunction" else n.And(parts, span)

    # Programs

    def program(self, tree: Node, depth: int = 0) -> n.Program:
        span, depth, parts = self.span(tree), self._deeper(tree, depth), subtrees(tree)
        match tree.data:
            case "call":
                return n.Step(self.call(tree, depth), span)
            case "test":
                return n.Test(self.condition(parts[0], depth), span)
            case "block":
                return self.program(parts[0], depth - 1 if parts[0].data != "block" else depth)
            case "program":
                return n.Choice(tuple([self.program(part, depth) for part in parts]), span)
            case "branch":
                then = self.program(parts[1], depth)
                end = self.span(tree.children[-1])
                otherwise = self.program(parts[2], depth) if len(parts) == 3 else n.Seq((), end)
                return n.If(self.condition(parts[0], depth), then, otherwise, span)
            case "while_loop":
                return n.While(self.condition(parts[0], depth), self.program(parts[1], depth), span)
            case "for_loop":
                variable, items = self.variable(parts[0]), self.term(parts[1], depth)
                return n.For(variable, items, self.program(parts[2], depth), span)
        return n.Seq(tuple([self.program(part, depth) for part in parts]), span)
