"""Specs that guard a model's calls: their checks, and the laws and the program that stand behind `any_calls`.

Most specs are no policies, so the modules are imported only for one that is.
"""

from collections.abc import Iterator

from planner.language.static.occurrences import UseIndex
from planner.model.ast.lookups import SEES
from planner.model.ast.theory import Theory
from planner.model.diagnostics import Diagnostic


def _is_policy(theory: Theory) -> bool:
    return bool(theory.comes_from) or (SEES, 3) in theory.messages


def check(index: UseIndex) -> Iterator[Diagnostic]:
    if _is_policy(index.theory):
        from planner.language.policies import checks

        yield from checks.check(index)


def as_guarded(theory: Theory) -> Theory:
    if not _is_policy(theory):
        return theory
    from planner.language.policies.any_calls import with_any_calls

    return with_any_calls(theory)
