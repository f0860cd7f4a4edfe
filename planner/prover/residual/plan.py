"""The residual plan: the program itself, partially evaluated, taking at each point the first option that is open.

Its guards are the program's own tests and its registers the program's own variables, so it needs neither a graph nor a
game, and piles of facts cost it nothing. It is only a candidate, for the verifier to judge.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from planner.language import parse_condition
from planner.language.patterns import may_match
from planner.model.ast import theory as n
from planner.model.diagnostics import DylogError, Undecided
from planner.model.graphs import strongly_connected_components
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term
from planner.model.plans import graph as plans
from planner.model.semantics.solutions import Env
from planner.model.semantics.unification import EvaluationError
from planner.model.step.continuations import FINISHED
from planner.prover.extraction.minimize import minimize
from planner.prover.residual.generalization import Generalizer
from planner.prover.residual.hazards import hazards, helpful
from planner.prover.residual.steps import Guarded, Offer, Stepper, Way
from planner.prover.residual.terms import register, registers_in, variable_of, written

_MAX_STEPS = 50_000
_MAX_ITEMS = 8  # that one path takes off lists


class Residual(NamedTuple):
    """Unless it `chooses`, the program's tests leave one way on at each point, but for the solutions of a test."""

    plan: plans.PlanGraph
    chooses: bool
    chooses_in_loop: bool


def residual_plan(
    theory: n.Theory, query: n.Query, hurried: bool = False, careful: bool = False, eager: bool = False
) -> Residual | None:
    """Options come as written or, if `hurried`, those first that may end soonest. None if it grows too large.

    A `careful` plan passes over an option that would break a property. An `eager` one prefers those that serve a wish.
    """
    if query.pending():
        return None
    order = _lengths(theory, query) if hurried else _serving(theory, query) if eager else {}
    builder = _Builder(Stepper(theory, query, order, hazards(theory, query) if careful else {}), query)
    try:
        return builder.plan(query.program)
    except (Undecided, DylogError, EvaluationError, RecursionError):
        return None


def _bodies(theory: n.Theory, query: n.Query) -> list[n.Program]:
    return [query.program, *[clause.body for clauses in theory.procedures.values() for clause in clauses]]


def _serving(theory: n.Theory, query: n.Query) -> dict[n.Program, float]:
    """Ranks each part of the program with a helpful step in it before the others."""
    wanted = helpful(theory, query)
    parts = [part for body in _bodies(theory, query) for part in n.parts(body)]
    return {part: -1 for part in parts if any(isinstance(s, n.Step) and s.term.key in wanted for s in n.parts(part))}


def _lengths(theory: n.Theory, query: n.Query) -> dict[n.Program, float]:
    """The fewest events in which each part of the program may finish, whatever its tests say."""
    lengths = {part: inf for body in _bodies(theory, query) for part in reversed(list(n.parts(body)))}

    def length(part: n.Program) -> float:
        if isinstance(part, n.Step):
            return min([lengths[clause.body] for clause in theory.procedures.get(part.term.key, ())], default=1)
        inner = [lengths[child] for child in n.children(part)]
        return min(inner) if isinstance(part, n.Choice | n.If) else sum(inner) if isinstance(part, n.Seq) else 0

    while shorter := {part: new for part, old in lengths.items() if (new := length(part)) < old}:
        lengths |= shorter
    return lengths


class _Path(NamedTuple):
    """What has happened since the last point."""

    taken: tuple[Struct, ...]
    bound: tuple[Struct, ...] = ()  # by guards
    known: tuple[tuple[tuple[str, ...], bool], ...] = ()  # tests, and how they came out
    seen: tuple[Struct, ...] = ()
    items: int = 0  # how many guards have taken a list apart

    def passing(self, guard: Guarded, holds: bool) -> _Path:
        binds = guard.binds if holds else ()
        known = self.known if holds and binds else (*self.known, (guard.tests, holds))
        if not (binds and guard.is_unique):
            return self._replace(taken=self.taken + binds, bound=self.bound + binds, known=known)
        if self.items == _MAX_ITEMS:
            raise Undecided("a choice may pass over any number of a list's items")
        return self._replace(taken=self.taken + binds, known=known, items=self.items + 1)

    def settles(self, guard: Guarded) -> bool | None:
        for tests, holds in self.known:
            if tests == guard.tests:
                return holds
            pair = sorted([*tests, *guard.tests], key=len)
            if pair[1:] == [f"not {pair[0]}"]:
                return not holds
        return None


class _Builder:
    def __init__(self, stepper: Stepper, query: n.Query) -> None:
        sequences = [p for body in _bodies(stepper.theory, query) for p in n.parts(body) if isinstance(p, n.Seq)]
        self.joins = {part for each in sequences for part in each.programs[1:] if isinstance(part, n.If | n.Choice)}
        self.stepper, self.code, self.theory = stepper, stepper.code, stepper.theory
        self.generalizer = Generalizer(self.theory, self.code)
        self.chooses, self.steps = False, 0
        self.nodes: list[plans.Node] = []
        self.points: dict[tuple[Struct, ...], int] = {}
        self.todo: list[tuple[Struct, ...]] = []

    def plan(self, program: n.Program) -> Residual:
        """Starts again whenever a point that has its node turns out to need a more general one."""
        self.generalizer.changed = True
        while self.generalizer.changed:
            self.generalizer.changed = False
            self.nodes, self.points, self.todo = [plans.End()], {}, []
            choosing = set[int]()
            self.nodes[0] = plans.Let((), (), self._point([self.code.push(program, {}, FINISHED)], {}))
            while self.todo and not self.generalizer.changed:
                goals, self.chooses = self.todo.pop(), False
                if (first := self._select(list(goals), _Path(tuple(registers_in(*goals))))) is not None:
                    self.nodes[self.points[goals]] = plans.Let((), (), first)
                choosing.update([self.points[goals]] if self.chooses else [])
        components = strongly_connected_components([0], lambda node: plans.successors(self.nodes[node]))
        in_loop = any(len(nodes) > 1 and not choosing.isdisjoint(nodes) for nodes in components)
        return Residual(minimize(plans.PlanGraph(tuple(self.nodes))), bool(choosing), in_loop)

    def _add(self, node: plans.Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def _point(self, rests: Sequence[Term], env: Env) -> int:
        goals = dict.fromkeys([self._at_call(self.stepper.close(rest, env)) for rest in rests])
        general, values = self.generalizer.generalized(list(goals))
        if general not in self.points:
            self.points[general] = self._add(plans.End())  # it stays so at a dead end
            self.todo.append(general)
        writes = tuple(
            [
                (variable_of(held), written(records.as_value(value)))
                for held, value in values.items()
                if held is not value
            ]
        )
        return self._add(plans.Let(writes, (), self.points[general]))

    def _at_call(self, goal: Struct) -> Struct:
        """A leading call forgets where it was written, so all rounds of a loop are alike."""
        while goal is not FINISHED:
            program, index, variables = self.code.places[goal.name]
            env: Env = dict(zip(variables, goal.args, strict=False))
            if isinstance(program, n.For) and not index:
                return self.stepper.close(self.code.push(program, {}, goal.args[-1], 1, program.items), env)
            if isinstance(program, n.Step) and (call := self.code.calls.get(program.term.key)):
                arguments = self.stepper.fill(program.term, env)
                assert isinstance(arguments, Struct)
                env = dict(zip(t.variables(call.term), arguments.args, strict=True))
                return self.stepper.close(self.code.push(call, env, goal.args[-1]), {})
            if not isinstance(program, n.Seq):
                break
            (following,) = self.stepper.step(goal, ())
            assert isinstance(following, Struct)
            goal = following
        return goal

    def _step(self, way: Struct | Offer, path: _Path) -> tuple[list[Way], _Path]:
        """Recursion that comes round without an event contributes nothing."""
        self.steps += 1
        if self.steps > _MAX_STEPS:
            raise Undecided("the program has too many points")
        if isinstance(way, Offer):
            return self.stepper.step(way, path.taken), path
        return [] if way in path.seen else self.stepper.step(way, path.taken), path._replace(seen=(*path.seen, way))

    def _select(self, ways: list[Way], path: _Path, incoming: tuple[Offer, ...] = ()) -> int | None:
        """The node that takes the first open way, or None at a dead end. A wait takes in all that may come."""
        while ways:
            way, *ways = ways
            if isinstance(way, Guarded):
                if (holds := path.settles(way)) is not None:
                    ways = [*(way.then if holds else way.otherwise), *ways]
                elif not incoming or any(map(self._is_incoming, self._ahead([way], path, True))):
                    return self._branch(way, ways, path, incoming)
                else:
                    self.chooses = True
            elif not self.stepper.is_ready(way):
                if isinstance(way, Struct) and not ways and not incoming and self._is_new_point(way, path):
                    return self._point([way], {})
                following, path = self._step(way, path)
                ways = following + ways
            elif isinstance(way, Offer) and self._is_incoming(way):
                incoming += (way,)
            elif incoming:
                self.chooses = True
            else:
                return self._take(way, ways, path)
        return self._wait(incoming, path) if incoming else None

    def _is_new_point(self, goal: Struct, path: _Path) -> bool:
        """Each loop has a node to come back to, and each `if` of a sequence one for all the ways to it.

        What a guard has bound stays with it until the event, or until a loop has taken an item off a list.
        """
        if path.items and self.generalizer.may_recur(goal):
            return True
        is_shared = self.generalizer.may_recur(goal) or (
            bool(path.known) and self.code.places[goal.name].program in self.joins
        )
        return bool(path.seen) and is_shared and set(registers_in(goal)).isdisjoint(path.bound)

    def _is_incoming(self, way: Way) -> bool:
        return isinstance(way, Offer) and self.stepper.is_incoming(way.term)

    def _ahead(self, ways: list[Way], path: _Path, past_guards: bool) -> Iterator[Way]:
        """The events and ends that the ways lead to, perhaps only by guards that are known to hold."""
        while ways:
            way, *ways = ways
            if isinstance(way, Guarded):
                holds = path.settles(way)
                if holds is not None or past_guards:
                    ways = [*(way.then if holds is not False else ()), *(() if holds else way.otherwise), *ways]
            elif self.stepper.is_ready(way):
                yield way
            else:
                following, path = self._step(way, path)
                ways = following + ways

    def _branch(self, guard: Guarded, rest: list[Way], path: _Path, incoming: tuple[Offer, ...]) -> int | None:
        then = self._select([*guard.then, *rest], path.passing(guard, True), incoming)
        otherwise = self._select([*guard.otherwise, *rest], path.passing(guard, False), incoming)
        if then is None:
            return otherwise
        text = " and ".join(guard.tests)
        text = text[1:-1] if len(guard.tests) == 1 and text.startswith("(") and " or " in text else text
        case = plans.Case(parse_condition(text, self.theory.agent), then, tuple(map(variable_of, guard.binds)))
        later = None if otherwise is None else self.nodes[otherwise]
        if isinstance(later, plans.Branch):
            return self._add(plans.Branch((case, *later.cases)))
        return self._add(plans.Branch((case,) if otherwise is None else (case, plans.Case(None, otherwise))))

    def _take(self, way: Struct | Offer, others: list[Way], path: _Path) -> int:
        """Every way that is sure to offer the same step goes on with it."""
        step = way.term if isinstance(way, Offer) else way
        rivals = self._ahead(others, path, True)
        self.chooses = self.chooses or any((r.term if isinstance(r, Offer) else r) is not step for r in rivals)
        if not isinstance(way, Offer):
            return self._add(plans.End())
        alike = [r for r in self._ahead(others, path, False) if isinstance(r, Offer) and r.term is step]
        rests = [offer.rest for offer in (way, *alike)]
        if not way.outcomes:
            return self._add(plans.Act(_event(step), self._point(rests, {})))
        env = _named(Struct("", (step, *way.outcomes)), path)
        arms = [self._arm(outcome, way.outcomes, env, (), self._point(rests, env)) for outcome in way.outcomes]
        return self._add(plans.Sense(_event(t.rename(step, env.__getitem__)), tuple(arms)))

    def _wait(self, offers: tuple[Offer, ...], path: _Path) -> int:
        """Each solution of a guard is open to the other side, so a reply binds anew what the guard did."""
        alike: dict[Term, list[Offer]] = {}
        for offer in offers:
            numbers: Env = {var: t.Var("", place) for place, var in enumerate(t.variables(offer.term))}
            alike.setdefault(t.rename(offer.term, numbers.__getitem__), []).append(offer)
        arms, patterns = [], [group[0].term for group in alike.values()]
        for pattern, group in zip(patterns, alike.values(), strict=True):
            env = _named(pattern, path)
            env |= {var: t.Var("_", -var.index) for var in env if var.name == "_"}
            values = [env[var] for var in t.variables(pattern)]
            rests = [self.stepper.fill(o.rest, dict(zip(t.variables(o.term), values, strict=True))) for o in group]
            again = [] if pattern.flags & t.UNEVALUATED else [r for r in registers_in(pattern) if r in path.bound]
            arms.append(self._arm(pattern, patterns, env, again, self._point(rests, {})))
        return self._add(plans.Wait(tuple(arms)))

    def _arm(self, pattern: Term, every: Sequence[Term], env: Env, again: Sequence[Struct], then: int) -> plans.Arm:
        """Types are written only where they tell arms apart."""
        typed = any(other is not pattern and may_match(written(other), written(pattern)) for other in every)
        binds = [*registers_in(*env.values()), *again]
        return plans.Arm(written(t.rename(pattern, env.__getitem__), typed), tuple(map(variable_of, binds)), then)


def _event(term: Term) -> Struct:
    event = written(records.as_value(term), typed=False)
    assert isinstance(event, Struct)
    return event


def _named(pattern: Term, path: _Path) -> Env:
    """A new register for each variable of a pattern."""
    env: Env = {}
    for var in t.variables(pattern):
        env[var] = register(var.name, [*path.taken, *env.values()])
    return env
