from tests.runtime.conftest import call, private_state  # noqa: F401
