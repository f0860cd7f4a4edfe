"""What the observers of a system can see, as a finite automaton for one choice of all unknown values.

Its states and edges are those of a complete search to which each observed move was visible. The observers see each
message that is sent to one of them, when it is sent; every step of an observer that has a role; and that the system has
come to where its goals are judged.

The automaton is read concolically: each guard is evaluated in one model and recorded. Whatever is concluded from it is
then true of all the values that satisfy the record.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from planner.model.diagnostics import Undecided
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Substitution, any_of, both, negate, unless
from planner.model.logic.terms import Struct, Term
from planner.search.state_graph import StateGraph
from planner.verifier.composition import properties
from planner.verifier.composition.product.transitions import Move, Network, need_not_come
from planner.verifier.composition.search.stubborn_sets import Node, StubbornSetSearch

END = Struct("end")
Letter = Term | None
"""None is a move that the observers do not see."""


def is_observed(network: Network, observers: Sequence[Term], move: Move) -> Guard:
    if not move.event:
        return False
    if network.names[move.party] in observers:
        return True
    if move.kind == "send" and move.peer is not None:
        return network.names[move.peer] in observers
    if move.kind not in ("send", "receive") or move.peer is not None:
        return False
    other, unify = move.event.term.args[move.kind == "send"], network.machines[move.party].context.unify
    return any_of([unify(other, observer, {}) for observer in observers if observer not in network.names])


class Concolic:
    """Answers questions by one model. `record` holds the answers as guards."""

    def __init__(self, model: Substitution, unify: Callable[[Term, Term], Guard]) -> None:
        self.model, self._unify = model, unify
        self.record: dict[Guard, None] = {}
        self._letters: list[Term] = []
        self.letter = cache(self._letter)

    def holds(self, guard: Guard) -> bool:
        if not isinstance(answer := self.model.guard(guard), bool):
            raise Undecided("the solver's values do not settle which steps are taken")
        self.record[guard if answer else negate(guard)] = None
        return answer

    def _letter(self, term: Term) -> Term:
        """One term for all that have the same value."""
        for known in self._letters:
            if (t.flags_of(term) or t.flags_of(known)) and self.holds(self._unify(term, known)):
                return known
        self._letters.append(term)
        return term


class Traces:
    """The symbols of the search stand for `renamed` ones of the model."""

    def __init__(
        self, search: StubbornSetSearch, observers: Sequence[Term], values: Concolic, renamed: Substitution
    ) -> None:
        self._search, self._observers, self._values, self.renamed = search, observers, values, renamed
        self.edges, self.ends, self._letter = cache(self._edges), cache(self._ends), cache(self._letter_of)
        self.initial = self._closure([search.graph.initial])

    def holds(self, guard: Guard) -> bool:
        return guard if isinstance(guard, bool) else self._values.holds(self.renamed.guard(guard))

    def _edges(self, node: Node) -> list[tuple[Letter, Move, Node]]:
        edges = self._search.graph.edges[node]
        return [(self._letter(e.move), e.move, to) for e, to in edges if self.holds(both(e.guard, e.move.domain))]

    def _letter_of(self, move: Move) -> Letter:
        if not (move.event and self.holds(is_observed(self._search.network, self._observers, move))):
            return None
        outcome = t.NIL if move.event.outcome is None else move.event.outcome
        seen = Struct(f"{move.kind} ", (move.party, t.plain(move.event.term), t.plain(outcome)))
        return self._values.letter(self._search.product.values.substituted(seen, self.renamed))

    def _ends(self, node: Node) -> bool:
        state, edges = node.state, self._search.graph.edges[node]
        goes_on = any(self.holds(unless(edge.guard, need_not_come(state, edge.move))) for edge, _ in edges)
        return not goes_on and self.holds(properties.has_ended(state))

    def _closure(self, nodes: Iterable[Node]) -> dict[Node, None]:
        return dict.fromkeys(reachable(nodes, lambda n: [to for letter, _, to in self.edges(n) if letter is None]))

    def following(self, nodes: Iterable[Node]) -> dict[Term, dict[Node, None]]:
        """The subset construction: each letter that can come next, with all the states that it may lead to."""
        targets: dict[Term, list[Node]] = {}
        last = []
        for node in nodes:
            last += [node] * self.ends(node)
            for letter, _, to in self.edges(node):
                if letter is not None:
                    targets.setdefault(letter, []).append(to)
        found = {letter: self._closure(some) for letter, some in targets.items()}
        return found | ({END: dict.fromkeys(last)} if last else {})

    def shows(self, word: Sequence[Term]) -> bool:
        nodes = self.initial
        for letter in word:
            nodes = self.following(nodes).get(letter if letter is END else self._values.letter(letter), {})
        return bool(nodes)

    def run(self, word: Sequence[Term], is_last: Callable[[Node], bool]) -> tuple[list[Move], Node] | None:
        """A shortest run that shows just this word, which has no `END`, and stops in such a state."""

        def successors(state: tuple[Node, int]) -> Iterator[tuple[Move, tuple[Node, int]]]:
            node, shown = state
            for letter, move, to in self.edges(node):
                if letter is None or (shown < len(word) and letter is word[shown]):
                    yield move, (to, shown + (letter is not None))

        graph = StateGraph((self._search.graph.initial, 0), successors)
        last = graph.search(until=lambda state: state[1] == len(word) and is_last(state[0]))
        return last and (graph.path_to(last), last[0])

    def answers(self, truth: Callable[[Node], Guard]) -> dict[bool, set[Node]]:
        """For each truth value of a condition, the states from which a run can end with it."""
        graph = StateGraph(self._search.graph.initial, lambda node: [edge[1:] for edge in self.edges(node)])
        graph.search()
        ends = {node: self.holds(truth(node)) for node in graph.parents if self.ends(node)}
        found = {answer: graph.reaching([node for node in ends if ends[node] is answer]) for answer in (True, False)}
        if len(found[True] | found[False]) < len(graph.parents):
            raise Undecided("the condition after `except` is judged where a run ends, and some runs cannot end")
        return found
