"""The importer behind `use "api.yaml" as NAME`: compiles OpenAPI descriptions and files of tools to spec text.

This file finds a theory's binding. The rest is imported only when a spec uses a service.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from planner.model.ast.theory import Counted, Query, Theory, atoms
from planner.model.diagnostics import IMPORTED, Diagnostic, Source
from planner.model.semantics.context import conditions

if TYPE_CHECKING:
    from planner.importers.services.binding import Service
    from planner.language.services import ServiceUse

HEADING = "% The service {}."


def imported_source(sources: Iterable[Source]) -> Source | None:
    """The one text that all the services of a spec were compiled to."""
    return next((x for x in sources if x.name.endswith(IMPORTED) and '\n%@ {"service": ' in x.text), None)


def with_marks(made: Source, uses: Sequence[ServiceUse]) -> Source:
    """Marks each line of the imported text with the `use` of the service that it belongs to.

    The marks are read off the text, because a plan file holds nothing else. A service's lines follow its heading,
    except for the laws of each `NAME_request`, which come after all services.
    """
    headings = {HEADING.format(use.name): use.span for use in reversed(uses)}
    marks, span = {}, uses[0].span
    for number, line in enumerate(made.lines, 1):
        marks[number] = span = headings.get(line, span)
        if declared := re.match(r"message (\w+)", line):
            headings[f"one {declared[1]}_request(_)."] = span
    return replace(made, marks=marks)


def services_of(theory: Theory) -> Mapping[str, Service]:
    """By the name after `as`."""
    if (source := imported_source(theory.sources)) is None:
        return {}
    from planner.importers.services import binding

    return binding.read(source)


def counted_without_id(theory: Theory, queries: Iterable[Query]) -> list[Diagnostic]:
    """An assumption for each counted webhook whose description shows no way to tell a redelivery from a new event."""
    if not theory.counted:
        return []
    services = services_of(theory).values()
    kinds = {(name, 3) for service in services for name, hook in service.webhooks.items() if not hook.delivery_id}
    read = [atom for query in queries for condition in conditions(theory, query) for atom in atoms(condition)]
    places = {atom.key[0]: atom.span for atom in reversed(read) if isinstance(atom, Counted) and atom.key in kinds}
    hint = "name its `id` in the peers' file, or count a fluent that holds each event under a key of its own"
    return [
        Diagnostic(f"`{name}` has no delivery id, so it is taken never to be delivered twice", span, hint, "warning")
        for name, span in sorted(places.items())
    ]
