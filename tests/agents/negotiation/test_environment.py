import io
from pathlib import Path

import pytest

from tests.agents.societies import desk, sold, story, write
from tests.runtime.stubs import says


def quoting(name, price, more=""):
    desk(name, more=f'method(price(name), int, "SELECT {price}"). bid(book(_), {price}). {more}')


def ask(call, request, env="env", more=()):
    told = story(call, f"query(u, {env}, [], {request})", *more)
    assert told.status == 0, told.err
    return told, told.to("u")[-1].replace(f"({env}, u, [], ", "(", 1)


@pytest.fixture
def market(call):
    quoting("a", 30, "capability(cheap).")
    quoting("b", 10)
    quoting("c", 20, "capability(cheap).")
    return lambda more="", inside="a, b, c": write(env=f"environment([{inside}]).\n{more}")


@pytest.mark.parametrize(
    ("request_", "reply", "asked"),
    [
        ("price(x)", "answer(30)", "a"),
        ("to(c, price(x))", "answer(20)", "c"),
        ("all(able(cheap, price(x)))", "answer([30, 20])", "ac"),
        ("any(price(x))", "answer(30)", "abc"),
        ("min(price(x))", "answer(10)", "abc"),
        ("max(price(x))", "answer(30)", "abc"),
        ("sum(price(x))", "answer(60)", "abc"),
        ("count(price(x))", "answer(3)", "abc"),
        ("aggregate(spread, price(x))", "answer(10)", "abc"),
        ("to(nobody, price(x))", "reject(no_such_method)", ""),
        ("price(1)", "reject(no_such_method)", ""),
    ],
)
def test_dispatch_and_aggregation(call, market, request_, reply, asked):
    market("aggregates(spread, [X, _, Z], D) :- D = X - Z.")
    told, got = ask(call, request_)
    assert (got, "".join(name for name in "abc" if told.to(name))) == (reply, asked)


def test_only_the_updates_whose_answers_are_used_last(call, market):
    market()
    assert ask(call, "any(book(u))")[1] == "answer(1)"
    assert [sold(name) for name in "abc"] == [{1: "u"}, {}, {}]
    assert ask(call, "all(book(v))")[1] == "answer([2, 1, 1])"
    assert ask(call, "book(w)")[1] == "answer(2)"
    assert [sold(name) for name in "abc"] == [{1: "u", 2: "v"}, {1: "v", 2: "w"}, {1: "v"}]


def test_a_forbidden_answer_is_rolled_back_in_whatever_words_it_was_asked(call, market):
    market("means(reserve(X), book(X)). forbids(book(_), 1). forbids(price(_), P) :- P > 25.")
    story(call, "begin(x, b, [t])", "query(x, b, [t], book(x))", "commit(x, b, [t])")
    assert ask(call, "reserve(u)")[1] == "answer(2)"
    assert [sold(name) for name in "abc"] == [{}, {1: "x", 2: "u"}, {}]
    assert ask(call, "max(price(x))")[1] == "answer(20)"


def test_the_ontology_and_shared_types(call):
    desk("us", more='method(cost(vehicle), int, "SELECT 2").')
    desk("eu", more='method(price([auto]), int, "SELECT 150").')
    ontology = "means(price(X), cost(X)). means(auto, car). converts(us, _, Dollars, C) :- C = Dollars * 100."
    write(env="environment([us, eu]). type(vehicle, [car, bus]).\n" + ontology)
    told, got = ask(call, "all(price(auto))")
    assert (got, told.to("us")) == ("answer([200, 150])", ["query(env, us, [], cost(car))"])


def test_silence_times_out_and_a_wrong_type_is_no_answer(call, market):
    offer = "use negotiation. method(price(name), int).\n"
    write(
        slow=offer + "query q: do query(E, self, T, _); after(9); answer(self, E, T, 1).",
        odd=offer + "query q: do query(E, self, T, _); answer(self, E, T, free).",
    )
    market("timeout(5).", "slow, odd, c")
    told, got = ask(call, "price(x)")
    assert (got, told.dropped) == ("answer(20)", [("answer(slow, env, [], 1)", "env does not wait for it")])
    market("timeout(10).", "slow, odd, c")
    assert ask(call, "min(price(x))")[1] == "answer(1)"


def test_a_late_answer_is_not_taken_for_that_to_a_newer_query(call, market):
    slow = """use negotiation. method(price(name), int). query q: do
        query(env, self, [], _); query(self, env, [], describe); answer(env, self, _, _);
        after(7); answer(self, env, [], 1)."""
    client = """use negotiation. query q: do
        query(self, env, [], price(x)); reject(env, self, _, _);
        query(self, env, [], price(y)); reject(env, self, _, _)."""
    write(slow=slow, u=client)
    market("timeout(5).", "slow")
    assert ("answer(slow, env, [], 1)", "env does not wait for it") in story(call).dropped


def test_capsules_that_are_asked_in_parallel_run_at_the_same_time(call):
    Path("meet.py").write_text(
        "import sys, threading\n"
        "barrier = sys.modules['tests.agents.societies'].__dict__.setdefault('barrier', threading.Barrier(2))\n"
        "def meet(): return barrier.wait(20) + 1\n"
    )
    capsule = 'capsule(python("meet.py")). method(meet, int, "meet").'
    write(a=capsule, b=capsule, env="environment([a, b]). timeout(60).")
    assert ask(call, "sum(meet)")[1] == "answer(3)"


def test_a_slow_capsule_is_timed_out_and_its_late_effect_undone(call, market):
    Path("slow.py").write_text(
        "import pathlib, time\n"
        "def book(who):\n"
        "    while not pathlib.Path('go').exists(): time.sleep(0.02)\n"
        "    return 9\n"
        "def cancel(who, seat): pathlib.Path('cancelled').touch()\n"
        "def release(who): pathlib.Path('go').touch(); return 1\n"
        "def keep(who, seat): pass\n"
    )
    booking = 'capsule(python("slow.py")). update(book(name), int, "{}"). undo(book, "{}").'
    write(slow=booking.format("book", "cancel"), quick=booking.format("release", "keep"))
    market("timeout(1).", "slow, quick")
    told = story(call, "query(u, env, [], book(u))")
    assert (told.status, "answer(env, u, [], 9)" in told.trace, Path("cancelled").exists()) == (0, False, True)


def test_the_environment_runs_a_contract_net_for_its_client(call, market):
    market()
    told, got = ask(call, "award(book(u))")
    assert (got, [event.split(", ")[1] for event in told.of("rollback")]) == ("answer(awarded(b, 10, 1))", ["a", "c"])
    assert ask(call, "award(book(u), 5)")[1] == "reject(no_bid)"
    assert ask(call, "award(book(v))")[1] == "answer(awarded(b, 10, 2))"
    assert ask(call, "award(book(w))")[1] == "answer(awarded(c, 20, 1))"
    assert [sold(name) for name in "abc"] == [{}, {1: "u", 2: "v"}, {1: "w"}]
    assert story(call, "plan(u, env, [], book(u))").to("u") == ["evaluate(env, u, [], 10)"]


def test_a_proxy_serves_its_principal_alone(call, market):
    proxy = """use negotiation. method(price(name), int).
        query q: do query(env, self, [], price(X)); query(self, env, [], min(price(X)));
            (answer(env, self, [], P: int); answer(self, env, [], P) | after(5); reject(self, env, [], none))."""
    write(scout=proxy)
    market("proxy(u, scout).", "a, b, c, scout")
    told = story(call, "query(u, env, [], price(x))", "query(v, env, [], all(price(x)))")
    assert (told.to("u"), told.to("v")) == (["answer(env, u, [], 10)"], ["answer(env, v, [], [30, 10, 20])"])


def test_a_proxy_bargains_for_its_principal(call):
    proxy = """use bargaining. method(haggle, int). query q: do
        query(env, self, [], haggle); bargaining_buyer(seller, rug, 60, 10, 90);
        if deal(rug, P) then answer(self, env, [], P) else reject(self, env, [], too_dear) end
        never deal(_, P), P > 90."""
    seller = "use bargaining. query q: do bargaining_seller(Buyer, rug, 120, 10, 80)."
    write(scout=proxy, seller=seller, env="environment([scout]). proxy(u, scout).")
    told, got = ask(call, "haggle")
    assert (got, told.of("commit"), len(told.to("u"))) == ("answer(90)", ["commit(scout, seller, [bargain])"], 1)


def test_what_nobody_inside_can_answer_goes_outward_and_at_last_to_the_user(call, market):
    desk("full", 0)
    write(inner="environment([full]).")
    market("forbids(weather, hail).", "inner, b")
    told, got = ask(call, "book(u)", env="inner")
    assert (got, sold("b"), len(told.to("full")) > 0) == ("answer(1)", {1: "u"}, True)
    assert told.of("prepare") == [
        "prepare(inner, env, [request(1)])",
        "prepare(env, b, [of(inner, request(1))])",
    ]
    told, got = ask(call, "weather", "inner", ["answer(user, env, [], sunny)"])
    assert (got, told.to("user")) == ("answer(sunny)", ["query(env, user, [], weather)"])
    assert ask(call, "weather", "inner", ["answer(user, env, [], hail)"])[1] == "reject(no_such_method)"
    for job, answer in (("all(weather)", "[sunny, {}]"), ("award(weather)", "awarded(sky, 1, {})")):
        for sky, act in (("hail", "reject"), ("rain", "answer")):
            assert ask(call, job, "inner", [f"answer(user, env, [], {answer.format(sky)})"])[1].startswith(act)
    assert ask(call, "weather", "inner")[1] == "reject(no_such_method)"
    assert ask(call, "all(free)")[1] == "answer([0, 1])"


TRIP = """
method(trip(name), any).
means(journey(Who), trip(Who)).
splits(trip(Who),
    [part(tag, to(c, give(result(out), Who))), part(out, to(a, book(Who))), part(back, to(b, book(Who)))],
    trip(result(out), result(back))).
splits(circle, [part(x, f(result(x)))], 1).
splits(endless, [part(x, endless)], 1).
"""


def test_parts_run_as_a_dependency_graph_and_commit_together(call, market):
    market(TRIP)
    told, got = ask(call, "trip(u)")
    assert (got, [sold(name) for name in "abc"]) == ("answer(trip(1, 1))", [{1: "u"}] * 3)
    order = [
        (event.partition("(")[0], "".join(set(event.replace("(", ", ").split(", ")) & set("abc")))
        for event in told.trace
    ]
    steps = [step for step in order if step[0] in ("query", "answer") and step[1]]
    assert steps[:2] == [("query", "a"), ("query", "b")]
    assert steps.index(("answer", "a")) < steps.index(("query", "c"))
    assert [act for act, _ in order[-7:-1]].count("commit") == 3


def test_when_a_part_fails_the_others_are_rolled_back(call, market):
    desk("b", 0)
    market(TRIP)
    assert ask(call, "journey(u)")[1] == "reject(part(back, no_answer))"
    assert [sold(name) for name in "abc"] == [{}] * 3
    assert ask(call, "circle")[1] == "reject(bad_parts)"
    assert "too_deep" in ask(call, "endless")[1]


def test_a_job_that_splits_into_two_of_itself_is_rejected(call, market):
    market("splits(twice, [part(one, twice), part(other, twice)], done).")
    assert "too_deep" in ask(call, "twice")[1]


@pytest.mark.parametrize(("ending", "seats"), [(["prepare", "commit"], {1: "u"}), (["rollback"], {}), ([], {})])
def test_a_clients_transaction_reaches_the_agents_inside(call, market, ending, seats):
    market()
    work = ["begin(u, env, [t])", "query(u, env, [t], all(book(u)))"]
    told = story(call, *work, *[f"{act}(u, env, [t])" for act in ending])
    assert (told.status, told.dropped, [sold(name) for name in "abc"]) == (0, [], [seats] * 3)


def test_one_no_in_the_first_phase_rolls_everyone_back(call, market):
    quoting("b", 10, "lease(5).")
    market()
    client = """use negotiation. query q: do begin(self, env, [t]); query(self, env, [t], all(book(u)));
        answer(env, self, _, _); after(20); commit(self, env, [t]); rollback(env, self, [t])."""
    write(u=client)
    told = story(call)
    assert (told.status, [sold(name) for name in "abc"]) == (0, [{}] * 3)
    assert told.dropped[-1] == ("commit(u, env, [t])", "env cannot commit it: not_prepared(b)")


def test_a_served_agent_can_be_inside(call, stub):
    far = stub(lambda envelope: says("answer", envelope["content"][0], 7))
    write(env="environment([far]). offers(far, method(price(name), int)). offers(far, capability(near)).")
    told = story(call, "query(u, env, [], able(near, price(x)))", options=["--peer", f"far={far.url}"])
    assert told.to("u") == ["answer(env, u, [], 7)"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("environment([aa]).", "`aa` is not in the society"),
        ("environment(a).", "takes the list"),
        ("environment([env]).", "inside itself"),
        ("environment([a]). forbid(_, _).", "did you mean `forbids`?"),
        ("environment([a]). proxy(u, b).", "is not inside this environment"),
        ("environment([a]). type(int, text).", "cannot be the name of a type"),
    ],
)
def test_a_slip_in_an_environment_is_refused(call, market, text, words):
    write(env=text)
    status, _, err = call("society", ".")
    assert (status, words in err) == (2, True), err


def test_capsules_take_part_in_the_protocols_of_the_library(call, market):
    write(
        awarding="use direct_award. query q: do direct_award_manager(Client, b, book(Who), 30).",
        selecting="use answer_selection. query q: do selection_manager(Client, [a, b, c], price(X), greatest, 30).",
    )
    told = story(call, "query(u, awarding, [], book(u))", "query(u, selecting, [], price(x))")
    assert (told.to("u"), sold("b")) == (["answer(awarding, u, [], 1)", "answer(selecting, u, [], 30)"], {1: "u"})


@pytest.mark.parametrize("seed", "0123")
def test_rivals_for_too_few_seats_get_all_their_parts_or_none(call, market, seed):
    desk("b", 3)
    market(TRIP)
    client = "use negotiation. query q: do query(self, env, [], trip(self)); (answer(env, self, _, _) | no)."
    rivals = ("u", "v", "w", "x")
    write(**dict.fromkeys(rivals, client + " no is reject(env, self, _, _) | conflict(env, self, _, _)."))
    told = story(call, options=["--seed", seed])
    winners = sorted(name for name in rivals if told.to(name)[0].startswith("answer"))
    assert (told.status, told.dropped, len(winners) > 0) == (0, [], True)
    assert [sorted(sold(name).values()) for name in "abc"] == [winners] * 3


def test_a_user_at_a_terminal_is_asked_once_even_if_the_society_is_resumed_elsewhere(call, market, monkeypatch):
    market()
    sends = ["query(u, env, [], weather)", "begin(u, a, [t])", "prepare(u, a, [t])"]
    monkeypatch.setattr("sys.stdin", terminal := io.StringIO("sunny\n"))
    terminal.isatty = lambda: True
    told = story(call, *sends)
    assert "answer(env, u, [], sunny)" in told.trace
    monkeypatch.setattr("sys.stdin", io.StringIO())
    status, out, _ = call("resume", told.record["conversation"], "--reply", "rollback(u, a, [t])")
    assert (status, "answer(env, u, [], sunny)" in out) == (0, True)
