"""Finds the symbol at a place, and its definitions and references in all the files that share it."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from planner.editor.checking import check
from planner.editor.inferred_types import drafts
from planner.editor.statements import statement_at
from planner.editor.symbols import Occurrence, Rank, Symbol, occurrences
from planner.editor.workspace import Workspace, links
from planner.language.files import is_in_library
from planner.model.diagnostics import Source, Span
from planner.model.graphs import reachable


class Reference(NamedTuple):
    """Its span may be in a text that an importer made. `span.origin` is then the place to show."""

    symbol: Symbol
    span: Span
    rank: Rank


def references_in(sources: Iterable[Source]) -> Iterator[Reference]:
    for source in sources:
        yield from [_reference(source, each) for each in occurrences(source.text)]


def _reference(source: Source, found: Occurrence) -> Reference:
    return Reference(found.symbol, Span(source, found.start, found.end), found.rank)


def sources_of(workspace: Workspace, specs: Iterable[str]) -> list[Source]:
    """Their files, and the texts that are made from the services and workflows which they use."""
    found: dict[tuple[str, str], Source] = {}
    for spec in specs:
        files = workspace.files_of(spec)
        sources = [source for path in files if workspace.is_dylog(path) and (source := workspace.source(path))]
        sources += [] if all(map(workspace.is_dylog, files)) else imported(workspace, spec)
        found |= {(source.name, source.text): source for source in sources}
    return list(found.values())


def imported(workspace: Workspace, spec: str) -> list[Source]:
    """A draft has the services even of a spec with errors. Workflows and calendars take a full load."""
    made = [source for theory in drafts(workspace, spec) for source in theory.sources if source.marks]
    described = {path for source in made for paths in source.descriptions.values() for path in paths}
    if any(not workspace.is_dylog(path) for path in {*workspace.files_of(spec)} - {*map(os.path.realpath, described)}):
        for source in [source for theory in check(workspace, spec).theories for source in theory.sources]:
            if source.marks:
                made.append(source)
            elif not workspace.is_dylog(source.name):  # a calendar, whose facts have no places of their own
                made.append(replace(source, marks=dict.fromkeys(range(1, len(source.lines) + 1), Span(source, 0, 0))))
    return made


def reference_at(workspace: Workspace, source: Source, offset: int) -> Reference | None:
    for found in reversed(occurrences(source.text)):
        if found.start - (source.text[found.start - 1 : found.start] == "$") <= offset <= found.end:
            return _reference(source, found)
    statement = statement_at(source.text, offset)
    for word in statement.lexemes if statement and not statement.tree else ():
        if word.start <= offset <= word.end and word.kind in ("NAME", "INPUT_NAME"):
            return _by_spelling(workspace, Span(source, word.start, word.end))
    return None


def _by_spelling(workspace: Workspace, word: Span) -> Reference | None:
    """In a statement that does not parse, a word is taken for the best defined symbol that is spelt like it."""
    kinds = ("input",) if word.text.startswith("$") else ("name", "type")
    known = references_in(sources_of(workspace, workspace.contexts(word.source.name)))
    alike = [each for each in known if each.symbol.kind in kinds and each.symbol.name == word.text.lstrip("$")]
    return Reference(min(alike, key=lambda each: each.rank).symbol, word, Rank.USE) if alike else None


def _matching(here: Reference, sources: Iterable[Source]) -> list[Reference]:
    searched = [here.span.source] if here.symbol.kind == "variable" else sources
    return [each for each in references_in(searched) if each.symbol == here.symbol]


def definitions(workspace: Workspace, here: Reference) -> list[Reference]:
    found = _matching(here, sources_of(workspace, workspace.contexts(here.span.source.name)))
    if here.symbol.kind == "variable":
        return found[:1]
    best = min([Rank.WRITE, *[each.rank for each in found]])
    return [each for each in found if each.rank == best]


def sharing_specs(workspace: Workspace, here: Reference) -> list[str]:
    """Two specs share a symbol if it occurs in a file that both use. A library joins none but its own."""

    def neighbours(spec: str) -> list[str]:
        files = [path for path in workspace.files_of(spec) if workspace.is_dylog(path) and not is_in_library(path)]
        shared = [path for path in files if (source := workspace.source(path)) and _matching(here, [source])]
        return [user for path in shared for user in workspace.users(path)]

    path = here.span.source.name
    return [path] if here.symbol.kind == "variable" else list(reachable([path, *workspace.users(path)], neighbours))


def references(workspace: Workspace, here: Reference) -> list[Reference]:
    return _matching(here, sources_of(workspace, sharing_specs(workspace, here)))


def linked_file(workspace: Workspace, source: Source, offset: int) -> Source | None:
    """What the `use` or the `from` at that place names."""
    link = next((link for link in links(source) if link.start <= offset <= link.end), None)
    path = link and workspace.target(link, source)
    return workspace.source(path) if path else None
