"""How a plan names the unknowns inside a record: by a path from the input or the register that holds the whole.

A received record is held in the register of its tail's symbol, since that is the one unknown that every record has.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from planner.model.diagnostics import Undecided
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.formulas import Symbol
from planner.model.logic.terms import Struct, Term, Unknown
from planner.symbolic.cfa.graph import Graph

_TAIL = "\0"  # in a path: it leads to the tail itself
_Path = tuple[Symbol | str, tuple[str, ...]]


def symbol_of(value: Term) -> Symbol | None:
    """The symbol that a value is, or that names it if it is an unknown record."""
    value = t.peel(value)
    while records.is_maybe(value) or (t.is_record(value) and records.is_maybe(value.args[-1] if value.args else 0)):
        assert isinstance(value, Struct)
        if t.is_record(value) and records.tail_of(value) is None:
            return None
        value = t.peel(value.args[-1])
    return value.value.terms[0][0] if isinstance(value, Unknown) and len(value.value.terms) == 1 else None


class FieldPaths:
    """`flags` are the symbols that say whether the value at their path is there."""

    def __init__(self, graph: Graph) -> None:
        self._paths: dict[Symbol, _Path] = {}
        self.flags: set[Symbol] = set()
        for name, value in graph.values.inputs.items():
            self._enter(value, (name, ()))
        for edge in graph.edges if graph.machine.theory.has_json else ():
            if edge.choice:
                self._find(edge.choice.value)

    def __contains__(self, symbol: Symbol) -> bool:
        """Whether it needs no register of its own."""
        return symbol in self._paths and self._paths[symbol][0] is not symbol

    def term(self, symbol: Symbol, register: Callable[[Symbol], Term]) -> Term:
        root, names = self._paths.get(symbol, (symbol, ()))
        if _TAIL in names:
            raise Undecided("a plan would have to test whether a record has further fields")
        start = Struct(t.INPUT, (root,)) if isinstance(root, str) else register(root)
        return reduce(lambda whole, name: Struct(t.FIELD, (whole, name)), names, start)

    def _find(self, value: Term) -> None:
        if t.is_record(value) and (root := symbol_of(value)):
            self._enter(value, (root, ()))
        elif isinstance(value, Struct):
            for arg in value.args:
                self._find(arg)

    def _enter(self, value: Term, path: _Path) -> None:
        while records.is_maybe(value):
            if flag := symbol_of(value.args[0]):
                self._paths.setdefault(flag, path)
                self.flags.add(flag)
            value = value.args[1]
        if symbol := symbol_of(value):
            self._paths.setdefault(symbol, path)
        for name, part in records.fields_of(value).items() if t.is_record(value) else ():
            self._enter(part, (path[0], (*path[1], name)))
        if t.is_record(value) and records.is_maybe(tail := records.tail_of(value) or t.NULL):
            self._enter(tail, (path[0], (*path[1], _TAIL)))
