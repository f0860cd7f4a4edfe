"""The successor function of a composition for `StateGraph`, with partial-order reduction by stubborn sets.

The moves of different parties commute, and none disables another. So it is enough to let one party move, along with all
those who could give it more to choose from, by a message or by making room, and theirs in turn. If one of these moves
is visible to a property of several roles, every party that this property reads joins them. Values stay symbolic, and a
state that an earlier one subsumes is replaced by that one. From every state, some path must lead to one where a party
is not postponed (the ignoring problem), so where there is none that party is expanded too.

A complete search has reached every terminal state, every sequence of one party's steps, and every valuation of what one
property reads, unless that property has its run already. Each move is checked as it is made.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from planner.model.diagnostics import DylogError, Undecided
from planner.model.graphs import reachable, strongly_connected_components
from planner.model.logic.formulas import Guard, Value, all_of, any_of, both, negate
from planner.search.state_graph import Effort, Exhausted, StateGraph
from planner.verifier.composition import properties
from planner.verifier.composition.product.dependencies import RestartSearch
from planner.verifier.composition.product.state import Channel, GlobalState
from planner.verifier.composition.product.transitions import Move, Outcome, after, need_not_come
from planner.verifier.composition.search import list_loops
from planner.verifier.composition.search.local_transitions import LocalTransitions, Step, View
from planner.verifier.composition.search.subsumption import Region, control, unread_fluents
from planner.verifier.composition.symbolic_product import SymbolicProduct

MAX_STATES = 500_000
_ROUNDS = 2  # how often a loop may come round with more unknown values than before
_COMPARED = 4  # of the regions with one shape, how many the solver is asked about, beside those on the way here
_DIVING, _BETWEEN_DIVES = 1500, 15_000  # how much work some dives may take together, and how much lies between them
_MANY_DIVES = 50
_LOOPS_KEPT = 20
_LONG = 3  # so many messages in a channel that it is worth looking for a loop that fills it
_VERY_LONG = 8
_SOLVER_WORK = 3  # a question to the solver counts as so many states


class Edge(NamedTuple):
    """`guard` says for which of a state's values the search has made the move. `holes` are those of the successor."""

    move: Move
    guard: Guard
    holes: list[Value]
    picks: bool  # whether the move brings new symbols
    advance: list_loops.Advance


@dataclass(eq=False, slots=True)
class Node:
    """`picked` counts, for each party, the moves on the way here that brought new symbols.

    `postponed` holds the parties that may have a move here, and were left out of the stubborn set.
    """

    state: GlobalState
    region: Region
    picked: tuple[int, ...]
    depth: int = 0
    postponed: frozenset[int] = frozenset()


class Filling(NamedTuple):
    """A loop that may fill a channel. If it `repeats`, the parties are the same in its first state and its last."""

    channel: Channel
    first: Node
    last: Node
    repeats: bool


class StubbornSetSearch:
    """The moves that are `observed` are visible too, so the search keeps every order in which they can come."""

    def __init__(self, product: SymbolicProduct, observed: Callable[[Move], bool] | None = None) -> None:
        self.product, self.network = product, product.network
        self.ignored_fluents = unread_fluents(product.roles)
        state, faults = product.start()
        given = [] if product.domain is True else [product.domain]
        first = Node(state, Region(state, given, self.ignored_fluents), (0,) * len(state.parties))
        product.check_hits(properties.at_start(product.monitor, state, faults), given, list)
        self.graph = StateGraph(first, self._successors)
        self.loops: list[tuple[Node, Move, Node]] = []  # some edges back to a state on the way
        self.is_complete = False
        self._local = LocalTransitions(product, observed)
        self.widening = list_loops.Widening(product)
        self._effort = Effort(math.inf, product.budget.check)
        self._filling: list[Filling] = []
        self._longest = 0, (0, 0), first  # the longest queue, its channel, and the last state that has one so long
        self._compared = 0
        self._random, self._next_dives = random.Random(0), _BETWEEN_DIVES
        self._alike: dict[Hashable, list[Node]] = {first.region.shape: [first]}
        self._answers: dict[frozenset[Guard], bool] = {}

    def history(self, node: Node, *more: Move) -> list[tuple[Move, Guard]]:
        return [(move, True) for move in [*[edge.move for edge in self.graph.path_to(node)], *more]]

    def run(self, work: float = math.inf, until: Callable[[], bool] = bool, is_first_look: bool = False) -> bool:
        """Whether the search is complete. If it is not, it has done so much more work, or `until` holds."""

        def stops() -> bool:
            return len(graph.parents) > MAX_STATES or until()

        graph, self._effort.limit = self.graph, self._effort.spent + work
        self._compared = 0 if is_first_look and not self.loops else _COMPARED
        while not self.is_complete:
            graph.search(lambda _: stops() or self._effort.spent > self._next_dives)
            if graph.is_complete:
                self.is_complete = not self._resume_postponed()
            elif stops() or self._effort.spent > self._effort.limit:
                return False
            else:
                self.dive(_MANY_DIVES)
        return True

    def dive(self, times: int) -> None:
        """Follows some seeded random paths to their ends. Breadth first, the end of a long run is far off."""
        graph, effort, choose = self.graph, self._effort, self._random.choice
        last = effort.spent + _DIVING
        with suppress(Exhausted):
            for _ in range(times):
                frontier = graph.unexpanded() if effort.spent < last else []
                while frontier and effort.spent < last and not (self.product.findings.has_fault or self._filling):
                    graph.expand(node := choose(frontier))
                    frontier = [to for _, to in graph.edges[node] if to not in graph.edges]
        self._next_dives = effort.spent + _BETWEEN_DIVES

    def _resume_postponed(self) -> bool:
        """Whether some party has been put off all round a cycle, and has now been expanded there."""
        in_cycles = {node for node, _, _ in self.graph.cyclic_edges()}
        chosen = [
            (node, who)
            for who in sorted(frozenset[int]().union(*[node.postponed for node in in_cycles]))
            for node in self._ignoring(who)
        ]
        for node, who in chosen:
            self._effort.check()
            node.postponed -= {who}
            self.graph.expand(node, self._reduced(node, who))
        return bool(chosen)

    def _ignoring(self, who: int) -> Iterator[Node]:
        """A state of each last cycle of those from which not all values have a way to where the party moves.

        A state has such a way if an edge with no guard leads to one that has, or if all its edges do. For values that
        have no edge, every stubborn set was tried, so nobody is postponed. A move that need not come is no way.
        """
        graph, escaping = self.graph, set[Node]()
        ways = {
            node: [to for edge, to in edges if need_not_come(node.state, edge.move) is not True]
            for node, edges in graph.edges.items()
        }
        open_edges = {node: len(targets) for node, targets in ways.items()}

        def escape(nodes: list[Node]) -> None:
            escaping.update(nodes)
            for node in nodes:
                for edge, source in graph.into(node):
                    if need_not_come(source.state, edge.move) is True:
                        continue
                    open_edges[source] -= 1
                    if source not in escaping and (edge.guard is True or not open_edges[source]):
                        escaping.add(source)
                        nodes.append(source)

        escape([node for node, targets in ways.items() if who not in node.postponed or not targets])
        left = {n: [to for to in targets if to not in escaping] for n, targets in ways.items() if n not in escaping}
        for component in strongly_connected_components(left, left.__getitem__):
            is_cycle = len(component) > 1 or component[0] in left[component[0]]
            if is_cycle and escaping.isdisjoint(component):
                yield (chosen := min(component, key=lambda node: _longest_queue(node.state, who)))
                escape([chosen])

    def _successors(self, node: Node) -> Iterator[tuple[Edge, Node]]:
        self._effort.spend(1 + sum(map(len, node.state.queues.values())) // _VERY_LONG)
        return self._reduced(node, None)

    def _reduced(self, node: Node, first: int | None) -> Iterator[tuple[Edge, Node]]:
        """Where the values leave one stubborn set with no move that has to come, the next takes over."""
        product, state = self.product, node.state
        try:
            views = self._local.views(state, node.picked)
        except DylogError as error:
            raise self._confirmed(error, node) from None
        given, taken = node.region.given, frozenset[int]()
        if any(party.at.faults for party in state.parties):
            product.check_hits(properties.faults_of(state.parties), given, lambda: self.history(node))
        for group, postponed in self._stubborn_sets(state, views, first):
            if first is None and not taken:
                node.postponed = postponed
            fresh, taken = sorted(group - taken), taken | group
            for step in [step for who in fresh for step in views[who].steps]:
                if edge := self._take(node, step, given):
                    yield edge
            moves = any_of([views[who].has_to_move for who in fresh])
            if first is not None or moves is True or not self.can(*(given := [*given, negate(moves)])):
                return
        product.check_hits(properties.at_rest(product.monitor, state), given, lambda: self.history(node), self.can)

    def can(self, *guards: Guard) -> bool:
        """Each order of the same moves asks the same question."""
        if (key := frozenset(guards)) not in self._answers:
            self._effort.spent += _SOLVER_WORK
            self._answers[key] = self.product.can(*guards)
        return self._answers[key]

    def _stubborn_sets(self, state: GlobalState, views: list[View], first: int | None) -> Sequence[_StubbornSet]:
        backlog, piles = [0] * len(views), [0] * len(views)
        for (sender, receiver), queue in state.queues.items():
            backlog[receiver] += len(queue)
            backlog[sender] -= len(queue)
            if receiver in views[sender].receivers and len(queue) > piles[sender]:
                piles[sender] = len(queue)
        needs = self._local.needs(state, views)
        return _ranked(needs, tuple([bool(view.steps) for view in views]), tuple(piles), tuple(backlog), first)

    def _take(self, node: Node, step: Step, known: Sequence[Guard]) -> tuple[Edge, Node] | None:
        move, state, given = step.move, node.state, known
        if step.guard is not True and step.guard not in known:
            given = [*known, step.guard]
            if not self.can(*given):
                return None
        try:
            outcome = self._local.follow(state, step)
        except DylogError as error:
            raise self._confirmed(error, node, move) from None
        if hits := self._local.hits(state, step, outcome):
            self.product.check_hits(iter(hits), given, lambda: self.history(node, move), self.can)
        if outcome.enqueued and state.kinds and _adds_nothing(state, move, outcome):
            return None
        party = self.widening.settled(outcome.party, lambda guard: self.can(*given, guard))
        picks, picked, advance = step.picks, node.picked, list_loops.advance(state.parties[move.party], party)
        if advance and (widened := self.widening.widened(party, advance, picked[move.party])):
            state, picks = after(state, move, outcome._replace(party=widened[0])), True
            given = self.widening.remembered([*given, widened[1]], Region(state, (), self.ignored_fluents).holes)
        else:
            state = after(state, move, outcome if party is outcome.party else outcome._replace(party=party))
        if picks:
            picked = tuple([count + (who == move.party) for who, count in enumerate(picked)])
        region = Region(state, given, self.ignored_fluents)
        reached = self._covering(region, node, move) or self._add(
            Node(state, region, picked, node.depth + 1), node, move
        )
        earlier_sets_are_stuck = known[len(node.region.given) :]
        guard = all_of([*earlier_sets_are_stuck, move.guard]) if earlier_sets_are_stuck else move.guard
        if guard is not True and not self.can(*node.region.given, negate(guard)):
            guard = True
        return Edge(move, guard, region.holes, picks, advance), reached

    def _covering(self, region: Region, parent: Node, move: Move) -> Node | None:
        if not (alike := self._alike.get(region.shape)):
            return None
        old = next((old for old in alike if old.region.syntactically_covers(region, self.product)), None)
        if not old:
            way = set(self.graph.ancestors(parent)) if region.holes else set()
            asked = (each for n, each in enumerate(alike) if n < self._compared or each in way)
            old = next((each for each in asked if each.region.covers(region, self.product, self.can)), None)
        may_loop = old and old.depth <= parent.depth and len(self.loops) < _LOOPS_KEPT
        if old and may_loop and old in islice(self.graph.ancestors(parent), parent.depth - old.depth + 1):
            self.loops.append((parent, move, old))
        return old

    def _add(self, node: Node, parent: Node, move: Move) -> Node:
        if node.region.holes and not self.product.findings.enumerates_values and any(node.picked):
            self._restart_if_growing(node, parent)
        if move.kind == "send" and move.peer is not None and not move.mishap:
            self._note_filling(node, parent, (move.party, move.peer))
        self._alike.setdefault(node.region.shape, []).append(node)
        self.product.budget.count("worlds")
        return node

    def _note_filling(self, node: Node, parent: Node, channel: Channel) -> None:
        queues = node.state.queues
        if channel not in queues or node.state.kind(channel).bound is not None:
            return
        if (length := len(queues[channel])) >= self._longest[0]:
            self._longest = length, channel, node
        for old in self.graph.ancestors(parent) if len(self._filling) < _LOOPS_KEPT and length >= _LONG else ():
            earlier = old.state.queues
            is_fuller = old.region.parties == node.region.parties and len(earlier.get(channel, ())) < length
            if is_fuller and all(len(queue) <= len(queues.get(key, ())) for key, queue in earlier.items()):
                self._filling.append(Filling(channel, old, node, True))
                return

    @property
    def has_asked_solver(self) -> bool:
        return bool(self._answers)

    @property
    def is_filling(self) -> bool:
        return bool(self._filling)

    @property
    def has_long_queue(self) -> bool:
        return self._longest[0] >= _VERY_LONG

    def fillings(self) -> Iterator[Filling]:
        yield from self._filling
        _, channel, last = self._longest
        is_recent = last in islice(self.graph.parents, len(self.graph.parents) // 2, None)  # or it has stopped growing
        if self.has_long_queue and is_recent:
            way = [node for node in self.graph.ancestors(last) if len(node.state.queues.get(channel, ())) == _VERY_LONG]
            yield Filling(channel, way[-1], way[-1], False)

    def _restart_if_growing(self, node: Node, parent: Node) -> None:
        place = control(node.state)
        rounds = {len(old.region.holes) for old in self.graph.ancestors(parent) if control(old.state) == place}
        if len(rounds | {len(node.region.holes)}) > _ROUNDS:
            self.product.findings.enumerates_values = True
            raise RestartSearch

    def _confirmed(self, error: DylogError, node: Node, *more: Move) -> Undecided:
        """An error that comes with unknown values may be in a case that no run has. With real ones it is raised."""
        guards = [*node.region.given, *[both(move.guard, move.domain) for move in more]]
        ground_trace = self.product.ground_trace(self.history(node, *more), *guards)
        replayer = self.product.replayer(ground_trace)
        for run in replayer.runs(ground_trace.moves):
            replayer.can_move(run.state)
        return Undecided(f"some values may lead to this: {error}")


class _StubbornSet(NamedTuple):
    parties: frozenset[int]
    postponed: frozenset[int]


@lru_cache(maxsize=1 << 14)
def _ranked(
    needs: tuple[frozenset[int], ...],
    can_move: tuple[bool, ...],
    piles: tuple[int, ...],
    backlog: tuple[int, ...],
    first: int | None,
) -> list[_StubbornSet]:
    """First those that keep the queues short, then the smallest, then a party that is behind with its reading."""
    movers, found = frozenset([who for who, can in enumerate(can_move) if can]), []
    for seed in movers if first is None else [first]:
        group = frozenset(reachable([seed], needs.__getitem__))
        found.append((max([piles[who] for who in group]), len(group & movers), -backlog[seed], seed, group))
    return [_StubbornSet(group, movers - group) for *_, group in sorted(found)]


def _adds_nothing(state: GlobalState, move: Move, outcome: Outcome) -> bool:
    """Whether a channel that loses and repeats has this message already, so that to lose it leaves the same runs."""
    if move.peer is None or not outcome.enqueued:
        return False
    kind, queue = state.kind((move.party, move.peer)), state.queues.get((move.party, move.peer), ())
    if not (kind.lossy and kind.duplicating):
        return False
    return outcome.enqueued[:3] in [queued[:3] for queued, _ in (queue if kind.unordered else queue[-1:])]


def _longest_queue(state: GlobalState, sender: int) -> int:
    return max([len(queue) for channel, queue in state.queues.items() if channel[0] == sender], default=0)
