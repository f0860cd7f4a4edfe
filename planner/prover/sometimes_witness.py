"""Witness runs for `sometimes`. A plan follows one for as long as the replies keep to it, and then its strategy.

A witness takes only winning options, so following it breaks no property of single runs. In an exact game, a condition
with no witness holds on no run of any safe plan.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from planner.model.ast.theory import Property
from planner.model.logic.formulas import Guard, Substitution, Sum, Symbol, all_of, at_most, both, either, equal, negate
from planner.prover.game.winning_regions import Game
from planner.symbolic.cfa.graph import Edge, Graph, Location, Option
from planner.symbolic.checking.reachability import Path
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd

_ITERATIONS = 12


class WitnessStep(NamedTuple):
    """At the edge's source, take the option if the state is in the region."""

    edge: Edge
    option: Option
    region: Bdd


Witness = tuple[WitnessStep, ...]


def option_of(edge: Edge) -> Option:
    return next(option for option in edge.source.options if edge in option.edges)


def _where_true(game: Game, prop: Property) -> dict[Location, Guard]:
    return {location: location.truth[prop] for location in game.graph.locations if prop in location.truth}


def all_satisfied(graph: Graph, sometimes: Sequence[Property]) -> list[Guard]:
    """For each location of a restricted graph, by its index: whether the run so far has satisfied every condition."""
    satisfied: list[Guard] = [True] * len(graph.locations)
    for prop in sometimes:
        times = graph.count(partial(_true_at_source, prop))
        for at in graph.locations:
            satisfied[at.index] = both(
                satisfied[at.index], either(at.truth.get(prop, False), at_most(Sum.of(1), times[at.index]))
            )
    return satisfied


def _true_at_source(prop: Property, edge: Edge) -> Guard:
    return edge.source.truth.get(prop, False)


def joint_witness(game: Game, sometimes: Sequence[Property]) -> Witness | None:
    """One run that satisfies all the conditions."""
    graph = game.winning_graph.restricted(lambda _: True)
    path = game.find(dict(zip(graph.locations, all_satisfied(graph, sometimes), strict=True)), graph)
    return path and _witness(game, sometimes, path, False)


def has_witness(game: Game, prop: Property) -> bool:
    return game.find(_where_true(game, prop)) is not None


def witness_candidates(game: Game, prop: Property, others: Sequence[Witness]) -> Iterator[list[Witness]]:
    """The other witnesses together with one for this condition, the least constrained first."""
    taken = {step.edge.source: step.option for witness in others for step in witness}

    def agrees(edge: Edge) -> bool:
        assert edge.original
        return edge.original.source not in taken or edge.original in taken[edge.original.source].edges

    if path := game.find(_where_true(game, prop), game.winning_graph.restricted(agrees)):
        yield [*others, _witness(game, [prop], path, False)]
    if others and (path := game.find(_where_true(game, prop))):
        yield [_witness(game, [prop], path, False), *others]
        yield [_witness(game, [prop], path, True), *others]
        for edge, _, value in _picked(path):
            if other := game.find(_where_true(game, prop), _without(game, edge, value)):
                yield [_witness(game, [prop], other, True), *others]


def _without(game: Game, edge: Edge, value: Guard) -> Graph:
    return game.winning_graph.restricted(lambda copy: copy.original is not edge or negate(value))


def _original(edge: Edge) -> Edge:
    return _original(edge.original) if edge.original else edge


def _picked(path: Path) -> list[tuple[Edge, Symbol, Guard]]:
    return [
        (_original(edge), pick, equal(Sum.of(pick), values.sum(Sum.of(pick))))
        for edge, values in path.steps
        for pick in edge.picks
    ]


def _witness(game: Game, sometimes: Sequence[Property], path: Path, pinned: bool) -> Witness:
    """A `pinned` witness is followed for the path's own values alone, which leaves the rest to other witnesses."""
    regions, steps = game.regions, []

    def satisfied(location: Location, values: Substitution) -> Bdd:
        truths = [location.truth.get(prop, False) for prop in sometimes]
        return regions.of(all_of([truth for truth in truths if values.guard(truth) is True]))

    region = satisfied(path.last, path.values)
    for place, (copy, values) in reversed(list(enumerate(path.steps))):
        edge = _original(copy)
        option = option_of(edge)
        leads_on = regions.pre_exists(edge, region)
        region = regions.all_of([game.wins.get(option, NEVER), leads_on, satisfied(edge.source, values)])
        pins = {pick: value for _, pick, value in _picked(path._replace(steps=path.steps[:place]))} if pinned else {}
        steps.append(WitnessStep(edge, option, regions.both(region, regions.of(all_of(pins.values())))))
    return tuple(steps[::-1])


def may_witness_both(game: Game, one: Property, other: Property) -> bool:
    """False if the witnesses of the two would have to diverge at a choice of the agent's."""
    regions = game.regions
    here = [{at: regions.of(guard) for at, guard in _where_true(game, prop).items()} for prop in (one, other)]
    reached = [regions.backward_reachable(seeds, game.winning_condition(), _ITERATIONS) for seeds in here]
    if not all(complete for _, complete in reached):
        return True
    first, second = (table for table, _ in reached)
    marks = {}
    for at in first.keys() & second.keys():
        diverging = [regions.both(here[0].get(at, NEVER), second[at]), regions.both(here[1].get(at, NEVER), first[at])]
        for option in at.options:
            ways = [
                [regions.pre_exists(e, table.get(e.target, NEVER)) for e in option.edges] for table in (first, second)
            ]
            diverging += [
                regions.all_of([game.wins.get(option, ALWAYS), a, b])
                for i, a in enumerate(ways[0])
                for j, b in enumerate(ways[1])
                if i != j or option.edges[i].picks
            ]
        marks[at] = regions.formula(regions.any_of(diverging))
    return game.find(dict(sorted(marks.items(), key=lambda mark: mark[0].index))) is not None
