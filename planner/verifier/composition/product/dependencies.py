"""The dependency relation for partial-order reduction: which parties may yet send to one that waits."""

from __future__ import annotations

from collections.abc import Sequence

from planner.model.ast.theory import Program, Seq, Step, Theory, parts
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, all_of, any_of, both, either, negate
from planner.verifier.composition.product.state import Channel, GlobalState, Party


class RestartSearch(Exception):
    """The search has met a channel, a shape or a fluent that it did not allow for, so it must start again."""


class Topology:
    """A wait for anyone is taken to hear only the channels that are known to be `used`.

    A run stays within these up to its first message on another, so the search meets that message, and starts again.
    """

    def __init__(self, used: set[Channel]) -> None:
        self._used = used
        self._relied_on: set[Channel] = set()
        self._senders: dict[Party, Guard] = {}
        self._sends: dict[tuple[Program, int], bool] = {}

    def add_channel(self, sender: int, receiver: int) -> None:
        """A message can go this way. It is likely to draw a reply."""
        self._used |= {(sender, receiver), (receiver, sender)}
        if not self._used.isdisjoint(self._relied_on):  # also where another search has met the channel first
            raise RestartSearch

    def awaits(self, state: GlobalState, who: int) -> dict[int, Guard]:
        """The peers that can give the party a further move, by sending or by making room, each with the condition."""
        if (reader := state.holding_up(who)) is not None:
            return {reader: True}
        party, found = state.parties[who], dict[int, Guard]()
        for (sender, receiver), queue in state.queues.items() if state.kinds and party.deciding is not False else ():
            if sender == who and (kind := state.kind((sender, receiver))).lossy and kind.is_full(len(queue)):
                found[receiver] = party.deciding
        named = {t.plain(reply.term.args[0]) for reply in party.at.replies}
        for peer, other in enumerate(state.parties if party.waiting is not False else ()):
            ahead = () if state.kind((peer, who)).unordered else state.queues.get((peer, who), ())
            has_sent = any_of([guard for _, guard in ahead])
            is_heard = all_of([party.waiting, party.listens_to(other.name), negate(has_sent)])
            guard = both(either(is_heard, party.may_set_aside(other.name)), self.may_send(other))
            if peer == who or guard is False:
                continue
            if other.name in named or (peer, who) in self._used:
                found[peer] = either(found.get(peer, False), guard)
            else:
                self._relied_on.add((peer, who))
        return found

    def may_send(self, party: Party) -> Guard:
        if (found := self._senders.get(party)) is None:
            theory, frames = party.machine.theory, party.machine.code.frames
            found = self._senders[party] = any_of(
                [
                    guard
                    for goal, guard in party.point.threads.items()
                    if any(self._leads_to_send(theory, place.program, place.index) for place, _ in frames(goal))
                ]
            )
        return found

    def _leads_to_send(self, theory: Theory, program: Program, index: int) -> bool:
        def called(step: t.Struct) -> list[t.Struct]:
            return _steps([clause.body for clause in theory.procedures.get(step.key, ())])

        if (program, index) not in self._sends:
            rest = program.programs[index:] if isinstance(program, Seq) else [program]
            messages = [step for step in reachable(_steps(rest), called) if step.key in theory.messages]
            self._sends[program, index] = any(message.args[1] is not theory.agent for message in messages)
        return self._sends[program, index]


def _steps(programs: Sequence[Program]) -> list[t.Struct]:
    return [part.term for program in programs for part in parts(program) if isinstance(part, Step)]
