"""The text of an imported spec: declarations, procedures, queries, and last the binding."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from planner.importers.arazzo.codegen.operands import Line
from planner.importers.arazzo.codegen.procedures import Lowering, Sent
from planner.importers.arazzo.codegen.symbol_table import UNSET, Vocabulary, Watched
from planner.importers.arazzo.document.catalog import Catalog
from planner.importers.arazzo.input_leaves import Leaf
from planner.importers.arazzo.ir import binding
from planner.importers.arazzo.markers import IMPORTED
from planner.model.diagnostics import Source
from planner.model.logic.terms import quote

_BLANK = Line("")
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
    vocabulary: Vocabulary,
    lowered: Sequence[Lowering],
    queries: Mapping[Lowering, list[Line]] | None,
) -> Source:
    """With no `queries`, the text is a library for a policy to use."""
    path = catalog.entry.root.span.source.name
    lines = [Line(f"% Imported from the Arazzo document {quote(os.path.basename(path))}.")]
    lines += [Line("agent workflow.")] if queries is not None else []
    lines += [_BLANK, *_inputs(vocabulary, lowered), _BLANK, *_parties(catalog, vocabulary), _BLANK, *_text(_ACTIONS)]
    if vocabulary.fluents:
        lines += [_BLANK, *_text(_FLUENTS), *_counting("begin(Names)", "called", "Names")]
        lines += _counting("succeed(Names)", "succeeded", "Names")
    lines += _computations(lowered)
    for lowering in lowered:
        lines += [_BLANK, Line(f"% The workflow {quote(lowering.control.workflow.id)}.")]
        lines += _procedures(lowering)
    for lowering, properties in (queries or {}).items():
        lines += [_BLANK, Line(f"query {lowering.name}:", lowering.start.span)]
        lines += [Line(f"    do {lowering.name}", lowering.start.span), *properties]
        lines[-1] = lines[-1]._replace(text=lines[-1].text + ".")
    lines += [
        _BLANK,
        *_text(_BINDING),
        *[Line(binding.line(entry)) for entry in _entries(catalog, vocabulary, lowered)],
    ]
    marks = {number: catalog.findings.masked(line.span) for number, line in enumerate(lines, 1) if line.span}
    text = "".join([f"{line.text}\n" for line in lines])
    return Source(path + IMPORTED, text, marks=marks, made_from=tuple(catalog.files.names()))


def _text(block: str) -> list[Line]:
    return [Line(line) for line in block.split("\n")]


def _inputs(vocabulary: Vocabulary, lowered: Sequence[Lowering]) -> Iterator[Line]:
    spans = {leaf: lowering.control.workflow.node["inputs"].key for lowering in lowered for leaf in lowering.leaves}
    for leaf, span in spans.items():
        name = vocabulary.input(leaf)
        yield Line(f"input {name}: {leaf.type}." + f"  % {quote(leaf.name)}" * (name != leaf.name), span)
    if any(lowering.uses_unset for lowering in lowered):
        yield Line(f"input {UNSET}: text.  % what an output holds until its step has run")


def _parties(catalog: Catalog, vocabulary: Vocabulary) -> Iterator[Line]:
    for service in catalog.services.values():
        if service.kind != "arazzo":
            yield Line(f"party({vocabulary.source(service)}).", service.node["name"].span)
    for watched in vocabulary.watched:
        yield Line(f"party({vocabulary.operation(watched.operation)}).")
    if vocabulary.watched:
        yield Line("message reaches(From, Operation, Values).")


def _computations(lowered: Sequence[Lowering]) -> Iterator[Line]:
    found = {name: entry for lowering in lowered for name, entry in lowering.computations.items()}
    if found:
        yield from (_BLANK, Line("% Values that are worked out on this machine."))
    for name, (computation, kind) in found.items():
        given = "_, " * len(computation.formula.arguments)
        yield Line(f"local {name}({given}_).")
        yield Line(f"{name}({given}Value) senses computed({name}, Value: {kind}).")


def _procedures(lowering: Lowering) -> Iterator[Line]:
    for block in reversed(lowering.blocks):
        head, *body = lowering.clauses[block]
        yield from (_BLANK, head._replace(text=f"{head.text}  % line {block.span.line}"), *body)
    for sent in sorted(lowering.calls.values(), key=lambda sent: sent.site.step.span.start):
        yield _BLANK
        yield from [Line(text, sent.site.step["stepId"].span) for text, _ in _declarations(lowering.vocabulary, sent)]


def _declarations(vocabulary: Vocabulary, sent: Sent) -> Iterator[Line]:
    site, http_call = sent.site, sent.http_call
    arities = [(http_call.name, len(sent.arguments)), *[(name, len(values)) for name, values in http_call.replies]]
    route = f" ({site.operation.method} {site.operation.path})" if site.operation.method else ""
    yield Line(f"% {quote(site.operation.name + route)[1:-1]}")
    for name, count in arities:
        yield Line(f"message {name}(From, To{''.join([f', V{n}' for n in range(1, count + 1)])}).")
    call = f"{http_call.name}(self, {http_call.source}{', _' * len(sent.arguments)})"
    yield from _text(f"{call} expects\n    {sent.replies[0]}\n  | {sent.replies[1]}.")
    if vocabulary.fluents:
        names = f"[{', '.join(vocabulary.of_site(site))}]"
        yield from _counting(call, "called", names)
        if not site.judged_later:
            yield from _counting(
                f"{arities[1][0]}({http_call.source}, self{', _' * arities[1][1]})", "succeeded", names
            )


def _counting(event: str, fluent: str, names: str) -> list[Line]:
    once = f"{event} causes {fluent}(X) if X in {names}."
    return [Line(once), Line(f"{event} causes {fluent}_twice(X) if X in {names}, {fluent}(X).")]


def _apart(catalog: Catalog, lowered: Sequence[Lowering]) -> list[str]:
    groups: dict[tuple[str, str], dict[str, None]] = {}
    for service in [service for service in catalog.services.values() if service.kind != "arazzo"]:
        described = service.description
        own = [sent.http_call.server for x in lowered for sent in x.calls.values() if sent.site.service is service]
        hosts = [("host", host) for host in described.hosts(own)] if described else []
        for trait in [
            ("name", service.written),
            ("description", described.file if described else service.location),
            *hosts,
        ]:
            groups.setdefault(trait, {})[service.name] = None
    shared = {tuple(names): what for (what, _), names in reversed(groups.items()) if len(names) > 1}
    return [
        f"{' and '.join(names)} are separate parties, though they have one {what}" for names, what in shared.items()
    ]


def _vague(vocabulary: Vocabulary, lowering: Lowering) -> list[str]:
    sites = [sent.site for sent in lowering.calls.values()]
    unfound = [site for site in sites if not site.operation.method]
    called = {Watched(site.service, site.operation.name) for site in sites}
    found = [x for x in called if any(x.may_be_called_by(site) and not x.is_called_by(site) for site in unfound)]
    return sorted({vocabulary.operation(watched.operation) for watched in found})


def _entries(catalog: Catalog, vocabulary: Vocabulary, lowered: Sequence[Lowering]) -> Iterable[binding.Entry]:
    sources = {name: vocabulary.source(s) for name, s in catalog.services.items() if s.kind != "arazzo"}
    echoes = sorted([service.name for service in vocabulary.echoing])
    agents = {*sources.values(), *[vocabulary.operation(watched.operation) for watched in vocabulary.watched]}
    steps = sorted(set(vocabulary.parties.of.values()) - agents)
    unset = UNSET if any(x.uses_unset for x in lowered) else None
    yield binding.Format(binding.VERSION, sources, echoes, steps, unset, _apart(catalog, lowered))
    for lowering in lowered:
        workflow, inputs = lowering.control.workflow, {vocabulary.input(leaf): leaf for leaf in lowering.leaves}
        unseen = sorted([vocabulary.input(x) for x in lowering.behind(lowering.unseen) if isinstance(x, Leaf)])
        caveats = list(lowering.obstacles), list(lowering.gaps), unseen, bool(lowering.unseen)
        further = [heir.schema for heir in lowering.control.heirs]
        vague = _vague(vocabulary, lowering)
        yield binding.WorkflowEntry(lowering.name, workflow.id, workflow.schema, inputs, *caveats, further, vague)
        yield from [sent.http_call for sent in lowering.calls.values()]
    yield from {name: entry for lowering in lowered for name, (entry, _) in lowering.computations.items()}.values()
