"""The solutions of a condition: bindings for its variables, each with the guard under which it is one."""

from typing import TypeAlias

from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, any_of, both
from planner.model.logic.terms import Struct, Term, Var

Env: TypeAlias = dict[Var, Term]
Solutions: TypeAlias = list[tuple[Guard, Env]]


def total(solutions: Solutions) -> Guard:
    """Whether there is any."""
    return any_of([guard for guard, _ in solutions])


def when(guard: Guard, env: Env) -> Solutions:
    return [] if guard is False else [(guard, env)]


def under(guard: Guard, solutions: Solutions) -> Solutions:
    if guard is True:
        return solutions
    return [(joint, env) for inner, env in solutions if (joint := both(guard, inner)) is not False]


def with_fresh_constants(term: Term, env: Env) -> Env:
    """Binds each variable of a resolved term to a term unlike any other, which stands for all that were never named.

    A record's further fields stay open, so that what speaks against any record with the written ones counts.
    """
    tails = records.tails(term)
    return env | {var: Struct(t.ANY_OTHER, (var.name, var.index)) for var in t.variables(term) if var not in tails}
