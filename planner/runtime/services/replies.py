"""Makes the message that answers a call of a service, and warns of a body that does not fit its type."""

from __future__ import annotations

from collections.abc import Callable

from planner.importers.openapi.pointers import Json
from planner.importers.services.replies import reply_to
from planner.model.logic.terms import Term, show
from planner.model.plans.graph import Plan
from planner.model.semantics.context import Context, TrackedHistory
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Job
from planner.runtime.message_ids import message_id


class ReplyReader:
    def __init__(self, plan: Plan, warn: Callable[[str], None]) -> None:
        self._context, self._warn = Context(plan.theory, {}, TrackedHistory(plan.theory, plan.query, ()), None), warn

    def reply(self, job: Job, status: Term, body: Json) -> Message:
        reply, problem = reply_to(self._context, call := job.message.term, status, body)
        if problem:
            self._warn(f"the answer to `{call.name}`, with the status {show(status)}, {problem}")
        return Message(reply, message_id(job.message.id, "reply"), in_reply_to=job.message.id)
