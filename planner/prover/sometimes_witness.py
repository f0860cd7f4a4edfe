"""`sometimes`: a plan leaves its usual way for as long as the replies keep to a run that shows the condition."""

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

_LAPS = 12


class Turn(NamedTuple):
    """At the edge's source, take the option if the state is in the region."""

    edge: Edge
    option: Option
    region: Bdd


Detour = tuple[Turn, ...]


def option_of(edge: Edge) -> Option:
    return next(option for option in edge.source.options if edge in option.edges)


def _showing(game: Game, prop: Property) -> dict[Location, Guard]:
    return {location: location.truth[prop] for location in game.graph.locations if prop in location.truth}


def showing_all(graph: Graph, hopes: Sequence[Property]) -> list[Guard]:
    """For each location of a narrowed graph, by its index: whether the run so far has shown every condition."""
    shown: list[Guard] = [True] * len(graph.locations)
    for hope in hopes:
        times = graph.count(partial(_shows, hope))
        for at in graph.locations:
            shown[at.index] = both(
                shown[at.index], either(at.truth.get(hope, False), at_most(Sum.of(1), times[at.index]))
            )
    return shown


def _shows(hope: Property, edge: Edge) -> Guard:
    return edge.source.truth.get(hope, False)


def grand_tour(game: Game, hopes: Sequence[Property]) -> Detour | None:
    """One run that shows all the conditions."""
    graph = game.playable.narrowed(lambda _: True)
    path = game.find(dict(zip(graph.locations, showing_all(graph, hopes), strict=True)), graph)
    return path and _detour(game, hopes, path, False)


def can_show(game: Game, prop: Property) -> bool:
    return game.find(_showing(game, prop)) is not None


def detours(game: Game, prop: Property, others: Sequence[Detour]) -> Iterator[list[Detour]]:
    """Ways to show the condition beside the other detours, the least fussy first."""
    taken = {turn.edge.source: turn.option for detour in others for turn in detour}

    def agrees(edge: Edge) -> bool:
        assert edge.original
        return edge.original.source not in taken or edge.original in taken[edge.original.source].edges

    if path := game.find(_showing(game, prop), game.playable.narrowed(agrees)):
        yield [*others, _detour(game, [prop], path, False)]
    if others and (path := game.find(_showing(game, prop))):
        yield [_detour(game, [prop], path, False), *others]
        yield [_detour(game, [prop], path, True), *others]
        for edge, _, value in _picked(path):
            if other := game.find(_showing(game, prop), _without(game, edge, value)):
                yield [_detour(game, [prop], other, True), *others]


def _without(game: Game, edge: Edge, value: Guard) -> Graph:
    return game.playable.narrowed(lambda copy: copy.original is not edge or negate(value))


def _original(edge: Edge) -> Edge:
    return _original(edge.original) if edge.original else edge


def _picked(path: Path) -> list[tuple[Edge, Symbol, Guard]]:
    return [
        (_original(edge), pick, equal(Sum.of(pick), values.sum(Sum.of(pick))))
        for edge, values in path.steps
        for pick in edge.picks
    ]


def _detour(game: Game, hopes: Sequence[Property], path: Path, pinned: bool) -> Detour:
    """A `pinned` detour is taken for the path's own values alone, which leaves all others to other detours."""
    regions, turns = game.regions, []

    def shown(location: Location, values: Substitution) -> Bdd:
        truths = [location.truth.get(hope, False) for hope in hopes]
        return regions.of(all_of([truth for truth in truths if values.guard(truth) is True]))

    region = shown(path.last, path.values)
    for place, (copy, values) in reversed(list(enumerate(path.steps))):
        edge = _original(copy)
        option = option_of(edge)
        region = regions.all_of([game.wins.get(option, NEVER), regions.some(edge, region), shown(edge.source, values)])
        pins = {pick: value for _, pick, value in _picked(path._replace(steps=path.steps[:place]))} if pinned else {}
        turns.append(Turn(edge, option, regions.both(region, regions.of(all_of(pins.values())))))
    return tuple(turns[::-1])


def can_show_both(game: Game, one: Property, other: Property) -> bool:
    """False if the runs that show the two would have to part at a choice of the agent's."""
    regions = game.regions
    allowed = {edge: regions.formula(wins) for option, wins in game.wins.items() for edge in option.edges}
    here = [{at: regions.of(guard) for at, guard in _showing(game, prop).items()} for prop in (one, other)]
    reached = [regions.reaching(seeds, lambda edge: allowed.get(edge, True), _LAPS) for seeds in here]
    if not all(whole for _, whole in reached):
        return True
    first, second = (table for table, _ in reached)
    marks = {}
    for at in first.keys() & second.keys():
        parting = [regions.both(here[0].get(at, NEVER), second[at]), regions.both(here[1].get(at, NEVER), first[at])]
        for option in at.options:
            ways = [[regions.some(e, table.get(e.target, NEVER)) for e in option.edges] for table in (first, second)]
            parting += [
                regions.all_of([game.wins.get(option, ALWAYS), a, b])
                for i, a in enumerate(ways[0])
                for j, b in enumerate(ways[1])
                if i != j or option.edges[i].picks
            ]
        marks[at] = regions.formula(regions.any_of(parting))
    return game.find(dict(sorted(marks.items(), key=lambda mark: mark[0].index))) is not None
