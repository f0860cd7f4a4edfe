"""What each party can learn of the secrets, the inputs and the values that the agent receives.

Each pair of a party and a subject that may be sent is put to the verifier. A pair is left out only if it is proved that
the party never learns the subject, and each party that is not named falls under "anyone else". So this never says less
than is true.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from planner.analysis.views.disclosure_matrix import (
    MOST_AGENTS,
    Incoming,
    Row,
    answers,
    learns,
    own_subjects,
    subject_text,
    traffic,
)
from planner.analysis.views.flowchart.workflows import workflow_words
from planner.model.ast.theory import DONE, And, Compare, Condition, Holds, Query, Step, Theory, parts
from planner.model.graphs import reachable
from planner.model.logic.terms import Key, Struct, Term, Var, show, variables

_FIRST_INDEX = 10**9 + 1  # past those of written variables, and of the one that `learns` makes
_ANYONE = Var("Who", _FIRST_INDEX)


class DataFlow(NamedTuple):
    """`rows` has each pair that is not ruled out."""

    agent: str
    parties: list[str]
    rows: list[Row]


def data_flow(theory: Theory, query: Query, timeout: float) -> DataFlow:
    """Over the protocol, which covers every plan."""
    receivers, incoming = traffic(theory, query, timeout)
    unsent = _never_sent(theory, query)
    named = receivers[:MOST_AGENTS]
    parties: dict[str, Term | None] = {show(agent): agent for agent in named}
    parties["anyone else" if named else "anyone"] = None
    own = [
        (party, subject_text(theory, subject), learns(agent, subject, named, query.span))
        for party, agent in parties.items()
        for subject in own_subjects(theory, with_fields=True)
    ]
    passed_on = [
        (party, *asked)
        for party, agent in parties.items()
        for message in incoming
        for asked in _passed_on(theory, query, message, agent, named, unsent)
    ]
    rows = []
    for pairs in (own, passed_on):  # apart, since `done` makes a harder problem of all that is asked with it
        found = answers(theory, query, None, [question for *_, question in pairs], timeout)
        rows += [Row(party, what, (x,)) for (party, what, _), x in zip(pairs, found, strict=True) if x != "fails"]
    return DataFlow(show(theory.agent), list(parties), list(dict.fromkeys(rows)))


def _never_sent(theory: Theory, query: Query) -> set[tuple[Key, int]]:
    """The positions in a workflow's replies from which no chain of calls and computations leads to a request.

    A compiled workflow hands values on only as arguments. A step with arguments in a policy might send any of them.
    """
    words, clauses = workflow_words(theory), [x for group in theory.procedures.values() for x in group]
    bodies = [query.program, *[clause.body for clause in clauses]]
    steps = [part for body in bodies for part in parts(body) if isinstance(part, Step)]
    if not words or theory.life or any(x.term.args and not x.span.source.marks for x in steps):
        return set()
    sources: dict[tuple[Struct, Var], list[tuple[Struct, Var]]] = {}
    sent, received = [], []
    for clause in clauses:
        for term in [part.term for part in parts(clause.body) if isinstance(part, Step)]:
            read = [[(clause.head, var) for var in variables(arg)] for arg in term.args]
            for callee in theory.procedures.get(term.key, ()):
                for parameter, given in zip(variables(callee.head), read, strict=False):
                    sources.setdefault((callee.head, parameter), []).extend(given)
            if term.name in words.binding.computations:
                sources.setdefault(read[-1][0], []).extend([x for given in read for x in given])
            elif term.name in words.replies:
                received += [((term.key, n), given) for n, given in enumerate(read)]
            elif term.key in theory.messages:
                sent += [x for given in read for x in given]
    live = set(reachable(sent, lambda place: sources.get(place, ())))
    passed_on = {position for position, given in received if not live.isdisjoint(given)}
    return {position for position, _ in received} - passed_on


def _passed_on(
    theory: Theory,
    query: Query,
    message: Incoming,
    agent: Term | None,
    named: Sequence[Term],
    unsent: set[tuple[Key, int]],
) -> Iterator[tuple[str, Condition]]:
    """For the sender and each argument of a message: can the party learn it from one that somebody else has sent?"""
    head = message.head
    sender, _, *values = [Var(f"V{n}", _FIRST_INDEX + 1 + n) for n in range(len(head.args))]
    received = Holds(Struct(DONE[0], (Struct(head.name, (sender, theory.agent, *values)),)), query.span)
    who = _ANYONE if agent is None else agent
    others = [Compare("!=", who, other, query.span) for other in (sender, *(named if agent is None else ()))]
    names = [
        written.name if isinstance(written, Var) and written.name[0] != "_" else f"argument {position}"
        for position, written in enumerate(head.args[2:], 3)
    ]
    words = workflow_words(theory)
    labels = words.fields(head.name) if words and head.name in words.replies else [f"{x} of {head.name}" for x in names]
    named_by_run = [] if message.has_fixed_sender else [(f"sender of {head.name}", sender)]
    for name, value in [
        *named_by_run,
        *[pair for n, pair in enumerate(zip(labels, values, strict=True), 2) if (head.key, n) not in unsent],
    ]:
        yield name, And((received, learns(who, value, (), query.span), *others), query.span)
