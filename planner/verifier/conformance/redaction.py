"""Shows a term without the values that came from recorded traffic.

Nothing says which of those are secret: a token, a card and a PIN look like any other text or number, and the key of a
map may be one too. So only what the spec or a description spells out is shown, and the status of a reply.
"""

from __future__ import annotations

import re
from collections.abc import Container, Sequence

from planner.model.ast.theory import Theory
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import Fixed
from planner.model.logic.terms import Struct, Term
from planner.verifier.conformance.comparison import FURTHER

_MOST_ITEMS = 3
_WORD = re.compile(r"_|[a-z]{1,14}([-_A-Z][a-z]{1,14}){0,3}")
_MORE = Struct("…")


class Redaction:
    def __init__(self, theory: Theory, replies: Container[str]) -> None:
        self._replies, self._written = replies, "\n".join([source.text for source in theory.sources])
        self._words = set(re.findall(r"\w+", self._written)) | set(re.findall(r"-?\d+(?:\.\d+)?", self._written))

    def _knows(self, field: str) -> bool:
        return field in self._words or t.quote(field) in self._written

    def place(self, path: Sequence[str | int]) -> str:
        """A field that the spec does not know is named if it reads as a word, which a key that is data rarely does."""
        if str(path[0]).startswith("?"):
            return f"the query parameter `{self._step(str(path[0])[1:])[1:]}`"
        return f"`{''.join(map(self._step, path))[1:]}`"

    def _step(self, part: str | int) -> str:
        if isinstance(part, int):
            return f"[{part}]"
        return f".{t.show_field(part)}" if self._knows(part) or _WORD.fullmatch(part) else ".…"

    def show(self, step: Term) -> str:
        shown = self._masked(step)
        if isinstance(step, Struct) and isinstance(shown, Struct) and step.name in self._replies:
            shown = Struct(step.name, (*shown.args[:2], step.args[2], shown.args[3]))
        return t.show(shown).replace('"…": …', "…")

    def _masked(self, term: Term) -> Term:
        value = t.peel(term)
        if t.is_masked(term):
            return term
        if isinstance(value, str):
            return value if t.quote(value) in self._written else Struct("<text>")
        if isinstance(value, int | Fixed):
            is_time = isinstance(value, Fixed) and value.is_time
            return value if str(value) in self._words else Struct("<time>" if is_time else "<number>")
        if not isinstance(value, Struct) or value.name in (t.TYPED, t.INPUT):
            return term
        if t.is_record(value):
            fields = records.fields_of(value)
            known = {name: self._masked(part) for name, part in fields.items() if self._knows(name)}
            return records.record(known | ({FURTHER: _MORE} if len(known) < len(fields) else {}))
        if value.name == t.CONS:
            items, tail = t.split_list(value)
            return t.make_list(
                [*map(self._masked, items[:_MOST_ITEMS]), *[_MORE] * (len(items) > _MOST_ITEMS or tail is not t.NIL)]
            )
        return Struct(value.name, tuple(map(self._masked, value.args)))
