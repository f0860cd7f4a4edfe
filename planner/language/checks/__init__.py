"""Runs the static checks on a theory, in rounds: well-formedness, then errors that need it, then lints."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from planner.language import clock, limits, policies
from planner.language.checks import (
    agent_rules,
    beliefs,
    fields,
    names,
    secret_sources,
    steps,
    types,
    typos,
    unbound_variables,
    undeclared_messages,
    vacuity,
    weak_properties,
)
from planner.language.static.occurrences import UseIndex
from planner.model.ast.theory import Theory
from planner.model.diagnostics import Diagnostic

_Check = Callable[[UseIndex], Iterator[Diagnostic]]
_WELL_FORMEDNESS: tuple[_Check, ...] = (
    steps.check,
    agent_rules.check,
    beliefs.check,
    types.check,
    clock.check,
    unbound_variables.check,
    names.check,
    fields.check,
    policies.check,
)
_LINTS: tuple[_Check, ...] = (
    typos.check,
    weak_properties.check,
    secret_sources.check,
    vacuity.warnings,
    fields.warnings,
    agent_rules.warnings,
)


def check(theory: Theory) -> list[Diagnostic]:
    """Errors and warnings. Each round counts on the one before having found no error."""
    index = UseIndex(theory)
    found: list[Diagnostic] = []
    for checks in (_WELL_FORMEDNESS, (undeclared_messages.check, vacuity.errors), _LINTS):
        found += [problem for run in checks for problem in _capped(run(index))]
        if any(problem.severity == "error" for problem in found):
            break
    once: dict[object, Diagnostic] = {}  # two checks may reach one finding by different ways
    for problem in found:
        once.setdefault((problem.message, problem.span, problem.severity), problem)
    return list(once.values())


def _capped(problems: Iterable[Diagnostic]) -> Iterator[Diagnostic]:
    """A suggestion costs a search, so a check is stopped once it has said enough. No check mixes its warnings
    in before its errors, so that this can never hide an error."""
    return islice(problems, max(limits.ERRORS + 1, limits.WARNINGS))
