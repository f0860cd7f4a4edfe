"""What `hides` varies. A secret fluent or a fetched value is first made into an input, so that all three are alike."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from planner.model.ast.theory import Belief, Holds, Initially, Input, Not, Property
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import (
    Guard,
    Substitution,
    Sum,
    Symbol,
    Value,
    all_of,
    any_of,
    at_most,
    conjuncts,
    either,
    equal,
    negate,
    symbols,
)
from planner.model.logic.terms import Struct, Term, Type, show
from planner.model.semantics.solutions import Env
from planner.model.semantics.unification import Matcher
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.cfa.graph import Edge, Graph, Option
from planner.symbolic.cfa.successors import may_overlap
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.solver.budget import Budget


class Supposed(NamedTuple):
    """A subject whose first state depends on the `hidden` inputs. Each of the `beliefs` holds if its input does."""

    problem: Problem
    hidden: list[str]
    beliefs: list[tuple[Term, str | None]]


def suppose(problem: Problem, prop: Property) -> Supposed:
    """Lets the first state's beliefs about a hidden fluent vary: a pattern's values, or else the sign."""
    theory, hidden = problem.theory, prop.hidden
    assert isinstance(hidden, Struct)
    if hidden.name == t.INPUT:
        return Supposed(problem, [str(hidden.args[0])], [])
    hidden = _unsigned(hidden)

    def others(beliefs: tuple[Term, ...]) -> tuple[Term, ...]:
        return tuple([belief for belief in beliefs if not _may_match(hidden, _unsigned(belief))])

    stated: list[tuple[Term, Initially | Belief]]
    stated = [(b, s) for s in theory.initially for b in s.beliefs] + [(g.term, g) for g in problem.query.given]
    stated = list({_unsigned(b): (b, statement) for b, statement in stated if not others((b,))}.values())
    if not stated:
        return Supposed(problem, [], [])
    varied = _Varied(problem, hidden)
    for belief, statement in stated:
        varied.add(belief, statement)
    initially = [replace(s, beliefs=others(s.beliefs)) for s in theory.initially] + varied.statements
    query = replace(problem.query, given=tuple([given for given in problem.query.given if others((given.term,))]))
    theory = replace(theory, inputs={**theory.inputs, **varied.inputs}, initially=initially)
    return Supposed(Problem(theory, query, problem.plan), varied.hidden, varied.beliefs)


class _Varied:
    def __init__(self, problem: Problem, pattern: Term) -> None:
        self.theory, self.pattern = problem.theory, pattern
        self.inputs: dict[str, Input] = {}
        self.hidden: list[str] = []
        self.statements: list[Initially] = []
        self.beliefs: list[tuple[Term, str | None]] = []

    def add(self, belief: Term, statement: Initially | Belief) -> None:
        span, fluent = statement.span, _unsigned(belief)
        if not t.is_ground(belief) or (isinstance(statement, Initially) and statement.condition):
            raise Undecided(f"`{show(belief)}` at {span.place} has a condition or a variable; make it an input")
        if t.is_ground(self.pattern):
            sign = Holds(self._input(types.BOOL, statement), span)
            self.statements += [Initially((fluent,), sign, span), Initially((t.deny(fluent),), Not(sign, span), span)]
            self.beliefs.append((fluent, self.hidden[-1]))
        else:
            opened = self._open(self.pattern, fluent, statement)
            self.beliefs.append((opened if fluent is belief else t.deny(opened), None))
            self.statements.append(Initially((self.beliefs[-1][0],), None, span))

    def _open(self, pattern: Term, value: Term, statement: Initially | Belief) -> Term:
        if t.is_ground(pattern):
            return value
        if isinstance(value, Struct) and value.name == t.INPUT:
            self.hidden.append(str(value.args[0]))
            return value
        if isinstance(value, int | str):
            return self._input(types.INT if isinstance(value, int) else types.TEXT, statement)
        if isinstance(value, Struct) and not value.args:
            return self._input(types.enumeration(self._atoms()), statement)
        if isinstance(pattern, Struct) and isinstance(value, Struct) and pattern.key == value.key:
            parts = [self._open(p, v, statement) for p, v in zip(pattern.args, value.args, strict=True)]
            return Struct(value.name, tuple(parts))
        raise Undecided(
            f"`{show(value)}` at {statement.span.place} is neither a number, a text nor a name; hide its parts"
        )

    def _atoms(self) -> list[Term]:
        """Every name that the spec can tell apart, and some that it cannot."""
        words = [word for source in self.theory.sources for word in _WORD.findall(source.text) if not word[0].isupper()]
        return [Struct(word) for word in dict.fromkeys([*words, f"not_{max(words, key=len)}"])]

    def _input(self, kind: Type, statement: Initially | Belief) -> Term:
        name = f"hidden {len(self.inputs)}"
        self.inputs[name] = Input(name, kind, statement.span)
        self.hidden.append(name)
        return Struct(t.INPUT, (name,))


_WORD = re.compile(r"[^\W\d_]\w*")


def _unsigned(belief: Term) -> Term:
    return belief.args[0] if isinstance(belief, Struct) and belief.name == t.DENIAL else belief


def _may_match(pattern: Term, term: Term) -> bool:
    if isinstance(pattern, Struct) and isinstance(term, Struct) and not (pattern.flags | term.flags) & t.UNEVALUATED:
        return may_overlap(pattern, term)
    return isinstance(pattern, Struct) and isinstance(term, Struct) and pattern.key == term.key


class Fetch(NamedTuple):
    """An option at which the other side gives the hidden thing away: by which edge it takes, and by what it picks."""

    cases: list[list[Edge]]
    picks: list[tuple[Edge, Symbol]]


def fetches(graph: Graph, hidden: Term) -> list[Fetch]:
    assert isinstance(hidden, Struct)
    if hidden.name == t.INPUT:
        return []
    pattern = graph.machine.context.resolve(_unsigned(hidden), {})
    options = [option for location in graph.locations[1:] for option in location.options]
    return [fetch for option in options if (fetch := _fetch(graph.machine.context, option, pattern))]


def _fetch(matcher: Matcher, option: Option, pattern: Term) -> Fetch | None:
    telling = {edge: found for edge in option.edges if (found := _told(matcher, edge, pattern)) is not None}
    if not telling:
        return None
    if own := next((edge.event for edge in telling if edge.event and edge.event.kind in ("send", "action")), None):
        raise Undecided(f"our own step `{own.term.name}` sets `{show(pattern)}`; hide what it is worked out from")
    edges = list(telling)
    picks = [(edge, pick) for edge, told in telling.items() for pick in edge.picks if pick in told.deciding]
    if t.is_ground(pattern) or (not picks and len(_cases(edges)) == 1):
        # What is hidden is whether it is so, and any other reply says that it may not be.
        edges = [edge for edge in option.edges if edge in telling or (edge.event and edge.event.kind != "after")]
        edges = edges if len(_cases(edges)) > 1 else option.edges
    known = any(set(told.values).difference(edge.picks) for edge, told in telling.items())
    if known or (not picks and len(_cases(edges)) == 1):
        step = next(edge.event.term.name for edge in telling if edge.event)
        raise Undecided(f"what `{step}` says of `{show(pattern)}` is settled before it; hide what settles it")
    return Fetch(_cases(edges), picks)


def _cases(edges: list[Edge]) -> list[list[Edge]]:
    """Under a plan, one event has an edge for each arm that may take it."""
    cases: dict[object, list[Edge]] = {}
    for edge in edges:
        cases.setdefault(edge.event, []).append(edge)
    return list(cases.values())


class _Told(NamedTuple):
    """The symbols in the values that an edge gives a pattern, and all those that decide what it says of it."""

    values: list[Symbol]
    deciding: list[Symbol]


def _told(matcher: Matcher, edge: Edge, pattern: Term) -> _Told | None:
    said = [(c.guard, c.literal.subject[0]) for c in edge.changes if c.sure and len(c.literal.subject) == 1]
    said += [(True, edge.event.term)] if edge.event and edge.event.kind == "receive" else []
    values: list[Value] = []
    guards: list[Guard] = []
    for guard, term in said:
        env: Env = {}
        if (alike := matcher.unify(pattern, t.plain(term), env)) is not False:
            values += [leaf.value for value in env.values() for leaf in unknowns_in(value)]
            guards += (guard, alike)
    return _Told(symbols(values), symbols([*guards, *values])) if guards else None


def fixing(graph: Graph, found: list[Fetch], budget: Budget) -> tuple[Graph, list[Symbol]]:
    """A graph in which new inputs fix what each fetch brings, and those inputs."""
    needs: dict[Edge, list[Guard]] = {graph.entry_edge: []}
    inputs: dict[object, Symbol] = {}
    for fetch in found:
        which = Sum.of(inputs.setdefault(id(fetch), graph.values.symbol("int")))
        needs[graph.entry_edge] += [at_most(Sum.of(0), which), at_most(which, Sum.of(len(fetch.cases) - 1))]
        for number, edges in enumerate(fetch.cases):
            needs |= {edge: [equal(which, Sum.of(number))] for edge in edges}
        for edge, pick in fetch.picks:
            value = Sum.of(inputs.setdefault(pick, graph.values.symbol(pick.kind)))
            needs[edge].append(equal(Sum.of(pick), value))
            needs[graph.entry_edge] += map(Substitution({pick: value}).guard, type_of(edge, pick))
        needs[graph.entry_edge].append(_can_be_brought(graph, fetch, inputs, budget))
    fixed = graph.restricted(lambda edge: all_of(needs.get(edge, ())))
    start = graph.values.start
    fixed.entry_edge.choice = start._replace(picks=(*start.picks, *inputs.values()))
    return fixed, list(inputs.values())


def _can_be_brought(graph: Graph, fetch: Fetch, inputs: dict[object, Symbol], budget: Budget) -> Guard:
    """A reply that the other inputs rule out is no value to compare with, unless they rule out every reply."""
    which, fixed = inputs[id(fetch)], {pick: inputs[pick] for _, pick in fetch.picks}
    known, cases = {*graph.entry_edge.picks, *fixed}, []
    for number, edges in enumerate(fetch.cases):
        for edge in edges:
            parts = [part for part in conjuncts(edge.guard) if known.issuperset(symbols([part]))]
            cases.append(all_of([equal(Sum.of(which), Sum.of(number)), *parts]))
    possible = Substitution({pick: Sum.of(value) for pick, value in fixed.items()}).guard(any_of(cases))
    regions = Regions(budget)
    return either(possible, negate(regions.formula(regions.exists([which, *fixed.values()], regions.of(possible)))))


def type_of(edge: Edge, pick: Symbol) -> list[Guard]:
    """The parts of an edge's guard that only say what a pick can be."""
    return [part for part in conjuncts(edge.choice.domain if edge.choice else True) if symbols([part]) == [pick]]
