"""Abductive decisions, kept in a truth maintenance system (TMS) and revised by MaxSAT.

Between turns, the decisions are a set of abducibles from which the rules derive every goal that was not refused, and
not `false`, and of which none can be spared.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import count
from typing import TYPE_CHECKING

from planner.agents.bdi.grounding import Grounder
from planner.agents.bdi.secret_guard import without_secrets
from planner.agents.bdi.state import MODEL_ERRORS, AgentState, Turn, error_text, wildcard_pattern
from planner.agents.bdi.unplanned_task import Task
from planner.agents.member import Output, Remark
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
    """The goals are what the agent believes as `goal(G)`. After a `failure` it decides no more."""

    def __init__(self, state: AgentState, timeout: float) -> None:
        declared = state.theory.life
        assert declared
        self._state, self._timeout, self.network = state, timeout, Network()
        self._abducibles = [abducible.head for abducible in declared.abducibles]
        self._is_needed = bool(declared.inferences or declared.abducibles)
        self._steps: dict[Key, Step] = {}
        for rule in declared.conclusions():
            if agent_rules.is_step(state.theory, rule.head.key):
                self._steps[rule.head.key] = Step(wildcard_pattern(rule.head, "Argument"), rule.span)
        self._seen, self._ages = Store(), count()
        self._grounder = Grounder(state.machine.context, self._seen, self.network)
        self._goals: dict[Term, Struct] = {}  # each with the fact that holds it
        self._outbox: dict[Term, None] = {}
        self._nogoods: list[Justification] = []
        self.failure: str | None = None
        if self._is_needed:
            from planner.symbolic.tms.maxsat import TruthMaintainer

            self.maintainer = TruthMaintainer(self.network, self._is_assumable)

    def _is_assumable(self, proposition: Term) -> bool:
        unify = self._state.machine.context.unify
        alike = (a for a in self._abducibles if isinstance(proposition, Struct) and a.key == proposition.key)
        return any(unify(abducible, proposition, {}) is True for abducible in alike)

    def held(self) -> list[Term]:
        return [self._grounder.traced(p) for p, support in self.network.true.items() if support is None]

    def step(self) -> Turn:
        state = self._state
        if not self._is_needed or self.failure:
            return False
        try:
            if self._seen is not state.store and (yield from self._absorb_changes()):
                return True
            while state.to_justify:
                asker, decision = state.to_justify.popleft().args
                reasons = without_secrets(state.machine, self.why(t.plain(decision)), decision)
                state.raise_event(agent_rules.JUSTIFIED, asker, decision, reasons)
            return bool(state.raised) or (yield from self._act())
        except MODEL_ERRORS as error:
            self.failure = f"it can decide no more: {error_text(error)}"
            yield Remark(f"can decide no more: {error_text(error)}")
            return True

    def _absorb_changes(self) -> Turn:
        """Goals that it has already come first, and then new ones in their order."""
        store, network = self._state.store, self.network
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

    def _repair(self) -> Iterator[Output]:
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
                    yield Remark(f"finds that its beliefs alone break the constraint at {constraint.span.place}")
        self.maintainer.prune()

    def _refuse(self, goal: Term, reasons: list[Term]) -> Iterator[Output]:
        state, fact = self._state, self._goals.pop(goal)
        self.network.release(goal)
        store = state.store.draft()
        for held, _ in store.family((1, agent_rules.GOAL)):
            if t.plain(held) is t.plain(fact):
                store.put(held, False)
        state.store = store.finish()
        state.raise_event(agent_rules.UNMET, _goal_in(fact), without_secrets(state.machine, reasons, _goal_in(fact)))
        yield Remark(f"cannot meet {show(_goal_in(fact))}, because of {show(t.make_list(reasons))}")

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
        network, errors = self.network, self._grounder.errors
        changed = {p: was for p, was in network.before.items() if was != (p in network.true)}
        network.before.clear()
        yield from [Remark(failure) for failure in errors]
        errors.clear()
        for proposition in sorted(changed, key=lambda p: not changed[p]):
            traced, was = self._grounder.traced(proposition), changed[proposition]
            if self._is_assumable(proposition):
                yield Remark(f"{'withdraws' if was else 'decides'} {show(traced)}")
                if was:
                    self._state.raise_event(agent_rules.WITHDRAWN, traced)
            if was:
                self._outbox.pop(proposition, None)
            elif isinstance(proposition, Struct) and proposition.key in self._steps:
                self._outbox[proposition] = None
        return bool(changed or self._state.raised)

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
        state, step = self._state, self._steps[term.key]
        task = Task(state, state.threads(step, dict(zip(t.variables(step.term), term.args, strict=True))))
        done = yield from task.step()
        if task.failure:
            yield Remark(f"cannot carry out a decision: {task.failure}")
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
            found += self._ruled_out(goals)
        return list(dict.fromkeys(found))

    def _lost_without(self, decision: Term) -> list[Term]:
        self.network.withdraw(decision)
        lost = list(self.network.unmet)
        self.network.assume(decision)
        return lost

    def _ruled_out(self, goals: Iterable[Term]) -> Iterator[Term]:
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
