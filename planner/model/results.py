"""What the verifier and the planner answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Literal, NamedTuple

from planner.model.ast.theory import title
from planner.model.diagnostics import Diagnostic, Span
from planner.model.logic.terms import Term
from planner.model.plans.graph import Plan
from planner.model.step.events import Event, Kind

Answer = Literal["holds", "fails", "unknown"]


class Engine(StrEnum):
    """A test may force one. A user never has to choose."""

    SYMBOLIC = "symbolic"
    EXPLICIT = "explicit"


DetailKind = Literal["step", "call", "goto", "test", "plan", "rule", "law", "channel"]


class Detail(NamedTuple):
    """A step of a run, or something that happens between two steps and is no event."""

    kind: DetailKind
    text: str
    span: Span | None
    step: int | None = None  # of a step: its position among the run's events or, in a chart, among the entries
    caller: int | None = None  # the position of the innermost call that is under way
    party: str | None = None  # in a chart
    outcome: bool | None = None  # of a test


class Mark(NamedTuple):
    """The detail to look at first. `span` is its place, or that of a call which led to it.

    Its `basis` is a bounded search, a fact that can be read off the run, or a guess. `reason` says as much.
    """

    position: int
    basis: Literal["search", "run", "guess"]
    reason: str
    span: Span | None


class Explanation(NamedTuple):
    """A run as people are shown it. The steps that only a proof takes are left out."""

    details: tuple[Detail, ...]
    mark: Mark | None = None

    def callers(self, position: int) -> list[int]:
        """Innermost first."""
        found = [position]
        while (caller := self.details[found[-1]].caller) is not None:
            found.append(caller)
        return found[1:]


@dataclass(frozen=True)
class Run:
    """A conversation that has been replayed through the model. Its values are the solver's own.

    `notes` say what is wrong at its end. If `loop` is set, the events from that index on repeat for ever.
    """

    events: tuple[Event, ...]
    inputs: dict[str, Term] = field(default_factory=dict)
    notes: tuple[tuple[str, Span | None], ...] = ()
    loop: int | None = None
    ended: bool = False
    supposing: tuple[str, ...] = ()  # for `hides`: what the first state believes of the hidden fluent
    forced: bool = False  # the agent had no choice along the way, so every plan has this run
    kind: Literal["plain", "blocking"] = "plain"  # after a blocking run, no replies lead to an end
    shown_inputs: tuple[str, ...] | None = None  # of a workflow: those that mean something to its author, in its words
    explain: Callable[[], Explanation | None] | None = field(default=None, compare=False, repr=False)

    @cached_property
    def explanation(self) -> Explanation:
        """Worked out when the run is first shown, so it takes no time from a proof and cannot change a verdict."""
        return (self.explain and self.explain()) or Explanation(tuple(self._steps()))

    def _steps(self) -> list[Detail]:
        return [Detail("step", event.text(reveal=True), event.span, n) for n, event in enumerate(self.events)]

    def step_of(self, index: int) -> int:
        """The `Detail.step` of an event. Past the last event it is past the last step."""
        return index

    def __getstate__(self) -> dict[str, object]:
        """`explain` holds a machine, which cannot pass to another process."""
        return self.__dict__ | ({"explanation": self.explanation, "explain": None} if self.explain else {})

    @property
    def trace(self) -> list[str]:
        return [event.text(reveal=True) for event in self.events]


@dataclass(frozen=True)
class WitnessPair:
    """For `hides`: a run under another value, and in each run the first event that the observer can tell by.

    An index equal to the length of the run stands for its end.
    """

    other: Run
    index: int
    other_index: int


class Clause(NamedTuple):
    """A part of an invariant, as a condition of the language. It holds at these loop heads or, with none, at all."""

    text: str
    places: tuple[Span, ...] = ()


class FailedInduction(NamedTuple):
    """A state at a loop head that no invariant rules out, and the steps from there that break a property."""

    place: Span
    state: tuple[str, ...]
    steps: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Finding:
    """What a search found about one property. `analysis.soundness.report` alone turns findings into verdicts.

    `run` refutes the property or, for `sometimes`, shows it. `doubt` says why the search could neither find such a
    run nor rule one out.
    """

    run: Run | None
    doubt: str | None = None
    contrast: WitnessPair | None = None
    sends: tuple[Event, ...] = ()  # of `finishes`: the messages that the search has met
    trusted: tuple[Diagnostic, ...] = ()  # what the search has assumed, beyond what the spec's text says
    is_vacuous: bool = False  # of a `goal`: no run breaks it, because no run ends
    invariant: tuple[Clause, ...] = ()  # what rules out a run, where the proof is by a quantified invariant
    induction: FailedInduction | None = None  # beside a `doubt`

    @property
    def is_ruled_out(self) -> bool:
        return self.run is None and self.doubt is None


RULED_OUT = Finding(None)
VACUOUS = Finding(None, is_vacuous=True)


def undecided(reason: object) -> Finding:
    return Finding(None, str(reason))


@dataclass(frozen=True)
class Verdict:
    """One property. `run` refutes it or, for `sometimes`, shows it. `reason` explains an answer that has no run.

    Beside `holds`, `reason` is a warning that the property says less than it seems to.
    """

    text: str
    verdict: Answer
    span: Span | None = None
    run: Run | None = None
    reason: str | None = None
    contrast: WitnessPair | None = None
    invariant: tuple[Clause, ...] = ()
    induction: FailedInduction | None = None
    name: str | None = None  # what the spec calls it, after `as`
    role: str | None = None  # in a system, the role whose own property it is

    @property
    def title(self) -> str:
        return title(self.text, self.name)

    @property
    def label(self) -> str:
        """What heads it in a list of verdicts."""
        return (f"{self.role}: " if self.role else "") + (self.name or self.text)

    def __bool__(self) -> bool:
        return self.verdict == "holds"


@dataclass(frozen=True)
class Report:
    """The verdicts of one query, over its protocol or over a plan.

    `plan_avoids` is set where something fails over the protocol and a valid plan exists all the same.
    """

    name: str
    properties: tuple[Verdict, ...]
    assumptions: tuple[Diagnostic, ...] = ()
    plan_avoids: bool = False
    stats: Mapping[str, float] = field(default_factory=dict, compare=False)  # seconds as floats, counts as integers
    warnings: tuple[Diagnostic, ...] = ()  # those that take a proof
    subject: Literal["query", "system"] = "query"  # what `name` names

    @property
    def verdict(self) -> Answer:
        answers = {verdict.verdict for verdict in self.properties}
        return "fails" if "fails" in answers else "unknown" if "unknown" in answers else "holds"

    @property
    def holds(self) -> bool:
        return self.verdict == "holds"

    def __bool__(self) -> bool:
        # `if verify(spec):` must not pass for a property that fails.
        return self.holds


@dataclass(frozen=True)
class Probability:
    """The chance of a `sometimes`, or of an ending, whose `text` is its last step. Inputs may leave it a range."""

    kind: Literal["ending", "sometimes"]
    text: str
    least: float
    most: float


@dataclass(frozen=True)
class Planning:
    """The planner's answer: a plan with the verifier's report on it, or the reason why there is none.

    Beside a plan, `reason` says that it is not proved to be the cheapest.
    """

    name: str
    status: Literal["found", "none", "unknown"]
    plan: Plan | None = None
    report: Report | None = None
    reason: str | None = None
    expected_cost: float | None = None
    chances: tuple[Probability, ...] = ()
    stats: Mapping[str, float] = field(default_factory=dict, compare=False)

    def __bool__(self) -> bool:
        return self.status == "found"


EntryKind = Kind | Literal["set aside", "drop", "refuse", "wait", "decide", "end", "dead end", "lose", "repeat"]
"""A party sets aside a late message, drops one by a `told` rule, and refuses one that it cannot take. It chooses to
wait where it could do something else, and it decides at a `branch` or `let` of its plan. A channel may lose a
message of the party's, or repeat one to it."""


class Entry(NamedTuple):
    party: str
    kind: EntryKind
    event: Event | None


@dataclass(frozen=True)
class SequenceChart(Run):
    """`events` has each message once, where it is sent. An input's name is followed by ` of ` and its party."""

    parties: tuple[str, ...] = ()
    entries: tuple[Entry, ...] = ()

    def _steps(self) -> list[Detail]:
        return [entry_detail(entry, n) for n, entry in enumerate(self.entries)]

    def step_of(self, index: int) -> int:
        steps: list[int] = []
        for n, (_, kind, event) in enumerate(self.entries):
            steps += [n] * (kind != "lose" and len(steps) < len(self.events) and event == self.events[len(steps)])
        return [*steps, len(self.entries)][index]


def entry_detail(entry: Entry, position: int) -> Detail:
    party, kind, event = entry
    return Detail("step", event.text(reveal=True) if event else kind, event and event.span, position, party=party)
