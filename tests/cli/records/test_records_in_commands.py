"""Records, lists, decimals and the names of properties, in each command that shows or reads them."""

import json
from pathlib import Path

import pytest

import planner
from planner.analysis.views.disclosure_matrix import who_learns
from planner.analysis.views.flowchart.charts import protocol_chart
from planner.rendering.pictures.flowchart_graph import flowchart_diagram
from planner.rendering.pictures.sequence_diagram import recorded
from planner.rendering.terminal.layout import wrap

BUYER, SHOP = Path(__file__).with_name("buyer.dylog"), Path(__file__).with_name("shop.dylog")
LINES = [{"sku": "hat", "price": 19.99, "quantity": 2}]
ORDER = {"id": "o1", "lines": LINES, "ship_to": {"city": "Köln", "street": "A 1"}, "placed": "2026-01-01T10:00:00Z"}
PLACE = (
    'place(buyer, shop, {id: "a", lines: [{price: 1.5, quantity: 1, sku: "x"}], placed: 2026-01-01T00:00:00Z, '
    'ship_to: {city: "c", street: "s"}})'
)
INVOICE = 'invoice(shop, buyer, {order: "a", taxes: {"eco fee": 0.5, vat: 0.19}, total: 7.95})'


def test_a_composition_looks_into_a_list_and_gives_each_text_a_name(call):
    found = json.loads(call("verify", BUYER, "-q", "buy", "--with", SHOP, "--json").out)["queries"][0]["properties"]
    failed = [each for each in found if each["verdict"] != "holds"]
    assert [(each["name"], each["verdict"]) for each in failed] == [
        ('No <large> "payment"', "fails"),
        ("The shop never sees the card", "fails"),
    ]
    assert '"card1"' in json.dumps(failed).replace("\\", "") and "other" not in str(failed)


@pytest.mark.parametrize("more", [{}, {"gift": True}])
def test_the_trace_of_a_society_is_short_and_conforms_to_both_roles(call, tmp_path, more):
    inputs = ["--input", f"order={json.dumps(ORDER | more)}", "--input", 'wallet={"card": "4242", "limit": 50.5}']
    (tmp_path / "log.json").write_text(
        out := call("society", BUYER, SHOP, "--query", "ok", *inputs, "--no-journal", "--json").out
    )
    assert json.loads(out)["trace"][2] == "pay(buyer, shop, {amount: <from $order>, card: $wallet.card})"
    assert [call("conforms", role, "log.json", "-q", "ok").status for role in (BUYER, SHOP)] == [0, 0]


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("7.95", "7.950", "conforms"),
        ("7.95", "7.96", "departs"),
        ("price: 1.5", "price: _", "conforms"),
        ('id: "a"', "id: <text>", "conforms"),
        ("quantity: 1", "quantity: _, sku2: 3", "conforms"),
        ('"eco fee": 0.5', '"…": …', "conforms"),
        ('"eco fee": 0.5, ', "", "departs"),
        ('quantity: 1, sku: "x"', "quantity: 10, sku: _", "departs"),
    ],
)
def test_a_log_with_masks_inside_its_records(call, tmp_path, old, new, status):
    (tmp_path / "log").write_text(f"{PLACE}\n{INVOICE}\ncancel(buyer, shop)".replace(old, new), encoding="utf-8")
    assert json.loads(call("conforms", SHOP, "log", "--json").out)["status"] == status


@pytest.mark.parametrize(("card", "status"), [("$wallet.card", 0), ("<from $wallet>", 0), ("$order.id", 1)])
def test_a_field_of_an_input_stands_for_itself_in_a_log(call, tmp_path, card, status):
    (tmp_path / "log").write_text(
        f"place(buyer, shop, $order)\n{INVOICE}\npay(buyer, shop, {{amount: 7.95, card: {card}}})"
    )
    assert call("conforms", BUYER, "log", "-q", "ok").status == status


def test_a_message_that_is_not_of_its_type_is_dropped_with_the_field(call):
    out = call(
        "society", SHOP, "--no-journal", "--send", PLACE, "--send", 'pay(buyer, shop, {amount: "x", card: "c"})'
    ).out
    assert "it does not fit its declaration: `Payment.amount` is not of the type `decimal`" in out


def test_a_message_with_a_record_is_an_arrow():
    [diagram] = recorded(planner.load(SHOP), [PLACE, INVOICE], "completed")
    assert diagram.parties == ["shop", "buyer"] and [line.kind for line in diagram.lines[:2]] == ["receive", "send"]
    assert wrap("pay({amount: 7.95, card: $card})", 25) == ["pay({amount: 7.95,", "card: $card})"]


def captions(spec, query):
    diagram = flowchart_diagram(protocol_chart(spec, spec.query(query), None, 300))
    return [(box.caption.full or " ".join(box.caption.lines), box.tone) for box in diagram.boxes]


def test_the_protocol_shows_records_as_written_and_properties_by_name():
    spec = planner.load(BUYER)
    sent = ["place(buyer, shop, $order)", "pay(buyer, shop, {amount: Bill.total, card: $wallet.card})"]
    assert {(text, "planned") for text in sent} <= set(captions(spec, "ok"))
    assert "The shop never sees the card" in dict(captions(spec, "buy"))


def test_the_protocol_shows_the_step_that_breaks_a_before():
    spec = planner.load(
        text="""agent me. message ask(From, To, Body: {n: int}). message say(From, To, N).
        query q: do ask(ann, self, B); say(self, ann, B.n) before say(self, _, N): N > 0 as "Positive"."""
    )
    assert "Positive" in dict(captions(spec, "q"))


def test_who_learns_goes_by_field():
    spec = planner.load(BUYER)
    rows = {
        row.subject: row.answers for row in who_learns(spec, spec.query("ok"), None, 300).rows if row.agent == "shop"
    }
    assert (rows["$wallet.card"], rows["$wallet.limit"]) == (("holds",), ("fails",))


def test_sarif_has_the_name_of_a_property(call):
    results = json.loads(call("verify", BUYER, "-q", "buy", "--sarif").out)["runs"][0]["results"]
    assert '"The shop never sees the card"' in results[1]["message"]["text"]
