"""What is left undone for good while some parties go on for ever, so that the composition never comes to rest.

A wait, or a letter, is in order as long as some way on from each world puts an end to it. The reduction keeps that:
a world with no such way leads only to others with none, and the walk reaches one of them.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from planner.model.logic.formulas import Guard, all_of, any_of, both, either, negate, symbols
from planner.model.results import SequenceChart
from planner.verifier.composition import properties, trace_notes
from planner.verifier.composition.product.state import Channel, GlobalState
from planner.verifier.composition.product.transitions import Move
from planner.verifier.composition.properties import Fit
from planner.verifier.composition.replay import Rehearsal
from planner.verifier.composition.search.stubborn_sets import Edge, Node, StubbornSetSearch
from planner.verifier.composition.search.subsumption import Region, input_symbols
from planner.verifier.trace_notes import Note

_ROUNDS = 8  # how often a world passes on hope for only some of its values; a counter would never be done
_DOUBT = "a loop may go on for ever with some values, and leave a party waiting or a message unread; bound the loop"


class Debt(NamedTuple):
    """A check fails where something is `owed` and no move that `settles` it can ever come."""

    check: Fit
    owed: Callable[[GlobalState], Guard]
    settles: Callable[[Move], bool]
    explain: Callable[[GlobalState], list[Note]]


def _debts(walk: StubbornSetSearch) -> Iterator[Debt]:
    for who in range(len(walk.network.names)):
        for check, waits in ((Fit.NO_DEADLOCK, _waits), (Fit.NO_RACE, _waits_by_choice)):
            yield Debt(check, partial(waits, who), partial(_wakes, who), partial(trace_notes.of_waiter, check, who))
    for channel in sorted({channel for node in walk.nodes for channel in node.world.queues}):
        for check, has in ((Fit.READ, _has_letter), (Fit.NO_RACE, _has_passed_letter)):
            explain = partial(trace_notes.of_channel, check, channel)
            yield Debt(check, partial(has, channel), partial(_reads, channel), explain)


def _waits(who: int, world: GlobalState) -> Guard:
    return negate(world.parties[who].over)


def _waits_by_choice(who: int, world: GlobalState) -> Guard:
    return properties.could_have_sent(world.parties[who])


def _has_letter(channel: Channel, world: GlobalState) -> Guard:
    return any_of([guard for _, _, guard in properties.pending(world, channel)])


def _has_passed_letter(channel: Channel, world: GlobalState) -> Guard:
    return any_of(
        [both(g, properties.was_passed(party, letter)) for party, letter, g in properties.pending(world, channel)]
    )


def _wakes(who: int, move: Move) -> bool:
    return move.party == who and move.deed not in ("set aside", "drop")


def _reads(channel: Channel, move: Move) -> bool:
    return move.position is not None and (move.peer, move.party) == channel


class Starvation:
    """Of a complete walk."""

    def __init__(self, walk: StubbornSetSearch) -> None:
        self._walk, self._proof = walk, walk.proof
        self._into: dict[Node, list[tuple[Node, Edge]]] = defaultdict(list)
        for node in walk.nodes:
            for edge in node.edges:
                self._into[edge.to].append((node, edge))

    def look(self) -> None:
        findings = self._proof.findings
        for debt in _debts(self._walk):
            if debt.check in findings.charts:
                continue
            owed = {node: debt.owed(node.world) for node in self._walk.nodes}
            if self._is_in_order(debt, owed):
                continue
            if not self._proof.values.partial and (chart := self._chart(debt, self._hopeless(debt, owed))):
                findings.charts[debt.check] = chart
            else:
                findings.doubts[debt.check] = _DOUBT

    def _is_in_order(self, debt: Debt, owed: dict[Node, Guard]) -> bool:
        """Works backwards to the values for which each world has a way to settle the debt."""
        hope = {
            node: any_of([negate(guard), *[edge.guard for edge in node.edges if debt.settles(edge.move)]])
            for node, guard in owed.items()
        }
        todo = deque([node for node in hope if hope[node] is True])  # these need no solver, so they go first
        todo += [node for node in reversed(hope) if not isinstance(hope[node], bool)]
        rounds = Counter[Node]()
        while todo:
            self._proof.budget.check()
            node = todo.popleft()
            if hope[node] is not True and not self._proof.can(*node.region.given, negate(hope[node])):
                hope[node] = True
            rounds[node] += 1
            for before, edge in self._into[node] if hope[node] is True or rounds[node] <= _ROUNDS else ():
                if hope[before] is not True and (more := self._through(before, edge, hope[node])) is not False:
                    hope[before] = either(hope[before], more)
                    if hope[before] is True:
                        todo.appendleft(before)
                    elif before not in todo:
                        todo.append(before)
        return all(guard is True for guard in hope.values())

    def _through(self, before: Node, edge: Edge, hope: Guard) -> Guard:
        """The values of a world for which the move can lead to one with this hope."""
        if hope is True:
            return edge.guard
        if edge.to.move is not edge.move:  # it leads to a world that this one covers, under other symbols
            hope = Region(edge.to.world, [*edge.to.region.given, hope], self._walk.idle).includes(
                edge.holes, self._proof
            )
        formula = all_of([edge.guard, edge.move.domain, hope])
        if any(symbol in self._proof.definitions for symbol in symbols([formula])):
            return False
        known = {*symbols([*before.region.holes, *before.region.given]), *input_symbols(self._proof)}
        picked = [symbol for symbol in symbols([formula]) if symbol not in known]
        return self._proof.z3.eliminate(picked, formula, self._proof.budget) if picked else formula

    def _hopeless(self, debt: Debt, owed: dict[Node, Guard]) -> list[Node]:
        """The worlds from which no way settles the debt, whatever the values."""
        todo = [n for n, guard in owed.items() if guard is not True or any(debt.settles(e.move) for e in n.edges)]
        optimistic = set(todo)
        for node in todo:
            news = {before for before, _ in self._into[node]} - optimistic
            optimistic |= news
            todo += news
        return [node for node in owed if node not in optimistic]

    def _chart(self, debt: Debt, hopeless: list[Node]) -> SequenceChart | None:
        """A run to such a world: if it can be had, to one in the loop that the others keep to."""
        if not hopeless:
            return None
        inside = set(hopeless)
        node = next((last for last, _, first in self._walk.loops if first in inside), hopeless[0])
        script = self._proof.script(node.history(), *node.region.given)
        rehearsal = Rehearsal(self._proof.roles, script.inputs)
        for scene in rehearsal.scenes(script.moves):
            if debt.owed(scene.world) is True:
                return rehearsal.chart(scene, debt.explain(scene.world))
        return None
