"""Finding files, and following `$ref` within and between them. Only a URL that the user gave is fetched."""

import os
import posixpath
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from planner.importers.openapi import limits, located_yaml
from planner.importers.openapi.located_yaml import Node
from planner.importers.openapi.pointers import ABSENT, Json, descend, pointer
from planner.language.messages import code
from planner.model.diagnostics import DylogError

_FETCH_SECONDS = 30


class Unresolved(Exception):
    """The text says why."""


class Located(NamedTuple):
    """A value, and the document that its references are relative to."""

    value: Json
    document: Node


def standing_alone(schema: Json, place: Node) -> Located:
    """A schema that is a document of its own, so that `#/$defs/…` starts from it."""
    return Located(schema, Node(schema, place.span, place.key, {}))


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def resolve_path(referrer: str, reference: str) -> str | None:
    """The path that a URI reference in the file `referrer` names, or None if that is not on this machine."""
    try:
        parts = urlsplit(reference)
    except ValueError:
        return None
    if is_url(referrer) or parts.scheme not in ("", "file") or parts.netloc:
        return None
    return os.path.normpath(os.path.join(os.path.dirname(referrer), unquote(parts.path)))


class Files:
    """Reads each file once."""

    def __init__(self) -> None:
        self._read: dict[tuple[str, bool], Node] = {}

    def names(self) -> list[str]:
        return [node.span.source.name for node in self._read.values()]

    def read(self, location: str, placed: bool = False) -> Node:
        key = (location if is_url(location) or "\0" in location else os.path.realpath(location)), placed
        if key not in self._read:
            if len(self._read) >= limits.FILES:
                raise DylogError(f"a workflow or a description may be made of at most {limits.FILES:,} files")
            self._read[key] = _fetch(location, placed) if is_url(location) else located_yaml.read(location, placed)
        return self._read[key]

    def target(self, reference: str, document: Node) -> Located:
        file, _, fragment = reference.partition("#")
        if file and (own := document["$self"].text):
            file, document = self._by_own_uri(own, file, document)
        if file:
            path = resolve_path(document.span.source.name, file)
            if path is None or not os.path.isfile(path):
                why = "names no file" if path else "is not on this machine, and is not fetched"
                raise Unresolved(f"the `$ref` {code(reference)} {why}")
            document = self.read(path)
        keys = pointer(unquote(fragment))
        value = _find_anchor(document.value, fragment) if keys is None else descend(document.value, keys)
        if value is ABSENT:
            raise Unresolved(f"the `$ref` {code(reference)} leads nowhere")
        return Located(value, document)

    def _by_own_uri(self, own: str, file: str, document: Node) -> tuple[str, Node]:
        """`$self` names a document, and stands for the place where it lies. Gives a path from a document, or none."""
        try:
            base, whole = urlsplit(own), urlsplit(urljoin(own, file))
        except ValueError:
            return file, document
        for known in (document, *self._read.values()):
            if known["$self"].text == whole.geturl():
                return "", known
        if base[:2] != whole[:2] or not (base.path.startswith("/") and whole.path.startswith("/")):
            return file, document
        return posixpath.relpath(whole.path, posixpath.dirname(base.path)), document

    def follow(self, value: Json, document: Node) -> Located:
        """Goes down a chain of references."""
        seen = set()
        while isinstance(value, dict) and isinstance(value.get("$ref"), str):
            if id(value) in seen:
                raise Unresolved(f"the `$ref` {code(value['$ref'])} leads back to itself")
            seen.add(id(value))
            value, document = self.target(value["$ref"], document)
        return Located(value, document)


def _find_anchor(root: Json, anchor: str) -> Json:
    todo = [root]
    while todo:
        value = todo.pop()
        if isinstance(value, dict) and value.get("$anchor") == anchor:
            return value
        if isinstance(value, dict | list):
            todo += value.values() if isinstance(value, dict) else value
    return ABSENT


def _fetch(url: str, placed: bool) -> Node:
    from http.client import HTTPException
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=_FETCH_SECONDS) as response:
            text = response.read(limits.FILE_CHARACTERS + 1).decode("utf-8-sig")
    except (OSError, ValueError, HTTPException) as error:
        raise DylogError(f"cannot fetch {code(url)}: {error}") from None
    return located_yaml.parse(text, url, placed)
