"""Whether a field of a response is named like something that was sent, as `receipt_email` is like `buyerEmail`."""

import re
from collections.abc import Iterable

Words = tuple[str, ...]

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


def words(keys: Iterable[str]) -> Words:
    """`("customer", "0", "homeURL2")` has the words customer, home and url."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", " ".join(keys))
    return tuple(re.findall(r"[^\W\d_]+", spaced.casefold()))


def is_like(field: Words, sent: Words) -> bool:
    if not field or not sent:
        return False
    if _singular(field) == _singular(sent) or _ends_with(field, sent):
        return True
    if field[-1] in _HANDLES:
        is_own = field in (("id",), ("ids",), ("uuid",))  # that of the new thing, and not `customer_id`
        return not is_own and _ends_with(sent, field)
    telling = [[word for word in name if word not in _VAGUE] for name in (field, sent)]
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
    """A short word is inside too many others by chance."""
    return word in other if len(word) > 3 else other in [word + end for end in ("", "s", "code", "number")]
