"""What `dylog run` does first with an Arazzo workflow: plan it, and say where its calls will go."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import typer

from planner.cli import console
from planner.cli.conversing import warn
from planner.cli.options import open_spec
from planner.importers import Options, binding_of
from planner.model.plans import Plan
from planner.model.source import Diagnostic, DylogError

if TYPE_CHECKING:
    from planner.runtime.setup import Setup


def planned(path: str, options: Options, timeout: float) -> Plan:
    from planner.analysis.planning import find_plan
    from planner.rendering.tree import planning_lines
    from planner.runtime.workflows.world import require_runnable

    theory = open_spec(path, options)
    binding = binding_of(theory)
    assert binding
    if len(theory.queries) > 1:
        hint = f"choose one with --workflow: {', '.join([entrance.id for entrance in binding.entrances.values()])}"
        raise DylogError(Diagnostic(f"`{path}` has several workflows", hint=hint))
    require_runnable(theory, theory.query(), binding)
    planning = find_plan(theory, theory.query(), timeout)
    if planning.plan is None:
        console.note(*planning_lines(planning, None, plain=not console.is_unicode()))
        raise typer.Exit(console.status_of([planning.status]))
    return planning.plan


def tell_of_servers(plan: Plan, setup: Setup) -> None:
    """Where the user gave no address, they may not know whom the descriptions name."""
    binding = binding_of(plan.theory)
    if binding is None or not setup.declared_servers or any(peer.url for peer in setup.peers().values()):
        return
    from planner.runtime.peers import is_loopback
    from planner.runtime.workflows.world import declared_servers

    for source, urls in declared_servers(plan, binding).items():
        console.note(f"{source} is at {', '.join(urls)}")
        if any(url.startswith("http:") and not is_loopback(urlsplit(url).hostname or "") for url in urls):
            warn(f"messages to {source} cross the network unencrypted", f"use --peer {source}=https://…")
