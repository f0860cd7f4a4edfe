"""Demand-driven look-ups: to read a fluent with `comes from` stops the reading, until that instance is known.

It stops under `not` as well, so no rule passes because something has not been looked up.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

from planner.model.ast import lookups
from planner.model.ast.theory import ComesFrom
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, unless
from planner.model.logic.terms import Struct, Term
from planner.model.semantics.context import Context
from planner.model.semantics.solutions import Env
from planner.model.semantics.unification import EvaluationError


class NotLookedUp(Exception):
    """`key` has a value for each variable of the source's step."""

    def __init__(self, source: ComesFrom, key: Env) -> None:
        super().__init__(f"`{source.fluent.name}` has not been looked up")
        self.source, self.key = source, key


def require(context: Context, fluent: Term, is_believed: Callable[[Struct], Guard]) -> None:
    """Raises NotLookedUp. `is_believed` says whether some instance of a pattern is."""
    bare = t.peel(fluent)
    assert isinstance(bare, Struct)
    source, env = context.theory.comes_from[bare.key], Env()
    pattern, places, marker = _parts(source)
    if (covers := context.unify(fluent, pattern, env)) is False:
        return
    key = {var: context.resolve(place, env) for var, place in places}
    if not all(map(t.is_ground, key.values())):
        raise EvaluationError(f"`{bare.name}` is looked up by its key, which has no value here", "bind the key first")
    for term in (marker, source.fluent):
        instance = t.plain(context.resolve(term, key))
        assert isinstance(instance, Struct)
        if (covers := unless(covers, is_believed(instance))) is False:
            return
    raise NotLookedUp(source, key)


@lru_cache
def _parts(source: ComesFrom) -> tuple[Term, list[tuple[t.Var, Term]], Struct]:
    """The fluent with variables that no rule has, those that stand for its key, and the marker of a look-up."""

    def apart(var: t.Var) -> Term:
        return t.Var(f"key {var.name}", var.index)

    return t.rename(source.fluent, apart), [(var, apart(var)) for var in lookups.key_of(source)], lookups.known(source)
