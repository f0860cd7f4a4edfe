"""A conditional plan: a graph of nodes, with shared parts and loops. Nodes name each other by their index.

A plan's variables are its registers. Incoming messages, sensed outcomes, guards and `let` write them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from planner.model.ast.theory import DONE, Condition, Holds, Query, Theory
from planner.model.logic.terms import Struct, Term, Var, subterms


@dataclass(frozen=True)
class Arm:
    """Taken on an incoming message, an `after` or a sensed outcome that matches `pattern`; the first match wins.

    The variables in `binds` take new values. Any other variable stands for the value that it has.
    """

    pattern: Term
    binds: tuple[Var, ...]
    next: int


@dataclass(frozen=True)
class Act:
    """Sends a message or performs an action.

    Where the protocol offers equal values of different origin, `carries` says which is meant: one that derives
    from no input, secret or sender but those listed.
    """

    event: Struct
    next: int
    carries: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Sense:
    """Performs a sensing action. Its variables that some arm binds are filled by the outcome."""

    event: Struct
    arms: tuple[Arm, ...]
    carries: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Wait:
    """Waits for a message or an `after`."""

    arms: tuple[Arm, ...]


@dataclass(frozen=True)
class Case:
    """`guard.span.text` is how the guard reads. No guard means `else`.

    The registers in `binds` take their values from the guard's first solution; see `preference` for the order.
    """

    guard: Condition | None
    next: int
    binds: tuple[Var, ...] = ()


@dataclass(frozen=True)
class Branch:
    """Takes the first case whose guard holds. Guards read beliefs, inputs and registers."""

    cases: tuple[Case, ...]


@dataclass(frozen=True)
class Let:
    """Writes registers, all at once. A register in `tests` becomes `true` or `false`."""

    values: tuple[tuple[Var, Term], ...]
    tests: tuple[tuple[Var, Condition], ...]
    next: int


@dataclass(frozen=True)
class End:
    """Ends the conversation."""


Node: TypeAlias = Act | Sense | Wait | Branch | Let | End


@dataclass(frozen=True)
class PlanGraph:
    """Starts at node 0. A `linear` plan counts on particular replies, so it can be shown but not run."""

    nodes: tuple[Node, ...]
    linear: bool = False

    def terms(self) -> list[Term]:
        """All but those in its conditions."""
        events = [node.event for node in self.nodes if isinstance(node, Act | Sense)]
        patterns = [arm.pattern for node in self.nodes if isinstance(node, Wait | Sense) for arm in node.arms]
        return [*events, *patterns, *[term for node in self.nodes if isinstance(node, Let) for _, term in node.values]]

    def conditions(self) -> list[Condition]:
        """All that it may test. That includes each `done(…)` among its values, which a guard can take as a belief."""
        return list(self._conditions)

    @cached_property
    def _conditions(self) -> list[Condition]:
        guards = [case.guard for node in self.nodes if isinstance(node, Branch) for case in node.cases]
        tests = [test for node in self.nodes if isinstance(node, Let) for _, test in node.tests]
        written = [guard for guard in guards if guard] + tests
        held = [part for term in self.terms() for part in subterms(term) if isinstance(part, Struct)] if written else []
        return written + [Holds(part, written[0].span) for part in held if part.key == DONE]


@dataclass(frozen=True, eq=False)
class Plan:
    """A graph, with the query that it is meant for. Being one proves nothing: only the verifier does."""

    theory: Theory
    query: Query
    graph: PlanGraph


def successors(node: Node) -> list[int]:
    if isinstance(node, Wait | Sense):
        return [arm.next for arm in node.arms]
    if isinstance(node, Branch):
        return [case.next for case in node.cases]
    return [] if isinstance(node, End) else [node.next]
