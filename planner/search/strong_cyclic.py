"""Strong cyclic planning by replanning with partial states, after PRP (Muise, McIlraith and Beck).

It finds one run to an end as if the agent picked the outcomes, and then one from each outcome that is still open. A
node has the state that it was made for, and `cares` only about the bits that its future reads. Any state that agrees
on those joins it, so a controller can be exponentially smaller than its set of states.

Invariant: from each node some outcomes lead to an end or to an open outcome, and an outcome is linked only to a node
that its state agrees with. A state with no run is a dead end: no step may risk it, and the controller is begun again.

None proves that no plan keeps an end within reach, since only states that have no such plan are ever avoided.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from planner.model.graphs import reachable
from planner.search.best_first import BestFirst
from planner.search.conditions import Condition, holds, support, union
from planner.search.controller import Controller, closing_labels, unfold
from planner.search.mutexes import Mutexes
from planner.search.pruning import avoiding_where_simple
from planner.search.relaxation import Relaxation
from planner.search.state_graph import Effort, Exhausted
from planner.search.task import Operator, Outcome, Run, Task, Transition, states_along


class _Node:
    def __init__(self, state: int, operator: Operator) -> None:
        self.state, self.operator = state, operator
        self.results = dict(operator.results(state))
        conditions = [operator.condition, *[outcome.condition for outcome in operator.outcomes]]
        self.cares = union([support(condition, state) for condition in conditions])
        self.next: dict[Outcome, _Node] = {}
        self.sources: dict[tuple[_Node, Outcome], None] = {}

    @property
    def partial_state(self) -> Condition:
        return Condition(self.state & self.cares, ~self.state & self.cares)

    def fits(self, state: int) -> bool:
        return not (state ^ self.state) & self.cares


def strong_cyclic(
    task: Task, acyclic: int, wishes: Sequence[Condition], mutexes: Callable[[], Mutexes], effort: Effort
) -> Controller | None:
    """In a state with a bit of `acyclic` it takes the first operator that is not known to lose."""
    return _Planner(task, acyclic, mutexes, effort).controller(wishes)


def terminating(
    task: Task, acyclic: int, wishes: Sequence[Condition], mutexes: Callable[[], Mutexes], effort: Effort
) -> Controller | None:
    """One with no loop. It gives up each operator that closes one, so after that to find none shows nothing."""
    controller = strong_cyclic(task, acyclic, wishes, mutexes, effort)
    while controller and (closing := closing_labels(controller)):
        task = Task(task.initial, [operator for operator in task.operators if operator.label not in closing])
        if (controller := strong_cyclic(task, acyclic, wishes, mutexes, effort)) is None:
            raise Exhausted
    return controller


class _Planner:
    def __init__(self, task: Task, acyclic: int, mutexes: Callable[[], Mutexes], effort: Effort) -> None:
        self.acyclic, self.mutexes, self.effort = acyclic, mutexes, effort
        self._dead_states: set[int] = set()
        self._dead_ends: list[Condition] = []
        self._ends: list[_Node] = []
        self._open: list[tuple[_Node, Outcome]] = []
        self._use(task)

    def _use(self, task: Task) -> None:
        self.task = task
        self._search = BestFirst(task, Relaxation(task, task.ends), self.effort, self._allows)

    def controller(self, wishes: Sequence[Condition]) -> Controller | None:
        """If the first that it makes misses some wishes, the next begins with a run through those that it can reach."""
        if (root := self._closed_root(())) is None:
            return None
        states = [node.state for node in reachable([root], lambda node: node.next.values())]
        if missed := [wish for wish in wishes if not any(holds(wish, state) for state in states)]:
            root = self._closed_root(missed) or root
        return unfold(root, lambda node: (node.operator, [(each, node.next[each]) for each in node.results]))

    def _closed_root(self, wishes: Sequence[Condition]) -> _Node | None:
        while True:
            self._ends, self._open = [], []
            way = self._way_through(wishes)
            *_, start = states_along(self.task.initial, way)
            if (target := self._node_for(start)) is None and not way:
                return None
            if target and (root := self._chain(self.task.initial, way, target)) and self._close():
                return root

    def _way_through(self, wishes: Sequence[Condition]) -> Run:
        way: Run = []
        for wish in wishes:
            *_, state = states_along(self.task.initial, way)
            search = BestFirst(self.task, Relaxation(self.task, wish), self.effort, self._allows)
            way += search.run(state, partial(holds, wish)) or []
        return way

    def _close(self) -> bool:
        """Links each open outcome. False if one is a dead end."""
        while self._open:
            node, outcome = self._open.pop()
            if outcome not in node.next:
                if (target := self._node_for(node.results[outcome], node.next.values())) is None:
                    return False
                self._link(node, outcome, target)
        return True

    def _node_for(self, start: int, siblings: Iterable[_Node] = ()) -> _Node | None:
        """A node that leads to an end: an old one that fits, or the first of a new run.

        It first tries to get back to where another outcome leads, or each surprise would need a whole run of its own.
        """
        ending = reachable(self._ends, lambda node: [source for source, _ in node.sources])
        self.effort.spend(1 + len(ending) // 20)

        def joined(state: int) -> _Node | None:
            return next((node for node in ending if not (state ^ node.state) & node.cares), None)

        def is_goal(state: int) -> bool:
            return holds(self.task.ends, state) or joined(state) is not None

        sibling = next((node for node in siblings if node in ending), None)
        repair = self._search.run(start, is_goal, sibling.partial_state) if sibling else None
        run = self._preferred(start, self._run(start, is_goal) if repair is None else repair, is_goal)
        if run is None:
            return None
        *_, last = states_along(start, run)
        if (target := joined(last)) is None:
            target = _Node(last, next(operator for operator in self.task.applicable(last) if not operator.outcomes))
            self._ends.append(target)
        return self._chain(start, run, target)

    def _chain(self, start: int, run: Run, target: _Node) -> _Node:
        """The first of new nodes for the steps of a run, of which the last leads to the target."""
        nodes = [_Node(state, step.operator) for state, step in zip(states_along(start, run), run, strict=False)]
        self._open += [(node, outcome) for node in nodes for outcome in node.results]
        for node, transition in zip(reversed(nodes), reversed(run), strict=True):
            self._link(node, transition.outcome, target)
            target = node
        return target

    def _link(self, source: _Node, outcome: Outcome, target: _Node) -> None:
        """Regresses what the target cares about. A link whose state no longer fits is open again."""
        source.next[outcome] = target
        target.sources[source, outcome] = None
        todo = [(source, outcome)]
        while todo:
            node, outcome = todo.pop()
            if (following := node.next.get(outcome)) is None:
                continue
            if not following.fits(node.results[outcome]):
                del node.next[outcome], following.sources[node, outcome]
                self._open.append((node, outcome))
            elif more := outcome.support(following.cares, node.state) & ~node.cares:
                node.cares |= more
                todo += node.sources

    def _preferred(self, state: int, rest: Run | None, is_goal: Callable[[int], bool]) -> Run | None:
        """Changes a run so that it takes, in each acyclic state, the first operator after which there is one."""
        run: Run = []
        while rest is not None:
            if state & self.acyclic and (rest or holds(self.task.ends, state)):
                rest = self._earlier(state, rest, is_goal) or rest
            if not rest:
                return run
            run.append(rest[0])
            state, rest = rest[0].outcome.after(state), rest[1:]
        return None

    def _earlier(self, state: int, run: Run, is_goal: Callable[[int], bool]) -> Run | None:
        for operator in self.task.applicable(state):
            if operator.outcomes is (run[0].operator.outcomes if run else ()):
                break
            if operator.outcomes and self._allows(state, operator):
                outcome, successor = operator.results(state)[0]
                if (rest := self._run(successor, is_goal)) is not None:
                    return [Transition(operator.condition, operator, outcome), *rest]
        return None

    def _run(self, start: int, is_goal: Callable[[int], bool]) -> Run | None:
        """Where there is none, it learns why."""
        run = self._search.run(start, is_goal)
        if run is None:
            self._dead_states.update(self._search.parents)
            if start != self.task.initial and (dead_end := self._search.relaxation.dead_end(start)):
                self.effort.spend(len(self.task.operators))
                self._dead_ends.append(dead_end)
                self._use(avoiding_where_simple(self.task, dead_end, self.mutexes()))
        return run

    def _allows(self, state: int, operator: Operator) -> bool:
        return not self._dead_states or not any(
            successor in self._dead_states or any(holds(dead_end, successor) for dead_end in self._dead_ends)
            for _, successor in operator.results(state)
        )
