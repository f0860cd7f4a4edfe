"""Defined predicates, by tabled resolution.

A call that meets itself is given the answers found so far, and is repeated until there are no new ones. So the result
is the least fixpoint, even of recursive rules over cyclic facts. Only a call that depends on no unfinished one is
kept in the table.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from planner.model.ast.theory import Condition, Rule
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, both, either
from planner.model.logic.terms import Struct, Term
from planner.model.semantics import provenance
from planner.model.semantics.context import Context
from planner.model.semantics.solutions import Env, Solutions
from planner.model.semantics.unification import Unbound

MAX_DEPTH = 5000
MAX_ANSWERS = 20_000
MAX_CALLS = 200_000

Answers = dict[Term, Guard]


@dataclass(repr=False)
class _Call:
    """A call of a defined predicate that is being answered."""

    depth: int
    answers: Answers = field(default_factory=dict)
    recursive: bool = False
    depends_on: int = MAX_DEPTH  # the outermost unfinished call whose answers so far were used


class Tables:
    def __init__(self) -> None:
        self.finished: dict[Term, Answers] = {}
        self.running: dict[Term, _Call] = {}
        self.stack: list[_Call] = []
        self.calls = 0


class Evaluator(Protocol):
    """What is needed here of `ConditionEvaluator`, which calls this module."""

    context: Context
    tables: Tables

    def solve(self, condition: Condition | None, env: Env) -> Solutions: ...


def call(evaluator: Evaluator, goal: Term, env: Env) -> Solutions:
    context = evaluator.context
    found: Solutions = []
    for answer, guard in list(_answers(evaluator, t.canonical(goal)).items()):
        bound = dict(env)
        if not t.is_ground(goal):
            # What a rule leaves open holds for every term.
            context.met_generic |= not t.is_ground(answer)
            answer = t.rename(answer, lambda var: Struct(t.ANY_OTHER, (var.name, var.index)))
            guard = both(guard, context.unify(goal, answer, bound))
        if guard is not False:
            found.append((guard, bound))
    return found


def _answers(evaluator: Evaluator, goal: Term) -> Answers:
    tables, bare = evaluator.tables, t.peel(goal)
    assert isinstance(bare, Struct)
    finished = tables.finished if bare.key in evaluator.context.theory.private else evaluator.context.common_knowledge
    if goal in finished:
        return finished[goal]
    if earlier := tables.running.get(goal):
        earlier.recursive = True
        tables.stack[-1].depends_on = min(tables.stack[-1].depends_on, earlier.depth)
        return earlier.answers
    tables.calls += 1
    if len(tables.stack) >= MAX_DEPTH or tables.calls > MAX_CALLS:
        raise Undecided(f"the rules of `{bare.name}` go more than {MAX_DEPTH} calls deep or make {MAX_CALLS} calls")
    this = tables.running[goal] = _Call(len(tables.stack))
    tables.stack.append(this)
    faults, scope = evaluator.context.faults.count, len(evaluator.context.variables)
    try:
        _saturate(evaluator, goal, bare, this)
    finally:
        del tables.running[goal]
        tables.stack.pop()
    is_general = len(evaluator.context.variables) > scope  # two calls must not share these variables
    if is_general and this.recursive:
        raise Undecided(f"the recursive rules of `{bare.name}` search through facts that a loop piles up")
    if this.depends_on < this.depth:
        tables.stack[-1].depends_on = min(tables.stack[-1].depends_on, this.depends_on)
    elif is_general or faults != evaluator.context.faults.count:
        return this.answers
    elif finished is tables.finished or not goal_has_values(goal):
        finished[goal] = this.answers
    return this.answers


def goal_has_values(goal: Term) -> bool:
    """Such calls are seldom repeated, and a server that kept their answers would keep its callers' data."""
    return bool(t.flags_of(goal) & t.TRACED)


def _saturate(evaluator: Evaluator, goal: Term, bare: Struct, this: _Call) -> None:
    # Whatever the unknowns turn out to be, each round adds an answer or is the last. So guards that still
    # look different after as many rounds as there are answers no longer are.
    rounds = 0
    while True:
        before = dict(this.answers)
        for rule in evaluator.context.rules_for(bare):
            for guard, answer in _apply(evaluator, rule, goal):
                this.answers[answer] = either(this.answers.get(answer, False), guard)
        rounds += 1
        if not this.recursive or this.answers == before or rounds > len(this.answers):
            return
        if len(this.answers) > MAX_ANSWERS or rounds > MAX_DEPTH // 10:
            raise Undecided(f"the rules of `{bare.name}` keep giving new answers; bind more of its arguments")


def _apply(evaluator: Evaluator, rule: Rule, goal: Term) -> list[tuple[Guard, Term]]:
    context = evaluator.context
    env: Env = {}
    guard: Guard = True
    later = []  # arithmetic in the head that has to wait for the body, as in `length([_ | T], N + 1)`
    for written, given in zip(rule.head.args, provenance.arguments(goal), strict=True):
        with context.faults.where(guard):
            try:
                guard = both(guard, context.unify(context.resolve(written, env), given, env))
            except Unbound:
                later.append((written, given))
        if guard is False:
            return []
    found: list[tuple[Guard, Term]] = []
    with context.faults.where(guard):
        for holds, solution in evaluator.solve(rule.condition, env):
            with context.faults.where(holds):
                bound = dict(solution)
                for written, given in later:
                    holds = both(holds, context.unify(context.resolve(written, bound), given, bound))
                if (holds := both(guard, holds)) is not False:
                    found.append((holds, t.canonical(context.resolve(goal, bound))))
    return found
