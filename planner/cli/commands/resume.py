"""`dylog resume`."""

from __future__ import annotations

import asyncio
import shlex
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from planner.cli import console
from planner.cli import run_options as c
from planner.cli.commands.run import prove_with_progress, stand_in_for
from planner.cli.commands.society import take_up
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Json, Timeout
from planner.model.diagnostics import DylogError
from planner.runtime.limits import PATIENCE

if TYPE_CHECKING:
    from planner.runtime.connection_setup import Setup
    from planner.runtime.core.conversation import Message
    from planner.runtime.core.plan_runner import PlanRunner
    from planner.runtime.engine.driver import Driver
    from planner.runtime.engine.manual_resolution import Resolution
    from planner.runtime.journal.store import Journal, Row
    from planner.runtime.session import Result


class InDoubt(StrEnum):
    done = "done"
    again = "again"


def resume(
    conversation: Annotated[str | None, typer.Argument(metavar="[ID]", help="Take up this one alone.")] = None,
    reply: Annotated[list[str] | None, typer.Option(metavar="TERM", help="A message that has come meanwhile.")] = None,
    message: Annotated[str | None, typer.Option(metavar="FILE", help="The same, as an envelope.")] = None,
    in_doubt: Annotated[InDoubt | None, typer.Option(help="Count what is in doubt as done, or do it again.")] = None,
    abandon: Annotated[bool, typer.Option("--abandon", help="Break the conversation off.")] = False,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Whose side, where the journal has both.")] = None,
    peer: c.PeerUrls = None,
    peers: c.PeersFile = None,
    actions: c.Actions = None,
    replies: c.Replies = None,
    listen: c.Listen = None,
    journal: c.JournalFile = None,
    detach: c.Detach = False,
    patience: c.Patience = None,
    temporal: c.Temporal = None,
    as_json: Json = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Take up unfinished conversations where they stopped."""
    from planner.runtime.engine.manual_resolution import Resolution
    from planner.runtime.journal.store import Journal

    if conversation is None and (reply or message or in_doubt or abandon or replies or temporal):
        raise DylogError("name the conversation that this is about; `dylog history` lists them")
    if abandon and (reply or message or in_doubt):
        raise DylogError("--abandon goes with none of --reply, --message and --in-doubt")

    verdict: Literal["done", "again"] | None = (
        None if in_doubt is None else "done" if in_doubt is InDoubt.done else "again"
    )

    def resolution(role: PlanRunner) -> Resolution:
        brought = _brought(role, str(conversation), reply or (), message)
        return Resolution(verdict, brought, abandon)

    if temporal and conversation:
        from planner.cli.commands.worker import follow_on_temporal

        if peer or peers or actions or replies or listen or journal:
            raise DylogError("with --temporal, peers and actions are those of `dylog worker`, and there is no journal")
        result = follow_on_temporal(
            temporal, conversation, lambda remote: remote.resolve(resolution), detach, live=not as_json
        )
        return _report([result], f" --temporal {temporal}", True, as_json)
    with closing(Journal(journal, create=False)) as journal_store, c.prints_aside(as_json):
        rows = [journal_store.take(conversation, agent)] if conversation else _unfinished(journal_store, agent)
        session = _Session(
            journal_store,
            resolution,
            replies,
            detach,
            PATIENCE if patience is None else patience,
            live=bool(conversation) and not as_json,
        )
        societies = [row for row in rows if row.is_society]
        if conversation and societies and (message or peer or peers or actions or replies or listen):
            raise DylogError("a society goes on as it was begun; only --reply, --in-doubt and --abandon apply to it")
        for row in [row for row in rows if not row.is_society]:
            session.add(row, lambda setup: setup.with_overrides(peers, peer or (), actions, listen), timeout)
        results = asyncio.run(session.run())
        results += [
            take_up(journal_store, row, verdict, reply or (), abandon, session.live, timeout) for row in societies
        ]
    found_by = f" --journal {shlex.quote(journal)}" if journal else ""
    status = _report(results, found_by, bool(conversation), as_json)
    return Status.BAD_INPUT if session.refused else status


def _brought(role: PlanRunner, conversation: str, lines: Sequence[str], path: str | None) -> list[Message]:
    from planner.runtime import limits
    from planner.runtime.core.conversation import Message
    from planner.runtime.engine.simulated_peers import read_reply
    from planner.runtime.wire import envelope
    from planner.runtime.wire.fipa_acl import FIPA
    from planner.runtime.wire.term_json import Malformed

    brought = [Message(read_reply(role, line)) for line in lines]
    if path is None:
        return brought
    with open(path, "rb") as file:
        body = file.read(limits.BODY_BYTES + 1)
    try:
        if len(body) > limits.BODY_BYTES:
            raise Malformed(f"it has more than {limits.BODY_BYTES:,} bytes")
        written = (FIPA if body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"(") else envelope.JSON).read(body)
        if written.conversation_id not in (None, conversation):
            raise Malformed("it belongs to another conversation")
        return [*brought, envelope.unwrap(written)]
    except Malformed as problem:
        raise DylogError(f"`{path}` is not a message for this conversation: {problem}") from None


def _unfinished(journal: Journal, agent: str | None) -> list[Row]:
    """Those that were served are left to `dylog serve`."""
    rows = [row for row in journal.rows(unfinished=True) if not row.served and agent in (None, row.agent)]
    free = journal.claim(rows)
    if len(free) < len(rows):
        console.print_err(f"left alone, as another process is running them: {len(rows) - len(free)}")
    return free


@dataclass
class _Session:
    """Conversations that reach the world in the same way share an engine, and so a port."""

    journal: Journal
    resolution: Callable[[PlanRunner], Resolution]
    replies: str | None
    detach: bool
    patience: float
    live: bool
    refused: bool = False

    def __post_init__(self) -> None:
        self._roles: dict[str, tuple[PlanRunner, Setup]] = {}
        self._groups: dict[tuple[str, str], tuple[Setup, list[tuple[PlanRunner, Row]]]] = {}

    def add(self, row: Row, update: Callable[[Setup], Setup], timeout: float) -> None:
        try:
            if row.role not in self._roles:
                role, setup = self.journal.role(row.role)
                prove_with_progress(role.plan, timeout)
                self._roles[row.role] = role, update(setup).for_plan(role.plan)
        except DylogError as error:
            self._refuse(error, [row])
            return
        role, setup = self._roles[row.role]
        # Each workflow has its own way to make requests.
        self._groups.setdefault((row.role if role.mask.of_workflow else row.agent, repr(setup)), (setup, []))[1].append(
            (role, row)
        )

    def _refuse(self, error: DylogError, rows: list[Row]) -> None:
        self.refused = True
        console.print_diagnostics(*error.diagnostics)
        console.print_err(*[f"conversation {row.id} was not taken up" for row in rows])

    async def run(self) -> list[Result]:
        groups = await asyncio.gather(*[self._run(setup, members) for setup, members in self._groups.values()])
        return [result for group in groups for result in group]

    async def _run(self, setup: Setup, members: list[tuple[PlanRunner, Row]]) -> list[Result]:
        from planner.runtime import session as running
        from planner.runtime.connection_setup import connect
        from planner.runtime.engine.engine import Engine

        first, served = members[0][0], any(row.served for _, row in members)
        try:
            peers = setup.peers()
            effects = connect(peers, setup.functions(), plan=first.plan, declared_servers=setup.declared_servers)
            engine = Engine(effects, self.journal, stand_in_for(first, self.replies))
            engine.patience, engine.detach, engine.warn = self.patience, self.detach or served, c.warn_about

            def prepare() -> list[Driver]:
                engine.observer = c.tell_asides
                drivers = [running.take_up(engine, role, row, self.resolution(role)) for role, row in members]
                if self.live:
                    console.print_out(*running.result_of(drivers[0]).trace)
                    engine.observer = c.tell_all
                return drivers

            return await running.see_through(engine, prepare, setup, peers, first.agent)
        except DylogError as error:
            self._refuse(error, [row for _, row in members])
            return []


def _report(results: list[Result], found_by: str, single: bool, as_json: bool) -> Status:
    records = [c.record_of(result, resumable=True) for result in results]
    if as_json and (records or not single):
        console.print_json(records[0] if single else {"conversations": records})
    for result in results:
        if not single and not as_json:
            console.print_out(f"{result.conversation}  {c.standing(result.status, result.reason)}")
        elif not (as_json and result):
            c.conclude(result, found_by)
    if not results and not single:
        console.print_err("nothing was resumed")
    return c.exit_status(results)
