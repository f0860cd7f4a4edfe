"""Sorts the fields that the specification lacks into remarks and those that a runner may act on.

The specification lets a runner pass over an `x-` extension, so one is a remark unless it names the workflow's data or
another address. That a remark has no effect is a listed assumption. Any other field leaves a gap in the proof.
"""

import re
from typing import NamedTuple

from planner.importers.openapi.located_yaml import Node
from planner.importers.openapi.name_words import words

IGNORE = "x-dylog-ignore"
"""At the top of a document, the fields that its author declares to be remarks."""
_REMARKS = (
    "description summary title label display comment note remark doc documentation example sample tag category "
    "owner team author contact ticket issue internal deprecated audience logo icon color position layout meta metadata"
)
_ADDRESSES = {"server", "servers", "host", "url", "endpoint", "operation", "proxy"}
_SUFFIXES = ("name", "id", "url", "link")
_READS_DATA = re.compile(
    r"\$\.?(inputs|steps|workflows|dependencies)\b|\$(input|outputs|components|request|response|env|secrets|vars)\."
    r"|\{\s*(inputs|steps|outputs|workflows|dependencies|env)[.\[]"
)


class UnknownField(NamedTuple):
    """`workflow` is the id of the workflow that it stands in. With None, it bears on all in its document."""

    name: str
    node: Node
    workflow: str | None


def is_remark(field: UnknownField, root: Node) -> bool:
    if field.name in [name.text for name in root[IGNORE]]:
        return True
    last = next((word for word in reversed(words([field.name])) if word not in _SUFFIXES), "")
    is_named_so = not {last, last.removesuffix("s")}.isdisjoint(_REMARKS.split())
    texts = [leaf.text for _, leaf in field.node.walk()]
    may_redirect = any("//" in text for text in texts) or not _ADDRESSES.isdisjoint(words([field.name]))
    is_extension = field.name.startswith("x-") and not may_redirect
    return (is_named_so or is_extension) and not any(map(_READS_DATA.search, texts))
