"""A chain of steps that may be skipped has a linear graph and a linear plan, and its links change no answer."""

from collections import Counter

import pytest

from planner.analysis.plan import find_plan
from planner.analysis.verify import verify
from planner.language import load_text
from planner.model.diagnostics import DylogError
from planner.model.results import Engine
from planner.symbolic.cfa import chains
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.solver.budget import Budget
from tests.differential import checks
from tests.support import PATIENCE

N = 24
WORDS = """agent me. message ring(From, To). message shut(From, To, I). message note(From, To, X).
look(I) senses open(I).
toggle(I) causes open(I) if -open(I). toggle(I) causes -open(I) if open(I).
shut(_, self, I) causes -open(I).
mark(I) causes marked(I).
"""
SHUT = "goal not open(_)"
CHAINS = {
    "optional": ("step(I) is toggle(I) | skip.", SHUT),
    "skipped first": ("step(I) is skip | toggle(I).", SHUT),
    "conditional": ("step(I) is if open(I) then toggle(I) end.", SHUT),
    "awaited": ("step(I) is if open(I) then shut(bob, self, I) end.", SHUT),
    "one event": ("step(I) is if open(I) then ring(self, bob) end.", f"goal open({N}) implies done(ring(self, bob))"),
    "paired": ("step(I) is mark(I) | skip.", "goal open(I) implies marked(I) always marked(I) implies open(I)"),
}


def chain(name, last=N):
    step, wish = CHAINS[name]
    return load_text(f"""{WORDS} {step} steps(I) is if I <= {last} then step(I); steps(I + 1) end.
        query loop: do for I in 1..{N} do look(I) end; for I in 1..{last} do step(I) end {wish}.
        query recursion: do for I in 1..{N} do look(I) end; steps(1) {wish}.""")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "query"), [*[(name, "loop") for name in CHAINS], ("optional", "recursion")])
def test_the_graphs_and_the_plan_are_linear(name, query):
    theory = chain(name)
    plan = find_plan(theory, theory.queries[query], PATIENCE, engine=Engine.SYMBOLIC).plan
    assert len(plan.graph.conditions()) == N
    for graph in (None, plan.graph):
        assert len(explore(Problem(theory, plan.query, graph, sliced=True), Budget(PATIENCE)).edges) <= 6 * N


@pytest.mark.slow
@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_that_stops_short_has_no_plan(name):
    theory = chain(name, N - 1)
    assert find_plan(theory, theory.queries["loop"], PATIENCE).status == "none"


@pytest.mark.parametrize(
    "program",
    [
        "for I in 1..3 do (toggle(I) | skip) end; ?open(1); mark(1)",
        "for I in 1..3 do (mark(1) | skip) end; ring(self, bob)",
        "for I in 1..3 do (shut(bob, self, I) | skip) end; ring(bob, self)",
        "for I in 1..3 do if open(I) then shut(bob, self, I) end end; (ring(bob, self) | after(3))",
        "while not marked(1) do if open(1) then mark(1) end; if open(2) then toggle(2) end end",
        "(mark(1); toggle(1) | skip); (mark(2) | skip); (mark(1); toggle(2) | skip)",
    ],
)
def test_links_keep_the_answers_of_brute_force(program, monkeypatch):
    monkeypatch.setattr(chains, "LONG", 0)
    text = f"""{WORDS} query q: do look(1); look(2); {program}
        goal not open(1) goal marked(1) never marked(2) terminates sometimes marked(1), -open(2)."""
    tally = Counter()
    for check in (checks.verifier_against_brute_force, checks.planner_against_brute_force):
        assert checks.faults(check, text, tally) == []
    assert tally["confirmed holds"] + tally["confirmed fails"] == 6


def test_an_error_in_a_step_that_the_plan_passes_over_is_still_met(monkeypatch):
    monkeypatch.setattr(chains, "LONG", 0)
    text = f"""{WORDS} say(X) is note(self, bob, X + 1).
        query q: do look(1); look(2); (toggle(1) | ?(-open(1)); say(VALUE) | skip); (toggle(2) | skip) {SHUT}."""
    sound, faulty = (load_text(text.replace("VALUE", value)) for value in ("1", "a"))
    bare = load_text(text.replace("?(-open(1)); say(VALUE) |", ""))
    plan = find_plan(bare, bare.query(), PATIENCE).plan.graph
    assert verify(sound, sound.query(), plan, timeout=PATIENCE).holds
    with pytest.raises(DylogError):
        verify(faulty, faulty.query(), plan, timeout=PATIENCE)
