"""What the loader tells the importer of services: the `use … as` statements, and what the spec says beside them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from lark import Token

from planner.language.syntax.expressions import TreeReader
from planner.language.syntax.parser import Node, subtrees, word
from planner.model.diagnostics import Diagnostic, DylogError, Source, Span
from planner.model.logic.terms import Key

_WORDS = ("NAME", "VARIABLE", "INPUT_NAME", "STRING", "FIELD")
_WITH_PROGRAMS = ("clause", "query", "reaction")


class ServiceUse(NamedTuple):
    """`use "file" as name.`"""

    file: str
    name: str
    span: Span


@dataclass(eq=False, repr=False)
class Mentions:
    """Only what a spec mentions is imported. A word is a name, a variable, an input, a field or a text."""

    uses: list[ServiceUse] = field(default_factory=list)
    words: set[str] = field(default_factory=set)
    calls: set[Key] = field(default_factory=set)
    defined: set[Key] = field(default_factory=set)  # what a statement of the spec's own is about
    steps: list[tuple[Key, set[str]]] = field(default_factory=list)  # of programs, each with the words in it

    def add(self, read: TreeReader, statement: Node) -> None:
        if statement.data == "service":
            self.uses.append(_use(read, statement))
        self.words |= _words(read, statement)
        self.calls |= {_key(tree) for tree in statement.iter_subtrees() if tree.data == "call"}
        self.defined |= {
            _key(tree) for tree in subtrees(statement)[:1] if tree.data == "call" and statement.data != "query"
        }
        todo = [statement] if statement.data in _WITH_PROGRAMS else []
        while todo:
            if (tree := todo.pop()).data == "call":
                self.steps.append((_key(tree), _words(read, tree) - {word(tree)}))
            elif tree.data != "property":
                todo += subtrees(tree)


Importer: TypeAlias = Callable[[Mentions], Source]
"""Gives the one text that stands for all the services of a spec."""


def no_importer(mentions: Mentions) -> Source:
    hint = "make a plan of this spec, and carry it out with `dylog run`"
    raise DylogError(Diagnostic("a service cannot be used here", mentions.uses[0].span, hint))


def _use(read: TreeReader, tree: Node) -> ServiceUse:
    _, file, _, name, _ = tree.children
    assert isinstance(file, Token)
    if name in ("self", read.agent.name):
        raise read.error(name, f"`{name}` is this agent itself", "give the service a name of its own")
    return ServiceUse(read.text(file), str(name), read.span(tree))


def _key(call: Node) -> Key:
    return word(call), len(subtrees(call))


def _words(read: TreeReader, tree: Node) -> set[str]:
    tokens: Iterable[Token] = (x for part in tree.iter_subtrees() for x in part.children if isinstance(x, Token))
    return {
        read.field_name(token).removeprefix("$" * (token.type == "INPUT_NAME"))
        for token in tokens
        if token.type in _WORDS
    }
