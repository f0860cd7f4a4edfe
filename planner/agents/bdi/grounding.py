"""Incremental grounding of `<-` and `->` rules into propositional justifications: on demand, and each only once.

As in the Rete algorithm, it keeps partial matches: rules of which the first few conditions have been met. One is taken
up again only when a proposition appears that it is waiting for, or a belief changes that it has read.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from planner.agents.bdi.state import MODEL_ERRORS, error_text
from planner.model.ast.theory import Condition, Holds, Inference, terms_in
from planner.model.diagnostics import Undecided
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term
from planner.model.semantics import provenance
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.context import Context
from planner.model.semantics.kd45 import Literal
from planner.model.semantics.solutions import Env, Solutions
from planner.model.semantics.store import Store
from planner.model.semantics.unification import Unbound
from planner.symbolic.tms.network import Justification, Network

T = TypeVar("T")
MOST_MATCHES = 100_000  # for one goal or one change of beliefs; at half of it, no more subgoals are taken up


@dataclass(eq=False, slots=True)
class _PartialMatch:
    rule: Inference
    head: Term | None  # of a backward rule
    place: int
    env: Env
    premises: tuple[Term, ...] = ()
    facts: tuple[Term, ...] = ()
    children: dict[object, _PartialMatch] = field(default_factory=dict)
    made: Justification | None = None
    is_alive: bool = True


class _Index(Generic[T]):
    """Pairs patterns with the ground terms that may match them. A pattern is filed by its first known argument."""

    def __init__(self) -> None:
        self.filed: dict[object, dict[T, None]] = {}

    def file(self, label: object, item: T) -> None:
        self.filed.setdefault(label, {})[item] = None

    def find(self, *labels: object) -> list[T]:
        return [item for label in labels for item in self.filed.get(label, ())]


def _label(pattern: Term) -> object:
    if not isinstance(bare := t.plain(pattern), Struct):
        return None
    known = ((bare.key, place, arg) for place, arg in enumerate(bare.args) if t.is_ground(arg))
    return bare if t.is_ground(bare) else next(known, bare.key)


def _labels(ground: Term) -> list[object]:
    if not isinstance(bare := t.plain(ground), Struct):
        return [None]
    return [None, bare, bare.key, *[(bare.key, place, arg) for place, arg in enumerate(bare.args)]]


class _RecordingEvaluator(ConditionEvaluator):
    """Notes what it looks for in the state, whether or not that is there."""

    def __init__(self, context: Context, store: Store) -> None:
        super().__init__(context, store)
        self.sought: list[Term] = []

    def _stored(self, literal: Literal, env: Env, binding: bool) -> Solutions:
        self.sought.append(literal.subject[-1])
        return super()._stored(literal, env, binding)

    def lookup(self, pattern: Struct, env: Env, binding: bool = True) -> Solutions:
        self.sought.append(pattern.args[-1])
        return super().lookup(pattern, env, binding)


class Grounder:
    """The network knows a proposition by its value. Here each way in which it was made keeps its own origins."""

    def __init__(self, context: Context, store: Store, network: Network) -> None:
        assert context.theory.life
        self._context, self._store, self._network = context, store, network
        self._decided = context.theory.life.propositions()
        self._backward: dict[Key, list[Inference]] = {}
        self._agenda: deque[_PartialMatch] = deque()
        for rule in context.theory.life.inferences:
            if rule.forward:
                self._agenda.append(_PartialMatch(rule, None, 0, {}))
            else:
                self._backward.setdefault(rule.head.key, []).append(rule)
        self._variants: dict[Term, dict[Term, None]] = {}
        self._propositions: _Index[Term] = _Index()
        self._waiting: _Index[_PartialMatch] = _Index()
        self._reading: _Index[_PartialMatch] = _Index()
        self.errors: dict[str, None] = {}
        self._work = 0

    def traced(self, proposition: Term) -> Term:
        """With the origins of all the ways in which it was made."""
        first, *others = self._variants.get(proposition) or [proposition]
        via = provenance.union([pair for other in others for pair in provenance.origins_of(other)])
        bare = t.peel(first)
        if not isinstance(bare, Struct) or (not t.flags_of(first) & t.TRACED and not via):
            return first
        if isinstance(first, t.Traced) or not bare.args:  # its name is then part of the value
            return provenance.trace(first, via=via)
        return Struct(bare.name, tuple([provenance.trace(arg, via=via) for arg in provenance.arguments(first)]))

    def demand(self, goal: Term) -> None:
        self._propose(goal)
        self._run()

    def follow(self, store: Store, changed: list[Struct]) -> None:
        """Moves on to a state in which these facts have come or gone."""
        self._store = store
        self._agenda += dict.fromkeys([s for fact in changed for s in self._reading.find(*_labels(fact.args[-1]))])
        self._run()

    def _run(self) -> None:
        self._work = 0
        while self._agenda:
            if (match := self._agenda.popleft()).is_alive:
                self._work += 1
                if self._work > MOST_MATCHES:
                    raise Undecided(f"the rule at {match.rule.span.place} keeps making new conclusions")
                try:
                    self._advance(match)
                except MODEL_ERRORS as error:
                    self._give_up(match, error_text(error))

    def _give_up(self, match: _PartialMatch, reason: str) -> None:
        """A constraint that cannot be judged counts as broken, and any other rule as not applying."""
        self.errors[f"cannot apply the rule at {match.rule.span.place}: {reason}"] = None
        self._keep(match, {})
        if match.rule.head is t.FALSE and match.made is None:
            self._conclude(match, t.FALSE)

    def _advance(self, match: _PartialMatch) -> None:
        if match.place == len(match.rule.body):
            self._conclude(match, match.head or self._ground(match.rule.head, match.env))
            return
        part = match.rule.body[match.place]
        if not (isinstance(part, Holds) and isinstance(part.term, Struct) and part.term.key in self._decided):
            self._evaluate(match, part)
        elif match.rule.forward:
            pattern = self._context.resolve(part.term, match.env)
            self._waiting.file(_label(pattern), match)
            for proposition in self._propositions.find(_label(pattern)):
                self._join(match, proposition)
            if t.is_ground(pattern) and part.term.key in self._backward:
                self._propose(pattern)
        else:
            self._propose(premise := self._ground(part.term, match.env))
            self._extend(match, None, match.env, premises=(t.plain(premise),))

    def _ground(self, term: Term, env: Env) -> Term:
        if not t.is_ground(resolved := self._context.resolve(term, env)):
            raise Unbound(resolved)
        if t.flags_of(resolved) & t.GENERIC:
            raise Undecided("a variable could be nearly any term")
        return resolved

    def _evaluate(self, match: _PartialMatch, condition: Condition) -> None:
        evaluator, resolve = _RecordingEvaluator(self._context, self._store), self._context.resolve
        try:
            solutions = evaluator.solve(condition, match.env)
        finally:
            for sought in evaluator.sought:
                self._reading.file(_label(sought), match)
        own = t.variables(*terms_in(condition))
        found: dict[object, Env] = {tuple([resolve(var, env) for var in own]): env for _, env in solutions}
        self._keep(match, found)
        for key, env in found.items():
            facts = [resolve(condition.term, env)] if isinstance(condition, Holds) else []
            self._extend(match, key, env, facts=tuple(filter(self._can_be_told, facts)))

    def _can_be_told(self, fact: Term) -> bool:
        private = self._context.theory.private
        named = [part for part in t.subterms(fact) if isinstance(part, Struct)]
        return not t.flags_of(fact) & ~t.TRACED and fact is not t.TRUE and not any(p.key in private for p in named)

    def _keep(self, match: _PartialMatch, found: dict[object, Env]) -> None:
        """Takes back all that followed from a solution that is one no more."""
        lapsed = [match.children.pop(key) for key in list(match.children) if key not in found]
        if match.made:
            self._network.remove(match.made)
            match.made = None
        for dead in reachable(lapsed, lambda parent: parent.children.values()):
            dead.is_alive = False
            if dead.made:
                self._network.remove(dead.made)

    def _extend(
        self, match: _PartialMatch, key: object, env: Env, premises: tuple[Term, ...] = (), facts: tuple[Term, ...] = ()
    ) -> None:
        if key not in match.children:
            child = _PartialMatch(
                match.rule, match.head, match.place + 1, env, match.premises + premises, match.facts + facts
            )
            match.children[key] = child
            self._agenda.append(child)

    def _join(self, match: _PartialMatch, proposition: Term) -> None:
        """This is a look-up like any other, so what it binds derives from its arguments."""
        part, env = match.rule.body[match.place], dict(match.env)
        assert isinstance(part, Holds)
        if not match.is_alive:
            return
        sought = self._context.resolve(part.term, env)
        if self._context.unify(sought, proposition, env) is True:
            self._context.derive(env, len(match.env), provenance.origins_of(sought))
            self._extend(match, proposition, env, premises=(t.plain(proposition),))

    def _conclude(self, match: _PartialMatch, head: Term) -> None:
        if head is not t.FALSE:
            self._propose(head)
        match.made = Justification(t.plain(head), match.premises, match.facts, match.rule.span)
        self._network.add(match.made)

    def _propose(self, proposition: Term) -> None:
        variants = self._variants.setdefault(t.plain(proposition), {})
        if proposition in variants:
            return
        variants[proposition] = None
        for label in (labels := _labels(proposition)):
            self._propositions.file(label, proposition)
        for match in self._waiting.find(*labels):
            self._join(match, proposition)
        if self._work < MOST_MATCHES // 2:
            self._agenda += self._ways_to(proposition)
        else:
            self.errors[f"stops looking for subgoals after {MOST_MATCHES // 2:,} steps"] = None

    def _ways_to(self, proposition: Term) -> Iterator[_PartialMatch]:
        if isinstance(bare := t.peel(proposition), Struct):
            whole = Struct(bare.name, provenance.arguments(proposition))
            for rule in self._backward.get(bare.key, ()):
                if self._context.match_head(rule.head, whole, env := Env()) is True:
                    yield _PartialMatch(rule, proposition, 0, env)
