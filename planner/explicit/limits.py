"""How far explicit search goes, and for which queries it is worth a try. This module is quick to import."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from planner.model.ast.theory import Compare, For, If, Program, Step, Test, Theory, While, atoms, parts, terms_in
from planner.model.graphs import depth_first, has_cycle
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Key, Struct, Type
from planner.model.plans.graph import successors
from planner.symbolic.cfa.builder import Problem


class NotFinite(Exception):
    """The query is not one for explicit search, within the limits. That says nothing about its properties."""


class TooLarge(NotFinite):
    """It may be that only states which no run reaches make it so."""


class Growing(TooLarge):
    """It makes many new numbers or terms."""


class Limits(NamedTuple):
    values: int  # for one reply or outcome, and for all the inputs together
    numbers: int  # that a run computes, and the spec does not have
    growth: int  # by how many levels a term, and by what factor a number, may outgrow those of the spec
    locations: int
    work: int  # acts looked at and beliefs changed, while grounding
    effort: int  # for each search, in units of about one transition
    is_last_resort: bool  # if not, it leaves to the symbolic engine whatever that does as well


QUICK = Limits(values=16, numbers=128, growth=8, locations=5000, work=400_000, effort=50_000, is_last_resort=False)
THOROUGH = Limits(
    values=128, numbers=400, growth=16, locations=20_000, work=600_000, effort=1_500_000, is_last_resort=True
)


def is_worth_a_first_try(problem: Problem) -> bool:
    """A guess from the text: it has a loop, and neither receives nor compares a number with too many values to list."""
    if not may_loop(problem):
        return False
    code, inputs = _code(problem), problem.theory.inputs
    picked = [pick.type for part in code if isinstance(part, Step) for pick in types.picks_in(part.term)]
    tests = [atom for part in code if isinstance(part, Test | If | While) for atom in atoms(part.condition)]
    ordered = [test for test in tests if isinstance(test, Compare) and test.operator in ("<", "<=", ">", ">=")]
    terms = [part for test in ordered for term in terms_in(test) for part in t.subterms(term)]
    compared = [inputs[str(term.args[0])].type for term in terms if isinstance(term, Struct) and term.name == t.INPUT]
    return types.INT not in compared and not any(map(_is_wide, picked + compared))


def _is_wide(kind: Type) -> bool:
    low, high = (kind.low, kind.high) if isinstance(kind, types.Range) else (0, 0)
    return isinstance(low, int) and isinstance(high, int) and high - low >= QUICK.values


def _calls(theory: Theory, program: Program) -> Iterator[Struct]:
    return (part.term for part in parts(program) if isinstance(part, Step) and part.term.key in theory.procedures)


def _used(problem: Problem) -> list[Key]:
    theory = problem.theory

    def callees(key: Key) -> list[Key]:
        return [call.key for clause in theory.procedures[key] for call in _calls(theory, clause.body)]

    return depth_first([call.key for call in _calls(theory, problem.query.program)], callees).preorder


def _code(problem: Problem) -> list[Program]:
    """Each part of the query's program, and of the procedures that it uses."""
    bodies = [clause.body for key in _used(problem) for clause in problem.theory.procedures[key]]
    return [part for body in (problem.query.program, *bodies) for part in parts(body)]


def may_loop(problem: Problem, unrolling: int = 0) -> bool:
    """A guess from the text. A recursion that walks down a list is no loop, nor is a `for` that picks nothing.

    Nor is a recursion that counts down from a written number, up to `unrolling`.
    """
    if problem.plan:
        return has_cycle({number: successors(node) for number, node in enumerate(problem.plan.nodes)})
    procedures, calls, used = problem.theory.procedures, partial(_calls, problem.theory), _used(problem)
    sites = [(call, clause.head) for key in used for clause in procedures[key] for call in calls(clause.body)]
    entries = [*calls(problem.query.program), *[call for call, head in sites if call.key != head.key]]
    recurring: dict[Key, list[Key]] = {key: [] for key in used}
    for call, head in sites:
        if not (_takes_a_tail(call, head) or _counts_down(call, head, entries, unrolling)):
            recurring[head.key].append(call.key)
    inside = _code(problem)
    repeated = [step for part in inside if isinstance(part, For) for step in parts(part) if isinstance(step, Step)]
    picks = any(
        step.term.key in problem.theory.possible and any(var.name == "_" for var in t.variables(step.term))
        for step in repeated
    )
    return picks or has_cycle(recurring) or any(isinstance(part, While) for part in inside)


def _counts_down(call: Struct, head: Struct, entries: list[Struct], most: int) -> bool:
    places = [
        n for n, arg in enumerate(call.args) if call.key == head.key and arg is Struct(t.MINUS, (head.args[n], 1))
    ]
    starts = [[entry.args[n] for entry in entries if entry.key == head.key] for n in places]
    return any(all(isinstance(start, int) and 0 < start <= most for start in some) for some in starts)


def _takes_a_tail(call: Struct, head: Struct) -> bool:
    lists = [arg for arg in head.args if isinstance(arg, Struct) and arg.name == t.CONS]
    return any(t.split_list(arg)[1] in call.args for arg in lists)
