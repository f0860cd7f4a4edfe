"""The step function on all states at once: each fact that can change has a Boolean symbol for its guard.

One call of `Machine.step` on that store gives each fact's new guard, as a formula over the old ones. That is exact for
each state that differs from the first only in facts with symbols. A fact that a step changes for the first time gets a
symbol, and that makes a new version.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from planner.explicit.limits import Growing, TooLarge
from planner.explicit.steps import Place, Reading, Step, Stepper
from planner.model.ast.theory import Property
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Symbol, assuming, both, either, negate
from planner.model.logic.terms import Struct, Term, Traced
from planner.model.semantics import provenance
from planner.model.semantics.store import OCCURRED, Store, Trail
from planner.model.step.events import Event, Point, Transition

_MAX_CASES = 64


class SymbolicStepper(Stepper):
    outgrown = Growing

    def _begin(self, point: Point) -> None:
        self.first = Place(tuple(point.threads))
        self._symbols: dict[Struct, Symbol] = {}
        self._store = Store(trail=Trail((), None, 0))
        for fact, _ in point.store:
            self._store.put(fact, True)

    def store(self, place: Place) -> Store:
        return self._store

    def readings(self) -> dict[Property, Reading]:
        return {prop: self._read(prop, self.first) for prop in self.properties}

    def _digest(self, place: Place, taken: Transition, event: Event, offered: Guard, mark: Struct | None) -> Step:
        store = taken.point.store
        assert store.trail
        written = {fact: store.get(fact) for fact in store.trail.changed}
        for fact in [fact for fact in written if fact.flags & t.TRACED and _origin_guards([fact])]:
            guard = written.pop(fact)
            for case, (known,) in settled({fact: True}, True):
                written[known] = either(written.get(known, store.get(known)), both(guard, case))
        repeated = self._store.get(mark) if mark else False
        updates = {self._symbol(fact): guard for fact, guard in (written | {mark: True} if mark else written).items()}
        arrivals = [(case, Place(threads)) for case, threads in settled(taken.point.threads, offered)]
        return Step(event, updates, arrivals, beyond=repeated)

    def _symbol(self, fact: Struct) -> Symbol:
        if fact not in self._symbols:
            if fact.name == OCCURRED:
                raise Growing("it counts events, which are never the same twice")
            self.admit(fact)
            symbol = self._symbols[fact] = self.new_symbol()
            self.initial |= (self._store.get(fact) is True) << symbol.newest
            self._store.put(fact, symbol)
            self.version += 1
        return self._symbols[fact]


def _origin_guards(terms: Sequence[Term]) -> list[Guard]:
    parts = [part for term in terms for part in provenance.traced_parts(term)]
    return [guard for part in parts for _, guard in (*part.own, *part.via) if guard is not True]


def settled(terms: dict[Struct, Guard], known: Guard) -> list[tuple[Guard, tuple[Struct, ...]]]:
    """Splits the states in which `known` holds, by which of the terms are there and which origins they have."""
    guards = list(dict.fromkeys([*terms.values(), *_origin_guards(list(terms))]))
    found = []
    for case, values in _cases(True, known, list(map(assuming(known).guard, guards))):
        truth = dict(zip(guards, values, strict=True)) | {True: True}
        there = [_with_origins(term, truth) for term, guard in terms.items() if truth[guard]]
        found.append((case, tuple(dict.fromkeys([term for term in there if isinstance(term, Struct)]))))
        if len(found) > _MAX_CASES:
            raise TooLarge(f"after one step the program can go on in over {_MAX_CASES} combinations of ways")
    return found


def _cases(case: Guard, known: Guard, guards: list[Guard]) -> Iterator[tuple[Guard, list[Guard]]]:
    """Shannon expansion, until each guard is True or False."""
    unsettled = next((guard for guard in guards if not isinstance(guard, bool)), None)
    if unsettled is None:
        yield case, guards
        return
    for test in (unsettled, negate(unsettled)):
        given = assuming(test)
        if (left := given.guard(known)) is not False:
            yield from _cases(both(case, test), left, list(map(given.guard, guards)))


def _with_origins(term: Term, truth: dict[Guard, Guard]) -> Term:
    if isinstance(term, Traced):
        own, via = ([(origin, True) for origin, guard in side if truth[guard]] for side in (term.own, term.via))
        return provenance.trace(_with_origins(term.value, truth), tuple(own), tuple(via))
    if isinstance(term, Struct) and term.flags & t.TRACED:
        return Struct(term.name, tuple([_with_origins(arg, truth) for arg in term.args]))
    return term
