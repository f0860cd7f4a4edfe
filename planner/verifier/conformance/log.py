"""A log as the search reads it, and what its entries require of the steps that they stand for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from planner.model.conformance import Logged
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Symbol, all_of, any_of, both, symbols
from planner.model.logic.terms import Key, Struct, Term, Var
from planner.model.results import EntryKind
from planner.model.semantics import provenance
from planner.model.semantics.context import Context
from planner.model.semantics.data import record_matching
from planner.model.semantics.solutions import Env
from planner.model.step.events import Event
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.verifier.conformance.comparison import FURTHER, agreements
from planner.verifier.conformance.redaction import Redaction

Remark = Literal["passed_over", "undescribed", "redirected", "repeated", "unanswered", "incomplete"]


class Answer(NamedTuple):
    request: int  # its position in the log
    seconds: float


class Traffic(NamedTuple):
    """What is known of a log of HTTP calls. Their replies may be read in any order."""

    recorded: frozenset[Key]  # the messages that it would have if they had happened
    answers: Mapping[int, Answer]  # by the position of each reply
    redaction: Redaction
    servers: Mapping[str, str]
    remarks: Mapping[Remark, Sequence[int]]  # the numbers of the entries to which each applies


class Log(NamedTuple):
    """In a log that is `as_sent`, a message stands where it was sent, which may be long before it was read."""

    entries: list[Logged]
    as_sent: bool
    unit: str  # what the number of an entry counts
    omits: frozenset[EntryKind]  # the kinds of step that may have happened without a trace in it
    unattributed: frozenset[Key] = frozenset()  # the actions that it has without saying whose they are
    passed_over: tuple[Logged, ...] = ()  # the messages between other agents
    misspelt: tuple[Logged, ...] = ()  # those of them with an agent whose name is one typo from ours
    traffic: Traffic | None = None


def matches(context: Context, event: Event, entry: Logged) -> Guard:
    """Whether one of the agent's own steps is the one that the entry records."""
    fits = is_instance(context, event, entry)
    return fits is not False and both(fits, has_inputs(context, event.term, entry.term, entry))


def is_instance(context: Context, event: Event, entry: Logged) -> Guard:
    """Whether the step has the entry's values, wherever they come from."""
    if context.theory.has_json and event.kind != "sense":
        return all_of([agrees for _, agrees in agreements(context, event.term, entry)])
    env: Env = {}
    fits = context.unify(event.term, context.resolve(entry.term, {}), env)
    if entry.outcome is None or fits is False:
        return fits
    return event.outcome is not None and both(
        fits, context.unify(event.outcome, context.resolve(entry.outcome, {}), env)
    )


def has_inputs(context: Context, step: Term, logged: Term, entry: Logged) -> Guard:
    """Where the log has `$card` or `<from $card>`, the step must have that input too, or a value that may echo it.

    It is not enough that the input could happen to equal what the step has there.
    """
    if not t.flags_of(logged) or entry.supplied is not None:
        return True
    if isinstance(root := records.path_of(logged)[0], Struct) and root.name == t.INPUT:
        return _is_picked(context, step) or t.plain(step) == t.plain(context.resolve(logged, {}))
    if isinstance(logged, Var):
        given = [
            (f"{origin.args[0]}.", guard) for origin, guard in provenance.origins_of(step) if origin.name == t.GIVEN
        ]
        names = entry.derived.get(logged, ())
        derives = [any_of([guard for path, guard in given if path.startswith(f"{name}.")]) for name in names]
        return _is_picked(context, step) or all_of(derives)
    if t.is_record(logged) and t.is_record(t.peel(step)):
        fields = records.fields_of(logged).items()
        return all_of(
            [
                has_inputs(context, record_matching.field(context, step, name), x, entry)
                for name, x in fields
                if name != FURTHER
            ]
        )
    if isinstance(logged, Struct) and isinstance(bare := t.peel(step), Struct) and bare.key == logged.key:
        pairs = zip(provenance.arguments(step), logged.args, strict=True)
        return all_of([has_inputs(context, part, written, entry) for part, written in pairs])
    return True


def _is_picked(context: Context, term: Term) -> bool:
    """Whether the other side picks it, or has picked a value that the log does not show."""
    if types.is_pick(t.peel(term)) or not t.is_ground(term):
        return True
    return not _symbols(term) <= _symbols(*context.inputs.values())


def _symbols(*terms: Term) -> set[Symbol]:
    return set(symbols([unknown.value for term in terms for unknown in unknowns_in(term)]))
