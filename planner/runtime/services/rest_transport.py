"""Makes one HTTP request for each message to a service, and reads its response as the reply.

A response with any status is a reply, and the plan decides what follows. Without one the call is in doubt, and
`engine.retry` repeats it only if that is safe.
"""

from __future__ import annotations

from collections.abc import Mapping

from planner.importers.openapi.parameter_styles import Unsendable
from planner.importers.services.binding import Service
from planner.importers.services.replies import parsed
from planner.model.logic.terms import Struct
from planner.runtime.core.effects import Failure, Job, Receipt
from planner.runtime.rest.client import NoResponse, RestClient, inconclusive
from planner.runtime.rest.request import Request
from planner.runtime.rest.request_ledger import RequestLedger
from planner.runtime.services.replies import ReplyReader
from planner.runtime.services.requests import bytes_as_text, request_of
from planner.runtime.transports.peers_file import Peer


class RestTransport:
    def __init__(self, service: Service, peer: Peer, credentials: Mapping[str, str], replies: ReplyReader) -> None:
        self._service, self._credentials, self._replies = service, credentials, replies
        self._client, self._seconds = RestClient(peer), peer.timeout

    async def repeatable(self, job: Job) -> bool:
        try:
            return self._client.can_repeat(self._request(job.message.term))
        except Unsendable:
            return False

    async def close(self) -> None:
        await self._client.close()

    async def attempt(self, job: Job) -> Receipt | Failure:
        if job.kind == "poll":
            return Receipt(memo=job.memo)
        ledger = RequestLedger(job)
        ledger.note_unanswered(self._request)
        try:
            request = ledger.admit(self._request(job.message.term))
            response = await self._client.send(job, request, self._seconds)
        except Unsendable as problem:
            return Failure("failed", str(problem))
        if isinstance(response, Failure):
            return response
        if isinstance(response, NoResponse):
            return Failure("doubt", response.why)
        if failure := inconclusive(job, request, response):
            return failure
        body = parsed(response.text) if response.text and response.is_json else response.text
        body = bytes_as_text(response.binary) if response.binary else body
        return Receipt((self._replies.reply(job, response.status, body),), memo=ledger.memo_after(response))

    def _request(self, call: Struct) -> Request:
        if call.name not in self._service.operations or len(call.args) != 3:
            raise Unsendable(f"it is no operation of {self._service.service}")
        return request_of(self._service.operations[call.name], call, self._credentials)
