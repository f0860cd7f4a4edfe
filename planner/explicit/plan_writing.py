"""Writes controllers as one plan: a branch on the inputs where they matter, and then a node for each of theirs.

The plan tests no belief and reads no register. It has an arm only for what can come, under the spec's own names.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from planner.explicit.limits import NotFinite
from planner.explicit.locations import Choice, Result
from planner.explicit.values import Inputs, is_picked
from planner.language import parse_condition
from planner.model.ast.theory import Theory
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Struct, Term, Var, show
from planner.model.plans import graph as plans
from planner.prover.extraction.minimize import minimize
from planner.search.controller import Controller, Node, merged
from planner.symbolic.cfa.state_layout import may_overlap


def write_plan(theory: Theory, controllers: Sequence[tuple[Inputs, Controller]]) -> plans.PlanGraph:
    nodes, starts = merged([[_spelt(node, inputs) for node in controller] for inputs, controller in controllers])
    first = _branch(theory, [inputs for inputs, _ in controllers], [1 + start for start in starts])
    return minimize(plans.PlanGraph((first, *map(_plan_node, nodes))))


def _written(term: Term, inputs: Inputs) -> Term:
    """With each input by its name, and with no origins or types."""
    if isinstance(term, t.Traced):
        is_input = len(term.own) == 1 and term.own[0][1] is True and term.own[0][0].name == t.GIVEN
        return Struct(t.INPUT, term.own[0][0].args) if is_input else _written(term.value, inputs)
    if isinstance(term, t.Unknown):
        if is_picked(term):
            return Var(term.value.terms[0][0].hint, term.value.terms[0][0].newest)
        if term not in inputs.samples:
            raise NotFinite("it computes with an input that has too many values to list")
        return Struct(t.INPUT, (next(name for name, value in inputs.values.items() if value is term),))
    if isinstance(term, Struct) and term.flags:
        args = tuple([_written(arg, inputs) for arg in term.args])
        return args[0] if types.is_pick(term) else Struct(term.name, args)
    return term


def _spelt(node: Node, inputs: Inputs) -> Node:
    """Its labels as the plan will have them, so that nodes which read alike are merged."""

    def spelt(result: Result) -> tuple[Term, ...]:
        return tuple([_written(term, inputs) for term in (result.pattern, result.value) if term is not None])

    kind, term = node.label
    return Node((kind, term and _written(term, inputs)), tuple([(spelt(result), to) for result, to in node.arms]))


def _plan_node(node: Node) -> plans.Node:
    choice = Choice(*node.label)
    if choice.term is None:
        return plans.Wait(_arms(node, {})) if choice.kind == "wait" else plans.End()
    if choice.kind == "act":
        return plans.Act(choice.term, 1 + node.arms[0][1])
    outputs = _names(choice.term, {})
    event = t.rename(choice.term, outputs.__getitem__)
    assert isinstance(event, Struct)
    return plans.Sense(event, _arms(node, outputs))


def _names(term: Term, taken: dict[Var, Var]) -> dict[Var, Var]:
    """Adds a distinct name for each variable."""
    names = dict(taken)
    for var in [var for var in t.variables(term) if var not in names]:
        name = "_Value" if var.name == "_" else var.name
        while Var(name) in names.values():
            name += "_"
        names[var] = Var(name)
    return names


def _arms(node: Node, outputs: dict[Var, Var]) -> tuple[plans.Arm, ...]:
    """One for each value, but the values of a pattern that most often go on alike share its arm."""
    groups: dict[Term, dict[Term, int]] = {}
    for (pattern, value), target in node.arms:
        groups.setdefault(pattern, {})[value] = 1 + target
    arms = []
    for pattern, targets in groups.items():
        usual, count = Counter(targets.values()).most_common(1)[0]
        others = [value for other, values in groups.items() if other is not pattern for value in values]
        shares = count > 1 and not any(_may_catch(pattern, value) for value in others)
        own = {value: to for value, to in targets.items() if not shares or to != usual}
        for written, to in (own | {pattern: usual} if shares else own).items():
            names = _names(written, outputs)
            arms.append(plans.Arm(t.rename(written, names.__getitem__), tuple(names.values()), to))
    return tuple(arms)


def _may_catch(pattern: Term, value: Term) -> bool:
    """An input may be equal to anything."""
    has_input = (t.flags_of(pattern) | t.flags_of(value)) & t.UNEVALUATED
    if has_input and isinstance(pattern, Struct) and isinstance(value, Struct):
        return pattern.key == value.key
    return may_overlap(pattern, value)


def _branch(theory: Theory, inputs: list[Inputs], starts: list[int]) -> plans.Branch:
    """Tests only the inputs that it needs, to tell where to start."""
    names = [name for name, value in inputs[0].values.items() if value not in inputs[0].samples]  # none is opaque

    def table(names: list[str]) -> list[tuple[tuple[Term, ...], int]]:
        rows = [tuple([each.values[name] for name in names]) for each in inputs]
        return list(dict.fromkeys(zip(rows, starts, strict=True)))

    for name in list(names):
        fewer = [other for other in names if other != name]
        if len(table(fewer)) == len(dict(table(fewer))):
            names = fewer
    tests: dict[int, list[str]] = {}
    for row, start in table(names):
        tests.setdefault(start, []).append(" and ".join(f"${n} = {show(v)}" for n, v in zip(names, row, strict=True)))
    *tested, last = tests
    cases = [plans.Case(parse_condition(" or ".join(tests[start]), theory.agent), start) for start in tested]
    return plans.Branch((*cases, plans.Case(None, last)))
