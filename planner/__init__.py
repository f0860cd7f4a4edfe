"""Prove what a conversation between agents can reveal, find a safe plan, and carry it out.

Each name is imported when it is first used, so that a command loads only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_EXPORTS = {
    "planner.agents.api": ["Agent"],
    "planner.api": ["Plan", "Planning", "Report", "Spec", "System", "Verdict", "load", "plan", "render", "verify"],
    "planner.guard.api": ["Guard"],
    "planner.model.diagnostics": ["Diagnostic", "DylogError"],
    "planner.runtime.transports.python_actions": ["idempotent"],
    "planner.runtime.api": ["resume", "run"],
    "planner.runtime.async_api": ["Runtime"],
    "planner.runtime.result": ["Result"],
    "planner.runtime.wire.term_python": ["Compound", "Name"],
}

__all__ = [
    "Agent",
    "Compound",
    "Diagnostic",
    "DylogError",
    "Guard",
    "Name",
    "Plan",
    "Planning",
    "Report",
    "Result",
    "Runtime",
    "Spec",
    "System",
    "Verdict",
    "idempotent",
    "load",
    "plan",
    "render",
    "resume",
    "run",
    "verify",
]

if TYPE_CHECKING:
    from planner.agents.api import Agent
    from planner.api import Plan, Planning, Report, Spec, System, Verdict, load, plan, render, verify
    from planner.guard.api import Guard
    from planner.model.diagnostics import Diagnostic, DylogError
    from planner.runtime.api import resume, run
    from planner.runtime.async_api import Runtime
    from planner.runtime.result import Result
    from planner.runtime.transports.python_actions import idempotent
    from planner.runtime.wire.term_python import Compound, Name
else:

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
