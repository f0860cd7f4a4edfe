"""The data-flow diagram: a box for each party, and on the arrow to it all that it can learn."""

from planner.analysis.views.data_flow import DataFlow
from planner.rendering.pictures.plan_graph import Arrow, Box, Caption, Diagram, Tone, captioned
from planner.rendering.terminal.layout import escape_controls, wrap

_COLUMNS = 40


def data_flow_diagram(name: str, flow: DataFlow) -> Diagram:
    """An arrow's list is never cut short, since a reader takes what is not on it to be safe."""
    scope = "secrets, inputs and values from others. What a decision gives away is a question for hides."
    diagram = Diagram(f"who can learn what in {name}: {scope}")
    agent = diagram.add(Box("send", captioned("agent", flow.agent)))
    for party in flow.parties:
        rows = [row for row in flow.rows if row.agent == party]
        texts = [row.subject + ("" if row.answers == ("holds",) else " (unknown)") for row in rows]
        lines = [line for text in texts or ["none of them"] for line in wrap(escape_controls(text), _COLUMNS)]
        caption = Caption("can learn", tuple(lines), escape_controls(", ".join(texts)))
        tone: Tone = "" if rows else "unused"
        note = diagram.add(Box("let", caption, tone))  # a mere label could be read as that of the next arrow
        box = diagram.add(Box("receive", captioned("", party)))
        diagram.arrows += [Arrow(agent, note, "send", tone=tone), Arrow(note, box, "send", tone=tone)]
    return diagram
