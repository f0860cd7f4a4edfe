"""Turns grounded locations into a task over bit masks, with one bit for each location and each fact.

A backward liveness analysis finds the facts that can still be read at each location, and the task keeps no others. So
states that differ only in dead facts are one, and the task's runs are still just those of the locations.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import cached_property

from planner.explicit.concrete_steps import ConcreteStepper
from planner.explicit.limits import Growing, Limits, NotFinite, TooLarge
from planner.explicit.locations import Edge, Grounder, Location
from planner.explicit.steps import Stepper
from planner.explicit.symbolic_steps import SymbolicStepper
from planner.explicit.values import COMPARED, Inputs, all_inputs
from planner.model.ast.theory import Property
from planner.model.diagnostics import Undecided
from planner.model.graphs import strongly_connected_components
from planner.model.logic import formulas
from planner.model.logic.formulas import Formula, Guard
from planner.model.semantics.unification import EvaluationError
from planner.model.step.events import Event
from planner.search.conditions import ALWAYS, NEVER, Condition, all_of, any_of, assuming, cases, negate, union
from planner.search.reachability import Reachability
from planner.search.state_graph import Effort, Exhausted
from planner.search.task import Effect, Operator, Outcome, Task
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.deadline import Deadline, OutOfTime

_MAX_SIZE = 200_000  # of a guard, with each shared part written out
_ROUNDS = 4
_FEW_NUMBERS = 12


class _Translator:
    """From guards to conditions."""

    def __init__(self) -> None:
        self._read: dict[Formula, tuple[int, int]] = {}
        self._conditions: dict[tuple[Formula, bool], Condition] = {}

    def _measure(self, formula: Formula) -> tuple[int, int]:
        if formula not in self._read:
            if formula.op == "symbol":
                self._read[formula] = 1 << formula.newest, 1
            elif not formula.parts:
                raise NotFinite(COMPARED)
            else:
                masks, sizes = zip(*map(self._measure, formula.parts), strict=True)
                self._read[formula] = union(masks), sum(sizes)
        return self._read[formula]

    def reads(self, guard: Guard) -> int:
        if isinstance(guard, bool):
            return 0
        facts, size = self._measure(guard)
        if size > _MAX_SIZE:
            raise TooLarge("a condition is too large to write out")
        return facts

    def condition(self, guard: Guard, holds: bool = True) -> Condition:
        if isinstance(guard, bool):
            return ALWAYS if guard == holds else NEVER
        if (guard, holds) not in self._conditions:
            if guard.op == "symbol":
                found = Condition(true=self.reads(guard)) if holds else Condition(false=self.reads(guard))
            elif guard.op == "not":
                found = self.condition(guard.parts[0], not holds)
            else:
                self.reads(guard)
                join = all_of if (guard.op == "and") == holds else any_of
                found = join([self.condition(part, holds) for part in guard.parts])
            self._conditions[guard, holds] = found
        return self._conditions[guard, holds]


class GroundQuery:
    """A query as a task, for one choice of the inputs.

    Past a state of `faults` or `beyond`, the task means nothing. A fault with an event is met by taking that event.
    """

    def __init__(self, grounder: Grounder, inputs: Inputs, deadline: Deadline) -> None:
        self.inputs, self._locations, self._readings = inputs, grounder.locations, grounder.readings
        self._translator = _Translator()
        self._condition, self._reads = self._translator.condition, self._translator.reads
        self._live = self._liveness()
        self._operators = {location: list(self._operators_at(location)) for location in self._locations}
        first = self._locations[0]
        initial = grounder.stepper.initial & self._live[first] | _bit(first)
        self.task = Task(initial, [operator for group in self._operators.values() for operator in group])
        self.reach = Reachability(self.task, lambda: Effort(grounder.limits.effort, deadline.check))
        self.truth = {prop: self._condition(reading.truth) for prop, reading in self._readings.items()}
        self.faults = [*self._where("fault"), *self._faults_of_properties()]
        self.beyond = [condition for condition, _ in self._where("beyond")]

    def _liveness(self) -> dict[Location, int]:
        reads = {prop: self._reads(truth) | self._reads(fault) for prop, (truth, fault) in self._readings.items()}
        everywhere = union([facts for prop, facts in reads.items() if prop.kind != "goal"])
        live = {}
        for location in self._locations:
            guards = [location.fault, location.beyond, *[move.guard for move in location.moves]]
            guards += [
                g for edge in location.edges for g in (edge.guard, edge.fault, edge.beyond, *edge.targets.values())
            ]
            ends = any(move.choice.kind == "end" for move in location.moves)
            live[location] = union([everywhere, *map(self._reads, guards), *(reads.values() if ends else ())])
        while True:
            before = dict(live)
            for location in reversed(self._locations):
                live[location] |= union([self._live_before(edge, _live_after(edge, live)) for edge in location.edges])
            if live == before:
                return live

    def _live_before(self, edge: Edge, after: int) -> int:
        updates = [(symbol, guard) for symbol, guard in edge.updates.items() if after >> symbol.newest & 1]
        kept = after & ~union([1 << symbol.newest for symbol, _ in updates])
        return union([kept, *[self._reads(guard) for _, guard in updates]])

    def _operators_at(self, location: Location) -> Iterator[Operator]:
        for move in location.moves:
            condition = all_of([Condition(_bit(location)), self._condition(move.guard)])
            outcomes = [self._outcome(location, condition, edge) for edge in move.edges]
            yield Operator(move.choice, condition, tuple(outcomes))

    def _outcome(self, location: Location, known: Condition, edge: Edge) -> Outcome:
        after = _live_after(edge, self._live)
        updates = {1 << symbol.newest: guard for symbol, guard in edge.updates.items() if after >> symbol.newest & 1}
        updates |= {_bit(target): guard for target, guard in edge.targets.items() if target is not location}
        stays = edge.targets.get(location, False)
        effects = {ALWAYS: [0, self._live[location] & ~after]}
        effects.setdefault(assuming(known, self._condition(stays, False)), [0, 0])[1] |= _bit(location)
        for bit, guard in updates.items():
            adds = assuming(Condition(known.true & ~bit, known.false | bit), self._condition(guard))
            deletes = assuming(Condition(known.true | bit, known.false & ~bit), self._condition(guard, False))
            if deletes is not NEVER and self._reads(guard) & bit:
                adds = all_of([adds, Condition(false=bit)])
            effects.setdefault(adds, [0, 0])[0] |= bit & ~known.true
            effects.setdefault(deletes, [0, 0])[1] |= bit & ~known.false
        kept = [Effect(when, *masks) for when, masks in effects.items() if when is not NEVER and any(masks)]
        return Outcome(edge.result, assuming(known, self._condition(edge.guard)), kept)

    def _where(self, hazard: str) -> Iterator[tuple[Condition, Event | None]]:
        for location in self._locations:
            guards: list[tuple[Guard, Event | None]] = [(getattr(location, hazard), None)]
            for move in location.moves:
                risky = [edge for edge in move.edges if getattr(edge, hazard) is not False]
                guards += [(formulas.all_of([move.guard, e.guard, getattr(e, hazard)]), e.result.event) for e in risky]
            for guard, event in guards:
                if (condition := all_of([Condition(_bit(location)), self._condition(guard)])) is not NEVER:
                    yield condition, event

    def _faults_of_properties(self) -> Iterator[tuple[Condition, None]]:
        for prop, reading in self._readings.items():
            for read in cases(self.task.ends) if prop.kind == "goal" else [ALWAYS]:
                if (condition := all_of([read, self._condition(reading.fault)])) is not NEVER:
                    yield condition, None

    def targets(self, prop: Property) -> list[Condition]:
        """The states that break a property or, for `sometimes`, show it."""
        if prop.kind == "finishes":
            found = [
                all_of([Condition(_bit(location)), *[negate(operator.condition) for operator in operators]])
                for location, operators in self._operators.items()
            ]
        elif prop.kind == "goal":
            found = [all_of([end, negate(self.truth[prop])]) for end in cases(self.task.ends)]
        else:
            found = [negate(self.truth[prop]) if prop.kind == "always" else self.truth[prop]]
        return [condition for condition in found if condition is not NEVER]

    @cached_property
    def _cyclic(self) -> list[Location]:
        """Those that are in a loop of the program, whatever the facts."""

        def control(location: Location) -> object:
            return frozenset(location.place.threads), location.cursor

        following: dict[object, list[object]] = {}
        for location in self._locations:
            targets = [control(target) for edge in location.edges for target in edge.targets]
            following.setdefault(control(location), []).extend(targets)
        components = strongly_connected_components(following, following.__getitem__)
        looping = {at for component in components for at in component if component[1:] or at in following[at]}
        return [location for location in self._locations if control(location) in looping]

    @property
    def acyclic(self) -> int:
        """The bits of the other locations."""
        return union(map(_bit, self._locations)) & ~union(map(_bit, self._cyclic))

    @cached_property
    def _repeating(self) -> list[Location]:
        """Those in a loop, and those that offer an act again and again, as the rounds of a bounded loop do."""
        acts = {at: {move.choice for move in at.moves if move.choice.term} for at in self._locations}
        offers = Counter([act for some in acts.values() for act in some])
        again = [at for at, some in acts.items() if any(offers[act] >= _ROUNDS for act in some)]
        return list(dict.fromkeys([*self._cyclic, *again]))

    @property
    def repeating(self) -> int:
        return union(map(_bit, self._repeating))

    @property
    def facts_changed_in_loops(self) -> int:
        bits = {symbol for location in self._repeating for edge in location.edges for symbol in edge.updates}
        return len(bits) + len({fact for location in self._repeating for fact in location.place.facts})


def _bit(location: Location) -> int:
    return 1 << location.symbol.newest


def _live_after(edge: Edge, live: dict[Location, int]) -> int:
    return union([live[target] for target in edge.targets])


def ground_query(problem: Problem, limits: Limits, deadline: Deadline) -> list[GroundQuery]:
    """One for each choice of the inputs. Raises NotFinite.

    On all states at once, each new number costs more than the last. So past a few, it first tries state by state.
    """
    with deadline.timing("grounding"):
        try:
            return _ground(problem, limits._replace(numbers=_FEW_NUMBERS), SymbolicStepper, deadline)
        except TooLarge as limit:
            is_growing = isinstance(limit, Growing)
        with suppress(TooLarge) if is_growing else nullcontext():
            return _ground(problem, limits, ConcreteStepper, deadline)
        return _ground(problem, limits, SymbolicStepper, deadline)


def _ground(problem: Problem, limits: Limits, kind: type[Stepper], deadline: Deadline) -> list[GroundQuery]:
    work = Effort(limits.work, deadline.check)
    try:
        found = [
            GroundQuery(Grounder(problem, inputs, limits, kind, work.spend), inputs, deadline)
            for inputs in all_inputs(problem.theory, limits.values)
        ]
    except OutOfTime:
        raise
    except Exhausted:
        raise TooLarge("it has too many steps and facts") from None
    except (Undecided, EvaluationError, RecursionError) as limit:
        raise NotFinite(limit) from None
    deadline.count("ground operators", sum(len(each.task.operators) for each in found))
    return found
