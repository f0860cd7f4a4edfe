"""Giving origins to the values that the other side picks, in an incoming message or a sensed outcome.

Each field of a record is a value of its own. A field that is `null` has no origins, since it may as well be absent.
A list or a map is one value, since a proof does not know its places or keys. A real run makes an exception of a
list that a pattern takes apart and of a map that no type calls one, which only a peer's role can send to a proof whole.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.containers import is_unknown
from planner.model.logic.formulas import Guard, any_of, both, negate, unless
from planner.model.logic.terms import Origins, Struct, Term, Traced, Type, Var
from planner.model.semantics import provenance
from planner.model.semantics.data.containers import is_cell
from planner.model.semantics.data.record_matching import unwrapped
from planner.model.semantics.masking import ShortInputs

Pattern = tuple[Guard, Term]
"""What a continuation expected at one place, and the condition under which it takes the event."""
Trust = tuple[Guard, tuple[int | str, ...]]
"""Where a `gives fresh` law applies, and the arguments and fields that lead to the value that it names."""
_TAIL = -1
_HIGHEST_STATUS = 599


class Reception(NamedTuple):
    """Each picked value derives from `mark` and, unless it is fresh, from `echo`. With a `name` it is an origin too.

    A fresh one still gets the masks of `echo` if the run `is_masking`: a proof takes `fresh` on trust, but what is
    printed cannot be taken back. So it does if it holds a copy of one of the `short_inputs`.
    """

    echo: Callable[[], Origins]
    mark: Origins
    name: Term | None
    is_masking: bool
    equal: Callable[[Term, Term], Guard]
    trusted: Sequence[Trust] = ()
    is_followed: Guard = True  # where the `name` counts
    forms: Sequence[Sequence[Type]] = ()  # of a whole message, the types that its arguments may have
    kinds: Sequence[Type] = ()  # the types that the value is said to have
    short_inputs: ShortInputs | None = None
    is_field: bool = False
    named: Collection[str] | None = None  # in a running guard, the fields that the policy names

    def at(self, place: int | str) -> Reception:
        name = None if self.name is None else Struct("", (self.name, place))
        trusted = [(guard, path[1:]) for guard, path in self.trusted if not path or path[0] == place]
        kinds = [kind.part(place) for kind in self.kinds] if isinstance(place, str) else [f[place] for f in self.forms]
        return self._replace(
            name=name, trusted=trusted, forms=(), kinds=kinds, is_field=isinstance(place, str) or place == _TAIL
        )


def receive(value: Term, patterns: Sequence[Pattern], reception: Reception) -> Term:
    """`value` with origins wherever a pattern left the choice open, or expected a value that had some."""
    patterns = [(guard, pattern) for guard, pattern in patterns if t.flags_of(pattern) & (t.OPEN | t.PICKED | t.TRACED)]
    bare = t.peel(value)
    if not patterns or (bare is t.NULL and reception.is_field):
        return value
    if records.is_maybe(bare):
        value = provenance.inherit(records.maybe(bare.args[0], receive(bare.args[1], patterns, reception)), value)
        around = [(g, p) for g, p in patterns if isinstance(p, Traced) and records.is_maybe(p.value)]
        if isinstance(null := receive(t.NULL, patterns, reception), Traced):
            around.append((negate(records.is_given(bare)), null))
        return _with_origins(value, around)
    picks: list[Guard] = []
    unfresh: list[Guard] = []
    inner: list[Pattern] = []
    known: list[tuple[Guard, Traced]] = []
    for guard, pattern in patterns:
        pick = types.as_pick(pattern)
        if pick or isinstance(pattern, Var):
            picks.append(guard)
            unfresh.append(False if pick and pick.fresh else guard)
            known += _listed(bare, guard, pattern, reception)
            pattern = pick.variable if pick else pattern
        pattern = unwrapped(pattern)[1] if bare is not t.NULL else pattern
        if isinstance(pattern, Traced):
            known.append((guard, pattern))
        inner.append((guard, t.peel(pattern)))
    kinds = [*reception.kinds, *[pick.type for _, pattern in patterns if (pick := types.as_pick(pattern))]]
    reception = reception._replace(kinds=[kind.inner if isinstance(kind, types.Nullable) else kind for kind in kinds])
    if is_unknown(bare) or _is_real_map(bare, reception.kinds):
        written = [(guard, pattern) for guard, pattern in inner if t.is_record(pattern) or is_cell(pattern)]
        opened = [guard for guard, pattern in written if t.flags_of(pattern) & (t.OPEN | t.PICKED)]
        picks, unfresh = picks + opened, unfresh + opened
        known += [(guard, Traced(bare, (), provenance.origins_of(pattern))) for guard, pattern in written]
    elif t.is_record(bare):
        value, picks = provenance.inherit(_receive_fields(bare, patterns, reception), value), []
    elif isinstance(bare, Struct) and bare.args:
        value = provenance.inherit(_receive_arguments(bare, inner, reception), value)
    return _picked(_with_origins(value, known), any_of(picks), any_of(unfresh), reception)


def _with_origins(value: Term, known: Sequence[tuple[Guard, Traced]]) -> Term:
    for guard, old in known:
        value = provenance.trace(value, provenance.only_if(guard, old.own), provenance.only_if(guard, old.via))
    return value


def _is_real_map(value: Term, kinds: Sequence[Type]) -> bool:
    """A real map is a record, so only its type tells."""
    is_whole = t.is_record(value) and records.tail_of(value) is None
    return is_whole and any(isinstance(kind, types.MapOf) for kind in kinds)


def _listed(value: Term, takes: Guard, pattern: Term, reception: Reception) -> list[tuple[Guard, Traced]]:
    """A value that is picked from a list, as in `C: [$visa, $amex]`, has the origins of the item that it is.

    A list or a map of such values derives from all that are listed.
    """
    found: list[tuple[Guard, Traced]] = []
    rest = _written_type(pattern)
    wholes = (t.LIST_OF, t.MAP_OF, t.RECORD_OF) if is_unknown(value) else (t.LIST_OF, t.MAP_OF)
    if isinstance(rest, Struct) and rest.name in wholes and value is not t.NULL:
        lists = [part for part in _type_parts(rest) if is_cell(t.peel(part))]
        return [(takes, Traced(value, (), origins)) for part in lists if (origins := provenance.origins_of(part))]
    while t.flags_of(rest) & t.TRACED and isinstance(cell := t.peel(rest), Struct) and cell.name == t.CONS:
        item, rest = provenance.arguments(rest)
        if origins := provenance.origins_of(item):
            own = item.own if isinstance(item, Traced) else ()
            found.append((both(takes, reception.equal(item, value)), Traced(value, own, origins)))
    return found


def _written_type(pattern: Term) -> Term:
    """That of a pick, with the origins that a `Type` lacks, and without `or null`."""
    kind = pattern.args[1] if isinstance(pattern, Struct) and types.is_pick(pattern) else types.ANY.term
    return kind.args[0] if isinstance(kind, Struct) and kind.name == t.OR_NULL else kind


def _type_parts(kind: Term) -> list[Term]:
    if isinstance(kind, Struct) and kind.name in (t.LIST_OF, t.MAP_OF, t.OR_NULL, t.RECORD_OF):
        return [part for arg in kind.args for part in _type_parts(arg)]
    return [kind]


def _field_type(pattern: Term, place: int | str) -> Term:
    kind = _written_type(pattern)
    parts = kind.args[1:] if isinstance(kind, Struct) and kind.name == t.RECORD_OF and kind.flags & t.TRACED else ()
    return dict(zip(parts[::2], parts[1::2], strict=True)).get(place, types.ANY.term)


def _picked(value: Term, picked: Guard, unfresh: Guard, reception: Reception) -> Term:
    if picked is False:
        return value
    echo, mark, name, is_masking, _, trusted, is_followed, *_ = reception
    echoes = unless(unfresh, any_of([guard for guard, path in trusted if not path]))
    own = provenance.only_if(picked, [] if name is None else [(Struct(provenance.RECEPTION, (name,)), is_followed)])
    via = provenance.only_if(picked, mark) + (() if echoes is False else provenance.only_if(echoes, echo()))
    if is_masking and echoes is False:
        via += tuple([pair for pair in echo() if pair[0] is t.SECRET])
    if reception.short_inputs and echoes is False and not any(map(_is_code, reception.kinds)):
        via += reception.short_inputs.marks(value, echo())
    return provenance.trace(value, own, via)


def _is_code(kind: Type) -> bool:
    """A reader can guess an HTTP status or a listed number, so to mask it would give an equal input away."""
    is_listed = kind.members is not None and any(isinstance(member, int) for member in kind.members)
    return is_listed or (isinstance(kind, types.Range) and kind.high == _HIGHEST_STATUS)


def _receive_arguments(value: Struct, patterns: list[Pattern], reception: Reception) -> Struct:
    alike = [(guard, p) for guard, p in patterns if isinstance(p, Struct) and p.key == value.key]
    args = [receive(arg, [(g, p.args[i]) for g, p in alike], reception.at(i)) for i, arg in enumerate(value.args)]
    return Struct(value.name, tuple(args))


def _receive_fields(value: Struct, patterns: Sequence[Pattern], reception: Reception) -> Struct:
    places: list[int | str] = [*t.field_names(value.name), _TAIL]
    args = [
        receive(arg, [(g, part) for g, p in patterns for part in _expected(p, place)], reception.at(place))
        for arg, place in zip(value.args, places, strict=False)
    ]
    return Struct(value.name, tuple([_for_name(arg, x, reception) for arg, x in zip(args, places, strict=False)]))


def _for_name(value: Term, place: int | str, reception: Reception) -> Term:
    """The sender has picked a name that neither type nor policy has. A proof gives such fields origins, as one tail."""
    if reception.named is None or place in reception.named or t.flags_of(value) & t.TRACED:
        return value
    is_listed = any(isinstance(kind, types.Record) and place in kind.fields for kind in reception.kinds)
    return value if is_listed else _picked(value, True, True, reception.at(place))


def _expected(pattern: Term, place: int | str) -> Iterator[Term]:
    """What a pattern for a record expects of one field."""
    bare = t.peel(pattern)
    if isinstance(bare, Var):
        yield bare
    elif pick := types.as_pick(bare):
        yield Struct(t.TYPED, (Var("_"), _field_type(bare, place), t.TRUE if pick.fresh else t.FALSE))
        yield from () if isinstance(pick.variable, Var) else _expected(pick.variable, place)
    elif records.is_maybe(bare):
        yield from _expected(bare.args[1], place)
    elif t.is_record(bare):
        found = records.fields_of(bare).get(place) if isinstance(place, str) else None
        found = (
            Var("_")
            if found is None and records.is_pattern(bare)
            else records.tail_of(bare)
            if place == _TAIL
            else found
        )
        yield from () if found is None else [found.args[1] if records.is_maybe(found) else found]
