"""`dylog check`."""

from planner.cli import console
from planner.cli.console import Status
from planner.cli.options import Spec, open_spec
from planner.rendering.text import counted


def check(spec: Spec) -> Status:
    """Report a spec's errors and warnings, and prove nothing."""
    from planner.analysis import verifying

    theory = open_spec(spec)
    verifying.check(theory)
    found = f"{counted(len(theory.queries), 'query', 'queries')}, no errors"
    console.say(f"{spec}: {found}" + (f", {counted(len(theory.warnings), 'warning')}" if theory.warnings else ""))
    return Status.OK
