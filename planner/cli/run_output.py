"""What the commands that run conversations print: the proof, the events, warnings and the outcome."""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from dataclasses import dataclass
from typing import TYPE_CHECKING

import typer

from planner.cli import console
from planner.cli.console import Status
from planner.model.diagnostics import Diagnostic
from planner.model.plans.graph import Plan
from planner.model.results import Report
from planner.runtime.core.conversation import Command, Happened, SetAside, State

if TYPE_CHECKING:
    from planner.runtime.core.plan_runner import PlanRunner
    from planner.runtime.result import Result
    from planner.runtime.transports.peers_file import Peer

_WORDS = {"broken": "broke off", "in_doubt": "in doubt"}
_NEXT = {
    "waiting": "`dylog resume {}` goes on; add --reply or --message for what has come",
    "stalled": "`dylog resume {}` tries again",
    "in_doubt": "find out, then run `dylog resume {} --in-doubt done` or `--in-doubt again`",
}


def stdout_to_stderr(wanted: bool = True) -> AbstractContextManager[object]:
    """What the user's functions print goes to standard error, where a program is to read standard output."""
    return redirect_stdout(sys.stderr) if wanted else nullcontext()


def prove_with_progress(plan: Plan, timeout: float) -> Report:
    """Shows the run that refutes a plan, before the plan is refused."""
    from planner.cli.background import with_progress
    from planner.rendering.terminal.verdicts import report_lines
    from planner.runtime.reverify import Unproved, prove

    if plan.theory.life:
        console.print_err(
            f"only the plan is carried out: `dylog society` also runs the reactions of {plan.theory.agent}"
        )
    try:
        return with_progress("proving the plan", lambda: prove(plan, timeout))
    except Unproved as refusal:
        console.print_err(*report_lines(refusal.report))
        if refusal.report.verdict == "unknown":
            console.print_diagnostics(*refusal.diagnostics)
            raise typer.Exit(Status.UNKNOWN) from None
        raise


def proved_lines(report: Report) -> list[str]:
    from planner.rendering.terminal.verdicts import assumption_lines

    proved = [f"  {verdict.name or verdict.text}" for verdict in report.properties]
    return [f"proved for this plan of {report.name}:", *proved, *assumption_lines([report])]


def warn_if_unencrypted(peers: Mapping[str, Peer]) -> None:
    for name in [name for name, peer in peers.items() if peer.is_unencrypted]:
        warn(f"messages to {name} cross the network unencrypted", "use an https:// address")


def warn_of_copies(role: PlanRunner) -> None:
    """For a served role of a system that hears from several others."""
    if len(role.heard_roles) > 1:
        warn(
            f"each conversation gets its own copy of {role.agent}, and the copies share no beliefs, so the system's "
            f"proof does not cover {', '.join(map(str, role.heard_roles))} if they call in separate conversations",
            "give every `dylog run` of the system the same --id",
        )


def warn_of_own_conversation(role: PlanRunner) -> None:
    """For a run that is given no id. With one other role, there is nobody who could be left out."""
    if len(role.other_roles) > 1:
        warn(
            "this run opens a conversation of its own, and the system's proof covers only roles in the same one",
            "if another role is started by `dylog run` too, give both the same --id",
        )


def warn(text: str, hint: str | None = None) -> None:
    console.print_diagnostics(Diagnostic(text, hint=hint, severity="warning"))


@dataclass
class EventPrinter:
    """An engine's observer. It always says which messages were set aside, and prints the trace if `live`."""

    live: bool

    def __call__(self, state: State, command: Command) -> None:
        if isinstance(command, Happened) and self.live:
            console.print_out(state.role.mask.event(command.event))
        elif isinstance(command, SetAside):
            from planner.runtime.result import set_aside_text

            if text := set_aside_text(state, command):
                console.print_err(text)


def status_text(status: str, reason: str | None) -> str:
    return _WORDS.get(status, status) + (f": {reason}" if reason else "")


def record_of(result: Result, resumable: bool) -> dict[str, object]:
    reason = {"reason": result.reason} if result.reason else {}
    named = {"conversation": result.conversation} if resumable else {}
    outputs = {"outputs": result.outputs} if result.outputs else {}
    set_aside = {"set_aside": result.set_aside} if result.set_aside else {}
    return {"status": result.status, "trace": result.trace, **outputs, **set_aside, **reason, **named}


def print_outcome(result: Result, resume_with: str | None) -> None:
    """`resume_with` are the options that find the conversation again, if anything can."""
    (console.print_out if result else console.print_err)(status_text(result.status, result.reason))
    console.print_out(*[f"  {name}: {json.dumps(value, ensure_ascii=False)}" for name, value in result.outputs.items()])
    if resume_with is not None and result.status in _NEXT:
        console.print_err(resume_hint(result.status, result.conversation + resume_with))


def resume_hint(status: str, conversation: str) -> str:
    return f"hint: {_NEXT[status].format(conversation)}"


def exit_status(results: Iterable[Result]) -> Status:
    statuses = {result.status for result in results} - {"completed"}
    return Status.BROKE_OFF if statuses - {"waiting"} else Status.UNKNOWN if statuses else Status.OK


def journal_option(path: str | None) -> str:
    """What `dylog resume` must be given to find that journal."""
    return f" --journal {shlex.quote(path)}" if path else ""
