"""Makes capsules and environments from their specs."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from planner.agents.member import USER, Member
from planner.agents.negotiation.agent_description import Description, Types, read_description, read_method, read_types
from planner.agents.negotiation.backends.base import Backend
from planner.agents.negotiation.capsule import Capsule
from planner.agents.negotiation.directory import Directory
from planner.agents.negotiation.environment import Environment
from planner.agents.negotiation.spec_facts import Facts, error, path_in
from planner.language.messages import shown, suggest
from planner.model.ast.theory import Rule, Theory
from planner.model.diagnostics import DylogError
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, show
from planner.runtime.transports.peers_file import Peer, read_peers
from planner.runtime.transports.python_actions import load_functions

_CAPSULE, _ENVIRONMENT = ("capsule", 1), ("environment", 1)
_SHARED_WORDS = {("about", 1), ("capability", 1), ("type", 2), ("timeout", 1)}
_CAPSULE_WORDS = frozenset(
    {_CAPSULE, ("method", 3), ("update", 3), ("undo", 2), ("lease", 1), ("bid", 2), ("declines", 2), ("conflicts", 2)}
    | _SHARED_WORDS
)
_ENVIRONMENT_WORDS = frozenset(
    {_ENVIRONMENT, ("method", 2), ("update", 2), ("offers", 2), ("proxy", 2), ("splits", 3)}
    | {("means", 2), ("converts", 4), ("forbids", 2), ("aggregates", 3)}
    | _SHARED_WORDS
)
_CALL_SECONDS, _REPLY_SECONDS, _USER_SECONDS = 30, 10, 600


def is_negotiator(theory: Theory) -> bool:
    return not theory.queries and (_CAPSULE in theory.rules or _ENVIRONMENT in theory.rules)


def is_capsule(theory: Theory) -> bool:
    return is_negotiator(theory) and _CAPSULE in theory.rules


class NegotiatorBuilder:
    """`user_is_present` says whether anyone answers for the user."""

    def __init__(
        self, theories: Sequence[Theory], peers: Mapping[str, Peer], conversation: str, user_is_present: bool
    ) -> None:
        self._facts: dict[Term, Facts] = {theory.agent: Facts(theory) for theory in theories}
        self._peers, self._conversation, self._user_is_present = peers, conversation, user_is_present
        environments = [x.agent for x in theories if is_negotiator(x) and not is_capsule(x)]
        self._inside: dict[Term, list[Struct]] = {name: self._listed(self._facts[name]) for name in environments}

    def member(self, theory: Theory) -> Member:
        facts = self._facts[theory.agent]
        if theory.agent in self._inside:
            facts.require_only(_ENVIRONMENT_WORDS, "an environment")
            return self._environment(facts)
        facts.require_only(_CAPSULE_WORDS, "a capsule")
        description = self._description(theory.agent)
        if not description.methods:
            raise error(theory.rules[_CAPSULE][0].span, "the capsule has no `method` and no `update`")
        return Capsule(description, facts, self._backend(facts, description), self._conversation)

    def _listed(self, facts: Facts) -> list[Struct]:
        fact = facts.single("environment")
        assert fact
        agents, tail = t.split_list(fact.head.args[0])
        if tail is not t.NIL:
            raise error(fact.span, "`environment` takes the list of the agents inside")
        for agent in agents:
            if agent not in self._facts and show(agent) not in self._peers:
                hint = suggest(show(agent), map(show, self._facts)) or "give its spec too, or its address with --peer"
                raise error(fact.span, f"{shown(agent)} is not in the society", hint)
        return [agent for agent in dict.fromkeys(agents) if isinstance(agent, Struct)]

    def _around(self, agent: Term) -> list[Term]:
        return [name for name, inside in self._inside.items() if agent in inside]

    def _types(self, agent: Term, within: Collection[Term] = ()) -> Types:
        """Its own, and those of every environment around it."""
        facts = self._facts[agent]
        shared: dict[Term, Term] = {}
        if agent in within:
            raise error(facts.theory.rules[_ENVIRONMENT][0].span, f"{agent} would be inside itself")
        for outer in self._around(agent):
            for name, kind in self._types(outer, [*within, agent]).items():
                if shared.setdefault(name, kind) is not kind:
                    raise DylogError(f"the environments around {agent} give the type {shown(name)} two meanings")
        return read_types(facts, shared)

    def _description(self, agent: Term) -> Description:
        facts = self._facts[agent]
        own = read_description(facts, self._types(agent), 3 if is_capsule(facts.theory) else 2)
        proxies = [fact.head.args[1] for fact in facts.stated("proxy", 2)] if agent in self._inside else []
        inside = [description for description in self._descriptions_inside(agent) if description.agent not in proxies]
        capabilities = [capability for description in (own, *inside) for capability in description.capabilities]
        methods = [method for description in (own, *inside) for method in description.methods]
        return own._replace(capabilities=list(dict.fromkeys(capabilities)), methods=methods)

    def _descriptions_inside(self, environment: Term) -> list[Description]:
        inside, facts = self._inside.get(environment, []), self._facts[environment]
        descriptions: dict[Term, Description] = {
            a: self._description(a) if a in self._facts else Description(a, "", [], []) for a in inside
        }
        for fact in facts.stated("offers", 2) if inside else ():
            agent, offer = fact.head.args
            description = descriptions[_inside(agent, inside, fact)]
            if isinstance(offer, Struct) and offer.key == ("capability", 1):
                descriptions[agent] = description._replace(capabilities=[*description.capabilities, offer.args[0]])
            elif isinstance(offer, Struct) and offer.key in (("method", 2), ("update", 2)):
                descriptions[agent] = description._replace(
                    methods=[*description.methods, read_method(offer, self._types(environment), fact)]
                )
            else:
                raise error(fact.span, "an agent offers a `method(…, …)`, an `update(…, …)` or a `capability(…)`")
        return list(descriptions.values())

    def _environment(self, facts: Facts) -> Environment:
        agent, around = facts.agent, self._around(facts.agent)
        if len(around) > 1:
            raise DylogError(f"the environment {agent} is inside both {around[0]} and {around[1]}")
        for fact in facts.stated("proxy", 2):
            _inside(fact.head.args[1], self._inside[agent], fact)
        outer = self._facts[around[0]].agent if around else USER
        # An environment has time-outs of its own, so it always replies.
        waits = dict.fromkeys(self._inside, math.inf) | {USER: _USER_SECONDS * self._user_is_present}
        seconds = facts.seconds("timeout") or _REPLY_SECONDS
        directory = Directory(facts, self._description(agent), self._descriptions_inside(agent), outer)
        return Environment(directory, self._conversation, lambda other: waits.get(other, seconds))

    def _backend(self, facts: Facts, description: Description) -> Backend:
        fact, seconds = facts.single("capsule"), facts.seconds("timeout") or _CALL_SECONDS
        assert fact
        kind = fact.head.args[0]
        if isinstance(kind, Struct) and kind.key == ("python", 1):
            from planner.agents.negotiation.backends.python import PythonBackend

            if not (path := path_in(fact, kind.args[0])).is_file():
                raise error(fact.span, f"there is no file `{path}`")
            return PythonBackend(load_functions(str(path)), facts, description, seconds)
        if isinstance(kind, Struct) and kind.key in (("sqlite", 1), ("sqlite", 2)):
            from planner.agents.negotiation.backends.sqlite import SqliteBackend

            for undo in facts.stated("undo", 2):
                raise error(undo.span, "a database needs no `undo`: its rows are put back as they were")
            database, *schema = [path_in(fact, name) for name in kind.args]
            return SqliteBackend(database, schema[0] if schema else None, fact, description, seconds)
        if isinstance(kind, Struct) and kind.key == ("http", 1) and isinstance(kind.args[0], str):
            from planner.agents.negotiation.backends.http import HttpBackend

            name = show(facts.agent)
            peer = self._peers.get(name, Peer())
            url = peer.url or read_peers(None, {name: kind.args[0]})[name].url
            return HttpBackend(replace(peer, url=url, timeout=seconds), facts, description)
        raise error(fact.span, 'a capsule holds python("FILE"), sqlite("FILE") or http("URL")')


def _inside(agent: Term, inside: Sequence[Struct], fact: Rule) -> Term:
    if agent not in inside:
        raise error(fact.span, f"{shown(agent)} is not inside this environment")
    return agent
