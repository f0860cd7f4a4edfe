"""What each party can learn of the secrets, the inputs and the values that the agent receives.

Each pair of a party and a subject is put to the verifier. A pair is left out only if it is proved that the party never
learns the subject, and each party that is not named falls under "anyone else". So this never says less than is true.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from planner.analysis.views.disclosure_matrix import MOST_AGENTS, Incoming, Row, answers, learns, own_subjects, traffic
from planner.model.ast.theory import DONE, And, Compare, Condition, Holds, Query, Theory
from planner.model.logic.terms import Struct, Term, Var, show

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
    named = receivers[:MOST_AGENTS]
    parties: dict[str, Term | None] = {show(agent): agent for agent in named}
    parties["anyone else" if named else "anyone"] = None
    own = [
        (party, show(subject), learns(agent, subject, named, query.span))
        for party, agent in parties.items()
        for subject in own_subjects(theory, with_fields=True)
    ]
    passed_on = [
        (party, *asked)
        for party, agent in parties.items()
        for message in incoming
        for asked in _passed_on(theory, query, message, agent, named)
    ]
    rows = []
    for pairs in (own, passed_on):  # apart, since `done` makes a harder problem of all that is asked with it
        found = answers(theory, query, None, [question for *_, question in pairs], timeout)
        rows += [Row(party, what, (x,)) for (party, what, _), x in zip(pairs, found, strict=True) if x != "fails"]
    return DataFlow(show(theory.agent), list(parties), rows)


def _passed_on(
    theory: Theory, query: Query, message: Incoming, agent: Term | None, named: Sequence[Term]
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
    named_by_run = [] if message.has_fixed_sender else [("sender", sender)]
    for name, value in [*named_by_run, *zip(names, values, strict=True)]:
        yield f"{name} of {head.name}", And((received, learns(who, value, (), query.span), *others), query.span)
