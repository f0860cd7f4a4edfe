"""Explicit-state search of a composition, with partial-order reduction by stubborn sets. Values stay symbolic.

The moves of different parties commute, and none disables another. So it is enough to let one party move, along with all
those whose next message would give it more to choose from, and theirs in turn. A state that an earlier one subsumes is
not expanded. No cycle may postpone a party all the way round (the ignoring problem), so such a party is expanded too.

A complete search has reached every terminal state, and every local state of every party.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, TypeVar

from planner.model.diagnostics import DylogError, Undecided
from planner.model.graphs import reachable, strongly_connected_components
from planner.model.logic.formulas import Guard, Value, all_of, any_of, both, negate
from planner.verifier.composition import properties
from planner.verifier.composition.product.dependencies import RestartSearch
from planner.verifier.composition.product.state import Channel, GlobalState
from planner.verifier.composition.product.transitions import Move, after
from planner.verifier.composition.replay import ProductReplay
from planner.verifier.composition.search.subsumption import Region, unread_fluents
from planner.verifier.composition.symbolic_product import SymbolicProduct

T = TypeVar("T")
MAX_STATES = 200_000
_ROUNDS = 2  # how often a loop may come round with more unknown values than before
_COMPARED = 4  # of the regions with one shape, how many the solver is asked about, beside those on the way here


class Edge(NamedTuple):
    """`guard` says for which of a state's values the search has made the move. `holes` are those of the successor."""

    move: Move
    guard: Guard
    to: Node
    holes: list[Value]


@dataclass(eq=False)
class Node:
    """`postponed` holds the parties that may have a move here, and were left out of the stubborn set."""

    state: GlobalState
    region: Region
    parent: Node | None = None
    move: Move | None = None
    edges: list[Edge] = field(default_factory=list)
    postponed: set[int] = field(default_factory=set)

    def ancestors(self) -> Iterator[Node]:
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def history(self, *more: Move) -> list[tuple[Move, Guard]]:
        return [(move, True) for move in [*[node.move for node in self.ancestors() if node.move][::-1], *more]]


class StubbornSetSearch:
    def __init__(self, product: SymbolicProduct) -> None:
        self.product, self.network = product, product.network
        self.ignored_fluents = unread_fluents(product.roles)
        state, faults = self.network.start()
        self.nodes = [Node(state, Region(state, [product.domain], self.ignored_fluents))]
        product.check_hits(properties.at_start(state, faults), [product.domain], list)
        self.loops: list[tuple[Node, Move, Node]] = []  # edges back to a state on the way
        self._compared = 0
        self._known: dict[Hashable, list[Node]] = {self.nodes[0].region.shape: self.nodes[:]}
        self._todo: deque[tuple[Node, int | None]] = deque([(self.nodes[0], None)])

    def run(self, most: int = MAX_STATES) -> bool:
        """Whether the search is complete. If it is not, it has seen `most` states."""
        self._compared = _COMPARED if self.loops or most >= MAX_STATES else 0  # a first look does without
        while self._todo or self._resume_postponed():
            self.product.budget.check()
            if len(self.nodes) > most:
                return False
            self._expand(*self._todo[0])
            self._todo.popleft()
        return True

    def _resume_postponed(self) -> bool:
        for who in range(len(self.network.names)):
            while cycle := self.cycle(partial(_postpones, who)):
                cycle[0].postponed.remove(who)
                self._todo.append((cycle[0], who))
        return bool(self._todo)

    def cycle(self, through: Callable[[Node], bool] = bool) -> list[Node]:
        """Some cycle through such nodes alone, if there is one."""
        try:
            TopologicalSorter({n: [edge.to for edge in n.edges] for n in self.nodes if through(n)}).prepare()
        except CycleError as error:
            return list(error.args[1])
        return []

    def most_sent(self) -> dict[Channel, float]:
        """For each channel of a complete search, a bound on the messages of one run. In a cycle there is none."""
        ahead: dict[Node, dict[Channel, float]] = {}
        for component in strongly_connected_components(self.nodes[:1], lambda node: [edge.to for edge in node.edges]):
            most: dict[Channel, float] = {}
            for edge in [edge for node in component for edge in node.edges]:
                counts = dict(ahead.get(edge.to, {}))
                if edge.move.kind == "send" and edge.move.peer is not None:
                    channel = edge.move.party, edge.move.peer
                    counts[channel] = counts.get(channel, 0) + 1 if edge.to in ahead else math.inf
                most |= {channel: count for channel, count in counts.items() if count > most.get(channel, 0)}
            ahead |= dict.fromkeys(component, most)
        return ahead[self.nodes[0]]

    def _expand(self, node: Node, first: int | None) -> None:
        """Where the values leave one stubborn set with no move, the next takes over."""
        moves = self._confirming_errors(
            node, lambda: [self.network.moves(node.state, w) for w in range(len(node.state.parties))]
        )
        given, taken = list(node.region.given), set[int]()
        self.product.check_hits(properties.faults_of(node.state.parties), given, node.history)
        for group in self._stubborn_sets(node.state, moves, first):
            fresh = [move for who in sorted(group - taken) for move in moves[who]]
            if first is None and not taken:
                node.postponed = {who for who, own in enumerate(moves) if own and who not in group}
            taken |= group
            for move in fresh:
                self._take(node, move, given)
            given.append(negate(any_of([move.guard for move in fresh])))
            if first is not None or not self.product.can(*given):
                return
        self.product.check_hits(properties.at_rest(node.state), given, node.history)

    def _stubborn_sets(self, state: GlobalState, moves: list[list[Move]], first: int | None) -> list[set[int]]:
        """The smallest first. Among equals, a party that is behind with its reading, which keeps the queues short."""
        awaited = [self.product.topology.awaits(state, who) for who in range(len(moves))]
        backlog = [0] * len(moves)
        for (sender, receiver), queue in state.queues.items():
            backlog[receiver] += len(queue)
            backlog[sender] -= len(queue)
        found = []
        for seed in [who for who, own in enumerate(moves) if own] if first is None else [first]:
            group = reachable([seed], awaited.__getitem__)
            able_to_move = sum(bool(moves[who]) for who in group)
            found.append((able_to_move, -backlog[seed], seed, set(group)))
        return [group for _, _, _, group in sorted(found)]

    def _take(self, node: Node, move: Move, known: list[Guard]) -> None:
        guard = both(move.guard, move.domain)
        if guard is not True and not self.product.can(*known, guard):
            return
        given = [part for part in (*known, guard) if part is not True]
        outcome = self._confirming_errors(node, lambda: self.product.follow(node.state, move), move)
        self.product.check_hits(properties.on_move(node.state, move, outcome), given, lambda: node.history(move))
        state = after(node.state, move, outcome)
        region = Region(state, given, self.ignored_fluents)
        reached = self._arrive(Node(state, region, node, move))
        earlier_sets_are_stuck = known[len(node.region.given) :]
        node.edges.append(Edge(move, all_of([*earlier_sets_are_stuck, move.guard]), reached, region.holes))

    def _arrive(self, node: Node) -> Node:
        assert node.parent and node.move
        alike = self._known.setdefault(node.region.shape, [])
        way = set(node.ancestors()) if alike else set()
        old = next((old for old in alike if old.region.syntactically_covers(node.region, self.product)), None)
        worth_asking = (old for n, old in enumerate(alike) if n < self._compared or old in way)
        old = old or next((old for old in worth_asking if old.region.covers(node.region, self.product)), None)
        if old in way:
            self.loops.append((node.parent, node.move, old))
        if not old:
            self._restart_if_growing(node)
            alike.append(node)
            self.nodes.append(node)
            self._todo.append((node, None))
            self.product.budget.count("worlds")
        return old or node

    def _restart_if_growing(self, node: Node) -> None:
        findings, region = self.product.findings, node.region
        if region.holes and not findings.enumerates_values:
            rounds = {len(old.region.holes) for old in node.ancestors() if old.region.control == region.control}
            if len(rounds) > _ROUNDS:
                findings.enumerates_values = True
                raise RestartSearch

    def _confirming_errors(self, node: Node, work: Callable[[], T], *more: Move) -> T:
        """An error that comes with unknown values may be in a case that no run has. With real ones it is raised."""
        try:
            return work()
        except DylogError as error:
            guards = [*node.region.given, *[both(move.guard, move.domain) for move in more]]
            ground_trace = self.product.ground_trace(node.history(*more), *guards)
            replayer = ProductReplay(self.product.roles, ground_trace.inputs)
            for run in replayer.runs(ground_trace.moves):
                replayer.can_move(run.state)
            raise Undecided(f"some values may lead to this: {error}") from None


def _postpones(who: int, node: Node) -> bool:
    return who in node.postponed
