"""Reports, plannings and diagnostics as JSON data. Scripts depend on these fields: add to them, but rename none."""

from dataclasses import asdict
from typing import Any

from planner.model.diagnostics import Diagnostic, Span
from planner.model.logic.terms import show
from planner.model.results import Explanation, Planning, Report, Run, SequenceChart, Verdict
from planner.rendering import run_rows

Record = dict[str, Any]


def report_record(report: Report) -> Record:
    return {
        "name": report.name,
        "properties": [_verdict(verdict) for verdict in report.properties],
        "plan_avoids": report.plan_avoids,
        "assumptions": [diagnostic_record(item) for item in report.assumptions],
    }


def planning_record(planning: Planning) -> Record:
    return without_none(
        name=planning.name,
        status=planning.status,
        nodes=planning.plan and len(planning.plan.graph.nodes),
        linear=planning.plan and planning.plan.graph.linear,
        expected_cost=planning.expected_cost,
        chances=[asdict(odds) for odds in planning.chances] or None,
        reason=planning.reason,
    )


def diagnostic_record(diagnostic: Diagnostic) -> Record:
    return without_none(text=diagnostic.message, place=full_place(diagnostic.span), hint=diagnostic.hint)


def _verdict(verdict: Verdict) -> Record:
    record = without_none(
        text=verdict.text,
        name=verdict.name,
        role=verdict.role,
        verdict=verdict.verdict,
        place=full_place(verdict.span),
        reason=verdict.reason,
    )
    if verdict.run:
        record |= _run(verdict.run, is_fault=not verdict)
    if verdict.invariant:
        record["invariant"] = [{"text": c.text, "places": list(map(full_place, c.places))} for c in verdict.invariant]
    if failed := verdict.induction:
        record["induction"] = {"place": full_place(failed.place), "state": [*failed.state], "steps": [*failed.steps]}
    if contrast := verdict.contrast:
        record |= {"differs_at": contrast.index, "other": _run(contrast.other) | {"differs_at": contrast.other_index}}
    return record


def _run(run: Run, is_fault: bool = True) -> Record:
    return without_none(
        trace=run.trace,
        places=[full_place(event.span) for event in run.events],
        inputs={name: show(value, reveal=True) for name, value in run.inputs.items()},
        supposing=list(run.supposing) or None,
        notes=[without_none(text=note, place=full_place(span)) for note, span in run.notes],
        loop=run.loop,
        ended=run.ended,
        **(_chart(run) if isinstance(run, SequenceChart) else {}),
        **(_explanation(run.explanation) if is_fault else {}),
    )


def _explanation(explanation: Explanation) -> Record:
    shown = {row.position for row in run_rows.rows(explanation)}
    details = [
        without_none(
            kind=x.kind,
            text=x.text,
            place=full_place(x.span),
            step=x.step,
            caller=x.caller,
            party=x.party,
            outcome=x.outcome,
            minor=n not in shown or None,
        )
        for n, x in enumerate(explanation.details)
    ]
    if not (mark := explanation.mark):
        return {"details": details}
    record = without_none(detail=mark.position, basis=mark.basis, reason=mark.reason, place=full_place(mark.span))
    return {"details": details, "mark": record}


def _chart(chart: SequenceChart) -> Record:
    steps = [
        without_none(party=e.party, deed=e.kind, event=e.event and e.event.text(reveal=True)) for e in chart.entries
    ]
    return {"parties": list(chart.parties), "steps": steps}


def full_place(span: Span | None) -> str | None:
    return str(span) if span else None


def without_none(**fields: object) -> Record:
    return {name: value for name, value in fields.items() if value is not None}
