"""Selects the one verdict whose run is to be drawn or saved, and writes a run as a file of replies."""

from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import show
from planner.model.results import Report, SequenceChart, Verdict
from planner.rendering.terminal.layout import escape_controls
from planner.rendering.terminal.verdicts import inputs_lines


class NothingToShow(DylogError):
    """There is no plan, or no run, of the kind that was asked for. `answer` is why: "none" or "unknown"."""

    def __init__(self, problem: Diagnostic, answer: str = "none") -> None:
        super().__init__(problem)
        self.answer = answer


def select_counterexample(report: Report, words: str | None = None) -> Verdict:
    """The first with a run that fails, or else is unknown. With `words`, the first with a run and them in its label."""
    named = [each for each in report.properties if words is None or words in each.text or words in each.label]
    if not named:
        texts = "; ".join(verdict.title for verdict in report.properties)
        raise DylogError(Diagnostic(f"no property of {report.name} has `{words}` in it", hint=f"it has {texts}"))
    for verdict in sorted(named, key=lambda verdict: verdict.verdict != "fails"):
        if verdict.run and (words is not None or verdict.verdict != "holds"):
            return verdict
    unproved = [verdict for verdict in named if verdict.verdict != "holds"]
    hint = f"{unproved[0].title}: {unproved[0].reason}" if unproved else "it holds"
    answer = "unknown" if any(verdict.verdict == "unknown" for verdict in named) else "none"
    raise NothingToShow(
        Diagnostic(f"the {report.subject} {report.name} has no counterexample to show", hint=hint), answer
    )


def replies_file(verdict: Verdict) -> bytes:
    """What the other side did in a run, as `dylog run --replies` reads it."""
    run = verdict.run
    assert run
    comments = [f"{verdict.verdict}: {verdict.text}", *inputs_lines(run)]
    own = run.events
    if isinstance(run, SequenceChart):
        own = tuple([e.event for e in run.entries if e.event and e.party == run.parties[0]])
    replies = [
        show(event.term if event.outcome is None else event.outcome, reveal=True)
        for event in own
        if event.kind in ("receive", "after", "sense")
    ]
    return "".join([f"{line}\n" for line in [*(f"% {escape_controls(text)}" for text in comments), *replies]]).encode()
