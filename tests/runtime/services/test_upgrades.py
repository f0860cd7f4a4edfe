"""A server whose plan is newer than some of its conversations."""

from pathlib import Path

import pytest

from planner.runtime.server.upkeep import Policy
from tests.importers.arazzo.support import HANG_UP
from tests.importers.services.support import KEY, call, describe, operation
from tests.runtime.server.test_operating import Server
from tests.runtime.stubs import envelope, eventually, post

HEAD = "agent shop. message ask(From, To, What)."


def shop(program, use='use "{}" as psp.'):
    return f"{HEAD} {use.format(Path('api.json').resolve())} query sell: do ask(_, self, _); {program}."


@pytest.mark.parametrize("upgrade", ["a key", "no service"])
def test_a_call_is_made_as_the_plan_of_its_conversation_describes_it(dylog, server, upgrade):
    """The first attempt had no key, so the new description's key cannot make a repeat safe."""
    peers = Path("peers.toml").resolve()
    peers.write_text(f'[peers.psp]\nurl = "{server.url}/psp"')
    describe(operation("pay"))
    server.script["pay"] = [HANG_UP, 200]
    with Server(shop(call("pay")), Policy(), peers) as old:
        post(old.url, envelope(conversation_id="a"))
        eventually(lambda: server.requests)
    describe(operation("pay", parameters=[KEY]))
    with Server(shop(f"skip; {call('pay')}") if upgrade == "a key" else shop("skip", ""), Policy(), peers) as new:
        post(new.url, envelope(conversation_id="a"))
    assert ([each.target for each in server.requests], "in_doubt" in dylog("history", "--json").out) == (
        ["/psp/pay"],
        True,
    )
