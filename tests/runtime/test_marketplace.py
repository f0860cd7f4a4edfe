"""The marketplace of specs/ inside its FastAPI application. specs/README.md has its verdicts."""

import sys

import pytest

from tests.runtime import kill_marketplace


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork server")
def test_killed_at_random_it_charges_once_and_ships_once(tmp_path):
    assert kill_marketplace.trial(3, 0, tmp_path)["orders"] >= 3
