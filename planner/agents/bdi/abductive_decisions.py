"""The layer of revisable decisions: always a minimal consistent set that meets the agent's goals."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import count
from typing import TYPE_CHECKING

from planner.agents.bdi.grounding import Grounder
from planner.agents.bdi.secret_guard import discreet
from planner.agents.bdi.state import UNUSABLE, AgentState, Turn, any_like, why_not
from planner.agents.bdi.unplanned_task import Task
from planner.agents.member import Deed, Said
from planner.model.ast import agent_rules
from planner.model.ast.theory import Step
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, show
from planner.model.semantics import provenance
from planner.model.semantics.store import Store
from planner.symbolic.solver.budget import Budget
from planner.symbolic.solver.deadline import OutOfTime
from planner.symbolic.tms.network import Justification, Network

if TYPE_CHECKING:
    from planner.symbolic.tms.maxsat import Requirement


class Decisions:
    """The goals are what the agent believes as `goal(G)`. After `trouble` it decides no more."""

    def __init__(self, mind: AgentState, timeout: float) -> None:
        living = mind.theory.life
        assert living
        self._mind, self._timeout, self.network = mind, timeout, Network()
        self._abducibles = [abducible.head for abducible in living.abducibles]
        self._is_needed = bool(living.inferences or living.abducibles)
        self._steps: dict[Key, Step] = {}
        for rule in living.conclusions():
            if agent_rules.is_step(mind.theory, rule.head.key):
                self._steps[rule.head.key] = Step(any_like(rule.head, "Argument"), rule.span)
        self._seen, self._ages = Store(), count()
        self._grounder = Grounder(mind.machine.context, self._seen, self.network)
        self._goals: dict[Term, Struct] = {}  # each with the fact that holds it
        self._outbox: dict[Term, None] = {}
        self._nogoods: list[Justification] = []
        self.trouble: str | None = None
        if self._is_needed:
            from planner.symbolic.tms.maxsat import TruthMaintainer

            self.maintainer = TruthMaintainer(self.network, self._is_assumable)

    def _is_assumable(self, proposition: Term) -> bool:
        unify = self._mind.machine.context.unify
        alike = (a for a in self._abducibles if isinstance(proposition, Struct) and a.key == proposition.key)
        return any(unify(abducible, proposition, {}) is True for abducible in alike)

    def held(self) -> list[Term]:
        return [self._grounder.traced(p) for p, support in self.network.true.items() if support is None]

    def step(self) -> Turn:
        mind = self._mind
        if not self._is_needed or self.trouble:
            return False
        try:
            if self._seen is not mind.store and (yield from self._take_in()):
                return True
            while mind.to_justify:
                asker, decision = mind.to_justify.popleft().args
                reasons = discreet(mind.machine, self.why(t.plain(decision)), decision)
                mind.raise_event(agent_rules.JUSTIFIED, asker, decision, reasons)
            return bool(mind.raised) or (yield from self._act())
        except UNUSABLE as error:
            self.trouble = f"it can decide no more: {why_not(error)}"
            yield Said(f"can decide no more: {why_not(error)}")
            return True

    def _take_in(self) -> Turn:
        """Goals that it has already come first, and then new ones in their order."""
        store, network = self._mind.store, self.network
        changed, self._seen = _difference(self._seen, store), store
        self._grounder.follow(store, changed)
        about_goals = [fact for fact in changed if fact.name == "+" and _key_of(fact) == agent_rules.GOAL]
        for fact in about_goals:
            if not store.get(fact) and self._goals.get(goal := t.plain(_goal_in(fact))) is fact:
                del self._goals[goal]
                network.release(goal)
        yield from self._repair()
        for fact in about_goals:
            if store.get(fact) and (goal := t.plain(_goal_in(fact))) not in self._goals:
                self._goals[goal] = fact
                self._grounder.demand(_goal_in(fact))
                network.require(goal, next(self._ages))
                yield from self._repair()
        return (yield from self._announce())

    def _repair(self) -> Iterator[Deed]:
        """Of goals that cannot be met together, the newest is refused."""
        network = self.network
        while network.unmet or network.violated:
            try:
                conflict = self.maintainer.repair(Budget(self._timeout))
            except OutOfTime:
                if not network.unmet:
                    raise
                yield from self._refuse(max(network.unmet, key=network.goals.__getitem__), [Struct("too_hard")])
                continue
            if goals := [demand for demand in conflict if not isinstance(demand, Justification)]:
                newest = max(goals, key=network.goals.__getitem__)
                yield from self._refuse(newest, self._reasons(newest, conflict))
            elif conflict and isinstance(constraint := conflict[0], Justification):
                network.remove(constraint)
                if constraint not in self._nogoods:
                    yield Said(f"finds that its beliefs alone break the constraint at {constraint.span.place}")
        self.maintainer.prune()

    def _refuse(self, goal: Term, reasons: list[Term]) -> Iterator[Deed]:
        mind, fact = self._mind, self._goals.pop(goal)
        self.network.release(goal)
        store = mind.store.draft()
        for held, _ in store.family((1, agent_rules.GOAL)):
            if t.plain(held) is t.plain(fact):
                store.put(held, False)
        mind.store = store.finish()
        mind.raise_event(agent_rules.UNMET, _goal_in(fact), discreet(mind.machine, reasons, _goal_in(fact)))
        yield Said(f"cannot meet {show(_goal_in(fact))}, because of {show(t.make_list(reasons))}")

    def _reasons(self, goal: Term, conflict: list[Requirement]) -> list[Term]:
        """The facts and the other goals that stand in its way. With none, what clashes, or what no rule gives."""
        network, traced = self.network, self._grounder.traced
        constraints = [demand for demand in conflict if isinstance(demand, Justification)]
        rivals = [other for other in network.goals if other in conflict and other is not goal]
        ends = [p for p in network.cone([goal]) if not network.by_head.get(p) and not self._is_assumable(p)]
        return (
            [*self._facts_behind(constraints), *[self._goals[rival].args[0] for rival in rivals]]
            or [Struct("clash", (t.make_list(map(traced, constraint.body)),)) for constraint in constraints]
            or [Struct("no_way", (traced(end),)) for end in ends]
        )

    def _facts_behind(self, constraints: Iterable[Justification]) -> list[Term]:
        ways = [way for constraint in constraints for way in (constraint, *self.network.supports(constraint.body))]
        return sorted(dict.fromkeys([fact for way in ways for fact in way.facts]), key=show)

    def _announce(self) -> Turn:
        network, troubles = self.network, self._grounder.troubles
        changed = {p: was for p, was in network.before.items() if was != (p in network.true)}
        network.before.clear()
        yield from [Said(trouble) for trouble in troubles]
        troubles.clear()
        for proposition in sorted(changed, key=lambda p: not changed[p]):
            traced, was = self._grounder.traced(proposition), changed[proposition]
            if self._is_assumable(proposition):
                yield Said(f"{'withdraws' if was else 'decides'} {show(traced)}")
                if was:
                    self._mind.raise_event(agent_rules.WITHDRAWN, traced)
            if was:
                self._outbox.pop(proposition, None)
            elif isinstance(proposition, Struct) and proposition.key in self._steps:
                self._outbox[proposition] = None
        return bool(changed or self._mind.raised)

    def _act(self) -> Turn:
        """Sends or performs what has become true. If that cannot be done, the decisions behind it are revised."""
        if not self._outbox:
            while self._nogoods:
                self.network.remove(self._nogoods.pop())
            return False
        del self._outbox[proposition := next(iter(self._outbox))]
        assert isinstance(proposition, Struct)
        term = Struct(proposition.name, provenance.arguments(self._grounder.traced(proposition)))
        if not (yield from self._do(term)):
            reason = Struct("stopped", (Struct(term.name),))
            nogood = Justification(t.FALSE, (proposition,), (reason,), self._steps[term.key].span)
            self._nogoods.append(nogood)
            self.network.add(nogood)
            yield from self._repair()
            yield from self._announce()
        return True

    def _do(self, term: Struct) -> Turn:
        mind, step = self._mind, self._steps[term.key]
        task = Task(mind, mind.threads(step, dict(zip(t.variables(step.term), term.args, strict=True))))
        done = yield from task.step()
        if task.trouble:
            yield Said(f"cannot carry out a decision: {task.trouble}")
        return done

    def why(self, proposition: Term) -> list[Term]:
        """What it follows from, each goal that would fail without it, and what bars its rivals."""
        network, traced = self.network, self._grounder.traced
        if proposition not in network.true:
            return []
        supports = list(network.supports([proposition]))
        decisions = [
            p for p in dict.fromkeys([proposition, *[q for j in supports for q in j.body]]) if not network.true[p]
        ]
        found = [fact for support in supports for fact in support.facts]
        found += [Struct("decided", (traced(decision),)) for decision in decisions if decision is not proposition]
        for decision in decisions:
            goals = self._lost_without(decision)
            found += [Struct("needed_for", (_goal_in(self._goals[goal]),)) for goal in goals]
            found += self._barred(goals)
        return list(dict.fromkeys(found))

    def _lost_without(self, decision: Term) -> list[Term]:
        self.network.withdraw(decision)
        lost = list(self.network.unmet)
        self.network.assume(decision)
        return lost

    def _barred(self, goals: Iterable[Term]) -> Iterator[Term]:
        """Each other way to these goals that a constraint rules out, as things stand."""
        network = self.network
        for rival in network.cone(goals):
            if rival not in network.true and self._is_assumable(rival):
                network.assume(rival)
                facts = self._facts_behind(network.violated)
                network.withdraw(rival)
                if facts:
                    yield Struct("ruled_out", (self._grounder.traced(rival), t.make_list(facts)))


def _key_of(fact: Struct) -> Key | None:
    return fluent.key if isinstance(fluent := t.peel(fact.args[-1]), Struct) else None


def _goal_in(fact: Struct) -> Term:
    return provenance.arguments(fact.args[0])[0]


def _difference(old: Store, new: Store) -> list[Struct]:
    """The facts that one state has and the other has not."""
    found: list[Struct] = []
    for family in old.buckets | new.buckets:
        before, after = old.buckets.get(family), new.buckets.get(family)
        if before is not after:
            was, now = before.facts if before else {}, after.facts if after else {}
            found += [fact for fact in was if fact not in now] + [fact for fact in now if fact not in was]
    return found
