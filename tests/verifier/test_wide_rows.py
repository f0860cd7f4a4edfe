"""Loops that keep whole records, whose relations have too many columns for the staged candidates."""

import pytest

import planner
from tests.support import PATIENCE

SPEC = """
agent shop.
type payment = {id: text, order: text, amount: decimal in 0..*, status: [succeeded, failed], created: time}.
message event(From, To, P: payment). message ship(From, To, Order). message alert(From, To, Id). message stop(From, To).
keep(P, T) causes seen(P.id, P, T).
serve is event(psp, self, P); now(T);
    if seen(P.id, Old, At) then if T - At > 1 hour, Old.amount != P.amount then alert(self, ops, P.id) end
    else keep(P, T);
        if P.status = succeeded, T - P.created < 5 minutes, not done(ship(self, depot, P.order))
        then ship(self, depot, P.order) end
    end; serve
    | %s.
query q: do serve %s.
"""
ONCE = "before ship(self, depot, O): not done(ship(self, depot, O))"


def spec(properties, way_out="stop(ops, self)"):
    return planner.load(text=SPEC % (way_out, properties))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        (ONCE, "holds"),
        ("always done(ship(self, depot, O)) implies seen(_, P, _), P.order = O", "holds"),
        ("always seen(I, P, _) implies P.id = I", "holds"),
        ("always seen(I, P, _) implies P.order = I", "fails"),
    ],
)
def test_a_claim_that_is_inductive_by_itself_is_proved(claim, expected):
    assert planner.verify(spec(claim), timeout=PATIENCE).properties[1].verdict == expected


def test_a_plan_may_read_a_kept_record_by_its_key():
    assert planner.plan(spec(ONCE), timeout=PATIENCE).status == "found"


def test_a_loop_with_no_way_out_has_no_plan():
    assert planner.plan(spec(ONCE, "stop(ops, self); serve"), timeout=PATIENCE).status == "none"
