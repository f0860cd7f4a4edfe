"""Incoming messages: each is filtered, interpreted by the ontology, and dispatched to the layer that takes it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from planner.agents.bdi.intentions import Intentions
from planner.agents.bdi.ontology import ontology, readings
from planner.agents.bdi.reactions import Reactions
from planner.agents.bdi.state import MODEL_ERRORS, AgentState, Turn
from planner.agents.member import Dropped, Output, Remark
from planner.language.patterns import may_match
from planner.model.ast import agent_rules
from planner.model.logic.terms import Struct, Term
from planner.model.step import filters
from planner.runtime import limits
from planner.runtime.core.conversation import Message
from planner.runtime.core.gate import Stopped

_MOST_UNCLEAR = 32  # messages that were not understood are read again when a word is learnt


class Inbox:
    def __init__(self, state: AgentState, reactions: Reactions, intentions: Intentions) -> None:
        self._state, self._reactions, self._intentions = state, reactions, intentions
        self.unread: list[Message] = []
        self._unclear: deque[Message] = deque(maxlen=_MOST_UNCLEAR)
        self._ontology = ontology(state.store)

    def has_room_for(self, message: Message) -> bool:
        waiting = sum(other.term.args[0] is message.term.args[0] for other in self.unread)
        return waiting < limits.UNREAD and not self._reactions.is_full

    def arrive(self, message: Message) -> Iterator[Output]:
        (sender, receiver), agent = message.term.args[:2], self._state.theory.agent
        if receiver is not agent or sender is agent:
            yield Dropped(message.term, f"it does not come to {agent} from another agent")
        elif not self.has_room_for(message):
            yield Dropped(message.term, f"{agent} has too much to deal with already")
        else:
            self.unread.append(message)
            yield from self.read()

    def read(self) -> Iterator[Output]:
        """A message that a task may be about to wait for stays, and so do its sender's later ones."""
        while self._state.raised:
            yield from self.perceive(self._state.raised.popleft())
        held: set[Term] = set()
        for message in list(self.unread):
            if (sender := message.term.args[0]) in held or self._is_early(message.term):
                held.add(sender)
            elif (yield from self._handle(message)):
                self.unread.remove(message)
        if self._ontology != (known := ontology(self._state.store)):
            self._ontology = known
            for message in list(self._unclear):
                if (yield from self._dropping_on_error(message, self._understand(message))):
                    self._unclear.remove(message)

    def _is_early(self, message: Struct) -> bool:
        """Its words may yet be read otherwise, so only its sender counts and, if a reaction could take it, its name."""
        tasks = [*self._reactions.about_to_listen(), *self._intentions.about_to_listen()]
        awaited = [p for task in tasks for p in task.received if may_match(p.args[0], message.args[0])]
        return any(p.key == message.key or not self._reactions.has_rule_for(message.key) for p in awaited)

    def perceive(self, event: Struct) -> Iterator[Output]:
        """An event that no `on` rule fits passes unnoticed."""
        try:
            self._reactions.trigger(event)
        except (Stopped, *MODEL_ERRORS) as error:
            yield Remark(f"cannot take in {event.name}: {error}")

    def _handle(self, message: Message) -> Turn:
        """False if it is left for later."""
        return (yield from self._dropping_on_error(message, self._dispatch(message)))

    def _dropping_on_error(self, message: Message, work: Turn) -> Turn:
        try:
            return (yield from work)
        except Stopped as stopped:
            yield Dropped(message.term, stopped.reason)
        except MODEL_ERRORS:
            yield Dropped(message.term, f"the rules of {self._state.theory.agent} cannot be applied to its values")
        return True

    def _dispatch(self, message: Message) -> Turn:
        state, term = self._state, message.term
        if term.key in state.theory.messages:
            if (yield from self._understand(message)):
                return True
            if self._intentions.defers(term):
                return False
            if self._intentions.is_late(term):
                yield Dropped(term, f"{state.theory.agent} no longer waits for it")
                return True
            if self._take_reply(term) or self._intentions.take_unplanned(term):
                state.mark_read(message)
                return True
            self._unclear.append(message)
        state.mark_read(message)
        if not self._reactions.trigger(Struct(agent_rules.UNCLEAR[0], state.traced(term))):
            yield Dropped(term, f"nothing in the spec of {state.theory.agent} takes it")
        return True

    def _take_reply(self, message: Struct) -> bool:
        """A reply that the agent has asked for has its effects, though no program waits for it."""
        state = self._state
        if not state.answered_by(message):
            return False
        step = state.machine.step(state.point(), *state.unsolicited(message))
        assert step.event
        state.check(step)
        state.commit(step.event, step.point)
        return True

    def _understand(self, message: Message) -> Turn:
        """Each reading has to pass the filter, so that no synonym gets a message past it."""
        state = self._state
        for reading in readings(state.machine.evaluator(state.point()), message.term):
            is_planned = self._intentions.take(reading, is_literal=reading is message.term)
            if is_planned or self._reactions.resume(reading) or self._reactions.trigger(reading):
                state.mark_read(message)
                if reading is not message.term:
                    yield Remark(f"understands {state.mask.message(message.term)} as {state.mask.message(reading)}")
                return True
            if self._intentions.defers(message.term):  # the proof judges it as it stands, and when its turn has come
                return False
            if rejected := state.machine.rejections(*state.unsolicited(reading)):
                yield Dropped(message.term, filters.reason(rejected[0][1]))
                return True
        return False
