"""The step function on all states at once: each fact that can change has a Boolean symbol for its guard.

One call of `Machine.step` on that store gives each fact's new guard, as a formula over the old ones. So no law is read
here. A fact that a step changes for the first time gets a symbol, and that outdates all earlier results.

Invariant: a result that is not outdated is exact for each state that differs from the first only in facts with symbols,
except where it says that the step leads `beyond` the limits.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from planner.explicit.limits import Limits, NotFinite
from planner.explicit.values import COMPARED, FiniteDomain
from planner.model.ast.theory import own_terms
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Symbol, any_of, assuming, both, either, negate
from planner.model.logic.terms import Struct, Term, Traced
from planner.model.semantics import provenance
from planner.model.semantics.context import programs
from planner.model.semantics.store import Store, Trail
from planner.model.step.continuations import past_calls
from planner.model.step.events import Event, Options, Point, Transition
from planner.model.step.machine import Machine

_MAX_CASES = 64
_MAX_CHANGES = 2000
_WORK_PAST_A_LIMIT = 5000
_RECEIVED = "received "

Threads = tuple[Struct, ...]
"""The continuations that are open."""


class Step(NamedTuple):
    """`updates` are the new guards. The guards of `arrivals` exclude each other."""

    event: Event
    updates: dict[Symbol, Guard]
    arrivals: list[tuple[Guard, Threads]]
    fault: Guard = False
    beyond: Guard = False


class Stepper:
    """`version` counts the facts with symbols. A symbol's index is its bit in a state."""

    def __init__(self, machine: Machine, limits: Limits, spend: Callable[[int], None]) -> None:
        self.machine, self.limits, self._spend = machine, limits, spend
        self.start = machine.start()
        self.store = Store(trail=Trail((), None, 0))
        for fact, guard in self.start.point.store:
            if guard is not True:
                raise NotFinite(COMPARED)
            self.store.put(fact, True)
        self.initial = self.version = self._bits = 0
        self._symbols: dict[Struct, Symbol] = {}
        self._entered: dict[Struct, Struct] = {}
        self._options: dict[Threads, tuple[int, Options]] = {}
        self._steps: dict[tuple[Threads, Event], tuple[int, Step]] = {}
        theory = machine.theory
        known = [term for part in programs(theory, machine.query) for term in own_terms(part)]
        known += [rule.head for group in theory.rules.values() for rule in group]
        known += [fact for fact, _ in self.store] + list(self.start.point.threads)
        self._numbers = {number for term in known for number in _numbers_in(term)}
        self._numbers.update(int(n) for source in theory.sources for n in re.findall("[0-9]{1,30}", source.text))
        self._most_numbers = len(self._numbers) + limits.numbers
        self._most_depth = max([term.depth for term in known if isinstance(term, Struct)]) + limits.depth
        self._work_left: int | None = None

    def new_symbol(self) -> Symbol:
        self._bits += 1
        return Symbol(self._bits - 1, "bool", "bit")

    def point(self, threads: Threads = (), serial: Term = 0) -> Point:
        return Point(dict.fromkeys(threads, True), self.store, serial)

    def spend(self, work: int) -> None:
        """Once something has outgrown the limits, the rest is worth grounding only if it is small."""
        self._spend(work)
        if self._work_left is not None:
            self._work_left -= work
            if self._work_left < 0:
                raise NotFinite("it keeps making new numbers or terms")

    def admits(self, term: Struct) -> bool:
        """Whether a new fact or continuation is within the limits. The answer for a term never changes."""
        new = set(_numbers_in(term)) - self._numbers
        if term.depth <= self._most_depth and len(self._numbers) + len(new) <= self._most_numbers:
            self._numbers |= new
            return True
        self._work_left = _WORK_PAST_A_LIMIT * self.limits.depth if self._work_left is None else self._work_left
        return False

    def past_calls(self, goal: Struct) -> Struct:
        """So the first round of a procedure's loop is at the same location as the others."""
        if goal not in self._entered:
            self._entered[goal] = goal
            with suppress(Undecided):
                self._entered[goal] = past_calls(self.machine.evaluator(self.point()), self.machine.code, goal)
        return self._entered[goal]

    def options(self, threads: Threads) -> Options:
        if threads not in self._options or self._options[threads][0] != self.version:
            self._options[threads] = self.version, self.machine.options(self.point(threads))
            self.spend(1 + len(self._options[threads][1].acts))
        return self._options[threads][1]

    def step(self, threads: Threads, event: Event, offered: Guard, exact: bool) -> Step:
        """Takes an event of the last `options`, wherever it is `offered`. Unless `exact`, an old result will do."""
        if (old := self._steps.get((threads, event))) and (old[0] == self.version or not exact):
            return old[1]
        version, at = self._options[threads]
        name = t.plain(Struct(_RECEIVED, (event.term, event.outcome or t.NIL)))
        assert isinstance(name, Struct)
        try:
            taken = self.machine.step(self.point(threads, name), at, event)
        except DylogError:
            step = Step(event, {}, [], fault=True)
        except Undecided:
            step = Step(event, {}, [], beyond=True)
        else:
            step = self._digest(taken, offered, name)
        self._steps[threads, event] = version, step
        return step

    def _digest(self, taken: Transition, offered: Guard, name: Struct) -> Step:
        event, store = taken.event, taken.point.store
        assert event and store.trail
        self.spend(4 + len(taken.changes))
        if len(taken.changes) > _MAX_CHANGES:
            raise NotFinite(f"one step may change over {_MAX_CHANGES} beliefs")
        written = {fact: store.get(fact) for fact in store.trail.changed}
        for fact in [fact for fact in written if fact.flags & t.TRACED and _origin_guards([fact])]:
            guard = written.pop(fact)
            for case, (settled,) in _settled({fact: True}, True):
                written[settled] = either(written.get(settled, store.get(settled)), both(guard, case))
        beyond: list[Guard] = []
        if _is_named(Struct("", (event.term, event.outcome or t.NIL)), name):
            # A reception is named by its message, so that the order of replies makes no new states. That tells
            # receptions apart only while no message comes twice.
            beyond.append(self.store.get(name))
            written[name] = True
        updates = {}
        for fact, guard in written.items():
            if symbol := self._symbol(fact):
                updates[symbol] = guard
            else:
                beyond.append(guard)
        arrivals = _settled(taken.point.threads, offered)
        return Step(event, updates, arrivals, any_of([guard for guard, _ in taken.faults]), any_of(beyond))

    def _symbol(self, fact: Struct) -> Symbol | None:
        if fact not in self._symbols and self.admits(fact):
            symbol = self._symbols[fact] = self.new_symbol()
            self.initial |= (self.store.get(fact) is True) << symbol.newest
            self.store.put(fact, symbol)
            self.version += 1
        return self._symbols.get(fact)

    def has_unwatched(self) -> bool:
        """Whether `learns` has asked about a fluent whose history was not kept. From now on it is."""
        context = self.machine.context
        assert isinstance(context.unknowns, FiniteDomain)
        count = len(context.watched)
        context.watched |= context.unknowns.asked
        return len(context.watched) > count


def _numbers_in(term: Term) -> list[int]:
    return [part for part in t.subterms(term) if isinstance(part, int)]


def _is_named(term: Struct, name: Struct) -> bool:
    """Whether a value in it is an origin that goes by this name."""
    origins = [origin for origin, _ in provenance.origins_of(term) if origin.name == provenance.RECEPTION]
    return any(part is name for origin in origins for part in t.subterms(origin))


def _origin_guards(terms: Sequence[Term]) -> list[Guard]:
    parts = [part for term in terms for part in provenance.traced_parts(term)]
    return [guard for part in parts for _, guard in (*part.own, *part.via) if guard is not True]


def _settled(terms: dict[Struct, Guard], known: Guard) -> list[tuple[Guard, tuple[Struct, ...]]]:
    """Splits the states in which `known` holds, by which of the terms are there and which origins they have."""
    guards = list(dict.fromkeys([*terms.values(), *_origin_guards(list(terms))]))
    found = []
    for case, values in _cases(True, known, list(map(assuming(known).guard, guards))):
        truth = dict(zip(guards, values, strict=True)) | {True: True}
        there = [_with_origins(term, truth) for term, guard in terms.items() if truth[guard]]
        found.append((case, tuple(dict.fromkeys([term for term in there if isinstance(term, Struct)]))))
        if len(found) > _MAX_CASES:
            raise NotFinite(f"after one step the program can go on in over {_MAX_CASES} combinations of ways")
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
