"""Capsules around Python functions and HTTP services, and their strategies."""

import asyncio
import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from planner.runtime.journal import entries
from planner.runtime.journal.store import Journal
from tests.agents.societies import story, write

STORE = """
import asyncio, threading

def _log(line):
    with open("log", "a") as file:
        print(line, file=file)

def price(item): return {"tea": 3, "cake": 5}.get(item)
async def offer(item): await asyncio.sleep(0); return (item, 4)
def broken(): raise ValueError("private words")
def hang(): threading.Event().wait()
def order(item, count): _log(f"order {item} {count}"); return 70 + count
def cancel(item, count, number): _log(f"cancel {number}")
"""
SHOP = """
capsule(python("store.py")).
about("A shop.").
capability(food).
type(count, between(1, 9)).
method(price(name), int, "price").
method(offer([tea, cake]), deal(name, int), "offer").
method(broken, int, "broken").
update(order(name, count), int, "order").
undo(order, "cancel").

bid(order(tea, N), P) :- N < 5, P = 3 * N.
bid(order(Item, 1), result(price(Item))).
declines(thief, _).
conflicts(order(cake, _), order(cake, _)).
"""


@pytest.fixture
def shop(call):
    Path("store.py").write_text(STORE)
    write(shop=SHOP)


@pytest.mark.parametrize(
    ("sent", "reply"),
    [
        ("query(u, shop, [], price(tea))", "answer(shop, u, [], 3)"),
        ("query(u, shop, [], price(soup))", "reject(shop, u, [], no_answer)"),
        ("query(u, shop, [], offer(tea))", "answer(shop, u, [], deal(tea, 4))"),
        ("query(u, shop, [], offer(soup))", "reject(shop, u, [], ill_typed)"),
        ("query(u, shop, [], broken)", "reject(shop, u, [], failed)"),
        ("query(thief, shop, [], price(tea))", "reject(shop, thief, [], declined)"),
        ("plan(u, shop, [], order(tea, 2))", "evaluate(shop, u, [], 6)"),
        ("plan(u, shop, [], order(cake, 1))", "evaluate(shop, u, [], 5)"),
        ("plan(u, shop, [], order(tea, 7))", "reject(shop, u, [], no_bid)"),
        ("plan(u, shop, [], order(tea, 10))", "reject(shop, u, [], ill_typed)"),
    ],
)
def test_a_function_answers_and_its_capsule_bids(call, shop, sent, reply):
    told = story(call, sent)
    assert (told.status, told.trace, told.err) == (0, [sent, reply], "")
    assert not Path("log").exists()


def test_a_capsule_describes_itself_and_drops_what_is_no_request(call, shop):
    told = story(call, "query(u, shop, [], describe)", "hello(u, shop)", "begin(u, shop, t)")
    assert told.trace[1] == (
        'answer(shop, u, [], description("A shop.", [food], [method(price(name), int), '
        "method(offer([tea, cake]), deal(name, int)), method(broken, int), update(order(name, between(1, 9)), int)]))"
    )
    assert [message for message, _ in told.dropped] == ["hello(u, shop)", "begin(u, shop, t)"]


def test_effects_are_undone_latest_first_and_the_strategy_finds_conflicts(call, shop):
    orders = ["query(u, shop, [t], order(tea, 1))", "query(u, shop, [t], order(cake, 2))"]
    rival = ["begin(v, shop, [t])", "query(v, shop, [t], order(cake, 3))"]
    told = story(call, "begin(u, shop, [t])", *orders, *rival, "rollback(u, shop, [t])")
    assert told.to("v") == ["conflict(shop, v, [t], held)"]
    assert Path("log").read_text().splitlines() == ["order tea 1", "order cake 2", "cancel 72", "cancel 71"]


def test_a_function_that_hangs_is_given_up(call, shop):
    write(shop='capsule(python("store.py")). timeout(1). method(hang, int, "hang").')
    status, out, _ = call("society", ".", "--send", "query(u, shop, [], hang)")
    assert (status, out.splitlines()[1:]) == (
        0,
        ["% shop failed at `hang`: its function did not return in 1 s", "reject(shop, u, [], failed)"],
    )


def test_an_undoing_that_fails_stalls_the_society_until_it_works(call, shop):
    Path("store.py").write_text(STORE + "def cancel(*_): raise OSError\n")
    told = story(call, "begin(u, shop, [t])", "query(u, shop, [t], order(tea, 1))", "rollback(u, shop, [t])")
    assert (told.status, told.record["reason"]) == (4, "`undo` of shop: its function raised OSError")
    Path("store.py").write_text(STORE)
    assert call("resume").status == 0
    assert Path("log").read_text().splitlines() == ["order tea 1", "cancel 71"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('update(order(name, int), int, "order").', "nothing says how `order` is rolled back"),
        ('method(price(name), int, "prize").', "did you mean `price`?"),
        ('method(price, int, "price").', "must take no arguments"),
        ('update(order(name, int), int, "order"). undo(order, "price").', "must take 3 arguments"),
        ('method(broken, int, "broken"). undo(broken, "price").', "the name of one `update`"),
        ("", "has no `method`"),
    ],
)
def test_functions_are_checked_against_their_methods(call, shop, text, words):
    write(shop='capsule(python("store.py")).\n' + text)
    status, _, err = call("society", ".")
    assert (status, words in err) == (2, True), err


class Hotel(BaseHTTPRequestHandler):
    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self.server.seen.append((self.command, self.path, json.loads(body) if body else None))
        self.server.headers = self.headers
        status, content = self.server.answers.get(f"{self.command} {self.path}", (404, {}))
        if status is None and content:  # the response is lost, and the next request gets this one
            self.server.answers[f"{self.command} {self.path}"] = content
        if status:
            self.send_response(status)
            self.send_header("Content-Length", str(len(content := json.dumps(content).encode())))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_DELETE = handle_any

    def log_message(self, *_):
        pass


@pytest.fixture
def hotel(call):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hotel)
    server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
    server.answers = {
        "GET /v1/rooms/sea%20view%2F2": (200, {"room": {"kind": "double", "rates": [{"cents": 9}, {"cents": 8}]}}),
        "POST /v1/bookings": (201, {"id": 17}),
        "DELETE /v1/bookings/17": (200, {}),
    }
    methods = """
        method(room(text), room(name, list(int)), get("/rooms/{1}", ["room.kind", "room.rates.cents"])).
        update(stay(name, int), int, post("/bookings", "id", ["guest", "nights"])).
        undo(stay, delete("/bookings/{3}")).
    """
    write(hotel=f'capsule(http("{server.url}/v1")).' + methods)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


STAY = ["begin(u, hotel, [t])", "query(u, hotel, [t], stay(ann, 2))"]


def test_a_service_is_asked_and_rolled_back(call, hotel):
    rooms = [f'query(u, hotel, [], room("{name}"))' for name in ("sea view/2", "attic", "..")]
    assert story(call, *rooms, *STAY, "rollback(u, hotel, [t])").to("u") == [
        "answer(hotel, u, [], room(double, [9, 8]))",
        "reject(hotel, u, [], no_answer)",
        "reject(hotel, u, [], failed)",
        "answer(hotel, u, [t], 17)",
    ]
    assert hotel.seen[2:] == [
        ("POST", "/v1/bookings", {"guest": "ann", "nights": 2}),
        ("DELETE", "/v1/bookings/17", None),
    ]
    assert "Authorization" not in hotel.headers


def test_a_service_gets_its_token_and_can_report_a_conflict(call, hotel):
    hotel.answers["POST /v2/bookings"] = 409, {}
    Path("peers.toml").write_text(f'[peers.hotel]\nurl = "{hotel.url}/v2"\ntoken = "sesame"\n')
    assert story(call, *STAY, options=["--peers", "peers.toml"]).to("u") == ["conflict(hotel, u, [t], held)"]
    assert hotel.headers["Authorization"] == "Bearer sesame"


@pytest.mark.parametrize(("ruling", "posts"), [(["done", "--reply", "17"], 1), (["again"], 2)])
def test_an_update_whose_response_is_lost_is_not_repeated_unasked(call, hotel, ruling, posts):
    hotel.answers["POST /v1/bookings"] = None, None
    told = story(call, *STAY, "rollback(u, hotel, [t])")
    assert (told.status, told.record["status"]) == (4, "in_doubt")
    assert story(call, *STAY, "rollback(u, hotel, [t])").record["conversation"] == told.record["conversation"]
    assert call("resume", told.record["conversation"], "--in-doubt", "done").status == 2
    hotel.answers["POST /v1/bookings"] = 201, {"id": 17}
    assert call("resume", told.record["conversation"], "--in-doubt", *ruling).status == 0
    assert [verb for verb, *_ in hotel.seen] == ["POST"] * posts + ["DELETE"]


@pytest.mark.parametrize("status", [404, 409])
def test_a_repeated_update_that_is_turned_down_is_in_doubt(call, hotel, status):
    hotel.answers["POST /v1/bookings"] = None, (status, {})
    Path("peers.toml").write_text(f'[peers.hotel]\nurl = "{hotel.url}/v1"\ndeduplicates = true\n')
    told = story(call, *STAY, "rollback(u, hotel, [t])", options=["--peers", "peers.toml"])
    assert told.record["status"] == "in_doubt"
    assert call("resume", told.record["conversation"], "--in-doubt", "done", "--reply", "17").status == 0
    assert [verb for verb, *_ in hotel.seen] == ["POST", "POST", "DELETE"]


def test_a_call_that_cannot_get_through_can_be_abandoned(call, hotel):
    hotel.answers["DELETE /v1/bookings/17"] = 403, {}
    told = story(call, *STAY, "rollback(u, hotel, [t])")
    assert told.record["status"] == "stalled"
    status, out, _ = call("resume", told.record["conversation"], "--abandon")
    assert (status, out.splitlines()[-2:]) == (0, ["% hotel could not undo `stay`", "completed"])


def test_a_society_in_a_journal_of_the_first_version_is_taken_up(call, tmp_path):
    sample = (Path(__file__).parent / "society-v1.jsonl").read_text().replace("FOLDER", tmp_path.resolve().as_posix())
    charter, past = sample.encode().splitlines()
    Path("c.py").write_text("def take(): raise OSError\ndef drop(number): open(f'dropped {number}', 'w').close()\n")

    async def restore():
        with closing(Journal()) as journal:
            page = journal.new_society_log(charter, "old", "c", 0)
            for time, entry in entries.decode_entries(past):
                page.append(time, entry)

    asyncio.run(restore())
    assert (call("resume", "old").status, Path("dropped 7").exists()) == (0, True)


def test_an_undoing_has_a_key_of_its_own(call, shop):
    keyed = "def order(item, count, *, key): _log(key); return 7\ndef cancel(*given, key): _log(key)"
    Path("store.py").write_text(STORE + keyed)
    story(call, "begin(u, shop, [t])", "query(u, shop, [t], order(tea, 1))", "rollback(u, shop, [t])")
    done, undone = Path("log").read_text().split()
    assert undone == f"{done}/undo"
