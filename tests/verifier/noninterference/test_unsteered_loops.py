"""`hides` in a loop that keeps facts or a list, where the secret does not steer it."""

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
