"""Times `verify` and `plan` beside SPIN and Fast Downward: python benchmarks/proving.py [REPEATS] [WORD].

Each figure is the CPU time of whole processes, the least of several runs. The rounds take every problem in turn, so
that a busy spell of the machine falls on all alike. SPIN's figure is `spin -a`, `gcc -O2` and the search together.
Fast Downward's is its translator and the search `lama-first`. A peer that is missing is left out, with the reason.
With WORD, only the problems that have it in their name are timed.
"""

import importlib.util
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
GENERATORS = [ROOT / "benchmarks/families.py", ROOT / "benchmarks/search_families.py"]
SPECS = {"cinema": ROOT / "tests/cases/core/cinema.dylog", "checkout": ROOT / "specs/checkout/checkout.dylog"}
SMALLEST = "spin promela_survey 2"
SPIN = [SMALLEST, "spin promela_survey 12", "spin promela_survey_by_hand 200", "spin promela_haggle 1000000"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    answer: str


class Target(NamedTuple):
    problem: str
    times: float
    peer: str


TWINS = ["verify survey 12", "verify survey 200", "verify haggle 1000000", "plan first_yes 160"]
TWINS += ["plan free_survey 200", "verify rumour 30", "plan rumour 30"]
TARGETS = [
    Target("verify cinema", 1 / 3, SMALLEST),
    Target("verify survey 12", 1 / 8, SPIN[1]),
    Target("verify survey 200", 1 / 5, SPIN[2]),
    Target("verify haggle 1000000", 1 / 5, SPIN[3]),
    Target("verify haggle 1000000", 1, "verify haggle 100"),
    Target("plan first_yes 160", 0.8, SMALLEST),
    Target("plan free_survey 200", 2, SMALLEST),
    Target("verify rumour 30", 0.5, SMALLEST),
    Target("plan rumour 30", 0.5, SMALLEST),
    Target("verify checkout", 2, SMALLEST),
    Target("plan checkout", 2, SMALLEST),
    Target("verify survey 1000", 25, "verify survey 100"),
    Target("plan free_survey 1000", 25, "plan free_survey 100"),
    *[Target(f"{twin} bug", 4, twin) for twin in TWINS],
    Target("plan tires 20", 8, SMALLEST),
    Target("plan tires 4 bug", 3, SMALLEST),
    Target("plan blocks 15", 2, SMALLEST),
    Target("plan blocks 15", 5, "downward pddl_blocks 15"),
    Target("plan blocks 30", 8, SMALLEST),
    Target("plan blocks 30", 5, "downward pddl_blocks 30"),
    Target("plan blocks 6 bug", 1.5, SMALLEST),
    Target("plan grapevine 8", 4, SMALLEST),
    Target("plan grapevine 8 bug", 4, SMALLEST),
    Target("plan gossip 16", 3, SMALLEST),
    Target("plan gossip 12 bug", 1, SMALLEST),
    Target("plan traveller 50", 3, SMALLEST),
    Target("plan traveller 10 bug", 1, SMALLEST),
    Target("plan tender 5", 8, SMALLEST),
    Target("plan tender 3 bug", 3, SMALLEST),
    Target("plan toggles 100", 4, SMALLEST),
    Target("plan table 1000", 3, SMALLEST),
    Target("verify orders 12", 3, SMALLEST),
    Target("verify orders 4 bug", 2, SMALLEST),
]


def timed(command: list[str], folder: Path) -> Cost:
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=subprocess.DEVNULL)
        _, _, usage = os.wait4(process.pid, 0)
        output.seek(0)
        return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read())


def downward(pddl: str, folder: Path) -> Cost:
    for name, text in zip(("domain", "task"), pddl.split("\n\n"), strict=True):
        (folder / f"{name}.pddl").write_text(text)
    driver = Path(importlib.util.find_spec("up_fast_downward").origin).parent / "downward/fast-downward.py"
    cost = timed([sys.executable, str(driver), "--alias", "lama-first", "domain.pddl", "task.pddl"], folder)
    return cost._replace(answer="found" if "Solution found" in cost.answer else "incomplete")


def missing(problem: str) -> str | None:
    """Why a peer cannot be timed."""
    if problem.startswith("spin") and not all(map(shutil.which, ("spin", "gcc"))):
        return "no `spin` or `gcc`"
    if problem.startswith("downward") and not importlib.util.find_spec("up_fast_downward"):
        return "no `up-fast-downward`, of the `benchmarks` extra"
    return None


def measure(problem: str, folder: Path) -> Cost:
    tool, name, *rest = problem.split()
    spec = SPECS.get(name, folder / "problem")
    if name not in SPECS:
        family = next(found[name] for found in map(runpy.run_path, map(str, GENERATORS)) if name in found)
        spec.write_text(family(int(rest[0]), rest[1:] == ["bug"]))
    if tool == "downward":
        return downward(spec.read_text(), folder)
    if tool == "spin":
        cost = timed(["sh", "-c", "spin -a problem && gcc -O2 -o pan pan.c && ./pan -m1000000"], folder)
        whole = "errors: 0" in cost.answer and "too small" not in cost.answer and "not completed" not in cost.answer
        return cost._replace(answer="holds" if whole else "incomplete")
    cost = timed([sys.executable, "-m", "planner", tool, str(spec), "--json", "--timeout", "60"], folder)
    return cost._replace(answer=summary(json.loads(cost.answer)["queries"]))


def summary(queries: list[dict]) -> str:
    if "status" in queries[0]:
        return f"{queries[0]['nodes']} nodes" if "nodes" in queries[0] else queries[0]["status"]
    verdicts = {prop["verdict"] for query in queries for prop in query["properties"]}
    return next(verdict for verdict in ("unknown", "fails", "holds") if verdict in verdicts)


def comparison(own: Cost, other: Cost, times: float, name: str) -> str:
    ratio = own.seconds / other.seconds
    name += " (incomplete)" if other.answer == "incomplete" else ""
    return f"{name} | {other.seconds:.2f} | {ratio:.2f} | {times:.3g}{' **missed**' if ratio > times else ''}"


def main() -> None:
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 3
    targets = [target for target in TARGETS if "".join(sys.argv[2:3]) in target.problem]
    subprocess.run([sys.executable, "-m", "compileall", "-q", str(ROOT / "planner")], check=True)
    names = [name for target in targets for name in (target.peer, target.problem) if not missing(name)]
    runs: dict[str, list[Cost]] = {name: [] for name in names}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(repeats):
            for problem, costs in runs.items():
                costs.append(measure(problem, Path(folder)))
    best = {problem: min(costs) for problem, costs in runs.items()}
    print("| Problem | Answer | CPU s | MB | Against | CPU s | Ratio | At most |\n" + "|---" * 8 + "|")
    for problem, times, peer in targets:
        own = best[problem]
        against = comparison(own, best[peer], times, peer) if peer in best else f"skipped: {missing(peer)} | | |"
        print(f"| {problem} | {own.answer} | {own.seconds:.2f} | {own.megabytes:.0f} | {against} |")


if __name__ == "__main__":
    main()
