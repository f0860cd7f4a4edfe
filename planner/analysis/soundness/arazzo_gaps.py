"""Carries a verdict on an imported spec over to its workflow, or says why it does not carry over.

The spec over-approximates what the importer does not support, so a run through such a part may be spurious. Where the
workflow may do more than the spec, or a property's names mean something else there, `holds` is not sound either.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from planner.importers import arazzo
from planner.importers.arazzo.markers import is_imported
from planner.model.ast.theory import Flow, Property, Query, Theory, atoms, terms_in
from planner.model.diagnostics import Diagnostic
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, show
from planner.model.results import Finding
from planner.model.step.events import Event

if TYPE_CHECKING:
    from planner.importers.arazzo.input_leaves import Leaf
    from planner.importers.arazzo.ir.binding import Binding, WorkflowEntry

_COUNTS = ("called", "called_twice", "succeeded", "succeeded_twice")


def qualifier(theory: Theory, query: Query) -> Callable[[Property, Finding], str | None]:
    binding = arazzo.binding_of(theory)
    if binding is None:
        return lambda prop, finding: None
    entered = binding.workflows_of(theory, query)
    return lambda prop, finding: (
        _ambiguous_name(theory, binding, entered, prop) or _unmodelled(binding, entered, prop, finding)
    )


def restated(theory: Theory, listed: list[Diagnostic]) -> list[Diagnostic]:
    """The assumptions, with those about imported text put in the workflow's own terms."""
    binding = arazzo.binding_of(theory)
    if binding is None:
        return listed
    return [*assumptions(binding), *[item for item in listed if not (item.span and is_imported(item.span.source))]]


def assumptions(binding: Binding) -> list[Diagnostic]:
    """One entry for each source, in place of one for each value that it sends."""
    called = {http_call.source for http_call in binding.http_calls.values()}
    names = [n for n, agent in binding.format.sources.items() if agent in called and n not in binding.format.echoes]
    text = "the outputs of {0} are `fresh`: they reveal nothing of what it was told (`--echoes {0}` drops this)"
    return [Diagnostic(line, severity="warning") for line in (*map(text.format, names), *binding.format.apart)]


def first_unsupported(events: Sequence[Event]) -> str | None:
    """The first thing on a run that the importer could not follow."""
    return next((str(t.plain(event.term.args[0])) for event in events if event.term.key == ("unsure", 1)), None)


def _unmodelled(binding: Binding, entered: Sequence[WorkflowEntry], prop: Property, finding: Finding) -> str | None:
    """What is not supported is modelled as all that it might do, so it can only make a run that is not real."""
    if finding.run:
        return first_unsupported(finding.run.events) or (
            first_unsupported(finding.contrast.other.events) if finding.contrast else None
        )
    if gaps := [gap for entry in entered for gap in entry.gaps]:
        return gaps[0]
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
