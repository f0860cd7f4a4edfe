"""The binding: the last lines of an imported spec, which say how to carry out its messages and local actions.

A request is made from the values in its message and from nothing else, so what is proved of the messages is true of the
bytes. The entries are a stored format.
"""

import base64
import json
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec

from planner.importers.arazzo.ir.evaluate import OTHER
from planner.importers.arazzo.ir.expr import Expr
from planner.importers.arazzo.ir.input_leaves import Leaf
from planner.importers.arazzo.markers import BINDING_PREFIX
from planner.importers.openapi.parameter_styles import as_json
from planner.importers.openapi.pointers import ABSENT, Json
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic, DylogError, Source
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term

VERSION = 1
KEY_CELL = "idempotency key"  # ends the name of each cell that holds a generated key
_ABSENT, _JSON, _BYTES = "<absent>", "<json>", "<bytes>"


class _Entry(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, tag_field="is"):
    pass


class Format(_Entry, tag="format"):
    """`sources` gives the agent of each source, and `unset` is the input that stands for no value.

    `steps` has the names of the steps and operations that are no agents. `apart` says which sources are taken for
    separate parties although they share a host, a description or a name.
    """

    version: int
    sources: dict[str, str] = {}
    echoes: list[str] = []
    steps: list[str] = []
    unset: str | None = None
    apart: list[str] = []


class Formula(msgspec.Struct, forbid_unknown_fields=True):
    """An expression, with what each argument of the message or action stands for: a leaf of the inputs, or a cell."""

    arguments: list[Leaf | list[str]]
    value: list[Json]


class NestedInputs(msgspec.Struct, forbid_unknown_fields=True):
    """What another workflow is given, as far as the run's own inputs settle it. `value` is an expression."""

    id: str
    schema: Json
    value: list[Json]


class WorkflowEntry(_Entry, tag="workflow"):
    """`obstacles` say why the workflow cannot be run, and `gaps` why it may do more than the spec says.

    To the spec, a test that is worked out locally, or that reads an echo, is a free choice. `decides` is set if there
    is one, and `unseen` holds the inputs that such tests may read.
    """

    name: str
    id: str
    schema: Json
    inputs: dict[str, Leaf]
    obstacles: list[str] = []
    gaps: list[str] = []
    unseen: list[str] = []
    decides: bool = False
    further: list[Json] = []  # the schemas of other workflows that read these inputs
    vague: list[str] = []  # operations that a step may call without naming them
    nested: list[NestedInputs] = []  # to check before the run
    remarks: list[str] = []  # unknown fields that are taken to have no effect


class HttpCall(_Entry, tag="call"):
    """`replies` has the name and the values of the reply to a success, and then of that to a failure."""

    name: str
    source: str
    method: str
    server: str
    request: Formula
    success: list[Json]
    replies: list[tuple[str, list[list[Json]]]]
    milliseconds: int
    repeatable: bool = False  # its method is idempotent, or its operation declares a key


class Computation(_Entry, tag="value"):
    name: str
    formula: Formula


Entry = Format | WorkflowEntry | HttpCall | Computation


@dataclass
class Binding:
    format: Format
    workflows: dict[str, WorkflowEntry] = field(default_factory=dict)
    http_calls: dict[str, HttpCall] = field(default_factory=dict)
    computations: dict[str, Computation] = field(default_factory=dict)
    calls: dict[str, list[HttpCall]] = field(default_factory=dict)  # the calls of each workflow

    def workflows_of(self, theory: n.Theory, query: n.Query) -> list[WorkflowEntry]:
        """The workflows that a query calls. One that jumps into the middle of some workflow may be in any."""
        found: dict[str, WorkflowEntry] = {}
        todo, seen = [query.program], set()
        while todo:
            for step in [part.term for part in n.parts(todo.pop()) if isinstance(part, n.Step)]:
                if step.name in self.http_calls:
                    return list(self.workflows.values())
                if step.name in self.workflows and not step.args:
                    found[step.name] = self.workflows[step.name]
                elif step.key not in seen:
                    seen.add(step.key)
                    todo += [clause.body for clause in theory.procedures.get(step.key, ())]
        return list(found.values())


def line(entry: Entry) -> str:
    return BINDING_PREFIX + json.dumps(msgspec.to_builtins(entry))


@lru_cache(maxsize=8)
def read(source: Source) -> Binding:
    head, *entries = [
        _entry(source, i, text) for i, text in enumerate(source.lines, 1) if text.startswith(BINDING_PREFIX)
    ]
    if not isinstance(head, Format):
        raise _damaged(f"`{source.name}` does not say in which format it was imported")
    binding = Binding(head)
    calls: list[HttpCall] = []
    for entry in entries:
        if isinstance(entry, WorkflowEntry):
            binding.workflows[entry.name] = entry
            binding.calls[entry.name] = calls = []
        elif isinstance(entry, HttpCall):
            binding.http_calls[entry.name] = entry
            calls.append(entry)
        elif isinstance(entry, Computation):
            binding.computations[entry.name] = entry
    return binding


def _entry(source: Source, number: int, text: str) -> Entry:
    try:
        written = json.loads(text.removeprefix(BINDING_PREFIX))
        if written.get("is") == "format" and (version := written.get("version")) != VERSION:
            raise _damaged(f"`{source.name}` was imported in format {version}, and this dylog reads {VERSION}")
        entry: Entry = msgspec.convert(written, Entry)
    except (ValueError, RecursionError) as error:
        raise _damaged(f"line {number} of `{source.name}` is damaged: {error}") from None
    return entry


def _damaged(problem: str) -> DylogError:
    return DylogError(Diagnostic(problem, hint="import the workflow again"))


def to_text(value: Json) -> str:
    """A string stands for itself, so that a policy can compare it. Any other value is marked."""
    if isinstance(value, bytes):
        return _BYTES + base64.b64encode(value).decode()
    if isinstance(value, str) and not value.startswith((_ABSENT, _JSON, _BYTES)):
        text = value
    else:
        text = _ABSENT if value is ABSENT else _JSON + as_json(value)
    return text.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair, which UTF-8 cannot


def from_term(term: Term) -> Json:
    if term is t.NULL:
        return ABSENT
    if not isinstance(term, str):
        return term if isinstance(term, int) else term is t.TRUE
    try:
        if term == _ABSENT:
            return ABSENT
        if term.startswith(_BYTES):
            return base64.b64decode(term[len(_BYTES) :], validate=True)
        return json.loads(term[len(_JSON) :]) if term.startswith(_JSON) else term
    except ValueError:  # a text from a file of replies
        return term


def choice(literal: str) -> Term:
    """One of the values that a `which` can have."""
    if literal in (OTHER, "true", "false", "null"):
        return Struct(literal)
    return str(json.loads(literal))


def to_term(expr: Expr, value: Json) -> Term:
    """The value of an expression, in the type that the spec gives it."""
    if expr.op == "which":
        return choice(value)
    if expr.op == "test":
        return t.TRUE if value else t.FALSE
    if expr.op == "integer" and value is ABSENT:
        return t.NULL
    return int(value) if expr.op in ("status", "pause", "integer") else to_text(value)
