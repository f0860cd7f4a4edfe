"""Finds card numbers and credentials that are written into a document, by patterns and the Luhn check."""

import re
from collections.abc import Iterator

from planner.importers.openapi.located_yaml import Node
from planner.model.diagnostics import Source, Span

_CARD = re.compile(r"(?<![\w.-])[2-6](?:[ -]?[0-9]){12,18}(?![\w-]|\.[0-9])")
_TOKEN = re.compile(
    r"\b(?:eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|[sr]k_(?:live|test)_\w{10,}|AKIA[0-9A-Z]{16}|gh[pousr]_\w{30,}"
    r"|xox[abp]-[\w-]{10,})|(?<=\bBearer )[\w.~+/=-]{12,}|(?<=\bBasic )[\w+/]{11,}=*(?![^\s\"',}])"
    r"|(?<=PRIVATE KEY-----)\s*[\w+/]{20,}"
)
_SECRET = r"(?:password|passwd|passphrase|secret|api[-_]?key|(?:access|auth|refresh)[-_]?token|authorization)"
_SECRET_NAME = re.compile(rf".*{_SECRET}", re.IGNORECASE)
_SECRET_INSIDE = re.compile(rf'{_SECRET}(?:"\s*:\s*"|=)([^"&{{}}$\s]+)(?=["&]|$)', re.IGNORECASE)
_ASSIGNED = r"""["']?[ \t]*:[ \t]*("(?:[^"\n\\]|\\.)*|'[^'\n]*|[^\s{\[](?:(?!, )[^\n]){0,999})"""
_SECRET_ENTRY = re.compile(rf"{_SECRET}(?={_ASSIGNED})", re.IGNORECASE)
_SECRET_NEAR = re.compile(_SECRET, re.IGNORECASE)
_VALUE_ENTRY = re.compile(rf"\b(?:value|default)(?={_ASSIGNED})")
_READS = re.compile(r"\$(inputs|steps|outputs|workflows|components|request|response)\b")
_NEAR = 100  # characters between a parameter's name and its value


def in_requests(root: Node) -> list[tuple[str, Span]]:
    """What each literal secret that a step may send looks like, and its place. The document may have any shape."""
    return [(kind, node.find(text)) for key, node in _literals(root) for kind, text in _secrets(key, node)]


def in_text(source: Source) -> Iterator[Span]:
    """All that may be a secret, by the text alone: a file that cannot be parsed has nothing more to go by."""
    text = source.text
    yield from (Span(source, *match.span()) for match in _CARD.finditer(text) if _passes_luhn(match[0]))
    yield from (Span(source, *match.span()) for match in _TOKEN.finditer(text))
    values = [m for m in _VALUE_ENTRY.finditer(text) if _SECRET_NEAR.search(text, m.start() - _NEAR, m.end(1) + _NEAR)]
    for match in (*_SECRET_INSIDE.finditer(text), *_SECRET_ENTRY.finditer(text), *values):
        if not _READS.search(match[1]):
            yield Span(source, match.start(1) + (match[1][0] in "\"'"), match.end(1))


def _literals(root: Node) -> list[tuple[str, Node]]:
    """Each scalar that may be sent, with the name that it goes by."""
    steps = [step for workflow in root["workflows"] for step in workflow["steps"]]
    actions = [action for step in steps for action in (*step["onSuccess"], *step["onFailure"])]
    actions += [action for w in root["workflows"] for action in (*w["successActions"], *w["failureActions"])]
    actions += [
        action for kind in ("successActions", "failureActions") for _, action in root["components"][kind].items()
    ]
    named = [p for owner in (*root["workflows"], *steps, *actions) for p in owner["parameters"]]
    named += [parameter for _, parameter in root["components"]["parameters"].items()]
    named += [replacement for step in steps for replacement in step["requestBody"]["replacements"]]
    found = [pair for item in named for pair in item["value"].walk(item["name"].text or item["target"].text)]
    return found + [pair for step in steps for pair in step["requestBody"]["payload"].walk()]


def _secrets(key: str, node: Node) -> list[tuple[str, str]]:
    text = node.text if type(node.value) in (str, int) else ""
    if cards := [match[0] for match in _CARD.finditer(text) if _passes_luhn(match[0])]:
        return [("a card number", card) for card in cards]
    if text and not text.startswith("$") and not _READS.search(text) and _SECRET_NAME.fullmatch(key):
        return [("a credential", text)]
    return [("a credential", found) for found in dict.fromkeys([*_TOKEN.findall(text), *_SECRET_INSIDE.findall(text)])]


def _passes_luhn(text: str) -> bool:
    digits = [int(digit) for digit in reversed(text) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
