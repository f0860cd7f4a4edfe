"""A process that is told to stop records the calls that it has made, and begins no others."""

import json
import random
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.cli.running import DYLOG
from tests.runtime.samples import MESSAGES, plan_file, write
from tests.runtime.stubs import envelope, eventually, post

SHOP = f"agent shop. {MESSAGES} local pack, label. query sell: do ask(Who, self, tea); pack; label; shipped(self, Who)."
ACTIONS = """
import asyncio, os, time

def _log(line, key):
    with open("log", "a") as log:
        print(line, key.partition("/")[0], file=log)

{prefix}def pack(*, key):
    _log("began", key)
    while not os.path.exists("go"):
        {sleep}(0.02)
    _log("packed", key)

def label(*, key):
    _log("labelled", key)
"""


def is_down(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) != 0


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
@pytest.mark.parametrize(("seed", "prefix", "sleep"), [(0, "", "time.sleep"), (1, "async ", "await asyncio.sleep")])
def test_actions_that_finish_during_sigterm_are_journalled(call, seed, prefix, sleep):
    sales = [f"sale{number}" for number in range(random.Random(seed).randint(2, 4))]
    actions, log = write("actions.py", ACTIONS.format(prefix=prefix, sleep=sleep)), Path(write("log", ""))
    with subprocess.Popen([*DYLOG, "serve", plan_file(SHOP), "--actions", actions], stdout=subprocess.PIPE) as server:
        try:
            url = server.stdout.readline().decode().strip()
            for sale in sales:
                post(url, envelope(conversation_id=sale, received=0))
            eventually(lambda: log.read_text().count("began") == len(sales))
            server.terminate()
            eventually(lambda: is_down(url))
            with pytest.raises(subprocess.TimeoutExpired):
                server.wait(0.5)
            write("go", "")
            assert server.wait(60) == 0
        finally:
            server.kill()
    assert "labelled" not in log.read_text()
    assert [json.loads(call("resume", sale, "--json").out)["status"] for sale in sales] == ["completed"] * len(sales)
    expected = [f"{word} {sale}" for word in ("began", "labelled", "packed") for sale in sales]
    assert sorted(log.read_text().splitlines()) == expected


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
@pytest.mark.parametrize(("prefix", "sleep"), [("", "time.sleep"), ("async ", "await asyncio.sleep")])
def test_run_journals_an_action_that_finishes_during_sigterm(call, prefix, sleep):
    actions, log = write("actions.py", ACTIONS.format(prefix=prefix, sleep=sleep)), Path(write("log", ""))
    plan = plan_file("agent shop. local pack, label. query q: do pack; label.")
    with subprocess.Popen([*DYLOG, "run", plan, "--actions", actions, "--id", "sale"]) as process:
        try:
            eventually(lambda: "began" in log.read_text())
            process.terminate()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.5)
            write("go", "")
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert "labelled" not in log.read_text()
    assert call("resume", "sale").status == 0
    assert log.read_text().splitlines() == ["began sale", "packed sale", "labelled sale"]
