"""Renames a symbol everywhere, or refuses where that could change what a spec means."""

from collections.abc import Sequence

from planner.editor.checking import check
from planner.editor.navigation import Reference, imported, references, references_in, sharing_specs, sources_of
from planner.editor.statements import statements
from planner.editor.symbols import BUILT_IN, occurrences
from planner.editor.workspace import Workspace
from planner.language.files import is_in_library
from planner.language.messages import code
from planner.language.syntax.lexer import scan
from planner.model.diagnostics import DylogError, Span


def renameable(workspace: Workspace, here: Reference) -> list[Span]:
    """The places to change. Raises DylogError if there may be others, or if one is not the user's to change."""
    symbol, name = here.symbol, code(here.symbol.name)
    if symbol.kind == "field":
        raise DylogError(f"{name} is a field, and its name is part of the data that peers send")
    if symbol.kind in ("name", "type") and symbol.name in BUILT_IN:
        raise DylogError(f"{name} is built in")
    spans = [each.span for each in references(workspace, here)]
    for span in spans:
        if span.source.marks or is_in_library(span.source.name):
            raise DylogError(f"{name} is also in {code(span.source.name)}, which is imported or in the library")
    if symbol.kind != "variable":
        _require_readable(workspace, sharing_specs(workspace, here), symbol.name)
    return spans


def _require_readable(workspace: Workspace, specs: Sequence[str], name: str) -> None:
    for spec in specs:
        if not all(map(workspace.is_dylog, workspace.files_of(spec))) and not imported(workspace, spec):
            raise DylogError(f"what {code(spec)} imports cannot be read, and may have {code(name)}; mend that first")
    for source in sources_of(workspace, specs):
        for word in [word for each in statements(source.text) if not each.tree for word in each.lexemes]:
            if word.text.lstrip("$").partition("@")[0] == name:
                place = Span(source, word.start, word.end).place
                raise DylogError(f"{code(name)} is in a statement with an error of syntax, at {place}; mend that first")


def rename(workspace: Workspace, here: Reference, written: str) -> tuple[list[Span], str]:
    """The places, and the text for each."""
    spans, specs = renameable(workspace, here), sharing_specs(workspace, here)
    name = _new_name(here, written)
    if name == here.symbol.name:
        return [], name
    known = references_in([here.span.source] if here.symbol.kind == "variable" else sources_of(workspace, specs))
    for other in known:
        if other.symbol._replace(arity=here.symbol.arity) == here.symbol._replace(name=name):
            raise DylogError(f"{code(name)} is in use already, at {other.span.place}")
    after = workspace.edited({path: _replaced(spans, path, name) for path in {span.source.name for span in spans}})
    for source in {span.source for span in spans}:
        if len(occurrences(after.buffers[source.name])) != len(occurrences(source.text)):
            raise DylogError(f"{code(name)} would be read as a keyword")
    for spec in specs:
        if (errors := check(after, spec).errors) and len(errors) > len(check(workspace, spec).errors):
            raise DylogError(f"with that name, {code(spec)} would have an error: {errors[0].message}")
    return spans, name


def _new_name(here: Reference, written: str) -> str:
    is_variable = here.symbol.kind == "variable"
    words = list(scan(written.removeprefix("$") if here.symbol.kind == "input" else written))
    if (
        [word.kind for word in words] != ["VARIABLE" if is_variable else "NAME"]
        or written == "_"
        or {"@", "%"} & {*written}
    ):
        rule = "a variable begins with a capital" if is_variable else "a name begins with a small letter"
        raise DylogError(f"{code(written)} will not do: {rule}, and is one word")
    if here.symbol.kind in ("name", "type") and words[0].text in BUILT_IN:
        raise DylogError(f"{code(written)} is built in")
    return words[0].text


def _replaced(spans: Sequence[Span], path: str, name: str) -> str:
    own = sorted([span for span in spans if span.source.name == path], key=lambda span: -span.start)
    text = own[0].source.text
    for span in own:
        text = text[: span.start] + name + text[span.end :]
    return text
