"""Compares what a role would send with what was recorded, field by field, where the record may have masks.

A field that is `null` counts as absent. In an HTTP request a name also counts as a text, since JSON has no names.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from planner.model.conformance import Logged
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.containers import is_unknown_map
from planner.model.logic.formulas import Guard, negate
from planner.model.logic.terms import Struct, Term, Type
from planner.model.semantics.context import Context
from planner.model.semantics.data import record_matching

Path = tuple[str | int, ...]
Agreements = Iterator[tuple[Path, Guard]]
FURTHER = "…"
"""In a trace, the one field that stands for all those whose names are masked."""


def agreements(context: Context, step: Struct, entry: Logged) -> Agreements:
    """For each part of the entry, whether the step has the same there."""
    logged = context.resolve(entry.term, {})
    assert isinstance(logged, Struct)
    if entry.supplied is None:
        yield from _Comparison(context, False).of(t.plain(step), t.plain(logged), ())
        return
    yield (), step.key == logged.key and context.unify(step.args[1], logged.args[1], {})
    if step.key == logged.key:
        ours, recorded = t.plain(step.args[2]), logged.args[2]
        assert isinstance(recorded, Struct)
        left_out = [name for name in entry.supplied if record_matching.field(context, ours, name) is t.NULL]
        kept = {name: part for name, part in records.fields_of(recorded).items() if name not in left_out}
        yield from _Comparison(context, True).of(ours, records.record(kept), ())


class _Comparison(NamedTuple):
    context: Context
    is_json: bool

    def of(self, ours: Term, recorded: Term, path: Path) -> Agreements:
        if records.is_maybe(ours) and t.is_record(recorded):
            yield path, records.is_given(ours)
            yield from self.of(ours.args[1], recorded, path)
        elif is_unknown_map(ours) and t.is_record(recorded) and FURTHER in (fields := records.fields_of(recorded)):
            for key in fields.keys() - {FURTHER}:
                yield from self.of(self.context.index(ours, key), fields[key], (*path, key))
        elif not (isinstance(ours, Struct) and isinstance(recorded, Struct)):
            is_name = isinstance(ours, Struct) and not ours.args and ours not in (t.NULL, t.TRUE, t.FALSE, t.NIL)
            yield (
                path,
                (self.is_json and is_name and t.show(ours) == recorded) or self.context.unify(ours, recorded, {}),
            )
        elif t.is_record(ours) and t.is_record(recorded) and records.tail_of(recorded) is None:
            yield from self._of_records(ours, recorded, path)
        elif ours.name == recorded.name == t.CONS:
            for place, (mine, theirs) in enumerate(_pairs(ours, recorded)):
                yield from self.of(mine, theirs, (*path, place))
        elif ours.key == recorded.key and not records.is_maybe(ours) and not t.is_record(ours):
            for mine, theirs in zip(ours.args, recorded.args, strict=True):
                yield from self.of(mine, theirs, path)
        else:
            yield path, self.context.unify(ours, recorded, {})

    def _of_records(self, ours: Struct, recorded: Struct, path: Path) -> Agreements:
        fields, tail = records.fields_of(recorded), records.tail_of(ours)
        is_whole, kind = fields.pop(FURTHER, None) is None, records.type_of_tail(tail)
        own = [*records.fields_of(ours), *(kind.required if isinstance(kind, types.Record) else ())]
        for name in dict.fromkeys([*own * is_whole, *fields]):
            yield from self.of(record_matching.field(self.context, ours, name), fields.get(name, t.NULL), (*path, name))
        if is_whole and tail is not None:
            yield path, negate(record_matching.unwrapped(tail)[0])


def _pairs(ours: Term, recorded: Term) -> Iterator[tuple[Term, Term]]:
    """The items that two lists both have, and then what is left of each."""
    while isinstance(ours, Struct) and isinstance(recorded, Struct) and ours.name == recorded.name == t.CONS:
        yield ours.args[0], recorded.args[0]
        ours, recorded = ours.args[1], recorded.args[1]
    yield ours, recorded


def with_typed_masks(logged: Term, kind: Type) -> Term:
    """A pattern that leaves only the masks open, each with the type of its place."""
    inner = kind.inner if isinstance(kind, types.Nullable) else kind
    if isinstance(logged, t.Var):
        return logged if kind is types.ANY else types.Pick(logged, kind).term
    if not isinstance(logged, Struct) or t.is_ground(logged):
        return logged
    if t.is_record(logged):
        fields = records.fields_of(logged)
        if (further := fields.pop(FURTHER, None)) and isinstance(inner, types.MapOf):
            return types.Pick(further, inner).term
        return records.record({name: with_typed_masks(part, inner.part(name)) for name, part in fields.items()})
    if logged.name == t.CONS:
        items, rest = t.split_list(logged)
        return t.make_list([with_typed_masks(item, inner.part(None)) for item in items], rest)
    return Struct(logged.name, tuple([with_typed_masks(part, types.ANY) for part in logged.args]))
