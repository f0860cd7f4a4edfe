"""The performatives' default handling, and understanding by the ontology."""

import pytest

from tests.agents.bdi.agents import Clocked

BUTLER = """use dali.
local open(_), step(_).
open(Door) possible if Door != vault.
perform(open(Door)) is open(Door).
perform(walk) is step(1); confirm(ann, self, go_on); step(2).
may_call(ann, open(_)). may_call(ann, walk).
may_ask(ann, _). authority(ann, _).
initially sunny, -cold, friend(bob, lucy), synonym(apri, open), synonym(amico, friend), symmetric(friend).
refers(drinks, Drink) :- Drink in [beer, wine, tea].
"""


@pytest.mark.parametrize(
    ("message", "answer"),
    [
        ("is_a_fact(ann, me, sunny)", ["inform(me, ann, sunny)"]),
        ("is_a_fact(ann, me, cold)", ["inform(me, ann, -cold)"]),
        ("is_a_fact(ann, me, windy)", ["refuse(me, ann, is_a_fact(windy), cannot_say)"]),
        ("is_a_fact(zoe, me, sunny)", ["refuse(me, zoe, is_a_fact(sunny), cannot_say)"]),
        ("is_a_fact(ann, me, amico(lucy, bob))", ["inform(me, ann, friend(bob, lucy))"]),
        ("execute_proc(ann, me, open(door))", ["open(door)"]),
        ("execute_proc(ann, me, apri(door))", ["open(door)"]),
        ("execute_proc(ann, me, open(vault))", ["failure(me, ann, open(vault), not_possible)"]),
        ("execute_proc(zoe, me, open(door))", ["refuse(me, zoe, open(door), not_offered)"]),
        ("propose(ann, me, open(door), [sunny])", ["accept_proposal(me, ann, open(door), [sunny])", "open(door)"]),
        ("propose(ann, me, open(door), [sunny, cold])", ["reject_proposal(me, ann, open(door), [cold])"]),
        ("propose(ann, me, dance, [])", ["reject_proposal(me, ann, dance, [not_offered])"]),
        (
            "query_ref(ann, me, drinks, 2)",
            [
                "inform(me, ann, match(drinks, beer))",
                "inform(me, ann, match(drinks, wine))",
                "inform(me, ann, no_more(drinks))",
            ],
        ),
        ("query_ref(zoe, me, drinks, 2)", ["refuse(me, zoe, query_ref(drinks), cannot_say)"]),
        ("send_message(ann, me, boo)", ["not_understood(me, ann, send_message(ann, me, boo))"]),
        ("shout(ann, me)", ["not_understood(me, ann, shout(ann, me))"]),
        ("not_understood(ann, me, boo)", []),
    ],
)
def test_default_handling(message, answer):
    assert Clocked(BUTLER).hears(message) == answer


@pytest.mark.parametrize("name", ["accept_proposal", "reject_proposal", "failure", "refuse"])
def test_an_answer_is_remembered(name):
    agent = Clocked(BUTLER)
    assert agent.hears(f"{name}(ann, me, job, [])") == []
    assert agent.believes(f"done({name}(ann, self, job, _))")


def test_what_an_authority_confirms_is_believed_until_it_is_disconfirmed():
    agent = Clocked(BUTLER)
    agent.hears("confirm(ann, me, rain)", "inform(zoe, me, snow)")
    assert agent.believes("rain, not snow, B[zoe] snow")
    agent.hears("disconfirm(ann, me, rain)")
    assert agent.believes("-rain")


@pytest.mark.parametrize(("between", "rest"), [([], ["step(2)"]), (["cancel(ann, me, walk)"], [])])
def test_cancel_stops_an_action_that_takes_time(between, rest):
    agent = Clocked(BUTLER)
    assert agent.hears("execute_proc(ann, me, walk)") == ["step(1)"]
    agent.hears(*between)
    assert agent.hears("confirm(ann, me, go_on)") == rest


def test_a_rule_of_the_spec_goes_before_the_default():
    assert Clocked(BUTLER + "on is_a_fact(_, self, sunny) do step(0).").hears("is_a_fact(ann, me, sunny)") == [
        "step(0)"
    ]


def test_a_symmetric_relation_can_be_learnt_and_the_message_is_then_read_again():
    agent = Clocked(BUTLER + "on send_message(_, self, swap(tea, X)) do step(X).")
    assert agent.hears("send_message(bob, me, swap(gin, tea))")[0].startswith("not_understood")
    assert agent.hears("inform(zoe, me, symmetric(swap))") == []
    assert agent.hears("inform(ann, me, symmetric(swap))") == ["step(gin)"]
    assert agent.hears("inform(ann, me, synonym(x, y))") == []


def test_no_synonym_gets_a_message_past_the_filter():
    agent = Clocked(BUTLER + "told execute_proc(_, self, open(Door)) if Door != cellar.")
    assert agent.hears("execute_proc(ann, me, apri(cellar))") == []
    assert len(agent.dropped) == 1


def test_a_plan_understands_a_synonym_too():
    agent = Clocked(BUTLER + "query q: do send_message(bob, self, open(D: [door])); step(D).")
    assert agent.hears("send_message(bob, me, apri(door))") == ["step(door)"]


def test_a_word_that_a_confidant_teaches_may_be_the_secret():
    agent = Clocked(
        """use dali. input pin: [red, green].
        authority(bank, synonym(_, _)).
        when true once do inform(self, bank, $pin).
        on send_message(bob, self, paint(Colour)) if Colour in [red, green] do send_message(self, shop, Colour).
        query q: do skip never learns(shop, $pin).""",
        inputs={"pin": "red"},
    )
    agent.run()
    assert agent.hears("send_message(bob, me, paint(green))") == ["send_message(me, shop, green)"]
    assert agent.hears("inform(bank, me, synonym(rosso, red))", "send_message(bob, me, paint(rosso))") == []
    assert "the gate stopped it" in agent.dropped[0]
