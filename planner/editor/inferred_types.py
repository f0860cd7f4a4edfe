"""Asks the language's type inference about one place of a spec that may have errors."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from planner.editor.workspace import Workspace
from planner.importers.services.compile import import_services
from planner.language.loader import load_draft
from planner.language.patterns import is_a, is_named, structs
from planner.language.static.occurrences import Use, UseIndex
from planner.language.static.type_inference import Kinds, TypeInference, parts
from planner.language.systems import IsSystem
from planner.model.ast.theory import Theory
from planner.model.diagnostics import DylogError, Source
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.terms import Term, Var


def drafts(workspace: Workspace, spec: str) -> list[Theory]:
    """One for each role."""

    def read(name: str, user: Source | None, library: bool) -> Source:
        return workspace.read(name, user, library) if workspace.is_dylog(name) else Source(name, "")

    def draft(source: Source) -> Theory:
        return load_draft(source, read, lambda mentions: import_services(mentions, []))

    with suppress(DylogError):
        try:
            return [draft(workspace.read(spec))]
        except IsSystem as system:
            return [draft(replace(system.source, role=role)) for role in system.roles]
    return []


def _uses_at(workspace: Workspace, path: str, offset: int) -> Iterator[tuple[Use, TypeInference]]:
    for theory in drafts(workspace, workspace.contexts(path)[0]):
        index = UseIndex(theory)
        if uses := [x for x in index.uses if x.span.source.name == path and x.span.start <= offset <= x.span.end]:
            inferred = TypeInference(index)
            yield from [(use, inferred) for use in uses]


def of_variable(workspace: Workspace, path: str, offset: int, name: str) -> Kinds:
    return Kinds().union(*[inferred.of(Var(name), use.owner) for use, inferred in _uses_at(workspace, path, offset)])


def of_holder(workspace: Workspace, path: str, offset: int, field: str) -> Kinds:
    """The types of the record whose field is read or written at that place."""
    found = Kinds()
    for use, inferred in _uses_at(workspace, path, offset):
        for part in structs(use.term):
            if is_a(part, t.FIELD) and part.args[1] == field:
                found |= inferred.of(part.args[0], use.owner)
            for place, arg in enumerate(part.args) if is_named(part) else ():
                found |= _holders(arg, inferred.of_argument(part, place), field)
    return found


def _holders(value: Term, kinds: Kinds, field: str) -> Kinds:
    if is_a(value, t.CONS):
        return Kinds().union(*[_holders(item, parts(kinds, None), field) for item in t.split_list(value)[0]])
    fields = records.fields_of(value) if t.is_record(value) else {}
    inner = [_holders(part, parts(kinds, name), field) for name, part in fields.items()]
    return Kinds(kinds if field in fields else ()).union(*inner)
