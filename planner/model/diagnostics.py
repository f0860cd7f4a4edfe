"""Places in a spec's text, and the errors that point at them."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

IMPORTED = " (imported)"
"""Ends the name of a source that an importer made from a file, since its lines are not those of that file."""


class Gloss(NamedTuple):
    """How to show a line of generated text to the user, who wrote something else."""

    text: str = ""  # a test's condition as written, a step's id, or where a jump leads and why
    places: Mapping[int | str, "Span"] = {}  # of a message's arguments by position, or a response's fields by name
    is_bookkeeping: bool = False  # a step that stands for nothing in the user's file


@dataclass(frozen=True, eq=False)
class Source:
    """One file. `name` is what messages call it; `text` has \\n line ends and no byte-order mark.

    A text that was `made_from` other files has `marks`: the place that each line stands for. Some lines have `glosses`.
    Of a system, `role` is the one that is to be read.
    """

    name: str
    text: str
    is_library: bool = False
    marks: Mapping[int, "Span"] = field(default_factory=dict)
    made_from: tuple[str, ...] = ()
    descriptions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the files of each service
    role: str | None = None
    glosses: Mapping[int, Gloss] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.name if self.role is None else f"{self.name}:{self.role}"

    @property
    def files(self) -> tuple[str, ...]:
        return self.name, *self.made_from

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.lines[:-1])]


@dataclass(frozen=True, slots=True)
class Span:
    """The characters `start` up to `end` of a source. Lines and columns count from 1."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return bisect_right(self.source.line_starts, self.start)

    @property
    def column(self) -> int:
        return self.start - self.source.line_starts[self.line - 1] + 1

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def origin(self) -> "Span":
        """The place to show to a user."""
        return self.source.marks.get(self.line, self) if self.source.marks else self

    @property
    def gloss(self) -> Gloss:
        return self.source.glosses.get(self.line, Gloss())

    @property
    def place(self) -> str:
        """`file:line`. A line of imported text that stands for no line of the user's is placed by the file alone."""
        name = self.origin.source.name
        return name.removesuffix(IMPORTED) if name.endswith(IMPORTED) else f"{name}:{self.origin.line}"

    def __str__(self) -> str:
        return self.place if self.origin.source.name.endswith(IMPORTED) else f"{self.place}:{self.origin.column}"


@dataclass(frozen=True)
class Diagnostic:
    """An error or a warning. `also` holds other places that take part, each with a few words.

    `kind` tells assumptions apart for code, which must not read the message.
    """

    message: str
    span: Span | None = None
    hint: str | None = None
    severity: Literal["error", "warning"] = "error"
    also: tuple[tuple[str, Span], ...] = ()
    kind: Literal["fresh", "sensed fresh", "local"] | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        place = f"{self.span}: " if self.span else ""
        return f"{place}{self.severity}: {self.message}" + (f" ({self.hint})" if self.hint else "")


class DylogError(Exception):
    """Bad input: a spec, a plan, a value or a call that cannot be used as it is."""

    def __init__(self, problems: str | Diagnostic | Iterable[Diagnostic]) -> None:
        if isinstance(problems, str):
            problems = Diagnostic(problems)
        self.diagnostics = (problems,) if isinstance(problems, Diagnostic) else tuple(problems)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class Undecided(Exception):
    """A limit was hit. The text says which, and what to try; the answer is then `unknown`."""
