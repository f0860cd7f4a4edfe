"""Imported once by the process that kill.py forks its commands from."""

import planner.analysis.verify
import planner.cli.app
import planner.runtime.api
import planner.runtime.server.http  # noqa: F401
from tests.runtime.samples import term

term("loads_the_grammar")
