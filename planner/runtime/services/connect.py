"""Gives a transport to each imported service with an address. The servers in a description are never called."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

from planner.importers.services import services_of
from planner.importers.services.binding import Service
from planner.language.messages import code, suggest
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import Struct, show
from planner.model.plans.graph import Act, Plan
from planner.runtime.core.effects import Transport
from planner.runtime.rest.client import check_server
from planner.runtime.services.replies import ReplyReader
from planner.runtime.services.rest_transport import RestTransport
from planner.runtime.transports.peers_file import Peer


def connect(plan: Plan, peers: Mapping[str, Peer], warn: Callable[[str], None]) -> dict[str, Transport]:
    """Raises ImportError if a service of tools lacks the `mcp` extra."""
    replies, found = ReplyReader(plan, warn), dict[str, Transport]()
    for name, service in services_of(plan.theory).items():
        if (peer := peers.get(name)) and (peer.url or peer.command):
            _require_described(plan, service)
            found[name] = _transport(service, peer, replies)
    return found


def _transport(service: Service, peer: Peer, replies: ReplyReader) -> Transport:
    if peer.calls or peer.transport not in (("http", "mcp") if service.tools else ("http",)):
        raise DylogError(
            f"peer {service.service}: its description says how it is called, so drop `transport` and `calls`"
        )
    if service.tools:
        from planner.runtime.services.tool_transport import ToolTransport

        return ToolTransport(service, peer, replies)
    check_server(service.service, str(peer.url))
    return RestTransport(service, peer, _credentials(service, peer), replies)


def _require_described(plan: Plan, service: Service) -> None:
    known = {(name, 3) for name in (*service.operations, *service.tools)}
    for event in [node.event for node in plan.graph.nodes if isinstance(node, Act)]:
        if event.key in plan.theory.messages and event.args[1] is Struct(service.service) and event.key not in known:
            raise DylogError(f"the plan sends {show(event)}, which the description of {service.service} does not have")


def _credentials(service: Service, peer: Peer) -> dict[str, str]:
    """The peers' file wins over the environment."""
    for scheme in peer.credentials.keys() - set(service.schemes):
        hint = suggest(scheme, service.schemes) or f"it has {', '.join(map(code, service.schemes)) or 'none'}"
        raise DylogError(Diagnostic(f"{service.service} has no security scheme called {code(scheme)}", hint=hint))
    variables = {scheme: _variable(service.service, scheme) for scheme in service.schemes}
    found = {scheme: value for scheme, name in variables.items() if (value := os.environ.get(name, "").strip())}
    return found | {scheme: str(secret) for scheme, secret in peer.credentials.items()}


def _variable(service: str, scheme: str) -> str:
    return "".join([c if c.isalnum() else "_" for c in f"DYLOG_CREDENTIAL_{service}_{scheme}".upper()])
