"""The importer's driver: from the `use … as` statements of a spec to one text that declares their messages.

`catalog` lists what the files offer, `signatures` reads what the spec names, and `type_text` writes the types. An
operation becomes a typed message that `expects` a reply with any status, `invalid` included, so no proof can leave out
a response that breaks its schema. The last lines are the binding.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from planner.importers.openapi.name_words import Words, words
from planner.importers.openapi.refs import Files
from planner.importers.openapi.schema_types import ANY, SchemaType, TypeReaders
from planner.importers.services import HEADING, binding, echoes, with_marks
from planner.importers.services.binding import INVALID, reply_name
from planner.importers.services.catalog import Catalog, Entry, Tool, entries_of, snake_case
from planner.importers.services.signatures import Signature, SignatureReader
from planner.importers.services.type_text import TypeWriter
from planner.language.messages import closest, code
from planner.language.services import Mentions, ServiceUse
from planner.model.ast.lookups import ANY_CALLS, MODEL, SEES, pick_name
from planner.model.diagnostics import IMPORTED, Diagnostic, DylogError, Source, Span
from planner.model.logic.terms import Key, quote, show_field


def import_services(mentions: Mentions, warnings: list[Diagnostic]) -> Source:
    readers, type_names = TypeReaders(Files()), set[str]()
    parts: list[str] = []
    requests: list[str] = []
    guarded: dict[str, str] = {}
    for name in dict.fromkeys([use.name for use in mentions.uses]):
        uses = [use for use in mentions.uses if use.name == name]
        span = uses[0].span
        with _errors_at(span):
            catalog = open_catalog({_path(use): use.span for use in uses}, readers)
            service = ServiceWriter(name, catalog, readers, mentions, type_names)
            service.claim_tools(guarded)
            signatures = service.named_signatures()
            parts += [*service.statements(signatures), service.binding_line(signatures), *service.any_calls(signatures)]
        warnings += service.warnings(span)
        requests += [each.name for each in signatures if (f"{each.name}_request", 1) in mentions.calls]
    parts += [text for name in dict.fromkeys(requests) for text in _request_laws(name)]
    text = "".join([f"{part}\n" for part in parts])
    files = {use.name: tuple([_path(x) for x in mentions.uses if x.name == use.name]) for use in mentions.uses}
    name = _path(mentions.uses[0]) + IMPORTED
    return with_marks(Source(name, text, made_from=tuple(readers.files.names()), descriptions=files), mentions.uses)


def _path(use: ServiceUse) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(use.span.source.name), use.file))


def open_catalog(paths: Mapping[str, Span | None], readers: TypeReaders) -> Catalog:
    offered = {}
    for path, span in paths.items():
        with _errors_at(span):
            if os.path.exists(path) and not os.path.isfile(path):
                raise DylogError(f"{code(path)} is not an ordinary file")  # a pipe or a device could block for ever
            root = readers.files.read(path)
            offered[root] = list(entries_of(root, readers))
    return Catalog(offered)


@contextmanager
def _errors_at(span: Span | None) -> Iterator[None]:
    try:
        yield
    except DylogError as error:
        raise DylogError([replace(each, span=each.span or span) for each in error.diagnostics]) from None


def _request_laws(name: str) -> list[str]:
    """The fluent holds one request, so a second may not leave while the first still waits for its reply."""
    pending = f"{name}_is_pending"
    return [
        f"one {name}_request(_).",
        f"{name}(self, _, Request) causes {name}_request(Request), {pending}.",
        f"{reply_name(name)}(_, self, _, _) causes -{pending}.",
        f"after(_) causes -{pending}.",
        f"tell {name}(self, _, _) if not {pending}.",
    ]


class ServiceWriter:
    def __init__(
        self, name: str, catalog: Catalog, readers: TypeReaders, mentions: Mentions, type_names: set[str]
    ) -> None:
        self._name, self._catalog, self._mentions = name, catalog, mentions
        self._readers, self._reader = readers, SignatureReader(readers, mentions.words)
        self.types = TypeWriter(name, type_names)

    def warnings(self, span: Span | None) -> list[Diagnostic]:
        gaps = self._readers.sent.gaps | self._readers.received.gaps
        return [Diagnostic(f"{gap}, so what it stands for has no type", span, severity="warning") for gap in gaps]

    def named_signatures(self) -> list[Signature]:
        """With those that a step may have misspelt, so that the error can suggest them."""
        calls, chosen = self._mentions.calls, dict[Entry, str]()
        known = {name: entry for entry in self._catalog.entries for name in entry.spellings}
        for name, entry in known.items():
            if not calls.isdisjoint(_keys(entry, name)):
                chosen.setdefault(entry, name)
        if self._is_guarded:
            chosen |= {x: chosen.get(x, x.spellings[0]) for x in self._catalog.entries if x.kind != "webhook"}
        imported = {key for entry, name in chosen.items() for key in _keys(entry, name)}
        for key in sorted({key for key, written in self._mentions.steps if self._name in written} - imported):
            meant = key[0].removesuffix(reply_name(""))
            if near := meant if meant in known else closest(meant, known, cutoff=0.8):
                chosen.setdefault(known[near], near)
        return [self._reader.read(entry, name) for entry, name in chosen.items()]

    @property
    def _is_guarded(self) -> bool:
        is_named = any(key == ANY_CALLS and self._name in written for key, written in self._mentions.steps)
        return is_named and ANY_CALLS not in self._mentions.defined

    def claim_tools(self, guarded: dict[str, str]) -> None:
        """`guarded` has the service of each tool. A guard knows a call by its name alone, so it would skip rules."""
        for name in [
            x.declared.name for x in self._catalog.entries if self._is_guarded and isinstance(x.declared, Tool)
        ]:
            if (other := guarded.get(name)) is not None:
                owners = f"{other} has two of" if other == self._name else f"{other} and {self._name} each have"
                message = f"{owners} {code(name)}, and a guard cannot tell them apart"
                raise DylogError(Diagnostic(message, hint="list it once, in one file of tools"))
            guarded[name] = self._name

    def any_calls(self, signatures: Sequence[Signature]) -> Iterator[str]:
        """The model is a party that asks for calls and sees their results, so what it picks may echo all of those."""
        again, service = f"{ANY_CALLS[0]}({self._name})", self._name
        yield from [f"message {SEES}(From, To, What).", f"{again} is skip."] if self._is_guarded else ()
        for each in [each for each in signatures if self._is_guarded and not each.is_incoming]:
            name, request = each.name, self.types.text(each.payload, True, f"{each.name}_arguments")
            yield f"message {pick_name(name)}(From: [{MODEL}], To, Request: {request})."
            made = f"{name}(self, {service}, Call); {reply_name(name)}({service}, self, Status, Result)"
            shown = f"{SEES}(self, {MODEL}, [Status, Result])"
            yield f"{again} is {pick_name(name)}({MODEL}, self, Call); ({made}; {shown} | skip); {again}."

    def all_signatures(self) -> list[Signature]:
        return [self._reader.read(entry, entry.spellings[0]) for entry in self._catalog.entries]

    def statements(self, signatures: Sequence[Signature]) -> list[str]:
        sent = self._sent(signatures)
        self._define_named_types()
        messages = [text for each in signatures for text in (*self.declarations(each), *self._laws(each, sent))]
        return [HEADING.format(self._name), *self.types.definitions.values(), *messages]

    def declarations(self, signature: Signature) -> Iterator[str]:
        name, party = signature.name, f"[{self._name}]"
        yield f"\n% {quote(signature.label)[1:-1]}"
        if signature.is_incoming:
            yield f"message {name}(From: {party}, To, Event: {self.types.text(signature.payload, False, name)})."
            return
        request = self.types.text(signature.payload, True, f"{name}_arguments")
        yield f"message {name}(From, To: {party}, Request: {request})."
        for status, body in (signature.replies | {f"[{INVALID}]": ANY}).items():
            kind = self.types.text(body, False, f"{name}_result")
            yield f"message {reply_name(name)}(From: {party}, To, Status: {status}, Body: {kind})."

    def _laws(self, signature: Signature, sent: set[Words]) -> Iterator[str]:
        name, party = signature.name, self._name
        if signature.is_incoming:
            yield from self._fresh(f"{name}({party}, self, Event)", "Event", signature.payload, sent)
            return
        reply = reply_name(name)
        yield f"{name}(self, {party}, _) expects {reply}({party}, self, _, _)."
        yield f"{reply}({party}, self, Status, _) gives fresh Status."
        for statuses, body in signature.replies.items():
            for status in statuses.strip("[]").split(", ") if statuses.startswith("[") else ():
                yield from self._fresh(f"{reply}({party}, self, {status}, Body)", "Body", body, sent)

    def _fresh(self, head: str, variable: str, body: SchemaType, sent: set[Words]) -> Iterator[str]:
        paths = echoes.fresh_fields(body, self._mentions.words, sent)
        if fields := [".".join([variable, *map(show_field, path)]) for path in paths]:
            yield f"{head} gives fresh {', '.join(fields)}."

    def _sent(self, signatures: Sequence[Signature]) -> set[Words]:
        """The names under which the service is sent data: those of fields, and of the inputs and variables in them."""
        requests = {(each.name, 3): each.payload for each in signatures if not each.is_incoming}
        names: set[str] = set()
        for key, written in self._mentions.steps:
            if key in requests:
                names |= (written - {"self", self._name, binding.BODY}) | echoes.sent_names(requests[key], written)
        return {words([name]) for name in names}

    def _define_named_types(self) -> None:
        """Those that the spec names itself, as the type of an input may be."""
        for name, root in self._catalog.components("schemas"):
            for suffix, reader in (("", self._readers.received), ("_input", self._readers.sent)):
                if (f"{self._name}_{snake_case(name)}{suffix}", 0) in self._mentions.calls:
                    kind = reader.referred(f"#/components/schemas/{name}", root)
                    self.types.define(snake_case(name) + suffix, kind, is_sent=bool(suffix))

    def binding_line(self, signatures: Sequence[Signature]) -> str:
        schemes = list(dict.fromkeys([name for name, _ in self._catalog.components("securitySchemes")]))
        service = binding.Service(self._name, binding.VERSION, schemes=schemes)
        for each in signatures:
            if isinstance(each.travels_as, binding.Operation):
                service.operations[each.name] = each.travels_as
            elif isinstance(each.travels_as, binding.Webhook):
                service.webhooks[each.name] = each.travels_as
            else:
                service.tools[each.name] = each.travels_as
        return binding.line(service)


def _keys(entry: Entry, name: str) -> list[Key]:
    return [(name, 3)] if entry.kind == "webhook" else [(name, 3), (reply_name(name), 4), (f"{name}_request", 1)]
