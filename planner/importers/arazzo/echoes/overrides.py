"""`--echoes` and `--fresh`: the user's word on whether a source, or one field of a response, can echo."""

from collections.abc import Sequence

from planner.importers.arazzo import Options
from planner.importers.arazzo.codegen.procedures import LoweredCall
from planner.importers.arazzo.document.catalog import Catalog
from planner.importers.arazzo.frontend.cfg import CallSite
from planner.importers.arazzo.ir.expr import field_name, is_within, response_fields
from planner.importers.openapi.pointers import Path, pointer
from planner.language.messages import code, suggest
from planner.model.diagnostics import Diagnostic, DylogError


class Overrides:
    """A name that fits nothing is an error: a misspelt `--echoes` would leave the trust in place."""

    def __init__(self, options: Options, catalog: Catalog, calls: Sequence[LoweredCall]) -> None:
        self._calls = calls
        self._sources = [name for name, service in catalog.services.items() if service.kind != "arazzo"]
        self.echoing_sources = sorted({name for name in options.echoes if name in self._sources})
        self._echoing = self._resolve("--echoes", [name for name in options.echoes if name not in self._sources])
        self._fresh = self._resolve("--fresh", options.fresh)

    def echoes(self, site: CallSite, field: Path) -> bool | None:
        """None where the user said nothing. A field wins over its source, and `--echoes` of a field over `--fresh`."""
        if any(_overlap(field, named) for named in self._echoing.get(site, ())):
            return True
        if any(is_within(field, named) for named in self._fresh.get(site, ())):
            return False
        return True if site.service.name in self.echoing_sources else None

    def _resolve(self, option: str, names: Sequence[str]) -> dict[CallSite, list[Path]]:
        applies = _overlap if option == "--echoes" else is_within
        found: dict[CallSite, list[Path]] = {}
        for name in names:
            named = [(call, path) for call in self._calls for path in _named_fields(call, name)]
            if not any(applies(field, path) for call, path in named for field in _known_fields(call)):
                raise self._unknown(option, name)
            for call, path in named:
                found.setdefault(call.site, []).append(path)
        return found

    def _unknown(self, option: str, name: str) -> DylogError:
        known = [field_name(call.http_call.name, field) for call in self._calls for field in _known_fields(call)]
        what = "a field of a response that this workflow reads"
        if option == "--echoes":
            known, what = [*self._sources, *known], f"an API or {what}"
        known = list(dict.fromkeys(known))
        hint = suggest(name, known) or f"it can name {', '.join(known[:20]) or 'none'}"
        return DylogError(Diagnostic(f"{option} names {code(name)}, which is not {what}", hint=hint))


def _overlap(a: Path, b: Path) -> bool:
    return is_within(a, b) or is_within(b, a)


def _known_fields(call: LoweredCall) -> list[Path]:
    return [field for field in call.fields if field[:1] in (("body",), ("header",))]


def _named_fields(call: LoweredCall, name: str) -> list[Path]:
    """A name is the step or its operation, and then `body`, `body#/POINTER`, `header.NAME` or one of its outputs."""
    site = call.site
    owners = {call.http_call.name, site.name, site.operation.name, f"{site.service.name}.{site.operation.name}"}
    found: list[Path] = []
    for part in [name.removeprefix(f"{owner}.") for owner in owners if name.startswith(f"{owner}.")]:
        start, _, keys = part.partition("#")
        if start == "body" and (path := pointer(keys)) is not None:
            found.append(("body", *path))
        elif part.startswith("header."):
            found.append(("header", part.removeprefix("header.").lower()))
        elif part in site.outputs:
            found += response_fields(site.outputs[part])
    return found
