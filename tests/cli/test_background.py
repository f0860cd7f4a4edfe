"""Long work: progress, Ctrl-C, --timeout, --jobs and --stats."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from planner.cli import watchdog
from tests.cli.running import CINEMA, DYLOG, dylog

HOLES = 14
PIGEONS = [f"P{n}" for n in range(HOLES + 1)]
APART = ", ".join(f"{a} != {b}" for n, a in enumerate(PIGEONS) for b in PIGEONS[:n])
QUERY = (
    f"do seats(a, self, {', '.join(f'{p}: 1..{HOLES}' for p in PIGEONS)}); if {APART} then cheer end never done(cheer)."
)
# The pigeonhole principle keeps z3 busy for hours.
HARD = f"agent me. local cheer. message seats(From, To, {', '.join(PIGEONS)}). query one: {QUERY} query two: {QUERY}"


@pytest.fixture
def hard(tmp_path):
    (spec := tmp_path / "hard.dylog").write_text(HARD)
    return spec


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminals")
@pytest.mark.parametrize("jobs", ["1", "2"])
def test_progress_shows_on_a_terminal_and_ctrl_c_stops_the_solver(hard, jobs):
    screen, terminal = os.openpty()
    command = [*DYLOG, "verify", hard, "--timeout", "3000", "--jobs", jobs]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal, env=environment, process_group=0
    ) as process:
        os.close(terminal)
        try:
            shown = b""
            while b"verifying one (1 of 2): 1 s" not in shown and b": 2 s" not in shown:
                shown += os.read(screen, 1000)
            os.killpg(process.pid, signal.SIGINT)
            # Standard output closes only when the workers are gone too.
            assert (process.communicate(timeout=60)[0], process.returncode) == (b"", 130)
            assert os.read(screen, 10_000).endswith(b"\r\x1b[K")
        finally:
            process.kill()
            os.close(screen)


@pytest.mark.slow
def test_a_timeout_gives_unknown_and_a_pipe_sees_no_progress(hard):
    done = dylog("verify", hard, "-q", "one", "--timeout", "1.5")
    assert (done.returncode, done.stderr) == (3, "")
    assert "unknown never done(cheer)" in done.stdout
    assert "raise --timeout" in done.stdout


IDLE = "agent me. local go. query slow: do for I in 1..1000000000000 do skip end; go. query quick: do go."


@pytest.mark.parametrize(("command", "answer"), [("verify", "holds"), ("plan", "found")])
def test_work_that_never_looks_at_its_deadline_is_cut_short_and_the_next_query_goes_on(
    call, monkeypatch, command, answer
):
    def only_the_first_query(self):
        return (
            "late" if self._end < watchdog.LIMITS.end - 1000 and time.process_time() > self._cpu_began + 0.5 else None
        )

    monkeypatch.setattr(watchdog._Watchdog, "_lacks_time", only_the_first_query)
    Path("a.dylog").write_text(IDLE)
    done = call(command, "a.dylog", "--timeout", "3000", "--json")
    slow, quick = [json.dumps(query) for query in json.loads(done.out)["queries"]]
    assert (done.status, '"unknown"' in slow, '"late"' in slow, f'"{answer}"' in quick) == (3, True, True, True)


def test_the_timeout_covers_loading(call, monkeypatch):
    def for_ever(*_):
        while True:
            pass

    monkeypatch.setattr(watchdog, "_GRACE_CPU_SECONDS", 0)
    monkeypatch.setattr("planner.analysis.load.load_spec", for_ever)
    done = call("check", "a.dylog", "--timeout", "0.1")
    assert (done.status, done.err.startswith("unknown: no answer within 0.1 s while loading a.dylog")) == (3, True)


def test_a_limit_on_memory_gives_unknown_and_says_so(tmp_path):
    (spec := tmp_path / "a.dylog").write_text(IDLE)
    done = dylog("verify", spec, "-q", "slow", "--max-memory", "10M")
    assert (done.returncode, "no answer within 10 MB of memory" in done.stdout + done.stderr) == (3, True)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["verify", "plan"])
def test_jobs_change_nothing_in_the_output(command):
    alone, together = (dylog(command, CINEMA, "--jobs", jobs) for jobs in "12")
    assert (together.returncode, together.stdout, together.stderr) == (1, alone.stdout, "")


def test_an_error_in_a_worker_keeps_its_place(tmp_path):
    (spec := tmp_path / "a.dylog").write_text("agent me. local go.\nquery a: do go.\nquery b: given x, -x do go.")
    done = dylog("verify", spec, "--jobs", "2")
    assert done.returncode == 2
    assert "a.dylog:3:" in done.stderr


@pytest.mark.parametrize("command", ["verify", "plan"])
def test_stats_go_to_standard_error(call, command):
    _, out, err = call(command, CINEMA, "--json", "--stats")
    assert out == call(command, CINEMA, "--json").out
    assert [line for line in err.splitlines() if line[0] != " "] == [
        "command",
        "query click_ticket",
        "query all_cinema",
    ]
    assert "following the clauses" in err
