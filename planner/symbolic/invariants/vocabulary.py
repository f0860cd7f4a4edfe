"""What an invariant can say at a loop head: literals over the spec's own fluents and variables.

Each literal is a condition of the language, which the step function's evaluator reads in the head's state. So it
means the same whether the state holds a fluent as a relation, in a few symbols, or as an initial belief.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from planner.model.ast.theory import DONE, NOW, Aggregating, And, Compare, Condition, Flow, For, Holds
from planner.model.diagnostics import DylogError, Span, Undecided
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Sum, Symbol, negate, symbols
from planner.model.logic.quantifiers import exists
from planner.model.logic.quantities import Quantity, quantity, scaled, units_of
from planner.model.logic.terms import Struct, Term, Type, Unknown, Var, show
from planner.model.plans.graph import PlanGraph
from planner.model.plans.interpreter import live_registers
from planner.model.semantics import provenance
from planner.model.semantics.kd45 import Literal as Belief
from planner.model.semantics.solutions import Env
from planner.model.semantics.store import CLOCK, EXCEPTED, HAPPENED, LAPSED, TOLD, TOTAL, family_of, is_belief
from planner.model.semantics.unification import EvaluationError, need_number
from planner.symbolic.cfa.graph import Graph, Location
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.symbolic.invariants.sorts import Sort, Sorts
from planner.symbolic.invariants.transition_system import TransitionSystem
from planner.symbolic.solver.smt import to_smtlib

LEARNS = "learns"
_OF_INPUT = (t.INPUT, t.FIELD)


class Operand(NamedTuple):
    """A quantified variable, a variable of the program, an input, or a constant."""

    text: str
    term: Term
    sort: Sort
    variable: Symbol | None = None  # if it is quantified

    @property
    def value(self) -> Sum:
        assert isinstance(self.term, Unknown)
        return self.term.value

    @property
    def kind(self) -> Type:
        return _kind_of(self.term)

    @property
    def amount(self) -> Quantity:
        return scaled(self.value, self.kind)


class Literal(NamedTuple):
    """`text` and `opposite` say it and its negation in the language. They are empty where the language cannot."""

    guard: Guard
    text: str = ""
    opposite: str = ""
    variables: tuple[Symbol, ...] = ()
    has_blank: bool = False

    def negated(self) -> Literal:
        return self._replace(guard=negate(self.guard), text=self.opposite, opposite=self.text)


@dataclass(eq=False)
class Column:
    kind: Type
    constants: dict[Term, None] = field(default_factory=dict)  # the atoms and texts that have been seen there
    is_open: bool = False  # whether it may hold anything else


@dataclass(eq=False)
class Predicate:
    """A belief, a `done`, a `learns` or a running total. Its `pattern` has a variable for each of its `columns`.

    A total is one that is not 0, unless the predicate `holds_for_all_keys`.
    """

    pattern: Struct
    columns: dict[Var, Column]
    holds_for_all_keys: bool = False


def fact_as_term(graph: Graph, fact: Struct) -> Struct | None:
    """The condition that reads an entry of the state."""
    *agents, subject = t.plain(fact).args  # type: ignore[union-attr]
    if fact.name == EXCEPTED:
        defaults = [default for group in graph.machine.context.defaults.values() for default in group]
        name = next(default.name for index, default, _ in defaults if index == agents[0])
        return fact_as_term(graph, Struct(name, (*agents[1:], subject)))
    if is_belief(fact):
        term = Belief(fact.name, (*agents, subject)).term()
        return term if isinstance(term, Struct) and family_of(fact)[1] else None
    if fact.name == CLOCK:
        return Struct(NOW[0], (subject,))
    if fact.name == TOTAL and isinstance(subject, Struct) and not (view := graph.views[subject.name]).is_opaque:
        units, kind = need_number(subject.args[-1]), types.scale(view.places)
        return Struct(
            view.name, (*subject.args[:-1], Unknown(units, kind) if units.terms else scaled(units, kind).term)
        )
    if fact.name == HAPPENED:
        return Struct(DONE[0], (subject,))
    if fact.name == TOLD and isinstance(subject, Struct) and subject.name in (t.GIVEN, provenance.FLUENT):
        told = provenance.input_named(subject) if subject.name == t.GIVEN else subject.args[0]
        return Struct(LEARNS, (*agents, told))
    return Struct(LEARNS, (*agents, subject)) if fact.name == LAPSED else None


class Vocabulary:
    """The predicates and the quantified variables, which all heads share."""

    def __init__(self, system: TransitionSystem, sorts: Sorts, plan: PlanGraph | None) -> None:
        self.system, self.graph, self.sorts, self.relevant = system, system.graph, sorts, system.relevant
        self.registers = live_registers(plan) if plan else None
        self.bindings = {head: dict(self._bindings(head)) for head in self.graph.heads}
        self._variables: dict[tuple[Sort, Type, int], Operand] = {}
        self._guards: dict[str, Guard] = {}
        self._predicates: dict[Term, Predicate] = {}
        facts = [fact for relation, fact in self.graph.relations.items() if relation in self.relevant]
        for head in self.graph.heads:
            facts += [fact for fact, guard in head.state.point.store if self.matters(fact, guard)]
        for term in filter(None, [fact_as_term(self.graph, fact) for fact in dict.fromkeys(facts)]):
            if term.name not in self.graph.views or len(term.args) > 1:  # a total without keys is like a variable
                self._note(term, with_optional=False)
                self._note(term, with_optional=True)
        self.predicates = [self._with_constants(predicate) for predicate in self._predicates.values()]
        self.predicates += [
            replace(p, holds_for_all_keys=True) for p in self.predicates if p.pattern.name in self.graph.views
        ]

    def matters(self, fact: Struct, guard: Guard) -> bool:
        return not self.relevant.isdisjoint(symbols([guard, *[leaf.value for leaf in unknowns_in(fact)]]))

    def _note(self, term: Struct, with_optional: bool) -> None:
        leaves: list[Term] = []
        pattern = _generalized(_with_blanks(term, with_optional, count(1)), leaves)
        assert isinstance(pattern, Struct)
        columns = {var: Column(_kind_of(leaf)) for var, leaf in zip(_columns_of(pattern), leaves, strict=True)}
        predicate = self._predicates.setdefault(pattern, Predicate(pattern, columns))
        for column, leaf in zip(predicate.columns.values(), leaves, strict=True):
            if isinstance(leaf, Unknown) or column.kind.is_numeric:
                self.sorts.place(column, leaf.value if isinstance(leaf, Unknown) else units_of(leaf, column.kind))
            names = leaf.type.members if isinstance(leaf, Unknown) else None if column.kind.is_numeric else (leaf,)
            column.constants |= dict.fromkeys(names or ())
            column.is_open |= names is None

    def _with_constants(self, predicate: Predicate) -> Predicate:
        """A place that always holds the same name, as a message's sender may, is no column."""
        fixed = {v: next(iter(c.constants)) for v, c in predicate.columns.items() if len(c.constants) == 1 > c.is_open}
        pattern = t.rename(predicate.pattern, lambda var: fixed.get(var, var))
        assert isinstance(pattern, Struct)
        return Predicate(pattern, {var: column for var, column in predicate.columns.items() if var not in fixed})

    def variable(self, column: Column, index: int) -> Operand:
        """The quantified variable of that number among those of the column's sort. No head has one of its name."""
        sort = self.sorts.of(column)
        if (key := (sort, column.kind, index)) not in self._variables:
            taken = {var.name for env in self.bindings.values() for var in env}
            taken |= {variable.text for variable in self._variables.values()}
            name = next(name for n in count(1) if (name := f"{self.sorts.name(sort)}{n}") not in taken)
            self._variables[key] = Operand(name, term := self.unknown(column), sort, symbols([term.value])[0])
        return self._variables[key]

    def unknown(self, column: Column) -> Unknown:
        return Unknown(Sum.of(self.graph.values.symbol_of(column.kind)), column.kind)

    def interned(self, guard: Guard) -> Guard:
        """One object for formulas that differ only in their bound variables, so that heads can share candidates."""
        if isinstance(guard, bool) or guard.op == "not":
            return guard if isinstance(guard, bool) else negate(self.interned(negate(guard)))
        return self._guards.setdefault(to_smtlib(guard).body, guard)

    def place(self, head: Location) -> Span:
        machine = self.graph.machine
        places = [place for goal in head.state.point.threads for place, _ in machine.code.frames(goal)]
        return places[0].span if places else machine.query.span

    def _bindings(self, head: Location) -> Iterator[tuple[Var, Term]]:
        """The variables of the program and the plan that have a value at a head. Of two with one name, the outer."""
        machine, (point, cursor) = self.graph.machine, head.state
        if cursor and self.registers:
            names = [Var(f"{register.name}_in_plan") for register in self.registers[cursor.node]]
            yield from zip(names, map(t.plain, cursor.values), strict=True)
        seen = Counter[str]()
        for goal in point.threads:
            for place, frame in reversed(machine.code.frames(goal)):
                named = list(zip(machine.code.names(place), map(t.plain, frame.args), strict=False))
                if isinstance(place.program, For) and place.index and _is_range(left := t.plain(frame.args[-2])):
                    named += zip((place.program.variable.name, "Last"), left.args, strict=True)  # type: ignore[union-attr]
                for name, value in named:
                    if t.is_ground(value):
                        seen[name] += 1
                        yield Var(name + "_" * (seen[name] - 1)), value


def _is_range(term: Term) -> bool:
    return isinstance(term, Struct) and term.name == t.RANGE


def _with_blanks(term: Term, with_optional: bool, numbers: Iterator[int]) -> Term:
    """Puts `_` for what no column can hold: a list, a map, further fields, and perhaps a value that may be `null`."""
    if records.is_maybe(term) and with_optional:
        return _with_blanks(term.args[1], with_optional, numbers)
    if records.is_maybe(term) or (isinstance(term, Unknown) and isinstance(term.type, types.ListOf | types.MapOf)):
        return Var("_", next(numbers))
    if t.is_record(term) and records.tail_of(term) is not None:
        fields = {name: _with_blanks(value, with_optional, numbers) for name, value in records.fields_of(term).items()}
        kept = {name: value for name, value in fields.items() if not isinstance(value, Var)}
        return records.record(kept, Struct(t.REST, (Var("_", next(numbers)),)))
    if isinstance(term, Struct) and term.flags & t.SYMBOLIC:
        return Struct(term.name, tuple([_with_blanks(arg, with_optional, numbers) for arg in term.args]))
    return term


def _generalized(term: Term, leaves: list[Term], is_fluent: bool = True) -> Term:
    """Puts a new variable for each value and each name among the arguments, and lists what stood there."""
    if isinstance(term, Var) or (
        isinstance(term, Struct) and (term.name in _OF_INPUT or (is_fluent and not term.args))
    ):
        return term
    if isinstance(term, Struct) and term.args:
        wraps = is_fluent and (term.name in (t.DENIAL, LEARNS, *t.MODALS) or term.key == DONE)
        last = len(term.args) - 1
        return Struct(term.name, tuple([_generalized(a, leaves, wraps and i == last) for i, a in enumerate(term.args)]))
    leaves.append(term)
    return Var(f"{_kind_of(term)} ", len(leaves))


def _columns_of(pattern: Term) -> list[Var]:
    return [var for var in t.variables(pattern) if var.name != "_"]


def _kind_of(value: Term) -> Type:
    """A numeric type that holds it, or else CONSTANT."""
    if isinstance(value, Unknown):
        return value.type if value.type.is_numeric else types.CONSTANT
    return types.scale_for(value) if quantity(value) else types.CONSTANT


class HeadVocabulary:
    """`locals` are the inputs and the program's variables that have unknown values at the head."""

    def __init__(self, shared: Vocabulary, head: Location) -> None:
        self.shared, self.head, self.machine = shared, head, shared.graph.machine
        self._evaluator = self.machine.evaluator(head.state.point)
        self._atoms: dict[tuple[Predicate, tuple[Operand | None, ...]], Literal | None] = {}
        named = [(var.name, value) for var, value in shared.bindings[head].items()]
        named += [(f"${name}", value) for name, value in shared.graph.values.inputs.items()]
        totals = [fact_as_term(shared.graph, fact) for fact, _ in head.state.point.store if fact.name == TOTAL]
        named += [(_total_text(shared.graph, total), total.args[0]) for total in totals if total and not total.args[1:]]
        found: dict[Term, Operand] = {}
        for name, value in named:
            for leaf in unknowns_in(value):
                if not shared.relevant.isdisjoint(inside := symbols([leaf.value])):
                    text = name if leaf is value else f"{inside[0].hint or 'X'}_in_{name}"
                    found.setdefault(leaf, Operand(text, leaf, shared.sorts.of(inside[0])))
        self.locals = list(found.values())

    def read(self, condition: Condition, env: Env, blanks: Sequence[Symbol] = ()) -> Guard | None:
        """That it holds for some values of the blanks. None if it cannot be evaluated here."""
        with suppress(Undecided, DylogError, EvaluationError), self.machine.context.faults.collecting([]):
            return self.shared.interned(exists(blanks, self._evaluator.holds(condition, env)))
        return None

    def atom(self, predicate: Predicate, operands: Sequence[Operand | None]) -> Literal | None:
        """None for an operand is `_`."""
        key = predicate, tuple(operands)
        if key not in self._atoms:
            self._atoms[key] = self._atom(predicate, operands)
        return self._atoms[key]

    def _atom(self, predicate: Predicate, operands: Sequence[Operand | None]) -> Literal | None:
        pattern, span = predicate.pattern, self.machine.query.span
        given = dict(zip(predicate.columns, operands, strict=True))
        blanks = {var: self.shared.unknown(predicate.columns[var]) for var, operand in given.items() if not operand}
        env: Env = {**blanks, **{var: operand.term for var, operand in given.items() if operand}}
        view = self.shared.graph.views.get(pattern.name)
        condition: Condition = (
            Flow("learns", pattern.args[0], pattern.args[1], span)
            if pattern.key == (LEARNS, 2)
            else Holds(pattern, span)
        )
        if view:
            if blanks and (predicate.holds_for_all_keys or len(blanks) > (pattern.args[-1] in blanks)):
                return None
            env |= dict(zip(view.keys, pattern.args, strict=False))
            tests = [
                Compare("=", view.aggregate.result, pattern.args[-1], span),
                Compare("!=", view.aggregate.result, 0, span),
            ]
            condition = Aggregating(
                (view.aggregate,), And(tuple(tests[: 2 - predicate.holds_for_all_keys]), span), span
            )
        guard = self.read(condition, env, symbols([blank.value for blank in blanks.values()]))
        if guard is None:
            return None
        text = written(self.shared.graph, t.rename(pattern, lambda var: Var(o.text if (o := given.get(var)) else "_")))
        variables = tuple([operand.variable for operand in operands if operand and operand.variable])
        opposite = f"not {text}"
        if view:
            total, _, value = text.rpartition(" = ")
            text, opposite = (f"{total} != 0", f"{total} = 0") if blanks else (text, f"{total} != {value}")
            if not blanks and not predicate.holds_for_all_keys:
                text, opposite = f"{text}, {value} != 0", f"({opposite} or {value} = 0)"
        return None if isinstance(guard, bool) else Literal(guard, text, opposite, variables, bool(blanks))


def _total_text(graph: Graph, total: Struct) -> str:
    return graph.views[total.name].text(total.args[:-1], lambda term: written(graph, term))


def written(graph: Graph, term: Term) -> str:
    """As the spec would have it."""

    def with_self(part: Term) -> Term:
        if part is graph.machine.theory.agent:
            return Struct("self")
        return Struct(part.name, tuple(map(with_self, part.args))) if isinstance(part, Struct) else part

    if isinstance(term, Struct) and term.name in graph.views:
        return f"{_total_text(graph, term)} = {show(term.args[-1])}"
    return show(with_self(term))
