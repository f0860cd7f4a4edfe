"""What stays the same through all the steps of one query: the theory, the inputs, and which history to keep."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from planner.model.ast.agent_rules import as_clauses
from planner.model.ast.theory import (
    DONE,
    And,
    Compare,
    Condition,
    Counted,
    CountedBy,
    Flow,
    For,
    If,
    Not,
    Occurs,
    Or,
    Program,
    Property,
    Query,
    Rule,
    Step,
    Test,
    Theory,
    Unmet,
    While,
    aggregates_in,
    atoms,
    own_terms,
    parts,
    terms_in,
    unknown_to_others,
)
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Symbol, both
from planner.model.logic.quantifiers import exists
from planner.model.logic.terms import Key, Struct, Term
from planner.model.semantics.faults import FaultLog
from planner.model.semantics.masking import SecretPlaces, ShortInputs
from planner.model.semantics.solutions import Env, Solutions, total
from planner.model.semantics.store import Family
from planner.model.semantics.symbolic_domain import SymbolicDomain
from planner.model.semantics.unification import EvaluationError, Matcher

_WORKED_OUT = (t.INPUT, t.TOPIC, t.FIELD, t.INDEX)


def programs(theory: Theory, query: Query) -> Iterator[Program]:
    yield from parts(query.program)
    for clauses in (*theory.procedures.values(), as_clauses(theory)):
        for clause in clauses:
            yield from parts(clause.body)


def conditions(theory: Theory, query: Query) -> list[Condition]:
    """Every condition that a run of the query may read."""
    found = [part.condition for part in programs(theory, query) if isinstance(part, Test | If | While)]
    tables = (theory.rules, theory.possible, theory.told, theory.tell)
    laws = [law for table in tables for group in table.values() for law in group]
    effects = [effect for group in theory.effects.values() for effect in group]
    optional = [
        *(x.condition for x in laws),
        *(x.condition for x in effects),
        *(p.condition for p in query.properties),
    ]
    return found + [condition for condition in optional if condition]


def follows_data(theory: Theory, queries: Iterable[Query]) -> bool:
    """Whether a run of any of them may read `learns` or `came_from`, and so needs the origins of values."""
    return any(isinstance(atom, Flow) for q in queries for each in conditions(theory, q) for atom in atoms(each))


def stated_terms(theory: Theory, query: Query) -> list[Term]:
    """Every term that a run may meet, but for those in `conditions` and those that a step gains.

    A variable can get its value from any of them, and a test may then take that value as a belief.
    """
    found = [term for part in programs(theory, query) for term in own_terms(part)]
    tables = (theory.rules, theory.procedures, theory.possible, theory.told, theory.tell)
    found += [law.head for table in tables for group in table.values() for law in group]
    found += [law.head for group in theory.effects.values() for law in group]
    found += [law.head for group in theory.senses.values() for law in group]
    found += [term for group in theory.expects.values() for law in group for term in (law.head, *law.replies)]
    found += [term for first in theory.initially for term in (*first.beliefs, *terms_in(first.condition))]
    found += [belief.term for belief in (*theory.secrets, *theory.assumable, *query.given)]
    found += [declared.type.term for declared in theory.inputs.values()]
    found += {kind.term for declared in theory.messages.values() for form in declared.forms for kind in form}
    return [*found, *query.pending()]


def gained_terms(theory: Theory) -> list[Term]:
    effects = [belief for group in theory.effects.values() for law in group for belief in law.beliefs]
    return effects + [outcome for group in theory.senses.values() for law in group for outcome in law.outcomes]


class TrackedHistory:
    """What some condition can ask about. The rest of the history would only make states larger.

    A slice has a `cone`, outside which neither events nor the agent's own beliefs are stored.
    """

    def __init__(
        self, theory: Theory, query: Query, more: Iterable[Condition] = (), cone: frozenset[Key] | None = None
    ) -> None:
        self.cone = cone
        self.unknown_to_others = {fluent.key for fluent in unknown_to_others(theory, [query])}
        read = [*conditions(theory, query), *more]
        flows = [atom for condition in read for atom in atoms(condition) if isinstance(atom, Flow)]
        subjects = [flow.subject for flow in flows if flow.relation == "learns"]
        claimed = {atom for claim in query.properties for atom in atoms(claim.condition)}
        self.tested = {flow for flow in flows if flow not in claimed}  # what these bind may be sent on
        # Whether a value with fewer origins can lead to a run that matters.
        self.denies_flow = bool(self.tested) or any(map(_denies_flow, query.properties))
        self.senders = len(subjects) < len(flows)
        self.receptions = asks_about_receptions(read, query.properties)
        hidden = [p.hidden for p in query.properties if isinstance(p.hidden, Struct)]
        subjects += [term for term in hidden if term.key not in theory.messages]
        topics = [_unsigned(subject) for subject in (*subjects, *(secret.term for secret in theory.secrets))]
        self.fluents = dict.fromkeys([topic.key for topic in topics if isinstance(topic, Struct)])
        for value in ((t.INPUT, 1), (t.FIELD, 2), (t.INDEX, 2)):
            self.fluents.pop(value, None)
        self.any_fluent = any(not isinstance(topic, Struct) or topic.name in (t.TOPIC, t.FIELD) for topic in topics)
        tested = [atom for condition in read for atom in atoms(condition)]
        written = [term for atom in tested for term in ([atom.event] if isinstance(atom, Occurs) else terms_in(atom))]
        written += [*stated_terms(theory, query), *gained_terms(theory)]
        inside = reachable(written, lambda term: bare.args if isinstance(bare := t.peel(term), Struct) else ())
        asked = [s.args[0] for s in map(t.peel, inside) if isinstance(s, Struct) and s.key == DONE]
        self.events = {event.key for event in asked if isinstance(event, Struct)}
        self.any_event = any(not isinstance(event, Struct) or event.name in _WORKED_OUT for event in asked)
        self.counted = {atom.key for atom in tested if isinstance(atom, Counted) and (cone is None or atom.key in cone)}
        self.patterns = [*asked, *[_counted_event(atom) for atom in tested if isinstance(atom, Counted)]]
        self.keeps_only: Sequence[Term] | None = None  # if given, a proof keeps no event that fits none of these
        if cone is not None:
            self.events, self.any_event = self.events & cone, False


def asks_about_receptions(read: Iterable[Condition | None], claims: Iterable[Property]) -> bool:
    """Whether a `learns` may ask about a received value. Each is then an origin, so no loop repeats a state."""
    of_inputs = {flow for p in claims if p.kind != "hides" for flow in _about_inputs(p.condition, set(), set())}
    return any(flow.relation == "learns" and flow not in of_inputs for flow in flows_of_values(read))


def flows_of_values(read: Iterable[Condition | None]) -> Iterator[Flow]:
    """Those whose subject has a variable that may hold a value. A total stands in one that has no name."""
    for condition in read:
        totals = {aggregate.result for aggregate in aggregates_in(condition)}
        for atom in atoms(condition):
            if isinstance(atom, Flow) and any(var.name != "_" or var in totals for var in t.variables(atom.subject)):
                yield atom


def _about_inputs(claim: Condition | None, parts: set[t.Var], others: set[t.Var]) -> Iterator[Flow]:
    """Those that cannot ask about a received value, as in `L in $cart, learns(spy, L.note)`.

    Of the variables met so far, `parts` are bound to parts of inputs or to constants, and `others` may be anything.
    """
    if isinstance(claim, Flow) and parts.issuperset(t.variables(claim.subject)):
        yield claim
    elif isinstance(claim, Not):
        yield from _about_inputs(claim.condition, parts, others)
    for part in claim.conditions if isinstance(claim, And) else ():
        yield from _about_inputs(part, parts, others)
        met = set(t.variables(*terms_in(part)))
        binds = isinstance(part, Compare) and part.operator in ("=", "in") and parts.issuperset(t.variables(part.right))
        parts, others = (parts | met, others) if binds and others.isdisjoint(met) else (parts, others | met - parts)


def _denies_flow(claim: Property) -> bool:
    """Whether a `learns` or `came_from` that is false may help to break it, or to show a `sometimes`."""

    def helps(condition: Condition | None, wanted: bool) -> bool:
        if isinstance(condition, And | Or):
            return any(helps(part, wanted) for part in condition.conditions)
        if isinstance(condition, Not | Unmet):
            return helps(condition.condition, not wanted)
        is_exact = isinstance(condition, Flow) and claim.kind != "hides"
        return not (is_exact and wanted) and any(isinstance(atom, Flow) for atom in atoms(condition))

    return helps(claim.condition, claim.kind in ("never", "sometimes"))


def _counted_event(atom: Counted) -> Term:
    return atom.counted if isinstance(atom, CountedBy) else atom.event


def private_as_data(theory: Theory) -> set[Key]:
    """The private predicates that the spec itself hands on as values. Any other's name is a peer's plain data."""
    programs = [query.program for query in theory.queries.values()]
    programs += [clause.body for clauses in (*theory.procedures.values(), as_clauses(theory)) for clause in clauses]
    steps = [part for program in programs for part in parts(program) if isinstance(part, Step | For)]
    holders = [term for step in steps for term in own_terms(step)]
    holders += [rule.head for group in theory.rules.values() for rule in group]
    data = [arg for holder in holders if isinstance(holder, Struct) for arg in holder.args]
    return {part.key for term in data for part in t.subterms(term) if isinstance(part, Struct)} & theory.private


def _is_constant(term: Term) -> bool:
    return isinstance(term, int | str) or (isinstance(term, Struct) and not (term.args or term.flags))


def _unsigned(term: Term) -> Term:
    return term.args[0] if isinstance(term, Struct) and term.name == t.DENIAL else term


class Context(Matcher):
    def __init__(
        self, theory: Theory, inputs: Mapping[str, Term], needs: TrackedHistory, unknowns: SymbolicDomain | None
    ) -> None:
        super().__init__(theory, inputs, unknowns)
        self.needs = needs
        self.unknown_to_others = needs.unknown_to_others
        self.sources |= needs.unknown_to_others
        self.faults = FaultLog()
        self.watched = needs.fluents
        # The initial beliefs that have a variable in them: a number, the fact and its guard.
        self.defaults: dict[Family, list[tuple[int, Struct, Guard]]] = {}
        self.common_knowledge: dict[Term, dict[Term, Guard]] = {}
        self.secret_places = SecretPlaces()  # only a real run has any
        self.short_inputs = ShortInputs()  # likewise
        self.followed: frozenset[Term] = frozenset()  # the agents whose messages come with their true origins
        self.met_generic = False
        self.errors_stop_calls = False  # in a proof about a guard
        self.is_demanding = False  # whether a fluent with `comes from` must be looked up before it is read
        # A stack. In a proof, a look-up may give one solution for all values of some symbols, which it adds here.
        self.variables: list[Symbol] = []
        self.hoisted: set[Condition] = set()
        self._by_first: dict[Key, tuple[dict[Term, list[Rule]], list[Rule]]] = {}

    @cached_property
    def unsendable(self) -> set[Key]:
        return private_as_data(self.theory) if self.theory.private else set()

    def report(self, guard: Guard, error: EvaluationError) -> None:
        self.faults.report(guard, error)

    def match_head(self, head: Struct, term: Struct, env: Env) -> Guard:
        """Matches the head of a law or clause. Arithmetic in it may use the variables to its left."""
        guard: Guard = True
        for written, given in zip(head.args, term.args, strict=True):
            if isinstance(written, Struct) and written.flags & t.UNEVALUATED:
                with self.faults.where(guard):
                    written = self.resolve(written, env)
            guard = both(guard, self.unify(written, given, env))
            if guard is False:
                break
        return guard

    def fits(self, pattern: Struct, fact: Struct) -> Guard:
        """A proof asks this of the same pair at every step. A real run must not keep its peers' values."""
        if self.memo is None:
            return self.unify(pattern, fact, {})
        guard: Guard | None = self.memo.get((pattern, fact))
        if guard is None:
            guard = self.memo[pattern, fact] = self.unify(pattern, fact, {})
        return guard

    def release(self, scope: int) -> list[Symbol]:
        """Takes off the variables that have been added since there were `scope` of them."""
        released, self.variables = self.variables[scope:], self.variables[:scope]
        return released

    def some(self, scope: int, solutions: Solutions) -> Guard:
        """Whether there is a solution, for some values of the variables since `scope`. Only that may be negated."""
        return total(solutions) if len(self.variables) == scope else exists(self.release(scope), total(solutions))

    def watches(self, fluent: Key) -> bool:
        # A proof learns of further fluents as it goes, and starts again. A real run cannot, so it watches all.
        return fluent in self.watched or (self.needs.any_fluent and not self.unknowns)

    def remembers(self, event: Key) -> bool:
        # In a real run a peer may ask about any event, in a term of its own making.
        return not self.unknowns or self.needs.any_event or event in self.needs.events

    def may_be_asked(self, event: Struct) -> bool:
        """False only if the event differs from each pattern of its kind in a name, a text or an integer."""
        if not self.unknowns or self.needs.keeps_only is None:
            return True
        return any(
            all(self.unify(a, b, {}) is not False for a, b in zip(p.args, event.args, strict=True) if _is_constant(a))
            for p in self.needs.keeps_only
            if isinstance(p, Struct) and p.key == event.key
        )

    def counts(self, event: Key) -> bool:
        # An agent takes its state from one query to another.
        return event in self.needs.counted or (not self.unknowns and event in self.theory.counted)

    def truth_value(self, guard: Guard) -> Term:
        """`true` or `false` as a term."""
        if isinstance(guard, bool):
            return t.TRUE if guard else t.FALSE
        assert self.unknowns
        return self.unknowns.truth_value(guard)

    def rules_for(self, goal: Struct) -> Sequence[Rule]:
        """The rules that may match, in order. A large table of facts is indexed by its first argument."""
        rules = self.theory.rules[goal.key]
        first = t.plain(goal.args[0]) if len(rules) > 8 and goal.args else None
        if first is None or t.flags_of(first):
            return rules
        if goal.key not in self._by_first:
            index: dict[Term, list[Rule]] = {}
            general: list[Rule] = []
            for rule in rules:
                if t.flags_of(rule.head.args[0]):
                    for group in (general, *index.values()):
                        group.append(rule)
                else:
                    index.setdefault(rule.head.args[0], list(general)).append(rule)
            self._by_first[goal.key] = index, general
        index, general = self._by_first[goal.key]
        return index.get(first, general)
