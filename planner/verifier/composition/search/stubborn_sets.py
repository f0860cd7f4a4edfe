"""Explicit-state search of a composition, with partial-order reduction by stubborn sets. Values stay symbolic.

The moves of different parties commute, and none disables another. So it is enough to let one party move, along with all
those who could give it more to choose from, by a message or by making room, and theirs in turn. If one of these moves
is visible to a property of several roles, every party that such a property reads joins them. A state that an earlier
one subsumes is not expanded. From every state, some path must lead to one where a party is not postponed (the ignoring
problem), so where there is none that party is expanded too.

A complete search has reached every terminal state, every sequence of one party's steps, and every valuation of what the
properties read.
"""

from __future__ import annotations

import math
import random
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from planner.model.diagnostics import DylogError, Undecided
from planner.model.graphs import has_cycle, reachable, strongly_connected_components
from planner.model.logic.formulas import Guard, Value, all_of, any_of, both, negate, unless
from planner.model.semantics.unification import EvaluationError
from planner.verifier.composition import properties
from planner.verifier.composition.product.dependencies import RestartSearch
from planner.verifier.composition.product.state import Channel, GlobalState
from planner.verifier.composition.product.transitions import Move, Outcome, after, need_not_come
from planner.verifier.composition.search.subsumption import Region, unread_fluents
from planner.verifier.composition.symbolic_product import SymbolicProduct

T = TypeVar("T")
MAX_STATES = 200_000
_ROUNDS = 2  # how often a loop may come round with more unknown values than before
_COMPARED = 4  # of the regions with one shape, how many the solver is asked about, beside those on the way here
_DIVES, _DIVING = 4, 1500  # how many dives there are at most, and how much work they may take together
_LOOPS_KEPT = 20
_LONG = 3  # so many messages in a channel that it is worth looking for a loop that fills it
_VERY_LONG = 8
_SOLVER_WORK = 3  # a question to the solver costs about as much as so many states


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
    is_expanded: bool = False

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
        product.check_hits(properties.at_start(product.monitor, state, faults), [product.domain], list)
        self.loops: list[tuple[Node, Move, Node]] = []  # edges back to a state on the way
        self._filling: list[tuple[Node, Node]] = []  # a state, and an earlier one that has only fewer messages
        self.is_complete = False
        self._longest: tuple[int, Node] = 0, self.nodes[0]  # the longest queue, and the last state that has one so long
        self._size = 0  # of all the states
        self._compared = 0
        self._known: dict[Hashable, list[Node]] = {self.nodes[0].region.shape: self.nodes[:]}
        self._todo: deque[tuple[Node, int | None]] = deque([(self.nodes[0], None)])

    @property
    def work(self) -> float:
        """A measure of the time so far that is the same on every machine."""
        return self._size + _SOLVER_WORK * self.product.budget.stats.get("questions to z3", 0)

    def run(self, most: int = MAX_STATES, until: Callable[[], bool] = bool) -> bool:
        """Whether the search is complete. If it is not, it has seen `most` states, or `until` holds."""
        self._compared = _COMPARED if self.loops or most >= MAX_STATES else 0  # a first look does without
        while not self.is_complete and (self._todo or self._resume_postponed()):
            self.product.budget.check()
            node, first = self._todo[0]
            if first is not None or not node.is_expanded:
                if len(self.nodes) > most or until():
                    return False
                self._expand(node, first)
            self._todo.popleft()
        self.is_complete = True
        return True

    def run_for(self, work: int, until: Callable[[], bool] = bool) -> bool:
        last = self.work + work
        return self.run(until=lambda: self.work > last or until())

    def dive(self) -> None:
        """Follows a few seeded random paths to their ends. Breadth first, the end of a long run is far off."""
        choose, last = random.Random(0).choice, self.work + _DIVING
        for _ in range(_DIVES):
            frontier = [node for node, _ in self._todo if not node.is_expanded]
            while frontier and self.work < last and not (self.product.findings.has_fault or self._filling):
                self.product.budget.check()
                self._expand(node := choose(frontier), None)
                frontier = [edge.to for edge in node.edges if not edge.to.is_expanded]

    def _resume_postponed(self) -> bool:
        surely_from: dict[Node, list[Node]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for edge in [edge for edge in node.edges if edge.guard is True]:
                surely_from[edge.to].append(node)
        for who in sorted(set[int]().union(*[node.postponed for node in self.nodes])):
            self._resume(who, surely_from)
        return bool(self._todo)

    def _resume(self, who: int, surely_from: dict[Node, list[Node]]) -> None:
        """Expands the party in each last cycle of the states from which not all values have a way to where it moves."""
        escaping = set(reachable([node for node in self.nodes if who not in node.postponed], surely_from.__getitem__))
        left = {n: [edge.to for edge in n.edges if edge.to not in escaping] for n in self.nodes if n not in escaping}
        for component in strongly_connected_components(left, left.__getitem__):
            is_cycle = len(component) > 1 or component[0] in left[component[0]]
            if is_cycle and escaping.isdisjoint(component):
                chosen = min(component, key=lambda node: _longest_queue(node.state, who))
                chosen.postponed.remove(who)
                self._todo.append((chosen, who))
                escaping.update(reachable([chosen], lambda node: [n for n in surely_from[node] if n not in escaping]))

    def has_cycle(self) -> bool:
        return has_cycle({node: [edge.to for edge in node.edges] for node in self.nodes})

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
        """Where the values leave one stubborn set with no move that has to come, the next takes over."""
        moves = self._confirming_errors(
            node, lambda: [self.network.moves(node.state, w) for w in range(len(node.state.parties))]
        )
        node.is_expanded = True
        given, taken = list(node.region.given), set[int]()
        self.product.check_hits(properties.faults_of(node.state.parties), given, node.history)
        for group in self._stubborn_sets(node.state, moves, first):
            fresh = [move for who in sorted(group - taken) for move in moves[who]]
            if first is None and not taken:
                node.postponed = {who for who, own in enumerate(moves) if own and who not in group}
            taken |= group
            for move in fresh:
                self._take(node, move, given)
            given.append(negate(any_of([unless(move.guard, need_not_come(node.state, move)) for move in fresh])))
            if first is not None or not self.product.can(*given):
                return
        self.product.check_hits(properties.at_rest(self.product.monitor, node.state), given, node.history)

    def _stubborn_sets(self, state: GlobalState, moves: list[list[Move]], first: int | None) -> list[set[int]]:
        """First those that keep the queues short, then the smallest, then a party that is behind with its reading."""
        awaited = [list(self.product.topology.awaits(state, who)) for who in range(len(moves))]
        backlog, piles = [0] * len(moves), [0] * len(moves)
        for (sender, receiver), queue in state.queues.items():
            backlog[receiver] += len(queue)
            backlog[sender] -= len(queue)
            if any(move.kind == "send" and move.peer == receiver for move in moves[sender]):
                piles[sender] = max(piles[sender], len(queue))
        watched = self.product.monitor.watched
        for who in watched:
            awaited[who] += watched if any(self._is_visible(state, move) for move in moves[who]) else ()
        found = []
        for seed in [who for who, own in enumerate(moves) if own] if first is None else [first]:
            group = reachable([seed], awaited.__getitem__)
            able_to_move = sum(bool(moves[who]) for who in group)
            found.append((max([piles[who] for who in group]), able_to_move, -backlog[seed], seed, set(group)))
        return [group for *_, group in sorted(found)]

    def _is_visible(self, state: GlobalState, move: Move) -> bool:
        with suppress(DylogError, EvaluationError, Undecided):  # it may be a move that no values have
            return self.product.monitor.is_visible(state, move, self.network.follow(state, move))
        return True

    def _take(self, node: Node, move: Move, known: list[Guard]) -> None:
        guard = both(move.guard, move.domain)
        if guard is not True and not self.product.can(*known, guard):
            return
        given = [part for part in (*known, guard) if part is not True]
        outcome = self._confirming_errors(node, lambda: self.product.follow(node.state, move), move)
        self.product.check_hits(
            properties.on_move(self.product.monitor, node.state, move, outcome), given, lambda: node.history(move)
        )
        if _adds_nothing(node.state, move, outcome):
            return
        state = after(node.state, move, outcome)
        region = Region(state, given, self.ignored_fluents)
        reached = self._arrive(Node(state, region, node, move))
        earlier_sets_are_stuck = known[len(node.region.given) :]
        node.edges.append(Edge(move, all_of([*earlier_sets_are_stuck, move.guard]), reached, region.holes))

    def _arrive(self, node: Node) -> Node:
        assert node.parent and node.move
        alike = self._known.setdefault(node.region.shape, [])
        way = set(node.ancestors()) if alike and (node.region.holes or len(self.loops) < _LOOPS_KEPT) else set()
        old = next((old for old in alike if old.region.syntactically_covers(node.region, self.product)), None)
        worth_asking = (old for n, old in enumerate(alike) if n < self._compared or old in way)
        old = old or next((old for old in worth_asking if old.region.covers(node.region, self.product)), None)
        if old in way:
            self.loops.append((node.parent, node.move, old))
        if not old:
            self._restart_if_growing(node)
            self._note_filling(node)
            self._size += 1 + sum(map(len, node.state.queues.values())) // _VERY_LONG
            alike.append(node)
            self.nodes.append(node)
            self._todo.append((node, None))
            self.product.budget.count("worlds")
        return old or node

    def _note_filling(self, node: Node) -> None:
        queues, channel = node.state.queues, _channel_filled(node)
        if channel and len(queues[channel]) >= self._longest[0]:
            self._longest = len(queues[channel]), node
        if len(self._filling) < _LOOPS_KEPT and channel and len(queues[channel]) >= _LONG:
            for old in node.ancestors():
                is_fuller = len(old.state.queues.get(channel, ())) < len(queues[channel])
                keeps_all = all(len(queue) <= len(queues.get(key, ())) for key, queue in old.state.queues.items())
                if old.region.parties == node.region.parties and is_fuller and keeps_all:
                    self._filling.append((node, old))
                    return

    @property
    def is_filling(self) -> bool:
        return bool(self._filling)

    @property
    def has_long_queue(self) -> bool:
        return self._longest[0] >= _VERY_LONG

    def fillings(self) -> Iterator[tuple[Node, Node, bool]]:
        """Loops that may fill a channel: their last and first states, and whether the parties are the same in both."""
        yield from [(node, old, True) for node, old in self._filling]
        last = self._longest[1]
        if self.has_long_queue and last in self.nodes[len(self.nodes) // 2 :]:  # or it has stopped growing
            channel = _channel_filled(last)
            for node in last.ancestors():
                if channel and _channel_filled(node) == channel and len(node.state.queues[channel]) == _VERY_LONG:
                    yield node, node, False
                    return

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
            replayer = self.product.replayer(ground_trace)
            for run in replayer.runs(ground_trace.moves):
                replayer.can_move(run.state)
            raise Undecided(f"some values may lead to this: {error}") from None


def _adds_nothing(state: GlobalState, move: Move, outcome: Outcome) -> bool:
    """Whether a channel that loses and repeats has this message already, so that to lose it leaves the same runs."""
    if move.peer is None or not outcome.enqueued:
        return False
    kind, queue = state.kind((move.party, move.peer)), state.queues.get((move.party, move.peer), ())
    alike = [queued._replace(is_copy=False) for queued, _ in (queue if kind.unordered else queue[-1:])]
    return kind.lossy and kind.duplicating and outcome.enqueued in alike


def _longest_queue(state: GlobalState, sender: int) -> int:
    return max([len(queue) for channel, queue in state.queues.items() if channel[0] == sender], default=0)


def _channel_filled(node: Node) -> Channel | None:
    """The channel with no bound to which the last move has added a message."""
    if not node.move or node.move.kind != "send" or node.move.peer is None or node.move.mishap:
        return None
    channel = node.move.party, node.move.peer
    return channel if channel in node.state.queues and node.state.kind(channel).bound is None else None
