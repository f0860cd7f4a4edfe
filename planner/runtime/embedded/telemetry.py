"""The log and the OpenTelemetry spans of an embedded runtime.

They hold ids, the names of messages and peers, and masked reasons: never a value of a message, and never the words of
an exception, which may quote one.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from planner.runtime.core.conversation import Command, Happened, SetAside, State
from planner.runtime.core.effects import Failure, Job, LocalEffects, Receipt
from planner.runtime.result import set_aside_text

log = logging.getLogger("dylog")
_HAS_SPANS = bool(find_spec("opentelemetry") and find_spec("opentelemetry.trace"))
if _HAS_SPANS:
    from opentelemetry import trace

    _tracer = trace.get_tracer("dylog")


@contextmanager
def span(name: str, **attributes: str) -> Iterator[Callable[..., None]]:
    """Gives a function that adds attributes. One that is called `error` marks the span as failed."""
    if not _HAS_SPANS:
        yield lambda **attributes: None
        return
    with _tracer.start_as_current_span(f"dylog.{name}", record_exception=False, set_status_on_exception=False) as made:

        def note(**attributes: str | int | None) -> None:
            made.set_attributes({f"dylog.{key}": value for key, value in attributes.items() if value is not None})
            if attributes.get("error"):
                made.set_status(trace.StatusCode.ERROR)

        note(**attributes)
        try:
            yield note
        except Exception as error:
            note(error=type(error).__name__)
            raise


def observe(state: State, command: Command) -> None:
    if isinstance(command, Happened) and log.isEnabledFor(logging.DEBUG):
        log.debug("conversation %s: %s %s", state.id, command.event.kind, command.event.term.name)
    elif isinstance(command, SetAside) and (text := set_aside_text(state, command)):
        log.warning("conversation %s: %s", state.id, text)


class ObservedEffects(LocalEffects):
    """Makes a span of each attempt to send or to act, and logs those that fail."""

    async def attempt(self, job: Job) -> Receipt | Failure:
        if job.kind == "poll":
            return await super().attempt(job)
        step = job.message.term.name
        with span(job.kind, conversation=job.conversation, step=step) as note:
            result = await super().attempt(job)
            if isinstance(result, Failure):
                note(error=result.kind)
                log.info("conversation %s: an attempt at %s failed (%s)", job.conversation, step, result.kind)
            return result
