"""Says of each word in a parse tree which symbol it stands for, and whether it defines it there."""

from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from typing import Literal, NamedTuple

from lark import Token

from planner.editor.statements import statements
from planner.language.syntax.parser import Node, extent, subtrees
from planner.model.ast.agent_rules import RAISED

Kind = Literal["name", "type", "input", "query", "field", "variable"]
BUILT_IN = frozenset(
    {
        *("self", "true", "false", "null", "done", "learns", "came_from", "topic", "after", "rest", "now"),
        *("int", "bool", "text", "decimal", "time", "any", "list", "map", "count", "sum", "any_calls"),
        *("past", "present", "goal", "synonym", "symmetric", "justify", *[name for name, _ in RAISED]),
        *("unordered", "lossy", "duplicating", "selective", "bounded"),
    }
)


class Symbol(NamedTuple):
    kind: Kind
    name: str
    arity: int = 0
    scope: int | None = None  # of a variable: the offset of its statement or property


class Rank(IntEnum):
    """A symbol's definitions are its occurrences of the lowest rank."""

    DECLARATION = 0
    CLAUSE = 1
    LAW = 2
    WRITE = 3
    USE = 4


class Occurrence(NamedTuple):
    """The offsets are those of the bare name, without a `$` or a dot."""

    symbol: Symbol
    start: int
    end: int
    rank: Rank


_HEADS = {
    **dict.fromkeys(("message", "agent"), Rank.DECLARATION),
    **dict.fromkeys(("clause", "rule", "backward", "abducible"), Rank.CLAUSE),
    **dict.fromkeys(("local", "possible", "causes", "may_cause", "senses", "one", "comes_from"), Rank.LAW),
    **dict.fromkeys(("initially", "secret", "assumable"), Rank.WRITE),
}
_MANY_HEADS = ("agent", "local", "abducible")
_WRITERS = ("causes", "may_cause", "senses")
_NAMED: dict[str, tuple[Kind, Rank]] = {
    "input": ("input", Rank.DECLARATION),
    "type_definition": ("type", Rank.DECLARATION),
    "query": ("query", Rank.DECLARATION),
    "role_file": ("query", Rank.USE),
    "service": ("name", Rank.DECLARATION),
}
_BEFORE_A_TYPE = ("input", "type_definition", "typed")
_TYPE_PARTS = ("record", "entry", "nullable", "container", "group", "disjunction")


@lru_cache(maxsize=256)
def occurrences(text: str) -> list[Occurrence]:
    """In the order of the text. Statements that do not parse have none."""
    trees = [statement.tree for statement in statements(text) if statement.tree]
    return [found for tree in trees for found in _walk(tree, extent(tree)[0], Rank.USE, False)]


def _walk(tree: Node, scope: int, rank: Rank, is_type: bool) -> Iterator[Occurrence]:
    scope = extent(tree)[0] if tree.data == "property" else scope
    is_type = tree.data in _BEFORE_A_TYPE or (is_type and tree.data in (*_TYPE_PARTS, "call"))
    position = 0
    for child in tree.children:
        if not isinstance(child, Token):
            yield from _walk(child, scope, _rank_of(tree, child, position, rank), is_type and tree.data != "call")
            position += 1
        elif found := _occurrence(child, tree, scope, rank, is_type):
            yield found


def _rank_of(parent: Node, child: Node, position: int, rank: Rank) -> Rank:
    if parent.data in ("terms", "prefixed"):
        return rank
    if parent.data in _HEADS and (position == 0 or parent.data in _MANY_HEADS):
        return _HEADS[parent.data]
    if parent.data == "forward" and position == 1:
        return Rank.CLAUSE
    return Rank.WRITE if parent.data in _WRITERS and child.data != "proviso" else Rank.USE


def _occurrence(token: Token, parent: Node, scope: int, rank: Rank, is_type: bool) -> Occurrence | None:
    start, end = extent(token)
    if token.type == "INPUT_NAME":
        return Occurrence(Symbol("input", token[1:]), start + 1, end, Rank.USE)
    if token.type == "FIELD":
        return Occurrence(Symbol("field", token[1:].strip('"')), start + 1, end, Rank.USE)
    if parent.data == "entry" and token is parent.children[0]:
        return Occurrence(Symbol("field", token.strip('"')), start, end, Rank.DECLARATION if is_type else Rank.USE)
    if parent.data == "variable" and token != "_":
        return Occurrence(Symbol("variable", str(token), scope=scope), start, end, Rank.USE)
    if token.type == "NAME" and parent.data in _NAMED:
        kind, rank = _NAMED[parent.data]
        return Occurrence(Symbol(kind, str(token)), start, end, rank)
    if token.type == "NAME" and parent.data == "call":
        agent, at, _ = token.partition("@")
        symbol = Symbol("type" if is_type else "name", agent, len(subtrees(parent)))
        return Occurrence(symbol, start, start + len(agent) if at else end, rank)
    return None
