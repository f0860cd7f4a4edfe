"""A checked spec: its conditions, programs, laws and queries. `self` is already spelt out in every term.

Nodes compare by identity, and each knows the text that it came from.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, TypeAlias, TypeVar, dataclass_transform

from planner.model.ast.channels import ChannelRule
from planner.model.diagnostics import Diagnostic, DylogError, Source, Span
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Type, Var

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def node(cls: type[T]) -> type[T]:
    # Generating __eq__, __repr__, a docstring and the frozen guards for every node class shows in start-up time.
    cls.__doc__ = cls.__doc__ or cls.__name__
    return dataclass(eq=False, repr=False)(cls)


# Conditions. `A implies B` is Not(And(A, Not(B))), with the span of the whole on the outer Not.


@node
class Holds:
    """A belief, a defined predicate, `done(…)`, `true`, `false`, or a variable or input that stands for one."""

    term: Term
    span: Span


@node
class Not:
    condition: Condition
    span: Span


@node
class And:
    conditions: tuple[Condition, ...]
    span: Span


@node
class Or:
    conditions: tuple[Condition, ...]
    span: Span


@node
class Compare:
    """For `in`, `right` is a list or a range."""

    operator: Literal["=", "!=", "<", "<=", ">", ">=", "in", "starts_with"]
    left: Term
    right: Term
    span: Span


@node
class Flow:
    """`learns(Agent, X)` or `came_from(Agent, X)`."""

    relation: Literal["learns", "came_from"]
    agent: Term
    subject: Term
    span: Span


@node
class Occurs(Holds):
    """`done(E)`, where it stands for single occurrences of E, and so needs no record that E is done."""

    term: Struct

    @property
    def event(self) -> Term:
        return self.term.args[0]


@node
class Counted(Occurs):
    """In `count` or `sum`, where each occurrence is a solution of its own."""

    @property
    def key(self) -> Key:
        assert isinstance(self.event, Struct)
        return self.event.key


@node
class CountedBy(Counted):
    """`B[r] done(E)` in a system's `count` or `sum`: each time that the role r has done, sent or taken E."""

    @staticmethod
    def event_of(role: Term, event: Term) -> Struct:
        return Struct("by ", (role, event))

    @property
    def counted(self) -> Struct:
        done = self.term.args[1]
        assert isinstance(done, Struct) and isinstance(done.args[0], Struct)
        return done.args[0]

    @property
    def event(self) -> Term:
        return self.event_of(self.term.args[0], self.counted)


@node
class Aggregate:
    """`sum {amount : condition}`, or a `count`, whose amount is 1. The variable `result` stands in its place."""

    is_count: bool
    amount: Term
    condition: Condition
    result: Term
    span: Span


@node
class Aggregating:
    """A test whose terms hold the results of some aggregates."""

    aggregates: tuple[Aggregate, ...]
    test: Condition
    span: Span


@node
class Unmet:
    """The last event is one that `occurs` matches, and the condition did not hold just before it."""

    occurs: Occurs
    condition: Condition
    span: Span


Condition: TypeAlias = Holds | Not | And | Or | Compare | Flow | Aggregating | Unmet


# Programs. `skip` is an empty Seq.


@node
class Test:
    condition: Condition
    span: Span


@node
class Step:
    """A call, an action, a message or `after(SECONDS)`: its name and arity say which."""

    term: Struct
    span: Span


@node
class Seq:
    programs: tuple[Program, ...]
    span: Span


@node
class Choice:
    programs: tuple[Program, ...]
    span: Span


@node
class If:
    condition: Condition
    then: Program
    otherwise: Program
    span: Span


@node
class While:
    condition: Condition
    body: Program
    span: Span


@node
class For:
    variable: Var
    items: Term  # a list or a range
    body: Program
    span: Span


Program: TypeAlias = Test | Step | Seq | Choice | If | While | For
AFTER: Key = ("after", 1)
DONE: Key = ("done", 1)
NOW: Key = ("now", 1)
REST = Struct(AFTER[0], (Struct("forever"),))
"""The step `rest`: a timer that is longer than any other, and after which the program is over."""


# Statements


@node
class Input:
    name: str
    type: Type
    span: Span
    is_stand_in: bool = False  # a proof has put it in place of a value that the spec spells out, so it is no origin


@node
class Initially:
    beliefs: tuple[Term, ...]
    condition: Condition | None
    span: Span


@node
class Belief:
    """One item of a `secret`, `given` or `assumable` list, or the pattern after `one`."""

    term: Term
    span: Span


@node
class Message:
    """Each of the `forms` has a type for each argument. The first whose other types fit decides that of the last."""

    head: Struct
    named: tuple[int, ...]  # positions, from 0, of the arguments that the act only names
    span: Span
    forms: tuple[tuple[Type, ...], ...] = ()


@node
class Fresh:
    """A `gives fresh` law. Each of the `values` is an argument of the head, or a field of one."""

    head: Struct
    values: tuple[Term, ...]
    span: Span


@node
class Expects:
    head: Struct
    replies: tuple[Struct, ...]
    span: Span


@node
class Local:
    head: Struct
    span: Span


@node
class Rule:
    """A fact or rule of a defined predicate, a `possible` law, or a filter, which may have a `name`."""

    head: Struct
    condition: Condition | None
    span: Span
    name: str | None = None


@node
class ComesFrom:
    """How a guard finds out an instance of the fluent: by a call that only reads, or by a sensing action."""

    fluent: Struct
    step: Struct
    span: Span


@node
class Effect:
    head: Struct
    sure: bool  # `causes`, not `may cause`
    beliefs: tuple[Term, ...]
    condition: Condition | None
    span: Span


@node
class Senses:
    """A lone outcome that picks no value is already written out as `F | -F`."""

    head: Struct
    outcomes: tuple[Term, ...]
    span: Span


@node
class Clause:
    head: Struct
    body: Program
    span: Span


@node
class Cost:
    head: Struct
    amount: Fraction | Term  # a Fraction where it is written as a number
    span: Span


@node
class Chance:
    outcome: Term
    chance: Fraction
    span: Span


@node
class Property:
    """`text` is the property as written, on one line, without comments and without the `name` after `as`.

    A `before` is a `never` whose condition is `Unmet`.
    For `hides`, `hidden` is an input or a fluent pattern, and `condition` is what follows `except`.
    Nobody writes a `fit`: it is one of the checks that come with a composition of roles.
    """

    kind: Literal["finishes", "goal", "terminates", "always", "never", "sometimes", "hides", "fit", "lemma"]
    text: str
    span: Span
    condition: Condition | None = None
    hidden: Term | None = None
    observers: tuple[Term, ...] = ()
    name: str | None = None

    @property
    def title(self) -> str:
        return title(self.text, self.name)


def before(event: Struct, condition: Condition) -> Property:
    """`before EVENT: CONDITION`, for a question that nobody has written."""
    span = condition.span
    return Property("never", "", span, Unmet(Occurs(Struct(DONE[0], (event,)), span), condition, span))


def title(text: str, name: str | None) -> str:
    """How a sentence refers to a property."""
    return f"`{text}`" if name is None else t.quote(name)


# What an agent does beside its query


@node
class Reaction:
    """An `on` rule has an `event`. A `when` rule has none, and may be tried only `every` so many seconds or `once`."""

    event: Struct | None
    condition: Condition | None
    program: Program
    until: Condition | None
    priority: int
    every: int | None
    once: bool
    span: Span


@node
class Expiry:
    event: Struct
    seconds: int
    span: Span


@node
class Inference:
    """`head <- body.` or, `forward`, `body -> head.` With the head `false` it is an integrity constraint."""

    head: Struct
    body: tuple[Condition, ...]
    forward: bool
    span: Span


@node
class Abducible:
    head: Struct
    span: Span


@node
class Desire:
    call: Step
    condition: Condition | None
    goal: Condition | None
    span: Span


@node
class PeerSpec:
    """A peer's spec, by the name of its file."""

    file: str
    query: str | None
    span: Span


@node
class AgentRules:
    """`boldness` is how many steps an intention takes between two reconsiderations; None is for all of them."""

    reactions: Sequence[Reaction]
    expiries: Sequence[Expiry]
    abducibles: Sequence[Abducible]
    inferences: Sequence[Inference]
    desires: Sequence[Desire]
    acquaintances: Sequence[PeerSpec]
    boldness: int | None

    def conclusions(self) -> list[Inference | Abducible]:
        """The statements whose heads decisions make true."""
        return [*[rule for rule in self.inferences if rule.head is not t.FALSE], *self.abducibles]

    def propositions(self) -> set[Key]:
        return {statement.head.key for statement in self.conclusions()}


# The whole


@node
class Query:
    name: str
    given: tuple[Belief, ...]
    program: Program
    properties: tuple[Property, ...]  # `finishes` first, then as written
    minimize_cost: bool
    span: Span
    lemmas: tuple[Property, ...] = field(default=(), kw_only=True)  # candidates for invariants; they get no verdict
    is_guard: bool = field(default=False, kw_only=True)  # it does `any_calls` and no more

    def pending(self) -> Sequence[Term]:
        """The continuations of a run that is already under way. A query as written has none."""
        return ()


@node
class System:
    """What a file of several roles says of them all. Each of the `common_inputs` has one value for every role."""

    name: str
    roles: tuple[Struct, ...]
    properties: tuple[Property, ...]
    channels: tuple[ChannelRule, ...]
    common_inputs: frozenset[str]
    span: Span
    common: tuple[Span, ...] = ()  # the statements that every role has
    agents: frozenset[Term] | None = (
        None  # patterns for those that the other roles may talk to, if their files can be read
    )

    def may_talk_to(self, agent: Struct) -> bool:
        return self.agents is None or any(isinstance(each, Struct) and each.key == agent.key for each in self.agents)

    def is_common(self, span: Span) -> bool:
        return any(each.source is span.source and each.start <= span.start < each.end for each in self.common)

    def mentioned(self) -> list[Term]:
        """Every term in its properties."""
        return [part for prop in self.properties for term in terms_in(prop.condition) for part in t.subterms(term)]


@node
class Theory:
    """Laws, rules and clauses are grouped by the name and arity of their heads, in the order written."""

    agent: Struct
    sources: tuple[Source, ...]  # the spec first, then all that it used
    inputs: Mapping[str, Input]
    initially: Sequence[Initially]
    secrets: Sequence[Belief]
    messages: Mapping[Key, Message]
    expects: Mapping[Key, Sequence[Expects]]
    locals: Mapping[Key, Sequence[Local]]
    possible: Mapping[Key, Sequence[Rule]]
    effects: Mapping[Key, Sequence[Effect]]
    senses: Mapping[Key, Sequence[Senses]]
    procedures: Mapping[Key, Sequence[Clause]]
    rules: Mapping[Key, Sequence[Rule]]
    private: frozenset[Key]  # defined predicates whose rules read a belief, however indirectly
    costs: Sequence[Cost]
    chances: Sequence[Chance]
    assumable: Sequence[Belief]
    queries: Mapping[str, Query]
    warnings: Sequence[Diagnostic] = ()
    told: Mapping[Key, Sequence[Rule]] = field(default_factory=dict)
    tell: Mapping[Key, Sequence[Rule]] = field(default_factory=dict)
    life: AgentRules | None = None
    types: Mapping[str, Type] = field(default_factory=dict)
    fields: frozenset[str] = frozenset()  # those that some term reads or writes
    fresh: Mapping[Key, Sequence[Fresh]] = field(default_factory=dict)
    comes_from: Mapping[Key, ComesFrom] = field(default_factory=dict)
    # The `expects` laws of a policy's calls whose replies `any_calls` waits for by itself, between other steps.
    unawaited: Mapping[Key, Sequence[Expects]] = field(default_factory=dict)
    has_json: bool = False  # whether it has any form that came with records; only then is `null` Python's None
    borrows_json: bool = False  # `has_json` is only for a proof with peers that have it, and not for a real run
    has_clock: bool = False  # whether `now` is the built-in one
    functions: Mapping[Key, Sequence[Belief]] = field(default_factory=dict)  # the patterns after `one`
    counted: frozenset[Key] = frozenset()  # the events whose occurrences some `count` or `sum` goes through
    system: System | None = None  # that of which this is one role

    @property
    def has_own_json(self) -> bool:
        """Only then does a real run take a written text for a time, or `null` for no fluent."""
        return self.has_json and not self.borrows_json

    def query(self, name: str | None = None) -> Query:
        """The query of that name or, with no name, the only one."""
        if name is None and len(self.queries) == 1:
            return next(iter(self.queries.values()))
        if name is not None and name in self.queries:
            return self.queries[name]
        spec, names = self.sources[0].title, ", ".join(self.queries)
        if not self.queries:
            raise DylogError(Diagnostic(f"{spec} has no query", hint="add `query NAME: do PROGRAM.`"))
        problem = "has several queries" if name is None else f"has no query called {name}"
        raise DylogError(Diagnostic(f"{spec} {problem}", hint=f"choose one with --query: {names}"))


def unknown_to_others(theory: Theory, queries: Iterable[Query]) -> list[Struct]:
    """A pattern for each kind of fluent of which a first belief says that another agent may not know it.

    That is what `secret` abbreviates, so what is read out of such a fluent derives from it too.
    """
    beliefs = [belief for statement in theory.initially for belief in statement.beliefs]
    beliefs += [belief.term for some in (theory.assumable, *[query.given for query in queries]) for belief in some]
    keys = []
    for belief in beliefs:
        denied = doubted = False
        while isinstance(belief, Struct) and belief.name in (t.DENIAL, *t.MODALS):
            if belief.name == t.DENIAL:
                denied = not denied
            elif belief.args[0] is not theory.agent:
                doubted |= belief.name == t.UNSURE or (belief.name == t.BELIEVES) == denied
            belief = belief.args[-1]
        if doubted and isinstance(belief, Struct) and belief.args and belief.key not in (DONE, (t.INPUT, 1)):
            keys.append(belief.key)
    return [Struct(name, tuple([Var("_", n + 1) for n in range(arity)])) for name, arity in dict.fromkeys(keys)]


def atoms(condition: Condition | None) -> Iterator[Holds | Compare | Flow]:
    """The leaves of a condition, from left to right."""
    if isinstance(condition, (Holds, Compare, Flow)):
        yield condition
    elif isinstance(condition, Not):
        yield from atoms(condition.condition)
    elif isinstance(condition, Aggregating):
        for each in condition.aggregates:
            yield from (*atoms(each.condition), Compare("=", each.result, Struct(t.PLUS, (0, each.amount)), each.span))
        yield from atoms(condition.test)
    elif isinstance(condition, Unmet):
        yield from (condition.occurs, *atoms(condition.condition))
    elif condition is not None:
        for part in condition.conditions:
            yield from atoms(part)


def aggregates_in(condition: Condition | None) -> Iterator[Aggregate]:
    """Those inside others too."""
    if isinstance(condition, Aggregating):
        for aggregate in condition.aggregates:
            yield from (aggregate, *aggregates_in(aggregate.condition))
    elif isinstance(condition, And | Or):
        yield from [aggregate for part in condition.conditions for aggregate in aggregates_in(part)]
    elif isinstance(condition, Not | Unmet):
        yield from aggregates_in(condition.condition)


def terms_in(condition: Condition | None) -> Iterator[Term]:
    for atom in atoms(condition):
        if isinstance(atom, Holds):
            yield atom.term
        elif isinstance(atom, Compare):
            yield from (atom.left, atom.right)
        else:
            yield from (atom.agent, atom.subject)


def children(program: Program) -> tuple[Program, ...]:
    if isinstance(program, Seq | Choice):
        return program.programs
    if isinstance(program, If):
        return program.then, program.otherwise
    return (program.body,) if isinstance(program, While | For) else ()


def parts(program: Program) -> Iterator[Program]:
    """The program and all that is inside it, without following calls."""
    yield program
    for child in children(program):
        yield from parts(child)


def own_terms(program: Program) -> tuple[Term, ...]:
    """The terms of a program that belong to none of its children."""
    if isinstance(program, Test | If | While):
        return tuple(terms_in(program.condition))
    if isinstance(program, For):
        return program.variable, program.items
    return (program.term,) if isinstance(program, Step) else ()
