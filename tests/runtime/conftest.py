import signal
from contextlib import ExitStack

import pytest

from tests.cli.conftest import call  # noqa: F401
from tests.runtime import stubs


@pytest.fixture(autouse=True)
def private_state(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DYLOG_JOURNAL", str(tmp_path / "journal.db"))
    monkeypatch.setenv("DYLOG_KEY_FILE", str(tmp_path / "key"))
    monkeypatch.delenv("DYLOG_KEY", raising=False)
    monkeypatch.delenv("DYLOG_DEBUG", raising=False)
    interrupt = signal.getsignal(signal.SIGINT)
    yield
    signal.signal(signal.SIGINT, interrupt)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def stub(stack):
    return lambda *arguments, **options: stack.enter_context(stubs.Stub(*arguments, **options))


@pytest.fixture
def served(stack):
    return lambda *arguments, **options: stack.enter_context(stubs.Served(*arguments, **options))


@pytest.fixture
def anyio_backend():
    return "asyncio"
