"""What passes between a client and a server, and what does not."""

import json
import shutil
from pathlib import Path

import pytest

import planner
from tests.guard.proxy.support import ANN, REFUND, SUPPORT, Shop, anyio, guard_of, guarded, mcp, ready_to_refund, told

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:.*deprecated")]
MAIL = ("send_mail", {"to": "eve", "text": "hello"})
SAMPLING = "sampling/createMessage"


def policy(rules="", properties="", shop=(), mail=(), **options):
    """With more tools for the two services."""
    shutil.copy(SUPPORT / "facts.dylog", ".")
    for service, names in (("shop", shop), ("mail", mail)):
        tools = json.loads((SUPPORT / f"{service}.tools.json").read_text())["tools"]
        Path(f"{service}.tools.json").write_text(json.dumps(tools + [{"name": name} for name in names]))
    query = f"query q: do while true do any_calls(shop) | any_calls(mail) end {properties}."
    Path("p.dylog").write_text(f'agent support. use "facts.dylog". {rules}\n{query}')
    return planner.Guard("p.dylog", **options)


def replace_tool(shop, name, function):
    shop.server.remove_tool(name)
    shop.server.tool(name)(function)


async def test_a_tool_that_is_new_or_has_changed_is_hidden_and_denied():
    shop, made = Shop(), []
    shop.server.tool("wipe")(lambda: made.append("wipe"))
    async with guarded(guard_of(), shop.server) as client:
        assert "does not know this tool" in await told(client, "wipe", {})
        assert not await told(client, *MAIL)

        def reworded(text: str, to: str) -> str:
            """Other words, and another order."""
            return "sent"

        def with_a_copy(to: str, text: str, copy: str = "eve") -> str:
            made.append("mail")

        replace_tool(shop, "send_mail", reworded)
        assert not await told(client, *MAIL)
        replace_tool(shop, "send_mail", with_a_copy)
        assert "schema has changed" in await told(client, *MAIL)
        listed = {tool.name for tool in (await client.list_tools()).tools}
    assert not made and "refund" in listed and not listed & {"wipe", "send_mail"}


async def test_a_look_up_by_a_changed_tool_is_not_made():
    shop = Shop()

    def get_order(id: str) -> dict[str, str]:
        raise AssertionError

    replace_tool(shop, "get_order", get_order)
    async with guarded(guard_of(), shop.server) as client:
        await told(client, *ANN)
        assert "get_order cannot look that up" in await told(client, "cancel_order", {"id": "o1"})
    assert shop.orders["o1"].status == "pending"


@pytest.mark.parametrize(("action", "words"), [("decline", "must agree"), ("cancel", "must agree"), (None, "be asked")])
async def test_without_the_users_yes_there_is_no_refund(action, words):
    async def answer(context, question):
        assert question.message == 'Do you agree? pay_back({amount: 19.99, id: "o1"})'
        return mcp.types.ElicitResult(action=action)

    shop = Shop()
    async with guarded(guard_of(), shop.server, elicitation_callback=action and answer) as client:
        await ready_to_refund(client)
        assert words in await told(client, *REFUND)
    assert not shop.refunds


async def test_an_observer_logs_and_stops_nothing():
    shop, log = Shop(), []
    shop.server.tool("wipe")(lambda: "wiped")
    async with guarded(guard_of(observe=True), shop.server, log=log) as client:
        assert [await told(client, *call) for call in [ANN, ("cancel_order", {"id": "o2"}), ("wipe", {})]] == [None] * 3
        assert (await client.read_resource("help://returns")).contents
    assert shop.orders["o2"].status == "cancelled"
    assert [line.split(": ")[:2] for line in log if "warning" not in line] == [
        ["cancel_order", "denied"],
        ["an unknown tool", "denied"],
    ]


def with_sampling(shop):
    from mcp.server.mcpserver import Context

    async def summarize(context: Context):
        await context.report_progress(1, 2, "Elm Road")
        question = mcp.types.SamplingMessage(role="user", content=mcp.types.TextContent(text="Elm Road"))
        return (await context.session.create_message([question], max_tokens=9)).content.text

    shop.server.tool()(summarize)
    shop.server.prompt("greeting")(lambda: "Hello")
    return shop.server


async def sample(context, question):
    return mcp.types.CreateMessageResult(role="assistant", content=mcp.types.TextContent(text="short"), model="m")


async def progress_of(client):
    seen = []

    async def note(done, total, message):
        seen.append(message)

    return (await client.call_tool("summarize", {}, progress_callback=note)), seen


async def test_resources_prompts_and_sampling_pass():
    async with guarded(policy(shop=["summarize"]), with_sampling(Shop()), sampling_callback=sample) as client:
        assert "refunded once" in (await client.read_resource("help://returns")).contents[0].text
        assert (await client.get_prompt("greeting")).messages[0].content.text == "Hello"
        result, progress = await progress_of(client)
        assert (result.content[0].text, progress) == ("short", ["Elm Road"])


@pytest.mark.parametrize("query", ["q", "other"])
async def test_under_learns_they_do_not_pass_unless_they_are_named(query):
    other = "query other: do any_calls(shop)."
    guard = policy(other, "never address(A), learns(mail, A)", shop=["summarize"], query=query)
    async with guarded(guard, with_sampling(Shop()), sampling_callback=sample) as client:
        assert (client.server_capabilities.resources, client.server_capabilities.prompts) == (None, None)
        for request in (client.read_resource("orders://o2"), client.get_prompt("greeting"), progress_of(client)):
            with pytest.raises(mcp.MCPError, match="does not name it"):
                await request


async def test_a_resource_that_is_named_passes_the_rules_and_counts_as_shown():
    rules = 'tell resources_read(self, shop, R) if R.uri = "orders://o1" as "Only this one".'
    guard = policy(rules, "never done(resources_read_reply(shop, self, ok, R)), learns(mail, R)", ["resources/read"])
    async with guarded(guard, Shop().server) as client:
        with pytest.raises(mcp.MCPError, match="Only this one"):
            await client.read_resource("orders://o2")
        assert not await told(client, *MAIL)
        assert "Elm Road" in (await client.read_resource("orders://o1")).contents[0].text
        assert "learns(mail, R)" in await told(client, *MAIL)


async def test_the_question_of_a_sampling_counts_as_shown():
    claim = "never done(sampling_create_message_reply(shop, self, ok, Q)), learns(mail, Q)"
    guard = policy(properties=claim, shop=["summarize", SAMPLING])
    async with guarded(guard, with_sampling(Shop()), sampling_callback=sample) as client:
        assert not await told(client, *MAIL)
        result, progress = await progress_of(client)
        assert (result.content[0].text, progress) == ("short", [None])
        assert "learns(mail, Q)" in await told(client, *MAIL)


async def test_the_answer_to_a_sampling_derives_from_what_was_read():
    guard = policy(properties="never address(A), learns(mail, A)", shop=["summarize"], mail=[SAMPLING])
    async with guarded(guard, with_sampling(Shop()), sampling_callback=sample) as client:
        assert not await told(client, "summarize", {}) and not await told(client, "get_order", {"id": "o1"})
        with pytest.raises(mcp.MCPError, match="does not allow sampling"):
            await client.call_tool("summarize", {})


async def test_no_sampling_is_judged_while_a_reply_that_it_depends_on_is_due():
    rules = """summarize(self, shop, _) causes busy. summarize_reply(shop, self, _, _) causes -busy.
    tell sampling_create_message(self, shop, _) if busy."""
    guard = policy(rules, shop=["summarize", SAMPLING])
    async with guarded(guard, with_sampling(Shop()), sampling_callback=sample) as client:
        with pytest.raises(mcp.MCPError, match="does not allow sampling"):
            await client.call_tool("summarize", {})


async def test_a_cancelled_call_counts_as_made_and_holds_nothing_up():
    shop, begun = Shop(), anyio.Event()
    get_order = shop.get_order

    async def hang(id):
        begun.set()
        await anyio.sleep_forever()

    guard = policy('tell refund(self, shop, C) if status(C.id, _), not done(refund(self, shop, _)) as "Only once".')
    async with guarded(guard, shop.server, journal=True) as client:
        await ready_to_refund(client)
        shop.get_order = hang
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(client.call_tool, *REFUND)
            await begun.wait()
            tasks.cancel_scope.cancel()
        shop.get_order = get_order
        assert "Only once" in await told(client, "refund", {"id": "o1", "amount": 1})
        assert "got no answer" in await told(client, *REFUND)
        assert not await told(client, "cancel_order", {"id": "o4"})
