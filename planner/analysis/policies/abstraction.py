"""Localization abstraction of a policy: only some of its rules, and only the laws and calls in their cone of influence.

To leave out a rule allows more calls, and a turn that changes nothing in the cone can be cut from any run. So each run
of the policy gives a run of the abstraction with the same facts in the cone: what the abstraction cannot reach, no
guard can. An error in what is left out does not matter, as a guard stops the call or takes the result as invalid.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from planner.language.patterns import is_a, is_list, rules_with, structs
from planner.language.static.occurrences import flat
from planner.language.static.read_write_sets import Footprint, fluent_keys, overlap
from planner.model.ast import theory as n
from planner.model.ast.lookups import ANY_CALLS, is_demand_rule
from planner.model.diagnostics import Span
from planner.model.logic import terms as t
from planner.model.logic.terms import Key


def simple_rules(theory: n.Theory) -> set[Span]:
    """Those that go through no list and compute nothing. Most properties rest on these alone."""
    hard = rules_with(theory.rules, _is_hard)

    def is_simple(rule: n.Rule) -> bool:
        return not any(map(_is_hard, n.atoms(rule.condition))) and hard.isdisjoint(_reads(theory, [rule.condition]))

    return {rule.span for rule in flat(theory.tell) if is_simple(rule)}


def _is_hard(atom: n.Condition) -> bool:
    if isinstance(atom, n.Compare) and atom.operator == "in" and not is_list(atom.right):
        return True
    return any(is_a(part, t.INDEX, t.JOIN, *t.ARITHMETIC) for term in n.terms_in(atom) for part in structs(term))


def localized(theory: n.Theory, query: n.Query, rules: Collection[Span]) -> n.Theory:
    """`rules` has the place of each `tell` rule to keep, and of any law to keep whatever it changes."""
    cone = _reads(theory, [prop.condition for prop in (*query.properties, *query.lemmas)])
    theory = replace(theory, tell=_among(theory.tell, rules), queries={query.name: query})
    while True:
        part = _with_laws(theory, cone, rules)
        without_loop = replace(part, procedures={**part.procedures, ANY_CALLS: []})
        turns = {turn: Footprint(without_loop).add_program(turn.body) for turn in theory.procedures[ANY_CALLS]}
        kept = [turn for turn, does in turns.items() if not does.writes or overlap(cone - {n.NOW}, does.writes)]
        if cone >= (wider := cone.union(*[turns[turn].reads for turn in kept])):
            defined = {key: group for key, group in part.rules.items() if key in cone}
            return replace(part, procedures={**part.procedures, ANY_CALLS: kept}, rules=defined)
        cone = wider


def _with_laws(theory: n.Theory, cone: set[Key], rules: Collection[Span]) -> n.Theory:
    def within(laws: Sequence[n.Effect]) -> Iterator[n.Effect]:
        for law in laws:
            beliefs = [belief for belief in law.beliefs if law.span in rules or overlap(cone, fluent_keys(belief))]
            yield from [replace(law, beliefs=tuple(beliefs))] if beliefs else ()

    effects = {key: list(within(laws)) for key, laws in theory.effects.items()}
    places = {*rules, *[law.span for law in flat(effects)]}
    demands = _among({key: group for key, group in theory.rules.items() if is_demand_rule(theory, key)}, places)
    defined = {key: group for key, group in theory.rules.items() if not is_demand_rule(theory, key)}
    return replace(theory, effects=effects, rules=defined | demands)


def _among(rules: Mapping[Key, Sequence[n.Rule]], places: Collection[Span]) -> dict[Key, Sequence[n.Rule]]:
    return {key: kept for key, group in rules.items() if (kept := [rule for rule in group if rule.span in places])}


def _reads(theory: n.Theory, conditions: Iterable[n.Condition | None]) -> set[Key]:
    footprint = Footprint(theory)
    for condition in conditions:
        footprint.add_condition(condition)
    return footprint.reads
