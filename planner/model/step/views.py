"""Views: aggregates with their *keys*, the values that they are given from outside, as parameters.

Aggregates that differ only in their keys and in the names of their variables have one view. A proof may store a view's
totals, which are read here. The analyses say which solutions a step can change: perhaps too many, never too few.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, product
from typing import cast

from planner.model.ast import theory as n
from planner.model.ast.rewriting import aggregate_text, aggregate_with_terms
from planner.model.diagnostics import Undecided
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Symbol, all_of, negate, symbols
from planner.model.logic.quantities import Quantity
from planner.model.logic.terms import Key, Struct, Term, Var, show
from planner.model.semantics import provenance
from planner.model.semantics.belief_revision import Change
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.context import Context
from planner.model.semantics.derived.aggregates import Cases, is_path
from planner.model.semantics.derived.functional_fluents import with_key_of
from planner.model.semantics.solutions import Env, Solutions
from planner.model.semantics.store import TOTAL
from planner.model.semantics.unification import need_number

TOTAL_VALUE = Var("total ")
_MAX_DEPTH = 4  # of rules that call rules


@dataclass(eq=False, repr=False)
class View:
    """A view is `opaque` if its total cannot be kept up, and `traced` if the total's origins matter."""

    aggregate: n.Aggregate
    keys: tuple[Var, ...]
    name: str = ""
    places: int = 0  # of the decimals in its total
    is_opaque: bool = False
    is_traced: bool = False
    identity: str = field(init=False)

    def __post_init__(self) -> None:
        variables = t.variables(*self.keys, *n.terms_in(self.aggregate.condition), self.aggregate.amount)
        # Under `or`, one occurrence may match twice. Then a named variable tells the matches apart, and `_` does not.
        variables = [var for var in variables if var.name != "_" or not _has_or(self.aggregate.condition)]
        names = {var: Var(f"V{place}") for place, var in enumerate(variables)}
        text = aggregate_text(self.aggregate, lambda term: show(t.rename(term, lambda var: names.get(var, var))))
        self.identity = f"{len(self.keys)} {text}"

    def fact(self, keys: Sequence[Term], units: Term = TOTAL_VALUE) -> Struct:
        return Struct(TOTAL, (Struct(self.name, (*keys, units)),))

    def stored(self, state: ConditionEvaluator, keys: Sequence[Term], env: Env) -> Solutions:
        """Binds `TOTAL_VALUE` to each total that has a fact. The keys may have variables."""
        state.reading = None
        found = state.lookup(self.fact(keys), env)
        for _, bound in found:
            units = bound[TOTAL_VALUE]
            bound[TOTAL_VALUE] = provenance.inherit(Quantity(need_number(units), self.places).term, units)
        return found

    def cases(self, state: ConditionEvaluator, keys: Sequence[Term]) -> Cases:
        found: Cases = [(guard, env[TOTAL_VALUE]) for guard, env in self.stored(state, keys, {})]
        return found + ([(absent, 0)] if (absent := negate(state.present(self.fact(keys)))) else [])

    def text(self, keys: Sequence[Term], written: Callable[[Term], str]) -> str:
        given = dict(zip(self.keys, keys, strict=True))
        return aggregate_text(self.aggregate, lambda term: written(t.rename(term, lambda var: given.get(var, var))))


def _has_or(condition: n.Condition) -> bool:
    return isinstance(condition, n.Or) or (isinstance(condition, n.And) and any(map(_has_or, condition.conditions)))


def where_null(context: Context, condition: n.Condition | None, value: Term) -> Guard:
    """Where the value is `null`, if the condition may have a record pattern. Such a one never finds that value."""
    parts = [part for term in n.terms_in(condition) for part in t.subterms(term) if isinstance(part, Struct)]
    has_pattern = any(t.is_record(part) or part.key in context.theory.rules for part in parts)
    return has_pattern and context.unify(value, t.NULL, {})


def null_cases(context: Context, view: View, keys: Sequence[Term]) -> list[tuple[Guard, View, tuple[Term, ...]]]:
    """The view, and one with `null` written out for each set of keys that may be that."""
    is_null = [where_null(context, view.aggregate.condition, key) for key in keys]
    found: list[tuple[Guard, View, tuple[Term, ...]]] = []
    for choice in product(*[(False,) if guard is False else (False, True) for guard in is_null]):
        guard = all_of([null if is_taken else negate(null) for null, is_taken in zip(is_null, choice, strict=True)])
        kept = {var: key for var, key, is_taken in zip(view.keys, keys, choice, strict=True) if not is_taken}
        written = partial(_with_null, set(view.keys) - kept.keys())
        own = View(aggregate_with_terms(view.aggregate, written), tuple(kept)) if any(choice) else view
        found += [(guard, own, tuple(kept.values()))] if guard is not False else []
    return found


def _with_null(variables: Collection[Var], term: Term) -> Term:
    return t.rename(term, lambda var: t.NULL if var in variables else var)


def view_of(context: Context, aggregate: n.Aggregate, env: Env) -> tuple[View, tuple[Term, ...]]:
    """With the values of its keys."""
    keys: dict[Term, Var] = {}
    unbound: dict[Var, Var] = {}

    def lifted(term: Term) -> Term:
        if t.is_ground(term):
            return term
        if is_path(term) and t.is_ground(context.resolve(t.variables(term)[0], env)):
            return keys.setdefault(term, Var("key ", len(keys)))
        if isinstance(term, Struct):
            return Struct(term.name, tuple(map(lifted, term.args)))
        assert isinstance(term, Var)
        if not isinstance(value := context.resolve(term, env), Var):
            raise Undecided(f"`{term.name}` has only a part of its value in `{aggregate.span.text}`")
        return unbound.setdefault(value, term)

    general = aggregate_with_terms(aggregate, lifted)
    return View(general, tuple(keys.values())), tuple([t.plain(context.resolve(key, env)) for key in keys])


def binds(condition: n.Condition) -> set[Var]:
    """The variables that every solution gives a value."""
    if isinstance(condition, n.And):
        return set().union(*map(binds, condition.conditions))
    if isinstance(condition, n.Or):
        return set.intersection(*map(binds, condition.conditions))
    if isinstance(condition, n.Compare) and condition.operator == "in":
        return _matched(condition.left)
    is_match = isinstance(condition, n.Holds) or (isinstance(condition, n.Compare) and condition.operator == "=")
    return set().union(*map(_matched, n.terms_in(condition))) if is_match else set()


def _matched(term: Term) -> set[Var]:
    """A variable whose field or item is read, or that is computed with, needs its value beforehand."""
    if isinstance(term, Struct) and term.name not in (t.FIELD, t.INDEX, t.JOIN, *t.ARITHMETIC):
        return set().union(*map(_matched, term.args))
    return {term} if isinstance(term, Var) else set()


def finds_keys(theory: n.Theory, condition: n.Condition | None, keys: Collection[Var], depth: int = 0) -> bool:
    """Whether the condition means the same if it is left to find the keys: each is first met where it is matched."""
    bound = _bound_after(theory, condition, set(keys), set(), depth) if condition else set()
    return bound is not None and bound.issuperset(keys)


def _bound_after(theory: n.Theory, part: n.Condition, keys: set[Var], bound: set[Var], depth: int) -> set[Var] | None:
    if isinstance(part, n.Or):
        ways = [_bound_after(theory, each, keys, bound, depth) for each in part.conditions]
        return None if None in ways else set.intersection(*cast(list[set[Var]], ways))
    if isinstance(part, n.And):
        for each in part.conditions:
            if (more := _bound_after(theory, each, keys, bound, depth)) is None:
                return None
            bound = more
        return bound
    wanted = (keys - bound).intersection(t.variables(*n.terms_in(part)))
    return bound | binds(part) if not wanted or _matches(theory, part, wanted, bound, depth) else None


def _matches(theory: n.Theory, atom: n.Condition, wanted: set[Var], bound: set[Var], depth: int) -> bool:
    """Whether the atom gives these variables each value for which it holds."""
    if isinstance(atom, n.Compare):
        ways = {"=": [(atom.left, atom.right), (atom.right, atom.left)], "in": [(atom.left, atom.right)]}
        return any(bound.issuperset(t.variables(b)) and _is_pattern(a, wanted) for a, b in ways.get(atom.operator, ()))
    if not (isinstance(atom, n.Holds) and isinstance(goal := atom.term, Struct) and _is_pattern(goal, wanted)):
        return False
    for rule in theory.rules.get(goal.key, ()):
        heads = [
            own for own, arg in zip(rule.head.args, goal.args, strict=True) if not bound.issuperset(t.variables(arg))
        ]
        own = set(t.variables(*heads))
        if depth > _MAX_DEPTH or not (
            _is_pattern(rule.head, own) and finds_keys(theory, rule.condition, own, depth + 1)
        ):
            return False
    return goal.name.isidentifier() and goal.name not in t.MODALS


def _is_pattern(term: Term, wanted: set[Var]) -> bool:
    """Whether none of the variables stands in a part that has to be worked out."""
    if not isinstance(term, Struct) or wanted.isdisjoint(t.variables(term)):
        return True
    return _is_written_out(term) and all(_is_pattern(arg, wanted) for arg in term.args)


def _is_written_out(term: Struct) -> bool:
    return term.name.isidentifier() or term.name in (t.CONS, t.REST) or t.is_record(term)


def as_set(aggregate: n.Aggregate) -> n.Aggregate:
    """With each event once, however often it has occurred."""

    def once(part: n.Condition) -> n.Condition:
        if isinstance(part, n.And | n.Or):
            return replace(part, conditions=tuple(map(once, part.conditions)))
        return n.Holds(part.term, part.span) if isinstance(part, n.Counted) else part

    return replace(aggregate, condition=once(aggregate.condition))


def occurrences_joined(condition: n.Condition) -> int:
    """The most occurrences of events that go into one solution."""
    if isinstance(condition, n.And | n.Or):
        counts = map(occurrences_joined, condition.conditions)
        return sum(counts) if isinstance(condition, n.And) else max(counts)
    return isinstance(condition, n.Counted)


def determined(theory: n.Theory, condition: n.Condition, given: Iterable[Var]) -> set[Var]:
    """The variables that have at most one value once those are given, by `one` and `=`."""
    dependencies: list[tuple[Term, Term]] = []
    for part in condition.conditions if isinstance(condition, n.And) else [condition]:
        if isinstance(part, n.Compare) and part.operator == "=":
            dependencies += [
                (a, b)
                for a, b in ((part.left, part.right), (part.right, part.left))
                if not t.flags_of(b) & t.UNEVALUATED
            ]
        elif isinstance(part, n.Holds) and isinstance(fluent := part.term, Struct):
            for pattern in [one.term for one in theory.functions.get(fluent.key, ())]:
                assert isinstance(pattern, Struct)
                if all(isinstance(arg, Var) for arg in pattern.args) and len(set(pattern.args)) == len(pattern.args):
                    key = [arg for arg, own in zip(fluent.args, pattern.args, strict=True) if show(own) != "_"]
                    dependencies.append((Struct("", tuple(key)), fluent))
    known = set(given)
    for source, target in dependencies * len(dependencies):
        known.update(t.variables(target) if known.issuperset(t.variables(source)) else ())
    return known


def changed(context: Context, event: Struct, changes: Iterable[Change]) -> Iterator[Struct]:
    """Patterns for the event's `done`, and for the fluents that its step may have changed."""
    yield Struct(n.DONE[0], (t.plain(event),))
    if context.theory.has_clock:
        yield Struct(n.NOW[0], (Var("_"),))
    for _, literal, _, _, variables in changes:
        rivals = [alike[-1] for _, _, alike in with_key_of(context, literal, {})] if literal.positive else []
        covered = any(context.unify(rival, t.plain(literal.fluent), {}) is True for rival in rivals)
        for fluent in rivals if covered else [*rivals, t.plain(literal.fluent)]:
            yield cast(Struct, blanked(fluent, variables))


def blanked(term: Term, variables: Collection[Symbol]) -> Term:
    """With `_` for each unknown that holds one of the variables."""
    if isinstance(term, Struct) and term.flags & t.SYMBOLIC and not records.is_maybe(term):
        return Struct(term.name, tuple([blanked(arg, variables) for arg in term.args]))
    inside = symbols([leaf.value for leaf in t.subterms(term) if isinstance(leaf, t.Unknown)])
    return term if set(inside).isdisjoint(variables) else Var("_")


class Changes:
    """What one step has `changed`."""

    def __init__(self, context: Context, patterns: Iterable[Struct]) -> None:
        self._context, self._numbers = context, count()
        self._patterns: dict[Key, list[Struct]] = {}
        for pattern in dict.fromkeys(patterns):
            self._patterns.setdefault(pattern.key, []).append(self._apart(pattern))

    def touching(self, condition: n.Condition | None) -> Iterator[tuple[n.Condition, Env]]:
        """Each atom that may have changed, with values that the variables of a changed solution must have."""
        variables = t.variables(*n.terms_in(condition))
        certain = {var for var in variables if finds_keys(self._context.theory, condition, [var])}
        for atom in n.atoms(condition):
            if isinstance(atom, n.Flow):
                yield atom, {}
            elif isinstance(atom, n.Holds):
                for env in self._instances(atom.term):
                    values = {var: t.plain(self._context.resolve(var, env)) for var in env if var in certain}
                    known = {var: value for var, value in values.items() if t.is_ground(value)}
                    yield atom, {v: x for v, x in known.items() if where_null(self._context, condition, x) is False}

    def _instances(self, belief: Term) -> Iterator[Env]:
        while isinstance(belief, Struct) and (belief.name == t.DENIAL or belief.name in t.MODALS):
            belief = belief.args[-1]
        if not isinstance(belief, Struct) or not belief.name.isidentifier():
            yield {}
            return
        for pattern in self._of(belief.key):
            env: Env = {}
            if self._context.unify(self._matchable(belief), pattern, env) is not False:
                yield env

    def _of(self, key: Key) -> list[Struct]:
        """For a defined predicate, the heads of the rules whose conditions are touched. A recursive one may be any."""
        theory = self._context.theory
        if key in theory.private and key not in self._patterns:
            self._patterns[key] = [Struct(key[0], tuple([self._blank() for _ in range(key[1])]))]
            self._patterns[key] = [
                self._apart(self._context.resolve(self._matchable(rule.head), env))
                for rule in theory.rules[key]
                for _, env in self.touching(rule.condition)
            ]
        return self._patterns.get(key, [])

    def _blank(self) -> Var:
        return Var("changed ", next(self._numbers))

    def _apart(self, pattern: Term) -> Struct:
        renamed = t.rename(pattern, lambda _: self._blank())
        assert isinstance(renamed, Struct)
        return renamed

    def _matchable(self, term: Term) -> Term:
        """With a variable for each part that has to be worked out, and for each record: its fields may be `null`."""
        if not isinstance(term, Struct) or not term.flags & (t.UNEVALUATED | t.OPEN):
            return term
        if t.is_record(term) or not _is_written_out(term):
            return self._blank()
        return Struct(term.name, tuple(map(self._matchable, term.args)))
