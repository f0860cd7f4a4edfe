"""A walk through the worlds of a composition, one by one, with partial-order reduction.

The moves of different parties commute, and none disables another. So it is enough to let one party move, along with
all those whose next message would give it more to choose from, and theirs in turn: a stubborn set. Every world at
rest is still reached, and so is every point of every party, provided that no cycle leaves a party out.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, TypeVar

from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic.formulas import Guard, Value, all_of, any_of, both, negate
from planner.verifier.composition import properties
from planner.verifier.composition.context import Proof
from planner.verifier.composition.product.dependencies import Rethink
from planner.verifier.composition.product.state import GlobalState
from planner.verifier.composition.product.transitions import Move, after
from planner.verifier.composition.replay import Rehearsal
from planner.verifier.composition.search.subsumption import Region, idle_fluents

T = TypeVar("T")
MAX_WORLDS = 200_000
_ROUNDS = 2  # how often a loop may come round with more unknown values than before
_COMPARED = 4  # of the regions with one shape, how many the solver is asked about, beside those on the way here


class Edge(NamedTuple):
    """`guard` says for which of a world's values the walk has made the move, and `holes` are those that it leaves."""

    move: Move
    guard: Guard
    to: Node
    holes: list[Value]


@dataclass(eq=False)
class Node:
    """`put_off` holds the parties that may have a move here and have not been let to make it."""

    world: GlobalState
    region: Region
    parent: Node | None = None
    move: Move | None = None
    edges: list[Edge] = field(default_factory=list)
    put_off: set[int] = field(default_factory=set)

    def lineage(self) -> Iterator[Node]:
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def history(self, *more: Move) -> list[tuple[Move, Guard]]:
        return [(move, True) for move in [*[node.move for node in self.lineage() if node.move][::-1], *more]]


class StubbornSetSearch:
    def __init__(self, proof: Proof) -> None:
        self.proof, self.network = proof, proof.network
        self.idle = idle_fluents(proof.roles)
        world, faults = self.network.start()
        self.nodes = [Node(world, Region(world, [proof.domain], self.idle))]
        proof.look(properties.at_start(world, faults), [proof.domain], list)
        self.loops: list[tuple[Node, Move, Node]] = []  # edges back to a world on the way
        self._compared = 0
        self._known: dict[Hashable, list[Node]] = {self.nodes[0].region.shape: self.nodes[:]}
        self._todo: deque[tuple[Node, int | None]] = deque([(self.nodes[0], None)])

    def go_on(self, most: int = MAX_WORLDS) -> bool:
        """Whether the walk is complete. If it is not, it has seen `most` worlds."""
        self._compared = _COMPARED if self.loops or most >= MAX_WORLDS else 0  # a first look does without
        while self._todo or self._resume_put_off():
            self.proof.budget.check()
            if len(self.nodes) > most:
                return False
            self._expand(*self._todo[0])
            self._todo.popleft()
        return True

    def _resume_put_off(self) -> bool:
        for who in range(len(self.network.names)):
            while cycle := self.cycle(partial(_puts_off, who)):
                cycle[0].put_off.remove(who)
                self._todo.append((cycle[0], who))
        return bool(self._todo)

    def cycle(self, through: Callable[[Node], bool] = bool) -> list[Node]:
        """Some cycle through such nodes alone, if there is one."""
        try:
            TopologicalSorter({n: [edge.to for edge in n.edges] for n in self.nodes if through(n)}).prepare()
        except CycleError as error:
            return list(error.args[1])
        return []

    def _expand(self, node: Node, first: int | None) -> None:
        """Where the values leave one stubborn set with no move, the next takes over."""
        moves = self._trying(node, lambda: [self.network.moves(node.world, w) for w in range(len(node.world.parties))])
        given, taken = list(node.region.given), set[int]()
        for group in self._stubborn_sets(node.world, moves, first):
            fresh = [move for who in sorted(group - taken) for move in moves[who]]
            if first is None and not taken:
                node.put_off = {who for who, own in enumerate(moves) if own and who not in group}
            taken |= group
            for move in fresh:
                self._take(node, move, given)
            given.append(negate(any_of([move.guard for move in fresh])))
            if first is not None or not self.proof.can(*given):
                return
        self.proof.look(properties.at_rest(node.world), given, node.history)

    def _stubborn_sets(self, world: GlobalState, moves: list[list[Move]], first: int | None) -> list[set[int]]:
        """The smallest first. Among equals, a party that is behind with its reading, which keeps the queues short."""
        awaited = [self.proof.topology.awaits(world, who) for who in range(len(moves))]
        backlog = [0] * len(moves)
        for (sender, receiver), queue in world.queues.items():
            backlog[receiver] += len(queue)
            backlog[sender] -= len(queue)
        found = []
        for seed in [who for who, own in enumerate(moves) if own] if first is None else [first]:
            group = [seed]
            for member in group:
                group += [peer for peer in awaited[member] if peer not in group]
            found.append((sum(bool(moves[who]) for who in group), -backlog[seed], seed, set(group)))
        return [entry[-1] for entry in sorted(found)]

    def _take(self, node: Node, move: Move, known: list[Guard]) -> None:
        guard = both(move.guard, move.domain)
        if guard is not True and not self.proof.can(*known, guard):
            return
        given = [part for part in (*known, guard) if part is not True]
        outcome = self._trying(node, lambda: self.proof.follow(node.world, move), move)
        self.proof.look(properties.on_move(node.world, move, outcome), given, lambda: node.history(move))
        world = after(node.world, move, outcome)
        region = Region(world, given, self.idle)
        reached = self._arrive(Node(world, region, node, move))
        node.edges.append(Edge(move, all_of([*known[len(node.region.given) :], move.guard]), reached, region.holes))

    def _arrive(self, node: Node) -> Node:
        assert node.parent and node.move
        alike = self._known.setdefault(node.region.shape, [])
        way = set(node.lineage()) if alike else set()
        old = next((old for old in alike if old.region.plainly_covers(node.region, self.proof)), None)
        worth_asking = (old for n, old in enumerate(alike) if n < self._compared or old in way)
        old = old or next((old for old in worth_asking if old.region.covers(node.region, self.proof)), None)
        if old in way:
            self.loops.append((node.parent, node.move, old))
        if not old:
            self._watch_growth(node)
            alike.append(node)
            self.nodes.append(node)
            self._todo.append((node, None))
            self.proof.budget.count("worlds")
        return old or node

    def _watch_growth(self, node: Node) -> None:
        findings, region = self.proof.findings, node.region
        if region.holes and not findings.lists_values:
            rounds = {len(old.region.holes) for old in node.lineage() if old.region.control == region.control}
            if len(rounds) > _ROUNDS:
                findings.lists_values = True
                raise Rethink

    def _trying(self, node: Node, work: Callable[[], T], *more: Move) -> T:
        """An error that comes with unknown values may be in a case that no run has. With real ones it is raised."""
        try:
            return work()
        except DylogError as error:
            guards = [*node.region.given, *[both(move.guard, move.domain) for move in more]]
            script = self.proof.script(node.history(*more), *guards)
            rehearsal = Rehearsal(self.proof.roles, script.inputs)
            for scene in rehearsal.scenes(script.moves):
                rehearsal.can_move(scene.world)
            raise Undecided(f"some values may lead to this: {error}") from None


def _puts_off(who: int, node: Node) -> bool:
    return who in node.put_off
