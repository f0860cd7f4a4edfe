"""`hides` for what brute force over the inputs does not reach: first beliefs, sensed fluents and incoming messages."""

import pytest

from tests.support import verdict

SPEC = """
agent me.
input flag: bool.
input most: 1..3.
secret ill, balance(_), disease(_), rain, debt(_), late.
initially ill, balance(100), disease(flu).
message ping(From, To). message ok(From, To). message no(From, To). message confirm(From, To).
message quote(From, To, Price). message bill(From, To, Amount). message warn(From, To).
look senses rain.
bill(ann, self, Amount) causes pending(Amount).
confirm(ann, self) causes debt(Amount) if pending(Amount).
warn(ann, self) causes late.
rich :- balance(B), B > 1000.
quotes is quote(ann, self, P: 1..9); (ok(ann, self); quotes | no(ann, self)).
probe is bill(bob, self, P: int); ?balance(B); if P <= B then ok(self, bob) else no(self, bob); probe end.
"""
IF_RICH = "if rich then ping(self, bob) end"
IF_DEAR = "quote(ann, self, P: int); if P > 5 then ping(self, bob) end"
IN_TURN = "if ill then ping(self, ann); ping(self, bob) else ping(self, bob); ping(self, ann) end"
QUOTE = "quote(ann, self, _) from bob"


@pytest.mark.parametrize(
    ("program", "hidden", "expected"),
    [
        ("if ill then ping(self, bob) end", "ill from bob", "fails"),
        ("if ill then ping(self, ann) end; ok(self, bob)", "ill from bob", "holds"),
        ("?ill; ping(self, ann); ok(self, bob)", "ill from bob", "fails"),
        (IN_TURN, "ill from ann", "holds"),
        (IN_TURN, "ill from [ann, bob]", "fails"),
        ("if disease(gout) then ping(self, bob) end", "disease(_) from bob", "fails"),
        ("probe", "balance(_) from bob", "fails"),
        (IF_RICH, "balance(_) from bob", "fails"),
        (IF_RICH, "balance(_) from bob except rich", "holds"),
        (IF_RICH, "balance(B) from bob except B > 1000", "holds"),
        (IF_RICH, "balance(B) from bob except B > 999", "fails"),
        ("look; if rain then ping(self, bob) end", "rain from bob", "fails"),
        ("look; if rain then ping(self, ann) end; ok(self, bob)", "rain from bob", "holds"),
        (IF_DEAR, QUOTE, "fails"),
        (IF_DEAR, "quote(ann, self, P) from bob except P > 5", "holds"),
        (IF_DEAR, "quote(ann, self, P) from bob except P > 6", "fails"),
        ("quote(ann, self, P: int); quote(ann, self, Q: int); if P > Q then ping(self, bob) end", QUOTE, "fails"),
        ("quotes; ping(self, bob)", QUOTE, "holds"),
        # A reply that the other inputs rule out is not one of the hidden values.
        ("quote(ann, self, P: 1..$most); if P > 1 then ok(self, ann) end; ping(self, bob)", QUOTE, "holds"),
        ("quote(ann, self, P: 1..$most); if P > 2 then ping(self, bob) end", QUOTE, "fails"),
        ("(quote(ann, self, 1) | ?$flag; quote(ann, self, 2)); ping(self, bob)", QUOTE, "holds"),
    ],
)
def test_verdict(program, hidden, expected):
    assert verdict(SPEC, program, f"hides {hidden}").verdict == expected


@pytest.mark.parametrize(
    ("program", "hidden"),
    [
        ("bill(ann, self, P: int); confirm(ann, self); if debt(D), D > 5 then ping(self, bob) end", "debt(_)"),
        ("(ok(ann, self); warn(ann, self); ping(self, bob) | no(ann, self))", "late"),
    ],
)
def test_a_leak_of_what_was_settled_before_the_reply_is_not_proved_hidden(program, hidden):
    found = verdict(SPEC, program, f"hides {hidden} from bob")
    assert found.verdict == "unknown"
    assert "is settled before it" in found.reason
