"""Builds the transports to a plan's peers and functions, and checks that the plan lacks none.

A `Setup` holds the options that say where these are. It is stored with a conversation, so `resume` needs no options.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

import msgspec

from planner.importers.arazzo import binding_of
from planner.importers.services import services_of
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, show
from planner.model.plans import graph as plans
from planner.model.plans.interpreter import outputs
from planner.model.step import clock
from planner.runtime.core.effects import Effects, LocalEffects, Transport
from planner.runtime.transports.aliases import AliasedTransport, with_aliases
from planner.runtime.transports.peers_file import Peer, read_peers
from planner.runtime.transports.python_actions import Action, Functions, load_functions


class Setup(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where the peers and the functions are. Credentials stay in the peers' file, and are read again each time."""

    peers_file: str | None = None
    urls: dict[str, str] = {}
    actions_file: str | None = None
    listen: int | None = None
    host: str = "127.0.0.1"
    declared_servers: bool = False  # whether a workflow may call the servers that its descriptions name

    def with_overrides(self, peers: str | None, pairs: Iterable[str], actions: str | None, listen: int | None) -> Setup:
        """With a new peers' file, `NAME=URL` pairs, actions' file or port. A new address replaces the stored one."""
        new_peers = read_peers(peers, {}) if self.urls else {}
        moved = {name for name, peer in new_peers.items() if peer.url or peer.command}
        urls = {name: url for name, url in self.urls.items() if name not in moved}
        for pair in pairs:
            name, sign, url = pair.partition("=")
            if not sign or ":" in name:
                raise DylogError("--peer takes NAME=URL")
            urls[name] = url
        return Setup(
            os.path.abspath(peers) if peers else self.peers_file,
            urls,
            os.path.abspath(actions) if actions else self.actions_file,
            self.listen if listen is None else listen,
            self.host,
            self.declared_servers,
        )

    def for_plan(self, plan: plans.Plan) -> Setup:
        """Renames the sources of a workflow, as the user knows them, to the agents of its imported spec."""
        agents = binding.format.sources if (binding := binding_of(plan.theory)) else {}
        return msgspec.structs.replace(self, urls={agents.get(name, name): url for name, url in self.urls.items()})

    def peers(self) -> dict[str, Peer]:
        return read_peers(self.peers_file, self.urls)

    def functions(self) -> Functions:
        return load_functions(self.actions_file) if self.actions_file else {}


def connect(
    peers: dict[str, Peer],
    functions: Functions,
    threaded: bool = False,
    plan: plans.Plan | None = None,
    declared_servers: bool = False,
    warn: Callable[[str], None] = lambda text: None,
) -> LocalEffects:
    peers = with_aliases(peers, [plan.theory] if plan else [])
    services = _services(plan, peers, warn) if plan and services_of(plan.theory) else {}
    reached = {name: services.get(name) or _transport(name, x, plan) for name, x in peers.items() if x.url or x.command}
    transports = {name: AliasedTransport(name, each) if "@" in name else each for name, each in reached.items()}
    actions: dict[str, Transport] = {name: Action(function, threaded) for name, function in functions.items()}
    if plan and (binding := binding_of(plan.theory)):
        from planner.runtime.arazzo import effects

        sources, own = effects.connect(plan, binding, peers, declared_servers, warn)
        return LocalEffects(transports | sources, actions | own)
    return LocalEffects(transports, actions)


def _services(plan: plans.Plan, peers: dict[str, Peer], warn: Callable[[str], None]) -> dict[str, Transport]:
    from planner.runtime.services import connect

    try:
        return connect.connect(plan, peers, warn)
    except ImportError:
        raise missing_extra("mcp") from None


def _transport(name: str, peer: Peer, plan: plans.Plan | None) -> Transport:
    try:
        if peer.transport == "mcp":
            from planner.runtime.transports.mcp import McpTransport

            return McpTransport(name, peer)
        if peer.transport == "a2a":
            from planner.runtime.transports.a2a import A2aTransport

            return A2aTransport(name, peer)
    except ImportError:
        raise missing_extra(peer.transport) from None
    from planner.runtime.transports.http import HttpTransport

    return HttpTransport(peer, plan.theory.messages if plan else ())


def missing_extra(extra: str) -> DylogError:
    hint = f'in the checkout, run `pip install ".[{extra}]"`'
    return DylogError(Diagnostic(f"this needs the `{extra}` extra, which is not installed", hint=hint))


def require_complete(plan: plans.Plan, effects: Effects, served: bool = False, simulated: bool = False) -> None:
    """Finds what would stall the plan halfway, before its first message."""
    problems: list[Diagnostic] = []
    for node in plan.graph.nodes:
        if isinstance(node, plans.Act | plans.Sense):
            if node.event.key in plan.theory.messages:
                problems += _unsendable(node.event, effects, served or simulated)
            else:
                problems += _unbound(node, effects, simulated or clock.is_reading(plan.theory, node.event))
    if problems:
        raise DylogError(dict.fromkeys(problems))


def _unsendable(message: Struct, effects: Effects, optional: bool) -> list[Diagnostic]:
    receiver = message.args[1]
    if t.flags_of(receiver):
        return []
    name = show(receiver)
    if name not in effects.peers:
        hint = f"give it with --peer {name}=URL, or let --replies, --simulate or --interactive stand in"
        return [] if optional else [Diagnostic(f"the plan sends to {name}, who has no address", hint=hint)]
    mapping = getattr(effects.peers[name], "mapping", None) if isinstance(effects, LocalEffects) else None
    if mapping and not mapping.may_cover(message):
        return [Diagnostic(f"the peers' file has no call of {name} for {show(message)}")]
    return []


def _unbound(node: plans.Act | plans.Sense, effects: Effects, optional: bool) -> list[Diagnostic]:
    name = node.event.name
    if name not in effects.actions:
        hint = f"define `{name}` in the file of --actions, or in `actions=` from Python"
        return [] if optional else [Diagnostic(f"no function is bound to the action `{name}`", hint=hint)]
    given = sum(arg not in outputs(node) for arg in node.event.args)
    action = effects.actions[name] if isinstance(effects, LocalEffects) else None
    if isinstance(action, Action) and not action.accepts(given):
        return [Diagnostic(f"the function for `{name}` must take {given} argument{'s' * (given != 1)}")]
    return []
