"""The answer on a log: how far it conforms, where and why it departs, and which properties it breaks.

A log may leave values and steps open, so that several runs explain it. It breaks a property if each of those runs does,
and may break it if some do. In a log that may omit steps, other runs than the first are searched only for one that
keeps it.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator

from planner.model.ast.theory import DONE, And, Compare, Condition, Holds, Not, Or, Property, Theory
from planner.model.conformance import Breach, Conformance, Logged
from planner.model.diagnostics import DylogError, Span, Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, both, negate
from planner.model.logic.terms import Struct, Term, show
from planner.model.step.enabled import is_timer
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from planner.verifier.composition.product.dependencies import RestartSearch
from planner.verifier.composition.symbolic_product import Findings, SymbolicProduct
from planner.verifier.conformance.alignment import Alignment, AlignmentSearch, keeps
from planner.verifier.conformance.comparison import agreements
from planner.verifier.conformance.failed_tests import failed_tests
from planner.verifier.conformance.log import Log

_EXPLAINED = 8  # of the alignments that get equally far
_NOT_SHOWN = "that depends on values or steps which the log does not show"


def conformance(role: Problem, log: Log, budget: Budget) -> Conformance:
    findings = Findings()
    while True:
        try:
            return _answer(AlignmentSearch(SymbolicProduct([role], findings, budget), log))
        except RestartSearch:
            continue
        except Undecided as limit:
            return Conformance("unknown", reason=str(limit))


def _answer(search: AlignmentSearch) -> Conformance:
    log, best = search.log, search.run()
    _raise_error(search, best)
    first = best[0]
    search.confirm(first)
    claims = [prop for prop in search.product.roles[0].query.properties if prop.kind in ("always", "never", "goal")]
    breaches = tuple([breach for prop in claims if (breach := _breach(search, first, prop))])
    expected = () if first.has_ended else tuple(dict([x for each in best for x in _expected(search, each)]).items())
    if first.first_open < len(log.entries):
        entry = log.entries[search.first_mismatch(best)]
        failed = [note for each in best[:_EXPLAINED] for note in failed_tests(search.product, each, entry)]
        failed += [note for each in best[:_EXPLAINED] for note in _differences(search, each, entry)]
        return Conformance("departs", entry, expected, failed=tuple(dict.fromkeys(failed)), breaches=breaches)
    supposed = [step for step in first.unrecorded if log.omits or step.key not in log.unattributed]
    return Conformance(
        "conforms" if first.has_ended else "unfinished",
        expected=expected,
        unrecorded=tuple(dict.fromkeys([_shown(log, step) for step in supposed])),
        late=tuple([log.entries[n] for n in first.late]),
        breaches=breaches,
    )


def _differences(search: AlignmentSearch, alignment: Alignment, entry: Logged) -> Iterator[tuple[str, Span]]:
    """The first field in which a request differs from each that is on offer, since its values are not shown."""
    party, traffic = alignment.state.parties[0], search.log.traffic
    for act in party.at.acts if traffic and entry.supplied is not None else ():
        so_far = act.guard
        for path, agrees in agreements(party.machine.context, act.term, entry):
            if not _can(search.product, alignment, so_far := both(so_far, agrees)):
                if traffic and path and act.span and _can(search.product, alignment, act.guard):
                    yield f"{traffic.redaction.place(path)} is not what the protocol sends", act.span
                break


def _raise_error(search: AlignmentSearch, best: list[Alignment]) -> None:
    """An error in the spec is to blame, and not the log, if no run gets further along the log than that error."""
    if search.faulty and not (best and best[0].progress > search.faulty.progress):
        for state in search.confirm(search.faulty):
            state.raise_errors()
        raise Undecided("the solver found an error in the spec that the step function does not confirm")


def _breach(search: AlignmentSearch, found: Alignment, claim: Property) -> Breach | None:
    def other_run(breaks: bool) -> Alignment | None:
        """One that explains as much of the log."""
        product = SymbolicProduct(search.product.roles, search.product.findings, search.product.budget.share(0.3))
        best = AlignmentSearch(product, search.log, claim, breaks).run()
        return next((each for each in best if each.progress >= found.progress and each.has_broken == breaks), None)

    entry = None
    try:
        if not (possible := _first_breaking(search.product, found, claim, surely=False)):
            # Where steps may be missing, nearly any property could have been broken by them, and there may be no end.
            has_others = search.may_have_others and not search.log.omits
            return Breach(claim, None, _NOT_SHOWN) if has_others and other_run(breaks=True) else None
        sure = _first_breaking(search.product, found, claim, surely=True)
        if claim.kind != "goal" and (position := (sure or possible).last_entry) is not None:
            entry = search.log.entries[position]
        # An unrecorded step after the last entry could still reach a goal.
        is_settled = sure and claim.kind != "goal" and not search.may_have_others
        return Breach(claim, entry, None if is_settled or not other_run(breaks=False) else _NOT_SHOWN)
    except (Undecided, DylogError) as limit:
        return Breach(claim, entry, f"that could not be decided: {limit}")


def _first_breaking(product: SymbolicProduct, found: Alignment, claim: Property, surely: bool) -> Alignment | None:
    """The first point of the run that breaks the claim for some values or, if `surely`, for all."""

    def breaks(point: Alignment) -> bool:
        product.budget.check()
        is_kept = keeps(point.state, claim)
        return not _can(product, found, is_kept) if surely else _can(product, found, negate(is_kept))

    points = [found] * found.has_ended if claim.kind == "goal" else found.path()
    if _only_grows(product.roles[0].theory, claim.condition, claim.kind == "never"):
        # To read the whole history at each point would take quadratic time.
        points = points[bisect_left(points, True, key=breaks) :]
    return next(filter(breaks, points), None)


def _only_grows(theory: Theory, condition: Condition | None, is_positive: bool) -> bool:
    """Whether the condition (if not `is_positive`, its negation) stays true once it is, as `done(…)` does."""
    if isinstance(condition, Not):
        return _only_grows(theory, condition.condition, not is_positive)
    if isinstance(condition, And | Or):
        return all(_only_grows(theory, part, is_positive) for part in condition.conditions)
    if isinstance(condition, Holds):
        key = condition.term.key if isinstance(condition.term, Struct) else None
        return is_positive if key == DONE else key in theory.rules and key not in theory.private
    return isinstance(condition, Compare)


def _can(product: SymbolicProduct, alignment: Alignment, guard: Guard) -> bool:
    return guard is not False and product.can(*alignment.given, guard)


def _expected(search: AlignmentSearch, alignment: Alignment) -> Iterator[tuple[str, Span | None]]:
    at = alignment.state.parties[0].at
    steps = [(act.guard, act.term, act.span) for act in at.acts if not search.is_unrecorded(act.kind, act.term)]
    for offer in at.incoming:
        if not search.is_unrecorded("after" if is_timer(offer.term) else "receive", offer.term):
            steps.append((offer.guard, offer.term, offer.span))
    yield from [
        (_shown(search.log, term), span) for guard, term, span in steps if _can(search.product, alignment, guard)
    ]
    if _can(search.product, alignment, at.can_end):
        yield "the end", None


def _shown(log: Log, term: Term) -> str:
    return (log.traffic.redaction.show if log.traffic else show)(_blanked(term))


def _blanked(term: Term) -> Term:
    """With `_` for each value that the log has left open. An input keeps its origin, and so shows by its name."""
    if isinstance(term, t.Traced):
        return t.Traced(_blanked(term.value), term.own, term.via)
    if isinstance(term, Struct) and term.flags & t.SYMBOLIC:
        return Struct(term.name, tuple(map(_blanked, term.args)))
    return t.Var("_") if isinstance(term, t.Unknown) else term
