"""The health and the Prometheus metrics of a server. They hold counts, and no id or value of a conversation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from aiohttp import web

from planner.runtime.engine.engine import Engine

if TYPE_CHECKING:
    from prometheus_client import Metric

HEALTH, METRICS = "/health", "/metrics"


class Monitor:
    """It counts in plain integers, which the client library reads only when it is asked."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.stopped = Counter(dict.fromkeys(("completed", "broken", "stalled", "in_doubt"), 0))
        self.responses: Counter[int] = Counter()
        self.response_seconds = 0.0
        self.pruned = self.outages = 0

    @property
    def trouble(self) -> str | None:
        """Why callers are turned away, if they are."""
        engine = self._engine
        if engine.stopping or engine.failure:
            return "the server is stopping"
        return "the journal cannot be written" if engine.journal and engine.journal.outage else None

    def count_pruned(self, count: int) -> None:
        self.pruned += count

    async def handle(self, request: web.BaseRequest) -> web.Response:
        if request.path == HEALTH:
            trouble = self.trouble
            answer = {"status": "unavailable", "reason": trouble} if trouble else {"status": "ok"}
            return web.json_response(answer, status=503 if trouble else 200)
        if request.path != METRICS:
            return web.json_response({"error": f"only {HEALTH} and {METRICS} are here"}, status=404)
        from prometheus_client import CollectorRegistry, ProcessCollector
        from prometheus_client.exposition import choose_encoder

        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(registry), headers={"Content-Type": content_type})

    def collect(self) -> Iterator[Metric]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, SummaryMetricFamily

        yield GaugeMetricFamily("dylog_ready", "Whether callers are served.", int(not self.trouble))
        yield GaugeMetricFamily("dylog_conversations_open", "Conversations that are open.", len(self._engine.open))
        for name, text, label, counts in (
            ("dylog_conversations_stopped", "Conversations that have ended or halted.", "status", self.stopped),
            ("dylog_responses", "Responses to messages, polls and webhooks.", "code", self.responses),
        ):
            family = CounterMetricFamily(name, text, labels=[label])
            for value, count in counts.items():
                family.add_metric([str(value)], count)
            yield family
        spent = self.responses.total(), self.response_seconds
        yield SummaryMetricFamily("dylog_response_seconds", "Time to respond, long polls included.", *spent)
        if journal := self._engine.journal:
            halted = GaugeMetricFamily(
                "dylog_journal_halted", "Conversations that wait for a person.", labels=["status"]
            )
            for status, count in journal.count_halted().items():
                halted.add_metric([status], count)
            yield halted
            yield GaugeMetricFamily("dylog_journal_bytes", "The size of the journal's files.", journal.size())
            yield CounterMetricFamily("dylog_journal_outages", "Times that it could not be written.", self.outages)
            yield CounterMetricFamily("dylog_journal_pruned", "Conversations that this server pruned.", self.pruned)
