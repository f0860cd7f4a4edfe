"""Deliberation: which desires are active, and a proved plan for one of them from the agent's present state."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from planner.agents.bdi.conflict_prediction import Conflict, ConflictPredictor
from planner.agents.bdi.state import MODEL_ERRORS, AgentState, error_text
from planner.agents.member import NoPlan, Output, Remark
from planner.analysis.plan import find_plan
from planner.analysis.soundness.agent_layers import footprint_of
from planner.language.static.read_write_sets import Footprint
from planner.model.ast import agent_rules
from planner.model.ast import theory as n
from planner.model.ast.theory import Desire
from planner.model.diagnostics import Span
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Struct, Term, show
from planner.model.results import Planning
from planner.model.semantics.solutions import Env
from planner.model.semantics.store import Bucket, Store
from planner.model.step.continuations import Code, Threads
from planner.model.step.events import Point, resumed
from planner.runtime.core.plan_runner import PlanRunner

_REMEMBERED_PLANS = 2000
_MOST_CONFLICTS = 20
_SAFETY = ("always", "never")


class Objective(NamedTuple):
    """The query, or one instance of a desire. `threads`, in the labels of `code`, is where its program begins."""

    call: Struct
    query: n.Query
    footprint: Footprint
    threads: Threads
    code: Code
    desire: Desire | None = None
    values: tuple[Term, ...] = ()  # of the variables that its goal shares with its condition

    @property
    def name(self) -> Term:
        return t.plain(self.call)

    @property
    def hides(self) -> bool:
        return any(claim.kind == "hides" for claim in self.query.properties)

    def differs(self, old: Store, new: Store) -> bool:
        """Whether two states differ in anything that its plans can rely on."""
        changed = [f for f in old.buckets.keys() | new.buckets.keys() if old.buckets.get(f) is not new.buckets.get(f)]
        return any(self.footprint.depends_on(f) and dict(old.family(f)) != dict(new.family(f)) for f in changed)

    def basis(self, store: Store) -> frozenset[Struct]:
        relevant = [bucket for family, bucket in store.buckets.items() if self.footprint.depends_on(family)]
        return frozenset([fact for bucket in relevant for fact in bucket.facts])


class Deliberation:
    def __init__(self, state: AgentState, timeout: float) -> None:
        assert state.theory.life
        self._state, self._timeout, self._predictor = state, timeout, ConflictPredictor(state.theory, timeout)
        self._theory = replace(state.theory, inputs={name: _fixed(x, state) for name, x in state.theory.inputs.items()})
        self._desires = {desire: self._query_for(desire) for desire in state.theory.life.desires}
        self._footprints = {desire: footprint_of(state.theory, query) for desire, query in self._desires.items()}
        self._plans: dict[object, PlanRunner | None] = {}
        self._settled: set[Term] = set()
        self._sent: dict[Term, dict[Term, None]] = {}
        self._remarks: list[str] = []

    def remarks(self) -> list[Output]:
        said, self._remarks = self._remarks, []
        return [Remark(text) for text in said]

    def _query_for(self, desire: Desire) -> n.Query:
        standing = [claim for claim in self._state.query.properties if claim.kind in _SAFETY]
        goals = [n.Property("goal", f"goal {desire.goal.span.text}", desire.span, desire.goal)] if desire.goal else []
        properties = (n.Property("finishes", "finishes", desire.span), *standing, *goals)
        return n.Query(desire.call.term.name, (), desire.call, properties, False, desire.span)

    def of_query(self) -> tuple[Objective, PlanRunner]:
        """The first plan is the one that `dylog plan` finds: for all values of the inputs, with every property."""
        state, query = self._state, self._state.query
        role = self._proved(state.theory, query, predicts_conflicts=True)
        footprint = footprint_of(state.theory, query)
        return Objective(Struct(query.name), query, footprint, role.first.point.threads, role.machine.code), role

    def options(self) -> list[Objective]:
        """One that has been settled comes back only after its condition has ceased to hold."""
        found: dict[Term, Objective] = {}
        evaluator = self._state.machine.evaluator(self._state.point())
        for desire in self._desires:
            try:
                for objective in [self._instance(desire, env) for _, env in evaluator.solve(desire.condition, {})]:
                    found.setdefault(objective.name, objective)
            except MODEL_ERRORS as error:
                self._remarks.append(f"cannot weigh the desire at {desire.span.place}: {error_text(error)}")
        self._settled &= found.keys()
        self._sent = {name: sent for name, sent in self._sent.items() if name in found}
        return [objective for name, objective in found.items() if name not in self._settled]

    def _instance(self, desire: Desire, env: Env) -> Objective:
        state, query = self._state, self._desires[desire]
        resolve = state.machine.context.resolve
        call = resolve(desire.call.term, env)
        assert isinstance(call, Struct)
        shared = {var: resolve(var, env) for var in t.variables(*n.terms_in(desire.goal)) if var in env}
        if desire.goal and shared:
            known = [n.Compare("=", var, value, desire.span) for var, value in shared.items()]
            goal = replace(query.properties[-1], condition=n.And((*known, desire.goal), desire.goal.span))
            query = replace(query, properties=(*query.properties[:-1], goal))
        threads = state.threads(desire.call, env)
        return Objective(
            call, query, self._footprints[desire], threads, state.machine.code, desire, tuple(shared.values())
        )

    def settle(self, objective: Objective) -> None:
        self._settled.add(objective.name)
        self._sent.pop(objective.name, None)

    def note_sent(self, objective: Objective, message: Struct) -> None:
        self._sent.setdefault(objective.name, {})[t.plain(message)] = None

    def plan(
        self, objective: Objective, threads: Threads, awaited: Bucket | None, from_start: bool = False
    ) -> PlanRunner | None:
        """A plan that begins a program again may not repeat a message that an earlier attempt has sent."""
        point = self._state.point(threads, awaited)
        sent = tuple(self._sent.get(objective.name, ())) if from_start else ()
        key = (
            objective.desire,
            objective.values,
            tuple(threads),
            sent,
            objective.basis(point.store),
            awaited and tuple(awaited.facts),
        )
        if key not in self._plans:
            if len(self._plans) >= _REMEMBERED_PLANS:
                self._plans.clear()
            self._plans[key] = self._plan_from(objective, point, sent)
        return self._plans[key]

    def _plan_from(self, objective: Objective, point: Point, sent: tuple[Term, ...]) -> PlanRunner | None:
        if objective.hides:
            self._remarks.append("cannot plan again: `hides` speaks of whole conversations")
            return None
        properties = tuple([claim for claim in objective.query.properties if claim.kind != "sometimes"])
        try:
            query = resumed(replace(objective.query, properties=properties), point, objective.code)
            is_unbegun = point.threads == objective.threads and not self._sent.get(objective.name)
            return self._proved(_without(self._theory, sent), query, predicts_conflicts=is_unbegun)
        except NoPlan as failure:
            if failure.status == "unknown":
                self._remarks.append(
                    f"cannot tell whether {show(objective.call)} has a plan: {failure.diagnostics[0].hint}"
                )
        except MODEL_ERRORS as error:
            self._remarks.append(f"cannot plan {show(objective.call)}: {error}")
        return None

    def _proved(self, theory: n.Theory, query: n.Query, predicts_conflicts: bool) -> PlanRunner:
        """Each conflict that is foreseen raises the goal of doing without the message that leads to it.

        A peer's role is known from its beginning, so this `predicts_conflicts` only before the conversation has begun.
        """
        predicted = None
        for _ in range(_MOST_CONFLICTS):
            planning = find_plan(theory, query, self._timeout)
            if planning.plan is None:
                break
            if not predicts_conflicts or not (conflict := self._predictor.conflict(planning.plan)):
                return PlanRunner(planning.plan, self._state.inputs, self._state.mask.secret_places)
            self._raise(conflict)
            peer = self._state.mask.agent(conflict.peer)
            predicted = Planning(query.name, "unknown", reason=f"it foresees a conflict with {peer}")
            if conflict.message is None:
                break
            theory = _without(theory, (conflict.message,))
        raise NoPlan(theory, planning if predicted is None else predicted)

    def _raise(self, conflict: Conflict) -> None:
        """The values in the message are the solver's, which may be those of the inputs, so the event has its name."""
        peer, message, reason = conflict
        mask = self._state.mask
        after = f" after {mask.message(message)}" if message else ""
        self._remarks.append(f"foresees a conflict with {mask.agent(peer)}{after}{mask.remark(reason)}")
        self._state.raise_event(agent_rules.CONFLICT, peer, Struct(message.name if message else "waiting"))


def _without(theory: n.Theory, messages: tuple[Term, ...]) -> n.Theory:
    tell, span = {key: list(rules) for key, rules in theory.tell.items()}, Span(theory.sources[0], 0, 0)
    for message in messages:
        assert isinstance(message, Struct)
        tell.setdefault(message.key, []).append(n.Rule(message, n.Holds(t.FALSE, span), span))
    return replace(theory, tell=tell) if messages else theory


def _fixed(declared: n.Input, state: AgentState) -> n.Input:
    """What has happened rests on the value that an input has, so a new proof is about that value."""
    value = state.inputs[declared.name]
    return replace(declared, type=types.exactly(value))
