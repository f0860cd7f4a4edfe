"""The judge and both step functions give the answers that the cases state, so they can be trusted with random specs."""

import json

import pytest

from planner.language import load
from tests.differential import judge
from tests.differential.reference.game import Reference
from tests.differential.stepping import Model
from tests.differential.walk import walk
from tests.paths import CASES

TOO_MANY_VALUES = {"running_total", "sensed_value"}
LEFT_OUT = {"errors", "natural", "data"}  # these have keys, sums and records past counting
FINITE = sorted(p for p in CASES.glob("*/*.dylog") if p.parent.name not in LEFT_OUT and p.stem not in TOO_MANY_VALUES)


@pytest.mark.parametrize("stepper", [Reference, Model])
@pytest.mark.parametrize("path", FINITE, ids=lambda path: path.stem)
def test_case(path, stepper):
    theory = load(path)
    for name, expected in json.loads(path.with_suffix(".json").read_text())["queries"].items():
        graph = walk(stepper, theory, theory.query(name))
        assert judge.verdicts(graph) == expected["verify"], name
        assert judge.plan_exists(graph) in expected["plan"].split(" or "), name
