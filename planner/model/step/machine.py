"""The step function: the language's small-step operational semantics, for real runs and for proofs alike.

`options` says what can happen at a point, and `step` gives the point after an event. Both are pure. With unknown
values they do symbolic execution. The invariant: putting real values into a symbolic result gives the result that
those values would have had.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache

from planner.model.ast import lookups
from planner.model.ast.theory import REST, Belief, Condition, Effect, Query, Theory
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, all_of, any_of, both, either, negate, unless
from planner.model.logic.terms import Struct, Term
from planner.model.semantics import information_flow, provenance
from planner.model.semantics.belief_revision import (
    Change,
    changes,
    clashes,
    first_state,
    for_all,
    ground_changes,
    revise,
)
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.context import Context, TrackedHistory
from planner.model.semantics.derived import aggregates
from planner.model.semantics.faults import Fault
from planner.model.semantics.masking import SecretPlaces
from planner.model.semantics.received_provenance import Reception, receive
from planner.model.semantics.solutions import Env, under
from planner.model.semantics.store import AWAITED, HAPPENED, TOLD, UNMET, Store, Trail, unmet_fact
from planner.model.semantics.symbolic_domain import SymbolicDomain
from planner.model.semantics.unification import EvaluationError
from planner.model.step import clock, filters, forms, messages, views
from planner.model.step.continuations import FINISHED, Code, Obstacle, Threads, resume
from planner.model.step.enabled import is_timer, options
from planner.model.step.events import BLANK, Act, Event, Options, Point, ResumedQuery, Transition


class Machine:
    """Steps one query of a theory, for given values of its inputs.

    Where the inputs and events are ground, every guard is True or False and an error in the spec is raised.
    With `unknowns`, guards are formulas, and an error that only some values meet comes back as a fault.
    `reads` lists any conditions, beyond the theory's own, that will be put to its points.
    """

    def __init__(
        self,
        theory: Theory,
        query: Query,
        inputs: Mapping[str, Term],
        reads: Iterable[Condition] = (),
        unknowns: SymbolicDomain | None = None,
        needs: TrackedHistory | None = None,
        secret_places: SecretPlaces | None = None,
    ) -> None:
        self.theory, self.query = theory, query
        self.context = Context(theory, inputs, needs or TrackedHistory(theory, query, reads), unknowns)
        self.context.secret_places = secret_places or self.context.secret_places
        self.code = query.code if isinstance(query, ResumedQuery) and query.pending() else Code(theory)
        self.context.errors_stop_calls = query.is_guard and self.context.unknowns is not None
        self.requirements = filters.requirements(query)

    def evaluator(self, point: Point) -> ConditionEvaluator:
        return ConditionEvaluator(self.context, point.store)

    def holds(self, point: Point, condition: Condition | None, env: Env | None = None) -> Guard:
        return self.evaluator(point).holds(condition, env)

    def start(self, given: Sequence[Belief] = (), supposed: Mapping[Belief, Guard] | None = None) -> Transition:
        """The first point. A `supposed` belief joins the query's own where its guard holds, and `given` follows."""
        context = self.context
        context.defaults = {}
        store = Store(trail=Trail((), None, 0) if context.unknowns else None)
        faults: list[Fault] = []
        with context.faults.collecting(faults):
            faults += first_state(context, store)
        if isinstance(self.query, ResumedQuery):
            point = self._resumed(self.query.point)
            return Transition(point if point.threads else self._begun(point.store), None, [], [])
        for beliefs in ({**dict.fromkeys(self.query.given, True), **(supposed or {})}, dict.fromkeys(given, True)):
            with context.faults.collecting(faults):
                gained = [change for belief, guard in beliefs.items() for change in self._given(belief, guard)]
            faults += clashes(context, [change for change in gained if change.sure], "the given beliefs")
            revise(ConditionEvaluator(context, store), store, gained, first=True)
        if context.unknowns:
            with context.faults.collecting(faults):
                context.unknowns.update_totals(None, store, ())
        return self._arrive(self._begun(store.finish()), None, [], faults)

    def _begun(self, store: Store) -> Point:
        evaluator = ConditionEvaluator(self.context, store)
        goal = resume(evaluator, self.code, self.code.push(self.query.program, {}, FINISHED), {})
        assert isinstance(goal, Struct)
        return Point({goal: True}, store)

    def _resumed(self, point: Point) -> Point:
        if not self.context.unknowns:
            return point
        store = Store(trail=Trail((), None, 0))
        for fact, guard in point.store:
            is_kept = fact.name != HAPPENED or self.context.remembers(_as_struct(t.peel(fact.args[0])).key)
            if is_kept and fact.name != UNMET:
                store.put(fact, guard)
        self.context.unknowns.update_totals(None, store, ())
        return Point(point.threads, store.finish())

    def _given(self, belief: Belief, guard: Guard) -> list[Change]:
        try:
            return ground_changes(self.context, guard, self.context.resolve(belief.term, {}), True, belief.span)
        except EvaluationError as error:
            raise error.at(belief.span) from None

    def _arrive(self, point: Point, event: Event | None, made: list[Change], faults: list[Fault]) -> Transition:
        if faults and not self.context.unknowns:
            raise DylogError(dict.fromkeys([diagnostic for _, diagnostic in faults]))
        return Transition(point, event, made, faults)

    def options(self, point: Point) -> Options:
        return options(self.evaluator(point), self.code, point.threads)

    def offering(self, at: Options, term: Struct) -> list[tuple[Guard, Act]]:
        """The acts that perform this action or message, each with the condition under which it does."""
        bare = t.plain(term)
        acts = at.acts if t.flags_of(bare) & (t.SYMBOLIC | t.OPEN) else at.fixed.get(bare, []) + at.varying
        apart = t.rename(bare, lambda var: t.Var(var.name, 10**9 - var.index))
        found = [(both(act.guard, self.context.unify(apart, act.term, {})), act) for act in acts]
        return [(guard, act) for guard, act in found if guard is not False]

    def fills_in(self, act: Act, outcome: Term, value: Term) -> Guard:
        """Whether a value of this outcome gives the action's variables the values that this outcome gives them.

        If not, it also fits one that `_first_filled` prefers, so a proof can leave it to that one's case.
        """
        filling = [each for each in act.outcomes if set(t.variables(act.term)).issubset(t.variables(each))]
        ranked = [*filling, *[each for each in reversed(act.outcomes) if each not in filling]]

        def fill(each: Term) -> tuple[Guard, Term]:
            fits = self.context.unify(each, value, env := Env())
            return fits, act.term if fits is False else t.plain(self.context.resolve(act.term, env))

        rivals = [] if t.is_ground(act.term) else ranked[: ranked.index(outcome)]
        return negate(any_of([fits for fits, action in map(fill, rivals) if action is not fill(outcome)[1]]))

    def can_come(self, at: Options, event: Event) -> Guard:
        """Whether the other side may answer a wait with this message or `after`."""
        guards = [both(r.guard, self.context.unify(r.term, event.term, {})) for r in at.replies if r.kind == event.kind]
        return all_of([any_of(guards), self.from_outside(at, event), forms.fits(self.context, event.term)])

    def from_outside(self, at: Options, event: Event) -> Guard:
        """A message that a filter drops is no event where an `after` ends the wait. Elsewhere it is a dead end."""
        if event.kind != "receive":
            return True
        inward = messages.is_inward(self.context, event.term)
        is_filtered = event.term.key in self.theory.told
        has_timer = is_filtered and any_of([reply.guard for reply in at.replies if reply.kind == "after"])
        return inward if has_timer is False else both(inward, either(negate(has_timer), self.admits(at, event)))

    def admits(self, at: Options, event: Event) -> Guard:
        return filters.passes(self.rejections(at, event))

    def rejections(self, at: Options, event: Event) -> list[tuple[Guard, Obstacle]]:
        """The `told` rules that may drop an incoming message. They read the state before it."""
        if event.kind != "receive" or event.term.key not in self.theory.told:
            return []
        return filters.rejections(
            ConditionEvaluator(self.context, at.store), self.theory.told, self.arriving(at, event)
        )

    def arriving(self, at: Options, event: Event) -> Struct:
        """An incoming message with its origins, before it is taken in."""
        try:
            return self._take(ConditionEvaluator(self.context, at.store), at, event, Struct("arriving"))[0].term
        except EvaluationError as error:
            raise error.at(event.span or self.query.span) from None

    def step(self, point: Point, at: Options, event: Event) -> Transition:
        """Takes an event that `at`, the point's options, allows.

        What the agent does comes with its origins, from an Act. What the other side picks comes without.
        """
        faults: list[Fault] = []
        with self.context.faults.collecting(faults):
            return self._step(point, at, event, faults)

    def _step(self, point: Point, at: Options, event: Event, faults: list[Fault]) -> Transition:
        evaluator, admitted = self.evaluator(point), self.admits(at, event)
        try:
            if event.kind == "sense":
                event, threads, made = self._sense(evaluator, at, event, point.serial)
            elif event.kind in ("receive", "after"):
                (event, threads), made = self._take(evaluator, at, event, point.serial), []
            else:
                threads, made = (
                    self._threads(evaluator, [(g, act.rest, {}) for g, act in self.offering(at, event.term)]),
                    [],
                )
        except EvaluationError as error:
            raise error.at(event.span or self.query.span) from None
        if self.context.secret_places and event.kind in ("send", "action"):
            event = event._replace(term=self.context.secret_places.marked_event(event.term))
        if admitted is not False and event.term is not REST:
            with self.context.faults.where(admitted):
                made += self.effects(evaluator, event.term)
        if admitted is not True:
            made = [change._replace(guard=both(change.guard, admitted)) for change in made]
            threads = {goal: joint for goal, alive in threads.items() if (joint := both(alive, admitted)) is not False}
        if self.context.unknowns and self.query.minimize_cost:
            self._note_priced_shapes(event)
        store = point.store.draft()
        if event.kind == "send":
            made += self._tell(store, event)
        self._await(store, event)
        if self.theory.has_clock and event.term is not REST:
            clock.advance(self.context, store, event)
        if self.requirements:
            self._note_unmet(evaluator, store, event.term, admitted)
        if self.context.remembers(event.term.key) and self.context.may_be_asked(event.term):
            is_asked = self.context.needs.any_event or event.term.key in self.context.needs.events
            (store.add if is_asked else store.archive)(Struct(HAPPENED, (event.term,)), admitted)
        if self.context.counts(event.term.key) and self.context.may_be_asked(event.term):
            store.add(aggregates.occurrence(store, event.term), admitted)
        gains = [change for change in made if change.sure]
        faults += (
            clashes(self.context, gains, f"two effects of `{event.term.name}`")
            if len(gains) > 1 or self.theory.functions
            else []
        )
        cone = self.context.needs.cone
        stored = made if cone is None else [c for c in made if c.literal.fluent.key in cone or c.literal.subject[1:]]
        revise(evaluator, store, stored)
        if self.context.unknowns:
            self.context.unknowns.update_totals(point.store, store, views.changed(self.context, event.term, stored))
        serial = point.serial
        if self.context.needs.receptions and event.kind in ("receive", "sense") and isinstance(serial, int):
            serial += 1
        return self._arrive(Point(threads, store.finish(), serial), event, made, faults)

    def _note_priced_shapes(self, event: Event) -> None:
        """Costs and chances are read off the finished graph, too late to give an untyped value the cases they need."""
        context = self.context
        for cost in [cost for cost in self.theory.costs if cost.head.key == event.term.key]:
            with context.faults.collecting([]), suppress(EvaluationError, Undecided):
                if context.match_head(cost.head, event.term, env := Env()) and not isinstance(cost.amount, Fraction):
                    context.resolve(cost.amount, env)
        for law in self.theory.chances if event.kind in ("receive", "sense") else ():
            context.unify(context.resolve(law.outcome, {}), event.outcome or event.term, {})

    def _note_unmet(self, before: ConditionEvaluator, store: Store, event: Struct, admitted: Guard) -> None:
        """Records which `before` properties this event breaks, in place of those that the last one did."""
        for fact, _ in store.family((UNMET, None)):
            store.put(fact, False)
        for unmet, required in self.requirements.items() if admitted is not False else ():
            with self.context.faults.where(admitted):
                store.add(
                    unmet_fact(unmet), unless(admitted, filters.passes(filters.rejections(before, required, event)))
                )

    def _threads(self, evaluator: ConditionEvaluator, advanced: list[tuple[Guard, Term, Env]]) -> Threads:
        threads: Threads = {}
        for guard, rest, env in advanced:
            goal = resume(evaluator, self.code, rest, env)
            assert isinstance(goal, Struct)
            threads[goal] = either(threads.get(goal, False), guard)
        return threads

    def _take(self, evaluator: ConditionEvaluator, at: Options, event: Event, serial: Term) -> tuple[Event, Threads]:
        """An incoming message or `after` advances every continuation that it matches."""
        context, term = self.context, event.term
        takers = [(both(offer.guard, context.unify(offer.term, term, {})), offer) for offer in at.incoming]
        takers = [(guard, offer) for guard, offer in takers if guard is not False]
        patterns: list[tuple[Guard, Term]] = [(guard, offer.term) for guard, offer in takers]
        untaken = negate(any_of([guard for guard, _ in takers]))
        if untaken is not False:  # an awaited reply still has its effects, on the way to a dead end
            awaited = [(both(untaken, both(r.guard, context.unify(r.term, term, {}))), r.term) for r in at.replies]
            patterns += [(guard, pattern) for guard, pattern in awaited if guard is not False]
        sender = term.args[0]
        mark = ((provenance.of_sender(sender), True),) if context.needs.senders else ()
        echo = cache(lambda: () if t.plain(sender) in context.followed else information_flow.told(evaluator, sender))
        name = serial if context.needs.receptions else None
        reception = Reception(echo, mark, name, bool(context.secret_places), self._equal, forms.trusted(context, term))
        if name is not None and context.unknowns:
            reception = reception._replace(is_followed=context.unknowns.is_followed(term))
        elif self.query.is_guard and not context.unknowns:
            reception = reception._replace(named=self.theory.fields)
        traced = self._received(term, patterns, reception._replace(forms=forms.declared(context, term)))
        traced = context.secret_places.marked(traced)
        assert isinstance(traced, Struct)
        if sender is lookups.MODEL and self.query.is_guard:  # it picks the fields of a call too, and which are `null`
            picked = [provenance.trace(part, via=mark + echo()) for part in traced.args[2:]]
            traced = Struct(traced.name, (*traced.args[:2], *picked))
        advanced = []
        for guard, offer in takers:
            env: Env = {}
            context.unify(offer.term, traced, env)
            advanced.append((guard, offer.rest, env))
        span = event.span or (takers[0][1].span if takers else None)
        return Event(event.kind, traced, None, span), self._threads(evaluator, advanced)

    def _received(self, value: Term, patterns: Sequence[tuple[Guard, Term]], reception: Reception) -> Term:
        """A real run spares itself the walk through a large value if there is no origin to give."""
        if self.context.short_inputs:
            reception = reception._replace(short_inputs=self.context.short_inputs)
        if self.context.needs.denies_flow:
            information_flow.allow_for_no_origins(self.context, value)
        is_followed = self.context.unknowns or reception.mark or reception.name is not None
        if is_followed or any(t.flags_of(pattern) & t.TRACED for _, pattern in patterns) or reception.echo():
            return receive(value, patterns, reception)
        return value

    def _equal(self, a: Term, b: Term) -> Guard:
        return self.context.unify(a, b, {})

    def _sense(
        self, evaluator: ConditionEvaluator, at: Options, event: Event, serial: Term
    ) -> tuple[Event, Threads, list[Change]]:
        """`event.term` is the Act's own, with the variables that the outcome is to fill."""
        context = self.context
        assert event.outcome is not None
        sensed = t.plain(event.outcome)
        takers = [
            (joint, act, outcome, matched)
            for guard, act in self.offering(at, event.term)
            for outcome in act.outcomes
            if (joint := both(guard, context.unify(outcome, sensed, matched := Env()))) is not False
        ]
        echo = cache(lambda: information_flow.carried(context, event.term))
        name = serial if context.needs.receptions else None
        patterns = [(guard, outcome) for guard, _, outcome, _ in takers]
        traced = self._received(sensed, patterns, Reception(echo, (), name, bool(context.secret_places), self._equal))
        traced = context.secret_places.marked(traced)
        advanced: list[tuple[Guard, Term, Env]] = []
        made: list[Change] = []
        filled: list[tuple[Guard, Term, Struct]] = []
        for guard, act, outcome, env in takers:
            if traced is not sensed:
                env.clear()
                context.unify(outcome, traced, env)
            advanced.append((guard, act.rest, env))
            may_fill = event.filler in (None, outcome) and t.plain(act.term) is t.plain(event.term)
            if may_fill and not t.is_ground(event.term):
                filled.append((guard, outcome, _as_struct(context.resolve(event.term, env))))
            for other in act.outcomes:
                with context.faults.where(guard):
                    denied = context.resolve(other, env)
                    if other is not outcome and t.is_ground(denied):
                        differs = unless(guard, context.unify(denied, sensed, {}))
                        made += changes(context, differs, t.deny(denied), True, act.law or act.span)
        span = takers[0][1].law if takers else None
        action = _first_filled(filled, sensed) if filled else event.term
        if not clock.is_reading(self.theory, action):
            made = ground_changes(context, True, traced, True, span or self.query.span) + made
        action = _as_struct(t.rename(action, lambda _: BLANK))
        return Event("sense", action, traced, event.span), self._threads(evaluator, advanced), made

    def effects(self, evaluator: ConditionEvaluator, event: Struct) -> list[Change]:
        context, made = self.context, []
        for law in self.theory.effects.get(event.key, ()):
            try:
                env: Env = {}
                fits = context.match_head(law.head, event, env)
                if fits is False:
                    continue
                with context.faults.where(fits):
                    made += self._apply(evaluator, law, fits, env)
            except EvaluationError as error:
                raise error.at(law.span) from None
        return made

    def _apply(self, evaluator: ConditionEvaluator, law: Effect, fits: Guard, env: Env) -> list[Change]:
        context, made, scope = self.context, [], len(self.context.variables)
        cases = [(s, True) for s in under(fits, evaluator.solve(law.condition, env))] if law.sure else []
        is_known_to_apply = len(cases) == 1 and cases[0][0] == (fits, env)
        if not law.sure or (law.condition and not is_known_to_apply):
            earlier = evaluator.doubted
            doubts = [(s, False) for s in under(fits, evaluator.solve(law.condition, env, doubting=True))]
            # Doubts that only repeat the sure cases change nothing, but a proof cannot see that of a function's rivals.
            cases += [] if law.sure and self.theory.functions and evaluator.doubted == earlier else doubts
        for (guard, bound), sure in cases:
            with context.faults.where(guard):
                for belief in law.beliefs:
                    made += ground_changes(context, guard, context.resolve(belief, bound), sure, law.span)
        variables = context.release(scope)
        return [each for change in made for each in for_all(context, change, variables)] if variables else made

    def _tell(self, store: Store, event: Event) -> list[Change]:
        """Records what a message carries. Sending a secret may make the receiver believe it."""
        context, message = self.context, event.term
        receiver = t.plain(message.args[1])
        for origin, guard in information_flow.carried(context, message):
            store.add(Struct(TOLD, (receiver, origin)), guard)
        made: list[Change] = []
        declared = self.theory.messages[message.key]
        for guard, fluent, denied in information_flow.content(context, message) if context.secrets else ():
            belief = Struct(t.BELIEVES, (receiver, t.deny(fluent) if denied else fluent))
            if (leaks := both(guard, context.is_secret(fluent))) is not False:
                made += changes(context, leaks, belief, False, event.span or declared.span)
        return made

    def _await(self, store: Store, event: Event) -> None:
        context = self.context
        if event.kind in ("receive", "after"):
            for entry, guard in store.family((AWAITED, None)):
                answered = is_timer(event.term) or any_of([context.unify(r, event.term, {}) for r in entry.args])
                store.put(entry, unless(guard, answered))
        elif event.kind == "send":
            for guard, replies in self._expected(event.term):
                store.add(_as_struct(t.canonical(Struct(AWAITED, replies))), guard)

    def _expected(self, message: Struct) -> list[tuple[Guard, tuple[Term, ...]]]:
        """The replies of all the laws that match, case by case."""
        cases: list[tuple[Guard, tuple[Term, ...]]] = [(True, ())]
        for law in self.theory.expects.get(message.key, ()):
            try:
                env: Env = {}
                fits = self.context.match_head(law.head, message, env)
                if fits is False:
                    continue
                replies = []
                with self.context.faults.where(fits):
                    replies = [self.context.resolve(reply, env, keep_types=True) for reply in law.replies]
            except EvaluationError as error:
                raise error.at(law.span) from None
            split = [case for g, old in cases for case in ((both(g, fits), (*old, *replies)), (unless(g, fits), old))]
            cases = [case for case in split if case[0] is not False]
        return [case for case in cases if case[1]]


def _first_filled(filled: Sequence[tuple[Guard, Term, Struct]], sensed: Term) -> Struct:
    """The action as the first outcome that fits fills it in. A proof gives up where it cannot tell which that is."""
    fits, _, action = next((each for each in filled if t.is_ground(each[2])), filled[-1])
    for _, outcome, other in filled if fits is not True else ():
        is_own_case = t.flags_of(sensed) and not t.flags_of(outcome)  # an outcome that is written out has its own edge
        if t.plain(other) is not t.plain(action) and not is_own_case:
            raise Undecided(f"what `{action.name}` senses may fit two of its outcomes; give them different names")
    return action


def _as_struct(term: Term) -> Struct:
    assert isinstance(term, Struct)
    return term
