"""JSON values, and JSON Pointers (RFC 6901) into them."""

import re
from collections.abc import Iterable
from enum import Enum
from typing import Any, TypeAlias

Json: TypeAlias = Any
Path: TypeAlias = tuple[str, ...]


class _Absent(Enum):
    ABSENT = "absent"


ABSENT = _Absent.ABSENT
"""What a pointer to nothing gives. Unlike null, it is left out of a request."""


def pointer(text: str) -> Path | None:
    """The keys of a JSON Pointer, or None if the text is not one."""
    if (text and not text.startswith("/")) or re.search("~(?![01])", text):
        return None
    return tuple([key.replace("~1", "/").replace("~0", "~") for key in text.split("/")[1:]])


def is_index(key: str) -> bool:
    return re.fullmatch("0|[1-9][0-9]{0,9}", key) is not None


def descend(value: Json, path: Iterable[str]) -> Json:
    for key in path:
        if isinstance(value, list):
            value = value[int(key)] if is_index(key) and int(key) < len(value) else ABSENT
        else:
            value = value.get(key, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def mapping_of(value: Json) -> dict[str, Json]:
    """What should be an object. Anything else counts as an empty one."""
    return value if isinstance(value, dict) else {}


def items_of(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []
