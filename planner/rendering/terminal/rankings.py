"""The ranking of providers that `dylog select` prints, as text and as JSON data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from planner.model.diagnostics import Diagnostic
from planner.rendering.json import Record, diagnostic_record, without_none
from planner.rendering.terminal.explanations import note_lines, refusal_record
from planner.rendering.terminal.layout import counted, indented, pad, width
from planner.rendering.terminal.verdicts import assumption_lines

if TYPE_CHECKING:
    from planner.analysis.explain.explain import Unrealizability
    from planner.analysis.rank_providers import ProviderRank, Rank

_LABELS: dict[Rank, str] = {
    "safe": "safe whatever we do",
    "needs_plan": "safe with a plan",
    "unknown": "unknown",
    "unsafe": "unsafe",
    "error": "in error",
}
_WARNINGS = 3
_ALIGNED = 32  # a longer name does not push the other providers' standings to the right


class Entry(NamedTuple):
    """One provider, in a form that is cheap to hand from one process to another."""

    file: str
    rank: Rank
    cost: float | None
    why: list[str]
    assumptions: list[str]
    details: Record

    @property
    def name(self) -> str:
        return Path(self.file).stem

    @property
    def is_usable(self) -> bool:
        return self.rank in ("safe", "needs_plan")


def entry_of(file: str, ranked: ProviderRank, warnings: Sequence[Diagnostic]) -> Entry:
    """A warning may say that a property holds for no good reason, so it stands beside a good standing."""
    planning, protocol, refusal = ranked
    verdicts = [verdict for verdict in (() if protocol is None else protocol.properties) if verdict.verdict != "holds"]
    why = [f"without one, {v.title} {'fails' if v.verdict == 'fails' else 'is unknown'}" for v in verdicts]
    if refusal:
        why += _why_no_plan(refusal)
    elif planning.reason:
        why.append(planning.reason)
    why += [f"warning: {warning.message}" for warning in warnings[:_WARNINGS] if planning]
    proofs = [planning.report] if planning.report is not None else []
    details = without_none(
        needs_plan_for=[verdict.text for verdict in verdicts] or None,
        reason=planning.reason,
        **(refusal_record(refusal) if refusal else {}),
        rests_on=[diagnostic_record(item) for proof in proofs for item in proof.assumptions] if proofs else None,
        warnings=list(map(diagnostic_record, warnings)) or None,
    )
    return Entry(file, ranked.rank, planning.expected_cost, why, assumption_lines(proofs)[1:], details)


def faulty_entry(file: str, errors: Sequence[Diagnostic]) -> Entry:
    return Entry(file, "error", None, [str(errors[0])], [], {"errors": list(map(diagnostic_record, errors))})


def _why_no_plan(refusal: Unrealizability) -> list[str]:
    texts = [prop.title for prop in refusal.conflict.properties]
    if len(refusal.conflict.query.properties) > 1:
        return [f"no plan has {' together with '.join(texts)}"]
    return [
        "no plan always gets to an end",
        *(note_lines(refusal.counterstrategy.tree.leaves[0]) if refusal.counterstrategy else []),
    ]


def ranked(entries: Sequence[Entry]) -> list[Entry]:
    """By standing, then by cost, then as they were given."""
    return sorted(entries, key=lambda entry: (list(_LABELS).index(entry.rank), entry.cost is None, entry.cost or 0))


def ranking_lines(entries: Sequence[Entry]) -> list[str]:
    names = Counter([entry.name for entry in entries])
    labels = [entry.name if names[entry.name] == 1 else entry.file for entry in entries]
    column, digits = min(_ALIGNED, max(map(width, labels))), len(str(len(entries)))
    lines = []
    for number, (entry, label) in enumerate(zip(entries, labels, strict=True), 1):
        cost = "" if entry.cost is None else f", at an expected cost of {entry.cost:.6g}"
        position = f"{number:>{digits}}." if entry.is_usable else " " * (digits + 1)
        lines += [f"{position} {pad(label, column)}  {_LABELS[entry.rank]}{cost}"]
        lines += indented(entry.why, digits + column + 6)
    if assumptions := entries[0].assumptions:
        lines += ["", f"The proof for {labels[0]} rests on this:", *assumptions]
    counts = Counter([entry.rank for entry in entries])
    tally = ", ".join([f"{counts[rank]:,} {label}" for rank, label in _LABELS.items() if counts[rank]])
    return [*lines, "", f"{counted(len(entries), 'provider')}: {tally}"]


def ranking_record(entries: Sequence[Entry]) -> Record:
    records = [without_none(name=e.name, file=e.file, status=e.rank, expected_cost=e.cost) | e.details for e in entries]
    return {"providers": records}
