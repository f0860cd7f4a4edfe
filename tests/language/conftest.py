import pytest

from planner.language import load_text
from planner.model.diagnostics import DylogError

PRELUDE = "agent me. message send(From, To, What).\n"


@pytest.fixture
def diagnose():
    """The errors of a spec or, if it has none, its warnings."""

    def run(text):
        try:
            return list(load_text(PRELUDE + text).warnings)
        except DylogError as error:
            return list(error.diagnostics)

    return run


@pytest.fixture
def expect(diagnose):
    """Asserts that a spec draws one diagnostic, which begins at its `▸` and says `words`."""

    def run(severity, marked, words):
        found = diagnose(marked.replace("▸", ""))
        assert [d.severity for d in found] == [severity], list(map(str, found))
        assert words in str(found[0])
        assert found[0].span.start - len(PRELUDE) == marked.index("▸"), str(found[0])

    return run
