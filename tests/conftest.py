import gc
import os

import pytest

from tests.paths import NO_OUTSIDE_DATA


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs all that the tests need, so there a skip hides a broken set-up. It cannot install outside data."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true" and NO_OUTSIDE_DATA not in report.longrepr[2]:
        report.outcome = "failed"
        report.longrepr = f"a test may not skip in CI: {report.longrepr}"
    return report


def pytest_collection_finish():
    """The modules and the tests last for the whole session, so the collector need not look at them again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _moderate_garbage_collection():
    """Python's own threshold slows proofs. The command's would let the z3 contexts of tests pile up to gigabytes."""
    gc.set_threshold(20_000, 3, 3)
