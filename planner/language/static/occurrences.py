"""An index of each use of a term in a theory, with its role. The checks read it instead of walking the statements."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias, TypeVar

from planner.language.patterns import called, direction
from planner.language.syntax.lexer import locate
from planner.model.ast import agent_rules, lookups
from planner.model.ast import theory as n
from planner.model.diagnostics import Span
from planner.model.graphs import reachable
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Var

T = TypeVar("T")
Law: TypeAlias = n.Expects | n.Local | n.Rule | n.Effect | n.Senses | n.Cost | n.Fresh
Owner: TypeAlias = Law | n.Input | n.Initially | n.Belief | n.Clause | n.Chance | n.ComesFrom | n.Query | n.Property
Role: TypeAlias = Literal[
    "step",  # in a program
    "reply",  # after `expects`
    "law",  # the head of a law, a `local` or a cost
    "filter",  # the head of a `told` or `tell` rule
    "clause",  # the head of a procedure clause
    "rule",  # the head of a rule or fact
    "written",  # a belief that is gained, doubted, sensed or declared secret
    "read",  # a belief or defined predicate in a condition
    "agent",  # who learns, sends or observes
    "subject",  # what is learnt, received or hidden
    "value",  # anything else
]


class Use(NamedTuple):
    role: Role
    term: Term
    span: Span
    owner: Owner

    @property
    def in_property(self) -> bool:
        return isinstance(self.owner, n.Property)

    @property
    def in_library(self) -> bool:
        return self.span.source.is_library

    def place(self, part: Term) -> Span:
        return place(part, self.span)


def place(term: Term, span: Span) -> Span:
    """Where the term's first name stands in the span."""
    for part in t.subterms(term):
        if isinstance(part, Struct) and part.name == t.INPUT:
            return locate(f"${part.args[0]}", span)
        if isinstance(part, Var) or (isinstance(part, Struct) and part.name[0].isidentifier() and "[" not in part.name):
            return locate(part.name, span)
    return span


def flat(groups: Mapping[Key, Sequence[T]]) -> list[T]:
    return [item for group in groups.values() for item in group]


class UseIndex:
    def __init__(self, theory: n.Theory) -> None:
        self.theory = theory
        self.uses: list[Use] = []
        self.atoms: list[tuple[n.Holds | n.Compare | n.Flow, Owner]] = []
        self.loops: list[n.For] = []
        self.properties = [(query, p) for query in theory.queries.values() for p in (*query.properties, *query.lemmas)]
        with_laws = (*theory.possible, *theory.effects, *theory.senses, *theory.locals)
        self.actions = {key for key in with_laws if key not in theory.messages} - {n.AFTER}
        triggers = [rule.event.key for rule in theory.life.reactions if rule.event] if theory.life else []
        self.events = {*self.actions, *theory.messages, n.AFTER, *triggers}
        self.agent_clauses = list(agent_rules.as_clauses(theory))
        self._facts()
        self._laws()
        self._programs()
        self._agent_rules()
        self.property_rules = self._property_rules()

    def of(self, *roles: Role) -> Iterator[Use]:
        return (use for use in self.uses if use.role in roles)

    def calls(self, *roles: Role) -> Iterator[tuple[Struct, Use]]:
        return ((use.term, use) for use in self.of(*roles) if isinstance(use.term, Struct))

    def names_for(self, written: Struct, keys: Iterable[Key]) -> list[str]:
        """The names that may be suggested in its place: no generated one, and no service's message the wrong way."""
        theory = self.theory
        imported = [(step.key, use) for step, use in self.calls("step") if use.span.source.marks]
        unfit = {key for key, _ in imported if key in theory.procedures or key in theory.senses}
        laws = [law for law in flat(theory.expects) if law.span.source.made_from]
        asked, replies = {law.head.key for law in laws}, {reply.key for law in laws for reply in law.replies}
        way = direction(written, theory.agent) if written.args[1:] else None
        unfit |= replies - asked if way == "out" else asked - replies if way == "in" else set()
        return [name for name, arity in keys if (name, arity) not in unfit and not lookups.is_generated(name)]

    def _property_rules(self) -> set[n.Rule]:
        """The rules that a property reads, however indirectly."""
        rules = self.theory.rules

        def callees(atoms: Iterable[n.Condition]) -> list[Key]:
            return [key for atom in atoms if (key := called(atom, rules))]

        roots = callees(atom for atom, owner in self.atoms if isinstance(owner, n.Property))
        keys = reachable(roots, lambda key: callees(atom for rule in rules[key] for atom in n.atoms(rule.condition)))
        return {rule for key in keys for rule in rules[key]}

    def _add(self, role: Role, terms: Iterable[Term], owner: Owner, span: Span | None = None) -> None:
        self.uses += [Use(role, term, span or owner.span, owner) for term in terms]

    def _facts(self) -> None:
        theory = self.theory
        for declared in theory.inputs.values():
            self._add("value", [declared.type.term], declared)
        for first in theory.initially:
            self._add("written", first.beliefs, first)
            self._condition(first.condition, first)
        for belief in (*theory.secrets, *theory.assumable, *(b for q in theory.queries.values() for b in q.given)):
            self._add("written", [belief.term], belief)
        for rule in flat(theory.rules):
            self._add("rule", [rule.head], rule)
            self._condition(rule.condition, rule)
        for chance in theory.chances:
            self._add("value", [chance.outcome], chance)

    def _laws(self) -> None:
        theory = self.theory
        laws: list[Law] = [*flat(theory.possible), *flat(theory.effects), *flat(theory.senses)]
        laws += [*flat(theory.expects), *flat(theory.locals), *theory.costs]
        for source in theory.comes_from.values():
            self._add("read", [source.fluent], source)
            self._add("step", [records.as_value(source.step)], source)
        for trust in flat(theory.fresh):
            self._add("value", [trust.head, *trust.values], trust)
        for law in laws:
            self._add("law", [law.head], law)
            if isinstance(law, n.Effect | n.Senses):
                self._add("written", law.beliefs if isinstance(law, n.Effect) else law.outcomes, law)
            if isinstance(law, n.Effect | n.Rule):
                self._condition(law.condition, law)
            elif isinstance(law, n.Expects):
                self._add("reply", law.replies, law)
            elif isinstance(law, n.Cost) and not isinstance(law.amount, Fraction):
                self._add("value", [law.amount], law)

    def _programs(self) -> None:
        for clause in flat(self.theory.procedures):
            self._add("clause", [clause.head], clause)
            self._program(clause.body, clause)
        for query in self.theory.queries.values():
            self._program(query.program, query)
        for _, prop in self.properties:
            self._add("subject", [] if prop.hidden is None else [prop.hidden], prop)
            self._add("agent", prop.observers, prop)
            self._condition(prop.condition, prop)

    def _agent_rules(self) -> None:
        theory = self.theory
        for rule in (*flat(theory.told), *flat(theory.tell)):
            self._add("filter", [rule.head], rule)
            self._condition(rule.condition, rule)
        for clause in self.agent_clauses:
            self._add("value", [clause.head], clause)
            self._program(clause.body, clause)
        concluded = {rule.span: rule.head for rule in theory.life.inferences if rule.forward} if theory.life else {}
        for clause in self.agent_clauses:
            if (head := concluded.get(clause.span)) and not agent_rules.is_step(theory, head.key):
                self._add("value", [head], clause)

    def _program(self, program: n.Program, owner: Owner) -> None:
        for part in n.parts(program):
            if isinstance(part, n.Step):
                self._add("step", [part.term], owner, part.span)
            elif isinstance(part, n.For):
                self.loops.append(part)
                self._add("value", [part.variable, part.items], owner, part.span)
            elif isinstance(part, n.Test | n.If | n.While):
                self._condition(part.condition, owner)

    def _condition(self, condition: n.Condition | None, owner: Owner) -> None:
        for atom in n.atoms(condition):
            self.atoms.append((atom, owner))
            if isinstance(atom, n.Holds):
                self._add("read", [atom.term], owner, atom.span)
            elif isinstance(atom, n.Compare):
                self._add("value", [atom.left, atom.right], owner, atom.span)
            else:
                self._add("agent", [atom.agent], owner, atom.span)
                self._add("subject", [atom.subject], owner, atom.span)
