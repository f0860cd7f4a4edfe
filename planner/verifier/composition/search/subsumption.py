"""Subsumption of symbolic states: whether a search has been somewhere before, up to the names of its unknown values.

A region covers another if they have one shape, and each valuation of the other's holes is one of its own, for the same
inputs. The covered one then has no run that the first has not. Where the solver cannot tell, it counts as not covered.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from itertools import product as cross_product
from typing import NamedTuple

from planner.model.ast.theory import terms_in
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Substitution, Sum, Symbol, Value, all_of, any_of, negate, symbols
from planner.model.logic.terms import Key, Struct, Term, Traced, Unknown
from planner.model.semantics.context import conditions, gained_terms, stated_terms
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.checking.block_encoding import is_value
from planner.verifier.composition.product import late_replies
from planner.verifier.composition.product.late_replies import NO_ID, meaning
from planner.verifier.composition.product.state import GlobalState, Party
from planner.verifier.composition.symbolic_product import SymbolicProduct

_OUTLINE = "outline"
_PLACES_TRIED = 64


class Region:
    """A state for all the values that `given` allows. States of one `shape` differ only in what fills its holes."""

    __slots__ = ("_relevant", "given", "holes", "parties", "shape")

    def __init__(self, state: GlobalState, given: Sequence[Guard], ignored_fluents: Container[Key] = ()) -> None:
        self.given = given
        outlines = [party.memo.get(_OUTLINE) or _outline(party, ignored_fluents) for party in state.parties]
        self.holes: list[Value] = [hole for outline in outlines for hole in outline.holes]
        self.parties: Hashable = tuple([outline.shape for outline in outlines])
        shape: list[Hashable] = [self.parties, late_replies.last_read(state) or None]
        for channel, queue in state.queues.items():
            for queued, _ in queue:
                term, id_, answers, _, is_copy = queued
                if id_ is not NO_ID or answers is not NO_ID:
                    id_, answers = meaning(state.parties[channel[0]], id_), meaning(state.parties[channel[1]], answers)
                if term.flags:
                    form, holes = _message_shape(term)
                    self.holes += holes
                shape += channel, form if term.flags else term, id_, answers, is_copy
        self.shape: Hashable = tuple(shape)
        self._relevant: list[Guard] | None = None

    def syntactically_covers(self, other: Region, product: SymbolicProduct) -> bool:
        if self.holes != other.holes:
            return False
        return self.given == other.given or {*other.given, *product.definitions.values()}.issuperset(
            self._constraints(product)
        )

    def covers(self, other: Region, product: SymbolicProduct, can: Callable[..., bool] | None = None) -> bool:
        """Whether each state of the other region, which has the same shape, is in this one."""
        with suppress(Undecided):
            return not (can or product.can)(*other.given, negate(self.includes(other.holes, product)))
        return False

    def includes(self, holes: Sequence[Value], product: SymbolicProduct) -> Guard:
        """The condition under which the state of this shape with these holes is in the region."""
        names, formula = self._project(product)
        values: dict[Symbol, Value] = dict(zip(names, holes, strict=True))
        if not product.real_places:
            return Substitution(values).guard(formula)
        # A place in a list cannot be eliminated. To try only some values for it makes the region smaller, if anything.
        ours, theirs = [[s for s in symbols(each) if s in product.real_places] for each in ([formula], holes)]
        tried = islice(cross_product(*[dict.fromkeys(map(Sum.of, [*theirs, own])) for own in ours]), _PLACES_TRIED)
        return any_of([Substitution(values | dict(zip(ours, each, strict=True))).guard(formula) for each in tried])

    def _constraints(self, product: SymbolicProduct) -> list[Guard]:
        """Those that bear on a hole or an input. The others can be met whatever these are."""
        if self._relevant is None:
            live = {*symbols(self.holes), *input_symbols(product)}
            left = {guard: set(symbols([guard])) for guard in (*self.given, *product.definitions.values())}
            self._relevant = []
            while found := [guard for guard, inside in left.items() if inside & live]:
                self._relevant += found
                live.update(*[left.pop(guard) for guard in found])
        return self._relevant

    def _project(self, product: SymbolicProduct) -> tuple[list[Symbol], Guard]:
        """Many regions differ only in their shape, and share this."""
        key = tuple(self.holes), frozenset(self._constraints(product))
        if key not in product.projections:
            names = [product.values.symbol("int" if isinstance(hole, Sum) else "bool") for hole in self.holes]
            formula = all_of([*self._constraints(product), *map(is_value, names, self.holes)])
            places = product.real_places.keys() - {s for x in self.holes if isinstance(x, Sum) for s, _ in x.terms}
            kept = {*names, *input_symbols(product), *places}
            hidden = [symbol for symbol in symbols([formula]) if symbol not in kept]
            projected = product.z3.eliminate(hidden, formula, product.budget) if hidden else formula
            product.projections[key] = names, projected
        return product.projections[key]


class _Outline(NamedTuple):
    shape: Hashable
    threads: Hashable  # the shape of its continuations alone
    holes: list[Value]


def _outline(party: Party, ignored_fluents: Container[Key]) -> _Outline:
    """One party is in many states, so it keeps its outline. Equal shapes are one object, and so quick to compare."""
    holes: list[Value] = []
    entries = party.point.threads.items(), _facts(party, ignored_fluents), late_replies.own_records(party)
    tables = [_table(each, holes) for each in entries]
    shape = frozenset([(party.point.serial, *tables)])  # a set keeps its hash
    shapes = party.first.memo.setdefault("shapes", {}) if party.first else {}
    outline = _Outline(shapes.setdefault(shape, shape), tables[0], holes)
    party.memo[_OUTLINE] = outline
    return outline


def control(state: GlobalState) -> list[Hashable]:
    """Where each party is in its program, in a state that has a region."""
    return [party.memo[_OUTLINE].threads for party in state.parties]


@lru_cache(maxsize=4096)
def _message_shape(message: Struct) -> tuple[Hashable, list[Value]]:
    holes: list[Value] = []
    return _shape(message, holes), holes


def _table(entries: Iterable[tuple[Struct, Guard]], all_holes: list[Value]) -> Hashable:
    rows = []
    for term, guard in entries:
        holes: list[Value] = []
        rows.append(((_shape(term, holes), _hole(guard, holes)), holes))
    rows.sort(key=lambda row: hash(row[0]))
    all_holes += [hole for _, holes in rows for hole in holes]
    return tuple([shape for shape, _ in rows])


def _facts(party: Party, ignored_fluents: Container[Key]) -> list[tuple[Struct, Guard]]:
    facts: list[tuple[Struct, Guard]] = []
    for (kind, key), bucket in party.point.store.buckets.items():
        is_own_belief = kind == 1  # a family of beliefs is named by its depth
        if not (is_own_belief and key in ignored_fluents):
            facts += bucket.facts.items()
    return facts


def unread_fluents(roles: Sequence[Problem]) -> set[Key]:
    """Those that a step can gain, and that stand nowhere else in any role. States may differ in them unnoticed."""
    gained: set[Key] = set()
    elsewhere: list[Term] = []
    for role in roles:
        theory, query = role.theory, role.query
        for belief in gained_terms(theory):
            fluent = belief.args[0] if isinstance(belief, Struct) and belief.name == t.DENIAL else belief
            if isinstance(fluent, Struct):
                gained.add(fluent.key)
                elsewhere += fluent.args
        read = [*conditions(theory, query), *(role.plan.conditions() if role.plan else ())]
        elsewhere += [term for condition in read for term in terms_in(condition)]
        elsewhere += [*stated_terms(theory, query), *(role.plan.terms() if role.plan else ())]
        elsewhere += theory.system.mentioned() if theory.system else ()
    return gained - {part.key for term in elsewhere for part in t.subterms(term) if isinstance(part, Struct)}


def input_symbols(product: SymbolicProduct) -> list[Symbol]:
    return [symbol for choice in product.input_choices for symbol in choice.picks]


def _hole(value: Value, holes: list[Value]) -> Hashable:
    if isinstance(value, bool):
        return value
    holes.append(value)
    return None


def _shape(term: Term, holes: list[Value]) -> Hashable:
    if not t.flags_of(term) & (t.SYMBOLIC | t.TRACED):
        return term
    if isinstance(term, Unknown):
        return _hole(term.value, holes), term.type
    if isinstance(term, Traced):
        origins = [tuple([(_shape(o, holes), _hole(g, holes)) for o, g in group]) for group in (term.own, term.via)]
        return Traced, _shape(term.value, holes), *origins
    assert isinstance(term, Struct)
    return term.name, *[_shape(arg, holes) for arg in term.args]
