"""Completion of messages and other names, of inputs, and of fields.

To find the fields that fit, a made-up one is put at the cursor, the statement is closed if it is unfinished, and type
inference is asked which records that field would belong to.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from planner.editor import inferred_types
from planner.editor.navigation import Reference, references_in, sources_of
from planner.editor.statements import statement_at, statements
from planner.editor.symbols import Rank, Symbol
from planner.editor.workspace import Workspace, links
from planner.importers.openapi.refs import Files
from planner.importers.openapi.schema_types import TypeReaders
from planner.importers.services.binding import reply_name
from planner.importers.services.compile import open_catalog
from planner.language.syntax.lexer import Lexeme, is_name_part, join_fields, one_line, scan
from planner.language.syntax.parser import extent, parse_prefix, subtrees
from planner.model.diagnostics import DylogError, Source, Span
from planner.model.logic import types
from planner.model.logic.terms import show, show_field

_PROBE = "field_at_the_cursor"
_CLOSERS = (".", ")", "]", "}", "end", "then", "do", "skip", "causes", ":", "NAME")
_MOST_CLOSERS = 30


class Proposal(NamedTuple):
    name: str
    kind: Literal["message", "name", "type", "input", "field", "variable"]
    detail: str = ""
    arguments: Sequence[str] = ()


def complete(workspace: Workspace, source: Source, offset: int) -> tuple[Span, list[Proposal]]:
    """The word that is being typed, and what may take its place."""
    text, start, end = source.text, offset, offset
    while start and is_name_part(text[start - 1]):
        start -= 1
    while end < len(text) and is_name_part(text[end]):
        end += 1
    word, line_start = Span(source, start, end), text.rfind("\n", 0, start) + 1
    line = join_fields(scan(text[line_start:start] + _PROBE))
    if not line or not line[-1].text.endswith(_PROBE) or any(x.text == '"' for x in line):
        return word, []  # in a comment or a text
    if line[-1].kind == "FIELD":
        return word, _fields(workspace, word, _PROBE)
    if text[start - 1 : start] == ".":
        return word, []
    if _is_at_key(word):
        return word, _fields(workspace, word, _PROBE if text[end:].lstrip().startswith(":") else f"{_PROBE}: _")
    sources = sources_of(workspace, workspace.contexts(source.name))
    known = [*_defined(sources), *_offered(workspace, sources), *_variables(word)]
    wanted = [each for each in known if (each.kind == "input") == (line[-1].kind == "INPUT_NAME")]
    return word, list({(each.name, len(each.arguments)): each for each in reversed(wanted)}.values())[::-1]


def _statement_before(word: Span) -> list[Lexeme]:
    lexemes = join_fields(scan(word.source.text[: word.start] + _PROBE))
    begun = [each.start for each in statements(word.source.text) if each.start < word.start]
    first = max([*begun[-1:], *[x.end for x in lexemes if x.text == "."], 0])
    return [lexeme for lexeme in lexemes[:-1] if lexeme.start >= first]


def _is_at_key(word: Span) -> bool:
    before = _statement_before(word)
    allowed = parse_prefix(before) if before and before[-1].text in ("{", ",") else set()
    return "STRING" in allowed and "INTEGER" not in allowed


def _fields(workspace: Workspace, word: Span, probe: str) -> list[Proposal]:
    text, path = word.source.text, word.source.name
    head, tail = text[: word.start] + probe, text[word.end :]
    statement = statement_at(head + tail, word.start)
    if not (statement and statement.tree):
        unfinished = _statement_before(word)[0].start
        head += _ending(head[unfinished:])
        # What follows may have been taken for a part of this statement, and is read from the next line on.
        tail = "\n" + tail.partition("\n")[2]
    kinds = inferred_types.of_holder(workspace.edited({path: head + tail}), path, word.start, _PROBE)
    fields = {name: part for kind in kinds if isinstance(kind, types.Record) for name, part in kind.fields.items()}
    return [Proposal(show_field(name), "field", show(part.term)) for name, part in fields.items()]


def _ending(unfinished: str) -> str:
    """A short way to finish a statement, by what the parser accepts."""
    ending = ""
    for _ in range(_MOST_CLOSERS):
        allowed = parse_prefix(join_fields(scan(unfinished + ending)))
        if not (closer := next((each for each in _CLOSERS if each in allowed), None)):
            break
        ending += " true" if closer == "NAME" else f" {closer}"
    return ending


def _defined(sources: Sequence[Source]) -> Iterator[Proposal]:
    best: dict[Symbol, Reference] = {}
    for each in sorted(references_in(sources), key=lambda each: each.rank):
        best.setdefault(each.symbol, each)
    for each in best.values():
        if each.symbol.kind == "name" and (each.rank < Rank.USE or not each.span.source.marks):
            yield _call(each)
        elif each.symbol.kind in ("input", "type") and each.rank == Rank.DECLARATION:
            yield Proposal(each.symbol.name, "input" if each.symbol.kind == "input" else "type")


def _call(found: Reference) -> Proposal:
    source, statement = found.span.source, statement_at(found.span.source.text, found.span.start)
    assert statement and statement.tree
    call = next((tree for tree in statement.tree.find_data("call") if extent(tree)[0] == found.span.start), None)
    if call is None:  # the name of a service
        return Proposal(found.symbol.name, "name")
    names = [x.children[0] if x.data == "typed" else x for x in subtrees(call)]
    arguments = [one_line(Span(source, *extent(name))) for name in names]
    is_message = statement.tree.data == "message" and found.rank == Rank.DECLARATION
    detail = one_line(Span(source, *extent(call)))
    return Proposal(found.symbol.name, "message" if is_message else "name", detail, arguments)


def _offered(workspace: Workspace, sources: Sequence[Source]) -> Iterator[Proposal]:
    """All the messages of the services, of which a spec is given only those that it names already."""
    for source in sources:
        for link in [link for link in links(source) if link.alias]:
            with suppress(DylogError):
                catalog = open_catalog({str(workspace.target(link, source)): None}, TypeReaders(Files()))
                for entry in catalog.entries:
                    yield from _messages(entry.spellings[0], str(link.alias), entry.kind == "webhook")


def _messages(name: str, service: str, is_webhook: bool) -> list[Proposal]:
    calls = {name: ["self", service, "Request"], reply_name(name): [service, "self", "Status", "Body"]}
    calls = {name: [service, "self", "Event"]} if is_webhook else calls
    return [Proposal(call, "message", f"{call}({', '.join(given)})", given) for call, given in calls.items()]


def _variables(word: Span) -> list[Proposal]:
    return [Proposal(x.text, "variable") for x in _statement_before(word) if x.kind == "VARIABLE" and x.text != "_"]
