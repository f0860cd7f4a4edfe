"""An operation gives an unknown value the origins that it gives a real one.

For a row of the table, the step function is run on real values. No `never` or `goal` about origins that such a run
breaks may then be proved, and nor may `fresh`. The run itself must see each tracked text that reaches the spy.

For more rows: python -m tests.differential.test_origins FIRST LAST
"""

import random
import sys
from collections import Counter
from itertools import islice

import pytest

from planner.analysis.soundness.report import report
from planner.analysis.verify_roles import Search, verify_system
from planner.language import load_text
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.step.events import Event
from planner.runtime.wire.term_python import from_python
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from planner.verifier.composition import properties
from planner.verifier.composition.check import _with_one_vocabulary
from planner.verifier.composition.product.transitions import ExternalValue, Mode, after
from planner.verifier.composition.replay import ProductReplay
from planner.verifier.replay import Replay
from tests.differential.generator.origins import ALONE, TEXT, TWINS, Row, row
from tests.support import verdict
from tests.verifier.composition.composing import PATIENCE, roles_of

STATES = 30
FRESH = properties.Fit.FRESH.value
LEAK = "a tracked text has reached the spy"


def instance(pattern, value):
    """The value is what the bank gives or `look` senses. Any other pick has only one."""
    if isinstance(pattern, t.Struct) and pattern.name in ("give", "got"):
        return t.Struct(pattern.name, (*pattern.args[:-1], value))
    if pick := types.as_pick(pattern):
        return pick.type.members[0] if pick.type.members else pick.type.low
    return t.map_arguments(pattern, lambda arg: instance(arg, value)) if isinstance(pattern, t.Struct) else pattern


def leaks(event):
    parts = t.subterms(t.plain(event.term)) if event and event.term.name == "out" else ()
    return [LEAK] * any(isinstance(part, str) and "!" in part for part in parts)


def broken_alone(theory, inputs):
    todo = Replay(Problem(theory, theory.query()), {name: inputs[name] for name in theory.inputs}).after([])
    for state in islice(todo, STATES):
        yield from [prop.text for prop in theory.query().properties[1:] if state.settles(prop)] + leaks(state.event)
        events = [Event("receive", instance(t.plain(reply.term), inputs["x"])) for reply in state.at.replies]
        for act in state.at.acts:
            outcome = instance(t.plain(act.outcomes[0]), inputs["x"]) if act.kind == "sense" else None
            events.append(Event(act.kind, t.plain(act.term), outcome))
        todo += [later for event in dict.fromkeys(events) for later in state.step(event)]


class Giving(ProductReplay):
    def _pick(self, context, pattern, *_):
        return [ExternalValue(instance(t.plain(pattern), self.value))]


def broken_together(theories, inputs):
    roles, system = _with_one_vocabulary([Problem(theory, theory.query()) for theory in theories]), theories[0].system
    real = Giving(roles, [{name: inputs[name] for name in theory.inputs} for theory in theories], Mode(system))
    real.value, hits, todo = inputs["x"], [], [real.network.start()[0]]
    for state in islice(todo, STATES):
        moves = real.network.moves(state, 0) or real.network.moves(state, 1)
        hits += () if moves else properties.at_rest(real.monitor, state)
        for move in moves:
            outcome = real.network.follow(state, move)
            hits += properties.on_move(real.monitor, state, move, outcome)
            todo.append(after(state, move, outcome))
            yield from leaks(move.event)
    yield from [check.text for check, guard in hits if guard is True and check in system.properties]
    yield from [FRESH] * ((properties.Fit.FRESH, True) in hits)


def broken(case):
    """The properties that the real runs break."""
    claims = [f"{kind} {condition}" for condition in case.conditions() for kind in ("never", "goal")]
    if case.kind.startswith("map") and case.route not in ALONE:
        # By the manual all of a map comes from its sender. A real run takes one with no type for a record.
        claims = [claim for claim in claims if not (claim.startswith("goal") and "done(" in claim)]
    load, run = (load_text, broken_alone) if case.route in ALONE else (roles_of, broken_together)
    found = set(run(load(case.text(claims)), {name: from_python(each, True) for name, each in case.inputs().items()}))
    assert LEAK not in found or case.operation in TEXT + TWINS or claims[0] in found, f"no run sees the leak in {case}"
    return sorted(found - {LEAK})


def verdicts(case, claims, seconds):
    text = case.text([claim for claim in claims if claim != FRESH])
    if case.route in ALONE:
        theory = load_text(text)
        found = report(Problem(theory, theory.query()), Budget(seconds), None)
    else:
        found = verify_system(roles_of(text), Search(seconds))
    by_text = {each.text: each for each in found.properties}
    return [by_text[claim] for claim in claims]


def compare(case, seconds=PATIENCE):
    """The verdicts on what the real runs break. One `never` is also asked alone, as a proof then tracks less."""
    claims = broken(case)
    nevers = [claim for claim in claims if not claim.startswith("goal")]
    groups = [claims, random.Random(str(case)).sample(nevers, bool(nevers))]
    return [each for asked in groups if asked for each in verdicts(case, asked, seconds)]


@pytest.mark.slow
def test_no_proof_misses_an_origin_that_a_real_run_has():
    rows = [case for case in map(row, range(30)) if case.route != "again and again"]  # those may take long
    found = [(each.verdict, each.text, case) for case in rows for each in compare(case)]
    assert [each for each in found if each[0] == "holds"] == []
    assert sum(verdict == "fails" for verdict, *_ in found) >= 0.8 * len(found) > len(rows)


def test_a_real_run_tells_the_fields_of_a_list_apart_in_the_next_role():
    found = broken(Row("list of rec", "W = V[0].b", "W = V", "secret", "before", [{"a": "!1", "b": "!2"}], {}))
    assert "never done(give(_, _, X)), learns(spy, X[0].b)" in found
    assert "never done(give(_, _, X)), learns(spy, X[0].a)" not in found


def test_a_real_run_does_not_take_an_equal_list_for_the_one_that_was_sent():
    found = broken(Row("list of text", "W = $twin", "W = V", "pick", "before", ["k"], {"twin": ["k"], "s": "k"}))
    assert "never learns(spy, $twin)" in found
    assert "never done(v(_, b, X)), learns(spy, X)" not in found


def test_a_real_run_gives_a_null_field_no_origin_between_roles():
    found = broken(Row("rec", "W = {c: V.b}", "W = V", "pick", "between", {"a": "!1"}, {"s": "k"}))
    assert "goal done(v(_, b, X)), learns(spy, X)" in found
    assert "never done(v(_, b, X)), learns(spy, X)" not in found


@pytest.mark.parametrize("part", ["L", "L.a", "L.b"])
def test_an_item_is_not_learnt_with_what_its_sender_may_echo(part):
    spec = "agent a. input s: text. message v(From, To, X)."
    program = "v(self, bank, $s); v(bank, self, Z: list of {a: text, b?: text}); ?Z[0].b != null; v(self, spy, $s)"
    asked = f"done(v(bank, _, X)), L = X[0], L.b != null, learns(spy, {part})"
    assert verdict(spec, program, f"never {asked}").verdict == "holds"
    assert verdict(spec, program, f"goal {asked}").verdict == "fails"
    assert verdict(spec, f"{program}; v(self, spy, Z[0].b)", f"never {asked}").verdict == (
        "holds" if part == "L.a" else "fails"
    )


@pytest.mark.parametrize(("rest", "expected"), [("$x.l", "unknown"), ("V", "fails"), ("L", "fails")])
def test_a_list_is_read_past_its_written_items(rest, expected):
    spec = "agent a. input x: {l?: list of text}. message v(From, To, X)."
    program = f"v(bank, self, V); ?{{l: L}} = $x, R = [c | {rest}], R[1] != null; v(self, spy, 1)"
    assert verdict(spec, program, "never done(v(_, spy, _))").verdict == expected


if __name__ == "__main__":
    tally = Counter()
    for number in range(*map(int, sys.argv[1:])):
        try:
            found = compare(row(number), 5)
        except (DylogError, Undecided, AssertionError) as error:
            tally[type(error).__name__] += 1
            print(type(error).__name__, number, row(number)[:6], str(error).splitlines()[0], flush=True)
            continue
        tally.update(each.verdict for each in found)
        if wrong := [each.text for each in found if each.verdict == "holds"]:
            print("HOLDS", number, row(number)[:6], wrong, flush=True)
        if reasons := {each.reason for each in found if each.verdict == "unknown"}:
            print("unknown", number, row(number)[:6], reasons, flush=True)
    print(dict(tally))
