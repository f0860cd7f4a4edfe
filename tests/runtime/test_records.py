"""Records in a real run: as inputs, on the wire, in Python, in plan files and in the journal."""

import pytest

import planner
from planner import DylogError
from tests.runtime.samples import plan_file

SPEC = """agent me.
type quote = {id: text, kind: [new, used], note?: text}.
input buyer: {email: text, address?: {city: text}}.
message ask(From, To, Body).
message offer(From, To, Quote: quote).
local keep(_, _), look.
look senses stock(S: {count: int, shelf?: text}).
query q: do ask(self, shop, {to: $buyer.address, n: null}); offer(shop, self, Q); look;
    ?stock(S); if Q.kind = new then keep(Q, S.shelf) end
    never learns(shop, $buyer.email)."""
BUYER = {"email": "ann@example.org", "address": {"city": "Ulm", "door": "7731"}}
QUOTE = {"{}": {"id": "q1", "kind": {"new": []}, "more": [{"{}": {"x-y": True}}]}}


def test_records_pass_between_the_wire_and_python(call, stub):
    shop, kept = stub(lambda envelope: {"messages": [{"performative": "offer", "content": [QUOTE]}]}), []
    actions = {"look": lambda: {"count": 2}, "keep": lambda *values: kept.extend(values)}
    plan = planner.Plan.read(plan_file(SPEC))
    result = planner.run(plan, inputs={"buyer": BUYER}, actions=actions, peers={"shop": shop.url})
    assert result.status == "completed"
    assert shop.acts[0]["content"] == [{"{}": {"n": {"null": []}, "to": {"{}": BUYER["address"]}}}]
    assert kept == [{"id": "q1", "kind": "new", "more": [{"x-y": True}]}, None]
    assert result.ask("stock({count: N})") == [{"N": 2}]
    history = call("history", result.conversation).out
    assert "$buyer.address.city" in history and not [word for word in ("Ulm", "7731") if word in history]


def test_an_echo_of_a_field_of_an_input_is_masked_in_a_fresh_value_and_in_a_key(stub):
    spec = """agent me. input buyer: {account: int, email: text}. message ask(From, To, Body).
    message got(From, To, Body). got(shop, self, Body) gives fresh Body.id.
    query q: do ask(self, shop, $buyer); got(shop, self, Body: {id: int, seen: any, tally: map of int})."""
    echo = {"{}": {"id": 90210777, "seen": {"{}": {"ann@x": 1}}, "tally": {"{}": {"ann@x": 1}}}}
    shop = stub(lambda envelope: {"messages": [{"performative": "got", "content": [echo]}]})
    buyer = {"account": 90210777, "email": "ann@x"}
    result = planner.run(planner.Plan.read(plan_file(spec)), inputs={"buyer": buyer}, peers={"shop": shop.url})
    assert result.trace[1] == 'got(shop, me, {id: $buyer, seen: {"…": …}, tally: <from $buyer.account, $buyer.email>})'


def test_a_float_is_refused_with_the_reason():
    plan = planner.plan(planner.load(text="agent me. input fee: decimal. local f(_). query q: do f($fee)."))
    with pytest.raises(DylogError, match=r"a Decimal.* not float"):
        planner.run(plan, inputs={"fee": 29.9}, actions={"f": print}, journal=False)


def test_a_reply_that_is_not_of_its_type_is_not_taken(call, stub):
    shop = stub(lambda envelope: {"messages": [{"performative": "offer", "content": [{"{}": {"id": "q1"}}]}]})
    actions = {"look": lambda: pytest.fail("the plan went on"), "keep": print}
    result = planner.run(
        planner.Plan.read(plan_file(SPEC)), inputs={"buyer": BUYER}, actions=actions, peers={"shop": shop.url}
    )
    assert result.status != "completed" and len(result.trace) == 1


def test_an_input_is_given_as_json_and_a_rehearsal_makes_up_records(call):
    done = call("run", plan_file(SPEC), "--simulate", "--input", 'buyer={"email": "e"}')
    assert (done.status, "ask(me, shop, {n: null, to: null})" in done.out, "kind:" in done.out) == (0, True, True)


@pytest.mark.parametrize("wrong", ['{"email": 987654}', '{"mail": "987654"}', "{987654", '["987654"]'])
def test_a_bad_record_is_refused_and_not_repeated(call, wrong):
    done = call("run", plan_file(SPEC), "--simulate", "--input", f"buyer={wrong}")
    assert (done.status, "$buyer" in done.err, "987654" in done.err) == (2, True, False)


def test_none_is_no_value_in_a_spec_without_json():
    spec = planner.load(text="agent me. input x: [null, a]. local f(_). query q: do f($x).")
    seen = []
    planner.run(planner.plan(spec), inputs={"x": "null"}, actions={"f": seen.append}, journal=False)
    assert seen == ["null"]
    with pytest.raises(DylogError):
        planner.run(planner.plan(spec), inputs={"x": None}, actions={"f": seen.append}, journal=False)
