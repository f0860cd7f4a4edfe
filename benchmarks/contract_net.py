"""A contract net under `dylog verify --with` and under SPIN: python benchmarks/contract_net.py [CONTRACTORS…].

The manager has one inbox, and takes the replies in whatever order they come. Each contractor refuses or bids. The
manager accepts the lowest bid and rejects the others. In the faulty net it forgets to reject one that ties.

For dylog a price is any of 1..1000. For SPIN, which tries each value, it is 1 or 2. SPIN may use 4 GB, and keeps its
partial-order reduction, with each channel's one reader and writer declared. The library's net is timed as well.
Times are of the CPU.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

MEGABYTES, SECONDS = 4096, 1200
ACTS = """message cfp(From, To). message propose(From, To, Price). message refuse(From, To).
message accept(From, To). message reject(From, To).
"""
MANAGER = """
collect(Left, Best) is
    ?Left > 0;
    (propose(C, self, P: int); keep(Left - 1, bid(C, P), Best) | refuse(C, self); collect(Left - 1, Best)).
collect(0, none) is skip.
collect(0, bid(C, _)) is accept(self, C).
keep(Left, Bid, none) is collect(Left, Bid).
keep(Left, bid(C, P), bid(D, Q)) is
    if P < Q then reject(self, D); collect(Left, bid(C, P))
    else (if P {beaten} Q then reject(self, C) end); collect(Left, bid(D, Q))
    end.
query q: do for C in {names} do cfp(self, C) end; collect({n}, none).
"""
CONTRACTOR = """
reckon(P) senses price(P: 1..1000).
query q: do
    cfp(M, self);
    (refuse(self, M) | reckon(P); propose(self, M, P); (accept(M, self) | reject(M, self))).
"""
PROMELA = """mtype = {{cfp, propose, refuse, accept, reject}};
chan inbox = [{n}] of {{mtype, byte, byte}};
chan to[{n}] = [1] of {{mtype}};
active [{n}] proctype Contractor() {{
  chan mine = to[_pid]; xr mine;
  mine?cfp;
  if :: inbox!refuse, _pid, 0
     :: if :: inbox!propose, _pid, 1 :: inbox!propose, _pid, 2 fi;
        if :: mine?accept :: mine?reject fi
  fi }}
active proctype Manager() {{
  byte i, c, p, best, price;
  xr inbox; {writes}
  for (i : 0 .. {n} - 1) {{ to[i]!cfp }}
  for (i : 1 .. {n}) {{
    if :: inbox?refuse, _, _
       :: inbox?propose, c, p;
          if :: price == 0 -> best = c; price = p
             :: price > 0 && p < price -> to[best]!reject; best = c; price = p
             :: price > 0 && p {beaten} price -> to[c]!reject
             :: else fi;
          c = 0; p = 0
    fi }}
  if :: price > 0 -> to[best]!accept :: else fi }}
"""


def shared_inbox(n: int, faulty: bool = False) -> dict[str, str]:
    """Each party's spec, the manager's first."""
    names = [f"c{i}" for i in range(1, n + 1)]
    manager = MANAGER.format(n=n, names=f"[{', '.join(names)}]", beaten=">" if faulty else ">=")
    bodies = {"manager": manager} | dict.fromkeys(names, CONTRACTOR)
    return {name: f"agent {name}.\n{ACTS}{body}" for name, body in bodies.items()}


def from_library(n: int) -> dict[str, str]:
    """Here each price is an input, and every wait but the first may time out."""
    names = [f"c{i}" for i in range(1, n + 1)]
    manager = f"query q: do contract_net_manager([{', '.join(names)}], job, 30)."
    contractor = """input price: 0..1000. initially asking_price(job, $price) if $price > 0.
        query q: do contract_net_contractor(manager, job, 600)."""
    bodies = {"manager": manager} | dict.fromkeys(names, contractor)
    return {name: f"agent {name}. use fipa_contract_net.\n{body}" for name, body in bodies.items()}


def cpu_seconds() -> float:
    """Of all the commands so far."""
    return sum(os.times()[2:4])


def dylog(specs: dict[str, str], folder: Path) -> str:
    for name, text in specs.items():
        (folder / f"{name}.dylog").write_text(text, encoding="utf-8")
    first, *others = [f"{name}.dylog" for name in specs]
    arguments = ["verify", first, *[f"--with={other}" for other in others], "--json", f"--timeout={SECONDS}"]
    began = cpu_seconds()
    done = subprocess.run([sys.executable, "-m", "planner", *arguments], cwd=folder, capture_output=True, check=False)
    verdicts = {entry["verdict"] for entry in json.loads(done.stdout)["queries"][0]["properties"]}
    return f"{min(verdicts, key=['fails', 'unknown', 'holds'].index)}, {cpu_seconds() - began:.1f} s"


def spin(n: int, faulty: bool, folder: Path) -> str:
    if not shutil.which("spin"):
        return "not installed"
    writes = " ".join(f"chan to{i} = to[{i}]; xs to{i};" for i in range(n))
    (folder / "net.pml").write_text(PROMELA.format(n=n, writes=writes, beaten=">" if faulty else ">="))
    began = cpu_seconds()
    for command in (["spin", "-a", "net.pml"], ["cc", "-O2", "-DSAFETY", f"-DMEMLIM={MEGABYTES}", "-opan", "pan.c"]):
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
    printed = subprocess.run(["./pan", "-w26"], cwd=folder, capture_output=True, text=True, check=False).stdout
    states = re.findall(r"(\S+) states, stored", printed)[0]
    answer = "out of memory" if "-DMEMLIM bound" in printed else "holds" if "errors: 0" in printed else "fails"
    return f"{answer}, {cpu_seconds() - began:.1f} s, {float(states):,.0f} states"


def main(sizes: list[int]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for n in sizes:
            for faulty in (False, True):
                ours, theirs = dylog(shared_inbox(n, faulty), Path(scratch)), spin(n, faulty, Path(scratch))
                print(f"{n} contractors{', faulty' * faulty}: dylog {ours}; SPIN {theirs}", flush=True)
            print(f"{n} contractors, the library's net: dylog {dylog(from_library(n), Path(scratch))}", flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [4, 8, 12])
