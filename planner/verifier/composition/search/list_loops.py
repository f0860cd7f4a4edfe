"""Loops over a list or a range of unknown length: widening of their place, and the items left as a ranking function.

From a loop's second round on, the place that it comes to is replaced by a new symbol for any place, and the items that
it has passed are forgotten. So a state comes to subsume those of later rounds, and the search ends. This only adds
runs. The real ones are those that keep to `SymbolicProduct.real_places`.

No state subsumes later ones if the roles keep the places, or if the rounds fill a channel. The search then starts
again, and unrolls the short loops.

A cycle of the graph may then be one that no run keeps to, since each round leaves fewer items: see `endless_runs`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

from planner.model.ast.theory import For
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.containers import parts_of, suffixes_in
from planner.model.logic.formulas import Guard, Sum, Value, all_of, at_most, both, equal, negate, symbols
from planner.model.logic.functions import Selector, calls_in
from planner.model.logic.places import ONE, all_conjuncts
from planner.model.logic.terms import Struct, Term, Traced, Unknown
from planner.model.semantics.unification import number
from planner.verifier.composition.product.dependencies import RestartSearch
from planner.verifier.composition.product.state import Party
from planner.verifier.composition.symbolic_product import SymbolicProduct

_FEW_ROUNDS = 10
_KEPT_PLACES = 4  # a state with so many places of one loop is taken to keep them all

Advance = tuple[int | None, ...]
"""How many items a move takes in each loop that its party is in, the outermost first. None if that is not known."""


class _Left(NamedTuple):
    """What a loop has yet to go through. Where its continuation is open, `start` is at most `end`."""

    term: Struct
    start: Sum
    end: Sum

    def starting(self, place: Sum) -> Struct:
        start, (first, second) = Unknown(place, types.INT), self.term.args
        if self.term.name == t.SUFFIX:
            return Struct(t.SUFFIX, (first, start))
        return Struct(t.RANGE, (Traced(start, first.own, first.via) if isinstance(first, Traced) else start, second))


def _left_in(party: Party, goal: Struct) -> Iterator[_Left]:
    for place, frame in reversed(party.machine.code.frames(goal) if goal.flags & t.SYMBOLIC else ()):
        for part in [part for arg in frame.args[:-1] for part in suffixes_in(arg)]:
            whole, start = parts_of(part)
            yield _Left(part, start, party.machine.context.domain.data.size(whole))
        items = t.peel(frame.args[-2]) if isinstance(place.program, For) and place.index else None
        if isinstance(items, Struct) and items.name == t.RANGE:
            low, high = map(number, map(t.peel, items.args))
            if low is not None and high is not None and (low.terms or high.terms):
                yield _Left(items, low, high.plus(ONE))


def _places(party: Party) -> list[_Left | None]:
    """All continuations must agree on one, since only some may be open."""
    if "places" not in party.memo:
        held = [_left_in(party, goal) for goal in party.point.threads]
        party.memo["places"] = [each[0] if len(set(each)) == 1 else None for each in zip(*held, strict=False)]
    return cast(list[_Left | None], party.memo["places"])


def advance(before: Party, after: Party) -> Advance:
    def taken(old: _Left | None, new: _Left | None) -> int | None:
        if old is None or new is None or old.end != new.end:
            return None
        step = new.start.plus(old.start, -1)
        return None if step.terms or step.constant < 0 else step.constant

    return tuple(map(taken, places, _places(after))) if (places := _places(before)) else ()


class Widening:
    def __init__(self, product: SymbolicProduct) -> None:
        self._product = product
        self._known: dict[tuple[Party, _Left, int], tuple[Party, Guard]] = {}
        self._least: dict[Sum, Sum] = {}  # for each symbol, the first place of its loop that was widened
        self._short: dict[object, Sum] = {}  # for each symbol of a short loop, where that loop ends

    def settled(self, party: Party, can: Callable[[Guard], bool]) -> Party:
        """Without the guards about such a loop that the way here decides. They would grow with each round."""
        if "doubtful" not in party.memo:
            guarded = {goal: guard for goal, guard in party.point.threads.items() if guard is not True}
            has_items = calls_in(guarded.values()) or self._product.real_places.keys() & symbols(guarded.values())
            party.memo["doubtful"] = has_items or any(any(_left_in(party, goal)) for goal in guarded)
        if not party.memo["doubtful"]:
            return party
        threads = {goal: not can(negate(guard)) or guard for goal, guard in party.point.threads.items() if can(guard)}
        return self._product.network.going_on(party, threads)

    def widened(self, party: Party, taken: Advance, picked: int) -> tuple[Party, Guard] | None:
        """The party with a symbol for the place that it has just come to, and what that symbol can be.

        `picked` counts its moves that brought new symbols, so no path has one of these symbols twice.
        """
        left = next((left for left, step in zip(_places(party), taken, strict=False) if step), None)
        findings = self._product.findings
        if not (left and findings.widens_loops) or (findings.unrolls_short_loops and self._is_short(left)):
            return None
        if (party, left, picked) not in self._known:
            self._known[party, left, picked] = self._anywhere(party, left)
        return self._known[party, left, picked]

    def _is_short(self, left: _Left) -> bool:
        """Such a loop ends of itself. With its real places the search ends too, even if the rounds are counted."""
        most = self._product.most(left.end.plus(left.start, -1))
        return most is not None and most < _FEW_ROUNDS

    def unroll_short_loops(self) -> None:
        """Starts the search again, if it has widened one."""
        if self._short:
            self._product.findings.unrolls_short_loops = True
            self._product.findings.doubts.clear()  # the next search raises again those that widening did not cause
            raise RestartSearch

    def _anywhere(self, party: Party, left: _Left) -> tuple[Party, Guard]:
        place = Sum.of(symbol := self._product.values.symbol("int"))
        self._product.real_places[symbol] = equal(place, left.start)
        if self._is_short(left):
            self._short[symbol] = left.end
        earlier = self._least.get(Sum(left.start.terms, 0)) if left.start.constant > 0 else None
        least = left.start if earlier is None else earlier
        if not calls_in([least]) and self._product.real_places.keys().isdisjoint(symbols([least])):
            self._least[place] = least  # any other bound may be forgotten, and would then not hold of the symbol

        def moved(term: Term) -> Term:
            if isinstance(term, Traced):
                return Traced(moved(term.value), term.own, term.via)
            if term is left.term:
                return left.starting(place)
            return t.map_arguments(term, moved) if isinstance(term, Struct) and term.flags & t.SYMBOLIC else term

        threads = {cast(Struct, moved(goal)): guard for goal, guard in party.point.threads.items()}
        is_inside = True not in threads.values() or at_most(place, left.end)
        low, high = self._product.most(least.times(-1)), self._product.most(left.end)
        if True in threads.values() and low is not None and high is not None:
            self._product.values.bounds[symbol] = -low, high  # so that rounds with no event still come to an end
            # Steps rely on these, so the state must still say so once the item that ended the loop is forgotten.
            is_inside = all_of([is_inside, at_most(Sum.of(-low), place), at_most(place, Sum.of(high))])
        return self._product.network.going_on(party, threads), both(at_most(least, place), is_inside)

    def remembered(self, given: Sequence[Guard], holes: Sequence[Value]) -> list[Guard]:
        """Without what was found out about the items that loops have passed, and that the state no longer holds."""

        def places(values: Sequence[Value]) -> set[object]:
            items = [call for call in calls_in(values) if isinstance(call.function, Selector) and call.arguments[1:]]
            fixed = [call.arguments for call in items if not call.number(1).terms]
            return {*fixed, *self._product.real_places.keys() & symbols(values)}

        held = places([hole for hole in holes if isinstance(hole, Sum)])
        ends = Counter([self._short[place] for place in held if place in self._short])
        if max(ends.values(), default=0) >= _KEPT_PLACES:
            self.unroll_short_loops()
        return [part for guard in given for part in all_conjuncts(guard) if places([part]) <= held]
