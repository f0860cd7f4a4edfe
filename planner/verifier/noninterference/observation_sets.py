"""Trace inclusion between two values of the hidden inputs, by a backward subset construction.

What the observers see is a word: the messages that they exchange with us, and perhaps the end. Words are built from
their last letter to their first. For each, a table says which states can still produce it, and its entry for the first
state must not depend on what is hidden. Words with the same table have the same future, so a loop leaves only so many.

No leak means that the sets of words are equal for all values. That needs an exact graph, which the caller sees to.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from planner.model.ast.theory import Property
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import (
    Formula,
    Guard,
    Substitution,
    Sum,
    Symbol,
    Value,
    all_of,
    any_of,
    both,
    equal,
    negate,
    symbols,
    unless,
)
from planner.model.logic.functions import IF, calls_in
from planner.model.logic.quantities import readable
from planner.model.logic.terms import Struct, Term, Unknown
from planner.symbolic.cfa.graph import Edge, Graph, Location
from planner.symbolic.cfa.state_layout import hole_type, is_hole, skeleton
from planner.symbolic.cfa.symbolic_values import SymbolicValues, unknowns_in
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd
from planner.symbolic.solver.budget import Budget
from planner.symbolic.solver.instantiation import LIST_SIZES, realistic

MAX_WORDS = 3000
_ITERATIONS = 20
Table = dict[Location, Bdd]


class Observations:
    """The edges that observers see, each with the condition under which they do, and the forms of those messages."""

    def __init__(self, graph: Graph, observers: Sequence[Term]) -> None:
        self.graph, self.context = graph, graph.machine.context
        observers = [self.context.resolve(observer, {}) for observer in observers]
        self.seen: dict[Edge, Guard] = {}
        self.messages: dict[Edge, Term] = {}
        for edge in graph.edges:
            if edge.event and edge.event.kind in ("send", "receive"):
                party = edge.event.term.args[edge.event.kind == "send"]
                if (guard := any_of([self.context.unify(party, one, {}) for one in observers])) is not False:
                    self.seen[edge], self.messages[edge] = guard, t.plain(edge.event.term)
        self.forms = list(dict.fromkeys(map(skeleton, self.messages.values())))

    def letter(self, form: Term) -> Term:
        return fresh_instance(self.graph.values, form)

    def read(self) -> list[Value]:
        """All that the observations are worked out from, beside the guards of the edges."""
        shown = [leaf.value for message in self.messages.values() for leaf in unknowns_in(message)]
        return [*shown, *self.seen.values(), *[location.end for location in self.graph.locations]]

    def shows(self, edge: Edge, letter: Term) -> Guard:
        return edge in self.seen and both(self.seen[edge], self.context.unify(letter, self.messages[edge], {}))

    def unseen(self, edge: Edge) -> Guard:
        return edge is not self.graph.entry_edge and negate(self.seen.get(edge, False))


def fresh_instance(values: SymbolicValues, form: Term) -> Term:
    """A term of this form, with a new symbol in each hole."""
    if not isinstance(form, Struct) or not form.args:
        return form
    if not is_hole(form):
        return Struct(form.name, tuple([fresh_instance(values, part) for part in form.args]))
    held = hole_type(form)
    # Matching trusts a value to be of its type, and nothing holds the new symbol to a list or to the texts.
    wider = held if held.is_numeric or isinstance(held, types.Untyped | types.ListOf | types.MapOf) else types.CONSTANT
    return Unknown(Sum.of(values.symbol_of(held)), wider)


def compare_shapes(graph: Graph, terms: Iterable[Term]) -> None:
    """Matches the terms with each other, so that the graph notes each shape that an untyped one is compared with."""
    forms = list(dict.fromkeys(map(skeleton, terms)))
    instances = [fresh_instance(graph.values, form) for form in forms]
    for untyped in [each for each in instances if any(map(types.is_untyped, unknowns_in(each)))]:
        for other in instances:
            graph.machine.context.unify(untyped, other, {})


class Word(NamedTuple):
    """`tables` are for the runs that show the word; with `except`, see `_excepting`.

    `condition` is on the values in the letters, and has been taken out of the tables.
    """

    letters: tuple[Term, ...]
    ended: bool
    tables: tuple[Table, ...]
    condition: Guard = True
    excepted: bool | None = None


class Leak(NamedTuple):
    """With the inputs as in `one` the word can be seen, and with them as in `other` its last part cannot."""

    word: Word
    one: Substitution
    other: Substitution
    meaning: Guard = True  # what both runs must find in lists, maps and joins


class LeakSearch:
    """The observers must rule out the other secret for every value of the hidden inputs that are `unknown`."""

    compares_tables = False  # whether a word's tables can differ though no hidden input is in them

    def __init__(
        self,
        observations: Observations,
        hidden: Sequence[Symbol],
        prop: Property,
        budget: Budget,
        unknown: Sequence[Symbol] = (),
    ) -> None:
        self._unknown = unknown
        self.observations, self.graph, self.prop, self.regions = observations, observations.graph, prop, Regions(budget)
        self.other = {symbol: self.graph.values.symbol(symbol.kind) for symbol in hidden}
        self.public = set(self.graph.entry_edge.picks).difference(hidden)
        self._first_value = self.graph.values.symbol("bool").newest  # symbols from here on are the letters'
        self._names: list[Symbol] = []

    def leak(self) -> Leak | None:
        """A shortest word that gives something away, or None if there is provably none."""
        todo = deque(self._excepting() if self.prop.condition else self._last_parts())
        met: set[object] = set()
        while todo:
            self.regions.budget.check()
            for word in self._factored(todo.popleft()):
                if word.tables[0] and (key := self._key(word)) not in met:
                    met.add(key)
                    if leak := self._leak(word):
                        return leak
                    todo += self._longer(word)
            if len(met) > MAX_WORDS:
                raise Undecided(f"the observers can see over {MAX_WORDS} kinds of conversation; bound the loops")
        return None

    def _last_parts(self) -> Iterator[Word]:
        yield from self._longer(Word((), False, (dict.fromkeys(self.graph.locations, ALWAYS),)))
        yield Word((), True, (self._ending(),))

    def _excepting(self) -> Iterator[Word]:
        """Only runs that agree on the excepted condition are compared, and only for as long as they look alike.

        The tables: runs that show the word and come to that answer; runs that show all but its last part and come
        to that answer; all runs that show the word.
        """
        regions, anything = self.regions, dict.fromkeys(self.graph.locations, ALWAYS)
        can_end = self._closure({at: regions.of(at.end) for at in self.graph.locations}, silent=False)
        for answer in (True, False):
            agrees = {at: regions.of(each if answer else negate(each)) for at, each in self._truths()}
            final = {at: regions.either(regions.of(at.end), regions.negate(can_end.get(at, NEVER))) for at in agrees}
            comes_to = self._closure({at: regions.both(final[at], agrees[at]) for at in agrees}, silent=False)
            for letter in map(self.observations.letter, self.observations.forms):
                tables = self._before(letter, comes_to), comes_to, self._before(letter, anything)
                yield Word((letter,), False, tables, True, answer)
            ends = self._closure({at: regions.both(regions.of(at.end), agrees[at]) for at in agrees})
            yield Word((), True, (ends, comes_to, self._ending()), True, answer)

    def _truths(self) -> list[tuple[Location, Guard]]:
        return [(location, location.truth[self.prop]) for location in self.graph.locations[1:]]

    def _ending(self) -> Table:
        return self._closure({location: self.regions.of(location.end) for location in self.graph.locations})

    def _is_silent(self, edge: Edge) -> Guard:
        return self.observations.unseen(edge)

    def _closure(self, seeds: Table, silent: bool = True) -> Table:
        through = self._is_silent if silent else lambda edge: edge is not self.graph.entry_edge
        table, converged = self.regions.backward_reachable(
            {at: r for at, r in seeds.items() if r is not NEVER}, through, _ITERATIONS
        )
        if not converged:
            raise Undecided("a loop that the observers do not see counts with the hidden value nearby; bound the loop")
        return table

    def _before(self, letter: Term, table: Table) -> Table:
        seeds: Table = {}
        for edge in self.observations.seen:
            if edge.target in table:
                shown = self.regions.pre_exists(edge, table[edge.target], self.observations.shows(edge, letter))
                seeds[edge.source] = self.regions.either(seeds.get(edge.source, NEVER), shown)
        return self._closure(seeds)

    def _longer(self, word: Word) -> Iterator[Word]:
        for letter in map(self.observations.letter, self.observations.forms):
            if first := self._before(letter, word.tables[0]):
                tables = (first, *[self._before(letter, table) for table in word.tables[1:]])
                yield word._replace(letters=(letter, *word.letters), tables=tables)

    def _atoms(self, word: Word) -> dict[Formula, list[Symbol]]:
        """The comparisons in the tables that hold a value of some letter, each with its symbols."""
        nodes = [node for table in word.tables for region in table.values() for node in region.nodes()]
        atoms = dict.fromkeys([node.atom for node in nodes if node.atom and node.level[0] > self._first_value])
        return {atom: symbols([atom]) for atom in atoms}

    def _factored(self, word: Word) -> Iterator[Word]:
        """Splits on the values that no state can bear on any more, so that they drop out of the tables."""
        atoms = self._atoms(word)
        values = {s: None for held in atoms.values() for s in held if s.newest > self._first_value}
        bound = {s for held in atoms.values() if not all(s in values or s in self.public for s in held) for s in held}
        spent = [value for value in values if value not in bound]
        open_atoms = [atom for atom, held in atoms.items() if any(symbol in spent for symbol in held)]
        if not open_atoms:
            yield word
            return
        for case, tables in self._cases(open_atoms, True, word.tables):
            rest = self.regions.exists(spent, self.regions.of(case))
            first = {location: self.regions.both(rest, region) for location, region in tables[0].items()}
            yield word._replace(tables=(first, *tables[1:]), condition=both(word.condition, case))

    def _cases(
        self, atoms: list[Formula], case: Guard, tables: tuple[Table, ...]
    ) -> Iterator[tuple[Guard, tuple[Table, ...]]]:
        if not tables[0] or self.regions.solver.check(case) is None:
            return
        if not atoms:
            yield case, tables
            return
        atom = atoms[0]
        split = [tuple([self._put(table, Substitution({atom: v})) for table in tables]) for v in (True, False)]
        if split[0] == split[1]:
            yield from self._cases(atoms[1:], case, tables)
        else:
            yield from self._cases(atoms[1:], both(case, atom), split[0])
            yield from self._cases(atoms[1:], both(case, negate(atom)), split[1])

    def _put(self, table: Table, values: Substitution) -> Table:
        changed = {at: self.regions.substitute(region, values, self._first_value) for at, region in table.items()}
        return {location: region for location, region in changed.items() if region is not NEVER}

    def _key(self, word: Word) -> object:
        """The tables, with the letters' values numbered from one."""
        values = {s for held in self._atoms(word).values() for s in held if s.newest > self._first_value}
        self._names += [self.graph.values.symbol("int") for _ in range(len(values) - len(self._names))]
        pairs = zip(sorted(values, key=lambda symbol: symbol.newest), self._names, strict=False)
        numbered = Substitution({value: Sum.of(name) for value, name in pairs})
        return tuple([frozenset((self._put(table, numbered) if values else table).items()) for table in word.tables])

    def _leak(self, word: Word) -> Leak | None:
        entry, regions = self.graph.entry_edge, self.regions
        at_start = [regions.formula(regions.assigned(entry, each.get(entry.target, NEVER))) for each in word.tables]
        may_differ = self.compares_tables or any(symbol in self.other for symbol in symbols(at_start))
        if at_start[0] is False or not may_differ:
            return None
        to_other = Substitution({symbol: Sum.of(copy) for symbol, copy in self.other.items()})
        differs = all_of([entry.guard, *at_start[1:-1], negate(at_start[-1])])
        if self._unknown:
            anyhow = regions.exists(self._unknown, regions.of(both(entry.guard, at_start[-1])))
            differs = unless(differs, regions.formula(anyhow))
        question = all_of([entry.guard, word.condition, at_start[0], to_other.guard(differs)])
        model = regions.solver.check(question)
        if model is None:
            return None
        shown = symbols([leaf.value for letter in word.letters for leaf in unknowns_in(letter)])
        wishes = [*self.graph.values.preferences(entry.picks), *map(to_other.guard, readable(self.other))]
        if calls := calls_in([question]):
            real = (both(question, realistic(calls, size)) for size in LIST_SIZES)
            question, model = next(((q, m) for q in real if (m := regions.solver.check(q))), (False, None))
            if model is None:
                raise Undecided("the observers may tell two values apart by a list, a map or a joined text")
            wishes = [*self.graph.values.data.short_lists(calls), *wishes]
        model = regions.solver.preferring(model, [question], wishes + readable(shown))
        one = model.values([*entry.picks, *self.other.values(), *shown])
        other = Substitution({s: one.sum(to_other.sum(Sum.of(s))) for s in entry.picks})
        return Leak(word, one, other, _meaning(question, model.values(symbols([question]))))


def _meaning(question: Guard, model: Substitution) -> Guard:
    """The values that the model gives the calls, each at its own arguments."""
    calls = [call for call in calls_in([question]) if call.function is not IF]
    return all_of([equal(c.function(*map(model.value, c.arguments)), model.sum(Sum.of(c))) for c in calls])
