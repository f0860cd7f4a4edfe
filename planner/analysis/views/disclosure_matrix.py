"""Who can learn what: each secret and input against each agent, every pair put to the verifier."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from planner.analysis.verify import verify
from planner.model.ast.theory import And, Compare, Condition, Flow, Property, Query, Theory
from planner.model.diagnostics import Span, Undecided
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Struct, Term, Type, Var, show
from planner.model.plans.graph import PlanGraph
from planner.model.results import Answer
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.solver.budget import Budget

MOST_AGENTS, MOST_SUBJECTS = 12, 12


class Row(NamedTuple):
    """The verdicts on `sometimes learns(agent, subject)`: over the protocol and, if there is one, over the plan."""

    agent: str
    subject: str
    answers: tuple[Answer, ...]


class Disclosure(NamedTuple):
    rows: list[Row]
    left_out: int  # secrets and inputs past MOST_SUBJECTS


def who_learns(theory: Theory, query: Query, plan: PlanGraph | None, timeout: float) -> Disclosure:
    subjects = list(dict.fromkeys([secret.term for secret in theory.secrets]))
    inputs = [(Struct(t.INPUT, (name,)), declared.type) for name, declared in theory.inputs.items()]
    fields = [field for subject, kind in inputs for field in _fields(subject, kind)]
    subjects += fields if len(subjects) + len(fields) <= MOST_SUBJECTS else [subject for subject, _ in inputs]
    if not subjects:
        return Disclosure([], 0)
    agents = _receivers(theory, query, timeout)[:MOST_AGENTS]
    pairs = [(agent, subject) for subject in subjects[:MOST_SUBJECTS] for agent in (*agents, None)]
    questions = [
        Property("sometimes", "sometimes learns", query.span, _learns(agent, subject, agents, query.span))
        for agent, subject in pairs
    ]
    asking = replace(query, properties=(query.properties[0], *questions), minimize_cost=False)
    reports = [verify(theory, asking, graph, timeout) for graph in ([None, plan] if plan else [None])]
    others = "anyone else" if agents else "anyone"
    rows = [
        Row(others if agent is None else show(agent), show(subject), tuple([r.properties[n].verdict for r in reports]))
        for n, (agent, subject) in enumerate(pairs, 1)
    ]
    return Disclosure(rows, len(subjects[MOST_SUBJECTS:]))


def _fields(subject: Struct, kind: Type) -> list[Struct]:
    """A record is followed by its fields, since each has origins of its own."""
    inner = kind.inner if isinstance(kind, types.Nullable) else kind
    names = inner.fields if isinstance(inner, types.Record) else ()
    return [subject, *[Struct(t.FIELD, (subject, name)) for name in names]]


def _learns(agent: Term | None, subject: Term, named: list[Term], span: Span) -> Condition:
    """With no agent, whether any but the named ones learns it."""
    if agent is not None:
        return Flow("learns", agent, subject, span)
    other = Var("Other", 10**9)  # no written variable has this index
    return And((Flow("learns", other, subject, span), *[Compare("!=", other, name, span) for name in named]), span)


def _receivers(theory: Theory, query: Query, timeout: float) -> list[Term]:
    """The agents that the protocol sends to by name."""
    with suppress(Undecided):
        edges = explore(Problem(theory, query), Budget(timeout)).edges
        receivers = [t.plain(edge.event.term.args[1]) for edge in edges if edge.event and edge.event.kind == "send"]
        return [agent for agent in dict.fromkeys(receivers) if not t.flags_of(agent)]
    return []
