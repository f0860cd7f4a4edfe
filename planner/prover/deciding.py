"""Turning a location's choices into the few short guards that a plan needs there."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from planner.model import terms as t
from planner.model.beliefs import Literal
from planner.model.conditions import total
from planner.model.formulas import Formula, Guard, Substitution, Symbol, Value, all_of, conjuncts, negate, symbols
from planner.model.matching import Misuse
from planner.model.source import Undecided
from planner.model.store import FORGOTTEN, HAPPENED, is_belief
from planner.model.terms import Struct, Term, Var
from planner.model.theory import DONE
from planner.prover.game import Choices, Game
from planner.symbolic.diagrams import ALWAYS, NEVER, Diagram
from planner.symbolic.graph import Location, Option
from planner.symbolic.simplifying import simplify
from planner.symbolic.slots import is_hole

_REMEMBERED = 40


class Test(NamedTuple):
    """A guard, and the belief that each of some of its symbols stands for. The others need registers."""

    guard: Guard
    beliefs: dict[Symbol, Term]


class Decider:
    def __init__(self, game: Game) -> None:
        self.game, self.regions = game, game.regions
        self._known = _known(game)
        self._meaning = cache(_meaning)

    def open(self, location: Location, guard: Guard) -> bool:
        """False where the way to the location plainly rules the guard out."""
        known = self._known[location]
        return guard is not False and not any(negate(part) in known for part in conjuncts(guard))

    def decide(self, location: Location, choices: Choices, fixed: dict[Symbol, Value]) -> list[tuple[Option, Test]]:
        """The options that can be taken, given the truth values that are `fixed` on the way in. The last is `else`."""
        regions, known = self.regions, self._known[location]
        flags = {f.parts[0] if f.op == "not" else f: f.op != "not" for f in known}
        fixed = {symbol: value for symbol, value in flags.items() if isinstance(symbol, Symbol)} | fixed
        values, oldest = Substitution(fixed), min([symbol.newest for symbol in fixed], default=0)
        given = all_of([formula for formula in known if any(s.kind != "bool" for s in symbols([formula]))])
        narrowed = [regions.substitute(region, values, oldest) if fixed else region for _, region in choices]
        care = regions.both(regions.any_of(narrowed), self.game.winning.get(location, ALWAYS))
        care = regions.substitute(care, values, oldest) if fixed else care
        counts = any(region.compares for region in (care, *narrowed))
        cases: list[tuple[Option, Diagram, Diagram]] = []
        for (option, _), region in zip(choices, narrowed, strict=True):
            rest = regions.unless(care, region)
            if rest is not care and not (counts and regions.is_empty(regions.both(care, region), given)):
                cases.append((option, region, care))
                care = rest
        while len(cases) > 1 and cases[-1][0] is cases[-2][0]:
            cases.pop()
        reader = _Beliefs(self.game, location, self._meaning)
        tests = [(option, self._test(reader, region, care, given)) for option, region, care in cases[:-1]]
        return tests + [(option, Test(True, {})) for option, _, _ in cases[-1:]]

    def _test(self, reader: _Beliefs, region: Diagram, care: Diagram, given: Guard) -> Test:
        regions = self.regions
        shorter = min(region, regions.restrict(region, care), key=Diagram.size) if region.size() > 1 else region
        shorter, beliefs = reader.summarised(shorter)
        guard = regions.formula(shorter)
        if shorter.compares or shorter.size() > 2:
            guard = simplify(regions.solver, guard, given, regions.formula(care))
        return Test(guard, beliefs | reader.of([s for s in symbols([guard]) if s not in beliefs]))


def _known(game: Game) -> dict[Location, dict[Formula, None]]:
    """For each location, some of the tests that every way to it has passed."""
    graph = game.graph
    known: dict[Location, dict[Formula, None]] = {graph.start: {}}
    typed = dict.fromkeys(conjuncts(graph.opening.guard))
    for location in graph.locations[1:]:
        if location.is_head:
            known[location] = typed
            continue
        first, *others = [known[e.source] | dict.fromkeys(conjuncts(e.guard)) for e in location.incoming]
        common = [formula for formula in first if formula not in typed and all(formula in other for other in others)]
        known[location] = typed | dict.fromkeys([f for f in common if _is_small(f)][-_REMEMBERED:])
    return known


def _is_small(formula: Formula) -> bool:
    inner = formula.parts[0] if formula.op == "not" else formula
    return not inner.parts or all(part.op == "=" for part in inner.parts)


class _Beliefs:
    """Finds what a truth value means at one location, so that a guard can say `stock(3)` and needs no register."""

    def __init__(self, game: Game, location: Location, meaning: Callable[[Struct], _Meaning | None]) -> None:
        self._meaning = meaning
        self.regions, self.values = game.regions, game.graph.values
        self.solver = game.graph.machine.solver(location.state.point)
        self._facts: dict[Formula, list[Struct]] = {}

    def _behind(self, symbol: Symbol) -> list[_Meaning]:
        if not self._facts:
            for fact, guard in self.solver.store:
                if not isinstance(guard, bool):
                    for part in guard.parts if guard.op == "or" else (guard,):
                        self._facts.setdefault(part, []).append(fact)
        return [meaning for fact in self._facts.get(symbol, ()) if (meaning := self._meaning(fact))]

    def _truth(self, belief: Term) -> Guard:
        try:
            return total(self.solver.believes(belief, {}, binding=False))
        except (Misuse, Undecided):
            return False

    def of(self, wanted: list[Symbol]) -> dict[Symbol, Term]:
        found: dict[Symbol, Term] = {}
        for symbol in [symbol for symbol in wanted if symbol.kind == "bool"]:
            for belief, _, _ in self._behind(symbol):
                if not any(map(is_hole, t.subterms(belief))) and self._truth(belief) is symbol:
                    found.setdefault(symbol, belief)
        return found

    def summarised(self, region: Diagram) -> tuple[Diagram, dict[Symbol, Term]]:
        """Puts one symbol, standing for a belief such as `booked(_)`, in place of many."""
        beliefs: dict[Symbol, Term] = {}
        held = [node.atom for node in region.nodes() if isinstance(node.atom, Symbol)]
        behind = [meaning for symbol in held for meaning in self._behind(symbol)]
        vague = {meaning.wild for meaning in behind if meaning.is_vague}
        for wild, times in Counter([meaning.wild for meaning in behind]).items():
            if (times > 1 or wild in vague) and (sides := self._sides(region, self.regions.of(self._truth(wild)))):
                beliefs[symbol := self.values.symbol("bool")] = wild
                region = self.regions.choose(self.regions.of(symbol), *sides)
        return region, beliefs

    def _sides(self, region: Diagram, test: Diagram) -> tuple[Diagram, Diagram] | None:
        """The region where the test holds and where it does not, if that is all that it reads of the test's atoms."""
        atoms = [node.atom for node in test.nodes() if node.atom]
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
        same = self.regions.choose(test, sides[0], sides[1]) is region
        return (sides[0], sides[1]) if same and sides[0] is not sides[1] else None


class _Meaning(NamedTuple):
    """The belief that a stored fact stands for, and the same about any arguments. A vague one holds unknown values."""

    belief: Term
    wild: Term
    is_vague: bool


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


def _with_wildcards(belief: Term) -> Term:
    if not isinstance(belief, Struct):
        return belief
    if belief.name == t.DENIAL or belief.name in t.MODALS or belief.key == DONE:
        return Struct(belief.name, (*belief.args[:-1], _with_wildcards(belief.args[-1])))
    return Struct(belief.name, tuple([Var("_", n + 1) for n in range(len(belief.args))]))
