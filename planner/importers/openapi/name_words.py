"""Splits a name into its words, however they are joined."""

import re
from collections.abc import Iterable

Words = tuple[str, ...]


def words(keys: Iterable[str]) -> Words:
    """`("customer", "0", "homeURL2")` has the words customer, home and url."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", " ".join(keys))
    return tuple(re.findall(r"[^\W\d_]+", spaced.casefold()))
