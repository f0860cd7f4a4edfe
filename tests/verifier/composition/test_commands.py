"""`verify --with`, `conforms` and `protocols`, as a user calls them."""

import json

import pytest

import planner
from tests.cli.running import CINEMA, dylog
from tests.paths import ROOT

FITTING, HASTY = CINEMA.with_name("click_ticket.dylog"), CINEMA.with_name("hasty.dylog")
CUSTOMER = ["verify", CINEMA, "-q", "click_ticket", "--with"]


def test_the_customer_fits_click_ticket():
    assert planner.verify(CINEMA, "click_ticket", peers=[FITTING]).holds
    assert planner.verify(FITTING, peers=[f"{CINEMA}:click_ticket"]).holds
    assert planner.verify(FITTING, peers=[planner.plan(CINEMA, "click_ticket").plan]).holds


def test_a_cinema_that_asks_in_another_order_is_reported(tmp_path):
    assert planner.verify(HASTY).holds
    done = dylog(*CUSTOMER, HASTY, "--json", "--save-chart", tmp_path / "chart.mmd")
    verdicts = {entry["text"]: entry for entry in json.loads(done.stdout)["queries"][0]["properties"]}
    refused, question = verdicts["every message can be taken"], "query_if(click_ticket, pa, pay_by(credit_card))"
    assert (done.returncode, refused["verdict"], refused["parties"]) == (1, "fails", ["pa", "click_ticket"])
    assert refused["trace"][-1] == question
    assert refused["steps"][-1] == {"party": "pa", "deed": "refuse", "event": question}
    assert "p1->>p0: query_if" in (tmp_path / "chart.mmd").read_text()


@pytest.mark.parametrize(
    ("peer", "problem"),
    [(CINEMA, "are both pa"), (f"{FITTING}:sel", "has no query called sel"), ("nobody.dylog", "there is no file")],
)
def test_a_peer_that_cannot_play_is_refused(peer, problem):
    with pytest.raises(planner.DylogError, match=problem):
        planner.verify(CINEMA, "click_ticket", peers=[peer])


@pytest.mark.slow
def test_each_agent_of_a_society_conforms_to_its_own_spec(tmp_path):
    specs = sorted((ROOT / "specs/contract_net").glob("*.dylog"))
    (tmp_path / "log.json").write_text(dylog("society", *specs, "--json").stdout, encoding="utf-8")
    for spec in [spec for spec in specs if "\nquery " in spec.read_text(encoding="utf-8")]:
        done = dylog("conforms", spec, tmp_path / "log.json", "--json")
        assert (done.returncode, json.loads(done.stdout)["status"]) == (0, "conforms")


def test_protocols_lists_the_library_and_shows_one():
    listed = {entry["name"]: entry for entry in json.loads(dylog("protocols", "--json").stdout)["protocols"]}
    assert set(listed) == {path.stem for path in (ROOT / "protocols").glob("*.dylog")}
    assert all(entry["about"].endswith(".") for entry in listed.values())
    assert [role.split("(")[0] for role in listed["bargaining"]["roles"]] == ["bargaining_buyer", "bargaining_seller"]
    assert dylog("protocols", "bargaining").stdout == (ROOT / "protocols/bargaining.dylog").read_text(encoding="utf-8")
    unknown = dylog("protocols", "bargainig")
    assert (unknown.returncode, "bargaining" in unknown.stderr) == (2, True)


@pytest.mark.slow
def test_the_history_of_a_society_is_read_as_sent(tmp_path):
    net, journal = ROOT / "specs/contract_net", ["--journal", tmp_path / "journal.db"]
    dylog("society", net, *journal)
    [listed] = json.loads(dylog("history", "--json", *journal).stdout)["conversations"]
    (tmp_path / "log.json").write_text(dylog("history", listed["conversation"], "--json", *journal).stdout, "utf-8")
    assert dylog("conforms", net / "manager.dylog", tmp_path / "log.json").returncode == 0
