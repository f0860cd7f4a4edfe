"""The probability distribution over what can follow an option.

An outcome is a reply, or a result of sensing, as it is written; a `chance` law that names values sets those apart.
Within an outcome the values of a small type are equally likely. Of a wider type nothing is assumed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from itertools import product
from math import prod
from typing import NamedTuple

from planner.model.ast.theory import Chance
from planner.model.diagnostics import Diagnostic
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Substitution, Sum, Symbol, Value, all_of, assuming, both, negate, walk
from planner.model.logic.places import all_conjuncts
from planner.model.logic.terms import Term, show
from planner.symbolic.cfa.graph import Edge, Graph, Option
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd

SMALL_TYPE = 100
_MAX_VALUES = 1000


class Instance(NamedTuple):
    """An edge, with values for its picks of small types. `guard` may still read the `wide` ones."""

    edge: Edge
    values: dict[Symbol, Value]
    wide: list[Symbol]
    guard: Guard


class Case(NamedTuple):
    written: Term | None
    law: Chance | None
    value: Term | None  # None where it is of a wide type


class Distribution(NamedTuple):
    """In the `region`, each of the `draws` comes with its chance; which of its instances is not left to chance."""

    region: Bdd
    draws: list[tuple[float, list[Instance]]]
    error: Diagnostic | None


def distributions(graph: Graph, regions: Regions, option: Option) -> list[Distribution]:
    instances: dict[Case, list[Instance]] = {}
    for edge in option.edges:
        for case, instance in _instances(graph, edge):
            instances.setdefault(case, []).append(instance)
    if all(edge.choice is None or edge.event is None for edge in option.edges):
        return [Distribution(ALWAYS, [(1, [instance for some in instances.values() for instance in some])], None)]
    possible = {
        case: regions.any_of([regions.exists(instance.wide, regions.of(instance.guard)) for instance in some])
        for case, some in instances.items()
    }
    cells: list[tuple[Bdd, set[Bdd]]] = [(ALWAYS, set())]
    for region in dict.fromkeys(possible.values()):
        split = [
            [(regions.both(cell, region), {region, *held}), (regions.unless(cell, region), held)]
            for cell, held in cells
        ]
        cells = [(cell, held) for pair in split for cell, held in pair if not regions.is_empty(cell)]
    open_ = [
        (cell, [case for case in instances if possible[case] in held and possible[case] is not NEVER])
        for cell, held in cells
    ]
    return [_distribution(cell, {case: instances[case] for case in cases}) for cell, cases in open_ if cases]


def _distribution(region: Bdd, instances: dict[Case, list[Instance]]) -> Distribution:
    outcomes = Counter([(case.written, case.law) for case in instances])
    laws = [law for _, law in outcomes if law]
    left, others = 1 - sum([law.chance for law in laws], Fraction()), len(outcomes) - len(laws)
    draws = [
        (float((law.chance if law else left / others) / outcomes[written, law]), some)
        for (written, law, _), some in instances.items()
    ]
    if left >= 0 and (others or not left):
        return Distribution(region, draws, None)
    listed = " | ".join(dict.fromkeys([show(t.plain(written)) for written, _ in outcomes if written is not None]))
    problem = f"the chances of `{listed}` add up to {float(1 - left):g}, not 1"
    hint = "outcomes with no chance share what is left, so leave one out" if left > 0 else "lower one of them"
    also = tuple([("this one counts too", law.span) for law in dict.fromkeys(laws[1:]) if law is not laws[0]])
    return Distribution(region, draws, Diagnostic(problem, laws[0].span, hint, also=also))


def _instances(graph: Graph, edge: Edge) -> Iterator[tuple[Case, Instance]]:
    if edge.choice is None or edge.event is None:
        yield Case(None, None, None), Instance(edge, {}, list(edge.picks), edge.guard)
        return
    context, outcome = graph.machine.context, edge.choice.value
    small = _small(graph, edge)
    wide = [pick for pick in edge.picks if pick not in small]
    matches: list[tuple[Chance | None, Guard]] = []
    rest = edge.guard
    for law in context.theory.chances:
        fits = context.unify(context.resolve(law.outcome, {}), outcome, {})
        matches.append((law, both(rest, fits)))
        rest = both(rest, negate(fits))
    for chosen in product(*small.values()):
        values: dict[Symbol, Value] = dict(zip(small, chosen, strict=True))
        change = Substitution(values)
        value = None if wide else graph.values.evaluate(outcome, change)
        for chance, guard in [*matches, (None, rest)]:
            if (guard := change.guard(guard)) is not False:
                yield Case(edge.choice.pattern, chance, value), Instance(edge, values, wide, guard)


def _small(graph: Graph, edge: Edge) -> dict[Symbol, list[Sum]]:
    assert edge.choice is not None
    found: dict[Symbol, list[Sum]] = {}
    given = all_of([records.is_given(part) for part in t.subterms(edge.choice.value) if records.is_maybe(part)])
    domain = assuming(given).guard(edge.choice.domain)
    for leaf in unknowns_in(edge.choice.value):
        pick = leaf.value.terms[0][0]
        if pick in edge.picks and (names := leaf.type.members):
            found[pick] = [graph.values.code(name) for name in names if isinstance(name, str | t.Struct)]
        elif pick in edge.picks and leaf.type.is_numeric:
            low, high = graph.values.bounds.get(pick, (0, -1))
            numbers = range(low, high + 1) if high - low < SMALL_TYPE else ()
            found[pick] = list(map(Sum.of, numbers or _listed(pick, domain)))
    found = {pick: values for pick, values in found.items() if 0 < len(values) <= SMALL_TYPE}
    return found if prod(map(len, found.values())) <= _MAX_VALUES else {}


def _listed(pick: Symbol, domain: Guard) -> list[int]:
    """The numbers outside which the domain has no value for the pick, if it lists them."""
    for part in all_conjuncts(domain):
        tests = [test for test in walk([part]) if test.op not in ("or", "symbol")]
        if tests and all(test.op == "=" and test.sum.terms == ((pick, 1),) for test in tests):
            return list(dict.fromkeys([-test.sum.constant for test in tests]))
    return []
