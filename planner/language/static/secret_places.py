"""Finds where the values enter that a query's properties keep secret: in which messages, outcomes and fluents.

A property keeps secret what it `hides`, what it forbids an agent to learn or to be sent, and a declared `secret` where
it speaks of others' beliefs about that. A trace is printed as it grows, so such a value has to be known when it comes,
which may be long before it is stored in the fluent that the property names. So this is a taint analysis, in which each
place that binds a variable is a source. It may name a place too many, which only masks more.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TypeAlias

from planner.language.patterns import called, direction, is_a, is_named, may_match, prefixes, strip_prefixes, structs
from planner.language.static.taint import Origins, TaintAnalysis, _AbstractValue, _Env
from planner.model.ast import agent_rules
from planner.model.ast import theory as n
from planner.model.diagnostics import Span
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Struct, Term, Var
from planner.model.semantics.masking import HOLE, SecretPlaces

_PLACE = "place "
_ANY = Var("_")
_Signed: TypeAlias = tuple[n.Condition, bool]
"""A condition, and whether its truth counts against the property."""


def secret_places(theory: n.Theory, query: n.Query, of_others: Collection[Struct] = ()) -> SecretPlaces:
    """What this agent sends in one of the places `of_others` is secret too."""
    signed = _signed_parts(theory, query)
    withheld = [pair for condition in signed for pair in _withheld(theory, _conjuncts(*condition))]
    flows = [c for c, is_forbidden in signed if is_forbidden and isinstance(c, n.Flow) and c.relation == "learns"]
    flows = [flow for flow in flows if not t.is_ground(flow.subject)]
    subjects = [subject for subject in _hidden_patterns(theory, query, flows) if not t.is_ground(subject)]
    if not (flows or subjects or withheld or of_others):
        return SecretPlaces()
    added = [n.Flow("learns", _ANY, subject, query.span) for subject in subjects]
    conditions = [*[prop.condition for prop in query.properties if prop.condition], *added]
    for source, value in withheld:
        added.append(n.Flow("learns", _ANY, value, query.span))
        conditions.append(n.And((*source, added[-1]), query.span))
    tests = [n.Clause(t.NIL, n.Test(condition, query.span), query.span) for condition in conditions]
    roots: list[n.Query | n.Clause] = [query, *map(_with_head_as_source, agent_rules.as_clauses(theory)), *tests]
    return SecretPlaces([*of_others, *_Sources(theory, roots, {*flows, *added}, of_others).places])


def _with_head_as_source(rule: n.Clause) -> n.Clause:
    """Nothing in the spec calls an agent's rule: the values in its head come with an event, which has its effects."""
    span = rule.span
    event: list[n.Program] = [n.Test(n.Holds(rule.head, span), span), n.Step(rule.head, span)]
    return n.Clause(t.NIL, n.Seq((*event, rule.body), span), span) if rule.head.args else rule


def shared_places(roles: Collection[tuple[n.Theory, n.Query]]) -> SecretPlaces:
    """For agents that print one trace: what any of them keeps secret, back to wherever it enters any of them."""
    known: frozenset[Struct] = frozenset()
    while True:
        found = known.union(*[secret_places(theory, query, known).patterns for theory, query in roles])
        if found == known:
            return SecretPlaces(found)
        known = found


def _signed_parts(theory: n.Theory, query: n.Query) -> list[_Signed]:
    """Each part of a property, or of a rule that it calls."""

    def parts(signed: _Signed) -> list[_Signed]:
        condition, is_forbidden = signed
        if isinstance(condition, n.Not | n.Unmet):
            return [(condition.condition, not is_forbidden)]
        if isinstance(condition, n.Aggregating):
            return [(condition.test, is_forbidden), *[(each.condition, True) for each in condition.aggregates]]
        if isinstance(condition, n.And | n.Or):
            return [(part, is_forbidden) for part in condition.conditions]
        if isinstance(condition, n.Holds) and (key := called(condition, theory.rules)):
            is_denied = is_a(condition.term, t.DENIAL)
            return [(rule.condition, is_forbidden != is_denied) for rule in theory.rules[key] if rule.condition]
        return []

    claims = [prop for prop in query.properties if prop.kind in ("never", "always", "goal")]
    return list(reachable([(prop.condition, prop.kind == "never") for prop in claims if prop.condition], parts))


def _conjuncts(condition: n.Condition, is_forbidden: bool) -> list[_Signed]:
    if isinstance(condition, n.Not):
        return _conjuncts(condition.condition, not is_forbidden)
    if isinstance(condition, n.And if is_forbidden else n.Or):
        assert isinstance(condition, n.And | n.Or)
        return [each for part in condition.conditions for each in _conjuncts(part, is_forbidden)]
    return [(condition, is_forbidden)]


def _withheld(theory: n.Theory, conjuncts: list[_Signed]) -> Iterator[tuple[list[n.Holds], Term]]:
    """What these forbid a sent message to hold, whatever it is, each with the look-up that binds it, if any.

    That is a declared secret, or a value that was received or is in one. A test of the value, as in `A > 10`, makes
    the property one about which values may be sent.
    """
    sent: list[Term] = []
    sources: list[n.Holds] = []
    tested: list[Term] = []
    for part, is_forbidden in conjuncts:
        term = part.term if is_forbidden and isinstance(part, n.Holds) else t.NIL
        event = term.args[0] if is_named(term) and term.key == n.DONE else t.NIL
        is_message = is_named(event) and event.key in theory.messages
        if isinstance(event, Struct) and is_message and direction(event, theory.agent) == "out":
            sent += event.args[2:]
        elif isinstance(part, n.Holds) and (is_message or _is_secret(theory, term)):
            sources.append(part)
        else:
            tested += n.terms_in(part)
    yield from [([], part) for term in sent for part in structs(term) if _is_secret(theory, part) and part.args]
    untested = set(t.variables(*sent)).difference(t.variables(*tested))
    yield from [([source], var) for source in sources for var in t.variables(source.term) if var in untested]


def _is_secret(theory: n.Theory, term: Term) -> bool:
    return is_named(term) and any(may_match(secret.term, term) for secret in theory.secrets)


def _hidden_patterns(theory: n.Theory, query: n.Query, flows: list[n.Flow]) -> Iterator[Term]:
    yield from [prop.hidden for prop in query.properties if prop.hidden is not None]
    claimed = [atom for prop in query.properties if prop.kind != "sometimes" for atom in n.atoms(prop.condition)]
    beliefs = [atom.term for atom in claimed if isinstance(atom, n.Holds)]
    ascribed = [strip_prefixes(b) for b in beliefs if any(prefix.name in t.MODALS for prefix in prefixes(b))]
    named_by_variables = [flow.subject for flow in flows if isinstance(flow.subject, Var)]  # each may be any fluent
    for secret in theory.secrets:
        if any(may_match(secret.term, fluent) for fluent in (*ascribed, *named_by_variables)):
            yield secret.term


class _Sources(TaintAnalysis):
    """`places` gets the sources of the subject of each of the `sinks`, and of what is sent in a place of `others`."""

    def __init__(
        self, theory: n.Theory, roots: list[n.Query | n.Clause], sinks: set[n.Flow], others: Collection[Struct]
    ) -> None:
        self.places: set[Struct] = set()
        self._sinks, self._others = sinks, others
        super().__init__(theory, roots)

    def _add_sources(self, term: Term, variables: list[Var], env: _Env) -> None:
        for var in variables:
            if pattern := self._pattern(strip_prefixes(term), var):
                env[var] = _AbstractValue(env[var].origins | {Struct(_PLACE, (pattern,))})

    def _pattern(self, term: Term, var: Var) -> Struct | None:
        """The term with a hole for the variable. The two agents of a message are addresses, and no secret."""
        if not is_named(term) or term.key in self.theory.procedures:
            return None
        addresses = 2 if term.key in self.theory.messages else 0
        args = [_blanked(arg, None if place < addresses else var) for place, arg in enumerate(term.args)]
        return Struct(term.name, tuple(args)) if HOLE in t.variables(*args) else None

    def _keep(self, term: Term, env: _Env) -> None:
        origins = self._value(term, env).origins
        self.places.update([place for o in origins if o.name == _PLACE and isinstance(place := o.args[0], Struct)])

    def _bind(self, term: Term, env: _Env, origins: Origins) -> None:
        free = [var for var in t.variables(term) if not self._value(var, env).bound]
        super()._bind(term, env, origins)
        self._add_sources(term, free, env)

    def _sense(self, law: n.Senses, env: _Env, given: Origins) -> None:
        super()._sense(law, env, frozenset())  # to keep an outcome secret is not to keep secret what was asked
        for outcome in law.outcomes:
            self._add_sources(outcome, t.variables(*[pick.variable for pick in types.picks_in(outcome)]), env)
            self._store(outcome, env)

    def _look_up(self, belief: Term, env: _Env, span: Span) -> None:
        event = belief.args[0] if is_named(belief) and belief.key == n.DONE else t.NIL
        if is_named(event) and event.key in self.theory.messages and direction(event, self.theory.agent) == "in":
            self._bind(event, env, frozenset())  # its values enter right there, and not with others of its name
        else:
            super()._look_up(belief, env, span)

    def _condition(self, condition: n.Condition | None, env: _Env) -> None:
        if isinstance(condition, n.Flow) and condition in self._sinks:
            subject, read = condition.subject, _Env()
            self._look_up(subject, read, condition.span)
            self._keep(subject, read)
            self._keep(subject, env)
        super()._condition(condition, env)

    def _step(self, step: n.Step, env: _Env) -> None:
        super()._step(step, env)
        if step.term.key in self.theory.messages and direction(step.term, self.theory.agent) != "in":
            for part in structs(step.term):
                for pattern in self._others:
                    for value in _at_holes(pattern, part) if is_named(part) and may_match(pattern, part) else ():
                        self._keep(value, env)


def _blanked(term: Term, var: Var | None) -> Term:
    """Keeps only names and texts. A number may be an unknown by the time that the pattern is matched."""
    if is_named(term) or is_a(term, t.CONS, t.DENIAL, *t.MODALS):
        blanked = Struct(term.name, tuple([_blanked(arg, var) for arg in term.args]))
        return blanked.args[0] if term.name == t.DENIAL and isinstance(blanked.args[0], Var) else blanked
    if isinstance(term, str):
        return term
    return HOLE if var in t.variables(term) else _ANY


def _at_holes(pattern: Term, term: Term) -> Iterator[Term]:
    if isinstance(pattern, Struct) and isinstance(term, Struct) and pattern.key == term.key:
        for part, arg in zip(pattern.args, term.args, strict=True):
            yield from _at_holes(part, arg)
    elif HOLE in t.variables(pattern):
        yield term
