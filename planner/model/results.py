"""What the verifier and the planner answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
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
