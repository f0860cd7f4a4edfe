"""One script of calls through each framework, with the real package and a model that only reads the script out."""

import asyncio
import json
from typing import Annotated

import pytest

import planner

RULES = """tell cancel_order(self, shop, C) if order(C.id, O), customer(O.owner), O.status = "pending" as "Own orders".
refund_reply(shop, self, ok, _) causes refunded.
tell refund(self, shop, C) if not refunded, C.amount <= 19.99 as "One small refund"."""
SCRIPT = [  # the calls of one turn are made at the same time
    [("find_user", {"name": "Ann"})],
    [("cancel_order", {"id": "o2"})],
    [("cancel_order", {"id": "o1"})],
    [("cancel_order", {"id": "o1"})],
    [("refund", {"id": "missing", "amount": 1})],
    [("refund", {"id": "o1", "amount": 19.99})] * 2,
]
TURNS = [[(*call, f"c{n}-{k}") for k, call in enumerate(turn)] for n, turn in enumerate(SCRIPT)]


def functions(shop, made, refusal):
    from pydantic import BaseModel

    class User(BaseModel):
        id: str

    def find_user(name: str):
        """Finds a user."""
        return User(id=name.lower())

    def cancel_order(id: str):
        """Cancels an order."""
        made.append(("cancel_order", id))
        return shop.orders[id] | {"status": "cancelled"}

    def refund(id: str, amount: float):
        """Pays money back."""
        if id not in shop.orders:
            raise refusal("no such order")
        made.append(("refund", amount))
        return "paid"

    return [find_user, cancel_order, refund]


def with_openai_agents(session, tools_raising):
    agents = pytest.importorskip("agents", reason="needs the interop-tests extra")
    from agents.testing import ScriptedModel, assistant_message, function_call

    from planner.guard.adapters.openai_agents import guarded

    steps = [[function_call(name, json.dumps(args), call_id=id) for name, args, id in turn] for turn in TURNS]
    tools = guarded(session, map(agents.function_tool, tools_raising(LookupError)))
    agent = agents.Agent("support", model=ScriptedModel([*steps, [assistant_message("Done.")]]), tools=tools)
    run = asyncio.run(agents.Runner.run(agent, "Hello", run_config=agents.RunConfig(tracing_disabled=True)))
    return [str(item.output) for item in run.new_items if isinstance(item, agents.ToolCallOutputItem)]


def with_pydantic_ai(session, tools_raising):
    ai = pytest.importorskip("pydantic_ai", reason="needs the interop-tests extra")
    from pydantic_ai.models.function import FunctionModel

    from planner.guard.adapters.pydantic_ai import Guarded

    steps = iter([*[[ai.ToolCallPart(*call) for call in turn] for turn in TURNS], [ai.TextPart("Done.")]])
    model = FunctionModel(lambda messages, info: ai.ModelResponse(next(steps)))
    agent = ai.Agent(model, tools=tools_raising(ai.exceptions.ToolFailed), capabilities=[Guarded(session)])
    parts = [part for message in asyncio.run(agent.run("Hello")).all_messages() for part in message.parts]
    return [str(part.content) for part in parts if isinstance(part, ai.ToolReturnPart)]


def with_langchain(session, tools_raising, run=lambda agent, given: agent.invoke(given)):
    pytest.importorskip("langchain", reason="needs the interop-tests extra")
    from langchain.agents import create_agent
    from langchain.messages import AIMessage, ToolMessage
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.tools import StructuredTool, ToolException

    from planner.guard.adapters.langchain import Guarded

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    calls = [[{"name": name, "args": args, "id": id} for name, args, id in turn] for turn in TURNS]
    model = Scripted(messages=iter([*[AIMessage("", tool_calls=turn) for turn in calls], "Done."]))
    _, *others = tools_raising(ToolException)
    tools = [StructuredTool.from_function(function, handle_tool_error=True) for function in others]
    tools.append(StructuredTool.from_function(lambda name: {"id": name.lower()}, name="find_user", description="."))
    messages = run(create_agent(model, tools, middleware=[Guarded(session)]), {"messages": ["Hello"]})["messages"]
    return [message.text for message in messages if isinstance(message, ToolMessage)]


def with_async_langchain(*given):
    return with_langchain(*given, run=lambda agent, messages: asyncio.run(agent.ainvoke(messages)))


@pytest.mark.slow
@pytest.mark.parametrize("converse", [with_openai_agents, with_pydantic_ai, with_langchain, with_async_langchain])
def test_only_allowed_calls_are_made_and_the_model_is_told_why(policy, shop, converse, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    made, session = [], planner.Guard(policy(RULES)).session(call=shop)
    told = converse(session, lambda refusal: functions(shop, made, refusal))
    assert made == [("cancel_order", "o1"), ("refund", 19.99)]
    assert ["- Own orders" in text for text in told[:5]] == [False, True, False, True, False]
    assert sorted("- One small refund" in text for text in told[5:]) == [False, True]


@pytest.mark.slow
def test_a_tool_that_times_out_may_have_had_its_effect(policy, shop):
    session, made = planner.Guard(policy(RULES)).session(call=shop), []
    told = with_openai_agents(session, lambda _: functions(shop, made, TimeoutError))
    assert made == [("cancel_order", "o1")] and "what it changed is not known" in told[-1]


@pytest.mark.slow
def test_pydantic_ai_is_judged_by_the_names_in_the_schema(policy):
    ai = pytest.importorskip("pydantic_ai", reason="needs the interop-tests extra")
    from pydantic import BaseModel, Field
    from pydantic_ai.models.function import FunctionModel

    from planner.guard.adapters.pydantic_ai import Guarded

    class Request(BaseModel):
        id: str
        why: str = ""

    def by_model(request: Request):
        return "made"

    def by_alias(id: str, reason: Annotated[str, Field(alias="why")] = ""):
        return "made"

    guard = planner.Guard(policy('tell cancel_order(self, shop, C) if C.why != "spite".'))

    def is_made(function, why):
        steps = iter([ai.ToolCallPart("cancel_order", {"id": "o1", "why": why}), ai.TextPart("Done.")])
        model = FunctionModel(lambda messages, info: ai.ModelResponse([next(steps)]))
        tools = [ai.Tool(function, name="cancel_order")]
        run = asyncio.run(ai.Agent(model, tools=tools, capabilities=[Guarded(guard.session())]).run("Hello"))
        return run.all_messages()[2].parts[0].content == "made"

    assert is_made(by_model, "late") and not is_made(by_model, "spite") and not is_made(by_alias, "spite")


def made_by_pydantic_ai(session, function, text):
    ai = pytest.importorskip("pydantic_ai", reason="needs the interop-tests extra")
    from pydantic_ai.models.function import FunctionModel

    from planner.guard.adapters.pydantic_ai import Guarded

    steps = iter([ai.ToolCallPart("refund", text), ai.TextPart("Done.")])
    model = FunctionModel(lambda messages, info: ai.ModelResponse([next(steps)]))
    agent = ai.Agent(model, tools=[ai.Tool(function, name="refund")], capabilities=[Guarded(session)])
    return asyncio.run(agent.run("Hello")).all_messages()[2].parts[0].content


@pytest.mark.parametrize(
    ("field", "options"),
    [
        ("reason", {"alias": "why"}),
        ("reason", {"validation_alias": "why"}),
        ("why", {"serialization_alias": "reason"}),
        ("why", {"exclude": True}),
    ],
)
def test_pydantic_ai_hides_no_nested_field_from_a_rule(tmp_path, field, options):
    pydantic = pytest.importorskip("pydantic", reason="needs the interop-tests extra")
    kind = pydantic.create_model("Note", **{field: (str, pydantic.Field("spite", **options))})

    def refund(amount: float, notes: list[kind]):
        return "paid"

    notes = {"type": "array", "items": {"type": "object", "properties": {"why": {"type": "string"}}}}
    tools = [{"name": "refund", "inputSchema": {"type": "object", "properties": {"notes": notes}}}]
    (tmp_path / "s.json").write_text(json.dumps(tools))
    (tmp_path / "p.dylog").write_text("""agent me. use "s.json" as s. query q: do any_calls(s).
    tell refund(self, s, C) if not C.notes[_].why = "spite".""")
    guard = planner.Guard(tmp_path / "p.dylog")
    calls = [json.dumps({"amount": 5, "notes": [note]}) for note in ({"why": "late"}, {"why": "spite"}, {})]
    made = [made_by_pydantic_ai(guard.session(), refund, text) == "paid" for text in calls]
    assert made == ["alias" in options, False, False]


def made_by_openai_agents(session, function, text, model=None):
    agents = pytest.importorskip("agents", reason="needs the interop-tests extra")
    from agents.tool_context import ToolContext

    from planner.guard.adapters.openai_agents import guarded

    [tool] = guarded(session, [agents.function_tool(function, name_override="refund", strict_mode=False)])
    context = ToolContext(None, tool_name="refund", tool_call_id="c", tool_arguments=text)
    return asyncio.run(tool.on_invoke_tool(context, text))


def made_by_langchain(session, function, text, model=None):
    pytest.importorskip("langchain", reason="needs the interop-tests extra")
    from langchain.agents.middleware import ToolCallRequest
    from langchain_core.tools import StructuredTool

    from planner.guard.adapters.langchain import Guarded

    tool = StructuredTool.from_function(function, name="refund", description=".", args_schema=model)
    call = {"name": "refund", "args": json.loads(text), "id": "c", "type": "tool_call"}
    request = ToolCallRequest(call, tool, {}, None)
    return Guarded(session).wrap_tool_call(request, lambda given: tool.invoke(given.tool_call)).text


@pytest.mark.slow
@pytest.mark.parametrize("made", [made_by_openai_agents, made_by_langchain])
def test_rules_read_the_arguments_that_the_tool_gets(tmp_path, made, monkeypatch):
    pydantic = pytest.importorskip("pydantic", reason="needs the interop-tests extra")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")

    class Note(pydantic.BaseModel, populate_by_name=True):
        reason: str = pydantic.Field("spite", alias="why")

    class Request(pydantic.BaseModel):
        amount: float = pydantic.Field(500, alias="sum")

    def refund(amount: float = 500, note: Note | None = None):
        return f"paid {amount} {note and note.reason}"

    fields = {"amount": {"type": "number"}, "note": {"type": "object", "properties": {"why": {"type": "string"}}}}
    tools = [{"name": "refund", "inputSchema": {"type": "object", "properties": fields}}]
    (tmp_path / "s.json").write_text(json.dumps(tools))
    (tmp_path / "p.dylog").write_text("""agent me. use "s.json" as s. query q: do any_calls(s).
    tell refund(self, s, C) if C.amount != null implies C.amount < 100.
    tell refund(self, s, C) if C.note != null implies C.note.why != "spite".""")
    guard = planner.Guard(tmp_path / "p.dylog")
    assert made(guard.session(), refund, '{"amount": 5.5, "note": {"why": "late"}}') == "paid 5.5 late"
    rounded, by_name = '{"amount": 99.999999999999999999}', '{"amount": 5, "note": {"reason": "spite"}}'
    stopped = [("{}", None), (rounded, None), (by_name, None), ('{"amount": 5, "note": {}}', None)]
    stopped += [('{"amount": 5}', Request), ('{"sum": 500}', Request)] * (made is made_by_langchain)
    told = {text: made(guard.session(), refund, text, model) for text, model in stopped}
    assert {text: answer for text, answer in told.items() if "was not made" not in answer} == {}


def test_a_union_is_read_by_the_member_that_fits():
    from planner.guard.adapters.arguments import UNLISTED, as_read

    def member(tag, fee):
        return {"type": "object", "properties": {"by": {"const": tag}, "fee": {"default": fee}}}

    either = {"oneOf": [{"$ref": "#/$defs/Card"}, member("cash", 0), {"type": "null"}]}
    schema = {"properties": {"parts": {"items": either}}, "$defs": {"Card": member("card", 3)}}
    assert as_read({"parts": [{"by": "card"}, None]}, schema) == {"parts": [{"by": "card", "fee": 3}, None]}
    assert as_read({"parts": [{}]}, schema) == UNLISTED
