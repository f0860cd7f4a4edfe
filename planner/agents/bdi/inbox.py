"""The way in: each message passes the filter, is understood if it can be, and goes to the layer that takes it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from planner.agents.bdi.intentions import Intentions
from planner.agents.bdi.ontology import ontology, readings
from planner.agents.bdi.reactions import Reactions
from planner.agents.bdi.state import UNUSABLE, AgentState, Turn
from planner.agents.member import Deed, Dropped, Said
from planner.language.patterns import may_match
from planner.model.ast import agent_rules
from planner.model.logic.terms import Struct, Term
from planner.model.step import filters
from planner.runtime import limits
from planner.runtime.core.conversation import Message
from planner.runtime.core.gate import Stopped

_PUZZLES = 32  # messages that were not understood are read again when a word is learnt


class Hearing:
    def __init__(self, mind: AgentState, reactions: Reactions, intentions: Intentions) -> None:
        self._mind, self._reactions, self._intentions = mind, reactions, intentions
        self.unread: list[Message] = []
        self._puzzles: deque[Message] = deque(maxlen=_PUZZLES)
        self._ontology = ontology(mind.store)

    def arrive(self, message: Message) -> Iterator[Deed]:
        (sender, receiver), agent = message.term.args[:2], self._mind.theory.agent
        waiting = sum(other.term.args[0] is sender for other in self.unread)
        if receiver is not agent or sender is agent:
            yield Dropped(message.term, f"it does not come to {agent} from another agent")
        elif waiting >= limits.UNREAD or self._reactions.is_full:
            yield Dropped(message.term, f"{agent} has too much to deal with already")
        else:
            self.unread.append(message)
            yield from self.read()

    def read(self) -> Iterator[Deed]:
        """A message that a task may be about to wait for stays, and so do its sender's later ones."""
        while self._mind.raised:
            yield from self.perceive(self._mind.raised.popleft())
        held: set[Term] = set()
        for message in list(self.unread):
            if (sender := message.term.args[0]) in held or self._is_early(message.term):
                held.add(sender)
            elif (yield from self._hear(message)):
                self.unread.remove(message)
        if self._ontology != (known := ontology(self._mind.store)):
            self._ontology = known
            for message in list(self._puzzles):
                if (yield from self._guarded(message, self._understand(message))):
                    self._puzzles.remove(message)

    def _is_early(self, message: Struct) -> bool:
        """Its words may yet be read otherwise, so only its sender counts and, if a reaction could take it, its name."""
        tasks = [*self._reactions.about_to_listen(), *self._intentions.about_to_listen()]
        awaited = [p for task in tasks for p in task.received if may_match(p.args[0], message.args[0])]
        return any(p.key == message.key or not self._reactions.hears(message.key) for p in awaited)

    def perceive(self, event: Struct) -> Iterator[Deed]:
        """An event that no `on` rule fits passes unnoticed."""
        try:
            self._reactions.trigger(event)
        except (Stopped, *UNUSABLE) as error:
            yield Said(f"cannot take in {event.name}: {error}")

    def _hear(self, message: Message) -> Turn:
        """False if it is left for later."""
        return (yield from self._guarded(message, self._deal_with(message)))

    def _guarded(self, message: Message, work: Turn) -> Turn:
        try:
            return (yield from work)
        except Stopped as stopped:
            yield Dropped(message.term, stopped.reason)
        except UNUSABLE:
            yield Dropped(message.term, f"the rules of {self._mind.theory.agent} cannot be applied to its values")
        return True

    def _deal_with(self, message: Message) -> Turn:
        mind, term = self._mind, message.term
        if term.key in mind.theory.messages:
            if (yield from self._understand(message)):
                return True
            if self._intentions.keeps(term):
                return False
            if self._intentions.finds_late(term):
                yield Dropped(term, f"{mind.theory.agent} no longer waits for it")
                return True
            if self._take_reply(term) or self._intentions.leave_by(term):
                mind.heard(message)
                return True
            self._puzzles.append(message)
        mind.heard(message)
        if not self._reactions.trigger(Struct(agent_rules.UNCLEAR[0], mind.traced(term))):
            yield Dropped(term, f"nothing in the spec of {mind.theory.agent} takes it")
        return True

    def _take_reply(self, message: Struct) -> bool:
        """A reply that the agent has asked for has its effects, though no program waits for it."""
        mind = self._mind
        if not mind.answered_by(message):
            return False
        step = mind.machine.step(mind.point(), *mind.imagine(message))
        assert step.event
        mind.check(step)
        mind.commit(step.event, step.point)
        return True

    def _understand(self, message: Message) -> Turn:
        """Each reading has to pass the filter, so that no synonym gets a message past it."""
        mind = self._mind
        for reading in readings(mind.machine.evaluator(mind.point()), message.term):
            is_planned = self._intentions.take(reading, is_literal=reading is message.term)
            if is_planned or self._reactions.resume(reading) or self._reactions.trigger(reading):
                mind.heard(message)
                if reading is not message.term:
                    yield Said(f"understands {mind.mask.message(message.term)} as {mind.mask.message(reading)}")
                return True
            if self._intentions.keeps(message.term):  # the proof judges it as it stands, and when its turn has come
                return False
            if rejected := mind.machine.rejections(*mind.imagine(reading)):
                yield Dropped(message.term, filters.reason(rejected[0][1]))
                return True
        return False
