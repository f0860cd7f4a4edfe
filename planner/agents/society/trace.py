"""The trace of a society: its events, dropped messages and remarks, with inputs masked."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from planner.agents.member import Member
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, Traced, inputs_behind, show
from planner.model.step.events import Event


class Line(NamedTuple):
    kind: Literal["event", "dropped", "remark"]
    text: str
    reason: str | None = None

    def __str__(self) -> str:
        """All but the events is a comment, so that what is printed can be read as a log."""
        return {"event": self.text, "dropped": f"% dropped {self.text}: {self.reason}"}.get(self.kind, f"% {self.text}")


class TraceLog:
    """Origins end at the sender, so a value that came from an input is masked again where its receiver repeats it."""

    def __init__(self, members: Sequence[Member], observer: Callable[[Line], None] | None) -> None:
        self.lines: list[Line] = []
        self._members, self._observer = members, observer
        self._told: dict[Term, dict[Term, Traced]] = {}

    def sent(self, message: Struct) -> None:
        masked = self._masked(message, t.plain(message.args[0]))
        told = self._told.setdefault(t.plain(message.args[1]), {})
        for part in t.subterms(masked):
            if isinstance(part, Traced) and inputs_behind(part):
                told[t.plain(part)] = part
        self._add("event", Event("send", masked).text())

    def did(self, agent: Struct, event: Event) -> None:
        outcome = None if event.outcome is None else self.shown(agent, event.outcome)
        self._add("event", event._replace(term=self._masked(event.term, agent), outcome=outcome).text())

    def dropped(self, agent: Term, message: Struct, reason: str) -> None:
        self._add("dropped", Event("send", self._masked(message, agent)).text(), self.words(agent, reason))

    def said(self, agent: Struct, text: str) -> None:
        self._add("remark", f"{agent} {self.words(agent, text)}")

    def shown(self, agent: Term, term: Term) -> Term:
        """A term that the agent has received, with the origins that mask it."""
        return self._mask(term, self._told.get(agent, {}))

    def words(self, agent: Term, text: str) -> str:
        """Masks the values that the agent was told, where they stand in its remark as terms."""
        masks = {show(value): show(part) for value, part in self._told.get(agent, {}).items()}
        if found := [value for value in sorted(masks, key=len, reverse=True) if value in text]:
            terms = re.compile(rf"(?:(?<=[(\[`-])|(?<=[,\]|] ))(?:{'|'.join(map(re.escape, found))})(?=[)\],`]| \|)")
            text = terms.sub(lambda match: masks[match[0]], text)
        return self.scrub(text)

    def scrub(self, text: str) -> str:
        for member in self._members:
            text = member.scrub(text)
        return text

    def _add(self, kind: Literal["event", "dropped", "remark"], text: str, reason: str | None = None) -> None:
        self.lines.append(line := Line(kind, self.scrub(text), reason))
        if self._observer:
            self._observer(line)

    def _masked(self, term: Struct, agent: Term) -> Struct:
        told = self._told.get(agent)
        return Struct(term.name, tuple([self._mask(arg, told) for arg in term.args])) if told else term

    def _mask(self, term: Term, told: dict[Term, Traced]) -> Term:
        if isinstance(term, Traced) and inputs_behind(term):
            return term
        term = t.peel(term)
        if t.plain(term) in told:
            return told[t.plain(term)]
        return Struct(term.name, tuple([self._mask(a, told) for a in term.args])) if isinstance(term, Struct) else term
