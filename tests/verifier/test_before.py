import pytest

from planner.analysis.plan import find_plan
from planner.analysis.verify import verify
from planner.language import load_text
from planner.model.diagnostics import DylogError
from planner.model.results import Engine
from planner.model.step.events import Event
from planner.model.step.machine import Machine
from planner.rendering import sarif
from planner.rendering.json import report_record
from planner.rendering.terminal.verdicts import report_lines
from planner.runtime.core import gate
from tests.support import PATIENCE, verdict

SPEC = """agent me.
message code(From, To, Code).
message redeem(From, To, Code).
message bye(From, To).
redeem(self, _, C) causes used(C).
peek senses open.
careful is code(ann, self, C: text); if not used(C) then redeem(self, bank, C) end; careful | bye(ann, self).
careless is code(ann, self, C: text); redeem(self, bank, C); careless | bye(ann, self).
free is code(ann, self, C: text); (redeem(self, bank, C) | skip); free | bye(ann, self).
few is code(ann, self, C: [a, b]); if not used(C) then redeem(self, bank, C) end; few | bye(ann, self).
"""
ONCE = "before redeem(self, _, C): not done(redeem(self, _, C))"


def query(program, props):
    theory = load_text(f"{SPEC}\nquery main: do {program} {props}.")
    return theory, theory.query()


@pytest.mark.parametrize(
    ("program", "prop", "expected"),
    [
        ("redeem(self, bank, 1)", "before redeem(self, _, C): not used(C)", "holds"),
        ("redeem(self, bank, 1)", "before redeem(self, _, C): used(C)", "fails"),
        ("redeem(self, bank, 1)", "before redeem(self, _, 2): false", "holds"),
        ("code(ann, self, C: 1..9)", "before code(_, self, C): C < 9", "fails"),
        ("code(ann, self, _) | after(3)", "before after(_): false", "fails"),
        ("peek; peek", "before peek: not open", "fails"),
        ("careful", ONCE, "holds"),
        ("careless", ONCE, "fails"),
    ],
)
def test_it_reads_the_state_just_before_the_event(program, prop, expected):
    assert verdict(SPEC, program, prop).verdict == expected


def test_a_dropped_message_is_no_event():
    filtered = SPEC + "told code(_, self, C) if C < 9."
    assert verdict(filtered, "code(ann, self, C: 1..9)", "before code(_, self, C): C < 9").verdict == "holds"


@pytest.mark.parametrize("engine", list(Engine))
def test_both_engines_decide_it(engine):
    report = verify(*query("few", f"{ONCE} before code(_, self, C): not used(C)"), timeout=PATIENCE, engine=engine)
    assert [each.verdict for each in report.properties] == ["holds", "holds", "fails"]


def test_a_counterexample_says_what_did_not_hold():
    ((note, _),) = verdict(SPEC, "redeem(self, bank, 1)", "before redeem(self, _, C): used(C)").run.notes
    assert note == "violated: just before `redeem(me, bank, 1)`, `used(C)` is false, with C = 1"


@pytest.mark.parametrize(("program", "status"), [("free", "found"), ("careless", "none")])
def test_a_plan_keeps_it(program, status):
    assert find_plan(*query(program, f"{ONCE} sometimes used(_)"), timeout=PATIENCE).status == status


def test_the_gate_refuses_a_send_and_a_sensing_action():
    machine = Machine(
        *query("redeem(self, bank, 1) | peek", 'before redeem(_, _, _): open before peek: open as "Shut"'), {}
    )
    point = machine.start().point
    at = machine.options(point)
    send, sense = at.acts
    with pytest.raises(gate.Stopped, match="would break `before redeem"):
        gate.checked_step(machine, point, at, Event(send.kind, send.term))
    with pytest.raises(gate.Stopped, match='would break "Shut"'):
        gate.check_sensing(machine, point, sense)


@pytest.mark.parametrize(
    ("prop", "message"),
    [
        ("before used(_): true", "`before` takes an action or a message"),
        ("before peek: C > 1", "`C` has no value"),
        ('terminates as ""', "one line of text"),
    ],
)
def test_a_senseless_property_is_refused(prop, message):
    with pytest.raises(DylogError, match=message):
        query("peek", prop)


def test_a_name_is_shown_with_the_verdict():
    report = verify(*query("peek", 'never open as "It stays shut"'), timeout=PATIENCE)
    assert report_lines(report)[2:4] == ["  fails   It stays shut", "          never open"]
    assert report_record(report)["properties"][1]["name"] == "It stays shut"
    (result,) = sarif.log([("spec.dylog", [], [report])])["runs"][0]["results"]
    assert result["message"]["text"].startswith('In main, "It stays shut" (`never open`) fails')


@pytest.mark.slow
def test_what_a_message_has_just_stored_is_still_there_after_a_step_that_heads_a_loop():
    spec = """agent me.
    type stay = {id: text, status: ["open", "kept", "over"], starts: time, note?: text}.
    message update(From, To, Stay: stay). message cancel(From, To, Id).
    one stay(Id, _).
    update(_, self, S) causes stay(S.id, S).
    watch is update(inn, self, S); now(T);
        if S.status = "open", S.starts - T < 1 day then cancel(self, inn, S.id); watch
        else if S.status != "over" then watch end end."""
    claim = 'before cancel(self, _, Id): stay(Id, S), S.status = "{}"'
    assert verdict(spec, "watch", claim.format("open")).verdict == "holds"
    assert verdict(spec, "watch", claim.format("kept")).verdict == "fails"
