"""Writes a strategy graph as a plan's nodes, with a register for each symbol that a later step reads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from planner.language.patterns import subsumes
from planner.model.ast.theory import terms_in
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import Sum, Symbol, symbols
from planner.model.logic.terms import Struct, Term, Unknown, Var
from planner.model.logic.types import is_untyped
from planner.model.plans import graph as plans
from planner.model.plans.interpreter import carried_names, live_registers
from planner.prover.extraction.field_paths import symbol_of
from planner.prover.extraction.minimize import allocate_registers, minimize
from planner.prover.extraction.register_names import RegisterNames
from planner.prover.extraction.strategy import Fork, StrategyGraph, StrategyMove
from planner.prover.extraction.to_syntax import SyntaxWriter
from planner.symbolic.cfa.graph import Edge
from planner.symbolic.cfa.state_layout import may_overlap

NodeSource = StrategyMove | Fork | tuple[Edge, StrategyMove | Fork]
"""What gets a node. An edge's is a `let`, which is dropped if it has nothing to write."""


def extract_plan(strategy: StrategyGraph) -> plans.PlanGraph | None:
    """Written twice: with a register for each symbol, to see which are in use together, and then with good names."""
    if not strategy.first.edges:
        return None
    used: dict[Var, Symbol] = {}

    def own(symbol: Symbol) -> Var:
        used[var := Var(f"R{symbol.newest}")] = symbol
        return var

    draft = _Writer(strategy, own).plan()
    havocs = {symbol for location in strategy.game.graph.locations for symbol in location.havocs}  # no node writes one
    tested = t.variables(*[term for condition in draft.conditions() for term in terms_in(condition)])
    if used and (live_registers(draft)[0] or not havocs.isdisjoint(map(used.get, tested))):
        raise Undecided("a plan would have to read what a loop piles up; test that in the program, or bound the loop")
    if not used:
        return draft
    words, read = RegisterNames(strategy.game.graph), {var for live in live_registers(draft) for var in live}
    received = {var for node in draft.nodes if isinstance(node, plans.Wait) for arm in node.arms for var in arm.binds}
    names = {var: Var("_", used[var].newest) for var in received - read if not used[var].hint[:1].isupper()}
    hints = {var: words.plain(symbol) for var, symbol in used.items() if var not in names}
    names |= allocate_registers(draft, hints, lambda var: words.others(used[var]))
    return _Writer(strategy, lambda symbol: names[own(symbol)]).plan()


class _Writer:
    def __init__(self, strategy: StrategyGraph, name: Callable[[Symbol], Var]) -> None:
        self.strategy, self.graph, self._name = strategy, strategy.game.graph, name
        self.syntax = SyntaxWriter(self.graph, self._register)
        self._needed: dict[Symbol, None] = {}
        self._numbers: dict[NodeSource, int] = {}
        self._sources: list[NodeSource] = []

    def _register(self, symbol: Symbol) -> Var:
        self._needed[symbol] = None
        return self._name(symbol)

    def _number(self, source: NodeSource) -> int:
        if source not in self._numbers:
            self._numbers[source] = len(self._sources)
            self._sources.append(source)
        return self._numbers[source]

    def plan(self) -> plans.PlanGraph:
        self._number(next(iter(self.strategy.first.edges.items())))
        nodes = [self._node(source) for source in self._sources]  # the list grows as nodes name their successors
        lets = {number: source[0] for source, number in self._numbers.items() if isinstance(source, tuple)}
        known = -1
        while known < len(self._needed):
            known = len(self._needed)
            for number, edge in lets.items():
                if any(symbol in self._needed for symbol in (*edge.assign, *edge.defined)):
                    nodes[number] = self._let(edge, plans.successors(nodes[number])[0])
        return minimize(plans.PlanGraph(tuple(nodes), self.strategy.linear))

    def _node(self, source: NodeSource) -> plans.Node:
        if isinstance(source, tuple):
            return plans.Let((), (), self._number(source[1]))
        if isinstance(source, Fork):
            guards = [None if test.guard is True else self.syntax.condition(*test) for test, _ in source.cases]
            steps = [self._number(step) for _, step in source.cases]
            return plans.Branch(tuple(map(plans.Case, guards, steps)))
        act = source.option.act
        if source.option.kind == "end" or not source.edges:  # a step that nothing can follow is never reached
            return plans.End()
        if source.option.kind == "silent":
            return plans.Let((), (), self._number(next(iter(source.edges.items()))))
        if act is None:
            return plans.Wait(self._arms(source))
        if act.kind == "sense":
            return self._sense(source, act.term)
        return plans.Act(self._event(act.term), self._number(next(iter(source.edges.items()))), self._carries(source))

    def _let(self, edge: Edge, following: int) -> plans.Let:
        if any(symbol in self._needed for symbol in edge.defined):
            raise Undecided("a plan would have to pick among facts that a loop piles up; bound the loop")
        values, tests = [], []
        for symbol, value in [pair for pair in edge.assign.items() if pair[0] in self._needed]:
            if isinstance(value, Sum):
                kind = types.scale(symbol.places, symbol.is_time) if symbol.kind == "int" else types.CONSTANT
                values.append((self._name(symbol), self.syntax.value(value, kind)))
            elif isinstance(value, bool | Symbol):
                values.append((self._name(symbol), self._flag(value)))
            else:
                tests.append((self._name(symbol), self.syntax.condition(value, {})))
        return plans.Let(tuple(values), tuple(tests), following)

    def _flag(self, value: bool | Symbol) -> Term:
        return self._register(value) if isinstance(value, Symbol) else t.TRUE if value else t.FALSE

    def _event(self, term: Term) -> Struct:
        event = self.syntax.term(term)
        assert isinstance(event, Struct)
        return event

    def _carries(self, step: StrategyMove) -> tuple[str, ...] | None:
        """Needed only where the protocol offers what may be the same value from elsewhere."""
        act, machine = step.option.act, self.graph.machine
        assert act is not None
        rivals = [o.act.term for o in step.location.options if o.act and o.act.term.flags & t.TRACED]
        own = {name for name, _ in carried_names(machine, act.term)}
        for rival in rivals:
            if may_overlap(rival, act.term) and not own.issuperset(name for name, _ in carried_names(machine, rival)):
                return tuple(sorted(own))
        return None

    def _sense(self, step: StrategyMove, term: Struct) -> plans.Sense:
        """What the outcome fills in goes by the name of the value that it takes, where there is one."""
        names: dict[Var, Var] = {}
        for var in t.variables(term):
            values = [edge.choice.bindings.get(var) for edge in step.edges if edge.choice]
            picked = symbols([value.value for value in values if isinstance(value, Unknown)])
            unused = [symbol for symbol in picked if self._name(symbol) not in names.values()]
            names[var] = self._name(unused[0]) if unused else Var(f"_{var.name.strip('_') or 'Out'}{len(names) or ''}")
        filled = tuple(names.values())
        arms = [replace(arm, binds=tuple(dict.fromkeys(arm.binds + filled))) for arm in self._arms(step)]
        return plans.Sense(self._event(t.rename(term, names.__getitem__)), tuple(arms), self._carries(step))

    def _arms(self, step: StrategyMove) -> tuple[plans.Arm, ...]:
        """A term that only stands for "something with a secret in it" has no arm: the general one takes it."""
        edges = [e for e in step.edges if e.choice and not self.graph.values.is_container(e.choice.value)]
        values = [edge.choice.value for edge in step.option.edges if edge.choice]
        arms: list[plans.Arm] = []
        for edge in edges:
            assert edge.choice is not None
            value = edge.choice.value
            typed = any(other is not value and may_overlap(value, other) for other in values)
            pattern = self._pattern(value, edge.picks if typed else ())
            if self.graph.machine.theory.has_json and any(
                subsumes(arm.pattern, pattern) and set(t.variables(arm.pattern)) <= set(arm.binds) for arm in arms
            ):
                continue  # the first arm that matches is taken
            binds = [self._name(pick) for pick in edge.picks if pick not in self.syntax.paths]
            binds = [var for var in binds if var.name != "_"]
            arms.append(plans.Arm(pattern, tuple(dict.fromkeys(binds)), self._number((edge, step.edges[edge]))))
        return tuple(arms)

    def _pattern(self, value: Term, typed: tuple[Symbol, ...]) -> Term:
        if isinstance(value, Struct) and value.flags & t.SYMBOLIC and not (t.is_record(value) and symbol_of(value)):
            return Struct(value.name, tuple([self._pattern(arg, typed) for arg in value.args]))
        term = self.syntax.term(value)
        picked = isinstance(value, Unknown) and isinstance(term, Var) and value.value.terms[0][0] in typed
        if isinstance(value, Unknown) and picked and not is_untyped(value):
            return types.Pick(term, value.type).term
        return term
