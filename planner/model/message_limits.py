"""The executor's bounds on messages. No proof has them, so a report lists those that a run may exceed."""

from __future__ import annotations

from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term

NESTING = 32
PARTS = 10_000
UNREAD = 256  # messages of one sender that a conversation holds until its plan asks for them


def excess(message: Struct) -> str | None:
    """The bound that a message breaks even if each value that is not known yet is as small as can be."""
    parts, level = 0, [t.plain(message)]
    for _ in range(NESTING):
        level = [part for term in level for part in _parts(term)]
        if (parts := parts + len(level)) > PARTS:
            return f"has over {PARTS:,} parts"
        if not level:
            return None
    return f"nests over {NESTING} deep" if any(map(_is_container, level)) else None


def _parts(term: Term) -> list[Term]:
    if isinstance(term, Struct) and term.name == t.CONS:
        return t.split_list(term)[0]
    return list(term.args) if isinstance(term, Struct) else []


def _is_container(term: Term) -> bool:
    """On the wire even a name has an array of arguments."""
    return isinstance(term, Struct) and term not in (t.TRUE, t.FALSE)
