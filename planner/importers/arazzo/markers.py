"""How to tell a spec that was imported from a workflow: by the end of its name, and by its binding lines."""

from planner.model.diagnostics import Source

BINDING_PREFIX = "%@ "
"""Starts each line of a binding."""


def is_imported(source: Source) -> bool:
    return f'\n{BINDING_PREFIX}{{"is": ' in source.text
