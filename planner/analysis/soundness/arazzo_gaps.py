"""Carries a verdict on an imported spec over to its workflow, or says why it does not carry over.

The spec over-approximates what the importer does not support, so a run through such a part may be spurious. Where the
workflow may do more than the spec, or a property's names mean something else there, `holds` is not sound either.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from planner.importers import arazzo
from planner.importers.arazzo.ir.expr import Expr, field_name, response_fields
from planner.importers.arazzo.markers import is_imported
from planner.importers.openapi.pointers import Path
from planner.model.ast.theory import Flow, Property, Query, Theory, atoms, terms_in
from planner.model.diagnostics import Diagnostic, Span
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Struct, show
from planner.model.results import Finding, Run, SequenceChart
from planner.model.step.events import Event

if TYPE_CHECKING:
    from planner.importers.arazzo.ir.binding import Binding, HttpCall, WorkflowEntry
    from planner.importers.arazzo.ir.input_leaves import Leaf

_COUNTS = ("called", "called_twice", "succeeded", "succeeded_twice")
_STATUS = ("status",)


def qualifier(theory: Theory, query: Query) -> Callable[[Property, Finding], str | None]:
    binding = arazzo.binding_of(theory)
    if binding is None:
        return lambda prop, finding: None
    entered = binding.workflows_of(theory, query)
    return lambda prop, finding: (
        _ambiguous_name(theory, binding, entered, prop) or _unmodelled(binding, entered, prop, finding)
    )


def restated(theory: Theory, query: Query, listed: list[Diagnostic]) -> list[Diagnostic]:
    """The assumptions, with those about imported text put in the workflow's own terms."""
    binding = arazzo.binding_of(theory)
    if binding is None:
        return listed
    own = [item for item in listed if not (item.span and is_imported(item.span.source))]
    return [*assumptions(theory, binding, binding.workflows_of(theory, query)), *own]


def assumptions(theory: Theory, binding: Binding, entered: Collection[WorkflowEntry]) -> list[Diagnostic]:
    """Each `fresh` field of a response, the status codes, the fields that are ignored, and which parties are apart.

    They are read off the spec's own text, so they are true of a workflow that an earlier version imported.
    """
    sources = {agent: name for name, agent in binding.format.sources.items()}
    fields: dict[str, Diagnostic] = {}
    statuses: dict[str, None] = {}
    for call in [call for entry in entered for call in reversed(binding.calls[entry.name])]:
        source = sources.get(call.source, call.source)
        for field in _fields(theory, call, fresh=True):
            if field == _STATUS:
                statuses[source] = None
            else:
                name = field_name(call.name, field)
                text = f"`{name}` is `fresh`: it reveals nothing of what {source} was told (`--echoes` can drop this)"
                fields[name] = Diagnostic(text, _place_of_field(theory, call, name), severity="warning")
    texts = [f"the status codes of {', '.join(statuses)} are `fresh`"] if statuses else []
    texts.append("a runner evaluates only Arazzo's own expressions, and sends any other text as it is")
    if remarks := sorted({f"`{name}`" for entry in entered for name in entry.remarks}):
        texts.append(f"no runner acts on {', '.join(remarks)}")
    return [*fields.values(), *[Diagnostic(text, severity="warning") for text in (*texts, *binding.format.apart)]]


def _place_of_field(theory: Theory, call: HttpCall, name: str) -> Span | None:
    """Where the workflow names the field, or else its step. A plan file no longer has the workflow's lines."""
    span = theory.messages[call.name, 2 + len(call.request.arguments)].span
    return span.gloss.places.get(name, span.origin) if span.source.marks else None


def annotated(theory: Theory, prop: Property, finding: Finding) -> Finding:
    """Adds to a workflow's runs what it takes to show them."""
    if finding.run is None or (binding := arazzo.binding_of(theory)) is None:
        return finding
    asks_who_learns = prop.hidden is not None or any(isinstance(atom, Flow) for atom in atoms(prop.condition))
    notes = _echo_notes(theory, binding, finding.run.events) if asks_who_learns else []
    run, pair = replace(finding.run, notes=(*finding.run.notes, *notes)), finding.contrast
    contrast = pair and replace(pair, other=_reworded(theory, binding, pair.other, run))
    return replace(finding, run=_reworded(theory, binding, run, pair.other if pair else None), contrast=contrast)


def _reworded(theory: Theory, binding: Binding, run: Run, other: Run | None) -> Run:
    """A run of a spec that `dylog import` wrote cites that spec, and so keeps its names."""
    from planner.importers.arazzo.wording import Words

    if isinstance(run, SequenceChart):
        return run
    words = Words(theory, binding)
    explain = partial(words.explanation, run) if words.source.marks else run.explain
    return replace(run, shown_inputs=tuple(words.inputs(run.inputs, other.inputs if other else None)), explain=explain)


def _echo_notes(theory: Theory, binding: Binding, events: Sequence[Event]) -> list[tuple[str, None]]:
    """A leak by way of an echo does not show in the run's values, so these name the fields that may echo."""
    received = {event.term.name for event in events[:-1]}
    names = [
        field_name(call.name, field)
        for call in reversed(binding.http_calls.values())
        if any(reply in received for reply, _ in call.replies)
        for field in _fields(theory, call, fresh=False)
        if field != _STATUS
    ]
    return [
        (f"`{name}` may echo all that its service was told (`--fresh` trusts it)", None)
        for name in dict.fromkeys(names)
    ]


def _fields(theory: Theory, call: HttpCall, fresh: bool) -> Iterator[Path]:
    """The parts of the response that are read into values which the spec calls `fresh`, or into the others."""
    values = dict(call.replies)
    for law in theory.expects.get((call.name, 2 + len(call.request.arguments)), ()):
        for reply in law.replies:
            for argument, value in zip(reply.args[2:], values.get(reply.name, ()), strict=False):
                if (pick := types.as_pick(argument)) and pick.fresh == fresh:
                    yield from response_fields(Expr.from_json(value))


def first_unsupported(events: Sequence[Event]) -> str | None:
    """The first thing on a run that the importer could not follow."""
    return next((str(t.plain(event.term.args[0])) for event in events if event.term.key == ("unsure", 1)), None)


def _unmodelled(binding: Binding, entered: Sequence[WorkflowEntry], prop: Property, finding: Finding) -> str | None:
    """What is not supported is modelled as all that it might do, so it can only make a run that is not real."""
    gaps = [gap for entry in entered for gap in entry.gaps]
    if gaps and (prop.kind == "sometimes" or not finding.run):
        return gaps[0]
    if finding.run:
        return first_unsupported(finding.run.events) or (
            first_unsupported(finding.contrast.other.events) if finding.contrast else None
        )
    if prop.hidden is None:
        return None
    if isinstance(prop.hidden, Struct) and prop.hidden.name == t.INPUT and not binding.format.echoes:
        steers = any(prop.hidden.args[0] in entry.unseen for entry in entered)
    else:
        steers = any(entry.decides for entry in entered)
    return f"a criterion may read {show(prop.hidden)} in a way that a proof cannot follow" if steers else None


def _ambiguous_name(theory: Theory, binding: Binding, entered: Sequence[WorkflowEntry], prop: Property) -> str | None:
    """All workflows of a document share one spec, so a name can be known there and still mean nothing here."""
    written = [*terms_in(prop.condition), *([] if prop.hidden is None else [prop.hidden])]
    inputs = [s.args[0] for term in written for s in t.subterms(term) if isinstance(s, Struct) and s.name == t.INPUT]
    for name in inputs:
        owners = [entry for entry in binding.workflows.values() if name in entry.inputs]
        if owners and entered and not any(entry in owners for entry in entered):
            return f"${name} is an input of the workflow {owners[0].id}, not of {entered[0].id}"
        if owners and (alias := _alias(owners[0].inputs[str(name)], entered)):
            return f"another workflow reads ${name}, or a part of it, as ${alias}"
    named = {s.name for term in written for s in t.subterms(term) if isinstance(s, Struct) and not s.args}
    if vague := [name for entry in entered for name in entry.vague if name in named]:
        return f"a step whose operation was not found may call {vague[0]} too"
    for term in [term for term in written if isinstance(term, Struct) and term.name in _COUNTS]:
        if term.args and isinstance(term.args[0], str):
            return f"{show(term.args[0])} is a text, and names no step, operation or source; leave out the quotes"
    agents = [*prop.observers, *[atom.agent for atom in atoms(prop.condition) if isinstance(atom, Flow)]]
    for agent in agents:
        if show(agent) in binding.format.steps:
            return f"{show(agent)} is a step or an operation, and only a source is an agent; try --never-learns"
    return None


def _alias(leaf: Leaf, entered: Sequence[WorkflowEntry]) -> str | None:
    """Each workflow splits the run's inputs by its own schema."""
    others = [pair for entry in entered if leaf not in entry.inputs.values() for pair in entry.inputs.items()]
    return next((name for name, other in others if other.overlaps(leaf.stem) and leaf.overlaps(other.stem)), None)
