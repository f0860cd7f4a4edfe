"""Parses YAML and JSON to values that know their place in the text, within limits on size, depth and aliases."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeAlias

import yaml

from planner.importers.openapi import limits
from planner.importers.openapi.diagnostics import import_error
from planner.importers.openapi.pointers import Json
from planner.language.messages import code
from planner.model.diagnostics import DylogError, Source, Span

_Places: TypeAlias = dict[int, dict[str | int, tuple[int, int, int, int]]]
"""For each container, by its id, where the key and the value of each entry start and end."""

# PyYAML's parser is used for its speed, but not its constructor, which follows YAML 1.1 and reads `NO` as false.
_KEYWORDS = {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
} | {"": None, "~": None}
_NUMBER = re.compile(r"(?P<int>[-+]?[0-9]{1,999})|(?P<based>0o[0-7]{1,99}|0x[0-9a-fA-F]{1,99})|[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")  # fmt: skip # noqa: E501
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float", "str", "seq", "map")} | {None, "!"}
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{}]|[^\s,:\][{}]+')


@dataclass(frozen=True, eq=False)
class Node:
    """A value in a document. A missing entry is a node too: it is false, and has the place of its parent."""

    value: Json
    span: Span
    key: Span
    places: _Places
    present: bool = True

    def __bool__(self) -> bool:
        return self.present

    def __getitem__(self, key: str | int) -> Node:
        value, source = self.value, self.span.source
        has = key in value if isinstance(value, dict) else isinstance(value, list) and key in range(len(value))
        if not has:
            return Node(None, self.span, self.key, self.places, present=False)
        place = self.places.get(id(value), {}).get(key)
        if place is None:
            return Node(value[key], self.span, self.key, self.places)
        return Node(value[key], Span(source, *place[2:]), Span(source, *place[:2]), self.places)

    def __iter__(self) -> Iterator[Node]:
        return (self[i] for i in range(len(self.value) if isinstance(self.value, list) else 0))

    def items(self) -> list[tuple[str, Node]]:
        return [(key, self[key]) for key in self.value] if isinstance(self.value, dict) else []

    def walk(self, name: str = "") -> Iterator[tuple[str, Node]]:
        """Each scalar inside, with the key that it stands under."""
        if not isinstance(self.value, dict | list):
            yield name, self
        for key, child in [*self.items(), *[(name, item) for item in self]]:
            yield from child.walk(key)

    @property
    def text(self) -> str:
        """A name that is written as `1` is still a name."""
        if isinstance(self.value, str):
            return self.value
        return json.dumps(self.value) if self.present else ""

    def find(self, part: str) -> Span:
        """The place of a part of a string."""
        at = self.span.text.find(part)
        return self.span if at < 0 else Span(self.span.source, self.span.start + at, self.span.start + at + len(part))


def read(path: str, placed: bool = True) -> Node:
    """Without `placed`, which is faster, every node has the place of the whole and a key may be repeated."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            return parse(file.read(limits.FILE_CHARACTERS + 1), path, placed)
    except FileNotFoundError:
        raise DylogError(f"there is no file {code(path)}") from None
    except OSError as error:
        raise DylogError(f"cannot read {code(path)}: {error.strerror}") from None
    except ValueError:
        raise import_error("format", f"{code(path)} is not UTF-8 text", None, "save it as UTF-8") from None


def parse(text: str, name: str, placed: bool = True) -> Node:
    if len(text) > limits.FILE_CHARACTERS:
        raise DylogError(f"{code(name)} is too large: a file may have {limits.FILE_CHARACTERS:,} characters")
    builder = _Builder(Source(name, text), placed)
    try:
        if name.lower().endswith(".json"):
            builder.read_json()
        else:
            builder.read_yaml(yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
    except json.JSONDecodeError as error:
        raise builder.error(f"this is not JSON: {error.msg}", error.pos) from None
    except yaml.MarkedYAMLError as error:
        at = error.problem_mark.index if error.problem_mark else 0
        problem = "a tab cannot indent it, so use spaces" if text[at : at + 1] == "\t" else error.problem
        if (blank := text.rfind(":\xa0", 0, at + 2)) >= 0 and text.count("\n", blank, at) <= 1:
            problem, at = "a no-break space follows this colon, so use an ordinary space", blank
        raise builder.error(f"this is not YAML: {problem}", at) from None
    except (yaml.YAMLError, ValueError) as error:
        raise builder.error(f"this cannot be read: {str(error).splitlines()[0]}", 0) from None
    start = Span(builder.source, 0, 0)
    return Node(builder.root[0] if builder.root else None, start, start, builder.places)


def json_depth(text: str) -> int:
    """A JSON parser recurses, so the depth is measured before it sees the text."""
    brackets = re.sub(r'"(?:[^"\\]|\\.)*+"?|[^][{}"]+', "", text)
    return max(accumulate([1 if bracket in "[{" else -1 for bracket in brackets]), default=0)


def _plain_scalar(text: str) -> Json:
    """YAML 1.2's core schema, less the infinities that JSON lacks."""
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    number = _NUMBER.fullmatch(text) if len(text) < 300 else None
    if number is None:
        return text
    if number["int"]:
        return int(text)
    return int(text, 0) if number["based"] else float(text)


@dataclass(slots=True)
class _Container:
    """A container that is being read. `size` and `depth` count what its aliases stand for."""

    value: Json
    start: int
    anchor: str | None = None
    key: tuple[str, int, int] | None = None
    size: int = 1
    depth: int = 1


class _Builder:
    def __init__(self, source: Source, placed: bool) -> None:
        self.source, self.placed = source, placed
        self.root: list[Json] = []
        self.stack = [_Container(self.root, 0)]
        self.places: _Places = {}
        self.anchors: dict[str, _Container] = {}
        self.aliased = 0

    def error(self, message: str, start: int) -> DylogError:
        start = min(start, len(self.source.text))
        return import_error("format", message, Span(self.source, start, start))

    def read_json(self) -> None:
        text = self.source.text
        self.check_depth(json_depth(text), 0)
        whole = json.loads(text)
        if not self.placed:
            self.root.append(whole)
            return
        for token in _JSON_TOKEN.finditer(text):
            if token[0] in "[{":
                self.stack.append(_Container([] if token[0] == "[" else {}, token.start()))
            elif token[0] in "]}":
                self.close(token.end())
            else:
                self.add(json.loads(token[0], parse_constant=str), *token.span())

    def read_yaml(self, events: Iterable[Any]) -> None:
        for event in events:
            kind, start, end = type(event), event.start_mark.index, event.end_mark.index
            if getattr(event, "tag", None) not in _TAGS:
                raise self.error(f"the tag {code(event.tag)} stands for no JSON type", start)
            if kind is yaml.ScalarEvent:
                self.scalar(event, start, end)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self.check_depth(len(self.stack), start)
                self.stack.append(_Container({} if kind is yaml.MappingStartEvent else [], start, event.anchor))
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                self.close(end)
            elif kind is yaml.AliasEvent:
                self.alias(event.anchor, start, end)
            elif kind is yaml.DocumentStartEvent and self.root:
                raise self.error("a second YAML document starts here, and a file may hold only one", start)

    def check_depth(self, depth: int, start: int) -> None:
        if depth > limits.NESTING:
            raise self.error(f"values nest more than {limits.NESTING} deep", start)

    def scalar(self, event: Any, start: int, end: int) -> None:
        top = self.stack[-1]
        is_key = top.key is None and type(top.value) is dict
        is_text = event.tag.endswith(("str", "!")) if event.tag else event.style
        value = event.value if is_key or is_text else _plain_scalar(event.value)
        if event.anchor:
            self.anchors[event.anchor] = _Container(value, start, size=1 + len(event.value) // 50)
        top.size += 1 + len(event.value) // 50
        self.add(value, start, end)

    def alias(self, name: str, start: int, end: int) -> None:
        target = self.anchors.get(name)
        if target is None:
            raise self.error(f"the alias {code('*' + name)} names no finished value before it", start)
        self.aliased += target.size
        if self.aliased > limits.ALIASED_VALUES:
            raise self.error(f"YAML aliases expand to more than {limits.ALIASED_VALUES:,} values", start)
        self.check_depth(len(self.stack) + target.depth - 1, start)
        self.include(target, start, end)

    def close(self, end: int) -> None:
        done = self.stack.pop()
        if type(done.value) is dict and "<<" in done.value:
            self.merge(done)
        if done.anchor:
            self.anchors[done.anchor] = done
        self.include(done, done.start, end)

    def merge(self, done: _Container) -> None:
        merged = done.value["<<"]
        others = merged if isinstance(merged, list) else [merged]
        if all(isinstance(other, dict) for other in others):
            del done.value["<<"]
            for other in others:
                done.value.update({key: value for key, value in other.items() if key not in done.value})
                self.places[id(done.value)] = self.places.get(id(other), {}) | self.places.get(id(done.value), {})

    def include(self, part: _Container, start: int, end: int) -> None:
        top = self.stack[-1]
        top.size, top.depth = top.size + part.size, max(top.depth, part.depth + 1)
        self.add(part.value, start, end)

    def add(self, value: Json, start: int, end: int) -> None:
        top = self.stack[-1]
        if type(top.value) is list:
            if self.placed:
                self.places.setdefault(id(top.value), {})[len(top.value)] = (start, end, start, end)
            top.value.append(value)
        elif top.key is not None:
            if self.placed:
                self.places.setdefault(id(top.value), {})[top.key[0]] = (top.key[1], top.key[2], start, end)
            top.value[top.key[0]], top.key = value, None
        elif not isinstance(value, str):
            raise self.error("a key must be a string", start)
        elif self.placed and value in top.value:
            raise self.error(f"the key {code(value)} is repeated, so one of its values would be lost", start)
        else:
            top.key = value, start, end
