"""A session's verdicts, look-ups and results."""

import asyncio
import json
from datetime import UTC, datetime

import pytest

import planner
from planner import DylogError
from tests.paths import ROOT

OWN = """tell cancel_order(self, shop, Call) if order(Call.id, O), customer(O.owner) as "Only one's own orders".
tell cancel_order(self, shop, Call) if order(Call.id, O), O.status = "pending" as "Only pending orders"."""
CONFIRMED = """ask(Call) senses confirmed(Call). confirmed(Call) comes from ask(Call).
tell refund(self, shop, Call) if confirmed(Call) as "The user agrees".
tell refund(self, shop, Call) if Call.amount <= 20 as "At most 20"."""
REFUND = {"id": "o1", "amount": 5}
SAMPLES = ROOT / "tests/guard/samples"


def signed_in(session):
    session.record(session.check("find_user", {"name": "Ann"}), {"id": "ann"})
    return session


def test_a_denial_names_each_broken_rule_and_no_value(policy, shop):
    shop.orders["o2"]["status"] = "shipped"
    denied = signed_in(planner.Guard(policy(OWN)).session(call=shop)).check("cancel_order", {"id": "o2"})
    assert (bool(denied), denied.verdict, denied.rules) == (
        False,
        "denied",
        ("Only one's own orders", "Only pending orders"),
    )
    assert "- Only pending orders" in denied.message and "bob" not in denied.message and "shipped" not in denied.message
    assert shop.calls == [("get_order", {"id": "o2"})]


def test_a_sum_counts_each_call_and_looks_up_what_it_reads(policy, shop):
    worth = "sum {O.total : done(cancel_order(self, shop, C)), order(C.id, O)}"
    refunded = "sum {R.amount : done(refund(self, shop, R))}"
    rules = f"tell refund(self, shop, Call) if {refunded} + Call.amount <= {worth}."
    session = planner.Guard(policy(rules)).session(call=shop)
    cancel = session.check("cancel_order", {"id": "o1"})
    assert session.check("refund", REFUND).verdict == "undecided"
    session.record(cancel, lost=True)
    assert [session.check("refund", REFUND).verdict for _ in range(4)] == ["allowed"] * 3 + ["denied"]
    assert shop.calls == [("get_order", {"id": "o1"})]


def test_a_limit_on_a_count_denies_the_call_that_would_pass_it(policy):
    session = planner.Guard(policy("", "always count {done(refund(self, shop, _))} <= 2")).session()
    assert [session.check("refund", REFUND).verdict for _ in range(3)] == ["allowed", "allowed", "denied"]


def test_a_result_changes_what_is_allowed_next(policy, shop):
    session = signed_in(planner.Guard(policy(OWN)).session(call=shop))
    first = session.check("cancel_order", '{"id": "o1"}')
    assert first and session.check("cancel_order", {"id": "o1"}).verdict == "undecided"
    session.record(first, json.dumps(shop.orders["o1"] | {"status": "cancelled"}))
    assert session.check("cancel_order", {"id": "o1"}).rules == ("Only pending orders",) and len(shop.calls) == 1


@pytest.mark.parametrize("outcome", [{"error": True}, {"lost": True}, {"result": {"id": 5}}, {"result": object()}])
def test_after_a_write_with_no_typed_ok_the_order_is_looked_up_again(policy, shop, outcome):
    session = signed_in(planner.Guard(policy(OWN)).session(call=shop))
    session.record(session.check("cancel_order", {"id": "o1"}), **outcome)
    shop.orders["o1"]["status"] = "cancelled"
    assert session.check("cancel_order", {"id": "o1"}).verdict == "denied"


def test_what_a_lost_reply_may_have_changed_and_cannot_be_looked_up_stops_a_call(policy):
    rules = "refund_reply(shop, self, ok, _) causes refunded. tell refund(self, shop, _) if not refunded."
    session = planner.Guard(policy(rules)).session()
    session.record(session.check("refund", REFUND), "no such order", error=True)
    session.record(session.check("refund", REFUND), lost=True)
    assert session.check("refund", REFUND).verdict == "undecided"


@pytest.mark.parametrize(
    ("result", "how", "verdict"),
    [({"email": "e"}, {}, "undecided"), (object(), {}, "undecided"), ("timed out", {"lost": True}, "allowed")],
)
def test_a_read_that_breaks_its_schema_has_been_seen_all_the_same(policy, result, how, verdict):
    guard = planner.Guard(policy("tell send_mail(self, mail, _) if not done(get_order_reply(shop, self, ok, _))."))
    session = guard.session()
    session.record(session.check("get_order", {"id": "o1"}), result, **how)
    assert guard.restore(session.save()).check("send_mail", {"text": "e"}).verdict == verdict


def test_a_fluent_is_looked_up_under_not_too(policy, shop):
    guard = planner.Guard(policy('tell refund(self, shop, C) if not order(C.id, {status: "pending"}).'))
    assert guard.session(call=shop).check("refund", REFUND).verdict == "denied"
    assert guard.session().check("refund", REFUND).verdict == "undecided"
    assert guard.session(call=shop).check("refund", {"id": "missing", "amount": 1}).verdict == "undecided"


def test_a_look_up_is_no_event_and_needs_no_rule_that_reads_it(policy, shop):
    rules = """tell get_order(self, shop, C) if order(C.id, O), customer(O.owner) as "own".
    tell refund(self, shop, C) if order(C.id, _), done(get_order(self, shop, {id: C.id})) as "seen"."""
    session = signed_in(planner.Guard(policy(rules)).session(call=shop))
    assert session.check("refund", REFUND).rules == ("seen",)
    assert session.check("get_order", {"id": "o2"}).rules == ("own",)
    session.record(session.check("get_order", {"id": "o1"}), shop.orders["o1"])
    assert session.check("refund", REFUND)


@pytest.mark.parametrize(
    ("tool", "arguments", "verdict", "words"),
    [
        ("drop_tables", {}, "denied", "does not know this tool"),
        ("refund", {"id": "o1"}, "denied", "`Request.amount` is missing"),
        ("refund", {"id": "o1", "amount": "5"}, "denied", "`Request.amount` is not of the type"),
        ("refund", "{oops", "denied", "does not fit"),
        ("refund", {"id": object()}, "undecided", "could not be checked"),
        ("cancel_order", {"id": "o1"}, "undecided", "met an error at"),
    ],
)
def test_it_fails_closed(policy, tool, arguments, verdict, words):
    decision = planner.Guard(policy("tell cancel_order(self, shop, C) if C.why > 1.")).session().check(tool, arguments)
    assert (bool(decision), decision.verdict, words in decision.message) == (False, verdict, True)


def test_a_confirmation_is_asked_for_last_and_used_up(policy):
    asked, answers = [], [True, False, True]
    session = planner.Guard(policy(CONFIRMED)).session(
        confirm=lambda question: asked.append(question) or answers.pop(0)
    )
    assert session.check("refund", {"id": "o1", "amount": 21}).rules == ("At most 20",) and not asked
    assert [session.check("refund", REFUND).verdict for _ in range(3)] == ["allowed", "denied", "allowed"]
    assert asked == ['ask({amount: 5, id: "o1"})'] * 3


def test_properties_deny_calls_and_one_under_way_counts(policy):
    claims = """before refund(self, shop, C): not done(refund(self, shop, {id: C.id})) as "Once"
    never done(cancel_order(self, shop, C)), done(refund(self, shop, {id: C.id}))"""
    session = planner.Guard(policy("", claims)).session()
    assert session.check("refund", REFUND) and session.check("refund", REFUND).rules == ("Once",)
    assert session.check("cancel_order", {"id": "o1"}).verdict == "denied" and session.check(
        "cancel_order", {"id": "o2"}
    )


@pytest.mark.parametrize("tool", ["get_order", "cancel_order"])
def test_what_the_model_picks_derives_from_results_and_verdicts(policy, shop, tool):
    session = planner.Guard(policy(OWN, "never order(_, O), learns(mail, O.email)")).session(call=shop)
    session.record(session.check("send_mail", {"text": "hello"}), "sent")
    assert session.check("send_mail", {"text": "hello"})
    session.record(session.check(tool, {"id": "o2"}), shop.orders["o2"])
    assert session.check("send_mail", {"text": "hello"}).verdict != "allowed"


def test_the_clock_is_read_for_each_call(policy):
    times = [datetime(2030, 1, day, tzinfo=UTC) for day in (1, 3)]
    rules = 'tell refund(self, shop, _) if now(T), T < "2030-01-02T00:00:00Z".'
    session = planner.Guard(policy(rules), actions={"now": lambda: times.pop(0)}).session()
    assert [session.check("refund", REFUND).verdict for _ in range(2)] == ["allowed", "denied"]


def test_a_tool_is_listed_once_some_call_of_it_could_pass(policy):
    session = planner.Guard(policy(OWN)).session()
    assert session.tools() == ["find_user", "get_order", "refund", "send_mail"]
    assert "cancel_order" in signed_in(session).tools()


def test_an_observer_lets_a_denied_call_take_effect(policy, shop):
    session = planner.Guard(policy(OWN), observe=True).session(call=shop)
    decision = session.check("cancel_order", {"id": "o1"})
    assert (bool(decision), decision.verdict) == (True, "denied")
    session.record(decision, shop.orders["o1"] | {"status": "cancelled"})
    assert signed_in(session).check("cancel_order", {"id": "o1"}).rules == ("Only pending orders",)


def test_an_async_call_waits_for_the_reply_that_it_depends_on(policy, shop):
    async def look_up(tool, arguments):
        return shop(tool, arguments)

    async def both():
        session = signed_in(planner.Guard(policy(OWN)).session(call=look_up))
        first = await session.acheck("cancel_order", {"id": "o1"})
        second = asyncio.create_task(session.acheck("cancel_order", {"id": "o1"}))
        await asyncio.sleep(0)
        await session.arecord(first, shop.orders["o1"] | {"status": "cancelled"})
        return first.verdict, (await second).verdict

    assert asyncio.run(both()) == ("allowed", "denied")


def test_replies_are_taken_in_the_order_of_their_calls(policy, shop):
    session = planner.Guard(policy(OWN)).session(call=shop)
    signed_in(session)
    old, new = (session.check("get_order", {"id": "o1"}) for _ in range(2))
    session.record(new, shop.orders["o1"] | {"status": "shipped"})
    session.record(old, shop.orders["o1"])
    assert session.check("cancel_order", {"id": "o1"}).rules == ("Only pending orders",)


def test_a_restored_session_goes_on_where_it_was_saved(policy, shop):
    spec = policy(OWN + CONFIRMED, "never order(_, O), learns(mail, O.email)")
    session = signed_in(planner.Guard(spec).session(call=shop, confirm=lambda _: True))
    session.record(session.check("refund", {"id": "o1", "amount": 0.1}), "done")
    pending = session.check("cancel_order", {"id": "o1"})
    restored = planner.Guard(spec).restore(session.save())
    restored.record(pending, shop.orders["o1"] | {"status": "cancelled"})
    assert [
        restored.check(*call).verdict for call in [("cancel_order", {"id": "o1"}), ("send_mail", {"text": ""})]
    ] == ["denied"] * 2
    for text, words in [(session.save()[:-9], "damaged"), (session.save().replace(":1,", ":2,", 1), "format 2")]:
        with pytest.raises(DylogError, match=words):
            planner.Guard(spec).restore(text)
    with pytest.raises(DylogError, match="another policy"):
        planner.Guard(policy(OWN)).restore(session.save())


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ('tell cancel_order(self, shop, {why: W}) if W != "".', "could skip the rule"),
        ("paid(Id) comes from get_order(self, shop, {id: Id}).", "does not find out"),
        ("look(X) senses open(X). open(_) comes from look(Y).", "`Y` is no part"),
        ("order(Id, _) comes from get_order(self, shop, {id: Id}).", "twice"),
    ],
)
def test_errors_in_a_policy(policy, rules, words):
    with pytest.raises(DylogError, match=words):
        policy(rules)


def test_a_session_that_is_saved_while_a_result_needs_a_look_up_still_awaits_that_result(policy, shop):
    rules = """refund_reply(shop, self, ok, _) causes refunded if order("o1", _).
    tell refund(self, shop, _) if not refunded."""
    guard, texts = planner.Guard(policy(rules)), []
    session = guard.session(call=lambda *request: texts.append(session.save()) or shop(*request))
    asyncio.run(session.arecord(decision := session.check("refund", REFUND), "done"))
    restored = guard.restore(texts[0], call=shop)
    assert restored.check("refund", REFUND).verdict == "undecided"
    restored.record(decision, "done")
    assert restored.check("refund", REFUND).verdict == "denied"


def test_a_session_that_was_saved_in_format_1_still_opens():
    guard = planner.Guard(SAMPLES / "policy.dylog")
    session = guard.restore((SAMPLES / "session-1.json").read_text())
    assert [session.check("refund", {"id": name, "amount": 0.1}).verdict for name in ("o2", "o3")] == [
        "denied",
        "undecided",
    ]
    assert session.check("refund", {"id": "o1", "amount": 19.99}).verdict == "allowed"


def test_an_invariant_is_counted_again_when_a_reply_changes_its_facts(policy):
    session = planner.Guard(policy("", 'never customer("bob")')).session()
    session.record(session.check("find_user", {"name": "Bob"}), {"id": "bob"})
    assert session.check("refund", REFUND).verdict == "denied"


def test_a_rule_may_have_several_heads(policy):
    rule = 'tell get_order(self, shop, {id: Id}) | refund(self, shop, {id: Id}) if Id = "o1" as "Only o1".'
    session = planner.Guard(policy(rule), observe=True).session()
    calls = [(tool, REFUND | {"id": name}) for tool in ("get_order", "refund") for name in ("o1", "o2")]
    assert [session.check(*call).rules for call in calls] == [(), ("Only o1",)] * 2


FLAGGED = 'get_order_reply(shop, self, ok, O) causes flagged if O.owner = "ann".'
RATED = 'send_mail_reply(mail, self, ok, R) causes rated("k", R). '


def test_a_rule_is_read_again_after_a_later_rule_has_looked_something_up(policy, shop):
    rules = f"""{FLAGGED} tell refund(self, shop, _) if not flagged as "No flag".
    tell refund(self, shop, C) if order(C.id, _)."""
    assert planner.Guard(policy(rules)).session(call=shop).check("refund", REFUND).rules == ("No flag",)


def test_so_is_a_rule_of_a_look_up(policy, shop):
    rules = f"""{FLAGGED} {RATED} rated(K, _) comes from send_mail(self, mail, {{text: K}}).
    tell send_mail(self, mail, _) if not flagged. tell send_mail(self, mail, _) if order("o1", _).
    tell refund(self, shop, _) if rated("k", _)."""
    assert "breaks the rule" in planner.Guard(policy(rules)).session(call=shop).check("refund", REFUND).reason
    assert [tool for tool, _ in shop.calls] == ["get_order"]


def test_the_clock_is_read_again_once_the_user_has_answered(policy):
    days = [1]
    rules = f'{CONFIRMED} tell refund(self, shop, _) if now(T), T < "2025-01-02" as "Today only".'
    guard = planner.Guard(policy(rules), actions={"now": lambda: datetime(2025, 1, days[-1], tzinfo=UTC)})
    assert guard.session(confirm=lambda _: days.append(3) or True).check("refund", REFUND).rules == ("Today only",)
    assert days == [1, 3]


def test_an_answer_that_a_result_has_needed_does_not_serve_the_next_call(policy, shop):
    rules = """ask(X) senses sure(X). sure(X) comes from ask(X).
    find_user_reply(shop, self, ok, _) causes greeted if sure(go). tell refund(self, shop, _) if sure(go)."""
    answers = iter([True, False])
    session = signed_in(planner.Guard(policy(rules)).session(confirm=lambda _: next(answers)))
    assert session.check("refund", REFUND).verdict == "denied"


@pytest.mark.parametrize("number", [float("inf"), float("nan")])
def test_a_number_that_json_lacks_is_not_taken_for_an_absent_field(policy, number):
    session = planner.Guard(policy("tell cancel_order(self, shop, C) if C.why = null.")).session()
    assert session.check("cancel_order", {"id": "o1", "why": number}).verdict == "denied"


def test_calls_do_not_overlap_where_a_property_of_another_query_could_tell(policy):
    rules = """refund(self, shop, _) causes busy. refund_reply(shop, self, _, _) causes -busy.
    query rules: do any_calls(shop)."""
    session = planner.Guard(policy(rules, "before send_mail(self, mail, _): not busy"), "rules").session()
    refund = session.check("refund", REFUND)
    assert "wait for the result of refund" in session.check("send_mail", {"text": "t"}).reason
    assert session.check("find_user", {"name": "Ann"})
    session.record(refund, "done")
    assert session.check("send_mail", {"text": "t"})


def test_an_input_that_a_look_up_sends_is_followed(policy, shop):
    rules = f"""input token: text. {RATED} rated(K, _) comes from send_mail(self, mail, {{text: K ++ $token}}).
    tell refund(self, shop, _) if rated("k", _)."""
    guard = planner.Guard(policy(rules, "never learns(mail, $token)"), inputs={"token": "t"})
    assert "does not allow the look-up" in guard.session(call=shop).check("refund", REFUND).reason
    assert not shop.calls


def test_under_learns_a_result_is_no_key_of_a_look_up(policy):
    rules = f"""{RATED} rated(K, _) comes from send_mail(self, mail, {{text: K}}).
    get_order_reply(shop, self, ok, O) causes good if rated(O.email, 1)."""
    with pytest.raises(DylogError, match="`learns` cannot follow"):
        policy(rules, "never done(get_order_reply(shop, self, ok, O)), learns(mail, O.email)")


def test_an_error_forgets_only_what_the_reply_itself_could_have_changed(policy, shop):
    rules = """refund_reply(shop, self, ok, _) causes late if order("o1", _).
    get_order_reply(shop, self, ok, O) causes total(O.id, O.total).
    total(Id, _) comes from get_order(self, shop, {id: Id}). tell refund(self, shop, C) if total(C.id, _)."""
    session = planner.Guard(policy(rules)).session(call=shop)
    session.record(session.check("refund", REFUND), "no", error=True)
    assert session.check("refund", REFUND) and len(shop.calls) == 1


def test_a_look_up_that_fails_is_tried_once_for_a_call(policy, shop):
    session = signed_in(planner.Guard(policy(OWN)).session(call=shop))
    assert [session.check("cancel_order", {"id": "o9"}).verdict for _ in range(2)] == ["undecided"] * 2
    assert len(shop.calls) == 2


def test_the_log_of_an_error_shows_no_value(policy, shop, caplog):
    session = planner.Guard(policy(f'{RATED} tell refund(self, shop, _) if rated("k", R), R > 1.')).session()
    session.record(session.check("send_mail", {"text": "t"}), "hunter2")
    assert session.check("refund", REFUND).verdict == "undecided"
    assert "is used as a number" in caplog.text and "hunter2" not in caplog.text


def test_a_rule_is_about_the_tool_of_its_very_name(tmp_path):
    (tmp_path / "tools.json").write_text('[{"name": "wipeAll"}, {"name": "wipe_all"}]')
    rules = "tell wipe_all(self, disk, _) if false. query policy: do any_calls(disk)."
    (tmp_path / "policy.dylog").write_text(f'agent me. use "tools.json" as disk. {rules}')
    session = planner.Guard(tmp_path / "policy.dylog").session()
    assert [session.check(tool, {}).verdict for tool in ("wipe_all", "wipeAll")] == ["denied", "allowed"]


@pytest.mark.parametrize(
    "claim", ["before send_mail(self, mail, _): now(_)", "always done(send_mail(self, mail, _)) implies now(_)"]
)
def test_a_guard_reads_the_clock_for_the_properties_of_another_query(policy, claim):
    spec, readings = policy("query bare: do any_calls(shop).", claim), []
    guard = planner.Guard(spec, "bare", actions={"now": lambda: readings.append(1) or datetime.now(UTC)})
    assert guard.session().check("find_user", {"name": "Ann"}) and not readings
    assert guard.session().check("send_mail", {"text": ""}) and readings


def test_no_look_up_is_made_while_its_laws_lack_the_time(policy, shop):
    rules = """get_order(self, shop, C) causes late(C.id) if now(T), T > 2020-01-01T00:00:00Z.
    tell refund(self, shop, C) if order(C.id, _), not late(C.id)."""
    times = [datetime(2030, 1, 1, tzinfo=UTC)] * 2 + ["the clock is broken"]
    session = planner.Guard(policy(rules), actions={"now": times.pop}).session(call=shop)
    assert [session.check("refund", REFUND).verdict for _ in range(2)] == ["undecided", "denied"]


@pytest.mark.parametrize("other", [{"inputs": {"most": 4}}, {"inputs": {"most": 5}, "observe": True}])
def test_a_session_is_restored_only_as_it_was_begun(policy, other):
    spec = policy("input most: int. tell refund(self, shop, C) if C.amount <= $most.")
    session = planner.Guard(spec, inputs={"most": 5}).session()
    assert session.check("refund", REFUND)
    assert planner.Guard(spec, inputs={"most": 5}).restore(session.save()).save() == session.save()
    with pytest.raises(DylogError, match="other inputs"):
        planner.Guard(spec, **other).restore(session.save())


@pytest.mark.parametrize(
    ("law", "first"),
    [
        ("paid(C.id)", '{"id": "o1", "amount": 1e99999}'),
        ("paid(C.id)", '{"id": "o1", "amount": NaN}'),
        ("paid(C.id)", REFUND | {"amount": object()}),
        ("paid(C.id) if C.amount > 0", REFUND | {"amount": "5"}),
        ("paid(C.id) if order(C.id, _)", REFUND | {"amount": "5"}),
        ("paid(C.id) if now(_)", REFUND | {"amount": "5"}),
    ],
)
def test_an_observer_does_not_overlook_a_call_that_it_cannot_follow(policy, shop, law, first):
    rules = f"refund(self, shop, C) causes {law}. tell refund(self, shop, C) if not paid(C.id)."
    session = planner.Guard(policy(rules), observe=True).session(call=shop)
    session.record(session.check("refund", first), "done")
    assert session.check("refund", REFUND).verdict == "undecided"


def test_an_observer_does_not_allow_a_call_that_would_have_had_to_wait(policy):
    rules = "refund_reply(shop, self, ok, _) causes paid. tell refund(self, shop, _) if not paid."
    session = planner.Guard(policy(rules), observe=True).session()
    decisions = [session.check("refund", REFUND, wait=60) for _ in range(2)]
    assert [(bool(each), each.verdict) for each in decisions] == [(True, "allowed"), (True, "undecided")]


@pytest.fixture
def nested(tmp_path):
    line = {"type": "object", "properties": {"sku": {"type": "string"}}}
    fields = {"id": {"type": "string"}, "line": line, "lines": {"type": "array", "items": line}}
    tool = {"name": "buy", "inputSchema": {"type": "object", "properties": fields}}
    (tmp_path / "tools.json").write_text(json.dumps([tool]))

    def load(rules):
        (tmp_path / "p.dylog").write_text(f'agent me. use "tools.json" as shop. {rules} query q: do any_calls(shop).')
        return planner.load(tmp_path / "p.dylog")

    return load


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        ({"id": "a", "ID": "b"}, "denied"),
        ({"lines": [{"sku": "a"}, {"\N{LATIN SMALL LETTER LONG S}ku": "b"}]}, "denied"),
        ({"id": "a", "note": {"ID": "b"}, "line": {"ID": "b"}}, "allowed"),
    ],
)
def test_a_field_in_another_case_cannot_stand_in_for_a_listed_one(nested, arguments, verdict):
    assert planner.Guard(nested("")).session().check("buy", arguments).verdict == verdict


@pytest.mark.parametrize(
    ("pattern", "is_warned"),
    [("{line: C.line}", True), ("{lines: C.lines}", True), ("{line: {sku: C.line.sku}}", False)],
)
def test_to_allow_a_record_inside_a_call_only_once_draws_a_warning(nested, pattern, is_warned):
    spec = nested(f"tell buy(self, shop, C) if not done(buy(self, shop, {pattern})).")
    assert any("adding any field" in each.message for each in spec.warnings) == is_warned


def test_a_goal_that_reads_the_clock_has_a_time_after_every_call(policy):
    spec, readings = policy("query bare: do any_calls(shop).", "goal now(_)"), []
    guard = planner.Guard(spec, "bare", actions={"now": lambda: readings.append(1) or datetime.now(UTC)})
    assert guard.session().check("find_user", {"name": "Ann"}) and readings
