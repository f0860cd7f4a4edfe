"""The entry point of the `dylog` command, and the table of its subcommands."""

import atexit
import gc
import sys

# Each command is the function of that name in that module. Only the one that is called is imported.
COMMANDS = {
    "check": "check:check",
    "verify": "verify:verify",
    "conforms": "conforms:conforms",
    "protocols": "protocols:protocols",
    "plan": "plan:plan",
    "explain": "explain:explain",
    "select": "select:select",
    "render": "render:render",
    "flows": "flows:flows",
    "import": "import_:import_workflow",
    "run": "run:run",
    "serve": "serve:serve",
    "society": "society:society",
    "resume": "resume:resume",
    "history": "history:history",
    "worker": "worker:worker",
}


def main() -> None:
    # A proof makes millions of small objects and keeps them, so collecting often, or at exit, only costs time.
    gc.set_threshold(2_000_000 if sys.argv[1:2] in (["verify"], ["plan"]) else 200_000, 20, 20)
    atexit.register(gc.freeze)
    try:
        from planner.cli.app import start

        start(COMMANDS, sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
