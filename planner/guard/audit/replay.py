"""Replays transcripts through a guard that only observes, so each call and result takes effect whatever its verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from planner.guard.api import Guard
from planner.guard.audit.transcripts import Call, Result, Transcript
from planner.guard.monitor import Decision, Unavailable, Verdict
from planner.guard.policy import title
from planner.model.ast.theory import NOW, Theory
from planner.model.diagnostics import DylogError, Span
from planner.runtime.transports.python_actions import Functions

IS_ERROR = "is_error"


class Audited(NamedTuple):
    transcript: Transcript
    decisions: dict[Call, Decision]

    @property
    def stopped(self) -> list[tuple[int, Call, Decision]]:
        """The calls that a guard would not have let through, each with its index."""
        return [(n, call, each) for n, (call, each) in enumerate(self.decisions.items()) if each.verdict != "allowed"]


class Tally(NamedTuple):
    """How often one rule was broken, or one other reason was given."""

    verdict: Verdict
    reason: str
    calls: int
    conversations: int
    span: Span | None


@dataclass
class Audit:
    theory: Theory
    conversations: list[Audited]

    @property
    def verdicts(self) -> Counter[Verdict]:
        return Counter([decision.verdict for each in self.conversations for decision in each.decisions.values()])

    def tallies(self) -> list[Tally]:
        """Denials come first, and of those the commonest."""
        found: dict[tuple[Verdict, str], list[int]] = {}
        for number, each in enumerate(self.conversations):
            for _, _, decision in each.stopped:
                for reason in reasons(decision):
                    found.setdefault((decision.verdict, reason), []).append(number)
        spans = {p.name or p.text: p.span for query in self.theory.queries.values() for p in query.properties}
        spans |= {title(rule): rule.span for rules in self.theory.tell.values() for rule in rules}
        tallies = [Tally(*key, len(where), len(set(where)), spans.get(key[1])) for key, where in found.items()]
        return sorted(tallies, key=lambda tally: (tally.verdict, -tally.calls))


def reasons(decision: Decision) -> tuple[str, ...]:
    return decision.rules or (decision.reason,)


def audit(
    theory: Theory,
    query: str | None,
    transcripts: Iterable[Transcript],
    functions: Functions,
    inputs: Mapping[str, object],
) -> Audit:
    """`functions` has the sensors, the clock, the tools that look-ups call, and the test for an error."""
    guard = Guard(theory, query, inputs=inputs, actions={NOW[0]: _no_clock, **functions}, observe=True)
    return Audit(theory, [_replay(guard, transcript, functions) for transcript in transcripts])


def _no_clock() -> None:
    raise Unavailable("no function `now` says when the call was made")


def _replay(guard: Guard, transcript: Transcript, functions: Functions) -> Audited:
    def look_up(tool: str, arguments: Any) -> object:
        if tool not in functions:
            raise Unavailable(f"no function stands in for {tool} to look that up")
        return functions[tool](**arguments)

    session, decisions = guard.session(call=look_up), {}
    for call in transcript.calls:
        decisions[call] = decision = session.check(call.tool, call.arguments)  # type: ignore[arg-type]
        if call.result is None:
            session.record(decision, lost=True)
        else:
            session.record(decision, call.result.value, error=_is_error(call, call.result, functions))
    return Audited(transcript, decisions)


def _is_error(call: Call, result: Result, functions: Functions) -> bool:
    if result.is_error or IS_ERROR not in functions:
        return result.is_error
    try:
        return bool(functions[IS_ERROR](call.tool, result.value))
    except Exception as error:
        raise DylogError(f"`{IS_ERROR}(tool, result)` raised {type(error).__name__} for {call.place}") from None
