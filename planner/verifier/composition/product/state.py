"""The global state of a composition: parties and queues. Each part has a guard, which in a ground run is True."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from planner.model.ast.channels import RELIABLE, ChannelKind
from planner.model.ast.theory import REST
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
BROKEN = Struct("broken")  # it has broken off
WAITS = Struct("waits")  # it has chosen to wait, where it could have done something else
CURSOR = "cursor"  # (node of its plan, registers…)
EXPIRED = "expired"  # (pattern no longer waited for, id of the request, whether a wait has since ignored the sender)


@dataclass(frozen=True, eq=False)
class Party:
    """One role at one point. The machine is the same at all of them, and so is `first`, the role at its start."""

    machine: Machine
    point: Point
    records: Records
    interpreter: PlanInterpreter | None = None
    is_eager: bool = False  # see `late_replies`
    first: Party | None = None
    memo: dict[Hashable, Any] = field(default_factory=dict, init=False)  # of what depends on this party alone
    options: dict[int, tuple[Point, Options]] = field(default_factory=dict)  # the role's, by the `id` of a point

    @property
    def name(self) -> Struct:
        return self.machine.theory.agent

    @cached_property
    def over(self) -> Guard:
        return self.records.get(OVER, False)

    @cached_property
    def at(self) -> Options:
        if id(self.point) not in self.options:
            self.options[id(self.point)] = self.point, self.machine.options(self.point)
        return self.options[id(self.point)][1]

    @cached_property
    def has_choice(self) -> Guard:
        return any_of([self.at.can_end, self.passes_item, *[act.guard for act in self.at.acts]])

    @cached_property
    def passes_item(self) -> Guard:
        """Whether a loop passes over an item of an unknown list with no event."""
        return any_of(self.at.expansion.next_rounds.values())

    @cached_property
    def waiting(self) -> Guard:
        chosen = either(self.records.get(WAITS, False), negate(self.has_choice))
        if self.interpreter:
            chosen = any_of([here for _, node, here in self.cursors() if isinstance(node, plans.Wait)])
        return all_of([self.at.can_wait, chosen, negate(self.over)])

    @cached_property
    def rests(self) -> Guard:
        """Whether it waits where nothing need ever come."""
        return self.waiting is not False and both(
            self.waiting, any_of([r.guard for r in self.at.replies if r.term is REST])
        )

    @cached_property
    def deciding(self) -> Guard:
        return negate(either(self.over, self.waiting))

    def listens_to(self, sender: Term) -> Guard:
        unify = self.machine.context.unify
        return any_of([both(guard, unify(pattern, sender, {})) for pattern, guard in self._senders.items()])

    def may_set_aside(self, sender: Term) -> Guard:
        """Whether it waits for others, and would meanwhile set aside a late message from this sender."""
        expired, unify = self.recorded(EXPIRED) if self.is_eager else (), self.machine.context.unify
        is_owed = any_of([both(g, unify(p.args[0], sender, {})) for (p, *_), g in expired if isinstance(p, Struct)])
        return is_owed is not False and all_of([self.waiting, is_owed, negate(self.listens_to(sender))])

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

    def recorded(self, name: str) -> Sequence[tuple[tuple[Term, ...], Guard]]:
        return self._records_by_name.get(name, ())

    @cached_property
    def _records_by_name(self) -> dict[str, list[tuple[tuple[Term, ...], Guard]]]:
        found: dict[str, list[tuple[tuple[Term, ...], Guard]]] = {}
        for record, guard in self.records.items():
            found.setdefault(record.name, []).append((record.args, guard))
        return found


def add_record(records: Records, what: Struct, guard: Guard) -> None:
    if guard is not False:
        records[what] = either(records.get(what, False), guard)


class QueuedMessage(NamedTuple):
    """A message on its way. `id` and `answers`, the id of the last that its sender had read, tell what is late."""

    term: Struct
    id: Term
    answers: Term
    must_be_read: bool = True  # it need not if the channel might as well have lost it, or not have repeated it
    is_copy: bool = False


Queue = tuple[tuple[QueuedMessage, Guard], ...]
Channel = tuple[int, int]  # the positions of the sender and of the receiver


class GlobalState(NamedTuple):
    parties: tuple[Party, ...]
    queues: Mapping[Channel, Queue]
    kinds: Mapping[Channel, ChannelKind] = {}  # the same in all states; a channel that it leaves out is reliable

    def kind(self, channel: Channel) -> ChannelKind:
        return self.kinds.get(channel, RELIABLE)

    def holding_up(self, sender: int) -> int | None:
        """The party that has to read before this one can go on, since its last message found the channel full."""
        queues = self.queues.items() if self.kinds else ()
        return next((c[1] for c, queue in queues if c[0] == sender and self.kind(c).holds_up_sender(len(queue))), None)

    def is_stuck(self, who: int) -> Guard:
        """Whether it is a fault if this party never moves again."""
        party = self.parties[who]
        return self.holding_up(who) is not None or negate(either(party.over, party.rests))

    def inbox(self, receiver: int) -> Iterator[tuple[QueuedMessage, Guard]]:
        return (entry for (_, to), queue in self.queues.items() if to == receiver for entry in queue)


def heads(queue: Queue, kind: ChannelKind) -> Iterator[tuple[int, QueuedMessage, Guard]]:
    """Each message that may be the next to come, with its position and the condition under which it may."""
    ahead: Guard = False
    for position, (queued, guard) in enumerate(queue[: kind.bound]):  # one past the bound is not in the channel yet
        if (first := unless(guard, ahead)) is not False and not (position and queue[position - 1] == queue[position]):
            yield position, queued, first
        ahead = not kind.unordered and either(ahead, guard)
