"""Evaluating terms, and unification with an occurs check.

Unification gives a guard: the condition on the unknown values under which two terms are equal. On ground terms it is
True or False. Origins play no part in equality, but a variable is bound to a value with its origins.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from planner.model.ast.theory import Theory
from planner.model.diagnostics import Diagnostic, DylogError, Span, Undecided
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import read_time
from planner.model.logic.formulas import ZERO, Guard, Sum, all_of, any_of, at_most, both, equal, negate, operate
from planner.model.logic.quantities import Quantity, calculate, quantity
from planner.model.logic.terms import Struct, Term, Traced, Type, Unknown, Var, flags_of, peel, show
from planner.model.logic.types import is_untyped
from planner.model.semantics import provenance
from planner.model.semantics.data import containers, record_matching, texts
from planner.model.semantics.solutions import Env
from planner.model.semantics.symbolic_domain import A_NUMBER, Shape, SymbolicDomain

_MAX_CASES = 128
_BETWEEN_TIMES = "the difference of two times is a number of seconds"
_NEEDS_WORK = t.OPEN | t.UNEVALUATED | t.PICKED
_WORKED_OUT = {t.TYPED, t.DENIAL, t.TOPIC, t.FIELD, t.INDEX, t.JOIN, *t.ARITHMETIC}
MAY_BE_NULL = "a value that may be `null` is used as a belief with a prefix; bind it by a pattern or a rule first"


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


def need_quantity(term: Term) -> Quantity:
    """A text in ISO 8601 counts as its time."""
    found = quantity(term)
    if found is None and isinstance(text := peel(term), str) and (time := read_time(text)):
        found = quantity(time)
    if found is not None:
        return found
    if isinstance(term, Var):
        raise Unbound(term)
    if records.is_maybe(peel(term)):
        raise Undecided("a value that may be `null` is used as a number; take it out by a pattern, as in `{n: N}`")
    if is_untyped(peel(term)) and not types.is_hidden(peel(term)):
        raise Undecided("a received value with no type is used as a number; give it one, as in `P: int`")
    if flags_of(term) & t.GENERIC:
        raise Undecided("a variable that ranges over every term is used as a number; bind it first")
    hint = "test `X != null` first; `or` reads both its sides, so do it in each" if peel(term) is t.NULL else None
    raise EvaluationError(f"{_named(term)} is used as a number, but is not one", hint)


def need_decimal(term: Term) -> Quantity:
    found = need_quantity(term)
    if found.is_time:
        raise EvaluationError(f"{_named(term)} is used as a number, but is a time", _BETWEEN_TIMES)
    return found


def need_number(term: Term) -> Sum:
    """An integer, as at the end of a range."""
    total = number(term)
    if total is not None:
        return total
    if need_decimal(term).units.terms:
        raise Undecided("a decimal stands at the end of a range of integers; round it down, as in `P div 1`")
    raise EvaluationError(f"{_named(term)} is used as an integer, but is not one", "`P div 1` rounds P down")


def need_end(end: Term, bounded: Type) -> Quantity:
    """Of a range or an interval."""
    if bounded.is_integer:
        return Quantity(need_number(end))
    return need_quantity(end) if bounded.is_time else need_decimal(end)


def _named(term: Term) -> str:
    return "a value" if flags_of(term) & (t.SYMBOLIC | t.TRACED) else f"`{show(term)}`"


def is_ordered(low: Term, high: Term, strictly: bool = False) -> Guard:
    """Of two numbers, or of two times."""
    a, b = need_quantity(low), need_quantity(high)
    if a.is_time != b.is_time:
        raise EvaluationError("a time is compared with a number", _BETWEEN_TIMES)
    return a.below(b) if strictly else a.at_most(b)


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
        # All that a proof remembers of matching is here, since it must be dropped when values get further fields.
        self.memo: dict[object, Any] | None = {} if unknowns else None  # a real run must not keep its peers' values
        self._has_forms = any(message.forms for message in theory.messages.values())
        self.secrets: dict[t.Key, list[Struct]] = {}
        for secret in theory.secrets:
            assert isinstance(secret.term, Struct)
            self.secrets.setdefault(secret.term.key, []).append(secret.term)
        self.unknown_to_others: set[t.Key] = set()  # as secrets are, though they are not declared so
        self.sources = set(self.secrets)  # the kinds of fluent from which what is read out of them can derive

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
        if term.name == t.CONS and records.is_maybe(peel(args[1])):
            raise Undecided("the rest of a list may be `null`; take it out by a pattern first, as in `{lines: L}`")
        if term.name not in _WORKED_OUT:
            return records.merged(Struct(term.name, args)) if term.flags & t.PARTIAL else Struct(term.name, args)
        if term.name == t.FIELD:
            if not t.is_ground(args[0]) and not t.is_record(args[0]):
                raise Unbound(args[0])
            return record_matching.field(self, args[0], str(args[1]))
        if term.name == t.INDEX:
            return self.index(*map(self.require_value, args))
        if term.name == t.JOIN:
            return _computed(texts.join(self, *map(self._text, args)), tuple(map(self.present, args)))
        if term.name == t.TYPED and not keep_types and t.is_ground(args[0]):
            return args[0]
        if term.name == t.DENIAL:
            return self.deny(args[0])
        if term.name == t.TOPIC:
            return self._topic(args[0])
        if term.name in t.ARITHMETIC:
            args = tuple(map(self.operand, term.args, args))
            result = calculate(term.name, need_quantity(args[0]), need_quantity(args[1]), self._on_integers)
            if result is None:
                raise EvaluationError("a time can only be moved by a duration, or be subtracted from another time")
            return _computed(result.term, args)
        return Struct(term.name, args)

    @property
    def domain(self) -> SymbolicDomain:
        """For a term with an unknown in it, which only a proof has."""
        assert self.unknowns
        return self.unknowns

    def require_value(self, term: Term) -> Term:
        if not t.is_ground(term := records.as_value(term)):
            raise Unbound(term)
        return term

    def index(self, container: Term, position: Term) -> Term:
        return containers.index(self, container, position)

    def _text(self, term: Term) -> Term:
        text = t.plain(self.present(self.require_value(term)))
        if (is_text := self.has_type(text, types.TEXT)) is False:
            hint = "a number or a name is not turned into a text; send it as a field of its own"
            raise EvaluationError(f"`++` joins texts, and {_named(term)} is not one", hint)
        self.report(negate(is_text), EvaluationError("`++` joins texts, and a value is not one"))
        is_listed = isinstance(text, Unknown) and is_text is True and text.type.members
        return Unknown(text.value, types.TEXT) if isinstance(text, Unknown) and not is_listed else text

    def present(self, term: Term) -> Term:
        """A value that is about to be computed with or gone through. Where it is `null`, that is a fault.

        So it is where a typed message left it without a type: a pattern often rules that case out by a guard alone.
        """
        if not (self.theory.has_json and flags_of(term) & t.SYMBOLIC):
            return term
        given, value = record_matching.unwrapped(term)
        self.report(negate(given), EvaluationError("a value is `null` where a number, a text or a list is needed"))
        if is_untyped(peel(value)) and self._has_forms and not types.is_hidden(peel(value)):
            raise EvaluationError("a value with no type is computed with", "give it one, as in `P: int`")
        return value

    def operand(self, written: Term, value: Term) -> Term:
        """A value that must be a number. One that the spec does not spell out, as a solver's, goes by its variable."""
        bare = peel(value)
        is_atom = isinstance(bare, Struct) and bare.name.isidentifier() and not bare.args and bare is not t.NULL
        is_word = is_atom or (isinstance(bare, str) and not read_time(bare))
        if is_word and isinstance(written, Var) and not any(show(bare) in x.text for x in self.theory.sources):
            hint = f"give it a type where it is bound, as in `{written.name}: int`; a wait takes none from `expects`"
            raise EvaluationError(f"{written.name} is used as a number, but is not one", hint)
        return self.present(value)

    def report(self, guard: Guard, error: EvaluationError) -> None:
        """Only a `Context` can keep an error that some values do not meet."""
        if guard is not False:
            raise Undecided(f"it could not be ruled out that {error}")

    def _on_integers(self, operator: str, left: Sum, right: Sum) -> Sum:
        """A product, a quotient or a remainder."""
        if operator == t.TIMES and not (left.terms and right.terms):
            return operate("*", left, right)
        word = "mod" if operator == t.MODULO else "div"
        if right == ZERO:
            raise EvaluationError(f"`{word}` divides by zero")
        if (left.terms or right.terms) and not self.unknowns:
            raise Undecided("only a proof can multiply unknown values, or divide one")
        if operator == t.TIMES:
            left, right = sorted(
                (left, right), key=lambda x: (-len(self._cases(x) or range(_MAX_CASES + 1)), x.terms[0][0].order)
            )
            return operate("*", left, right, self._cases(right))
        if not right.terms and right.constant < 0:
            return operate(word, left.times(-1), right.times(-1)).times(-1 if word == "mod" else 1)
        cases = self._cases(right) if right.terms else None
        if right.terms and (cases is None or cases[0] < 1):
            raise Undecided(f"`{word}` divides by an unknown value; give that a range within 1..{_MAX_CASES}")
        return operate(word, left, right, cases)

    def _cases(self, total: Sum) -> range | None:
        """The values that a sum can have, if their types leave only a few."""
        assert self.unknowns
        most, negated = self.unknowns.most(total), self.unknowns.most(total.times(-1))
        if most is None or negated is None or not 0 <= most + negated < _MAX_CASES:
            return None
        return range(-negated, most + 1)

    def deny(self, term: Term) -> Term:
        amount = quantity(term)
        if amount is not None and not amount.is_time:
            return _computed(amount.negated().term, (term,))
        if quantity(record_matching.unwrapped(term)[1]) is not None:
            raise Undecided("`-` stands before a number that may be `null`; subtract it from 0")
        self._note_sign(term, A_NUMBER, *[types.DECIMAL] * self.theory.has_json)
        return t.deny(term)

    def _note_sign(self, term: Term, *shapes: Shape) -> None:
        """For a step that would take off a `-`, which it cannot reach in a value that may be `null`."""
        value = peel(record_matching.unwrapped(term)[1])
        if value is not peel(term) and isinstance(value, Struct) and value.name == t.DENIAL:
            raise Undecided(MAY_BE_NULL)
        self.note_shape(value, (t.DENIAL, 1), *shapes)

    def _topic(self, literal: Term) -> Term:
        if isinstance(literal, Var):
            raise Unbound(literal)
        self._note_sign(literal)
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
        if flags == t.TRACED and containers.is_cell(x):
            return t.plain(x) is t.plain(y)
        if flags & t.PICKED:
            if pick := types.as_pick(x):
                return self._unify_pick(pick, b, env)
            if pick := types.as_pick(y):
                return self._unify_pick(pick, a, env)
        if flags & t.PARTIAL and (guard := record_matching.unify(self, a, b, env)) is not None:
            return guard
        if flags & t.SYMBOLIC and self.theory.has_json and (guard := containers.unify(self, a, b, env)) is not None:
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
        if len(env) > bound and shape.key in self.sources:
            fluent = t.plain(self.resolve(a, env))
            if t.is_ground(fluent):
                self.derive(env, bound, self.read_out_of(shape.key, fluent))
        return guard

    def derive(self, env: Env, bound: int, via: t.Origins) -> None:
        """Makes the variables that were bound since `env` had `bound` entries derive from `via`."""
        if via:
            for var in list(env)[bound:]:
                env[var] = provenance.trace(self.resolve(env[var], env), via=via)

    def read_out_of(self, key: t.Key, fluent: Term) -> t.Origins:
        is_source = key in self.unknown_to_others or self.is_secret(fluent)
        return provenance.union([(provenance.of_fluent(fluent), is_source)])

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
        if wanted is types.TEXT and isinstance(bare, str):  # most of what a service sends
            return True
        if flags_of(bare) & t.OPEN and (isinstance(bare, Var) or types.is_pick(bare)):
            pick = types.as_pick(bare)
            return not pick or types.ANY in (pick.type, wanted) or self.share_a_value([pick.type, wanted])
        if self.theory.has_json and (fits := record_matching.has_type(self, bare, wanted)) is not None:
            return fits
        if self.theory.has_json and (fits := containers.has_type(self, bare, wanted)) is not None:
            return fits
        if wanted is types.TEXT:
            if isinstance(bare, Unknown) and all(isinstance(each, str) for each in bare.type.members or [None]):
                return True
            if isinstance(bare, Unknown) and not bare.type.is_numeric and bare.type is not types.LIST:
                return bare.type is types.TEXT or at_most(ZERO, bare.value)
            return isinstance(bare, str)
        if wanted.members is not None:
            return any_of([self.unify(bare, item, {}) for item in wanted.members])
        if not wanted.is_numeric:
            raise EvaluationError(f"`{wanted}` is neither a list nor a range")
        return self._has_numeric_type(bare, wanted)

    def _has_numeric_type(self, value: Term, wanted: Type) -> Guard:
        self.note_shape(value, _shape_of(wanted))
        amount = quantity(value)
        if amount is None or amount.is_time != wanted.is_time:
            return False
        fits = not wanted.is_integer or amount.is_whole
        if not isinstance(wanted, types.Range | types.HalfLine | types.Interval):
            return fits
        low, high = [None if end is None else need_end(end, wanted) for end in (wanted.low, wanted.high)]
        return all_of([not low or low.at_most(amount), not high or amount.at_most(high), fits])

    def share_a_value(self, kinds: Sequence[Type]) -> Guard:
        """Whether some value has all these types. Records share one if each of their fields does."""
        if all(map(types.allows_null, kinds)):
            return True
        kinds = [kind.inner if isinstance(kind, types.Nullable) else kind for kind in kinds if kind is not types.ANY]
        if all(isinstance(kind, types.Record | types.MapOf) for kind in kinds):
            listed = [kind for kind in kinds if isinstance(kind, types.Record)]
            items = [types.nullable(kind.item) for kind in kinds if isinstance(kind, types.MapOf)]
            names = dict.fromkeys([name for kind in listed for name in kind.required])
            return all_of(self.share_a_value([*items, *[kind.part(name) for kind in listed]]) for name in names)
        tried = [value for kind in kinds for value in self.samples(kind)]
        return any_of([all_of([self.has_type(value, kind) for kind in kinds]) for value in tried])

    def samples(self, kind: Type) -> Sequence[Term]:
        """Types with no fields that share a value share a sample. An interval has its end, and an integer near it."""
        if isinstance(kind, types.Interval) and not kind.is_time:
            end, sign = (kind.high, 1) if kind.low is None else (kind.low, -1)
            assert end is not None
            return end, self.resolve(Struct(t.TIMES, (Struct(t.DIV, (end, sign)), sign)), {})
        return (records.example(kind),) if kind.members is None else kind.members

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
        a, b = quantity(unknown), quantity(other)
        if a and b:
            return a.equals(b)
        if amount := a or b:
            self.note_shape(other if a else unknown, _shape_of(amount.type))
            return False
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


def _shape_of(numeric: Type) -> Shape:
    return A_NUMBER if numeric.is_integer else types.TIME if numeric.is_time else types.DECIMAL


def _computed(result: Term, operands: tuple[Term, ...]) -> Term:
    for operand in operands:
        result = provenance.inherit(result, operand)
    return provenance.trace(result, ((t.COMPUTED, True),)) if isinstance(result, Traced) else result
