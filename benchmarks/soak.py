"""Many conversations through one journal, with pruning on and restarts under load: python benchmarks/soak.py [N]

Each conversation is two requests and one action that must not be repeated. A caller sends a request again until it
is answered, and some send one again after its conversation was pruned. The exit status is 1 if anything is lost,
repeated or in doubt, or if memory or the journal grows. Restarts would hide a leak, so they all fall in the first
half, and one process serves the second. The journal's file keeps the size that its busiest period needed, so it is
held against the highest rate so far.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque
from pathlib import Path

import aiohttp
import psutil

CALLERS, RESTARTS, SAMPLES = 32, 10, 20
SPEC = """agent shop.
message ask(From, To, N). message quote(From, To, N). message order(From, To). message shipped(From, To).
local pack(_).
query sell: do ask(Who, self, N: int); quote(self, Who, N); order(Who, self); pack(N); shipped(self, Who)."""
ACTIONS = """
import asyncio
packed = open("packed", "a", buffering=1)

async def pack(number):
    print(number, file=packed)
    await asyncio.sleep(0.005)
"""
DYLOG = [sys.executable, "-m", "planner"]
JOURNAL_SLACK, MEMORY_SLACK = 1.25, 1.15
RETAIN, REPEAT_AFTER, FORGET_AFTER = 3, 5, 15  # seconds


class Soak:
    def __init__(self, total: int) -> None:
        self.total, self.finished, self.repeated, self.gone = total, 0, 0, 0
        self.numbers = iter(range(total))
        self.faults: Counter[str] = Counter()
        self.to_repeat: deque[tuple[float, int]] = deque()
        self.samples: list[tuple[int, int, float]] = []
        self.in_period: Counter[float] = Counter()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]

    async def start(self) -> None:
        options = ["--port", str(self.port), "--actions", "actions.py", "--quiet", "--timeout", "600"]
        options += ["--retain", f"{RETAIN}s", "--forget-ids-after", f"{FORGET_AFTER}s"]
        with open("log", "a") as log:
            self.server = await asyncio.create_subprocess_exec(
                *DYLOG, "serve", "plan.json", *options, stdout=subprocess.PIPE, stderr=log
            )
        if not (self.server.stdout and await self.server.stdout.readline()):
            sys.exit(Path("log").read_text())

    async def stop(self) -> None:
        self.server.terminate()
        self.faults["a server that did not stop cleanly"] += await self.server.wait() != 0

    async def send(self, http: aiohttp.ClientSession, number: int, sequence: int) -> list[str] | None:
        """What the shop answers, or None if the conversation has been pruned."""
        performative, content = ("ask", [number]) if sequence == 1 else ("order", [])
        envelope = {"performative": performative, "sender": "ann", "receiver": "shop", "content": content}
        envelope |= {"conversation_id": f"c{number}", "sequence": sequence, "reply_with": f"c{number}/{sequence}"}
        while True:
            try:
                async with http.post(f"http://127.0.0.1:{self.port}", json=envelope) as response:
                    if response.status != 503:
                        answer = await response.json()
                        return (
                            None if response.status == 410 else [m["performative"] for m in answer.get("messages", ())]
                        )
            except aiohttp.ClientError:
                pass
            self.repeated += 1
            await asyncio.sleep(0.2)

    async def call(self, http: aiohttp.ClientSession) -> None:
        for number in self.numbers:
            answers = [await self.send(http, number, sequence) for sequence in (1, 2)]
            self.faults["a conversation with a wrong or missing answer"] += answers != [["quote"], ["shipped"]]
            self.finished += 1
            self.in_period[time.monotonic() // RETAIN] += 1
            if number % 100 == 0:
                self.to_repeat.append((time.monotonic(), number))
            if self.to_repeat and time.monotonic() > self.to_repeat[0][0] + REPEAT_AFTER:
                await self.repeat(http, *self.to_repeat.popleft())

    async def repeat(self, http: aiohttp.ClientSession, ended: float, number: int) -> None:
        """Only while its id is sure to be remembered."""
        for sequence in (1, 2):
            if time.monotonic() < ended + FORGET_AFTER / 2:
                answer = await self.send(http, number, sequence)
                self.gone += answer is None

    async def until(self, share: float) -> None:
        while self.finished < share * self.total:
            await asyncio.sleep(0.02)

    async def operate(self) -> None:
        for sample in range(1, SAMPLES + 1):
            await self.until(sample / SAMPLES)
            sizes = psutil.Process(self.server.pid).memory_info().rss, Path("journal.db").stat().st_size
            self.samples.append((*sizes, rate := max(self.in_period.values()) / RETAIN))
            memory, journal = [f"{size / 2**20:6.1f} MB" for size in sizes]
            so_far = f"{self.finished:>9,} conversations, up to {rate:5,.0f} a second"
            print(f"{so_far} {memory} of memory {journal} of journal", flush=True)
            if sample <= RESTARTS:
                await self.stop()
                await self.start()

    async def run(self) -> None:
        await self.start()
        try:
            async with aiohttp.ClientSession() as http:
                await asyncio.gather(self.operate(), *[self.call(http) for _ in range(CALLERS)])
        finally:
            await self.stop()

    def judge(self) -> None:
        packed = Counter(map(int, Path("packed").read_text().split()))
        self.faults["an action that was lost"] = self.total - len(packed)
        self.faults["an action that was repeated"] = packed.total() - len(packed)
        unfinished = json.loads(subprocess.check_output([*DYLOG, "history", "--unfinished", "--json"]))
        self.faults["a conversation that is unfinished or in doubt"] = len(unfinished["conversations"])
        self.faults["a damaged journal"] = subprocess.call([*DYLOG, "journal", "check"])
        (memory, journal, rate), (last_memory, last_journal, last_rate) = self.samples[RESTARTS + 3], self.samples[-1]
        self.faults["memory that grows"] = last_memory > memory * MEMORY_SLACK
        self.faults["a journal that grows"] = last_journal / last_rate > journal / rate * JOURNAL_SLACK
        self.faults["no pruned conversation was tried again"] = not self.gone


def main() -> int:
    soak = Soak(int(sys.argv[1]) if sys.argv[1:] else 100_000)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.pop("DYLOG_KEY", None)
        os.environ |= {"DYLOG_JOURNAL": "journal.db", "DYLOG_KEY_FILE": "key"}
        Path("shop.dylog").write_text(SPEC)
        Path("actions.py").write_text(ACTIONS)
        subprocess.run([*DYLOG, "plan", "shop.dylog", "-o", "plan.json"], check=True, capture_output=True)
        asyncio.run(soak.run())
        soak.judge()
    print(f"{RESTARTS} restarts, {soak.repeated:,} requests sent again, {soak.gone:,} turned down as pruned")
    for fault, count in soak.faults.items():
        print(f"{int(count):>9,} of: {fault}")
    return int(any(soak.faults.values()))


if __name__ == "__main__":
    sys.exit(main())
