import pytest

from planner.importers.openapi.name_words import words
from planner.importers.openapi.similar_names import is_like


@pytest.mark.parametrize(
    ("field", "sent"),
    [
        ("receipt_email", "buyerEmail"),
        ("emailAddress", "email"),
        ("billingemail", "email"),
        ("E-Mail", "email"),
        ("phones", "phone"),
        ("ssns", "SSN"),
        ("userssn", "ssn"),
        ("ssn", "userssn"),
        ("userssnmasked", "ssn"),
        ("dobtext", "user_dob"),
        ("clientip", "ip"),
        ("accesstoken", "token"),
        ("known_cities", "city"),
        ("用户邮箱", "邮箱"),
        ("number", "card_number"),
        ("card_last4", "card"),
        ("address_line2", "address"),
        ("stripeCustomerID", "customer_id"),
        ("access_token", "token"),
        ("straße", "STRASSE"),
    ],
)
def test_alike(field, sent):
    assert is_like(words([field]), words([sent]))


@pytest.mark.parametrize(
    ("field", "sent"),
    [
        ("id", "customer_id"),
        ("card_token", "card"),
        ("tracking_number", "phone_number"),
        ("status_code", "postal_code"),
        ("request_uri", "redirect_uri"),
        ("shipping", "pin"),
        ("card", "car"),
        ("paid", "id"),
        ("total", "email"),
        ("0", "1"),
    ],
)
def test_unlike(field, sent):
    assert not is_like(words([field]), words([sent]))
