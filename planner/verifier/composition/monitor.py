"""Evaluates the properties that users write in the global states of a composition, and says which moves they can see.

A role's property reads that role's store. It is *global* if it also asks who learns what, while other parties talk
among themselves. A system's properties are always global: there `B[r] x` is put to the store of r.

A move is *visible* if it changes a family of facts that a global property reads, or is an event that one is about.
A move that is invisible leaves every global property as it is, whatever the other parties do first.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, cached_property

from planner.language.patterns import is_named
from planner.model.ast.theory import DONE, NOW, CountedBy, Flow, Holds, Property, Unmet, atoms, terms_in
from planner.model.diagnostics import Diagnostic, Span, Undecided
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, any_of, both, either, negate, unless
from planner.model.logic.terms import Struct, Term
from planner.model.semantics import information_flow, provenance
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.context import Context, TrackedHistory
from planner.model.semantics.faults import Fault, any_fault
from planner.model.semantics.solutions import Env, Solutions, total, under, when
from planner.model.semantics.store import CLOCK, OCCURRED, TOLD, Family, Store
from planner.model.step import filters
from planner.verifier.composition.product.data_flow import TAKEN
from planner.verifier.composition.product.flow_conditions import atoms_behind
from planner.verifier.composition.product.state import GlobalState, Party
from planner.verifier.composition.product.transitions import Mode, Move, Network, Outcome

Owner = int | None
"""The position of the role that a property belongs to, or None for the system."""
_AT_EVERY_POINT = ("always", "never", "sometimes")


class UndecidedProperty(Undecided):
    """One property cannot be evaluated. A new search without it may still decide the others."""

    def __init__(self, prop: Property, reason: str) -> None:
        super().__init__(reason)
        self.prop = prop


class Monitor:
    """`bypassed` has the parties without which a message may pass from one agent to another. None is for all."""

    def __init__(self, network: Network, mode: Mode, bypassed: Container[int] | None = None) -> None:
        self.network, self._system = network, (system := mode.system)
        self.owners: dict[Property, Owner] = dict.fromkeys(system.properties if system else ())
        self._global = [prop for prop in self.owners if prop.condition]
        for who, machine in enumerate(network.machines):
            self.owners |= dict.fromkeys(machine.query.properties[1:], who)
            if bypassed is None or who in bypassed:
                self._global += self.asking_who_learns(who)
        self.owners = {prop: owner for prop, owner in self.owners.items() if prop not in mode.left_out}
        self._global = [prop for prop in self._global if prop in self.owners]
        self.errors: dict[Property, Diagnostic] = {}  # one that some values may meet, whether or not a run has them
        self._known: dict[tuple[object, ...], Guard] = {}
        watched = {key for machine in network.machines for key in machine.context.watched}
        self._reads = {prop: _ReadSet(self._atoms(prop), watched) for prop in self._global}
        # A system's `goal` reads only terminal states, and sees no move.
        seeing = [prop for prop in self._global if prop.kind != "goal" or self.owners[prop] is not None]
        self._watching = {prop: self._parties_read(prop) for prop in seeing}
        self._of_events = [prop for prop in self._global if isinstance(prop.condition, Unmet)]
        self.sees_moves = any(self._watching.values()) or bool(self._of_events)
        of_states = {prop: owner for prop, owner in self.owners.items() if prop.kind in _AT_EVERY_POINT}
        self._of_states = {p: owner for p, owner in of_states.items() if owner is not None or p not in self._of_events}

    def retire(self, settled: Container[object]) -> bool:
        """A property that has its run needs no further look. Returns whether such a one could see moves."""
        was_watching = any(prop in settled for prop in self._watching)
        self._watching = {prop: parties for prop, parties in self._watching.items() if prop not in settled}
        self._of_events = [prop for prop in self._of_events if prop not in settled]
        self._of_states = {prop: owner for prop, owner in self._of_states.items() if prop not in settled}
        return was_watching

    def asking_who_learns(self, who: int) -> list[Property]:
        theory, query = self.network.machines[who].theory, self.network.machines[who].query
        written = [prop for prop in query.properties if not isinstance(prop.condition, Unmet)]
        return [p for p in written if any(isinstance(atom, Flow) for atom in atoms_behind(theory, [p.condition]))]

    def _atoms(self, prop: Property) -> list[Holds | Flow]:
        owner, machines = self.owners[prop], self.network.machines
        theories = [machine.theory for machine in (machines if owner is None else [machines[owner]])]
        return [a for theory in theories for a in atoms_behind(theory, [prop.condition]) if isinstance(a, Holds | Flow)]

    def _parties_read(self, prop: Property) -> frozenset[int]:
        read = [atom for atom in atoms(prop.condition) if isinstance(atom, Holds | Flow)]
        if isinstance(prop.condition, Unmet) and len(read) == 1:  # the event alone settles it, in any order of moves
            return frozenset()
        asked, names = [_holder(atom.term) if isinstance(atom, Holds) else None for atom in read], self.network.names
        reads_all = self._reads[prop].has_flows or any(holder not in names for holder in asked)
        return frozenset([who for who, name in enumerate(names) if reads_all or name in asked])

    def watched_with(self, party: Party, move: Move, following: Callable[[], Party | None]) -> frozenset[int]:
        """The parties of all the properties to which the move is visible. `following` gives None if it cannot tell."""
        found = frozenset[int]()
        for prop, parties in self._watching.items():
            if move.party in parties:
                part, later = self._reads[prop].part, following()
                if self._is_about(prop, move) or not later or part(party.point.store) != part(later.point.store):
                    found |= parties
        return found

    def _is_about(self, prop: Property, move: Move) -> bool:
        if isinstance(prop.condition, Unmet):
            event = prop.condition.occurs.event
            return bool(move.event and isinstance(event, Struct) and move.event.term.key == event.key)
        return prop.kind == "goal" and move.kind == "end" and self.owners[prop] == move.party

    def evaluator(self, state: GlobalState, prop: Property) -> ConditionEvaluator:
        owner = self.owners[prop]
        if owner is None:
            return _SystemEvaluator(self._context, self.network, state)
        party = state.parties[owner]
        store = self.network.flow.store(state, owner) if prop in self._global else party.point.store
        return _RoleEvaluator(party.machine.context, store)

    @cached_property
    def _context(self) -> Context:
        """That of an onlooker, who has every role's inputs and no belief."""
        assert self._system
        machines, flow = self.network.machines, self.network.flow
        theory = replace(machines[0].theory, agent=Struct("system "), secrets=(), borrows_json=False)
        needs = TrackedHistory(theory, replace(machines[0].query, properties=self._system.properties))
        context = Context(theory, {}, needs, machines[0].context.unknowns)
        for who, machine in enumerate(machines):
            context.inputs |= {name: flow.shared(who, value) for name, value in machine.context.inputs.items()}
        return context

    def settles(self, state: GlobalState, prop: Property) -> Guard:
        """Whether the state breaks the property or, for `sometimes`, shows it. So does an error: a replay raises it."""
        owner = self.owners[prop]
        if prop in self._reads:
            key = self._key(state, prop)
        else:
            key = prop, None if owner is None else state.parties[owner].point.store
        if key not in self._known:
            with self._collecting(prop) as faults:
                holds = self.evaluator(state, prop).holds(prop.condition)
            self._known[key] = either(
                holds if prop.kind in ("never", "sometimes") else negate(holds), any_fault(faults)
            )
        return self._known[key]

    @contextmanager
    def _collecting(self, prop: Property) -> Iterator[list[Fault]]:
        """The errors that only some values meet, in all the roles that the property may ask."""
        owner, contexts = self.owners[prop], [machine.context for machine in self.network.machines]
        faults: list[Fault] = []
        with ExitStack() as stack:
            for context in [self._context, *contexts] if owner is None else [contexts[owner]]:
                stack.enter_context(context.faults.collecting(faults))
            try:
                yield faults
            except Undecided as limit:
                raise UndecidedProperty(prop, str(limit)) from None
        if faults:
            self.errors[prop] = faults[0][1]

    def _key(self, state: GlobalState, prop: Property) -> tuple[object, ...]:
        part = self._reads[prop].part
        return prop, *[part(party.point.store) for party in state.parties]

    def in_state(self, state: GlobalState, moved: int | None = None) -> Iterator[tuple[Property, Guard]]:
        """All the properties of states, or those that a change in one party's store may have changed."""
        for prop, owner in self._of_states.items():
            if moved is None or moved == owner or moved in self._watching.get(prop, ()):
                yield prop, self.settles(state, prop)

    def goals(self, state: GlobalState, owner: Owner, ends: Guard) -> Iterator[tuple[Property, Guard]]:
        for prop in [prop for prop, whose in self.owners.items() if whose == owner and prop.kind == "goal"]:
            yield prop, ends is not False and both(ends, self.settles(state, prop))

    def on_event(self, state: GlobalState, move: Move, outcome: Outcome) -> Iterator[tuple[Property, Guard]]:
        """The `before` properties of the system. A message between two roles happens when it is sent."""
        for prop in self._of_events if outcome.event and move.position is None else ():
            if isinstance(prop.condition, Unmet) and self._is_about(prop, move):
                happened = self.happened(move, outcome)
                if (key := (happened, *self._key(state, prop))) not in self._known:
                    evaluator, required = self.evaluator(state, prop), filters.requirement(prop.condition)
                    with self._collecting(prop) as faults:
                        is_met = filters.passes(filters.rejections(evaluator, required, happened))
                    self._known[key] = either(negate(is_met), any_fault(faults))
                yield prop, self._known[key]

    def happened(self, move: Move, outcome: Outcome) -> Struct:
        assert outcome.event
        flow, context = self.network.flow, self.network.machines[move.party].context
        term = flow.shared(move.party, flow.as_sent(context, outcome.event.term))
        assert isinstance(term, Struct)
        return term


class _ReadSet:
    """The families of facts that a property reads. A `learns` may read any `watched` fluent: an input can name one."""

    def __init__(self, read: Sequence[Holds | Flow], watched: set[t.Key]) -> None:
        terms = [part for atom in read for term in terms_in(atom) for part in t.subterms(term)]
        self._keys = {term.key for term in terms if isinstance(term, Struct)}
        self._keys |= watched if any(isinstance(atom, Flow) and atom.relation == "learns" for atom in read) else set()
        self.has_flows = any(isinstance(atom, Flow) for atom in read)
        self._has_any = any(_may_be_any(term) for atom in read for term in _asked_about(atom))
        self._numbers: dict[frozenset[tuple[Struct, Guard]], int] = {}
        self.part = cache(self._part)

    def _part(self, store: Store) -> int:
        """A number that two stores share if they agree on these families."""
        buckets = [bucket for family, bucket in store.buckets.items() if self._has(family)]
        facts = frozenset([entry for bucket in buckets for entry in bucket.facts.items()])
        return self._numbers.setdefault(facts, len(self._numbers))

    def _has(self, family: Family) -> bool:
        if family[0] in (TOLD, TAKEN):
            return self.has_flows
        return self._has_any or (NOW if family[0] == CLOCK else family[1]) in self._keys


class _RoleEvaluator(ConditionEvaluator):
    """A role's `came_from` is about other agents. Its values name it as a sender only for the system to ask about."""

    def _flow(self, flow: Flow, env: Env) -> Solutions:
        found, context = super()._flow(flow, env), self.context
        if flow.relation == "learns":
            return found
        is_self = [context.unify(context.resolve(flow.agent, bound), context.theory.agent, {}) for _, bound in found]
        kept = [(unless(guard, own), bound) for (guard, bound), own in zip(found, is_self, strict=True)]
        return [solution for solution in kept if solution[0] is not False]


class _SystemEvaluator(ConditionEvaluator):
    """It hands each belief to the role that it is about. For that role, `B[self] x` is just x."""

    def __init__(self, context: Context, network: Network, state: GlobalState) -> None:
        super().__init__(context, _with_occurrences(network.flow.store(state, None), network, state))
        self._network, self._state = network, state

    def believes(self, belief: Term, env: Env, binding: bool = True) -> Solutions:
        found: Solutions = []
        if (holder := _holder(belief)) is not None:
            for who, name in enumerate(self._network.names):
                for guard, bound in self.unify(holder, name, env):
                    found += under(guard, self._ask(who, Holds(self.context.resolve(belief, bound), self._span), bound))
            return found
        bare = t.peel(belief)
        if isinstance(bare, Struct) and bare.name == t.DENIAL and _is_done(bare.args[0]):
            return when(negate(total(self.believes(provenance.arguments(belief)[0], env))), env)
        if _is_done(bare):
            everyone = range(len(self._network.names))
            return [solution for who in everyone for solution in self._ask(who, Holds(belief, self._span), env)]
        if is_named(fluent := fluent_of(belief)) and not self._is_common(fluent):
            raise Undecided(f"`{self._span.text}` stands for `{fluent.name}`, so it must say which role believes it")
        return super().believes(belief, env, binding)

    def _is_common(self, fluent: Struct) -> bool:
        """The loader checks what is written out. A variable can bring any other fluent."""
        theories = [machine.theory for machine in self._network.machines]
        is_defined = all(fluent.key in theory.rules and fluent.key not in theory.private for theory in theories)
        return is_defined or fluent in (t.TRUE, t.FALSE, t.NULL)

    @property
    def _span(self) -> Span:
        assert self.reading
        return self.reading.span

    def _flow(self, flow: Flow, env: Env) -> Solutions:
        """Whether an agent is ignorant of a fluent is for the roles to say whose secret it is."""
        agent, subject = self.context.resolve(flow.agent, env), self.context.resolve(flow.subject, env)
        cases = information_flow.as_fluent(self.context, fluent_of(subject)) if flow.relation == "learns" else []
        is_value = provenance.any_counts(provenance.identity(subject))  # then a secret is asked about as both
        asked = [(both(case, g), each, who) for case, each in cases for who, g in self._keepers(each, is_value)]
        needs_no_role = either(is_value, negate(any_of([case for case, _, _ in asked])))
        found = [] if needs_no_role is False else under(needs_no_role, super()._flow(flow, env))
        for case, fluent, who in asked:
            is_keeper = t.is_ground(agent) and self.context.unify(agent, self._network.names[who], {})
            found += under(unless(case, is_keeper), self._ask(who, replace(flow, agent=agent, subject=fluent), env))
        return found

    def _keepers(self, fluent: Struct, is_value: Guard) -> list[tuple[int, Guard]]:
        """Where no role declares it, a first belief such as `U[spy] ill` makes it a secret, unless it is a value."""
        contexts = [machine.context for machine in self._network.machines]
        found = [(who, context.is_secret(t.plain(fluent))) for who, context in enumerate(contexts)]
        undeclared = negate(any_of([is_value, *[guard for _, guard in found]]))
        for who, party in enumerate(self._state.parties):
            if party.first and (2, fluent.key) in (*party.first.point.store.buckets, *contexts[who].defaults):
                found.append((who, undeclared))
        return [keeper for keeper in found if keeper[1] is not False]

    def _ask(self, who: int, atom: Holds | Flow, env: Env) -> Solutions:
        """The atom has been resolved. The role's store has all that was told, since a rule may ask who learns."""
        flow, context = self._network.flow, self._network.machines[who].context
        if isinstance(atom, Holds):
            atom = replace(atom, term=flow.local(who, atom.term))
        else:
            atom = replace(atom, subject=flow.local(who, atom.subject))
        scope = len(context.variables)
        store = flow.store(self._state, who)
        if isinstance(atom, Holds) and _is_done(fluent_of(atom.term)):
            store = flow.with_events_as_sent(context, store)
        found = _RoleEvaluator(context, store).solve(atom, {})
        self.context.variables += context.release(scope)  # one solution may stand for all the items of a list
        self.context.met_generic |= context.met_generic
        variables = t.variables(*terms_in(atom))
        return [
            (guard, env | {var: flow.shared(who, context.resolve(var, bound)) for var in variables if var in bound})
            for guard, bound in found
        ]


def _with_occurrences(store: Store, network: Network, state: GlobalState) -> Store:
    """For `count` and `sum`. A message between two roles happens once, when it is sent."""
    for who, party in enumerate(state.parties):
        for key in party.machine.context.needs.counted:
            for fact, guard in party.point.store.family((OCCURRED, key)):
                number, event = fact.args
                assert isinstance(event, Struct)
                sender = event.args[0] if key in party.machine.theory.messages else party.name
                peers = [
                    party.machine.context.unify(sender, name, {}) for name in network.names if name is not party.name
                ]
                ordinal = Struct("", (who, number))
                shared = network.flow.shared(who, network.flow.as_sent(party.machine.context, event))
                store.add(Struct(OCCURRED, (ordinal, shared)), unless(guard, any_of(peers)))
                store.add(Struct(OCCURRED, (ordinal, CountedBy.event_of(party.name, shared))), guard)
    return store.finish()


def _holder(belief: Term) -> Term | None:
    """The agent of the outermost `B`, `M` or `U`."""
    while isinstance(belief := t.peel(belief), Struct) and belief.name == t.DENIAL:
        belief = belief.args[0]
    return belief.args[0] if isinstance(belief, Struct) and belief.name in t.MODALS else None


def fluent_of(belief: Term) -> Term:
    while isinstance(belief := t.peel(belief), Struct) and belief.name in (t.DENIAL, *t.MODALS):
        belief = belief.args[-1]
    return belief


def _is_done(term: Term) -> bool:
    return isinstance(bare := t.peel(term), Struct) and bare.key == DONE


def _asked_about(atom: Holds | Flow) -> Sequence[Term]:
    if isinstance(atom, Holds):
        return [atom.term]
    return [] if _is_input(atom.subject) else [atom.subject]


def _is_input(subject: Term) -> bool:
    root = records.path_of(subject)[0]
    return isinstance(root, Struct) and root.name == t.INPUT


def _may_be_any(belief: Term) -> bool:
    """Whether only a run can tell which fluent or event it is about."""
    fluent = fluent_of(belief)
    about = fluent.args[0] if isinstance(fluent, Struct) and fluent.key == DONE else fluent
    return not isinstance(about, Struct) or not about.name.isidentifier()
