"""What the report opens with: all that fails or is unknown, and a link to each property."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from planner.model.results import Planning, Report, Verdict
from planner.rendering.html.markup import Content, prose, tag
from planner.rendering.html.verdicts import Cite, badge, property_ids, query_id
from planner.rendering.terminal.layout import clip
from planner.rendering.terminal.verdicts import summary

_CHARACTERS = 300


class Checked(NamedTuple):
    """The verdicts on a query or a system, and the planner's answer if it was asked."""

    report: Report
    planning: Planning | None = None

    @property
    def planned(self) -> Report | None:
        return None if self.planning is None else self.planning.report

    @property
    def reports(self) -> list[Report]:
        return [self.report] if self.planned is None else [self.report, self.planned]

    def badge(self) -> Element:
        planned = self.planned
        if self.planning is None:
            return badge(self.report.verdict)
        if planned is not None and not planned.holds:
            return badge(planned.verdict, "the plan fails" if planned.verdict == "fails" else "the plan is not proved")
        if self.report.holds:
            return badge("holds", "holds whatever we do")
        if planned is not None:
            return badge("holds", "holds with a plan")
        return badge("fails", "no plan") if self.planning.status == "none" else badge("unknown")


def failures(checked: Sequence[Checked], cite: Cite) -> Iterator[Element]:
    """What no plan avoids comes first."""
    found = sorted([entry for each in checked for entry in _failures(each, cite)], key=lambda entry: entry[0])
    verdicts = {report.verdict for each in checked for report in each.reports}
    if "fails" in verdicts or not found:
        yield tag("h2", "What fails" if found else "Every property holds")
    else:
        yield tag("h2", "What is not proved")
    has_plan = any(each.planned is not None for each in checked)
    counts = summary([each.report for each in checked]) + (" over the protocol" if has_plan else "")
    yield tag("p.quiet", f"{counts}. What holds rests on the ", tag("a", "assumptions", href="#assumptions"), ".")
    yield tag("ul.failures", [item for _, item in found])


def _failures(checked: Checked, cite: Cite) -> Iterator[tuple[tuple[bool, bool], Element]]:
    report, planned, planning = checked.report, checked.planned, checked.planning
    where = tag("span.quiet", " in ", tag("code", report.name))
    for number, (name, verdict) in enumerate(zip(property_ids(report), report.properties, strict=True)):
        with_plan = None if planned is None else planned.properties[number]
        is_avoided = with_plan is not None and with_plan.verdict == "holds"
        remark = "It holds with the plan." if is_avoided else ""
        if with_plan is not None and not is_avoided and (verdict.verdict != "fails" or with_plan.verdict == "fails"):
            verdict, remark = with_plan, "This is the verdict with the plan."
        if verdict.verdict != "holds":
            causes = [tag("div", _cause(verdict, cite)), tag("div.quiet", remark) if remark else None]
            item = tag("li", badge(verdict.verdict), tag("div", _link(name, verdict), where, causes))
            yield (is_avoided, verdict.verdict != "fails"), item
    if report.holds and planning is not None and planning.plan is None:
        answer = badge("fails", "no plan") if planning.status == "none" else badge("unknown")
        link = tag("a", "the search for a plan", href=f"#{query_id(report)}")
        yield (False, True), tag("li", answer, tag("div", link, where, tag("div", prose(planning.reason or ""))))


def _cause(verdict: Verdict, cite: Cite) -> Content:
    run = verdict.run
    endless = "a run goes on for ever" if run and run.loop is not None else ""
    cause = verdict.reason or ("an observer can tell two runs apart" if verdict.contrast else endless)
    notes = run.notes if run and run.notes and not verdict.reason else [(cause, verdict.span)]
    lines = [tag("div", prose(clip(note, _CHARACTERS)), " ", cite(span)) for note, span in notes]
    if run and (mark := run.explanation.mark) and mark.span:
        lines.append(tag("div", "Look first at ", cite(mark.span), ": ", prose(clip(mark.reason, _CHARACTERS))))
    return lines


def _link(name: str, verdict: Verdict) -> Element:
    label = clip(verdict.label, _CHARACTERS)
    return tag("a", label if verdict.name else tag("code", label), href=f"#{name}")


def contents(checked: Sequence[Checked]) -> Element:
    return tag("div.contents", [_entry(each) for each in checked])


def _entry(checked: Checked) -> Element:
    report, items = checked.report, []
    for number, (name, verdict) in enumerate(zip(property_ids(report), report.properties, strict=True)):
        later = [each.properties[number].verdict for each in checked.reports[1:]]
        with_plan = [(" ", badge(answer, f"{answer} with the plan")) for answer in later if answer != verdict.verdict]
        items.append(tag("li", badge(verdict.verdict), tag("div", _link(name, verdict), with_plan)))
    return tag("div", tag("a.name", report.name, href=f"#{query_id(report)}"), " ", checked.badge(), tag("ul", items))
