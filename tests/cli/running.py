"""Runs the `dylog` command as a user's shell would."""

import os
import subprocess
import sys

from tests.paths import ROOT

CINEMA = ROOT / "specs/cinema/pa.dylog"
DYLOG = [sys.executable, "-m", "planner"]


def dylog(*arguments, cwd=None, **environment):
    done = subprocess.run(
        [*DYLOG, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYTHONUTF8": "1"} | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert "Traceback" not in done.stderr
    assert "internal error" not in done.stderr
    return done
