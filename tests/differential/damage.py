"""Ways to damage a plan. Each yields all the plans that differ from the given one in one such place."""

import random
from dataclasses import replace

from planner.model.logic import terms as t
from planner.model.plans import graph as plans


def damaged(plan, theory, seed):
    """One plan for each kind of damage that applies, with its name."""
    choose = random.Random(seed).choice
    for harm in (drop_a_branch, swap_a_step, add_a_leak, close_a_loop, redirect_an_edge, end_early):
        if options := list(harm(plan, theory)):
            yield harm.__name__.replace("_", " "), choose(options)


def _with(plan, number, node, *added):
    return replace(plan, nodes=(*plan.nodes[:number], node, *plan.nodes[number + 1 :], *added))


def _exits(node):
    """The name of the field that holds a node's several ways out, and those."""
    name = "cases" if isinstance(node, plans.Branch) else "arms"
    return name, getattr(node, name, ())


def _pointing(node, target):
    name, exits = _exits(node)
    for i, way in enumerate(exits):
        yield replace(node, **{name: (*exits[:i], replace(way, next=target), *exits[i + 1 :])})
    if isinstance(node, plans.Act | plans.Let):
        yield replace(node, next=target)


def drop_a_branch(plan, theory):
    for number, node in enumerate(plan.nodes):
        name, exits = _exits(node)
        for i in range(len(exits)):
            yield _with(plan, number, replace(node, **{name: exits[:i] + exits[i + 1 :]}))


def swap_a_step(plan, theory):
    acts = [(number, node) for number, node in enumerate(plan.nodes) if isinstance(node, plans.Act)]
    for number, node in acts:
        for other_number, other in acts:
            if node.event is not other.event:
                swapped = _with(plan, number, replace(other, next=node.next))
                yield _with(swapped, other_number, replace(node, next=other.next))


def add_a_leak(plan, theory):
    """Puts an input or a secret in a message, in place of its content or in a further copy of it."""
    private = [t.Struct(t.INPUT, (name,)) for name in theory.inputs]
    private += [secret.term for secret in theory.secrets if t.is_ground(secret.term)]
    for number, node in enumerate(plan.nodes):
        if isinstance(node, plans.Act) and node.event.key in theory.messages and len(node.event.args) > 2:
            for content in private:
                leak = plans.Act(t.Struct(node.event.name, (*node.event.args[:-1], content)), node.next)
                yield _with(plan, number, leak)
                yield _with(plan, number, replace(leak, next=len(plan.nodes)), node)


def close_a_loop(plan, theory):
    """Sends all that would end back to an earlier step."""
    for target in plan.nodes:
        if not isinstance(target, plans.End):
            yield replace(plan, nodes=tuple(target if isinstance(node, plans.End) else node for node in plan.nodes))


def redirect_an_edge(plan, theory):
    for number, node in enumerate(plan.nodes):
        for target in range(len(plan.nodes)):
            yield from (_with(plan, number, other) for other in _pointing(node, target) if other != node)


def end_early(plan, theory):
    for number, node in enumerate(plan.nodes):
        if not isinstance(node, plans.End):
            yield _with(plan, number, plans.End())
