"""Random tasks of a few bits, and what brute force says of them."""

import random

from planner.model.graphs import reachable
from planner.search.conditions import ALWAYS, Condition, all_of, any_of, negate
from planner.search.state_graph import Effort
from planner.search.task import Effect, Operator, Outcome, Task

BITS = 8


def plenty():
    return Effort(10**9)


class Draw:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def bit(self, near):
        """Most bits are near one another, so that some operators are independent."""
        return 1 << (near + self.pick([0, 0, 1, 1, 2, self.random.randrange(BITS)])) % BITS

    def condition(self, near, depth=1):
        parts = [self.pick([Condition(self.bit(near))] * 2 + [Condition(false=self.bit(near))]) for _ in range(2)]
        if depth and self.random.random() < 0.25:
            parts.append(any_of([self.condition(near, depth - 1) for _ in range(2)]))
        return all_of(parts[self.pick([0, 0, 1]) :])

    def outcome(self, label, condition, near):
        effects = [Effect(ALWAYS, self.bit(near), self.bit(near))]
        if self.random.random() < 0.3:
            effects.append(Effect(self.condition(near), *self.pick([(self.bit(near), 0), (0, self.bit(near))])))
        return Outcome(label, condition, effects)

    def operator(self, label):
        near = self.random.randrange(BITS)
        test = self.condition(near, 0)
        conditions = self.pick([[ALWAYS], [ALWAYS], [ALWAYS, ALWAYS], [ALWAYS, test], [test, negate(test)]])
        outcomes = [self.outcome(n, condition, near) for n, condition in enumerate(conditions)]
        return Operator(label, self.condition(near), tuple(outcomes))

    def target(self):
        return all_of([self.condition(self.random.randrange(BITS)) for _ in range(2)])

    def task(self):
        operators = [self.operator(label) for label in range(self.pick([8, 12, 16]))]
        return Task(self.random.getrandbits(BITS), [*operators, Operator("end", self.target(), ())])


def successors(task, state):
    return [successor for operator in task.applicable(state) for _, successor in operator.results(state)]


def states(task):
    return reachable([task.initial], lambda state: successors(task, state))


def is_won(task, needed=any):
    """With `all`, whether an end can be forced."""
    winning = set(states(task))
    while True:
        moves = {
            state: [[to for _, to in operator.results(state)] for operator in task.applicable(state)]
            for state in winning
        }
        ending = set()
        while more := {
            state
            for state in winning - ending
            for targets in moves[state]
            if winning.issuperset(targets) and (not targets or needed(to in ending for to in targets))
        }:
            ending |= more
        if ending == winning:
            return task.initial in winning
        winning = ending


def product(task, controller):
    """The successors of each pair of a node and a state. Fails unless the controller fits the task and can end."""
    following, taken = {}, set()

    def step(pair):
        label, arms = controller[pair[0]]
        (operator,) = [operator for operator in task.applicable(pair[1]) if operator.label == label]
        results = operator.results(pair[1])
        taken.update((pair[0], outcome.label) for outcome, _ in results)
        following[pair] = [(dict(arms)[outcome.label], state) for outcome, state in results]
        return following[pair]

    pairs = reachable([(0, task.initial)], step)
    ends = [pair for pair in pairs if not following[pair]]
    assert set(reachable(ends, lambda pair: [other for other in pairs if pair in following[other]])) == set(pairs)
    assert taken == {(number, label) for number, node in enumerate(controller) for label, _ in node.arms}
    return following
