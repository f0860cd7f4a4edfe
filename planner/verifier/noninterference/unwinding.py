"""Two sufficient conditions for `hides` that need no bound on the number of secret values. Neither can refute it.

*Independence*: the secret is outside the cone of influence of every guard and of all that the observers see.

*Unwinding*, as a game: the observers are also shown a tick whenever a secret value comes, and an adversary picks each
value as it comes. If every trace that some values allow can be brought about against the adversary, then any run can
be matched, tick for tick, by a run with any other values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from planner.model.ast.theory import Property
from planner.model.logic.formulas import Formula, Guard, Symbol, Value, all_of, any_of, both, conjuncts, symbols, unless
from planner.model.logic.places import Place
from planner.model.logic.terms import Struct, Term
from planner.symbolic.cfa.graph import Edge, Graph, Location
from planner.symbolic.cfa.state_layout import skeleton
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.solver.bdd import ALWAYS, NEVER
from planner.symbolic.solver.budget import Budget
from planner.verifier.noninterference.observation_sets import LeakSearch, Observations, Table, Word
from planner.verifier.noninterference.secret_values import Brought, brings
from planner.verifier.noninterference.sequence_inputs import Slot, count_bounds, is_forced

_TICK = Struct("tick ")


def is_independent(observations: Observations, hidden: Sequence[Symbol], brought: Brought, budget: Budget) -> bool:
    graph = observations.graph
    picked = {edge: _free_picks(edge, cases[0].value) for edge, cases in brought.items() if len(cases) == 1}
    if len(picked) < len(brought) or not all(picked.values()) or any(brings(brought, e) is not True for e in brought):
        return False
    domains = {edge: [part for part in conjuncts(edge.guard) if _is_type(part, picked[edge])] for edge in brought}
    read = observations.read()
    read += [part for edge in graph.edges[1:] for part in conjuncts(edge.guard) if part not in domains.get(edge, ())]
    secret = [*hidden, *[pick for picks in picked.values() for pick in picks]]
    cone = _influences(graph, read)
    return cone is not None and cone.isdisjoint(secret) and _places_agree(graph, brought, domains, budget)


def _influences(graph: Graph, read: list[Value]) -> set[Formula] | None:
    """The cone of influence, through relations, totals, list summaries and picked items. None with other guesses."""
    read = [*read, *graph.summands, *[axiom for location in graph.locations for axiom in location.axioms.values()]]
    if not (cone := graph.cone_of_influence(read)).isdisjoint(graph.summaries):
        summarised = [leaf.value for about in graph.summaries.values() for term in about for leaf in unknowns_in(term)]
        cone = graph.cone_of_influence([*read, *summarised])
    guesses = {guess for location in graph.locations for guess in location.havocs} - graph.summaries.keys()
    return cone if cone.isdisjoint([guess for guess in guesses if not isinstance(guess, Place)]) else None


def _free_picks(edge: Edge, value: Term) -> list[Symbol]:
    """The symbols of a value, if the edge itself picks them all."""
    held = symbols([leaf.value for leaf in unknowns_in(value)])
    return held if set(held).issubset(edge.picks) else []


def _is_type(part: Guard, picks: list[Symbol]) -> bool:
    return set(symbols([part])).issubset(picks)


def _places_agree(graph: Graph, brought: Brought, domains: dict[Edge, list[Formula]], budget: Budget) -> bool:
    """Whether all edges that can bring the nth value offer the same values, and more than one.

    Otherwise the value tells which edge was taken, and the observers may see that.
    """
    regions, bounds, slots = Regions(budget), count_bounds(graph, brought), dict[Term, Slot]()
    offered: dict[tuple[Term, Guard], list[Location]] = {}
    for edge, [(_, value)] in brought.items():
        slot = slots.setdefault(form := skeleton(value), Slot(graph, [value]))
        values = regions.exists(edge.picks, regions.of(all_of([*domains[edge], slot.holds(value)])))
        offered.setdefault((form, regions.formula(values)), []).append(edge.source)
    spans = [
        (min(bounds[at].least for at in places), [bounds[at].most for at in places]) for places in offered.values()
    ]
    for (least, most), (other_least, other_most) in combinations(spans, 2):
        if _reaches(most, other_least) and _reaches(other_most, least):
            return False
    return not any(is_forced(regions, slots[form], values) for form, values in offered)


def _reaches(bounds: list[int | None], count: int) -> bool:
    return any(most is None or most >= count for most in bounds)


def unwinds(
    observations: Observations, hidden: Sequence[Symbol], brought: Brought, prop: Property, budget: Budget
) -> bool:
    if prop.condition or any(edge in observations.seen for edge in brought):
        return False
    game = _TickGame(observations, hidden, brought, prop, budget)
    return not is_forced(game.regions, game.slot, game.alphabet) and game.leak() is None


class _TickGame(LeakSearch):
    """A word's first table has the states from which some values allow it, and its second those from which all do."""

    compares_tables = True

    def __init__(
        self, observations: Observations, hidden: Sequence[Symbol], brought: Brought, prop: Property, budget: Budget
    ) -> None:
        self.brought = brought
        self.slot = Slot(observations.graph, [case.value for cases in brought.values() for case in cases])
        super().__init__(observations, hidden, prop, budget)
        self.alphabet = any_of([self._offered(edge) for edge in brought])

    def _offered(self, edge: Edge) -> Guard:
        """The values that an edge can bring in any state at all."""
        offered = both(edge.guard, self._brings_slot(edge))
        state = [s for s in symbols([offered]) if s not in self.public and s not in self.slot.symbols]
        return self.regions.formula(self.regions.exists(state, self.regions.of(offered)))

    def _brings_slot(self, edge: Edge) -> Guard:
        return any_of([both(guard, self.slot.holds(value)) for guard, value in self.brought[edge]])

    def _is_silent(self, edge: Edge) -> Guard:
        return unless(super()._is_silent(edge), brings(self.brought, edge))

    def _last_parts(self) -> Iterator[Word]:
        anything, ending = dict.fromkeys(self.graph.locations, ALWAYS), self._ending()
        yield from self._longer(Word((), False, (anything, anything)))
        yield Word((), True, (ending, ending))

    def _longer(self, word: Word) -> Iterator[Word]:
        yield from super()._longer(word)
        some, every = word.tables
        if first := self._closure(self._ticks(some, lambda edge: brings(self.brought, edge))):
            regions, allowed = self.regions, self.regions.of(self.alphabet)
            answered = self._ticks(every, self._brings_slot)
            forced = {
                at: regions.forall(self.slot.symbols, regions.ite(allowed, r, ALWAYS)) for at, r in answered.items()
            }
            yield word._replace(letters=(_TICK, *word.letters), tables=(first, self._closure(forced)))

    def _ticks(self, table: Table, condition: Callable[[Edge], Guard]) -> Table:
        found: Table = {}
        for edge in self.brought:
            before = self.regions.pre_exists(edge, table.get(edge.target, NEVER), condition(edge))
            found[edge.source] = self.regions.either(found.get(edge.source, NEVER), before)
        return found
