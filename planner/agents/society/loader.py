"""Builds the members of a society from its files: which files are agents, and what kind of member each one is."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from planner.agents.member import USER, Member, NoPlan
from planner.agents.negotiation.loader import NegotiatorBuilder, is_capsule, is_negotiator
from planner.agents.negotiation.transactions import REPLIES
from planner.agents.society.plan_member import PlanMember
from planner.agents.society.remote_member import RemoteMember
from planner.agents.society.user_member import KINDS, UserMember, at_the_terminal
from planner.analysis import load
from planner.language import parse_term
from planner.language.static.secret_places import shared_places
from planner.language.systems import IsSystem
from planner.model.ast.agent_rules import idle_query
from planner.model.ast.theory import Query, Theory
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import Struct, Term, show
from planner.model.plans.graph import Plan
from planner.model.results import Report
from planner.model.semantics.masking import SecretPlaces
from planner.runtime import inputs
from planner.runtime.connection_setup import connect, require_complete
from planner.runtime.core.effects import LocalEffects
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.engine.simulated_peers import RandomPeer
from planner.runtime.transports.aliases import with_aliases
from planner.runtime.transports.peers_file import Peer, agent_named
from planner.runtime.wire import term_json


@dataclass
class SocietyConfig:
    """What all members are made with. `conversation` names this run, and `effects` has the functions for actions."""

    theories: Sequence[Theory]
    conversation: str = "society"
    seed: int = 0
    queries: Sequence[str] = ()
    inputs: Mapping[str, Mapping[str, Term]] = field(default_factory=dict)  # by agent
    effects: LocalEffects = field(default_factory=lambda: LocalEffects({}, {}))
    timeout: float = 30
    peers: Mapping[str, Peer] = field(default_factory=dict)
    secret: str = field(default="", repr=False)  # from which the tokens for peers are made
    sends: Sequence[Struct] = ()
    at_terminal: bool = False
    selective: bool = False
    matches_senders: bool = True  # as in `entries.Opened`
    reports: dict[str, Report] = field(default_factory=dict)  # on the systems, by their files


def load_all(paths: Sequence[str]) -> list[Theory]:
    """A folder stands for its specs, and a system for its roles. A file that another of them uses is no member."""
    files = {os.path.realpath(file): file for path in paths for file in _files(path)}
    theories: dict[str, list[Theory]] = {}
    errors: dict[str, DylogError] = {}
    for real, file in files.items():
        try:
            theories[real] = _members_in(file)
        except DylogError as error:
            errors[real] = error
    used = {
        os.path.realpath(source.name) for own in theories.values() for theory in own for source in theory.sources[1:]
    }
    if problems := [problem for real, error in errors.items() if real not in used for problem in error.diagnostics]:
        raise DylogError(dict.fromkeys(problems))
    found: dict[Struct, Theory] = {}
    for theory in [theory for real, own in theories.items() if real not in used for theory in own]:
        if (other := found.setdefault(theory.agent, theory)) is not theory:
            raise DylogError(f"`{other.sources[0].title}` and `{theory.sources[0].title}` are both {theory.agent}")
    if not found:
        raise DylogError("these files only use each other, so none of them is a member")
    return list(found.values())


def _members_in(file: str) -> list[Theory]:
    try:
        return [load.load_spec(file)]
    except IsSystem as system:
        return load.load_roles(system)


def _files(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    if files := sorted(map(str, Path(path).glob("*.dylog"))):
        return files
    raise DylogError(f"the folder `{path}` has no .dylog file")


def read_value(text: str, option: str) -> Term:
    try:
        return term_json.checked(parse_term(text.strip().removesuffix("."), Struct("self"), option))
    except term_json.Malformed as problem:
        raise DylogError(f"{option} takes only values: {problem}") from None


def read_message(text: str, option: str = "--send") -> Struct:
    term = read_value(text, option)
    if not isinstance(term, Struct) or not term_json.is_name(term.name) or not _has_parties(term):
        raise DylogError(f"{option} takes a message, whose first two arguments are its sender and its receiver")
    return term


def _has_parties(term: Struct) -> bool:
    return len(term.args) >= 2 and all(isinstance(a, Struct) and term_json.is_name(a.name) for a in term.args[:2])


def read_inputs(theories: Sequence[Theory], pairs: Sequence[str], files: Sequence[str]) -> dict[str, dict[str, Term]]:
    """`NAME=…` is for every agent that has such an input, and `AGENT.NAME=…` for one."""
    for item in (*pairs, *files):
        if "=" not in item:
            raise DylogError("--input takes NAME=VALUE, and --input-file NAME=FILE")
        if not any(_own(theory, [item]) for theory in theories):
            raise DylogError(f"no agent has an input called {item.partition('=')[0]}")
    return {
        show(x.agent): inputs.from_command(x, _own(x, pairs), _own(x, files)) for x in theories if not is_negotiator(x)
    }


def _own(theory: Theory, items: Sequence[str]) -> list[str]:
    bare = [item.removeprefix(f"{theory.agent}.") for item in items]
    return [item for item in bare if item.partition("=")[0].removeprefix("$") in theory.inputs]


def build_members(config: SocietyConfig) -> list[Member]:
    for wanted in config.queries:
        if not any(_named(theory, [wanted]) for theory in config.theories):
            raise DylogError(f"no agent has a query called {wanted}")
    secrets = shared_places([(x, _played(x, config)) for x in config.theories if not is_negotiator(x)])
    members = [member_of(theory, config, secrets) for theory in config.theories]
    members += _remotes(config, {member.agent: member for member in members})
    return [*members, UserMember(at_the_terminal)] if _asks_the_user(config) else members


def _asks_the_user(config: SocietyConfig) -> bool:
    """Unless a spec, a peer or `--send` speaks for the user. An environment asks only someone who is there."""
    others = [*[theory.agent for theory in config.theories], *[term.args[0] for term in config.sends]]
    if USER in others or show(USER) in config.peers:
        return False
    asking = [theory for theory in config.theories if KINDS.keys() & theory.messages.keys()]
    return bool(asking) or (any(map(is_negotiator, config.theories)) and config.at_terminal)


def _remotes(config: SocietyConfig, local: Mapping[Term, Member]) -> list[Member]:
    """The address of a capsule is that of the service inside it."""
    capsules = [show(theory.agent) for theory in config.theories if is_capsule(theory)]
    peers = {name: peer for name, peer in with_aliases(config.peers, config.theories).items() if name not in capsules}
    remotes: list[Member] = []
    for name, transport in connect(peers, {}).peers.items():
        if (agent := agent_named(name)) in local:
            raise DylogError(f"{name} has both a spec and an address")
        remotes.append(
            RemoteMember(agent, transport, config.conversation, config.secret, peers[name].timeout, local.get)
        )
    return remotes


def member_of(theory: Theory, config: SocietyConfig, secrets: SecretPlaces) -> Member:
    if is_negotiator(theory):
        answers = any(term.key in REPLIES and term.args[0] is USER for term in config.sends)
        user_is_present = answers or _asks_the_user(config) or any(other.agent is USER for other in config.theories)
        return NegotiatorBuilder(config.theories, config.peers, config.conversation, user_is_present).member(theory)
    if theory.life:
        from planner.agents.bdi.agent import BdiAgent

        query, given = _played(theory, config), config.inputs.get(show(theory.agent), {})
        return BdiAgent(theory, query, given, config.effects, config.conversation, config.seed, config.timeout, secrets)
    return plan_member_of(theory, config, secrets)


def _played(theory: Theory, config: SocietyConfig) -> Query:
    return query_of(theory, config) if theory.queries or not theory.life else idle_query(theory)


def query_of(theory: Theory, config: SocietyConfig) -> Query:
    named = _named(theory, config.queries)
    if len(named) > 1:
        raise DylogError(Diagnostic(f"several queries of {theory.agent} are named", hint="write --query AGENT.NAME"))
    return theory.query(named[0] if named else None)


def _named(theory: Theory, queries: Sequence[str]) -> list[str]:
    bare = [query.removeprefix(f"{theory.agent}.") for query in queries]
    return [name for name in theory.queries if name in bare]


def _plan_of(theory: Theory, config: SocietyConfig) -> Plan:
    """A role that keeps its own properties in its system, whatever it chooses, needs no plan against just any peer."""
    from planner.analysis.plan import find_plan
    from planner.prover.residual.plan import residual_plan

    query = query_of(theory, config)
    if _is_proved_in_its_system(theory, config):
        query = replace(query, properties=query.properties[:1], lemmas=())
        if not query.minimize_cost and (residual := residual_plan(theory, query)):
            return Plan(theory, query, residual.plan)
    planning = find_plan(theory, query, config.timeout)
    if planning.plan is None:
        raise NoPlan(theory, planning)
    return planning.plan


def _is_proved_in_its_system(theory: Theory, config: SocietyConfig) -> bool:
    from planner.analysis.verify_roles import Search, verify_system

    file = theory.sources[0].name
    roles = [role for role in config.theories if role.sources[0].name == file and not role.life]
    if not theory.system or len(roles) != len(theory.system.roles):
        return False
    if not theory.query().properties[1:]:
        return True
    if file not in config.reports:
        config.reports[file] = verify_system(roles, Search(config.timeout, config.selective))
    return all(verdict for verdict in config.reports[file].properties if verdict.role == show(theory.agent))


def plan_member_of(theory: Theory, config: SocietyConfig, secrets: SecretPlaces) -> PlanMember:
    role = PlanRunner(_plan_of(theory, config), config.inputs.get(show(theory.agent), {}), secrets)
    if config.effects.actions:
        require_complete(role.plan, config.effects, served=True)
    return PlanMember(role, config.conversation, config.effects, RandomPeer(config.seed), config.matches_senders)
