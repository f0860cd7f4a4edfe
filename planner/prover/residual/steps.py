"""The silent steps of a program, taken without a state. A test that needs one is left as a guard for the plan.

This follows `model.step.continuations`, but nothing trusts it to: the verifier checks the plan that comes of it.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from planner.language.patterns import Rules, called, conjuncts, is_a, rules_reading_inputs
from planner.model.ast import theory as n
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Var
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.context import Context, TrackedHistory
from planner.model.semantics.solutions import Env
from planner.model.semantics.store import Store
from planner.model.step.continuations import FINISHED, Code, new_round
from planner.prover.residual.terms import (
    equations,
    guard_text,
    is_static,
    register,
    substituted,
)

_LOOK_AHEAD = 20


class Offer(NamedTuple):
    """An event that has passed so many of its gates: `possible`, each `tell` rule, each hazard, and last `senses`."""

    term: Struct
    rest: Term
    passed: int = 0
    outcomes: tuple[Term, ...] = ()


class Guarded(NamedTuple):
    """What follows where all the `tests` hold, and what follows where they do not."""

    tests: tuple[str, ...]
    binds: tuple[Struct, ...]
    then: tuple[Way, ...]
    otherwise: tuple[Way, ...] = ()
    is_unique: bool = False  # whether the tests have at most one solution


Way: TypeAlias = Struct | Offer | Guarded
"""A way in which the program may go on. A Struct is a continuation."""


class Stepper:
    """`order` sorts the alternatives of each choice. An act is not offered where one of its `hazards` holds.

    `taken` lists the registers that a new one must not be.
    """

    def __init__(self, theory: n.Theory, query: n.Query, order: dict[n.Program, float], hazards: Rules) -> None:
        self.hazards = hazards
        self.theory, self.order, self.code = theory, order, Code(theory)
        self.context = Context(theory, {}, TrackedHistory(theory, query), None)
        self._span = query.span
        self._rigid = theory.rules.keys() - theory.private - rules_reading_inputs(theory.rules)

    def fill(self, term: Term, env: Env) -> Term:
        return substituted(self.context, term, env)

    def close(self, goal: Term, env: Env) -> Struct:
        closed = t.canonical(self.fill(goal, env))
        assert isinstance(closed, Struct)
        return closed

    def is_incoming(self, term: Struct) -> bool:
        return term.args[0] is not self.theory.agent if term.key in self.theory.messages else term.key == n.AFTER

    def is_ready(self, way: Way) -> bool:
        """Whether it is the end, or an event that needs no further test."""
        if isinstance(way, Offer):
            rules = len(self.theory.tell.get(way.term.key, ())) + len(self.hazards.get(way.term.key, ()))
            return self.is_incoming(way.term) or way.passed > 1 + rules
        return way is FINISHED

    def step(self, way: Struct | Offer, taken: Collection[Term]) -> list[Way]:
        if isinstance(way, Offer):
            return self._gate(way, taken)
        code, close = self.code, self.close
        program, index, variables = code.places[way.name]
        env, rest = dict(zip(variables, way.args, strict=False)), way.args[-1]
        match program:
            case n.Seq():
                return [close(code.push(program.programs[index], {}, code.push(program, {}, rest, index + 1)), env)]
            case n.Choice():
                parts = sorted(program.programs, key=lambda part: self.order.get(part, 0))
                return [way for part in parts for way in self._unless_doomed(part, env, rest, taken)]
            case n.Test():
                return [self._conjoined(each, taken) for each in self._test(program.condition, env, rest, (), taken)]
            case n.If():
                otherwise = [close(code.push(program.otherwise, {}, rest), env)]
                return self._test(program.condition, env, code.push(program.then, {}, rest), otherwise, taken)
            case n.While():
                body = code.push(program.body, {}, way)
                return self._test(program.condition, new_round(env), body, [close(rest, {})], taken)
            case n.For():
                return self._for(program, env, way.args[-2] if index else self.fill(program.items, env), rest, taken)
            case n.Step():
                return self._call(self._offer(program.term, FINISHED if program.term is n.REST else rest, env), taken)

    def _unless_doomed(self, option: n.Program, env: Env, rest: Term, taken: Collection[Term]) -> list[Way]:
        """An option is passed over where a hazard already holds of a later step in it, whose arguments are known."""
        ways: list[Way] = [self.close(self.code.push(option, {}, rest), env)]
        for step in [term for term in self._forced(option, ())[1:] if term.key in self.hazards] if self.hazards else ():
            if isinstance(event := self.fill(step, env), Struct) and t.is_ground(event):
                for hazard in self.hazards[event.key]:
                    ways = self._avoiding(hazard, event, ways, taken)
        return ways

    def _forced(self, program: n.Program, within: tuple[Key, ...]) -> list[Struct]:
        """The events that the other side can bring about once the program has begun, short of any loop."""
        if isinstance(program, n.Seq | n.Choice):
            parts = [self._forced(part, within) for part in program.programs]
            is_ours = isinstance(program, n.Choice) and not all(part and self.is_incoming(part[0]) for part in parts)
            return [] if is_ours else [event for part in parts for event in part]
        if not isinstance(program, n.Step):
            return []
        if (key := program.term.key) not in self.theory.procedures:
            return [program.term]
        clause, *others = self.theory.procedures[key]
        if others or key in within or any(isinstance(s, n.Step) and s.term.key == key for s in n.parts(clause.body)):
            return []
        passed = dict(zip(clause.head.args, program.term.args, strict=True))
        events = [t.rename(e, lambda var: passed.get(var, Var("_"))) for e in self._forced(clause.body, (*within, key))]
        return [event for event in events if isinstance(event, Struct)]

    def _avoiding(self, hazard: n.Rule, event: Struct, ways: Sequence[Way], taken: Collection[Term]) -> list[Way]:
        unsafe = self._matching(event, hazard.head, hazard.condition, FINISHED, ways, taken)
        return [way._replace(then=()) if isinstance(way, Guarded) else way for way in unsafe if way is not FINISHED]

    def _offer(self, term: Term, rest: Term, env: Env, passed: int = 0, outcomes: Sequence[Term] = ()) -> Offer:
        event, after, *results = self.close(Struct("", (term, rest, *outcomes)), env).args
        assert isinstance(event, Struct)
        return Offer(event, after, passed, tuple(results))

    def _call(self, call: Offer, taken: Collection[Term]) -> list[Way]:
        if call.term.key not in self.theory.procedures:
            return [call]
        clauses = sorted(self.theory.procedures[call.term.key], key=lambda clause: self.order.get(clause.body, 0))
        return [
            way
            for clause in clauses
            for way in self._matching(
                call.term, clause.head, None, self.code.push(clause.body, {}, call.rest), (), taken
            )
        ]

    def _for(self, loop: n.For, env: Env, items: Term, rest: Term, taken: Collection[Term]) -> list[Way]:
        item: Term
        left: Term
        if is_a(items, t.RANGE):
            item, high = items.args
            more, left = n.Compare("<=", item, high, loop.span), Struct(t.RANGE, (Struct(t.PLUS, (item, 1)), high))
        else:
            item, left = Var(loop.variable.name, 2 * 10**9), Var("Rest", 2 * 10**9)
            more = n.Compare("=", items, Struct(t.CONS, (item, left)), loop.span)
        again = self.code.push(loop, env, rest, 1, left)
        body = self.code.push(loop.body, new_round(env) | {loop.variable: item}, again)
        return self._test(more, {}, body, [self.close(rest, {})], taken)

    def _gate(self, offer: Offer, taken: Collection[Term]) -> list[Way]:
        term, key, onward = offer.term, offer.term.key, offer._replace(passed=offer.passed + 1)
        filters = self.theory.tell.get(key, ())
        if not offer.passed:
            laws = self.theory.possible.get(key, ())
            ways = [way for law in laws for way in self._matching(term, law.head, law.condition, onward, (), taken)]
            return ways if laws else [onward]
        if offer.passed <= len(filters):
            rule = filters[offer.passed - 1]
            applies = n.Compare("=", term, rule.head, rule.span)
            passing = self._matching(term, rule.head, rule.condition, onward, (), taken)
            return [*passing, *self._test(n.Not(applies, rule.span), {}, onward, (), taken)]
        for hazard in self.hazards.get(key, ())[offer.passed - len(filters) - 1 :][:1]:
            return self._avoiding(hazard, term, [onward], taken)
        sensing: list[Way] = [onward]
        for sensor in reversed(self.theory.senses.get(key, ())):
            sensing = self._matching(term, sensor.head, None, onward._replace(outcomes=sensor.outcomes), sensing, taken)
        return sensing

    def _matching(
        self,
        term: Struct,
        head: Struct,
        condition: n.Condition | None,
        then: Term | Offer,
        otherwise: Sequence[Way],
        taken: Collection[Term],
    ) -> list[Way]:
        parts = (n.Compare("=", term, head, self._span), *conjuncts(condition))
        return self._test(n.And(parts, self._span), {}, then, otherwise, taken)

    def _test(
        self, condition: n.Condition, env: Env, then: Term | Offer, otherwise: Sequence[Way], taken: Collection[Term]
    ) -> list[Way]:
        """Each variable of a test that is left for the plan becomes a register."""
        env, tests, binds = dict(env), [], list[Struct]()
        for part in conjuncts(condition):
            if (left := self._residual(part, env)) is None:
                return list(otherwise)
            for test in left:
                own = dict(env)
                read = Struct("", tuple([self.fill(term, env) for term in n.terms_in(test)]))
                for var in t.variables(read):
                    if (var.name != "_" or var.index < 0) and var not in records.tails(read):
                        own[var] = new = register(var.name, [*taken, *binds])
                        binds.append(new)
                tests.append(guard_text(test, partial(self.fill, env=own), inner=True))
                outside = test.test if isinstance(test, n.Aggregating) else None if isinstance(test, n.Not) else test
                env |= {
                    v: own[v] for term in n.terms_in(outside) for v in t.variables(self.fill(term, env)) if v in own
                }
        way = self._offer(then.term, then.rest, env, *then[2:]) if isinstance(then, Offer) else self.close(then, env)
        is_unique = all(map(_takes_apart, conjuncts(condition)))
        return [Guarded(tuple(tests), tuple(binds), (way,), tuple(otherwise), is_unique)] if tests else [way]

    def _residual(self, part: n.Condition, env: Env) -> list[n.Condition] | None:
        """What is left to test of a conjunct, or None if it fails. It may bind variables."""
        inner = part.condition if isinstance(part, n.Not) else part
        if any(_may_range(each) for term in n.terms_in(part) for each in t.subterms(self.fill(term, env))):
            return [part]
        if isinstance(inner, n.Compare) and inner.operator == "=":
            sides = self.fill(inner.left, env), self.fill(inner.right, env)
            left = equations(self.context, *sides, env if inner is part else {})
            if inner is part:
                return None if left is None else [n.Compare("=", a, b, part.span) for a, b in left]
            return [] if left is None else [part] if left else None
        if all(self._is_static(atom, env) for atom in n.atoms(part)):
            known = {var: self.fill(var, env) for var in t.variables(*n.terms_in(part))}
            return [] if ConditionEvaluator(self.context, Store()).holds(part, known) else None
        return [part]

    def _is_static(self, atom: n.Holds | n.Compare | n.Flow, env: Env) -> bool:
        terms = [self.fill(term, env) for term in n.terms_in(atom)]
        is_rigid = isinstance(atom, n.Compare) or terms[0] in (t.TRUE, t.FALSE)
        return all(map(is_static, terms)) and (is_rigid or called(atom, self.theory.rules) in self._rigid)

    def _conjoined(self, way: Way, taken: Collection[Term]) -> Way:
        """A guard takes its first solution. So where one test binds and the next narrows that, they must be one."""
        if not isinstance(way, Guarded) or not way.binds or way.is_unique:
            return way
        ahead = list(way.then)
        for _ in range(_LOOK_AHEAD):
            if len(ahead) != 1 or self.is_ready(only := ahead[0]):
                break
            if isinstance(only, Guarded):
                if only.otherwise:
                    break
                way, ahead = Guarded(way.tests + only.tests, way.binds + only.binds, only.then), list(only.then)
            elif isinstance(only, Struct) and isinstance(self.code.places[only.name].program, n.While):
                break
            else:
                ahead = self.step(only, [*taken, *way.binds])
        return way


def _takes_apart(test: n.Condition) -> bool:
    """Whether it matches a list with a pattern for its first items."""
    parts = [part for term in n.terms_in(test) for part in t.subterms(term)]
    is_equation = isinstance(test, n.Compare) and test.operator == "="
    return is_equation and any(is_a(part, t.CONS) for part in parts) and not any(_may_range(part) for part in parts)


def _may_range(term: Term) -> bool:
    return is_a(term, t.INDEX) and isinstance(term.args[1], Var)
