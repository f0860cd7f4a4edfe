"""Compares the secrets of one graph: its hidden inputs, and each sequence of values that its runs can bring.

A secret that something else settles needs more than that. If inputs take part in settling it, they must be hidden with
it. If a value can be the only one possible, the observers must not see that it came. Where only these stronger checks
fail, it is not clear that the secret is what leaks, so the answer is undecided.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, combinations, count

from planner.model.ast.theory import Property
from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import Guard, Substitution, Symbol, as_value, symbols
from planner.model.logic.places import Place
from planner.model.logic.terms import Term, show
from planner.model.results import RULED_OUT, Finding, undecided
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.cfa.graph import Edge, Graph
from planner.symbolic.cfa.state_layout import skeleton
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.solver.budget import Budget
from planner.verifier.noninterference import first_beliefs, fixed_beliefs, unwinding
from planner.verifier.noninterference.observation_sets import Leak, LeakSearch, Observations, compare_shapes
from planner.verifier.noninterference.secret_values import NOTHING, SecretValues, read_by
from planner.verifier.noninterference.sequence_inputs import Sequences, count_bounds
from planner.verifier.noninterference.witness_pair import WitnessSearch

_LENGTH_IN_A_LOOP = 3
_UNLIKE = "a test or an observer compares whole records, lists or maps of different types; give them the same type"


class Comparison:
    def __init__(self, problem: Problem, graph: Graph, prop: Property, budget: Budget) -> None:
        assert prop.hidden is not None
        self.problem, self.prop, self.budget, self.name = problem, prop, budget, show(prop.hidden)
        self.graph = graph
        self._known_shapes = self._shapes()
        secret = SecretValues(graph, prop.hidden)
        self.graph, self.brought, self.doubt = secret.graph, secret.brought, secret.doubt
        self.observations = Observations(self.graph, prop.observers)
        named = first_beliefs.inputs_of(problem, prop)
        self.has_inputs = bool(named.secret or named.settling)
        if first_beliefs.hidden_fluent(problem, prop) and not self.doubt:
            needs_one = self.has_inputs and not self.brought
            varied = first_beliefs.symbols_of(graph, [*named.secret, *named.settling])
            self.doubt = fixed_beliefs.doubt_about(graph, secret.pattern, needs_one, varied, budget)
        self.hidden = first_beliefs.symbols_of(self.graph, named.secret)
        types = [edge.choice.domain for edge in self.brought if edge.choice]
        read = self.graph.cone_of_influence([*read_by(self.brought), *types]).union(
            first_beliefs.symbols_of(self.graph, named.settling)
        )
        self.settling = [pick for pick in self.graph.entry_edge.picks if pick in read and pick not in self.hidden]

    def _shapes(self) -> int:
        return sum(map(len, self.graph.values.shapes.values()))

    def is_unsteered(self) -> bool:
        """Whether there is a secret, and it has no influence on any guard or on what the observers see."""
        if self.doubt or not (self.has_inputs or self.brought) or self._shapes() > self._known_shapes:
            return False
        return unwinding.is_independent(self.observations, self._all_inputs, self.brought, self.budget)

    def run(self, missing_runs: str | None) -> Finding | None:
        """None if it tells apart shapes of an untyped value that the graph does not, so that must be built again."""
        if self._shapes() > self._known_shapes:
            return None
        self._require_a_model(missing_runs)
        if self.is_unsteered():
            return RULED_OUT
        if self._reads_havoc():
            raise Undecided("what the observers see depends on which item a test finds; go through them with `for`")
        compare_shapes(self.graph, self.observations.messages.values())
        compare_shapes(self.graph, [case.value for cases in self.brought.values() for case in cases])
        if self._shapes() > self._known_shapes:
            return None
        if self.graph.depends_on_havoc([at.truth.get(self.prop, False) for at in self.graph.locations]):
            raise Undecided("the condition after `except` reads facts that a loop piles up; bound the loop")
        finding = RULED_OUT if self._unwinds() else self._length_by_length()
        # Values of two types can be equal here and in no real run, and such a run may be what conceals the secret.
        if finding.is_ruled_out and self.graph.values.data.unlike and self._compares_unlike():
            return undecided(_UNLIKE)
        return finding

    def _unwinds(self) -> bool:
        if self.brought and not self.settling and not self.doubt:
            with suppress(Undecided):
                return unwinding.unwinds(
                    self.observations, self.hidden, self.brought, self.prop, self.budget.share(0.3)
                )
        return False

    def _compares_unlike(self) -> bool:
        """In a guard or after `except`, between two messages that the observers see, or between two secret values."""
        graph, seen = self.graph, self.observations.messages
        read = [at.truth.get(self.prop, False) for at in graph.locations] + [edge.guard for edge in graph.edges]
        cone = graph.cone_of_influence([*read, *self.observations.read()])
        if any(cone.issuperset(_symbols_in(pair)) for pair in graph.values.data.unlike):
            return True
        secrets = [(edge, case.value) for edge, cases in self.brought.items() for case in cases]
        pairs = chain(combinations(seen.items(), 2), combinations(secrets, 2))
        return any(self._may_pass_for(*a, *b) for a, b in pairs if skeleton(a[1]) is not skeleton(b[1]))

    def _may_pass_for(self, edge: Edge, term: Term, other_edge: Edge, other: Term) -> bool:
        """Whether the terms, each in a run of its own, can match by parts that are of different types."""
        self.budget.check()
        values = self.graph.values
        domain, other_domain = [each.choice.domain if each.choice else True for each in (edge, other_edge)]
        held = {*_symbols_in(other), *symbols([other_domain])}
        apart = Substitution({symbol: as_value(values.symbol(symbol.kind)) for symbol in held})
        known = len(values.data.unlike)
        alike = self.graph.machine.context.unify(term, values.substituted(other, apart), {})
        if alike is False or len(values.data.unlike) == known:
            return False
        return Regions(self.budget).solver.check(domain, apart.guard(other_domain), alike) is not None

    @property
    def _all_inputs(self) -> list[Symbol]:
        return [*self.hidden, *self.settling]

    def _require_a_model(self, missing_runs: str | None) -> None:
        if not self.has_inputs and not self.brought:
            raise Undecided(self.doubt or f"neither the first state nor any reply gives `{self.name}` a value to hide")
        if missing_runs:
            raise Undecided(missing_runs)
        # The place of an item hides no dependence on a secret, as a forgotten fact may.
        if self._reads_havoc() and not all(isinstance(h, Place) for at in self.graph.locations for h in at.havocs):
            raise Undecided("a loop piles up facts that decide what the observers see; bound the loop")

    def _reads_havoc(self) -> bool:
        return self.graph.depends_on_havoc([*self.observations.read(), *read_by(self.brought)])

    def _length_by_length(self) -> Finding:
        if self.has_inputs and (finding := self._compare(self.graph, [], [])):
            return finding
        most = [bounds.most for bounds in count_bounds(self.graph, self.brought).values()]
        for length in count(1) if self.brought else ():
            sequences = Sequences(self.graph, self.brought, length, self.budget)
            if sequences.is_empty():
                if length == 1 and not self.has_inputs:
                    self.doubt = f"no run gives `{self.name}` a value to hide"
                break
            if None in most and length > _LENGTH_IN_A_LOOP:
                return undecided("a loop fetches the hidden value again, and it may differ each time; bound the loop")
            if finding := self._of_one_length(sequences, length):
                return finding
        return Finding(None, self.doubt)

    def _of_one_length(self, sequences: Sequences, length: int) -> Finding | None:
        if finding := self._compare(sequences.graph, sequences.symbols, sequences.complete):
            return finding
        adds_nothing = (length > 1 or self.has_inputs) and sequences.always_ends_with(NOTHING)
        if not self.doubt and not adds_nothing and sequences.can_be_forced():
            optional = Sequences(self.graph, self.brought, length, self.budget, optional=True)
            limiting = [pick for pick in symbols([sequences.possible]) if pick in self.graph.entry_edge.picks]
            hidden = list(dict.fromkeys([*self._all_inputs, *limiting, *optional.symbols]))
            if sequences.has_one_last_value() or self._leak(optional.graph, hidden):
                self.doubt = f"what a step says of `{self.name}` is settled before it; hide what settles it"
        return None

    def _compare(self, graph: Graph, slots: Sequence[Symbol], complete: Sequence[Guard]) -> Finding | None:
        """A leak of the secret itself. If only the inputs that help to settle it are shown, that is a doubt."""
        leak = self._leak(graph, [*self.hidden, *slots])
        if not leak and self.settling and self._leak(graph, [*self._all_inputs, *slots]):
            leak = self._leak(graph, [*self._all_inputs, *slots], unknown=self.settling)
            self.doubt = self.doubt or f"the observers can tell an input that helps to settle `{self.name}`; hide that"
        if not leak:
            return None
        observations = Observations(graph, self.prop.observers)
        run, pair = WitnessSearch(self.problem, observations, self.prop, self.budget, complete).runs(leak)
        return Finding(run, contrast=pair)

    def _leak(self, graph: Graph, hidden: Sequence[Symbol], unknown: Sequence[Symbol] = ()) -> Leak | None:
        observations = Observations(graph, self.prop.observers)
        return LeakSearch(observations, hidden, self.prop, self.budget, unknown).leak() if hidden else None


def _symbols_in(term: Term) -> list[Symbol]:
    return symbols([leaf.value for leaf in unknowns_in(term)])
