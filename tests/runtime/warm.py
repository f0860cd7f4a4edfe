"""Imported once by the process that kill.py forks its commands from."""

import planner.analysis.verifying
import planner.cli.application
import planner.runtime.api
import planner.runtime.server  # noqa: F401
from tests.runtime.samples import term

term("loads_the_grammar")
