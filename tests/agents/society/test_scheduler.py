import shutil
from pathlib import Path

import pytest

from planner.analysis.load import load_spec
from planner.analysis.plan import find_plan
from planner.runtime.core.plan_runner import PlanRunner
from tests.agents.societies import story, write
from tests.paths import SPECS
from tests.runtime.stubs import free_port

NET = SPECS / "contract_net"
CINEMA = [SPECS / "cinema/pa.dylog", SPECS / "cinema/click_ticket.dylog"]
TALK = "message ask(From, To, X). message tell(From, To, X).\n"
ECHO = TALK + "query echo: do ask(Who, self, X); tell(self, Who, X)."


def role(path):
    theory = load_spec(path)
    return PlanRunner(find_plan(theory, theory.query()).plan, {})


def asker(what, then="tell(echo, self, _)"):
    return f"{TALK}query q: do ask(self, echo, {what}); {then}."


@pytest.mark.parametrize("seed", ["0", "1", "2"])
def test_the_contract_net_awards_the_lowest_bid_and_rolls_back_the_others(call, seed):
    told = story(call, specs=sorted(NET.glob("*.dylog")), options=["--seed", seed])
    assert (told.status, told.dropped, told.err) == (0, [], "")
    assert len(told.of("evaluate")) == 3
    assert told.of("query") == ["query(manager, bob, [bob, fence], paint(fence))"]
    assert told.of("rollback") == ["rollback(manager, ann, [ann, fence])", "rollback(manager, cy, [cy, fence])"]
    assert told.trace[-3:] == [
        "prepare(manager, bob, [fence])",
        "accept(bob, manager, [fence])",
        "commit(manager, bob, [fence])",
    ]


def test_the_contract_net_ends_with_a_silent_contractor(call):
    told = story(call, specs=[NET / f"{name}.dylog" for name in ("manager", "ann", "silent/bob", "cy")])
    assert (told.status, told.record["seconds"], told.of("after")) == (0, 30, ["after(30)"])
    assert told.of("query") == ["query(manager, ann, [ann, fence], paint(fence))"]
    assert told.of("rollback") == ["rollback(manager, bob, [bob, fence])", "rollback(manager, cy, [cy, fence])"]


def test_the_seed_alone_decides_the_order(call):
    write(echo=ECHO, a=asker(1), b=asker(2), c=asker(3))
    traces = [story(call, options=["--seed", str(seed)]).trace for seed in range(6)]
    assert len({tuple(trace) for trace in traces}) > 1
    assert all(sorted(trace) == sorted(traces[0]) and len(trace) == 6 for trace in traces)
    backwards = sorted(Path().glob("*.dylog"), reverse=True)
    assert story(call, specs=backwards, options=["--seed", "4"]).trace == traces[4]
    assert story(call, options=["--seed", "4", "--http"]).trace == traces[4]


def test_over_http_a_message_past_the_limits_is_dropped(call):
    write(echo=ECHO, a=asker('"' + "x" * 300_000 + '"'))
    assert story(call).status == 0
    told = story(call, options=["--http"])
    assert told.status == 4
    assert "at most 262,144 bytes" in told.dropped[0][1] or "lost" in told.dropped[0][1]


def test_a_served_agent_takes_part_and_gives_the_same_trace(call, served):
    local = story(call, specs=CINEMA, options=["--query", "pa.click_ticket"])
    assert local.trace[-1] == "inform(click_ticket, pa, booked(akira))"
    cinema = served(role(CINEMA[1]))
    remote = story(call, specs=CINEMA[:1], options=["--query", "click_ticket", "--peer", f"click_ticket={cinema.url}"])
    assert (remote.status, remote.trace) == (0, local.trace)
    assert [status for _, status in cinema.ended] == ["completed"]


def test_a_served_agent_is_asked_for_what_it_says_later(call, served):
    write(echo=TALK + "query q: do ask(Who, self, X); after(1); tell(self, Who, X).", a=asker(1))
    echo = served(role("echo.dylog"))
    told = story(call, specs=["a.dylog"], options=["--peer", f"echo={echo.url}"])
    assert (told.status, told.trace) == (0, ["ask(a, echo, 1)", "tell(echo, a, 1)"])


@pytest.mark.slow
def test_a_peer_that_is_down_stalls_the_society_until_it_is_resumed(call, served):
    write(echo=ECHO, a=asker(1))
    port = free_port()
    told = story(call, specs=["a.dylog"], options=["--peer", f"echo=http://127.0.0.1:{port}"])
    assert (told.status, told.record["status"]) == (4, "stalled")
    assert f"dylog resume {told.record['conversation']}" in told.err
    served(role("echo.dylog"), port=port)
    Path("a.dylog").unlink()
    assert call("resume", told.record["conversation"])[:2] == (0, "ask(a, echo, 1)\ntell(echo, a, 1)\ncompleted\n")


def test_a_deadlock_names_who_waits_for_what(call):
    write(a=TALK + "query q: do ask(self, b, 1); tell(b, self, _).", b=TALK + "query q: do ask(a, self, _).")
    told = story(call)
    assert (told.status, told.record["agents"]) == (4, {"a": "waiting", "b": "completed"})
    assert "a: the plan waits for tell(b, a, " in told.err


def test_messages_from_outside_come_in_order_and_bad_ones_are_dropped(call):
    write(echo=ECHO)
    told = story(call, "ask(x, echo, 1)", "tell(x, echo, 2)", "ask(y, echo, 3).", "ask(x, nobody, 4)")
    assert told.of("tell") == ["tell(echo, x, 1)", "tell(x, echo, 2)", "tell(echo, y, 3)"]
    assert told.dropped == [
        ("tell(x, echo, 2)", "echo no longer waits for it"),
        ("ask(x, nobody, 4)", "its receiver is not in the society"),
    ]


def test_an_input_is_masked_also_where_its_receiver_repeats_it(call):
    write(echo=ECHO, a="input pin: int.\n" + asker("$pin"), b="input pin: int.\n" + asker("f($pin + 1)"))
    status, out, err = call("society", ".", "--input", "a.pin=4711", "--input", "b.pin=815", "--journal", "j.db")
    assert (status, "tell(echo, a, $pin)" in out, "tell(echo, b, f(<from $pin>))" in out) == (0, True, True)
    shown = call("history", call("history", "--journal", "j.db").out.split()[0], "--journal", "j.db").out
    assert [line.split("  ")[-1] for line in shown.splitlines()[1:]] == out.splitlines()
    assert "4711" not in out + err and "816" not in out + err


def test_actions_are_bound_to_functions(call):
    write(a=TALK + "look(X) senses seen(X: int). query q: do look(X); tell(self, user, X).")
    Path("world.py").write_text("def look(): return 42\n")
    assert story(call, options=["--actions", "world.py"]).trace == ["look(42) -> seen(42)", "tell(a, user, 42)"]


def test_a_society_that_is_never_quiet_is_stopped(call):
    write(a=TALK + "beat is tell(self, user, 1); (after(10); beat | ask(user, self, _)). query q: do beat.")
    stopped = story(call, options=["--until", "25"])
    assert (stopped.status, len(stopped.of("tell")), stopped.record["seconds"]) == (3, 3, 20)
    endless = story(call, options=["--max-steps", "50"])
    assert (endless.status, "not quiet after 50 steps" in endless.err) == (3, True)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["empty"], 2, "has no .dylog file"),
        (["echo.dylog", "copy/echo.dylog"], 2, "are both echo"),
        (["echo.dylog", "--send", "hello"], 2, "its sender and its receiver"),
        (["echo.dylog", "--send", "ask(a, echo, X)"], 2, "only values"),
        (["echo.dylog", "--query", "other"], 2, "no agent has a query called other"),
        (["echo.dylog", "--input", "pin=1"], 2, "no agent has an input called pin"),
        (["echo.dylog", "--peer", "echo=http://127.0.0.1:1"], 2, "both a spec and an address"),
        ([CINEMA[0]], 2, "has several queries"),
        ([CINEMA[0], "--query", "all_cinema"], 1, "the query all_cinema of pa has no plan"),
    ],
)
def test_bad_use_is_refused(call, arguments, status, words):
    write(echo=ECHO)
    Path("empty").mkdir()
    Path("copy").mkdir()
    shutil.copy("echo.dylog", "copy")
    outcome = call("society", *arguments)
    assert (outcome.status, outcome.out) == (status, "")
    assert words in outcome.err


def test_a_short_input_is_masked_in_remarks_reasons_and_questions(call):
    write(
        me="""use alpha. use questions. input pin: 0..9999. message tip(From, To, X).
            when true once do request(self, shop, pay($pin)); notice(self, user, paid($pin)); tip(self, bar, $pin).""",
        shop="use alpha. abducible take(_). comply(_, pay(P)) <- take(P).",
        bar="message tip(From, To, X). query q: do tip(me, self, X: int); tip(me, self, again(X)).",
    )
    _, out, err = call("society", ".", "--input", "pin=4711")
    assert "% shop decides take($pin)" in out
    assert "again($pin)" in err
    assert "me: paid($pin)" in err
    assert "4711" not in out + err


@pytest.mark.parametrize("quoted", ["M", "two(M, M)"])
def test_members_that_quote_each_other_stop_at_the_limits_of_a_message(call, quoted):
    rule = f"message huh(From, To, X). on unclear(From, M) do huh(self, From, {quoted})."
    write(p=rule, q=rule)
    [(_, reason)] = story(call, "eh(p, q)").dropped
    assert "at most" in reason
