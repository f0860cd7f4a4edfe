"""The importer behind `use "api.yaml" as NAME`: compiles OpenAPI descriptions and files of tools to spec text.

This file finds a theory's binding. The rest is imported only when a spec uses a service.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from planner.importers.arazzo.markers import IMPORTED
from planner.model.ast.theory import Theory
from planner.model.diagnostics import Source

if TYPE_CHECKING:
    from planner.importers.services.binding import Service


def imported_source(sources: Iterable[Source]) -> Source | None:
    """The one text that all the services of a spec were compiled to."""
    return next((x for x in sources if x.name.endswith(IMPORTED) and '\n%@ {"service": ' in x.text), None)


def services_of(theory: Theory) -> Mapping[str, Service]:
    """By the name after `as`."""
    if (source := imported_source(theory.sources)) is None:
        return {}
    from planner.importers.services import binding

    return binding.read(source)
