"""Localization abstraction of a policy: weaker rules, and only the laws and calls in the cone of influence.

A weaker rule allows more calls, and a turn that changes nothing in the cone can be cut from any run. So each run of
the policy gives a run of the abstraction with the same facts in the cone: what the abstraction cannot reach, no guard
can. An error in what is left out does not matter, as a guard stops the call or takes the result as invalid.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from planner.analysis.policies.weakening import Weakener
from planner.language.patterns import structs
from planner.language.static.occurrences import flat
from planner.language.static.read_write_sets import WHAT_WAS_TOLD, Footprint, fluent_keys, overlap, reads
from planner.model.ast import theory as n
from planner.model.ast.lookups import ANY_CALLS, SEES, is_demand_rule
from planner.model.diagnostics import Span
from planner.model.logic import terms as t
from planner.model.logic.terms import Key
from planner.model.semantics.context import conditions


class Precision(NamedTuple):
    """The rules and laws at the `exact` places stay as they are. Other rules keep their tests of `visible` fluents."""

    visible: frozenset[Key]
    exact: frozenset[Span] = frozenset()


def localized(theory: n.Theory, query: n.Query, precision: Precision) -> n.Theory:
    cone, exact = reads(theory, [prop.condition for prop in (*query.properties, *query.lemmas)]), precision.exact
    exactly_read = reads(theory, [rule.condition for rule in flat(theory.tell) if rule.span in exact])
    weakener = Weakener(theory, cone | precision.visible | exactly_read)
    weak = {rule: rule if rule.span in exact else weakener.weakened(rule) for rule in flat(theory.tell)}
    whole = {*exact, *[rule.span for rule in weak if weak[rule] is rule]}
    theory = replace(
        theory,
        tell={key: [weak[rule] for rule in group] for key, group in theory.tell.items()},
        rules={**theory.rules, **weakener.copies},
        private=theory.private.union(weakener.copies),
        queries={query.name: query},
    )
    while True:
        part = _with_laws(theory, cone, whole)
        turns = turns_of(part)
        kept = [turn for turn, does in turns.items() if not does.writes or overlap(cone, does.writes)]
        if cone >= (wider := cone.union(*[turns[turn].reads for turn in kept])):
            defined = {key: group for key, group in part.rules.items() if key in cone}
            part = replace(part, procedures={**part.procedures, ANY_CALLS: kept}, rules=defined)
            part = part if WHAT_WAS_TOLD in cone else with_nothing_shown(part)
            return _with_fewer_fields(part, query, set[Key]().union(*[turns[turn].writes for turn in kept]))
        cone = wider


def with_nothing_shown(theory: n.Theory) -> n.Theory:
    """What the model has seen matters only to `learns` and `came_from`."""

    def without(program: n.Program) -> n.Program:
        if not isinstance(program, n.Seq | n.Choice):
            return program
        parts = [x for x in program.programs if not (isinstance(x, n.Step) and x.term.name == SEES)]
        return replace(program, programs=tuple(map(without, parts)))

    clauses = theory.procedures.items()
    return replace(
        theory, procedures={key: [replace(x, body=without(x.body)) for x in group] for key, group in clauses}
    )


def _with_fewer_fields(theory: n.Theory, query: n.Query, events: set[Key]) -> n.Theory:
    """Drops the rules of calls that are left out. A proof begins with the `fields`, and adds others as needed."""
    theory = replace(theory, tell={key: rules for key, rules in theory.tell.items() if key in events})
    theory = replace(theory, effects={key: laws for key, laws in theory.effects.items() if key in events})
    terms = [term for condition in conditions(theory, query) for term in n.terms_in(condition)]
    terms += [belief for law in flat(theory.effects) for belief in law.beliefs]
    fields = {str(part.args[1]) for term in terms for part in structs(term) if part.name == t.FIELD}
    return replace(theory, fields=frozenset(fields))


def turns_of(theory: n.Theory) -> dict[n.Clause, Footprint]:
    """The clauses of `any_calls`, each with what it does before it calls itself again."""
    once = replace(theory, procedures={**theory.procedures, ANY_CALLS: []})
    return {turn: Footprint(once).add_program(turn.body) for turn in theory.procedures[ANY_CALLS]}


def _with_laws(theory: n.Theory, cone: set[Key], whole: Collection[Span]) -> n.Theory:
    """Only a rule or a law that is there in full still demands its look-ups."""

    def within(laws: Sequence[n.Effect]) -> Iterator[n.Effect]:
        for law in laws:
            beliefs = [belief for belief in law.beliefs if law.span in whole or overlap(cone, fluent_keys(belief))]
            yield from [replace(law, beliefs=tuple(beliefs))] if beliefs else ()

    effects = {key: list(within(laws)) for key, laws in theory.effects.items()}
    places = {*whole, *[law.span for law in flat(effects)]}
    rules = {
        key: kept
        for key, group in theory.rules.items()
        if (kept := [rule for rule in group if rule.span in places or not is_demand_rule(theory, key)])
    }
    return replace(theory, effects=effects, rules=rules)
