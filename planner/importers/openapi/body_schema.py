"""What a description says of one place in a request's or a response's body: its kind, and the names inside it.

References are followed only as far as a question needs, since the schemas of a large API all lead to one another.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from planner.importers.openapi.pointers import ABSENT, Json, Path, descend, is_index, items_of, mapping_of
from planner.importers.openapi.refs import Files, Located, Unresolved
from planner.model.graphs import reachable

UNREADABLE: Json = object()
"""Stands for a schema that a broken reference leads to. It may be anything, and so may each part of it."""
_SCALARS = ("string", "number", "integer", "boolean", "null")
_COMBINED = ("allOf", "anyOf", "oneOf")


@dataclass(frozen=True)
class BodySchema:
    """Any one of `schemas` may apply. With none, the place is not declared."""

    files: Files = field(default_factory=Files)
    schemas: tuple[Located, ...] = ()
    examples: tuple[Json, ...] = ()

    def at(self, path: Path) -> BodySchema:
        schemas, examples = self.schemas, self.examples
        for key in path:
            applying = _closure(schemas, self._in_place)
            schemas = tuple([Located(part, own) for schema, own in applying for part in _parts_at(schema, key)])
            shown = [example for schema, _ in applying for example in _examples(schema)]
            examples = tuple([descend(example, [key]) for example in (*examples, *shown)])
        return BodySchema(self.files, schemas, examples)

    @property
    def may_be_compound(self) -> bool:
        """Whether a schema allows an object or a list here, or an example shows one."""
        known: dict[int, bool] = {}
        is_shown = any(isinstance(example, dict | list) for example in self.examples)
        return is_shown or not all(self._is_scalar(schema, known) for schema in self.schemas)

    @property
    def is_described(self) -> bool:
        """Whether a schema or an example says anything of this place."""
        return bool(self.schemas) or any(example not in (ABSENT, None) for example in self.examples)

    def names(self) -> set[str]:
        """Of the properties inside, at any depth."""
        inside = _closure(self.schemas, lambda located: [*self._in_place(located), *_nested(located)])
        return {name for schema, _ in inside for name in _mapping(schema, "properties")}

    def _is_scalar(self, located: Located, known: dict[int, bool]) -> bool:
        schema, document = located
        if not isinstance(schema, dict):
            return schema is False
        if id(schema) not in known:
            known[id(schema)] = False  # until it is settled, which ends a cycle of references
            required = [*self._referred(located), *[Located(part, document) for part in _items(schema, "allOf")]]
            choices = [[Located(part, document) for part in _items(schema, key)] for key in ("anyOf", "oneOf")]
            known[id(schema)] = (
                _states_a_scalar(schema)
                or any(self._is_scalar(part, known) for part in required)
                or any(parts and all(self._is_scalar(part, known) for part in parts) for parts in choices)
            )
        return known[id(schema)]

    def _in_place(self, located: Located) -> list[Located]:
        """The other schemas that may apply to the same value."""
        schema, document = located
        parts = [part for key in _COMBINED for part in _items(schema, key)]
        parts += [*_mapping(schema, "dependentSchemas").values(), _mapping(schema, "then"), _mapping(schema, "else")]
        return [*self._referred(located), *[Located(part, document) for part in parts if part]]

    def _referred(self, located: Located) -> list[Located]:
        if not isinstance(reference := descend(located.value, ["$ref"]), str):
            return []
        try:
            return [self.files.target(reference, located.document)]
        except Unresolved:
            return [Located(UNREADABLE, located.document)]


def _closure(starts: Iterable[Located], successors: Callable[[Located], list[Located]]) -> list[Located]:
    """A schema cannot be hashed, so it goes by its identity."""
    by_id: dict[int, Located] = {}

    def identified(schemas: Iterable[Located]) -> Iterator[int]:
        for located in schemas:
            by_id[id(located.value)] = located
            yield id(located.value)

    return [by_id[key] for key in reachable(identified(starts), lambda key: identified(successors(by_id[key])))]


def _mapping(schema: Json, key: str) -> dict[str, Json]:
    return mapping_of(descend(schema, [key]))


def _items(schema: Json, key: str) -> list[Json]:
    return items_of(descend(schema, [key]))


def _examples(schema: Json) -> list[Json]:
    return [example for example in (descend(schema, ["example"]), *_items(schema, "examples")) if example is not ABSENT]


def _unnamed_fields(schema: Json) -> list[Json]:
    others = [_mapping(schema, key) for key in ("additionalProperties", "unevaluatedProperties")]
    return [*_mapping(schema, "patternProperties").values(), *filter(None, others)]


def _list_items(schema: Json) -> list[Json]:
    return [*_items(schema, "prefixItems"), *filter(None, [_mapping(schema, "items")])]


def _parts_at(schema: Json, key: str) -> list[Json]:
    if schema is UNREADABLE:
        return [UNREADABLE]
    if key in (properties := _mapping(schema, "properties")):
        return [properties[key]]
    return _unnamed_fields(schema) + (_list_items(schema) if is_index(key) else [])


def _nested(located: Located) -> list[Located]:
    schema, document = located
    parts = [*_mapping(schema, "properties").values(), *_unnamed_fields(schema), *_list_items(schema)]
    return [Located(part, document) for part in parts]


def _states_a_scalar(schema: dict[str, Json]) -> bool:
    if "type" in schema:
        return all(kind in _SCALARS for kind in _items(schema, "type") or [schema["type"]])
    values = [schema["const"]] if "const" in schema else _items(schema, "enum")
    return bool(values) and not any(isinstance(value, dict | list) for value in values)
