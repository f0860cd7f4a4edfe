"""Evaluating terms, and unification with an occurs check.

Unification gives a guard: the condition on the unknown values under which two terms are equal. On ground terms it is
True or False. Origins play no part in equality, but a variable is bound to a value with its origins.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from planner.model.ast.theory import Theory
from planner.model.diagnostics import Diagnostic, DylogError, Span, Undecided
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.formulas import ZERO, Guard, Sum, any_of, at_most, both, equal, negate, operate
from planner.model.logic.terms import Struct, Term, Traced, Type, Unknown, Var, flags_of, peel, show
from planner.model.logic.types import is_untyped
from planner.model.semantics import provenance, record_matching
from planner.model.semantics.solutions import Env
from planner.model.semantics.symbolic_domain import A_NUMBER, Shape, SymbolicDomain

MAX_DIGITS = 4000
_MAX_CASES = 128
_TOO_BIG = 10**MAX_DIGITS
_NEEDS_WORK = t.OPEN | t.UNEVALUATED | t.PICKED
_WORKED_OUT = {t.TYPED, t.DENIAL, t.TOPIC, t.PLUS, t.MINUS, t.TIMES, t.MODULO, t.FIELD}


class EvaluationError(Exception):
    """A term cannot be evaluated. Whoever knows the place in the spec turns this into an error."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.hint = hint

    def at(self, span: Span) -> DylogError:
        return DylogError(Diagnostic(str(self), span, self.hint))


class Unbound(EvaluationError):
    def __init__(self, term: Term) -> None:
        name = t.variables(term)[0].name
        super().__init__(f"{name} has no value here", f"bind {name} first, by a test or an incoming message")


def number(term: Term) -> Sum | None:
    term = peel(term)
    if isinstance(term, int):
        return Sum((), term)
    return term.value if isinstance(term, Unknown) and term.type is types.INT else None


def need_number(term: Term) -> Sum:
    total = number(term)
    if total is not None:
        return total
    if isinstance(term, Var):
        raise Unbound(term)
    if records.is_maybe(peel(term)):
        raise Undecided("a value that may be `null` is used as a number; take it out by a pattern, as in `{n: N}`")
    if is_untyped(peel(term)) and not types.is_hidden(peel(term)):
        raise Undecided("a received value with no type is used as a number; give it one, as in `P: int`")
    if flags_of(term) & t.GENERIC:
        raise Undecided("a variable that ranges over every term is used as a number; bind it first")
    what = "a value" if flags_of(term) & (t.SYMBOLIC | t.TRACED) else f"`{show(term)}`"
    raise EvaluationError(f"{what} is used as a number, but is not one")


def from_sum(total: Sum) -> Term:
    if abs(total.constant) >= _TOO_BIG:
        raise Undecided(f"a number has grown past {MAX_DIGITS} digits")
    return Unknown(total, types.INT) if total.terms else total.constant


class Matcher:
    """Knows the inputs, to evaluate terms, and the secrets, to mark what is read out of one."""

    def __init__(self, theory: Theory, inputs: Mapping[str, Term], unknowns: SymbolicDomain | None) -> None:
        self.theory = theory
        self.unknowns = unknowns
        stand_ins = {name for name, declared in theory.inputs.items() if declared.is_stand_in}
        self.inputs: dict[str, Term] = {
            name: value if name in stand_ins else provenance.given(name, value, theory.inputs[name].type)
            for name, value in inputs.items()
        }
        self.memo: dict[object, Any] | None = {} if unknowns else None  # a real run must not keep its peers' values
        self.secrets: dict[t.Key, list[Struct]] = {}
        for secret in theory.secrets:
            assert isinstance(secret.term, Struct)
            self.secrets.setdefault(secret.term.key, []).append(secret.term)

    def resolve(self, term: Term, env: Env, keep_types: bool = False) -> Term:
        """Fills in variables and inputs and does the arithmetic. A type goes once its variable has a value."""
        if isinstance(term, Var):
            value = env.get(term)
            return term if value is None else self.resolve(value, env, keep_types)
        if isinstance(term, t.CONSTANTS) or not term.flags & _NEEDS_WORK:
            return term
        if isinstance(term, Traced):
            return provenance.inherit(self.resolve(term.value, env, keep_types), term)
        assert isinstance(term, Struct)
        if term.name == t.INPUT:
            return self.inputs[str(term.args[0])]
        args = tuple([self.resolve(arg, env, keep_types) for arg in term.args])
        if term.name not in _WORKED_OUT:
            return records.merged(Struct(term.name, args)) if term.flags & t.PARTIAL else Struct(term.name, args)
        if term.name == t.FIELD:
            if not t.is_ground(args[0]) and not t.is_record(args[0]):
                raise Unbound(args[0])
            return record_matching.field(self, args[0], str(args[1]))
        if term.name == t.TYPED and not keep_types and t.is_ground(args[0]):
            return args[0]
        if term.name == t.DENIAL:
            return self.deny(args[0])
        if term.name == t.TOPIC:
            return self._topic(args[0])
        if term.name in (t.PLUS, t.MINUS, t.TIMES, t.MODULO):
            args = tuple(map(self.present, args))
            result = from_sum(self._calculate(term.name, need_number(args[0]), need_number(args[1])))
            return _computed(result, args)
        return Struct(term.name, args)

    def present(self, term: Term) -> Term:
        """A value that is about to be computed with or gone through. Where it is `null`, that is a fault."""
        if not flags_of(term) & t.PARTIAL:
            return term
        given, value = record_matching.unwrapped(term)
        self.report(negate(given), EvaluationError("a value is `null` where a number, a text or a list is needed"))
        return value

    def report(self, guard: Guard, error: EvaluationError) -> None:
        """Only a `Context` can keep an error that some values do not meet."""
        if guard is not False:
            raise Undecided(f"it could not be ruled out that {error}")

    def _calculate(self, operator: str, left: Sum, right: Sum) -> Sum:
        if operator in (t.PLUS, t.MINUS):
            return left.plus(right, 1 if operator == t.PLUS else -1)
        if operator == t.TIMES and not (left.terms and right.terms):
            return operate("*", left, right)
        if right == ZERO:
            raise EvaluationError("`mod` divides by zero")
        if not left.terms and not right.terms:
            return Sum.of(left.constant % right.constant)
        if not self.unknowns:
            raise Undecided("only a proof can multiply unknown values, or take `mod` of one")
        if operator == t.TIMES:
            left, right = sorted(
                (left, right), key=lambda x: (-len(self._cases(x) or range(_MAX_CASES + 1)), x.terms[0][0].order)
            )
            return operate("*", left, right, self._cases(right))
        if not right.terms and right.constant < 0:
            return operate("mod", left.times(-1), right.times(-1)).times(-1)
        cases = self._cases(right)
        if right.terms and (cases is None or cases[0] < 1):
            raise Undecided(f"`mod` divides by an unknown value; give that a range within 1..{_MAX_CASES}")
        return operate("mod", left, right, cases)

    def _cases(self, total: Sum) -> range | None:
        """The values that a sum can have, if their types leave only a few."""
        assert self.unknowns
        most, negated = self.unknowns.most(total), self.unknowns.most(total.times(-1))
        if most is None or negated is None or not 0 <= most + negated < _MAX_CASES:
            return None
        return range(-negated, most + 1)

    def deny(self, term: Term) -> Term:
        total = number(term)
        if total is not None:
            return _computed(from_sum(total.times(-1)), (term,))
        if number(record_matching.unwrapped(term)[1]) is not None:
            raise Undecided("`-` stands before a number that may be `null`; subtract it from 0")
        self.note_shape(term, (t.DENIAL, 1), A_NUMBER)
        return t.deny(term)

    def _topic(self, literal: Term) -> Term:
        if isinstance(literal, Var):
            raise Unbound(literal)
        self.note_shape(literal, (t.DENIAL, 1))
        bare = peel(literal)
        return provenance.arguments(literal)[0] if isinstance(bare, Struct) and bare.name == t.DENIAL else literal

    def note_shape(self, term: Term, *shapes: Shape) -> None:
        value = peel(term)
        if self.unknowns and isinstance(value, Unknown) and is_untyped(value):
            for shape in shapes:
                self.unknowns.note_shape(value, shape)

    def unify(self, a: Term, b: Term, env: Env) -> Guard:
        """The condition under which the terms are equal, given the bindings that this adds to `env`."""
        while isinstance(a, Var) and a in env:
            a = env[a]
        while isinstance(b, Var) and b in env:
            b = env[b]
        if a is b:
            return True
        if isinstance(a, Var):
            return self._bind(a, b, env)
        if isinstance(b, Var):
            return self._bind(b, a, env)
        flags = flags_of(a) | flags_of(b)
        if not flags & ~t.GENERIC:
            return type(a) is type(b) and a == b
        x, y = peel(a), peel(b)
        if flags & t.PICKED:
            if pick := types.as_pick(x):
                return self._unify_pick(pick, b, env)
            if pick := types.as_pick(y):
                return self._unify_pick(pick, a, env)
        if flags & t.PARTIAL and (guard := record_matching.unify(self, a, b, env)) is not None:
            return guard
        if isinstance(x, Unknown):
            return self._equal(x, y)
        if isinstance(y, Unknown):
            return self._equal(y, x)
        if isinstance(x, Struct) and isinstance(y, Struct):
            return x.key == y.key and self._unify_arguments(a, b, x, env)
        return type(x) is type(y) and x == y

    def _bind(self, var: Var, value: Term, env: Env) -> bool:
        compound = flags_of(value) & t.OPEN and not isinstance(value, Var)
        if compound and var in t.variables(whole := self.resolve(value, env, True)):
            return False
        env[var] = records.as_value(whole) if compound and flags_of(value) & t.PARTIAL else value
        return True

    def _unify_arguments(self, a: Term, b: Term, shape: Struct, env: Env) -> Guard:
        bound = len(env)
        guard: Guard = True
        for x, y in zip(provenance.arguments(a), provenance.arguments(b), strict=True):
            guard = both(guard, self.unify(x, y, env))
            if guard is False:
                return False
        if len(env) > bound and shape.key in self.secrets:
            fluent = t.plain(self.resolve(a, env))
            if t.is_ground(fluent):
                self.derive(env, bound, provenance.union([(provenance.of_fluent(fluent), self.is_secret(fluent))]))
        return guard

    def derive(self, env: Env, bound: int, via: t.Origins) -> None:
        """Makes the variables that were bound since `env` had `bound` entries derive from `via`."""
        if via:
            for var in list(env)[bound:]:
                env[var] = provenance.trace(self.resolve(env[var], env), via=via)

    def is_secret(self, fluent: Term) -> Guard:
        bare = peel(fluent)
        patterns = self.secrets.get(bare.key, ()) if isinstance(bare, Struct) else ()
        # A bare walk over the arguments: `unify` would come back here to mark what it binds.
        found = []
        for pattern in patterns:
            assert isinstance(bare, Struct)
            found.append(self.unify(self.resolve(Struct("", pattern.args), {}), Struct("", bare.args), {}))
        return any_of(found)

    def _unify_pick(self, pick: types.Pick, other: Term, env: Env) -> Guard:
        value = self.resolve(other, env)
        if another := types.as_pick(value):
            return self.unify(pick.variable, another.variable, env)
        fits = self.has_type(value, pick.type)
        return fits is not False and both(fits, self.unify(pick.variable, value, env))

    def resolve_type(self, written: Type, env: Env) -> Type:
        return types.of(self.resolve(written.term, env))

    def has_type(self, value: Term, wanted: Type) -> Guard:
        bare = peel(value)
        if flags_of(bare) & t.OPEN and (isinstance(bare, Var) or types.is_pick(bare)):
            return self._may_have_type(bare, wanted)
        if self.theory.has_json and (fits := record_matching.has_type(self, bare, wanted)) is not None:
            return fits
        if wanted is types.TEXT:
            if isinstance(bare, Unknown) and bare.type not in (types.INT, types.LIST):
                return bare.type is types.TEXT or at_most(ZERO, bare.value)
            return isinstance(bare, str)
        if wanted.members is not None:
            return any_of([self.unify(bare, item, {}) for item in wanted.members])
        if not wanted.is_integer:
            raise EvaluationError(f"`{wanted}` is neither a list nor a range")
        self.note_shape(bare, A_NUMBER)
        total = number(bare)
        if total is None or not isinstance(wanted, types.Range | types.HalfLine):
            return total is not None
        above = wanted.low is None or at_most(need_number(wanted.low), total)
        return both(above, wanted.high is None or at_most(total, need_number(wanted.high)))

    def _may_have_type(self, open_place: Term, wanted: Type) -> Guard:
        """Types that share a value share a simplest one, but for those of records, which are taken to."""
        pick = types.as_pick(open_place)
        kinds = [
            kind.inner if isinstance(kind, types.Nullable) else kind for kind in (pick and pick.type, wanted) if kind
        ]
        if len(kinds) < 2 or types.ANY in kinds or all(isinstance(kind, types.Record) for kind in kinds):
            return True
        tried = [value for kind in kinds for value in kind.members or [records.example(kind)]]
        return any_of([both(self.has_type(value, kinds[0]), self.has_type(value, kinds[1])) for value in tried])

    def _equal_lists(self, unknown: Unknown, other: Term) -> Guard:
        """One of the two is the summary of a list."""
        assert self.unknowns
        if isinstance(other, Unknown):
            may_be_lists = all(is_untyped(side) or side.type is types.LIST for side in (unknown, other))
            return may_be_lists and equal(unknown.value, other.value)
        if not isinstance(other, Struct) or other.name != t.CONS:
            return False
        if other.flags & (t.OPEN | t.GENERIC):
            self.unknowns.take_apart()
        return equal(unknown.value, self.unknowns.summary_of(other))

    def _equal(self, unknown: Unknown, other: Term) -> Guard:
        total = number(other)
        if unknown.type is types.INT or total is not None:
            self.note_shape(unknown, A_NUMBER)
            self.note_shape(other, A_NUMBER)
            return unknown.type is types.INT and total is not None and equal(unknown.value, total)
        if unknown.type is types.LIST or types.is_summary(other):
            return self._equal_lists(unknown, other)
        if isinstance(other, Unknown):
            return equal(unknown.value, other.value)
        assert isinstance(other, str | Struct)
        if isinstance(other, Struct) and (other.args or other is records.EMPTY):
            if other.name != t.ANY_OTHER:
                self.note_shape(unknown, types.ANY_RECORD if t.is_record(other) else other.key)
            return False
        if other is self.theory.agent and types.is_sender(unknown):
            return False
        items = unknown.type.members
        if (items is not None and other not in items) or (unknown.type is types.TEXT and not isinstance(other, str)):
            return False
        assert self.unknowns
        return equal(unknown.value, self.unknowns.code(other))


def _computed(result: Term, operands: tuple[Term, ...]) -> Term:
    for operand in operands:
        result = provenance.inherit(result, operand)
    return provenance.trace(result, ((t.COMPUTED, True),)) if isinstance(result, Traced) else result
