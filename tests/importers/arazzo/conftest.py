import threading

import pytest

from planner.cli import COMMANDS
from planner.cli.app import start
from tests.importers.arazzo.support import Done, Server

for library in ("yaml", "jsonschema", "jsonpath_rfc9535", "regex", "regress"):
    pytest.importorskip(library, reason="the `arazzo` extra is not installed")


@pytest.fixture
def dylog(tmp_path, monkeypatch, capsys):
    """The command, in this process and in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DYLOG_JOURNAL", str(tmp_path / "journal.db"))

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            start(COMMANDS, list(map(str, arguments)))
        done = Done(stop.value.code or 0, *capsys.readouterr())
        assert "internal error" not in done.err
        return done

    return call


@pytest.fixture
def serve():
    servers = []

    def make():
        servers.append(server := Server())
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    yield make
    for server in servers:
        server.stopping.set()
        server.shutdown()
        server.server_close()


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def run(dylog, server):
    """Runs w.yaml with both of its sources on the server."""

    def call(*arguments, file="w.yaml", **inputs):
        peers = [f"--peer={name}={server.url}/{name}" for name in ("shop", "Bank")]
        return dylog("run", file, *peers, *[f"--input={name}={value}" for name, value in inputs.items()], *arguments)

    return call
