"""Ranks providers' protocols by whether one query, the user's wish, is safe with each. For `dylog select`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from planner.analysis.explain.explain import Unrealizability, unrealizability
from planner.analysis.load import load_any
from planner.analysis.plan import find_plan
from planner.analysis.soundness.report import report
from planner.importers.arazzo import Options
from planner.language import read_file
from planner.language.files import SUFFIX
from planner.language.syntax.parser import parse_statements
from planner.model.ast.theory import Query, Theory
from planner.model.diagnostics import Diagnostic, DylogError, Source
from planner.model.logic.terms import quote
from planner.model.results import Planning, Report
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget

Rank = Literal["safe", "needs_plan", "unknown", "unsafe", "error"]


class ProviderRank(NamedTuple):
    """`protocol` has the verdicts over all runs, where a plan was found; `unrealizability` says why there is none."""

    planning: Planning
    protocol: Report | None = None
    unrealizability: Unrealizability | None = None

    @property
    def rank(self) -> Rank:
        """A protocol can keep every property by never ending, so even `safe` needs a plan to exist."""
        if self.planning:
            return "safe" if self.protocol else "needs_plan"
        return "unsafe" if self.planning.status == "none" else "unknown"


def rank_provider(theory: Theory, query: Query, timeout: float = 30) -> ProviderRank:
    budget = Budget(timeout)
    planning = find_plan(theory, query, timeout)
    protocol = report(Problem(theory, query), budget) if planning else None
    return ProviderRank(planning, protocol, unrealizability(theory, query, planning, budget))


def read_wish(path: str) -> Source:
    """A wish calls what only a provider defines, so by itself it can be checked for no more than its syntax."""
    wish, problems = read_file(path), list[Diagnostic]()
    kinds = {tree.data for tree in parse_statements(wish, problems)}
    if problems:
        raise DylogError(problems)
    if "query" not in kinds:
        raise DylogError(Diagnostic(f"`{path}` has no query", hint="the wish comes first, and the providers after it"))
    return wish


def with_provider(wish: Source, provider: str, options: Options | None = None) -> Theory:
    """The wish as though its last line were a `use` of the provider's file."""
    beside = Path(os.path.relpath(os.path.realpath(provider), os.path.dirname(wish.name) or os.curdir)).as_posix()
    joined = Source(wish.name, f"{wish.text}\nuse {quote(beside)}.\n")

    def read(name: str, user: Source | None, library: bool) -> Source:
        source = joined if user is None else read_file(name, user, library)
        return joined if source.name == wish.name else source

    try:
        return load_any(wish.name, options or Options(), read)
    except DylogError as error:
        raise DylogError([_in_the_file(problem, wish) for problem in error.diagnostics]) from None


def _in_the_file(problem: Diagnostic, wish: Source) -> Diagnostic:
    """An error must not point at the `use` line, which the user never wrote."""
    span = problem.span
    added = span is not None and span.source.name == wish.name and span.start >= len(wish.text)
    return Diagnostic(problem.message, hint=problem.hint) if added else problem


def provider_files(places: Sequence[str], wish: Source) -> list[str]:
    """Each file that is named, and the .dylog files that stand directly in each folder, but for the wish."""
    files = {os.path.realpath(path): path for place in places for path in _files(place)}
    files.pop(os.path.realpath(wish.name), None)
    if not files:
        hint = f"each provider is one {SUFFIX} file; folders inside are not searched"
        raise DylogError(Diagnostic(f"there is no provider in `{'`, `'.join(places)}`", hint=hint))
    return list(files.values())


def _files(place: str) -> Iterable[str]:
    if not os.path.exists(place):
        raise DylogError(f"there is no file or folder `{place}`")
    if not os.path.isdir(place):
        return [place]
    names = [name for name in sorted(os.listdir(place)) if name.lower().endswith(SUFFIX) and not name.startswith(".")]
    return [os.path.join(place, name) for name in names]
