"""Joins at silent points, which keep the automaton of a chain of N steps that may be skipped linear in N.

A point in such a chain offers its own step and all later ones, so the locations would have N²/2 edges between them. A
`Link` cuts its continuation into a head, for its own step, and the tail where the ways meet again. The invariant: head
and tail together are open to just the events of the whole, with the same results. So a protocol can go on to the tail
by a silent edge, and a plan that has passed the head over can drop it. Neither adds or loses a run.
"""

from __future__ import annotations

from functools import cache, partial
from typing import NamedTuple

from planner.model.ast.theory import Choice, If, Step, While, parts
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, assuming, both, either, unless
from planner.model.logic.terms import Key, Struct, Term, Var
from planner.model.plans import graph as plans
from planner.model.step.continuations import Threads, resume, unfold
from planner.model.step.events import Options, Point
from planner.model.step.machine import Machine
from planner.symbolic.cfa.state_layout import may_overlap

LONG = 8  # so many options in a tail are worth a silent edge


class Link(NamedTuple):
    head: Point
    at: Options  # of the head
    tail: Struct
    guard: Guard  # under which the tail is open
    before: Threads  # the part of the head that is written before the tail
    may_recur: bool  # whether silent steps that come round in a circle could pass through it

    @property
    def is_exclusive(self) -> bool:
        """Whether the tail is open only where the head is not, as after an `if`."""
        return all(both(is_open, self.guard) is False for is_open in self.head.threads.values())


def link_at(machine: Machine, point: Point) -> Link | None:
    """None if there is no tail, or if an error may be met."""
    if len(point.threads) != 1:
        return None
    evaluator, joins = machine.evaluator(point), _Joins(machine)
    unfolded = unfold(evaluator, machine.code, point.threads, joins.stops) or {}
    stops = {goal: resume(evaluator, machine.code, goal, {}) for goal in joins.found if goal in unfolded}
    if not stops:
        return None
    tail = next(iter(stops.values()))
    assert isinstance(tail, Struct)
    head: Threads = {}
    before: Threads = {}
    guard: Guard = False
    for goal, is_open in unfolded.items():
        if stops.get(goal) is tail:
            before, guard = dict(head) if guard is False else before, either(guard, is_open)
        else:
            head[goal] = is_open
    at = machine.options(point := point._replace(threads=head))
    return None if at.faults else Link(point, at, tail, guard, before, joins.may_recur)


class _Joins:
    """Where the ways of a step meet again: at a recursive call, or else after its first choice or `if`."""

    def __init__(self, machine: Machine) -> None:
        self.code, self.procedures = machine.code, machine.theory.procedures
        self._has_loop = False
        self.found: list[Struct] = []
        self._after: Term | None = None
        self._entered: set[Key] = set()

    def stops(self, goal: Struct) -> bool:
        program = self.code.places[goal.name].program
        self._has_loop |= isinstance(program, While)
        if goal is self._after:
            self.found.append(goal)
        elif isinstance(program, Step) and program.term.key in self._entered:
            self.found.insert(0, goal)
        elif isinstance(program, Step) and program.term.key in self.code.calls:
            self._entered.add(program.term.key)
        elif isinstance(program, Choice | If) and self._after is None:
            self._after = t.canonical(goal.args[-1])
        return goal in self.found

    @property
    def may_recur(self) -> bool:
        return self._has_loop or any(key in reachable(self._callees(key), self._callees) for key in self._entered)

    def _callees(self, key: Key) -> list[Key]:
        steps = [part for clause in self.procedures[key] for part in parts(clause.body) if isinstance(part, Step)]
        return [step.term.key for step in steps if step.term.key in self.procedures]


def is_long(at: Options) -> bool:
    return len(at.acts) + len(at.incoming) > LONG


def way_on(link: Link, later: Options) -> Guard:
    """Where the agent may go on to the tail, whose options are `later`. False if one event could advance both."""
    own = link.at

    def shared(here: Guard, there: Guard) -> bool:
        return both(here, link.guard) is not False and there is not False

    if shared(own.finished, later.finished) or any(shared(o.guard, bool(later.incoming)) for o in own.incoming):
        return False
    if any(may_overlap(act.term, other.term) for act in own.acts if shared(act.guard, True) for other in later.acts):
        return False
    return unless(link.guard, later.dead_end)


class Lookahead:
    """What a plan may do next, from each of its nodes. Its decisions change no belief, and so no option."""

    def __init__(self, plan: plans.PlanGraph) -> None:
        self.plan = plan
        self._next = cache(partial(_next_steps, plan))

    def goes_on_deciding(self, node: plans.Node) -> bool:
        return isinstance(node, plans.Branch) and any(_decides(self.plan.nodes[case.next]) for case in node.cases)

    def narrowed(self, link: Link, guard: Guard, node: int) -> Point | None:
        """The head or the tail, if no more is of use to a plan that has come to the node with the guard true."""
        given, own = assuming(guard), link.at
        if given.guard(link.guard) is False:
            threads = {goal: given.guard(is_open) for goal, is_open in link.head.threads.items()}
            return link.head._replace(threads={goal: g for goal, g in threads.items() if g is not False})
        events, kinds = self._next(node)
        used = [act.guard for act in own.acts if any(may_overlap(event, act.term) for event in events)]
        used += [offer.guard for offer in own.incoming if plans.Wait in kinds]
        used += [own.finished] if plans.End in kinds else []
        if any(given.guard(is_open) is not False for is_open in used):
            return None
        return link.head._replace(threads={link.tail: given.guard(link.guard)})


def _decides(node: plans.Node) -> bool:
    return isinstance(node, plans.Branch | plans.Let)


def _next_steps(plan: plans.PlanGraph, start: int) -> tuple[list[Term], set[type]]:
    """Patterns for the acts, and the kinds of all the nodes, that decisions alone lead to."""
    numbers = reachable([start], lambda n: plans.successors(plan.nodes[n]) if _decides(plan.nodes[n]) else ())
    nodes = [plan.nodes[number] for number in numbers]
    return [_pattern(node.event) for node in nodes if isinstance(node, plans.Act | plans.Sense)], set(map(type, nodes))


def _pattern(event: Struct) -> Term:
    """An argument that is not written out may be anything."""
    return Struct(event.name, tuple([Var("_") if t.flags_of(arg) else arg for arg in event.args]))
