"""The handlers of the Language Server Protocol. Each turns a request into a call of another module, and back."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from planner.editor import navigation, rename
from planner.editor.completion import Proposal, complete
from planner.editor.formatter import formatted
from planner.editor.hover import as_code, hover
from planner.editor.navigation import Reference
from planner.editor.positions import offset_of
from planner.editor.session import Session, path_from
from planner.editor.verdicts import Verdict
from planner.editor.workspace import Workspace
from planner.model.diagnostics import DylogError, Source, Span

server = Session()
_ITEM_KINDS = {
    "message": lsp.CompletionItemKind.Event,
    "name": lsp.CompletionItemKind.Function,
    "type": lsp.CompletionItemKind.Struct,
    "input": lsp.CompletionItemKind.Constant,
    "field": lsp.CompletionItemKind.Field,
    "variable": lsp.CompletionItemKind.Variable,
}


class _AtCursor(Protocol):
    text_document: lsp.TextDocumentIdentifier
    position: lsp.Position


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except DylogError as error:
        raise JsonRpcException(error.diagnostics[0].message, lsp.LSPErrorCodes.RequestFailed.value) from None


def _cursor(params: _AtCursor) -> tuple[Workspace, Source, int]:
    workspace = server.snapshot()
    with _refusals():
        source = workspace.read(path_from(params.text_document.uri))
    return workspace, source, offset_of(params.position, source, server.workspace.position_codec)


def _symbol(params: _AtCursor) -> tuple[Workspace, Reference | None]:
    workspace, source, offset = _cursor(params)
    return workspace, navigation.reference_at(workspace, source, offset)


def _locations(found: Iterable[Reference]) -> list[lsp.Location]:
    return [server.location(span) for span in dict.fromkeys([each.span.origin for each in found])]


@server.feature(lsp.INITIALIZED)
def _watch_files(params: lsp.InitializedParams) -> None:
    if server.supports("workspace.did_change_watched_files.dynamic_registration"):
        watchers = [lsp.FileSystemWatcher("**/*.{dylog,yaml,yml,json,ics}")]
        options = lsp.DidChangeWatchedFilesRegistrationOptions(watchers)
        watching = lsp.Registration("files", lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        server.client_register_capability(lsp.RegistrationParams([watching]))


@server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
@server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
@server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
@server.feature(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def _changed(params: Any) -> None:
    server.changed()


@server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
def _saved(params: lsp.DidSaveTextDocumentParams) -> None:
    server.saved(path_from(params.text_document.uri))


@server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
def _definition(params: lsp.DefinitionParams) -> list[lsp.Location]:
    workspace, source, offset = _cursor(params)
    if file := navigation.linked_file(workspace, source, offset):
        return [server.location(Span(file, 0, 0))]
    here = navigation.reference_at(workspace, source, offset)
    return _locations(navigation.definitions(workspace, here)) if here else []


@server.feature(lsp.TEXT_DOCUMENT_REFERENCES)
def _references(params: lsp.ReferenceParams) -> list[lsp.Location]:
    workspace, here = _symbol(params)
    if here is None:
        return []
    left_out = [] if params.context.include_declaration else _locations(navigation.definitions(workspace, here))
    return [place for place in _locations(navigation.references(workspace, here)) if place not in left_out]


@server.feature(lsp.TEXT_DOCUMENT_PREPARE_RENAME)
def _prepare_rename(params: lsp.PrepareRenameParams) -> lsp.Range | None:
    workspace, here = _symbol(params)
    with _refusals():
        return server.location(here.span).range if here and rename.renameable(workspace, here) else None


@server.feature(lsp.TEXT_DOCUMENT_RENAME)
def _rename(params: lsp.RenameParams) -> lsp.WorkspaceEdit | None:
    workspace, here = _symbol(params)
    if here is None:
        return None
    with _refusals():
        spans, name = rename.rename(workspace, here, params.new_name)
    changes: dict[str, list[lsp.TextEdit]] = defaultdict(list)
    for place in map(server.location, spans):
        changes[place.uri].append(lsp.TextEdit(place.range, name))
    return lsp.WorkspaceEdit(changes=dict(changes))


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
def _hover(params: lsp.HoverParams) -> lsp.Hover | None:
    workspace, here = _symbol(params)
    if here and (text := hover(workspace, here)):
        return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, text), server.location(here.span).range)
    return None


@server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=[".", "$", "{"]))
def _completion(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    word, proposals = complete(*_cursor(params))
    has_snippets = server.supports("text_document.completion.completion_item.snippet_support")
    with_arguments = has_snippets and not word.source.text.startswith("(", word.end)
    place = server.location(word).range
    return [_item(proposal, place, with_arguments and bool(proposal.arguments)) for proposal in proposals]


def _item(proposal: Proposal, place: lsp.Range, is_snippet: bool) -> lsp.CompletionItem:
    escaped = [re.sub(r"[$}\\]", r"\\\g<0>", argument) for argument in proposal.arguments]
    stops = ", ".join([f"${{{number}:{argument}}}" for number, argument in enumerate(escaped, 1)])
    return lsp.CompletionItem(
        proposal.name,
        kind=_ITEM_KINDS[proposal.kind],
        detail=proposal.detail or None,
        text_edit=lsp.TextEdit(place, f"{proposal.name}({stops})" if is_snippet else proposal.name),
        insert_text_format=lsp.InsertTextFormat.Snippet if is_snippet else lsp.InsertTextFormat.PlainText,
    )


@server.feature(lsp.TEXT_DOCUMENT_FORMATTING)
def _formatting(params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit]:
    uri = params.text_document.uri
    try:
        text = formatted(source := server.snapshot().read(path_from(uri)))
    except DylogError:  # its errors are shown already
        return []
    line_end = "\r\n" if "\r\n" in server.workspace.get_text_document(uri).source else "\n"
    whole = server.location(Span(source, 0, len(source.text))).range
    return [lsp.TextEdit(whole, text.replace("\n", line_end))] if text != source.text else []


@server.feature(lsp.TEXT_DOCUMENT_INLAY_HINT)
def _inlay_hints(params: lsp.InlayHintParams) -> list[lsp.InlayHint]:
    hints = [_hint(verdict) for verdict in server.verdicts_in(path_from(params.text_document.uri))]
    return [hint for hint in hints if params.range.start.line <= hint.position.line <= params.range.end.line]


def _hint(verdict: Verdict) -> lsp.InlayHint:
    details = [f"{verdict.answer}: {verdict.title}", *filter(None, [verdict.reason]), *[x for x, _ in verdict.steps]]
    details += [f"assuming: {each}" for each in verdict.assumptions if verdict.answer == "holds"]
    tooltip = lsp.MarkupContent(lsp.MarkupKind.Markdown, as_code("\n".join(details)))
    return lsp.InlayHint(server.location(verdict.span).range.end, verdict.label, tooltip=tooltip, padding_left=True)
