"""The leaves of a workflow's inputs: the fields that its schema does not split further. Each is one `input`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

import msgspec

from planner.importers.openapi.pointers import ABSENT, Json, Path, descend, is_index

CREDENTIALS = "@credentials"
"""Credentials are inputs too, under a name that no expression can spell."""


class Leaf(msgspec.Struct, frozen=True, omit_defaults=True):
    """In `path`, None stands for each item of a list. With `besides`, the leaf is all but those fields."""

    path: tuple[str | None, ...]
    type: Literal["text", "int", "bool"] = "text"
    besides: Path | None = None

    @property
    def name(self) -> str:
        keys = [key for key in self.path if key is not None]
        return ".".join(keys if self.besides is None else [*keys, "*"])

    @property
    def stem(self) -> Path:
        """The path up to the first list."""
        end = self.path.index(None) if None in self.path else len(self.path)
        return tuple(map(str, self.path[:end]))

    def overlaps(self, path: Path) -> bool:
        if (self.path[:1] == (CREDENTIALS,)) != (path[:1] == (CREDENTIALS,)):
            return False
        if self.besides and len(path) > len(self.path) and path[len(self.path)] in self.besides:
            return False
        return all(is_index(key) if own is None else own == key for own, key in zip(self.path, path, strict=False))

    def extract(self, inputs: Json) -> Json:
        return self._project(descend(inputs, self.stem), self.path[len(self.stem) :])

    def _project(self, value: Json, path: tuple[str | None, ...]) -> Json:
        """The value with only this leaf left in it."""
        if not path:
            whole = self.besides is None or not isinstance(value, dict)
            return value if whole else {key: item for key, item in value.items() if key not in (self.besides or ())}
        if path[0] is None:
            return [self._project(item, path[1:]) for item in value] if isinstance(value, list) else ABSENT
        if not isinstance(value, dict):
            return ABSENT
        inner = self._project(value.get(path[0], ABSENT), path[1:])
        return {} if inner is ABSENT else {path[0]: inner}


def assemble(leaves: Iterable[tuple[Leaf, Json]]) -> Json:
    """The inputs, as far as these leaves give them."""
    whole: Json = {}
    for leaf, value in leaves:
        if value is not ABSENT:
            for key in reversed(leaf.stem):
                value = {key: value}
            whole = _merge(whole, value)
    return whole


def _merge(a: Json, b: Json) -> Json:
    if isinstance(a, dict) and isinstance(b, dict):
        return a | {key: _merge(a[key], item) if key in a else item for key, item in b.items()}
    return list(map(_merge, a, b)) if isinstance(a, list) and isinstance(b, list) else b
