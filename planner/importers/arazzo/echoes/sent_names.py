"""The names under which a request sends its data: keys, parameters, inputs, and the fields of what it passes on."""

import re
from collections.abc import Iterator

from planner.importers.arazzo.codegen.operands import ResponseValue
from planner.importers.arazzo.codegen.procedures import LoweredCall, LoweredWorkflow
from planner.importers.arazzo.ir.expr import Expr, response_fields
from planner.importers.arazzo.ir.input_leaves import CREDENTIALS, Leaf
from planner.importers.openapi.name_words import Words, words
from planner.importers.openapi.pointers import Path
from planner.importers.openapi.similar_names import is_bare_handle

Origin = Leaf | ResponseValue


def sent_names(lowering: LoweredWorkflow, call: LoweredCall) -> Iterator[tuple[Origin, set[Words]]]:
    """Each input and received value in the request, with what a response that repeated it might call it."""
    request = call.http_call.request
    operands = {
        key if isinstance(key, Leaf) else tuple(key): x
        for key, x in zip(request.arguments, call.arguments, strict=True)
    }
    for (part, *keys), read in _placed_reads(Expr.from_json(request.value), ()):
        if read.op == "input":
            origins: list[Origin] = [*lowering.overlapping(read.data)]
        else:
            origins = lowering.origins_of(operands[read.data].dependencies)
        for origin in origins:
            names = _names_of_path(tuple(keys)) | _former_names(origin) | _names_inside(lowering, read, origin)
            if part == "body" and not _is_split(read, origin):
                names |= {words([name]) for name in call.site.operation.request_body.at(tuple(keys)).names()}
            yield origin, names


def _placed_reads(expr: Expr, keys: Path) -> Iterator[tuple[Path, Expr]]:
    """Each read, with the keys that it stands under. In a template, the key is the last name before it."""
    if expr.op in ("input", "cell"):
        yield keys, expr
    for position, part in enumerate(expr.parts):
        yield from _placed_reads(part, (*keys, *_keys_of_part(expr, position)))


def _keys_of_part(expr: Expr, position: int) -> Path:
    if expr.op == "object":
        return (expr.data[position],)
    if expr.op == "array":
        return (str(position),)
    if expr.op == "replace" and position == 1:
        return expr.data
    if expr.op == "styled":
        name, location, *_ = expr.data
        # The thing at /orders/{orderId} calls that value its `id`.
        return (name, "id") if location == "path" and words([name])[-1:] == ("id",) else (name,)
    if expr.op == "join" and position and expr.parts[position - 1].op == "text":
        return tuple(re.findall(r"[\w-]+", expr.parts[position - 1].data[0])[-1:])
    return ()


def _is_split(read: Expr, origin: Origin) -> bool:
    """Whether the inputs' schema names all the fields of an object, so that the request's need not."""
    return (
        isinstance(origin, Leaf) and read.op == "input" and origin.besides is None and len(origin.path) > len(read.data)
    )


def _names_of_path(keys: Path) -> set[Words]:
    """`customer.id` goes by `customer`, `id` and `customer_id`."""
    return {*[words([key]) for key in keys], words(keys[-2:])}


def _former_names(origin: Origin) -> set[Words]:
    """What a value was called before hints at what it holds, but a bare `id` hints at nothing."""
    if isinstance(origin, Leaf):
        keys = tuple(filter(None, origin.path))
        names = _names_of_path(keys[-1:] if keys[:1] == (CREDENTIALS,) else keys)
    else:
        names = {words(field[1:][-2:]) for field in response_fields(origin.value)}
    return {name for name in names if not is_bare_handle(name)}


def _names_inside(lowering: LoweredWorkflow, read: Expr, origin: Origin) -> set[Words]:
    """The keys that an object brings along."""
    names: list[str] = []
    if isinstance(origin, ResponseValue):
        for field in [field for field in response_fields(origin.value) if field[:1] == ("body",)]:
            names += origin.site.operation.response_body.at(field[1:]).names()
    else:
        names += filter(None, origin.path[len(read.data) :] if read.op == "input" else ())
        if origin.path == origin.stem and origin.besides is None and (declared := lowering.cfg.inputs.at(origin.stem)):
            names += declared.names()
    return {words([name]) for name in names}
