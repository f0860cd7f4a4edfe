"""Explanations of random specs, set against a brute-force walk of the reference semantics."""

import random
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

from planner.analysis.explain.explain import explain
from planner.language import load_text
from planner.model.diagnostics import DylogError
from planner.model.logic import terms as t
from tests.differential import judge
from tests.differential.generator.specs import names_in, random_spec
from tests.differential.reference.game import Reference
from tests.differential.stepping import label
from tests.differential.walk import Contradiction, TooBig, walk

FLUENTS = ["p", "q", "r", "s"]
AGAIN = ["skip", "skip", "skip | main", "yes(ann, self) | no(ann, self); main"]


class CannotTell(Exception):
    """Brute force has no answer."""


def switchboard(seed):
    """A spec in which beliefs open and close ways, so that a further assumption may take a plan away."""
    pick = random.Random(seed)

    def belief():
        return pick.choice(["", "", "", "-", "B[ann] ", "M[ann] -"]) + pick.choice(FLUENTS)

    def condition():
        return pick.choice([", ", " or "]).join(
            pick.choice(["", "", "not "]) + belief() for _ in range(pick.randint(1, 3))
        )

    def program(depth):
        if depth == 0:
            return pick.choice(["a", "b", "c", "look", "yes(ann, self)", "no(ann, self)"])
        left, right = program(depth - 1), program(pick.randrange(depth))
        forms = ["({}; {})", "({} | {})", "({} | {})", f"if {condition()} then {{}} else {{}} end"]
        return pick.choice([*forms, "(yes(ann, self); {} | no(ann, self); {})"]).format(left, right)

    kinds = ["goal", "goal", "never", "sometimes", "always"]
    properties = [f"{pick.choice(kinds)} {condition()}" for _ in range(pick.randint(1, 3))]
    return "\n".join(
        [
            "agent me. message yes(From, To). message no(From, To). look senses s.",
            f"initially {belief()}. unused causes p, q, r.",
            *[f"{act} possible if {condition()}. {act} causes {belief()}." for act in "abc"],
            f"assumable {', '.join(belief() for _ in range(5))}.",
            f"main is {program(3)}; ({pick.choice(AGAIN)}).",
            f"query main: {f'given {belief()}' * (pick.random() < 0.2)} do main",
            " ".join(properties + ["terminates"] * (pick.random() < 0.2)) + ".",
        ]
    )


def any_spec(seed):
    """One that uses the whole language, with some of its beliefs made assumable."""
    text = random_spec(seed, 3)
    fluents = [fluent for fluent in ("p", "q", "r", "got(1)", "tag(red)") if names_in(fluent) <= names_in(text)]
    beliefs = [prefix + fluent for fluent in fluents for prefix in ("", "-", "U[ann] ")]
    some = random.Random(seed).sample(beliefs, min(3, len(beliefs)))
    return text + (f"assumable {', '.join(some)}.\n" if some else "")


def subsets(items):
    return [some for size in range(len(items) + 1) for some in combinations(items, size)]


def whole_walk(theory, query):
    try:
        graph = walk(Reference, theory, query, 300)
    except TooBig:
        raise CannotTell from None
    if graph.sampled or not graph.complete:
        raise CannotTell
    return graph


def has_plan(theory, query):
    try:
        answer = judge.plan_exists(whole_walk(theory, query))
    except Contradiction:
        return False
    if answer is None:
        raise CannotTell
    return answer == "found"


def compare(text, tally):
    with suppress(CannotTell):
        try:
            theory = load_text(text)
            explanation = explain(theory, theory.query(), 20)
        except DylogError:
            raise CannotTell from None
        if refusal := explanation.unrealizability:
            _compare_conflict(theory, refusal.conflict, tally)
            _compare_defeat(theory, refusal, tally)
        _compare_assumptions(theory, explanation.abduction, tally)


def _compare_assumptions(theory, found, tally):
    query, beliefs = theory.query(), {belief.term: belief for belief in theory.assumable}.values()
    good = [set(some) for some in subsets(beliefs) if has_plan(theory, replace(query, given=query.given + some))]
    minimal = [some for some in good if not any(other < some for other in good)]
    assert all(set(some) in (minimal if found.is_minimal(some) else good) for some in found.sets)
    assert not found.is_complete or len(found.sets) == len(minimal)
    tally["complete" if found.is_complete else "incomplete"] += 1
    tally["with assumptions"] += any(found.sets)


def _compare_conflict(theory, conflict, tally):
    query = theory.query()
    assert not has_plan(theory, conflict.query)
    smaller = [some for some in subsets(query.properties[1:]) if len(some) + 1 < len(conflict.query.properties)]
    assert conflict.doubt or all(
        has_plan(theory, replace(query, properties=(query.properties[0], *s))) for s in smaller
    )
    tally[f"conflicts of {len(conflict.query.properties) - 1}"] += 1


def _compare_defeat(theory, refusal, tally):
    query = refusal.conflict.query
    if refusal.counterstrategy is None:
        assert any(prop.kind in ("sometimes", "hides") for prop in query.properties), refusal.instead
        return
    graph = whole_walk(theory, query)
    inputs = {name: t.plain(value) for name, value in refusal.counterstrategy.inputs.items()}
    [start] = [node for values, node in graph.starts if values == inputs]
    assert _is_won(graph, start, refusal.counterstrategy.tree, refusal.counterstrategy.tree.steps, chosen=False)
    tally["trees"] += 1
    tally["forks"] += bool(refusal.counterstrategy.tree.forks)


def _is_won(graph, number, branch, steps, chosen):
    """Whether the branch is a run from this node, counts each choice that we have, and ends as it says."""
    node = graph.nodes[number]
    choices = {option.outcomes[0][0] if option.kind == "act" else option.kind for option in node.options}
    if not steps and not branch.forks:
        return _ends_as_said(graph, node, branch, ("always", "never", "hides", "finishes", "terminates"))
    firsts = [steps[0]] if steps else [fork.steps[0] for fork in branch.forks]
    if not chosen and sum(1 + step.others for step in firsts) < len(choices):
        return False
    if not steps:
        return all(_is_won(graph, number, fork, fork.steps, chosen=True) for fork in branch.forks)
    if steps[0].event is None:
        return judge.may_end(node) and _ends_as_said(graph, node, branch, ("goal",))
    later = [to for option in node.options for event, to in option.outcomes if event == label(steps[0].event)]
    return any(_is_won(graph, to, branch, steps[1:], chosen=False) for to in later)


def _ends_as_said(graph, node, branch, kinds):
    place, prop = next((n, p) for n, p in enumerate(graph.query.properties) if p.text == branch.breaks)
    if prop.kind in ("finishes", "terminates") and node.options:  # it goes round a loop
        hopeless = replace(graph, starts=[({}, graph.nodes.index(node))])
        return judge.plan_exists(hopeless) == "none" and judge._has_cycle(hopeless)
    return prop.kind in kinds and judge._breaks(node, place, prop)
