"""A worker replays the history of each workflow that it takes over, also one that an earlier version wrote."""

import base64
from pathlib import Path

import pytest

pytest.importorskip("temporalio", reason="needs the temporal extra")


@pytest.mark.anyio
@pytest.mark.parametrize("name", ["history-v1.json", "history-v1-overdue.json"])
async def test_a_history_of_the_first_version_replays(monkeypatch, name):
    """In the second, an overdue message gets a 429 and is sent again."""
    from temporalio.client import WorkflowHistory
    from temporalio.worker import Replayer

    from planner.runtime.temporal.connection import data_converter
    from planner.runtime.temporal.workflow import Conversation

    monkeypatch.setenv("DYLOG_KEY", base64.b64encode(bytes(32)).decode())
    history = WorkflowHistory.from_json("small", Path(__file__).with_name(name).read_text())
    replayer = Replayer(workflows=[Conversation], data_converter=data_converter(), debug_mode=True)
    assert (await replayer.replay_workflow(history, raise_on_replay_failure=False)).replay_failure is None
