"""The step function on one state at a time, for specs that compute with their facts, as `level(X + Y)` does.

On all states at once such a law meets every pair of values, and makes ever more that no run has. Here a place has the
facts themselves, so only reachable states are met, and the only bits are what the properties' conditions give.

States are one place if they differ only in kinds of the agent's own beliefs that nothing has looked up. No other fact
depends on those, so the merging is exact until one is looked up, and then grounding starts again.
"""

from __future__ import annotations

from planner.explicit.limits import NotFinite
from planner.explicit.steps import Place, Reading, Step, Stepper
from planner.explicit.values import COMPARED
from planner.model.ast.theory import Property
from planner.model.logic.formulas import Guard, Symbol
from planner.model.logic.terms import Struct
from planner.model.semantics import provenance
from planner.model.semantics.store import Family, Store
from planner.model.step.events import Event, Point, Transition

_OWN = ("+", "-")
_WORK = 20  # of a step, beside its changes


class ConcreteStepper(Stepper):
    outgrown = NotFinite

    def _begin(self, point: Point) -> None:
        self._stores: dict[frozenset[Struct], Store] = {}
        self._left_out: set[tuple[Family, str]] = set()
        self._symbols = {prop: (self.new_symbol(), self.new_symbol()) for prop in self.properties}
        self._labels: dict[frozenset[Struct], dict[Symbol, Guard]] = {}
        self.first = self._place(point)
        for symbol, value in self._labels[self.first.facts].items():
            self.initial |= (value is True) << symbol.newest

    def store(self, place: Place) -> Store:
        return self._stores[place.facts]

    def readings(self) -> dict[Property, Reading]:
        return {prop: Reading(*symbols) for prop, symbols in self._symbols.items()}

    def must_restart(self) -> bool:
        return super().must_restart() or not self._left_out.isdisjoint(self.domain.looked_up)

    def _place(self, point: Point) -> Place:
        kept = []
        for family, bucket in point.store.buckets.items():
            unread = [name for name in _OWN if name in bucket.names and (family, name) not in self.domain.looked_up]
            self._left_out.update([(family, name) for name in unread])
            kept += [fact for fact in bucket.facts if fact.name not in unread]
        place = Place(tuple(point.threads), frozenset(kept))
        if place.facts not in self._labels:  # a property that cannot be read leaves none
            self._stores[place.facts] = point.store
            readings = [zip(self._symbols[prop], self._read(prop, place), strict=True) for prop in self.properties]
            self._labels[place.facts] = {symbol: _decided(value) for pairs in readings for symbol, value in pairs}
        return place

    def _digest(self, place: Place, taken: Transition, event: Event, offered: Guard, mark: Struct | None) -> Step:
        self.spend(_WORK)
        point, trail = taken.point, taken.point.store.trail
        assert trail
        new = [fact for fact in trail.changed if _decided(point.store.get(fact))]
        origins = provenance.origins_of(Struct("", (*point.threads, *new)))
        for guard in [*point.threads.values(), *[guard for _, guard in origins]]:
            _decided(guard)
        for fact in [*new, mark] if mark else new:
            self.admit(fact)
        if mark in place.facts:
            return Step(event, {}, [], beyond=True)
        if mark:
            store = point.store.draft()
            store.put(mark, True)
            point = point._replace(store=store.finish())
        following = self._place(point)
        return Step(event, self._labels[following.facts], [(True, following)])


def _decided(guard: Guard) -> bool:
    if not isinstance(guard, bool):
        raise NotFinite(COMPARED)
    return guard
