"""Slicing by cone of influence: the fluents and events that can make a difference to some properties of a query.

The cone holds all that the properties, the program's tests, the preconditions and the filters read, and then all
that is read by a rule in it, by a law that changes a fluent in it, or by a law that could meet an error. A slice
stores no belief of the agent's own outside the cone, and drops the laws that can do nothing else.

The invariant: after the same events, the slice and the whole spec have the same continuations, the same record of who
was told what, and the same facts in the cone, with the same origins. So they offer the same options, meet the same
errors, and give those properties the same truth. Whatever is proved or refuted of one is so of the other.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from planner.model.ast import theory as n
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Var

ANYTHING: Key = ("any belief ", 0)
"""In a cone: some condition may ask about any fluent, so nothing can be left out."""

Cone = frozenset[Key]


class Slicer:
    """`reads` lists further conditions that runs will read, such as a plan's guards."""

    def __init__(self, theory: n.Theory, query: n.Query, reads: Iterable[n.Condition] = ()) -> None:
        self.theory = theory
        parts = _program(theory, query)
        events = dict.fromkeys([part.term.key for part in parts if isinstance(part, n.Step)])
        events |= {r.key: None for key in events for law in theory.expects.get(key, ()) for r in law.replies}
        gates = [
            law for table in (theory.possible, theory.told, theory.tell) for key in events for law in table.get(key, ())
        ]
        tests = [part.condition for part in parts if isinstance(part, n.Test | n.If | n.While)]
        conditions = [
            *reads,
            *tests,
            *[law.condition for law in gates],
            *[first.condition for first in theory.initially],
        ]
        self._roots = [key for condition in conditions for key in self._read_by(condition)]
        self._roots += [ANYTHING] if query.pending() else []
        self._roots += [key for secret in theory.secrets for key in self._keys(secret.term)]
        general = [belief for first in theory.initially for belief in first.beliefs if not t.is_ground(belief)]
        self._general = {key for belief in (*general, *[s.term for s in theory.secrets]) for key in self._keys(belief)}
        self._writers: dict[Key, list[n.Effect]] = {}  # the laws that matter only if this fluent does
        self._kept: set[n.Effect] = set()
        for law in [law for key in events for law in theory.effects.get(key, ())]:
            if self._is_plain(law):
                for belief in law.beliefs:
                    self._writers.setdefault(_fluent_key(belief), []).append(law)
            else:
                self._kept.add(law)
                self._roots += self._read_by(law.condition)

    def cone(self, properties: Iterable[n.Property]) -> Cone:
        roots = list(self._roots)
        for prop in properties:
            roots += [*self._read_by(prop.condition), *(() if prop.hidden is None else self._keys(prop.hidden))]
            # Each step reads a `before`, so one that cannot be read must have a slice that no other property shares.
            roots += [(prop.text, 0)] if isinstance(prop.condition, n.Unmet) else []
        return frozenset(reachable(roots, self._sources))

    def sliced(self, cone: Cone) -> n.Theory:
        """The theory without the laws that change nothing in the cone."""
        if ANYTHING in cone:
            return self.theory
        kept = self._kept.union(*[laws for key, laws in self._writers.items() if key in cone])
        effects = {key: [law for law in laws if law in kept] for key, laws in self.theory.effects.items()}
        return replace(self.theory, effects=effects)

    def _sources(self, key: Key) -> list[Key]:
        laws: list[n.Rule | n.Effect] = [*self.theory.rules.get(key, ()), *self._writers.get(key, ())]
        return [read for law in laws if law.condition for read in self._read_by(law.condition)]

    def _keys(self, term: Term) -> Iterator[Key]:
        """All that a term names, at any depth. An input names what its type lists."""
        for part in t.subterms(term):
            if isinstance(part, Struct):
                yield part.key
                if part.name == t.INPUT:
                    yield from self._keys(self.theory.inputs[str(part.args[0])].type.term)

    def _read_by(self, condition: n.Condition | None) -> Iterator[Key]:
        for atom in n.atoms(condition):
            if isinstance(atom, n.Holds):
                yield from [*self._keys(atom.term), *([ANYTHING] if _is_open(atom.term) else ())]
            elif isinstance(atom, n.Flow) and atom.relation == "learns":
                # Beliefs about others are always stored, so a subject that could be any fluent matters only for `self`.
                is_other = not t.flags_of(atom.agent) and atom.agent is not self.theory.agent
                yield from [*self._keys(atom.subject), *([ANYTHING] if _is_open(atom.subject) and not is_other else ())]

    def _is_plain(self, law: n.Effect) -> bool:
        """Whether it changes only the agent's own beliefs, and no run can meet an error in it."""
        bound = set(t.variables(law.head))
        if law.head.flags & t.UNEVALUATED or not self._cannot_fail(law.condition, bound):
            return False
        if not all(self._is_literal(belief) and bound.issuperset(t.variables(belief)) for belief in law.beliefs):
            return False
        key = law.head.key
        sensed = [outcome for sensor in self.theory.senses.get(key, ()) for outcome in sensor.outcomes]
        gained = [belief for other in self.theory.effects[key] if other.sure for belief in other.beliefs]
        rivals = [*gained, *sensed, *map(t.deny, sensed)] if law.sure else []
        return not any(_may_clash(belief, rival) for belief in law.beliefs for rival in rivals)

    def _cannot_fail(self, condition: n.Condition | None, bound: set[Var]) -> bool:
        """Whether it only looks up and matches. Adds the variables that it binds."""
        match condition:
            case n.And():
                return all(self._cannot_fail(part, bound) for part in condition.conditions)
            case n.Or():
                return all(self._cannot_fail(part, set(bound)) for part in condition.conditions)
            case n.Not():
                return self._cannot_fail(condition.condition, set(bound))
            case n.Holds():
                bound.update(t.variables(condition.term))
                return self._is_literal(condition.term) and _fluent_key(condition.term) not in self._general
            case n.Compare():
                sides = Struct("", (condition.left, condition.right))
                is_matching = condition.operator in ("=", "!=") and not sides.flags & t.UNEVALUATED
                return is_matching and bound.issuperset(t.variables(sides))
        return condition is None

    def _is_literal(self, belief: Term) -> bool:
        """A fluent or its denial, written out, with nothing to compute and no rivals."""
        fluent = _unsigned(belief)
        if not isinstance(fluent, Struct) or not fluent.name.isidentifier() or fluent.flags & t.UNEVALUATED:
            return False
        return fluent.key not in self.theory.rules and fluent.key not in self.theory.functions and fluent.key != n.DONE


def _program(theory: n.Theory, query: n.Query) -> list[n.Program]:
    """The parts of the query's program, and of all the procedures that it may call."""

    def inner(part: n.Program) -> Sequence[n.Program]:
        if isinstance(part, n.Step):
            return [clause.body for clause in theory.procedures.get(part.term.key, ())]
        return n.children(part)

    return list(reachable([query.program], inner))


def _unsigned(belief: Term) -> Term:
    return belief.args[0] if isinstance(belief, Struct) and belief.name == t.DENIAL else belief


def _fluent(belief: Term) -> Term:
    while isinstance(belief, Struct) and (belief.name == t.DENIAL or belief.name in t.MODALS):
        belief = belief.args[-1]
    return belief


def _fluent_key(belief: Term) -> Key:
    fluent = _fluent(belief)
    return fluent.key if isinstance(fluent, Struct) and fluent.name.isidentifier() else ANYTHING


def _is_open(belief: Term) -> bool:
    """Whether only a run can tell which fluent or event it is about."""
    fluent = _fluent(belief)
    if isinstance(fluent, Struct) and fluent.key == n.DONE:
        return _fluent_key(fluent.args[0]) == ANYTHING
    return _fluent_key(fluent) == ANYTHING and not (isinstance(fluent, Struct) and fluent.name == t.INPUT)


def _may_clash(literal: Term, belief: Term) -> bool:
    """Only a belief about another fluent, or a literal of the same sign, is sure not to contradict a literal."""
    if _fluent_key(belief) != _fluent_key(literal):
        return _fluent_key(belief) == ANYTHING
    return _unsigned(belief) is not _fluent(belief) or (_unsigned(belief) is belief) != (_unsigned(literal) is literal)
