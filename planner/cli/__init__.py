"""The `dylog` command."""

import sys

# Each command is the function of that name in that module. Only the one that is called is imported.
COMMANDS = {
    "check": "check:check",
    "verify": "verify:verify",
    "plan": "plan:plan",
    "render": "render:render",
    "flows": "flows:flows",
    "import": "importing:import_workflow",
    "run": "run:run",
    "serve": "serve:serve",
    "resume": "resume:resume",
    "history": "history:history",
    "worker": "worker:worker",
}


def main() -> None:
    try:
        from planner.cli.application import start

        start(COMMANDS, sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
