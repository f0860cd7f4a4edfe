"""The symbolic domain that the step function runs on in a proof: codes, shapes, and look-ups of forgotten facts.

A look-up among the facts that `fact_abstraction` has dropped is answered exactly where a tracked predicate says it.
Otherwise it gets a havoc symbol, a free truth value, and the graph is no longer `exact`: it over-approximates the
runs. A look-up that would bind a forgotten value is marked as unsupported.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NoReturn

from planner.model.ast.theory import (
    DONE,
    Aggregate,
    And,
    Compare,
    Condition,
    Flow,
    Holds,
    If,
    Not,
    Or,
    Program,
    Property,
    Query,
    Test,
    Theory,
    Unmet,
    While,
    atoms,
    own_terms,
    parts,
    terms_in,
)
from planner.model.diagnostics import DylogError, Span, Undecided
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import (
    Guard,
    Substitution,
    Sum,
    Symbol,
    all_of,
    any_of,
    both,
    either,
    equal,
    negate,
    symbols,
    unless,
)
from planner.model.logic.terms import Key, Struct, Term, Unknown, Var
from planner.model.plans.graph import Act, PlanGraph, Sense
from planner.model.semantics.conditions import PASSING_WITNESS, ConditionEvaluator
from planner.model.semantics.context import Context, conditions
from planner.model.semantics.derived.functional_fluents import is_same
from planner.model.semantics.solutions import Env, Solutions, when
from planner.model.semantics.store import FORGOTTEN, Family, Store, family_of
from planner.model.semantics.symbolic_domain import Instances, Shape, SymbolicDomain
from planner.symbolic.cfa.fact_abstraction import HAD_ORIGINS, SOME, marker, satisfies
from planner.symbolic.cfa.graph import Unsupported
from planner.symbolic.cfa.list_summaries import ListSummaries
from planner.symbolic.cfa.precision import FactPredicate, Precision
from planner.symbolic.cfa.running_totals import RunningTotals
from planner.symbolic.cfa.state_layout import HOLE, hole_type
from planner.symbolic.cfa.symbolic_values import SymbolicValues, comes_from_inputs, unknowns_in
from planner.symbolic.data import choice_of_items
from planner.symbolic.solver.deadline import Deadline

_FIRST_KEPT = 2


class AbstractDomain(SymbolicDomain):
    """Collects, for the location in hand, the havoc symbols and unsupported cases that evaluating it has met."""

    def __init__(
        self,
        theory: Theory,
        query: Query,
        values: SymbolicValues,
        precision: Precision,
        for_planning: bool,
        plan: PlanGraph | None,
    ) -> None:
        self.theory, self.query, self.values = theory, query, values
        self.precision, self.for_planning, self.plan = precision, for_planning, plan
        self.context: Context
        self.lists: ListSummaries
        self.data = values.data
        self.totals: RunningTotals
        self.exact = True
        self.searches = 0  # how many look-ups have asked for the values of forgotten facts
        self.follows_one_owner = False
        self.havocs: list[Symbol] = []
        self.axioms: dict[Symbol, Guard] = {}
        self.unsupported: list[Unsupported] = []
        self.defined: dict[Symbol, Guard] = {}
        self.witnesses: list[Condition] = []
        self.retracted: set[Family] = set()
        self.deadline: Deadline | None = None  # of the graph's construction, while that lasts

    def check_time(self) -> None:
        if self.deadline:
            self.deadline.check()

    def begin_pass(self) -> None:
        self.precision.refined, self.exact = False, True
        self.context.common_knowledge.clear()
        self.context.release(0)  # a condition that was given up has left its variables behind
        self.values.context = self.context
        if self.theory.has_json and self.context.memo:  # the items of a list may have more fields than they had
            self.context.memo.clear()
        self.totals = RunningTotals(self)

    @cached_property
    def reads_origins(self) -> bool:
        """If nothing does, what a loop piles up is kept without them."""
        read = [*conditions(self.theory, self.query), *(self.plan.conditions() if self.plan else ())]
        acts = [node for node in (self.plan.nodes if self.plan else ()) if isinstance(node, Act | Sense)]
        has_flow = any(isinstance(atom, Flow) for condition in read for atom in atoms(condition))
        return has_flow or any(act.carries is not None for act in acts)

    def running_total(self, store: Store, aggregate: Aggregate, env: Env, is_kept: bool) -> list[tuple[Guard, Term]]:
        return self.totals.read(ConditionEvaluator(self.context, store), aggregate, env, is_kept)

    def update_totals(self, before: Store | None, store: Store, changed: Iterable[Struct]) -> None:
        self.totals.update(before, store, changed)

    def one_of(self, term: Term, guard: Guard, variables: Sequence[Symbol]) -> tuple[Term, Guard, Guard]:
        """An instance of the term that meets the guard if any does; that guard; and whether another instance does."""
        raise Undecided("only a relation has rows to choose from")

    def code(self, constant: Struct | str) -> Sum:
        return self.values.code(constant)

    def most(self, total: Sum) -> int | None:
        return self.values.most(total)

    def truth_value(self, guard: Guard) -> Term:
        value, symbol, self.defined[symbol] = self.values.truth(guard)
        return value

    def note_shape(self, value: Unknown, shape: Shape) -> None:
        self.precision.refined |= self.values.note_shape(value, shape)

    def summary_of(self, items: Term) -> Sum:
        return Sum.of(self.lists.symbol("code", items))

    def is_in_summary(self, item: Term, summary: Term) -> Guard:
        return self.lists.symbol("bool", item, summary)

    def take_apart(self) -> NoReturn:
        self.precision.summarises_lists = False
        self.precision.reset_loops()
        raise Undecided("a step takes apart a list that a loop builds; bound the loop")

    def inexact(self, symbol: Symbol | str) -> Symbol:
        """Makes a symbol, or a new one of that kind, a havoc symbol of the location in hand."""
        self.exact = False
        self.havocs.append(self.values.symbol(symbol) if isinstance(symbol, str) else symbol)
        return self.havocs[-1]

    def choose(self, solutions: Solutions, variables: Sequence[Symbol], future: Term) -> Solutions:
        def held(env: Env) -> Term:
            return self.context.resolve(future, env, True)

        def any_place(size: Sum) -> Symbol:
            return self.inexact(self.data.place(size))

        futures = [(guard, held(env)) for guard, env in solutions]
        ways = choice_of_items.chosen(futures, variables, any_place, self.plan is not None)
        return [(guard, self._substituted_env(solutions[n][1], values)) for n, guard, values in ways]

    def instances(self, term: Term, guard: Guard, variables: Sequence[Symbol]) -> list[Instances]:
        first, beyond = choice_of_items.first_few(term, guard, variables)
        self.mark_unsupported(beyond, "a law has an effect for each item of a list of unknown length")
        return [(self.values.substituted(term, values), guard, ()) for guard, values in first]

    def _substituted_env(self, env: Env, substitution: Substitution) -> Env:
        return {var: self.values.substituted(value, substitution) for var, value in env.items()}

    def take_on_trust(self, value: Unknown, claim: str, span: Span | None) -> None:
        self.values.take_on_trust(value, claim, span)

    def is_followed(self, message: Struct) -> Guard:
        """A prophecy variable for each place that may name an agent. It is picked with the inputs, and stays."""
        values, named = self.values, []
        for place, name in enumerate(map(t.plain, message.args)) if self.follows_one_owner else ():
            if isinstance(name, Unknown) and not name.type.is_numeric and name.type is not types.TEXT:
                if (key := (message.key, place)) not in values.owners:
                    values.owners[key], self.precision.refined = values.symbol("code"), True
                    values.start = values.start._replace(picks=(*values.start.picks, values.owners[key]))
                named.append(equal(name.value, Sum.of(values.owners[key])))
        return all_of(named)

    def watch(self, fluent: Key) -> None:
        if fluent not in self.context.watched:
            self.context.watched[fluent] = None
            self.precision.refined = True

    def mark_unsupported(self, guard: Guard, reason: str) -> None:
        if guard is not False:
            self.unsupported.append(Unsupported(guard, reason))

    def drop_abstracted(
        self,
        store: Store,
        fact: Struct,
        guard: Guard,
        variables: Sequence[Symbol],
        weaker: Sequence[str],
        spared: tuple[Term, ...] | None = None,
    ) -> None:
        family = family_of(fact)
        for entry, lost in store.family((FORGOTTEN, None)):
            if isinstance(shape := entry.args[0], Struct) and family_of(shape) == family and shape.name == fact.name:
                if both(lost, guard) is not False and family not in self.retracted:
                    self.retracted.add(family)
                    self.precision.refined = True
                store.put(entry, unless(lost, both(guard, self._is_about(entry, fact, spared))))

    def _is_about(self, entry: Struct, fact: Struct, spared: tuple[Term, ...] | None) -> Guard:
        """Whether an entry about forgotten facts says that just this fact is among them."""
        asked = [q for q, number in self.precision.predicates.items() if number == entry.args[1] and _is_one_belief(q)]
        unify = self.context.unify
        return any_of(
            [unless(unify(q.pattern, t.plain(fact), {}), is_same(self.context, q.pattern, spared)) for q in asked]
        )

    def lookup_abstracted(
        self, store: Store, site: Condition | None, pattern: Struct, env: Env, binding: bool
    ) -> Solutions:
        found: Solutions = []
        for entry, lost in store.family((FORGOTTEN, None)):
            shape = entry.args[0]
            if entry.args[1] == SOME and isinstance(shape, Struct) and shape.name == pattern.name:
                instance, bound = self._fresh_instance(shape), dict(env)
                if self.context.unify(pattern, instance, bound) is False:
                    continue
                traced = store.get(marker(shape, HAD_ORIGINS)) is not False
                reads = binding and any(traced or unknowns_in(v) for v in list(bound.values())[len(env) :])
                self.searches += reads
                result_env = bound if binding and not reads else env
                found += self._forgotten(store, site, shape, lost, pattern, result_env, reads)
        return found

    def _fresh_instance(self, shape: Term) -> Term:
        if not isinstance(shape, Struct):
            return shape
        if shape.name == HOLE:
            return Unknown(Sum.of(self.values.symbol("int")), hole_type(shape))
        return Struct(shape.name, tuple([self._fresh_instance(arg) for arg in shape.args]))

    def _forgotten(
        self, store: Store, site: Condition | None, shape: Struct, lost: Guard, pattern: Struct, env: Env, reads: bool
    ) -> Solutions:
        """`reads` says that the look-up would bind a variable to a forgotten value."""
        predicate = self._predicate(site, pattern, env, reads)
        certain = predicate is not None and (family_of(shape) not in self.retracted or _is_one_belief(predicate))
        if not certain:
            self.exact = False
            if not self.precision.capacity[shape]:
                self.precision.capacity[shape] = _FIRST_KEPT
                self.precision.refined = True
        if self.for_planning and not certain:
            return []
        if predicate is not None:
            self.precision.refined |= predicate not in self.precision.predicates
            number = self.precision.predicates.setdefault(predicate, len(self.precision.predicates))
            found = store.get(marker(shape, number))
            self.context.met_generic = True
            settled = env | dict.fromkeys(t.variables(pattern), PASSING_WITNESS) if reads else env
            return when(found if certain else both(found, self._havoc()), settled)
        if not reads:
            return when(all_of([lost, self._havoc(), *self._consistency(store, shape, pattern)]), env)
        if site in self.witnesses:
            self.witnesses = [site]  # the kept facts can be steered to include one witness, not two
            self.precision.refined |= not self.precision.witnessed
            self.precision.witnessed = True
        else:
            place = f"`{site.span.text}` at {site.span.place}" if site else "a step"
            self.mark_unsupported(lost, f"{place} reads values that a loop piles up without limit; bound the loop")
        return []

    def _consistency(self, store: Store, shape: Struct, pattern: Struct) -> Iterator[Guard]:
        """A fact that satisfies a predicate is among the forgotten only if the predicate's bit is set."""
        for predicate, number in self.precision.predicates.items() if t.is_ground(pattern) else ():
            if not any(isinstance(atom, Flow) for test in predicate.tests for atom in atoms(test)):
                with suppress(DylogError, Undecided):  # the tests were not written for this term
                    yield either(negate(satisfies(self.context, predicate, pattern)), store.get(marker(shape, number)))

    def _havoc(self) -> Symbol:
        self.havocs.append(self.values.symbol("bool"))
        return self.havocs[-1]

    def _predicate(self, site: Condition | None, pattern: Struct, env: Env, reads: bool) -> FactPredicate | None:
        """The look-up with the tests that follow it, if they use its values up and read nothing that changes."""
        if not self._is_fixed(pattern):
            return None
        if not reads:
            return FactPredicate(pattern, (), ())
        if site not in self._sites or _is_modal(site):
            return None
        assert site is not None
        following, uses = self._sites[site]
        resolved = {var: self.context.resolve(var, env) for var in uses}
        own = {var for var in t.variables(*terms_in(site)) if not t.is_ground(resolved[var])}
        tests = tuple([test for test in following if own.intersection(t.variables(*terms_in(test)))])
        used = _uses([term for part in (site, *tests) for term in terms_in(part)])
        for var in used:
            alone = any(_uses(terms_in(test))[var] == used[var] for test in tests)
            local = used[var] == uses[var] and (var in own or alone)
            if not (self._is_fixed(resolved[var]) if t.is_ground(resolved[var]) else local):
                return None
        if not all(self._is_rigid(atom) for test in tests for atom in atoms(test)):
            return None
        return FactPredicate(pattern, tests, tuple([(var, resolved[var]) for var in used if resolved[var] is not var]))

    def _is_fixed(self, term: Term) -> bool:
        inputs = self.values.start.picks
        return comes_from_inputs(term) and all(s in inputs for s in symbols([leaf.value for leaf in unknowns_in(term)]))

    def _is_rigid(self, atom: Holds | Compare | Flow) -> bool:
        if isinstance(atom, Holds):
            key = atom.term.key if isinstance(atom.term, Struct) else None
            return key in self.theory.rules and key not in self.theory.private
        return isinstance(atom, Compare) or atom.relation == "came_from"

    @cached_property
    def _sites(self) -> dict[Condition | None, tuple[tuple[Condition, ...], Counter[Var]]]:
        """For each look-up, the conjuncts after it, and how often its statement uses each variable."""
        found: dict[Condition | None, tuple[tuple[Condition, ...], Counter[Var]]] = {}
        for terms, roots in _statements(self.theory, self.query):
            uses = _uses(terms)
            for root in roots:
                found |= {site: (following, uses) for site, following in _with_following(root, ())}
        return found


def _is_one_belief(predicate: FactPredicate) -> bool:
    """Whether it asks for one belief of our own. Dropping that leaves no weaker form, so the answer stays exact."""
    return predicate.pattern.name in ("+", "-") and t.is_ground(predicate.pattern)


def existential_lookups(prop: Property) -> list[Condition]:
    """The look-ups of which one instance is enough to break the property."""
    condition = prop.condition
    if prop.kind in ("goal", "always"):
        condition = condition.condition if isinstance(condition, Not) else None
    return [site for site in _positive(condition) if isinstance(site, Holds) and not _is_modal(site)]


def _positive(condition: Condition | None) -> Iterator[Condition]:
    if isinstance(condition, And | Or):
        for part in condition.conditions:
            yield from _positive(part)
    elif condition is not None:
        yield condition


def _is_modal(site: Condition | None) -> bool:
    """`U` looks twice, and another agent's belief about `done` goes on to read the parties."""
    inside = [part for term in terms_in(site) for part in t.subterms(term) if isinstance(part, Struct)]
    modal = any(part.name in t.MODALS for part in inside)
    return any(part.name == t.UNSURE or (modal and part.key == DONE) for part in inside)


def _uses(terms: Iterable[Term]) -> Counter[Var]:
    return Counter([part for term in terms for part in t.subterms(term) if isinstance(part, Var)])


def _with_following(
    condition: Condition, following: tuple[Condition, ...]
) -> Iterator[tuple[Condition, tuple[Condition, ...]]]:
    if isinstance(condition, And | Or):
        for i, part in enumerate(condition.conditions):
            yield from _with_following(part, condition.conditions[i + 1 :] if isinstance(condition, And) else ())
    elif isinstance(condition, Not | Unmet):
        yield from _with_following(condition.condition, ())
    else:
        yield condition, following


def _statements(theory: Theory, query: Query) -> Iterator[tuple[list[Term], list[Condition]]]:
    """The terms and the conditions of everything that has variables of its own."""
    bodies: list[tuple[Term, Program]] = [(c.head, c.body) for group in theory.procedures.values() for c in group]
    for head, body in [*bodies, (t.NIL, query.program)]:
        tests = [part.condition for part in parts(body) if isinstance(part, Test | If | While)]
        yield [head, *[term for part in parts(body) for term in own_terms(part)]], tests
    laws: list[tuple[list[Term], Condition | None]] = [
        ([law.head], law.condition)
        for table in (theory.rules, theory.possible, theory.told, theory.tell)
        for g in table.values()
        for law in g
    ]
    laws += [([law.head, *law.beliefs], law.condition) for group in theory.effects.values() for law in group]
    laws += [([], prop.condition) for prop in query.properties]
    for terms, condition in laws:
        if condition:
            yield [*terms, *terms_in(condition)], [condition]
