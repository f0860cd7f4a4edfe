"""Runs one comparison over many seeds, and prints the first faults of each kind with their specs cut down.

python -m tests.differential CHECK FIRST_SEED LAST_SEED
"""

import argparse
import re
import traceback
from collections import Counter, defaultdict
from functools import partial

from planner.language import load_text
from planner.model.diagnostics import DylogError
from tests.differential import checks
from tests.differential.generator.amounts import Amounts
from tests.differential.generator.containers import Containers
from tests.differential.generator.totals import Totals
from tests.differential.shrinking import shrink

CHECKS = {
    "model": checks.model_against_reference,
    "verifier": checks.verifier_against_brute_force,
    "invariants": checks.invariants_against_brute_force,
    "slices": checks.slices_against_the_whole,
    "hides": checks.hides_against_brute_force,
    "planner": checks.planner_against_brute_force,
    "explicit": checks.explicit_against_brute_force,
    "engines": checks.engines_against_each_other,
    "damage": checks.verifier_against_damage,
}


def faults(check, text, tally):
    """By kind. A crash is a kind for each place, and an `unknown` for each reason."""
    found = {}
    try:
        for kind, detail in checks.faults(check, text, tally):
            reason = re.sub(r"`.*?`|\d+|\(.*", "", detail)[:60] if kind.startswith("unknown") else ""
            found[f"{kind} {reason}".strip()] = detail
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        found[f"{type(error).__name__} in {place.name}"] = "".join(traceback.format_exception(error, limit=-4))
    return found


def shows(check, kind, text):
    try:
        load_text(text).query()
    except DylogError:
        return False
    return kind in faults(check, text, Counter())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument(
        "--step", type=int, default=1, help="3, from a multiple of it, draws only loops that pile up facts"
    )
    parser.add_argument("--show", type=int, default=2, help="how many specs to print for each kind of fault")
    parser.add_argument("--shrink", default="^(?!unknown)", help="a pattern for the kinds whose specs are cut down")
    parser.add_argument("--amounts", action="store_true", help="draw specs with decimals and times")
    parser.add_argument("--containers", action="store_true", help="draw specs with lists, maps and joins")
    parser.add_argument("--totals", action="store_true", help="draw specs with `count`, `sum`, `one` and `before`")
    options = parser.parse_args()
    check, tally, seeds = CHECKS[options.check], Counter(), defaultdict(list)
    for seed in range(options.first, options.last + 1, options.step):
        drawn = Amounts if options.amounts else Totals if options.totals else None
        drawn = Containers if options.containers else drawn
        text = drawn(seed).spec() if drawn else checks.spec_for(check, seed)
        for kind, detail in faults(check, text, tally).items():
            seeds[kind].append(seed)
            if len(seeds[kind]) > options.show:
                continue
            if re.search(options.shrink, kind) and shows(check, kind, text):
                small = shrink(text, partial(shows, check, kind))
                print(f"## seed {seed}: {kind}: {faults(check, small, Counter()).get(kind)}\n{small}", flush=True)
            else:
                print(f"## seed {seed}: {kind}: {detail}", flush=True)
    print(*(f"{count:6} {what}" for what, count in sorted(tally.items())), sep="\n")
    print(*(f"{len(some):6} {kind}: seeds {some[:12]}" for kind, some in sorted(seeds.items())), sep="\n")
    return any(not kind.startswith("unknown") for kind in seeds)


if __name__ == "__main__":
    raise SystemExit(main())
