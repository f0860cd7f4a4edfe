"""Which calls may overlap: Bernstein's conditions on what the steps of each read and write.

A proof takes one call at a time. The invariant: a step comes before the reply to an earlier call only if the two
commute. So each reply can be moved back to its call (Lipton's reduction), which gives a run of the proof.

A property reads too. A step that changes some of what a property reads counts as reading all of it, so two steps that
a property sees never change places.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from planner.language.policies.lookups import replies_to
from planner.language.static.read_write_sets import WHAT_WAS_TOLD, fluent_keys, overlap, reads
from planner.model.ast import lookups
from planner.model.ast import theory as n
from planner.model.logic.terms import Key
from planner.model.step import filters


@dataclass
class Access:
    """The fluents and events that some steps read and write. The clock and what parties were told are among them."""

    reads: set[Key] = field(default_factory=set)
    writes: set[Key] = field(default_factory=set)

    def __or__(self, other: Access) -> Access:
        return Access(self.reads | other.reads, self.writes | other.writes)

    def commutes_with(self, other: Access) -> bool:
        """What was told only grows, so two additions to it commute."""
        touched = self.reads | (self.writes - {WHAT_WAS_TOLD})
        return not (overlap(touched, other.writes) or overlap(other.reads, self.writes))


def of_event(theory: n.Theory, key: Key) -> Access:
    """By every kind of law that the step function applies to it. The event itself is written, for `done`."""
    effects = theory.effects.get(key, ())
    laws: list[n.Rule | n.Effect] = [*theory.tell.get(key, ()), *theory.possible.get(key, ()), *effects]
    beliefs = [belief for law in effects for belief in law.beliefs]
    beliefs += [outcome for law in theory.senses.get(key, ()) for outcome in law.outcomes]
    return Access(reads(theory, [law.condition for law in laws]), {key}.union(*map(fluent_keys, beliefs)))


def with_look_ups(theory: n.Theory, access: Access) -> Access:
    """With those that its reads may need, and those that they need in turn."""
    found = set[Key]()
    while todo := (access.reads & theory.comes_from.keys()) - found:
        found |= todo
        for step in [theory.comes_from[key].step for key in todo]:
            messages = [theory.messages[key].head for key in replies_to(theory, step)]
            events = [lookups.quiet(each) for each in (step, *messages)] if messages else [step]
            for event in events:
                access |= of_event(theory, event.key)
    return access | Access(writes=found)


def seen_by_properties(theory: n.Theory, writes: set[Key]) -> set[Key]:
    """What the properties of all queries read when such steps are taken. A `before` reads only at its own event."""
    found = set[Key]()
    for prop in _properties(theory):
        read, claim = reads(theory, [prop.condition]), prop.condition
        if overlap(set(filters.requirement(claim)) if isinstance(claim, n.Unmet) else read, writes):
            found |= read
    return found


def seen_by_goals(theory: n.Theory) -> set[Key]:
    """What the goals of all queries read. A conversation may end after any call, whatever that has changed."""
    return reads(theory, [prop.condition for prop in _properties(theory) if prop.kind == "goal"])


def seen_at(theory: n.Theory, writes: set[Key]) -> set[Key]:
    """What each `before` on one of these events reads."""
    claims = [prop.condition for prop in _properties(theory) if isinstance(prop.condition, n.Unmet)]
    return reads(theory, [claim.condition for claim in claims if writes & filters.requirement(claim).keys()])


def _properties(theory: n.Theory) -> list[n.Property]:
    return [prop for query in theory.queries.values() for prop in query.properties]
