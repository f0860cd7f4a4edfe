"""The executor beside its yardsticks, in one run: python benchmarks/executor.py

Needs the `benchmarks` extra, and Linux for the servers' CPU time and memory. Each rate is the median of five rounds,
and the things compared take turns. Every message carries a number that no earlier one of its conversation did.
"""

import asyncio
import io
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

import agentspeak.runtime
import agentspeak.stdlib
import aiohttp

import planner
from planner.runtime.core.conversation import Arrived, Done, Send, State, begin, step
from planner.runtime.core.step_cache.runner import CachingPlanRunner

ROUNDS, MESSAGES, REQUESTS, CALLERS, WAITING = 5, 20_000, 4_000, 64, 10_000
CINEMA = Path(__file__).parents[1] / "specs/cinema/click_ticket.dylog"
ACTS = "message ping(From, To, N). message pong(From, To, N). message stop(From, To)."
PING = f"""agent left. input last: int. {ACTS}
play(N) is ping(self, right, N); pong(right, self, M: int);
    if M < $last then play(M + 1) else stop(self, right) end.
query q: do play(0)."""
PONG = f"""agent right. {ACTS}
answer is ping(left, self, N: int); pong(self, left, N); answer | stop(left, self).
query q: do answer."""
PING_ASL = """!go.
+!go <- .send(right, achieve, ping(0)).
+!pong(N) : N < LAST <- .send(right, achieve, ping(N + 1)).
+!pong(N)."""
PONG_ASL = "+!ping(N) <- .send(left, achieve, pong(N))."
ECHO = """
import socket
from aiohttp import web

async def echo(request):
    return web.json_response(await request.json())

application, listener = web.Application(), socket.create_server(("127.0.0.1", 0))
application.router.add_post("/", echo)
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
web.run_app(application, sock=listener, access_log=None, print=None)
"""
_numbers = count()


def agentspeak_rate() -> float:
    world = agentspeak.runtime.Environment()
    for name, text in (("left", PING_ASL.replace("LAST", str(MESSAGES // 2 - 1))), ("right", PONG_ASL)):
        source = io.StringIO(text)
        source.name = name  # type: ignore[misc]
        world.build_agent(source, agentspeak.stdlib.actions, name=name)
    began = time.process_time()
    world.run()
    return MESSAGES / (time.process_time() - began)


def core_rate(left: planner.Plan, right: planner.Plan) -> float:
    """Each message is stepped, gated and addressed by its sender, and deduped and stepped by its receiver."""
    roles = CachingPlanRunner(left, {"last": MESSAGES}), CachingPlanRunner(right, {})
    states: deque[State] = deque([begin(role, "c")[0] for role in roles])
    began = time.process_time()
    for _ in range(MESSAGES):
        sender, receiver = states
        assert isinstance(sender.order, Send)
        states.extend([step(receiver, Arrived(sender.order.message))[0], step(sender, Done())[0]])
        states.popleft()
        states.popleft()
    return MESSAGES / (time.process_time() - began)


@contextmanager
def server(*arguments: object) -> Iterator[tuple[str, int]]:
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip(), process.pid
        finally:
            process.terminate()


def envelope(conversation: int, sequence: int, parties: tuple[str, str], act: str, content: object) -> str:
    ids = {"conversation_id": f"c{conversation}", "reply_with": f"m{sequence}", "sequence": sequence}
    message = {"performative": act, "sender": parties[0], "receiver": parties[1], "content": [content]}
    return json.dumps(message | ids | {"received": sequence - 1})


Post = Callable[[str], Awaitable[None]]
Caller = Callable[[Post, int], Awaitable[None]]


async def load(url: str, caller: Caller, requests: int) -> float:
    async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as session:

        async def post(body: str) -> None:
            async with session.post(url, data=body) as response:
                assert response.status == 200 and b'"performative"' in await response.read()

        began = time.perf_counter()
        await asyncio.gather(*[caller(post, (requests + n) // CALLERS) for n in range(CALLERS)])
        return requests / (time.perf_counter() - began)


async def pings(post: Post, requests: int) -> None:
    conversation = next(_numbers)
    for sequence in range(1, requests + 1):
        await post(envelope(conversation, sequence, ("left", "right"), "ping", next(_numbers)))


async def customers(post: Post, requests: int, film: str = "akira") -> None:
    """Each has a name of its own, and one who asks for Akira leaves the cinema waiting to hear how it pays."""
    for number in [next(_numbers) for _ in range(requests)]:
        await post(envelope(number, 1, (f"pa{number}", "click_ticket"), "query_if", {"available": [{film: []}]}))


def compare(title: str, contenders: dict[str, Callable[[], float]]) -> None:
    rounds = [[measure() for measure in contenders.values()] for _ in range(ROUNDS)]
    print(title)
    for name, rates in zip(contenders, zip(*rounds, strict=True), strict=True):
        ratio = statistics.median([rate / row[0] for rate, row in zip(rates, rounds, strict=True)])
        print(f"  {name:38} {statistics.median(rates):9,.0f}  {ratio:5.2f} x")


def in_one_process() -> None:
    plans = [planner.plan(planner.load(text=text)).plan for text in (PING, PONG)]
    rates = {"agentspeak": agentspeak_rate, "dylog": partial(core_rate, *plans)}
    compare("messages a second of CPU time in one process", rates)


def over_http() -> None:
    def by_the_clock(url: str, pid: int, caller: Caller) -> float:
        return asyncio.run(load(url, caller, REQUESTS))

    def by_cpu_time(url: str, pid: int, caller: Caller) -> float:
        before = cpu_seconds(pid)
        by_the_clock(url, pid, caller)
        return REQUESTS / (cpu_seconds(pid) - before)

    Path("pong.dylog").write_text(PONG)
    serve = ("-m", "planner", "serve", "--quiet")
    with server("-c", ECHO) as echo, server(*serve, "pong.dylog") as pong, server(*serve, CINEMA) as cinema:
        for unit, rate in (("a second", by_the_clock), ("a second of the server's CPU time", by_cpu_time)):
            rates: dict[str, Callable[[], float]] = {
                "aiohttp echo": partial(rate, *echo, pings),
                "dylog serve, long conversations": partial(rate, *pong, pings),
                "dylog serve, a new one each time": partial(rate, *cinema, partial(customers, film="metropolis")),
            }
            compare(f"requests {unit}, over HTTP from {CALLERS} callers, journal on", rates)


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def waiting() -> None:
    with server("-m", "planner", "serve", CINEMA) as (url, pid):
        asyncio.run(load(url, customers, WAITING))
        [peak] = re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    print(f"{WAITING:,} waiting conversations: {int(peak) * 1024 / 1e6:.0f} MB at the peak, for the whole server")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(DYLOG_JOURNAL="journal.db", DYLOG_KEY_FILE="key")
        for part in (in_one_process, over_http, waiting):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
