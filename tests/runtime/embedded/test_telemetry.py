import logging

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import planner
from planner.runtime.embedded import telemetry
from tests.runtime import orders
from tests.runtime.orders import SECRET, Shop, event
from tests.runtime.samples import CARD

pytestmark = pytest.mark.anyio


async def test_spans_and_the_log_tell_what_happened_and_no_value(stub, caplog, monkeypatch):
    def ship(amount):
        raise ValueError(CARD)

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(telemetry, "_tracer", provider.get_tracer("dylog"))
    caplog.set_level(logging.DEBUG, "dylog")
    async with Shop(stub(orders.psp), ship=ship) as shop:
        await shop.order()
        with pytest.raises(planner.DylogError):
            await shop.deliver("a", "buyer", "rating", CARD)
        await shop.webhook("psp", *event("succeeded", age=1000))
        await shop.webhook("psp", *event("settled", amount=987654321))
        await shop.webhook("psp", *event("succeeded", amount=987654321))
        await shop.result("a")
    spans = {span.name: span for span in exporter.get_finished_spans()}
    assert spans["dylog.send"].parent.span_id == spans["dylog.start"].context.span_id
    assert dict(spans["dylog.send"].attributes) == {"dylog.conversation": "a", "dylog.step": "charge"}
    assert dict(spans["dylog.webhook"].attributes) == {
        "dylog.peer": "psp",
        "dylog.status": 200,
        "dylog.conversation": "a",
    }
    assert [name for name, span in spans.items() if not span.status.is_ok] == ["dylog.deliver", "dylog.perform"]
    assert {"conversation a: started", "conversation a: receive created"} <= set(caplog.messages)
    everything = caplog.text + "".join(span.to_json() for span in exporter.get_finished_spans())
    assert not any(value in everything for value in (CARD, SECRET, "987654321", "pay_a"))


async def test_it_runs_without_opentelemetry(stub, monkeypatch):
    monkeypatch.setattr(telemetry, "_HAS_SPANS", False)
    monkeypatch.delattr(telemetry, "_tracer")
    async with Shop(stub(orders.psp)) as shop:
        await shop.order()
        assert await shop.finish()
