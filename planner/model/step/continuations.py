"""Continuations, and their closure under silent steps: tests, calls and choices, which make no event.

A continuation is a term: a label for a place in a program, the values of the variables that matter there, and
the continuation that follows. So continuations are compared, renamed and merged like any other term.

A point holds every continuation that the events so far leave open, as in the subset construction for automata. So a
choice between clauses is made only when an event tells them apart.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from planner.model.ast.theory import (
    REST,
    Choice,
    Clause,
    Condition,
    For,
    If,
    Program,
    Seq,
    Step,
    Test,
    Theory,
    While,
    children,
    own_terms,
)
from planner.model.diagnostics import DylogError, Span, Undecided
from planner.model.graphs import DepthFirst, depth_first
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.containers import as_suffix
from planner.model.logic.formulas import Guard, at_most, both, either, negate
from planner.model.logic.terms import Struct, Term, Var
from planner.model.semantics import provenance
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.data.containers import first_and_rest
from planner.model.semantics.data.record_matching import unwrapped
from planner.model.semantics.faults import Fault, as_fault
from planner.model.semantics.solutions import Env, total
from planner.model.semantics.unification import EvaluationError, need_number

FINISHED = Struct("finished ")
Pause = Callable[[Struct, Term], bool]  # of a continuation, and what it has left of a list
MAX_SILENT_STEPS = 200_000
MAX_STACK = 300
_READING = (Test, If, While)

Threads = dict[Struct, Guard]
"""Continuations, each with the condition under which it is open."""


class Place(NamedTuple):
    program: Program
    index: int  # type: ignore[assignment]  # the next part of a sequence; 1 for a `for` that is under way
    variables: tuple[Var, ...]

    @property
    def span(self) -> Span:
        return self.program.programs[self.index].span if isinstance(self.program, Seq) else self.program.span


class Offer(NamedTuple):
    """An event that a continuation has reached. `term` and `rest` share their variables."""

    guard: Guard
    term: Struct
    rest: Term
    span: Span


class Obstacle(NamedTuple):
    """Why a continuation stopped: a test, a precondition, or a call that no clause takes."""

    span: Span
    term: Term | None
    condition: Condition | None
    env: Env
    name: str | None = None  # of the filter


@dataclass(eq=False, repr=False)
class Expansion:
    """Where the silent steps of some continuations lead."""

    offers: list[Offer] = field(default_factory=list)
    finished: Guard = False
    finished_at: int = 0  # how many offers a depth-first reading meets before the end
    obstacles: list[Obstacle] = field(default_factory=list)
    # In a proof, where a loop goes on through a list of unknown length with no event. Each has what is left of it.
    paused: dict[Struct, Term] = field(default_factory=dict)
    frontier: Threads = field(default_factory=dict)  # if any are: they, and those at an event or finished, in order
    # The silent steps themselves: where each goal leads, when it is reached, and the offer of each that has one.
    following: dict[Term, list[tuple[Guard, Term]]] = field(default_factory=dict)
    guards: dict[Term, Guard] = field(default_factory=dict)
    reached: dict[Term, Offer] = field(default_factory=dict)

    @property
    def next_rounds(self) -> Threads:
        return {goal: guard for goal, guard in self.frontier.items() if goal in self.paused}


class Code:
    """Labels for the places in a theory's programs."""

    def __init__(self, theory: Theory) -> None:
        self.places: dict[str, Place] = {}
        self._labels: dict[tuple[Program, int], str] = {}
        self._free: dict[Program, list[Var]] = {}
        self.procedures = theory.procedures
        self.productive = _productive(theory)
        self.calls = {
            (name, arity): Step(Struct(name, tuple([Var("Argument", n) for n in range(arity)])), clauses[0].span)
            for (name, arity), clauses in theory.procedures.items()
        }

    def push(self, program: Program, env: Env, rest: Term, index: int = 0, *extra: Term) -> Term:
        """The continuation that runs `program` and then `rest`. It still has to be resolved in `env`."""
        while isinstance(program, Seq) and index >= len(program.programs) - 1:
            if index == len(program.programs):
                return rest
            program, index = program.programs[index], 0
        label = self._labels.get((program, index)) or self._label(program, index)
        return Struct(label, (*[env.get(var, var) for var in self.places[label].variables], *extra, rest))

    def _label(self, program: Program, index: int) -> str:
        if isinstance(program, Seq):
            live: dict[Var, None] = {}
            for i in reversed(range(len(program.programs))):
                live |= dict.fromkeys(self.free(program.programs[i]))
                self._name(program, i, tuple(live))
        else:
            self._name(program, index, tuple(self.free(program)))
        return self._labels[program, index]

    def _name(self, program: Program, index: int, variables: tuple[Var, ...]) -> None:
        label = self._labels[program, index] = f"@{len(self.places)}"
        self.places[label] = Place(program, index, variables)

    def free(self, program: Program) -> list[Var]:
        if program not in self._free:
            found = t.variables(*own_terms(program)) + [var for part in children(program) for var in self.free(part)]
            own = program.variable if isinstance(program, For) else None
            self._free[program] = [var for var in dict.fromkeys(found) if var.name != "_" and var is not own]
        return self._free[program]

    def clauses(self, place: Place) -> Sequence[Clause]:
        """Those of the procedure, if the place is that of a call whose arguments have been worked out."""
        step = place.program
        return (
            self.procedures[step.term.key] if isinstance(step, Step) and step is self.calls.get(step.term.key) else ()
        )

    def names(self, place: Place) -> list[str]:
        """What the spec calls a place's variables. A call's arguments are named after the parameters."""
        heads = [clause.head.args for clause in self.clauses(place)]
        return [
            next((a[n].name for a in heads if isinstance(a[n], Var) and a[n].name != "_"), var.name)  # type: ignore[union-attr]
            for n, var in enumerate(place.variables)
        ]

    def frames(self, goal: Term) -> list[tuple[Place, Struct]]:
        """The stack of a continuation, innermost first."""
        found = []
        while goal is not FINISHED:
            assert isinstance(goal, Struct)
            found.append((self.places[goal.name], goal))
            goal = goal.args[-1]
        return found


def _productive(theory: Theory) -> set[t.Key]:
    """The procedures that can reach an event or their own end. Calling any other offers nothing."""
    found: set[t.Key] = set()

    def yields(program: Program) -> bool:
        if isinstance(program, Step):
            return program.term.key not in theory.procedures or program.term.key in found
        if isinstance(program, Seq) and program.programs:
            return yields(next((part for part in program.programs if not isinstance(part, Test)), program.programs[0]))
        return any(map(yields, children(program))) if isinstance(program, Choice | If) else True

    while new := {
        key for key, group in theory.procedures.items() if key not in found and any(yields(c.body) for c in group)
    }:
        found |= new
    return found


def expand(evaluator: ConditionEvaluator, code: Code, threads: Threads, until: Pause | None = None) -> Expansion:
    """Follows tests, calls and choices, depth first, until each continuation stands at an event or is finished.

    A loop over a list of unknown length pauses when it comes round, or earlier if `until` says so.
    """
    result = Expansion()
    following: dict[Term, list[tuple[Guard, Term]]] = {}
    reached: dict[Term, Offer] = {}

    faults: dict[Term, list[Fault]] = {}
    rounds = _Rounds(code, until) if evaluator.context.unknowns and evaluator.context.theory.has_json else None

    def successors(goal: Term) -> list[Term]:
        if rounds and isinstance(goal, Struct) and (left := rounds.next_of(goal)):
            result.paused[goal], following[goal] = left, []
            return []
        step = [] if goal is FINISHED else _step_of(evaluator, code, goal, result.obstacles, faults)
        if isinstance(step, Offer):
            reached[goal], step = step, []
        elif goal is FINISHED:
            result.finished_at = len(reached)
        following[goal] = step
        _check_time(evaluator, len(following))
        if len(following) > MAX_SILENT_STEPS:
            raise Undecided(f"the program takes over {MAX_SILENT_STEPS} silent steps without reaching an event")
        return [target for _, target in step]

    guards = _path_conditions(dict(threads.items()), following, depth_first(threads, successors))
    for goal, met in faults.items():
        for guard, diagnostic in met:
            evaluator.context.faults.report(both(guards.get(goal, False), guard), DylogError(diagnostic))
    result.offers = [offer._replace(guard=guards[goal]) for goal, offer in reached.items() if guards.get(goal, False)]
    result.finished = guards.get(FINISHED, False)
    result.following, result.guards, result.reached = following, guards, reached
    result.paused = {goal: left for goal, left in result.paused.items() if guards.get(goal, False)}
    stops = (
        [goal for goal in following if goal in reached or goal in result.paused or goal is FINISHED]
        if result.paused
        else []
    )
    result.frontier = {goal: guards[goal] for goal in stops if isinstance(goal, Struct) and guards.get(goal, False)}
    return result


def _check_time(evaluator: ConditionEvaluator, steps: int) -> None:
    if steps % 1000 == 0 and (domain := evaluator.context.unknowns):
        domain.check_time()


class _Rounds:
    """Tells where the silent steps come back to a loop or a call, and have gone on in a list of unknown length."""

    def __init__(self, code: Code, until: Pause | None) -> None:
        self._code, self._until = code, until
        self._first: dict[tuple[object, ...], list[Term]] = {}

    def next_of(self, goal: Struct) -> Term | None:
        """What is left of that list."""
        program = None if goal is FINISHED else self._code.places[goal.name].program
        if not (
            program.term.key in self._code.calls if isinstance(program, Step) else isinstance(program, For | While)
        ):
            return None
        held = [(part, found[0]) for part in _pieces(goal) if (found := as_suffix(part))]
        if not held:
            return None
        first = self._first.setdefault((goal.name, *[whole for _, whole in held]), [part for part, _ in held])
        own = [part for arg in goal.args[:-1] for part in _pieces(arg) if isinstance(part, Struct) and as_suffix(part)]
        moved: list[Term] = [part for part in own if self._until and self._until(goal, part)]
        moved += [part for (part, _), old in zip(held, first, strict=True) if part is not old]
        return moved[0] if moved else None


def _pieces(term: Term) -> Iterator[Term]:
    """Like `subterms`, but for the inside of a suffix and for what is known."""
    term = t.peel(term)
    yield term
    if isinstance(term, Struct) and term.flags & t.SYMBOLIC and term.name != t.SUFFIX:
        yield from (piece for arg in term.args for piece in _pieces(arg))


def unfold(
    evaluator: ConditionEvaluator, code: Code, threads: Threads, stops: Callable[[Struct], bool]
) -> Threads | None:
    """Equivalent continuations, in order: each is at an event, finished, or `stops`.

    None if an error may be met, or if a loop may pass over any number of a list's items.
    """
    following: dict[Term, list[tuple[Guard, Term]]] = {}
    reached: list[Struct] = []
    faults: dict[Term, list[Fault]] = {}

    rounds = _Rounds(code, None) if evaluator.context.theory.has_json else None

    def successors(goal: Term) -> list[Term]:
        assert isinstance(goal, Struct)
        if rounds and rounds.next_of(goal):
            faults[goal], following[goal] = [], []
            return []
        step = None if goal is FINISHED or stops(goal) else _step_of(evaluator, code, goal, [], faults)
        following[goal] = step if isinstance(step, list) and len(following) < MAX_SILENT_STEPS else []
        _check_time(evaluator, len(following))
        reached.extend([] if following[goal] is step else [goal])
        return [target for _, target in following[goal]]

    guards = _path_conditions(dict(threads.items()), following, depth_first(threads, successors))
    return None if faults else {goal: guards[goal] for goal in reached if guards.get(goal, False)}


def _path_conditions(
    guards: dict[Term, Guard], following: dict[Term, list[tuple[Guard, Term]]], search: DepthFirst[Term]
) -> dict[Term, Guard]:
    """The condition for reaching each goal. A path with no repeat takes each backward step at most once."""
    order, backward = search.postorder[::-1], len(search.back_edges)
    for _ in range(backward + 1):
        before = dict(guards) if backward else None
        for goal in order:
            here = guards.get(goal, False)
            for guard, target in following[goal]:
                guards[target] = either(guards.get(target, False), both(here, guard))
        if guards == before:
            break
    return guards


def close(evaluator: ConditionEvaluator, goal: Term, env: Env) -> Term:
    goal = t.canonical(evaluator.context.resolve(goal, env))
    if t.flags_of(goal) & t.GENERIC:
        raise Undecided("a test leaves a variable that could be nearly any term; bind it with a test that lists it")
    return goal


def resume(evaluator: ConditionEvaluator, code: Code, goal: Term, env: Env) -> Term:
    """What follows an event. A leading call forgets where it was written, so all rounds of a loop are alike."""
    goal = close(evaluator, goal, env)
    while isinstance(goal, Struct) and goal is not FINISHED:
        program, index, variables = code.places[goal.name]
        env, rest = dict(zip(variables, goal.args, strict=False)), goal.args[-1]
        if isinstance(program, Seq):
            goal = code.push(program.programs[index], env, code.push(program, env, rest, index + 1))
        elif isinstance(program, Step) and (call := code.calls.get(program.term.key)):
            try:
                term = evaluator.context.resolve(program.term, env, keep_types=True)
                term = records.as_value(term)
            except EvaluationError:
                break  # an error only if a run gets as far as the call
            assert isinstance(term, Struct)
            if not term.flags & t.PICKED:
                goal = code.push(call, dict(zip(t.variables(call.term), term.args, strict=True)), rest)
            break
        else:
            break
    return t.canonical(goal)


def past_calls(evaluator: ConditionEvaluator, code: Code, goal: Struct) -> Struct:
    """An equivalent continuation, inside each leading call that just one clause takes."""
    for _ in code.calls:
        if goal is FINISHED or not isinstance(code.places[goal.name].program, Step):
            break
        faults: dict[Term, list[Fault]] = {}
        step = _step_of(evaluator, code, goal, [], faults)
        if faults or isinstance(step, Offer) or len(step) != 1 or step[0][0] is not True:
            break
        entered = resume(evaluator, code, step[0][1], {})
        assert isinstance(entered, Struct)
        goal = entered
    return goal


def _step_of(
    evaluator: ConditionEvaluator, code: Code, goal: Term, obstacles: list[Obstacle], faults: dict[Term, list[Fault]]
) -> Offer | list[tuple[Guard, Term]]:
    """A proof sets a step's faults aside until it knows when that is reached, and memoizes what reads no belief."""
    memo = evaluator.context.memo
    if memo is None:
        return silent_step(evaluator, code, goal, obstacles)
    assert isinstance(goal, Struct)
    step: Offer | list[tuple[Guard, Term]] = memo.get(goal, [])
    if step:  # one that leads nowhere has to name its obstacle again
        return step
    met: list[Fault] = []
    try:
        with evaluator.context.faults.collecting(met):
            step = silent_step(evaluator, code, goal, obstacles)
    except DylogError as error:
        met.append(as_fault(error))
    if met:
        faults[goal] = met
    elif not isinstance(code.places[goal.name].program, _READING):
        memo[goal] = step
    return step


def silent_step(
    evaluator: ConditionEvaluator, code: Code, goal: Term, obstacles: list[Obstacle]
) -> Offer | list[tuple[Guard, Term]]:
    """The event that a continuation stands at, or else those that follow it. A test's come one for each solution."""
    assert isinstance(goal, Struct)
    program, index, variables = code.places[goal.name]
    env, rest = dict(zip(variables, goal.args, strict=False)), goal.args[-1]

    def then(next_program: Program, solutions: list[tuple[Guard, Env]], after: Term = rest) -> list[tuple[Guard, Term]]:
        return [(g, close(evaluator, code.push(next_program, env, after), e)) for g, e in solutions if g is not False]

    try:
        match program:
            case Seq():
                return then(program.programs[index], [(True, env)], code.push(program, env, rest, index + 1))
            case Choice():
                return [found for part in program.programs for found in then(part, [(True, env)])]
            case Test():
                solutions = evaluator.choices(program.condition, env, lambda: rest)
                if not solutions:
                    obstacles.append(Obstacle(program.span, None, program.condition, env))
                return [(guard, close(evaluator, rest, bound)) for guard, bound in solutions]
            case If():
                solutions = evaluator.choices(program.condition, env, lambda: code.push(program.then, env, rest))
                return then(program.then, solutions) + then(program.otherwise, [(negate(total(solutions)), env)])
            case While():
                env = new_round(env)
                solutions = evaluator.choices(program.condition, env, lambda: code.push(program.body, env, goal))
                leaves = negate(total(solutions))
                return then(program.body, solutions, goal) + ([(leaves, close(evaluator, rest, {}))] if leaves else [])
            case For():
                return _for_step(evaluator, code, program, env, goal, index)
            case Step():
                return _step(evaluator, code, program, env, rest, obstacles)
    except EvaluationError as error:
        raise error.at(program.span) from None


def new_round(env: Env) -> Env:
    """What is still unbound is a new variable in each round."""
    return {var: t.rename(value, lambda old: Var(old.name, 10**9 - old.index)) for var, value in env.items()}


def _for_step(
    evaluator: ConditionEvaluator, code: Code, loop: For, env: Env, goal: Struct, index: int
) -> list[tuple[Guard, Term]]:
    rest = goal.args[-1]
    items = goal.args[-2] if index else evaluator.context.resolve(loop.items, env)
    given, items = unwrapped(items)
    bare = t.peel(items)
    more: Guard
    if isinstance(bare, Struct) and bare.name == t.RANGE:
        item, high = provenance.arguments(items)
        first, last, domain = need_number(item), need_number(high), evaluator.context.unknowns
        more = at_most(first, last)
        if domain and domain.ends_ranges and (most := domain.most(last.plus(first, -1))) is not None and most < 0:
            more = False
        following = evaluator.context.resolve(Struct(t.PLUS, (item, 1)), {})
        remaining: Term = Struct(t.RANGE, (following, high))
    elif isinstance(bare, Struct) and bare.name == t.CONS:
        more, (item, remaining) = True, provenance.arguments(items)
    elif parts := first_and_rest(evaluator.context, items):
        more, item, remaining = parts
    else:
        evaluator.items(t.NIL if bare is t.NULL else items)
        return [(True, close(evaluator, rest, {}))]
    body = code.push(loop.body, new_round(env) | {loop.variable: item}, code.push(loop, env, rest, 1, remaining))
    more = both(given, more)
    return [(g, close(evaluator, target, {})) for g, target in ((more, body), (negate(more), rest)) if g is not False]


def _step(
    evaluator: ConditionEvaluator, code: Code, step: Step, env: Env, rest: Term, obstacles: list[Obstacle]
) -> Offer | list[tuple[Guard, Term]]:
    context = evaluator.context
    pair = t.canonical(Struct("", (context.resolve(step.term, env, keep_types=True), rest)))
    assert isinstance(pair, Struct)
    term, rest = pair.args
    assert isinstance(term, Struct)
    if term.key not in context.theory.procedures:
        return Offer(True, term, FINISHED if term is REST else rest, step.span)
    if isinstance(rest, Struct) and rest.depth > MAX_STACK and len(code.frames(rest)) > MAX_STACK:
        raise Undecided(
            f"calls of `{term.name}` at {step.span.place} nest over {MAX_STACK} deep; "
            "make the recursive call the last step of its clause"
        )
    found: list[tuple[Guard, Term]] = []
    term = records.as_value(term)
    assert isinstance(term, Struct)
    for clause in context.theory.procedures[term.key] if term.key in code.productive else ():
        bound: Env = {}
        guard = context.match_head(clause.head, term, bound)
        if guard is not False:
            found.append((guard, close(evaluator, code.push(clause.body, {}, rest), bound)))
    if not found:
        obstacles.append(Obstacle(step.span, term, None, {}))
    return found
