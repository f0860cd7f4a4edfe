"""Times `select` and `explain` as whole commands: python benchmarks/choosing.py [PROVIDERS [ASSUMABLES]].

Providers are cinemas, with or without four more questions before a sale. A third take cash, a third offer the choice,
and a third take cards alone. Every answer is checked against what the generated problem is known to have.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

WISH = Path(__file__).parent.parent / "specs/cinema/wish.dylog"
PAYMENTS = {
    "safe": "get_info({0}, pay_by(cash))",
    "needs_plan": "(inform(self, {0}, cc_number) | inform(self, {0}, pay_by(cash)))",
    "unsafe": "inform(self, {0}, cc_number)",
}


def provider(n: int, standing: str, asked: int) -> str:
    name = f"cinema{n}"
    questions = "".join(f"yes_no_query_i({name}, likes({topic})); " for topic in range(asked))
    return f"""provider({name}).
inform({name}, self, booked(_)) costs {5 + n % 17}.
initially likes(0). secret likes(_).
get_ticket(Film) is
    yes_no_query_q({name}, available(Film));
    if available(Film) then {questions}{PAYMENTS[standing].format(name)}; get_info({name}, booked(Film)) end.
"""


def abductions(count: int) -> dict[str, tuple[str, int]]:
    """Specs, each with its number of minimal sets."""
    half, names = count // 2, [f"a{n}" for n in range(count)]
    routes = {
        "any one pair of them": ([f"a{n}, a{n + half}" for n in range(half)], half),
        "all of them together": ([", ".join(names)], 1),
        "each only without the next": ([f"a{n}, not a{(n + 1) % count}" for n in range(count)], count),
        "no set at all": ([f"{name}, -{name}" for name in names], 0),
    }
    head = f"agent me. assumable {', '.join(names)}. go causes there. query q: do go goal there."
    return {
        title: (head + "".join(f"\ngo possible if {condition}." for condition in conditions), sets)
        for title, (conditions, sets) in routes.items()
    }


def timed(*arguments: object) -> tuple[str, Any]:
    """The wall time, the CPU time of all its processes, and the command's answer."""
    command, before = [sys.executable, "-m", "planner", *map(str, arguments), "--json"], os.times()
    printed = subprocess.run(command, capture_output=True, check=False).stdout
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return f"{after.elapsed - before.elapsed:.1f} s, {cpu:.1f} s of CPU", json.loads(printed)


def main(providers: int = 200, assumables: int = 30) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, standings = Path(scratch), [list(PAYMENTS)[n % 3] for n in range(providers)]
        for asked, jobs in ((0, 1), (0, 2), (4, 2)):
            for n, standing in enumerate(standings):
                (folder / f"cinema{n}.dylog").write_text(provider(n, standing, asked), encoding="utf-8")
            seconds, answer = timed("select", WISH, folder, "--jobs", jobs)
            assert Counter(entry["status"] for entry in answer["providers"]) == Counter(standings)
            print(f"select, {providers} providers, {asked} more questions, --jobs {jobs}: {seconds}")
        for title, (text, sets) in abductions(assumables).items():
            (spec := folder / "spec.dylog").write_text(text, encoding="utf-8")
            seconds, answer = timed("explain", spec)
            assert (len(answer["queries"][0]["assumptions"]), answer["queries"][0]["assumptions_complete"]) == (
                sets,
                True,
            )
            print(f"explain, {assumables} assumables, {title} ({sets} sets): {seconds}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
