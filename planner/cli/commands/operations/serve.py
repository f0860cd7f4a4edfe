"""`dylog serve`: plays a role over HTTP for any number of callers."""

from __future__ import annotations

import asyncio
import logging
import ssl
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from planner.cli import console, logs, quantities, run_output
from planner.cli import run_options as opt
from planner.cli.background import until_signalled
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, QueryName, Timeout, open_spec
from planner.cli.watchdog import watched
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.plans.graph import Plan
from planner.runtime import limits
from planner.runtime.core.conversation import Command, SetAside, State

if TYPE_CHECKING:
    from planner.runtime.engine.driver import Driver


def serve(
    spec: Annotated[
        str, typer.Argument(metavar="SPEC", help="A .dylog file, SYSTEM:ROLE, or a plan file.", show_default=False)
    ],
    query: QueryName = None,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 0,
    host: opt.Host = "127.0.0.1",
    inputs: opt.Inputs = None,
    input_files: opt.InputFiles = None,
    peer: opt.PeerUrls = None,
    peers: opt.PeersFile = None,
    actions: opt.Actions = None,
    journal: opt.JournalFile = None,
    no_journal: opt.NoJournal = False,
    certificate: Annotated[
        str | None, typer.Option(metavar="FILE", help="Speak TLS. A PEM file with the key and its certificates.")
    ] = None,
    max_open: Annotated[
        int, typer.Option(metavar="N", min=1, help="How many conversations may be open; half for one caller.")
    ] = limits.OPEN_CONVERSATIONS,
    expire_after: Annotated[
        str, typer.Option(metavar="DURATION", help="Break off a wait that has no `after` this late, or `never`.")
    ] = "30d",
    retain: Annotated[
        str,
        typer.Option(
            metavar="DURATION",
            help="Prune a conversation this long after its end. [default: for ever]",
            show_default=False,
        ),
    ] = "never",
    forget_ids_after: opt.ForgetIdsAfter = opt.FORGET_IDS_AFTER,
    grace: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="After SIGTERM, wait this long for calls that have left.")
    ] = limits.SHUTDOWN_SECONDS,
    monitor: Annotated[
        str | None, typer.Option(metavar="[HOST:]PORT", help="Serve /health and /metrics here too, with no token.")
    ] = None,
    log_format: logs.LogFormat = logs.Format.text,
    quiet: Annotated[bool, typer.Option("--quiet", help="Log only the conversations that do not complete.")] = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Play a role over HTTP, for any number of callers."""
    from planner.runtime import inputs as given
    from planner.runtime.connection_setup import Setup
    from planner.runtime.server.lifecycle import Address, Hooks
    from planner.runtime.server.upkeep import Policy
    from planner.runtime.session import Session, Settings
    from planner.runtime.transports.peers_file import is_loopback

    logs.start(log_format)
    expiry = quantities.duration_or_never("--expire-after", expire_after)
    forgetting = quantities.duration_or_never("--forget-ids-after", forget_ids_after)
    policy = Policy(max_open, grace, expiry, quantities.duration_or_never("--retain", retain), forgetting)
    if journal and no_journal:
        raise DylogError("--journal and --no-journal do not go together")
    if no_journal and policy.retain is not None:
        raise DylogError("--retain and --no-journal do not go together")
    setup = Setup().with_overrides(peers, peer or (), actions, None)
    address = Address(host, port, _tls(certificate), None if monitor is None else _monitor_address(monitor))
    with watched(f"loading {spec}"):
        plan = _plan_of(spec, query, timeout)
    values = given.from_command(plan.theory, inputs or (), input_files or (), plan.query)
    settings = Settings(
        timeout=timeout, prove=run_output.prove_with_progress, warn=run_output.warn, observer=_log_set_aside
    )
    session = Session(plan, values, setup, settings)
    with run_output.stdout_to_stderr():
        hooks = Hooks(partial(_log_stop, quiet=quiet), _log_outage)
        server = session.server(address, False if no_journal else journal, policy, hooks)

    async def main() -> None:
        async with server as running:
            console.print_out(running.url)
            logs.event("started", f"serving {plan.query.name} at {running.url}", url=running.url)
            if running.monitor_url:
                logs.event("monitoring", f"health and metrics are at {running.monitor_url}", url=running.monitor_url)
            console.print_err(*run_output.proved_lines(session.report))
            run_output.warn_if_unencrypted(session.peers)
            run_output.warn_of_copies(session.role)
            if not address.tls and not is_loopback(host):
                run_output.warn(
                    "tokens and messages cross the network unencrypted", "use --certificate, or a TLS proxy"
                )
            for problem in running.unrecovered:
                run_output.warn(problem.diagnostics[0].message)
            try:
                await running.until_failure()
            finally:
                logs.event("stopping", f"stopping; calls that have left get {grace:g} s")

    asyncio.run(until_signalled(main()))
    logs.event("stopped", "stopped")
    return Status.OK


def _monitor_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 2**16):
        raise DylogError("--monitor takes PORT or HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


def _plan_of(path: str, query: str | None, timeout: float) -> Plan:
    from planner.analysis import planfile

    if planfile.looks_like_plan(path):
        plan = planfile.read(path)
        if query not in (None, plan.query.name):
            raise DylogError(f"`{path}` is a plan for the query {plan.query.name}")
        return plan
    from planner.analysis.plan import find_plan

    theory = open_spec(path)
    planning = find_plan(theory, theory.query(query), timeout)
    if planning.plan is None:
        problem = "has no plan" if planning.status == "none" else "could not be planned"
        console.print_diagnostics(
            Diagnostic(f"the query {planning.name} {problem}, so it cannot be served", hint=planning.reason)
        )
        raise typer.Exit(console.status_of([planning.status]))
    return planning.plan


def _tls(certificate: str | None) -> ssl.SSLContext | None:
    if certificate is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, password="")
    except OSError:
        raise DylogError(
            f"`{certificate}` is not a readable PEM file with a certificate and its unlocked key"
        ) from None
    return context


def _log_stop(driver: Driver, quiet: bool) -> None:
    if quiet and driver.status == "completed":
        return
    state, level = driver.durable.state, logging.INFO if driver.status == "completed" else logging.WARNING
    caller, outcome = state.role.mask.scrub(str(driver.opener)), run_output.status_text(driver.status, driver.reason)
    name = state.role.mask.scrub(state.id)
    logs.event(
        "conversation", f"{name}  {caller}  {outcome}", level, conversation=name, caller=caller, status=driver.status
    )


def _log_set_aside(state: State, command: Command) -> None:
    if isinstance(command, SetAside):
        from planner.runtime.result import set_aside_text

        if text := set_aside_text(state, command):
            logs.event("set_aside", f"{state.id}  {text}", logging.WARNING, conversation=state.id)


def _log_outage(why: str | None) -> None:
    if why:
        logs.event("outage", f"the journal cannot be written, so callers are turned away: {why}", logging.ERROR)
    else:
        logs.event("recovered", "the journal can be written again")
