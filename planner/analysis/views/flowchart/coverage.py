"""Which of many sets of states some run reaches, found as tests are generated for coverage.

Each run that the solver gives is checked against all the questions along it, so few of them need a call of their own.
A question is left out of the result only if it is proved that no run meets it.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic.formulas import Guard, either
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.cfa.graph import Graph, Location
from planner.symbolic.checking.reachability import Path, Reachability
from planner.symbolic.solver.budget import Budget
from planner.verifier.replay import Replay, ReplayState

_BATCH, _ROUNDS = 48, 4
_THOROUGH = 12_000  # runs times locations; past that, one confirmed question of each group is enough


class Question(NamedTuple):
    """Is some run at the location while the guard holds? Where the graph has spurious runs, a replay must `confirm`."""

    location: Location
    guard: Guard
    confirm: Callable[[ReplayState], bool] | None = None
    group: Hashable = None  # the same question in other rounds of a loop


def covered(problem: Problem, graph: Graph, questions: Iterable[Question], budget: Budget) -> dict[Question, bool]:
    """True for each question that a run meets, and False for each that could not be decided."""
    asked = sorted(dict.fromkeys(questions), key=lambda question: -question.location.index)  # a long run passes many
    asked = [question for question in asked if question.guard is not False]
    search = _Search(problem, graph, asked, budget)
    with suppress(Undecided):
        for rounds in range(_ROUNDS + 1 if graph.heads else 1):
            unmet = [question for question in asked if not search.met.get(question)]
            for first in range(0, len(unmet), _BATCH):
                search.by_short_runs(unmet[first : first + _BATCH], rounds, budget)
        if graph.heads:
            search.by_proof(asked, budget)
    return {question: search.met.get(question, False) for question in asked if question not in search.excluded}


class _Search:
    def __init__(self, problem: Problem, graph: Graph, questions: Sequence[Question], budget: Budget) -> None:
        self.problem, self.graph = problem, graph
        self.reach = Reachability(graph, [question.guard for question in questions], budget)
        self.met: dict[Question, bool] = {}  # False if only by a run that did not replay
        self.excluded: set[Question] = set()
        self.groups: set[Hashable] = set()  # those with a confirmed question
        self.work = 0
        self.at: dict[Location, list[Question]] = {}
        for question in questions:
            self.at.setdefault(question.location, []).append(question)

    def by_short_runs(self, questions: Sequence[Question], rounds: int, budget: Budget) -> None:
        untried = [question for question in questions if not self.met.get(question) and self._matters(question)]
        while untried and (path := self.reach.after(_marks(untried), rounds, tries=1)):
            passed = self._note(path)
            untried = [question for question in untried if question not in passed and self._matters(question)]
            budget.check()
        if not self.graph.heads:
            self.excluded.update(self._open(questions))

    def by_proof(self, questions: Sequence[Question], budget: Budget) -> None:
        """One invariant often excludes all that is left. If none is found, each half is tried on its own."""
        groups = [self._open(questions)]
        while groups:
            budget.check()
            group = self._open(groups.pop(0))
            try:
                while group and (path := self.reach.find(_marks(group), budget.share(0.25))):
                    self._note(path)
                    group = self._open(group)
                self.excluded.update(group)
            except Undecided:
                groups += [group[: len(group) // 2], group[len(group) // 2 :]] if group[1:] else []

    def _open(self, questions: Iterable[Question]) -> list[Question]:
        return [question for question in questions if question not in self.met and self._matters(question)]

    def _matters(self, question: Question) -> bool:
        return self.work < _THOROUGH or question.group is None or question.group not in self.groups

    def _note(self, path: Path) -> set[Question]:
        """Gives the questions that the path meets."""
        is_real = self.graph.exact and path.is_realistic
        states = [] if is_real else self._replayed(path)
        passed, events = set(), 0
        for location, values, edge in [*[(e.source, v, e) for e, v in path.steps], (path.last, path.values, None)]:
            for question in self.at.get(location, ()):
                if values.guard(question.guard) is True:
                    passed.add(question)
                    is_sure = is_real or self.met.get(question, False) or question.confirm is None
                    self.met[question] = is_sure or (events < len(states) and _confirms(question, states[events]))
            events += edge is not None and edge.event is not None
        self.groups.update([question.group for question in passed if self.met[question]])
        self.work += len(self.graph.locations)
        return passed

    def _replayed(self, path: Path) -> list[list[ReplayState]]:
        """The real states before the first event and after each, as far as the path is a run."""
        states: list[list[ReplayState]] = []
        with suppress(DylogError, Undecided):
            inputs, events = path.ground(self.graph)
            replay = Replay(self.problem, inputs)
            states.append(replay.after([]))
            for event in events:
                states.append(replay.advance(states[-1], [event]))
        return states


def _confirms(question: Question, states: Sequence[ReplayState]) -> bool:
    assert question.confirm
    with suppress(DylogError, Undecided):
        return any(map(question.confirm, states))
    return False


def _marks(questions: Iterable[Question]) -> dict[Location, Guard]:
    marks: dict[Location, Guard] = {}
    for location, guard, *_ in questions:
        marks[location] = either(marks.get(location, False), guard)
    return marks
