"""What a run goes on with, after a condition has found items in a list of unknown length.

Each item that passes is a way on. Two of them stand for all: the first, which a plan takes, and one more at a place
that a havoc symbol picks. Every real run follows some one way to its end, so none is lost.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby, product
from typing import NamedTuple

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


class _Case(NamedTuple):
    """Of its `places`, those up to the last that the term depends on are `kept`. The guard quantifies the rest."""

    number: int
    term: Term
    guard: Guard
    places: list[Place]
    kept: list[Place]


def _case(number: int, term: Term, guard: Guard, variables: Sequence[Symbol]) -> _Case:
    read: list[Value] = [part.value for part in t.subterms(term) if isinstance(part, t.Unknown)]
    inside = symbols([*read, *[counts for _, counts in provenance.origins_of(term)]])
    places = [place for place in variables if isinstance(place, Place) and place in (*inside, *symbols([guard]))]
    kept = places[: max([n + 1 for n, place in enumerate(places) if place in inside], default=0)]
    return _Case(number, term, exists([each for each in variables if each not in kept], guard), places, kept)


def _cases(solutions: list[tuple[Guard, Term]], variables: Sequence[Symbol]) -> list[_Case]:
    """Neighbours that go on alike are one."""
    found = [_case(n, term, guard, variables) for n, (guard, term) in enumerate(solutions)]
    runs = [list(run) for _, run in groupby(found, key=lambda case: (case.term, case.kept))]
    return [
        run[0]._replace(guard=any_of([c.guard for c in run]), places=list({p: None for c in run for p in c.places}))
        for run in runs
    ]


def chosen(
    solutions: list[tuple[Guard, Term]], variables: Sequence[Symbol], any_place: Callable[[Sum], Symbol], in_plan: bool
) -> list[tuple[int, Guard, Substitution]]:
    """For solutions with what follows them: each way on, with the number of its solution and values for the places.

    A plan takes the first way that is open. Solutions that share a place take turns in a real list, so then a havoc
    symbol says which comes first.
    """
    cases = _cases(solutions, variables)
    picked = {place: Sum.of(any_place(place.size)) for place in {p: None for case in cases for p in case.kept}}
    places = [place for case in cases for place in case.places]
    turn = Sum.of(any_place(Sum.of(len(cases)))) if in_plan and len(set(places)) < len(places) else None
    anywhere, firsts, others = Substitution(picked), [], []
    for case in cases:
        first = _first(case.guard, case.kept)
        firsts.append((case.number, Substitution(first).guard(case.guard), Substitution(first)))
        if turn is not None:
            others.append((case.number, both(anywhere.guard(case.guard), equal(turn, Sum.of(case.number))), anywhere))
        elif case.kept:
            is_first = all_of([equal(picked[place], first[place]) for place in case.kept])
            others.append((case.number, unless(anywhere.guard(case.guard), is_first), anywhere))
    return firsts + others if turn is None else others + firsts


def _first(guard: Guard, places: list[Place]) -> dict[Symbol, Sum]:
    found: dict[Symbol, Sum] = {}
    for n, place in enumerate(places):
        found[place] = Substitution(found).sum(witness(place, exists(places[n + 1 :], guard)))
    return found


def first_few(term: Term, guard: Guard, variables: Sequence[Symbol]) -> tuple[list[tuple[Guard, Substitution]], Guard]:
    """The instances of a term at the first few places, and whether it has any further ones."""
    _, _, guard, _, kept = _case(0, term, guard, variables)
    numbers = product(map(Sum.of, range(_FEW)), repeat=len(kept))
    instances = [Substitution(dict(zip(kept, each, strict=True))) for each in numbers]
    is_late = any_of([at_most(Sum.of(_FEW), Sum.of(place)) for place in kept])
    return [(values.guard(guard), values) for values in instances], exists(kept, both(guard, is_late))
