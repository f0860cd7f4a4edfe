"""Read and write sets: the fluents and events that a program may read, change and receive, told from its text.

The sets are over-approximations, so if one footprint's writes do not overlap another's reads, the first cannot affect
the second.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from planner.language.patterns import direction, inputs_in, is_a, is_named, may_match, strip_prefixes, structs
from planner.model.ast import agent_rules
from planner.model.ast import theory as n
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Var
from planner.model.semantics.context import conditions
from planner.model.semantics.store import AWAITED, TOLD, Family

ANYTHING: Key = ("any belief ", 0)
WHAT_WAS_TOLD: Key = ("told ", 0)
_Bindings = dict[Var, Term]
_Law = TypeVar("_Law", n.Rule, n.Effect, n.Senses, n.Expects)


def overlap(reads: set[Key], writes: set[Key]) -> bool:
    """Only `learns` and `came_from` read what was told, and only a message of ours adds to it."""
    if (ANYTHING in reads and writes - {WHAT_WAS_TOLD}) or (ANYTHING in writes and reads - {WHAT_WAS_TOLD}):
        return True
    return bool(reads & writes)


def temporal_fluents_read(theory: n.Theory, query: n.Query) -> set[Key]:
    """Which of `now`, `past` and `present` the agent has to keep up."""
    read = [term for condition in conditions(theory, query) for term in n.terms_in(condition)]
    return {part.key for term in read for part in structs(term)}.intersection(agent_rules.TIMELY)


@dataclass(eq=False, repr=False)
class Footprint:
    """Fluents and events, by name and arity. `uncontrolled` holds the writes that a peer or the environment picks."""

    theory: n.Theory
    reads: set[Key] = field(default_factory=set)
    writes: set[Key] = field(default_factory=set)
    uncontrolled: set[Key] = field(default_factory=set)
    received: list[Struct] = field(default_factory=list)
    sent: list[Struct] = field(default_factory=list)
    _entered: set[n.Clause] = field(default_factory=set)

    def may_receive(self, message: Struct) -> bool:
        return any(may_match(pattern, message) for pattern in self.received)

    def depends_on(self, family: Family) -> bool:
        """Whether these facts of a state can make a difference to it."""
        if family[0] in (TOLD, AWAITED):
            return WHAT_WAS_TOLD in self.reads and family[0] == TOLD
        return ANYTHING in self.reads or family[1] in self.reads

    def add_program(self, program: n.Program, caller: Term | None = None) -> Footprint:
        """`caller` is the variable that holds the sender of the message that the program answers."""
        todo = [(program, caller)]
        while todo:
            body, sender = todo.pop()
            for part in n.parts(body):
                if isinstance(part, n.Test | n.If | n.While):
                    self.add_condition(part.condition)
                elif isinstance(part, n.Step) and part.term.key in self.theory.procedures:
                    todo += [(clause.body, None) for clause in self._enter(part.term)]
                elif isinstance(part, n.Step):
                    self._step(part.term, sender)
        return self

    def _enter(self, call: Struct) -> list[n.Clause]:
        clauses = [c for c in self.theory.procedures[call.key] if c not in self._entered and may_match(c.head, call)]
        self._entered.update(clauses)
        return clauses

    def add_condition(self, condition: n.Condition | None, bindings: _Bindings | None = None) -> Footprint:
        todo = [(atom, bindings or {}) for atom in n.atoms(condition)]
        while todo:
            for key in self._keys_read(*todo.pop()):
                if key not in self.reads:
                    self.reads.add(key)
                    todo += [
                        (inner, {}) for rule in self.theory.rules.get(key, ()) for inner in n.atoms(rule.condition)
                    ]
        return self

    def _keys_read(self, atom: n.Holds | n.Compare | n.Flow, bindings: _Bindings) -> list[Key]:
        if isinstance(atom, n.Compare):
            return []
        if isinstance(atom, n.Holds):
            return self._fluents(atom.term, bindings)
        return [WHAT_WAS_TOLD, *(self._fluents(atom.subject, bindings) if atom.relation == "learns" else ())]

    def _fluents(self, belief: Term, bindings: _Bindings) -> list[Key]:
        """An input is a fluent only where its type lists one."""
        if is_a(named := strip_prefixes(belief), t.INPUT):
            return _fluent_keys(self.theory.inputs[str(named.args[0])].type.members or (), {})
        return _fluent_keys([belief], bindings)

    def _step(self, term: Struct, caller: Term | None) -> None:
        theory = self.theory
        way = direction(term, theory.agent) if term.key in theory.messages else None
        if way in ("in", "either") or term.key == n.AFTER:
            self.add_incoming(term)
        if way != "in":
            for law, bindings in _laws((*theory.possible.get(term.key, ()), *theory.tell.get(term.key, ())), term):
                self.add_condition(law.condition, bindings)
            changed = self.effects(term)
            for sensor, bindings in _laws(theory.senses.get(term.key, ()), term):
                changed.update(_fluent_keys(sensor.outcomes, bindings))
                self.uncontrolled |= changed
            self.writes |= changed
        if way in ("out", "either"):
            self._send(term, caller)

    def add_incoming(self, event: Struct) -> None:
        """A message that comes, a time-out, or an event of the world's."""
        if event.key in self.theory.messages:
            self.received.append(event)
            self.reads.update((agent_rules.SYNONYM, agent_rules.SYMMETRIC))
        for rule, bindings in _laws(self.theory.told.get(event.key, ()), event):
            self.add_condition(rule.condition, bindings)
        self.add_uncontrolled(self.effects(event))

    def add_uncontrolled(self, keys: Iterable[Key]) -> None:
        self.uncontrolled.update(keys)
        self.writes |= self.uncontrolled

    def effects(self, event: Struct) -> set[Key]:
        """What the event may change. What its laws read is added to `reads`."""
        changed = {event.key}
        for law, bindings in _laws(self.theory.effects.get(event.key, ()), event):
            self.add_condition(law.condition, bindings)
            changed.update(_fluent_keys(law.beliefs, bindings))
        return changed

    def _send(self, message: Struct, caller: Term | None) -> None:
        self.sent.append(message)
        carried = message.args[2:] if isinstance(caller, Var) and message.args[1] is caller else message.args[1:]
        if not all(t.is_ground(part) and not inputs_in(part) for part in carried):
            self.writes.add(WHAT_WAS_TOLD)
            self.writes.update([secret.term.key for secret in self.theory.secrets if isinstance(secret.term, Struct)])
        self.writes.update([inner.key for part in carried for inner in structs(part)])
        for law, bindings in _laws(self.theory.expects.get(message.key, ()), message):
            for reply in law.replies:
                self.add_incoming(Struct(reply.name, tuple([_substituted(arg, bindings) for arg in reply.args])))


def _laws(laws: Iterable[_Law], step: Struct) -> Iterator[tuple[_Law, _Bindings]]:
    """Those that may apply, each with what the step has in the places of its variables."""
    for law in laws:
        if may_match(law.head, step):
            yield law, {own: given for own, given in zip(law.head.args, step.args, strict=True) if isinstance(own, Var)}


def _substituted(term: Term, bindings: _Bindings) -> Term:
    return t.rename(term, lambda var: bindings.get(var, var))


def reads(theory: n.Theory, tests: Iterable[n.Condition | None]) -> set[Key]:
    """The fluents, events and defined predicates that the conditions may read, however indirectly."""
    footprint = Footprint(theory)
    for condition in tests:
        footprint.add_condition(condition)
    return footprint.reads


def fluent_keys(belief: Term) -> set[Key]:
    return set(_fluent_keys([belief], {}))


def _fluent_keys(beliefs: Iterable[Term], bindings: _Bindings) -> list[Key]:
    """A state files what others believe to be done under `done`, whatever the event."""
    found = []
    for belief in beliefs:
        fluent = strip_prefixes(_substituted(belief, bindings))
        while is_a(fluent, t.TOPIC) or (is_named(fluent) and fluent.key == n.DONE):
            found += [n.DONE] if fluent.key == n.DONE else []
            fluent = strip_prefixes(fluent.args[0])
        found.append(fluent.key if is_named(fluent) else ANYTHING)
    return found
