"""`hides` for what brute force over the inputs does not reach: first beliefs, sensed fluents and incoming messages."""

import pytest

from tests.support import verdict

SPEC = """
agent me.
input flag: bool.
input most: 1..3.
secret ill, balance(_), disease(_), rain, debt(_), late, fever, sick.
initially ill, balance(100), disease(flu).
message ping(From, To). message ok(From, To). message no(From, To). message confirm(From, To).
message quote(From, To, Price). message bill(From, To, Amount). message warn(From, To).
look senses rain.
bill(ann, self, Amount) causes pending(Amount).
confirm(ann, self) causes debt(Amount) if pending(Amount).
warn(ann, self) causes late.
message calm(From, To). message reading(From, To, T). message usual(From, To, T).
calm(ann, self) causes -late.
dawdle causes late.
reading(lab, self, T) causes fever if T > 36 + $most.
usual(lab, self, U) causes base(U).
bill(lab, self, T) causes sick if base(U), T > U + 2.
diagnose causes sick if pending(A), A > 38.
pad(P) is if P = 1 then ping(self, bob) else ok(self, bob) end.
watch is quote(ann, self, P: int); if P < 0 then no(self, ann) end; ping(self, bob);
    (ok(ann, self); watch | no(ann, self)).
rich :- balance(B), B > 1000.
quotes is quote(ann, self, P: 1..9); (ok(ann, self); quotes | no(ann, self)).
probe is bill(bob, self, P: int); ?balance(B); if P <= B then ok(self, bob) else no(self, bob); probe end.
"""
IF_RICH = "if rich then ping(self, bob) end"
IF_DEAR = "quote(ann, self, P: int); if P > 5 then ping(self, bob) end"
IN_TURN = "if ill then ping(self, ann); ping(self, bob) else ping(self, bob); ping(self, ann) end"
QUOTE, DEBT, SICK = "quote(ann, self, _) from bob", "debt(_) from bob", "sick from bob"
BIT = "quote(ann, self, P: 0..1)"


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
        # The secret is the sequence, whichever places take it.
        (f"(ok(ann, self); {BIT}; pad(P) | no(ann, self); {BIT}; pad(1 - P))", QUOTE, "holds"),
        (f"(ok(ann, self); {BIT}; pad(P) | no(ann, self); {BIT}; pad(P))", QUOTE, "fails"),
        (f"(ok(ann, self); {BIT}; ping(self, bob) | no(ann, self); quote(ann, self, Q: 5..6))", QUOTE, "fails"),
        (f"{BIT}; if P = 1 then quote(ann, self, Q: 0..1) end; ping(self, bob)", QUOTE, "holds"),
        (f"{BIT}; quote(ann, self, Q: 0..1); if P = Q then ping(self, bob) end", QUOTE, "fails"),
        (f"({BIT}; ping(self, bob) | after(5))", QUOTE, "holds"),
        (f"({BIT}; pad(P) | after(5); (pad(0) | pad(1)))", QUOTE, "fails"),
        ("watch", QUOTE, "holds"),
        # A conditional effect
        ("bill(ann, self, P: int); confirm(ann, self); if debt(D), D > 5 then ping(self, bob) end", DEBT, "fails"),
        ("bill(ann, self, P: 1..9); if P > 5 then ping(self, bob) end; (confirm(ann, self) | after(5))", DEBT, "fails"),
        ("bill(ann, self, P: int); confirm(ann, self); ping(self, bob)", DEBT, "holds"),
        ("usual(lab, self, U: int); bill(lab, self, T: int); if sick then ping(self, bob) end", SICK, "fails"),
        ("usual(lab, self, U: int); bill(lab, self, T: int); if sick then ping(self, ann) end", SICK, "holds"),
        ("bill(ann, self, T: int); diagnose; if T > 38 then ping(self, bob) end", SICK, "fails"),
        ("bill(ann, self, T: int); diagnose; if T mod 2 = 0 then ping(self, bob) end", SICK, "holds"),
        ("reading(lab, self, T: int); if fever then ping(self, bob) end", "fever from bob", "fails"),
        ("reading(lab, self, T: int); if fever then ping(self, ann) end", "fever from bob", "holds"),
    ],
)
def test_verdict(program, hidden, expected):
    assert verdict(SPEC, program, f"hides {hidden}").verdict == expected


@pytest.mark.parametrize(
    ("program", "hidden", "reason"),
    [
        ("(ok(ann, self); warn(ann, self); ping(self, bob) | no(ann, self))", "late", "is settled before it"),
        ("warn(ann, self); if late then ping(self, bob) end", "late", "is settled before it"),
        ("if $flag then warn(ann, self); ping(self, bob) else calm(ann, self) end", "late", "is settled before it"),
        ("(dawdle; ping(self, bob) | skip)", "late", "our own step `dawdle` sets"),
        ("ping(self, bob)", "late", "gives `late` a value to hide"),
        ("reading(lab, self, T: int); if $most > 1 then ping(self, bob) end", "fever", "helps to settle"),
    ],
)
def test_what_is_outside_the_definition_is_unknown(program, hidden, reason):
    found = verdict(SPEC, program, f"hides {hidden} from bob")
    assert (found.verdict, reason in found.reason) == ("unknown", True), found.reason


def test_a_dropped_message_is_named_beside_the_run_that_it_is_in():
    spec = SPEC + "told quote(_, self, P) if P <= 2."
    found = verdict(spec, "(quote(ann, self, P: 2..3); ping(self, bob) | after(5))", f"hides {QUOTE}")
    assert found.verdict == "fails"
    assert {found.run.supposing, found.contrast.other.supposing} == {(), ("quote(ann, me, 3) dropped",)}


def test_a_filter_hides_what_it_drops_if_silence_looks_the_same():
    spec = SPEC + "told quote(_, self, P) if P <= 2."
    assert verdict(spec, "(quote(ann, self, P: 1..5) | after(5)); ping(self, bob)", f"hides {QUOTE}")
