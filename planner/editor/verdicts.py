"""Runs `dylog verify` on a saved spec in a process of its own, and places its verdicts in the text."""

import asyncio
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

from planner.editor.statements import statements
from planner.editor.workspace import Workspace
from planner.model.diagnostics import Diagnostic, DylogError, Span


class Verdict(NamedTuple):
    """`label` is to stand beside the property. `steps` are its run in detail, and the notes at the end."""

    span: Span
    label: str
    title: str
    answer: str
    reason: str | None
    steps: list[tuple[str, Span | None]]
    assumptions: list[str]


def fingerprint(workspace: Workspace, spec: str) -> list[object]:
    """Verdicts are shown for as long as this stays the same."""
    found: list[object] = []
    for path in workspace.files_of(spec):
        source = workspace.source(path) if workspace.is_dylog(path) else None
        found.append((path, source.text.removeprefix(" ") if source else stamp(path)))
    return found


def stamp(path: str) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        return (status := os.stat(path)).st_mtime_ns, status.st_size
    return None


async def verify(workspace: Workspace, spec: str) -> tuple[list[Verdict], list[Diagnostic]]:
    """With the warnings, some of which take a proof.

    To cancel it ends the process. Raises DylogError with what the command said if it gave no verdicts.
    """
    # With -P, a folder called `planner` in the user's project is not taken for this package.
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "planner", "verify", "--json", spec),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        env=os.environ | {"PYTHONIOENCODING": "utf-8"},
    )
    try:
        output, errors = await process.communicate()
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    try:
        answer = json.loads(output)
    except ValueError:
        raise DylogError(errors.decode(errors="replace").strip() or "`dylog verify` ended with no answer") from None
    return [verdict for query in answer["queries"] for verdict in _verdicts(workspace, spec, query)], [
        Diagnostic(each["text"], _span(workspace, each.get("place")), each.get("hint"), "warning")
        for each in answer["warnings"]
    ]


def _verdicts(workspace: Workspace, spec: str, query: Any) -> Iterator[Verdict]:
    assumptions = [each["text"] for each in query["assumptions"]]
    for record in query["properties"]:
        steps = [(text, _span(workspace, place)) for text, place in _steps(record)]
        role = f"{record['role']}: " if "role" in record else ""
        title = role + record.get("name", record["text"])
        span = _span(workspace, record.get("place")) or heading(workspace, spec)
        label = (role if _begins_with(span, record["text"]) else f"{title}: ") + record["verdict"]
        label += "" if span.source.name == spec else f" in {os.path.basename(spec)}"
        yield Verdict(span, label, title, record["verdict"], record.get("reason"), steps, assumptions)


def _steps(record: Any) -> Iterator[tuple[str, str | None]]:
    """The mark comes first, since an editor may show only the start of a long list."""
    mark, numbers = record.get("mark", {}), count(1)
    if mark:
        yield f"> {mark['reason']}", mark.get("place")
    witness = zip(record.get("trace", ()), record.get("places", ()), strict=True)
    details = record.get("details", [{"kind": "step", "text": event, "place": place} for event, place in witness])
    for n, detail in enumerate(details):
        if not detail.get("minor"):
            head = f"{next(numbers)}." if detail["kind"] == "step" else detail["kind"]
            words = [
                ">" * (mark.get("detail") == n),
                head,
                detail.get("party") and f"{detail['party']}:",
                detail["text"],
            ]
            yield " ".join(filter(None, words)), detail.get("place")
    yield from [(note["text"], note.get("place")) for note in record.get("notes", ())]


def _begins_with(span: Span, text: str) -> bool:
    """Whether the line shows by itself which property is meant."""
    line = span.source.lines[span.line - 1]
    return not line[: span.column - 1].strip() and line.lstrip().startswith(text.split()[0])


def _span(workspace: Workspace, place: str | None) -> Span | None:
    """From `file:line:column` to the end of that line. A place in imported text may name a file alone."""
    parts = re.fullmatch(r"(.*):(\d+):(\d+)", place or "", re.S)
    path, line, column = parts.groups() if parts else ("", "", "")
    source = workspace.source(os.path.realpath(path)) if os.path.isabs(path) else None
    if source is None or int(line) > len(source.lines):
        return None
    start = source.line_starts[int(line) - 1]
    return Span(source, start + int(column) - 1, start + len(source.lines[int(line) - 1]))


def heading(workspace: Workspace, spec: str) -> Span:
    """Where to say something of the whole spec."""
    source = workspace.read(spec)
    words = [each.lexemes[0] for each in statements(source.text)]
    first = next((word for word in words if word.text in ("system", "agent")), None)
    return Span(source, first.start, first.end) if first else Span(source, 0, 0)
