"""Gives a system's properties the lints of a role's own, by the same code.

Whether a name or a step occurs is asked of all the roles joined into one theory. What rests on one role's laws and
decisions is asked of that role. Only findings about the system's properties, and the rules that they read, are kept.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from planner.language import limits
from planner.language.checks import fields, names, secret_sources, typos, unbound_variables, vacuity, weak_properties
from planner.language.patterns import direction, inputs_in, is_named, may_match, prefixes, strip_prefixes
from planner.language.static.occurrences import UseIndex
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic, Span
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct

T = TypeVar("T")


def check(roles: Sequence[n.Theory]) -> list[Diagnostic]:
    """For properties in which `system_properties` has found no error."""
    system = roles[0].system
    if not (system and system.properties):
        return []
    index = UseIndex(_joined(roles, system))
    rules, written = [rule.span for rule in index.property_rules], [prop.span for prop in system.properties]
    lints = (names.check, unbound_variables.check, typos.check, vacuity.warnings, fields.warnings)
    found = [
        *[d for lint in lints for d in _within([*written, *rules], lint(index)) if d.severity == "warning"],
        *_within(rules, names.check(index)),
        *_within([*written, *rules], vacuity.errors(index)),
        *[d for role in roles for d in _of_role(role, system, index.theory.inputs)],
    ]
    once = {(d.message, d.span and d.span.place): d for d in found}
    return sorted(once.values(), key=lambda d: d.severity)[: limits.WARNINGS]


def _of_role(role: n.Theory, system: n.System, inputs: Mapping[str, n.Input]) -> Iterator[Diagnostic]:
    atoms = [atom for prop in system.properties for atom in n.atoms(prop.condition)]
    if not (spans := [atom.span for atom in atoms if _is_about(role, atom)]):
        return
    query = replace(role.query(), properties=(*role.query().properties, *system.properties))
    index = UseIndex(replace(role, inputs=inputs, queries={query.name: query}))
    yield from _within(spans, [*weak_properties.check(index), *secret_sources.check(index)])
    if all(is_named(strip_prefixes(use.term)) for use in index.of("written")):  # or it believes whatever it is sent
        yield from _within(spans, names.never_assigned(index))


def _is_about(role: n.Theory, atom: n.Holds | n.Compare | n.Flow) -> bool:
    if isinstance(atom, n.Flow):
        is_secret = is_named(fluent := strip_prefixes(atom.subject)) and any(
            may_match(fluent, secret.term) for secret in role.secrets
        )
        return is_secret or any(given.args[0] in role.inputs for given in inputs_in(atom.subject))
    modals = [prefix for prefix in prefixes(atom.term) if prefix.name in t.MODALS] if isinstance(atom, n.Holds) else []
    return bool(modals) and modals[0].args[0] is role.agent


def _within(spans: Sequence[Span], found: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [
        d for d in found if (at := d.span) and any(s.source == at.source and s.start <= at.start < s.end for s in spans)
    ]


def _joined(roles: Sequence[n.Theory], system: n.System) -> n.Theory:
    """An onlooker, who has the statements of every role, and the system's properties in the place of theirs."""
    queries = {str(role.agent): replace(role.query(), properties=(), lemmas=()) for role in roles}
    queries[""] = n.Query(system.name, (), n.Seq((), system.span), system.properties, False, system.span)
    steps = [(role, step) for role in roles for step, _ in UseIndex(role).calls("step", "reply")]
    own = [step for role, step in steps if step.key in role.messages and direction(step, role.agent) != "neither"]
    declared = {key: message for role in roles for key, message in role.messages.items()}
    forms = _grouped({key: message.forms for key, message in role.messages.items()} for role in roles)
    return replace(
        roles[0],
        agent=Struct("system "),
        system=replace(system, agents=frozenset([end for step in own for end in step.args[:2]])),
        queries=queries,
        inputs={name: each for role in roles for name, each in role.inputs.items()},
        messages={key: replace(each, forms=tuple(dict.fromkeys(forms[key]))) for key, each in declared.items()},
        initially=[each for role in roles for each in role.initially],
        secrets=[each for role in roles for each in role.secrets],
        assumable=[each for role in roles for each in role.assumable],
        expects=_grouped(role.expects for role in roles),
        locals=_grouped(role.locals for role in roles),
        possible=_grouped(role.possible for role in roles),
        effects=_grouped(role.effects for role in roles),
        senses=_grouped(role.senses for role in roles),
        procedures=_grouped(role.procedures for role in roles),
        rules=_grouped(role.rules for role in roles),
        functions=_grouped(role.functions for role in roles),
        has_json=any(role.has_json for role in roles),
    )


def _grouped(tables: Iterable[Mapping[Key, Sequence[T]]]) -> dict[Key, list[T]]:
    found: dict[Key, list[T]] = {}
    for key, group in [entry for table in tables for entry in table.items()]:
        found.setdefault(key, []).extend(group)
    return found
