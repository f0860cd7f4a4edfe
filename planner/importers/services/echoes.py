"""Decides which fields of replies and webhooks are `fresh` by default.

Such a field is a boolean or an enumeration, and is named like nothing that its service is sent. This is an assumption
and not a fact, so each verdict lists it. A field that the spec never names gets no law: it cannot be sent on alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Set

from planner.importers.openapi.name_words import Words, words
from planner.importers.openapi.pointers import Path
from planner.importers.openapi.schema_types import SchemaType
from planner.importers.openapi.similar_names import is_like

_DEEPEST = 6  # a schema can have exponentially many paths


def sent_names(request: SchemaType, written: Set[str], depth: int = 0) -> set[str]:
    """The fields that a step with these words may fill. Where it spells out none of a record's, that may be any."""
    spelt = request.fields.keys() & written
    if not spelt or depth > _DEEPEST:
        return set(request.names)
    return spelt.union(*[sent_names(request.fields[name].type, written, depth + 1) for name in spelt])


def fresh_fields(body: SchemaType, mentioned: Set[str], sent: Set[Words], path: Path = ()) -> Iterator[Path]:
    if path and (body.kind == "bool" or body.values):
        own = {words(path), words(path[-2:]), words(path[-1:])}
        if not any(is_like(name, other) for name in own for other in sent):
            yield path
    for name, (kind, _) in body.fields.items() if len(path) < _DEEPEST else ():
        if name in mentioned:
            yield from fresh_fields(kind, mentioned, sent, (*path, name))
