"""Finds, in the text of a role, the `learns` and `came_from` conditions that a property or a step may come to read.

Each answer is an over-approximation: it may list a condition that no run reads, but leaves out none that some run does.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from planner.language.patterns import is_named, may_match, strip_prefixes
from planner.model.ast.theory import (
    Aggregating,
    And,
    Condition,
    Flow,
    Holds,
    Not,
    Or,
    Property,
    Theory,
    Unmet,
    atoms,
    own_terms,
    terms_in,
)
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Struct, Term
from planner.model.plans import graph as plans
from planner.model.semantics.context import (
    conditions,
    gained_terms,
    programs,
    stated_terms,
)
from planner.model.semantics.provenance import SENDER
from planner.symbolic.cfa.builder import Problem


def asks_who_learns(theory: Theory, prop: Property) -> bool:
    """Also through a rule, or through a law that records the answer in a fluent."""
    laws: dict[t.Key, list[Condition | None]] = {}
    for law in [law for group in theory.effects.values() for law in group]:
        for fluent in [part for belief in law.beliefs for part in t.subterms(belief) if isinstance(part, Struct)]:
            laws.setdefault(fluent.key, []).extend([law.condition] * fluent.name.isidentifier())
    return any(isinstance(atom, Flow) for atom in atoms_behind(theory, [prop.condition], laws))


def may_read(flow: Flow, origin: Term) -> bool:
    """Whether one more origin of a value can make the condition true."""
    if flow.relation == "learns" or not isinstance(origin, Struct):
        return True
    return origin.name == SENDER and (bool(origin.flags) or may_match(flow.agent, origin.args[0]))


def flows_with_polarity(theory: Theory, prop: Property, polarity: bool) -> list[Flow]:
    """Those that, by having this truth value, can help a run to break the property or to show a `sometimes`."""

    def inside(signed: tuple[Condition | None, bool]) -> list[tuple[Condition | None, bool]]:
        condition, sign = signed
        if isinstance(condition, And | Or):
            return [(part, sign) for part in condition.conditions]
        if isinstance(condition, Not | Unmet):
            return [(condition.condition, not sign)]
        if isinstance(condition, Holds) and (key := _called_plainly(condition.term)):
            return [(rule.condition, sign) for rule in theory.rules.get(key, ())]
        behind = atoms_behind(theory, [condition]) if isinstance(condition, Holds | Aggregating) else []
        return [(atom, either) for atom in behind if isinstance(atom, Flow) for either in (True, False)]

    found = reachable([(prop.condition, prop.kind in ("never", "sometimes"))], inside)
    return [condition for condition, sign in found if isinstance(condition, Flow) and sign == polarity]


def _called_plainly(belief: Term) -> t.Key | None:
    """The name of a fluent that stands under no prefix but `B`."""
    while isinstance(belief, Struct) and belief.name == t.BELIEVES:
        belief = belief.args[-1]
    return belief.key if is_named(belief) and strip_prefixes(belief) is belief else None


def atoms_behind(
    theory: Theory,
    roots: Iterable[Condition | None],
    more: Mapping[t.Key, list[Condition | None]] | None = None,
    held: Collection[t.Key] | None = None,
) -> list[Condition]:
    """Those of the conditions, of the rules that these may call, and of `more` conditions by the name that they set.

    A test of a variable may call each predicate that can be `held` in one, which by default is every private one.
    """
    by_variable = sorted(theory.private if held is None else held)

    def called(condition: Condition | None) -> list[Condition | None]:
        keys = [part.key for term in terms_in(condition) for part in t.subterms(term) if isinstance(part, Struct)]
        if any(isinstance(atom, Holds) and not is_named(strip_prefixes(atom.term)) for atom in atoms(condition)):
            keys += by_variable
        rules = [rule.condition for key in keys for rule in theory.rules.get(key, ())]
        return rules + [each for key in keys for each in (more or {}).get(key, ())]

    return [atom for condition in reachable(roots, called) for atom in atoms(condition)]


def own_claims(role: Problem) -> list[Condition | None]:
    return [prop.condition for prop in role.query.properties]


def named_as_data(role: Problem) -> set[t.Key]:
    """The names that a step of the role may put in a variable, its own or a peer's."""
    theory, query = role.theory, replace(role.query, properties=())
    read = [atom for condition in conditions(theory, query) for atom in atoms(condition)]
    holders = [*stated_terms(theory, query), *gained_terms(theory), *(role.plan.terms() if role.plan else ())]
    holders += [strip_prefixes(atom.term) for atom in read if isinstance(atom, Holds)]
    data = [arg for holder in holders if isinstance(holder, Struct) for arg in holder.args]
    data += [term for atom in read if not isinstance(atom, Holds) for term in terms_in(atom)]
    return {part.key for term in data for part in t.subterms(term) if isinstance(part, Struct)}


def acts_on_origins(role: Problem, held: Collection[t.Key]) -> bool:
    """A `before` counts, since the step function records whether it is met."""
    theory, nodes = role.theory, role.plan.nodes if role.plan else ()
    in_rules = {rule.condition for group in theory.rules.values() for rule in group}
    read = [each for each in conditions(theory, replace(role.query, properties=())) if each not in in_rules]
    read += [*(role.plan.conditions() if role.plan else ()), *[c for c in own_claims(role) if isinstance(c, Unmet)]]
    picks_by_origin = any(isinstance(node, plans.Act | plans.Sense) and node.carries is not None for node in nodes)
    return picks_by_origin or any(isinstance(atom, Flow) for atom in atoms_behind(theory, read, held=held))


def has_fresh_values(role: Problem) -> bool:
    written = [term for part in programs(role.theory, role.query) for term in own_terms(part)]
    return bool(role.theory.fresh) or any(pick.fresh for term in written for pick in types.picks_in(term))
