"""Goals, decisions and their revision, and questions to the user."""

import itertools
import random

import pytest

from benchmarks.decisions import many_trips
from planner.model.logic.terms import FALSE, Struct
from planner.symbolic.solver.budget import Budget
from planner.symbolic.tms.maxsat import TruthMaintainer
from planner.symbolic.tms.network import Justification, Network
from tests.agents.bdi.agents import Clocked

TRAVEL = """use alpha. authority(news, _).
abducible rail(_), bus(_).
comply(_, trip(To)) <- rail(To).
comply(_, trip(To)) <- bus(To).
rail(To) -> request(self, station, ticket(To)).
bus(To) -> request(self, coach, ticket(To)).
rail(To), strike(To) -> false.
bus(To), flood(To) -> false.
"""


def travelling(more="", **options):
    agent = Clocked(TRAVEL + more, **options)
    agent.hears("request(ann, me, trip(rome))", "request(ann, me, trip(oslo))")
    return agent


def test_a_message_is_sent_once_when_it_becomes_true():
    agent = travelling()
    assert agent.hears("request(bob, me, trip(rome))", "request(ann, me, trip(oslo))", "inform(news, me, sun)") == []
    assert agent.hears("inform(news, me, strike(rome))") == ["request(me, coach, ticket(rome))"]
    assert agent.hears("inform(news, me, strike(rome))", "inform(news, me, -strike(rome))") == []
    assert agent.decisions == ["bus(rome)", "rail(oslo)"]
    assert agent.hears("inform(news, me, flood(rome))") == ["request(me, station, ticket(rome))"]


def test_a_goal_that_cannot_be_met_is_refused_with_the_reason_and_the_rest_stands():
    agent = travelling()
    assert agent.hears("inform(news, me, strike(rome))", "inform(news, me, flood(rome))") == [
        "refuse(me, ann, trip(rome), [flood(rome), strike(rome)])"
    ]
    assert agent.decisions == ["rail(oslo)"]
    assert agent.hears("inform(news, me, -flood(rome))", "request(ann, me, trip(rome))") == [
        "request(me, coach, ticket(rome))"
    ]


def test_of_goals_that_clash_the_newest_is_refused():
    agent = travelling("rail(A), rail(B), A != B -> false. bus(A), bus(B), A != B -> false.")
    [refusal] = agent.hears("request(bob, me, trip(bern))")
    assert refusal.startswith(
        "refuse(me, bob, trip(bern), [goal(comply(ann, trip(rome))), goal(comply(ann, trip(oslo)))"
    )
    assert agent.decisions == ["bus(oslo)", "rail(rome)"]


def test_an_old_decision_moves_to_make_room_for_a_new_goal():
    agent = Clocked(TRAVEL + "rail(A), rail(B), A != B -> false. initially flood(oslo).")
    agent.hears("request(ann, me, trip(rome))")
    agent.hears("request(ann, me, trip(oslo))")
    assert agent.decisions == ["bus(rome)", "rail(oslo)"]


def test_a_decision_goes_with_the_last_goal_that_needs_it():
    agent = travelling()
    agent.hears("request(bob, me, trip(rome))", "cancel(ann, me, trip(rome))", "cancel(zoe, me, trip(oslo))")
    assert agent.decisions == ["rail(oslo)", "rail(rome)"]
    agent.hears("cancel(bob, me, trip(rome))")
    assert agent.decisions == ["rail(oslo)"]


def test_why():
    agent = travelling()
    agent.hears("inform(news, me, strike(rome))")
    reasons = ["needed_for(comply(ann, trip(rome)))", "ruled_out(rail(rome), [strike(rome)])"]
    assert agent.why("bus(rome)") == reasons
    assert agent.why("request(me, coach, ticket(rome))") == ["decided(bus(rome))", *reasons]
    assert (agent.why("rail(rome)"), agent.run()) == ([], [])
    assert agent.hears("why(zoe, me, bus(rome))") == ["refuse(me, zoe, why(bus(rome)), cannot_say)"]


def test_a_request_is_understood_by_its_synonyms_or_answered_as_not_understood():
    agent = Clocked(TRAVEL + "initially synonym(viaggio, trip).")
    assert agent.hears("request(gino, me, viaggio(rome))") == ["request(me, station, ticket(rome))"]
    assert agent.hears("request(gino, me, pizza)") == ["not_understood(me, gino, request(gino, me, pizza))"]


def test_a_decision_whose_message_the_gate_stops_gives_way_to_another():
    agent = travelling("tell request(self, station, ticket(To)) if To != rome.")
    assert agent.decisions == ["bus(rome)", "rail(oslo)"]
    agent = travelling("tell request(self, _, ticket(To)) if To != rome.")
    assert "refuse(me, ann, trip(rome), [stopped(request)])" in agent.log
    assert len(agent.dropped) == 2


def test_the_reasons_for_a_refusal_pass_the_gate_too():
    claim = "query q: do skip never done(refuse(self, _, _, [_ | _]))."
    agent = Clocked(f"{TRAVEL} initially flood(rome), strike(rome). {claim}")
    assert agent.hears("request(ann, me, trip(rome))") == ["refuse(me, ann, trip(rome), [])"]


def test_an_action_that_is_not_local_is_not_given_a_secret_by_way_of_a_decision():
    agent = Clocked(
        "input pin: int. abducible pick(_). initially goal(go). go <- pick($pin). pick(N) -> post(N).post(_) possible.",
        inputs={"pin": 7},
    )
    assert (agent.run(), agent.decisions) == ([], [])
    assert "neither `local` nor a message" in agent.dropped[0]


def test_rules_recurse_over_lists_compute_and_do_not_justify_themselves():
    agent = Clocked(
        """use alpha. abducible seat(_, _), ferry(_, _).
        comply(_, seats(People, First)) <- seated(People, First).
        seated([], _) <- true.
        seated([Who | Rest], N) <- seat(Who, N), seated(Rest, N + 2).
        comply(_, reach(To)) <- at(To).
        at(home) <- true.
        at(To) <- line(From, To), at(From), ferry(From, To).
        line(a, b). line(b, a). line(home, c). line(c, d). line(d, e). line(e, a). line(x, y). line(y, x)."""
    )
    agent.hears("request(ann, me, seats([p, q], 3))", "request(ann, me, reach(b))")
    assert (agent.decisions[-2:], len(agent.decisions)) == (["seat(p, 3)", "seat(q, 5)"], 7)
    assert agent.hears("request(ann, me, reach(x))", "request(ann, me, reach(z))") == [
        "refuse(me, ann, reach(x), [])",
        "refuse(me, ann, reach(z), [no_way(at(z))])",
    ]
    assert agent.hears("request(ann, me, seats([r], two))")[0].startswith("refuse(me, ann, seats([r], two)")
    assert agent.said("cannot apply the rule at <spec>:4")


def test_rules_that_never_end_are_stopped(monkeypatch):
    monkeypatch.setattr("planner.agents.bdi.grounding.MOST_MATCHES", 400)
    agent = Clocked(TRAVEL + "comply(_, count(N)) <- comply(ann, count(N + 1)).")
    assert agent.hears("request(ann, me, count(0))")[0].startswith("refuse(me, ann, count(0)")
    assert agent.hears("request(ann, me, trip(rome))") == ["request(me, station, ticket(rome))"]
    agent = Clocked("true -> tick(0). tick(N) -> tick(N + 1).")
    agent.run()
    assert agent.said("can decide no more")


def test_facts_that_break_a_constraint_are_reported_and_the_decisions_stand():
    agent = travelling("strike(To), flood(To), To = bern -> false.")
    assert agent.hears("inform(news, me, strike(bern))", "inform(news, me, flood(bern))") == []
    assert (agent.said("its beliefs alone break the constraint"), len(agent.decisions)) == (1, 2)


@pytest.mark.slow
def test_one_fact_among_many_decisions_puts_only_its_neighbours_to_the_solver():
    agent = many_trips(1000)
    maintainer = agent._agent.decisions.maintainer
    before, asked = set(agent.decisions), maintainer.asked
    agent.receive("inform(news, me, strike(100))")
    agent.run()
    assert len(before) == len(agent.decisions) == 1000
    assert len(before - set(agent.decisions)) <= 2
    assert maintainer.asked - asked < 60 < asked / 10


def test_one_goal_may_need_many_decisions_and_is_refused_as_a_whole():
    agent = Clocked(
        TRAVEL + "comply(_, tour(0)) <- true. comply(W, tour(N)) <- N > 0, comply(W, trip(N)), comply(W, tour(N - 1))."
        "rail(N), rail(N + 1) -> false. initially strike(1), flood(1)."
    )
    assert agent.hears("request(ann, me, tour(100))") == ["refuse(me, ann, tour(100), [flood(1), strike(1)])"]
    assert agent.decisions == []
    assert len(agent.hears("inform(news, me, -flood(1))", "request(ann, me, tour(100))")) == 100
    asked = agent._agent.decisions.maintainer.asked
    struck = next(n for n in range(50, 100) if f"rail({n})" in agent.decisions)
    assert agent.hears(f"inform(news, me, strike({struck}))") == [f"request(me, coach, ticket({struck}))"]
    assert agent._agent.decisions.maintainer.asked - asked < 20


def _model(clauses, assumed):
    true = set(assumed)
    while more := {j.head for j in clauses if j.head not in true and true.issuperset(j.body)}:
        true |= more
    return true


@pytest.mark.parametrize("seed", range(40))
def test_the_maintainer_agrees_with_brute_force(seed):
    chance = random.Random(seed)
    assumable, derived = [Struct(f"a{n}") for n in range(6)], [Struct(f"d{n}") for n in range(5)]
    subsets = [set(some) for size in range(7) for some in itertools.combinations(assumable, size)]
    network, clauses = Network(), []
    maintainer = TruthMaintainer(network, assumable.__contains__)

    def solves(assumed):
        true = _model(clauses, assumed)
        return FALSE not in true and true.issuperset(network.goals)

    for age in range(30):
        goal, dice = chance.choice(derived), chance.random()
        if dice < 0.1 and clauses:
            network.remove(clauses.pop(chance.randrange(len(clauses))))
        elif dice < 0.4:
            network.release(goal) if goal in network.goals else network.require(goal, age)
        else:
            body = tuple(chance.sample(assumable * 2 + derived, chance.randint(1, 2)))
            clauses.append(Justification(FALSE if dice < 0.5 else goal, body, (), None))
            network.add(clauses[-1])
        intention = set(assumable) & set(network.true)
        while conflict := maintainer.repair(Budget(60)):
            assert not any(map(solves, subsets))
            network.release(next(demand for demand in conflict if demand in network.goals))
        changed = intention ^ (set(assumable) & set(network.true))
        assert len(changed) == min(len(intention ^ some) for some in subsets if solves(some))
        maintainer.prune()
        network.before.clear()
        intention = set(assumable) & set(network.true)
        assert set(network.true) == _model(clauses, intention)
        assert solves(intention)
        assert not any(solves(some) for some in subsets if some < intention)


QUESTIONS = """use questions. abducible go.
initially goal(trip). trip <- go.
go -> ask_yes_no(self, user, "First class?").
go, answered("First class?", yes) -> ask_text(self, user, "Which seat?").
go, answered("Which seat?", Seat) -> notice(self, user, booked(Seat)).
on answer(user, self, _, _) do skip.
on no_answer(user, self, _) do notice(self, user, "Never mind.").
"""


def test_questions_go_to_a_callback():
    asked = []

    def ask(kind, question):
        asked.append((kind, question))
        return {"yes_no": True, "text": "7A"}.get(kind)

    Clocked(QUESTIONS, ask=ask).run()
    assert asked == [("yes_no", "me: First class?"), ("text", "me: Which seat?"), ("notice", 'me: booked("7A")')]
