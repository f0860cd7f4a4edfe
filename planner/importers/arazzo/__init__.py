"""The Arazzo importer: compiles workflows over OpenAPI to spec text. `compile` runs the phases.

This file has the options, and finds a theory's binding. The rest, and the libraries of the `arazzo` extra, are imported
only when a command meets a workflow.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from planner.importers.arazzo.markers import is_imported
from planner.model.ast.theory import Theory
from planner.model.diagnostics import Diagnostic, DylogError

if TYPE_CHECKING:
    from planner.importers.arazzo.ir.binding import Binding

_SUFFIXES = (".yaml", ".yml", ".json")
_LIBRARIES = ("jsonschema", "jsonpath_rfc9535", "regex", "regress")


@dataclass(frozen=True)
class Options:
    """What the user may say about a workflow. `never_learns` holds PARTY:INPUT pairs.

    `echoes` names sources and fields of responses that may echo, and `fresh` fields that are trusted not to.
    """

    workflow: str | None = None
    sources: Mapping[str, str] = field(default_factory=dict)
    echoes: Sequence[str] = ()
    never_learns: Sequence[str] = ()
    strict: bool = False
    fresh: Sequence[str] = ()


def is_workflow(path: str) -> bool:
    return path.lower().endswith(_SUFFIXES)


def binding_of(theory: Theory) -> Binding | None:
    """How the theory's workflow is carried out, if it has one."""
    imported = [source for source in theory.sources if is_imported(source)]
    if not imported:
        return None
    if len(imported) > 1:
        hint = "name one as a source of the other, with `type: arazzo`"
        raise DylogError(Diagnostic("a spec may use only one Arazzo document", hint=hint))
    require_extra()
    from planner.importers.arazzo.ir import binding

    return binding.read(imported[0])


def require_extra() -> None:
    from importlib.util import find_spec

    if not all(find_spec(library) for library in _LIBRARIES):
        hint = 'in the checkout, run `pip install ".[arazzo]"`'
        raise DylogError(Diagnostic("Arazzo workflows need the `arazzo` extra, which is not installed", hint=hint))
