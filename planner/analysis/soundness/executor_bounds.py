"""The assumptions that a report adds where a run may exceed a bound of the executor, which no proof has."""

from collections.abc import Iterable

from planner.model import message_limits
from planner.model.diagnostics import Diagnostic
from planner.model.step.events import Event


def oversized(sends: Iterable[Event]) -> list[Diagnostic]:
    """One for each name of a message."""
    found: dict[str, Diagnostic] = {}
    for term, span in {event.term: event.span for event in sends}.items():
        if term.name not in found and (excess := message_limits.excess(term)):
            message = f"`{term.name}` is taken even where it {excess}; a dylog peer or a society refuses it then"
            found[term.name] = Diagnostic(message, span, "send it in parts", "warning")
    return list(found.values())


def unfit_values(sends: Iterable[Event]) -> list[Diagnostic]:
    """A proof hands each value to its receiver as it is. The wire refuses some, and cuts a time to microseconds."""
    spans = {(e.term.name, condition): e.span for e in sends for condition in message_limits.conditions(e.term)}
    hint = "otherwise a dylog peer or a society does not get it as it was sent"
    return [
        Diagnostic(f"whenever `{name}` is sent, {condition}", span, hint, "warning")
        for (name, condition), span in spans.items()
    ]


def unread(receivers: Iterable[str]) -> list[Diagnostic]:
    """For the parties to which one sender may send more messages than they hold."""
    if not (names := ", ".join(receivers)):
        return []
    message = f"outside a society, no sender gets over {message_limits.UNREAD} unread messages ahead of {names}"
    return [Diagnostic(message, None, "over HTTP a further one is refused until there is room", "warning")]
