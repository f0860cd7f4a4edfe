"""Times the guard's checks on recorded conversations, and Cedar's on the rules that both can state.

    TAU=FOLDER python benchmarks/guard.py [ROUNDS]

The folder has tau-bench's databases and transcripts, as `DOMAIN-db.json.gz` and `DOMAIN.jsonl.gz`.
"""

import gc
import json
import os
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from time import thread_time
from typing import Any

import planner
from planner.guard.audit.transcripts import Transcript, read_transcripts
from planner.model.ast.theory import Theory
from planner.runtime.transports.python_actions import load_functions

HERE = Path(__file__).parent / "tau"
FUNCTIONS: Any = load_functions(str(HERE / "lookups.py"))
WRITES = ("cancel", "modify", "return", "exchange", "book", "update", "send")
BEYOND_CEDAR = ("Name only items", "A new item", "Replace each item", "A gift card must")

Checks = Iterator[tuple[float, bool]]
"""For each call, the CPU seconds of its check, and whether it is allowed."""


def by_dylog(guard: planner.Guard, transcript: Transcript) -> Checks:
    session = guard.session()
    for call in transcript.calls:
        start = thread_time()
        decision = session.check(call.tool, call.arguments)
        yield thread_time() - start, decision.verdict == "allowed"
        session.record(decision, call.result.value, error=FUNCTIONS["is_error"](call.tool, call.result.value))


def by_cedar(authorize: Callable[..., Any], transcript: Transcript) -> Checks:
    context: dict[str, Any] = {"inspected": []}
    changed: dict[str, Any] = {}
    for call in transcript.calls:
        start = thread_time()
        arguments = json.loads(call.arguments)
        entity = _entity(arguments, changed)
        request = {
            "principal": {"type": "Agent", "id": "support"},
            "action": {"type": "Action", "id": call.tool},
            "resource": entity["uid"],
            "context": context | {"call": arguments},
        }
        allowed = authorize(request, entities=[entity]).allowed
        yield thread_time() - start, allowed
        if FUNCTIONS["is_error"](call.tool, call.result.value):
            continue
        if call.tool.startswith("find_user"):
            context.setdefault("customer", call.result.value)
        elif call.tool == "get_order_details":
            context["inspected"].append({"__entity": entity["uid"]})
        elif "order_id" in arguments:
            changed[arguments["order_id"]] = json.loads(call.result.value)


def _entity(arguments: dict[str, Any], changed: dict[str, Any]) -> dict[str, Any]:
    kind, name, attributes = "Shop", "", {}
    if "user_id" in arguments:
        kind, name = "User", arguments["user_id"]
        attributes = {"owner": name} if FUNCTIONS["fetch_shopper"](name) else {}
    elif "order_id" in arguments:
        kind, name = "Order", arguments["order_id"]
        if order := changed.get(name) or FUNCTIONS["fetch_order"](name):
            methods = FUNCTIONS["fetch_shopper"](order["user_id"])["payment_methods"]
            attributes = {
                "owner": order["user_id"],
                "status": order["status"],
                "paid_by": order["payment_history"][0]["payment_method_id"],
                "methods": list(methods),
                "gift_cards": [key for key, method in methods.items() if method["source"] == "gift_card"],
            }
    return {"uid": {"type": kind, "id": name}, "attrs": attributes, "parents": []}


def _within_cedar(theory: Theory) -> Theory:
    tell = {key: [x for x in rules if not x.name.startswith(BEYOND_CEDAR)] for key, rules in theory.tell.items()}
    return replace(theory, tell=tell, queries={"policy": replace(theory.query(), properties=())})


def measure(
    label: str, judge: Callable[[Transcript], Checks], transcripts: list[Transcript], rounds: int
) -> list[bool]:
    """Prints a row of a table, and gives the verdicts."""
    runs = [[check for transcript in transcripts for check in judge(transcript)] for _ in range(rounds)]
    times = [1000 * min([seconds for seconds, _ in checks]) for checks in zip(*runs, strict=True)]
    tools = [call.tool for transcript in transcripts for call in transcript.calls]
    writes = [time for time, tool in zip(times, tools, strict=True) if tool.startswith(WRITES)]
    figures = statistics.median(times), statistics.median(writes), statistics.quantiles(times, n=100)[-1]
    print(f"| {label} | {len(times):,} | {' | '.join([f'{figure:.2f}' for figure in figures])} |")
    return [allowed for _, allowed in runs[0]]


def main(rounds: int) -> str | None:
    if "TAU" not in os.environ:
        print("Skipped: the guard, since TAU names no folder with tau-bench's databases and transcripts.")
        return None
    domains = ("retail", "airline")
    recorded = {name: list(read_transcripts(f"{os.environ['TAU']}/{name}.jsonl.gz")) for name in domains}
    theories = {name: planner.load(HERE / f"{name}.dylog") for name in domains}
    FUNCTIONS["fetch_order"](""), FUNCTIONS["fetch_reservation"]("")  # reads the databases
    gc.freeze()

    def dylog(theory: Theory) -> Callable[[Transcript], Checks]:
        return partial(by_dylog, planner.Guard(theory, actions=FUNCTIONS, observe=True))

    print("| Policy | Calls | Median, ms | Median of the writes | 99th percentile |\n|---|---|---|---|---|")
    for name in domains:
        measure(name, dylog(theories[name]), recorded[name], rounds)
    if not find_spec("cedarpy"):
        print("Skipped: Cedar, since the `benchmarks` extra is not installed.")
        return None
    import cedarpy

    authorize = partial(cedarpy.is_authorized, policies=cedarpy.PolicySet.from_str((HERE / "retail.cedar").read_text()))
    ours = measure("the shared rules, dylog", dylog(_within_cedar(theories["retail"])), recorded["retail"], rounds)
    theirs = measure("the shared rules, Cedar", partial(by_cedar, authorize), recorded["retail"], rounds)
    print(f"\ndylog stops {ours.count(False)} calls, and Cedar {theirs.count(False)}.")
    return None if ours == theirs else "They differ on some calls."


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 3))
