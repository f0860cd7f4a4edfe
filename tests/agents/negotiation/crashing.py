"""Runs specs/seats again and again, each time in a new folder and killed one write later, until it gets through."""

import itertools
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

from planner import cli
from planner.agents.negotiation.backends.sqlite import SqliteBackend
from planner.analysis import load, plan
from planner.runtime.journal.store import Journal
from tests.paths import SPECS


def die_at(fatal):
    moments = itertools.count()

    def fatally(write):
        def written(*arguments):
            result = write(*arguments)
            if next(moments) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return written

    Journal._write, SqliteBackend._transact = fatally(Journal._write), fatally(SqliteBackend._transact)


def main(root):
    ann = load.load_spec(SPECS / "seats/ann.dylog")
    found = plan.find_plan(ann, ann.query())
    plan.find_plan = lambda *_: found  # it is the same each time, and most of the work
    for fatal in itertools.count():
        folder = shutil.copytree(SPECS / "seats", root / str(fatal), ignore=shutil.ignore_patterns("*.db*"))
        if not (child := os.fork()):
            die_at(fatal)
            sys.argv = ["dylog", "society", str(folder), "--journal", str(folder / "journal.db"), "--json"]
            with suppress(SystemExit):
                cli.main()
            os._exit(0)
        if not (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])):
            shutil.rmtree(folder)
            break
        (folder / "exit").write_text(str(status))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
