"""From files to members: which files are agents, and what kind of member each one is."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from planner.agents.member import USER, Member
from planner.agents.negotiation.loader import Builder, is_capsule, is_helios
from planner.agents.negotiation.transactions import REPLIES
from planner.agents.society.plan_member import Player, Unplanned
from planner.agents.society.remote_member import Remote
from planner.agents.society.user_member import KINDS, User, at_the_terminal
from planner.analysis import load
from planner.language import parse_term
from planner.model.ast.theory import Query, Theory
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import Struct, Term, show
from planner.runtime import inputs
from planner.runtime.connection_setup import connect, require_complete
from planner.runtime.core.effects import Local
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.engine.simulated_peers import RandomPeer
from planner.runtime.transports.aliases import with_aliases
from planner.runtime.transports.peers_file import Peer, agent_named
from planner.runtime.wire import term_json


@dataclass
class Stage:
    """What all members are made with. `conversation` names this run, and `world` has the functions for actions."""

    theories: Sequence[Theory]
    conversation: str = "society"
    seed: int = 0
    queries: Sequence[str] = ()
    inputs: Mapping[str, Mapping[str, Term]] = field(default_factory=dict)  # by agent
    world: Local = field(default_factory=lambda: Local({}, {}))
    timeout: float = 30
    peers: Mapping[str, Peer] = field(default_factory=dict)
    secret: str = field(default="", repr=False)  # from which the tokens for peers are made
    sends: Sequence[Struct] = ()
    at_terminal: bool = False


def load_all(paths: Sequence[str]) -> list[Theory]:
    """A folder stands for its specs. A file that another of them uses is part of that one, and no member."""
    files = {os.path.realpath(file): file for path in paths for file in _files(path)}
    theories: dict[str, Theory] = {}
    errors: dict[str, DylogError] = {}
    for real, file in files.items():
        try:
            theories[real] = load.load_spec(file)
        except DylogError as error:
            errors[real] = error
    used = {os.path.realpath(source.name) for theory in theories.values() for source in theory.sources[1:]}
    if problems := [problem for real, error in errors.items() if real not in used for problem in error.diagnostics]:
        raise DylogError(dict.fromkeys(problems))
    found: dict[Struct, Theory] = {}
    for theory in [theory for real, theory in theories.items() if real not in used]:
        if (other := found.setdefault(theory.agent, theory)) is not theory:
            raise DylogError(f"`{other.sources[0].name}` and `{theory.sources[0].name}` are both {theory.agent}")
    if not found:
        raise DylogError("these files only use each other, so none of them is a member")
    return list(found.values())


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
    return {show(x.agent): inputs.from_command(x, _own(x, pairs), _own(x, files)) for x in theories if not is_helios(x)}


def _own(theory: Theory, items: Sequence[str]) -> list[str]:
    bare = [item.removeprefix(f"{theory.agent}.") for item in items]
    return [item for item in bare if item.partition("=")[0].removeprefix("$") in theory.inputs]


def cast(stage: Stage) -> list[Member]:
    for wanted in stage.queries:
        if not any(_named(theory, [wanted]) for theory in stage.theories):
            raise DylogError(f"no agent has a query called {wanted}")
    members = [member_of(theory, stage) for theory in stage.theories]
    members += _remotes(stage, {member.agent: member for member in members})
    return [*members, User(at_the_terminal)] if _asks_the_user(stage) else members


def _asks_the_user(stage: Stage) -> bool:
    """Unless a spec, a peer or `--send` speaks for the user. An environment asks only someone who is there."""
    others = [*[theory.agent for theory in stage.theories], *[term.args[0] for term in stage.sends]]
    if USER in others or show(USER) in stage.peers:
        return False
    asking = [theory for theory in stage.theories if KINDS.keys() & theory.messages.keys()]
    return bool(asking) or (any(map(is_helios, stage.theories)) and stage.at_terminal)


def _remotes(stage: Stage, local: Mapping[Term, Member]) -> list[Member]:
    """The address of a capsule is that of the service inside it."""
    capsules = [show(theory.agent) for theory in stage.theories if is_capsule(theory)]
    peers = {name: peer for name, peer in with_aliases(stage.peers, stage.theories).items() if name not in capsules}
    remotes: list[Member] = []
    for name, transport in connect(peers, {}).peers.items():
        if (agent := agent_named(name)) in local:
            raise DylogError(f"{name} has both a spec and an address")
        remotes.append(Remote(agent, transport, stage.conversation, stage.secret, peers[name].timeout, local.get))
    return remotes


def member_of(theory: Theory, stage: Stage) -> Member:
    if is_helios(theory):
        answers = any(term.key in REPLIES and term.args[0] is USER for term in stage.sends)
        attended = answers or _asks_the_user(stage) or any(other.agent is USER for other in stage.theories)
        return Builder(stage.theories, stage.peers, stage.conversation, attended).member(theory)
    if theory.life:
        from planner.agents.bdi.agent import BdiAgent

        query, given = query_of(theory, stage) if theory.queries else None, stage.inputs.get(show(theory.agent), {})
        return BdiAgent(theory, query, given, stage.world, stage.conversation, stage.seed, stage.timeout)
    return player_of(theory, stage)


def query_of(theory: Theory, stage: Stage) -> Query:
    named = _named(theory, stage.queries)
    if len(named) > 1:
        raise DylogError(Diagnostic(f"several queries of {theory.agent} are named", hint="write --query AGENT.NAME"))
    return theory.query(named[0] if named else None)


def _named(theory: Theory, queries: Sequence[str]) -> list[str]:
    bare = [query.removeprefix(f"{theory.agent}.") for query in queries]
    return [name for name in theory.queries if name in bare]


def player_of(theory: Theory, stage: Stage) -> Player:
    from planner.analysis.plan import find_plan

    planning = find_plan(theory, query_of(theory, stage), stage.timeout)
    if planning.plan is None:
        raise Unplanned(theory, planning)
    role = PlanRunner(planning.plan, stage.inputs.get(show(theory.agent), {}))
    if stage.world.actions:
        require_complete(role, stage.world, served=True)
    return Player(role, stage.conversation, stage.world, RandomPeer(stage.seed))
