"""Starvation: a wait that never ends, or a message that is never read, while other parties go on for ever.

Each such obligation must satisfy AG EF discharged, in the terms of CTL: from every state, some path puts an end to it.
That is computed backwards over the graph of a complete stubborn-set search. The reduction preserves it: a state with no
such path leads only to others with none, and the search reaches one of them. Where the answer depends on values and is
not settled, the check is `unknown`.

A role that rests, and that no other role can ever wake, has come to where its goals are judged. So each of them is one
more obligation: where it is broken, some role must still be able to end the rest. No such path may have a move that
need not come.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from planner.model.ast.theory import Property
from planner.model.graphs import reachable, strongly_connected_components
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, all_of, any_of, both, either, negate, symbols, unless
from planner.model.logic.terms import Term
from planner.model.results import SequenceChart
from planner.verifier.composition import properties, trace_notes
from planner.verifier.composition.monitor import Monitor
from planner.verifier.composition.product.state import Channel, GlobalState
from planner.verifier.composition.product.transitions import Move, need_not_come
from planner.verifier.composition.properties import Fit
from planner.verifier.composition.search import endless_runs
from planner.verifier.composition.search.stubborn_sets import Edge, Node, StubbornSetSearch
from planner.verifier.composition.search.subsumption import Region, input_symbols
from planner.verifier.trace_notes import Note

_ROUNDS = 8  # how often a state's guard may grow and be passed on; with a counter, the fixpoint would never be reached
_UNLISTED = "a message with unknown values may be passed over for ever in an unordered, selective channel"
_DOUBT = "a loop may go on for ever with some values, and leave a party waiting or a message unread; bound the loop"
_RESTS = "with some values the role may rest for ever without its goal, while others go on; bound their loop"


class Obligation(NamedTuple):
    """A check fails where the obligation `is_open`, and no move that `discharges` it can ever come."""

    check: Fit | Property
    is_open: Callable[[GlobalState], Guard]
    discharges: Callable[[Move], bool]
    explain: Callable[[GlobalState], list[Note]]


def _obligations(search: StubbornSetSearch) -> Iterator[Obligation]:
    for who in range(len(search.network.names)):
        for check, waits in ((Fit.NO_DEADLOCK, _waits), (Fit.NO_RACE, _waits_by_choice)):
            yield Obligation(
                check, partial(waits, who), partial(_wakes, who), partial(trace_notes.of_waiter, check, who)
            )
    for channel, message in dict.fromkeys([each for node in search.graph.parents for each in _to_be_read(node.state)]):
        for check, has in ((Fit.READ, _has_unread), (Fit.NO_RACE, _has_passed_unread)):
            explain = partial(trace_notes.of_channel, check, channel, message)
            yield Obligation(check, partial(has, channel, message), partial(_reads, channel, message), explain)


def _goal(monitor: Monitor, goal: Property) -> Obligation:
    who = monitor.owners[goal] or 0

    def is_broken(state: GlobalState) -> Guard:
        rests = unless(state.parties[who].rests, state.is_stuck(who))
        return rests is not False and both(rests, monitor.settles(state, goal))

    def explain(state: GlobalState) -> list[Note]:
        note = f"{state.parties[who].name} may rest here for ever, whatever the others go on to do"
        return [*trace_notes.of_rest(monitor, goal, state), (note, None)]

    return Obligation(goal, is_broken, partial(_wakes, who), explain)


def _to_be_read(state: GlobalState) -> Iterator[tuple[Channel, Term | None]]:
    """A channel that can always be read can be emptied, unless its reader can pass over one message for ever."""
    for channel, queue in state.queues.items():
        kind = state.kind(channel)
        for queued in [queued for queued, _ in queue if queued.must_be_read]:
            yield channel, t.plain(queued.term) if kind.unordered and kind.selective else None


def _waits(who: int, state: GlobalState) -> Guard:
    return state.is_stuck(who)


def _waits_by_choice(who: int, state: GlobalState) -> Guard:
    return properties.could_have_sent(state.parties[who])


def _has_unread(channel: Channel, message: Term | None, state: GlobalState) -> Guard:
    return any_of([guard for _, _, guard in properties.pending(state, channel, message)])


def _has_passed_unread(channel: Channel, message: Term | None, state: GlobalState) -> Guard:
    return any_of(
        [
            both(g, properties.was_passed(party, queued))
            for party, queued, g in properties.pending(state, channel, message)
        ]
    )


def _wakes(who: int, move: Move) -> bool:
    return move.party == who and move.kind not in ("set aside", "drop")


def _reads(channel: Channel, message: Term | None, move: Move) -> bool:
    if move.position is None or move.event is None or (move.peer, move.party) != channel or move.kind == "set aside":
        return False
    return message is None or t.plain(move.event.term) is message


def _counts(node: Node, edge: Edge) -> Guard:
    return unless(edge.guard, need_not_come(node.state, edge.move))


class StarvationCheck:
    """It needs a search that is complete."""

    def __init__(self, search: StubbornSetSearch) -> None:
        self._search, self._product, self._graph = search, search.product, search.graph
        self._finite = endless_runs.endless(self._graph.cyclic_edges())[1]

    def run(self) -> None:
        findings, last = self._product.findings, self._last_components()
        renamed = [to for _, edge, to in self._graph.all_edges() if edge.holes != to.region.holes]
        if any(t.flags_of(message or 0) & t.SYMBOLIC for node in renamed for _, message in _to_be_read(node.state)):
            findings.doubts[Fit.READ] = _UNLISTED  # it may have another name in the state that covers its own
        for obligation in _obligations(self._search):
            if findings.is_open(obligation.check) and not all(self._surely_discharges(obligation, c) for c in last):
                self._judge(obligation, _DOUBT)
        for goal, who in self._product.monitor.owners.items():
            if goal.kind == "goal" and who is not None and findings.is_open(goal):
                self._judge(_goal(self._product.monitor, goal), _RESTS)

    def _judge(self, obligation: Obligation, doubt: str) -> None:
        findings = self._product.findings
        is_open = {node: obligation.is_open(node.state) for node in self._graph.parents}
        if all(guard is False for guard in is_open.values()) or self._can_always_discharge(obligation, is_open):
            return
        trapped = [] if self._product.values.partial else self._trapped(obligation, is_open)
        if chart := self._chart(obligation, trapped):
            findings.add(obligation.check, chart)
        else:
            findings.doubts[obligation.check] = doubt

    def _last_components(self) -> list[list[Node]]:
        """The bottom components of the edges that all values have. Every state surely leads to one of them."""
        graph = self._graph
        sure = {node: [to for edge, to in edges if _counts(node, edge) is True] for node, edges in graph.edges.items()}
        is_whole = all(_counts(node, edge) is True for node, edge, _ in graph.all_edges())
        components = graph.components() if is_whole else strongly_connected_components(sure, sure.__getitem__)
        return [nodes for nodes in components if set(nodes).issuperset([to for node in nodes for to in sure[node]])]

    def _surely_discharges(self, obligation: Obligation, component: list[Node]) -> bool:
        return any(
            obligation.is_open(node.state) is False or True in self._discharging(obligation, node) for node in component
        )

    def _discharging(self, obligation: Obligation, node: Node) -> list[Guard]:
        """To use up a list is as good: no run can do that for ever."""
        edges = [edge for edge, _ in self._graph.edges[node]]
        return [_counts(node, edge) for edge in edges if obligation.discharges(edge.move) or id(edge) in self._finite]

    def _can_always_discharge(self, obligation: Obligation, is_open: dict[Node, Guard]) -> bool:
        """A backward fixpoint of the values for which each state has a path that discharges the obligation."""
        can_discharge: dict[Node, Guard] = dict.fromkeys(is_open, False)
        sure, partly, rounds = list[Node](), dict[Node, None](), Counter[Node]()

        def widen(node: Node, more: Guard) -> None:
            guard = either(can_discharge[node], more)
            is_sure = guard is True or (guard is not False and not self._search.can(*node.region.given, negate(guard)))
            can_discharge[node] = is_sure or guard
            if is_sure:
                sure.append(node)
            elif more is not False and rounds[node] < _ROUNDS:
                partly[node] = None

        for node in reversed(is_open):
            widen(node, any_of([negate(is_open[node]), *self._discharging(obligation, node)]))
        while sure or partly:  # the first need no quantifier elimination
            self._product.budget.check()
            partly.pop(node := sure.pop() if sure else next(iter(partly)), None)
            rounds[node] += 1
            for edge, before in self._graph.into(node):
                if can_discharge[before] is not True and _counts(before, edge) is not False:
                    widen(before, self._preimage(before, edge, node, can_discharge[node]))
        return all(guard is True for guard in can_discharge.values())

    def _preimage(self, before: Node, edge: Edge, to: Node, can_discharge: Guard) -> Guard:
        """The values of a state for which the move can lead to a state that satisfies `can_discharge`."""
        if can_discharge is True:
            return _counts(before, edge)
        parent = self._graph.parents[to]
        if not parent or parent[1] is not edge:  # it leads to a state that this one covers, under other symbols
            can_discharge = Region(to.state, [*to.region.given, can_discharge], self._search.ignored_fluents).includes(
                edge.holes, self._product
            )
        formula = all_of([_counts(before, edge), edge.move.domain, can_discharge])
        if any(symbol in self._product.definitions for symbol in symbols([formula])):
            return False
        known = {*symbols([*before.region.holes, *before.region.given]), *input_symbols(self._product)}
        picked = [symbol for symbol in symbols([formula]) if symbol not in known]
        if not self._product.real_places.keys().isdisjoint(picked):  # no run can choose its place in a list
            return False
        return self._product.z3.eliminate(picked, formula, self._product.budget) if picked else formula

    def _trapped(self, obligation: Obligation, is_open: dict[Node, Guard]) -> list[Node]:
        """The states from which no path discharges the obligation, whatever the values."""
        exits = [
            node
            for node, guard in is_open.items()
            if guard is not True or any_of(self._discharging(obligation, node)) is not False
        ]
        escaping = set(reachable(exits, lambda n: [at for e, at in self._graph.into(n) if _counts(at, e) is not False]))
        return [node for node in is_open if node not in escaping]

    def _chart(self, obligation: Obligation, trapped: list[Node]) -> SequenceChart | None:
        """A run to such a state: if it can be had, to one in the loop that the others keep to."""
        if not trapped:
            return None
        inside = set(trapped)
        node = next((last for last, _, first in self._search.loops if first in inside), trapped[0])
        if not self._product.is_real(self._search.history(node), *node.region.given):
            return None
        ground_trace = self._product.ground_trace(self._search.history(node), *node.region.given)
        replayer = self._product.replayer(ground_trace)
        if isinstance(obligation.check, Property):  # the monitor of the replay has the real inputs
            obligation = _goal(replayer.monitor, obligation.check)
        for run in replayer.runs(ground_trace.moves):
            if obligation.is_open(run.state) is True:
                return replayer.chart(run, obligation.explain(run.state))
        return None
