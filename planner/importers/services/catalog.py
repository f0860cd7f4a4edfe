"""Opens the files of a service, and lists what they offer: operations, webhooks and tools. None is read in full yet."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from planner.importers.openapi.description import Declaration, Description
from planner.importers.openapi.located_yaml import Node
from planner.importers.openapi.pointers import Json, items_of, mapping_of
from planner.importers.openapi.refs import Located, standing_alone
from planner.importers.openapi.schema_types import TypeReaders
from planner.language.messages import code
from planner.model.diagnostics import Diagnostic, DylogError

_NAME = re.compile(r"[a-z][A-Za-z0-9_]*")
_LONGEST_NAME = 120
_TAKEN = ("not", "if", "while", "self")  # a bracket after these does not make them a message


@dataclass(eq=False)
class Tool:
    name: str
    arguments: Located
    result: Located


@dataclass(eq=False)
class Entry:
    """A spec may call it by any one of its `spellings`."""

    kind: Literal["operation", "webhook", "tool"]
    spellings: list[str]
    declared: Tool | tuple[Description, Declaration]

    @property
    def label(self) -> str:
        if isinstance(self.declared, Tool):
            return f"tool {self.declared.name}"
        _, (path, method, *_) = self.declared
        return f"webhook {path}" if self.kind == "webhook" else f"{method.upper()} {path}"


def snake_case(text: str) -> str:
    """`createIntent`, `Idempotency-Key` and `intent.succeeded` each get `_` between their words."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", unicodedata.normalize("NFC", text))
    name = "_".join(re.findall(r"[^\W_]+", spaced.lower()))[:_LONGEST_NAME]
    name = "".join([letter for letter in name if f"a{letter}".isidentifier()])
    return name if name[:1].isidentifier() and not name[0].istitle() and name[0] != "_" else f"x{name}"


def unused(name: str, taken: set[str]) -> str:
    """The name or, if it is taken, that with a number. It is taken afterwards."""
    found, number = name, 1
    while found in taken:
        found = f"{name}_{(number := number + 1)}"
    taken.add(found)
    return found


class Catalog:
    """Each name depends on the files alone, so a spec means the same whichever of their messages it uses."""

    def __init__(self, offered: Mapping[Node, list[Entry]]) -> None:
        self._roots, self.entries = list(offered), [entry for entries in offered.values() for entry in entries]
        if len({entry.kind == "tool" for entry in self.entries}) > 1:
            raise DylogError("a service has either tools or OpenAPI descriptions; give each kind a name of its own")
        self.entries.sort(key=lambda entry: entry.kind == "webhook")
        taken = set(_TAKEN)
        # `wipe_all` must mean the one that is called so, and not `wipeAll`.
        for entry in sorted(self.entries, key=lambda x: (x.kind == "webhook", x.spellings[0] not in x.spellings[1:])):
            entry.spellings[0] = unused(entry.spellings[0], taken)
        for entry in self.entries:
            others = [name for name in dict.fromkeys(entry.spellings[1:]) if name not in taken]
            entry.spellings[1:] = others
            taken.update(others)

    def components(self, kind: str) -> Iterator[tuple[str, Node]]:
        return ((name, root) for root in self._roots for name in mapping_of(root["components"][kind].value))


def _spellings(*written: str) -> list[str]:
    return [*[snake_case(name) for name in written if name], *filter(_NAME.fullmatch, written)]


def entries_of(root: Node, types: TypeReaders) -> Iterator[Entry]:
    if not root["openapi"].text.startswith("3."):
        yield from [Entry("tool", _spellings(tool.name), tool) for tool in _tools(root)]
        return
    description = Description(root, types)
    for each in [each for methods in description.paths.values() for each in methods.values()]:
        yield Entry("operation", _spellings(each.id or f"{each.method} {each.path}"), (description, each))
    # Several operations may share one callback.
    for each in {(each.path, id(each.operation.value)): each for each in description.webhooks()}.values():
        yield Entry("webhook", _spellings(each.path or "webhook", each.id), (description, each))


def _tools(root: Node) -> Iterator[Tool]:
    """Of MCP's `tools/list`, with or without its JSON-RPC envelope, or of OpenAI's `tools` or `functions`."""
    listed = root["result"]["tools"] or root["tools"] or root["functions"] or root
    if not isinstance(listed.value, list) or not listed.value:
        raise _not_a_service(root)
    for number, written in enumerate(map(mapping_of, items_of(listed.value)), 1):
        tool: dict[str, Json] = mapping_of(written.get("function")) or written
        if not isinstance(tool.get("name"), str) or not tool["name"]:
            if written.get("type", "function") != "function":  # one that OpenAI itself carries out
                continue
            raise DylogError(f"tool {number} of {code(root.span.source.name)} has no name")
        arguments = next((tool[key] for key in ("inputSchema", "parameters", "input_schema") if key in tool), None)
        yield Tool(tool["name"], standing_alone(arguments, root), standing_alone(tool.get("outputSchema"), root))


def _not_a_service(root: Node) -> DylogError:
    hint = "it may be OpenAPI 3.0 to 3.2, the result of MCP's `tools/list`, or a list of OpenAI functions"
    if root["arazzo"]:
        hint = "a workflow names its own sources, so leave out `as`"
    elif root["swagger"]:
        hint = "convert it from Swagger 2 to OpenAPI 3"
    return DylogError(Diagnostic(f"{code(root.span.source.name)} describes no service that dylog can read", hint=hint))
