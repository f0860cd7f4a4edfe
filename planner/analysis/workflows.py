"""From an Arazzo document, or a policy that uses one, to a theory."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING

from planner import importers
from planner.importers import Options, calendars
from planner.language import Loader, load, read_file
from planner.model.source import Diagnostic, DylogError, Source
from planner.model.theory import Theory

if TYPE_CHECKING:
    from planner.importers.arazzo import Imported, Purpose


def imported(path: str, options: Options, purpose: Purpose) -> tuple[Theory, Imported]:
    found = _import(path, options, purpose)
    return _with_warnings(load(path, lambda *_: found.source), [found]), found


def load_any(path: str, options: Options, read_spec: Loader = read_file) -> Theory:
    """A workflow, or a spec, which may `use` one."""
    if importers.is_workflow(path):
        return imported(path, options, "spec")[0]
    if options.never_learns:
        hint = "in a spec, write `never learns(PARTY, $INPUT)`"
        raise DylogError(Diagnostic("--never-learns goes with an Arazzo workflow", hint=hint))
    used: dict[str, Imported] = {}

    def read(name: str, user: Source | None, library: bool) -> Source:
        if user and not library and name.lower().endswith(calendars.SUFFIX):
            return calendars.import_calendar(read_spec(name, user, library))
        if library or user is None or not importers.is_workflow(name):
            return read_spec(name, user, library)
        beside = os.path.normpath(os.path.join(os.path.dirname(user.name), name))
        if beside not in used:
            used[beside] = _import(beside, options, "policy")
        return used[beside].source

    theory = load(path, read)
    if not used and options != Options():
        problem = "--workflow, --source, --echoes and --strict go with an Arazzo workflow, or a spec that uses one"
        raise DylogError(problem)
    return _with_warnings(theory, list(used.values())) if importers.binding_of(theory) else theory


def _import(path: str, options: Options, purpose: Purpose) -> Imported:
    importers.require_extra()
    from planner.importers.arazzo import import_workflows

    return import_workflows(path, options, purpose)


def _with_warnings(theory: Theory, used: list[Imported]) -> Theory:
    """What the language has to say about the imported text is nothing that a user could act on."""
    made = {source for source in theory.sources if importers.is_imported(source)}
    own = [w for w in theory.warnings if not any(s and s.source in made for s in (w.span, *dict(w.also).values()))]
    return replace(theory, warnings=(*[warning for found in used for warning in found.warnings], *own))
