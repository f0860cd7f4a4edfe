"""The server's state: the open files, the checks that are due, and the proofs that are running or done."""

import asyncio
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from uuid import uuid4

from lsprotocol import types as lsp
from pygls.capabilities import get_capability  # type: ignore[attr-defined]
from pygls.lsp.server import LanguageServer
from pygls.uris import from_fs_path, to_fs_path

from planner.editor import verdicts
from planner.editor.checking import check
from planner.editor.positions import range_of
from planner.editor.verdicts import Verdict
from planner.editor.workspace import Workspace, as_loaded
from planner.language.files import path_of
from planner.model.diagnostics import Diagnostic, DylogError, Span

_PAUSE_SECONDS = 0.2  # in typing, before the checks run
_SEVERITIES = {
    "error": lsp.DiagnosticSeverity.Error,
    "fails": lsp.DiagnosticSeverity.Error,
    "warning": lsp.DiagnosticSeverity.Warning,
    "unknown": lsp.DiagnosticSeverity.Warning,
    "holds": lsp.DiagnosticSeverity.Warning,  # only where it comes with a reason for doubt
}


@dataclass
class _Proof:
    """Of one spec. It is dropped as soon as a file is no longer as it was at the start."""

    fingerprint: list[object]
    stamps: dict[str, object]  # of the files that the importers read
    task: asyncio.Task[None] | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)


def path_from(uri: str) -> str:
    """A buffer that has no file yet goes by its URI."""
    return os.path.realpath(to_fs_path(uri) or uri)


class Session(LanguageServer):
    def __init__(self) -> None:
        # pygls would apply partial changes by Python's idea of a line, which a form feed or U+2028 also ends.
        super().__init__("dylog", version("dylog-planner"), lsp.TextDocumentSyncKind.Full)
        self._proofs: dict[str, _Proof] = {}
        self._turn = asyncio.Lock()
        self._due: asyncio.TimerHandle | None = None
        self._published: set[str] = set()

    def supports(self, capability: str) -> bool:
        return bool(get_capability(self.client_capabilities, capability, False))

    def snapshot(self) -> Workspace:
        documents = self.workspace.text_documents.values()
        roots = [folder.uri for folder in self.workspace.folders.values()] or [self.workspace.root_uri]
        folders = [path for uri in roots if uri and (path := to_fs_path(uri))]
        return Workspace({path_from(each.uri): as_loaded(each.source) for each in documents}, folders)

    def location(self, span: Span) -> lsp.Location:
        """An open file is named as the editor names it, which may be through a symbolic link."""
        path = path_of(span.origin.source)
        opened = [each.uri for each in self.workspace.text_documents.values() if path_from(each.uri) == path]
        uri = opened[0] if opened else str(from_fs_path(path))
        return lsp.Location(uri, range_of(span.origin, self.workspace.position_codec))

    # Checks

    def changed(self) -> None:
        self._drop_stale_proofs(self.snapshot())
        if self._due:
            self._due.cancel()
        self._due = asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self._publish)

    def _publish(self) -> None:
        workspace = self.snapshot()
        self._drop_stale_proofs(workspace)
        found: dict[str, list[lsp.Diagnostic]] = defaultdict(list)
        for spec in dict.fromkeys([spec for path in workspace.buffers for spec in workspace.contexts(path)]):
            for uri, diagnostic in self._diagnostics(workspace, spec):
                found[uri] += [diagnostic] * (diagnostic not in found[uri])
        versions = {each.uri: each.version for each in self.workspace.text_documents.values()}
        for uri in {*found, *versions, *self._published}:
            self.text_document_publish_diagnostics(
                lsp.PublishDiagnosticsParams(uri=uri, diagnostics=found.get(uri, []), version=versions.get(uri))
            )
        self._published = set(found)

    def _diagnostics(self, workspace: Workspace, spec: str) -> Iterator[tuple[str, lsp.Diagnostic]]:
        whole, proof = verdicts.heading(workspace, spec), self._proofs.get(spec)
        problems = check(workspace, spec).problems
        known = {problem.message for problem in problems}
        problems += [warning for warning in proof.warnings if warning.message not in known] if proof else []
        for problem in problems:
            message = problem.message + (f"\nhint: {problem.hint}" if problem.hint else "")
            yield self._diagnostic(problem.span or whole, message, problem.severity, problem.also)
        for verdict in proof.verdicts if proof else ():
            if verdict.answer != "holds" or verdict.reason:
                message = f"{verdict.answer}: {verdict.title}" + (f"\n{verdict.reason}" if verdict.reason else "")
                steps = [(text, span or verdict.span) for text, span in verdict.steps]
                yield self._diagnostic(verdict.span, message, verdict.answer, steps)

    def _diagnostic(
        self, span: Span, message: str, kind: str, also: Iterable[tuple[str, Span]]
    ) -> tuple[str, lsp.Diagnostic]:
        place = self.location(span)
        related = [lsp.DiagnosticRelatedInformation(self.location(other), text) for text, other in also]
        return place.uri, lsp.Diagnostic(
            place.range, message, _SEVERITIES[kind], source="dylog", related_information=related or None
        )

    # Proofs

    def saved(self, path: str) -> None:
        """Proves the specs that this file is checked through, and the open ones that use it."""
        workspace = self.snapshot()
        self._drop_stale_proofs(workspace)
        opened = [spec for spec in workspace.users(path) if spec in workspace.buffers]
        for spec in dict.fromkeys([*workspace.contexts(path), *opened]):
            self._drop(spec)
            checked = check(workspace, spec)
            if not checked.errors and any(theory.queries for theory in checked.theories):
                read = [name for theory in checked.theories for each in theory.sources for name in each.made_from]
                proof = _Proof(verdicts.fingerprint(workspace, spec), {name: verdicts.stamp(name) for name in read})
                self._proofs[spec], proof.task = proof, asyncio.create_task(self._prove(workspace, spec, proof))
        self.changed()

    async def _prove(self, workspace: Workspace, spec: str, proof: _Proof) -> None:
        try:
            async with self._turn, self._progress(spec):
                if unsaved := [path for path in workspace.files_of(spec) if not workspace.is_saved(path)]:
                    raise DylogError(f"`{os.path.basename(unsaved[0])}` is not saved")
                found = await verdicts.verify(workspace, spec)
                if all(map(workspace.is_saved, workspace.files_of(spec))):
                    proof.verdicts, proof.warnings = found
        except DylogError as error:
            proof.warnings = [Diagnostic(f"there are no verdicts: {error.diagnostics[0].message}", severity="warning")]
        self._publish()
        self._refresh_hints()

    @asynccontextmanager
    async def _progress(self, spec: str) -> AsyncIterator[None]:
        """Shows the proof in the editor, with a button that cancels it."""
        if not self.supports("window.work_done_progress"):
            yield
            return
        token, progress = str(uuid4()), self.work_done_progress
        await asyncio.shield(progress.create_async(token))
        task = asyncio.current_task()
        progress.tokens[token].add_done_callback(lambda _: task and task.cancel())
        progress.begin(token, lsp.WorkDoneProgressBegin(f"Verifying {os.path.basename(spec)}", cancellable=True))
        try:
            yield
        finally:
            with suppress(ValueError):  # the editor has gone, and the stream is closed
                progress.end(token, lsp.WorkDoneProgressEnd())

    def verdicts_in(self, path: str) -> list[Verdict]:
        self._drop_stale_proofs(self.snapshot())
        found = [verdict for proof in self._proofs.values() for verdict in proof.verdicts]
        return [verdict for verdict in found if verdict.span.source.name == path]

    def _drop_stale_proofs(self, workspace: Workspace) -> None:
        for spec, proof in list(self._proofs.items()):
            is_open = any(path in workspace.buffers for path in workspace.files_of(spec))
            is_same = all(verdicts.stamp(name) == stamp for name, stamp in proof.stamps.items())
            if not (is_open and is_same and proof.fingerprint == verdicts.fingerprint(workspace, spec)):
                self._drop(spec)

    def _drop(self, spec: str) -> None:
        if (proof := self._proofs.pop(spec, None)) and proof.task:
            proof.task.cancel()
            if proof.verdicts:
                self._refresh_hints()

    def _refresh_hints(self) -> None:
        if self.supports("workspace.inlay_hint.refresh_support"):
            self.workspace_inlay_hint_refresh(None)
