"""`dylog audit`: the formats that it reads, and what it reports."""

import gzip
import json
from pathlib import Path

import pytest

from tests.cli.conftest import call  # noqa: F401

RULES = """tell cancel_order(self, shop, C) if order(C.id, O), customer(O.owner) as "Only one's own orders".
tell cancel_order(self, shop, C) if order(C.id, O), O.status = "pending" as "Only pending orders".
tell refund(self, shop, C) if C.amount <= 0.3 as "At most 0.30"."""
OWN, PENDING = "Only one's own orders", "Only pending orders"


def order(status="pending", owner="ann", id="o1"):
    return json.dumps({"id": id, "owner": owner, "status": status, "total": 19.99, "email": "a@example.org"})


CANCEL = ("cancel_order", {"id": "o1"}, order("cancelled"))
START = [("find_user", {"name": "Ann"}, '{"id": "ann"}'), ("get_order", {"id": "o1"}, order())]
STORY = [*START, CANCEL, CANCEL]
VERDICTS = ["allowed", "allowed", "allowed", "denied"]


def asks(*calls, key="c"):
    listed = [{"id": key, "function": {"name": name, "arguments": json.dumps(given)}} for name, given, _ in calls]
    return {"role": "assistant", "content": None, "tool_calls": listed}


def answers(step, key="c"):
    return {"role": "tool", "tool_call_id": key, "content": step[2]}


def chat(steps):
    return [{"role": "user", "content": "Hello"}, *[message for x in steps for message in (asks(x), answers(x))]]


def functions(steps):
    return [
        message
        for name, given, result in steps
        for message in (
            {"role": "assistant", "function_call": {"name": name, "arguments": json.dumps(given)}},
            {"role": "function", "name": name, "content": result},
        )
    ]


def responses(steps):
    return [
        item
        for n, (name, given, result) in enumerate(steps)
        for item in (
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "id": "fc", "call_id": f"c{n}", "name": name, "arguments": json.dumps(given)},
            {"type": "function_call_output", "call_id": f"c{n}", "output": [{"type": "input_text", "text": result}]},
        )
    ]


def hosted(steps):
    return [{"type": "mcp_call", "id": "m", "name": x, "arguments": json.dumps(y), "output": z} for x, y, z in steps]


def anthropic(steps, **marks):
    return [
        message
        for name, given, result in steps
        for message in (
            {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": name, "input": given}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": result, **marks}]},
        )
    ]


def json_lines(values):
    return "".join([json.dumps(value) + "\n" for value in values])


@pytest.fixture
def audit(call, policy):  # noqa: F811
    def run(content, *options, rules=RULES, name="log.json", actions=None):
        policy(rules)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        Path("actions.py").write_text(actions or "")
        return call("audit", "policy.dylog", name, "--actions", "actions.py", *options)

    return run


def verdicts(outcome):
    return [each["verdict"] for found in json.loads(outcome.out)["conversations"] for each in found["calls"]]


def test_the_json_has_each_call_of_each_conversation(audit):
    done = audit(json_lines([{"id": "a", "messages": chat(STORY)}, {"messages": []}]), "--json")
    calls = [{"tool": step[0], "verdict": "allowed", "rules": []} for step in STORY[:3]]
    calls += [{"tool": "cancel_order", "verdict": "denied", "rules": [PENDING]}]
    assert json.loads(done.out) == {"conversations": [{"id": "a", "calls": calls}, {"id": "log.json:2", "calls": []}]}
    assert done.status == 1


@pytest.mark.parametrize(
    "content",
    [
        functions(STORY),
        hosted(STORY),
        {"input": responses(STORY[:3]), "output": responses(STORY[3:])},
        {"system": "Be kind.", "messages": anthropic(STORY)},
        {"request": {"messages": chat(STORY[:3])}, "response": {"choices": [{"message": asks(CANCEL)}]}},
        [chat(STORY)],
        {"role": "user", "type": "support", "messages": chat(STORY)},
        {"conversations": [{"id": 1, "messages": chat(STORY)}]},
        json_lines(chat(STORY)),
        json_lines([{"type": "turn", "message": message} for message in anthropic(STORY)]),
        ("\ufeff" + json.dumps(chat(STORY), indent=2).replace("\n", "\r\n")),
        [message | {"raw": message} for message in chat(STORY)],
    ],
    ids=range(12),
)
def test_each_format_gives_the_same_verdicts(audit, content):
    assert verdicts(audit(content, "--json")) == VERDICTS


def test_a_file_may_be_compressed(audit):
    assert verdicts(audit(gzip.compress(json.dumps(chat(STORY)).encode()), "--json", name="log.json.gz")) == VERDICTS


def test_parallel_calls_are_judged_in_order_each_with_its_own_result(audit):
    same_ids = [asks(*STORY), *map(answers, STORY)]
    items = responses(STORY)
    results_reversed = [*items[1::3], *reversed(items[2::3])]
    assert verdicts(audit([same_ids, results_reversed], "--json")) == VERDICTS * 2


def test_a_result_that_never_came_leaves_undecided_only_what_depends_on_it(audit):
    done = audit([*chat(START), asks(CANCEL), *chat([("refund", {"id": "o1", "amount": 0.3}, "ok"), CANCEL])], "--json")
    assert (done.status, verdicts(done)[2:]) == (3, ["allowed", "allowed", "undecided"])


def test_a_broken_rule_denies_although_another_cannot_be_checked(audit):
    rules = RULES + "refund_reply(shop, self, ok, _) causes paid. tell refund(self, shop, _) if not paid."
    small, large = [("refund", {"id": "o1", "amount": amount}, "") for amount in (0.1, 0.1 + 0.2)]
    done = audit([asks(small), asks(small), asks(large)], "--json", rules=rules)
    assert verdicts(done) == ["allowed", "undecided", "denied"]


def test_malformed_arguments_and_unknown_tools_are_denied(audit):
    cut = asks(CANCEL)
    cut["tool_calls"][0]["function"]["arguments"] = '{"id": "o'
    done = audit([cut, *chat([("cancel_order", {"id": 1}, "no"), ("drop_all", {}, "")]), answers(CANCEL, "lost")])
    assert "3 calls in 1 conversation: 3 denied" in done.out and "does not know this tool" in done.out
    assert "`Request.id` is not of the type `text`" in done.out
    assert "log.json:1 [6]: this result answers no call" in done.err


def test_the_transcript_or_the_user_says_what_an_error_is(audit):
    failed = ("cancel_order", {"id": "o1"}, "Oops")
    marked = [*anthropic(START), *anthropic([failed], is_error=True), *anthropic([CANCEL])]
    actions = "def is_error(tool, result):\n    print('noise')\n    return result == 'Oops'"
    assert audit(marked).status == audit(chat([*START, failed, CANCEL]), "--json", actions=actions).status == 0
    assert audit(chat([*START, failed, CANCEL])).status == 3


def test_a_function_stands_in_for_the_tool_of_a_look_up(audit):
    story = chat([START[0], CANCEL])
    assert "no function stands in for get_order" in audit(story).out
    assert OWN in audit(story, actions=f"def get_order(id):\n    return {order(owner='bob')!r}").out


def test_an_old_call_is_not_judged_by_the_time_of_the_audit(audit):
    rules = RULES + "tell find_user(self, shop, _) if now(T), T < 2020-01-01T00:00:00Z."
    clock = "from datetime import datetime\ndef now():\n    return datetime.fromisoformat('2019-01-01T00:00Z')"
    assert [audit(chat(START), rules=rules, actions=actions).status for actions in ("", clock)] == [3, 0]


def test_it_goes_on_past_a_violation_and_counts_by_rule(audit):
    foreign = [START[0], ("get_order", {"id": "o1"}, order(owner="bob")), CANCEL, CANCEL]
    lines = audit(json_lines([{"id": "a\nb", "messages": chat(foreign)}, {"messages": chat(STORY)}])).out.splitlines()
    assert lines[:3] == ["a b", "  denied: call 2, cancel_order  log.json:1 messages[5].tool_calls[0]", f"    {OWN}"]
    assert lines[-4:] == [
        f"    2  denied     {PENDING}  policy.dylog:10",
        f"    1  denied     {OWN}  policy.dylog:9",
        "",
        "8 calls in 2 conversations: 5 allowed, 3 denied",
    ]


def test_a_transcript_stays_text_on_the_page(audit):
    markup = "<img src=x>"
    messages = [{"role": "user", "content": markup}, *chat([(markup, {markup: markup}, markup)])]
    audit({"id": markup, "messages": messages}, "--html", "report.html")
    page = Path("report.html").read_text()
    assert "<img" not in page and page.count("&lt;img src=x&gt;") == 10
    assert audit(chat(STORY), "--html", "log.json").status == 2


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "holds no conversation"),
        (json_lines([{"messages": []}]) + '{"messages": [', "log.json:2: this is not JSON"),
        ({"history": chat(STORY)}, "neither a conversation nor a message"),
        ([{"role": "user", "parts": [{"functionCall": {}}]}], "log.json:1 [0]: this message is in another format"),
        ([{"role": "assistant", "content": [{"type": "tool-call"}]}], '[0].content[0]: the type "tool-call"'),
        ([{"role": "model"}], 'the role "model" is none of'),
        ([{"role": "assistant", "content": [{"toolUse": {}}]}], "has no `type`"),
        ([{"role": "assistant", "tool_calls": [{"id": "c"}]}], "names no tool"),
        (gzip.compress(b"[]"), "end its name in .gz"),
        ({"messages": [], "completion": {"choices": [{"message": asks(CANCEL)}]}}, "completion: this holds a call"),
        ({"input": [], "output": json.dumps(responses(STORY))}, "output: this holds a call"),
        ([{"role": "assistant", "additional_kwargs": asks(CANCEL)}], "[0].additional_kwargs: this holds a call"),
        ([{"role": "assistant", "type": "function_call", "name": "refund"}], "in another format"),
    ],
    ids=range(13),
)
def test_what_cannot_be_read_is_refused_with_its_place(audit, content, words):
    done = audit(content)
    assert done.status == 2 and words in done.err and not done.out
