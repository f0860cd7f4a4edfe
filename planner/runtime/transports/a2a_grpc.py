"""The channel for A2A's gRPC binding, which the SDK's client is given in place of an HTTP client.

gRPC has one status for a server that is down and for a connection that was lost in a call. So the channel connects
first, and a call that fails after that may have arrived. The library's own retries and proxies are off.
"""

from __future__ import annotations

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import grpc

from planner.runtime import limits
from planner.runtime.core.effects import Failure
from planner.runtime.transports.sdk_common import Attempt, AttemptAborted

_OPTIONS = {
    "grpc.enable_retries": 0,
    "grpc.service_config_disable_resolution": 1,
    "grpc.enable_http_proxy": 0,
    "grpc.use_local_subchannel_pool": 1,  # a shared connection would bring the back-off of an earlier attempt
    "grpc.max_receive_message_length": limits.RESPONSE_BYTES,
}
_TURNED_AWAY = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.UNIMPLEMENTED)


@asynccontextmanager
async def connected(target: str, attempt: Attempt) -> AsyncIterator[Any]:
    """`target` is a host and a port. It is called over TLS if the peer's `url` is."""
    peer, settings = attempt.peer, {"options": list(_OPTIONS.items()), "interceptors": [_Watcher(target, attempt)]}
    is_secure = str(peer.url).lower().startswith("https:")
    if is_secure:
        roots = peer.ca_file or ssl.get_default_verify_paths().cafile
        credentials = grpc.ssl_channel_credentials(Path(roots).read_bytes() if roots else None)
        channel = grpc.aio.secure_channel(f"dns:///{target}", credentials, **settings)
    else:
        channel = grpc.aio.insecure_channel(f"dns:///{target}", **settings)
    why = "the peer cannot be reached" + ", or its certificate could not be verified" * is_secure
    attempt.failure = Failure("unsent", f"{why} (no gRPC connection to {target})")
    async with channel:
        while (state := channel.get_state(try_to_connect=True)) != grpc.ChannelConnectivity.READY:
            if state == grpc.ChannelConnectivity.TRANSIENT_FAILURE:
                raise AttemptAborted
            await channel.wait_for_state_change(state)
        attempt.failure = None
        yield channel


class _Watcher(grpc.aio.UnaryUnaryClientInterceptor):  # type: ignore[misc]
    """Adds the token to each call, and tells the attempt what became of the call."""

    def __init__(self, target: str, attempt: Attempt) -> None:
        self._target, self._attempt = target, attempt

    async def intercept_unary_unary(self, continuation: Any, details: Any, request: Any) -> Any:
        attempt, method = self._attempt, details.method.decode().rpartition("/")[2]
        token = [("authorization", f"Bearer {attempt.peer.token}")] if attempt.peer.token else []
        attempt.note_call(f"gRPC {method} at {self._target}", has_effect := method != "GetTask")
        call = await continuation(details._replace(metadata=grpc.aio.Metadata(*details.metadata, *token)), request)
        if (status := await call.code()) in _TURNED_AWAY:
            attempt.note_refusal(f"the peer turned it away ({status.name}); check its address and token", has_effect)
        elif status != grpc.StatusCode.OK:
            attempt.failure = Failure("doubt", f"the call failed ({status.name} to gRPC {method} at {self._target})")
        return call
