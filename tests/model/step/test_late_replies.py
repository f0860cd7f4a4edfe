"""The rule for late replies, case by case. Request 1 has timed out; 2, where it stands, was sent after it."""

import pytest

from planner.model.step.late_replies import is_late


@pytest.mark.parametrize(
    ("fits", "expired", "in_reply_to", "latest", "awaited", "late"),
    [
        (False, [], 1, 1, False, False),
        (False, [(1, False)], 1, 1, False, False),
        (False, [(1, True)], 1, 1, False, True),
        (False, [(1, True)], None, 2, False, True),
        (False, [(1, True)], 2, 2, False, False),
        (False, [(1, True), (None, True)], 2, 2, False, True),
        (True, [(1, True)], 1, 2, True, True),
        (True, [(1, True)], 1, 2, False, False),
        (True, [(1, True)], 1, 1, True, False),
        (True, [(1, True)], 2, 2, True, False),
        (True, [(None, True)], None, 2, True, False),
    ],
)
def test_which_messages_are_late(fits, expired, in_reply_to, latest, awaited, late):
    assert is_late(fits, expired, in_reply_to, in_reply_to == latest, lambda: awaited) is late
