"""`verify --with`: loads the peers of a role, composes them with it, and lists what the verdicts assume."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from planner.analysis import planfile
from planner.analysis.load import load_spec
from planner.analysis.soundness import executor_bounds, report
from planner.importers import arazzo
from planner.language import assumptions
from planner.model.ast.theory import Property, Query, Theory
from planner.model.diagnostics import Diagnostic, DylogError, Undecided
from planner.model.plans.graph import Plan, PlanGraph
from planner.model.results import Finding, Report, Verdict
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from planner.verifier.composition.check import Composition

_STARTS_AGAIN = "a late message can start a role again once it has ended; open the role with another message, or loop"
_SERVES_ON = "a party that serves goes on past a message that it does not take or read here; mend that first"


class Peer(NamedTuple):
    """With no `query`, it plays its only one, or the one that is called like the first role's."""

    theory: Theory
    query: str | None = None
    graph: PlanGraph | None = None


def as_peer(given: Theory | Plan | str | os.PathLike[str], load: Callable[[str], Theory] = load_spec) -> Peer:
    """A file is a plan or a spec, and the name of a spec may be followed by `:QUERY`."""
    if isinstance(given, Theory):
        return Peer(given)
    if isinstance(given, Plan):
        return Peer(given.theory, given.query.name, given.graph)
    name = os.fspath(given)
    path, _, query = name.rpartition(":")
    if path and query.isidentifier() and not os.path.exists(name):
        return Peer(load(path), query)
    return as_peer(planfile.read(name) if planfile.looks_like_plan(name) else load(name))


def verify_with(
    theory: Theory, query: Query, peers: Sequence[Peer], graph: PlanGraph | None = None, timeout: float = 30
) -> Report:
    roles = [Problem(theory, query, graph), *[Problem(p.theory, _played(p, query), p.graph) for p in peers]]
    _check(roles)
    budget = Budget(timeout)
    composition = Composition(roles, budget)
    return Report(query.name, verdicts_of(roles[0], composition), _trusted(roles, composition), stats=budget.stats)


def verdicts_of(first: Problem, composition: Composition) -> tuple[Verdict, ...]:
    def serves_on(prop: Property, finding: Finding) -> str | None:
        """A society has more runs than these where a server goes on. A misfit says so of the fit; lateness does not."""
        if finding.run or not composition.may_go_on:
            return None
        if composition.leaves_messages:
            return None if prop.kind == "fit" else _SERVES_ON
        return _STARTS_AGAIN

    return report.verdicts(first, composition.findings(), [serves_on], unseen="no run with these peers has it")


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
        spec = theory.sources[0].name
        if theory.agent in seen:
            hint = "each party needs a spec of its own, with its own name after `agent`"
            raise DylogError(Diagnostic(f"{seen[theory.agent]} and {spec} are both {theory.agent}", hint=hint))
        seen[theory.agent] = spec
        if arazzo.binding_of(theory):
            raise DylogError(f"{spec} is a workflow, whose services are not roles that it can be composed with")
        if theory.life:
            raise Undecided(f"{spec} has reactions or decisions beside its query, and those are not composed")


def _trusted(roles: Sequence[Problem], composition: Composition) -> tuple[Diagnostic, ...]:
    texts = ["each message arrives once, in the order of its channel, after any delay"]
    if unconnected_peers := composition.unconnected_peers:
        names, first = ", ".join(unconnected_peers), roles[0].theory.agent
        texts.append(f"{names}: no message passes between this side and {first}'s, so check the names of the agents")
    if composition.external_senders:
        texts.append(f"{', '.join(composition.external_senders)}: no role is given, so any wait for one is answered")
    if composition.hears_anyone:
        texts.append("a wait for a message from anyone hears these parties alone")
    if composition.leaves_messages:
        texts.append("a party plays its query once and stops at a message that it cannot take; one that serves goes on")
    if composition.may_loop:
        texts.append("a party in a loop does not put off for ever a message that it can send or read")
    bounds = [*executor_bounds.unread(composition.may_overflow), *executor_bounds.oversized(composition.sends)]
    own = assumptions(roles[0].theory, roles[0].query)
    flows = [item for item in own if item.kind in ("fresh", "local")]
    return (*[Diagnostic(text, severity="warning") for text in texts], *composition.trusted, *bounds, *flows)
