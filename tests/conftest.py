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


@pytest.fixture(autouse=True)
def _usual_garbage_collection():
    """The command collects seldom, as it soon exits. Left so, the z3 contexts of later tests pile up to gigabytes."""
    threshold = gc.get_threshold()
    yield
    gc.set_threshold(*threshold)
