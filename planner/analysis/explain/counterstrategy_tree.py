"""The other side's counterstrategy, unfolded to a tree with a branch for each choice of ours.

Every branch is replayed through the step function, and ends where a property breaks or a loop comes round.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from planner.analysis.soundness import arazzo_gaps
from planner.analysis.views.flowchart.workflows import workflow_words
from planner.model.ast.theory import Property, Query, Theory
from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import Substitution
from planner.model.logic.terms import Struct, Term
from planner.model.step.events import Event
from planner.prover.game.counterstrategy import CounterStrategy, Reply
from planner.prover.game.overapproximation import optimistic_graphs
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.cfa.graph import Location, Option
from planner.symbolic.hides_safety_part import spell_out
from planner.symbolic.solver.budget import Budget
from planner.verifier.replay import Replay, ReplayState
from planner.verifier.trace_notes import Note, evidence

if TYPE_CHECKING:
    from planner.importers.arazzo.wording import Words

MOST_BRANCHES = 16
_HORIZONS = (6, 12, 24)
_NOT_REAL = "the replies that were found do not replay as a run of the protocol"
_ENDLESS = "it has come round: the other side can keep it going, and can spoil any way out"
_BLOCKING = "it has come round, and however often it does, no safe way leads to an end"


class LosingMove(NamedTuple):
    """With no event, we end. `others` counts our choices here that are left out; each of them loses too."""

    event: Event | None
    others: int = 0
    text: str | None = None  # in a workflow's own words, where it is empty for a step that stands for nothing there


class Branch(NamedTuple):
    """After its steps a branch either forks by our choice, or `breaks` a property for the reasons in `notes`."""

    steps: tuple[LosingMove, ...] = ()
    forks: tuple[Branch, ...] = ()
    breaks: str | None = None
    notes: tuple[Note, ...] = ()

    @property
    def leaves(self) -> list[Branch]:
        return [leaf for fork in self.forks for leaf in fork.leaves] or [self]


class CounterStrategyTree(NamedTuple):
    inputs: Mapping[str, Term]
    tree: Branch
    shown_inputs: tuple[str, ...] | None = None


def counterstrategy_tree(theory: Theory, query: Query, budget: Budget) -> CounterStrategyTree | None:
    """None if no replies were found that win against every plan."""
    problem = Problem(theory, spell_out(theory, query)[0])
    for graph in optimistic_graphs(problem, budget, _HORIZONS):
        strategy = CounterStrategy(graph, problem.query, budget)
        if strategy.wins and (first := strategy.reply(graph.start.options[0], {})):
            inputs = {name: graph.values.evaluate(value, first.picked) for name, value in graph.values.inputs.items()}
            (replayed,) = Replay(problem, inputs).after([])
            tree = _Unfolding(strategy, problem.query).branch(first, replayed, frozenset(), MOST_BRANCHES)
            if (words := workflow_words(theory)) and words.source.marks:
                return CounterStrategyTree(inputs, _worded(tree, words, []), tuple(words.inputs(inputs)))
            return CounterStrategyTree(inputs, tree)
        if strategy.game.is_exact:
            return None
    budget.check()
    return None


def _worded(branch: Branch, words: Words, before: list[Struct]) -> Branch:
    terms, steps = list(before), []
    for step in branch.steps:
        if step.event:
            terms.append(step.event.term)
            step = step._replace(text="" if words.is_bookkeeping(terms[-1]) else words.events(terms)[-1])
        steps.append(step)
    return branch._replace(steps=tuple(steps), forks=tuple([_worded(fork, words, terms) for fork in branch.forks]))


_Traps = frozenset[tuple[Location, int]]
"""The traps that a branch has been in, each with its rank."""


class _Unfolding:
    def __init__(self, strategy: CounterStrategy, query: Query) -> None:
        self.strategy, self.properties = strategy, query.properties

    def branch(self, last: Reply, replayed: ReplayState, traps: _Traps, room: int) -> Branch:
        """What follows a reply, in at most `room` branches."""
        self.strategy.game.budget.check()
        at, layer = last.edge.target, last.layer
        if lost := self._lost(replayed, "always", "never") or self._lost(replayed, "finishes"):
            return lost
        if (at, layer.rank) in traps:
            endless = next((prop for prop in self.properties if prop.kind == "terminates"), None)
            return _leaf(replayed, endless or self.properties[0], (_ENDLESS if endless else _BLOCKING, None))
        traps |= {(at, layer.rank)} if layer.is_trap else set()
        options, forks = self._choices(at, Substitution(last.state)), list[Branch]()
        shown = options[:room]
        for place, option in enumerate(shown):
            forks.append(self._after(option, last, replayed, traps, room // (len(shown) - place)))
            room -= len(forks[-1].leaves)
        if not forks:
            raise Undecided(_NOT_REAL)
        first, *rest = forks[-1].steps or (LosingMove(None),)
        if left_out := len(options) - len(shown):
            forks[-1] = forks[-1]._replace(steps=(first._replace(others=left_out), *rest))
        return forks[0] if len(forks) == 1 else Branch(forks=tuple(forks))

    def _choices(self, at: Location, state: Substitution) -> list[Option]:
        """Clauses that begin with the same step are one choice."""
        found: dict[object, Option] = {}
        for option in at.options:
            if state.guard(option.guard) is True:
                found.setdefault(option.act.term if option.act else option, option)
        return list(found.values())

    def _after(self, option: Option, last: Reply, replayed: ReplayState, traps: _Traps, room: int) -> Branch:
        if option.kind == "end":
            if (lost := self._lost(replayed, "goal")) is None:
                raise Undecided(_NOT_REAL)
            return lost._replace(steps=(LosingMove(None),))
        if (reply := self.strategy.reply(option, last.state)) is None:
            raise Undecided("a loop counts, and no reply was found that keeps it going; bound the loop")
        if reply.edge.event is None:  # the graph tells cases apart here, and nothing happens
            return self.branch(reply, replayed, traps, room)
        event = self._ground(reply.edge.event, reply.picked)
        later = min(
            replayed.step(event), key=lambda m: m.event is not None and m.event.span != event.span, default=None
        )
        if later is None:
            raise Undecided(_NOT_REAL)
        rest = self.branch(reply, later, traps, room)
        return rest._replace(steps=(LosingMove(later.event), *rest.steps))

    def _ground(self, event: Event, picked: Substitution) -> Event:
        values = self.strategy.graph.values
        term = values.evaluate(event.term, picked)
        assert isinstance(term, Struct)
        sensed = None if event.outcome is None else values.evaluate(event.outcome, picked)
        return event._replace(term=term, outcome=sensed)

    def _lost(self, replayed: ReplayState, *kinds: str) -> Branch | None:
        broken = next((prop for prop in self.properties if prop.kind in kinds and replayed.settles(prop)), None)
        return None if broken is None else _leaf(replayed, broken, *evidence(replayed, broken).notes)


def _leaf(replayed: ReplayState, broken: Property, *notes: Note) -> Branch:
    if gap := arazzo_gaps.first_unsupported(replayed.events):
        raise Undecided(gap)
    return Branch(breaks=broken.text, notes=notes)
