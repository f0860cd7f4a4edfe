"""Mode checking: finds variables that surely have no value where they need one.

A variable counts as bound if it is on any path there, so no valid spec is refused. The step function finds the rest.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from fractions import Fraction

from planner.language import limits
from planner.language.checks.steps import looks_like_message, message_declaration
from planner.language.messages import shown, suggest, warning, written
from planner.language.patterns import (
    COMPUTED,
    direction,
    is_a,
    is_implication,
    may_match,
    prefixes,
    strip_prefixes,
    structs,
)
from planner.language.static.occurrences import UseIndex, flat, place
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic, Span
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, Var


class _Scope:
    def __init__(self, bound: Iterable[Var] = (), under_not: dict[Var, n.Not | n.Aggregate] | None = None) -> None:
        self.bound = set(bound)
        self.under_not = dict(under_not or {})  # first met under this `not`, or in these braces

    def copy(self) -> _Scope:
        return _Scope(self.bound, self.under_not)

    def join(self, others: Iterable[_Scope]) -> None:
        for other in others:
            self.bound |= other.bound
            self.under_not |= other.under_not


def check(index: UseIndex) -> Iterator[Diagnostic]:
    checker = _ModeChecker(index)
    checker.statements()
    return iter(checker.found + checker.warnings)


def _operands(term: Term) -> Iterator[Var]:
    """The variables that must have a value before the term can be worked out, less those that it binds itself."""
    matched: set[Var] = set()
    todo = [term]
    while todo:
        part = todo.pop()
        if isinstance(part, Var):
            matched.add(part)
        elif is_a(part, *COMPUTED, t.RANGE):
            yield from (var for var in t.variables(part) if var not in matched)
        elif isinstance(part, Struct) and part.flags & t.OPEN:
            todo += reversed(part.args)


def _indices(terms: Iterable[Term]) -> list[Var]:
    """In a condition, these range over the places or keys if they have no value yet."""
    indices = [part.args[1] for term in terms for part in structs(term) if part.name == t.INDEX]
    return [index for index in indices if isinstance(index, Var)]


class _ModeChecker:
    def __init__(self, index: UseIndex) -> None:
        self.index, self.theory = index, index.theory
        self.found: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []
        self.tails = {var for use in index.uses for var in records.tails(use.term)}

    def statements(self) -> None:
        theory = self.theory
        for first in theory.initially:
            scope = _Scope()
            self.condition(first.condition, scope)
            for belief in first.beliefs:
                self.match_term(belief, scope, first.span)
        for rule in (*flat(theory.rules), *flat(theory.possible), *flat(theory.told), *flat(theory.tell)):
            self.condition(rule.condition, self.head(rule.head, rule.span))
        for inference in theory.life.inferences if theory.life else ():
            if inference.forward:
                self.condition(n.And(inference.body, inference.span), scope := _Scope())
                self.require_bound(t.variables(inference.head), scope, inference.span, "in this conclusion")
        for clause in (*flat(theory.procedures), *self.index.agent_clauses):
            self.program(clause.body, self.head(clause.head, clause.span))
        for item in (*theory.assumable, *(given for query in theory.queries.values() for given in query.given)):
            hint = "name each instance: only `initially` and `secret` can speak of every value"
            self.require_bound(t.variables(item.term), _Scope(), item.span, "here", hint)
        self.laws()
        for query in theory.queries.values():
            self.program(query.program, _Scope())
            for prop in query.properties:
                self.condition(prop.condition, _Scope(t.variables(prop.hidden) if prop.hidden else ()))

    def laws(self) -> None:
        theory = self.theory
        for effect in flat(theory.effects):
            scope = self.head(effect.head, effect.span)
            self.condition(effect.condition, scope)
            hint = "bind it in the head or after `if`, as in `clear causes -left(X) if left(X).`"
            self.require_bound(t.variables(*effect.beliefs), scope, effect.span, "in this effect", hint)
        for sensor in flat(theory.senses):
            for outcome in sensor.outcomes:
                scope = self.head(sensor.head, sensor.span)
                scope.bound.update(_typed_variables(outcome))
                hint = "to sense a value, give it a type, as in `quote(P) senses price(P: int).`"
                self.require_bound(t.variables(outcome), scope, sensor.span, "in this outcome", hint)
        for law in flat(theory.expects):
            for reply in law.replies:
                self.match_term(reply, self.head(law.head, law.span), law.span)
        for cost in theory.costs:
            if not isinstance(cost.amount, Fraction):
                self.require_bound(t.variables(cost.amount), self.head(cost.head, cost.span), cost.span, "in this cost")

    def head(self, head: Struct, span: Span) -> _Scope:
        scope = _Scope()
        self.require_bound(_operands(head), scope, span, "to compute with", "a head only matches: compute in the body")
        scope.bound.update(t.variables(head))
        return scope

    def require_bound(
        self, needed: Iterable[Var], scope: _Scope, span: Span, why: str, hint: str | None = None
    ) -> None:
        for var in [var for var in needed if var not in self.tails]:
            if var not in scope.bound and not self.escapes(var, scope, span) and len(self.found) <= limits.ERRORS:
                near = suggest(var.name, (v.name for v in scope.bound))
                self.found.append(Diagnostic(f"`{var.name}` has no value {why}", place(var, span), near or hint))
            scope.bound.add(var)

    def escapes(self, var: Var, scope: _Scope, span: Span) -> bool:
        if var in scope.bound or var not in scope.under_not or len(self.found) > limits.ERRORS:
            return False
        negation = scope.under_not[var]
        if isinstance(negation, n.Aggregate):
            word = "count" if negation.is_count else "sum"
        else:
            word = "implies" if is_implication(negation) else "not"
        message = f"`{var.name}` was first met under `{word}`, which gives it no value outside"
        hint = f"bind `{var.name}` before the `{word}`, or use another name here"
        self.found.append(
            Diagnostic(message, place(var, span), hint, also=(("first met here", place(var, negation.span)),))
        )
        return True

    def match_term(self, term: Term, scope: _Scope, span: Span) -> None:
        """The term is matched, which binds its variables."""
        self.require_bound(_operands(term), scope, span, "to compute with")
        for var in t.variables(term):
            self.escapes(var, scope, span)
            scope.bound.add(var)

    def condition(self, condition: n.Condition | None, scope: _Scope) -> None:
        if isinstance(condition, n.Compare | n.Flow | n.Holds) and self.theory.has_json:
            for var in _indices(n.terms_in(condition)):
                self.escapes(var, scope, condition.span)
                scope.bound.add(var)
        if isinstance(condition, n.And):
            for part in condition.conditions:
                self.condition(part, scope)
        elif isinstance(condition, n.Or):
            sides = []
            for part in condition.conditions:
                sides.append(scope.copy())
                self.condition(part, sides[-1])
                scope.under_not |= sides[-1].under_not
            scope.join(sides)
        elif isinstance(condition, n.Not):
            inner = scope.copy()
            self.condition(condition.condition, inner)
            scope.under_not = dict.fromkeys([*inner.under_not, *inner.bound - scope.bound], condition) | scope.under_not
        elif isinstance(condition, n.Aggregating):
            for aggregate in condition.aggregates:
                self.aggregate(aggregate, scope)
            self.condition(condition.test, scope)
        elif isinstance(condition, n.Unmet):
            self.match_term(condition.occurs.event, scope, condition.span)
            self.condition(condition.condition, scope)
        elif isinstance(condition, n.Compare):
            self.compare(condition, scope)
        elif isinstance(condition, n.Flow):
            self.flow(condition, scope)
        elif isinstance(condition, n.Holds):
            self.holds(condition.term, scope, condition.span)

    def aggregate(self, aggregate: n.Aggregate, scope: _Scope) -> None:
        """Two of them may use one name for variables of their own."""
        inner = _Scope(scope.bound, {var: met for var, met in scope.under_not.items() if isinstance(met, n.Not)})
        self.condition(aggregate.condition, inner)
        hint = "the condition after `:` must give it one"
        self.require_bound(t.variables(aggregate.amount), inner, aggregate.span, "to add up", hint)
        if aggregate.amount in scope.bound and aggregate.amount in t.variables(*n.terms_in(aggregate.condition)):
            message = (
                f"{shown(aggregate.amount)} already has a value, so this adds up only amounts that are equal to it"
            )
            self.warnings.append(warning(message, aggregate.span, "use another name inside the braces"))
        scope.under_not = dict.fromkeys(inner.bound - scope.bound, aggregate) | scope.under_not
        scope.bound.update(t.variables(aggregate.result))

    def compare(self, compare: n.Compare, scope: _Scope) -> None:
        left, right, span = compare.left, compare.right, compare.span
        if compare.operator not in ("=", "in"):
            hint = "variables bind from left to right, so put the comparison after what binds it"
            needed = [var for var in t.variables(left, right) if var.name != "_" or compare.operator != "!="]
            self.require_bound(needed, scope, span, f"yet, so `{compare.operator}` cannot compare it", hint)
        elif compare.operator == "in" and isinstance(right, Var):
            self.require_bound([right], scope, span, "yet, so it is no list")
        self.match_term(right, scope, span)
        self.match_term(left, scope, span)

    def flow(self, flow: n.Flow, scope: _Scope) -> None:
        self.match_term(flow.agent, scope, flow.span)
        if isinstance(strip_prefixes(flow.subject), Var) or flow.relation == "came_from":
            hint = "name an input as `$card`, a fluent as `card`, and a received value through `done(…)` first"
            self.require_bound(t.variables(flow.subject), scope, flow.span, f"for `{flow.relation}` to follow", hint)
        self.match_term(flow.subject, scope, flow.span)

    def holds(self, belief: Term, scope: _Scope, span: Span) -> None:
        fluent, signs = strip_prefixes(belief), list(prefixes(belief))
        free = [var for var in t.variables(fluent) if var not in scope.bound]
        if isinstance(fluent, Var):
            self.require_bound(
                [fluent], scope, span, "yet, so it is no condition", "a fluent begins with a small letter"
            )
        elif free and is_a(fluent, "done") and signs and signs[-1].name == t.DENIAL and fluent.key == n.DONE:
            hint = f"to say that none has happened, write `not {written(fluent)}`"
            self.require_bound(free, scope, span, "in `-done(…)`, which speaks of one event", hint)
        elif free and [sign.name for sign in signs[:2]] == [t.DENIAL, t.BELIEVES] and not span.source.is_library:
            message = f"{shown(belief)} holds if it does for some instance, not for every one"
            self.warnings.append(warning(message, span, f"to speak of them all, use `learns(…, {written(fluent)})`"))
        self.match_term(belief, scope, span)

    def program(self, program: n.Program, scope: _Scope) -> None:
        if isinstance(program, n.Step):
            self.step(program.term, scope, program.span)
        elif isinstance(program, n.Test):
            self.condition(program.condition, scope)
        elif isinstance(program, n.Seq):
            for part in program.programs:
                self.program(part, scope)
        elif isinstance(program, n.Choice | n.If):
            sides = [scope.copy() for _ in n.children(program)]
            if isinstance(program, n.If):
                self.condition(program.condition, sides[0])
            for part, side in zip(n.children(program), sides, strict=True):
                self.program(part, side)
            scope.join(sides)
        else:
            inner = scope.copy()  # what a round binds is gone after it
            if isinstance(program, n.While):
                self.condition(program.condition, inner)
            else:
                self.require_bound(
                    t.variables(program.items), inner, program.span, "yet, so the loop has nothing to go through"
                )
                inner.bound.add(program.variable)
            self.program(program.body, inner)

    def step(self, step: Struct, scope: _Scope, span: Span) -> None:
        theory = self.theory
        if step.key in theory.messages:
            if direction(step, theory.agent) == "out":
                hint = "receive it, look it up with `?…` or pass it in first; a constant begins with a small letter"
                self.require_bound(self.unsupplied(step), scope, span, f"when `{step.name}` is sent", hint)
        elif step.key in self.index.events and step.key not in theory.procedures:
            hint = "bind it first, or let a `possible` or `senses` law do so"
            if looks_like_message(step, theory.agent):
                hint = f"if this is a message, declare it with {message_declaration(step)}"
            self.require_bound(self.unsupplied(step), scope, span, f"when `{step.name}` is performed", hint)
        self.match_term(step, scope, span)

    def unsupplied(self, step: Struct) -> list[Var]:
        """The variables of an action that none of its laws could bind."""
        if t.is_ground(step):
            return []
        sensors, laws = self.theory.senses.get(step.key, ()), self.theory.possible.get(step.key, ())
        suppliers = [
            (law.head, {var for outcome in law.outcomes for var in _typed_variables(outcome)}) for law in sensors
        ]
        suppliers += [(law.head, set(t.variables(*n.terms_in(law.condition)))) for law in laws]
        supplied: set[Var] = set()
        for head, bound in suppliers:
            if may_match(head, step):
                for own, given in zip(head.args, step.args, strict=True):
                    if not isinstance(own, Var) or own in bound or list(t.subterms(head)).count(own) > 1:
                        supplied.update(t.variables(given))
        return [var for var in t.variables(step) if var not in supplied]


def _typed_variables(term: Term) -> list[Var]:
    return t.variables(*(pick.variable for pick in types.picks_in(term)))
