"""Recognises text that some runner could take for an expression, though the Arazzo specification does not define it.

To call such text a constant would hide a flow of data. So these tests err on the side of finding an expression.
"""

from __future__ import annotations

import re
from collections.abc import Collection

from planner.importers.arazzo.document.catalog import Catalog
from planner.language.messages import closest

ROOTS = (
    *("url", "method", "statusCode", "request", "response", "message"),
    *("inputs", "outputs", "steps", "workflows", "sourceDescriptions", "components", "self"),
)
_KEYS = r"(?:\.[\w.#/~-]*\w|\[[^\]\s]*\])+"
UNBRACED = re.compile(
    r"(?:\$\{*\s*|\{\s*(?=inputs|steps|dependencies))"
    rf"((?:inputs|steps|outputs|workflows|request|response|message|components|dependencies|env|faker){_KEYS})"
)
"""What some runner reads inside text, though the specification asks for `{$…}`: `$inputs.a`, `${…}` or `{{…}}`."""
_DATA = r"(?:inputs?|steps|outputs|workflows|dependencies|env|secrets|vars)"
_TEMPLATE = re.compile(
    rf"(?:\$[{{(]|\{{\{{|<%)[^{{}}\n]{{0,80}}?\b{_DATA}\b|\$(?:\w*\.)?{_DATA}(?:\.[A-Za-z_]|#/)|\$inputs\b",
    re.IGNORECASE,
)
"""Any other mention of the workflow's data in a template language, or after a `$`. What it reads is not known."""
_FOREIGN = re.compile(
    r"\$(?:dependencies|body|headers)\b|\$\.(?:inputs|steps|dependencies)\b|\$faker\."
    r"|\$[A-Za-z_]\w*(?:\.[A-Za-z_$]|#/|\[)\S*$"
)
"""The start of an expression that the specification lacks. Runners have roots of their own, so any root counts."""
_PLACEHOLDER = re.compile(
    r"(?:\$[{(]|[#%@]\{|\{[{%]|<%|\{\s*\$(?=\w))([^{}\n]{1,200})|^\{([\w.-]+)\}$|%([A-Za-z_][\w.-]*)%"
)
_PATH = re.compile(r"""\$([.\[][^\s"]*(?:"[^"]*"\])?)|(?:^|")\$([A-Za-z_][\w-]*)(?:$|")""")
_BARE = re.compile(r"(?:\b(?:inputs|steps|workflows|outputs)|^request|^response)([.#\[]\S*)")
"""These notations are also found in plain text, so they count only where they name some of the workflow's data."""
_CONTEXT = ("request", "response", "body", "headers", "url", "method", "statuscode")
_EVERYTHING = re.compile(r"\$(?:\.\.?\*|\.{0,2}\[[*?])")
SELECTS = re.compile(r"\s*(?:\$[^\d\s]|#/|(?:body|headers?|request|response)[.#\[])")


def is_expression(text: str) -> bool:
    """A near miss such as `$input.card` counts: to call it text would hide a flow that its author meant."""
    if _FOREIGN.match(text):
        return True
    start = re.match(r"\$([A-Za-z]+)(\.?)", text)
    if start is None:
        return False
    return start[1] in ROOTS or bool(start[2] and closest(start[1], ROOTS, cutoff=0.8))


def mention(text: str, catalog: Catalog, paths: bool = False) -> str | None:
    """Where a text speaks of the workflow's data in a notation that dylog does not read. `$.a` is in `paths`."""
    text = UNBRACED.sub(" ", text)
    if match := _TEMPLATE.search(text) or (paths and _EVERYTHING.search(text)):
        return match[0]
    found = [*_PLACEHOLDER.finditer(text)]
    if paths:
        found += [*_PATH.finditer(text), *_BARE.finditer(text)]
    names = {name.casefold() for name in (*_CONTEXT, *catalog.data_names)} if found else set()
    for match in found:
        if not names.isdisjoint(re.findall(r"[\w-]+", (match[match.lastindex or 0]).casefold())):
            return match[0]
    return None


def steps_named_in(text: str, steps: Collection[str]) -> list[str]:
    """Those that a text which cannot be parsed refers to. With `steps` before no step's id, that may be any."""
    after_root = {word.casefold() for word in re.findall(r"\bsteps?\b[.#/\['\"]*([\w-]*)", text, re.IGNORECASE)}
    if not after_root <= set(map(str.casefold, steps)):
        return list(steps)
    roots = set(re.findall(r"(?<![\w./-])[\w-]+|(?<=\$\.)[\w-]+", text.casefold()))
    return [name for name in steps if name.casefold() in after_root | roots]
