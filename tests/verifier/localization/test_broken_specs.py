"""Each broken variant in specs/ must lead its reader to the line that is wrong."""

from functools import cache

import pytest

import planner
from planner.rendering.run_rows import rows
from planner.rendering.terminal.layout import place
from tests.paths import ROOT
from tests.support import PATIENCE

SPECS = ROOT / "specs"
# A spec, its query, and for each property that fails the text of the faulty line. `True` says that it is the marked
# place. With `False` it is only cited, since the mark is on the last decision that could have kept the
# property, and this line is none.
FAULTS = {
    ("checkout", "forgets_shipping"): [("if Price <= $budget", True)],
    ("checkout", "charges_again"): [("if U[self] charged then pay", True)],
    ("checkout", "drops_the_doubt"): [("if charged then deliver", True)],
    ("checkout", "polls_for_ever"): [("while U[self] charged", True)],
    ("checkout", "card_in_the_order"): [("deliver($card)", True)],
    ("checkout", "wrong_audience"): [("deliver(Access)", True)],
    ("checkout", "price_on_the_label"): [("deliver(paid(", True)],
    ("assistant", "model_names_the_payee"): [("find_the_account(Mail)", True)],
    ("assistant", "model_picks_the_contact"): [("?account(Contact, Payee)", True)],
    ("assistant", "hosted_model_plans"): [("write(hosted_model, find_a_slot", True)],
    ("assistant", "model_remembers"): [("mail(self, stranger, Reply)", True)],
    ("haggling", "raises_too_far"): [("if Last <= $budget", True)],
    ("haggling", "bids_from_the_budget"): [("bid(self, seller, $budget - 500)", True)],
    ("haggling", "answers_give_it_away"): [("if Price <= $budget", True)],
    ("haggling", "never_walks_away"): [("reject(self, seller); hold_out", True)],
    ("marketplace", "passes_the_payment"): [("ship(Payment) ", True)],
    ("marketplace", "passes_its_id"): [],
    ("marketplace", "charges_again"): [("500, _); charge", True)],
    ("marketplace", "forgets_earlier_refunds"): [("if Amount <= Captured", True)],
    ("oauth", "mix_up"): [("if Query.state = State then", True)] * 2,
    ("oauth", "retries_the_code"): [("after(30); insist", True)],
    ("oauth", "keeps_the_old_token"): [("Tokens.access_token); keep_fresh(Token)", True)],
    ("oauth", "plain_challenge"): [("code_challenge: Verifier", True)],
    ("support", "policy"): [("tell cancel_order", True), ("tell refund", True), ("tell send_mail", True)],
    ("systems/alternating_bit", None): [("channel _ to _: unordered", False)] * 3,
    ("systems/checkout", None): [("paid(Amount, Card)", True)] * 3,
    ("systems/commit", None): [("after(60); settle(abort)", True)] * 2,
    ("systems/generals", None): [("order(self, b) causes", True)] * 2,
    ("systems/payment", None): [("key(Tries)", False)] * 2,
}


@cache
def loaded(folder):
    return planner.load(SPECS / folder / "broken.dylog")


def line_of(path, text):
    (number,) = [n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line.partition("%")[0]]
    return f"{path.name}:{number}"


def failures(report):
    return [verdict.run.explanation for verdict in report.properties if verdict.verdict == "fails" and verdict.run]


@cache
def explained(folder, query):
    return failures(
        planner.verify(loaded(folder) if query else SPECS / folder / "broken.dylog", query, timeout=PATIENCE)
    )


@pytest.mark.parametrize(("folder", "query"), FAULTS)
def test_the_counterexample_cites_the_faulty_line(folder, query):
    path = SPECS / folder / "broken.dylog"
    found = explained(folder, query)
    for explanation, (text, is_marked) in zip(found, FAULTS[folder, query], strict=True):
        assert line_of(path, text) in [place(row.detail.span) for row in rows(explanation)]
        assert (place(explanation.mark.span) == line_of(path, text)) == is_marked


@pytest.mark.parametrize(
    ("folder", "marked"),
    [
        ("alternating_bit", ["Bit = Wanted: 0 = 0 is true", "Item < 3: 1 < 3 is true", "after(1)"]),
        ("payment", ["not seen(Key): not seen(key(2)) is true"] * 2),
    ],
)
def test_a_retrys_time_out_is_marked_only_if_no_later_decision_keeps_the_property(folder, marked):
    assert [details[mark.position].text for details, mark in explained(f"systems/{folder}", None)] == marked


def test_every_broken_variant_is_listed():
    folders = [str(path.parent.relative_to(SPECS).as_posix()) for path in SPECS.rglob("broken.dylog")]
    queries = [(x, name) for x in folders for name in ([None] if x.startswith("systems") else loaded(x).queries)]
    assert set(queries) == set(FAULTS)


@pytest.mark.parametrize(
    ("spec", "query", "text"),
    [
        ("cinema/pa.dylog", "all_cinema", "inform(self, Shop, cc_number)"),
        ("cinema/choice.dylog", "any_way", "inform(self, Shop, cc_number)"),
        ("haggling/open.dylog", "open", "accept(self, seller, Price)"),
    ],
)
def test_the_other_specs_that_fail_are_marked_at_their_fault(spec, query, text):
    found = failures(planner.verify(SPECS / spec, query, timeout=PATIENCE))
    assert found
    assert all(text in each.mark.span.source.lines[each.mark.span.line - 1] for each in found)


def test_the_hasty_cinema_is_marked_where_it_asks_too_early():
    hasty = SPECS / "cinema/hasty.dylog"
    report = planner.verify(SPECS / "cinema/pa.dylog", "click_ticket", peers=[hasty], timeout=PATIENCE)
    deadlock, refusal, *_ = failures(report)
    assert {place(deadlock.mark.span), place(refusal.mark.span)} == {line_of(hasty, "yes_no_query_q(")}
