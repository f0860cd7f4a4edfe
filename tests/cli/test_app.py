"""What only a real process can show: pipes, signals, encodings and imports."""

import json
import os
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.cli.running import CINEMA, DYLOG, dylog

FOREIGN = """agent 私. message 聞く(From, To). message はい(From, To). message いいえ(From, To).
query q: do 聞く(self, 店); (はい(店, self) | いいえ(店, self))."""


def test_version():
    assert dylog("--version").stdout == f"dylog {version('dylog-planner')}\n"


def test_a_closed_pipe_leaves_the_status_as_it_is():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*DYLOG, "verify", CINEMA, "-q", "click_ticket"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no named pipes of this kind")
def test_ctrl_c(tmp_path):
    os.mkfifo(pipe := tmp_path / "slow.dylog")
    with subprocess.Popen([*DYLOG, "verify", pipe], stderr=subprocess.PIPE) as process, pipe.open("w"):
        process.send_signal(signal.SIGINT)  # opening the pipe has waited until the command reads it
        assert (process.wait(60), process.stderr.read()) == (130, b"")


def test_a_terminal_that_knows_only_ascii(tmp_path):
    (spec := tmp_path / "a.dylog").write_text(FOREIGN, encoding="utf-8")
    tree = dylog("plan", spec, PYTHONIOENCODING="ascii")
    assert tree.returncode == 0
    assert "|- receive \\u306f" in tree.stdout
    [query] = json.loads(dylog("plan", spec, "--json", "--paths", PYTHONIOENCODING="ascii").stdout)["queries"]
    assert query["paths"][0][0] == "聞く(私, 店)"


def test_the_same_plan_whatever_the_hash_seed(tmp_path):
    for seed in "12":
        dylog("plan", CINEMA, "-q", "click_ticket", "-o", tmp_path / seed, PYTHONHASHSEED=seed)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_verify_imports_nothing_that_it_does_not_need():
    log = dylog("verify", CINEMA, "-q", "click_ticket", PYTHONPROFILEIMPORTTIME="1").stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "lark.lexer" in imported
    assert not imported & {"rich", "msgspec", "graphviz", "aiohttp", "asyncio", "planner.runtime"}
