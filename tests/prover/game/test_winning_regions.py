"""The game solver against the same game played out on explicit states, over random automata."""

import random
from functools import partial
from itertools import count

import pytest

from planner.language import load_text
from planner.model.logic.formulas import Substitution, Sum, Symbol, any_of, both
from planner.prover.game.winning_regions import Game
from planner.symbolic.cfa.graph import Edge, Graph, Location, Option
from planner.symbolic.cfa.symbolic_values import Choice
from planner.symbolic.solver.budget import Budget
from tests.support import PATIENCE
from tests.symbolic.formulas import contains, evaluate, in_range, random_formula, rows

VALUES = range(3)
random_guard = partial(random_formula, remainders=False)  # z3 may take minutes to eliminate those round a loop
SPEC = "agent me. local a. a causes f. query main: do a never f goal f {}."


def random_graph(rng, query):
    """The state at each location is a truth value and a number. The other side picks a number on each edge."""
    indices = count()
    never, goal = [next(prop for prop in query.properties if prop.kind == kind) for kind in ("never", "goal")]
    locations = [Location(n, None, n) for n in range(rng.randint(3, 6))]
    for location in locations[1:]:
        location.phis = [Symbol(next(indices), kind, "") for kind in ("bool", "int")]

    def connect(source, option, target):
        pick = Symbol(next(indices), "int", "")
        known = [*source.phis, pick]
        guard = both(in_range([pick], VALUES), rng.random() < 0.4 or random_guard(rng, known, 1))
        edge = Edge(source, both(option.guard, guard), None, Choice(None, (pick,), guard, {}))
        number = Sum.of(rng.choice([*known[-2:], *VALUES]))
        edge.target, edge.assign = target, dict(zip(target.phis, [random_guard(rng, known, 1), number], strict=True))
        target.is_head |= target.index <= source.index
        target.incoming.append(edge)
        option.edges.append(edge)

    locations[0].options = [Option("silent", True)]
    for at in locations[1:]:
        at.truth = {
            never: rng.random() < 0.4 and random_guard(rng, at.phis, 2),
            goal: random_guard(rng, at.phis, 1),
        }
        at.options = [Option("wait", rng.random() < 0.5 or random_guard(rng, at.phis, 1)) for _ in range(2)]
        for option in at.options:
            for target in rng.choices(locations[1:], k=rng.randint(0, 2)):
                connect(at, option, target)
        if at is locations[-1] or rng.random() < 0.3:
            at.options.append(Option("end", True))
    for at in locations[:-1]:
        connect(at, at.options[0], locations[at.index + 1])
    for option in [option for at in locations for option in at.options if option.kind == "wait"]:
        cases = [(edge, Substitution({edge.picks[0]: Sum.of(value)})) for edge in option.edges for value in VALUES]
        option.guard = any_of([picked.guard(edge.guard) for edge, picked in cases])
    return Graph(locations, None, None, True, None), never, goal


def outcomes(option, row):
    return {
        (edge.target, *[evaluate(edge.assign[symbol], row | picked) for symbol in edge.target.phis])
        for edge in option.edges
        for picked in rows(edge.picks, VALUES)
        if evaluate(edge.guard, row | picked)
    }


def explicit_game(graph, never, goal):
    """The good ends, and for each safe state what may follow each of its options."""
    ends, moves = set(), {}
    for at in graph.locations[1:]:
        for row in rows(at.phis, VALUES):
            if not evaluate(at.truth[never], row):
                moves[at, *row.values()] = [after for option in at.options if (after := outcomes(option, row))]
                if at.options[-1].kind == "end" and evaluate(at.truth[goal], row):
                    ends.add((at, *row.values()))
    return ends, moves


def explicit_winning(ends, moves, terminates):
    winning = set(moves)
    while True:
        near = set(ends)
        for _ in moves:
            near |= {
                state
                for state in winning
                if any(after <= near if terminates else after <= winning and after & near for after in moves[state])
            }
        if near == winning:
            return winning
        winning = near


@pytest.mark.slow
@pytest.mark.parametrize("terminates", [False, True])
def test_the_winning_regions_hold_just_the_winning_states(terminates):
    query = load_text(SPEC.format("terminates" if terminates else "")).query()
    budget, answers = Budget(PATIENCE), []
    for seed in range(30):
        graph, never, goal = random_graph(random.Random(seed), query)
        game = Game(graph, query, budget, everything=True)
        winning = explicit_winning(*explicit_game(graph, never, goal), terminates)
        assert game.converged, seed
        for at in graph.locations[1:]:
            for row in rows(at.phis, VALUES):
                answers.append(contains(game.winning[at], row))
                assert answers[-1] == ((at, *row.values()) in winning), seed
    assert 0.1 < sum(answers) / len(answers) < 0.9
