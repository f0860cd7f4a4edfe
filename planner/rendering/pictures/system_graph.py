"""Draws a system: a box for each role, and for each channel an arrow with its kind and its messages."""

from collections.abc import Sequence

from planner.analysis.views.system_map import links
from planner.model.ast import theory as n
from planner.model.ast.channels import RELIABLE
from planner.model.logic.terms import show
from planner.rendering.pictures.plan_graph import Arrow, Box, Diagram, captioned


def system_diagram(roles: Sequence[n.Theory]) -> Diagram:
    assert roles[0].system
    diagram = Diagram(f"system {roles[0].system.name}")
    boxes = {show(role.agent): diagram.add(Box("send", captioned("role", show(role.agent)))) for role in roles}
    for link in links(roles):
        ends = [show(link.sender), show(link.receiver)]
        for name in [name for name in ends if name not in boxes]:
            boxes[name] = diagram.add(Box("folded", captioned("has no role", name)))
        is_faulty = link.kind._replace(selective=False, bound=None) != RELIABLE
        caption = captioned(str(link.kind), ", ".join(link.messages))
        diagram.arrows.append(Arrow(boxes[ends[0]], boxes[ends[1]], "after" if is_faulty else "", caption))
    return diagram
