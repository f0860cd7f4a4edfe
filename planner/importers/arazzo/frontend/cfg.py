"""A workflow's control-flow graph (CFG): blocks, each a tree of statements whose leaves jump or end the workflow.

Nested workflows are inlined. State is held in named cells, which `Assign` writes and expressions read.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from planner.importers.arazzo.document.catalog import Service, Workflow
from planner.importers.arazzo.frontend.requests import Request
from planner.importers.arazzo.ir.expr import NOTHING, RESPONSE, Expr
from planner.importers.arazzo.ir.predicates import Predicate
from planner.importers.openapi.description import Operation
from planner.importers.openapi.located_yaml import Node
from planner.model.diagnostics import Span
from planner.model.graphs import depth_first

RETRIES = "retries "
"""Starts the name of a cell that counts."""


@dataclass(eq=False)
class Block:
    """Becomes a procedure. `step` is set where a step begins."""

    name: str
    span: Span
    body: Statement | None = None
    step: Node | None = None


@dataclass(eq=False)
class Goto:
    """A jump that the workflow asks for has the place of its action or step, and words for it."""

    block: Block
    span: Span | None = None
    written: str = ""


@dataclass(eq=False)
class Assign:
    """Writes cells, all at once."""

    cells: dict[str, Expr]
    next: Statement


@dataclass(eq=False)
class Branch:
    test: Predicate
    then: Statement
    otherwise: Statement
    span: Span
    written: tuple[str | Span, ...] = ()  # the test in the workflow's own words, in pieces


@dataclass(eq=False)
class CallSite:
    """One step's call of one operation. `via` names the steps that lead to it through nested workflows."""

    workflow: Workflow
    step: Node
    via: tuple[str, ...]
    service: Service
    operation: Operation
    request: Request
    success: Expr  # reads the response alone
    statuses: frozenset[int | str]  # that can be a success
    has_later_criteria: bool  # the step has further criteria, which read more than the response
    outputs: dict[str, Expr]
    expressions: dict[Span, Expr]  # those in the step's outputs, criteria and actions, by their places

    @property
    def name(self) -> str:
        return self.step["stepId"].text


@dataclass(eq=False)
class Call:
    site: CallSite
    success: Statement
    failure: Statement
    timeout: Statement


@dataclass(eq=False)
class Pause:
    seconds: Expr
    next: Statement
    span: Span


@dataclass(eq=False)
class LocalAction:
    """A local action. `subject` is a step or, for `warn_opaque` and `unavailable`, a reason."""

    action: Literal["begin", "succeed", "unsure", "unavailable"]
    subject: str
    next: Statement
    span: Span
    sites: tuple[CallSite, ...] = ()  # the step's own


@dataclass(eq=False)
class Finish:
    outputs: Expr
    span: Span


@dataclass(eq=False)
class Stop:
    """The workflow fails at this step: by an `end` action if that is `explicit`, or because no action applies."""

    step: str
    explicit: bool
    span: Span


Statement: TypeAlias = Goto | Assign | Branch | Call | Pause | LocalAction | Finish | Stop


def statements(statement: Statement | None) -> Iterator[Statement]:
    """The statement and all that follow it in its block."""
    todo = [statement] if statement else []
    while todo:
        yield (statement := todo.pop())
        todo += reversed(_successors(statement))


def _successors(statement: Statement) -> list[Statement]:
    if isinstance(statement, Branch):
        return [statement.then, statement.otherwise]
    if isinstance(statement, Call):
        return [statement.success, statement.failure, statement.timeout]
    return [statement.next] if isinstance(statement, Assign | Pause | LocalAction) else []


def targets(block: Block) -> list[Block]:
    return [statement.block for statement in statements(block.body) if isinstance(statement, Goto)]


def postorder(start: Block) -> list[Block]:
    """The blocks that can be reached. Outside loops, each comes after all that it jumps to."""
    return depth_first([start], targets).postorder


def predecessors(blocks: list[Block]) -> dict[Block, list[Block]]:
    found: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for target in targets(block):
            found[target].append(block)
    return found


def maybe_assigned(blocks: list[Block]) -> dict[Block, frozenset[str]]:
    """The cells that may have a value where each block begins. `blocks` starts with the first."""
    found: dict[Block, frozenset[str]] = dict.fromkeys(blocks, frozenset())
    stale = set(blocks)

    def follow(statement: Statement | None, cells: frozenset[str]) -> None:
        if isinstance(statement, Goto) and not cells <= found[statement.block]:
            found[statement.block] |= cells
            stale.add(statement.block)
        elif isinstance(statement, Assign):
            emptied = {name for name, value in statement.cells.items() if value == NOTHING}
            follow(statement.next, cells.union(statement.cells) - emptied)
        elif statement:
            for following in _successors(statement):
                follow(following, cells | {RESPONSE} if isinstance(statement, Call) else cells)

    while stale:
        for block in blocks:
            if block in stale:
                stale.remove(block)
                follow(block.body, found[block])
    return found
