"""Runs a society until it stops: a new one, or one that is resumed from the journal."""

from __future__ import annotations

import math
import secrets
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from planner.agents.member import Member
from planner.agents.society import loader
from planner.agents.society.external_calls import CallResolution, ExternalCalls
from planner.agents.society.journal import SocietyJournal
from planner.agents.society.manifest import Manifest, encode
from planner.agents.society.scheduler import Outcome, Society
from planner.agents.society.trace import Line
from planner.model.ast.channels import kind_of
from planner.model.ast.theory import Theory
from planner.model.logic.terms import Struct
from planner.runtime.connection_setup import connect
from planner.runtime.journal import entries
from planner.runtime.journal.entries import Noted
from planner.runtime.journal.outages import through_outages
from planner.runtime.journal.store import ConversationLog, Journal, Row
from planner.runtime.wire import term_json

_AT_TERMINAL = Noted("terminal")


@dataclass
class SocietySession:
    """`row` is its place in the journal if it has run before. `extra_messages` come after all that came then."""

    manifest: Manifest
    theories: Sequence[Theory]
    journal: Journal | None = None
    row: Row | None = None
    finding: CallResolution | None = None
    extra_messages: Sequence[Struct] = ()
    abandon: bool = False
    timeout: float = 30

    def __post_init__(self) -> None:
        self._log: ConversationLog | None = None
        self._past: list[entries.Timed] = []
        if self.journal and self.row:
            self._log, self._past = self.journal.read(self.row)
        self.conversation = self.row.id if self.row else secrets.token_hex(16)
        opened = self._past[0][1] if self._past else entries.Opened(secrets.token_hex(16), matches_senders=True)
        assert isinstance(opened, entries.Opened)
        # It decides whether the user is asked, so a replay must find it as it was.
        terminal = sys.stdin is not None and sys.stdin.isatty()
        self._at_terminal = _AT_TERMINAL in [entry for _, entry in self._past] if self._past else terminal
        self._opened, self._members = opened, self._build_members(opened)

    def _build_members(self, opened: entries.Opened) -> list[Member]:
        manifest = self.manifest
        inputs = {a: {name: term_json.from_stored(v) for name, v in own.items()} for a, own in manifest.inputs.items()}
        effects = connect({}, manifest.setup.functions())
        config = loader.SocietyConfig(
            self.theories,
            self.conversation,
            manifest.seed,
            manifest.queries,
            inputs,
            effects,
            self.timeout,
            peers=manifest.setup.peers(),
            secret=opened.seed,
            matches_senders=opened.matches_senders,
            sends=manifest.sends,
            at_terminal=self._at_terminal,
            selective=manifest.selective is True,
        )
        return loader.build_members(config)

    async def run(
        self, observer: Callable[[Line], None] | None = None, warn: Callable[[str], None] = lambda text: None
    ) -> Outcome:
        work = self._run(observer)
        return await (through_outages(self.journal, work, warn) if self.journal else work)

    async def _run(self, observer: Callable[[Line], None] | None) -> Outcome:
        manifest, record = self.manifest, self._record()
        later = [loader.read_message(note.text) for note in record.notes if note.kind == "brought"]
        for term in self.extra_messages:
            record.note(Noted("brought", text=str(term)))

        def observe(line: Line) -> None:
            record.check_line(str(line))
            if observer:
                observer(line)

        async with AsyncExitStack() as stack:
            carrier = None
            if manifest.http:
                from planner.agents.society.http_loopback import over_http

                carrier = await stack.enter_async_context(
                    over_http([m.agent for m in self._members], self.conversation)
                )
            outside = ExternalCalls(record, self.finding, self.abandon)
            rules = [rule for theory in self.theories if theory.system for rule in theory.system.channels]
            kinds = partial(kind_of, rules, selective=manifest.selective is True)
            society = Society(self._members, manifest.seed, observe, outside, carrier, manifest.most_steps, kinds)
            until = math.inf if manifest.until is None else manifest.until
            outcome = await society.run(manifest.sends, until, [*later, *self.extra_messages])
        if record.log:
            record.log.mark("broken" if outcome.status == "unknown" else outcome.status)
            if outcome.reason:
                record.note(Noted("stopped", outcome.status, outcome.reason))
        await record.synced()
        return outcome

    def _record(self) -> SocietyJournal:
        if self.journal and not self._log:
            names = ", ".join(sorted([str(theory.agent) for theory in self.theories]))
            self._log = self.journal.new_society_log(encode(self.manifest), self.conversation, names, time.time())
            self._log.append(time.time(), self._opened)
            if self._at_terminal:
                self._log.append(time.time(), _AT_TERMINAL)
        return SocietyJournal(self._log, self._past)


def interrupted(journal: Journal, manifest: Manifest) -> Row | None:
    """Claims an unfinished society with this very manifest, if no running process has it."""
    name = journal.society_name(encode(manifest))
    alike = [row for row in journal.rows(unfinished=True) if row.role == name]
    return next((row for row in alike if journal.claim([row])), None)
