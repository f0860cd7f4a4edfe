"""How every command, and the Python API, gets from a file to a theory and its queries."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from planner.importers import arazzo, services
from planner.importers.arazzo import Options
from planner.importers.arazzo.markers import is_imported
from planner.language import Loader, limits, load, load_text, read_file
from planner.language.files import CALENDAR_SUFFIX
from planner.language.services import Importer, Mentions
from planner.language.systems import IsSystem
from planner.model.ast.theory import Query, Theory
from planner.model.diagnostics import Diagnostic, DylogError, Source

if TYPE_CHECKING:
    from planner.importers.arazzo.compile import Imported, Purpose


def imported(path: str, options: Options, purpose: Purpose) -> tuple[Theory, Imported]:
    found = _import(path, options, purpose)
    return with_warnings(load(path, lambda *_: found.source), [found.source], found.warnings), found


def written_out(path: str, options: Options, folder: str) -> tuple[Source, Sequence[Diagnostic]]:
    """The spec of a workflow or, for a service, the start of a spec that is to lie in `folder`. With its warnings."""
    from planner.importers.openapi.refs import Files
    from planner.importers.services.listing import is_service, listing

    files, warnings = Files(), list[Diagnostic]()
    if not is_service(path, files):
        theory, found = imported(path, options, "import")
        return found.source, theory.warnings
    if options != Options():
        raise DylogError("--workflow, --source, --echoes and --fresh go with an Arazzo workflow")
    return listing(path, files, folder, warnings), warnings


def load_any(path: str, options: Options, read_spec: Loader = read_file) -> Theory:
    """A workflow, or a spec, which may `use` one."""
    if arazzo.is_workflow(path):
        return imported(path, options, "spec")[0]
    if options.never_learns:
        hint = "in a spec, write `never learns(PARTY, $INPUT)`"
        raise DylogError(Diagnostic("--never-learns goes with an Arazzo workflow", hint=hint))
    return _with_imports(partial(load, path), options, read_spec)


def load_from_text(text: str) -> Theory:
    return _with_imports(lambda read, importer: load_text(text, "<spec>", importer, read), Options(), read_file)


def _with_imports(load_with: Callable[[Loader, Importer], Theory], options: Options, read_spec: Loader) -> Theory:
    """Lets a spec `use` workflows, calendars and services."""
    used: dict[str, Imported] = {}

    def read(name: str, user: Source | None, library: bool) -> Source:
        if user and not library and name.lower().endswith(CALENDAR_SUFFIX):
            from planner.language import icalendar

            return icalendar.import_calendar(read_spec(name, user, library))
        if library or user is None or not arazzo.is_workflow(name):
            return read_spec(name, user, library)
        beside = os.path.normpath(os.path.join(os.path.dirname(user.name), name))
        if beside not in used:
            used[beside] = _import(beside, options, "policy")
        return used[beside].source

    theory = _with_services(partial(load_with, read))
    if not used and options != Options():
        problem = (
            "--workflow, --source, --echoes, --fresh and --strict go with an Arazzo workflow, or a spec that uses one"
        )
        raise DylogError(problem)
    if not arazzo.binding_of(theory):
        return theory
    warnings = [warning for found in used.values() for warning in found.warnings]
    return with_warnings(theory, list(filter(is_imported, theory.sources)), warnings)


def _with_services(load_with: Callable[[Importer], Theory]) -> Theory:
    warnings: list[Diagnostic] = []

    def importer(mentions: Mentions) -> Source:
        from planner.importers.services.compile import import_services

        return import_services(mentions, warnings)

    theory = load_with(importer)
    made = services.imported_source(theory.sources)
    warnings += services.counted_without_id(theory, theory.queries.values())
    return with_warnings(theory, [made], dict.fromkeys(warnings)) if made else theory


def _import(path: str, options: Options, purpose: Purpose) -> Imported:
    arazzo.require_extra()
    from planner.importers.arazzo.compile import import_workflows

    return import_workflows(path, options, purpose)


def with_warnings(theory: Theory, made: Collection[Source], warnings: Iterable[Diagnostic]) -> Theory:
    """What the language has to say about the imported text is nothing that a user could act on."""
    own = [w for w in theory.warnings if not any(s and s.source in made for s in (w.span, *dict(w.also).values()))]
    return replace(theory, warnings=(*warnings, *own))


_LONGEST = 1_000_000  # z3 counts milliseconds in 32 bits


@dataclass(frozen=True, repr=False)
class System:
    """A whole system. Each of its `roles` is an ordinary spec."""

    name: str
    roles: Mapping[str, Theory]
    warnings: Sequence[Diagnostic]
    source: Source

    @staticmethod
    def of(found: IsSystem) -> System:
        roles = load_roles(found)
        assert roles[0].system
        return System(
            roles[0].system.name, dict(zip(found.roles, roles, strict=True)), warnings_of(roles), found.source
        )

    def __repr__(self) -> str:
        return f"<system {self.name} of {', '.join(self.roles)}>"


def load_spec(path: str | os.PathLike[str] | System, options: Options | None = None) -> Theory:
    """`SYSTEM:ROLE` names one role of a system."""
    if isinstance(path, System):
        hint = f'pass one of its roles, as in `system.roles["{next(iter(path.roles))}"]`'
        raise DylogError(Diagnostic(f"`{path.name}` is a system of several roles", hint=hint))
    name = os.fspath(path)
    file, _, role = name.rpartition(":")
    if role and os.path.isfile(file) and not os.path.exists(name):
        return _role_of(read_file(file), role, options or Options())
    return load_any(name, options or Options())


def load_roles(system: IsSystem, read: Loader = read_file) -> list[Theory]:
    """Every role of a system, each with one query. It raises the errors of them all at once.

    The first role also has the warnings about the system's properties.
    """
    roles: list[Theory] = []
    errors: list[Diagnostic] = []
    for name in system.roles:
        try:
            roles.append(_with_one_query(_role_of(system.source, name, Options(), read)))
        except DylogError as error:
            errors += error.diagnostics
    from planner.language.checks import system_lints, system_properties

    found = errors or system_properties.check(roles) or system_lints.check(roles)
    if errors := [problem for problem in found if problem.severity == "error"]:
        raise DylogError(distinct(errors)[: limits.ERRORS])
    return [replace(roles[0], warnings=(*found, *roles[0].warnings)), *roles[1:]]


def warnings_of(roles: Sequence[Theory]) -> list[Diagnostic]:
    return distinct([warning for role in roles for warning in role.warnings])


def distinct(problems: Iterable[Diagnostic]) -> list[Diagnostic]:
    """What all roles have in common is read once for each."""
    return list({str(problem): problem for problem in problems}.values())


def _role_of(system: Source, role: str, options: Options, read: Loader = read_file) -> Theory:
    source = replace(system, role=role)
    return load_any(source.name, options, lambda name, user, library: read(name, user, library) if user else source)


def _with_one_query(role: Theory) -> Theory:
    assert role.system
    if len(role.queries) == 1:
        return role
    problem = f"the role {role.agent} has {'several queries' if role.queries else 'no query'}"
    hint = 'a role plays one `query NAME: do PROGRAM.`; `agent NAME from "FILE" query NAME.` picks one of a file'
    raise DylogError(
        Diagnostic(problem, list(role.queries.values())[1].span if role.queries else role.system.span, hint)
    )


def queries_of(theory: Theory, name: str | None) -> list[Query]:
    """The query of that name or, with no name, all. To have none is an error: nothing would be proved."""
    return list(theory.queries.values()) if name is None and theory.queries else [theory.query(name)]


def seconds(timeout: float) -> float:
    if not 0 < timeout <= _LONGEST:
        raise DylogError(f"a timeout is a number of seconds above 0 and up to {_LONGEST:,}")
    return timeout
