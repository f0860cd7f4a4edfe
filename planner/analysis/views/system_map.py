"""Who may send what to whom in a system, as read off the steps of its roles."""

from collections.abc import Sequence
from typing import NamedTuple

from planner.language.patterns import direction, may_match
from planner.model.ast import theory as n
from planner.model.ast.channels import ChannelKind, kind_of
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term


class Link(NamedTuple):
    """The names of the messages that may go one way. An end that has no role is a term of the role at the other."""

    sender: Term
    receiver: Term
    messages: tuple[str, ...]
    kind: ChannelKind


def links(roles: Sequence[n.Theory]) -> list[Link]:
    assert roles[0].system
    steps = {role.agent: _messages(role) for role in roles}
    found: dict[tuple[Term, Term], dict[str, None]] = {}
    for agent, own in steps.items():
        for step in own:
            way = direction(step, agent)
            receivers = _ends(step, 1, agent, steps) if way in ("out", "either") else []
            senders = [end for end in _ends(step, 0, agent, steps) if end not in steps] if way == "in" else []
            for pair in [*[(agent, receiver) for receiver in receivers], *[(sender, agent) for sender in senders]]:
                found.setdefault(pair, {})[step.name] = None
    return [Link(*pair, tuple(names), kind_of(roles[0].system.channels, *pair)) for pair, names in found.items()]


def _ends(step: Struct, side: int, agent: Struct, steps: dict[Struct, list[Struct]]) -> list[Term]:
    """Where only a run can tell the agent at one side of a message, each role that has a matching step."""
    end = step.args[side]
    if not t.flags_of(end):
        return [end]
    return [
        peer
        for peer, theirs in steps.items()
        if peer is not agent and may_match(end, peer)
        if any(
            other.key == step.key and other.args[side] is peer and may_match(other.args[1 - side], agent)
            for other in theirs
        )
    ]


def _messages(role: n.Theory) -> list[Struct]:
    def inside(program: n.Program) -> list[Struct]:
        return [part.term for part in n.parts(program) if isinstance(part, n.Step)]

    def called(step: Struct) -> list[Struct]:
        return [each for clause in role.procedures.get(step.key, ()) for each in inside(clause.body)]

    return [step for step in reachable(inside(role.query().program), called) if step.key in role.messages]
