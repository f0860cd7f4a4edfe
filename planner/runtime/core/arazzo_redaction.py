"""What a run of a workflow prints. Responses hold tokens, so of their texts only the workflow's outputs are shown."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from planner.importers.arazzo.ir.binding import from_term
from planner.importers.openapi.parameter_styles import as_text
from planner.importers.openapi.pointers import ABSENT, Json
from planner.model.logic import terms as t
from planner.model.logic.terms import Term, quote, show
from planner.model.semantics import provenance
from planner.model.step.events import Event


def scalars(inputs: Mapping[str, Term]) -> list[tuple[str, Term]]:
    """Each value inside each input, since a service may echo any one of them."""
    return [(name, as_text(item)) for name, term in inputs.items() for item in _inside(from_term(term))]


def _inside(value: Json) -> Iterator[Json]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _inside(item)
    elif value is not ABSENT:
        yield value


def outputs(trace: Iterable[Event], scrub: Callable[[str], str]) -> dict[str, Json]:
    """Those of the last workflow that finished, with inputs masked."""
    finished = [event.term.args[0] for event in trace if event.term.key == ("finish", 1)]
    found = {}
    for output in t.split_list(finished[-1])[0] if finished else ():
        name, term = provenance.arguments(output)
        if (value := from_term(t.plain(term))) is not ABSENT:
            found[str(name)] = show(term) if t.is_masked(term) else _scrubbed(value, scrub)
    return found


def _scrubbed(value: Json, scrub: Callable[[str], str]) -> Json:
    if isinstance(value, bytes):  # an input inside it could not be masked
        return f"<{len(value)} bytes>"
    if isinstance(value, dict):
        return {_scrubbed(key, scrub): _scrubbed(item, scrub) for key, item in value.items()}
    if isinstance(value, list):
        return [_scrubbed(item, scrub) for item in value]
    spelt = quote(as_text(value))[1:-1]
    return value if scrub(spelt) == spelt else scrub(spelt)
