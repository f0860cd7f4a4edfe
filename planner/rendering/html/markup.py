"""HTML is built as a tree of elements, so that a string can only ever be text."""

import base64
import hashlib
from collections.abc import Iterable
from importlib.resources import files
from typing import TypeAlias
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from planner.rendering.terminal.layout import escape_controls

Content: TypeAlias = "Element | str | Iterable[Content] | None"


def tag(name: str, *content: Content, **attributes: str) -> Element:
    """`tag("p.note.wide", "text", data_at="n1")` is `<p class="note wide" data-at="n1">text</p>`."""
    name, *classes = name.split(".")
    element = Element(name, {key.replace("_", "-"): escape_controls(value) for key, value in attributes.items()})
    if any(classes):
        element.set("class", " ".join(filter(None, classes)))
    _append(element, content)
    return element


def _append(element: Element, content: Content) -> None:
    if isinstance(content, Element):
        element.append(content)
    elif isinstance(content, str) and len(element):
        element[-1].tail = (element[-1].tail or "") + escape_controls(content)
    elif isinstance(content, str):
        element.text = (element.text or "") + escape_controls(content)
    elif content is not None:
        for part in content:
            _append(element, part)


def prose(text: str) -> list[Element | str]:
    """A message, in which backticks mark code."""
    parts = text.split("`")
    return [tag("code", part) if n % 2 else part for n, part in enumerate(parts)] if len(parts) % 2 else [text]


def inline_svg(svg: bytes) -> Element:
    """A page's SVG has no namespaces, and the ids of several pictures would clash. A title becomes `data-name`."""
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {key.rpartition("}")[2]: value for key, value in element.items() if key != "id"}
        for title in element.findall("{*}title"):
            element.set("data-name", title.text or "")
            element.remove(title)
    return root


def fragment(*content: Content) -> str:
    return _serialised(tag("div.dylog", tag("style", _asset("verdicts.css")), content))


def document(title: str, *content: Content) -> bytes:
    """One file that needs no network. Its policy lets it fetch nothing, and run no script but its own."""
    script = _asset("graph_viewer.js") + _asset("report.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", _asset("verdicts.css"), _asset("report.css")),
    )
    page = tag("html", head, tag("body.dylog", tag("main", content), tag("script", script)), lang="en")
    return f"<!DOCTYPE html>\n{_serialised(page)}\n".encode()


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _serialised(element: Element) -> str:
    return ElementTree.tostring(element, encoding="unicode", method="html")
