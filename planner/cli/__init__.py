"""The entry point of the `dylog` command, and the table of its subcommands."""

import atexit
import gc
import os
import sys
from importlib import import_module

# Each command is the function of that name in that module. Only the one that is called is imported.
COMMANDS = {
    "init": "editing.init:init",
    "fmt": "editing.fmt:fmt",
    "lsp": "editing.lsp:lsp",
    "check": "check:check",
    "verify": "verify:verify",
    "conforms": "conforms:conforms",
    "audit": "guard:audit",
    "protocols": "protocols:protocols",
    "plan": "plan:plan",
    "explain": "explain:explain",
    "select": "select:select",
    "render": "render:render",
    "flows": "flows:flows",
    "import": "import_:import_workflow",
    "run": "run:run",
    "serve": "operations.serve:serve",
    "guard": "guard:guard",
    "society": "society:society",
    "resume": "resume:resume",
    "history": "operations.history:history",
    "journal": "operations.journal:journal",
    "worker": "operations.worker:worker",
}


def _load_lark() -> None:
    """It would load `regex` wherever that is installed, for a lexer that is not used here."""
    sys.modules["regex"] = None  # type: ignore[assignment]
    try:
        import_module("lark")
    finally:
        del sys.modules["regex"]


def _proves() -> bool:
    return sys.argv[1:2] in (["verify"], ["plan"])


def main() -> None:
    # A proof makes millions of small objects and keeps them, so collecting often, or at exit, only costs time.
    proves = _proves()
    gc.set_threshold(2_000_000 if proves else 200_000, 20, 20)
    atexit.register(gc.freeze)
    try:
        if proves and "regex" not in sys.modules:
            _load_lark()
        from planner.cli.app import start

        start(COMMANDS, sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)


def command() -> None:
    """A proof has flushed all that it wrote, so its process ends without freeing what it made."""
    try:
        main()
    except SystemExit as ended:
        if _proves() and ended.code in (0, 1):
            os._exit(int(ended.code))
        raise
