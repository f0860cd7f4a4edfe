"""The files as the editor sees them, with its buffers in the place of what is on disk, and which spec uses which."""

from __future__ import annotations

import glob
import io
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

from planner.language.files import SUFFIX, path_of, read_file, specs_below
from planner.language.syntax.lexer import scan
from planner.model.diagnostics import DylogError, Source
from planner.model.graphs import reachable


class Link(NamedTuple):
    """A `use`, or the `from` of a role. A service has an `alias`."""

    name: str
    start: int
    end: int
    is_library: bool
    is_role: bool
    alias: str | None


class _Outline(NamedTuple):
    links: list[Link]
    has_agent: bool


@lru_cache(maxsize=4096)
def _outline(text: str) -> _Outline:
    """From the tokens alone, so that it is quick enough for every file of a project."""
    lexemes, links, has_agent = list(scan(text)), [], False
    for at, (first, second) in enumerate(pairwise(lexemes)):
        begins = not at or lexemes[at - 1].text == "." or text[first.start - 1] == "\n"
        has_agent |= begins and first.text == "agent" and second.kind == "NAME"
        is_use, after = begins and first.text == "use", [x.text for x in lexemes[at + 2 : at + 4]]
        if is_use and second.kind == "NAME":
            links.append(Link(second.text, second.start, second.end, True, False, None))
        elif second.kind == "STRING" and (is_use or first.text == "from"):
            with suppress(ValueError):
                alias = after[-1] if is_use and after[:1] == ["as"] else None
                links.append(Link(json.loads(second.text), second.start, second.end, False, not is_use, alias))
    return _Outline(links, has_agent)


def links(source: Source) -> list[Link]:
    return _outline(source.text).links


def as_loaded(buffer: str) -> str:
    """With `\\n` for each line end. A byte-order mark becomes a space, so that the columns stay."""
    text = io.StringIO(buffer, newline=None).read()
    return f" {text[1:]}" if text.startswith("\ufeff") else text


@dataclass(frozen=True)
class Workspace:
    """One moment's view. Every path is a real one, without symbolic links."""

    buffers: Mapping[str, str]
    folders: Iterable[str] = ()
    _sources: dict[str, Source | None] = field(default_factory=dict, init=False)

    def edited(self, texts: Mapping[str, str]) -> Workspace:
        return Workspace({**self.buffers, **texts}, self.folders)

    def read(self, name: str, user: Source | None = None, library: bool = False) -> Source:
        """A `Loader`."""
        if library:
            source = read_file(name, user, library)
            return replace(source, text=self.buffers.get(path_of(source), source.text))
        path = _beside(name, user)
        return Source(path, self.buffers[path]) if path in self.buffers else read_file(name, user, library)

    def source(self, path: str) -> Source | None:
        if path not in self._sources:
            self._sources[path] = None
            with suppress(DylogError):
                self._sources[path] = self.read(path) if path in self.buffers or os.path.isfile(path) else None
        return self._sources[path]

    def target(self, link: Link, user: Source) -> str | None:
        with suppress(DylogError):
            return path_of(read_file(link.name, user, True)) if link.is_library else _beside(link.name, user)
        return None

    def files_of(self, spec: str) -> list[str]:
        """The spec and all that it uses, however indirectly."""
        return list(reachable([spec], self._used))

    def _used(self, path: str) -> list[str]:
        source = self.source(path) if self.is_dylog(path) else None
        return [used for link in links(source) if (used := self.target(link, source))] if source else []

    def is_dylog(self, path: str) -> bool:
        """Any other file that a spec uses is imported."""
        return path in self.buffers or not path.lower().endswith((".yaml", ".yml", ".json", ".ics"))

    def is_saved(self, path: str) -> bool:
        with suppress(DylogError):
            return path not in self.buffers or self.buffers[path] in (text := read_file(path).text, f" {text}")
        return False

    @cached_property
    def _near_specs(self) -> dict[str, list[str]]:
        """Those that are open, and then those beside an open file."""
        patterns = [os.path.join(glob.escape(os.path.dirname(path)), f"*{SUFFIX}") for path in self.buffers]
        return self._specs([*self.buffers, *[path for pattern in patterns for path in sorted(glob.glob(pattern))]])

    @cached_property
    def _all_specs(self) -> dict[str, list[str]]:
        return self._near_specs | self._specs([path for folder in self.folders for path in specs_below(folder)])

    def _specs(self, paths: Iterable[str]) -> dict[str, list[str]]:
        """The files that name an agent, each with all that it uses."""
        return {path: self.files_of(path) for path in map(os.path.realpath, paths) if self._has_agent(path)}

    def _has_agent(self, path: str) -> bool:
        source = self.source(path)
        return source is not None and _outline(source.text).has_agent

    def _plays(self, system: str, path: str) -> bool:
        source = self.read(system)
        return any(link.is_role and self.target(link, source) == path for link in links(source))

    def users(self, path: str) -> list[str]:
        return [spec for spec, files in self._all_specs.items() if path in files]

    def contexts(self, path: str) -> list[str]:
        """The specs through which a file is checked: its open users, or else the first one, or else itself.

        A file that names an agent has no such user but a system that takes a role from it.
        """
        users = [spec for spec, files in self._near_specs.items() if path in files]
        users = (
            [spec for spec in users if self._plays(spec, path)] if self._has_agent(path) else users or self.users(path)
        )
        return [spec for spec in users if spec in self.buffers] or users[:1] or [path]


def _beside(name: str, user: Source | None) -> str:
    try:
        return os.path.realpath(os.path.join(os.path.dirname(user.name), name) if user else name)
    except ValueError:  # `read_file` says what is wrong with such a name
        return name
