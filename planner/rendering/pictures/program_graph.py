"""Draws a protocol from its text alone, for when there is no time to find its runs.

A box stands for a stack of the programs that are left to do. No test is evaluated, so each run is a path of the
picture, but a path need not be a run.
"""

from collections import deque

from planner.analysis.views.flowchart.workflows import workflow_criteria
from planner.language.patterns import direction
from planner.model.ast import theory as n
from planner.model.ast.rewriting import condition_text
from planner.model.logic.terms import show
from planner.rendering.labels import Kind, event_step
from planner.rendering.pictures.plan_graph import MOST_BOXES, Arrow, Box, Diagram, caption, captioned

_Stack = tuple[n.Program, ...]
_UNCHECKED = (
    "as written: the time ran out before its runs were checked, so a way may be impossible, and neither the plan "
    "nor what is unsafe is marked; raise --timeout"
)


def program_diagram(theory: n.Theory, query: n.Query, most: int = MOST_BOXES) -> Diagram:
    diagram, drawn = Diagram(f"protocol of {query.name}, {_UNCHECKED}"), dict[_Stack, int]()
    criteria = workflow_criteria(theory, None)
    todo: deque[tuple[_Stack, Arrow | None]] = deque([((query.program,), None)])
    while todo:
        stack, arrow = todo.popleft()
        if (stack := _entered(theory, stack)) not in drawn and len(drawn) >= most:
            drawn[stack] = diagram.add(Box("folded", captioned("", "not followed")))
        elif stack not in drawn:
            drawn[stack] = here = diagram.add(_box(theory, stack))
            for text, onward in _ways(theory, stack, criteria) if stack else ():
                todo.append((onward, Arrow(here, here, "", captioned("", text, text), is_sure=False)))
        if arrow:
            diagram.arrows.append(arrow._replace(target=drawn[stack]))
    return diagram


def _bodies(theory: n.Theory, program: n.Program) -> list[n.Program]:
    return [x.body for x in theory.procedures.get(program.term.key, ())] if isinstance(program, n.Step) else []


def _entered(theory: n.Theory, stack: _Stack) -> _Stack:
    """Past sequences, and calls of a procedure that has one clause."""
    called = set[n.Program]()
    while stack and stack[0] not in called:
        if isinstance(stack[0], n.Seq):
            stack = (*n.children(stack[0]), *stack[1:])
        elif len(bodies := _bodies(theory, stack[0])) == 1:
            called.add(stack[0])
            stack = (*bodies, *stack[1:])
        else:
            break
    return stack


def _box(theory: n.Theory, stack: _Stack) -> Box:
    if not stack:
        return Box("end", captioned("", "end"))
    if isinstance(stack[0], n.Choice):
        firsts = [_entered(theory, (part,)) for part in stack[0].programs]
        if all(x and isinstance(x[0], n.Step) and _box(theory, x).kind in ("receive", "after") for x in firsts):
            return Box("wait", captioned("", "wait"))
    if not isinstance(step := stack[0], n.Step) or _bodies(theory, step):
        return Box("branch", captioned("", "or" if isinstance(step, n.Choice | n.Step) else "?"))
    kind: Kind = "after" if step.term.key == n.AFTER else "sense" if step.term.key in theory.senses else "action"
    if step.term.key in theory.messages:
        kind = "receive" if direction(step.term, theory.agent) == "in" else "send"
    return Box(kind, caption(event_step(theory, kind, step.term), theory))


def _ways(theory: n.Theory, stack: _Stack, criteria: dict[n.Condition, str]) -> list[tuple[str, _Stack]]:
    program, rest = stack[0], stack[1:]
    if isinstance(program, n.For):
        return [(f"for {program.variable.name} in {show(program.items)}", (program.body, *stack)), ("else", rest)]
    if not isinstance(program, n.If | n.While | n.Test):
        return [("", (part, *rest)) for part in _bodies(theory, program) or n.children(program)] or [("", rest)]
    test = f"if {criteria.get(program.condition) or condition_text(program.condition, show)}"
    if isinstance(program, n.If):
        return [(test, (program.then, *rest)), ("else", (program.otherwise, *rest))]
    return [(test, (program.body, *stack)), ("else", rest)] if isinstance(program, n.While) else [(test, rest)]
