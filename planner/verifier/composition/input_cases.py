"""Case split on inputs that list values of several kinds, as `[free, 10, 20]` does: one symbol has only one kind.

Each value of the inputs lies in some case, so the runs of the roles are those of all the cases together. That settles
every property of single runs. `hides` compares runs under two values, so roles that claim it are not split.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice, product

from planner.model.ast.theory import Property
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.quantities import quantity
from planner.model.logic.terms import Struct, Term, Type
from planner.model.results import Finding
from planner.symbolic.cfa.builder import Problem
from planner.verifier.composition.product.data_flow import first_with_input

_MAX_CASES = 32


def cases(roles: Sequence[Problem]) -> list[Sequence[Problem]]:
    """The roles once for each case. Past the limit they stay whole, and the search says why it cannot go on."""
    kinds = {
        (first_with_input(roles, who, name), name): _split(declared.type)
        for who, role in enumerate(roles)
        for name, declared in role.theory.inputs.items()
    }
    picks = [dict(zip(kinds, pick, strict=True)) for pick in islice(product(*kinds.values()), _MAX_CASES + 1)]
    if not 1 < len(picks) <= _MAX_CASES or any(p.kind == "hides" for role in roles for p in role.query.properties):
        return [roles]
    return [[_narrowed(roles, who, pick) for who in range(len(roles))] for pick in picks]


def _narrowed(roles: Sequence[Problem], who: int, pick: Mapping[tuple[int, str], Type]) -> Problem:
    theory = roles[who].theory
    inputs = {
        name: replace(x, type=pick[first_with_input(roles, who, name), name]) for name, x in theory.inputs.items()
    }
    return replace(roles[who], theory=replace(theory, inputs=inputs))


def _split(kind: Type) -> list[Type]:
    """Types that together have just the values of this one."""
    found: list[Type] = []
    if isinstance(kind, types.Record):
        parts = islice(product(*map(_split, kind.fields.values())), _MAX_CASES + 1)
        found = [types.record(dict(zip(kind.fields, each, strict=True))) for each in parts]
    elif isinstance(kind, types.Nullable):
        found = list(map(types.nullable, _split(kind.inner)))
    elif kind.members and not any(map(t.flags_of, kind.members)):
        groups: dict[object, list[Term]] = {}
        for member in kind.members:
            groups.setdefault(_kind_of(member), []).append(member)
        found = list(map(types.enumeration, groups.values()))
    return found if len(found) > 1 else [kind]


def _kind_of(value: Term) -> object:
    if amount := quantity(value):
        return "time" if amount.is_time else "number"
    return value if isinstance(value, Struct) and (value.args or value in (t.NIL, records.EMPTY)) else "name"


def merged(found: Sequence[Mapping[Property, Finding]]) -> dict[Property, Finding]:
    """A run or a doubt in any case is one of the whole. A check that some case leaves out cannot hold."""
    groups: dict[object, list[tuple[Property, Finding]]] = {}
    for prop, finding in [item for each in found for item in each.items()]:
        groups.setdefault(prop.text if prop.kind == "fit" else prop, []).append((prop, finding))
    telling = [(min(group, key=lambda item: _rank(item[1])), len(group)) for group in groups.values()]
    return {prop: finding for (prop, finding), size in telling if size == len(found) or not finding.is_ruled_out}


def _rank(finding: Finding) -> tuple[bool, bool, bool]:
    return finding.run is None, finding.doubt is None, finding.is_vacuous
