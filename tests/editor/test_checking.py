import pytest

from planner.editor.checking import check
from planner.editor.statements import statements
from planner.editor.workspace import Workspace
from tests.paths import SPECS


@pytest.mark.parametrize("name", ["cinema/pa.dylog", "systems/payment/payment.dylog"])
def test_a_broken_statement_brings_no_blame_on_another(name):
    path = str((SPECS / name).resolve())
    text = Workspace({}).read(path).text
    for statement in statements(text):
        broken = f"{text[: statement.end - 1]} ){text[statement.end - 1 :]}"
        problems = check(Workspace({path: broken}), path).problems
        assert [problem.span.start for problem in problems] == [statement.end], problems
