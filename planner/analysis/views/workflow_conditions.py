"""The conditions of a compiled workflow and of its plan, as the workflow's criteria.

A reaching-definitions analysis finds the expression that each variable holds. Where ways meet, one may bring a constant
instead, such as the status of a time-out, and then the expression stands.
"""

import json
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from planner.importers.arazzo.ir.binding import choice
from planner.importers.arazzo.ir.expr import Expr
from planner.importers.arazzo.wording import Words
from planner.model.ast import theory as n
from planner.model.ast.rewriting import condition_text
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Struct, Term, Var, show
from planner.model.plans import graph as plans

P = TypeVar("P", bound=Hashable)
_COUNTER = re.compile(r"Retries(_\d+)?")


class _Value(NamedTuple):
    """`step` is the one whose response it reads, and `is_old` says that a later request has been made."""

    expr: Expr
    step: str = ""
    is_old: bool = False


_Values = dict[Var, _Value]


def criteria(words: Words, plan: plans.PlanGraph | None) -> dict[n.Condition, str]:
    found: dict[n.Condition, str] = {}

    def through_clause(clause: n.Clause, values: _Values) -> Iterator[tuple[n.Clause, _Values]]:
        for part in n.parts(clause.body):
            if isinstance(part, n.If):
                found[part.condition] = _text(words, part.condition, values)
            elif isinstance(part, n.Step):
                values = _after(words, part.term, values)
                for callee in words.theory.procedures.get(part.term.key, ()):
                    yield callee, _passed(zip(callee.head.args, part.term.args, strict=True), values)

    def through_node(index: int, values: _Values) -> Iterator[tuple[int, _Values]]:
        assert plan
        node = plan.nodes[index]
        if isinstance(node, plans.Branch):
            found.update({case.guard: _text(words, case.guard, values) for case in node.cases if case.guard})
        elif isinstance(node, plans.Let):
            values = {var: x for var, x in values.items() if var not in dict(node.values)} | _passed(
                node.values, values
            )
        elif isinstance(node, plans.Act | plans.Sense):
            values = _after(words, node.event, values)
        if isinstance(node, plans.Wait):
            yield from [(arm.next, _after(words, arm.pattern, values)) for arm in node.arms]
        else:
            yield from [(following, values) for following in plans.successors(node)]

    _propagate(
        [x for name in words.binding.workflows for x in words.theory.procedures.get((name, 0), ())], through_clause
    )
    _propagate([0] if plan else [], through_node)
    return found


def _propagate(starts: list[P], through: Callable[[P, _Values], Iterator[tuple[P, _Values]]]) -> None:
    reaching: dict[P, _Values] = {start: {} for start in starts}
    while starts:
        for point, values in list(through(last := starts.pop(), reaching[last])):
            if point not in reaching or not values.keys() <= reaching[point].keys():
                reaching[point] = values | reaching.get(point, {})
                starts.append(point)


def _passed(pairs: Iterable[tuple[Term, Term]], values: _Values) -> _Values:
    return {
        var: values[term] for var, term in pairs if isinstance(var, Var) and isinstance(term, Var) and term in values
    }


def _after(words: Words, event: Term, values: _Values) -> _Values:
    if not isinstance(event, Struct):
        return values
    if event.name in words.binding.http_calls:
        return {var: value._replace(is_old=True) for var, value in values.items()}
    new: list[tuple[Term, _Value]] = []
    if computation := words.binding.computations.get(event.name):
        new = [(event.args[-1], _Value(Expr.from_json(computation.formula.value)))]
    elif call := words.replies.get(event.name):
        step, read = words.name(Struct(call.name)), dict(call.replies)[event.name]
        new = [(arg, _Value(Expr.from_json(how), step)) for arg, how in zip(event.args[2:], read, strict=True)]
    named = [(arg.args[0] if isinstance(arg, Struct) and types.is_pick(arg) else arg, value) for arg, value in new]
    return values | {var: value for var, value in named if isinstance(var, Var)}


def _text(words: Words, condition: n.Condition, values: _Values, inner: bool = False) -> str:
    def term(part: Term) -> str:
        if isinstance(part, Var) and (value := values.get(part)):
            return words.expression(value.expr, value.step if value.is_old and value.step else "$response")
        if isinstance(part, Struct) and part.name == t.INPUT:
            return words.input(str(part.args[0]))
        if isinstance(part, Struct) and part.name == t.CONS:
            return f"[{', '.join(map(term, t.split_list(part)[0]))}]"
        if isinstance(part, str):  # to the spec, each literal that a value is compared with is a text
            return words.literal(literals.get(part, part))
        return _COUNTER.sub("retries", show(part))

    read = [values[var].expr for var in t.variables(*n.terms_in(condition)) if var in values]
    literals = {choice(x): json.loads(x) for expr in read if expr.op == "which" for x in expr.data}

    match condition:
        case n.Compare(operator="=" | "!=" as operator, left=left, right=right):
            if isinstance(left, Var) and left in values and values[left].expr.op == "test":
                return term(left) if (operator == "=") == (right is t.TRUE) else f"!({term(left)})"
            return f"{term(left)} {'==' if operator == '=' else operator} {term(right)}"
        case n.Not():
            return f"!({_text(words, condition.condition, values)})"
        case n.And() | n.Or():
            parts = [x for x in condition.conditions if not _is_implied(x, condition)]
            whole = (" && " if isinstance(condition, n.And) else " || ").join(
                [_text(words, x, values, True) for x in parts]
            )
            return f"({whole})" if inner and parts[1:] else whole
    return condition_text(condition, term)


def _is_implied(part: n.Condition, whole: n.And | n.Or) -> bool:
    """In a criterion, what is missing is in no order. The spec has to test for that first."""
    ordered = [(x.left, x.right) for x in whole.conditions if isinstance(x, n.Compare) and x.operator[0] in "<>"]
    is_test = isinstance(whole, n.And) and isinstance(part, n.Compare) and (part.operator, part.right) == ("!=", t.NULL)
    return is_test and isinstance(part, n.Compare) and any(part.left in sides for sides in ordered)
