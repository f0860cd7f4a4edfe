"""Predicts conflicts: before a plan is adopted, it is composed with the roles of the peers that it speaks to.

A conflict is a replayed run. To find none proves nothing, since the composition may have been `unknown`.
"""

from __future__ import annotations

import os
from dataclasses import replace
from typing import NamedTuple

from planner.analysis.load import load_spec
from planner.language.patterns import may_match
from planner.model.ast.theory import PeerSpec, Theory
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, show
from planner.model.plans import graph as plans
from planner.model.results import SequenceChart
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget


class Conflict(NamedTuple):
    """`message` is the last of ours before things go wrong, if there is one."""

    peer: Term
    message: Struct | None
    reason: str


class ConflictPredictor:
    def __init__(self, theory: Theory, timeout: float) -> None:
        assert theory.life
        self._timeout = timeout
        self._roles = [_role_of(theory, acquaintance) for acquaintance in theory.life.acquaintances]

    def conflict(self, plan: plans.Plan) -> Conflict | None:
        """A run in which a message cannot be taken, or in which this agent waits for ever."""
        acts = [node.event for node in plan.graph.nodes if isinstance(node, plans.Act)]
        receivers = [act.args[1] for act in acts if act.key in plan.theory.messages]
        met = [role for role in self._roles if any(may_match(to, role.theory.agent) for to in receivers)]
        if not met:
            return None
        from planner.verifier.composition.check import Composition
        from planner.verifier.composition.properties import Fit

        own = Problem(plan.theory, replace(plan.query, properties=plan.query.properties[:1]), plan.graph)
        composition = Composition([own, *met], Budget(self._timeout))
        # A message that cannot be taken also leaves us waiting, and says more about why.
        for check in (Fit.TAKEN, Fit.NO_DEADLOCK):
            chart = composition.finding(check).run
            if isinstance(chart, SequenceChart) and (
                found := _conflict_in(chart, plan.theory.agent, met[0].theory.agent)
            ):
                return found
        return None


def _conflict_in(chart: SequenceChart, agent: Struct, peer: Struct) -> Conflict | None:
    sent = [e.event.term for e in chart.entries if e.party == show(agent) and e.kind == "send" and e.event]
    refused = [t.plain(e.event.term) for e in chart.entries if e.kind in ("refuse", "drop") and e.event]
    has_ended = any(entry.party == show(agent) and entry.kind == "end" for entry in chart.entries)
    to_peers = [message for message in map(t.plain, sent) if isinstance(message, Struct)]
    to_peers = [message for message in to_peers if show(message.args[1]) in chart.parties]
    blamed = [message for message in to_peers if message in refused] or ([] if has_ended else to_peers)
    reason = chart.notes[0][0] if chart.notes else "the roles do not fit"
    if blamed:
        return Conflict(blamed[-1].args[1], blamed[-1], reason)
    return None if has_ended else Conflict(peer, None, reason)


def _role_of(theory: Theory, acquaintance: PeerSpec) -> Problem:
    span = acquaintance.span
    try:
        peer = load_spec(os.path.join(os.path.dirname(span.source.name), acquaintance.file))
        role = Problem(peer, peer.query(acquaintance.query))
    except DylogError as error:
        raise DylogError([replace(problem, span=problem.span or span) for problem in error.diagnostics]) from None
    if peer.life or peer.agent is theory.agent:
        raise DylogError(Diagnostic("a model is the role of another agent, with no reactions or decisions", span))
    return role
