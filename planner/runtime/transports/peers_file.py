"""Reads and checks the peers' file: each agent's address, credentials and message mapping."""

from __future__ import annotations

import ipaddress
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from planner.language import parse_term, read_file
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import Struct, quote, show
from planner.runtime.secret_files import read_secret

if TYPE_CHECKING:
    import ssl

_TOKEN = re.compile(r"[\x21-\x7e]+")
HOST_AND_PORT = r"([A-Za-z0-9._-]{1,253}|\[[0-9A-Fa-f:.]+\]):[0-9]{1,5}"


class Secret(msgspec.Struct, forbid_unknown_fields=True):
    env: str | None = None
    file: str | None = None


class Header(msgspec.Struct, forbid_unknown_fields=True):
    """With a `prefix`, the header is a list, and what is meant is the rest of each item that starts so."""

    header: str
    prefix: str = ""


class Webhooks(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """How a peer signs its webhooks, and where they say what they are. A string is a path of fields in the body."""

    scheme: Literal["standard", "github", "stripe", "shopify", "hmac"]
    secret: Secret | list[str | Secret]  # once the file is read, the list of their values
    header: str
    conversation: str | Header | list[str | Header]
    matches: str | list[str] = []
    kind: str | Header  # empty if the peer sends one kind alone
    kinds: dict[str, str] = {}
    id: str | Header | None = None
    algorithm: Literal["sha1", "sha256", "sha384", "sha512"] = "sha256"
    encoding: Literal["hex", "base64"] = "hex"
    prefix: str = ""
    timestamp: Header | None = None
    signed: str | None = None
    tolerance: Annotated[float, msgspec.Meta(gt=0, le=10**9)] = 300

    def __repr__(self) -> str:
        return f"<Webhooks by {self.scheme}>"


_SCHEMES: dict[str, dict[str, Any]] = {
    "standard": {
        "header": "webhook-signature",
        "prefix": "v1,",
        "encoding": "base64",
        "timestamp": {"header": "webhook-timestamp"},
        "signed": "{id}.{timestamp}.{body}",
        "id": {"header": "webhook-id"},
        "kind": "type",
    },
    "github": {
        "header": "X-Hub-Signature-256",
        "prefix": "sha256=",
        "id": {"header": "X-GitHub-Delivery"},
        "kind": {"header": "X-GitHub-Event"},
    },
    "stripe": {
        "header": "Stripe-Signature",
        "prefix": "v1=",
        "timestamp": {"header": "Stripe-Signature", "prefix": "t="},
        "id": "id",
        "kind": "type",
    },
    "shopify": {
        "header": "X-Shopify-Hmac-Sha256",
        "encoding": "base64",
        "id": {"header": "X-Shopify-Webhook-Id"},
        "kind": {"header": "X-Shopify-Topic"},
    },
}
"""The defaults of each scheme."""


class Reply(msgspec.Struct, forbid_unknown_fields=True):
    messages: list[str]
    when: dict[str, Any] = {}


class Call(msgspec.Struct, forbid_unknown_fields=True):
    message: str
    tool: str | None = None
    arguments: dict[str, Any] = {}
    text: str | None = None
    data: dict[str, Any] | None = None
    idempotent: bool = False
    replies: list[Reply] = []


class Peer(msgspec.Struct, forbid_unknown_fields=True):
    """We present `token` to it, and it presents `accept_token` to us."""

    url: str | None = None
    grpc: str | None = None  # the host and port of an A2A agent's gRPC binding
    command: list[str] = []
    env: dict[str, str | Secret] = {}  # of the command
    transport: Literal["http", "fipa", "a2a", "mcp"] = "http"
    token: str | Secret | None = None
    accept_token: str | Secret | None = None
    credentials: dict[str, str | Secret] = {}  # of an imported service, by security scheme
    ca_file: str | None = None
    deduplicates: bool | None = None
    key_lifetime: Annotated[float, msgspec.Meta(gt=0)] = 86_400  # seconds for which it knows an idempotency key
    timeout: Annotated[float, msgspec.Meta(gt=0, le=86_400)] = 60
    protocol: str | None = None
    ontology: str | None = None
    calls: list[Call] = []
    webhooks: Webhooks | None = None

    def __repr__(self) -> str:
        return f"<Peer by {self.transport}>"

    def tls(self) -> ssl.SSLContext:
        """There is no way to turn verification off."""
        import ssl

        try:
            return ssl.create_default_context(cafile=self.ca_file)
        except OSError:
            raise DylogError(f"cannot read certificates from `{self.ca_file}`") from None

    @property
    def is_unencrypted(self) -> bool:
        address = urlsplit(self.url or "")
        hosts = [address.hostname, *([urlsplit(f"//{self.grpc}").hostname] if self.grpc else [])]
        return address.scheme == "http" and not all(is_loopback(host or "") for host in hosts)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def agent_named(name: str) -> Struct:
    try:
        agent = parse_term(name, Struct("self"))
    except DylogError:
        agent = None
    if not isinstance(agent, Struct) or agent.flags:
        raise DylogError(f"{quote(name)} is not the name of an agent")
    return agent


def read_peers(path: str | None, urls: Mapping[str, str]) -> dict[str, Peer]:
    """`urls` add to the file, and take the place of its addresses."""
    peers = _read(path) if path else {}
    for written, url in urls.items():
        name = show(agent_named(written))
        peers[name] = replace(peers.get(name, Peer()), url=url, grpc=None, command=[], env={})
    for name, peer in peers.items():
        _check(name, peer)
    accepted = [peer.accept_token for peer in peers.values() if peer.accept_token]
    if len(set(accepted)) < len(accepted):
        raise DylogError("two peers have the same `accept_token`, so each could speak as the other")
    return peers


def _read(path: str) -> dict[str, Peer]:
    try:
        document = tomllib.loads(read_file(path).text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise DylogError(f"`{path}` is not valid TOML: {error}") from None
    tables = document.get("peers")
    if not isinstance(tables, dict) or len(document) > 1:
        raise DylogError(Diagnostic(f"`{path}` must hold only peers", hint="start each with `[peers.NAME]`"))
    peers, folder = {}, Path(path).parent
    for name, table in tables.items():
        try:
            peer = msgspec.convert(_with_defaults(table), Peer)
        except msgspec.ValidationError as error:
            raise DylogError(f"in `{path}`, peer {name}: {str(error).replace('`$.', '`')}") from None
        peers[show(agent_named(name))] = replace(
            peer,
            credentials={
                scheme: str(_secret(secret, f"the credential {quote(scheme)} of {name}", folder))
                for scheme, secret in peer.credentials.items()
            },
            env={
                key: _variable(value, f"the variable {quote(key)} of {name}", folder) for key, value in peer.env.items()
            },
            token=_secret(peer.token, f"the token of {name}", folder),
            accept_token=_secret(peer.accept_token, f"the accept_token of {name}", folder),
            ca_file=peer.ca_file and str(folder / peer.ca_file),
            webhooks=peer.webhooks and _with_secrets(peer.webhooks, f"the webhook secret of {name}", folder),
        )
    return peers


def _with_defaults(table: Any) -> Any:
    if not isinstance(table, dict) or not isinstance(webhooks := table.get("webhooks"), dict):
        return table
    return table | {"webhooks": _SCHEMES.get(str(webhooks.get("scheme")), {}) | webhooks}


def _with_secrets(webhooks: Webhooks, what: str, folder: Path) -> Webhooks:
    secrets = webhooks.secret if isinstance(webhooks.secret, list) else [webhooks.secret]
    values: list[str | Secret] = [_value(secret, what, folder) for secret in secrets]
    if not values or not all(values):
        raise DylogError(f"{what} is empty")
    return replace(webhooks, secret=values)


def _value(secret: str | Secret, what: str, folder: Path) -> str:
    if isinstance(secret, Secret):
        if (secret.env is None) == (secret.file is None):
            raise DylogError(f"{what} needs one of `env` and `file`")
        if secret.env is not None and secret.env not in os.environ:
            raise DylogError(f"{what} is to come from the environment, where its variable is not set")
        secret = os.environ[secret.env] if secret.env is not None else read_secret(str(folder / str(secret.file)), what)
    return secret.strip()


def _variable(value: str | Secret, what: str, folder: Path) -> str:
    return value if isinstance(value, str) else _value(value, what, folder)


def _secret(secret: str | Secret | None, what: str, folder: Path) -> str | None:
    secret = None if secret is None else _value(secret, what, folder)
    if secret is not None and not _TOKEN.fullmatch(secret):
        raise DylogError(f"{what} must be printable ASCII with no space, and not empty")
    return secret


def _check(name: str, peer: Peer) -> None:
    if peer.grpc is not None and (peer.transport != "a2a" or not re.fullmatch(HOST_AND_PORT, peer.grpc)):
        raise DylogError(f'peer {name}: `grpc` is a host and a port, as in "agent.example:50051", and goes with A2A')
    if peer.command and (peer.url or peer.transport != "mcp"):
        raise DylogError(f'peer {name}: `command` takes the place of `url`, and needs transport = "mcp"')
    if peer.env and not peer.command:
        raise DylogError(f"peer {name}: `env` goes with `command`")
    for key, value in peer.env.items():
        if not key or "=" in key or "\0" in f"{key}{value}":
            raise DylogError(f"peer {name}: an environment cannot hold the variable {quote(key)}, or its value")
    if peer.calls and peer.transport not in ("a2a", "mcp"):
        raise DylogError(f'peer {name}: `calls` need transport = "a2a" or "mcp"')
    if peer.url is None:
        return
    try:
        address = urlsplit(peer.url)
        valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        valid = False
    if not valid or not _TOKEN.fullmatch(peer.url):
        raise DylogError(f"the address of {name} is not an http:// or https:// URL")
    if "@" in address.netloc:
        raise DylogError(Diagnostic(f"the address of {name} holds a password", hint="use `token` in the peers' file"))
