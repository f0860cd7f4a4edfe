"""A justification-based truth maintenance system (JTMS) over propositional Horn clauses.

After each change, `true` is the least model of the clauses and the assumptions. Withdrawal deletes and rederives.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from planner.model.diagnostics import Span
from planner.model.graphs import depth_first, reachable
from planner.model.logic.terms import FALSE, Term


@dataclass(eq=False, slots=True)
class Justification:
    """`head` holds if all of `body` does. It also rests on `facts`, which held when it was made.

    With the head `false` it is a constraint.
    """

    head: Term
    body: tuple[Term, ...]
    facts: tuple[Term, ...]
    span: Span


class Network:
    """`true` holds each true proposition with the justification that made it so, or None for an assumption.

    `before` and `unsettled` grow until their reader clears them: the earlier value of each proposition that has
    changed, and those under which some assumption may no longer be needed.
    """

    def __init__(self) -> None:
        self.true: dict[Term, Justification | None] = {}
        self.by_head: dict[Term, dict[Justification, None]] = {}
        self.by_premise: dict[Term, dict[Justification, None]] = {}
        self.violated: dict[Justification, None] = {}
        self.goals: dict[Term, int] = {}  # each with its age: the higher, the newer
        self.unmet: dict[Term, None] = {}
        self.before: dict[Term, bool] = {}
        self.unsettled: dict[Term, None] = {}

    def require(self, goal: Term, age: int) -> None:
        self.goals[goal] = age
        if goal not in self.true:
            self.unmet[goal] = None

    def release(self, goal: Term) -> None:
        del self.goals[goal]
        self.unmet.pop(goal, None)
        self.unsettled[goal] = None

    def add(self, justification: Justification) -> None:
        self.by_head.setdefault(justification.head, {})[justification] = None
        for premise in justification.body:
            self.by_premise.setdefault(premise, {})[justification] = None
        self._propagate([justification])

    def remove(self, justification: Justification) -> None:
        if self.by_head[justification.head].pop(justification, False) is False:
            return
        for premise in justification.body:
            self.by_premise[premise].pop(justification, None)
        self.violated.pop(justification, None)
        if justification.head is not FALSE:
            self.unsettled |= dict.fromkeys(justification.body)
        if self.true.get(justification.head) is justification:
            self.withdraw(justification.head)

    def assume(self, proposition: Term) -> None:
        self._propagate(self._set(proposition, None))

    def withdraw(self, proposition: Term) -> None:
        """Takes back all that rested on it, and then puts back what has another justification."""
        lost = [proposition]
        self._unset(proposition)
        for premise in lost:
            for justification in self.by_premise.get(premise, ()):
                self.violated.pop(justification, None)
                if justification.head is not FALSE:
                    self.unsettled |= dict.fromkeys(justification.body)
                if self.true.get(justification.head) is justification:
                    self._unset(justification.head)
                    lost.append(justification.head)
        self._propagate([justification for head in lost for justification in self.by_head.get(head, ())])

    def is_satisfied(self, justification: Justification) -> bool:
        return all(premise in self.true for premise in justification.body)

    def _propagate(self, candidates: list[Justification]) -> None:
        for justification in candidates:
            if not self.is_satisfied(justification):
                continue
            if justification.head is FALSE:
                self.violated[justification] = None
                continue
            self.unsettled[justification.head] = None
            if justification.head not in self.true:
                candidates += self._set(justification.head, justification)

    def _set(self, proposition: Term, support: Justification | None) -> list[Justification]:
        self.before.setdefault(proposition, False)
        self.true[proposition] = support
        self.unmet.pop(proposition, None)
        return list(self.by_premise.get(proposition, ()))

    def _unset(self, proposition: Term) -> None:
        self.before.setdefault(proposition, True)
        del self.true[proposition]
        if proposition in self.goals:
            self.unmet[proposition] = None

    def cone(self, roots: Iterable[Term], only_satisfied: bool = False) -> list[Term]:
        """The propositions and all that can go into them, as a depth-first reading of the rules meets them."""

        def premises(proposition: Term) -> list[Term]:
            ways = [j for j in self.by_head.get(proposition, ()) if not only_satisfied or self.is_satisfied(j)]
            return [premise for way in ways for premise in way.body]

        return depth_first(roots, premises).preorder

    def missing_premises(self, goal: Term) -> list[Term]:
        """False propositions that it cannot do without, followed down for as long as there is only one way to each."""
        found, seen, todo = [], {goal}, [goal]
        while todo:
            ways = list(self.by_head.get(proposition := todo.pop(), ()))
            if len(ways) != 1:
                found.append(proposition)
                continue
            premises = [premise for premise in ways[0].body if premise not in self.true and premise not in seen]
            seen.update(premises)
            todo += reversed(premises)
        return found or [goal]

    def needed(self, goals: list[Term]) -> set[Term]:
        """Some of what these surely need: the premises of each justification that is the only one that holds."""

        def premises(proposition: Term) -> tuple[Term, ...]:
            ways = [way for way in self.by_head.get(proposition, ()) if self.is_satisfied(way)]
            return ways[0].body if len(ways) == 1 else ()

        return set(reachable(goals, premises))

    def supports(self, roots: Iterable[Term]) -> Iterator[Justification]:
        """The justifications that make these true."""
        found = reachable(roots, lambda proposition: support.body if (support := self.true.get(proposition)) else ())
        return filter(None, map(self.true.get, found))
