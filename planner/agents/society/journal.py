"""A society's entries in the journal. With its specs and its seed, what came from outside is enough to replay it."""

from __future__ import annotations

import re
import time
from collections import deque
from collections.abc import Sequence

from planner.model.diagnostics import Diagnostic, DylogError
from planner.runtime.journal import entries
from planner.runtime.journal.entries import Noted
from planner.runtime.journal.store import ConversationLog

_MASK = re.compile(r"\$\w+|<from [^>]*>|<secret>|…")


class SocietyJournal:
    """Without a log it keeps nothing. `past` is what an earlier process wrote."""

    def __init__(self, log: ConversationLog | None = None, past: Sequence[entries.Timed] = ()) -> None:
        self.log = log
        self.notes = [entry for _, entry in past if isinstance(entry, Noted)]
        self._lines = deque([note.text for note in self.notes if note.kind == "line"])

    def note(self, note: Noted) -> None:
        if self.log:
            self.log.append(time.time(), note)

    async def synced(self) -> None:
        if self.log:
            await self.log.journal.synced(through_outage=True)

    def check_line(self, line: str) -> None:
        """A replay that went another way would act on answers that were given to other questions."""
        if not self._lines:
            self.note(Noted("line", text=line))
        elif not _may_be_equal(before := self._lines.popleft(), line):
            problem = "the society does not repeat what its journal holds, so it was not taken up"
            raise DylogError(Diagnostic(problem, hint=f"it had `{before}`, and now has `{line}`"))


def _may_be_equal(one: str, other: str) -> bool:
    """An earlier version may have masked other parts of the line, so what lies between masks is not compared."""
    if one == other or not (_MASK.search(one) or _MASK.search(other)):
        return one == other
    first, second = _MASK.split(one), _MASK.split(other)
    starts_alike = first[0].startswith(second[0]) or second[0].startswith(first[0])
    return starts_alike and (first[-1].endswith(second[-1]) or second[-1].endswith(first[-1]))
