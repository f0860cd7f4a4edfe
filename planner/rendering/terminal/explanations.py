"""Why a query has no plan, as text and as JSON data."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from planner.model.logic.terms import show
from planner.model.results import Run
from planner.rendering.json import Record, full_place, report_record, without_none
from planner.rendering.terminal.layout import counted, indented, place
from planner.rendering.terminal.plan_tree import planning_lines
from planner.rendering.terminal.verdicts import VERBS, inputs_text, report_lines

if TYPE_CHECKING:
    from planner.analysis.explain.abduction import Abduction, Assumptions
    from planner.analysis.explain.counterstrategy_tree import Branch, CounterStrategyTree, LosingMove
    from planner.analysis.explain.explain import Explanation, Unrealizability
    from planner.analysis.explain.unrealizable_core import Conflict

_FIRST, _LAST = 6, 12  # the steps shown of a long stretch with no fork
_MOST_SETS = 50
_MARGINS = {False: ("├─ ", "│  ", "└─ ", "   "), True: ("|- ", "|  ", "`- ", "   ")}


def explanation_lines(explanation: Explanation, plain: bool = False) -> list[str]:
    """`plain` keeps the tree's own lines to ASCII."""
    planning, refusal = explanation.planning, explanation.unrealizability
    if planning:
        return [f"query {planning.name}: a plan exists with nothing assumed; `dylog plan` prints it"]
    lines = planning_lines(planning)[: 1 if refusal else None]
    parts = [_conflict(refusal.conflict), _counterstrategy_lines(refusal, plain)] if refusal else []
    parts += [_abduction(explanation.abduction)] if explanation.has_assumables else []
    return lines + [line for part in parts for line in ("", *indented(part, 2))]


def _conflict(conflict: Conflict) -> list[str]:
    count = len(conflict.properties)
    if len(conflict.query.properties) == 1:
        lines = ["No plan always gets to an end, even with every property dropped."]
    else:
        heading = "No plan has this property:" if count == 1 else f"No plan has these {count} properties together:"
        lines = [heading, *[f"  {prop.name or prop.text}  ({place(prop.span)})" for prop in conflict.properties]]
    return lines + ([f"A smaller set is not ruled out: {conflict.doubt}"] if conflict.doubt else [])


def _counterstrategy_lines(refusal: Unrealizability, plain: bool) -> list[str]:
    if refusal.counterstrategy is None:
        lines = [f"The reason: {refusal.conflict.reason}.", f"There is no tree of winning replies: {refusal.instead}."]
        if refusal.leak is not None:
            lines += [
                "A plan that is not asked to hide it gives it away like this:",
                *report_lines(refusal.leak)[1:],
            ]
        return lines
    values, tree, shown = refusal.counterstrategy
    inputs = inputs_text(Run((), dict(values), shown_inputs=shown))
    heading = "The other side wins like this" if tree.steps or tree.forks else "It is lost before any step"
    heading += f", with {inputs}" if inputs else ""
    heading += ". Each fork is a choice of ours:" if tree.forks else ":"
    return [heading, *indented(list(_branch(tree, _MARGINS[plain])), 2)]


def _branch(branch: Branch, margins: tuple[str, str, str, str]) -> Iterator[str]:
    steps = [_step(step) for step in branch.steps if step.text != "" or step.others]
    if len(steps) > _FIRST + _LAST + 1:
        steps[_FIRST:-_LAST] = [f"... {len(steps) - _FIRST - _LAST:,} steps, which --json lists"]
    yield from steps
    for fork in branch.forks:
        opening, following = margins[2:] if fork is branch.forks[-1] else margins[:2]
        for number, line in enumerate(_branch(fork, margins)):
            yield (following if number else opening) + line
    if branch.breaks:
        yield f"=> breaks `{branch.breaks}`"
        yield from indented(note_lines(branch), 3)


def note_lines(branch: Branch) -> list[str]:
    return [f"{note}  ({place(span)})" if span else note for note, span in branch.notes]


def _step(step: LosingMove) -> str:
    event = step.event
    text = f"{VERBS[event.kind]} {step.text or event.text(reveal=True)}" if event else "end"
    others = f"  [or {counted(step.others, 'other choice')}, also lost]" if step.others else ""
    return text + (f"  ({place(event.span)})" if event and event.span else "") + others


def _abduction(found: Abduction) -> list[str]:
    if found.is_complete and not found.sets:
        return ["No consistent set of the `assumable` beliefs gives a plan."]
    sets = [_listed(some) + ("" if found.is_minimal(some) else "  (perhaps not minimal)") for some in found.sets]
    if len(sets) > _MOST_SETS + 1:
        sets[_MOST_SETS:] = [f"... {len(sets) - _MOST_SETS:,} more, which --json lists"]
    lines = ["Each of these lines, added to `given`, gives a plan:", *indented(sets, 2)] if sets else []
    if found.is_complete:
        return [*lines, "No other minimal set of the `assumable` beliefs does."]
    doubts = [f"assuming {_listed(some)}: {reason}" for some, reason in found.undecided.items()]
    heading = "There may be other sets:" if sets else "No set of assumptions was found, but one may exist:"
    return [*lines, heading, *indented(doubts + ([found.stopped] if found.stopped else []), 2)]


def _texts(some: Assumptions) -> list[str]:
    return [show(belief.term) for belief in some]


def _listed(some: Assumptions) -> str:
    return ", ".join(_texts(some)) or "nothing"


def explanation_record(explanation: Explanation) -> Record:
    planning, refusal, found = explanation.planning, explanation.unrealizability, explanation.abduction
    return without_none(
        name=planning.name,
        status=planning.status,
        reason=planning.reason,
        **(refusal_record(refusal) if refusal else {}),
        assumptions=list(map(_texts, found.sets)),
        assumptions_complete=found.is_complete,
        undecided=[{"assumptions": _texts(some), "reason": why} for some, why in found.undecided.items()] or None,
        stopped=found.stopped,
    )


def refusal_record(refusal: Unrealizability) -> Record:
    conflict = refusal.conflict
    return without_none(
        conflict=[prop.text for prop in conflict.properties],
        conflict_smallest=conflict.doubt is None,
        replies=refusal.counterstrategy and _counterstrategy_record(refusal.counterstrategy),
        no_replies=refusal.instead,
        telling=None if refusal.leak is None else report_record(refusal.leak)["properties"][0],
    )


def _counterstrategy_record(counterstrategy: CounterStrategyTree) -> Record:
    inputs = {name: show(value, reveal=True) for name, value in counterstrategy.inputs.items()}
    return {"inputs": inputs} | _branch_record(counterstrategy.tree)


def _branch_record(branch: Branch) -> Record:
    events = [step.event for step in branch.steps if step.event]
    return without_none(
        trace=[event.text(reveal=True) for event in events],
        places=[full_place(event.span) for event in events],
        ended=len(events) < len(branch.steps),
        left_out=sum([step.others for step in branch.steps]) or None,
        choices=list(map(_branch_record, branch.forks)) or None,
        breaks=branch.breaks,
        notes=[without_none(text=note, place=full_place(span)) for note, span in branch.notes] or None,
    )
