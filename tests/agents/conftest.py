from tests.runtime.conftest import call, private_state, served, stack, stub  # noqa: F401
