"""The interpreter of a plan, over guards, so that it serves for symbolic values as well as for ground ones.

It moves a cursor through the plan, and never steps the protocol: that is for the `Machine`. A cursor holds only the
live registers, found by backward liveness analysis, so runs that differ in dead registers alone have equal cursors.
Registers keep the origins of their values, so that an act derives from all that the plan has made it of.
"""

from __future__ import annotations

from typing import NamedTuple

from planner.model.ast.theory import And, Compare, Condition, Not, Or, terms_in
from planner.model.diagnostics import Diagnostic, DylogError, Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, any_of, both, negate, unless
from planner.model.logic.terms import GIVEN, Struct, Term, Var
from planner.model.plans import graph as plans
from planner.model.plans.preference import Preference
from planner.model.semantics import provenance
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.information_flow import carried
from planner.model.semantics.solutions import Env
from planner.model.semantics.unification import EvaluationError
from planner.model.step import events
from planner.model.step.events import Event, Options
from planner.model.step.machine import Machine


class Cursor(NamedTuple):
    """A node of the plan, and the values of the registers that can still be read from there."""

    node: int
    values: tuple[Term, ...] = ()


class PlanInterpreter:
    """Each method gives its results as cases whose guards exclude each other. See `ground` for ground values."""

    def __init__(self, machine: Machine, plan: plans.PlanGraph) -> None:
        self.machine, self.plan = machine, plan
        self.live, self._preference = live_registers(plan), Preference(machine.context)
        if self.live[0]:
            raise DylogError(f"the plan can read {self.live[0][0].name} before it has a value")

    def registers(self, cursor: Cursor) -> Env:
        return dict(zip(self.live[cursor.node], cursor.values, strict=True))

    def cursor_at(self, node: int, registers: Env) -> Cursor:
        return Cursor(node, tuple([registers[var] for var in self.live[node]]))

    def resolve(self, term: Term, registers: Env) -> Term:
        try:
            return self.machine.context.resolve(term, registers, keep_types=True)
        except EvaluationError as error:
            raise DylogError(Diagnostic(f"in the plan, {error}")) from None

    def decide(self, evaluator: ConditionEvaluator, cursor: Cursor) -> list[tuple[Guard, Cursor]]:
        """Passes a `branch` or a `let`. Where no case holds, the plan has a gap."""
        node, registers = self.plan.nodes[cursor.node], self.registers(cursor)
        if isinstance(node, plans.Let):
            written = registers | {var: self.resolve(term, registers) for var, term in node.values}
            for var, test in node.tests:
                written[var] = self.machine.context.truth_value(evaluator.holds(test, registers))
            return [(True, self.cursor_at(node.next, written))]
        assert isinstance(node, plans.Branch)
        ways = [way for case in node.cases for way in self._ways(evaluator, case, registers)]
        return [(g, cursor) for g, (_, cursor) in zip(first_match([g for g, _ in ways]), ways, strict=True) if g]

    def _ways(self, evaluator: ConditionEvaluator, case: plans.Case, registers: Env) -> list[tuple[Guard, Cursor]]:
        given, read = _without(registers, case.binds), [var for var in case.binds if var in self.live[case.next]]
        if not read:
            return [(evaluator.holds(case.guard, given), self.cursor_at(case.next, registers))]
        found: list[tuple[Guard, Term]] = []
        for guard, env in evaluator.choices(case.guard, given, lambda: t.make_list(read)):
            bound = {var: self.resolve(var, env) for var in read}
            if unbound := [var for var, value in bound.items() if t.flags_of(value) & (t.OPEN | t.GENERIC)]:
                raise Undecided(f"a guard of the plan gives {unbound[0].name} no value")
            found.append((guard, t.make_list(bound.values())))
        return [
            (guard, self.cursor_at(case.next, registers | dict(zip(read, t.split_list(values)[0], strict=True))))
            for guard, values in (self._preference.least_first(found) if _looks_up(case.guard, set(given)) else found)
        ]

    def acts(self, at: Options, cursor: Cursor) -> list[tuple[Guard, events.Act]]:
        """The protocol's act that an `act` or `sense` node stands for. With none, the protocol does not offer it."""
        node, registers = self.plan.nodes[cursor.node], self.registers(cursor)
        assert isinstance(node, plans.Act | plans.Sense)
        term = self.resolve(node.event, _without(registers, outputs(node)))
        assert isinstance(term, Struct)
        candidates = [
            (both(guard, self._carries_only(act.term, node.carries)), act)
            for guard, act in self.machine.offering(at, term)
            if (act.kind == "sense") == isinstance(node, plans.Sense) and _same_outputs(term, act.term)
        ]
        candidates = [(guard, act) for guard, act in candidates if guard is not False]
        chosen = zip(first_match([guard for guard, _ in candidates]), candidates, strict=True)
        return [(guard, _with_origins_of(act, candidates, term)) for guard, (_, act) in chosen if guard is not False]

    def _carries_only(self, term: Struct, allowed: tuple[str, ...] | None) -> Guard:
        if allowed is None:
            return True
        return negate(any_of([g for name, g in carried_names(self.machine, term) if name not in allowed]))

    def after(self, cursor: Cursor, event: Event) -> list[tuple[Guard, Cursor]]:
        """Where the plan goes after an event that has been stepped. With no case, the plan did not expect it."""
        node, registers = self.plan.nodes[cursor.node], self.registers(cursor)
        if isinstance(node, plans.Act):
            return [(True, self.cursor_at(node.next, registers))]
        assert isinstance(node, plans.Wait | plans.Sense)
        happened = event.term if event.outcome is None else event.outcome
        envs = [_without(registers, arm.binds) for arm in node.arms]
        unify = self.machine.context.unify
        guards = [unify(self.resolve(arm.pattern, e), happened, e) for arm, e in zip(node.arms, envs, strict=True)]
        return [
            (guard, self.cursor_at(arm.next, registers | env))
            for guard, arm, env in zip(first_match(guards), node.arms, envs, strict=True)
            if guard is not False
        ]


def _looks_up(condition: Condition | None, bound: set[Var]) -> bool:
    """Whether it can bind a variable in any other way than by `=` and `in`, whose solutions come as written."""
    if isinstance(condition, And | Or):
        return any(
            _looks_up(part, bound if isinstance(condition, And) else set(bound)) for part in condition.conditions
        )
    named = {var for var in t.variables(*terms_in(condition)) if var.name != "_"} if condition else set()
    if isinstance(condition, Compare) and condition.operator in ("=", "in"):
        left, right = [{*t.variables(side)} & named for side in (condition.left, condition.right)]
        bound |= named if left <= bound or right <= bound else set()
    return not isinstance(condition, Compare | Not) and not named <= bound


def first_match(guards: list[Guard]) -> list[Guard]:
    """Each guard, where none before it holds."""
    found: list[Guard] = []
    earlier: Guard = False
    for guard in guards:
        found.append(unless(guard, earlier))
        earlier = any_of([earlier, guard])
    return found


def carried_names(machine: Machine, term: Struct) -> list[tuple[str, Guard]]:
    """The origins of an act that have a name which is the same in every run."""
    found = []
    for origin, guard in carried(machine.context, term):
        subject = origin.args[0]
        if origin.name == GIVEN:
            found.append((f"${subject}", guard))
        elif (
            origin.name == provenance.FLUENT and isinstance(subject, Struct) and subject.key in machine.context.sources
        ):
            found.append((subject.name, guard))
        elif origin.name == provenance.SENDER and isinstance(subject, Struct) and not subject.args:
            found.append((f"from {subject.name}", guard))
    return found


def _with_origins_of(act: events.Act, candidates: list[tuple[Guard, events.Act]], written: Term) -> events.Act:
    """The act derives from all that any offer that fits does, and from all that the plan has `written` in it."""
    term: Term = act.term
    for guard, other in candidates:
        if other.term is not act.term:
            term = _merge(term, other.term, guard)
    term = _derived_from(term, written)
    assert isinstance(term, Struct)
    return act._replace(term=term)


def _merge(term: Term, other: Term, guard: Guard) -> Term:
    if not t.flags_of(other) & t.TRACED:
        return term
    a, b = t.peel(term), t.peel(other)
    if isinstance(a, Struct) and isinstance(b, Struct) and a.key == b.key:
        term = provenance.inherit(
            Struct(a.name, tuple([_merge(x, y, guard) for x, y in zip(a.args, b.args, strict=True)])), term
        )
    else:  # a list of unknown length may equal one that is written out
        term = provenance.trace(term, via=provenance.only_if(guard, provenance.origins_of(b)))
    if isinstance(other, t.Traced):
        term = provenance.trace(term, provenance.only_if(guard, other.own), provenance.only_if(guard, other.via))
    return term


def _derived_from(term: Term, written: Term, known: t.Origins = ()) -> Term:
    """A plan may pick one of the protocol's constants by writing an input or a received value in its place.

    Each part counts by itself, since a receiver may pass on only that part. It has the `known` origins of its whole.
    """
    if term is written or not t.flags_of(written) & t.TRACED:
        return term
    bare, source = t.peel(term), t.peel(written)
    known = provenance.union([*known, *_at_root(term)])
    if isinstance(bare, Struct) and isinstance(source, Struct) and bare.key == source.key and bare.name != t.MAYBE:
        args = tuple([_derived_from(a, b, known) for a, b in zip(bare.args, source.args, strict=True)])
        term, wanted = provenance.inherit(Struct(bare.name, args), term), _at_root(written)
    else:
        known, wanted = provenance.union([*known, *provenance.origins_of(term)]), provenance.origins_of(written)
    more = [(origin, g) for origin, g in wanted if dict(known).get(origin) not in (True, g)]
    return provenance.trace(term, via=tuple(more)) if t.is_ground(term) else term


def _at_root(term: Term) -> t.Origins:
    return provenance.origins_of(provenance.inherit(t.NIL, term))


def _same_outputs(term: Term, offered: Term) -> bool:
    """A plan may not fill in what the protocol leaves to the sensor, nor leave open what the protocol fixes."""
    a, b = t.peel(term), t.peel(offered)
    if isinstance(a, Struct) and isinstance(b, Struct) and (a.flags | b.flags) & t.OPEN:
        return a.key == b.key and all(map(_same_outputs, a.args, b.args))
    return t.is_ground(a) == t.is_ground(b)


def _without(registers: Env, names: tuple[Var, ...]) -> Env:
    return {var: value for var, value in registers.items() if var not in names}


def outputs(node: plans.Act | plans.Sense) -> tuple[Var, ...]:
    return tuple([var for arm in node.arms for var in arm.binds]) if isinstance(node, plans.Sense) else ()


def _uses_and_definitions(node: plans.Node) -> tuple[list[Term], list[tuple[int, tuple[Var, ...]]]]:
    """What a node reads, and for each successor the registers that it writes on the way."""
    match node:
        case plans.Act():
            return [node.event], [(node.next, ())]
        case plans.Sense() | plans.Wait():
            reads: list[Term] = [v for arm in node.arms for v in t.variables(arm.pattern) if v not in arm.binds]
            if isinstance(node, plans.Sense):
                reads += [var for var in t.variables(node.event) if var not in outputs(node)]
            return reads, [(arm.next, tuple(set(arm.binds) & set(t.variables(arm.pattern)))) for arm in node.arms]
        case plans.Branch():
            reads = [v for case in node.cases for v in t.variables(*terms_in(case.guard)) if v not in case.binds]
            return reads, [(case.next, case.binds) for case in node.cases]
        case plans.Let():
            reads = [term for _, term in node.values] + [term for _, test in node.tests for term in terms_in(test)]
            return reads, [(node.next, tuple([var for var, _ in (*node.values, *node.tests)]))]
    return [], []


def variables_of(plan: plans.PlanGraph) -> list[Var]:
    flows = map(_uses_and_definitions, plan.nodes)
    return t.variables(*[term for reads, edges in flows for term in (*reads, *[v for _, vs in edges for v in vs])])


def live_registers(plan: plans.PlanGraph) -> list[tuple[Var, ...]]:
    flows = [_uses_and_definitions(node) for node in plan.nodes]
    written = {var for _, edges in flows for _, names in edges for var in names}
    live = [
        {
            var
            for var in t.variables(*reads)
            if var in written or (var.name != "_" and not isinstance(node, plans.Branch))
        }
        for node, (reads, _) in zip(plan.nodes, flows, strict=True)
    ]
    changed = True
    while changed:
        changed = False
        for i in reversed(range(len(live))):
            for target, names in flows[i][1]:
                if more := live[target].difference(names, live[i]):
                    live[i] |= more
                    changed = True
    return [tuple(sorted(names, key=lambda var: (var.name, var.index))) for names in live]


def binds_by_guard(plan: plans.PlanGraph) -> bool:
    """Whether it reads a value that a guard has looked up."""
    live = live_registers(plan)
    cases = [case for node in plan.nodes if isinstance(node, plans.Branch) for case in node.cases]
    return any(var in live[case.next] for case in cases for var in case.binds)
