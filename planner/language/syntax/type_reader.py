"""Builds types from parse trees, and works out the names that `type` statements give."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from lark import Token

from planner.language.messages import code, shown, suggest
from planner.language.syntax.parser import Node, subtrees, word
from planner.model.diagnostics import DylogError
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.fixed_point import Fixed
from planner.model.logic.terms import Struct, Term, Type

_RELEASED = ("int", "bool", "text")
BUILT_IN = {t.show(name): kind for name, kind in types.NAMED.items()}
_TYPES = (
    "the types are `int`, `decimal`, `bool`, `text`, `time`, a range such as `1..5`, a list such as `[red, green]`, "
    "a record such as `{id: text}`, `list of T`, `map of T` and what `type` defines"
)


class Reader(Protocol):
    """What is needed here of `TreeReader`, which calls this module."""

    def term(self, tree: Node, depth: int = 0) -> Term: ...
    def deeper(self, tree: Node, depth: int) -> int: ...
    def field_name(self, token: Token) -> str: ...
    def error(self, tree: Node | Token, message: str, hint: str | None = None) -> DylogError: ...


def read_range(read: Reader, tree: Node, depth: int, of_decimals: bool = False) -> Struct:
    """`1.00` equals 1, so once it is a term nothing shows that `0.00..1.00` was meant to have more than two values."""
    ends = []
    for end in (tree.children[0], tree.children[-1]):
        ends.append(t.UNBOUNDED if isinstance(end, Token) else read.term(end, depth))
        if not (of_decimals or isinstance(end, Token)) and (isinstance(ends[-1], Fixed) or _is_decimal_literal(end)):
            hint = "for decimals, the type is `decimal in LOW..HIGH`; in a condition, write `<=` twice"
            raise read.error(end, "a range holds only integers, and this end is not written as one", hint)
    return Struct(t.RANGE, tuple(ends))


def _is_decimal_literal(tree: Node) -> bool:
    return _is_decimal_literal(subtrees(tree)[-1]) if tree.data in ("prefixed", "group") else tree.data == "decimal"


class TypeReader:
    """Serves all the sources of a spec. A definition is read when it is first needed, so their order is free."""

    def __init__(self, known: Mapping[str, Type] | None = None) -> None:
        self.named: dict[str, Type] = dict(known or {})
        self.has_new_form = False
        self._definitions: dict[str, tuple[Reader, Node]] = {}
        self._reading: set[str] = set()

    def declare(self, read: Reader, tree: Node) -> None:
        name = word(tree, 1)
        if name in BUILT_IN or name in self._definitions:
            problem = "is built in" if name in BUILT_IN else "is defined twice"
            raise read.error(tree.children[1], f"the type `{name}` {problem}", "choose another name")
        self._definitions[name] = read, subtrees(tree)[0]

    def definition(self, name: str, depth: int = 0) -> Type:
        if name not in self.named:
            read, tree = self._definitions[name]
            if name in self._reading:
                raise read.error(tree, f"the type `{name}` contains itself", "write `any` where it would recur")
            self._reading.add(name)
            try:
                self.named[name] = types.called(name, self.type(read, tree, depth))
            finally:
                self._reading.discard(name)
        return self.named[name]

    def type(self, read: Reader, tree: Node, depth: int = 0) -> Type:
        depth, parts = read.deeper(tree, depth), subtrees(tree)
        if tree.data in ("extent", "list"):
            return types.of(read.term(tree, depth))
        if tree.data == "call" and not parts and word(tree) in _RELEASED:
            return BUILT_IN[word(tree)]
        self.has_new_form = True
        match tree.data:
            case "record":
                return self._record(read, parts, depth)
            case "container":
                return self._container(read, tree, depth)
            case "nullable":
                return types.nullable(self.type(read, parts[0], depth))
            case "group" if parts[0].data == "disjunction" and read.term(subtrees(parts[0])[-1]) is t.NULL:
                *kinds, _ = subtrees(parts[0])
                return types.nullable(self.type(read, kinds[0] if len(kinds) == 1 else parts[0], depth))
            case "half_line":
                return types.of(read_range(read, tree, depth))
            case "bounded" if word(tree) == "decimal" and parts[0].data in ("extent", "half_line"):
                return types.of(Struct(t.DECIMALS_IN, (read_range(read, parts[0], depth, of_decimals=True),)))
            case "call" if not parts and word(tree) in BUILT_IN:
                return BUILT_IN[word(tree)]
            case "call" if not parts and word(tree) in self._definitions.keys() | self.named.keys():
                return self.definition(word(tree), depth)
        raise self._no_type(read, tree, depth)

    def _no_type(self, read: Reader, tree: Node, depth: int) -> DylogError:
        if tree.data in ("bounded", "disjunction", "typed"):
            return read.error(tree, "this is not a type", _TYPES)
        term = read.term(tree, depth)
        hint = suggest(term.name, [*BUILT_IN, *self._definitions]) if isinstance(term, Struct) else None
        return read.error(tree, f"{shown(term)} is not a type", f"{hint} T{_TYPES[1:]}" if hint else _TYPES)

    def _container(self, read: Reader, tree: Node, depth: int) -> Type:
        functor = {"list": t.LIST_OF, "map": t.MAP_OF}.get(word(tree))
        if functor is None:
            raise read.error(tree.children[0], f"{code(word(tree))} is neither `list` nor `map`")
        return types.of(Struct(functor, (self.type(read, subtrees(tree)[0], depth).term,)))

    def _record(self, read: Reader, entries: list[Node], depth: int) -> Type:
        fields: dict[str, Type] = {}
        for entry in entries:
            key = entry.children[0]
            assert isinstance(key, Token)
            if (name := read.field_name(key)) in fields:
                raise read.error(key, f"the field {code(name)} stands twice")
            kind = self.type(read, subtrees(entry)[0], depth)
            fields[name] = types.nullable(kind) if word(entry, 1) == "?" else kind
        return types.record(fields)
