"""`dylog run --interactive`: the user plays the other side."""

import signal
import sys

from planner.cli import console
from planner.model.diagnostics import DylogError
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Struct, Term
from planner.runtime.core.plan_runner import PlanRunner, Position
from planner.runtime.engine.simulated_peers import NoMoreReplies, read_reply
from planner.runtime.wire import term_python


class InteractivePeer:
    def __init__(self) -> None:
        # The event loop's own handler would only take effect once the user has pressed Enter.
        signal.signal(signal.SIGINT, lambda *_: sys.exit(130))

    def pick(self, role: PlanRunner, position: Position) -> Struct:
        expected, shown = position.expected(), role.mask.term
        heading = f"{shown(position.act.term)} senses:" if position.kind == "sense" else "the other side may say:"
        console.print_err(heading, *[f"  {n}. {shown(p)}" for n, p in enumerate(expected, 1)])
        while True:
            try:
                picked = _choose(role, expected)
                if isinstance(picked, Struct) and role.move(position, picked):
                    return picked
                console.print_err("that cannot come here; try again")
            except DylogError as error:
                console.print_err(f"{error.diagnostics[0].message}; try again")
            except EOFError:
                raise NoMoreReplies(f"standard input has ended; {role.expectation(position)}") from None


def _choose(role: PlanRunner, expected: list[Term]) -> Term:
    from planner.language import parse_term
    from planner.runtime.wire import term_json

    line = _ask("a number, or the whole reply> ").strip().removesuffix(".")
    choice = {str(n): pattern for n, pattern in enumerate(expected, 1)}.get(line)
    if choice is None:
        if not line or line.isdigit():
            raise DylogError(f"choose from 1 to {len(expected)}")
        return read_reply(role, line)
    pattern = t.plain(choice)
    texts = [pick.variable for pick in types.picks_in(pattern) if pick.type is types.TEXT]
    given: dict[t.Var, Term] = {}
    for var in t.variables(pattern):
        typed = _ask(f"{var.name} = ")
        try:
            given[var] = term_json.checked(typed if var in texts else parse_term(typed, role.agent))
        except (DylogError, term_json.Malformed):
            raise DylogError('that is not a value such as odeon, 12 or "some text"') from None
    return term_python.fill(pattern, given)


def _ask(prompt: str) -> str:
    if sys.stdin is None:
        raise EOFError
    if sys.stdin.isatty():
        print(prompt, end="", file=sys.stderr, flush=True)
    try:
        return input()
    except UnicodeDecodeError:
        raise DylogError("that is not valid text") from None
