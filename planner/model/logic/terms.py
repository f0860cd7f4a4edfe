"""Terms, and how they are written. Integers and texts are Python's own; the rest are immutable and hash-consed."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias, TypeGuard

from planner.model.logic.fixed_point import Fixed
from planner.model.logic.formulas import Guard, Sum
from planner.model.logic.hash_consing import InternTable

# Functors of the language's own syntax. None is a name that a user or a peer can write.
DENIAL = "-"  # -f, and the negative of a number that is not known yet
BELIEVES, POSSIBLE, UNSURE = "B[]", "M[]", "U[]"  # (agent, belief)
MODALS = (BELIEVES, POSSIBLE, UNSURE)
CONS = "[|]"
PLUS, MINUS, TIMES, MODULO = "++", "--", "*", "%"  # (left, right)
DIV, JOIN, INDEX = "//", "<>", "[.]"  # (left, right), (left, right), (list or map, place or key)
ARITHMETIC = (PLUS, MINUS, TIMES, MODULO, DIV)
FIELD = "."  # (record, name as a text)
RECORD = "{["  # begins the functor of each record: see `records`
REST = "|…"  # (variable): the fields that a pattern leaves out
MAYBE = "?null"  # (flag, value): see `records.maybe`
SUFFIX = "[…]"  # (list of unknown length, place): in a proof, its items from that place on
JOINED = "<…>"  # (texts…): in a proof, a join with an unknown part
TOPIC = "topic()"
INPUT = "$"  # (name as a text)
RANGE = ".."  # (low, high)
TYPED = ":"  # (variable, type, TRUE if fresh else FALSE): see `types.Pick`
RECORD_OF = "{:}"  # (name of the type or "", then each field's name and type)
LIST_OF, MAP_OF, OR_NULL = "[of]", "{of}", "|null"  # (type)
DECIMALS_IN, TIMES_IN = ".in", ":in"  # (range)
ANY_OTHER = "?"  # stands for a term unlike all that the spec or the run has named

# What a term holds somewhere inside, so that most walks can stop at its root. PARTIAL is a REST or a MAYBE.
OPEN, UNEVALUATED, SYMBOLIC, TRACED, PICKED, GENERIC, PARTIAL = 1, 2, 4, 8, 16, 32, 64
_OWN_FLAGS = {TYPED: PICKED, ANY_OTHER: GENERIC, REST: PARTIAL, MAYBE: PARTIAL | SYMBOLIC} | dict.fromkeys(
    (*ARITHMETIC, JOIN, INDEX, FIELD, TOPIC, INPUT), UNEVALUATED
)

CONSTANTS = (int, str)  # `int | str` would be built anew for each `isinstance`

Key: TypeAlias = tuple[str, int]
"""A name and an arity."""


class Var:
    """A variable. `index` tells apart variables of one name: each `_` that is written has its own.

    Written variables have an index of 0 or more, and those made during a run a negative one.
    """

    __slots__ = ("__weakref__", "index", "name")
    _table: InternTable[Var] = InternTable()
    flags, depth = OPEN, 0
    name: str
    index: int

    def __new__(cls, name: str, index: int = 0) -> Var:
        self = cls._table.get((name, index))
        if self is None:
            self = object.__new__(cls)
            self.name, self.index = name, index
            self = cls._table.add((name, index), self)
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return Var, (self.name, self.index)

    def __repr__(self) -> str:
        return self.name


class Struct:
    """An atom such as `akira`, or a compound term such as `price(akira, 12)`."""

    __slots__ = ("__weakref__", "args", "bare", "depth", "flags", "key", "name")
    _table: InternTable[Struct] = InternTable()
    name: str
    args: tuple[Term, ...]
    key: Key
    flags: int
    depth: int
    bare: Term  # set on a list's cell by `plain`, so that a loop which extends the list pays only for the new items

    def __new__(cls, name: str, args: tuple[Term, ...] = ()) -> Struct:
        ref = cls._table.refs.get((name, args))
        self = None if ref is None else ref()
        if self is not None:
            return self
        self = object.__new__(cls)
        flags = _OWN_FLAGS.get(name, 0)
        depth = 0
        for arg in args:
            if not isinstance(arg, CONSTANTS):
                flags |= arg.flags
                if arg.depth > depth:
                    depth = arg.depth
        self.name, self.args, self.key = name, args, (name, len(args))
        self.flags, self.depth = flags, depth + 1
        return cls._table.add((name, args), self)

    def __reduce__(self) -> tuple[object, ...]:
        return Struct, (self.name, self.args)

    def __repr__(self) -> str:
        return show(self)


class Type:
    """What a value can be. The kinds of type are in `types`, which makes one object for each."""

    is_integer = False
    is_numeric = False  # whether its values are integers, decimals or times
    is_time = False
    members: tuple[Term, ...] | None = None  # all its values, where they are listed

    def __init__(self, term: Term) -> None:
        self.term = term

    def part(self, name: str | None) -> Type:
        """The type of a field or, with no name, of a list's items."""
        return ANY

    def __repr__(self) -> str:
        return show(self.term)


class Unknown:
    """A value that only a run will fix. The verifier and the planner step the model with these.

    `value` is the integer itself, the units of a decimal or a time, or the code of anything else. The type of a
    number is always `int` or a `Scale`: its bounds are in the guards.
    """

    __slots__ = ("__weakref__", "type", "value")
    _table: InternTable[Unknown] = InternTable()
    flags, depth = SYMBOLIC, 0
    value: Sum
    type: Type

    def __new__(cls, value: Sum, type: Type) -> Unknown:
        self = cls._table.get((value, type))
        if self is None:
            self = object.__new__(cls)
            self.value, self.type = value, type
            self = cls._table.add((value, type), self)
        return self

    def __repr__(self) -> str:
        return f"<{self.value}>"


Origins: TypeAlias = tuple[tuple["Struct", "Guard"], ...]
"""Origins, each with the condition under which it counts. In a real run that is always True."""


class Traced:
    """A value that remembers where it came from.

    `own` holds the inputs and receptions that it is or was computed from, `via` all else that it derives from.
    """

    __slots__ = ("__weakref__", "depth", "flags", "own", "value", "via")
    _table: InternTable[Traced] = InternTable()
    value: Term
    own: Origins
    via: Origins
    flags: int
    depth: int

    def __new__(cls, value: Term, own: Origins, via: Origins) -> Traced:
        self = cls._table.get((value, own, via))
        if self is None:
            self = object.__new__(cls)
            self.value, self.own, self.via = value, own, via
            self.flags = TRACED | flags_of(value)
            self.depth = value.depth if isinstance(value, Struct) else 0
            self = cls._table.add((value, own, via), self)
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return Traced, (self.value, self.own, self.via)

    def __repr__(self) -> str:
        return show(self)


Term: TypeAlias = int | str | Fixed | Var | Struct | Unknown | Traced

NIL = Struct("[]")
TRUE, FALSE, NULL = Struct("true"), Struct("false"), Struct("null")
UNBOUNDED = Struct("..*")  # the open end of a range in a type
ANY = Type(Struct("any"))


def is_record(term: Term) -> TypeGuard[Struct]:
    return isinstance(term, Struct) and term.name.startswith(RECORD)


@lru_cache(maxsize=1024)
def field_names(functor: str) -> tuple[str, ...]:
    return tuple(json.loads(functor[1:]))


def flags_of(term: Term) -> int:
    return 0 if isinstance(term, CONSTANTS) else term.flags


def is_ground(term: Term) -> bool:
    return isinstance(term, CONSTANTS) or not term.flags & OPEN


def peel(term: Term) -> Term:
    """The term without the origins at its root."""
    return term.value if isinstance(term, Traced) else term


def plain(term: Term) -> Term:
    """The term without any origins."""
    if isinstance(term, Traced):
        term = term.value
    if not (isinstance(term, Struct) and term.flags & TRACED):
        return term
    if term.name != CONS:
        return Struct(term.name, tuple([plain(arg) for arg in term.args]))
    cells = []
    while isinstance(term, Struct) and term.name == CONS and term.flags & TRACED and not hasattr(term, "bare"):
        cells.append(term)
        term = peel(term.args[1])
    rest = term.bare if isinstance(term, Struct) and hasattr(term, "bare") else plain(term)
    for cell in reversed(cells):
        rest = cell.bare = Struct(CONS, (plain(cell.args[0]), rest))
    return rest


def plain_struct(term: Struct) -> Struct:
    return Struct(term.name, tuple([plain(arg) for arg in term.args])) if term.flags & TRACED else term


def deny(term: Term) -> Term:
    if isinstance(term, Traced):
        return Traced(deny(term.value), term.own, term.via)
    if isinstance(term, int):
        return -term
    if isinstance(term, Fixed) and not term.is_time:
        return Fixed(-term.units, term.places, False)
    if isinstance(term, Struct) and term.name == DENIAL:
        return term.args[0]
    return Struct(DENIAL, (term,))


def make_list(items: Iterable[Term], tail: Term = NIL) -> Term:
    for item in reversed(list(items)):
        tail = Struct(CONS, (item, tail))
    return tail


def split_list(term: Term) -> tuple[list[Term], Term]:
    """The leading items of a list and what follows them, which is NIL for a whole list."""
    items = []
    while isinstance(term, Struct) and term.name == CONS:
        items.append(term.args[0])
        term = term.args[1]
    return items, term


def map_arguments(term: Struct, change: Callable[[Term], Term]) -> Term:
    """Of a list it changes the items and the tail, so that no recursion runs along it."""
    if term.name != CONS:
        return Struct(term.name, tuple([change(arg) for arg in term.args]))
    items, tail = split_list(term)
    return make_list([change(item) for item in items], change(tail))


def subterms(term: Term) -> Iterator[Term]:
    """The term and all that is inside it, from left to right."""
    todo = [term]
    while todo:
        term = todo.pop()
        yield term
        if isinstance(term, Struct):
            todo.extend(reversed(term.args))
        elif isinstance(term, Traced):
            todo.append(term.value)


def variables(*terms: Term) -> list[Var]:
    """The distinct variables, from left to right."""
    found: dict[Var, None] = {}
    todo = list(reversed(terms))
    while todo:
        term = todo.pop()
        if isinstance(term, Var):
            found[term] = None
        elif isinstance(term, Struct) and term.flags & OPEN:
            todo.extend(reversed(term.args))
        elif isinstance(term, Traced):
            todo.append(term.value)
    return list(found)


def rename(term: Term, change: Callable[[Var], Term]) -> Term:
    """Replaces each variable, evaluating nothing."""
    if isinstance(term, Var):
        return change(term)
    if isinstance(term, Struct) and term.flags & OPEN:
        return Struct(term.name, tuple([rename(arg, change) for arg in term.args]))
    if isinstance(term, Traced) and term.flags & OPEN:
        return Traced(rename(term.value, change), term.own, term.via)
    return term


def canonical(term: Term) -> Term:
    """Numbers the variables from left to right, so that terms which differ only in that become equal."""
    if is_ground(term):
        return term
    changes = {var: Var(var.name, -1 - n) for n, var in enumerate(variables(term)) if var.index != -1 - n}
    return rename(term, lambda var: changes.get(var, var)) if changes else term


# Terms in the language's own syntax. It is here because `repr` must mask a secret as `show` does.

_OPERATORS = {PLUS: ("+", 1), MINUS: ("-", 1), TIMES: ("*", 2), MODULO: ("mod", 2), DIV: ("div", 2), JOIN: ("++", 1)}
_PREFIX = 3
_FORMS = {
    RANGE: "{}..{}",
    UNBOUNDED.name: "*",
    TOPIC: "topic({})",
    SUFFIX: "the rest of {}",
    MAYBE: "{1}",
    LIST_OF: "list of {}",
    MAP_OF: "map of {}",
    OR_NULL: "{} or null",
    DECIMALS_IN: "decimal in {}",
    TIMES_IN: "time in {}",
}
GIVEN = "input "
"""The functor of an input's origin. Its argument is the input's name."""
COMPUTED = Struct("computed ")
"""Marks the result of arithmetic, which must not pass for the input that it was computed from."""
MASKED = "masked "
"""The functor of an origin that only `show` reads. Its argument is a label: `secret`, or another agent's `$input`."""
SECRET = Struct(MASKED, ("secret",))


def show(term: Term, *, reveal: bool = False) -> str:
    """An input shows as `$card`. Secrets, and what derives from them or from inputs, are masked unless to `reveal`."""
    return _show(term, reveal, 0)


def _label(origin: Struct) -> str | None:
    if origin.name == GIVEN:
        return f"${origin.args[0]}"
    return str(origin.args[0]) if origin.name == MASKED else None


def mask_labels(term: Term) -> list[str]:
    """The inputs and secrets that the root of the term derives from."""
    return list(dict.fromkeys([path[0] for path in mask_paths(term)]))


def mask_paths(term: Term) -> list[tuple[str, ...]]:
    """Each label, and the steps to the part of it that is meant. A step may be a map's key, so `show` prints none."""
    origins = (*term.own, *term.via) if isinstance(term, Traced) else ()
    return [(label, *map(str, origin.args[1:])) for origin, _ in origins if (label := _label(origin))]


def is_masked(term: Term) -> bool:
    return bool(mask_labels(term))


def copied_input(term: Term) -> str | None:
    """The name of the input that the term is, unchanged. Another agent's input is also a reception of ours."""
    own = [origin for origin, _ in term.own] if isinstance(term, Traced) else []
    if len(own) == 1 and own[0].name == GIVEN:
        return _label(own[0])
    passed_on = [origin for origin in own if origin.name == MASKED]
    return _label(passed_on[0]) if len(passed_on) == 1 and COMPUTED not in own else None


def _show(term: Term, reveal: bool, level: int) -> str:
    if isinstance(term, Struct):
        return _show_struct(term, reveal, level)
    if isinstance(term, Traced):
        if name := copied_input(term):
            return name
        labels = [] if reveal else mask_labels(term)
        if inputs := [label for label in labels if label.startswith("$")]:
            return f"<from {', '.join(_abridged(inputs))}>"
        return "<secret>" if labels else _show(term.value, reveal, level)
    if isinstance(term, str):
        return quote(term)
    return repr(term) if isinstance(term, Var | Unknown) else str(term)


def _abridged(inputs: list[str]) -> Iterable[str]:
    """More than two fields of one input go by its name."""
    roots = [label.partition(".")[0] for label in inputs]
    return dict.fromkeys([root if roots.count(root) > 2 else label for label, root in zip(inputs, roots, strict=True)])


def quote(text: str) -> str:
    """Escapes whatever a terminal would act on instead of showing."""
    quoted = json.dumps(text, ensure_ascii=False)
    return quoted if quoted.isprintable() else "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in quoted)


def _show_struct(term: Struct, reveal: bool, level: int) -> str:
    name, args = term.name, term.args
    if name in _OPERATORS:
        sign, own = _OPERATORS[name]
        text = f"{_show(args[0], reveal, own)} {sign} {_show(args[1], reveal, own + 1)}"
        return f"({text})" if own < level else text
    if name == DENIAL:
        return "-" + _show(args[0], reveal, _PREFIX)
    if name in MODALS:
        return f"{name[0]}[{_show(args[0], reveal, 0)}] {_show(args[1], reveal, _PREFIX)}"
    if name == CONS:
        items, tail = split_list(term)
        rest = "" if tail is NIL else f" | {_show(tail, reveal, 0)}"
        return f"[{', '.join([_show(item, reveal, 0) for item in items])}{rest}]"
    if name == ANY_OTHER:
        return "_"
    if name == INPUT:
        return f"${args[0]}"
    if name == RECORD_OF:
        return _show_record_type(args)
    if name == FIELD:
        return f"{_show(args[0], reveal, _PREFIX)}.{show_field(str(args[1]))}"
    shown = [_show(arg, reveal, 0) for arg in args]
    if name == INDEX:
        is_path = isinstance(args[0], Var) or (isinstance(args[0], Struct) and args[0].name in (INPUT, FIELD, INDEX))
        return ("{}[{}]" if is_path and shown[0] not in ("B", "M", "U") else "({})[{}]").format(*shown)
    if name.startswith(RECORD):
        entries = [f"{show_field(key)}: {text}" for key, text in zip(field_names(name), shown, strict=False)]
        return f"{{{', '.join(entries)}}}"
    if name == JOINED:
        return " ++ ".join(shown)
    if name in (LIST_OF, MAP_OF):
        shown = [f"({text})" if isinstance(args[0], Struct) and args[0].name == OR_NULL else text for text in shown]
    if name == TYPED:
        return f"{shown[0]}: {'fresh ' if args[2] is TRUE else ''}{shown[1]}"
    if name in _FORMS:
        return _FORMS[name].format(*shown)
    return f"{name}({', '.join(shown)})" if args else name


def show_field(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else quote(name)


def _show_record_type(args: tuple[Term, ...]) -> str:
    entries = []
    for name, kind in zip(args[1::2], args[2::2], strict=True) if not args[0] else ():
        inner = kind.args[0] if isinstance(kind, Struct) and kind.name == OR_NULL else None
        entries.append(f"{show_field(str(name))}{'' if inner is None else '?'}: {show(inner or kind)}")
    return str(args[0]) or f"{{{', '.join(entries)}}}"
