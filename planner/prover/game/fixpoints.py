"""The winning region of a loop, by a nested fixpoint: the greatest safe set, and within it the attractor of the ends.

Under `terminates` the attractor is over all replies (strong planning), and otherwise over some (strong cyclic
planning). The region only shrinks, so if the iteration is cut short (`converged` is false) it is too large.
"""

from __future__ import annotations

from collections import Counter
from itertools import count

from planner.prover.game.regression import Choices, Regression
from planner.symbolic.cfa.graph import Location, Option
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd

VARIANTS = 4
# With truth values alone a fixpoint is always reached. With numbers it is given so many iterations.
_ITERATIONS = 8


class LoopSolution:
    def __init__(self, game: Regression, component: list[Location]) -> None:
        self.game, self.regions, self.component = game, game.regions, component
        self.heads = [location for location in component if location.is_head]
        self.converged = True
        self._progress: dict[Option, Bdd] = {}  # the states from which an option brings an end nearer
        self._latest: dict[Option, int] = {}  # the outermost layer in which it did
        game.winning |= dict.fromkeys(component, ALWAYS)
        for iteration in count():
            self._solve_safety()
            attracted = self._attractor()
            if attracted is None or not self._shrinks(attracted, component):
                break
            game.winning |= attracted
            if self._gives_up(iteration):
                break

    def _shrinks(self, smaller: dict[Location, Bdd], locations: list[Location]) -> bool:
        lost = [self.regions.unless(self.game.winning[location], smaller[location]) for location in locations]
        return not all(map(self.regions.is_empty, lost))

    def _gives_up(self, iteration: int) -> bool:
        if iteration >= _ITERATIONS and any(self.game.winning[head].has_arithmetic for head in self.heads):
            self.converged = False
            return True
        return False

    def _solve_safety(self) -> None:
        winning = self.game.winning
        for iteration in count():
            changed = False
            for location in reversed(self.component):
                smaller = self.regions.both(winning[location], self.game.regress(location))
                if not location.is_head or self._shrinks({location: smaller}, [location]):
                    changed |= location.is_head
                    winning[location] = self.regions.simplified(smaller)
            if not changed or self._gives_up(iteration):
                return

    def _attractor(self) -> dict[Location, Bdd] | None:
        """The winning states from which an end can be reached; None if ever more keep turning up."""
        game, attracted = self.game, dict.fromkeys(self.component, NEVER)
        self._progress, self._latest = {}, {}
        game.distance |= dict.fromkeys(self.component, 0)
        due: dict[int, set[Location]] = {0: set(self.component)}
        for edge in [edge for location in self.component for edge in location.edges if edge.target not in attracted]:
            due.setdefault(game.distance[edge.target] + 1, set()).add(edge.source)
        iterations = Counter[Location]()
        while due:
            layer = min(due)
            waiting = sorted(due.pop(layer), key=lambda location: location.index)
            gained = {location: self._attractor_layer(location, attracted, layer) for location in waiting}
            for location, new in gained.items():
                if new is NEVER:
                    continue
                game.distance[location] = layer if attracted[location] is NEVER else game.distance[location]
                attracted[location] = self.regions.either(attracted[location], new)
                due.setdefault(layer + 1, set()).update(e.source for e in location.incoming if e.source in attracted)
                iterations[location] += location.is_head and new.has_arithmetic
                if iterations[location] > 2 * _ITERATIONS:
                    self.converged = False
                    return None
        return attracted

    def _attractor_layer(self, location: Location, attracted: dict[Location, Bdd], layer: int) -> Bdd:
        """The states of a location that are just so many steps from an end."""
        game, regions = self.game, self.regions
        left, found = regions.unless(game.winning[location], attracted[location]), NEVER

        def nearer(target: Location) -> Bdd:
            if target in attracted:
                return attracted[target]
            return game.winning[target] if game.distance[target] < layer else NEVER

        for option in location.options if left is not NEVER else ():
            if option.kind == "end" or game.terminates:
                progresses = regions.all_of([regions.pre_forall(edge, nearer(edge.target)) for edge in option.edges])
            else:
                progresses = regions.any_of([regions.pre_exists(edge, nearer(edge.target)) for edge in option.edges])
            new = regions.all_of([left, game.wins[option], progresses])
            if not regions.is_empty(new):
                self._progress[option] = regions.either(self._progress.get(option, NEVER), new)
                self._latest[option] = layer
                found = regions.either(found, new)
        return found

    def choices(self, variant: int) -> dict[Location, Choices]:
        """A loop that counts has endless layers. The variants guess how they go on, for the verifier to try."""
        return {location: self._choices(location, variant) for location in self.component}

    def _choices(self, location: Location, variant: int) -> Choices:
        layered = [(option, self._progress.get(option, NEVER)) for option in location.options]
        if self.converged:
            return layered
        safe = [(option, self.game.wins[option]) for option in location.options]
        lately = sorted(safe, key=lambda choice: -self._latest.get(choice[0], -1))
        ending = [choice for choice in safe if choice[0].kind == "end"]
        return [ending + lately, layered + lately, safe, safe[::-1]][variant]
