"""Writes graphs and sequence diagrams in Mermaid, which a README on a code host shows as a picture."""

import re
from collections.abc import Sequence

from planner.rendering.pictures.palette import INK, colours
from planner.rendering.pictures.plan_graph import Box, Caption, Diagram
from planner.rendering.pictures.sequence_diagram import Line, SequenceDiagram, with_place
from planner.rendering.terminal.layout import wrap

_BRACKETS = {
    "send": ("[", "]"),
    "receive": ("(", ")"),
    "after": ("(", ")"),
    "wait": ("([", "])"),
    "sense": ("{{", "}}"),
    "action": ("[[", "]]"),
    "branch": ("{", "}"),
    "let": ("[/", "/]"),
    "end": ("(((", ")))"),
    "done": ("(((", ")))"),
    "short": ("[/", "\\]"),
    "failed": ("[\\", "/]"),
    "fault": (">", "]"),
    "folded": ("[(", ")]"),
    "point": ("((", "))"),
}
# Mermaid reads Markdown, HTML, icons and formulas in a label. Only what is plain in all of them stays as it is.
_SPECIAL = re.compile(r"[^\w ,()=?\x80-\U0010ffff-]|(?<![^\W_])_|_(?![^\W_])|^-|[\ufb02\xb0\xb6]")


def diagram_mermaid(diagram: Diagram) -> str:
    lines = ["flowchart TD"]
    for number, box in enumerate(diagram.boxes):
        opening, closing = _BRACKETS[box.kind]
        lines.append(f'b{number}{opening}"{_label(box.caption) or " "}"{closing}:::{_style(box)}')
    for number, arrow in enumerate(diagram.arrows):
        thin = "-.->" if arrow.kind in ("after", "fault") or not arrow.is_sure else "-->"
        link = "==>" if arrow.tone == "planned" and arrow.is_sure else thin
        label = f'|"{_label(arrow.caption)}"|' if arrow.caption.lines else ""
        lines.append(f"b{arrow.source} {link}{label} b{arrow.target}")
        if arrow.tone in ("unsafe", "unused"):
            lines.append(f"linkStyle {number} stroke:{colours('', arrow.tone)[1]}")
    for name, box in {_style(box): box for box in diagram.boxes}.items():
        fill, line = colours(box.kind, box.tone)
        thick = ",stroke-width:3px" if box.tone == "planned" else ""
        lines.append(f"classDef {name} fill:{fill},stroke:{line},color:{INK}{thick}")
    return "\n    ".join(lines) + "\n"


def sequences_mermaid(sequences: Sequence[SequenceDiagram]) -> str:
    """One below the other."""
    parties = list(dict.fromkeys([party for sequence in sequences for party in sequence.parties]))
    lines = ["sequenceDiagram", *[f"participant p{n} as {_escaped(party)}" for n, party in enumerate(parties)]]
    everyone = f"p0,p{len(parties) - 1}"
    for sequence in sequences:
        names = [f"p{parties.index(party)}" for party in sequence.parties]
        lines.append(f"Note over {everyone}: {_wrapped(sequence.title)}")
        for line in sequence.lines:
            drawn = _statement(line, names, everyone)
            tint = "255, 210, 0, 0.3" if line.is_suspect else "220, 40, 40, 0.2"
            is_tinted = line.is_suspect or line.marked or line.kind == "fault"
            lines += [f"rect rgba({tint})", drawn, "end"] if is_tinted else [drawn]
    return "\n    ".join(lines) + "\n"


def _statement(line: Line, names: list[str], everyone: str) -> str:
    text = _wrapped(with_place(line))
    if line.sender == line.receiver:
        return f"Note over {everyone if line.is_wide else names[line.sender]}: {text}"
    return f"{names[line.sender]}{'->>' if line.kind == 'send' else '-->>'}{names[line.receiver]}: {text}"


def _style(box: Box) -> str:
    return f"{box.tone or 'step'}_{box.kind}"  # a bare `end` is a keyword


def _label(caption: Caption) -> str:
    return "<br>".join([_escaped(line) for line in (caption.heading, *caption.lines, *caption.notes) if line])


def _wrapped(text: str) -> str:
    return "<br>".join(map(_escaped, wrap(text, 40)))


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda match: f"#{ord(match[0])};", text)
