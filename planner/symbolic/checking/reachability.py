"""Reachability in the control-flow automaton, by bounded model checking (BMC) and constrained Horn clauses (CHC).

The code between two loop heads is one SSA formula, so a graph without loops needs no unrolling. With loops, BMC looks
for a short run, then Spacer for an invariant, which a fresh solver checks before it is believed.

`None` proves that the target is unreachable. A path may be spurious if the graph is not exact, so callers replay it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from planner.model.logic.formulas import (
    ZERO,
    Guard,
    Substitution,
    Sum,
    Symbol,
    Value,
    all_of,
    any_of,
    as_value,
    both,
    either,
    negate,
    symbols,
)
from planner.model.logic.functions import reassigned
from planner.model.logic.terms import Struct, Term
from planner.model.step.events import Event
from planner.symbolic.cfa.graph import Edge, Graph, Location
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.symbolic.checking import guard_invariants
from planner.symbolic.checking.block_encoding import BlockEncoding, Marks
from planner.symbolic.solver.budget import Budget
from planner.symbolic.solver.deadline import Deadline, OutOfTime
from planner.symbolic.solver.instantiation import LIST_SIZES, realistic
from planner.symbolic.solver.smt import Call, HornClause, Model, SmtText, conjoin, to_smtlib, without_axioms

_QUICK_ROUNDS = 4
_SHORTENINGS = 6
_MAX_NAMED = 60


class PathStep(NamedTuple):
    edge: Edge
    values: Substitution


class Path(NamedTuple):
    steps: list[PathStep]
    last: Location
    values: Substitution  # of the symbols at `last`
    is_realistic: bool = True  # if not, it may rest on a wrong value of an uninterpreted function

    @property
    def iterations(self) -> int:
        return sum(step.edge.target.is_head for step in self.steps)

    def ground(self, graph: Graph) -> tuple[dict[str, Term], list[Event]]:
        """The inputs and the events. Values that no guard reads are not in the model, so they are worked out here."""
        numbers: dict[Symbol, Value] = {}

        def now(*values: Value) -> Substitution:
            return reassigned(self.values, {s: numbers.get(s, s.kind != "bool" and ZERO) for s in symbols(values)})

        def ground(term: Term) -> Term:
            return graph.values.evaluate(term, now(*[leaf.value for leaf in unknowns_in(term)]))

        events, chosen = [], [s for location in graph.locations for s in location.havocs if s.kind == "int"]
        tests = _tests_in_numbers(graph)
        for edge, model in self.steps:
            numbers |= {symbol: model.sum(Sum.of(symbol)) for symbol in (*edge.picks, *edge.defined)}
            numbers |= {symbol: Sum.of(model.sum(Sum.of(symbol)).constant) for symbol in chosen}
            numbers |= {symbol: model.guard(symbol) is True for symbol in tests}
            if event := edge.event:
                term = ground(event.term)
                assert isinstance(term, Struct)
                events.append(
                    event._replace(term=term, outcome=None if event.outcome is None else ground(event.outcome))
                )
            numbers |= {s: now(value).sum(value) for s, value in edge.assign.items() if isinstance(value, Sum)}
        return {name: ground(value) for name, value in graph.values.inputs.items()}, events


def _tests_in_numbers(graph: Graph) -> list[Symbol]:
    """The truth values that choose between two numbers, which an event may carry."""
    numbers = [value for edge in graph.edges for value in edge.assign.values() if isinstance(value, Sum)]
    numbers += [leaf.value for edge in graph.edges if edge.event for leaf in unknowns_in(edge.event.term)]
    return [symbol for symbol in symbols(numbers) if symbol.kind == "bool"]


class Reachability:
    """`roots` must hold every guard that will be marked."""

    def __init__(self, graph: Graph, roots: Iterable[Value], budget: Budget) -> None:
        self.graph, self.z3 = graph, budget.z3
        self.encoding = BlockEncoding(
            graph, [*roots, *_tests_in_numbers(graph), *[as_value(s) for edge in graph.edges for s in edge.defined]]
        )
        self.solver = self.z3.solver(budget)
        self.at = {entry: graph.values.symbol("bool") for entry in self.encoding.blocks}
        self._then = {head: graph.values.symbol("bool") for head in graph.heads}
        self._previous = {later: symbol for symbol, later in self.encoding.next.items()}
        self._previous |= {later: self.at[head] for head, later in self._then.items()}
        self.congruent = False  # see `to_smtlib`
        self._calls = list(map(Sum.of, self.encoding.calls))
        self._rounds = 0
        self._round: SmtText | None = None

    def find(self, marks: Marks, budget: Budget) -> Path | None:
        """A short run to a marked state, or None if there is provably none."""
        marks = {location: guard for location, guard in marks.items() if guard is not False}
        if not marks:
            return None
        self.solver.budget = budget
        if not self.graph.heads:
            return self.after(marks, 0)
        if path := self.within(marks, _QUICK_ROUNDS - 1, budget):
            return path
        if self._is_impossible(marks, budget):
            return None
        with suppress(OutOfTime):
            if self._calls and guard_invariants.excludes(self.encoding, marks, budget.share(0.4)):
                return None
        try:
            if self.z3.has_invariant(self.predicates(), self.rules() + self._excluding(marks), budget.share(0.6)):
                return None
        except OutOfTime:
            budget.check()
        for rounds in range(_QUICK_ROUNDS, 10**9):
            if path := self.after(marks, rounds):
                return path
        raise AssertionError("the budget ends the search")

    def within(self, marks: Marks, iterations: int, budget: Budget) -> Path | None:
        self.solver.budget = budget
        return next(filter(None, (self.after(marks, rounds) for rounds in range(iterations + 1))), None)

    def _is_impossible(self, marks: Marks, budget: Budget) -> bool:
        """Whether no block meets the marks, whatever state it starts from."""
        return not self.z3.satisfiable(any_of([block.meets(marks) for block in self.encoding.blocks.values()]), budget)

    def predicates(self) -> dict[str, list[Symbol]]:
        return {f"at{head.index}": self.encoding.carried(head) for head in self.graph.heads}

    def call(self, entry: Location, later: bool = False) -> Call | None:
        return Call(f"at{entry.index}", self.encoding.carried(entry, later)) if entry.is_head else None

    def rules(self) -> list[HornClause]:
        return [
            HornClause(self.call(entry), arrives, self.call(head, later=True))
            for entry, block in self.encoding.blocks.items()
            for head, arrives in block.arrives.items()
        ]

    def _excluding(self, marks: Marks) -> list[HornClause]:
        rules = [
            HornClause(self.call(entry), block.meets(marks), None) for entry, block in self.encoding.blocks.items()
        ]
        return [rule for rule in rules if rule.guard is not False]

    def name(self, symbol: Symbol, rounds: int | str) -> str:
        """A symbol in the block that follows so many arrivals at a head."""
        if symbol in self._previous:
            return f"s{self._previous[symbol].newest}_{rounds + 1 if isinstance(rounds, int) else '>'}"
        return f"s{symbol.newest}_{rounds}"

    def unroll(self, rounds: int) -> None:
        blocks, start = self.encoding.blocks, self.graph.start
        if self._round is None:
            self.solver.add(self.text(all_of([negate(at) for entry, at in self.at.items() if entry is not start]), 0))
            arrivals = [
                either(negate(later), any_of([both(self.at[e], b.arrives.get(head, False)) for e, b in blocks.items()]))
                for head, later in self._then.items()
            ]
            self._round = to_smtlib(
                all_of(arrivals), lambda symbol: self.name(symbol, "#"), self.congruent, self._calls
            )
        while self._rounds < rounds:
            self.solver.budget.check()
            self.solver.add(self._round.replace("_>", f"_{self._rounds + 1}").replace("_#", f"_{self._rounds}"))
            self._rounds += 1
            self.solver.add(self.text(negate(self.at[start]), self._rounds))

    def text(self, guard: Guard, rounds: int) -> SmtText:
        return to_smtlib(guard, lambda symbol: self.name(symbol, rounds), self.congruent)

    def check(self, rounds: int, budget: Deadline, *predicates: SmtText) -> Model | None:
        self.solver.budget = budget
        self.unroll(rounds)
        model = self.solver.check(*predicates)
        if model and self._calls:
            return self._realistic(model, rounds, predicates)
        return model and self._readable(model, rounds, predicates)

    def _realistic(self, model: Model, rounds: int, predicates: tuple[SmtText, ...]) -> Model:
        """If there is one, a model with short lists, in which each function has the values that a replay will find."""
        for size in LIST_SIZES:
            real = realistic(self.encoding.calls, size)
            texts = [without_axioms(real, partial(self.name, rounds=n), self.congruent) for n in range(rounds + 1)]
            wanted = (*predicates, conjoin(texts))
            if better := self.solver.check(*wanted):
                return self._readable(better, rounds, wanted)
        model = self._readable(model, rounds, predicates)
        model.is_realistic = False
        return model

    def _readable(self, model: Model, rounds: int, predicates: tuple[SmtText, ...]) -> Model:
        """Texts differ unless the run needs them equal: a token that happened to equal the card would look a leak."""
        picks = dict.fromkeys([pick for edge in self.graph.edges for pick in edge.picks])
        preferences = self.graph.values.preferences(picks)[:_MAX_NAMED]
        preferences = [*self.graph.values.data.short_lists(self.encoding.calls), *preferences]
        texts = [conjoin([self.text(preference, n) for n in range(rounds + 1)]) for preference in preferences]
        return self.solver.preferring(model, predicates, texts)

    def after(self, marks: Marks, rounds: int, tries: int = _SHORTENINGS) -> Path | None:
        """A run of just so many iterations. Each further try makes its last block shorter."""
        best = None
        for _ in range(tries):
            meets = any_of([both(self.at[e], block.meets(marks)) for e, block in self.encoding.blocks.items()])
            model = None if meets is False else self.check(rounds, self.solver.budget, self.text(meets, rounds))
            if model is None or (best and best.is_realistic and not model.is_realistic):
                break
            best = self._marked_path(model, marks, rounds)
            marks = {location: guard for location, guard in marks.items() if location.depth < best.last.depth}
        return best

    def _marked_path(self, model: Model, marks: Marks, rounds: int) -> Path:
        values = self.values(model, rounds)
        entry, last = min(
            [
                (entry, location)
                for entry, block in self.encoding.blocks.items()
                if values.guard(self.at[entry])
                for location, reach in block.reach.items()
                if values.guard(reach) is True and values.guard(marks.get(location, False)) is True
            ],
            key=lambda pair: pair[1].depth,
        )
        steps = [PathStep(edge, values) for edge in self.encoding.blocks[entry].path_to(last, values)]
        earlier = [step for block in self.history(model, entry, rounds) for step in block]
        return Path(earlier + steps, last, values, model.is_realistic)

    def history(self, model: Model, head: Location, rounds: int) -> list[list[PathStep]]:
        """The blocks by which the model comes to a head, in order."""
        return list(self._backwards(model, head, rounds))[::-1]

    def _backwards(self, model: Model, head: Location, rounds: int) -> Iterator[list[PathStep]]:
        for n in reversed(range(rounds)):
            values = self.values(model, n)
            entry = next(
                entry
                for entry, block in self.encoding.blocks.items()
                if values.guard(both(self.at[entry], block.arrives.get(head, False))) is True
            )
            yield [PathStep(edge, values) for edge in self.encoding.blocks[entry].path_to(head, values, arriving=True)]
            head = entry

    def values(self, model: Model, rounds: int) -> Substitution:
        relevant = sorted(
            symbols([as_value(s) for s in self.encoding.relevant if isinstance(s, Symbol)]), key=lambda s: s.newest
        )
        picked = [symbol for edge in self.graph.edges for symbol in edge.picks]
        wanted = [*relevant, *picked, *self.at.values(), *self._previous]
        return model.values(dict.fromkeys(wanted), lambda symbol: self.name(symbol, rounds))
