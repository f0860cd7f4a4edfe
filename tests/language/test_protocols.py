"""Each role of the library, judged over all its runs through the step function."""

import pytest

from planner.language import load_text
from tests.differential import judge
from tests.differential.stepping import Model
from tests.differential.walk import walk

QUERY = "agent me. use fipa_query. "
REQUEST = "agent me. use fipa_request. "
UNANSWERED = "done(refuse(shop, self, _)) or done(failure(shop, self, _)) or done(not_understood(shop, self, _))"
SHOP = "initially open, -cheap, price(tea, 3), card. secret card. "

# The spec; the verdicts after `finishes`, which must hold; whether a plan keeps all the properties.
ROLES = {
    "query-if, asking": (
        QUERY
        + f"""authority(shop, open). query q: do fipa_query_if_initiator(shop, open)
        goal open or -open or {UNANSWERED}
        sometimes open, done(agree(shop, self, open))
        sometimes -open, not done(agree(shop, self, open))
        never done(agree(shop, self, _)), done(refuse(shop, self, _))
        terminates.""",
        "holds holds holds holds holds",
        "found",
    ),
    "query-if, asking a stranger": (
        QUERY + "query q: do fipa_query_if_initiator(shop, open) always U[self] open sometimes B[shop] open.",
        "holds holds",
        "found",
    ),
    "query-if, answering from beliefs": (
        QUERY
        + SHOP
        + """query q:
        do fipa_query_if_participant(ann, open); fipa_query_if_participant(ann, cheap);
           fipa_query_if_participant(ann, tasty)
        never done(inform(self, ann, -open)) or done(inform(self, ann, cheap)) or done(inform(self, ann, tasty))
        goal done(inform(self, ann, open)), done(inform(self, ann, -cheap)), done(failure(self, ann, tasty)).""",
        "holds fails",
        "found",
    ),
    "query-if, refusing a secret": (
        QUERY
        + SHOP
        + """query q: do fipa_query_if_participant(ann, card)
        never learns(ann, card) goal done(refuse(self, ann, card)).""",
        "fails fails",
        "found",
    ),
    "query-if, no answer without a leak": (
        QUERY
        + SHOP
        + """query q: do fipa_query_if_participant(ann, card)
        never learns(ann, card) never done(refuse(self, ann, card)).""",
        "fails fails",
        "none",
    ),
    "query-ref, asking": (
        QUERY
        + f"""authority(shop, price(_, _)).
        query q: do fipa_query_ref_initiator(shop, price_of(tea), price(tea, P: 1..3))
        goal price(tea, _) or {UNANSWERED} never price(tea, P), P > 3 sometimes price(tea, 3).""",
        "holds holds holds",
        "found",
    ),
    "query-ref, answering": (
        QUERY
        + SHOP
        + """query q:
        do fipa_query_ref_participant(ann, price_of(X: [tea, gold]), price(X, _))
        never done(inform_result(self, ann, _, price(X, P))), not price(X, P)
        never done(failure(self, ann, price_of(tea)))
        sometimes done(failure(self, ann, price_of(gold)))
        goal done(query_ref(ann, self, price_of(tea))) implies done(inform_result(self, ann, _, price(tea, 3))).""",
        "holds holds holds fails",
        "found",
    ),
    "request, asking": (
        REQUEST
        + f"""query q: do fipa_request_initiator(shop, deliver(tea))
        goal done(inform_done(shop, self, deliver(tea))) or {UNANSWERED}
        sometimes done(agree(shop, self, _)), done(failure(shop, self, _))
        goal done(inform_done(shop, self, _)).""",
        "holds holds fails",
        "none",
    ),
    "request, handing over an input": (
        REQUEST + "input pin: 1..2. query q: do fipa_request_initiator(shop, charge($pin)) never learns(shop, $pin).",
        "fails",
        "none",
    ),
    "request, asking for a result": (
        REQUEST
        + f"""authority(shop, seat(_)). query q: do fipa_request_initiator(shop, book, seat(N: 1..2))
        goal seat(_) or {UNANSWERED} sometimes seat(2).""",
        "holds holds",
        "found",
    ),
    "request, doing it": (
        REQUEST
        + """query q: do fipa_request_participant(ann, deliver(X: [tea, gold]))
        never done(inform_done(self, ann, A)), not carried_out(A)
        never done(refuse(self, ann, _)), done(carry_out(_))
        sometimes done(failure(self, ann, _))
        never done(carry_out(deliver(gold))).""",
        "holds holds holds fails",
        "found",
    ),
    "request, reporting a result": (
        REQUEST
        + """carry_out(book) causes seat(7). query q: do fipa_request_participant(ann, book, seat(_))
        goal carried_out(book) implies done(inform_result(self, ann, book, seat(7)))
        sometimes carried_out(book).""",
        "holds holds",
        "found",
    ),
}


@pytest.mark.parametrize(("spec", "verdicts", "plan"), ROLES.values(), ids=ROLES)
def test_roles(spec, verdicts, plan):
    theory = load_text(spec)
    graph = walk(Model, theory, theory.query())
    assert len(theory.warnings) == ("learns(ann, card)" in spec)  # the answer depends on `card`, so `hides` is offered
    assert judge.verdicts(graph) == ["holds", *verdicts.split()]
    assert judge.plan_exists(graph) == plan


def test_all_protocols_load_together():
    theory = load_text("agent me. use yes_no_query. use fipa_query. use fipa_request.")
    assert (len(theory.sources), theory.warnings) == (6, ())
