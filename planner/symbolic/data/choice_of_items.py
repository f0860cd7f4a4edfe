"""What a run goes on with, after a condition has found items in a list of unknown length.

Each item that passes is a way on. Two of them stand for all: the first, which a plan takes, and one more at a place
that a havoc symbol picks. Every real run follows some one way to its end, so none is lost.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product

from planner.model.logic import terms as t
from planner.model.logic.formulas import (
    Guard,
    Substitution,
    Sum,
    Symbol,
    Value,
    all_of,
    any_of,
    at_most,
    both,
    equal,
    symbols,
    unless,
)
from planner.model.logic.places import Place, witness
from planner.model.logic.quantifiers import exists
from planner.model.logic.terms import Term
from planner.model.semantics import provenance

_FEW = 3


def _held(term: Term, guard: Guard, variables: Sequence[Symbol]) -> tuple[Guard, list[Place]]:
    """The places that the term depends on, and the guard with the others quantified."""
    read: list[Value] = [part.value for part in t.subterms(term) if isinstance(part, t.Unknown)]
    inside = symbols([*read, *[counts for _, counts in provenance.origins_of(term)]])
    kept = [place for place in variables if isinstance(place, Place) and place in inside]
    return exists([variable for variable in variables if variable not in kept], guard), kept


def chosen(
    solutions: list[tuple[Guard, Term]], variables: Sequence[Symbol], any_place: Callable[[Place], Symbol]
) -> list[tuple[int, Guard, Substitution]]:
    """For solutions with what follows them: each way on, with the number of its solution and values for the places."""
    cases = [_held(term, guard, variables) for guard, term in solutions]
    picked = {place: Sum.of(any_place(place)) for place in dict.fromkeys([p for _, kept in cases for p in kept])}
    anywhere, firsts, others = Substitution(picked), [], []
    for n, (guard, kept) in enumerate(cases):
        first = _first(guard, kept)
        firsts.append((n, Substitution(first).guard(guard), Substitution(first)))
        if kept:
            is_first = len(cases) == 1 and all_of([equal(picked[place], first[place]) for place in kept])
            others.append((n, unless(anywhere.guard(guard), is_first), anywhere))
    # A plan takes the earliest place of any solution, and that need not be one of the first solution.
    return firsts + others if len(cases) == 1 else sorted(others + firsts, key=lambda way: bool(cases[way[0]][1]))


def _first(guard: Guard, places: list[Place]) -> dict[Symbol, Sum]:
    found: dict[Symbol, Sum] = {}
    for n, place in enumerate(places):
        found[place] = Substitution(found).sum(witness(place, exists(places[n + 1 :], guard)))
    return found


def first_few(term: Term, guard: Guard, variables: Sequence[Symbol]) -> tuple[list[tuple[Guard, Substitution]], Guard]:
    """The instances of a term at the first few places, and whether it has any further ones."""
    guard, kept = _held(term, guard, variables)
    numbers = product(map(Sum.of, range(_FEW)), repeat=len(kept))
    instances = [Substitution(dict(zip(kept, each, strict=True))) for each in numbers]
    is_late = any_of([at_most(Sum.of(_FEW), Sum.of(place)) for place in kept])
    return [(values.guard(guard), values) for values in instances], exists(kept, both(guard, is_late))
