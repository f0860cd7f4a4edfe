"""`dylog run`."""

from __future__ import annotations

import os
import shlex
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from planner.cli import arazzo_options as arazzo
from planner.cli import console
from planner.cli import run_options as c
from planner.cli.commands import run as preparing
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Json, Timeout, open_spec
from planner.cli.run_options import warn
from planner.importers.arazzo import Options, binding_of, is_workflow
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.plans.graph import Plan
from planner.model.results import Report

if TYPE_CHECKING:
    from planner.runtime.connection_setup import Setup
    from planner.runtime.core.plan_runner import PlanRunner
    from planner.runtime.engine.engine import Engine
    from planner.runtime.engine.simulated_peers import SimulatedPeer
    from planner.runtime.session import Result
    from planner.runtime.temporal.client import RemoteConversation


def run(
    plan: Annotated[
        str,
        typer.Argument(metavar="PLAN", help="A file from `dylog plan -o`, or an Arazzo workflow.", show_default=False),
    ],
    inputs: c.Inputs = None,
    input_files: c.InputFiles = None,
    peer: c.PeerUrls = None,
    peers: c.PeersFile = None,
    actions: c.Actions = None,
    replies: c.Replies = None,
    simulate: Annotated[bool, typer.Option("--simulate", help="Let chance play the other side.")] = False,
    seed: Annotated[int | None, typer.Option(metavar="N", help="For --simulate.  [default: 0]")] = None,
    interactive: Annotated[bool, typer.Option("--interactive", "-i", help="Play the other side yourself.")] = False,
    spec: Annotated[str | None, typer.Option(metavar="FILE", help="Refuse a plan made for other text.")] = None,
    workflow: arazzo.WorkflowId = None,
    sources: arazzo.Sources = None,
    listen: c.Listen = None,
    host: c.Host = "127.0.0.1",
    journal: c.JournalFile = None,
    no_journal: c.NoJournal = False,
    name: Annotated[str | None, typer.Option("--id", metavar="ID", help="Name the conversation.")] = None,
    detach: c.Detach = False,
    patience: c.Patience = None,
    temporal: c.Temporal = None,
    task_queue: c.TaskQueue = "dylog",
    as_json: Json = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Prove a plan again, and carry it out."""
    from planner.runtime import inputs as given
    from planner.runtime.connection_setup import Setup, connect, require_complete
    from planner.runtime.core.step_cache.runner import PractisedRole
    from planner.runtime.engine.engine import Engine

    rehearsed = [
        o for o, on in (("--replies", replies), ("--simulate", simulate), ("--interactive", interactive)) if on
    ]
    _at_most_one(*rehearsed)
    _at_most_one(
        *[o for o, on in (("--no-journal", no_journal), ("--journal", journal), ("--temporal", temporal)) if on]
    )
    _at_most_one(*["--no-journal"] * no_journal, *["--detach"] * detach)
    if temporal:
        local = [o for o, on in (("--peers", peers), ("--actions", actions), ("--listen", listen)) if on]
        _at_most_one("--temporal", *rehearsed, *local)
    if seed is not None and not simulate:
        raise DylogError("--seed goes with --simulate")
    loaded = _load(plan, spec, arazzo.import_options(workflow, sources), timeout)
    if temporal and binding_of(loaded.theory):
        raise DylogError("an Arazzo workflow runs on the local journal, not with --temporal")
    setup = Setup(host=host, declared_servers=bool(binding_of(loaded.theory)) and not rehearsed)
    setup = setup.with_overrides(peers, peer or (), actions, listen).for_plan(loaded)
    values, known = given.from_command(loaded.theory, inputs or (), input_files or (), loaded.query), setup.peers()
    report = prove_with_progress(loaded, timeout)
    role = PractisedRole(loaded, values)
    c.warn_of(known)
    if temporal:
        _announce(report, as_json)
        result = _hand_over(temporal, task_queue, role, setup, name, patience, detach, as_json)
        return _finish(result, report, f" --temporal {temporal}", as_json)
    is_real = bool(peer or peers or listen or setup.declared_servers or (actions and not rehearsed))
    simulated_peer = stand_in_for(
        role, replies, (seed or 0) if simulate else None, interactive or not (rehearsed or is_real)
    )
    with c.prints_aside(as_json):
        effects = connect(known, setup.functions(), plan=loaded, declared_servers=setup.declared_servers)
    engine = Engine(effects, None, simulated_peer, detach=detach)
    engine.patience = engine.patience if patience is None else patience
    engine.observer, engine.warn = c.tell_asides if as_json else c.tell_all, c.warn_about
    require_complete(role, engine.effects, simulated=simulated_peer is not None)
    preparing.tell_of_servers(loaded, setup)
    found_by = f" --journal {shlex.quote(journal)}" if journal else ""
    with ExitStack() as stack, c.prints_aside(as_json):
        if not no_journal and (journal or is_real or detach):
            from planner.runtime.journal.store import Journal

            engine.journal = stack.enter_context(closing(Journal(journal)))
            engine.journal.setup = setup
        _announce(report, as_json)
        result = _conduct(engine, role, setup, name, found_by)
    if result and (unused := getattr(simulated_peer, "unused", 0)):
        c.warn(f"the plan ended with {unused} of the lines of {replies} unused")
    return _finish(result, report, found_by if engine.journal else None, as_json)


def _at_most_one(*options: str) -> None:
    if len(options) > 1:
        raise DylogError(f"{options[0]} and {options[1]} do not go together")


def _load(path: str, spec: str | None, options: Options, timeout: float) -> Plan:
    from planner.analysis import planfile

    if is_workflow(path) and os.path.isfile(path) and not planfile.is_meant(path):
        plan = preparing.planned(path, options, timeout)
    elif spec is None and options != Options():
        raise DylogError("--workflow and --source go with an Arazzo workflow; a plan has them built in")
    else:
        plan = planfile.read(path)
    if spec is not None:
        planfile.require_same_text(plan, open_spec(spec, options), f"`{path}`")
    return plan


def prove_with_progress(plan: Plan, timeout: float) -> Report:
    """Shows the run that refutes a plan, before the plan is refused."""
    from planner.cli.background import with_progress
    from planner.rendering.terminal.verdicts import report_lines
    from planner.runtime.reverify import Unproved, prove

    if plan.theory.life:
        console.print_err(
            f"only the plan is carried out: `dylog society` also runs the reactions of {plan.theory.agent}"
        )
    try:
        return with_progress("proving the plan", lambda: prove(plan, timeout))
    except Unproved as refusal:
        console.print_err(*report_lines(refusal.report))
        if refusal.report.verdict == "unknown":
            console.print_diagnostics(*refusal.diagnostics)
            raise typer.Exit(Status.UNKNOWN) from None
        raise


def stand_in_for(
    role: PlanRunner, replies: str | None, seed: int | None = None, interactive: bool = False
) -> SimulatedPeer | None:
    from planner.cli.interactive_peer import InteractivePeer
    from planner.language import read_file
    from planner.runtime.engine.simulated_peers import RandomPeer, ScriptedPeer

    if replies:
        return ScriptedPeer(role, read_file(replies))
    return RandomPeer(seed) if seed is not None else InteractivePeer() if interactive else None


def _announce(report: Report, as_json: bool) -> None:
    if not as_json:
        console.print_out(*c.proved_lines(report), "")


def _conduct(engine: Engine, role: PlanRunner, setup: Setup, name: str | None, found_by: str) -> Result:
    from planner.runtime import session
    from planner.runtime.engine.driver import Driver

    def start() -> list[Driver]:
        started.append(driver := session.start(engine, role, name))
        if engine.journal and name is None:
            console.print_err(f"conversation {driver.durable.state.id}")
        return started

    started: list[Driver] = []
    try:
        return session.complete(session.see_through(engine, start, setup, setup.peers(), role.agent))[0]
    except KeyboardInterrupt:
        if started and engine.journal:
            console.print_err(f"interrupted; `dylog resume {started[0].durable.state.id}{found_by}` goes on")
        raise


def _hand_over(
    address: str,
    queue: str,
    role: PlanRunner,
    setup: Setup,
    name: str | None,
    patience: float | None,
    detach: bool,
    as_json: bool,
) -> Result:
    from planner.cli.commands.worker import follow_on_temporal
    from planner.runtime.session import conversation_id

    async def start(remote: RemoteConversation) -> None:
        await remote.start(role, setup, queue, patience)
        if name is None:
            console.print_err(f"conversation {remote.id}")

    return follow_on_temporal(address, conversation_id(name), start, detach, live=not as_json)


def _finish(result: Result, report: Report, resume_with: str | None, as_json: bool) -> Status:
    if as_json:
        proved = [verdict.text for verdict in report.properties]
        console.print_json(c.record_of(result, resume_with is not None) | {"proved": proved})
    if not (as_json and result):
        c.conclude(result, resume_with)
    return c.exit_status([result])


if TYPE_CHECKING:
    from planner.runtime.connection_setup import Setup


def planned(path: str, options: Options, timeout: float) -> Plan:
    from planner.analysis.plan import find_plan
    from planner.rendering.terminal.plan_tree import planning_lines
    from planner.runtime.arazzo.effects import require_runnable

    theory = open_spec(path, options)
    binding = binding_of(theory)
    assert binding
    if len(theory.queries) > 1:
        hint = f"choose one with --workflow: {', '.join([entrance.id for entrance in binding.workflows.values()])}"
        raise DylogError(Diagnostic(f"`{path}` has several workflows", hint=hint))
    require_runnable(theory, theory.query(), binding)
    planning = find_plan(theory, theory.query(), timeout)
    if planning.plan is None:
        console.print_err(*planning_lines(planning, None, plain=not console.is_unicode()))
        raise typer.Exit(console.status_of([planning.status]))
    return planning.plan


def tell_of_servers(plan: Plan, setup: Setup) -> None:
    """Where the user gave no address, they may not know whom the descriptions name."""
    binding = binding_of(plan.theory)
    if binding is None or not setup.declared_servers or any(peer.url for peer in setup.peers().values()):
        return
    from planner.runtime.arazzo.effects import declared_servers
    from planner.runtime.transports.peers_file import is_loopback

    for source, urls in declared_servers(plan, binding).items():
        console.print_err(f"{source} is at {', '.join(urls)}")
        if any(url.startswith("http:") and not is_loopback(urlsplit(url).hostname or "") for url in urls):
            warn(f"messages to {source} cross the network unencrypted", f"use --peer {source}=https://…")
