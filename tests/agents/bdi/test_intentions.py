"""Planning again, reconsidering, and foreseeing conflicts."""

import pytest

import planner
from tests.agents.bdi.agents import Clocked

TRIP = """
message book(From, To). message ok(From, To). message full(From, To). message hello(From, To).
full(Carrier, self) causes no_seat(Carrier).
book(self, Carrier) possible if not no_seat(Carrier).
ok(_, self) causes booked.
book(self, Carrier) expects ok(Carrier, self).
local rest. on hello(zoe, self) do rest.
trip is ?C in [rail, bus]; book(self, C); ok(C, self).
"""


def test_a_reply_that_leaves_the_plan_is_believed_and_a_new_plan_is_proved():
    agent = Clocked(TRIP + "query q: do trip goal booked.")
    assert agent.run() == ["book(me, rail)"]
    assert agent.hears("full(rail, me)") == ["book(me, bus)"]
    assert agent.said("has planned q again, and proved the new plan") == 1
    assert agent.hears("full(bus, me)") == []
    assert agent.said("abandons q: no plan can be proved")


def test_such_a_reply_is_kept_if_it_comes_before_the_plan_waits():
    agent = Clocked(TRIP + "query q: do trip goal booked.")
    assert agent.hears("full(rail, me)") == ["book(me, rail)", "book(me, bus)"]


def test_a_late_reply_is_set_aside_as_the_proof_supposed():
    agent = Clocked(
        TRIP + "query q: do book(self, rail); (ok(rail, self) | after(5); hello(rail, self); rest)"
        " never booked, done(rest)."
    )
    agent.run()
    agent.at(5)
    assert agent.hears("ok(rail, me)", "hello(rail, me)") == ["rest"]
    assert agent.dropped == ["ok(rail, me): me no longer waits for it"]


def test_a_message_that_has_no_bearing_leaves_the_plan_as_it_is():
    agent = Clocked(TRIP + "query q: do trip goal booked.")
    agent.run()
    assert agent.hears("hello(rail, me)", "full(bus, me)", "hello(zoe, me)") == ["rest"]
    agent.hears("ok(rail, me)")
    assert (agent.believes("booked"), agent.said("planned"), len(agent.dropped)) == (True, 0, 2)


def test_a_peer_cannot_make_the_agent_pay_twice_by_leaving_the_plan():
    agent = Clocked(
        """message pay(From, To). message ok(From, To). message oops(From, To).
        oops(_, self) causes -fine. ok(_, self) causes fine. reconsider never.
        query q: do pay(self, shop); ok(shop, self) goal fine."""
    )
    assert agent.run() == ["pay(me, shop)"]
    assert agent.hears("oops(shop, me)") == []
    assert agent.said("abandons q")


def test_all_that_was_told_before_counts_in_the_new_plan():
    text = """input name: text. input card: text.
        message say(From, To, What). message ok(From, To). message no(From, To).
        no(_, self) causes refused. ok(_, self) causes served. reconsider never.
        query q: do (?not refused; say(self, shop, $name) | say(self, shop, $card) | say(self, shop, cash));
            ok(shop, self)
            goal served {}."""
    for claim, second in (("", "$card"), ("never learns(shop, $name), learns(shop, $card)", "cash")):
        agent = Clocked(text.format(claim), inputs={"name": "Ann Lee", "card": "4111-2222"})
        assert agent.run() == ["say(me, shop, $name)"]
        assert agent.hears("no(shop, me)") == [f"say(me, shop, {second})"]


def test_a_new_plan_counts_on_the_values_that_the_run_has_had():
    agent = Clocked(
        """input budget: int. input card: text.
        message offer(From, To, P). message pay(From, To, P, How). message ok(From, To). message tip(From, To, P).
        pay(self, _, P, _) causes spent(P). tip(self, _, P) causes tipped(P).
        rude causes annoyed. on rude do skip.
        query q: do offer(shop, self, P: int); (pay(self, shop, P, $card); ok(shop, self);
                (?not annoyed; tip(self, shop, 5) | tip(self, shop, P - 39) | skip) | skip)
            never spent(P), P > $budget
            never spent(P), tipped(T), P + T > $budget.""",
        inputs={"budget": 50, "card": "4111-2222"},
    )
    assert agent.hears("offer(shop, me, 40)") == ["pay(me, shop, 40, $card)"]
    agent.sees("rude")
    assert agent.hears("ok(shop, me)") == ["tip(me, shop, 1)"]


def test_a_wait_of_the_plan_times_out_by_the_injected_clock():
    agent = Clocked(TRIP + "query q: do hello(self, bob); (ok(bob, self) | after(30); rest).")
    assert (agent.run(), agent.due, agent.at(29), agent.at(30)) == (["hello(me, bob)"], 30, [], ["after(30)", "rest"])


WALK = """
initially at(0). local left, right.
right causes at(X + 1), -at(X) if at(X).
left causes at(X - 1), -at(X) if at(X).
go(To) is while not at(To) do if at(X), X < To then right else left end end.
ring(X) causes wanted(X). hush(X) causes -wanted(X). on ring(_) do skip. on hush(_) do skip.
desire go(X) if wanted(X) goal at(X).
"""


@pytest.mark.parametrize(("statement", "rights"), [("", 1), ("reconsider every 3.", 3), ("reconsider never.", 5)])
def test_how_often_it_reconsiders(statement, rights):
    agent = Clocked(WALK + statement)
    agent.perceive("ring(5)")
    while "right" not in agent.log:
        agent.step()
    agent.sees("hush(5)", "ring(-1)")
    assert (agent.log.count("right"), agent.believes("at(-1)")) == (rights, True)


def test_a_desire_is_planned_within_the_query_s_properties_and_comes_back_when_it_can_be_met():
    agent = Clocked(WALK + "initially fence. gate causes -fence. on gate do skip. query q: do skip never at(2), fence.")
    assert agent.sees("ring(3)") == []
    assert agent.sees("gate") == ["right"] * 3
    assert agent.run() == []


KEEPER = """agent keeper.
message enter(From, To, Way). message pass(From, To).
query guard: do enter(me, self, Way: [{}]); (?Way = moat; enter(me, self, moat) | ?Way != moat); pass(self, me).
"""
ROVER = """message enter(From, To, Way). message pass(From, To). local note(_).
cross is ?Way in [tunnel, bridge]; enter(self, keeper, Way); pass(keeper, self).
on conflict(Peer, _) do note(Peer).
"""


def rover(tmp_path, ways, rest):
    (tmp_path / "keeper.dylog").write_text(KEEPER.format(ways))
    return Clocked(ROVER + rest, str(tmp_path / "rover.dylog"))


@pytest.mark.parametrize("aim", ["query q: do cross.", "desire cross."])
def test_a_conflict_with_a_known_role_is_foreseen_and_avoided(tmp_path, aim):
    assert rover(tmp_path, "bridge", aim).run() == ["enter(me, keeper, tunnel)"]
    assert rover(tmp_path, "tunnel, bridge", aim + 'model "keeper.dylog".').run() == ["enter(me, keeper, tunnel)"]
    agent = rover(tmp_path, "bridge", aim + 'model "keeper.dylog".')
    assert agent.run() == ["note(keeper)", "enter(me, keeper, bridge)"]
    assert agent.said("foresees a conflict with keeper after enter(me, keeper, tunnel): keeper cannot take")


def test_a_conflict_that_no_plan_avoids_keeps_the_agent_from_beginning(tmp_path):
    assert rover(tmp_path, "ferry", 'desire cross. model "keeper.dylog".').run() == ["note(keeper)"] * 2
    with pytest.raises(planner.DylogError, match="it foresees a conflict with keeper"):
        rover(tmp_path, "ferry", 'query q: do cross. model "keeper.dylog".')


def test_a_deadlock_is_foreseen(tmp_path):
    model = 'model "keeper.dylog" query guard.'
    agent = rover(
        tmp_path, "tunnel, moat", "query q: do enter(self, keeper, moat); pass(keeper, self) | cross." + model
    )
    assert agent.run() == ["note(keeper)", "enter(me, keeper, tunnel)"]
    assert agent.said("waits for ever")
    with pytest.raises(planner.DylogError, match="it foresees a conflict"):
        rover(tmp_path, "tunnel", "query q: do pass(keeper, self); cross." + model)


def test_a_model_that_is_missing_is_an_error_at_its_place(tmp_path):
    with pytest.raises(planner.DylogError, match=r"rover.dylog:4:1: error: there is no file"):
        rover(tmp_path, "bridge", 'model "nobody.dylog".')
