"""What `dylog import` prints of a description: the start of a spec, with each message and type in a comment."""

from __future__ import annotations

import os

from planner.importers.openapi.refs import Files
from planner.importers.openapi.schema_types import TypeReaders
from planner.importers.services.catalog import snake_case
from planner.importers.services.compile import ServiceWriter, open_catalog
from planner.language.services import Mentions
from planner.model.diagnostics import Diagnostic, DylogError, Source
from planner.model.logic.terms import quote


def is_service(path: str, files: Files) -> bool:
    """Anything else is taken for a workflow, whose importer says what is wrong with it."""
    try:
        root = files.read(path)
    except DylogError:
        return False
    marks = ("openapi", "swagger", "tools", "functions", "result")
    return not root["arazzo"] and (isinstance(root.value, list) or any(root[key] for key in marks))


def listing(path: str, files: Files, folder: str, warnings: list[Diagnostic]) -> Source:
    """For a spec that is to lie in `folder`."""
    name = snake_case(os.path.basename(path).partition(".")[0]).partition("_")[0]
    name = f"{name}_service" if name in ("me", "self") else name
    readers = TypeReaders(files)
    service = ServiceWriter(name, open_catalog({path: None}, readers), readers, Mentions(), set())
    messages = [text for each in service.all_signatures() for text in service.declarations(each)]
    warnings += service.warnings(None)
    shown = "\n".join([*messages, "", *service.types.definitions.values()]).split("\n")
    lines = [
        "agent me.",
        f"use {quote(os.path.relpath(path, folder))} as {name}.",
        "",
        "% The line above provides these messages. A spec gets those that it names.",
        *[line if line[:1] in ("%", "") else f"%   {line}" for line in shown],
    ]
    return Source(path, "\n".join(lines).rstrip() + "\n", made_from=tuple(files.names()))
