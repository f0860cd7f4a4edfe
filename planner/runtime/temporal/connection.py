"""The connection to a Temporal server, and the payloads that pass over it. The server sees only ciphertext."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, TypeVar

import msgspec
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter, DefaultFailureConverterWithEncodedAttributes, PayloadCodec
from temporalio.envconfig import ClientConfig

from planner.model.diagnostics import Diagnostic, DylogError
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Failure, Job, Receipt
from planner.runtime.engine.durable_state import Status
from planner.runtime.journal import encryption, entries

T = TypeVar("T")
MAX_PAYLOAD_BYTES = 1_900_000  # Temporal takes no payload over 2 MiB
_ENCODING = b"binary/dylog-sealed-1"


class Start(msgspec.Struct):
    """With a `past`, the conversation goes on from an earlier run of its workflow."""

    role: bytes
    conversation: str
    seed: str
    patience: float | None
    past: list[entries.Timed] = []
    version: Literal[1] = 1
    webhooks: list[Message] = []  # for which the mailbox has had no room yet
    matches_senders: bool = False  # as in `entries.Opened`


class Capabilities(msgspec.Struct):
    """What a worker can reach, and why it will not start the plan."""

    peers: list[str] = []
    actions: list[str] = []
    problems: list[str] = []
    self_timed: list[str] = []
    plan: str = ""  # a digest, if the transports are made from the plan
    has_webhooks: bool = False
    matched_messages: list[str] = []  # those that hold a key of its webhooks


class JobInput(msgspec.Struct):
    """The `role` comes along only for a worker that does not know the `plan` yet, since it is large."""

    job: Job
    urls: dict[str, str]
    plan: str = ""
    role: bytes = b""


class AttemptOutput(msgspec.Struct):
    result: Receipt | Failure | None  # None if nothing was tried, as the worker needs the role


class Subscription(msgspec.Struct):
    """To the webhooks whose keys are in a message or, with none, in the conversation's id and inputs."""

    role: bytes
    conversation: str
    message: Message | None


class Progress(msgspec.Struct):
    """The trace, the messages set aside and the outputs are three texts of JSON Lines, which only grow.

    They may outgrow a payload, so `pages` has the next part of each. Earlier versions had `trace` and `set_aside`.
    """

    status: Status
    trace: list[str] = []
    reason: str | None = None
    problems: list[str] = []
    set_aside: list[str] = []
    pages: tuple[bytes, bytes, bytes] = (b"", b"", b"")
    has_more: bool = False


def decode(written: bytes, kind: type[T]) -> T:
    return msgspec.json.decode(written, type=kind, dec_hook=entries.decode_term)


class _EncryptingCodec(PayloadCodec):
    """It encrypts with the oldest key, which a worker has even if it was started before a rotation."""

    def __init__(self, keys: Sequence[encryption.Key]) -> None:
        self._keys, self._key = keys, keys[-1]

    def _decrypt(self, ciphertext: bytes) -> bytes:
        for key in self._keys[:-1]:
            with suppress(encryption.DecryptionFailed):
                return key.decrypt(ciphertext, _ENCODING)
        return self._key.decrypt(ciphertext, _ENCODING)

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        ciphertext = [self._key.encrypt(payload.SerializeToString(), _ENCODING) for payload in payloads]
        return [Payload(metadata={"encoding": _ENCODING}, data=data) for data in ciphertext]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        """Takes nothing unencrypted, so only a holder of the key can give a worker work."""
        return [Payload.FromString(self._decrypt(payload.data)) for payload in payloads]


def data_converter() -> DataConverter:
    return replace(
        DataConverter.default,
        payload_codec=_EncryptingCodec(encryption.load_keys(create=True)),
        failure_converter_class=DefaultFailureConverterWithEncodedAttributes,
    )


async def connect(address: str) -> Client:
    """Temporal's own variables and profile give the namespace, the API key and TLS."""
    logging.getLogger("temporalio").addHandler(logging.NullHandler())  # its tracebacks may hold values
    converter = data_converter()
    try:
        options: dict[str, Any] = {**ClientConfig.load_client_connect_config(), "target_host": address}
        return await Client.connect(**options, data_converter=converter)
    except (RuntimeError, ValueError):
        hint = "give it as HOST:PORT; `temporal server start-dev` starts one at 127.0.0.1:7233"
        raise DylogError(Diagnostic(f"cannot connect to a Temporal server at {address}", hint=hint)) from None
