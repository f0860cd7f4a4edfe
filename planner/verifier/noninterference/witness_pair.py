"""Two runs that show a leak: the one that the observers can see, and one under the other value that comes closest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from planner.model.ast.theory import Property
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Substitution, Sum, all_of, any_of, both, equal
from planner.model.logic.terms import Struct, Term, Unknown, show
from planner.model.results import Run, WitnessPair
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.cfa.graph import Edge, Graph
from planner.symbolic.checking.reachability import Path
from planner.symbolic.solver.budget import Budget
from planner.verifier.counterexample_search import CounterexampleSearch
from planner.verifier.noninterference.observation_sets import Leak, Observations
from planner.verifier.trace_notes import paired, run_to


class WitnessSearch:
    """`complete` says, for each location by its index, whether the secret values that are compared have all come."""

    def __init__(
        self, problem: Problem, observations: Observations, prop: Property, budget: Budget, complete: Sequence[Guard]
    ) -> None:
        self.problem, self.observations, self.prop, self.budget = problem, observations, prop, budget
        self.graph, self.complete = observations.graph, complete or [True] * len(observations.graph.locations)

    def runs(self, leak: Leak) -> tuple[Run, WitnessPair]:
        word = leak.word
        letters = [with_values(letter, leak.one) for letter in word.letters]
        alike = len(letters) - (not word.ended)
        one = self._run(leak.one, leak.meaning, letters, [(len(letters), word.ended)])
        other = self._run(
            leak.other, leak.meaning, letters[:alike], [(alike + 1, False), (alike, True), (alike, False)]
        )
        if one is None or other is None or (leak.meaning is not True and self._look_alike(one, other, leak)):
            raise Undecided("the observers seem able to tell two values apart, but no real runs were found to show it")
        return paired(one, WitnessPair(other, self._place(one, alike), self._place(other, alike)))

    def _look_alike(self, one: Run, other: Run, leak: Leak) -> bool:
        """Whether real values show no leak: it then rests on a meaning that some function does not have."""
        seen = [[t.plain(run.events[n].term) for n in self._seen(run)] for run in (one, other)]
        return not leak.word.ended and seen[0] == seen[1][: len(seen[0])]

    def _run(
        self, inputs: Substitution, meaning: Guard, letters: list[Term], wishes: list[tuple[int, bool]]
    ) -> Run | None:
        """A run that begins by showing the letters. Each wish is a number of messages seen, and whether it ends."""
        graph, seen = self._showing(inputs, letters)
        graph.entry_edge.guard = both(graph.entry_edge.guard, meaning)
        search = CounterexampleSearch(self.problem, graph, self.budget, [*seen, *self.complete])
        for (count, ended), needs_secret in product(wishes, (True, False)):
            marks = {
                at: all_of([equal(seen[at.index], Sum.of(count)), not ended or at.end, not needs_secret or complete])
                for at, complete in zip(graph.locations[1:], self.complete[1:], strict=True)
            }
            if (path := search.find(marks)) and (states := search.replay(path)):
                return replace(run_to(states[0], ended=ended, prop=self.prop), supposing=self._dropped(path))
        return None

    def _dropped(self, path: Path) -> tuple[str, ...]:
        """A message that a filter drops is no event, so the run itself does not show it."""
        drops = [(edge.choice, picked) for edge, picked in path.steps[1:] if edge.choice and not edge.event]
        return tuple([f"{show(self.graph.values.evaluate(each.value, picked))} dropped" for each, picked in drops])

    def _showing(self, inputs: Substitution, letters: list[Term]) -> tuple[Graph, list[Sum]]:
        """The runs that agree with the letters, and how many messages the observers have seen at each location."""
        observations = self.observations
        graph = self.graph.restricted(lambda _: True)
        seen = graph.count(lambda edge: observations.seen.get(edge, False))

        def allowed(edge: Edge) -> Guard:
            if edge is self.graph.entry_edge:
                return all_of([equal(Sum.of(pick), inputs.sum(Sum.of(pick))) for pick in edge.picks])
            count = seen[edge.source.index]
            in_turn = [
                both(equal(count, Sum.of(n)), observations.shows(edge, letter)) for n, letter in enumerate(letters)
            ]
            return any_of([observations.unseen(edge), *in_turn, equal(count, Sum.of(len(letters)))])

        for edge, original in zip(graph.edges, self.graph.edges, strict=True):
            edge.guard = both(edge.guard, allowed(original))
        return graph, seen

    def _place(self, run: Run, alike: int) -> int:
        """The index of the first event that the observers see after so many."""
        return [*self._seen(run)[alike:], len(run.events)][0]

    def _seen(self, run: Run) -> list[int]:
        context = self.problem.machine(run.inputs).context
        observers = [t.plain(context.resolve(observer, {})) for observer in self.prop.observers]
        messages = [(n, e) for n, e in enumerate(run.events) if e.kind in ("send", "receive")]
        return [n for n, event in messages if t.plain(event.term.args[event.kind == "send"]) in observers]


def with_values(letter: Term, values: Substitution) -> Term:
    """Atoms and texts stay codes, since one that nothing has named would get another code along with a name."""
    if isinstance(letter, Unknown):
        return Unknown(values.sum(letter.value), letter.type)
    if isinstance(letter, Struct) and letter.flags:
        return Struct(letter.name, tuple([with_values(part, values) for part in letter.args]))
    return letter
