"""IR expressions: trees that say how a value is made, and so what it may hold.

An `input` reads a part of the workflow's inputs. A `cell` reads something that changes as the workflow goes on: the
last response, a step's output, a nested workflow's input. `pick` and `replace` simplify as they build, and never drop a
read that the value depends on.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from planner.importers.openapi.pointers import ABSENT, Json, Path, descend, is_index

RESPONSE, REQUEST = "response", "request"
REPLY = "reply"
"""The cell of the response that has just come, in the clause that receives it."""
TYPED = ("status", "test", "which", "pause", "integer")
"""The operations whose values the spec itself reads. To the spec, any other value is a text."""
_LONGEST_READ = 12  # a loop that feeds a cell a part of itself would ask for ever longer paths


class Expr(NamedTuple):
    op: str
    data: Path = ()
    parts: tuple[Expr, ...] = ()

    def inside(self) -> Iterator[Expr]:
        yield self
        for part in self.parts:
            yield from part.inside()

    def reads(self) -> list[Expr]:
        return list(dict.fromkeys(part for part in self.inside() if part.op in ("input", "cell")))

    def cells(self) -> set[str]:
        return {part.data[0] for part in self.inside() if part.op == "cell"}

    def named_cells(self) -> set[str]:
        """Without those that are only `guessed`."""
        if self.op == "cell":
            return {self.data[0]}
        return set() if self.op == "guessed" else {name for part in self.parts for name in part.named_cells()}

    def has(self, *ops: str) -> bool:
        return any(part.op in ops for part in self.inside())

    @property
    def depth(self) -> int:
        return 1 + max([part.depth for part in self.parts], default=0)

    def to_json(self) -> list[Json]:
        return [self.op, *self.data, *[part.to_json() for part in self.parts]]

    @classmethod
    def from_json(cls, written: list[Json]) -> Expr:
        parts = [cls.from_json(item) for item in written if isinstance(item, list)]
        return cls(written[0], tuple([item for item in written[1:] if isinstance(item, str)]), tuple(parts))


NOTHING = Expr("absent")
INPUTS = Expr("input")


def constant(value: Json) -> Expr:
    if value is ABSENT:
        return NOTHING
    return Expr("text", (value,)) if isinstance(value, str) else Expr("json", (json.dumps(value),))


TRUE, FALSE = constant(True), constant(False)


def is_constant(expr: Expr) -> bool:
    return expr.op in ("absent", "text", "json")


def value_of(expr: Expr) -> Json:
    """Of a constant."""
    if expr.op == "absent":
        return ABSENT
    return expr.data[0] if expr.op == "text" else json.loads(expr.data[0])


def cell(name: str, *path: str) -> Expr:
    return Expr("cell", (name, *path))


STATUS = cell(RESPONSE, "status")


def apply(op: str, *parts: Expr, data: Iterable[str] = ()) -> Expr:
    return Expr(op, tuple(data), parts)


def record(fields: Mapping[str, Expr]) -> Expr:
    return Expr("object", tuple(fields), tuple(fields.values()))


def opaque(reason: str, *parts: Expr) -> Expr:
    """Something that the importer cannot follow. It may be any value, and may hold any of its parts."""
    return Expr("opaque", (reason,), parts)


def guessed(*parts: Expr) -> Expr:
    """Inside an opaque expression: what it may hold though its text does not name it. No runner waits for these."""
    return Expr("guessed", (), parts)


def is_within(path: Path, outer: Path) -> bool:
    return path[: len(outer)] == outer


def response_fields(expr: Expr) -> list[Path]:
    """The parts of a response that an expression reads. Each starts with `status`, `header` or `body`, or is all."""
    return [read.data[1:] for read in expr.reads() if read.op == "cell" and read.data[0] in (RESPONSE, REPLY)]


def field_name(call: str, field: Path) -> str:
    """As the user writes it: `pay.body#/card/last4` or `pay.header.location`."""
    if field[:1] == ("body",) and field[1:]:
        return f"{call}.body#" + "".join(["/" + key.replace("~", "~0").replace("/", "~1") for key in field[1:]])
    return ".".join([call, *field[:2]])


def is_position(key: str) -> bool:
    """In a list, a value that is put there may land at another index: at the end."""
    return key == "-" or is_index(key)


def pick(expr: Expr, path: Path) -> Expr:
    """A part of a value. It reads as little as it can, since what it reads is what flows."""
    if not path:
        return expr
    if expr.op == "input" or (expr.op == "cell" and len(expr.data) + len(path) <= _LONGEST_READ):
        return Expr(expr.op, expr.data + path)
    if is_constant(expr):
        return constant(descend(value_of(expr), path))
    if expr.op == "object":
        return pick(dict(zip(expr.data, expr.parts, strict=True)).get(path[0], NOTHING), path[1:])
    if expr.op == "array":
        return pick(
            dict(zip(map(str, range(len(expr.parts))), expr.parts, strict=True)).get(path[0], NOTHING), path[1:]
        )
    if expr.op == "overlay":
        return pick(expr.parts[path[0] in expr.parts[1].data], path)
    if expr.op == "default" and all(pick(part, path) == NOTHING for part in expr.parts[1:]):
        return pick(expr.parts[0], path)
    if expr.op == "replace" and path[: len(expr.data)] == expr.data:
        return pick(expr.parts[1], path[len(expr.data) :])
    if expr.op == "replace" and path[0] != expr.data[0] and not (is_position(expr.data[0]) and is_index(path[0])):
        return pick(expr.parts[0], path)
    return Expr("pick", expr.data + path, expr.parts) if expr.op == "pick" else Expr("pick", path, (expr,))


def replace(base: Expr, path: Path, value: Expr, fields_of: Callable[[Path], list[str] | None]) -> Expr:
    """What is overwritten is no longer read. `fields_of` lists all that an input can hold, where that is known."""
    if not path:
        return value
    if base.op == "input" and (names := fields_of(base.data)) is not None:
        base = record({name: pick(base, (name,)) for name in names})
    if base.op == "object" or (base.op == "absent" and path[0] != "-"):
        fields = dict(zip(base.data, base.parts, strict=True))
        return record(fields | {path[0]: replace(fields.get(path[0], NOTHING), path[1:], value, fields_of)})
    if base.op == "array" and is_index(path[0]) and (i := int(path[0])) < len(base.parts):
        return apply("array", *base.parts[:i], replace(base.parts[i], path[1:], value, fields_of), *base.parts[i + 1 :])
    return Expr("replace", path, (base, value))


def substitute(expr: Expr, cells: Callable[[str], Expr | None]) -> Expr:
    """Puts in the value of each cell for which `cells` gives one."""
    if expr.op == "cell":
        value = cells(expr.data[0])
        return expr if value is None else pick(value, expr.data[1:])
    if not expr.parts:
        return expr
    parts = tuple([substitute(part, cells) for part in expr.parts])
    return pick(parts[0], expr.data) if expr.op == "pick" else Expr(expr.op, expr.data, parts)
