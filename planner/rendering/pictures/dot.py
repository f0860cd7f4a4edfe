"""Writes graphs and sequence diagrams in Graphviz's DOT."""

import html
from collections.abc import Sequence
from itertools import accumulate

import graphviz

from planner.rendering.pictures.palette import GREY, INK, PALE, RED, colours
from planner.rendering.pictures.plan_graph import Arrow, Box, Caption, Diagram
from planner.rendering.pictures.sequence_diagram import Line, SequenceDiagram, with_place
from planner.rendering.terminal.layout import clip, width, wrap

_FONT = {"fontname": "DejaVu Sans Mono,Menlo,Consolas,monospace", "fontsize": "11", "fontcolor": INK}
_CHARACTER, _LEADING = 6.8, 15  # in points, at that size
_SHAPES = {
    "send": {"shape": "box"},
    "receive": {"shape": "box", "style": "filled,rounded"},
    "after": {"shape": "box", "style": "filled,rounded,dashed"},
    "wait": {"shape": "ellipse", "margin": "0.04"},
    "sense": {"shape": "hexagon", "margin": "0.02"},
    "action": {"shape": "box3d", "margin": "0.14,0.08"},
    "branch": {"shape": "diamond", "margin": "0.02"},
    "let": {"shape": "note"},
    "end": {"shape": "doublecircle", "margin": "0", "fontsize": "9"},
    "done": {"shape": "ellipse", "peripheries": "2", "margin": "0.03"},
    "short": {"shape": "box", "style": "filled,rounded", "peripheries": "2"},
    "failed": {"shape": "doubleoctagon", "margin": "0.03"},
    "fault": {"shape": "box", "style": "filled,diagonals", "margin": "0.16,0.08"},
    "folded": {"shape": "folder", "style": "filled,dashed"},
    "point": {"shape": "circle", "width": "0.14", "height": "0.14", "margin": "0"},
}
_SUSPECT = {"fillcolor": colours("suspect")[0], "color": colours("suspect")[1], "penwidth": "2.6"}


def diagram_dot(diagram: Diagram, prefix: str = "") -> str:
    """`prefix` keeps the ids of several pictures on one page apart."""
    graph = _graph(diagram.title, prefix, nodesep="0.35", ranksep="0.3")
    for number, box in enumerate(diagram.boxes):
        fill, line = colours(box.kind, box.tone)
        attributes = _SHAPES[box.kind] | _attributes(box, line)
        graph.node(f"b{number}", _label(box.caption, line, box.tone), fillcolor=fill, **attributes)
    for arrow in diagram.arrows:
        line = colours(arrow.kind, arrow.tone)[1]
        label = _label(arrow.caption, line, arrow.tone, padded=True) if arrow.caption.lines else None
        style = "dashed" if arrow.kind in ("after", "fault") else "solid"
        style = style if arrow.is_sure else "dotted"
        graph.edge(f"b{arrow.source}", f"b{arrow.target}", label, style=style, **_attributes(arrow, line))
    return str(graph.source)


def _graph(title: str, prefix: str, **layout: str) -> graphviz.Digraph:
    heading = _label(Caption(lines=tuple(wrap(title, 90)))) if title else ""
    return graphviz.Digraph(
        "dylog",
        graph_attr=_FONT | layout | {"id": f"{prefix}picture", "label": heading, "labelloc": "t", "pad": "0.2"},
        node_attr=_FONT | {"style": "filled", "height": "0.3", "width": "0.3", "margin": "0.1,0.05"},
        edge_attr=_FONT | {"arrowsize": "0.7"},
    )


def _attributes(item: Box | Arrow, line: str) -> dict[str, str]:
    marks = {"color": line, "penwidth": "2.6" if item.tone == "planned" else "1.1"}
    # Graphviz expands the backslashes and entities of a tooltip, and may then write an SVG that is not XML.
    tip = clip(item.caption.full, 1000)
    marks["tooltip"] = graphviz.nohtml(tip) if tip and not set(tip) & set("\\&") else " "
    if classes := " ".join(filter(None, [item.kind, item.tone, item.anchor and f"at-{item.anchor}"])):
        marks["class"] = classes
    return marks


def _label(caption: Caption, accent: str = GREY, tone: str = "", padded: bool = False) -> str:
    """An HTML-like label, in which the user's text is only ever character data."""
    ink, margin = {"unsafe": RED, "unused": GREY}.get(tone, INK), " " if padded else ""
    lines = [f'<FONT COLOR="{ink}">{margin}{_escaped(line)}{margin}</FONT>' for line in caption.lines if line]
    if caption.heading:
        colour = GREY if tone == "unused" else accent
        lines.insert(0, f'<FONT POINT-SIZE="9" COLOR="{colour}">{margin}{_escaped(caption.heading)}{margin}</FONT>')
    lines += [f'<FONT POINT-SIZE="9" COLOR="{GREY}"><I>{_escaped(note)}</I></FONT>' for note in caption.notes]
    rows = "".join([f"<TR><TD>{line}</TD></TR>" for line in lines])
    return f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="1">{rows}</TABLE>>' if lines else ""


def _escaped(text: str) -> str:
    return html.escape(text, quote=False).replace("\\", "\\\\").replace("]", "&#93;")


def sequences_dot(sequences: Sequence[SequenceDiagram]) -> str:
    """Side by side. Every position is fixed here; Graphviz only draws."""
    graph = _graph("", "", layout="neato", inputscale="72", splines="line", outputorder="edgesfirst")
    left = 0.0
    for number, sequence in enumerate(sequences):
        left = _Chart(graph, sequence, f"c{number}_", left).draw() + 60
    return str(graph.source)


class _Chart:
    def __init__(self, graph: graphviz.Digraph, sequence: SequenceDiagram, prefix: str, left: float) -> None:
        self.graph, self.sequence, self.prefix, self.count = graph, sequence, prefix, 0
        self.captions = [Caption(lines=tuple(wrap(with_place(line), 44))) for line in sequence.lines]
        widest = max(width(text) for c in self.captions for text in c.lines) if self.captions else 0
        gap = max(widest, *map(width, sequence.parties)) * _CHARACTER + 36
        self.columns = list(accumulate([left + gap / 2] + [gap] * (len(sequence.parties) - 1)))
        self.middle, self.right = (self.columns[0] + self.columns[-1]) / 2, self.columns[-1] + gap / 2

    def draw(self) -> float:
        """Gives the right edge."""
        title = wrap(self.sequence.title, int(2 * (self.right - self.middle) / _CHARACTER))
        self._node(self.middle, -26 - len(title) * _LEADING / 2, Caption(lines=tuple(title)), shape="plain", style="")
        y = 22.0
        for line, caption in zip(self.sequence.lines, self.captions, strict=True):
            y = (self._note if line.sender == line.receiver else self._arrow)(line, caption, y)
        for x, party in zip(self.columns, self.sequence.parties, strict=True):
            head = self._node(x, 0, Caption(lines=(party,)), shape="box", fillcolor="white", color=INK)
            self.graph.edge(head, self._point(x, y + 6), arrowhead="none", color=PALE, style="dashed")
        return self.right

    def _arrow(self, line: Line, caption: Caption, y: float) -> float:
        start, stop = self.columns[line.sender], self.columns[line.receiver]
        height = len(caption.lines) * _LEADING
        first = min(line.sender, line.receiver)
        middle = (self.columns[first] + self.columns[first + 1]) / 2  # over the arrow, and clear of the lifelines
        if line.is_suspect:
            height += 10
            self._node(middle, y + height / 2, caption, shape="box", **_SUSPECT)
        else:
            self._node(middle, y + height / 2, caption, "unsafe" if line.marked else "", shape="plain", style="")
        y += height + 6
        colour = RED if line.marked else colours(line.kind)[1]
        head = "normal" if line.kind == "send" else "vee"
        self.graph.edge(self._point(start, y), self._point(stop, y), color=colour, arrowhead=head, penwidth="1.4")
        return y + 12

    def _note(self, line: Line, caption: Caption, y: float) -> float:
        fill, outline = colours("fault" if line.marked else line.kind)
        height = len(caption.lines) * _LEADING + 12
        x = self.middle if line.is_wide else self.columns[line.sender]
        look = _SUSPECT if line.is_suspect else {"fillcolor": fill, "color": outline}
        self._node(x, y + height / 2, caption, shape="box", **look)
        return y + height + 10

    def _point(self, x: float, y: float) -> str:
        return self._node(x, y, Caption(), shape="point", width="0.01", height="0.01", style="invis")

    def _node(self, x: float, y: float, caption: Caption, tone: str = "", **attributes: str) -> str:
        self.count += 1
        name = f"{self.prefix}{self.count}"
        self.graph.node(name, _label(caption, tone=tone), pos=f"{x:.0f},{-y:.0f}!", tooltip=" ", **attributes)
        return name
