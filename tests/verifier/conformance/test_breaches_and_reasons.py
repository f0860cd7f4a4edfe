"""What `conforms` says beside whether a log is a run: the properties that it breaks, and why a step is not allowed."""

import json
import random

import pytest

ACTS = "agent bot. message wants(From, To, N). message refund(From, To, N). message deny(From, To)."


@pytest.fixture
def conforms(tmp_path, call):
    def answer(spec, lines, *options):
        (tmp_path / "bot.dylog").write_text(f"{ACTS} {spec}")
        (tmp_path / "log").write_text("\n".join(lines))
        done = call("conforms", str(tmp_path / "bot.dylog"), str(tmp_path / "log"), "--json", *options)
        assert done.out, done.err
        return done.status, json.loads(done.out)

    return answer


def texts(record, key):
    return [item["text"] for item in record.get(key, ())]


@pytest.mark.parametrize("seed", range(12))
def test_the_broken_properties_are_those_that_the_amounts_break(conforms, seed):
    chance = random.Random(seed)
    amounts, (high, low, last) = chance.sample(range(20), 3), chance.sample(range(20), 3)
    claims = {
        f"never done(refund(self, shop, A)), A > {high}": next(
            (2 * n + 2 for n, a in enumerate(amounts) if a > high), 0
        ),
        f"always not (asked(A), A < {low})": next((2 * n + 1 for n, a in enumerate(amounts) if a < low), 0),
        f"goal asked(A), A >= {last}": None if max(amounts) < last else 0,
    }
    spec = f"""wants(_, self, A) causes asked(A). once is wants(user, self, A: int); refund(self, shop, A).
        query q: do once; once; once {" ".join(claims)}."""
    lines = [line for a in amounts for line in (f"wants(user, bot, {a})", f"refund(bot, shop, {a})")]
    status, record = conforms(spec, lines, "--strict")
    expected = {text: at for text, at in claims.items() if at != 0}
    assert {item["text"]: item.get("at") for item in record.get("broken", ())} == expected
    assert (status, record["status"], "may_be_broken" in record) == (int(bool(expected)), "conforms", False)
    assert conforms(spec, lines)[0] == 0


LIMITED = """input limit: 5..20. query q: do wants(user, self, A: int); refund(self, shop, A)
    never done(refund(self, shop, A)), A > $limit."""


@pytest.mark.parametrize(
    ("amount", "status", "key"), [(5, 0, None), (6, 3, "may_be_broken"), ("_", 3, "may_be_broken"), (21, 1, "broken")]
)
def test_a_value_that_the_log_does_not_show_leaves_a_property_open(conforms, amount, status, key):
    found, record = conforms(LIMITED, [f"wants(user, bot, {amount})", f"refund(bot, shop, {amount})"], "--strict")
    assert (found, record.keys() & {"broken", "may_be_broken"}) == (status, {key} - {None})


@pytest.mark.parametrize("order", ["yes | wants(user, self, no)", "no | wants(user, self, yes)"])
def test_a_mask_that_may_stand_for_either_branch_leaves_it_open(conforms, order):
    first, second = order.split(" | ")
    spec = f"query q: do wants(user, self, {first}) | {second} never done(wants(user, self, no))."
    assert conforms(spec, ["wants(user, bot, _)"], "--strict")[0] == 3


def test_what_is_broken_before_a_departure_is_reported_too(conforms):
    _, record = conforms(LIMITED, ["wants(user, bot, 50)", "refund(bot, shop, 50)", "deny(bot, user)"])
    assert (record["status"], record["at"], [item["at"] for item in record["broken"]]) == ("departs", 3, [2])


@pytest.mark.parametrize(
    ("laws", "program", "reasons"),
    [
        ("", "?A > 0, A <= 10; refund(self, shop, A)", ["the test `A <= 10` fails"]),
        ("", "if A <= 10 then refund(self, shop, A) else deny(self, user) end", ["the test `A <= 10` fails"]),
        ("", "if A > 10 then deny(self, user) else refund(self, shop, A) end", ["the test `A > 10` holds"]),
        ("", "?A < 5; ?A > 0; ?A < 9; refund(self, shop, A)", ["`A < 5` fails", "`A < 9` fails"]),
        ("input most: 1..9.", "?A <= $most; refund(self, shop, A)", ["the test `A <= $most` fails"]),
        ("initially owed(3).", "?owed(N); refund(self, shop, N)", ["`owed(N)` does not hold of these values"]),
        ("refund(self, _, N) possible if N > 0, N < 9.", "refund(self, shop, A)", ["the precondition `N < 9` fails"]),
        ("tell refund(self, _, N) if N < 9.", "refund(self, shop, A)", ["a `tell` rule requires `N < 9`"]),
        ("", "?A > 0; deny(self, user)", []),
        ("", "?A > 0; refund(self, shop, A + 1)", []),
    ],
)
def test_a_departure_names_what_rules_the_step_out(conforms, laws, program, reasons):
    spec = f"{laws} query q: do wants(user, self, A: int); {program}."
    status, record = conforms(spec, ["wants(user, bot, 50)", "refund(bot, shop, 50)"])
    assert (status, record["at"], len(texts(record, "failed"))) == (1, 2, len(reasons))
    assert all(reason in text for reason, text in zip(reasons, texts(record, "failed"), strict=True))


def test_a_dropped_message_names_its_filter(conforms):
    spec = "told wants(_, self, N) if N < 9. query q: do wants(user, self, A: int) | after(5)."
    _, record = conforms(spec, ["wants(user, bot, 50)"], "--strict")
    assert texts(record, "failed") == ["a `told` rule requires `N < 9`, which fails"]


@pytest.mark.parametrize("seed", range(12))
def test_a_logged_input_stands_only_where_the_step_has_it(conforms, seed):
    chance = random.Random(seed)
    sent, logged = ["0", "$pin", "$card", "2 * $card"][seed % 4], chance.choice(["$card", "<from $card>"])
    wrap = chance.choice(["{}", "f({})", "[1, {}]"]).format
    spec = f"input card: int. input pin: int. query q: do refund(self, spy, {wrap(sent)})."
    is_right = sent == "$card" or (sent, logged) == ("2 * $card", "<from $card>")
    assert conforms(spec, [f"refund(bot, spy, {wrap(logged)})"])[0] == int(not is_right)


def test_an_input_may_come_back_but_not_in_place_of_a_constant(conforms):
    spec = "input card: int. query q: do wants(user, self, {}); refund(self, shop, {})."
    lines = ["wants(user, bot, $card)", "refund(bot, shop, $card)"]
    assert conforms(spec.format("A: fresh int", "A"), lines)[0] == 0
    assert conforms(spec.format("0", "$card"), lines)[1]["at"] == 1


@pytest.mark.parametrize(("sender", "status"), [('"bot"', 1), ("bott", 1), ("bot2", 0), ("ann", 0)])
def test_what_is_passed_over_is_listed_and_strictly_a_typo_is_turned_down(conforms, sender, status):
    lines = ["deny(bot, user)", f"refund({sender}, spy, 1)"]
    found, record = conforms("query q: do deny(self, user).", lines, "--strict")
    assert (found, record["passed_over"]) == (status, [2])


def test_strictly_no_step_is_supposed_but_a_society_s_actions_count(conforms):
    spec = "check possible. query q: do check; deny(self, user)."
    assert [conforms(spec, ["deny(bot, user)"], *options)[0] for options in ([], ["--strict"])] == [0, 1]
    for trace, status in [(["check", "deny(bot, user)"], 0), (["deny(bot, user)"], 1)]:
        assert conforms(spec, [json.dumps({"trace": trace, "dropped": []})], "--strict")[0] == status


IN_A_TEST = """input kind: [new, old]. fee(new, unset). query q: do wants(user, self, A: int);
    if fee($kind, Fee), A > 5 then refund(self, shop, A + Fee) else deny(self, user) end."""
IN_AN_EFFECT = """input strict: bool. refund(self, _, _) causes paid. refund(self, _, A) causes -paid if $strict, A > 5.
    query q: do wants(user, self, A: int); if $strict then refund(self, shop, A) else deny(self, user) end."""


@pytest.mark.parametrize(("spec", "error"), [(IN_A_TEST, "used as a number"), (IN_AN_EFFECT, "contradict")])
def test_an_error_in_the_spec_is_not_blamed_on_the_log(conforms, call, tmp_path, spec, error):
    assert conforms(spec, ["wants(user, bot, 9)", "deny(bot, user)"])[1]["status"] == "conforms"
    assert conforms(spec, ["wants(user, bot, 3)", "refund(bot, shop, 4)"])[1]["status"] == "departs"
    (tmp_path / "log").write_text("wants(user, bot, 9)\nrefund(bot, shop, 9)")
    done = call("conforms", str(tmp_path / "bot.dylog"), str(tmp_path / "log"))
    assert done.status == 2
    assert error in done.err
