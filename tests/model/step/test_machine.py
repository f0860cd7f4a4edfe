"""What a caller of the step function relies on, beyond the verdicts that tests/cases pin."""

import pytest

from planner.language import load_text, parse_term
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import terms as t
from planner.model.logic.terms import show
from planner.model.step.events import Event
from planner.model.step.machine import Machine


class Conversation:
    def __init__(self, text, **inputs):
        self.theory = load_text(f"agent me. message send(From, To, What).\n{text}")
        self.machine = Machine(self.theory, self.theory.query(), inputs)
        self.point = self.machine.start().point

    @property
    def options(self):
        return self.machine.options(self.point)

    def incoming(self, text):
        return Event("after" if text.startswith("after") else "receive", parse_term(text, self.theory.agent))

    def can_come(self, text):
        return self.machine.can_come(self.options, self.incoming(text))

    def step(self, event):
        transition = self.machine.step(self.point, self.options, event)
        self.point = transition.point
        return transition.event

    def act(self):
        act = self.options.acts[0]
        return self.step(Event(act.kind, act.term))

    def receive(self, text):
        return self.step(self.incoming(text))

    def goals(self):
        return [self.machine.holds(self.point, prop.condition) for prop in self.theory.query().properties[1:]]


def test_options_come_in_the_order_of_the_clauses():
    talk = Conversation("go is send(self, ann, 1) | send(ann, self, 2). query q: do go | skip | send(self, ann, 3).")
    order = [option if isinstance(option, str) else show(option.term) for option in talk.options.order]
    assert order == ["send(me, ann, 1)", "wait", "end", "send(me, ann, 3)"]


@pytest.mark.parametrize(
    ("kind", "fitting", "others"),
    [
        ("int", ["0", "-5", "10000000000000000000000"], ['"1"', "one", "true"]),
        ("1..3", ["1", "3"], ["0", "4", '"2"']),
        ("bool", ["true", "false"], ["1", '"true"', "maybe"]),
        ("text", ['""', '"red"'], ["red", "1", 'box("a")']),
        ("[red, 2, box(1)]", ["red", "2", "box(1)"], ['"red"', "box(2)", "blue"]),
    ],
)
def test_only_values_of_the_type_can_come(kind, fitting, others):
    talk = Conversation(f"query q: do send(ann, self, X: {kind}).")
    assert [value for value in fitting + others if talk.can_come(f"send(ann, me, {value})")] == fitting


def test_an_open_sender_is_anyone_but_the_agent():
    talk = Conversation("query q: do send(Who, self, hi).")
    assert [talk.can_come(f"send({who}, me, hi)") for who in ("zoe", "me")] == [True, False]


def test_only_the_shortest_timer_can_come():
    talk = Conversation("input wait: int. query q: do after(30) | after($wait).", wait=5)
    assert [talk.can_come(f"after({seconds})") for seconds in (5, 30)] == [True, False]


def test_an_input_and_what_derives_from_it_are_masked():
    talk = Conversation(
        """input pin: int.
        query q: do send(self, ann, $pin); send(self, ann, $pin + 1); send(ann, self, X: int); send(self, bob, box(X)).
        """,
        pin=4710,
    )
    events = [talk.act(), talk.act(), talk.receive("send(ann, me, 4712)"), talk.act()]
    assert [show(event.term.args[2]) for event in events] == ["$pin", "<from $pin>", "<from $pin>", "box(<from $pin>)"]
    assert show(t.plain(events[1].term)) == "send(me, ann, 4711)"


def test_a_loop_comes_back_to_an_equal_point():
    talk = Conversation("go is send(ann, self, X: 1..2); go. query q: do go.")
    talk.receive("send(ann, me, 1)")
    first = talk.point.key()
    talk.receive("send(ann, me, 1)")
    assert talk.point.key() == first


def test_equal_receptions_are_different_origins():
    talk = Conversation(
        """query q: do send(ann, self, X: 1..2); send(ann, self, Y: 1..2); send(self, bob, Y)
        goal done(send(ann, self, V)), learns(bob, V)
        goal done(send(ann, self, V)), not learns(bob, V)."""
    )
    talk.receive("send(ann, me, 1)")
    talk.receive("send(ann, me, 1)")
    talk.act()
    assert talk.goals() == [True, True]


def test_a_step_leaves_the_point_before_it_as_it_was():
    talk = Conversation("initially up. drop causes -up. query q: do drop goal up.")
    before = talk.point
    talk.act()
    assert talk.goals() == [False]
    talk.point = before
    assert talk.goals() == [True]


def test_deep_beliefs_are_not_written_out():
    def chain(operator):
        return f"{operator}[ann] {operator}[bob] " * 20

    talk = Conversation(
        f"""initially {chain("B")} p. shake causes {chain("M")} -p.
        query q: do shake goal {chain("B")} p goal {chain("M")} p."""
    )
    assert talk.goals() == [True, True]
    talk.act()
    assert talk.goals() == [False, True]
    assert len(list(talk.point.store)) < 50


def test_effects_contradict_each_other_only_where_both_apply():
    text = "input n: int. local set(_). set(N) causes at(N). set(_) causes -at(1). query q: do set($n)."
    Conversation(text, n=2).act()
    with pytest.raises(DylogError, match="contradict each other"):
        Conversation(text, n=1).act()


def test_a_stack_that_grows_in_silence_meets_a_limit():
    talk = Conversation("go is go; send(self, ann, 1). go is skip. query q: do go.")
    with pytest.raises(Undecided, match="nest over"):
        talk.act()
