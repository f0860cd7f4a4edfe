"""Who can learn what: each secret and input against each agent, every pair put to the verifier."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from planner.analysis.verify import verify
from planner.analysis.views.flowchart.workflows import real_inputs, workflow_words
from planner.model.ast.theory import And, Compare, Condition, Flow, Property, Query, Theory
from planner.model.diagnostics import Span, Undecided
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Struct, Term, Type, Var, show
from planner.model.plans.graph import PlanGraph
from planner.model.results import Answer
from planner.model.semantics.context import follows_data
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


class Incoming(NamedTuple):
    """A message that may come. `head` names its arguments."""

    head: Struct
    has_fixed_sender: bool = False


def who_learns(theory: Theory, query: Query, plan: PlanGraph | None, timeout: float) -> Disclosure:
    subjects = own_subjects(theory, with_fields=True)
    if len(subjects) > MOST_SUBJECTS:
        subjects = own_subjects(theory, with_fields=False)
    if not subjects:
        return Disclosure([], 0)
    agents = traffic(theory, query, timeout)[0][:MOST_AGENTS]
    pairs = [(agent, subject) for subject in subjects[:MOST_SUBJECTS] for agent in (*agents, None)]
    questions = [learns(agent, subject, agents, query.span) for agent, subject in pairs]
    found = [answers(theory, query, graph, questions, timeout) for graph in ([None, plan] if plan else [None])]
    others = "anyone else" if agents else "anyone"
    rows = [
        Row(others if agent is None else show(agent), subject_text(theory, subject), tuple([each[n] for each in found]))
        for n, (agent, subject) in enumerate(pairs)
    ]
    return Disclosure(rows, len(subjects[MOST_SUBJECTS:]))


def answers(
    theory: Theory, query: Query, plan: PlanGraph | None, conditions: Sequence[Condition], timeout: float
) -> list[Answer]:
    """Whether each condition sometimes holds."""
    if not conditions:
        return []
    if query.is_guard and not follows_data(theory, theory.queries.values()):
        return ["unknown"] * len(conditions)  # its `any_calls` has been written without what the model sees
    questions = [Property("sometimes", "sometimes learns", query.span, condition) for condition in conditions]
    asking = replace(query, properties=(query.properties[0], *questions), minimize_cost=False)
    return [verdict.verdict for verdict in verify(theory, asking, plan, timeout).properties[1:]]


def own_subjects(theory: Theory, with_fields: bool) -> list[Term]:
    subjects = list(dict.fromkeys([secret.term for secret in theory.secrets]))
    for name in real_inputs(theory):
        subject = Struct(t.INPUT, (name,))
        subjects += _fields(subject, theory.inputs[name].type) if with_fields else [subject]
    return subjects


def subject_text(theory: Theory, subject: Term) -> str:
    words, is_input = workflow_words(theory), isinstance(subject, Struct) and subject.name == t.INPUT
    return words.input(show(subject)[1:]) if words and is_input else show(subject)


def _fields(subject: Struct, kind: Type) -> list[Struct]:
    """A record is followed by its fields, since each has origins of its own."""
    inner = kind.inner if isinstance(kind, types.Nullable) else kind
    names = inner.fields if isinstance(inner, types.Record) else ()
    return [subject, *[Struct(t.FIELD, (subject, name)) for name in names]]


def learns(agent: Term | None, subject: Term, named: Sequence[Term], span: Span) -> Condition:
    """With no agent, whether any but the named ones learns it."""
    if agent is not None:
        return Flow("learns", agent, subject, span)
    other = Var("Other", 10**9)  # no written variable has this index
    return And((Flow("learns", other, subject, span), *[Compare("!=", other, name, span) for name in named]), span)


def traffic(theory: Theory, query: Query, timeout: float) -> tuple[list[Term], list[Incoming]]:
    """The agents that are sent to by name, and the messages that may come: in doubt, all that are declared."""
    heads = {key: message.head for key, message in theory.messages.items()}
    try:
        graph = explore(Problem(theory, query), Budget(timeout))
    except Undecided:
        return [], list(map(Incoming, heads.values()))
    events = [edge.event for edge in graph.edges if edge.event]
    sent_to = dict.fromkeys([t.plain(event.term.args[1]) for event in events if event.kind == "send"])
    received = {event.term.key: None for event in events if event.kind == "receive"}
    if theory.life or any(location.unsupported for location in graph.locations):
        incoming = list(map(Incoming, heads.values()))
    else:
        from_anyone = {e.term.key for e in events if e.kind == "receive" and t.flags_of(e.term.args[0])}
        incoming = [Incoming(heads[key], key not in from_anyone) for key in received]
    return [agent for agent in sent_to if not t.flags_of(agent)], incoming
