"""Verdicts as text, each with its counterexample as numbered steps, and the assumptions of the proofs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, zip_longest

from planner.model.diagnostics import Diagnostic
from planner.model.logic.terms import show
from planner.model.results import FailedInduction, Report, Run, SequenceChart, Verdict, WitnessPair
from planner.rendering import run_rows
from planner.rendering.run_rows import Row
from planner.rendering.terminal.layout import counted, indented, pad, place, width, wrap
from planner.rendering.terminal.sequence_chart import MARKER, aligned, chart_lines

VERBS = {"send": "send", "receive": "receive", "action": "do", "sense": "sense", "after": "timeout"}
_FIRST, _LAST = 12, 24  # the steps shown of a long conversation
_SIDE = 54
_ASSUMPTIONS, _PLACES = 20, 2


def report_lines(report: Report, with_invariants: bool = False) -> list[str]:
    lines = [f"{report.subject} {report.name}"]
    shown: list[Run] = []
    failures = [verdict for verdict in report.properties if verdict.verdict == "fails"]
    for verdict in _with_reasons_once(report.properties):
        lines += indented(verdict_lines(verdict, shown), 2)
        lines += indented(_invariant_lines(verdict) if with_invariants else [], 10)
        if report.plan_avoids and failures and verdict is failures[-1]:
            lines.append(f"  A plan avoids this: `dylog plan --query {report.name}` finds one.")
    return lines


def _with_reasons_once(verdicts: Sequence[Verdict]) -> Iterator[Verdict]:
    """Where unknown properties in a row have one reason, it stands under the last of them."""
    for reason, group in groupby(
        verdicts, lambda v: v.verdict == "unknown" and not (v.run or v.induction) and v.reason
    ):
        *others, last = group
        if reason and others:
            others = [replace(verdict, reason=None) for verdict in others]
            last = replace(last, reason=f"for these {len(others) + 1}: {reason}")
        yield from [*others, last]


def verdict_lines(verdict: Verdict, shown: list[Run]) -> list[str]:
    """`shown` holds the runs that stand above, and takes this one."""
    below = ([verdict.text] if verdict.name else []) + _evidence(verdict, shown)
    lines = [f"{'':6}{line}" if line.startswith(MARKER) else f"{'':8}{line}" for line in below]
    return [f"{verdict.verdict:<7} {verdict.label}", *[line.rstrip() for line in lines]]


def _evidence(verdict: Verdict, shown: list[Run]) -> list[str]:
    run, reason = verdict.run, [verdict.reason] if verdict.reason else []
    if verdict.verdict == "holds" or run is None:
        return reason + (_induction_lines(verdict.induction) if verdict.induction else [])
    if isinstance(run, SequenceChart) and (pair := verdict.contrast):
        other = ["and in the run to compare it with:", *_steps(pair.other, pair.other_index)]
        return [*_steps(run, pair.index), *other, *_notes(run), *reason]
    if verdict.contrast:
        return _side_by_side(run, verdict.contrast) + _notes(run) + reason
    repeated = bool(shown) and len(run.events) > 1 and _steps(shown[-1]) == _steps(run)
    shown.append(run)
    return (["in the same conversation:"] if repeated else _steps(run)) + _notes(run) + reason


def _invariant_lines(verdict: Verdict) -> list[str]:
    clauses = [f"{c.text}  (at {', '.join(map(place, c.places))})" if c.places else c.text for c in verdict.invariant]
    return ["by the invariant", *indented(clauses, 2)] if clauses else []


def _induction_lines(failed: FailedInduction) -> list[str]:
    lines = [f"induction fails from this state at {place(failed.place)}, which may or may not be reachable:"]
    lines += indented(list(failed.state) or ["nothing is believed"], 2)
    return lines + ([f"then {'; '.join(failed.steps)}"] if failed.steps else [])


def inputs_text(run: Run) -> str:
    """The inputs that the solver picked, and what it supposed of a hidden fluent."""
    values = [f"${name} = {show(value, reveal=True)}" for name, value in run.inputs.items()]
    return ", ".join([*(values if run.shown_inputs is None else run.shown_inputs), *run.supposing])


def inputs_lines(run: Run) -> list[str]:
    """The line that stands above a run, if it has any inputs."""
    text = inputs_text(run)
    return [f"with {text}"] if text else []


def ending(run: Run) -> str | None:
    if run.loop is not None:
        stem = [x for x in run.explanation.details if x.step is not None and x.step < run.loop]
        return f"and again from step {len(stem) + 1}, for ever"
    if run.ended:
        return "end"
    return None if run.events else "before any step"


def _steps(run: Run, differs_at: int | None = None) -> list[str]:
    if isinstance(run, SequenceChart):
        return [*inputs_lines(run), *chart_lines(run), *([] if differs_at is None else [telling(run, differs_at)])]
    rows = run_rows.rows(run.explanation)
    digits = _digits(rows)
    texts = [f"{_number(row, digits)} {_verb(run, row):<7} {'  ' * row.depth}{row.detail.text}" for row in rows]
    lines = aligned(list(zip(rows, texts, strict=True)), _FIRST, _LAST)
    if last := ending(run):
        lines.append(" " * (digits + 2 if rows else 0) + last)
    return [*inputs_lines(run), *lines]


def telling(chart: SequenceChart, differs_at: int) -> str:
    """What sets one of the two runs of a `hides` apart."""
    if differs_at < len(chart.events):
        texts = {detail.step: detail.text for detail in chart.explanation.details}
        return f"the observer sees `{texts.get(chart.step_of(differs_at), chart.trace[differs_at])}`"
    return "the observer sees nothing more" + ", and the run ends" * chart.ended


def _digits(rows: list[Row]) -> int:
    return len(str(max([row.number or 0 for row in rows], default=0)))


def _number(row: Row, digits: int) -> str:
    return f"{row.number:>{digits}}." if row.number else " " * (digits + 1)


def _verb(run: Run, row: Row) -> str:
    return row.detail.kind if row.detail.step is None else VERBS[run.events[row.detail.step].kind]


def _notes(run: Run) -> list[str]:
    notes = [(f"=> {note}", span) for note, span in run.notes]
    if mark := run.explanation.mark:
        notes.append((MARKER + mark.reason, mark.span))
    more = [f"({text}, which --json lists)" for text in [run_rows.left_out(run.explanation)] if text]
    return [f"{note}  ({place(span)})" if span else note for note, span in notes] + more


def _side_by_side(run: Run, contrast: WitnessPair) -> list[str]:
    """Each step stands level with the other run's, below its own tests and calls."""
    sides = [_cells(run, contrast.index), _cells(contrast.other, contrast.other_index)]
    column = max([width(line) for cell in sides[0] for line in cell], default=0)
    rows = [row for left, right in zip_longest(*sides, fillvalue=()) for row in zip_longest(left, right, fillvalue="")]
    lines = [f"{pad(left, column)}  | {right}".rstrip() for left, right in rows]
    return [
        *[f"{MARKER} {x[1:]}" if x.startswith(MARKER) else x for x in lines],
        "(* marks where the observer can tell the two apart)",
    ]


def _cells(run: Run, differs_at: int) -> list[list[str]]:
    """A heading, then for each step what leads to it and the step itself, as the lines that they wrap to."""
    rows = run_rows.rows(run.explanation)
    digits = _digits(rows)

    def wrapped(sign: str, number: str, text: str) -> list[str]:
        first, *rest = wrap(text, _SIDE - digits - 2)
        return [f"{sign} {number} {first}", *indented(rest, digits + 6)]

    cells = [[line for heading in inputs_lines(run) for line in indented(wrap(heading, _SIDE), 2)], []]
    for row in rows:
        text, number = f"{_verb(run, row)} {row.detail.text}", _number(row, digits)
        if row.number:
            cells += [wrapped("*" if row.detail.step == differs_at else " ", number, text), []]
        else:
            cells[-1] += wrapped(
                ">" if row.is_marked else " ",
                number,
                text + (f" ({place(row.detail.span)})" if row.detail.span else ""),
            )
    over = run.ended or run.loop is not None
    if over or differs_at == len(run.events):
        sign = "*" if differs_at == len(run.events) else " "
        cells.append(wrapped(sign, " " * (digits + 1), (over and ending(run)) or "nothing more"))
    return cells


def relied_on(reports: Sequence[Report]) -> list[Diagnostic]:
    """The assumptions of the reports in which something holds."""
    proved = [report for report in reports if any(verdict.verdict == "holds" for verdict in report.properties)]
    return list(dict.fromkeys([item for report in proved for item in report.assumptions]))


def assumption_lines(reports: Sequence[Report]) -> list[str]:
    """What the proofs rest on. Queries of one spec share most of it, so each item stands once."""
    places: dict[str, dict[str, None]] = {}
    for item in relied_on(reports):
        places.setdefault(item.message, {})[place(item.span)] = None
    items = [_assumption(message, [where for where in found if where]) for message, found in places.items()]
    if len(items) > _ASSUMPTIONS + 1:
        items[_ASSUMPTIONS:] = [f"{len(items) - _ASSUMPTIONS:,} more, which --json lists"]
    return ["What holds rests on this:", *[f"  - {item}" for item in items]] if items else []


def _assumption(message: str, places: list[str]) -> str:
    more = [f"{len(places) - _PLACES:,} more"] if len(places) > _PLACES else []
    return f"{message}  ({', '.join([*places[:_PLACES], *more])})" if places else message


def summary(reports: Sequence[Report]) -> str:
    answers: list[str] = [verdict.verdict for report in reports for verdict in report.properties]
    words = {"holds": ("holds", "hold"), "fails": ("fails", "fail"), "unknown": ("is unknown", "are unknown")}
    parts = [f"{n:,} {forms[n > 1]}" for answer, forms in words.items() if (n := answers.count(answer))]
    return f"{counted(len(answers), 'property', 'properties')}: {', '.join(parts)}"
