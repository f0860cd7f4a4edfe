"""Proofs about lists, maps and texts whose length and content are unknown."""

import pytest

from planner.analysis import planfile
from planner.analysis.plan import find_plan
from planner.language import load_text
from planner.model.logic import records
from planner.model.logic import terms as t
from tests.support import PATIENCE, verdict

SPEC = """agent me.
type line = {sku: text, price: 1..9}.
input allowed: list of text. input prices: map of 1..9. input code: text. input limit: 1..9.
input mine: {x: 0..3, y?: text}.
message got(From, To, What). message out(From, To, What). message heads(From, To, Headers: map of text).
message grant(From, To, Scopes: list of text).
grant(_, self, Ss) causes may(S) if S in Ss.
go([]) is skip.
go([X | Rest]) is if X > 3 then out(self, bob, X) end; go(Rest).
above([]) is out(self, ann, 0).
above([X | Rest]) is if X > $limit then out(self, bob, X); above(Rest) else above(Rest) end.
spend([], _) is skip.
spend([X | Rest], S) is
    if S + X <= $limit then out(self, bob, X); got(bob, self, _); spend(Rest, S + X) else spend(Rest, S) end.
equal([], _) is skip.
equal([X | Rest], Y) is if X = Y then out(self, bob, X); equal(Rest, Y) else equal(Rest, Y) end.
pages is got(ann, self, P: {all: list of int, next?: text});
    if X in P.all, X <= $limit then out(self, bob, X) else if P.next != null then pages end end.
unused is out(self, bob, ["ab", "a-b", "ba"]); got(ann, self, 1).
"""
LINES, TEXTS, NUMBERS = (f"got(ann, self, L: list of {kind}); " for kind in ("line", "text", "int"))
SKUS = LINES + "for X in L do out(self, bob, X.sku) end"
SENT = "before out(self, _, V): "
CASES = [
    (LINES + "for X in L do out(self, bob, X.price) end", SENT + "V <= 9", "holds"),
    (LINES + "for X in L do out(self, bob, X.price) end", SENT + "V <= 8", "fails"),
    (NUMBERS + "out(self, bob, L[2])", "sometimes done(out(_, _, null))", "holds"),
    (NUMBERS + "if L[I] > 5 then out(self, bob, I) end", "sometimes done(out(_, _, 3))", "holds"),
    (NUMBERS + "if not (X in L, X > 5), L != [] then out(self, bob, L[0]) end", SENT + "V <= 5", "holds"),
    (NUMBERS + "for X in L do if X > 0 then out(self, bob, X) end end", "terminates", "holds"),
    (
        TEXTS + "if not (X in L, not X in $allowed) then for Y in L do out(self, bob, Y) end end",
        SENT + "V in $allowed",
        "holds",
    ),
    (
        "got(ann, self, L: list of list of int); "
        "for X in L do for Y in X do if Y > 0 then out(self, bob, Y) end end end",
        SENT + "V > 0",
        "holds",
    ),
    (
        "got(ann, self, L: list of list of int); for X in L do for Y in X do out(self, bob, Y) end end",
        "terminates",
        "holds",
    ),
    # A recursion comes to its end, also where no item at all could pass its test.
    ("got(ann, self, L: list of 1..9); above(L)", "never done(out(self, ann, 0)), $limit = 9", "fails"),
    ("got(ann, self, L: list of 1..9); above(L)", "goal $limit < 9", "fails"),
    (NUMBERS + "above(L)", "terminates", "holds"),
    (NUMBERS + "equal(L, L[0]); out(self, bob, 1)", "goal done(out(self, bob, 1))", "holds"),
    # Maps
    ("got(ann, self, S: text); out(self, bob, $prices[S])", SENT + "V != null", "fails"),
    ("heads(ann, self, {host: H}); out(self, bob, H)", 'sometimes done(out(_, _, "ab"))', "holds"),
    ('heads(ann, self, H); if H = {host: "ab"} then out(self, bob, H.host) end', SENT + 'V = "ab"', "holds"),
    (
        "grant(ann, self, _); if may($code) then out(self, bob, 1) end",
        SENT + "done(grant(_, _, L)), $code in L",
        "holds",
    ),
    # Origins
    (SKUS, "never done(got(_, _, L)), X in L, learns(bob, X.price)", "holds"),
    (SKUS, "never done(got(_, _, L)), X in L, learns(bob, X.sku)", "fails"),
    (SKUS, "never done(got(_, _, L)), learns(bob, L)", "fails"),
    ("if $prices[K] = 1 then out(self, bob, K) end", "never learns(bob, $prices)", "fails"),
    ("if $allowed[I] = $code then out(self, bob, I) end", "never learns(bob, $code)", "fails"),
    ("out(self, bob, $prices[$code])", "never learns(bob, $code)", "fails"),
    ('out(self, bob, "a" ++ $code)', "never learns(bob, $code)", "fails"),
    (
        "out(self, ann, $code); heads(ann, self, H); if H[K] != null then out(self, bob, K) end",
        "never learns(bob, $code)",
        "fails",
    ),
    # Texts
    ('if $code starts_with "gift_" then out(self, bob, $code) end', SENT + 'V starts_with "gi"', "holds"),
    ('if $code starts_with "gi" then out(self, bob, $code) end', SENT + 'V starts_with "gift_"', "fails"),
    ('got(ann, self, T: text); out(self, bob, $code ++ "-" ++ T)', 'sometimes done(out(_, _, "a-b"))', "holds"),
    ('got(ann, self, T: text); out(self, bob, $code ++ "-" ++ T)', 'never done(out(_, _, "ab"))', "holds"),
    ('got(ann, self, T: text); if T = "a" ++ $code then out(self, bob, T) end', SENT + 'V != "ba"', "holds"),
    # Secrets
    (SKUS, "hides $limit from bob", "holds"),
    (NUMBERS + "if X in L, X > 3 then out(self, bob, X) end", "hides $limit from bob", "holds"),
    (NUMBERS + "if L[0] != null, L[0] <= $limit then out(self, ann, 1) end", "hides $limit from ann", "fails"),
    (
        "got(ann, self, R: {all: list of line}); "
        "if R.all[0] != null, R.all[0].price <= $limit then out(self, ann, 1) end",
        "hides $limit from ann",
        "fails",
    ),
    ('if "ab" in $allowed then out(self, bob, 1) end', "hides $allowed from bob", "fails"),
    # Whole records
    ("got(ann, self, R: {x: 0..3, z: text}); if R = $mine then out(self, bob, 1) end", SENT + "false", "fails"),
]


@pytest.mark.parametrize(("program", "claim", "expected"), CASES)
def test_verdicts(program, claim, expected):
    found = verdict(SPEC, program, claim)
    assert found.verdict == expected, found.reason


@pytest.mark.parametrize("secret", ["$prices", "$code"])
def test_a_leak_through_a_map_is_shown_with_a_small_one(secret):
    found = verdict(SPEC, "if $prices[$code] != null then out(self, bob, 1) end", f"hides {secret} from bob")
    assert found.verdict == "fails"
    assert len(records.fields_of(found.run.inputs["prices"])) <= 1


def test_a_secret_is_not_hidden_by_a_meaning_that_a_join_does_not_have():
    """No text stays the same when "a" is put before it and "b" after, so bob's message gives the limit away."""
    program = """if $limit = 1 then got(ann, self, _: text); out(self, bob, 1)
        else got(ann, self, T: text); (?T ++ "a" ++ T = T ++ T ++ "b" ++ T; out(self, bob, 1) | skip) end"""
    assert verdict(SPEC, program, "hides $limit from bob").verdict != "holds"


@pytest.mark.parametrize(
    ("whole", "pattern"), [("list of line", "[$one]"), ("list of line", "[_, $one | _]"), ("map of line", "{k: $one}")]
)
def test_a_stored_input_is_matched_anew_once_its_items_have_more_fields(whole, pattern):
    """No field is named, so the first pass follows none, and finds that no item is like the other input."""
    spec = f"""agent me. type line = {{sku: text, price: 1..9}}. input all: {whole}. input one: line.
        message out(From, To, What)."""
    assert verdict(spec, "out(self, bob, $all)", f"never done(out(self, bob, {pattern}))").verdict == "fails"


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        ("list of 1..3", "list of 1..2"),
        ("map of 1..3", "map of 1..2"),
        ("{z: 1..3}", "{z: 1..2}"),
        ("{z: int}", "{y: int}"),
        ("any", "list of int"),
    ],
)
@pytest.mark.parametrize(
    ("step", "secret"),
    [
        ("if X = Y then out(self, bob, yes) else out(self, bob, no) end", "got(ann, self, _)"),
        ("if $vip then out(self, bob, X) else out(self, bob, Y) end", "$vip"),
    ],
)
def test_a_value_of_another_type_is_no_cover_for_a_secret(wide, narrow, step, secret):
    """Some X is equal to no Y, so that Bob can tell. With one type for both, he cannot."""
    spec = "agent me. input vip: bool. message got(From, To, What). message out(From, To, What)."

    def hidden(other):
        program = f"got(ann, self, X: {wide}); got(carl, self, Y: {other}); {step}"
        return verdict(spec, program, f"hides {secret} from bob").verdict

    assert hidden(narrow) != "holds"
    assert hidden(wide) == "holds"


@pytest.mark.parametrize("error", ["any", "{error: text}"])
def test_replies_that_their_status_tells_apart_may_have_different_types(error):
    spec = f"""agent shop. input age: 0..99. message charge(From, To).
        message charged(From, To, Status: [200], Body: {{id: text}}).
        message charged(From, To, Status: 100..599, Body: {error})."""
    program = "if $age >= 18 then charge(self, psp); charged(psp, self, _, _) end"
    assert verdict(spec, program, "hides $age from psp except $age >= 18").verdict == "holds"


def planned(program, claim):
    theory = load_text(f"{SPEC} query q: do {program} {claim}.")
    return find_plan(theory, theory.query(), PATIENCE).status


@pytest.mark.parametrize(
    "program",
    [
        NUMBERS + "if (X in L or X = 5) then out(self, bob, X) end",
        NUMBERS + "if A in L, (X = 5, A > 5 or X = 6), Y in L, Y > 5 then out(self, bob, X) end",
    ],
)
def test_a_plan_s_guard_takes_the_first_solution_in_the_order_of_the_real_list(program):
    from planner.analysis.verify import verify
    from planner.prover.residual.plan import residual_plan

    theory = load_text(f"{SPEC} query q: do {program} {SENT} V = 5.")
    plan = residual_plan(theory, theory.query()).plan
    assert verify(theory, theory.query(), plan, timeout=PATIENCE).properties[1].verdict != "holds"


@pytest.mark.parametrize(
    ("program", "claim"),
    [
        ("got(ann, self, C: {all: list of int}); for X in C.all do if X > 8 then out(self, bob, X) end end", "V > 8"),
        (NUMBERS + "go(L)", "V > 3"),
        ("pages", "V <= $limit"),
        ("got(ann, self, L: list of 1..9); spend(L, 0)", "V <= $limit"),
        (LINES + "?Total = sum {X.price : X in L} + 4.95; out(self, bob, Total)", "V >= 4.95"),
        ('heads(ann, self, H); if H[K] = X, K starts_with "x-" then out(self, bob, K) end', 'V != "ab"'),
        ("grant(ann, self, _); " + TEXTS + "if X in L, may(X) then out(self, bob, X) end", "may(V)"),
    ],
)
def test_plans(program, claim):
    assert planned(program, SENT + claim) == "found"


def test_a_join_with_an_unknown_part_is_shown_as_it_is_written():
    assert t.show(t.Struct(t.JOINED, ("sku:", t.Var("_")))) == '"sku:" ++ _'


@pytest.mark.parametrize(
    ("kind", "test"), [("[[], a, b]", "X = $allowed"), ("[{}, a, b]", "X = {}"), ("[{}, a, b]", "X = {y: null}")]
)
def test_a_listed_empty_list_or_record_is_no_mere_name(kind, test):
    program = f"got(ann, self, X: {kind}); if {test} then out(self, bob, 1) end"
    assert verdict(SPEC, program, "never done(out(self, bob, 1))").verdict == "fails"


@pytest.mark.parametrize(("unknown", "expected"), [("card({no: _})", "fails"), ("card(_)", "holds")])
def test_learns_of_a_record_pattern_covers_the_records_with_further_fields(unknown, expected):
    spec = f"{SPEC} initially U[A] {unknown}, card({{no: 1, cvc: 2}})."
    assert verdict(spec, "?card({no: N}); out(self, bob, N)", "never learns(bob, card({no: _}))").verdict == "fails"
    assert verdict(spec, "out(self, bob, 1)", "never learns(bob, card({no: _}))").verdict == expected


def test_a_run_is_found_that_sends_a_total_over_facts_that_a_loop_gains_and_loses():
    spec = f"{SPEC} local keep(_), drop(_). keep(X) causes kept(X). drop(X) causes -kept(X)."
    loop = "got(ann, self, L: list of 1..3); for X in L do keep(X); drop(X + 1) end"
    program = f"{loop}; ?N = sum {{Y : kept(Y)}}; out(self, bob, N)"
    assert verdict(spec, program, "never done(out(self, bob, 4))").verdict == "fails"


@pytest.mark.parametrize("awaited", ["$mine.y", "{next: $mine.y}", "[$mine.y]", "$mine"])
def test_an_awaited_value_that_may_be_null_keeps_its_origins(awaited):
    program = f"got(ann, self, {awaited}); ?done(got(_, _, X)); out(self, bob, X)"
    assert verdict(SPEC, program, "never learns(bob, $mine.y)").verdict == "fails"


@pytest.mark.parametrize("listed", ["$mine.y", "$allowed[0]"])
def test_a_listed_value_that_may_be_null_lets_null_arrive(listed):
    program = f"got(ann, self, X: [{listed}, 7]); out(self, bob, X)"
    assert verdict(SPEC, program, "never done(out(self, bob, null))").verdict == "fails"


@pytest.mark.parametrize(
    "program",
    [
        "?T = {a: true, b: false}; ?X = T[$code]; if X then out(self, bob, card) end",
        "?T = [[], none]; if T[$limit - 1] = $allowed then out(self, bob, card) end",
        '?T = [other, "text", card]; out(self, bob, T[$limit])',
        "got(ann, self, L: list of [card, other]); out(self, bob, L)",
        "got(ann, self, L: map of {kind?: [card, other]}); out(self, bob, L)",
        "got(ann, self, R: {kind: [card, other]}); out(self, bob, R)",
    ],
)
def test_a_name_that_stands_in_a_table_or_among_unknown_items_is_still_that_name(program):
    spec = f"{SPEC} secret card. initially card."
    assert verdict(spec, program, "never learns(bob, card)").verdict == ("unknown" if "[]" in program else "fails")


@pytest.mark.parametrize(
    "steps",
    [
        "?T = [-rain]; gain(T[$limit - 1]); if -rain",
        "?T = [-rain]; ?X = T[$limit - 1]; if -X = rain",
        "?T = [gain(rain)]; ?X = T[$limit - 1]; gain(rain); if done(X)",
        'gain($code ++ "a"); ?X = "ba"; if X',
        "gain($allowed); ?X = []; if X",
    ],
)
def test_a_value_that_is_partly_unknown_is_the_belief_that_the_real_one_is(steps):
    spec = f"{SPEC} local gain(_). gain(X) causes X."
    assert verdict(spec, f"{steps} then out(self, bob, 1) end", "never done(out(self, bob, 1))").verdict != "holds"


@pytest.mark.parametrize("kind", ["{sku: text}", "any"])
@pytest.mark.parametrize(
    ("laws", "denial"),
    [
        ("one held(_). got(_, self, R) causes held(R).", '-held({sku: "a"})'),
        ("initially -held(_). got(_, self, R) causes held(R).", '-held({sku: "a"})'),
        ("", '-done(got(ann, self, {sku: "a"}))'),
    ],
)
def test_a_denied_record_pattern_speaks_of_all_the_records_that_fit(laws, denial, kind):
    program, fits = f"got(ann, self, R: {kind})", 'done(got(_, _, {sku: "a"}))'
    assert verdict(SPEC + laws, program, f"never {fits}, {denial}").verdict == "holds"
    assert verdict(SPEC + laws, program, f"goal {denial}").verdict == "fails"
    assert verdict(SPEC + laws, program, f"goal {fits} or {denial}").verdict == "holds"


@pytest.mark.parametrize("law", ["causes", "may cause"])
@pytest.mark.parametrize(("known", "expected"), [("", "fails"), ("initially -low({n: 1}).", "holds")])
def test_a_law_s_condition_about_a_written_record_can_be_unknown(law, known, expected):
    laws = f"initially -overdrawn. {known} out(self, _, _) {law} overdrawn if low({{n: 1}})."
    assert verdict(SPEC + laws, "out(self, bob, 1)", "always -overdrawn").verdict == expected


@pytest.mark.parametrize("denial", ["initially -low(_).", "one low(_). initially low({n: 9})."])
@pytest.mark.parametrize(("n", "expected"), [("1..2", "fails"), ("2..3", "holds")])
def test_a_law_s_record_pattern_is_unknown_if_a_record_that_fits_is(denial, n, expected):
    laws = "initially -overdrawn. got(_, self, R) may cause low(R). out(self, _, _) causes overdrawn if low({n: 1})."
    program = f"got(ann, self, R: {{n: {n}, bank: text}}); out(self, bob, 1)"
    assert verdict(f"{SPEC} {laws} {denial}", program, "always -overdrawn").verdict == expected


@pytest.mark.parametrize(
    ("rest", "claim"),
    [
        ("skip", "goal learns(bob, $code)"),
        ("if not learns(bob, $code) then out(self, cy, 1) end", "never done(out(_, cy, _))"),
    ],
)
def test_an_untyped_reply_need_not_echo_anything(rest, claim):
    program = f"out(self, ann, $code); got(ann, self, R); out(self, bob, R); {rest}"
    assert verdict(SPEC, program, claim).verdict == "fails"


@pytest.mark.parametrize(("kind", "expected"), [("{n: 1..2}", "fails"), ("{n: 2..3}", "holds")])
def test_learns_of_a_record_pattern_is_decided_for_a_received_record(kind, expected):
    program = f"got(ann, self, R: {kind}); out(self, bob, held(R))"
    assert verdict(SPEC + "secret held(_).", program, "never learns(bob, held({n: 1}))").verdict == expected


@pytest.mark.parametrize(("kind", "sought"), [("time", '"2025-01-31"'), ("text", "2025-01-31T00:00:00Z")])
def test_in_reads_no_text_as_a_time_inside_a_count_either(kind, sought):
    both = '["2025-01-31", 2025-01-31T00:00:00Z]'
    program = f"got(ann, self, L: list of {kind}); ?N = count {{{sought} in L}} + count {{{sought} in {both}}}; "
    assert verdict(SPEC, program + "out(self, bob, N)", SENT + "V = 1").verdict == "holds"


@pytest.mark.parametrize(
    ("program", "shown"),
    [
        ("got(ann, self, I: 0..2); item([5, 6], I)", "([5, 6])[I]"),
        ("got(ann, self, K: text); item({tea: 5}, K)", "({tea: 5})[K]"),
        ("got(ann, self, B: list of 5..6); item(B, 0)", "(B)[0]"),
    ],
)
def test_a_plan_that_looks_up_an_item_can_be_read_again(program, shown):
    theory = load_text(f"{SPEC} item(L, P) is out(self, bob, L[P]). query q: do {program} never done(out(_, _, 7)).")
    plan = find_plan(theory, theory.query(), PATIENCE).plan
    saved = planfile.dump(plan)
    assert shown.encode() in saved
    assert planfile.parse(saved, "plan").graph.terms() == plan.graph.terms()
