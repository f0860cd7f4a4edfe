"""The user, as a member of a society: shown notices, and asked for a yes or a no, for a text or for a value."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Literal, TypeAlias

from planner.agents.member import USER, Call, Dropped, Member, Output, Sent
from planner.agents.society.trace import TraceLog
from planner.language import parse_term
from planner.model.diagnostics import DylogError
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, quote, show
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Failure, Job, Receipt
from planner.runtime.wire import term_json

Kind: TypeAlias = Literal["notice", "yes_no", "text", "value"]
Ask: TypeAlias = Callable[[Kind, str], bool | str | None]
"""Gives a bool for `yes_no` and a str for `text`. None is no answer, as for a `notice`."""

KINDS: dict[t.Key, Kind] = {("notice", 3): "notice", ("ask_yes_no", 3): "yes_no", ("ask_text", 3): "text"}
_OF_AN_ENVIRONMENT = ("query", 4)
_PROMPTS = {"yes_no": " [y/n] ", "text": " ", "value": " "}


def at_the_terminal(kind: Kind, question: str) -> bool | str | None:
    """Asks on standard error, which leaves standard output to the results."""
    while True:
        print(question + _PROMPTS.get(kind, "\n"), end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline() if kind != "notice" else ""
        if kind != "notice" and not (line and sys.stdin.isatty()):
            print(file=sys.stderr)
        if not line or kind != "yes_no":
            return line.strip() if line else None
        if (word := line.strip().lower()) in ("y", "yes", "n", "no"):
            return word.startswith("y")


class UserMember(Member):
    """Each question is a call, so a society that is resumed does not ask it again. `trace_log` masks it."""

    agent = USER

    def __init__(self, ask: Ask, trace_log: TraceLog | None = None) -> None:
        self._ask, self.trace_log, self._asked = ask, trace_log or TraceLog((), None), 0

    def take(self, message: Message, now: float) -> Iterator[Output]:
        term = message.term
        if term.key not in KINDS and term.key != _OF_AN_ENVIRONMENT:
            return
        self._asked += 1
        yield (call := Call(self, Job("sense", "user", Message(term, f"user/{self._asked}"))))
        if isinstance(call.result, Failure):
            yield Dropped(term, call.result.reason)
        answer = call.result.value.args[0] if isinstance(call.result, Receipt) and call.result.value else None
        if reply := _reply(term, answer):
            yield Sent(Message(reply, in_reply_to=message.id, transaction=message.transaction))

    async def attempt(self, job: Job) -> Receipt | Failure:
        term = job.message.term
        kind, about = KINDS.get(term.key, "value"), self.trace_log.shown(USER, term.args[-1])
        words = quote(about)[1:-1].replace('\\"', '"') if isinstance(about, str) else show(about)
        given = self._ask(kind, self.trace_log.scrub(f"{show(term.args[0])}: {words}"))
        if kind == "notice" or given is None or (kind == "value" and not given):
            return Receipt()
        try:
            return Receipt(value=Struct("value", (_answer(kind, given),)))
        except (DylogError, term_json.Malformed):
            return Failure("failed", "the user's answer is not of the kind that was asked for")

    async def repeatable(self, job: Job) -> bool:
        return True

    async def close(self) -> None:
        pass


def _answer(kind: Kind, given: bool | str) -> Term:
    if not isinstance(given, bool if kind == "yes_no" else str):
        raise term_json.Malformed
    if isinstance(given, bool):
        return Struct("yes" if given else "no")
    return term_json.checked(given if kind == "text" else parse_term(given, USER))


def _reply(question: Struct, answer: Term | None) -> Struct | None:
    asker, _, about = question.args[:3]
    if KINDS.get(question.key) == "notice":
        return None
    if answer is not None:
        return Struct("answer", (USER, asker, about, answer))
    if question.key == _OF_AN_ENVIRONMENT:
        return Struct("reject", (USER, asker, about, Struct("no_answer")))
    return Struct("no_answer", (USER, asker, about))
