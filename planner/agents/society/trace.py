"""The trace of a society: its events, dropped messages and remarks, with inputs and secrets masked.

A member that runs the step function gets each message with its masks, and its own origins carry them from there. Any
other, such as a capsule or a remote peer, is a black box: a value that it was told is masked where it comes out again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

from planner.agents.member import Dropped, Member, Performed, Remark
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term
from planner.model.semantics.masking import SecretPlaces, only_marks
from planner.model.step.events import Event
from planner.runtime.core.redaction import Mask


class Line(NamedTuple):
    kind: Literal["event", "dropped", "remark"]
    text: str
    reason: str | None = None

    def __str__(self) -> str:
        """All but the events is a comment, so that what is printed can be read as a log."""
        return {"event": self.text, "dropped": f"% dropped {self.text}: {self.reason}"}.get(self.kind, f"% {self.text}")


class TraceLog:
    def __init__(self, members: Sequence[Member], observer: Callable[[Line], None] | None) -> None:
        self.lines: list[Line] = []
        self._masks, self._observer = [member.mask for member in members if member.mask], observer
        self._secret_places = SecretPlaces([place for member in members for place in member.secret_places.patterns])
        self._keep_origins = {member.agent for member in members if member.keeps_origins}
        self._told: dict[Term, dict[Term, Term]] = {}  # of each agent, the masked values that reached it unmarked
        for member in members:
            member.masked = partial(self.shown, member.agent)

    def sent(self, message: Struct) -> Struct:
        """Gives the message as its receiver is to take it."""
        sender, receiver = t.plain(message.args[0]), t.plain(message.args[1])
        masked = self._event(sender, message)
        self._add("event", self._text(Event("send", masked)))
        # Agents' names route the message, so they are always delivered bare.
        bare = 2 if receiver in self._keep_origins else len(masked.args)
        told = self._told.setdefault(receiver, {})
        for part in [part for arg in masked.args[:bare] for part in t.subterms(arg) if t.is_masked(part)]:
            told[t.plain(part)] = part
        return Struct(masked.name, (*map(t.plain, masked.args[:bare]), *map(only_marks, masked.args[bare:])))

    def record(self, agent: Struct, output: Performed | Remark | Dropped) -> None:
        if isinstance(output, Performed):
            self._did(agent, output.event)
        elif isinstance(output, Remark):
            self._add("remark", f"{agent} {output.text}")
        else:
            self.dropped(agent, output.term, output.reason)

    def _did(self, agent: Struct, event: Event) -> None:
        outcome = None if event.outcome is None else self.shown(agent, event.outcome)
        self._add("event", self._text(event._replace(term=self._event(agent, event.term), outcome=outcome)))

    def dropped(self, agent: Term, message: Struct, reason: str) -> None:
        self._add("dropped", self._text(Event("send", self._event(agent, message))), self.scrub(reason))

    def repeated(self, agent: Term, message: Struct) -> None:
        self._add("remark", f"the channel will repeat {self._text(Event('send', self._event(agent, message)))}")

    def shown(self, agent: Term, term: Term) -> Term:
        """A term of the agent's, with masks on the values that reached it unmarked."""
        told = self._told.get(agent)
        return _with_masks(term, told) if told else term

    def scrub(self, text: str) -> str:
        for mask in self._masks:
            text = mask.scrub(text)
        return text

    def _text(self, event: Event) -> str:
        return Mask.discreet(event, self._masks).text()

    def _add(self, kind: Literal["event", "dropped", "remark"], text: str, reason: str | None = None) -> None:
        self.lines.append(line := Line(kind, self.scrub(text), reason))
        if self._observer:
            self._observer(line)

    def _event(self, agent: Term, event: Struct) -> Struct:
        shown = Struct(event.name, tuple([self.shown(agent, arg) for arg in event.args]))
        return self._secret_places.marked_event(shown)


def _with_masks(term: Term, told: dict[Term, Term]) -> Term:
    if t.is_masked(term):
        return term
    if (bare := t.plain(term)) in told:
        return told[bare]
    root = t.peel(term)
    return Struct(root.name, tuple([_with_masks(arg, told) for arg in root.args])) if isinstance(root, Struct) else root
