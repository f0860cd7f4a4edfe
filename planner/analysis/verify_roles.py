"""Verifies a system, or a role with its peers: composes the roles, and lists what the verdicts assume."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from planner.analysis import planfile
from planner.analysis.load import System, distinct, load_spec
from planner.analysis.soundness import executor_bounds, report
from planner.importers import arazzo
from planner.importers.services import counted_without_id
from planner.language import assumptions
from planner.language.systems import IsSystem
from planner.model.ast.theory import Property, Query, Theory
from planner.model.diagnostics import Diagnostic, DylogError, Undecided
from planner.model.plans.graph import Plan, PlanGraph
from planner.model.results import Finding, Report, Verdict
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from planner.verifier.composition import input_cases
from planner.verifier.composition.check import Composition
from planner.verifier.composition.product.transitions import Mode, channel_kinds
from planner.verifier.composition.properties import Check

_STARTS_AGAIN = "a late message can start a role again once it has ended; open the role with another message, or loop"
_SERVES_ON = "a party that serves goes on past a message that it does not take or read here; mend that first"


class Peer(NamedTuple):
    """With no `query`, it plays its only one, or the one that is called like the first role's."""

    theory: Theory
    query: str | None = None
    graph: PlanGraph | None = None


class Search(NamedTuple):
    """`on_fault` is told the title of each property as soon as it is known to fail."""

    timeout: float = 30
    selective: bool = False
    stops_early: bool = False
    on_fault: Callable[[str], None] | None = None


def as_peer(given: Theory | System | Plan | str | os.PathLike[str], load: Callable[[str], Theory] = load_spec) -> Peer:
    """A file is a plan or a spec, and the name of a spec may be followed by `:QUERY`."""
    if isinstance(given, Theory | System):
        return Peer(given if isinstance(given, Theory) else load_spec(given))
    if isinstance(given, Plan):
        return Peer(given.theory, given.query.name, given.graph)
    name = os.fspath(given)
    path, _, query = name.rpartition(":")
    if path and query.isidentifier() and not os.path.exists(name):
        with suppress(IsSystem):  # then it is a role that is named
            return Peer(load(path), query)
    return as_peer(planfile.read(name) if planfile.looks_like_plan(name) else load(name))


def verify_with(
    theory: Theory, query: Query, peers: Sequence[Peer], graph: PlanGraph | None = None, search: Search | None = None
) -> Report:
    roles = [Problem(theory, query, graph), *[Problem(p.theory, _played(p, query), p.graph) for p in peers]]
    search = search or Search()
    mode, budget = Mode(None, search.selective), Budget(search.timeout)
    cases = _composed(roles, mode, budget, search)
    return Report(query.name, verdicts_of(roles[0], *cases), _trusted(roles, mode, cases), stats=budget.stats)


def verify_system(theories: Sequence[Theory], search: Search | None = None) -> Report:
    """The checks of fit, the system's properties, and each role's own."""
    roles, system, search = [Problem(x, x.query()) for x in theories], theories[0].system, search or Search()
    assert system
    mode, budget = Mode(system, search.selective), Budget(search.timeout)
    cases = _composed(roles, mode, budget, search)
    unseen = "no run of the system has it"
    verdicts = list(report.verdicts(roles[0], input_cases.merged([case.findings() for case in cases]), unseen=unseen))
    for who, role in enumerate(roles):
        own = report.verdicts(role, input_cases.merged([case.findings_of(who) for case in cases]), unseen=unseen)
        verdicts += [replace(verdict, role=str(role.theory.agent)) for verdict in own]
    trusted = _trusted(roles, mode, cases)
    return Report(system.name, tuple(verdicts), trusted, stats=budget.stats, subject="system")


def _composed(roles: Sequence[Problem], mode: Mode, budget: Budget, search: Search) -> list[Composition]:
    @cache  # several cases may break one check
    def on_fault(check: Check) -> None:
        if search.on_fault and check:
            search.on_fault(check.title if isinstance(check, Property) else f"`{check}`")

    _check(roles)
    return [
        Composition(case, budget, mode=mode, on_fault=on_fault, stops_early=search.stops_early)
        for case in input_cases.cases(roles)
    ]


def verdicts_of(first: Problem, *cases: Composition) -> tuple[Verdict, ...]:
    def serves_on(prop: Property, finding: Finding) -> str | None:
        """A society has more runs than these where a server goes on. A misfit says so of the fit; lateness does not."""
        going_on = [case for case in cases if case.may_go_on]
        if finding.run or not going_on:
            return None
        if all(case.leaves_messages for case in going_on):
            return None if prop.kind == "fit" else _SERVES_ON
        return _STARTS_AGAIN

    findings = input_cases.merged([case.findings() for case in cases])
    return report.verdicts(first, findings, [serves_on], unseen="no run with these peers has it")


def _played(peer: Peer, first: Query) -> Query:
    queries, spec = peer.theory.queries, peer.theory.sources[0].name
    name = peer.query or (first.name if len(queries) > 1 else None)
    if name is None or name in queries or not queries:
        return peer.theory.query(name)
    problem = f"has no query called {name}" if peer.query else "has several queries"
    raise DylogError(Diagnostic(f"{spec} {problem}", hint=f"write {spec}:QUERY, with one of {', '.join(queries)}"))


def _check(roles: Sequence[Problem]) -> None:
    seen: dict[object, str] = {}
    for theory in [role.theory for role in roles]:
        spec = theory.sources[0].title
        if theory.agent in seen:
            hint = "each party needs a spec of its own, with its own name after `agent`"
            raise DylogError(Diagnostic(f"{seen[theory.agent]} and {spec} are both {theory.agent}", hint=hint))
        seen[theory.agent] = spec
        if arazzo.binding_of(theory):
            raise DylogError(f"{spec} is a workflow, whose services are not roles that it can be composed with")
        if theory.life:
            raise Undecided(f"{spec} has reactions or decisions beside its query, and those are not composed")


def _channels(roles: Sequence[Problem], mode: Mode) -> list[str]:
    names, kinds = [role.theory.agent for role in roles], channel_kinds(roles, mode)
    texts = []
    for kind in dict.fromkeys(kinds.values()):
        pairs = [f"{names[a]} to {names[b]}" for (a, b), other in kinds.items() if other == kind]
        if len(pairs) == len(names) * (len(names) - 1):
            return [f"every channel is `{kind}`, and a message may take any time"]
        texts.append(
            f"the channel from {pairs[0]} is `{kind}`"
            if len(pairs) == 1
            else f"these channels are `{kind}`: {', '.join(pairs)}"
        )
    if len(kinds) < len(names) * (len(names) - 1):
        texts.append(f"each {'other ' * bool(kinds)}message arrives once, in the order of its channel, after any delay")
    return texts


def _queries(role: Problem, mode: Mode) -> list[Query]:
    """The role's own, and one for what the system asks."""
    return [role.query, *([replace(role.query, properties=mode.system.properties)] if mode.system else [])]


def _trusted(roles: Sequence[Problem], mode: Mode, cases: Sequence[Composition]) -> tuple[Diagnostic, ...]:
    unconnected = [peer for peer in cases[0].unconnected_peers if all(peer in case.unconnected_peers for case in cases)]
    return tuple(dict.fromkeys([item for case in cases for item in _trusted_in(roles, mode, case, unconnected)]))


def _trusted_in(
    roles: Sequence[Problem], mode: Mode, composition: Composition, unconnected_peers: Sequence[str]
) -> tuple[Diagnostic, ...]:
    texts = _channels(roles, mode)
    if unconnected_peers:
        names, first = ", ".join(unconnected_peers), roles[0].theory.agent
        texts.append(f"{names}: no message passes between this side and {first}'s, so check the names of the agents")
    if composition.external_senders:
        texts.append(f"{', '.join(composition.external_senders)}: no role is given, so any wait for one is answered")
    hides = mode.system and any(prop.kind == "hides" for role in roles for prop in role.query.properties)
    if hides and composition.external_senders:
        texts.append("for `hides`: an agent that has no role does not choose its messages by the secret")
    if composition.hears_anyone:
        texts.append("a wait for a message from anyone hears these parties alone")
    if composition.passes_through_outsiders:
        texts.append("the agents that have no role do not talk to each other")
    if composition.leaves_messages and not mode.system:
        texts.append("a party plays its query once and stops at a message that it cannot take; one that serves goes on")
    if servers := composition.started_from_outside:
        texts.append(f"{', '.join(servers)}: an agent that has no role does not start the query again after its end")
    if composition.may_loop:
        texts.append("a party in a loop does not put off for ever a message that it can send or read")
    if composition.may_loop and any(kind.lossy for kind in channel_kinds(roles, mode).values()):
        texts.append("a lossy channel does not lose every one of endlessly many messages")
    bounds = [*executor_bounds.unread(composition.may_overflow), *executor_bounds.oversized(composition.sends)]
    bounds += executor_bounds.unfit_values(composition.sends)
    bounds += distinct([item for role in roles for item in counted_without_id(role.theory, _queries(role, mode))])
    relied_on = roles if mode.system or composition.follows_data else roles[:1]
    own = [item for role in relied_on for item in assumptions(role.theory, role.query)]
    is_checked = mode.system and not composition.external_senders  # then only what is sensed is taken to be fresh
    flows = [
        item for item in own if item.kind in ("local", "sensed fresh") or (item.kind == "fresh" and not is_checked)
    ]
    return (*[Diagnostic(text, severity="warning") for text in texts], *composition.trusted, *bounds, *distinct(flows))
