from tests.importers.arazzo.conftest import dylog, run, serve, server  # noqa: F401
