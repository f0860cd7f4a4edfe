"""Makes the reply to a call of a service. One whose body does not fit the declared type has the status `invalid`.

The test is the model's own, so every reply that a run takes is one that the proof has covered.
"""

from __future__ import annotations

from collections.abc import Callable

from planner.importers.openapi import limits
from planner.importers.openapi.located_yaml import json_depth
from planner.importers.openapi.pointers import Json
from planner.importers.services.binding import INVALID, reply_name
from planner.model.logic import terms as t
from planner.model.logic.json_values import NotJson, from_json
from planner.model.logic.terms import Struct, Term, show
from planner.model.plans.graph import Plan
from planner.model.semantics.context import Context, TrackedHistory
from planner.model.step import forms
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Job
from planner.runtime.message_ids import message_id
from planner.runtime.wire.envelope import PLAIN_JSON


def parsed(text: str) -> Json:
    """Its value with exact numbers or, if it is not JSON within the limits, the text itself."""
    if text.count(",") > limits.RESPONSE_COMMAS or json_depth(text) > limits.NESTING:
        return text
    try:
        return PLAIN_JSON.decode(text)
    except (ValueError, ArithmeticError, RecursionError):
        return text


class ReplyReader:
    def __init__(self, plan: Plan, warn: Callable[[str], None]) -> None:
        self._context, self._warn = Context(plan.theory, {}, TrackedHistory(plan.theory, plan.query, ()), None), warn

    def reply(self, job: Job, status: Term, body: Json) -> Message:
        reply, problem = reply_to(self._context, call := job.message.term, status, body)
        if problem:
            self._warn(f"the answer to `{call.name}`, with the status {show(status)}, {problem}")
        return Message(reply, message_id(job.message.id, "reply"), in_reply_to=job.message.id)


def reply_to(context: Context, call: Struct, status: Term, body: Json) -> tuple[Struct, str | None]:
    """With what is wrong with the body, if that has made it `invalid`."""

    def with_values(status: Term, value: Term) -> Struct:
        return Struct(reply_name(call.name), (call.args[1], call.args[0], status, value))

    _, form = next(forms.selected(context, with_values(status, t.NULL)))
    try:
        reply = with_values(status, from_json(body, form[-1]))
        problem = None if forms.fits(context, reply) is True else forms.mismatch(context, reply)
        return with_values(Struct(INVALID), from_json(body)) if problem else reply, problem
    except NotJson as error:
        return with_values(Struct(INVALID), t.NULL), f"cannot be read: {error}"
