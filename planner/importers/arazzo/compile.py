"""The importer's driver: from the path of an Arazzo document to the text of a spec.

`document` reads the files, `frontend` builds a control-flow graph of each workflow over the expressions of `ir`, and
`codegen` lowers the graphs to procedures. The last two repeat until no workflow reads a further undeclared input.
Then `echoes` decides which values of the responses are `fresh`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from planner.importers.arazzo import Options
from planner.importers.arazzo.codegen import never_learns
from planner.importers.arazzo.codegen.operands import Line
from planner.importers.arazzo.codegen.procedures import LoweredWorkflow
from planner.importers.arazzo.codegen.symbol_table import OperationParty, SymbolTable
from planner.importers.arazzo.document.catalog import Catalog, Workflow
from planner.importers.arazzo.document.input_schema import SchemaNode
from planner.importers.arazzo.echoes.analysis import Echoes
from planner.importers.arazzo.echoes.overrides import Overrides
from planner.importers.arazzo.emit import write
from planner.importers.arazzo.finding_collector import FindingCollector
from planner.importers.arazzo.frontend import body_types, lints
from planner.importers.arazzo.frontend import cfg as g
from planner.importers.arazzo.frontend.cfg_builder import WorkflowCfg
from planner.importers.arazzo.ir.input_leaves import CREDENTIALS
from planner.importers.openapi.diagnostics import Finding
from planner.model.diagnostics import DylogError, Source

Purpose = Literal["spec", "import", "policy", "flows"]
"""A spec to read and a policy's library record who was called. `flows` has no use for a workflow's outputs."""


@dataclass
class Imported:
    source: Source
    workflows: dict[LoweredWorkflow, Echoes]
    warnings: list[Finding]


def import_workflows(path: str, options: Options, purpose: Purpose) -> Imported:
    findings = FindingCollector()
    try:
        return _import(Catalog(path, options.sources, findings, options.strict), options, purpose)
    except DylogError as error:
        raise DylogError(map(findings.redacted, error.diagnostics)) from None


def _import(catalog: Catalog, options: Options, purpose: Purpose) -> Imported:
    findings = catalog.findings
    fields = {workflow: _declared(workflow) for workflow in catalog.workflows(options.workflow)}
    while True:
        cfgs = [_build_cfg(workflow, inputs) for workflow, inputs in fields.items()]
        symbols, questions = _symbol_table(catalog, cfgs, options, purpose)
        lowered = [LoweredWorkflow(cfg, symbols) for cfg in cfgs]
        # Which undeclared inputs are read shows only now, and each changes how the inputs split into leaves.
        added = [_add_undeclared_inputs(lowering) for lowering in lowered]
        if not any(added):
            break
    for lowering in lowered:
        lowering.gaps |= dict.fromkeys(lints.check_order(lowering.cfg, findings))
        lowering.gaps |= dict.fromkeys(lints.check_understood(lowering.cfg, findings))
        lowering.obstacles |= lowering.gaps | dict.fromkeys(lints.check_control(lowering.cfg, findings))
        for call in lowering.calls.values():
            body_types.check_names(call.site, call.fields, findings)
    findings.stop_at_errors()
    queries = None if purpose == "policy" else _queries(lowered, questions)
    overrides = Overrides(options, catalog, [call for lowering in lowered for call in lowering.calls.values()])
    workflows = _with_echoes(lowered, overrides, purpose)
    return Imported(write(catalog, symbols, workflows, queries, overrides.echoing_sources), workflows, findings.all())


def _with_echoes(
    lowered: list[LoweredWorkflow], overrides: Overrides, purpose: Purpose
) -> dict[LoweredWorkflow, Echoes]:
    """A policy may run several workflows in one query. Otherwise each runs alone."""
    found = {}
    for group in [lowered] if purpose in ("import", "policy") else [[lowering] for lowering in lowered]:
        echoes = Echoes(group, overrides)
        for lowering in group:
            lowering.set_echoing(echoes.values)
            found[lowering] = echoes
    return found


def _add_undeclared_inputs(lowering: LoweredWorkflow) -> bool:
    """Whether the workflow read any."""
    paths = [path for path in lowering.input_paths if path[:1] != (CREDENTIALS,)]
    added = [lowering.cfg.inputs.add_undeclared(path) for path in paths]
    return any(added)


def _declared(workflow: Workflow) -> SchemaNode:
    inputs = SchemaNode()
    inputs.merge(workflow.schema)
    return inputs


def _build_cfg(workflow: Workflow, inputs: SchemaNode) -> WorkflowCfg:
    """A prerequisite, or a workflow that a `goto` names, reads the run's own inputs by a schema of its own."""
    cfg = WorkflowCfg(workflow, inputs)
    for sharer in cfg.input_sharers:
        inputs.merge(sharer.schema, certain=False)
    cfg = WorkflowCfg(workflow, inputs) if cfg.input_sharers else cfg
    for instance in list(cfg.instances):
        instance.inspect()
    return cfg


def _symbol_table(
    catalog: Catalog, cfgs: list[WorkflowCfg], options: Options, purpose: Purpose
) -> tuple[SymbolTable, list[never_learns.NeverLearns]]:
    blocks = [block for cfg in cfgs for block in reversed(g.postorder(cfg.start))]
    sites = [s.site for block in blocks for s in g.statements(block.body) if isinstance(s, g.Call)]
    questions = [never_learns.parse(written, catalog, sites) for written in options.never_learns]
    operations = list(
        dict.fromkeys([party for each in questions for party in each.parties if isinstance(party, OperationParty)])
    )
    fluents, outputs = purpose in ("import", "policy"), purpose != "flows" and not questions
    symbols = SymbolTable(fluents, outputs, operations)
    for service in catalog.services.values():
        symbols.source(service)
    symbols.name_parties(sites)
    for cfg in cfgs:
        symbols.call(cfg.start, cfg.workflow.id)
    return symbols, questions


def _queries(
    lowered: list[LoweredWorkflow], questions: list[never_learns.NeverLearns]
) -> dict[LoweredWorkflow, list[Line]]:
    if not questions:
        return {lowering: [Line("    sometimes completed", lowering.start.span)] for lowering in lowered}
    for each in questions:
        never_learns.require_input(each, lowered)
    found = {x: [each.property(x) for each in questions if each.leaves(x)] for x in lowered}
    return {lowering: properties for lowering, properties in found.items() if properties}
