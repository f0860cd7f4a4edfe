from tests.cli.conftest import call  # noqa: F401
from tests.runtime.conftest import anyio_backend, private_state, stack  # noqa: F401
