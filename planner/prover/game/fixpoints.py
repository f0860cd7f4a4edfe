"""The winning states of a loop: those that can stay safe for ever and, layer by layer, those that can get out."""

from __future__ import annotations

from collections import Counter
from itertools import count
from typing import TYPE_CHECKING

from planner.symbolic.cfa.graph import Location, Option
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd

if TYPE_CHECKING:
    from planner.prover.game.winning_regions import Choices, Game

VARIANTS = 4
# With truth values alone a fixpoint is always reached. With numbers it is given so many laps.
_LAPS = 8


class Loop:
    def __init__(self, game: Game, component: list[Location]) -> None:
        self.game, self.regions, self.component = game, game.regions, component
        self.heads = [location for location in component if location.is_head]
        self.converged = True
        self._descends: dict[Option, Bdd] = {}  # the states from which an option brings an end nearer
        self._latest: dict[Option, int] = {}  # the outermost layer in which it did
        game.winning |= dict.fromkeys(component, ALWAYS)
        for lap in count():
            self._stay_safe()
            near = self._layers()
            if near is None or not self._shrinks(near, component):
                break
            game.winning |= near
            if self._gives_up(lap):
                break

    def _shrinks(self, smaller: dict[Location, Bdd], locations: list[Location]) -> bool:
        lost = [self.regions.unless(self.game.winning[location], smaller[location]) for location in locations]
        return not all(map(self.regions.is_empty, lost))

    def _gives_up(self, lap: int) -> bool:
        if lap >= _LAPS and any(self.game.winning[head].compares for head in self.heads):
            self.converged = False
            return True
        return False

    def _stay_safe(self) -> None:
        winning = self.game.winning
        for lap in count():
            changed = False
            for location in reversed(self.component):
                smaller = self.regions.both(winning[location], self.game.regress(location))
                if not location.is_head or self._shrinks({location: smaller}, [location]):
                    changed |= location.is_head
                    winning[location] = self.regions.tidy(smaller)
            if not changed or self._gives_up(lap):
                return

    def _layers(self) -> dict[Location, Bdd] | None:
        """The winning states from which an end can be reached; None if ever more keep turning up."""
        game, near = self.game, dict.fromkeys(self.component, NEVER)
        self._descends, self._latest = {}, {}
        game.distance |= dict.fromkeys(self.component, 0)
        due: dict[int, set[Location]] = {0: set(self.component)}
        for edge in [edge for location in self.component for edge in location.edges if edge.target not in near]:
            due.setdefault(game.distance[edge.target] + 1, set()).add(edge.source)
        laps = Counter[Location]()
        while due:
            layer = min(due)
            waiting = sorted(due.pop(layer), key=lambda location: location.index)
            for location, new in [(location, self._layer(location, near, layer)) for location in waiting]:
                if new is NEVER:
                    continue
                game.distance[location] = layer if near[location] is NEVER else game.distance[location]
                near[location] = self.regions.either(near[location], new)
                due.setdefault(layer + 1, set()).update(e.source for e in location.incoming if e.source in near)
                laps[location] += location.is_head and new.compares
                if laps[location] > 2 * _LAPS:
                    self.converged = False
                    return None
        return near

    def _layer(self, location: Location, near: dict[Location, Bdd], layer: int) -> Bdd:
        """The states of a location that are just so many steps from an end."""
        game, regions = self.game, self.regions
        left, found = regions.unless(game.winning[location], near[location]), NEVER
        for option in location.options if left is not NEVER else ():
            nearer = [
                (
                    edge,
                    near.get(edge.target)
                    or (game.winning[edge.target] if game.distance[edge.target] < layer else NEVER),
                )
                for edge in option.edges
            ]
            if option.kind == "end" or game.terminates:
                descends = regions.all_of([regions.every(edge, region) for edge, region in nearer])
            else:
                descends = regions.any_of([regions.some(edge, region) for edge, region in nearer])
            new = regions.all_of([left, game.wins[option], descends])
            if not regions.is_empty(new):
                self._descends[option] = regions.either(self._descends.get(option, NEVER), new)
                self._latest[option] = layer
                found = regions.either(found, new)
        return found

    def choices(self, variant: int) -> dict[Location, Choices]:
        """A loop that counts has endless layers. The variants guess how they go on, for the verifier to try."""
        return {location: self._choices(location, variant) for location in self.component}

    def _choices(self, location: Location, variant: int) -> Choices:
        layered = [(option, self._descends.get(option, NEVER)) for option in location.options]
        if self.converged:
            return layered
        safe = [(option, self.game.wins[option]) for option in location.options]
        lately = sorted(safe, key=lambda choice: -self._latest.get(choice[0], -1))
        ending = [choice for choice in safe if choice[0].kind == "end"]
        return [ending + lately, layered + lately, safe, safe[::-1]][variant]
