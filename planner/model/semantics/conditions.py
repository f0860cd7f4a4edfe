"""Evaluating a condition in a state, from left to right, with negation as failure.

The result lists each binding of the variables that makes the condition true, with the guard under which it does.
Where a condition holds of endlessly many terms, one fresh constant stands for all that nothing has named. If a later
test could tell those apart, the evaluator raises `Undecided`, and never guesses.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from planner.model.ast.theory import (
    DONE,
    NOW,
    Aggregating,
    And,
    Compare,
    Condition,
    Flow,
    Holds,
    Not,
    Or,
    Unmet,
    terms_in,
)
from planner.model.diagnostics import Undecided
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.containers import as_suffix, is_unknown_map
from planner.model.logic.fixed_point import read_time
from planner.model.logic.formulas import (
    Guard,
    Sum,
    all_of,
    any_of,
    any_of_many,
    at_most,
    both,
    divides,
    either,
    negate,
    unless,
)
from planner.model.logic.quantities import Quantity
from planner.model.logic.terms import Struct, Term, Var, peel, show
from planner.model.semantics import demand, information_flow, provenance
from planner.model.semantics.context import Context
from planner.model.semantics.data import texts
from planner.model.semantics.data.containers import leading_items, occurrences
from planner.model.semantics.data.record_matching import unwrapped
from planner.model.semantics.derived import aggregates, functional_fluents, ranging, tabling
from planner.model.semantics.kd45 import Literal, implies, normal_forms
from planner.model.semantics.solutions import Env, Solutions, total, under, when, with_fresh_constants
from planner.model.semantics.store import CANDIDATE, CLOCK, EXCEPTED, FORGOTTEN, HAPPENED, Store, family_of, unmet_fact
from planner.model.semantics.unification import EvaluationError, Unbound, is_ordered, need_number, number

MAX_RANGE, MAX_UNKNOWN_RANGE = 20_000, 200
PASSING_WITNESS = Struct(t.ANY_OTHER, ("settled",))
"""The value of a forgotten fact that is known to pass all the tests that follow its look-up."""


def not_believable(private: Struct) -> EvaluationError:
    return EvaluationError(f"`{private.name}` reads this agent's beliefs, so no other agent can believe it")


def _merged(solutions: Solutions) -> Solutions:
    """Neighbours with the same bindings are one solution; a conjunction would multiply them."""
    return [(total(list(run)), env) for env, run in groupby(solutions, key=lambda solution: solution[1])]


def _paired(pattern: Term, instance: Term) -> Iterator[tuple[Var, Term]]:
    """Each variable of the pattern, with what stands in its place in an instance of it."""
    if isinstance(pattern, Var) and not isinstance(instance, Var):
        yield pattern, instance
    elif isinstance(pattern, Struct) and isinstance(bare := peel(instance), Struct) and pattern.key == bare.key:
        for part, value in zip(pattern.args, provenance.arguments(instance), strict=True):
            yield from _paired(part, value)


class ConditionEvaluator:
    """Reads one state. With `doubting`, a ground belief passes unless it is known to be false."""

    def __init__(self, context: Context, store: Store) -> None:
        self.context = context
        self.store = store
        self.tables = tabling.Tables()
        self.reading: Condition | None = None
        self.doubted = 0  # how many ground beliefs it has read while `doubting`

    def holds(self, condition: Condition | None, env: Env | None = None) -> Guard:
        return self.context.some(len(self.context.variables), self.solve(condition, env or {}))

    def choices(self, condition: Condition | None, env: Env, future: Callable[[], Term]) -> Solutions:
        """Like `solve`, for a test after which a run goes on with the variables in `future`."""
        context, scope = self.context, len(self.context.variables)
        solutions = self.solve(condition, env)
        if context.unknowns and len(context.variables) > scope:
            return context.unknowns.choose(solutions, context.release(scope), future())
        return solutions

    def solve(self, condition: Condition | None, env: Env, doubting: bool = False) -> Solutions:
        if condition is None:
            return [(True, env)]
        if isinstance(condition, And):
            return self._conjunction(condition.conditions, env, doubting, self._generic_variables(env))
        if isinstance(condition, Or):
            return _merged([found for part in condition.conditions for found in self.solve(part, env, doubting)])
        if isinstance(condition, Not):
            return when(negate(self.holds(condition.condition, env)), env)
        if isinstance(condition, Aggregating):
            return aggregates.solve(self, condition, env, doubting)
        if isinstance(condition, Unmet):
            return when(self.store.get(unmet_fact(condition)), env)
        self.reading = condition
        try:
            if (
                self.context.theory.has_json
                and (ranged := ranging.open_index(self.context, condition, env)) is not None
            ):
                return self._for_each(ranged, condition, doubting)
            if isinstance(condition, Holds):
                return self._holds(condition.term, env, doubting)
            return self._compare(condition, env) if isinstance(condition, Compare) else self._flow(condition, env)
        except EvaluationError as error:
            raise error.at(condition.span) from None

    def _for_each(self, solutions: Solutions, condition: Condition, doubting: bool) -> Solutions:
        found: Solutions = []
        for guard, env in solutions:
            with self.context.faults.where(guard):
                found += under(guard, self.solve(condition, env, doubting))
        return found

    def _conjunction(self, parts: Sequence[Condition], env: Env, doubting: bool, given: set[Var]) -> Solutions:
        solutions: Solutions = [(True, env)]
        for i, part in enumerate(parts):
            extended: Solutions = []
            for guard, bound in solutions:
                generic = self._generic_variables(bound) - given
                found: Solutions | None = []
                with self.context.faults.where(guard):
                    if generic and (met := generic.intersection(t.variables(*terms_in(part)))):
                        found = self._with_generic_witness(part, bound, doubting, met)
                    else:
                        found = self.solve(part, bound, doubting)
                    extended += under(guard, found or [])
                if found is None:
                    return self._reordered(parts, i, env, doubting, given)
            solutions = extended
        return solutions

    def _generic_variables(self, env: Env) -> set[Var]:
        if not self.context.met_generic:
            return set()
        return {var for var in env if t.flags_of(self.context.resolve(var, env)) & t.GENERIC}

    def _with_generic_witness(self, part: Condition, env: Env, doubting: bool, met: set[Var]) -> Solutions | None:
        """A term unlike any other is a true witness where it passes. Where it fails, another might not."""
        if any(peel(self.context.resolve(var, env)) is PASSING_WITNESS for var in met):
            return [(True, env)]
        found = self.solve(part, env, doubting)
        return found if total(found) is True else None

    def _reordered(self, parts: Sequence[Condition], i: int, env: Env, doubting: bool, given: set[Var]) -> Solutions:
        """Lets the test that turned down the fresh constant bind the variable, where it is a test that can."""
        part = parts[i]
        binds = isinstance(part, Holds) or (isinstance(part, Compare) and part.operator in ("=", "in"))
        if i == 0 or not binds or part in self.context.hoisted:
            raise Undecided(
                f"`{part.span.text}` at {part.span.place} tests a variable that ranges over nearly every term; "
                "put a test that lists its values first"
            )
        self.context.hoisted.add(part)
        try:
            return self._conjunction([*parts[: i - 1], part, parts[i - 1], *parts[i + 1 :]], env, doubting, given)
        finally:
            self.context.hoisted.discard(part)

    def _flow(self, flow: Flow, env: Env) -> Solutions:
        agent, subject = self.context.resolve(flow.agent, env), self.context.resolve(flow.subject, env)
        if flow.relation == "came_from":
            found = information_flow.came_from(self, agent, subject, env)
        else:
            is_variable = isinstance(records.path_of(flow.subject)[0], Var)
            found = information_flow.learns(self, agent, subject, env, is_variable)
        if flow in self.context.needs.tested:
            for _, bound in found:
                information_flow.restore_origins(self, agent, bound, len(env))
        return found

    def _compare(self, compare: Compare, env: Env) -> Solutions:
        remainder = self._remainder(compare, env)
        if remainder is not None:
            return when(remainder if compare.operator == "=" else negate(remainder), env)
        left, right = self.context.resolve(compare.left, env), self.context.resolve(compare.right, env)
        left, right = self._as_time(compare.left, right) or left, self._as_time(compare.right, left) or right
        if compare.operator == "=":
            return self.unify(left, right, env)
        if compare.operator == "in":
            return self._member(left, right, env)
        if compare.operator == "starts_with":
            return when(texts.starts_with(self.context, *map(self.context.require_value, (left, right))), env)
        if compare.operator == "!=":
            named = [var for var in t.variables(left, right) if var.name != "_"]
            if named:
                raise Unbound(named[0])
            return when(negate(total(self.unify(left, right, env))), env)
        if self.context.errors_stop_calls and (self._is_no_number(left, right) or self._is_no_number(right, left)):
            return []
        left, right = self.context.operand(compare.left, left), self.context.operand(compare.right, right)
        low, high = (right, left) if compare.operator in (">", ">=") else (left, right)
        return when(is_ordered(low, high, strictly="=" not in compare.operator), env)

    def _is_no_number(self, value: Term, other: Term) -> bool:
        """Whether an untyped value is in a case that cannot be ordered with the other, which is a number.

        A guard meets an error there, and stops the call or takes the result as invalid. So to go on only adds runs.
        """
        if peel(value) is not t.NULL and not types.is_untyped(peel(value)):
            return False
        return (
            self.context.has_type(value, types.DECIMAL) is False and self.context.has_type(other, types.DECIMAL) is True
        )

    def _as_time(self, written: Term, other: Term) -> Term | None:
        """A text that is written in ISO 8601 stands for its time, where it is compared with one."""
        time = read_time(written) if isinstance(written, str) and self.context.theory.has_own_json else None
        return time if time and t.is_ground(other) and self.context.has_type(other, types.TIME) else None

    def _remainder(self, compare: Compare, env: Env) -> Guard | None:
        """`X mod 5 = 2` as one comparison, which the step cache can record, though it cannot hold `X mod 5`."""
        left = compare.left
        if compare.operator not in ("=", "!=") or not isinstance(left, Struct) or left.name != t.MODULO:
            return None
        value, modulus, rest = [number(self.context.resolve(term, env)) for term in (*left.args, compare.right)]
        if value is None or modulus is None or rest is None or modulus.terms or rest.terms or modulus.constant < 1:
            return None
        return 0 <= rest.constant < modulus.constant and divides(modulus.constant, value.plus(rest, -1))

    def unify(self, a: Term, b: Term, env: Env) -> Solutions:
        bound = dict(env)
        return when(self.context.unify(a, b, bound), bound)

    def _member(self, item: Term, collection: Term, env: Env) -> Solutions:
        given, collection = unwrapped(collection)
        bare = peel(collection)
        if bare is t.NULL:
            return []
        if (times := occurrences(item, collection)) is not None:
            return under(given, [(True, dict(env)) for _ in range(times)])
        if not (isinstance(bare, Struct) and bare.name == t.RANGE):
            members, rest = leading_items(collection)
            rows = [found for member in members for found in self.unify(item, member, env)]
            if self.context.unknowns and types.is_summary(peel(rest)) and t.is_ground(item):
                rows += when(self.context.unknowns.is_in_summary(item, rest), env)
            elif as_suffix(peel(rest)):
                rows += ranging.unknown_members(self.context, item, rest, env)
            else:
                self.items(rest)
            return under(given, self._looked_up(rows, item, env))
        if not isinstance(item, Var):
            return when(self.context.has_type(item, types.of(bare)), env)
        via = provenance.origins_of(collection)
        numbers = self._range(item, need_number(bare.args[0]), need_number(bare.args[1]))
        return [
            (guard, env | {item: provenance.trace(Quantity(n).term, via=via)})
            for guard, n in numbers
            if guard is not False
        ]

    def _range(self, item: Var, low: Sum, high: Sum) -> list[tuple[Guard, Sum]]:
        width, unknowns = high.plus(low, -1), self.context.unknowns
        most = (unknowns.most(width) if unknowns else None) if width.terms else width.constant
        if most is None or most >= (MAX_UNKNOWN_RANGE if width.terms else MAX_RANGE):
            raise Undecided(
                f"`{item.name} in …` would try each number of a range that is too long or has no known bound; "
                f"bind {item.name} first"
            )
        return [(at_most(Sum.of(n), width), low.plus(Sum.of(n))) for n in range(most + 1)]

    def items(self, collection: Term) -> list[Term]:
        found, collection = leading_items(collection)
        if isinstance(bare := peel(collection), Var):
            raise Unbound(bare)
        if self.context.unknowns and types.is_summary(bare):
            self.context.unknowns.take_apart()
        if is_unknown_map(bare) or t.is_record(bare):
            raise EvaluationError(
                "a map or a record is used as a list", "`Prices[Key] = Price` finds each key of a map"
            )
        if isinstance(bare, t.Unknown):
            raise Undecided("a received value with no type is used as a list; give it one, as in `L: list of text`")
        if bare is not t.NIL:
            raise EvaluationError(f"`{show(collection)}` is not a list")
        return found

    def _holds(self, written: Term, env: Env, doubting: bool) -> Solutions:
        belief = self.context.resolve(written, env)
        unbound = t.variables(belief)
        if doubting and t.is_ground(exact := records.as_value(belief)):
            self.doubted += 1
            fits = bool(unbound) and self.context.some(len(self.context.variables), self.believes(belief, {}, False))
            may_fit = bool(unbound) and self._is_not_refuted(belief)  # a record with further fields may be in doubt
            return when(any_of([self._is_not_refuted(exact), fits, may_fit]), env)
        if all(var.name == "_" and var.index > 0 for var in unbound):  # nobody reads what these bind
            return when(total(self.believes(belief, {}, binding=False)), env)
        return self._looked_up(self.believes(belief, env), belief, env)

    def _looked_up(self, found: Solutions, pattern: Term, env: Env) -> Solutions:
        """What a look-up binds, among facts or in a list, derives from the rest of its pattern."""
        via = provenance.origins_of(pattern)
        for _, bound in found:
            if self.context.secret_places:
                self._mark_secrets(pattern, bound)
            self.context.derive(bound, len(env), via)
        return found

    def _mark_secrets(self, pattern: Term, bound: Env) -> None:
        """A first belief or a rule may hold a secret that came in no event."""
        instance = self.context.resolve(pattern, bound)
        if (marked := self.context.secret_places.marked(instance)) is not instance:
            bound.update(_paired(pattern, marked))

    def _is_not_refuted(self, belief: Term) -> Guard:
        def passes(literal: Literal) -> Guard:
            return negate(self._has(literal.opposite(), {}))

        found = []
        for case in normal_forms(self.context, belief, {}):
            with self.context.faults.where(case.guard):
                found.append(all_of([case.guard, *map(passes, case.literals)]))
        return any_of(found)

    def believes(self, belief: Term, env: Env, binding: bool = True) -> Solutions:
        found: Solutions = []
        for guard, bound, literals in normal_forms(self.context, belief, env):
            solutions = [(guard, bound)]
            for literal in literals:
                earlier, solutions = solutions, []
                for so_far, more in earlier:
                    with self.context.faults.where(so_far):
                        solutions += under(so_far, self._literal(literal, more, binding or len(literals) > 1))
            found += solutions
        return found

    def _has(self, literal: Literal, env: Env) -> Guard:
        return self.context.some(len(self.context.variables), self._literal(literal, env, False))

    def _literal(self, literal: Literal, env: Env, binding: bool) -> Solutions:
        if env and literal.fact.flags & t.OPEN:
            literal = literal._replace(subject=tuple([self.context.resolve(part, env) for part in literal.subject]))
        fluent, own = literal.fluent, len(literal.subject) == 1
        if fluent is t.TRUE or fluent is t.FALSE:
            return when((fluent is t.TRUE) == literal.positive, env)
        if fluent.key == NOW and self.context.theory.has_clock and own and literal.positive:
            return self.lookup(Struct(CLOCK, fluent.args), env, binding)
        if self.context.is_demanding and own and fluent.key in self.context.theory.comes_from:
            demand.require(self.context, literal.subject[0], self._is_believed)
        defined = fluent.key in self.context.theory.rules
        if defined and not own and fluent.key in self.context.theory.private:
            raise not_believable(fluent)
        two_valued = defined or (own and fluent.key == DONE)
        asks_for_absence = not literal.positive if two_valued else literal.weak
        if asks_for_absence:
            return self._absent(literal.opposite(), env)
        if defined:
            return tabling.call(self, literal.subject[-1], env)
        found = self._done(literal, env, binding) if fluent.key == DONE and literal.positive else []
        if fluent.key in self.context.theory.functions and not literal.positive:
            found = self._denied_as_rival(literal, env)
        return found if two_valued else found + self._stored(literal, env, binding)

    def _is_believed(self, fluent: Struct) -> Guard:
        return self.context.some(len(self.context.variables), self._stored(Literal("+", (fluent,)), {}, False))

    def _denied_as_rival(self, literal: Literal, env: Env) -> Solutions:
        def believed(subject: tuple[Term, ...], bound: Env, binding: bool) -> Solutions:
            return self._stored(Literal(f"{literal.modes[:-1]}+", subject), bound, binding)

        def candidates(subject: tuple[Term, ...], bound: Env, binding: bool) -> Solutions:
            return self.lookup(Struct(CANDIDATE, subject), bound, binding)

        is_own = len(literal.subject) == 1
        return functional_fluents.denials(self.context, literal, env, believed, candidates if is_own else None)

    def _absent(self, literal: Literal, env: Env) -> Solutions:
        """Some instance of the literal does not hold."""
        generic = with_fresh_constants(literal.fact, env)
        absent = negate(self._has(literal, generic))
        if len(generic) > len(env):
            self.context.met_generic = True
            self.context.faults.report(negate(absent), Unbound(literal.fact))
        return when(absent, generic)

    def _done(self, literal: Literal, env: Env, binding: bool) -> Solutions:
        """What is done is common knowledge between its sender and its receiver."""
        event, agents = provenance.arguments(literal.subject[-1])[0], literal.subject[:-1]
        solutions = self.lookup(Struct(HAPPENED, (event,)), env, binding or bool(agents))
        for agent in agents:
            aware: Solutions = []
            for guard, bound in solutions:
                message = peel(self.context.resolve(event, bound))
                if isinstance(message, Struct) and message.key in self.context.theory.messages:
                    aware += [s for party in message.args[:2] for s in under(guard, self.unify(agent, party, bound))]
            solutions = aware
        return solutions

    def _stored(self, literal: Literal, env: Env, binding: bool) -> Solutions:
        family = family_of(literal.fact)
        found: Solutions = []
        if self.context.unknowns:
            self.context.unknowns.note_lookup(family, literal.modes)
        for modes in self.store.names(family):
            if implies(modes, literal.modes):
                found += self.lookup(Struct(modes, literal.subject), env, binding)
        for index, default, guard in self.context.defaults.get(family, ()):
            if implies(default.name, literal.modes):
                for fits, bound in self.unify(Struct(default.name, literal.subject), default, env):
                    subject = self.context.resolve(Struct(EXCEPTED, (index, *literal.subject)), bound)
                    generic = with_fresh_constants(subject, bound)
                    self.context.met_generic |= len(generic) > len(bound)
                    kept = unless(both(guard, fits), self.present(self.context.resolve(subject, generic)))
                    if len(generic) > len(bound) and kept is not False:
                        generic = self._read_out(literal.subject[-1], bound, generic)
                    found += when(kept, self._only_new(literal.fact, env, generic))
        if literal.fluent.key == DONE and not literal.positive and found:
            some, scope = self.context.some, len(self.context.variables)
            return [s for g, e in found for s in when(unless(g, some(scope, self._done(literal, e, False))), e)]
        return found

    def _read_out(self, pattern: Term, bound: Env, generic: Env) -> Env:
        """Matching marks only what it reads out of a ground secret. An initial belief may leave some places open."""
        context, marked = self.context, dict(generic)
        for part in t.subterms(pattern) if context.sources else ():
            if isinstance(part, Struct) and part.key in context.sources:
                fluent = t.plain(context.resolve(part, bound))
                fluent = t.rename(fluent, lambda var: Var(f"open {var.name}", var.index))
                via = context.read_out_of(part.key, fluent)
                for var in t.variables(part):
                    if t.is_ground(value := context.resolve(var, bound)):
                        marked[var] = provenance.trace(value, via=via)
        return marked

    def _only_new(self, pattern: Term, env: Env, bound: Env) -> Env:
        """Keeps the bindings of the pattern's variables, and none of those of what it was matched with."""
        return env | {var: self.context.resolve(var, bound) for var in t.variables(pattern) if var in bound}

    def present(self, fact: Term) -> Guard:
        assert isinstance(fact, Struct)
        return total(self.lookup(fact, {}, binding=False))

    def lookup(self, pattern: Struct, env: Env, binding: bool = True) -> Solutions:
        """Matches a resolved pattern against the store. Without `binding`, only the guard counts."""
        found: Solutions = []
        last = peel(pattern.args[-1])
        if pattern.name == HAPPENED and (isinstance(last, Var | t.Unknown) or records.is_maybe(last)):
            buckets = [b for family, b in self.store.buckets.items() if family[0] == HAPPENED]
        else:
            buckets = [bucket] if (bucket := self.store.buckets.get(family_of(pattern))) else []
        bare = t.plain(pattern)
        assert isinstance(bare, Struct)
        for bucket in buckets:
            known = None if binding else bucket.memo.get(bare)
            if known is None:
                facts, candidates = bucket.facts, bucket.candidates(bare)
                if binding:
                    found += [s for fact in candidates for s in under(facts[fact], self.unify(bare, fact, env))]
                    continue
                fits = self.context.fits
                known = bucket.memo[bare] = any_of_many([both(facts[fact], fits(bare, fact)) for fact in candidates])
            found = when(either(total(found), known), env)
        if self.context.unknowns and (FORGOTTEN, None) in self.store.buckets:
            found += self.context.unknowns.lookup_abstracted(self.store, self.reading, bare, env, binding)
        return found
