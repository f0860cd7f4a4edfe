"""How to tell a spec that was imported from a workflow: by the end of its name, and by its binding lines."""

from planner.model.diagnostics import Source

BINDING_PREFIX = "%@ "
"""Starts each line of a binding."""

IMPORTED = " (imported)"
"""Ends the name of a source that was made from a workflow, since its lines are not those of that file."""


def is_imported(source: Source) -> bool:
    return f'\n{BINDING_PREFIX}{{"is": ' in source.text
