"""The solutions that lists and maps give a condition: those of `in`, and of an index that has no value yet."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from planner.model.ast.theory import Compare, Condition, terms_in
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.formulas import both
from planner.model.logic.terms import Origins, Struct, Term, Var
from planner.model.semantics import provenance
from planner.model.semantics.context import Context
from planner.model.semantics.data import containers
from planner.model.semantics.solutions import Env, Solutions, when


def open_index(context: Context, atom: Condition, env: Env) -> Solutions | None:
    """The values of the first index in the atom that is still a variable, if there is one."""
    for part in _indexings_in(atom):
        if isinstance(part.args[1], Var) and isinstance(variable := context.resolve(part.args[1], env), Var):
            container = context.resolve(part.args[0], env)
            context.require_value(container)
            found: Solutions = []
            via = _sought(context, atom, env)
            for guard, position, place in containers.positions(context, container):
                context.variables += [place] if place else []
                found += when(guard, env | {variable: provenance.trace(position, via=via)})
            return found
    return None


def _sought(context: Context, atom: Condition, env: Env) -> Origins:
    """`Names[K] = Value` is a look-up, so K derives from the value. Nothing is computed here: that could fail."""
    sides = terms_in(atom) if isinstance(atom, Compare) and atom.operator == "=" else ()
    read = [part for side in sides if not any(_indexings(side)) for part in _paths(side)]
    known = [part for part in read if all(t.is_ground(context.resolve(var, env)) for var in t.variables(part))]
    return provenance.origins_of(Struct("", tuple([context.resolve(part, env) for part in known])))


def _paths(term: Term) -> Iterator[Term]:
    """The variables and inputs in a term, each with the fields that are read of it."""
    root = records.path_of(term)[0]
    if isinstance(root, Var) or (isinstance(root, Struct) and root.name == t.INPUT):
        yield term
    elif isinstance(root, Struct) and root.flags:
        yield from (path for arg in root.args for path in _paths(arg))


@lru_cache(maxsize=4096)
def _indexings_in(atom: Condition) -> list[Struct]:
    return [part for term in terms_in(atom) for part in _indexings(term)]


def _indexings(term: Term) -> Iterator[Struct]:
    """In the order in which they are worked out."""
    if isinstance(term, Struct) and term.flags & t.UNEVALUATED and term.flags & t.OPEN:
        yield from (part for arg in term.args for part in _indexings(arg))
        yield from [term] if term.name == t.INDEX else []


def unknown_members(context: Context, item: Term, items: Term, env: Env) -> Solutions:
    """One solution for all places of a list of unknown length."""
    place, member = containers.each_item(context, items)
    context.variables.append(place)
    return when(both(place.exists, context.unify(item, member, bound := dict(env))), bound)
