"""Times the proof of each system in benchmarks/systems: python benchmarks/whole_systems.py [NAME …]."""

import gc
import sys
import time
from pathlib import Path

import planner

SYSTEMS = Path(__file__).parent / "systems"

if __name__ == "__main__":
    gc.set_threshold(2_000_000, 20, 20)  # as the command does
    for path in [SYSTEMS / f"{name}.dylog" for name in sys.argv[1:]] or sorted(SYSTEMS.glob("*.dylog")):
        system, began = planner.load(path), time.process_time()
        report = planner.verify(system, timeout=600)
        seconds = time.process_time() - began
        print(f"{path.stem}: {report.verdict}, {report.stats['worlds']:,} states, {seconds:.2f} CPU s", flush=True)
