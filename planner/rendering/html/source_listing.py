"""The files of a spec as numbered lines, and the links that lead to those lines."""

import os
import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote
from xml.etree.ElementTree import Element

from planner.model.diagnostics import IMPORTED, Source, Span
from planner.rendering.html.markup import Content, tag
from planner.rendering.terminal.layout import clip, place

_BEFORE, _EXCERPT = 200, 1000  # characters of a cited line: a description may be one line of several megabytes


class SourceListing:
    """Lists whole each file that the user wrote, a workflow included. Of any other file it lists the cited lines.

    So `files` comes after every call of `link`. A workflow's text is taken from the marks, where secrets are masked.
    """

    def __init__(self, sources: Sequence[Source]) -> None:
        self._folder = os.path.dirname(os.path.abspath(sources[0].name))
        self._whole: dict[str, Source] = {}
        self._cited: dict[str, dict[int, Span]] = {}
        for source in sources:
            marked = [span.source for span in source.marks.values() if span.source.name + IMPORTED == source.name]
            for written in marked[-1:] if source.marks else [source]:
                self._whole.setdefault(self._name(written), written)

    def link(self, span: Span | None) -> Element | None:
        if span is None:
            return None
        origin, name = span.origin, self._name(span.origin.source)
        self._cited.setdefault(name, {}).setdefault(origin.line, origin)
        return tag("a.place", place(span), href=f"#{_line_id(name, origin.line)}")

    def link_mentions(self, page: Element) -> Element:
        """Makes a link of each place in the words of a reason or a warning. Code is the user's, and is left alone."""
        sources = {source.name: source for source in self._whole.values()}
        pattern = re.compile(rf"(?<=\s)({'|'.join(map(re.escape, sources))}):([1-9][0-9]{{0,8}})\b")

        def linked(text: str | None) -> Iterator[Content]:
            first, *rest = pattern.split(text or "")
            yield first
            for name, number, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
                starts = sources[name].line_starts[int(number) - 1 :]
                yield [self.link(Span(sources[name], starts[0], starts[0])) if starts else f"{name}:{number}", after]

        for element in [each for each in page.iter() if each.tag in ("p", "li", "div")]:
            texts, children = [element.text, *[child.tail for child in element]], [None, *element]
            if sources and any(pattern.search(text or "") for text in texts):
                for child in element:
                    child.tail = None
                rewritten = tag("div", zip(children, map(linked, texts), strict=True))
                element.text, element[:] = rewritten.text, list(rewritten)
        return page

    def files(self) -> Iterator[Element]:
        for name, source in self._whole.items():
            yield _file(name, "", dict(enumerate(source.text.removesuffix("\n").split("\n"), 1)) | self._end(name))
        for name, spans in self._cited.items():
            if name not in self._whole:
                yield _file(name, " (only the lines that are cited)", {n: _excerpt(spans[n]) for n in sorted(spans)})

    def _end(self, name: str) -> dict[int, str]:
        """The empty line after the last line break is listed only if it is cited."""
        lines = self._whole[name].lines
        return {len(lines): lines[-1]} if len(lines) in self._cited.get(name, ()) else {}

    def _name(self, source: Source) -> str:
        """The same wherever the report is made, and different for two files of one name in two folders."""
        if source.is_library:
            return f"library:{os.path.basename(source.name)}"
        return os.path.relpath(source.name, self._folder).replace(os.sep, "/")


def _line_id(name: str, line: int) -> str:
    return f"{quote(name, safe='/:', errors='replace')}:{line}"


def _excerpt(span: Span) -> str:
    return clip(span.source.lines[span.line - 1][max(0, span.column - _BEFORE) :], _EXCERPT)


def _file(name: str, remark: str, lines: dict[int, str]) -> Element:
    rows = [tag("span", text + "\n", id=_line_id(name, n), data_line=str(n)) for n, text in lines.items()]
    return tag("details.file", tag("summary", tag("code", name), remark), tag("pre.source", rows))
