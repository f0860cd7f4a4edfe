"""`dylog serve`: plays a role over HTTP for any number of callers."""

from __future__ import annotations

import asyncio
import ssl
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from planner.cli import console, run_output
from planner.cli import run_options as opt
from planner.cli.background import until_signalled
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, QueryName, Timeout, open_spec
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.plans.graph import Plan
from planner.runtime import limits

if TYPE_CHECKING:
    from planner.runtime.engine.driver import Driver


def serve(
    spec: Annotated[str, typer.Argument(metavar="SPEC", help="A .dylog file, or a plan file.", show_default=False)],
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
    quiet: Annotated[bool, typer.Option("--quiet", help="Log only the conversations that do not complete.")] = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Play a role over HTTP, for any number of callers."""
    from planner.runtime import inputs as given
    from planner.runtime.connection_setup import Setup
    from planner.runtime.session import Session, Settings
    from planner.runtime.transports.peers_file import is_loopback

    if journal and no_journal:
        raise DylogError("--journal and --no-journal do not go together")
    setup = Setup().with_overrides(peers, peer or (), actions, None)
    tls, plan = _tls(certificate), _plan_of(spec, query, timeout)
    values = given.from_command(plan.theory, inputs or (), input_files or (), plan.query)
    printer = run_output.EventPrinter(live=False, with_id=True)
    settings = Settings(timeout=timeout, prove=run_output.prove_with_progress, warn=run_output.warn, observer=printer)
    session = Session(plan, values, setup, settings)
    with run_output.stdout_to_stderr():
        server = session.server(host, port, tls, False if no_journal else journal, max_open, partial(_log, quiet=quiet))

    async def main() -> None:
        async with server as running:
            console.print_out(running.url)
            console.print_err(*run_output.proved_lines(session.report))
            run_output.warn_if_unencrypted(session.peers)
            if not tls and not is_loopback(host):
                run_output.warn(
                    "tokens and messages cross the network unencrypted", "use --certificate, or a TLS proxy"
                )
            for problem in running.unrecovered:
                run_output.warn(problem.diagnostics[0].message)
            await until_signalled(running.until_failure())

    asyncio.run(main())
    return Status.OK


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


def _log(driver: Driver, quiet: bool) -> None:
    if quiet and driver.status == "completed":
        return
    state = driver.durable.state
    console.print_err(
        state.role.mask.scrub(f"{state.id}  {driver.opener}  {run_output.status_text(driver.status, driver.reason)}")
    )
