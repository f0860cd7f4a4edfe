"""Static taint analysis: where inputs, secrets and received values can go, told from the text alone.

It is interprocedural and context-sensitive. Each clause, rule and law has a summary for each abstract value of its
arguments, and a worklist grows the summaries to a fixpoint. It ignores which tests succeed, so a flow that it finds may
lie on no run. Only the static checks use it; no verdict does.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from planner.language import limits
from planner.language.messages import written
from planner.language.patterns import (
    direction,
    input_paths,
    is_a,
    is_input,
    is_named,
    may_match,
    strip_prefixes,
    structs,
    subsumes,
    with_wildcards,
)
from planner.language.static.occurrences import flat
from planner.model.ast import theory as n
from planner.model.diagnostics import Span
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Key, Struct, Term, Var

Origins: TypeAlias = frozenset[Struct]
"""Inputs, declared secrets and incoming messages, each as it is written."""
_NONE: Origins = frozenset()
PICKED = "picked "


class _AbstractValue(NamedTuple):
    origins: Origins = _NONE
    bound: bool = True
    atom: Struct | None = None  # the value itself, where it is one atom on every way here


_UNBOUND = _AbstractValue(bound=False)
_Env: TypeAlias = dict[Var, _AbstractValue]
_Body: TypeAlias = n.Clause | n.Rule | n.Effect | n.Senses | n.Query | n.Initially
_Call: TypeAlias = tuple[_Body, tuple[_AbstractValue, ...]]


def secrets_of(theory: n.Theory, queries: Iterable[n.Query]) -> list[Struct]:
    """Those that are declared, and those that a first belief makes."""
    declared = [secret.term for secret in theory.secrets if isinstance(secret.term, Struct)]
    return declared + [f for f in n.unknown_to_others(theory, queries) if not any(subsumes(s, f) for s in declared)]


class TaintAnalysis:
    """`exposures` holds the actions that are given an input or a secret without being `local`,
    `decisions` the first test that reads each origin,
    and `spelt_out` the first wait that names a constant in each argument of a message."""

    def __init__(self, theory: n.Theory, roots: Iterable[n.Query | n.Clause]) -> None:
        self.theory = theory
        self.exposures: dict[n.Step, Struct] = {}
        self.decisions: dict[Struct, Span] = {}
        self._secrets: dict[Key, list[Struct]] = {}
        self.spelt_out: dict[tuple[Key, int], Span] = {}
        self._declared = {s.term for s in theory.secrets}
        for secret in secrets_of(theory, theory.queries.values()):
            self._secrets.setdefault(secret.key, []).append(secret)
        self._preconditions = set(flat(theory.possible))
        # What a call hands back, or a fluent holds, in each argument; and who must look again when that grows.
        self._summaries: dict[_Call | Key, tuple[Origins, ...]] = {}
        self._dependents: dict[_Call | Key, dict[_Call, None]] = {}
        self._contexts: dict[_Body, int] = {}
        self._worklist: OrderedDict[_Call, None] = OrderedDict()
        for root in (*theory.initially, *roots):
            if root not in self._contexts:  # a clause that something calls is judged by those calls
                self._worklist[
                    root, (_AbstractValue(),) * len(root.head.args) if isinstance(root, n.Clause) else ()
                ] = None
            while self._worklist:
                # Oldest first, so that a long program looks again once, and not after each of its calls.
                self._current, _ = self._worklist.popitem(last=False)
                self._walk(*self._current)

    def _walk(self, body: _Body, arguments: tuple[_AbstractValue, ...]) -> None:
        env: _Env = {}
        head = () if isinstance(body, n.Query | n.Initially) else body.head.args
        for pattern, value in zip(head, arguments, strict=True):
            if value.bound and not (isinstance(pattern, Var) and pattern not in env):
                self._record_decision(value.origins | self._value(pattern, env).origins, body.span)
            for var in t.variables(pattern):
                old = env.get(var, _UNBOUND)
                atom = value.atom if pattern is var else None
                env[var] = _AbstractValue(old.origins | value.origins, old.bound or value.bound, old.atom or atom)
        if isinstance(body, n.Clause | n.Query):
            self._program(body.body if isinstance(body, n.Clause) else body.program, env)
        elif isinstance(body, n.Senses):
            self._sense(body, env, _NONE.union(*(value.origins for value in arguments)))
        else:
            self._condition(body.condition, env)
            for belief in () if isinstance(body, n.Rule) else body.beliefs:
                self._store(belief, env)
        self._update_summary(self._current, tuple(self._value(pattern, env).origins for pattern in head))

    def _update_summary(self, what: _Call | Key, origins: tuple[Origins, ...]) -> None:
        old = self._summaries.get(what) or (_NONE,) * len(origins)
        new = tuple(a | b for a, b in zip(old, origins, strict=True))
        if new != old:
            self._summaries[what] = new
            self._worklist |= self._dependents.get(what, {})

    def _summary(self, what: _Call | Key) -> tuple[Origins, ...]:
        self._dependents.setdefault(what, {})[self._current] = None
        return self._summaries.get(what, ())

    def _value(self, term: Term, env: _Env) -> _AbstractValue:
        if isinstance(term, Var):
            return env.get(term, _UNBOUND)
        origins = set(input_paths(term))
        bound = True
        for part in t.subterms(term):
            if isinstance(part, Var):
                value = env.get(part, _UNBOUND)
                origins |= value.origins
                bound &= value.bound
            elif isinstance(part, Struct):
                origins.update(self._secrets_like(part))
        return _AbstractValue(frozenset(origins), bound, term if is_named(term) and not term.args else None)

    def _secrets_like(self, term: Struct) -> list[Struct]:
        return [secret for secret in self._secrets.get(term.key, ()) if may_match(secret, term)]

    def _bind(self, term: Term, env: _Env, origins: Origins) -> None:
        """Only a variable that has no value yet takes on origins: to equal a secret is not to derive from it."""
        free = [var for var in t.variables(term) if not env.get(var, _UNBOUND).bound]
        for part in structs(term) if free and self._secrets else ():
            if secrets := self._secrets_like(part):
                for var in set(free).intersection(t.variables(part)):
                    env[var] = _AbstractValue(env.get(var, _UNBOUND).origins.union(secrets))
        for var in free:
            env[var] = _AbstractValue(env.get(var, _UNBOUND).origins | origins)

    def _call(
        self, term: Struct, bodies: Sequence[n.Clause | n.Rule | n.Effect | n.Senses], env: _Env
    ) -> list[Origins]:
        """What any of the bodies hands back in each argument."""
        arguments = tuple(self._value(arg, env) for arg in term.args)
        known = _filled(term, arguments)
        results = [_NONE] * len(arguments)
        for body in bodies:
            if may_match(body.head, known):
                call = self._enqueue(body, arguments)
                for position, origins in enumerate(self._summary(call)):
                    results[position] |= origins
        return results

    def _enqueue(self, body: _Body, arguments: tuple[_AbstractValue, ...]) -> _Call:
        if (body, arguments) not in self._dependents and self._contexts.get(body, 0) >= limits.CALL_PATTERNS:
            everything = _NONE.union(*(value.origins for value in arguments))
            arguments = (_AbstractValue(everything, bound=False),) * len(arguments)
        if (body, arguments) not in self._dependents:
            self._contexts[body] = self._contexts.get(body, 0) + 1
            self._worklist[body, arguments] = None
        return body, arguments

    def _bind_results(self, term: Struct, results: Sequence[Origins], env: _Env, extra: Origins = _NONE) -> None:
        free = {var for var in t.variables(term) if not env.get(var, _UNBOUND).bound}
        if free:
            self._bind(term, env, extra)
            for arg, origins in zip(term.args, results, strict=False):
                for var in free.intersection(t.variables(arg)):
                    env[var] = _AbstractValue(env[var].origins | origins)

    def _store(self, belief: Term, env: _Env) -> None:
        fluent = strip_prefixes(belief)
        if is_named(fluent):
            self._update_summary(fluent.key, tuple(self._value(arg, env).origins for arg in fluent.args))

    def _sense(self, law: n.Senses, env: _Env, given: Origins) -> None:
        for outcome in law.outcomes:
            self._bounds_decide(outcome, env, law.span)
            for pick in types.picks_in(outcome):
                for var in t.variables(pick.variable):
                    inside = (
                        s for part in structs(outcome) if var in t.variables(part) for s in self._secrets_like(part)
                    )
                    origins = env.get(var, _UNBOUND).origins.union(inside)
                    env[var] = _AbstractValue(origins if pick.fresh else origins | given)
            self._store(outcome, env)

    def _bounds_decide(self, pattern: Term, env: _Env, span: Span) -> None:
        """A type decides which values can come."""
        for pick in types.picks_in(pattern):
            self._record_decision(self._value(pick.type.term, env).origins, span)

    def _record_decision(self, origins: Origins, span: Span) -> None:
        for origin in () if self._in_library_law() else origins:
            self.decisions.setdefault(origin, span)

    def _in_library_law(self) -> bool:
        """Such a law reads only what its own act says, which `learns` does follow."""
        body = self._current[0]
        return body.span.source.is_library and (body in self._preconditions or isinstance(body, n.Effect))

    def _bind_indices(self, atom: n.Condition, env: _Env) -> None:
        """A key or a position that a condition finds derives from its list or map."""
        for part in reversed([part for term in n.terms_in(atom) for part in structs(term) if part.name == t.INDEX]):
            self._bind(part.args[1], env, self._value(part.args[0], env).origins)

    def _condition(self, condition: n.Condition | None, env: _Env) -> None:
        if isinstance(condition, n.Compare | n.Holds):
            self._bind_indices(condition, env)
        if isinstance(condition, n.And):
            for part in condition.conditions:
                self._condition(part, env)
        elif isinstance(condition, n.Or):
            sides = [dict(env) for _ in condition.conditions]
            for part, side in zip(condition.conditions, sides, strict=True):
                self._condition(part, side)
            _join(env, sides)
        elif isinstance(condition, n.Not):
            self._condition(condition.condition, dict(env))
        elif isinstance(condition, n.Aggregating):
            for aggregate in condition.aggregates:
                self._condition(aggregate.condition, inner := dict(env))
                given = [self._value(term, env).origins for term in n.terms_in(aggregate.condition)]
                self._bind(aggregate.result, env, self._value(aggregate.amount, inner).origins.union(*given))
            self._condition(condition.test, env)
        elif isinstance(condition, n.Unmet):
            self._condition(condition.occurs, env)
            self._condition(condition.condition, env)
        elif isinstance(condition, n.Compare):
            left, right = self._value(condition.left, env), self._value(condition.right, env)
            operands = ((condition.left, left), (condition.right, right))
            if condition.operator != "=" or not any(isinstance(term, Var) and not v.bound for term, v in operands):
                self._record_decision(left.origins | right.origins, condition.span)
            keys = left.origins if condition.operator == "in" else _NONE
            self._bind(condition.left, env, right.origins | keys)
            self._bind(condition.right, env, left.origins)
        elif isinstance(condition, n.Holds):
            self._look_up(condition.term, env, condition.span)
        elif isinstance(condition, n.Flow):
            self._bind(Struct("", (condition.agent, condition.subject)), env, _NONE)

    def _look_up(self, belief: Term, env: _Env, span: Span) -> None:
        fluent = strip_prefixes(belief)
        if not is_named(fluent):
            self._record_decision(self._value(fluent, env).origins, span)
            return
        keys = _NONE.union(*(self._value(arg, env).origins for arg in fluent.args if self._selects(arg, env)))
        if fluent.key in self.theory.rules:
            self._record_decision(keys, span)
            rules = () if self._in_library_law() else self.theory.rules[fluent.key]
            self._bind_results(fluent, self._call(fluent, rules, env), env, keys)
        elif fluent.key == n.DONE and is_named(event := fluent.args[0]):
            self._bind_results(event, self._summary((f"done {event.name}", len(event.args))), env)
        else:
            held = self._summary(fluent.key)
            selecting = [i for i, arg in enumerate(fluent.args) if self._selects(arg, env)]
            if selecting or not fluent.args:
                self._record_decision(
                    keys.union(self._secrets_like(fluent), *(held[i] for i in selecting if held)), span
                )
            self._bind_results(fluent, held, env, keys)
        self._bind(belief, env, _NONE)

    def _selects(self, argument: Term, env: _Env) -> bool:
        return not isinstance(argument, Var) or env.get(argument, _UNBOUND) != _UNBOUND

    def _program(self, program: n.Program, env: _Env) -> None:
        if isinstance(program, n.Step):
            self._step(program, env)
        elif isinstance(program, n.Test):
            self._condition(program.condition, env)
        elif isinstance(program, n.Seq):
            for part in program.programs:
                self._program(part, env)
        else:
            sides = [dict(env) for _ in n.children(program)]
            if isinstance(program, n.If | n.While):
                self._condition(program.condition, sides[0])
            elif isinstance(program, n.For):
                origins = self._value(program.items, env).origins
                sides[0][program.variable] = _AbstractValue(origins)
                if is_a(program.items, t.RANGE):
                    self._record_decision(origins, program.span)
            for part, side in zip(n.children(program), sides, strict=True):
                self._program(part, side)
            if isinstance(program, n.Choice | n.If):
                _join(env, sides)

    def _receive(self, message: Struct, env: _Env) -> None:
        self._bind(message, env, frozenset([with_wildcards(message)]))

    def _step(self, step: n.Step, env: _Env) -> None:
        theory, term = self.theory, step.term
        if term.key in theory.procedures:
            self._bounds_decide(term, env, step.span)
            self._bind_results(term, self._call(term, theory.procedures[term.key], env), env)
            return
        if term.key in theory.messages and direction(term, theory.agent) != "out":
            self._bounds_decide(term, env, step.span)
            self._receive(term, env)
            for position, arg in list(enumerate(term.args))[2:]:
                if not t.flags_of(arg):
                    self.spelt_out.setdefault((term.key, position), step.span)
        elif term.key in theory.possible:
            self._bind_results(term, self._call(term, theory.possible[term.key], env), env)
        if term.key not in theory.messages and term.key != n.AFTER:
            self._perform(step, env)
        self._call(term, theory.effects.get(term.key, ()), env)
        self._update_summary(
            (f"done {term.name}", len(term.args)), tuple(self._value(arg, env).origins for arg in term.args)
        )

    def _perform(self, step: n.Step, env: _Env) -> None:
        theory, action = self.theory, step.term
        arguments = tuple(self._value(arg, env) for arg in action.args)
        given = [o for value in arguments for o in value.origins if is_input(o) or o in self._declared]
        if given and not any(
            subsumes(law.head, _filled(action, arguments)) for law in theory.locals.get(action.key, ())
        ):
            self.exposures.setdefault(step, min(given, key=written))
        self._bind_results(action, self._call(action, theory.senses.get(action.key, ()), env), env)


def _filled(term: Struct, arguments: Sequence[_AbstractValue]) -> Struct:
    return Struct(term.name, tuple(value.atom or arg for arg, value in zip(term.args, arguments, strict=True)))


def _join(env: _Env, sides: Sequence[_Env]) -> None:
    for var in {var for side in sides for var, value in side.items() if env.get(var) is not value}:
        values = [side.get(var, _UNBOUND) for side in sides]
        env[var] = _AbstractValue(_NONE.union(*(v.origins for v in values)), all(v.bound for v in values))


class Send(NamedTuple):
    """`receiver` is a variable where the text does not tell who it is."""

    receiver: Term
    origins: Origins
    span: Span


class SecretSources(TaintAnalysis):
    """Finds which inputs, received values and sensed values are stored in each secret, and which each message carries.

    Here each such value is an origin of its own: `picked(EVENT, X)` stands for the X in that event. `echoable` gives
    the sender of each received value that is not `fresh`.
    """

    def __init__(self, theory: n.Theory, query: n.Query) -> None:
        self.stored: dict[Struct, set[Struct]] = {}
        self.echoable: dict[Struct, Term] = {}
        self.sends: dict[tuple[_Call, n.Step], Send] = {}
        super().__init__(theory, [query])

    def _mark(self, event: Struct, var: Var, env: _Env) -> Struct:
        origin = Struct(PICKED, (with_wildcards(event, keep=var), var))
        env[var] = _AbstractValue(env[var].origins | {origin})
        return origin

    def _receive(self, message: Struct, env: _Env) -> None:
        free = [var for var in t.variables(message) if not env.get(var, _UNBOUND).bound]
        fresh = [pick.variable for pick in types.picks_in(message) if pick.fresh]
        sender = self._value(message.args[0], env).atom or message.args[0]
        super()._receive(message, env)
        for var in free:
            origin = self._mark(message, var, env)
            if var not in fresh:
                self.echoable[origin] = sender

    def _sense(self, law: n.Senses, env: _Env, given: Origins) -> None:
        super()._sense(law, env, given)
        for outcome in law.outcomes:
            for var in t.variables(*[pick.variable for pick in types.picks_in(outcome)]):
                self._mark(law.head, var, env)
            super()._store(outcome, env)

    def _store(self, belief: Term, env: _Env) -> None:
        super()._store(belief, env)
        fluent = strip_prefixes(belief)
        origins = self._value(fluent, env).origins
        # A variable may hold a whole belief, as in `inform(From, self, L) causes L`.
        secrets = (
            self._secrets_like(fluent)
            if is_named(fluent)
            else [o for o in origins if o in self._secrets.get(o.key, ())]
        )
        for secret in secrets:
            self.stored.setdefault(secret, set()).update([o for o in origins if o.name == PICKED or is_input(o)])

    def _step(self, step: n.Step, env: _Env) -> None:
        super()._step(step, env)
        term = step.term
        if term.key in self.theory.messages and direction(term, self.theory.agent) in ("out", "either"):
            receiver = self._value(term.args[1], env).atom or term.args[1]
            origins = _NONE.union(*[self._value(arg, env).origins for arg in term.args[2:]])
            self.sends[self._current, step] = Send(receiver, origins, step.span)
