"""`dylog society`."""

from __future__ import annotations

import asyncio
import math
from typing import TYPE_CHECKING, Annotated

import typer

from planner.cli import console
from planner.cli import conversing as c
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Json, Timeout

if TYPE_CHECKING:
    from planner.agents.chronicle import Line
    from planner.agents.society import Outcome


def society(
    specs: Annotated[list[str], typer.Argument(metavar="SPEC...", help="Specs, or folders of them.")],
    send: Annotated[list[str] | None, typer.Option(metavar="MESSAGE", help="Bring this in from outside.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Decides whose message comes next.")] = 0,
    query: Annotated[list[str] | None, typer.Option(metavar="[AGENT.]NAME", help="Where a spec has several.")] = None,
    inputs: c.Inputs = None,
    input_files: c.InputFiles = None,
    actions: c.Actions = None,
    until: Annotated[float | None, typer.Option(metavar="SECONDS", min=0, help="Stop the clock here.")] = None,
    max_steps: Annotated[int, typer.Option(metavar="N", min=1, help="Give up after this many steps.")] = 100_000,
    as_json: Json = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Run several agents together until all are quiet."""
    from planner.agents import casting
    from planner.agents.society import Society
    from planner.runtime.setup import Setup, connect

    sends, theories = [casting.read_message(text) for text in send or ()], casting.load_all(specs)
    console.complain(*dict.fromkeys(warning for theory in theories for warning in theory.warnings))
    values = casting.read_inputs(theories, inputs or (), input_files or ())
    world = connect({}, Setup(actions_file=actions).functions())
    try:
        members = casting.cast(casting.Stage(theories, "society", seed, query or (), values, world, timeout))
    except casting.Unplanned as error:
        console.complain(*error.diagnostics)
        return console.status_of([error.status])
    gathered = Society(members, seed, None if as_json else _tell, most_steps=max_steps)
    return _report(asyncio.run(gathered.run(sends, math.inf if until is None else until)), as_json)


def _tell(line: Line) -> None:
    forms = {"event": line.text, "dropped": f"% dropped {line.text}: {line.reason}", "remark": f"% {line.text}"}
    console.say(forms[line.kind])


def _report(outcome: Outcome, as_json: bool) -> Status:
    troubled = {name: each for name, each in outcome.standings.items() if each.status in ("waiting", "broken")}
    if as_json:
        dropped = [{"message": line.text, "reason": line.reason} for line in outcome.dropped]
        agents = {name: each._asdict() for name, each in outcome.standings.items()}
        console.say_json({"trace": outcome.trace, "dropped": dropped, "agents": agents, "seconds": outcome.seconds})
    console.note(*[f"{name}: {c.standing(*each)}" for name, each in troubled.items()])
    return Status.BROKE_OFF if troubled else Status.OK
