"""`dylog serve`."""

from __future__ import annotations

import asyncio
import math
import ssl
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Annotated

import typer

from planner.cli import console
from planner.cli import run_options as c
from planner.cli.commands.run import prove_with_progress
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
    host: c.Host = "127.0.0.1",
    inputs: c.Inputs = None,
    input_files: c.InputFiles = None,
    peer: c.PeerUrls = None,
    peers: c.PeersFile = None,
    actions: c.Actions = None,
    journal: c.JournalFile = None,
    no_journal: c.NoJournal = False,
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
    from planner.runtime.connection_setup import Setup, connect, require_complete
    from planner.runtime.core.step_cache.runner import PractisedRole
    from planner.runtime.engine.engine import Engine
    from planner.runtime.journal.store import Journal
    from planner.runtime.reverify import prove
    from planner.runtime.server.dispatch import ServingDispatcher
    from planner.runtime.server.http import Endpoint, listening
    from planner.runtime.transports.peers_file import is_loopback

    if journal and no_journal:
        raise DylogError("--journal and --no-journal do not go together")
    setup = Setup().with_overrides(peers, peer or (), actions, None)
    known, tls, plan = setup.peers(), _tls(certificate), _plan_of(spec, query, timeout)
    values = given.from_command(plan.theory, inputs or (), input_files or (), plan.query)
    report = prove_with_progress(plan, timeout)
    role = PractisedRole(plan, values)
    with c.prints_aside():
        effects = connect(known, setup.functions(), threaded=True, plan=plan)
    engine = Engine(effects, patience=math.inf, warn=c.warn_about)
    engine.on_stop = lambda driver: None if quiet and driver.status == "completed" else _log(driver)
    require_complete(role, engine.effects, served=True)

    async def main() -> None:
        service = ServingDispatcher(engine, role, lambda old: prove(old.plan, timeout), max_open)
        try:
            async with listening(Endpoint(service, known), host, port, tls) as url:
                problems = service.recover()
                console.print_out(url)
                console.print_err(*c.proved_lines(report))
                c.warn_of(known)
                if not tls and not is_loopback(host):
                    c.warn("tokens and messages cross the network unencrypted", "use --certificate, or a TLS proxy")
                for problem in problems:
                    c.warn(problem.diagnostics[0].message)
                await c.until_signalled(engine.until_failure())
        finally:
            await engine.close()

    with ExitStack() as stack:
        if not no_journal:
            engine.journal = stack.enter_context(closing(Journal(journal)))
            engine.journal.setup = setup
        asyncio.run(main())
    return Status.OK


def _plan_of(path: str, query: str | None, timeout: float) -> Plan:
    from planner.analysis import planfile

    if planfile.is_meant(path):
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


def _log(driver: Driver) -> None:
    state = driver.durable.state
    console.print_err(state.role.mask.scrub(f"{state.id}  {driver.opener}  {c.standing(driver.status, driver.reason)}"))
