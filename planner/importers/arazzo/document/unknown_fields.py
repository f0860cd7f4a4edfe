"""Sorts the fields that the specification lacks into remarks and those that a runner may act on.

A runner may do anything for a field that dylog does not know: call another host, repeat a step, or skip one. So each
such field leaves a gap in the proof unless it is a remark, and that a remark has no effect is a listed assumption.
"""

import re
from typing import NamedTuple

from planner.importers.arazzo.located_yaml import Node
from planner.importers.arazzo.name_words import words

IGNORE = "x-dylog-ignore"
"""At the top of a document, the fields that its author declares to be remarks."""
_REMARKS = (
    "description summary title label display comment note remark doc documentation example sample tag category "
    "owner team author contact ticket issue internal deprecated audience logo icon color position layout meta metadata"
)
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
    return is_named_so and not any(_READS_DATA.search(leaf.text) for _, leaf in field.node.walk())
