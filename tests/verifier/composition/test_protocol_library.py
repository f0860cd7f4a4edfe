"""The roles of each protocol in the library fit together, and do what the protocol is for."""

from dataclasses import replace

import pytest

from planner.analysis.plan import find_plan
from planner.language.files import library_names, read_file
from tests.verifier.composition.composing import PATIENCE, compose, faults, theories

BIDDER = "input most: 0..29. query q: do {}_bidder(seller, vase, $most)."
SOLVER = "solution(fare(kyoto), {}). query q: do delegation_solver(manager, fare(City))."
CLIENT = "query q: do delegation_client(manager, fare(kyoto), Fare)"
ANSWER = "done(answer(manager, self, [], {}))"
CONTRACTOR = "input price: 0..99. initially asking_price(paint(fence), $price) if $price > 0. "

# For each protocol, its roles. All the properties of the first must hold beside the fit.
CASTS = {
    "yes_no_query": {
        "ann": "authority(bob, rain). query q: do yes_no_query_q(bob, rain) goal rain.",
        "bob": "initially rain. query q: do yes_no_query_i(Asker, rain).",
    },
    "fipa_query": {
        "ann": """authority(shop, price(_)). query q:
            do fipa_query_if_initiator(shop, open); fipa_query_ref_initiator(shop, cost, price(P: int))
            sometimes price(3) never price(P), P != 3.""",
        "shop": """initially open, price(3). query q:
            do fipa_query_if_participant(ann, open); fipa_query_ref_participant(ann, cost, price(_)).""",
    },
    "fipa_request": {
        "ann": "query q: do fipa_request_initiator(shop, deliver(tea)) sometimes done(inform_done(shop, self, _)).",
        "shop": "query q: do fipa_request_participant(Customer, deliver(What)).",
    },
    "fipa_propose": {
        "ann": """query q: do fipa_propose_initiator(bob, mow(lawn))
            goal done(accept_proposal(bob, self, mow(lawn))) or done(reject_proposal(bob, self, mow(lawn))).""",
        "bob": "query q: do fipa_propose_participant(Anyone, Offer).",
    },
    "fipa_subscribe": {
        "ann": """query q: do fipa_subscribe_initiator(exchange, price(tea), 2)
            goal done(agree(exchange, self, _)) implies done(inform_done(exchange, self, _))
            sometimes done(failure(exchange, self, _)).""",
        "exchange": "query q: do fipa_subscribe_participant(Subscriber, price(What), 60).",
    },
    "fipa_contract_net": {
        "manager": """query q: do contract_net_manager([ann, bob], paint(fence), 30)
            never awarded(_, _, P), done(propose(_, self, _, Q)), Q < P
            goal done(propose(C, self, T, _)) implies awarded(C, T, _) or done(reject_proposal(self, C, T))
            sometimes awarded(bob, _, _) terminates.""",
        **dict.fromkeys(["ann", "bob"], CONTRACTOR + "query q: do contract_net_contractor(manager, paint(_), 90)."),
    },
    "fipa_iterated_contract_net": {
        "manager": """query q: do iterated_contract_net_manager([ann, bob], job, 3, 30)
            never awarded(_, _, P), done(propose(_, self, _, Q)), Q < P
            sometimes awarded(ann, job, 30) never awarded(_, _, P), P < 30 terminates.""",
        "ann": """asking_price(job, 40). lowest_price(job, 20).
            query q: do iterated_contract_net_contractor(manager, job, 5, 600).""",
        "bob": """asking_price(job, 50). lowest_price(job, 35).
            query q: do iterated_contract_net_contractor(manager, job, 5, 600).""",
    },
    "fipa_english_auction": {
        "seller": """query q: do english_auctioneer([ann, bob], vase, 10, 10, 20, 30)
            never sold_to(_, _, P), P > 20 sometimes sold_to(ann, vase, 20) terminates.""",
        **dict.fromkeys(["ann", "bob"], BIDDER.format("english")),
    },
    "fipa_dutch_auction": {
        "ann": BIDDER.format("dutch")[:-1] + " never bought(_, P), P > $most sometimes bought(vase, 20) terminates.",
        "bob": BIDDER.format("dutch"),
        "seller": "query q: do dutch_auctioneer([ann, bob], vase, 25, 5, 20, 30).",
    },
    "direct_award": {
        "client": f"{CLIENT} sometimes {ANSWER.format(13)} never {ANSWER.format('V')}, V != 13 terminates.",
        "manager": "query q: do direct_award_manager(Client, rail, fare(City), 30).",
        "rail": """input open: bool. input able: bool.
            initially asking_price(fare(kyoto), 1) if $open. initially solution(fare(kyoto), 13) if $able.
            query q: do direct_award_contractor(manager, fare(City)).""",
    },
    "answer_selection": {
        "manager": """query q: do selection_manager(Client, [rail, air, bus], fare(City), least, 30)
            never done(answer(self, _, _, V)), done(answer(_, self, _, W)), W < V
            sometimes done(answer(self, _, [], 13)) terminates.""",
        "client": CLIENT + ".",
        "rail": SOLVER.format(13),
        "air": SOLVER.format(20),
        "bus": "query q: do delegation_solver(manager, fare(City)).",
    },
    "answer_aggregation": {
        "client": f"{CLIENT} sometimes {ANSWER.format(33)} never {ANSWER.format('V')}, not V in [13, 20, 33].",
        "manager": "query q: do aggregation_manager(Client, [rail, air], adder, fare(City), sum, 30).",
        "rail": SOLVER.format(13),
        "air": SOLVER.format(20),
        "adder": "query q: do aggregation_aggregator(manager).",
    },
    "bargaining": {
        "buyer": """input most: 60..110. query q: do bargaining_buyer(seller, rug, 60, 10, $most)
            never deal(_, P), (P > $most or P < 80) goal $most >= 90 implies deal(rug, _) terminates.""",
        "seller": "input least: 80..90. query q: do bargaining_seller(Buyer, rug, 110, 10, $least).",
    },
}


@pytest.mark.parametrize("protocol", CASTS)
def test_the_roles_fit(protocol):
    assert faults(compose(f"use {protocol}.", **CASTS[protocol]).properties) == set()


@pytest.mark.parametrize("protocol", CASTS)
def test_each_role_has_a_plan_against_any_peer(protocol):
    """Without one it could not be run."""
    for theory in theories(f"use {protocol}.", {k: v for k, v in CASTS[protocol].items() if k not in ("air", "bus")}):
        query = theory.query()
        assert find_plan(theory, replace(query, properties=query.properties[:1]), PATIENCE).status == "found"


def test_each_file_with_an_example_is_in_some_cast():
    with_roles = {name for name in library_names() if "\n%     " in read_file(name, library=True).text}
    assert with_roles - set(CASTS) <= {"delegation", "dali", "alpha", "questions"}


def test_an_impatient_protocol_is_told_from_a_patient_one():
    """Without its own timer, a contractor whose bid came too late would wait for ever."""
    contractor = """query q: do cfp(manager, self, job); propose(self, manager, job, 7);
        (accept_proposal(manager, self, job, 7); inform_done(self, manager, job)
        | reject_proposal(manager, self, job))."""
    report = compose(
        "use fipa_contract_net.", manager="query q: do contract_net_manager([ann], job, 30).", ann=contractor
    )
    assert faults(report.properties) == {"deadlock"}
