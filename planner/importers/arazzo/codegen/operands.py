"""Lowers the IR expressions inside one procedure clause to terms of the language.

A term is an input, a parameter of the clause, a part of the reply just received, or the outcome of a local computation,
which is given every value that it reads. So the spec's origins cover all that a request can hold.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from urllib.parse import unquote

from planner.importers.arazzo import limits
from planner.importers.arazzo.codegen.conditions import integer
from planner.importers.arazzo.codegen.context import LoweringContext
from planner.importers.arazzo.codegen.symbol_table import UNSET, NameAllocator, variable
from planner.importers.arazzo.frontend.body_types import as_integer
from planner.importers.arazzo.frontend.cfg import RETRIES, Block, CallSite
from planner.importers.arazzo.ir import expr as v
from planner.importers.arazzo.ir.binding import Computation, Formula, choice, to_term
from planner.importers.arazzo.ir.evaluate import OTHER, REQUIRED, VARYING, evaluate
from planner.importers.arazzo.ir.expr import NOTHING, REPLY, Expr
from planner.importers.arazzo.ir.input_leaves import Leaf
from planner.importers.openapi.pointers import ABSENT
from planner.model.diagnostics import Span
from planner.model.logic.terms import quote, show

_VERBS = {"key": "make"} | dict.fromkeys(v.TYPED, "decide")
_DEEPEST_PARAMETER = 12  # a loop that feeds a cell a function of itself would ask for ever deeper ones


class Line(NamedTuple):
    """The last three fields become its `Gloss`."""

    text: str
    span: Span | None = None
    written: tuple[str | Span, ...] = ()
    places: Mapping[int | str, Span] = {}
    is_bookkeeping: bool = False


class ResponseValue(NamedTuple):
    site: CallSite
    value: Expr


class Operand(NamedTuple):
    """`dependencies` has what the term is made of: leaves, received values and parameters, each with its block."""

    text: str
    dependencies: frozenset[Hashable] = frozenset()


@dataclass(frozen=True)
class ClauseScope:
    """A place in a clause. `cells` has what the clause has written so far, and `reply` gathers what is read of one."""

    lowering: LoweringContext
    block: Block
    names: NameAllocator
    cells: dict[str, Expr] = field(default_factory=dict)
    site: CallSite | None = None
    reply: dict[Expr, None] = field(default_factory=dict)
    computed: dict[Expr, Operand] = field(default_factory=dict)

    def assigned(self, cells: dict[str, Expr]) -> ClauseScope:
        return replace(self, cells=self.cells | {name: self.resolve(value) for name, value in cells.items()})

    def branched(self) -> ClauseScope:
        return replace(self, computed=dict(self.computed))

    def after_reply(self, site: CallSite) -> ClauseScope:
        return replace(self.branched(), cells=self.cells | {v.RESPONSE: v.cell(REPLY)}, site=site, reply={})

    def resolve(self, expr: Expr) -> Expr:
        """In terms of the inputs, the reply, and the cells as they were when the clause began."""
        written = self.lowering.maybe_assigned[self.block]
        return v.substitute(expr, lambda name: self.cells.get(name, None if name in written else NOTHING))

    def variable(self, expr: Expr) -> str:
        return self.names.allocate(expr, variable(unquote(_label(expr))))

    def operand(self, expr: Expr, steps: list[Line], span: Span) -> Operand:
        """Of a resolved value. A computation that it needs is added to `steps`."""
        if not expr.has(*VARYING):
            constant = to_term(expr, evaluate(expr, lambda _: ABSENT))
            # A trace prints the spec's constants, but not a text that a computation gives.
            if expr.op in v.TYPED or not self.lowering.cfg.workflow.catalog.findings.holds_secret(str(constant)):
                return Operand(show(constant))
        if expr.op == "input" and (leaf := self.lowering.leaf_at(expr.data)):
            return self.leaf(leaf)
        cells = None if expr.has("opaque", "key", "server") else expr.cells()
        if cells == {REPLY} and not expr.has("input"):
            assert self.site
            expr = as_integer(expr, expr.data[1:], self.site.operation) if expr.op == "cell" else expr
            self.reply[expr] = None
            return Operand(self.variable(expr), frozenset([ResponseValue(self.site, expr)]))
        if expr.op == "cell" or self._is_parameter(expr, cells):
            self.lowering.parameters[self.block][expr] = None
            return Operand(self.variable(expr), frozenset([(self.block, expr)]))
        if expr not in self.computed:
            self.computed[expr] = self._compute(expr, steps, span)
        return self.computed[expr]

    def _is_parameter(self, expr: Expr, cells: set[str] | None) -> bool:
        """A test is made once, where its subject arises, so that two steps which ask it get the same answer."""
        if expr.op not in v.TYPED or cells is None or REPLY in cells or expr.depth > _DEEPEST_PARAMETER:
            return False
        if cells:
            return len(cells) == 1 and not expr.has("input")
        return self.block is not self.lowering.start

    def argument(self, parameter: Expr, steps: list[Line], span: Span) -> Operand:
        """What a call gives for a parameter of another clause."""
        expr = self.resolve(parameter)
        if parameter.op == "cell" and parameter.data[0].startswith(RETRIES):
            counted = self.native(expr)
            return Operand(counted[0] if counted else "0")
        if expr == NOTHING:
            # Unlike a constant, an input has the form of the values that come by other ways, so the ways can be joined.
            self.lowering.uses_unset = True
            return Operand(f"${UNSET}")
        return self.operand(expr, steps, span)

    def leaf(self, leaf: Leaf) -> Operand:
        return Operand(f"${self.lowering.symbols.input(leaf)}", frozenset([leaf]))

    def native(self, expr: Expr) -> tuple[str, str] | None:
        if v.is_constant(expr):
            return (found, "int") if (found := integer(v.value_of(expr))) else None
        if expr.op == "increment" and (count := self.native(expr.parts[0])):
            return f"{count[0]} + 1", "int"
        if expr.op == "cell" and expr.data[0].startswith(RETRIES):
            self.lowering.parameters[self.block][expr] = None
            return self.variable(expr), "int"
        if expr.op == "integer" and (expr.parts[0].op == "cell" or expr.parts[0] == NOTHING):
            return self.operand(expr, [], self.block.span).text, "int or null"
        leaf = self.lowering.leaf_at(expr.data) if expr.op == "input" else None
        return (self.leaf(leaf).text, leaf.type) if leaf and leaf.type != "text" else None

    def formula(self, expr: Expr, steps: list[Line], span: Span) -> tuple[Formula, list[Operand]]:
        """An expression that is worked out outside the spec, and the values that it is given."""
        given: dict[Leaf | tuple[str, ...], Operand] = {}
        for read in expr.reads():
            if read.op == "input":
                given |= {leaf: self.leaf(leaf) for leaf in self.lowering.overlapping(read.data)}
            else:
                given[read.data] = self.operand(read, steps, span)
        for reason in dict.fromkeys([part.data[0] for part in expr.inside() if part.op == "opaque"]):
            steps.append(Line(f"unsure({quote(reason)});", span))
            self.lowering.obstacles[reason] = None
        arguments: list[Leaf | list[str]] = [key if isinstance(key, Leaf) else list(key) for key in given]
        return Formula(arguments, expr.to_json()), list(given.values())

    def _compute(self, expr: Expr, steps: list[Line], span: Span) -> Operand:
        formula, given = self.formula(expr, steps, span)
        lowering, result = self.lowering, self.variable(expr)
        verb = _VERBS.get(expr.op, "compute")
        # Workflows may split one input into different leaves.
        name = lowering.symbols.call((expr, repr(formula.arguments)), f"{verb}_{_label(expr)}")
        lowering.computations[name] = Computation(name, formula), type_of(expr)
        arguments = ", ".join([*[operand.text for operand in given], result])
        steps.append(Line(f"{name}({arguments});", span, is_bookkeeping=expr.op in _VERBS))
        dependencies = frozenset().union(*[operand.dependencies for operand in given])
        if expr.op in v.TYPED:
            lowering.computed_test_operands |= dependencies
        return Operand(result, dependencies)


def type_of(expr: Expr) -> str:
    if expr.op == "which":
        return f"[{', '.join([show(choice(literal)) for literal in (*expr.data, OTHER)])}]"
    if expr.op == "integer":
        return integers(*expr.data[:2]) + " or null" * (REQUIRED not in expr.data)
    return {"status": "0..599", "test": "bool", "pause": f"0..{limits.PAUSE_SECONDS}"}.get(expr.op, "text")


def integers(low: str, high: str) -> str:
    return "int" if low == high == "*" else f"{low}..{high}"


def _label(expr: Expr) -> str:
    if expr.op in ("status", "pause", "key"):
        return {"status": "status", "pause": "seconds", "key": "key"}[expr.op]
    path = next((read.data for read in expr.reads() if read.data), ("value",))
    if path[0].startswith(RETRIES):
        return "retries"
    name = next((key for key in reversed(path) if not key.isdigit()), "item").split(" ")[-1]
    return f"{name}_passes" if expr.op == "test" else name
