"""Turns `--never-learns PARTY:INPUT` into a property. A name that fits nothing is an error, since it would hold."""

from collections.abc import Sequence
from typing import NamedTuple

from planner.importers.arazzo.codegen.operands import Line
from planner.importers.arazzo.codegen.procedures import LoweredWorkflow
from planner.importers.arazzo.codegen.symbol_table import OperationParty
from planner.importers.arazzo.document.catalog import Catalog, Service
from planner.importers.arazzo.frontend.cfg import CallSite
from planner.importers.arazzo.ir.input_leaves import CREDENTIALS, Leaf
from planner.language.messages import code, suggest
from planner.model.diagnostics import Diagnostic, DylogError


class NeverLearns(NamedTuple):
    parties: Sequence[Service | OperationParty]
    input: str

    def leaves(self, lowering: LoweredWorkflow) -> list[Leaf]:
        """Where a workflow does not declare the field, it is inside the leaf that is nearest to it."""
        named = [leaf for leaf in lowering.leaves if self.input in _names(leaf)]
        keys = tuple(self.input.split("."))
        return named or [leaf for leaf in lowering.leaves if _may_hold(leaf, keys)]

    def property(self, lowering: LoweredWorkflow) -> Line:
        names = lowering.symbols
        parties = [names.source(p) if isinstance(p, Service) else names.operation(p.operation) for p in self.parties]
        cases = [f"learns({party}, ${names.input(leaf)})" for party in parties for leaf in self.leaves(lowering)]
        return Line(f"    never {' or '.join(dict.fromkeys(cases))}", lowering.start.span)


def _names(leaf: Leaf) -> list[str]:
    """Its own, and those of the objects around it."""
    keys = leaf.name.removeprefix(f"{CREDENTIALS}.").split(".")
    return [".".join(keys[:count]) for count in range(1, len(keys) + 1)]


def _may_hold(leaf: Leaf, keys: tuple[str, ...]) -> bool:
    path = tuple([key for key in leaf.path if key is not None])
    return leaf.type == "text" and Leaf(path, besides=leaf.besides).overlaps(keys)


def parse(written: str, catalog: Catalog, sites: Sequence[CallSite]) -> NeverLearns:
    declared = {name for workflow in catalog.all_workflows() for name in workflow.inputs.fields}
    party, _, name = written.partition(":")
    if name not in declared:  # an input's own name may hold a colon, or start with a dollar
        party, _, name = written.rpartition(":")
        is_own = name.partition(".")[0] in declared
        name = name if is_own else name.removeprefix("$inputs.").removeprefix("$")
    if not party or not name:
        raise DylogError(f"--never-learns takes PARTY:INPUT, not {code(written)}")
    services = {service.name: service for service in catalog.services.values() if service.kind != "arazzo"}
    described = [OperationParty(s, name) for s in services.values() if s.description for name in s.description.ids]
    known: dict[str, list[Service | OperationParty]] = {}
    for service in services.values():
        for alias in {service.name, service.local_name}:
            known.setdefault(alias, []).append(service)
    called = [OperationParty(site.service, site.operation.name) for site in sites]
    for each in dict.fromkeys([*called, *described]):
        for prefix in {"", f"{each.service.name}.", f"{each.service.local_name}."}:
            if prefix + each.operation not in services:
                known.setdefault(prefix + each.operation, []).append(each)
    if party not in known:
        hint = suggest(party, known) or f"the sources are {', '.join(services)}"
        raise DylogError(Diagnostic(f"there is no source or operation called {code(party)}", hint=hint))
    return NeverLearns(known[party], name)


def require_input(asked: NeverLearns, lowered: Sequence[LoweredWorkflow]) -> None:
    names = list(dict.fromkeys([name for x in lowered for leaf in x.leaves for name in _names(leaf)]))
    if asked.input not in names:
        hint = suggest(asked.input, names) or f"the inputs are {', '.join(names[:20]) or 'none'}"
        raise DylogError(Diagnostic(f"there is no input called {code(asked.input)}", hint=hint))
