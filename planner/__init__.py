"""Prove what a conversation between agents can reveal, find a safe plan, and carry it out.

Each name is imported when it is first used, so that a command loads only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_EXPORTS = {
    "planner.api": ["Plan", "Planning", "Report", "Spec", "load", "plan", "render", "verify"],
    "planner.model.source": ["Diagnostic", "DylogError"],
    "planner.model.verdicts": ["Verdict"],
}

__all__ = [
    "Diagnostic",
    "DylogError",
    "Plan",
    "Planning",
    "Report",
    "Spec",
    "Verdict",
    "load",
    "plan",
    "render",
    "verify",
]

if TYPE_CHECKING:
    from planner.api import Plan, Planning, Report, Spec, load, plan, render, verify
    from planner.model.source import Diagnostic, DylogError
    from planner.model.verdicts import Verdict
else:

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
