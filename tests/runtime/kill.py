"""Kills `dylog run`, `resume` and `serve` with SIGKILL at random: python -m tests.runtime.kill [KILLS [SEED]]

A buyer talks to a served shop, and to a payment provider that cannot dedupe; each side also performs an action.
Where the buyer reports a step as in doubt, this script looks up what happened and rules on it, as a person would.
At the end each conversation must have the trace of an undisturbed one, and each effect must have happened once.
"""

import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir
from http.server import HTTPServer
from pathlib import Path

from planner import cli
from tests.runtime import stubs
from tests.runtime.samples import BUYER, CARD, PURCHASE, SHOP, plan_file, write

SALE = ["ask(buyer, shop, tea)", "quote(shop, buyer, 12)", PURCHASE[5], 'pack("proof")', "shipped(shop, buyer)"]
ACTIONS = """
import planner

def file_away(proof, *, key):
    with open("filed", "a") as file:
        file.write(key + "\\n")

@planner.idempotent
def pack(proof, *, key):
    with open("packed", "a") as file:
        file.write(key + "\\n")
"""
LONGEST_DELAY = 0.04  # about as long as a conversation takes

# Each command is a process of its own, forked from one that has done the slow imports.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.runtime.warm"])


def _command(folder, name, arguments):
    os.chdir(folder)
    os.environ.pop("DYLOG_KEY", None)
    os.environ.update(DYLOG_JOURNAL=f"{name}.db", DYLOG_KEY_FILE="key")
    for number, suffix in ((1, "out"), (2, "err")):
        os.dup2(os.open(f"{name}.{suffix}", os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    sys.argv = ["dylog", *arguments]
    cli.main()


def dylog(side, *arguments):
    write(f"{side}.out", "")
    process = _forks.Process(target=_command, args=[os.getcwd(), side, arguments], daemon=True)
    process.start()
    return process


def answer(side, *arguments):
    dylog(side, *arguments, "--json").join()
    return json.loads(Path(f"{side}.out").read_text() or "null")


class Trial:
    def __init__(self, psp, seed):
        self.psp, self.random, self.tally, self.port = psp, random.Random(seed), Counter(), stubs.free_port()
        shop = f'[peers.shop]\nurl = "http://127.0.0.1:{self.port}"\n'
        write("peers.toml", f'{shop}[peers.psp]\nurl = "{psp.url}"\ndeduplicates = false')
        for name, text in {"actions.py": ACTIONS, "filed": "", "packed": ""}.items():
            write(name, text)
        plan_file(BUYER, "buyer.json")
        plan_file(SHOP, "shop.json")
        self.serve()

    def serve(self):
        self.shop = dylog("shop", "serve", "shop.json", "--port", str(self.port), "--actions", "actions.py")
        stubs.eventually(Path("shop.out").read_text)

    @property
    def kills(self):
        return self.tally["kills of run"] + self.tally["kills of serve"]

    def converse(self, name, most_kills):
        start = ["run", "buyer.json", "--id", name, "--peers", "peers.toml", "--actions", "actions.py"]
        start += ["--input", f"card={CARD}", "--patience", "120"]
        command = start
        while True:
            before = self.writes()
            buyer = dylog("buyer", *command, "--json")
            if self.kills < most_kills:
                self.strike(buyer, before)
            buyer.join()
            if buyer.exitcode == -signal.SIGKILL:
                self.tally["kills of run"] += 1
                command = ["resume", name, "--patience", "120"] if answer("buyer", "history", name) else start
                continue
            result = json.loads(Path("buyer.out").read_text())
            if result["status"] != "in_doubt":
                assert (result["status"], result["trace"]) == ("completed", PURCHASE), result
                return
            command = ["resume", name, "--patience", "120", *self.ruling(name, result["reason"])]

    def writes(self):
        """Changes when a process opens the buyer's journal, which it does just before the work that matters."""
        log = Path("buyer.db-shm")
        try:
            return log.stat().st_mtime_ns
        except FileNotFoundError:
            return None

    def strike(self, buyer, before):
        while buyer.is_alive() and self.writes() == before:
            time.sleep(0.001)
        time.sleep(self.random.uniform(0, LONGEST_DELAY))
        if self.random.random() < 0.7:
            buyer.kill()
        elif buyer.is_alive():
            self.shop.kill()
            self.shop.join()
            self.tally["kills of serve"] += 1
            self.serve()

    def ruling(self, name, reason):
        if reason.startswith("charge"):
            stubs.post(self.psp.url + "/poll", {})  # it takes requests in turn, so none is left on its way
            happened = any(act["conversation_id"] == name for act in self.psp.acts)
        else:
            happened = f"{name}/buyer/1" in Path("filed").read_text().split()
        self.tally[f"{reason.partition('(')[0]} in doubt, and {'done' if happened else 'not done'}"] += 1
        if not happened:
            return ["--in-doubt", "again"]
        return ["--in-doubt", "done", *(["--reply", PURCHASE[3]] if reason.startswith("charge") else [])]

    def check(self, names):
        assert [act["conversation_id"] for act in self.psp.acts] == names
        assert Path("filed").read_text().split() == [f"{name}/buyer/1" for name in names]
        assert set(Path("packed").read_text().split()) == {f"{name}/shop/1" for name in names}
        for name in names:
            [sale] = answer("shop", "history", name)["conversations"]
            assert (sale["status"], sale["trace"]) == ("completed", SALE), sale


def trial(kills, seed, folder):
    with chdir(folder), stubs.Stub(stubs.psp, dedupes=False, server=HTTPServer) as psp:
        run, names = Trial(psp, seed), []
        try:
            while run.kills < kills:
                names.append(f"c{len(names)}")
                run.converse(names[-1], kills)
        finally:
            run.shop.terminate()
            run.shop.join()
        run.check(names)
    return run.tally + Counter(conversations=len(names))


if __name__ == "__main__":
    kills, seed = [*map(int, sys.argv[1:]), *(200, random.randrange(10**6))[len(sys.argv) - 1 :]]
    print(f"seed {seed}")
    with tempfile.TemporaryDirectory() as folder:
        for what, number in sorted(trial(kills, seed, folder).items()):
            print(f"{number:5}  {what}")
    print("every conversation ended as an undisturbed one does, and nothing happened twice")
