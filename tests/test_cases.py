"""Each spec in tests/cases gets the answers that stand beside it."""

import json
from pathlib import Path

import pytest

from planner.analysis import verify
from planner.analysis.plan import find_plan
from planner.analysis.plan_paths import paths
from planner.language import load
from planner.model.diagnostics import DylogError

CASES = {
    path: json.loads(path.with_suffix(".json").read_text()) for path in Path(__file__).parent.glob("cases/*/*.dylog")
}
ERRORS = [pytest.param(path, case["error"], id=path.stem) for path, case in sorted(CASES.items()) if "error" in case]
QUERIES = [
    pytest.param(path, name, expected, id=f"{path.stem}-{name}")
    for path, case in sorted(CASES.items())
    for name, expected in case.get("queries", {}).items()
]


@pytest.mark.parametrize(("path", "name", "expected"), QUERIES)
def test_verdicts(path, name, expected):
    theory = load(path)
    report = verify.verify(theory, theory.query(name))
    assert [verdict.verdict for verdict in report.properties] == expected["verify"]


@pytest.mark.parametrize(("path", "name", "expected"), QUERIES)
def test_plan(path, name, expected):
    theory = load(path)
    planning = find_plan(theory, theory.query(name))
    assert planning.status in expected["plan"].split(" or "), planning.reason
    if "paths" in expected:
        assert sorted(paths(planning.plan)) == expected["paths"]


@pytest.mark.parametrize(("path", "expected"), ERRORS)
def test_error(path, expected):
    with pytest.raises(DylogError) as raised:
        theory = load(path)
        verify.verify(theory, theory.query())
    message = str(raised.value)
    assert any(f"{path.name}:{line}:" in message for line in expected["lines"])
    assert [word for word in expected["mentions"] if word not in message] == []
