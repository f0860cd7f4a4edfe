"""`--stats`: where the time went."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import process_time

from planner.cli import console
from planner.rendering.terminal.layout import pad, width

Figures = Mapping[str, float]
"""An integer is a count, and any other number is seconds."""


class Stats:
    def __init__(self) -> None:
        self.command: dict[str, float] = {"start-up": process_time()}
        self.queries: dict[str, Figures] = {}

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        began = process_time()
        yield
        self.command[name] = process_time() - began

    def print(self) -> None:
        groups = {"command": self.command} | {f"query {name}": figures for name, figures in self.queries.items()}
        column = max(width(name) for figures in groups.values() for name in figures)
        for heading, figures in groups.items():
            console.print_err(heading, *[f"  {pad(name, column)} {_figure(value)}" for name, value in figures.items()])


def _figure(value: float) -> str:
    return f"{value:>9,}" if isinstance(value, int) else f"{value:>9.3f} s"
