"""Leaves out of a state the facts that only properties read. Two states that agree on the rest have the same runs.

Without that, each round of a loop that leaves no trace in a log would be new, and the search could not end.
"""

from __future__ import annotations

from dataclasses import replace

from planner.model.semantics.context import TrackedHistory
from planner.model.semantics.store import HAPPENED, OCCURRED, UNMET, Family, Store
from planner.symbolic.cfa.builder import Problem
from planner.verifier.composition.product.state import GlobalState, Party
from planner.verifier.composition.search.subsumption import unread_fluents


class ReadByProgram:
    def __init__(self, role: Problem) -> None:
        bare = replace(role, query=replace(role.query, properties=()))
        self._needs, self._unread = TrackedHistory(bare.theory, bare.query), unread_fluents([bare])

    def __call__(self, state: GlobalState) -> GlobalState:
        party = state.parties[0]
        store = Store({family: facts for family, facts in party.point.store.buckets.items() if self._is_read(family)})
        return state._replace(parties=(Party(party.machine, party.point._replace(store=store), party.records),))

    def _is_read(self, family: Family) -> bool:
        kind, about = family
        if kind in (HAPPENED, OCCURRED):
            return self._needs.any_event or about in self._needs.events
        is_own_belief = kind == 1  # a family of beliefs is named by its depth
        return kind != UNMET and not (is_own_belief and about in self._unread)
