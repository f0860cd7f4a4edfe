import os
from typing import NamedTuple

import pytest

from planner import cli


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def call(capsys, monkeypatch, tmp_path):
    """Runs the command in this process, which is much faster, and in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr("sys.argv", ["dylog", *map(os.fspath, arguments)])
        with pytest.raises(SystemExit) as leaving:
            cli.main()
        return Outcome(leaving.value.code, *capsys.readouterr())

    return call
