"""The delete relaxation, in which a literal stays once it is reached, and the FF heuristic of Hoffmann and Nebel.

What a run can reach, the relaxation can reach too. So a state with no relaxed plan has no run to the goal. The length
of a relaxed plan is only a guess at the distance.
"""

from __future__ import annotations

from planner.search.conditions import Condition, all_of, bits, union
from planner.search.task import Task

_START, _GOAL = 0, 1
_GIVEN = -1


class Relaxation:
    """An and-or graph. A node is a literal or a clause, and a rule reaches its nodes once it has all that it needs."""

    def __init__(self, task: Task, goal: Condition) -> None:
        self._initial = task.initial
        outcomes = [transition.outcome for transition in task.transitions]
        self._constant = task.initial & ~union([outcome.deletes for outcome in outcomes])
        self._nodes: dict[object, int] = {"start": _START, "goal": _GOAL}
        self._true: dict[int, int] = {}  # the node of each bit that something needs to be set
        self._false: dict[int, int] = {}
        self._needs: list[list[int]] = []
        self._gives: list[list[int]] = []
        self._transition: list[int | None] = []
        self._add_rule(self._nodes_of(goal), [_GOAL], None)
        effects = [
            (number, effect, self._nodes_of(all_of([transition.condition, effect.condition])))
            for number, transition in enumerate(task.transitions)
            for effect in transition.outcome.effects
        ]
        self._read_true, self._read_false = (union([1 << bit for bit in read]) for read in (self._true, self._false))
        for number, effect, needs in effects:
            if gives := self._literals(effect.add, effect.delete):
                self._add_rule(needs, gives, number)
        self._counts = [len(needs) for needs in self._needs]
        self._readers: list[list[int]] = [[] for _ in self._nodes]
        for rule, needs in enumerate(self._needs):
            for node in needs:
                self._readers[node].append(rule)
        self.size = len(self._needs)

    def _add_rule(self, needs: list[int], gives: list[int], transition: int | None) -> None:
        self._needs.append(needs)
        self._gives.append(gives)
        self._transition.append(transition)

    def _nodes_of(self, condition: Condition) -> list[int]:
        nodes, found = self._nodes, []
        for table, mask in ((self._true, condition.true & ~self._constant), (self._false, condition.false)):
            for bit in bits(mask):
                found.append(table.setdefault(bit, nodes.setdefault((table is self._true, bit), len(nodes))))
        for clause in condition.clauses:
            if clause not in nodes:
                nodes[clause] = len(nodes)
                for option in clause:
                    self._add_rule(self._nodes_of(option), [nodes[clause]], None)
            found.append(nodes[clause])
        return list(dict.fromkeys(found)) or [_START]

    def _literals(self, true: int, false: int) -> list[int]:
        found = [self._true[bit] for bit in bits(true & self._read_true)]
        return found + [self._false[bit] for bit in bits(false & self._read_false)]

    def _explore(self, state: int, wanted: list[int]) -> list[int | None]:
        """The rule that first reaches each node, breadth first, until all that are wanted are reached."""
        readers, gives, missing = self._readers, self._gives, self._counts.copy()
        first: list[int | None] = [None] * len(readers)
        wanted = wanted.copy()
        queue = [_START, *self._literals(state, ~state)]
        for node in queue:
            first[node] = _GIVEN
        for node in queue:
            for rule in readers[node]:
                missing[rule] = left = missing[rule] - 1
                if not left:
                    for given in gives[rule]:
                        if first[given] is None:
                            first[given] = rule
                            queue.append(given)
            while wanted and first[wanted[-1]] is not None:
                wanted.pop()
            if not wanted:
                break
        return first

    def plan(self, state: int, literals: Condition | None = None) -> set[int] | None:
        """The numbers of the transitions in a relaxed plan, if there is one: for the goal, or else for the literals."""
        todo = [_GOAL] if literals is None else self._literals(literals.true, literals.false)
        first = self._explore(state, todo)
        rules: set[int] = set()
        for node in todo:
            if (rule := first[node]) is None:
                return None
            if rule != _GIVEN and rule not in rules:
                rules.add(rule)
                todo += self._needs[rule]
        return {number for rule in rules if (number := self._transition[rule]) is not None}

    def dead_end(self, state: int) -> Condition | None:
        """If the state has no relaxed plan, some of its literals that leave none to any state.

        They deny a set of nodes that holds the goal, and of which each rule that gives one needs another.
        """
        first = self._explore(state, [_GOAL])
        if first[_GOAL] is not None:
            return None
        givers: list[list[int]] = [[] for _ in first]
        for rule, nodes in enumerate(self._gives):
            for node in nodes:
                givers[node].append(rule)
        at_first = set(self._literals(self._initial, ~self._initial))
        todo, denied = [_GOAL], {_GOAL}
        for node in todo:
            for rule in givers[node]:
                if denied.isdisjoint(self._needs[rule]):
                    unreached = [need for need in self._needs[rule] if first[need] is None]
                    todo.append(min(unreached, key=lambda need: (need in at_first, -len(self._readers[need]))))
                    denied.add(todo[-1])
        true, false = ([bit for bit, node in table.items() if node in denied] for table in (self._false, self._true))
        return Condition(union([1 << bit for bit in true]), union([1 << bit for bit in false]))
