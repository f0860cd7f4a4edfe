"""A BDI agent in layers: reactions above decisions above plans. They share one state and one gate."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from planner.agents.bdi.abductive_decisions import Decisions
from planner.agents.bdi.inbox import Inbox
from planner.agents.bdi.intentions import Intentions
from planner.agents.bdi.reactions import Reactions
from planner.agents.bdi.state import AgentState
from planner.agents.member import Dropped, Member, MemberStatus, Output
from planner.analysis.soundness.agent_layers import doubts
from planner.language.static.secret_places import secret_places
from planner.model.ast import theory as n
from planner.model.ast.agent_rules import idle_query
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import Struct, Term
from planner.model.semantics.masking import SecretPlaces
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import LocalEffects


class BdiAgent(Member):
    """It takes one turn to a tick, so that messages can come in between its steps."""

    keeps_origins = True

    def __init__(
        self,
        theory: n.Theory,
        query: n.Query | None,
        inputs: Mapping[str, Term],
        effects: LocalEffects,
        conversation: str = "society",
        seed: int | None = None,
        timeout: float = 30,
        secrets: SecretPlaces | None = None,
    ) -> None:
        self.agent, query = theory.agent, query or idle_query(theory)
        self.secret_places = secret_places(theory, query) if secrets is None else secrets
        self.state = AgentState(theory, query, inputs, conversation, effects, seed, self.secret_places)
        self.mask = self.state.mask
        doubted = doubts(self.state.theory, self.state.query)
        _require_enforceable(self.state, doubted)
        is_disturbed = any(claim.kind == "finishes" for claim in doubted)
        self.decisions = Decisions(self.state, timeout)
        self._reactions, self._intentions = Reactions(self.state), Intentions(self.state, timeout, is_disturbed)
        self._inbox = Inbox(self.state, self._reactions, self._intentions)
        self.has_work = True

    def has_room_for(self, message: Message) -> bool:
        return self._inbox.has_room_for(message)

    def take(self, message: Message, now: float) -> Iterator[Output]:
        self._wake(now)
        return self._inbox.arrive(message)

    def require_perceivable(self, event: Struct) -> None:
        if event.key in self.state.theory.messages or not self._reactions.has_rule_for(event.key):
            hint = "an event counts only where the spec has an `on` rule for it, so that a proof can allow for it"
            raise DylogError(Diagnostic(f"{self.agent} perceives no `{event.name}`", hint=hint))

    def perceive(self, event: Struct, now: float) -> Iterator[Output]:
        self.require_perceivable(event)
        self._wake(now)
        return self._inbox.perceive(event)

    def _wake(self, now: float) -> None:
        self._reactions.pass_time(now)
        self.state.advance(now)
        self.has_work = True

    def due(self) -> float | None:
        if self.has_work:
            return self.state.now
        forgetting = [] if (due := self.state.temporal.due) is None else [due]
        return min([*self._reactions.deadlines(), *self._intentions.deadlines(), *forgetting], default=None)

    def tick(self, now: float) -> Iterator[Output]:
        """One step of the highest layer that has one to take."""
        self._wake(now)
        yield from self._inbox.read()
        for layer in (self._reactions, self.decisions, self._intentions):
            if (yield from layer.step()):
                return
        self.has_work = bool(self.state.raised)

    def finish(self) -> list[Output]:
        return [Dropped(message.term, f"{self.agent} never read it") for message in self._inbox.unread]

    def member_status(self) -> MemberStatus:
        if self.decisions.failure:
            return MemberStatus("broken", self.decisions.failure)
        planned, waits = self._intentions.member_status(), self._reactions.waits()
        if waits and planned.status in ("quiet", "completed"):
            return MemberStatus("waiting", f"the reaction at {waits[0].span.place} is still under way")
        return planned


def _require_enforceable(state: AgentState, reasons: Mapping[n.Property, str]) -> None:
    """The gate can hold a property that is true at first and speaks of single states."""
    for claim in state.query.properties:
        if claim.kind == "hides" and claim in reasons:
            raise DylogError(Diagnostic(f"no gate can keep {claim.title}: {reasons[claim]}", claim.span))
        if claim.kind not in ("always", "never"):
            continue
        holds_at_first = state.machine.holds(state.first, claim.condition)
        if holds_at_first is (claim.kind == "never"):
            raise DylogError(
                Diagnostic(f"{claim.title} is broken before {state.theory.agent} does anything", claim.span)
            )
