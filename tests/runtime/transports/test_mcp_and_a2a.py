"""The cinema's plan against the servers of the official MCP and A2A SDKs."""

import json
import runpy
import socket
import sys
import threading
from contextlib import contextmanager

import pytest

import planner
from tests.paths import SPECS
from tests.runtime.samples import BOOKING, MESSAGES, PA, plan_file, planned, write
from tests.runtime.stubs import eventually, free_port

FOREIGN = SPECS / "cinema/foreign"
both = pytest.mark.parametrize("kind", ["mcp", "a2a"])


@contextmanager
def running(application_at):
    uvicorn = pytest.importorskip("uvicorn", reason="needs the interop-tests extra")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(application_at(url), log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        eventually(lambda: server.started)
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def peers_file(kind, *more):
    text = (FOREIGN / f"{kind}.toml").read_text()
    return write("peers.toml", text.replace("transport =", "".join([f"{line}\n" for line in more]) + "transport ="))


@pytest.fixture
def cinema(stack):
    """Gives the cinema's seats, and the options that reach it."""

    def start(kind, wrap=lambda application: application, card_url=None, settings=()):
        pytest.importorskip(kind, reason="needs the interop-tests extra")
        names = runpy.run_path(FOREIGN / f"{kind}_cinema.py")
        build = names.get("application") or (lambda url: names["server"].streamable_http_app())
        url = stack.enter_context(running(lambda url: wrap(build(card_url or url)))) + "/mcp" * (kind == "mcp")
        return names["SEATS"], ["--peers", peers_file(kind, *settings), "--peer", f"click_ticket={url}", "--json"]

    return start


@pytest.mark.slow
@both
def test_the_same_plan_takes_each_of_its_branches(call, cinema, kind):
    seats, options = cinema(kind)
    assert (json.loads(call("run", plan_file(PA), *options).out)["trace"], seats["akira"]) == (BOOKING, 39)
    seats["akira"] = 0
    assert json.loads(call("run", "plan.json", *options).out)["trace"][1:] == [
        "inform(click_ticket, pa, -available(akira))"
    ]
    del seats["akira"]
    assert json.loads(call("run", "plan.json", *options).out)["trace"][1:] == [
        "refuse_inform(click_ticket, pa, available(akira))"
    ]


@pytest.mark.slow
@both
def test_the_token_is_presented_and_a_refusal_can_be_resumed(call, cinema, kind, monkeypatch):
    def guarded(application):
        async def guard(scope, receive, send):
            if scope["type"] != "http" or (b"authorization", b"Bearer right") in scope["headers"]:
                return await application(scope, receive, send)
            await send({"type": "http.response.start", "status": 401})
            return await send({"type": "http.response.body"})

        return guard

    _, options = cinema(kind, guarded, settings=['token = { env = "CINEMA_TOKEN" }'])
    monkeypatch.setenv("CINEMA_TOKEN", "wrong")
    assert "stalled" in call("run", plan_file(PA), *options, "--id", "c").err
    monkeypatch.setenv("CINEMA_TOKEN", "right")
    assert json.loads(call("resume", "c", "--json").out)["trace"] == BOOKING


@both
def test_a_booking_whose_answer_is_lost_is_not_made_twice(call, cinema, kind):
    def losing(application):
        async def lose(scope, receive, send):
            async def send_unless_booked(message):
                if seats["akira"] == 40:
                    return await send(message)
                raise ConnectionError

            await application(scope, receive, send_unless_booked if scope["type"] == "http" else send)

        return lose

    seats, options = cinema(kind, losing, settings=["timeout = 20"])
    assert json.loads(call("run", plan_file(PA), *options, "--id", "c").out)["status"] == "in_doubt"
    assert json.loads(call("resume", "c", "--json").out)["status"] == "in_doubt"
    done = call("resume", "c", "--in-doubt", "done", "--reply", BOOKING[5], "--reply", BOOKING[6], "--json")
    assert (json.loads(done.out)["trace"], seats["akira"]) == (BOOKING, 39)


@both
def test_a_peer_that_is_down_is_not_in_doubt(call, kind):
    pytest.importorskip(kind, reason="needs the interop-tests extra")
    url = f"click_ticket=http://127.0.0.1:{free_port()}"
    done = call("run", plan_file(PA), "--peers", peers_file(kind), "--peer", url, "--patience", "0")
    assert (done.status, "stalled: " in done.err, "cannot be reached" in done.err) == (4, True, True)


def test_an_agent_card_cannot_send_us_elsewhere(call, cinema, stub):
    elsewhere = stub(lambda envelope: {})
    done = call("run", plan_file(PA), *cinema("a2a", card_url=elsewhere.url)[1])
    assert ("points to another address" in done.err, elsewhere.bytes) == (True, b"")


@pytest.mark.slow
def test_mcp_tools_behind_a_command():
    pytest.importorskip("mcp", reason="needs the interop-tests extra")
    command = f"command = {json.dumps([sys.executable, str(FOREIGN / 'mcp_cinema.py')])}"
    text = (FOREIGN / "mcp.toml").read_text().replace('url = "http://127.0.0.1:8001/mcp"', command)
    assert planner.run(planned(PA), peers=write("p.toml", text)).trace == BOOKING
    missing = planner.run(planned(PA), peers=write("p.toml", text.replace("mcp_cinema", "nothing")))
    assert (missing.status, "did not start" in missing.reason) == ("stalled", True)


ECHO = f"""agent me. input n: int. input note: text. {MESSAGES}
query q: do order(self, shop, pair($n, $note)); quote(shop, self, P: int); paid(shop, self, Text: text)."""
ECHO_CALL = """[peers.shop]
transport = "a2a"
url = "URL"
[[peers.shop.calls]]
message = "order(self, shop, pair(N, Note))"
data = { n = "{N}", note = "{Note}" }
[[peers.shop.calls.replies]]
when = { data = { n = "{P}", note = "{T}" } }
messages = ["quote(shop, self, P)", "paid(shop, self, T)"]
"""


def test_numbers_and_texts_come_back_from_a2a_as_they_went(stack):
    helpers = pytest.importorskip("a2a.helpers", reason="needs the interop-tests extra")
    names = runpy.run_path(FOREIGN / "a2a_cinema.py")

    async def echo(self, context, event_queue):
        await event_queue.enqueue_event(helpers.new_data_message(helpers.get_data_parts(context.message.parts)[0]))

    names["Cinema"].execute = echo
    peers = write("p.toml", ECHO_CALL.replace("URL", stack.enter_context(running(names["application"]))))
    result = planner.run(planned(ECHO), inputs={"n": 1250, "note": "{N}), X"}, peers=peers)
    assert result.ask("done(quote(shop, self, P)), done(paid(shop, self, T))") == [{"P": 1250, "T": "{N}), X"}]
    assert "would round" in planner.run(planned(ECHO), inputs={"n": 2**53 + 1, "note": ""}, peers=peers).reason


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('title = "{Film}"', 'title = "{Flim}"', "nothing gives Flim a value"),
        ("when = { error = true }", "when = { eror = true }", "`when` has `eror`"),
        ("-pay_by(credit_card))", "-pay_by(cheque))", "has no call of click_ticket for inform("),
        ('["inform(click_ticket, self, -', '["inform(bank, self, -', "must be a message from click_ticket to self"),
        ('tool = "book"', 'text = "book"', "has `tool` and `arguments`"),
    ],
)
def test_a_bad_mapping_is_refused_before_the_first_call(call, old, new, said):
    pytest.importorskip("mcp", reason="needs the interop-tests extra")
    peers = write("p.toml", (FOREIGN / "mcp.toml").read_text().replace(old, new))
    done = call("run", plan_file(PA), "--peers", peers, "--peer", f"click_ticket=http://127.0.0.1:{free_port()}")
    assert (done.status, said in done.err) == (2, True), done.err
