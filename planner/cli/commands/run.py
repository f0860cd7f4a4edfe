"""`dylog run`: proves a plan or an Arazzo workflow, and runs one conversation of it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from planner.cli import arazzo_options as arazzo
from planner.cli import console, run_output
from planner.cli import run_options as opt
from planner.cli.background import sigterm_as_interrupt
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Json, Timeout, open_spec
from planner.cli.watchdog import watched
from planner.importers.arazzo import Options, binding_of, is_workflow
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.plans.graph import Plan
from planner.model.results import Report
from planner.rendering.json import diagnostic_record

if TYPE_CHECKING:
    from planner.runtime.connection_setup import Setup
    from planner.runtime.core.plan_runner import PlanRunner
    from planner.runtime.engine.simulated_peers import SimulatedPeer
    from planner.runtime.result import Result
    from planner.runtime.session import Session
    from planner.runtime.temporal.client import RemoteConversation


def run(
    plan: Annotated[
        str,
        typer.Argument(metavar="PLAN", help="A file from `dylog plan -o`, or an Arazzo workflow.", show_default=False),
    ],
    inputs: opt.Inputs = None,
    input_files: opt.InputFiles = None,
    peer: opt.PeerUrls = None,
    peers: opt.PeersFile = None,
    actions: opt.Actions = None,
    replies: opt.Replies = None,
    simulate: Annotated[bool, typer.Option("--simulate", help="Let chance play the other side.")] = False,
    seed: Annotated[int | None, typer.Option(metavar="N", help="For --simulate.  [default: 0]")] = None,
    interactive: Annotated[bool, typer.Option("--interactive", "-i", help="Play the other side yourself.")] = False,
    spec: Annotated[str | None, typer.Option(metavar="FILE", help="Refuse a plan made for other text.")] = None,
    workflow: arazzo.WorkflowId = None,
    sources: arazzo.Sources = None,
    listen: opt.Listen = None,
    host: opt.Host = "127.0.0.1",
    journal: opt.JournalFile = None,
    no_journal: opt.NoJournal = False,
    name: Annotated[str | None, typer.Option("--id", metavar="ID", help="Name the conversation.")] = None,
    detach: opt.Detach = False,
    patience: opt.Patience = None,
    temporal: opt.Temporal = None,
    task_queue: opt.TaskQueue = "dylog",
    as_json: Json = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Prove a plan again, and carry it out."""
    from planner.runtime import inputs as given
    from planner.runtime.connection_setup import Setup
    from planner.runtime.session import Session, Settings

    rehearsal = {"--replies": replies, "--simulate": simulate, "--interactive": interactive}
    _at_most_one(rehearsal)
    _at_most_one({"--no-journal": no_journal, "--journal": journal, "--temporal": temporal})
    _at_most_one({"--no-journal": no_journal, "--detach": detach})
    if temporal:
        _at_most_one({"--temporal": temporal, **rehearsal, "--peers": peers, "--actions": actions, "--listen": listen})
    if seed is not None and not simulate:
        raise DylogError("--seed goes with --simulate")
    with watched(f"loading {plan}"):
        loaded = _load(plan, spec, arazzo.import_options(workflow, sources), timeout)
    setup = Setup(host=host).with_overrides(peers, peer or (), actions, listen)
    values = given.from_command(loaded.theory, inputs or (), input_files or (), loaded.query)
    has_other_side = replies or simulate or peer or peers or listen or actions or binding_of(loaded.theory)
    settings = Settings(
        timeout=timeout,
        prove=run_output.prove_with_progress,
        warn=run_output.warn,
        observer=run_output.EventPrinter(live=not as_json),
        simulated_peer=peer_simulator(replies, (seed or 0) if simulate else None, interactive or not has_other_side),
        detach=detach,
        patience=patience,
    )
    session = Session(loaded, values, setup, settings)
    run_output.warn_if_unencrypted(session.peers)
    if session.peers and name is None:
        run_output.warn_of_own_conversation(session.role)
    if temporal:
        _print_proof(session.report, as_json)
        result = _run_on_temporal(temporal, task_queue, session, name, as_json)
        return _print_result(result, session.report, f" --temporal {temporal}", as_json)
    with run_output.stdout_to_stderr(as_json):
        result = _run_here(session, name, False if no_journal else journal or None, as_json)
    return _print_result(
        result, session.report, run_output.journal_option(journal) if session.journalled_as else None, as_json
    )


def _at_most_one(options: Mapping[str, object]) -> None:
    given = [option for option, value in options.items() if value]
    if len(given) > 1:
        raise DylogError(f"{given[0]} and {given[1]} do not go together")


def _load(path: str, spec: str | None, options: Options, timeout: float) -> Plan:
    from planner.analysis import planfile

    if is_workflow(path) and os.path.isfile(path) and not planfile.looks_like_plan(path):
        plan = _plan_workflow(path, options, timeout)
    elif spec is None and options != Options():
        raise DylogError("--workflow and --source go with an Arazzo workflow; a plan has them built in")
    else:
        plan = planfile.read(path)
    if spec is not None:
        planfile.require_same_text(plan, open_spec(spec, options), f"`{path}`")
    return plan


def peer_simulator(
    replies: str | None, seed: int | None = None, interactive: bool = False
) -> Callable[[PlanRunner], SimulatedPeer] | None:
    from planner.cli.interactive_peer import InteractivePeer
    from planner.language import read_file
    from planner.runtime.engine.simulated_peers import RandomPeer, ScriptedPeer

    if replies:
        return lambda role: ScriptedPeer(role, read_file(replies))
    if seed is not None:
        return lambda role: RandomPeer(seed)
    return (lambda role: InteractivePeer()) if interactive else None


def _print_proof(report: Report, as_json: bool) -> None:
    if not as_json:
        console.print_out(*run_output.proved_lines(report), "")


def _run_here(session: Session, name: str | None, journal: str | bool | None, as_json: bool) -> Result:
    def on_ready(setup: Setup) -> None:
        _print_declared_servers(session.role.plan, setup)
        _print_proof(session.report, as_json)

    def on_journalled(conversation: str) -> None:
        if name is None:
            console.print_err(f"conversation {conversation}")

    try:
        with sigterm_as_interrupt():
            return session.run(name, journal, on_ready, on_journalled)
    except KeyboardInterrupt:
        if session.journalled_as:
            found_by = run_output.journal_option(journal if isinstance(journal, str) else None)
            console.print_err(f"interrupted; `dylog resume {session.journalled_as}{found_by}` goes on")
        raise


def _run_on_temporal(address: str, queue: str, session: Session, name: str | None, as_json: bool) -> Result:
    from msgspec.structs import replace

    from planner.cli.commands.operations.worker import follow_on_temporal
    from planner.runtime.session import conversation_id

    async def start(remote: RemoteConversation) -> list[str]:
        setup = replace(session.setup, declared_servers=bool(binding_of(session.role.plan.theory)))
        await remote.start(session.role, setup, queue, session.settings.patience)
        if name is None:
            console.print_err(f"conversation {remote.id}")
        return []

    return follow_on_temporal(address, conversation_id(name), start, session.settings.detach, live=not as_json)


def _print_result(result: Result, report: Report, resume_with: str | None, as_json: bool) -> Status:
    if as_json:
        proved = [verdict.name or verdict.text for verdict in report.properties]
        proof = {"proved": proved, "assumptions": [diagnostic_record(item) for item in report.assumptions]}
        console.print_json(run_output.record_of(result, resume_with is not None) | proof)
    if not (as_json and result):
        run_output.print_outcome(result, resume_with)
    return run_output.exit_status([result])


def _plan_workflow(path: str, options: Options, timeout: float) -> Plan:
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


def _print_declared_servers(plan: Plan, setup: Setup) -> None:
    """Where the user gave no address, they may not know whom the descriptions name."""
    binding = binding_of(plan.theory)
    if binding is None or not setup.declared_servers or any(peer.url for peer in setup.peers().values()):
        return
    from planner.runtime.arazzo.effects import declared_servers
    from planner.runtime.transports.peers_file import is_loopback

    for source, urls in declared_servers(plan, binding).items():
        console.print_err(f"{source} is at {', '.join(urls)}")
        if any(url.startswith("http:") and not is_loopback(urlsplit(url).hostname or "") for url in urls):
            run_output.warn(f"messages to {source} cross the network unencrypted", f"use --peer {source}=https://…")
