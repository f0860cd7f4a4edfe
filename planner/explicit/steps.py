"""Calls of the step function for grounding, each made once. No law is read here or anywhere else in this package.

There are two ways to hold the facts: as bits (`symbolic_steps`), or as a part of the place (`concrete_steps`). Either
way a result is exact, unless it is of an older `version` or says that the step leads `beyond` what is known.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from planner.explicit.limits import Limits, NotFinite, TooLarge
from planner.explicit.values import COMPARED, FiniteDomain, is_picked
from planner.model.ast.theory import Property, own_terms
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Symbol, any_of
from planner.model.logic.terms import Struct, Term
from planner.model.semantics import provenance
from planner.model.semantics.context import programs
from planner.model.semantics.faults import Fault
from planner.model.semantics.store import Store
from planner.model.step.continuations import past_calls
from planner.model.step.events import Event, Options, Point, Transition
from planner.model.step.machine import Machine

_MAX_CHANGES = 2000  # of one step
_RANGE = re.compile(r"([0-9]{1,30})(?:\s*\.\.\s*([0-9]{1,3})\b)?")
_RECEIVED = "received "


class Place(NamedTuple):
    """The continuations that are open, and the facts that are not held as bits."""

    threads: tuple[Struct, ...]
    facts: frozenset[Struct] = frozenset()


class Step(NamedTuple):
    """`updates` are the bits' new values. The guards of `arrivals` exclude each other."""

    event: Event
    updates: dict[Symbol, Guard]
    arrivals: list[tuple[Guard, Place]]
    fault: Guard = False
    beyond: Guard = False


class Reading(NamedTuple):
    """A property's condition."""

    truth: Guard
    fault: Guard


class Stepper(ABC):
    """A symbol's index is its bit in a state, and `initial` has the bits of the first."""

    first: Place
    outgrown: type[NotFinite]

    def __init__(self, machine: Machine, domain: FiniteDomain, limits: Limits, spend: Callable[[int], None]) -> None:
        self.machine, self.domain, self.limits, self.spend = machine, domain, limits, spend
        start, theory = machine.start(), machine.theory
        if start.faults or any(guard is not True for _, guard in start.point.store):
            raise NotFinite(COMPARED)
        self.properties = [prop for prop in machine.query.properties if prop.condition and prop.kind != "hides"]
        self.initial = self.version = self._bits = 0
        self._entered: dict[Struct, Struct] = {}
        self._options: dict[Place, tuple[int, Options]] = {}
        self._steps: dict[tuple[Place, Event], tuple[int, Step]] = {}
        known = [term for part in programs(theory, machine.query) for term in own_terms(part)]
        known += [rule.head for group in theory.rules.values() for rule in group]
        known += [fact for fact, _ in start.point.store] + list(start.point.threads)
        self._numbers = {number for term in known for number in numbers_in(term)}
        for low, high in [found for source in theory.sources for found in _RANGE.findall(source.text)]:
            self._numbers.update(range(int(low), int(high or low) + 1))
        self._most_numbers = len(self._numbers) + limits.numbers
        self._largest = max(limits.numbers, max(map(abs, self._numbers), default=0) * limits.growth)
        self._most_depth = max([term.depth for term in known if isinstance(term, Struct)]) + limits.growth
        self._begin(start.point)

    @abstractmethod
    def _begin(self, point: Point) -> None:
        """Sets `first`."""

    @abstractmethod
    def store(self, place: Place) -> Store: ...

    @abstractmethod
    def _digest(self, place: Place, taken: Transition, event: Event, offered: Guard, mark: Struct | None) -> Step:
        """A step that sets a `mark` which is already set leads beyond what is known."""

    @abstractmethod
    def readings(self) -> dict[Property, Reading]:
        """In terms of the bits."""

    def must_restart(self) -> bool:
        """Whether something has been asked about that was not kept. The next stepper will keep it."""
        return not self.machine.context.watched.keys() >= self.domain.watched.keys()

    def new_symbol(self) -> Symbol:
        self._bits += 1
        return Symbol(self._bits - 1, "bool", "bit")

    def point(self, place: Place, serial: Term = 0) -> Point:
        return Point(dict.fromkeys(place.threads, True), self.store(place), serial)

    def admit(self, term: Struct) -> None:
        """Raises unless a new fact or continuation is within the limits."""
        if term.flags & t.SYMBOLIC and any(map(is_picked, t.subterms(term))):
            raise NotFinite("it keeps a value that has too many others beside it to list")
        self._numbers.update(numbers := numbers_in(term))
        is_too_far = any(abs(number) > self._largest for number in numbers)
        if is_too_far or len(self._numbers) > self._most_numbers or term.depth > self._most_depth:
            raise self.outgrown("it keeps making new numbers or terms")

    def past_calls(self, place: Place) -> Place:
        """So the first round of a procedure's loop is at the same place as the others."""
        for goal in [goal for goal in place.threads if goal not in self._entered]:
            self._entered[goal] = goal
            with suppress(Undecided):
                self._entered[goal] = past_calls(self.machine.evaluator(self.point(place)), self.machine.code, goal)
        return place._replace(threads=tuple([self._entered[goal] for goal in place.threads]))

    def options(self, place: Place) -> Options:
        if place not in self._options or self._options[place][0] != self.version:
            self._options[place] = self.version, self.machine.options(self.point(place))
            self.spend(1 + len(self._options[place][1].acts))
        return self._options[place][1]

    def step(self, place: Place, event: Event, offered: Guard, exact: bool) -> Step:
        """Takes an event of the last `options`, wherever it is `offered`. Unless `exact`, an old result will do."""
        if (old := self._steps.get((place, event))) and (old[0] == self.version or not exact):
            return old[1]
        version, at = self._options[place]
        self._steps[place, event] = version, self._take(place, at, event, offered)
        return self._steps[place, event][1]

    def _take(self, place: Place, at: Options, event: Event, offered: Guard) -> Step:
        """A reception is named by its message, so that the order of replies makes no new states.

        That tells receptions apart only while no message comes twice, so the name is also a mark.
        """
        name = Struct(_RECEIVED, (t.plain(_whole(event)),))
        try:
            taken = self.machine.step(self.point(place, name), at, event)
        except DylogError:
            return Step(event, {}, [], fault=True)
        except Undecided:
            return Step(event, {}, [], beyond=True)
        self.spend(4 + len(taken.changes) + len(taken.faults))
        if len(taken.changes) > _MAX_CHANGES:
            raise TooLarge("one step may change too many beliefs")
        # As a rule a change is repeated, or clashes, once for each value that some fluent may have had.
        repeats = len(taken.changes) - len({(change.literal, change.sure) for change in taken.changes})
        if max(repeats // 4, len(taken.faults)) > 2 * self.limits.numbers:
            raise self.outgrown("one step meets too many values")
        assert taken.event
        origins = [origin for origin, _ in provenance.origins_of(_whole(taken.event))]
        is_named = any(part is name for origin in origins for part in t.subterms(origin))
        step = self._digest(place, taken, taken.event, offered, name if is_named else None)
        return step._replace(fault=any_of([guard for guard, _ in taken.faults]))

    def _read(self, prop: Property, place: Place) -> Reading:
        faults: list[Fault] = []
        try:
            with self.machine.context.faults.collecting(faults):
                truth = self.machine.holds(self.point(place), prop.condition)
        except DylogError:
            return Reading(False, True)
        return Reading(truth, any_of([guard for guard, _ in faults]))


def numbers_in(term: Term) -> list[int]:
    return [part for part in t.subterms(term) if isinstance(part, int)]


def _whole(event: Event) -> Struct:
    return event.term if event.outcome is None else Struct("", (event.term, event.outcome))
