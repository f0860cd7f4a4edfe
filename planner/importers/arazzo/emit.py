"""Assembles the text of an imported spec: declarations, procedures, queries, and last the binding."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce

from planner.importers.arazzo.codegen.operands import Line, integers
from planner.importers.arazzo.codegen.procedures import LoweredCall, LoweredWorkflow
from planner.importers.arazzo.codegen.symbol_table import UNSET, OperationParty, SymbolTable
from planner.importers.arazzo.document.catalog import Catalog, Workflow
from planner.importers.arazzo.document.unknown_fields import is_remark
from planner.importers.arazzo.echoes.analysis import Echoes
from planner.importers.arazzo.frontend.runtime_expressions import ROOT, Arguments, Scope
from planner.importers.arazzo.ir import binding
from planner.importers.arazzo.ir.expr import NOTHING, Expr, field_name, response_fields
from planner.importers.arazzo.ir.input_leaves import Leaf
from planner.importers.openapi.description import host_of
from planner.importers.openapi.schema_types import ANY, join
from planner.model.diagnostics import IMPORTED, Gloss, Source, Span
from planner.model.logic.terms import quote

_BLANK = Line("")
_BLOCK_HEADER = re.compile(r"^[>|].*")  # the first line of a block scalar in YAML
_ACTIONS = """\
% A workflow ends in `finish` with its outputs, in `give_up` at an `end` action after a failure, or in `stop` where
% a step fails and no action applies. `unsure` marks what dylog cannot follow.
local finish(_), give_up(_), stop(_), unsure(_).
initially -completed.
finish(_) causes completed.
give_up(_) causes -completed.
stop(_) causes -completed."""
_FLUENTS = """\
% For policies. X is a step, an operation or a source.
local begin(_), succeed(_).
initially -called(_), -called_twice(_), -succeeded(_), -succeeded_twice(_)."""
_BINDING = """\
% How `dylog run` carries out the messages and the local actions above. A request is made of the values in its message
% and of nothing else. There, a value that is missing is "<absent>", and one that is no string starts with "<json>"."""


def write(
    catalog: Catalog,
    symbols: SymbolTable,
    workflows: Mapping[LoweredWorkflow, Echoes],
    queries: Mapping[LoweredWorkflow, list[Line]] | None,
    echoing_sources: list[str],
) -> Source:
    """With no `queries`, the text is a library for a policy to use."""
    path, lowered = catalog.entry.root.span.source.name, list(workflows)
    lines = [Line(f"% Imported from the Arazzo document {quote(os.path.basename(path))}.")]
    lines += [Line("agent workflow.")] if queries is not None else []
    lines += [_BLANK, *_inputs(symbols, lowered), _BLANK, *_parties(catalog, symbols), _BLANK, *_text(_ACTIONS)]
    if symbols.fluents:
        lines += [_BLANK, *_text(_FLUENTS), *_counter_laws("begin(Names)", "called", "Names")]
        lines += _counter_laws("succeed(Names)", "succeeded", "Names")
    lines += _computations(lowered)
    for lowering in lowered:
        lines += [_BLANK, Line(f"% The workflow {quote(lowering.cfg.workflow.id)}.")]
        lines += _procedures(lowering)
    for lowering, properties in (queries or {}).items():
        lines += [_BLANK, Line(f"query {lowering.name}:", lowering.start.span)]
        lines += [Line(f"    do {lowering.name}", lowering.start.span), *properties]
        lines[-1] = lines[-1]._replace(text=lines[-1].text + ".")
    lines += [
        _BLANK,
        *_text(_BINDING),
        *[Line(binding.line(entry)) for entry in _entries(catalog, symbols, workflows, echoing_sources)],
    ]
    marks = {number: catalog.findings.masked(line.span) for number, line in enumerate(lines, 1) if line.span}
    text = "".join([f"{line.text}\n" for line in lines])
    glosses = {number: gloss for number, line in enumerate(lines, 1) if any(gloss := _gloss(line, catalog))}
    return Source(path + IMPORTED, text, marks=marks, made_from=tuple(catalog.files.names()), glosses=glosses)


def _gloss(line: Line, catalog: Catalog) -> Gloss:
    masked = catalog.findings.masked
    text = "".join(
        [piece if isinstance(piece, str) else _BLOCK_HEADER.sub("", masked(piece).text) for piece in line.written]
    )
    return Gloss(" ".join(text.split()), {key: masked(span) for key, span in line.places.items()}, line.is_bookkeeping)


def _text(block: str) -> list[Line]:
    return [Line(line) for line in block.split("\n")]


def _inputs(symbols: SymbolTable, lowered: Sequence[LoweredWorkflow]) -> Iterator[Line]:
    spans = {leaf: lowering.cfg.workflow.node["inputs"].key for lowering in lowered for leaf in lowering.leaves}
    for leaf, span in spans.items():
        name = symbols.input(leaf)
        comment = "" if name == leaf.name else f"  % {quote(leaf.name)}"
        yield Line(f"input {name}: {_input_type(leaf, lowered)}.{comment}", span)
    if any(lowering.uses_unset for lowering in lowered):
        yield Line(f"input {UNSET}: text.  % what an output holds until its step has run")


def _input_type(leaf: Leaf, lowered: Sequence[LoweredWorkflow]) -> str:
    """A run checks the inputs against their schema, so an integer is within the bounds of some workflow's."""
    if leaf.type != "int":
        return leaf.type
    declared = [each.cfg.workflow.input_type.at(leaf.stem) or ANY for each in lowered if leaf in each.leaves]
    return integers(*reduce(join, declared).bounds)


def _parties(catalog: Catalog, symbols: SymbolTable) -> Iterator[Line]:
    for service in catalog.services.values():
        if service.kind != "arazzo":
            yield Line(f"party({symbols.source(service)}).", service.node["name"].span)
    for party in symbols.operation_parties:
        yield Line(f"party({symbols.operation(party.operation)}).")
    if symbols.operation_parties:
        yield Line("message reaches(From, Operation, Values).")


def _computations(lowered: Sequence[LoweredWorkflow]) -> Iterator[Line]:
    found = {name: entry for lowering in lowered for name, entry in lowering.computations.items()}
    if found:
        yield from (_BLANK, Line("% Values that are worked out on this machine."))
    for name, (computation, kind) in found.items():
        given = "_, " * len(computation.formula.arguments)
        yield Line(f"local {name}({given}_).")
        yield Line(f"{name}({given}Value) senses computed({name}, Value: {kind}).")


def _procedures(lowering: LoweredWorkflow) -> Iterator[Line]:
    for block in reversed(lowering.blocks):
        head, *body = lowering.clauses[block]
        yield from (_BLANK, head._replace(text=f"{head.text}  % line {block.span.line}"), *body)
    for call in sorted(lowering.calls.values(), key=lambda call: call.site.step.span.start):
        yield _BLANK
        span, places = call.site.step["stepId"].span, _field_places(call)
        yield from [Line(line.text, span, places=places) for line in _declarations(lowering.symbols, call)]


def _field_places(call: LoweredCall) -> dict[int | str, Span]:
    """For each field of the response that the step names, the first place where it does."""
    written = sorted(call.site.expressions.items(), key=lambda pair: -pair[0].start)
    return {field_name(call.http_call.name, field): span for span, expr in written for field in response_fields(expr)}


def _declarations(symbols: SymbolTable, call: LoweredCall) -> Iterator[Line]:
    site, http_call = call.site, call.http_call
    arities = [(http_call.name, len(call.arguments)), *[(name, len(values)) for name, values in http_call.replies]]
    route = f" ({site.operation.method} {site.operation.path})" if site.operation.method else ""
    yield Line(f"% {quote(site.operation.name + route)[1:-1]}")
    for name, count in arities:
        yield Line(f"message {name}(From, To{''.join([f', V{n}' for n in range(1, count + 1)])}).")
    request = f"{http_call.name}(self, {http_call.source}{', _' * len(call.arguments)})"
    yield from _text(f"{request} expects\n    " + "\n  | ".join(call.replies) + ".")
    if symbols.fluents:
        names = f"[{', '.join(symbols.of_site(site))}]"
        yield from _counter_laws(request, "called", names)
        if not site.has_later_criteria:
            yield from _counter_laws(
                f"{arities[1][0]}({http_call.source}, self{', _' * arities[1][1]})", "succeeded", names
            )


def _counter_laws(event: str, fluent: str, names: str) -> list[Line]:
    once = f"{event} causes {fluent}(X) if X in {names}."
    return [Line(once), Line(f"{event} causes {fluent}_twice(X) if X in {names}, {fluent}(X).")]


def _separate_parties(catalog: Catalog, lowered: Sequence[LoweredWorkflow]) -> list[str]:
    groups: dict[tuple[str, str], dict[str, None]] = {}
    for service in [service for service in catalog.services.values() if service.kind != "arazzo"]:
        described = service.description
        own = [call.http_call.server for x in lowered for call in x.calls.values() if call.site.service is service]
        own.append(service.node["x-serverUrl"].text)
        hosts = [("host", host) for host in (described.hosts(own) if described else filter(None, map(host_of, own)))]
        for trait in [
            ("name", service.local_name),
            ("description", described.file if described else service.location),
            *hosts,
        ]:
            groups.setdefault(trait, {})[service.name] = None
    shared = {tuple(names): what for (what, _), names in reversed(groups.items()) if len(names) > 1}
    called = dict.fromkeys([call.site.service for lowering in lowered for call in lowering.calls.values()])
    return [
        *[f"{' and '.join(names)} are separate parties, though they have one {what}" for names, what in shared.items()],
        *[f"{s.name}, which an `x-operation` calls, is none of the sources" for s in called if s.kind == "url"],
    ]


def _ambiguous_operations(symbols: SymbolTable, lowering: LoweredWorkflow) -> list[str]:
    sites = [call.site for call in lowering.calls.values()]
    unresolved = [site for site in sites if not site.operation.method]
    called = {OperationParty(site.service, site.operation.name) for site in sites}
    found = [x for x in called if any(x.may_be_called_by(site) and not x.is_called_by(site) for site in unresolved)]
    return sorted({symbols.operation(party.operation) for party in found})


def _workflow_entry(symbols: SymbolTable, lowering: LoweredWorkflow, echoes: Echoes) -> binding.WorkflowEntry:
    workflow, echoed = lowering.cfg.workflow, echoes.tested_by(lowering)
    tested = {*lowering.origins_of(lowering.computed_test_operands), *echoed}
    return binding.WorkflowEntry(
        name=lowering.name,
        id=workflow.id,
        schema=workflow.schema,
        inputs={symbols.input(leaf): leaf for leaf in lowering.leaves},
        obstacles=list(lowering.obstacles),
        gaps=list(lowering.gaps),
        unseen=sorted([symbols.input(origin) for origin in tested if isinstance(origin, Leaf)]),
        decides=bool(lowering.computed_test_operands or echoed),
        further=[sharer.schema for sharer in lowering.cfg.input_sharers],
        vague=_ambiguous_operations(symbols, lowering),
        nested=_nested_inputs(lowering),
        remarks=sorted(
            {x.name for w in lowering.cfg.workflows for x in w.unknown_fields if is_remark(x, w.document.root)}
        ),
    )


def _nested_inputs(lowering: LoweredWorkflow) -> list[binding.NestedInputs]:
    """Where inputs steer the run, they may be unfit for just those workflows that it never enters."""
    if any(isinstance(origin, Leaf) for origin in lowering.origins_of(lowering.test_operands)):
        return []
    found: dict[tuple[Workflow, Expr], None] = {}
    for scope in [instance.scope for instance in lowering.cfg.instances if instance.scope.arguments is not ROOT]:
        values, inherits = scope.arguments
        known = [(name, NOTHING if x.has("cell", "opaque", "key", "server") else x) for name, x in values]
        given = Scope(scope.workflow, Arguments(tuple(known), inherits)).inputs()
        if given.has("input"):
            found[scope.workflow, given] = None
    return [binding.NestedInputs(workflow.id, workflow.schema, given.to_json()) for workflow, given in found]


def _entries(
    catalog: Catalog, symbols: SymbolTable, workflows: Mapping[LoweredWorkflow, Echoes], echoing_sources: list[str]
) -> Iterable[binding.Entry]:
    lowered = list(workflows)
    sources = {name: symbols.source(s) for name, s in catalog.services.items() if s.kind != "arazzo"}
    agents = {*sources.values(), *[symbols.operation(party.operation) for party in symbols.operation_parties]}
    steps = sorted(set(symbols.parties.of.values()) - agents)
    unset = UNSET if any(x.uses_unset for x in lowered) else None
    yield binding.Format(binding.VERSION, sources, echoing_sources, steps, unset, _separate_parties(catalog, lowered))
    for lowering in lowered:
        yield _workflow_entry(symbols, lowering, workflows[lowering])
        yield from [call.http_call for call in lowering.calls.values()]
    yield from {name: entry for lowering in lowered for name, (entry, _) in lowering.computations.items()}.values()
