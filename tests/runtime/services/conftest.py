from tests.importers.arazzo.conftest import dylog, serve, server  # noqa: F401
