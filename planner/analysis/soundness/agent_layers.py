"""A proof follows a query's program. This says which verdicts also stand with reactions and decisions beside it.

Whatever the agent itself does passes the gate, so `always` and `never` stand unless the other side can pick an event
that the proof did not follow and that changes what they read. The rest stand only if nothing touches the query.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from planner.language.patterns import is_named
from planner.language.static.read_write_sets import ANYTHING, Footprint, overlap, temporal_fluents_read
from planner.model.ast import agent_rules
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic, Span
from planner.model.results import Finding

_ALONE = "the plan runs alone, as under `dylog run`, with no reaction, decision or desire beside it"
_GATED = "what a reaction, a decision or a desire does passes the gate, which stops it if it breaks `always` or `never`"
_LEISURE = "messages, events and `every` rules do not come so fast that the plan never gets a turn"
_NEED_TURNS = ("terminates", "hides", "sometimes")


class _Layer(NamedTuple):
    """A statement that acts beside the query or, if it is a `desire`, after it.

    It `is_restless` if it may keep the agent busy by itself, or by answering a peer that answers in turn.
    """

    kind: str
    footprint: Footprint
    span: Span | None
    is_restless: bool = False

    def __str__(self) -> str:
        return f"the {self.kind} at {self.span.place}" if self.span else f"the {self.kind}"


def qualifier(theory: n.Theory, query: n.Query, of_plan: bool) -> Callable[[n.Property, Finding], str | None]:
    reasons = doubts(theory, query) if theory.life and not of_plan else {}

    def doubt(prop: n.Property, finding: Finding) -> str | None:
        """A counterexample stands, since the other layers may leave that run as it is."""
        return None if finding.run and prop.kind != "sometimes" else reasons.get(prop)

    return doubt


def assumptions(theory: n.Theory, query: n.Query, of_plan: bool) -> list[Diagnostic]:
    if not theory.life:
        return []
    awaits_turns = any(claim.kind in _NEED_TURNS for claim in query.properties) and not is_idle(query)
    trusted = [_ALONE] if of_plan else [_LEISURE, _GATED] if awaits_turns else [_GATED]
    return [Diagnostic(text, severity="warning") for text in trusted]


def footprint_of(theory: n.Theory, query: n.Query) -> Footprint:
    footprint = Footprint(theory).add_program(query.program)
    for claim in query.properties:
        footprint.add_condition(claim.condition).add_condition(_hidden(claim))
    return footprint


def _hidden(claim: n.Property) -> n.Condition | None:
    """The fluent or the message of a `hides`. Nothing can change an input."""
    return n.Holds(claim.hidden, claim.span) if claim.hidden and is_named(claim.hidden) else None


def is_idle(query: n.Query) -> bool:
    """A query that only states properties. It is over before anything else happens."""
    return isinstance(query.program, n.Seq) and not query.program.programs


def doubts(theory: n.Theory, query: n.Query) -> dict[n.Property, str]:
    """The properties that a proof of the query's program does not settle, each with the reason."""
    own, layers = footprint_of(theory, query), list(_layers(theory, query))
    beside = [] if is_idle(query) else [layer for layer in layers if layer.kind != "desire"]
    disturbed = next(filter(None, (_disturbs(layer, own) for layer in beside)), None)
    found = {}
    for claim in query.properties:
        # The gate reads a `before` anew for each step of the agent's own, so only who picks the event matters.
        read = claim.condition.occurs if isinstance(claim.condition, n.Unmet) else claim.condition
        reads = Footprint(theory).add_condition(read).add_condition(_hidden(claim)).reads
        reasons: list[str | None] = [disturbed]
        if claim.kind in ("always", "never"):
            reasons = [disturbed if overlap(reads, own.uncontrolled) else None]
            reasons += [
                f"{layer} takes in what others pick, which can change this, and no gate holds them"
                for layer in layers
                if overlap(reads, layer.footprint.uncontrolled)
            ]
        elif claim.kind == "hides":
            reasons += [f"{layer} sends messages, which may show it" for layer in layers if layer.footprint.sent]
        if claim.kind in ("hides", "sometimes"):
            reasons += [f"{layer} can change this" for layer in layers if overlap(reads, layer.footprint.writes)]
        if claim.kind in _NEED_TURNS:
            reasons += [f"{layer} may go on for ever, above the plan" for layer in beside if layer.is_restless]
        if reason := next(filter(None, reasons), None):
            found[claim] = reason
    return found


def _disturbs(layer: _Layer, own: Footprint) -> str | None:
    other = layer.footprint
    if overlap(own.reads, other.writes):
        return f"{layer} can change what the query relies on; the agent then plans again, and may find no plan"
    if any(map(own.may_receive, other.received)):
        return f"{layer} may take a message that the query waits for"
    if own.received and any(message.key in own.theory.expects for message in other.sent):
        return f"{layer} draws replies, which may come while the query waits for another"
    return None


def _layers(theory: n.Theory, query: n.Query) -> Iterator[_Layer]:
    assert theory.life
    reactions = {reaction.span: reaction for reaction in theory.life.reactions}
    desires = {desire.span for desire in theory.life.desires}
    weighed = Footprint(theory, reads={agent_rules.GOAL})
    for rule in theory.life.inferences:
        weighed.add_condition(n.And(rule.body, rule.span))
    if agent_rules.PAST in weighed.reads:  # each step that a rule takes becomes past
        weighed.reads.add(ANYTHING)
    listens = any(reaction.event for reaction in reactions.values())
    for outline in agent_rules.as_clauses(theory):
        footprint, span = Footprint(theory), outline.span
        if (reaction := reactions.get(span)) is None:
            feeds_back = overlap(weighed.reads, footprint.add_program(outline.body).writes)
            yield _Layer(
                "desire" if span in desires else "rule", footprint, span, feeds_back or bool(listens and footprint.sent)
            )
            continue
        event = reaction.event
        is_message = event is not None and event.key in theory.messages
        if event and not is_message:
            footprint.add_incoming(event)
        footprint.add_program(outline.body, event.args[0] if event and is_message else None)
        yield _Layer("reaction", footprint, span, _is_restless(theory, reaction) or bool(event and footprint.sent))
    if deciding := theory.life.inferences or theory.life.abducibles:
        refusals = Footprint(theory)
        refusals.add_uncontrolled([agent_rules.GOAL])
        yield _Layer("rule", refusals, deciding[0].span)
    clock = Footprint(theory)
    clock.add_uncontrolled(temporal_fluents_read(theory, query))
    yield _Layer("clock", clock, None)


def _is_restless(theory: n.Theory, reaction: n.Reaction) -> bool:
    """Whether it may keep the agent busy with nothing new coming from outside."""
    parts = list(n.parts(reaction.program))
    loops = any(isinstance(p, n.While) or (isinstance(p, n.Step) and p.term.key in theory.procedures) for p in parts)
    if reaction.event:
        return loops or reaction.event.key in (agent_rules.UNMET, agent_rules.WITHDRAWN, agent_rules.JUSTIFIED)
    return loops or not (reaction.every or reaction.once)
