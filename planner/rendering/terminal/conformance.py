"""The answer of `dylog conforms`, as text and as JSON."""

from __future__ import annotations

from collections.abc import Sequence

from planner.model.conformance import Breach, Conformance
from planner.rendering.json import Record, full_place, without_none
from planner.rendering.terminal.layout import counted, place
from planner.verifier.conformance.log import Log, Remark

_MOST_SHOWN = 12
_REMARKS: dict[Remark, str] = {
    "redirected": "read as the answer to a call that was redirected",
    "repeated": "read as a safe repeat of a call that got no response",
    "unanswered": "got no response",
    "incomplete": "a body was not recorded, and may have been anything",
    "undescribed": "passed over, as requests to a service that its description does not have",
    "passed_over": "passed over, as no calls of a service",
}


def lines(found: Conformance, log: Log, query: str, agent: str) -> list[str]:
    if found.status == "unknown":
        return [f"unknown: {found.reason}"]
    breaches = [line for breach in found.breaches for line in _breach(breach, log)]
    return [*_outcome(found, log, f"{query} of {agent}"), *breaches, *_passed_over(log, agent)]


def _outcome(found: Conformance, log: Log, protocol: str) -> list[str]:
    events = counted(len(log.entries), "event")
    supposed = [f"  if {step} happened unrecorded" for step in found.unrecorded]
    supposed += [f"  if {log.unit} {entry.number} came late and was set aside" for entry in found.late]
    if found.status == "conforms":
        return [f"conforms: a whole run of {protocol}, with {events}", *supposed]
    head = [f"unfinished: the start of a run of {protocol}, with {events}", *supposed]
    if found.entry:
        head = [f"departs from {protocol} at {log.unit} {found.entry.number}:", f"  {found.entry.text}"]
    if found.failed:
        head += ["That step is not allowed there:", *[f"  {text}  {place(span)}" for text, span in found.failed]]
    options = [f"  {text}  {place(span)}".rstrip() for text, span in found.expected]
    if len(options) > _MOST_SHOWN + 1:
        options[_MOST_SHOWN:] = [f"  {len(options) - _MOST_SHOWN:,} more, which --json lists"]
    return [*head, "There the protocol offers:" if options else "There the protocol is at a dead end.", *options]


def _breach(breach: Breach, log: Log) -> list[str]:
    where = f" at {log.unit} {breach.entry.number}" if breach.entry else ""
    head = f"{breach.claim.title}{where}  {place(breach.claim.span)}"
    return [f"may break {head}", f"  {breach.doubt}"] if breach.doubt else [f"breaks {head}"]


def _passed_over(log: Log, agent: str) -> list[str]:
    if traffic := log.traffic:
        remarks = [(text, traffic.remarks[remark]) for remark, text in _REMARKS.items() if remark in traffic.remarks]
        servers = [f"{name} is at {url}" for name, url in traffic.servers.items()]
        return [*servers, *[f"{text}: {_numbers(log, numbers)}" for text, numbers in remarks]]
    others, misspelt = [[entry.number for entry in entries] for entries in (log.passed_over, log.misspelt)]
    found = [f"passed over, as messages between other agents: {_numbers(log, others)}"] * bool(others)
    return found + [f"  is {agent} misspelt in {_numbers(log, misspelt)}?"] * bool(misspelt)


def _numbers(log: Log, entries: Sequence[int]) -> str:
    numbers = ", ".join(map(str, entries[:_MOST_SHOWN]))
    more = f" and {len(entries) - _MOST_SHOWN:,} more" if len(entries) > _MOST_SHOWN else ""
    units = "entries" if log.traffic else f"{log.unit}s"
    return f"{units if len(entries) > 1 else log.unit} {numbers}{more}"


def record(found: Conformance, log: Log) -> Record:
    return without_none(
        status=found.status,
        events=len(log.entries),
        at=found.entry and found.entry.number,
        event=found.entry and found.entry.text,
        expected=[without_none(text=text, place=full_place(span)) for text, span in found.expected],
        failed=[without_none(text=text, place=full_place(span)) for text, span in found.failed] or None,
        reason=found.reason,
        unrecorded=list(found.unrecorded) or None,
        late=[entry.number for entry in found.late] or None,
        broken=[_breach_record(breach) for breach in found.breaches if not breach.doubt] or None,
        may_be_broken=[_breach_record(breach) for breach in found.breaches if breach.doubt] or None,
        passed_over=[entry.number for entry in log.passed_over] or None,
        misspelt=[entry.number for entry in log.misspelt] or None,
    ) | ({"servers": log.traffic.servers, **{str(k): v for k, v in log.traffic.remarks.items()}} if log.traffic else {})


def _breach_record(breach: Breach) -> Record:
    claim, entry = breach.claim, breach.entry
    return without_none(
        text=claim.text, name=claim.name, place=full_place(claim.span), at=entry and entry.number, reason=breach.doubt
    )
