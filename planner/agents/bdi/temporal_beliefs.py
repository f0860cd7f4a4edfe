"""Time, as beliefs: `now(T)`, `present(Event)` and `past(Event, T)`. Only those that the spec reads are kept."""

from __future__ import annotations

from planner.language.static.read_write_sets import temporal_fluents_read
from planner.model.ast import agent_rules
from planner.model.ast.theory import NOW
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term
from planner.model.semantics.store import Store
from planner.model.step.machine import Machine


def belief(key: Key, *arguments: Term) -> Struct:
    """The fact by which a state holds that the agent itself believes this."""
    return Struct("+", (Struct(key[0], arguments),))


class TemporalBeliefs:
    def __init__(self, machine: Machine) -> None:
        theory = machine.theory
        assert theory.life
        self._kept = temporal_fluents_read(theory, machine.query)
        self._context, self._expiries = machine.context, theory.life.expiries
        self._now: Struct | None = None
        self._past: dict[Term, Struct] = {}
        self._expiring: dict[Term, float] = {}

    @property
    def due(self) -> float | None:
        """When something is next forgotten."""
        return min(self._expiring.values(), default=None)

    def at(self, store: Store, now: float) -> Store:
        expired = [event for event, until in self._expiring.items() if until <= now]
        clock = belief(NOW, int(now)) if NOW in self._kept else None
        if not expired and clock is self._now:
            return store
        store = store.draft()
        for event in expired:
            del self._expiring[event]
            store.put(self._past.pop(event), False)
        for fact, holds in ((self._now, False), (clock, True)):
            if fact:
                store.put(fact, holds)
        self._now = clock
        return store.finish()

    def record(self, store: Store, event: Struct, time: float, is_pending: bool = False) -> Store:
        """An event is present while its reaction `is_pending`, and then past. A newer one replaces its like."""
        if agent_rules.PAST not in self._kept and agent_rules.PRESENT not in self._kept:
            return store
        store, bare = store.draft(), t.plain(event)
        if agent_rules.PRESENT in self._kept:
            store.put(belief(agent_rules.PRESENT, event), is_pending)
        if agent_rules.PAST in self._kept and not is_pending:
            if bare in self._past:
                store.put(self._past[bare], False)
            self._past[bare] = belief(agent_rules.PAST, event, int(time))
            store.put(self._past[bare], True)
            if rule := next((r for r in self._expiries if self._matches(r.event, bare)), None):
                self._expiring[bare] = time + rule.seconds
        return store.finish()

    def _matches(self, pattern: Struct, event: Term) -> bool:
        return self._context.unify(pattern, event, {}) is True
