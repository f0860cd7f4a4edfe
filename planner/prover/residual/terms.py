"""Terms whose values only a run will fix, kept as syntax: registers, inputs, and arithmetic on them.

A register is a ground term here, so that a variable always means one that is still unbound.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from itertools import count

from planner.language.patterns import ARITHMETIC, COMPUTED, is_a
from planner.model.ast.rewriting import condition_text, with_terms
from planner.model.ast.theory import Condition
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, Var, show
from planner.model.semantics.data import record_matching
from planner.model.semantics.solutions import Env
from planner.model.semantics.unification import Matcher

REGISTER = "register "  # (name as a text)
Equations = list[tuple[Term, Term]]


def register(hint: str, taken: Collection[Term]) -> Struct:
    """Named after the user's variable, with a number only if that name is taken."""
    stem = "Any" if hint == "_" else hint
    return next(new for n in count(1) if (new := Struct(REGISTER, (f"{stem}{n if n > 1 else ''}",))) not in taken)


def registers_in(*terms: Term) -> list[Struct]:
    return list(dict.fromkeys([part for term in terms for part in t.subterms(term) if is_a(part, REGISTER)]))


def variable_of(held: Struct) -> Var:
    return Var(str(held.args[0]))


def is_dynamic(term: Term) -> bool:
    """Whether only a run can tell what stands at the root."""
    if is_a(term, t.DENIAL):
        return is_dynamic(term.args[0])
    return is_a(term, REGISTER, t.INPUT, *COMPUTED)


def is_static(term: Term) -> bool:
    return not t.flags_of(term) and not registers_in(term)


def substituted(matcher: Matcher, term: Term, env: Env) -> Term:
    """Like `Matcher.resolve`, but it works out only what is static."""
    if isinstance(term, Var):
        return substituted(matcher, env[term], env) if term in env else term
    if not isinstance(term, Struct) or not term.flags or term.name == t.INPUT:
        return term
    args = tuple([substituted(matcher, arg, env) for arg in term.args])
    if term.name == t.DENIAL:
        return t.deny(args[0])
    if term.name == t.TYPED and t.is_ground(args[0]):
        return args[0]
    is_known = term.name == t.TOPIC and isinstance(args[0], Struct) and not is_dynamic(args[0])
    if is_known:
        return args[0].args[0] if is_a(args[0], t.DENIAL) else args[0]
    if term.name == t.FIELD and not is_dynamic(args[0]) and not isinstance(args[0], Var):
        return record_matching.field(matcher, args[0], str(args[1]))
    result = records.merged(Struct(term.name, args))
    return matcher.resolve(result, {}) if term.name in ARITHMETIC and all(map(is_static, args)) else result


def equations(matcher: Matcher, a: Term, b: Term, env: Env) -> Equations | None:
    """What only a run can tell of whether the terms match; None if they cannot. It adds bindings to `env`.

    While they are unified, a variable stands in for each dynamic part. Of two variables, the name of `a` stays,
    unless that is `_`.
    """
    dynamic: Env = {}

    def masked(term: Term) -> Term:
        if is_dynamic(term):
            dynamic[stand_in := Var("dynamic ", len(dynamic))] = term
            return stand_in
        if pick := types.as_pick(term):
            return masked(pick.variable)
        return Struct(term.name, tuple(map(masked, term.args))) if isinstance(term, Struct) else term

    found: Env = {}
    if matcher.unify(masked(b), masked(a), found) is not True:
        return None
    for var, value in list(found.items()):
        if isinstance(value, Var) and value.name == "_" and value not in found:
            del found[var]
            found[value] = var
    left: Equations = []
    for stand_in, term in dynamic.items():
        value = substituted(matcher, stand_in, found)
        if isinstance(value, Var) and value not in dynamic:
            found[value] = term
        elif (value := t.rename(value, lambda var: dynamic.get(var, var))) is not term:
            left.append((term, value))
    env |= {var: substituted(matcher, value, found | dynamic) for var, value in found.items() if var not in dynamic}
    return left


def written(term: Term, typed: bool = True) -> Term:
    """As a plan holds it."""
    if is_a(term, REGISTER):
        return variable_of(term)
    if not isinstance(term, Struct) or not term.args:
        return term
    args = tuple([written(arg, typed) for arg in term.args])
    return args[0] if types.is_pick(term) and not typed else Struct(term.name, args)


def guard_text(condition: Condition, filled: Callable[[Term], Term], inner: bool = False) -> str:
    """As a plan holds it, with each of its terms `filled`."""
    return condition_text(with_terms(condition, lambda term: written(filled(term))), show, inner)
