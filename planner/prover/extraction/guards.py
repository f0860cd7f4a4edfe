"""Turns the regions of a location's choices into the short guards of a plan's branch.

A guard need agree with its region only on a care set: the winning states that can be reached and that no earlier
guard has taken. It is minimized against that set, and names beliefs where it can, so that it needs no register.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property, partial
from itertools import accumulate, count
from typing import NamedTuple

from planner.model.ast.theory import DONE
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import (
    Formula,
    Guard,
    Substitution,
    Symbol,
    Value,
    any_of,
    both,
    negate,
    same,
    symbols,
)
from planner.model.logic.terms import Struct, Term, Var
from planner.model.semantics.kd45 import Literal
from planner.model.semantics.solutions import total
from planner.model.semantics.store import FORGOTTEN, HAPPENED, is_belief
from planner.model.semantics.unification import EvaluationError
from planner.prover.game.regression import Choices
from planner.prover.game.winning_regions import Game
from planner.symbolic.cfa.graph import Edge, Location, Option
from planner.symbolic.cfa.state_layout import is_hole
from planner.symbolic.checking.block_encoding import Block, BlockEncoding
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd
from planner.symbolic.solver.simplify import simplify

_MAX_LOCATIONS, _MAX_PHIS, _MAX_NODES = 300, 100, 2500  # of a small game; the nodes are those of its options' regions


class Test(NamedTuple):
    """A guard, and the belief that each of some of its symbols stands for. The others need registers."""

    guard: Guard
    beliefs: dict[Symbol, Term]


class GuardSynthesizer:
    """In a small graph, z3 is told how each location is reached, so that no guard tests what is known there."""

    def __init__(self, game: Game) -> None:
        self.game, self.regions = game, game.regions
        self.is_small = _is_small(game)
        self._meanings_of = cache(partial(_meanings, {phi: at for at in game.graph.locations for phi in at.phis}))

    @cached_property
    def _blocks(self) -> list[Block]:
        graph = self.game.graph
        read = [symbol for location in graph.locations for symbol in location.phis]
        return list(BlockEncoding(self.game.winning_graph, read).blocks.values())

    def _given(self, location: Location) -> Guard:
        """True in each state that a run has at the location. Of the state at a loop's head nothing is known."""
        typed = self.game.graph.entry_edge.guard
        if not self.is_small:
            return typed
        copy = self.game.winning_graph.locations[location.index]
        return both(typed, any_of([block.reach.get(copy, False) for block in self._blocks]))

    def is_feasible(self, edge: Edge, option: Option) -> bool:
        if len(option.edges) == 1 or edge.guard in (True, option.guard) or not self.is_small:
            return True
        return self.regions.solver.check(self._given(edge.source), edge.guard) is not None

    def feasible_after(self, edge: Edge, choices: Choices) -> Choices:
        """The choices that can be the first to fit when a location is entered by this edge."""
        if len(edge.target.incoming) == 1:
            return choices
        regions, given = self.regions, [self._given(edge.source), edge.guard, *edge.defined.values()]
        found, left = [], self.game.winning.get(edge.target, ALWAYS)
        for option, region in choices:
            if regions.solver.check(*given, regions.formula(regions.assigned(edge, regions.both(left, region)))):
                found.append((option, region))
            left = regions.unless(left, region)
        return found

    def decide(self, location: Location, choices: Choices, fixed: dict[Symbol, Value]) -> list[tuple[Option, Test]]:
        """The options that can be taken, given the truth values that are `fixed` on the way in. The last is `else`."""
        regions, values = self.regions, Substitution(fixed)
        oldest = min([symbol.newest for symbol in fixed], default=0)
        given = [self._given(location), *[symbol if value else negate(symbol) for symbol, value in fixed.items()]]
        *restricted, care = [
            regions.substitute(region, values, oldest) if fixed else region
            for region in (*[region for _, region in choices], self.game.winning.get(location, ALWAYS))
        ]
        care = regions.both(care, regions.any_of(restricted))
        cases: list[tuple[Option, Bdd, Bdd]] = []
        for (option, _), region in zip(choices, restricted, strict=True):
            rest = regions.unless(care, region)
            if rest is not care and self._can_hold(care, region, given):
                cases.append((option, region, care))
                care = rest
        while len(cases) > 1 and cases[-1][0] is cases[-2][0]:
            cases.pop()
        reader = _BeliefNames(self.game, location, self._meanings_of)
        tests = [(option, self._test(reader, region, care, given)) for option, region, care in cases[:-1]]
        return tests + [(option, Test(True, {})) for option, _, _ in cases[-1:]]

    def _can_hold(self, care: Bdd, region: Bdd, given: list[Guard]) -> bool:
        if not (self.is_small or care.has_arithmetic or region.has_arithmetic):
            return True
        return self.regions.solver.check(*given, *map(self.regions.formula, (care, region))) is not None

    def _test(self, reader: _BeliefNames, region: Bdd, care: Bdd, given: list[Guard]) -> Test:
        regions = self.regions
        shorter = min(region, regions.restrict(region, care), key=Bdd.size) if region.size() > 1 else region
        shorter, beliefs, meanings = reader.summarised(shorter)
        guard = regions.formula(shorter)
        if shorter.size() > 1 and (self.is_small or shorter.has_arithmetic or shorter.size() > 2):
            guard = simplify(regions.solver, guard, *given, regions.formula(care), *meanings)
        return Test(guard, beliefs | reader.of([s for s in symbols([guard]) if s not in beliefs]))


def _is_small(game: Game) -> bool:
    locations = game.graph.locations
    is_few = len(locations) <= _MAX_LOCATIONS and sum(len(at.phis) for at in locations) <= _MAX_PHIS
    return is_few and all(nodes <= _MAX_NODES for nodes in accumulate(map(Bdd.size, game.wins.values())))


class _BeliefNames:
    """Finds what a truth value means at one location, so that a guard can say `stock(3)` and needs no register."""

    def __init__(self, game: Game, location: Location, meanings_of: Callable[[Symbol], list[_Meaning]]) -> None:
        self._meanings_of = meanings_of
        self.regions, self.values = game.regions, game.graph.values
        self.evaluator = game.graph.machine.evaluator(location.state.point)

    def _truth(self, belief: Term) -> Guard:
        try:
            return total(self.evaluator.believes(belief, {}, binding=False))
        except (EvaluationError, Undecided):
            return False

    def of(self, wanted: list[Symbol]) -> dict[Symbol, Term]:
        found: dict[Symbol, Term] = {}
        for symbol in [symbol for symbol in wanted if symbol.kind == "bool"]:
            for belief in [form for each in self._meanings_of(symbol) for form in (_blanked(each.belief), each.belief)]:
                if not any(map(is_hole, t.subterms(belief))) and self._truth(belief) is symbol:
                    found.setdefault(symbol, belief)
        return found

    def summarised(self, region: Bdd) -> tuple[Bdd, dict[Symbol, Term], list[Guard]]:
        """Puts one symbol, standing for a belief such as `booked(_)`, in place of many. Last come their definitions."""
        beliefs: dict[Symbol, Term] = {}
        held = [atom for atom in region.atoms() if isinstance(atom, Symbol)]
        meanings_of = [meaning for symbol in held for meaning in self._meanings_of(symbol)]
        symbolic = {meaning.wildcard for meaning in meanings_of if meaning.is_symbolic}
        for wildcard, times in Counter([meaning.wildcard for meaning in meanings_of]).items():
            if (times > 1 or wildcard in symbolic) and (
                sides := self._sides(region, self.regions.of(self._truth(wildcard)))
            ):
                beliefs[symbol := self.values.symbol("bool")] = wildcard
                region = self.regions.ite(self.regions.of(symbol), *sides)
        return region, beliefs, [same(symbol, self._truth(wildcard)) for symbol, wildcard in beliefs.items()]

    def _sides(self, region: Bdd, test: Bdd) -> tuple[Bdd, Bdd] | None:
        """The region where the test holds and where it does not, if that is all that it reads of the test's atoms."""
        atoms = test.atoms()
        if not atoms:
            return None
        sides = []
        for wanted in (ALWAYS, NEVER):
            values: dict[Formula, Value] = dict.fromkeys(atoms, False)
            node = test
            while node.atom:
                values[node.atom] = high = node.high is wanted or (node.low.atom is None and node.low is not wanted)
                node = node.high if high else node.low
            sides.append(self.regions.substitute(region, Substitution(values), 0))
        same = self.regions.ite(test, sides[0], sides[1]) is region
        return (sides[0], sides[1]) if same and sides[0] is not sides[1] else None


class _Meaning(NamedTuple):
    """The belief that a stored fact stands for, and the same about any arguments. A symbolic one holds unknowns."""

    belief: Term
    wildcard: Term
    is_symbolic: bool


def _meanings(joins: dict[Symbol, Location], symbol: Symbol) -> list[_Meaning]:
    """The facts for which a phi symbol was made. Those without unknowns are preferred, since they need no register."""
    store = joins[symbol].state.point.store if symbol in joins else None
    facts = [fact for fact in store.trail.changed if store.get(fact) is symbol] if store and store.trail else []
    meanings = [meaning for fact in facts if (meaning := _meaning(fact))]
    return [meaning for meaning in meanings if not meaning.is_symbolic] or meanings


def _meaning(stored: Struct) -> _Meaning | None:
    fact = t.plain(stored.args[0] if stored.name == FORGOTTEN else stored)
    if (
        not isinstance(fact, Struct)
        or fact.flags & (t.OPEN | t.GENERIC)
        or not (is_belief(fact) or fact.name == HAPPENED)
    ):
        return None
    belief = Struct(DONE[0], fact.args) if fact.name == HAPPENED else Literal(fact.name, fact.args).term()
    return _Meaning(belief, _with_wildcards(belief), stored.name == FORGOTTEN or bool(fact.flags & t.SYMBOLIC))


def _blanked(belief: Term) -> Term:
    """With `_` for each unknown value, so that it reads no register."""
    blanks = count(1)

    def blanked(term: Term) -> Term:
        if isinstance(term, Struct) and term.flags & t.SYMBOLIC:
            return Struct(term.name, tuple(map(blanked, term.args)))
        return Var("_", next(blanks)) if isinstance(term, t.Unknown) else term

    return blanked(belief)


def _with_wildcards(belief: Term) -> Term:
    if not isinstance(belief, Struct):
        return belief
    if belief.name == t.DENIAL or belief.name in t.MODALS or belief.key == DONE:
        return Struct(belief.name, (*belief.args[:-1], _with_wildcards(belief.args[-1])))
    return Struct(belief.name, tuple([Var("_", n + 1) for n in range(len(belief.args))]))
