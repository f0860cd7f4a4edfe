"""Which edges of a graph bring a value of the secret, where that is an incoming message or a fluent.

The secret of a run is the sequence of these values. For a message the value is the message. For a fluent it is what
one event makes the agent believe of it, which is NOTHING where a law for it applies and its condition fails. That
includes the denials that come with a rival value of a `one` fluent, and each doubt that tells something of the fluent:
one that a condition raises, or the other side by what it chooses to say.

A pattern with no open place has only one instance, so its secret is whether it comes. There the other replies to the
same wait, and the other outcomes of the same sensor, bring NOTHING. A pattern that spells out a part of what is said
hides that part too, so there the replies and outcomes of the same name bring NOTHING.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Value, any_of, both, negate, symbols, unless
from planner.model.logic.terms import Struct, Term, show
from planner.model.semantics.belief_revision import Change
from planner.model.semantics.derived.functional_fluents import denied_by
from planner.model.semantics.solutions import Env
from planner.model.semantics.unification import EvaluationError
from planner.model.step.events import Event
from planner.symbolic.cfa.graph import Drop, Edge, Graph, Location, Option
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.verifier.noninterference.first_beliefs import unsigned

NOTHING = Struct("nothing ")
_MAX_CASES = 64


class Case(NamedTuple):
    """Where the guard holds, an edge brings this value. The cases of an edge exclude each other."""

    guard: Guard
    value: Term


Brought = dict[Edge, list[Case]]


def brings(brought: Brought, edge: Edge) -> Guard:
    return any_of([case.guard for case in brought.get(edge, ())])


def read_by(brought: Brought) -> list[Value]:
    """All that the values, and whether they come, are worked out from."""
    cases = [case for some in brought.values() for case in some]
    return [*[case.guard for case in cases], *[leaf.value for case in cases for leaf in unknowns_in(case.value)]]


class SecretValues:
    """`graph` is the given one, with an edge for each value that a filter drops while a wait goes on.

    `doubt` says why its sequences may not be all that tell something, so that it can refute but not prove.
    """

    def __init__(self, graph: Graph, hidden: Term) -> None:
        self.context = graph.machine.context
        self.doubt: str | None = None
        self.pattern = t.plain(self.context.resolve(unsigned(hidden), {}))
        self.is_message = isinstance(hidden, Struct) and hidden.key in self.context.theory.messages
        self.brought: Brought = {}
        self.graph = graph
        if not (isinstance(hidden, Struct) and hidden.name == t.INPUT):
            self._add_drops()
            for option in [option for location in self.graph.locations[1:] for option in location.options]:
                self.brought |= self._of_option(option)

    def _of_option(self, option: Option) -> Brought:
        events = {edge: edge.event for edge in option.edges if edge.event}
        found = {edge: cases for edge in events if (cases := self._of_edge(edge, events[edge], len(events) > 1))}
        if not found:
            return found
        if not t.is_ground(self.pattern):
            kinds = {events[edge].term.key for edge in found} if self._spells_out_a_part() else set()
            return _padded(found, [edge for edge, event in events.items() if event.term.key in kinds])
        replies = [edge for edge, event in events.items() if event.kind != "after"]
        padded = _padded(found, replies)
        # Silence is no answer, unless it is the only other one.
        has_alternative = len({case.value for cases in padded.values() for case in cases}) > 1
        return padded if has_alternative else _padded(found, list(events))

    def _spells_out_a_part(self) -> bool:
        """The parties of a message only say which messages are meant."""
        assert isinstance(self.pattern, Struct)
        return not all(isinstance(part, t.Var) for part in self.pattern.args[2 * self.is_message :])

    def _of_edge(self, edge: Edge, event: Event, has_rivals: bool) -> list[Case]:
        if self.is_message:
            return self._of_message(event)
        own = [change for change in edge.changes if len(change.literal.subject) == 1]
        gained = self._said_by([change for change in own if change.sure])
        doubts = [change for change in own if not change.sure and self._tells(change, event, has_rivals)]
        cases = self._combinations([*gained, *_beyond(self._said_by(doubts), gained)])
        cases += self._nothing(unless(self._has_law(event), any_of([case.guard for case in cases])))
        is_own_step = event.kind in ("send", "action")
        if is_own_step and gained and any(guard is True and not t.flags_of(value) for guard, value in cases):
            self.doubt = (
                f"our own step `{event.term.name}` sets `{show(self.pattern)}`; hide what it is worked out from"
            )
            return []
        return cases

    def _said_by(self, changes: list[Change]) -> list[tuple[Guard, Term]]:
        """The instances of the pattern, and the denials of such, that the changes are about."""
        found: list[tuple[Guard, Term]] = []
        for change in changes:
            belief = t.plain(change.literal._replace(weak=False).term())
            said = [(self._matches(change.literal.subject[0]), belief), *denied_by(self.context, belief, self.pattern)]
            found += [(both(change.guard, guard), self._as_pattern(each)) for guard, each in said]
        return [(guard, belief) for guard, belief in found if guard is not False]

    def _tells(self, doubt: Change, event: Event, has_rivals: bool) -> bool:
        """A doubt that a step raises whatever is the case, as in `charge may cause charged`, says nothing."""
        laws = self.context.theory.effects.get(event.term.key, ())
        varies = doubt.guard is not True or bool(doubt.literal.fact.flags & t.SYMBOLIC)
        is_picked = event.kind == "receive" and (has_rivals or varies)
        return is_picked or any(law.condition and law.span == doubt.span for law in laws)

    def _of_message(self, event: Event) -> list[Case]:
        guard = event.kind == "receive" and self._matches(event.term)
        value = self.pattern if t.is_ground(self.pattern) else t.plain(event.term)
        return [] if guard is False else [Case(guard, value)]

    def _matches(self, term: Term) -> Guard:
        return self.context.unify(self.pattern, t.plain(term), {})

    def _nothing(self, guard: Guard) -> list[Case]:
        return [] if guard is False else [Case(guard, NOTHING)]

    def _combinations(self, gained: list[tuple[Guard, Term]]) -> list[Case]:
        """A case for each set of beliefs that one event may gain together."""
        cases: list[tuple[Guard, tuple[Term, ...]]] = [(True, ())]
        for guard, belief in gained:
            split = [case for g, old in cases for case in ((both(g, guard), (*old, belief)), (unless(g, guard), old))]
            cases = [case for case in split if case[0] is not False]
            if len(cases) > _MAX_CASES:
                raise Undecided(f"one event may change `{show(self.pattern)}` in over {_MAX_CASES} ways")
        return [Case(guard, Struct("gained ", tuple(dict.fromkeys(beliefs)))) for guard, beliefs in cases if beliefs]

    def _as_pattern(self, belief: Term) -> Term:
        if not t.is_ground(self.pattern):
            return belief
        return self.pattern if unsigned(belief) is belief else t.deny(self.pattern)

    def _has_law(self, event: Event) -> Guard:
        """Whether the event would gain or doubt the fluent or its denial, if the condition of some law held."""
        found = []
        for law in self.context.theory.effects.get(event.term.key, ()):
            env: Env = {}
            counts = law.sure or law.condition
            if counts and (fits := self.context.match_head(law.head, event.term, env)) is not False:
                found += [both(fits, self._may_be(belief, env)) for belief in law.beliefs]
        return any_of(found)

    def _may_be(self, belief: Term, env: Env) -> Guard:
        try:
            gained = t.plain(self.context.resolve(belief, env))
        except EvaluationError:  # it computes with what the law's condition binds
            fluent = unsigned(belief)
            return isinstance(fluent, Struct) and isinstance(self.pattern, Struct) and fluent.key == self.pattern.key
        gained = t.rename(gained, lambda var: t.Var(f"law {var.name}", var.index))
        denied = denied_by(self.context, gained, self.pattern)
        return any_of([self._matches(unsigned(gained)), *[guard for guard, _ in denied]])

    def _add_drops(self) -> None:
        """A dropped message changes no state, so it leads to a copy of its location at which only the wait is left."""
        waits = [(at, option) for at in self.graph.locations for option in at.options if self._dropped(option)]
        if not waits:
            return
        inputs, self.graph = set(self.graph.entry_edge.picks), self.graph.restricted(lambda _: True)
        for at, option in reversed(waits):
            source = self.graph.locations[at.index]
            wait = source.options[at.options.index(option)]
            after = _after_drop(source, wait)
            self.graph.locations.insert(source.index + 1, after)
            for drop, cases in self._dropped(option):
                edge = Edge(source, drop.guard, None, drop.choice, defined=dict(wait.edges[0].defined))
                edge.target, self.brought[edge] = after, cases
                source.options.append(Option("silent", drop.guard, [edge]))
                after.incoming.append(edge)
                if not inputs.union(edge.picks).issuperset(symbols([drop.rejected])):
                    self.doubt = f"a `told` rule for `{drop.event.term.name}` reads beliefs; test the value instead"
        for index, location in enumerate(self.graph.locations):
            location.index = index

    def _dropped(self, option: Option) -> list[tuple[Drop, list[Case]]]:
        found = [
            (drop, self._of_message(drop.event) if self.is_message else self._nothing(self._has_law(drop.event)))
            for drop in option.drops
        ]
        return [(drop, cases) for drop, cases in found if cases]


def _beyond(doubts: list[tuple[Guard, Term]], gained: list[tuple[Guard, Term]]) -> list[tuple[Guard, Term]]:
    """A law that applies for sure also might apply, which adds nothing."""
    left = [(unless(guard, any_of([g for g, sure in gained if sure is belief])), belief) for guard, belief in doubts]
    return [(guard, Struct("possibly ", (belief,))) for guard, belief in left if guard is not False]


def _padded(found: Brought, edges: list[Edge]) -> Brought:
    """Each of the edges brings NOTHING where it brings no value."""
    rest = {edge: negate(brings(found, edge)) for edge in edges}
    more = {edge: [*found.get(edge, ()), Case(guard, NOTHING)] for edge, guard in rest.items() if guard is not False}
    return found | more


def _after_drop(source: Location, wait: Option) -> Location:
    after = replace(source, incoming=[], options=[], phis=[], havocs=[], scope=[], is_head=False, dead=False, end=False)
    after.options.append(replace(wait, edges=[edge.copy_from(after) for edge in wait.edges]))
    return after
