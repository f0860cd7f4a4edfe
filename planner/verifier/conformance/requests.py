"""Compares a request that a role would send with one that was recorded, field by field.

They are compared as they travel: a field that is `null` is absent, and a name is a text.
"""

from __future__ import annotations

from collections.abc import Iterator

from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard
from planner.model.logic.terms import Struct, Term
from planner.model.results import Logged
from planner.model.semantics.context import Context

Path = tuple[str | int, ...]


def agreements(context: Context, step: Struct, entry: Logged) -> Iterator[tuple[Path, Guard]]:
    """For each part of the recorded request, whether the step has the same there."""
    yield (), step.key == entry.term.key and context.unify(step.args[1], entry.term.args[1], {})
    if step.key != entry.term.key:
        return
    ours, recorded = t.plain(step.args[2]), entry.term.args[2]
    assert isinstance(recorded, Struct) and entry.supplied is not None
    own = records.fields_of(ours) if isinstance(ours, Struct) and t.is_record(ours) else {}
    fields = records.fields_of(recorded)
    kept = {
        name: part for name, part in fields.items() if name not in entry.supplied or own.get(name, t.NULL) is not t.NULL
    }
    yield from _compared(context, ours, records.record(kept), ())


def _compared(context: Context, ours: Term, recorded: Term, path: Path) -> Iterator[tuple[Path, Guard]]:
    if not (isinstance(ours, Struct) and isinstance(recorded, Struct)):
        is_name = isinstance(ours, Struct) and not ours.args and ours not in (t.NULL, t.TRUE, t.FALSE, t.NIL)
        yield path, (is_name and t.show(ours) == recorded) or context.unify(ours, recorded, {})
    elif t.is_record(ours) and t.is_record(recorded) and records.tail_of(ours) is None:
        own, fields = records.fields_of(ours), records.fields_of(recorded)
        for name in own | fields:
            yield from _compared(context, own.get(name, t.NULL), fields.get(name, t.NULL), (*path, name))
    elif ours.name == recorded.name == t.CONS and _length(ours) == _length(recorded):
        for place, pair in enumerate(zip(t.split_list(ours)[0], t.split_list(recorded)[0], strict=True)):
            yield from _compared(context, *pair, (*path, place))
    else:
        yield path, context.unify(ours, _without_nulls(recorded) if t.flags_of(ours) else recorded, {})


def _length(items: Struct) -> int | None:
    found, tail = t.split_list(items)
    return len(found) if tail is t.NIL else None


def _without_nulls(value: Term) -> Term:
    if not (isinstance(value, Struct) and t.is_record(value)):
        return value
    return records.record({name: _without_nulls(x) for name, x in records.fields_of(value).items() if x is not t.NULL})
