"""Cuts a spec down for as long as it still shows its fault."""

from planner.language import load_text
from planner.model.ast import theory as n


def shrink(text, still_faulty):
    """`still_faulty(text)` must be false for a text that does not load."""
    skipped = 0
    while True:
        before = text
        while skipped < len(options := smaller(text)):
            if still_faulty(options[skipped]):
                text = options[skipped]
            else:
                skipped += 1
        if text == before:
            return text
        skipped = 0


def smaller(text):
    theory = load_text(text)
    query = theory.query()
    edits = [(prop.span, "") for prop in query.properties[1:]]
    for program in [query.program, *(clause.body for group in theory.procedures.values() for clause in group)]:
        edits += [edit for part in n.parts(program) for edit in _program_edits(part)]
    laws = [
        law for table in (theory.effects, theory.possible, theory.rules) for group in table.values() for law in group
    ]
    for holder in [*query.properties, *laws]:
        edits += _condition_edits(holder.condition)
    found = [text[: span.start] + new + text[span.end :] for span, new in edits if span.source is theory.sources[0]]
    lines = text.splitlines(keepends=True)
    count = len(query.properties) - 1
    found[count:count] = ["".join(lines[:i] + lines[i + 1 :]) for i in reversed(range(len(lines)))]
    return [option for option in found if len(option) < len(text)]


def _program_edits(program):
    parts = n.children(program)
    yield program.span, "skip"
    if isinstance(program, n.Seq | n.Choice) and len(parts) > 2:
        separator = "; " if isinstance(program, n.Seq) else " | "
        for left_out in parts:
            yield program.span, separator.join(_grouped(part) for part in parts if part is not left_out)
    else:
        yield from ((program.span, _grouped(part)) for part in parts)
    yield from _condition_edits(getattr(program, "condition", None))


def _grouped(program):
    return f"({program.span.text})" if isinstance(program, n.Choice) else program.span.text


def _condition_edits(condition):
    if condition is None:
        return
    parts = [condition.condition] if isinstance(condition, n.Not) else getattr(condition, "conditions", ())
    for new in ("true", "false", *(part.span.text for part in parts)):
        yield condition.span, new
    for part in parts:
        yield from _condition_edits(part)
