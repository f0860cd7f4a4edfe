"""What `--with` names."""

from __future__ import annotations

from typing import TYPE_CHECKING

from planner.cli.options import open_spec

if TYPE_CHECKING:
    from planner.analysis.composing import Peer


def open_peer(argument: str) -> Peer:
    from planner.analysis import composing, planfile

    path, query = composing.split(argument)
    if not planfile.is_meant(path):
        return composing.Peer(open_spec(path), query)
    plan = planfile.read(path)
    return composing.Peer(plan.theory, planfile.query_in(plan, plan.theory, query).name, plan.graph)
