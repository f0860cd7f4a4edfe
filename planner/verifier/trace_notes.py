"""The notes under a counterexample: the part of a property that broke, or what led to a dead end."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import pairwise

from planner.language.patterns import conjuncts
from planner.model.ast.theory import Aggregating, And, Condition, Not, Or, Property, Unmet, terms_in
from planner.model.diagnostics import Span
from planner.model.logic import terms as t
from planner.model.logic.terms import show
from planner.model.plans import graph as plans
from planner.model.results import Explanation, Run, SequenceChart, WitnessPair
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.derived import aggregates
from planner.model.semantics.solutions import Env
from planner.model.semantics.store import AWAITED
from planner.model.semantics.unification import EvaluationError
from planner.model.step import filters
from planner.model.step.continuations import Obstacle
from planner.symbolic.hides_safety_part import UNWRITTEN
from planner.verifier.replay import ReplayState

Note = tuple[str, Span | None]
_MAX_OBSTACLES = 6


def run_to(
    state: ReplayState, *notes: Note, ended: bool = False, loop: int | None = None, prop: Property | None = None
) -> Run:
    """`prop` is what the run settles. With none, the run cannot end or does not."""

    def explain() -> Explanation | None:
        from planner.verifier.localization.one_role import explained

        return explained(state, prop, loop, ended)

    forced = state.had_no_choice and not (ended and len(state.at.order) > 1)
    is_fault = prop is None or prop.kind != "sometimes"
    return Run(
        state.events, state.replay.inputs, notes, loop, ended, forced=forced, explain=explain if is_fault else None
    )


def paired(one: Run, pair: WitnessPair) -> tuple[Run, WitnessPair]:
    """The two runs of a `hides`, each to be marked where it parts from the other."""

    def against(run: Run, other: Run, index: int) -> Run:
        def explain() -> Explanation:
            from planner.verifier.localization.marking import contrasted

            return contrasted(_with_differing_values(run, other), other.explanation, run.step_of(index))

        return replace(run, explain=explain)

    return against(one, pair.other, pair.index), replace(pair, other=against(pair.other, one, pair.other_index))


def _with_differing_values(run: Run, other: Run) -> Explanation:
    """A message shows an input by its name, so those of two runs would look alike where their values differ."""
    differing = {name.partition(" of ")[0] for name, value in run.inputs.items() if other.inputs.get(name) != value}

    def spelt(term: t.Term) -> t.Term:
        if label := t.copied_input(term):
            is_differing = re.split(r"[. ]", label[1:])[0] in differing
            return t.Struct(f"{label} = {show(t.plain(term))}") if is_differing else term
        bare = t.peel(term)
        return t.map_arguments(bare, spelt) if isinstance(bare, t.Struct) and bare.args else term

    events = [entry.event for entry in run.entries] if isinstance(run, SequenceChart) else run.events
    details = [
        x._replace(text=show(spelt(event.term), reveal=True))
        if x.step is not None and (event := events[x.step]) and event.outcome is None
        else x
        for x in run.explanation.details
    ]
    return run.explanation._replace(details=tuple(details))


def blocking(state: ReplayState) -> Run:
    return replace(run_to(state, ("from here no replies lead to an end", None)), kind="blocking")


def unmet_note(before: ConditionEvaluator, event: t.Struct, unmet: Unmet) -> Note:
    """Why the event breaks a `before`."""
    rejection = filters.rejections(before, filters.requirement(unmet), event)[0][1]
    why, place = _failing(before, unmet.condition, rejection.env)
    return f"violated: just before `{show(t.plain(event))}`, {why}", place


def evidence(state: ReplayState, prop: Property) -> Run:
    """The run that settles a property, with the reason."""
    if isinstance(prop.condition, Unmet) and state.previous and state.event:
        return run_to(state, unmet_note(state.previous.evaluator, state.event.term, prop.condition), prop=prop)
    if prop.condition is None:
        return run_to(state, *_dead_end(state), prop=prop)
    return run_to(state, state_note(state.evaluator, prop), ended=prop.kind == "goal", prop=prop)


def state_note(evaluator: ConditionEvaluator, prop: Property) -> Note:
    """Why a state breaks the property or, for `sometimes`, shows it."""
    assert prop.condition
    why, place = (_passing if prop.kind in ("never", "sometimes") else _failing)(evaluator, prop.condition, {})
    return why if prop.kind == "sometimes" else f"violated: {why}", place


def _passing(evaluator: ConditionEvaluator, condition: Condition, env: Env) -> Note:
    if isinstance(condition, Or):
        return _passing(evaluator, next(part for part in condition.conditions if evaluator.solve(part, env)), env)
    return _note(evaluator, condition, evaluator.solve(condition, env)[0][1], "is true")


def _failing(evaluator: ConditionEvaluator, condition: Condition, env: Env) -> Note:
    if isinstance(condition, And):
        solutions = [env]
        for part in condition.conditions:
            if not (further := [bound for before in solutions for _, bound in evaluator.solve(part, before)]):
                return _failing(evaluator, part, solutions[0])
            solutions = further
    if isinstance(condition, Not) and (found := evaluator.solve(inner := condition.condition, env)):
        last = inner.conditions[-1] if isinstance(inner, And) else None
        if isinstance(last, Not) and "implies" in condition.span.text:
            return _failing(evaluator, last.condition, found[0][1])
        return _passing(evaluator, inner, env)
    return _note(evaluator, condition, env, "is false")


def _note(evaluator: ConditionEvaluator, condition: Condition, env: Env, verb: str) -> Note:
    values = []
    for var in t.variables(*terms_in(condition)):
        value = evaluator.context.resolve(var, env)
        if var.name != "_" and t.is_ground(value):
            shown = "anyone or anything" if t.flags_of(value) & t.GENERIC else show(t.plain(value))
            values.append(f"{var.name} = {shown}")
    values += _totals(evaluator, condition, env)
    text = " ".join(line.strip() for line in condition.span.text.splitlines())
    return f"`{text}` {verb}" + (
        f", with {', '.join(values)}" if values else ""
    ), None if condition.span.source.name == UNWRITTEN else condition.span


def _totals(evaluator: ConditionEvaluator, condition: Condition, env: Env) -> list[str]:
    """What each `count` and `sum` among the conjuncts has come to."""
    tests = [part for part in conjuncts(condition) if isinstance(part, Aggregating)]
    totals = [(each, aggregates.evaluate(evaluator, each, env)) for test in tests for each in test.aggregates]
    return [f"{' '.join(each.span.text.split())} = {show(t.plain(cases[0][1]))}" for each, cases in totals]


def _dead_end(state: ReplayState) -> list[Note]:
    at = state.at
    notes = _plan_is_stuck(state) if state.interpreter and not at.dead_end else []
    if state.previous and state.event and (rejected := state.machine.rejections(state.previous.at, state.event)):
        message, rule = show(t.plain(state.event.term)), rejected[0][1]
        return [(f"dead end: `{message}` is dropped, and no `after` ends the wait: {filters.reason(rule)}", rule.span)]
    if not state.point.threads and state.event:
        return [(f"dead end: `{show(t.plain(state.event.term))}` may come, but the program does not take it", None)]
    if at.finished is True and not at.can_end:
        awaited = map(show, _awaited(state))
        notes.append((f"dead end: the program is over, but `{' | '.join(awaited)}` is still awaited", None))
        notes += _near_misses(state)[-1:]
    obstacles = dict.fromkeys([_obstacle(state.evaluator, obstacle) for obstacle in at.obstacles[:_MAX_OBSTACLES]])
    for pattern, span in at.unanswerable[:_MAX_OBSTACLES]:
        notes.append((f"dead end: no answer can come that fits `{show(t.plain(pattern))}`", span))
    return [*notes, *obstacles] or [("dead end: the program offers no step here", None)]


def _awaited(state: ReplayState) -> list[t.Term]:
    return [t.plain(reply) for entry, _ in state.point.store.family((AWAITED, None)) for reply in entry.args]


def _near_misses(state: ReplayState) -> list[Note]:
    """The messages that a wait took in place of a reply of the same name and sender, which is still awaited."""
    notes: list[Note] = []
    for before, after in pairwise(state.history):
        if (event := after.event) and event.kind == "receive":
            left = set(_awaited(before)).intersection(_awaited(after), _awaited(state))
            replies = [reply for reply in left if isinstance(reply, t.Struct)]
            if any(r.key == event.term.key and r.args[0] is t.plain(event.term.args[0]) for r in replies):
                why = "this wait takes it, but it does not fit the `expects` law; give the wait the law's types"
                notes.append((f"`{show(t.plain(event.term))}` is not that reply: {why}", event.span))
    return notes


def _obstacle(evaluator: ConditionEvaluator, obstacle: Obstacle) -> Note:
    span, step, condition, env, _ = obstacle
    if condition is None:
        assert isinstance(step, t.Struct)
        lacking = "clause" if step.key in evaluator.context.theory.procedures else "`possible` law"
        return f"dead end: no {lacking} offers anything for `{show(t.plain(step))}`", span
    why, place = _failing(evaluator, condition, env)
    if step is None:
        return f"dead end: a test fails: {why}", place
    return f"dead end: `{show(t.plain(step))}` is not possible: {why}", place


def _plan_is_stuck(state: ReplayState) -> list[Note]:
    node, interpreter, cursor = state.node, state.interpreter, state.cursor
    assert interpreter and cursor
    if node is None:
        return [("the plan has no branch for this reply", None)]
    if isinstance(node, plans.Branch):
        return [(f"no guard of the plan's node {cursor.node} holds", None)]
    step = "ends" if isinstance(node, plans.End) else "waits"
    if isinstance(node, plans.Act | plans.Sense):
        try:
            step = f"does `{show(t.plain(state.machine.context.resolve(node.event, interpreter.registers(cursor))))}`"
        except EvaluationError:
            step = f"does `{show(node.event)}`"
    return [(f"the plan {step} (node {cursor.node}), which the protocol does not allow here", None)]
