"""Denies a call after which a `goal` of the query can no longer be reached, and says what to do first."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from planner.guard.policy import Tool
from planner.guard.state import Entry, Stepper
from planner.importers.services.binding import reply_name
from planner.language.static.read_write_sets import overlap
from planner.model.ast.lookups import OK
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct
from planner.model.step.events import Point


def put_out_of_reach(stepper: Stepper, tool: Tool, call: Struct, now: Point, made: Point) -> Iterator[str]:
    """The name of each such goal, with the advice. The prover is asked only where the call leaves a goal unmet."""
    policy = stepper.policy
    deciding = set[t.Key]().union(*[each.reads | each.reply_reads for each in policy.tools.values()])
    if not overlap(deciding, tool.writes | tool.reply_writes):
        return
    with suppress(DylogError, Undecided):
        reply = _likely_reply(stepper, call)
        after = stepper.after(made, Entry("receive", reply))
        for goal in [goal for goal in policy.goals if stepper.machine.holds(after, goal.condition) is not True]:
            from planner.analysis.policies.lookahead import calls_before

            if (first := calls_before(policy.theory, policy.query, goal, now, after, (call, reply))) is not None:
                names = dict.fromkeys([policy.by_message[name].name for name in first if name in policy.by_message])
                advice = f"First call {', then '.join(names)}" if names else "No later call could make up for it"
                yield f"{goal.name or goal.text}. {advice}"


def _likely_reply(stepper: Stepper, call: Struct) -> Struct:
    """A success, whose fields repeat the arguments of the same names."""
    declared = stepper.policy.theory.messages[reply_name(call.name), 4]
    kind = next(form[-1] for form in declared.forms if OK in (form[-2].members or ()))
    body, given = records.example(kind), call.args[2]
    if kind is types.ANY:
        body = given
    elif t.is_record(body) and t.is_record(given):
        fits = stepper.context.has_type
        same = {name: x for name, x in records.fields_of(given).items() if fits(x, kind.part(name)) is True}
        body = records.record(records.fields_of(body) | same)
    return Struct(declared.head.name, (call.args[1], call.args[0], OK, body))
