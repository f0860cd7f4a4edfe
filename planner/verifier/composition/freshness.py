"""Checks the first party's `fresh` against its peers' roles: none may put what it was told into such a value."""

from __future__ import annotations

from dataclasses import dataclass, field

from planner.model.ast.theory import own_terms
from planner.model.logic import types
from planner.model.logic.terms import Key, Term
from planner.model.semantics import provenance
from planner.model.semantics.context import programs
from planner.symbolic.cfa.builder import Problem
from planner.verifier.composition.product.state import GlobalState
from planner.verifier.composition.product.transitions import Move

Argument = tuple[int, Key, int]  # a peer, a kind of message from it, and an argument of that


@dataclass
class FreshnessCheck:
    echoed: set[Argument] = field(default_factory=set)
    trusted: set[Argument] = field(default_factory=set)

    def observe(self, state: GlobalState, move: Move) -> None:
        if not move.event or move.peer is None:
            return
        first, key = state.parties[0], move.event.term.key
        if move.kind == "send" and move.peer == 0:
            ours = provenance.of_sender(first.name)
            args = enumerate(move.event.term.args)
            self.echoed |= {(move.party, key, n) for n, arg in args if ours in dict(provenance.origins_of(arg))}
        elif move.kind == "receive" and move.party == 0:
            for offer in [offer.term for offer in first.at.incoming if offer.term.key == key]:
                self.trusted |= {(move.peer, key, n) for n, arg in enumerate(offer.args) if _has_fresh(arg)}

    @property
    def is_violated(self) -> bool:
        return not self.echoed.isdisjoint(self.trusted)


def has_fresh_values(role: Problem) -> bool:
    return any(_has_fresh(term) for part in programs(role.theory, role.query) for term in own_terms(part))


def _has_fresh(term: Term) -> bool:
    return any(pick.fresh for pick in types.picks_in(term))
