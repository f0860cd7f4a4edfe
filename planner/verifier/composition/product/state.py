"""The global state of a composition: parties and queues. Each part has a guard, which in a ground run is True."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, all_of, any_of, both, either, negate, unless
from planner.model.logic.terms import Struct, Term
from planner.model.plans import graph as plans
from planner.model.plans.interpreter import Cursor, PlanInterpreter
from planner.model.step.events import Options, Point
from planner.model.step.machine import Machine

Records = dict[Struct, Guard]
"""What a party's executor keeps beside the party's beliefs."""

OVER = Struct("over")  # it has ended or broken off
WAITS = Struct("waits")  # it has chosen to wait, where it could have done something else
CURSOR = "cursor"  # (node of its plan, registers…)


@dataclass(frozen=True, eq=False)
class Party:
    """One role at one point. The machine is the same at all of them, and so is `first`, the role at its start."""

    machine: Machine
    point: Point
    records: Records
    interpreter: PlanInterpreter | None = None
    first: Party | None = None

    @property
    def name(self) -> Struct:
        return self.machine.theory.agent

    @property
    def over(self) -> Guard:
        return self.records.get(OVER, False)

    @cached_property
    def at(self) -> Options:
        return self.machine.options(self.point)

    @cached_property
    def has_choice(self) -> Guard:
        return any_of([self.at.can_end, *[act.guard for act in self.at.acts]])

    @cached_property
    def waiting(self) -> Guard:
        chosen = either(self.records.get(WAITS, False), negate(self.has_choice))
        if self.interpreter:
            chosen = any_of([here for _, node, here in self.cursors() if isinstance(node, plans.Wait)])
        return all_of([self.at.can_wait, chosen, negate(self.over)])

    @property
    def deciding(self) -> Guard:
        return negate(either(self.over, self.waiting))

    def listens_to(self, sender: Term) -> Guard:
        unify = self.machine.context.unify
        return any_of([both(guard, unify(pattern, sender, {})) for pattern, guard in self._senders.items()])

    @cached_property
    def _senders(self) -> dict[Term, Guard]:
        found: dict[Term, Guard] = {}
        for reply in self.at.replies:
            if reply.kind == "receive":
                sender = t.plain(reply.term.args[0])
                found[sender] = either(found.get(sender, False), reply.guard)
        return found

    def cursors(self) -> list[tuple[Cursor, plans.Node, Guard]]:
        found = []
        for (number, *registers), guard in self.recorded(CURSOR):
            assert self.interpreter and isinstance(number, int)
            found.append((Cursor(number, tuple(registers)), self.interpreter.plan.nodes[number], guard))
        return found

    def recorded(self, name: str) -> Iterator[tuple[tuple[Term, ...], Guard]]:
        return ((add_record.args, guard) for add_record, guard in self.records.items() if add_record.name == name)


def add_record(records: Records, what: Struct, guard: Guard) -> None:
    if guard is not False:
        records[what] = either(records.get(what, False), guard)


class QueuedMessage(NamedTuple):
    """A message on its way. `id` and `answers`, the id of the last that its sender had read, tell what is late."""

    term: Struct
    id: Term
    answers: Term


Queue = tuple[tuple[QueuedMessage, Guard], ...]
Channel = tuple[int, int]  # the positions of the sender and of the receiver


class GlobalState(NamedTuple):
    parties: tuple[Party, ...]
    queues: Mapping[Channel, Queue]

    def inbox(self, receiver: int) -> Iterator[tuple[QueuedMessage, Guard]]:
        return (entry for (_, to), queue in self.queues.items() if to == receiver for entry in queue)


def heads(queue: Queue) -> Iterator[tuple[int, QueuedMessage, Guard]]:
    """Each message that may be the first, with its position and the condition under which it is."""
    ahead: Guard = False
    for position, (queued, guard) in enumerate(queue):
        if (first := unless(guard, ahead)) is not False:
            yield position, queued, first
        ahead = either(ahead, guard)
