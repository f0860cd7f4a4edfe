"""Checks the first party's `fresh` against its peers' roles: none may put what it was told into such a value."""

from __future__ import annotations

from dataclasses import dataclass, field

from planner.model.ast.theory import own_terms
from planner.model.logic import records, types
from planner.model.logic.terms import Struct, Term, is_record
from planner.model.semantics import provenance
from planner.model.semantics.context import programs
from planner.model.step import forms
from planner.symbolic.cfa.builder import Problem
from planner.verifier.composition.product.state import GlobalState
from planner.verifier.composition.product.transitions import Move

Argument = tuple[object, ...]  # a peer, a kind of message from it, an argument of that, and any fields within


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
            for n, arg in enumerate(move.event.term.args):
                self.echoed.update(_places_with(ours, arg, (move.party, key, n)))
        elif move.kind == "receive" and move.party == 0:
            for offer in [offer.term for offer in first.at.incoming if offer.term.key == key]:
                self.trusted |= {(move.peer, key, n) for n, arg in enumerate(offer.args) if _has_fresh(arg)}
            self.trusted |= {
                (move.peer, key, *path) for _, path in forms.trusted(first.machine.context, move.event.term)
            }

    @property
    def is_violated(self) -> bool:
        return any(a[: len(b)] == b[: len(a)] for a in self.echoed for b in self.trusted)


def _places_with(origin: Struct, value: Term, place: Argument) -> list[Argument]:
    if is_record(value) and records.tail_of(value) is None:
        fields = records.fields_of(value).items()
        return [found for name, part in fields for found in _places_with(origin, part, (*place, name))]
    return [place] if origin in dict(provenance.origins_of(value)) else []


def has_fresh_values(role: Problem) -> bool:
    written = [term for part in programs(role.theory, role.query) for term in own_terms(part)]
    return bool(role.theory.fresh) or any(map(_has_fresh, written))


def _has_fresh(term: Term) -> bool:
    return any(pick.fresh for pick in types.picks_in(term))
