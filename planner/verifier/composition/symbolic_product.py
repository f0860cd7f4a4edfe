"""The product of the roles over symbolic values, with its solver, and the findings that its searches share.

`check_hits` is the one way in which a search reports a violation, and it keeps only those that replay.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from planner.model.ast.theory import Property
from planner.model.diagnostics import Span, Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import (
    Guard,
    Substitution,
    Sum,
    Symbol,
    Value,
    all_of,
    any_of,
    both,
    equal,
    symbols,
    unless,
)
from planner.model.logic.functions import calls_in
from planner.model.logic.quantities import readable
from planner.model.logic.terms import Key, Struct, Term, Type, Unknown
from planner.model.results import SequenceChart
from planner.model.semantics.context import Context, TrackedHistory
from planner.model.semantics.faults import Fault
from planner.model.semantics.solutions import Solutions
from planner.model.semantics.symbolic_domain import Shape, SymbolicDomain
from planner.model.step.enabled import SILENT_LOOP
from planner.model.step.events import Event
from planner.model.step.machine import Machine
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.cfa.symbolic_values import Choice, SymbolicValues, unknowns_in
from planner.symbolic.data import choice_of_items
from planner.symbolic.solver.budget import Budget
from planner.symbolic.solver.instantiation import LIST_SIZES, realistic
from planner.symbolic.solver.smt import Z3, EagerSolver
from planner.verifier.composition.monitor import Monitor
from planner.verifier.composition.product.data_flow import DataFlow, ascribed, first_with_input
from planner.verifier.composition.product.dependencies import RestartSearch, Topology
from planner.verifier.composition.product.late_replies import NeedsEagerParties
from planner.verifier.composition.product.state import Channel, GlobalState, Party
from planner.verifier.composition.product.transitions import ExternalValue, Mode, Move, Network, Outcome, message_read
from planner.verifier.composition.properties import Caveat, Check, Ends, Hits, opens
from planner.verifier.composition.replay import GroundTrace, ProductReplay

_FEW_VALUES = 12


@dataclass
class Findings:
    """What outlives a restart of the search. `charts` has a replayed run for each check that is broken or shown.

    `doubts` say why a check cannot be said to hold, though no run is known to break it.
    """

    charts: dict[Check, SequenceChart] = field(default_factory=dict)
    doubts: dict[Check, str] = field(default_factory=dict)
    shapes: dict[Type, dict[Shape, None]] = field(default_factory=dict)
    watched: dict[Key, None] = field(default_factory=dict)
    enumerates_values: bool = False  # a loop piles up unknown values, so those of a small type are taken one by one
    widens_loops: bool = False  # see `list_loops`
    unrolls_short_loops: bool = False  # the roles keep the places of a short loop, so widening it would not end
    overstated: set[Term] = field(default_factory=set)  # the origins that some value may have only by an assumed echo
    bypassed: set[int] = field(default_factory=set)  # the parties whose own record may not show who learns what
    told_outside: set[tuple[int, Term]] = field(default_factory=set)  # a party, and an agent that has no role
    heard_outside: set[tuple[int, Term]] = field(default_factory=set)
    started_outside: set[int] = field(default_factory=set)  # the parties whose first event may come from such an agent
    ended: set[int] = field(default_factory=set)
    caveats: set[Caveat | Ends] = field(default_factory=set)
    channels: set[Channel] = field(default_factory=set)
    sends: dict[Struct, Event] = field(default_factory=dict)
    on_fault: Callable[[Check], None] = lambda _: None
    has_fault: bool = False

    def is_open(self, check: Check) -> bool:
        return check not in self.charts and check not in self.caveats

    def may_be_broken(self, check: Check) -> bool:
        return check in self.charts or check in self.doubts

    def add(self, check: Check, chart: SequenceChart) -> None:
        self.charts[check] = chart
        if _is_fault(check):
            self.has_fault = True
            self.on_fault(check)


def _is_fault(check: Check) -> bool:
    return not (isinstance(check, Property) and check.kind == "sometimes")


class SymbolicProduct(SymbolicDomain):
    ends_ranges = True  # nothing else stops the rounds that have no event

    def __init__(self, roles: Sequence[Problem], findings: Findings, budget: Budget, mode: Mode | None = None) -> None:
        self.roles, self.findings, self.budget, self.mode = roles, findings, budget, mode or Mode()
        system = self.mode.system
        texts = "".join(source.text for role in roles[1:] for source in role.theory.sources)
        texts += repr([role.plan for role in roles])
        asked = [*[prop for role in roles for prop in role.query.properties], *(system.properties if system else ())]
        self.values = SymbolicValues(roles[0].theory, replace(roles[0].query, properties=tuple(asked)), texts)
        self.values.shapes, self.data = findings.shapes, self.values.data
        self.topology = Topology(findings.channels)
        self.z3 = Z3()
        self.solver = self.z3.solver(budget)
        self._assumed: list[Guard] = []
        self._can_pick: dict[tuple[Context, Term | Guard, int], bool] = {}
        self.definitions: dict[Symbol, Guard] = {}
        self.real_places: dict[Symbol, Guard] = {}  # what each symbol of `list_loops` is in a real run
        self.takes_silent_rounds = bool(system) and not any(role.plan for role in roles)
        self.projections: dict[Hashable, tuple[list[Symbol], Guard]] = {}  # see `subsumption`
        self.input_choices = [self.values.start]
        self.inputs = [self.values.inputs]
        for who in range(1, len(roles)):
            self.inputs.append(self._inputs(who))
        flow = DataFlow(roles, system)
        machines = [self._machine(*each) for each in zip(roles, self.inputs, flow.histories(), strict=True)]
        self.values.context = machines[0].context
        self.network = Network(roles, machines, flow, self.pick, self.mode)
        self.monitor = Monitor(self.network, self.mode, findings.bypassed)
        self._relied_on = {
            w for w in range(len(roles)) if w not in findings.bypassed and self.monitor.asking_who_learns(w)
        }

    def _inputs(self, who: int) -> dict[str, Term]:
        role = self.roles[who]
        firsts = {name: first_with_input(self.roles, who, name) for name in role.theory.inputs}
        inputs = {name: self.inputs[first][name] for name, first in firsts.items() if first != who}
        context = Context(role.theory, {}, TrackedHistory(role.theory, role.query), self)
        self.input_choices.append(self.values.pick_inputs(role.theory, inputs, context))
        return inputs

    def replayer(self, ground_trace: GroundTrace) -> ProductReplay:
        return ProductReplay(self.roles, ground_trace.inputs, self.mode._replace(has_ids=True))

    def _machine(self, role: Problem, inputs: dict[str, Term], needs: TrackedHistory) -> Machine:
        machine = Machine(role.theory, role.query, inputs, unknowns=self, needs=needs)
        machine.context.watched.update(self.findings.watched)
        return machine

    def code(self, constant: Struct | str) -> Sum:
        return self.values.code(constant)

    def most(self, total: Sum) -> int | None:
        return self.values.most(total)

    def truth_value(self, guard: Guard) -> Term:
        value, symbol, formula = self.values.truth(guard)
        self.definitions[symbol] = formula
        self.assume(formula)
        return value

    def note_shape(self, value: Unknown, shape: Shape) -> None:
        if self.values.note_shape(value, shape):
            raise RestartSearch

    def take_on_trust(self, value: Unknown, claim: str, span: Span | None) -> None:
        self.values.take_on_trust(value, claim, span)

    def choose(self, solutions: Solutions, variables: Sequence[Symbol], future: Term) -> Solutions:
        """Exact where it makes no difference which item passes. Otherwise the ways on serve only to find runs."""

        def any_place(_: Sum) -> Symbol:
            self.values.partial = "a role goes on with an item that a test finds in a list of unknown length; use `for`"
            return self.values.symbol("int")

        kept, resolve = Struct("", tuple(t.variables(future))), self.network.machines[0].context.resolve
        futures = [(guard, resolve(kept, env, True)) for guard, env in solutions]
        ways = choice_of_items.chosen(futures, variables, any_place, any(role.plan for role in self.roles))
        return [
            (guard, {var: self.values.substituted(value, places) for var, value in solutions[n][1].items()})
            for n, guard, places in ways
        ]

    def watch(self, fluent: Key) -> None:
        contexts = [machine.context for machine in self.network.machines]
        if fluent not in self.findings.watched and not all(context.watches(fluent) for context in contexts):
            self.findings.watched[fluent] = None
            raise RestartSearch

    def pick(
        self, context: Context, pattern: Term, origin: str, wanted: Callable[[Term], Guard]
    ) -> list[ExternalValue]:
        picks = []
        for case, choice in enumerate(self.values.choices(context, pattern, origin)):
            domain = both(choice.domain, wanted(choice.value))
            is_guarded = not set(symbols([domain])) <= set(choice.picks)
            if is_guarded and (values := self._listed(choice)):
                picks += [ExternalValue(value, wanted(value)) for value in values]
            elif is_guarded:
                picks.append(ExternalValue(choice.value, self.z3.eliminate(choice.picks, domain, self.budget), domain))
            elif self.findings.enumerates_values and choice.picks and (models := self._models(choice.picks, domain)):
                picks += [ExternalValue(self.values.evaluate(choice.value, model)) for model in models]
            else:
                key = (context, pattern, case) if domain is choice.domain else (context, domain, case)
                if key not in self._can_pick:  # each call has new symbols, but the same answer
                    self._can_pick[key] = self.can(domain)
                picks.append(ExternalValue(choice.value, self._can_pick[key], domain))
        return picks

    def _listed(self, choice: Choice) -> list[Term]:
        """The values of a choice, if they are to be taken one by one, are few, and depend on no other value."""
        if not (self.findings.enumerates_values and set(symbols([choice.domain])) <= set(choice.picks)):
            return []
        if not choice.picks:
            return [choice.value]
        return [self.values.evaluate(choice.value, model) for model in self._models(choice.picks, choice.domain)]

    def _models(self, picks: Sequence[Symbol], domain: Guard) -> list[Substitution]:
        """All the values of the picks, or none if there are many."""
        found: list[Substitution] = []
        while len(found) <= _FEW_VALUES:
            if not (model := self.solver.check(domain)):
                return found
            found.append(values := model.values(picks))
            domain = unless(domain, all_of([equal(Sum.of(pick), values.sum(Sum.of(pick))) for pick in picks]))
        return []

    def start(self) -> tuple[GlobalState, list[Fault]]:
        state, faults = self.network.start()
        for who, party in enumerate(state.parties):
            self._note_ascribed(who, party)
        return state, faults

    def follow(self, state: GlobalState, move: Move, serial: Term | None = None) -> Outcome:
        """For a move that some run can make."""
        if move.next_round:  # it drops the other continuations, so none may be open
            frontier = state.parties[move.party].at.expansion.frontier
            if self.can(move.guard, any_of([guard for goal, guard in frontier.items() if goal is not move.next_round])):
                raise Undecided(SILENT_LOOP)
        if move.event and move.kind in ("send", "receive"):
            self._note_ends(move, move.event.term)
        if move.kind == "send" and move.event:
            self.findings.sends.setdefault(move.event.term, move.event)
        if move.kind == "send" and move.peer is not None:
            self.topology.add_channel(move.party, move.peer)
        self._note_start_or_end(state.parties[move.party], move)
        outcome = self.network.follow(state, move, serial)
        if move.kind == "receive" and outcome.event and move.peer is not None:
            flow, who = self.network.flow, move.party
            self.findings.overstated.update(flow.overstated(who, move.peer, state.parties[who], outcome.event.term))
            if flow.is_understated(who, move.peer, state.parties[who], message_read(state, move).term):
                self._bypass({who})
        self._note_ascribed(move.party, outcome.party)
        return outcome

    def _note_start_or_end(self, party: Party, move: Move) -> None:
        if move.kind == "end":
            self.findings.ended.add(move.party)
        elif move.kind == "receive" and move.peer is None and move.event and opens(party, move.event.term) is not False:
            self.findings.started_outside.add(move.party)

    def _note_ends(self, move: Move, message: Struct) -> None:
        findings = self.findings
        if move.peer is None:
            is_sent = move.kind == "send"
            (findings.told_outside if is_sent else findings.heard_outside).add(
                (move.party, t.plain(message.args[is_sent]))
            )
        self._bypass_all_but(move.party, move.peer)

    def _note_ascribed(self, who: int, party: Party) -> None:
        names = self.network.names
        for agent, _, _ in ascribed(party):
            self._bypass_all_but(who, next((peer for peer, name in enumerate(names) if name is agent), None))

    def _bypass_all_but(self, teller: int, hearer: int | None) -> None:
        """A role's own record of who was told what is the whole truth, until something is told without it."""
        self._bypass(set(range(len(self.roles))) - {teller, hearer})

    def _bypass(self, parties: set[int]) -> None:
        self.findings.bypassed.update(parties)
        if not self._relied_on.isdisjoint(self.findings.bypassed):
            raise RestartSearch

    def assume(self, guard: Guard) -> None:
        self._assumed.append(guard)
        self.solver.add(guard)

    def check_time(self) -> None:
        self.budget.check()

    def renew_solver(self, budget: Budget | None = None) -> None:
        """The new one knows what was assumed, and nothing that was told to the old one directly."""
        self.budget = budget or self.budget
        self.solver = EagerSolver(self.z3, self.budget)
        self.solver.add(all_of(self._assumed))

    def can(self, *guards: Guard) -> bool:
        """Whether the guards can hold together."""
        if self.roles[0].theory.has_json and calls_in(guards):  # the axioms of lists relate the parts of one formula
            guards = (all_of(guards),)
        return all(guard is True for guard in guards) or self.solver.check(*guards) is not None

    def check_hits(
        self,
        hits: Hits,
        given: Sequence[Guard],
        history: Callable[[], list[tuple[Move, Guard]]],
        can: Callable[..., bool] | None = None,
    ) -> None:
        """Replays a run for each open check that can be hit. `history` gives moves, and when each is made."""
        for check, guard in hits:
            if guard is False or not self.findings.is_open(check) or not (can or self.can)(*given, guard):
                continue
            if check is Caveat.TAKES_LATE:
                raise NeedsEagerParties
            if isinstance(check, Caveat | Ends):
                self.findings.caveats.add(check)
            elif self.real_places and not self.is_real(history(), *given, guard):
                self.findings.doubts[check] = "no run is known to break it, but a proof needs induction over a loop"
            elif chart := self.replayer(run := self.ground_trace(history(), *given, guard)).witness(run.moves, check):
                self.findings.add(check, chart)
            else:
                self.findings.doubts[check] = "the solver found a run that the step function does not confirm"

    def is_real(self, history: list[tuple[Move, Guard]], *given: Guard) -> bool:
        """Whether guards that can hold after these moves still can if no loop is widened."""
        return not self.real_places or self.can(*given, self._unwidened(history))

    def _unwidened(self, history: list[tuple[Move, Guard]]) -> Guard:
        return all_of([*self.real_places.values(), *[both(move.guard, move.domain) for move, _ in history]])

    def ground_trace(self, history: list[tuple[Move, Guard]], *given: Guard) -> GroundTrace:
        """The run of one model of the guards."""
        given = (*given, self._unwidened(history)) if self.real_places and self.is_real(history, *given) else given
        history = [each for each in history if not each[0].next_round]
        model = self.solver.check(*given)
        assert model
        terms = [term for move, _ in history if move.event for term in (move.event.term, move.event.outcome or 0)]
        terms += [value for inputs in self.inputs for value in inputs.values()]
        wanted: Iterable[Value] = [
            *[leaf.value for term in terms for leaf in unknowns_in(term)],
            *[g for _, g in history],
        ]
        wishes = (self.values.preferences if self.roles[0].theory.has_json or self.mode.system else readable)(
            symbols(wanted)
        )
        if calls := calls_in([*given, *wanted]):
            real = (realistic(calls, size) for size in LIST_SIZES)
            wishes = [
                next((x for x in real if self.can(*given, x)), True),
                *self.values.data.short_lists(calls),
                *wishes,
            ]
        values = self.solver.preferring(model, given, wishes).values(symbols(wanted))
        return GroundTrace(
            [{name: self.values.evaluate(value, values) for name, value in inputs.items()} for inputs in self.inputs],
            [self._ground(move, values) for move, guard in history if values.guard(guard) is True],
        )

    def _ground(self, move: Move, values: Substitution) -> Move:
        if not (event := move.event):
            return move
        term = self.values.evaluate(event.term, values)
        assert isinstance(term, Struct)
        outcome = None if event.outcome is None else self.values.evaluate(event.outcome, values)
        return move._replace(event=event._replace(term=term, outcome=outcome))

    @property
    def domain(self) -> Guard:
        """Of all the inputs."""
        return all_of([choice.domain for choice in self.input_choices])
