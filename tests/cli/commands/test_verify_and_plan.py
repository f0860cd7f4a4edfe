import json
from pathlib import Path

import pytest

import planner
from tests.cli.running import CINEMA

CUBES = """agent me. input n: int. input m: int. message say(From, To, N).
query q: do say(self, bob, $n) never $n * $n * $n = 2 * $m * $m * $m, $n > 0."""


def test_verify_as_json(call):
    status, out, err = call("verify", CINEMA, "--json")
    safe, unsafe = json.loads(out)["queries"]
    assert (status, err) == (1, "")
    assert [p["verdict"] for p in safe["properties"]] == ["holds"] * 4
    leak = unsafe["properties"][1]
    assert (leak["text"], leak["verdict"]) == ("never learns(all_cinema, cc_number)", "fails")
    assert leak["trace"][-1] == "inform(pa, all_cinema, cc_number)"


def test_plan_as_json(call):
    status, out, _ = call("plan", CINEMA, "--json", "--paths")
    safe, unsafe = json.loads(out)["queries"]
    assert (status, safe["status"], unsafe["status"]) == (1, "found", "none")
    assert sorted(map(len, safe["paths"])) == [2, 2, 7]


@pytest.mark.parametrize("command", ["verify", "plan"])
def test_unknown_is_status_3(call, command):
    Path("a.dylog").write_text(CUBES)
    status, out, _ = call(command, "a.dylog", "--timeout", "1")
    assert status == 3
    assert "unknown" in out


def test_a_saved_plan_verifies_against_its_own_text_alone(call):
    Path("a.dylog").write_text(CINEMA.read_text())
    assert call("plan", "a.dylog", "--query", "click_ticket", "-o", "plan.json").status == 0
    assert call("verify", "a.dylog", "--plan", "plan.json").status == 0
    assert "`plan.json` is a plan, not a spec" in call("verify", "plan.json").err
    wrong_query = call("verify", "a.dylog", "--plan", "plan.json", "--query", "all_cinema")
    assert wrong_query.status == 2
    assert "made for the query click_ticket" in wrong_query.err
    Path("a.dylog").write_text(CINEMA.read_text() + "% changed")
    status, _, err = call("verify", "a.dylog", "--plan", "plan.json")
    assert status == 2
    assert "made for other text" in err


def test_an_edited_plan_fails(call):
    call("plan", CINEMA, "--query", "click_ticket", "-o", "plan.json")
    data = json.loads(Path("plan.json").read_text())
    data["nodes"][1]["arms"].pop()
    Path("plan.json").write_text(json.dumps(data))
    status, out, _ = call("verify", CINEMA, "--plan", "plan.json")
    assert status == 1
    assert "fails   finishes" in out


def test_with_no_plan_nothing_is_written(call):
    assert call("plan", CINEMA, "--query", "all_cinema", "-o", "plan.json").status == 1
    assert call("render", CINEMA, "--query", "all_cinema", "-o", "plan.dot").status == 1
    assert call("render", CINEMA, "--query", "click_ticket", "--view", "counterexample", "-o", "run.dot").status == 1
    assert not list(Path().iterdir())


def test_a_counterexample_is_saved_as_replies_that_run_reads(call):
    Path("a.dylog").write_text(
        """agent me. message offer(From, To, P). message accept(From, To, P). message decline(From, To).
        accept(self, _, P) causes paid(P).
        query q: do offer(shop, self, P: 1..10); (accept(self, shop, P) | decline(self, shop)) never paid(10)."""
    )
    assert "A plan avoids this" in call("verify", "a.dylog", "--save-replies", "dear.replies").out
    call("plan", "a.dylog", "-o", "plan.json")
    status, out, _ = call("run", "plan.json", "--replies", "dear.replies", "--json")
    assert (status, json.loads(out)["trace"]) == (0, ["offer(shop, me, 10)", "decline(me, shop)"])
    planner.verify(planner.load("a.dylog")).save_replies("same.replies")
    assert Path("same.replies").read_text() == Path("dear.replies").read_text()


def test_check_finds_an_error_in_the_first_state(call):
    Path("a.dylog").write_text("agent me.\nlocal go.\nquery q: given rain, -rain do go.")
    status, _, err = call("check", "a.dylog")
    assert status == 2
    assert err.startswith("a.dylog:3:")


def test_a_warning_goes_to_standard_error_and_fails_nothing(call):
    Path("a.dylog").write_text(CINEMA.read_text() + "query weak: do skip never B[all_cinema] cc_number.")
    status, out, err = call("check", "a.dylog")
    assert (status, out) == (0, "a.dylog: 3 queries, no errors, 1 warning\n")
    assert ": warning: " in err


@pytest.mark.slow
def test_a_long_list_is_no_trouble(call):
    Path("a.dylog").write_text(
        f"agent me. local go(_). query q: do ?(X = {list(range(9000))}); go(X) never done(go([]))."
    )
    assert call("verify", "a.dylog").status == 0
    assert call("plan", "a.dylog", "-o", "plan.json").status == 0
    assert call("render", "plan.json", "-o", "plan.mmd").status == 0


@pytest.mark.parametrize("command", ["verify", "plan"])
def test_a_file_saved_on_windows_reads_the_same(call, command):
    Path("a.dylog").write_bytes(CINEMA.read_bytes())
    clean = call(command, "a.dylog")
    Path("a.dylog").write_bytes(b"\xef\xbb\xbf" + CINEMA.read_bytes().replace(b"\n", b"\r\n"))
    assert call(command, "a.dylog") == clean


@pytest.mark.parametrize("command", [["check"], ["verify"], ["plan"], ["render", "-o", "out.dot"]], ids=lambda c: c[0])
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("missing.dylog", "no file `missing.dylog`"),
        (".", "is a folder"),
        ("binary.dylog", "not UTF-8"),
        ("empty.dylog", "empty.dylog:1:1: error:"),
        ("wrong.dylog", "wrong.dylog:2:"),
    ],
)
def test_a_bad_spec(call, command, name, words):
    Path("binary.dylog").write_bytes(bytes(range(256)))
    Path("empty.dylog").write_bytes(b"")
    Path("wrong.dylog").write_text("agent me.\nquery q: do ).")
    status, out, err = call(*command, name)
    assert (status, out) == (2, "")
    assert words in err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "Usage"),
        ("verfy a.dylog", "verify"),
        ("verify idle.dylog", "has no query"),
        ("verify a.dylog --query nope", "click_ticket, all_cinema"),
        ("verify a.dylog --timeout 0", "above 0"),
        ("verify a.dylog --timeout nan", "above 0"),
        ("verify a.dylog --plan a.dylog", "is not a plan file"),
        ("verify a.dylog --plan gone.json", "cannot read the plan `gone.json`"),
        ("plan a.dylog -o plan.json", "click_ticket, all_cinema"),
        ("plan a.dylog -q click_ticket -o a.dylog", "would be overwritten"),
        ("plan a.dylog -q click_ticket -o no/plan.json", "no folder `no`"),
        ("plan a.dylog -q click_ticket -o .", "cannot write"),
        ("render a.dylog -o plan.gif", ".svg, .png, .pdf, .dot, .mmd, .html"),
        ("render a.dylog -o plan.dot", "click_ticket, all_cinema"),
        ("render a.dylog -o plan.dot -q click_ticket --depth 0", "at least 1"),
        ("render a.dylog -o plan.dot -q click_ticket --from 99", "no node 99"),
        ("render a.dylog -o plan.dot -q all_cinema --view counterexample --property nope", "no property"),
        ("render a.dylog -o plan.dot --run a.dylog", "not the record of a run"),
        ("render a.dylog -o plan.dot --run gone.json", "gone.json"),
        ("render other.json -o plan.dot", "is not a plan file"),
    ],
)
def test_bad_usage(call, line, words):
    Path("a.dylog").write_text(CINEMA.read_text())
    Path("idle.dylog").write_text("agent me.")
    Path("other.json").write_text("{}")
    status, _, err = call(*line.split())
    assert status == 2
    assert words in err
    assert Path("a.dylog").read_text() == CINEMA.read_text()


def test_an_internal_error_is_one_message_that_holds_no_value(call, monkeypatch):
    def broken(*_, **__):
        raise KeyError("4111111111111111")

    monkeypatch.setattr("planner.analysis.verify.verify", broken)
    status, _, err = call("verify", CINEMA)
    assert status == 70
    assert err.startswith("error: internal error (KeyError)")
    assert "4111" not in err
