"""Whether a field of a response is named like something that was sent, as `receipt_email` is like `buyerEmail`."""

import re

from planner.importers.openapi.name_words import Words

_HANDLES = ("id", "ids", "uuid", "token", "key", "ref", "reference")
"""A name that ends in one of these names a thing without describing it: `card_token` is not like `card`."""
_VAGUE = (
    *_HANDLES,
    "number",
    "code",
    "type",
    "url",
    "uri",
    "data",
    "attributes",
    "value",
    "x",
    "is",
    "at",
    "by",
    "of",
    "to",
)
"""To share one of these does not make two names alike."""
_SCALARS = frozenset(_HANDLES) - {"ids"} | {"number", "code", "url", "uri", "status", "state", "total", "count"}
_SHORT = 3  # letters


def is_like(field: Words, sent: Words) -> bool:
    if not field or not sent:
        return False
    if _singular(field) == _singular(sent) or _ends_with(field, sent):
        return True
    if len(whole := "".join(sent)) > _SHORT and "".join(field).endswith(whole):
        return True
    if field[-1] in _HANDLES:
        is_own = field in (("id",), ("ids",), ("uuid",))  # that of the new thing, and not `customer_id`
        return not is_own and _ends_with(sent, field)
    telling = [[re.sub("(?<=..)ies$", "y", word) for word in name if word not in _VAGUE] for name in (field, sent)]
    return _ends_with(sent, field) or any(_is_in(a, b) or _is_in(b, a) for a in telling[0] for b in telling[1])


def is_bare_handle(name: Words) -> bool:
    return len(name) == 1 and name[0] in _HANDLES


def suggests_a_scalar(name: Words) -> bool:
    return bool(name) and name[-1] in _SCALARS


def _singular(name: Words) -> str:
    return re.sub("ie$", "y", "".join(name).removesuffix("s"))


def _ends_with(name: Words, end: Words) -> bool:
    return name[-len(end) :] == end


def _is_in(word: str, other: str) -> bool:
    """A short word is inside too many others by chance, so it must start or end them, or be no syllable, as `ssn`."""
    if len(word) > _SHORT or not word.isascii() or (len(word) == _SHORT and not re.search("[aeiouy]", word)):
        return word in other
    is_joined = len(word) > 1 and len(other) > _SHORT + 1 and (other.startswith(word) or other.endswith(word))
    return is_joined or other in [word + end for end in ("", "s", "code", "number")]
