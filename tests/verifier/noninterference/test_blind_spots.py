"""`hides` must not hold merely because what gives the secret away was never varied."""

import pytest

import planner

SPEC = """
agent me.
message order(From, To).
message result(From, To, What, Level).
input n: 1..5.
secret ill, has(_), found(_, _).
test senses ill.
result(lab, self, What, Level) causes found(What, Level).
{laws}
query q: {given} do {program}; order(self, shop) hides {hidden} from shop.
"""


def report(laws, program, hidden, to="shop", given=""):
    program = program.replace("SHOW", f"order(self, {to})")
    return planner.verify(planner.load(text=SPEC.format(laws=laws, given=given, program=program, hidden=hidden)))


def verdict(*arguments, **options):
    return report(*arguments, **options).properties[1].verdict


@pytest.mark.parametrize(
    ("laws", "given"),
    [
        ("initially ill. initially ill if $n > 2.", ""),
        ("initially ill if $n > 0.", ""),
        ("initially ill if $n > 2. initially ill if $n <= 2.", ""),
        ("initially ill if $n > 2.", "given ill"),
        ("initially ill, M[self] ill.", ""),
        ("initially B[self] ill.", ""),
        ("initially ill. test causes done_it if -ill. test causes -done_it.", ""),
    ],
)
@pytest.mark.parametrize("then", ["", "; test"])
def test_a_first_belief_that_no_world_varies_is_not_proved_hidden(laws, given, then):
    is_error_free = "done_it" in laws and not then
    expected = "fails" if is_error_free else "unknown"
    assert verdict(laws, f"if ill then SHOW end{then}", "ill", given=given) == expected


def test_a_fluent_that_no_first_state_has_is_not_proved_hidden():
    assert verdict("initially ill if $n > 9.", "if ill then SHOW end", "ill") == "unknown"


def test_a_first_belief_that_an_input_varies_is_hidden_from_one_who_is_not_told():
    assert verdict("initially ill if $n > 2.", "if ill then SHOW end", "ill", to="doctor") == "holds"


@pytest.mark.parametrize(
    ("laws", "program", "hidden"),
    [
        ("initially has(cancer($n)).", "if has(cancer(_)) then SHOW end", "has(_)"),
        ("", "result(lab, self, D: [hiv, flu], L: int); if D = hiv then SHOW end", "found(hiv, _)"),
        ("", "result(lab, self, D: [hiv, flu], L: int); if D = hiv then SHOW end", "result(lab, self, hiv, _)"),
        ("", "(result(lab, self, hiv, L: int); SHOW | result(lab, self, flu, L: int))", "found(hiv, _)"),
        ("", "if $n > 3 then SHOW end; result(lab, self, 7, L: $n..$n + 1)", "result(lab, self, _, _)"),
    ],
)
@pytest.mark.parametrize(("to", "expected"), [("shop", "fails"), ("doctor", "holds")])
def test_a_name_or_a_bound_that_the_spec_spells_out_is_part_of_the_secret(laws, program, hidden, to, expected):
    assert verdict(laws, program, hidden, to=to) == expected


@pytest.mark.parametrize(("hidden", "is_listed"), [("has(_)", True), ("has(flu)", False)])
def test_an_open_place_is_said_not_to_hide_that_there_is_a_value(hidden, is_listed):
    assumptions = report("initially has(flu).", "if has(_) then SHOW end", hidden).assumptions
    assert any("whether there are any" in each.message for each in assumptions) == is_listed


@pytest.mark.parametrize(("to", "expected"), [("shop", "fails"), ("doctor", "holds")])
def test_a_name_that_the_program_waits_for_is_not_known_from_the_start(to, expected):
    program = "(result(lab, self, hiv, 1); SHOW | result(lab, self, flu, 1))"
    assert verdict("", program, "result(_, self, _, _)", to=to) == expected


def test_an_input_in_a_hidden_message_may_not_be_echoed():
    echo = "result(bank, self, E, 0); result(self, shop, E, 0)"
    program = f"result(lab, self, $n, L: int); result(self, bank, $n, 0); {echo}"
    assert verdict("", program, "result(lab, self, _, _)") == "fails"


@pytest.mark.parametrize(("shown", "expected"), [("N", "unknown"), ("0", "holds")])
def test_a_secret_first_belief_that_settles_the_fluent_must_be_hidden_too(shown, expected):
    text = f"""
    agent me. secret cash(_), balance(_). initially cash(5).
    message paid(From, To, Sum). message say(From, To, N).
    paid(bank, self, K) causes balance(K + N) if cash(N).
    query q: do paid(bank, self, K: 1..3); ?cash(N); say(self, spy, {shown}) hides balance(_) from spy.
    """
    assert planner.verify(planner.load(text=text)).properties[1].verdict == expected


_ON_A_LEVEL = "result(lab, self, 0, L: 1..9); if L > 5 then SHOW end"
_ON_A_REPLY = "(order(lab, self); SHOW | result(lab, self, 0, 0))"


@pytest.mark.parametrize(
    ("laws", "program", "hidden"),
    [
        ("initially -ill. result(lab, self, _, L) may cause ill if L > 5.", _ON_A_LEVEL, "ill"),
        ("initially -ill. result(lab, self, _, L) causes M[self] ill if L > 5.", _ON_A_LEVEL, "ill"),
        ("initially -ill. result(lab, self, _, L) causes ill if L > 5, has(flu).", _ON_A_LEVEL, "ill"),
        ("initially has(flu). result(lab, self, _, L) may cause has(L).", _ON_A_LEVEL, "has(_)"),
        ("initially -ill. result(lab, self, _, 7) may cause ill.", _ON_A_LEVEL, "ill"),
        ("initially -ill. order(lab, self) may cause ill.", _ON_A_REPLY, "ill"),
        ("one has(_). initially has(flu). order(lab, self) may cause has(cold).", _ON_A_REPLY, "has(flu)"),
        (
            "initially ill. result(lab, self, _, L) may cause ill, -ill if L > 5.",
            "result(lab, self, 0, L: 1..9); if not ill, not -ill then SHOW end",
            "ill",
        ),
    ],
)
@pytest.mark.parametrize(("to", "expected"), [("shop", "fails"), ("doctor", "holds")])
def test_a_doubt_that_tells_something_is_part_of_the_secret(laws, program, hidden, to, expected):
    assert verdict(laws, program, hidden, to=to) == expected


@pytest.mark.parametrize("step", ["order(self, lab)", "order(lab, self)"])
def test_a_doubt_that_a_step_raises_in_any_case_is_no_secret(step):
    assert verdict(f"initially -ill. {step} may cause ill.", f"SHOW; {step}; test", "ill") == "holds"
