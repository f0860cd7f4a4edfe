"""`--never-learns PARTY:INPUT`, as a property. A name that fits nothing is an error, since it would hold."""

from collections.abc import Sequence
from typing import NamedTuple

from planner.importers.arazzo.codegen.operands import Line
from planner.importers.arazzo.codegen.procedures import Lowering
from planner.importers.arazzo.codegen.symbol_table import Watched
from planner.importers.arazzo.document.catalog import Catalog, Service
from planner.importers.arazzo.frontend.cfg import Site
from planner.importers.arazzo.input_leaves import CREDENTIALS, Leaf
from planner.language.messages import code, suggest
from planner.model.diagnostics import Diagnostic, DylogError


class Question(NamedTuple):
    parties: Sequence[Service | Watched]
    input: str

    def leaves(self, lowering: Lowering) -> list[Leaf]:
        """Where a workflow does not declare the field, it is inside the leaf that is nearest to it."""
        named = [leaf for leaf in lowering.leaves if self.input in _names(leaf)]
        keys = tuple(self.input.split("."))
        return named or [leaf for leaf in lowering.leaves if _may_hold(leaf, keys)]

    def property(self, lowering: Lowering) -> Line:
        names = lowering.vocabulary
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


def question(written: str, catalog: Catalog, sites: Sequence[Site]) -> Question:
    party, _, name = written.rpartition(":")
    if not party or not name:
        raise DylogError(f"--never-learns takes PARTY:INPUT, not {code(written)}")
    services = {service.name: service for service in catalog.services.values() if service.kind != "arazzo"}
    described = [Watched(s, name) for s in services.values() if s.description for name in s.description.ids]
    known: dict[str, list[Service | Watched]] = {}
    for service in services.values():
        for alias in {service.name, service.written}:
            known.setdefault(alias, []).append(service)
    for watched in dict.fromkeys([*[Watched(site.service, site.operation.name) for site in sites], *described]):
        for prefix in {"", f"{watched.service.name}.", f"{watched.service.written}."}:
            if prefix + watched.operation not in services:
                known.setdefault(prefix + watched.operation, []).append(watched)
    if party not in known:
        hint = suggest(party, known) or f"the sources are {', '.join(services)}"
        raise DylogError(Diagnostic(f"there is no source or operation called {code(party)}", hint=hint))
    return Question(known[party], name.removeprefix("$inputs.").removeprefix("$"))


def require_input(asked: Question, lowered: Sequence[Lowering]) -> None:
    names = list(dict.fromkeys([name for x in lowered for leaf in x.leaves for name in _names(leaf)]))
    if asked.input not in names:
        hint = suggest(asked.input, names) or f"the inputs are {', '.join(names[:20]) or 'none'}"
        raise DylogError(Diagnostic(f"there is no input called {code(asked.input)}", hint=hint))
