"""Events, time, and the subsumption order."""

import pytest

import planner
from tests.agents.bdi.agents import Clocked

ACTS = "local a, b, c, note(_). message ping(From, To). message pong(From, To)."


def test_events_are_dealt_with_by_priority_and_then_in_their_order():
    agent = Clocked(ACTS + "on bell(N) do note(N). on fire priority 5 do a; b. on drip priority -1 do c.")
    assert agent.sees("drip", "bell(2)", "bell(1)", "fire") == ["a", "b", "note(2)", "note(1)", "c"]


def test_an_event_is_present_until_its_reaction_is_over_and_then_past():
    agent = Clocked(ACTS + "on bell do a. when present(bell), not past(bell, _) once priority 1 do b.")
    agent.time = 7
    agent.perceive("bell")
    assert (agent.believes("present(bell)"), agent.believes("past(bell, _)")) == (True, False)
    assert agent.run() == ["b", "a"]
    assert (agent.believes("present(bell)"), agent.believes("past(bell, 7)")) == (False, True)


def test_a_past_event_is_replaced_by_a_newer_one_and_expires():
    agent = Clocked(ACTS + "on bell do skip. forget bell after 100. when done(bell), not past(bell, _) once do a.")
    agent.sees("bell")
    agent.time = 50
    agent.sees("bell")
    assert (agent.believes("past(bell, 0)"), agent.believes("past(bell, 50)"), agent.due) == (False, True, 150)
    assert (agent.at(149), agent.at(150), agent.due) == ([], ["a"], None)


def test_a_filter_forgets_with_the_past():
    agent = Clocked(
        ACTS + "on ping(S, self) do pong(self, S). told ping(S, self) if not past(ping(S, self), _)."
        "forget ping(_, self) after 60."
    )
    assert agent.hears("ping(ann, me)") == ["pong(me, ann)"]
    assert agent.hears("ping(ann, me)", "ping(bob, me)") == ["pong(me, bob)"]
    agent.at(60)
    assert agent.hears("ping(ann, me)") == ["pong(me, ann)"]
    assert len(agent.dropped) == 1


def test_an_internal_event_is_tried_at_its_frequency():
    agent = Clocked(ACTS + "on rain do skip. rain causes wet. when wet every 60 do a.")
    assert (agent.run(), agent.due) == ([], None)
    agent.time = 130
    assert (agent.sees("rain"), agent.due) == ([], 180)
    assert [agent.at(time) for time in (179, 180, 181, 240)] == [[], ["a"], [], ["a"]]


def test_a_goal_is_tried_until_it_first_succeeds():
    agent = Clocked(ACTS + "on pan do skip. when past(pan, T), now(N), N - T >= 600 every 60 once do a.")
    agent.sees("pan")
    assert [agent.at(time) for time in (540, 600, 660)] == [[], ["a"], []]
    assert agent.due is None


def test_an_action_needs_its_precondition():
    agent = Clocked(ACTS + "a possible if key. find causes key. on find do skip. on bell do a. on bell do b.")
    assert (agent.sees("bell"), agent.sees("find", "bell")) == (["b"], ["a"])


def test_a_reaction_that_gets_stuck_says_so_and_the_agent_lives_on():
    agent = Clocked(ACTS + "b possible if false. on bell do a; b. on knock do c.")
    assert agent.sees("bell", "knock") == ["a", "c"]
    assert agent.said("gives up the reaction at <spec>:1: `b` is not possible")


def test_a_reaction_can_wait_for_a_reply_or_a_time_out():
    agent = Clocked(ACTS + "on bell(S) do ping(self, S); (pong(S, self); a | after(5); b).")
    assert agent.sees("bell(ann)", "bell(bob)") == ["ping(me, ann)", "ping(me, bob)"]
    assert (agent.hears("pong(bob, me)"), agent.at(4), agent.at(5)) == (["a"], [], ["after(5)", "b"])


def test_a_message_is_kept_for_a_reaction_that_is_about_to_wait_for_it():
    assert Clocked(ACTS + "on ping(S, self) do a; pong(S, self); b.").hears("ping(x, me)", "pong(x, me)") == ["a", "b"]


def test_a_higher_rule_pre_empts_a_lower_one_between_its_steps():
    agent = Clocked(ACTS + "a causes hot. c causes -hot. when hot do c. when true once do a; b.")
    assert agent.run() == ["a", "c", "b"]


def test_a_rule_pre_empts_a_plan_which_then_goes_on():
    agent = Clocked(ACTS + "a causes hot. c causes -hot. when hot do c. query q: do a; b.")
    assert agent.run() == ["a", "c", "b"]
    assert not agent.said("planned")


def test_functions_act_and_sense_and_their_failure_ends_one_reaction():
    def note(number):
        raise OSError

    agent = Clocked(
        ACTS + "look senses level(N: int). on bell do look; ?level(N); note(N); a. on knock(N: 1..3) do b.",
        actions={"look": lambda: 4, "note": note},
    )
    assert agent.sees("bell", "knock(9)", "knock(2)") == ["look -> level(4)", "b"]
    assert agent.said("its function raised OSError")


def test_an_agent_in_a_program_never_makes_up_what_it_senses():
    agent = Clocked(ACTS + "look senses lit. on bell do look; a.")
    assert agent.sees("bell") == []
    assert agent.said("no function is bound to `look`")


@pytest.mark.parametrize("event", ["thunder", "ping(ann, me)", "a"])
def test_an_event_that_the_spec_does_not_allow_for_is_refused(event):
    with pytest.raises(planner.DylogError, match="perceives no"):
        Clocked(ACTS + "on bell do a. on ping(_, self) do b.").perceive(event)


@pytest.mark.parametrize("message", ["bell(x, me)", "unmet(x, me)", "ping(me, me)", "ping(x, y)", "count(x, me, two)"])
def test_a_stranger_can_neither_fake_an_event_nor_stop_the_agent(message):
    agent = Clocked(
        ACTS + "message count(From, To, N). on bell(_, _) do a. on unmet(_, _) do a. on ping(_, self) do b."
        "on count(_, self, N) do note(N + 1)."
    )
    assert (agent.hears(message), len(agent.dropped)) == ([], 1)
    assert agent.hears("ping(x, me)") == ["b"]
