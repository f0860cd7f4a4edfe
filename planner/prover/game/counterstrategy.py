"""A counterstrategy: for each state that the agent has lost, a reply that brings the loss nearer.

To stay among lost states is not enough, since a loop could go round them for ever. So the states are ranked by the
layers of the other side's attractor. The game is optimistic, so on an exact graph each ranked state is really lost.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import count
from typing import NamedTuple

from planner.model.ast.theory import Query
from planner.model.logic.formulas import Substitution, Symbol, Value, all_of, as_value
from planner.model.logic.quantities import readable
from planner.prover.game.winning_regions import Game
from planner.symbolic.cfa.graph import Edge, Graph, Location, Option
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd
from planner.symbolic.solver.budget import Budget

_ITERATIONS = 16


class Layer(NamedTuple):
    """The states of a location that are lost by this rank. A trap is lost by never coming to a good end."""

    rank: int
    region: Bdd
    is_trap: bool


class Reply(NamedTuple):
    edge: Edge
    picked: Substitution  # the symbols of the edge's event
    state: Mapping[Symbol, Value]  # those of its target
    layer: Layer


class CounterStrategy:
    def __init__(self, graph: Graph, query: Query, budget: Budget) -> None:
        terminates = any(prop.kind == "terminates" for prop in query.properties)
        self.game = game = Game(graph, query, budget, everything=terminates, optimistic=True)
        self.graph, self.regions = graph, game.regions
        self._solved, game.winning = game.winning, dict.fromkeys(graph.locations[1:], ALWAYS)
        self._layers: dict[Location, list[Layer]] = {}
        self.wins = self._rank()

    def _rank(self) -> bool:
        """Whether the other side wins. Ranking stops as soon as some first state is lost."""
        game, entry_edge = self.game, self.graph.entry_edge
        due: Iterable[Location] = self.graph.locations[1:]
        for rank in count(1):
            game.budget.check()
            changed = self._narrow({at: game.regress(at) for at in due}, rank, False)
            # A loop that counts may yield new layers for ever, so traps are looked for from time to time too.
            is_due = rank % (_ITERATIONS * len(self.graph.locations)) == 0
            if self.graph.heads and (is_due or not changed):
                changed += self._narrow(self._solved if game.terminates else self._can_end(), rank, True)
            if entry_edge.target in changed and self.reply(self.graph.start.options[0], {}):
                return True
            if not changed:
                break
            sources = {edge.source for at in changed for edge in at.incoming} - {self.graph.start}
            due = sorted(sources, key=lambda at: at.index)
        return False

    def _narrow(self, kept: Mapping[Location, Bdd], rank: int, is_trap: bool) -> list[Location]:
        regions, winning = self.regions, self.game.winning
        changed = [at for at, region in kept.items() if not regions.is_empty(regions.unless(winning[at], region))]
        for at in changed:
            winning[at] = regions.simplified(regions.both(winning[at], kept[at]))
            self._layers.setdefault(at, []).append(Layer(rank, regions.negate(winning[at]), is_trap))
        return changed

    def _can_end(self) -> dict[Location, Bdd]:
        """The states from which the options that are not yet lost may lead to an end; nothing if that is not known."""
        game, regions = self.game, self.regions
        allowed = game.winning_condition()
        ends = {at: regions.any_of([game.wins[o] for o in at.options if o.kind == "end"]) for at in game.winning}
        found, complete = regions.backward_reachable(ends, allowed, _ITERATIONS)
        return {at: found.get(at, NEVER) for at in game.winning} if complete else {}

    def reply(self, option: Option, state: Mapping[Symbol, Value]) -> Reply | None:
        """The answer to an option that leads to the lowest rank."""
        ways = [(edge, layer) for edge in option.edges for layer in self._layers.get(edge.target, ())]
        ways.sort(key=lambda way: (way[1].rank, way[1].is_trap))
        return next(filter(None, (self._into(edge, layer, state) for edge, layer in ways)), None)

    def _into(self, edge: Edge, layer: Layer, state: Mapping[Symbol, Value]) -> Reply | None:
        free = [*edge.picks, *edge.defined]  # in a loop they still hold the last iteration's values
        known = {symbol: value for symbol, value in state.items() if symbol not in free}
        lost = Substitution(edge.assign).guard(self.regions.formula(layer.region))
        wanted = Substitution(known).guard(all_of([edge.guard, *edge.defined.values(), lost]))
        if wanted is False:
            return None
        if free or wanted is not True:
            if (model := self.regions.solver.check(wanted)) is None:
                return None
            values = self.regions.solver.preferring(model, [wanted], readable(free)).values(free)
            known |= {symbol: values.value(as_value(symbol)) for symbol in free}
        picked = Substitution(known)
        return Reply(edge, picked, known | {symbol: picked.value(v) for symbol, v in edge.assign.items()}, layer)
