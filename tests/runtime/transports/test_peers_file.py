"""Reading the peers' file."""

import pytest

from tests.runtime.samples import (
    ASKER,
    plan_file,
    write,
)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[peers.shop", "not valid TOML"),
        ('[shop]\nurl = "x"', "must hold only peers"),
        ('[peers.shop]\nuri = "x"', "unknown field `uri`"),
        ('[peers.shop]\nurl = "shop:80"', "not an http:// or https:// URL"),
        ('[peers.shop]\nurl = "http://me:sesame@127.0.0.1"', "holds a password"),
        ('[peers.shop]\ntoken = "open sesame"', "printable ASCII"),
        ('[peers.shop]\ntoken = { env = "NO_SUCH_VARIABLE" }', "is not set"),
        ('[peers.a]\naccept_token = "sesame"\n[peers.b]\naccept_token = "sesame"', "the same `accept_token`"),
        ("[peers.Shop]", "not the name of an agent"),
    ],
)
def test_a_bad_peers_file(call, text, said):
    done = call("run", plan_file(ASKER), "--peers", write("p.toml", text))
    assert (done.status, said in done.err, "sesame" in done.err) == (2, True, False), done.err
