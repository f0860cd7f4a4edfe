"""Beliefs, with their closure written out.

A belief in normal form is `(operators, agents, positive, fluent)`: `B[a] M[b] -p` is `("BM", (a, b), False, p)`.
The unwritten `B[self]` is left out, so the first agent is `self` only in `M[self] …`, which is never stored.
"""

import itertools
from dataclasses import dataclass, replace
from functools import lru_cache

from planner.model.logic import terms as t
from tests.differential.reference.terms import bare, key, matches, opened, plain, variables


def normal(term, me):
    """The beliefs whose conjunction the term is."""
    found = []
    for operators, agents, positive, fluent in _pushed(term, True):
        chain = [("B", me), *zip(operators, agents, strict=True)]
        chain = [
            link for link, after in zip(chain, [*chain[1:], None], strict=True) if not after or after[1] != link[1]
        ]
        chain = chain[1:] if chain[0][0] == "B" else chain
        found.append(("".join(op for op, _ in chain), tuple(agent for _, agent in chain), positive, fluent))
    return found


def _pushed(term, positive):
    name = key(term) and key(term)[0]
    if name == t.DENIAL:
        return _pushed(opened(term)[1], not positive)
    if name not in t.MODALS:
        return [("", (), positive, term)]
    _, agent, inner = opened(term)
    if name == t.UNSURE:
        assert positive, "U under a denial is a disjunction"
        operator, rest = "M", _pushed(inner, True) + _pushed(inner, False)
    else:
        operator, rest = "B" if (name == t.BELIEVES) == positive else "M", _pushed(inner, positive)
    return [(operator + ops, (plain(agent), *agents), sign, fluent) for ops, agents, sign, fluent in rest]


def opposite(belief, me):
    """What we would believe if we believed that this belief is false."""
    operators, agents, positive, fluent = belief
    flipped = operators.translate(str.maketrans("BM", "MB"))
    return (
        (flipped[1:], agents[1:], not positive, fluent)
        if agents[:1] == (me,)
        else (flipped, agents, not positive, fluent)
    )


def _varied(belief, changeable):
    choices = ["BM" if operator == changeable else operator for operator in belief[0]]
    return [("".join(operators), *belief[1:]) for operators in itertools.product(*choices)]


def weaker(belief):
    return _varied(belief, "B")


def stronger(belief):
    return _varied(belief, "M")


def as_term(belief):
    operators, agents, positive, fluent = belief
    return (operators + "+-"[not positive], *agents, fluent)


@lru_cache(10_000)
def _is_instance(belief, general):
    return any(matches(as_term(pattern), as_term(belief)) for pattern in general)


@dataclass(frozen=True)
class Beliefs:
    """`held` are ground. `general` came with "every", and stand for all their instances but the `dropped`."""

    held: frozenset = frozenset()
    general: frozenset = frozenset()
    dropped: frozenset = frozenset()

    def has(self, belief):
        belief = plain(belief)
        return any(plain(held) == belief for held in self.held) or self.has_in_general(belief)

    def has_in_general(self, belief):
        return belief not in self.dropped and _is_instance(belief, self.general)

    def without(self, belief):
        """Drops all that implies the belief."""
        gone = set(map(plain, stronger(belief)))
        held = frozenset(held for held in self.held if plain(held) not in gone)
        return replace(self, held=held, dropped=self.dropped | set(filter(self.has_in_general, gone)))

    def adding(self, belief):
        if variables(as_term(belief)):
            return replace(self, general=self.general | set(weaker(belief)))
        return replace(self, held=self.held | set(weaker(belief)))

    def doubting_opposite(self, belief, me):
        return self.without(opposite(belief, me))

    def gaining(self, belief, me):
        doubted = self.doubting_opposite(belief, me)
        return doubted if belief[1][:1] == (me,) else doubted.adding(belief)

    def unsure(self, agent, fluent):
        return all(self.has(("M", (agent,), sign, fluent)) for sign in (True, False))

    def mentioned(self):
        """The pairs of one agent and a fluent of which something particular is on record."""
        return {(agents[0], plain(bare(f))) for _, agents, _, f in self.held | self.dropped if len(agents) == 1}
