"""`hides` in a loop that keeps facts, a total or a list, where the secret does not steer it."""

import pytest

from tests.support import verdict

SPEC = """agent me. input token: text.
message hook(From, To, Id). message fetch(From, To, Id, Token). message log(From, To, What). message close(From, To).
local keep(_).
fetch(self, _, Id, _) causes seen(Id). keep(X) causes seen(X).
once is hook(psp, self, Id: text); if not seen(Id) then fetch(self, api, Id, $token); log(self, audit, Id) end; once
    | close(ops, self).
quiet is hook(psp, self, Id: text); fetch(self, api, Id, $token); log(self, audit, one); quiet | close(ops, self).
pile(L) is hook(psp, self, Id: text); pile([Id | L])
    | close(ops, self); if "a" in L then log(self, audit, yes) end; fetch(self, api, all, $token).
"""


@pytest.mark.parametrize(
    ("program", "claim", "holds"),
    [
        ("once", "hides $token from [audit, psp]", True),
        ("keep($token); once", "hides $token from audit", False),
        ("pile([])", "hides $token from audit", True),
        ("hook(psp, self, Id: text); pile([Id, Id, Id, $token])", "hides $token from audit", False),
        ("quiet", "hides hook(psp, self, _) from audit", True),
    ],
)
def test_it_holds_unless_the_secret_gets_into_what_is_tested(program, claim, holds):
    assert (verdict(SPEC, program, claim).verdict == "holds") is holds


TOTALS = """agent me. input token: text. input pin: 1..9.
message ask(From, To, Key). message use(From, To, Key, Token). message answer(From, To, What). message close(From, To).
ask(_, self, K) causes asked(K), priced(K, $pin).
serve is ask(ann, self, K: 1..*); use(self, api, K, $token);
         if {} < 3 then answer(self, ann, yes) else answer(self, ann, no) end; serve
    | close(ann, self).
"""


@pytest.mark.parametrize(
    ("total", "secret", "holds"),
    [
        ("count {done(use(self, api, K, _))}", "$token", True),
        ("count {asked(_)}", "$token", True),
        ("sum {X : done(ask(ann, self, X)), X >= K}", "$token", True),
        ('count {done(use(self, api, K, "a"))}', "$token", False),
        ("sum {X * $pin : done(ask(ann, self, X)), X >= K}", "$pin", False),
        ("sum {P : priced(X, P), X >= K}", "$pin", False),
        ("count {asked(X), X >= K + $pin}", "$pin", False),
    ],
)
def test_it_holds_with_a_total_unless_the_secret_gets_into_that(total, secret, holds):
    assert (verdict(TOTALS.format(total), "serve", f"hides {secret} from ann").verdict == "holds") is holds
