"""`hides` in a system, as possibilistic noninterference, by self-composition and trace inclusion.

The system is searched once more, with the secret unknown and each observed move visible. The solver then picks two
values of the secret and one of every other unknown, and the two automata of `traces` are compared. If they agree, all
values with the same record are ruled out, until none is left. That proves `hides`.

A value that a role senses or gets from outside, and that is too large to list, is the same on both sides too. So a
difference is a leak only if no other such values show the same word. It is reported with two runs that were replayed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from planner.model.ast.theory import Property
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Substitution, Symbol, Value, all_of, as_value, negate, same, symbols
from planner.model.logic.functions import calls_in
from planner.model.logic.terms import Struct, Term, show
from planner.model.results import RULED_OUT, Finding, Run, SequenceChart, WitnessPair
from planner.model.semantics.context import gained_terms
from planner.search.state_graph import StateGraph
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.symbolic.checking.block_encoding import is_value
from planner.symbolic.solver.budget import Budget
from planner.verifier.composition.hiding.traces import END, Concolic, Traces, is_observed
from planner.verifier.composition.monitor import fluent_of
from planner.verifier.composition.product.data_flow import DataFlow
from planner.verifier.composition.product.dependencies import RestartSearch
from planner.verifier.composition.product.flow_conditions import asks_who_learns
from planner.verifier.composition.product.transitions import Mode, Move
from planner.verifier.composition.search.stubborn_sets import Node, StubbornSetSearch
from planner.verifier.composition.search.subsumption import input_symbols
from planner.verifier.composition.symbolic_product import Findings, SymbolicProduct
from planner.verifier.noninterference import first_beliefs
from planner.verifier.noninterference.witness_pair import with_values
from planner.verifier.trace_notes import paired

_SAME = Substitution({})
_SMALL_TYPES = "give each value that is sensed, or that comes from an agent with no role, a type of at most 12 values"


def check(roles: Sequence[Problem], mode: Mode, who: int, hides: Property, learns: Property, budget: Budget) -> Finding:
    """`learns` is the part that single runs decide. It holds of the system as it is written."""
    assert mode.system and hides.hidden is not None
    worlds, name = first_beliefs.vary(roles[who], [hides]), show(hides.hidden)
    secret = _secret_inputs(worlds.problem, hides)
    excepted = Property("goal", hides.text, hides.span, hides.condition) if hides.condition else None
    own = filter(None, [learns if worlds.statements else None, excepted])
    roles = [_asking(worlds.problem, *own) if n == who else _asking(role) for n, role in enumerate(roles)]
    if excepted and asks_who_learns(roles[who].theory, excepted) and (testers := DataFlow(roles, mode.system).testers):
        tester = show(roles[min(testers)].theory.agent)
        raise Undecided(f"the steps of {tester} depend on where values come from, so `except` cannot ask about that")
    mode, findings = mode._replace(system=replace(mode.system, properties=())), Findings(enumerates_values=True)
    while True:
        try:
            product = SymbolicProduct(roles, findings, budget, mode)
            found = _Comparison(product, who, hides, secret, excepted).leak()
            break
        except RestartSearch as restart:
            mode = mode.after(restart)
        except DylogError as error:
            raise Undecided(f"with another value of `{name}`, {error.diagnostics[0].message}") from None
    if found:
        one, other = [_as_written(run, worlds) for run in (found.one, found.other)]
        one, pair = paired(one, WitnessPair(other, found.one_index, found.other_index))
        return Finding(one, contrast=pair)
    if not findings.is_open(learns) or learns in findings.doubts:
        raise Undecided(f"with another value of `{name}`, an observer may learn it; make it an input")
    if worlds.statements and t.variables(hides.hidden):
        raise Undecided(f"a system does not compare `{name}` with terms of every kind; make its value an input")
    return RULED_OUT


def _secret_inputs(role: Problem, hides: Property) -> list[first_beliefs.Path]:
    assert hides.hidden is not None and role.theory.system
    inputs, fluent = first_beliefs.inputs_of(role, hides), first_beliefs.hidden_fluent(role, hides)
    gained = map(fluent_of, gained_terms(role.theory))
    may_change = fluent and any(not isinstance(each, Struct) or each.key == fluent.key for each in gained)
    if not inputs.secret or inputs.settling or may_change:
        raise Undecided(
            f"a system proves `hides` of an input, or of a first belief that no step changes; "
            f"hide the input that `{show(hides.hidden)}` comes from"
        )
    if any(map(t.flags_of, hides.observers)):
        raise Undecided("in a system the observers of `hides` must be written as names")
    is_common = any(path[0] in role.theory.system.common_inputs for path in inputs.secret)
    if is_common and not set(hides.observers).isdisjoint(role.theory.system.roles):
        raise Undecided("every role has an input that is declared before the first `agent`; declare it in one role")
    shared = [each for each in role.theory.initially if role.theory.system.is_common(each.span)]
    believed = [fluent_of(belief) for each in shared for belief in each.beliefs]
    if fluent and any(not isinstance(each, Struct) or each.key == fluent.key for each in believed):
        raise Undecided("every role has a belief that stands before the first `agent`; give it to one role")
    return inputs.secret


def _asking(role: Problem, *properties: Property) -> Problem:
    return replace(role, query=replace(role.query, properties=(role.query.properties[0], *properties)))


def _as_written(run: SequenceChart, worlds: first_beliefs.Worlds) -> Run:
    suffix, theory = f" of {worlds.problem.theory.agent}", worlds.problem.theory
    own = {name: run.inputs.get(name + suffix, run.inputs.get(name, t.NIL)) for name in theory.inputs}
    inputs = {name: value for name, value in run.inputs.items() if name.removesuffix(suffix) not in worlds.stand_ins}
    return replace(run, inputs=inputs, supposing=worlds.as_written(Run((), own)).supposing)


class _Leak(NamedTuple):
    one: SequenceChart
    one_index: int
    other: SequenceChart
    other_index: int


_Sets = tuple[frozenset[Node], frozenset[Node]]


class _Comparison:
    def __init__(
        self,
        product: SymbolicProduct,
        who: int,
        hides: Property,
        secret: list[first_beliefs.Path],
        excepted: Property | None,
    ) -> None:
        self._product, self._observers, self._excepted = product, hides.observers, excepted
        self._search = StubbornSetSearch(
            product, lambda m: is_observed(product.network, hides.observers, m) is not False
        )
        if not self._search.run(until=lambda: self._search.has_long_queue) or product.values.partial:
            raise Undecided(product.values.partial or "a channel grows too long to compare runs; give it a bound")
        if doubt := product.findings.doubts.get(None):
            raise Undecided(doubt)
        self._inputs = input_symbols(product)
        self._hidden = first_beliefs.symbols_in(product.inputs[who], secret)
        self._picks = any(edge.picks for _, edge, _ in self._search.graph.all_edges())
        self._unify = product.network.machines[who].context.unify

    def _truth(self, node: Node) -> Guard:
        return not self._excepted or negate(self._product.monitor.settles(node.state, self._excepted))

    def _values(self) -> list[Value]:
        """All that the automata read."""
        product, graph = self._product, self._search.graph
        moves = dict.fromkeys([edge.move for _, edge, _ in graph.all_edges()])
        terms = [term for move in moves if move.event for term in (move.event.term, move.event.outcome or 0)]
        return [
            *[guard for move in moves for guard in (move.guard, move.domain)],
            *[leaf.value for term in terms for leaf in unknowns_in(t.plain(term))],
            *[hole for node in graph.parents for hole in node.region.holes],
            *map(as_value, self._inputs),
            *product.definitions.values(),
        ]

    def _check_symbols(self) -> None:
        """One model can stand for a run only if no path renames a symbol that was picked, or picks one twice."""
        for node, edge, to in self._search.graph.all_edges() if self._picks else ():
            least = [count + (edge.picks and who == edge.move.party) for who, count in enumerate(node.picked)]
            if edge.holes != to.region.holes or any(a > b for a, b in zip(least, to.picked, strict=True)):
                raise Undecided(f"the runs have too many values to compare; {_SMALL_TYPES}")

    def leak(self) -> _Leak | None:
        self._check_symbols()
        product, truths = self._product, list(dict.fromkeys(map(self._truth, self._search.graph.parents)))
        if self._excepted and (error := product.monitor.errors.get(self._excepted)):
            raise Undecided(f"in the condition after `except`, it may be that {error.message}")
        values = [*self._values(), *truths]
        copied = dict.fromkeys([*self._hidden, *product.definitions])
        other = Substitution({symbol: as_value(product.values.symbol(symbol.kind)) for symbol in copied})
        given = [product.domain, *map(other.guard, [product.domain, *product.definitions.values()])]
        is_fixed = len(truths) == 1 and set(symbols(truths)) <= set(self._inputs)
        given += [same(truths[0], other.guard(truths[0]))] * is_fixed
        for model in self._models(given, symbols([*values, *map(other.value, values)])):
            sides = [Traces(self._search, self._observers, model, renamed) for renamed in (_SAME, other)]
            for ours, theirs in self._compared(sides, by_answer=not (is_fixed or self._picks)):
                if word := self._difference(sides, ours, theirs):
                    self._confirm(word, model, other, values, is_fixed)
                    one, index = self._witness(sides[0], model, word[:-1], word[-1], ours)
                    return _Leak(one, index, *self._witness(sides[1], model, word[:-1], None, theirs))
        return None

    def _models(self, given: list[Guard], wanted: list[Symbol]) -> Iterator[Concolic]:
        """One for each record. The caller is done with each before it asks for the next."""
        product, given = self._product, list(given)
        while model := product.solver.check(*given):
            values = Concolic(model.values(wanted), lambda one, other: self._unify(one, other, {}))
            yield values
            given.append(negate(all_of(values.record)))
            product.budget.count("cases compared")

    def _compared(self, sides: list[Traces], by_answer: bool) -> list[tuple[set[Node], set[Node]]]:
        """The states of either side whose runs are compared: with `except`, those that can end with one answer."""
        if not by_answer:
            return [(everything := set(self._search.graph.parents), everything)]
        ours, theirs = [side.answers(self._truth) for side in sides]
        return [(ours[answer], theirs[answer]) for answer in (True, False)]

    def _difference(self, sides: list[Traces], ours: set[Node], theirs: set[Node]) -> list[Term] | None:
        """A shortest word that the first side shows, and whose last letter the second cannot."""
        order = {node: number for number, node in enumerate(self._search.graph.parents)}.__getitem__

        def successors(sets: _Sets) -> Iterator[tuple[Term, _Sets]]:
            self._product.budget.check()
            first, second = [side.following(sorted(nodes, key=order)) for side, nodes in zip(sides, sets, strict=True)]
            for letter, nodes in first.items() if not theirs.isdisjoint(sets[1]) else ():
                if not ours.isdisjoint(nodes) and not (letter is END and END in second):
                    yield letter, (frozenset(nodes), frozenset(second.get(letter, ())))

        graph = StateGraph((frozenset(sides[0].initial), frozenset(sides[1].initial)), successors)
        last = graph.search(until=lambda sets: not sets[1])
        return graph.path_to(last) if last else None

    def _confirm(
        self, word: list[Term], found: Concolic, other: Substitution, values: list[Value], is_fixed: bool
    ) -> None:
        """Raises `Undecided` unless the second value of the secret surely has no run that shows the word."""
        if calls_in(values):
            raise Undecided(
                "the observers may be able to tell two lists, maps or joined texts apart; use simple values"
            )
        if not self._picks:
            return
        if not is_fixed:
            raise Undecided(f"the condition after `except` cannot be taken into account; {_SMALL_TYPES}")
        word = [with_values(letter, found.model) for letter in word]
        inputs = [is_value(symbol, found.model.value(other.value(as_value(symbol)))) for symbol in self._inputs]
        for model in self._models(inputs, symbols(values)):
            if Traces(self._search, self._observers, model, _SAME).shows(word):
                raise Undecided(f"other values may cover for the secret; {_SMALL_TYPES}")

    def _witness(
        self, side: Traces, values: Concolic, alike: list[Term], last: Term | None, among: set[Node]
    ) -> tuple[SequenceChart, int]:
        """A run that shows the letters and then the `last`, or else any that can come, with the place of that one."""

        def next_moves(node: Node) -> list[list[Move]]:
            edges = [(letter, move) for letter, move, to in side.edges(node) if letter is not None and to in among]
            ends = last in (END, None) and node in among and side.ends(node)
            return [[move] for letter, move in edges if last in (letter, None)] + [[]] * ends

        found = side.run(alike, lambda node: bool(next_moves(node))) or side.run(alike, among.__contains__)
        assert found
        moves, node = found
        more = next(iter(next_moves(node)), [])
        product, history = self._product, [(move, True) for move in (*moves, *more)]
        fixed = [is_value(s, values.model.value(side.renamed.value(as_value(s)))) for s in symbols(self._values())]
        trace = product.ground_trace(list(history), *fixed)
        replayer = product.replayer(trace)
        for run in replayer.runs(trace.moves):
            before = replayer.chart(run._replace(past=run.past[: len(moves)]), [])
            return replace(replayer.chart(run, []), ended=not more and side.ends(node)), len(before.events)
        raise Undecided("the observers seem able to tell two values apart, but no real runs were found to show it")
