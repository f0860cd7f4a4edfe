"""Safety for any number of rounds and keys: inductive invariants prove, and searches for a run refute.

The two take turns, each with more effort than before. A property is ruled out only by an invariant that `certificate`
has accepted, which must also exclude every error of the spec and every place where the graph may lack a run.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from planner.model.ast.theory import Aggregating, And, Condition, Flow, Not, Or, Property, Unmet, atoms
from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import Guard, any_of, both, either
from planner.model.results import Clause, Finding
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.cfa.graph import Graph, Location
from planner.symbolic.checking.block_encoding import Marks
from planner.symbolic.checking.reachability import Path
from planner.symbolic.invariants import certificate
from planner.symbolic.invariants.candidates import candidates_at_heads
from planner.symbolic.invariants.escapes import can_always_end
from planner.symbolic.invariants.houdini import Conjectures, Houdini
from planner.symbolic.invariants.small_states import SmallStates
from planner.symbolic.invariants.transition_system import TransitionSystem
from planner.symbolic.solver.budget import Budget
from planner.symbolic.solver.deadline import OutOfTime
from planner.verifier import safety, swarm
from planner.verifier.counterexample_search import CounterexampleSearch, target_guard
from planner.verifier.failed_induction import failed_induction
from planner.verifier.safety import Findings


class Turn(NamedTuple):
    stage: int  # of the candidates
    model_based: bool
    bounds: tuple[tuple[int, int], ...]  # for each search for a run: the rows of a relation, and the iterations


TURNS = (
    Turn(0, False, ((1, 16), (2, 6))),
    Turn(1, False, ((2, 14), (4, 12))),
    Turn(2, False, ((8, 20),)),
    Turn(0, True, ((1, 64), (3, 64))),
)
_CLAIMS_FIRST = Turn(0, False, ())  # tries little more than the claims themselves, which most often suffice
_MAX_STEPS = 500_000  # of z3, for the runs of one length: to show that there is none gets ever harder
_MORE_STEPS = 8
NO_INVARIANT = "no invariant of the loop was found that proves this, and no run that breaks it; a `lemma` may help"


class _BoundedSearch(CounterexampleSearch):
    """Looks only at runs of so many iterations, so it rules nothing out."""

    def __init__(self, problem: Problem, graph: Graph, budget: Budget, iterations: int) -> None:
        self.iterations = iterations
        super().__init__(problem, graph, budget)
        self.doubt = NO_INVARIANT

    def find(self, marks: Marks, budget: Budget | None = None) -> Path | None:
        marks = {location: guard for location, guard in marks.items() if guard is not False}
        if not marks:
            return None
        self.reach.congruent = True
        self.reach.solver.limit(_MAX_STEPS)
        budget = budget or self.budget
        with suppress(Undecided):
            return self.reach.within(marks, self.iterations, budget)
        # Just short of a run's length it is hardest to show that there is none, and a longer run is easier to find.
        self.reach.solver.limit(_MORE_STEPS * _MAX_STEPS)
        return self.reach.after(marks, self.iterations)

    def shortest(self, marks: Marks, budget: Budget) -> Path | None:
        """By iterations alone: to count the steps too would cost more than the search has."""
        return self.find(marks, budget)


class InductiveProver:
    def __init__(self, problem: Problem, graph: Graph, props: Sequence[Property], budget: Budget) -> None:
        self.problem, self.graph, self.budget = problem, graph, budget
        self.hazards = {location: _hazard(location) for location in graph.locations}
        self.marks = {prop: {at: _breaks(at, prop) for at in graph.locations} for prop in props}
        roots = [guard for marks in (self.hazards, *self.marks.values()) for guard in marks.values()]
        roots += [location.end for location in graph.locations]
        roots += [guard for head in graph.heads for _, guard in head.state.point.store if problem.query.lemmas]
        self.system = TransitionSystem(graph, roots)
        self.houdini = Houdini(self.system, budget)
        self.words, self.candidates = candidates_at_heads(self.system, roots, problem.plan)
        self.reason = NO_INVARIANT
        self.harmless: Conjectures | None = None  # what excludes the hazards, once that is proved

    def check(self) -> Findings:
        found = self.settle(TURNS)
        return {prop: found.get(prop) or self.explain(prop) for prop in self.marks}

    def settle(self, turns: Sequence[Turn]) -> Findings:
        """A finding for each property that these turns prove or refute."""
        found: Findings = {}
        with suppress(Undecided):
            if self.system.wide_relations:
                found = self.prove(
                    _CLAIMS_FIRST, [p for p in self.marks if p.kind != "sometimes"], self.budget.share(0.2)
                )
            elif any(isinstance(prop.condition, Unmet) for prop in self.marks):
                local = [prop for prop in self.marks if prop.kind == "finishes" or isinstance(prop.condition, Unmet)]
                found = self.prove(_CLAIMS_FIRST, local, self.budget.share(0.2))
        for turn in turns:
            is_first = turn is TURNS[0]
            methods = [partial(self.prove, turn), *[partial(self.refute, *bounds) for bounds in turn.bounds]]
            if turn is TURNS[1]:
                methods.insert(2, partial(swarm.search, self.problem))
            if all(prop in found or prop.kind == "sometimes" for prop in self.marks):
                methods.append(methods.pop(0))  # such a property is written to be shown by a run
            for method in methods:
                try:
                    rest = [prop for prop in self.marks if prop not in found]
                    found |= method(rest, self.budget.share(0.9 if is_first else 0.5)) if rest else {}
                except Undecided as limit:
                    self.reason = str(limit) if isinstance(limit, OutOfTime) else self.reason
        return found

    def is_unreachable(self, marks: Marks) -> bool:
        """Whether what has been proved so far shows it."""
        with suppress(Undecided):
            return bool(self.harmless and self._certified(marks))
        return False

    def has_every_run(self) -> bool:
        """Whether no run meets an error of the spec, or a place where the graph may lack what follows."""
        if not self.graph.partial and all(hazard is False for hazard in self.hazards.values()):
            return True
        for turn in (_CLAIMS_FIRST, *TURNS[:2]) if self.system.wide_relations else TURNS[:2]:
            if self.harmless is None:
                self.prove(turn, [], self.budget)
        return self.harmless is not None

    def is_nonblocking(self) -> bool:
        """Only once the graph is known to have every run: a place where it is cut short would pass for an end."""
        with suppress(OutOfTime):
            return self.harmless is not None and can_always_end(self.graph, self.is_unreachable, self.budget)
        return False

    def prove(self, turn: Turn, props: Sequence[Property], budget: Budget) -> Findings:
        """A finding for each property that the invariants of this turn rule out."""
        if self.graph.partial:
            return {}
        if self.problem.merges_receptions:  # that makes `learns` hold more often, which must not mend a property
            props = [prop for prop in props if _is_monotone(prop.condition, prop.kind in ("never", "sometimes"))]
        claims = [*self.problem.query.lemmas, *[prop for prop in props if prop.condition]]
        self.houdini.budget = budget
        with budget.timing("inferring invariants"):
            if not self._needs_no_invariant(turn, props):
                candidates = {
                    at: each.from_claims(claims) if turn is _CLAIMS_FIRST else each.up_to(turn.stage, claims)
                    for at, each in self.candidates.items()
                }
                self.houdini.extend(candidates, turn.model_based, not turn.stage)
            self.houdini.budget = self.budget
            self.harmless = self.harmless or self._certified(self.hazards)
            if (harmless := self.harmless) is None:
                return {}
            proofs = {prop: self._certified(self.marks[prop]) for prop in props}
        return {
            prop: Finding(None, invariant=self._clauses(proof, harmless)) for prop, proof in proofs.items() if proof
        }

    def _needs_no_invariant(self, turn: Turn, props: Sequence[Property]) -> bool:
        """A `before` often follows from the tests just ahead of its event."""
        if turn is not _CLAIMS_FIRST and (turn is not TURNS[0] or props):
            return False
        return all(self.houdini.support(marks) for marks in (*[self.marks[prop] for prop in props], self.hazards))

    def _certified(self, marks: Marks) -> Conjectures | None:
        if (support := self.houdini.support(marks)) is None:
            return None
        invariant = self._formulas(support)
        accepted = certificate.is_inductive(self.system, invariant, self.budget)
        return support if accepted and certificate.excludes(self.system, invariant, marks, self.budget) else None

    def _formulas(self, conjectures: Conjectures) -> certificate.Invariant:
        return {head: [candidate.formula for candidate in conjectures[head]] for head in self.graph.heads}

    def _clauses(self, *proofs: Conjectures) -> tuple[Clause, ...]:
        heads: dict[str, dict[Location, None]] = {}
        for head, group in [item for proof in proofs for item in proof.items()]:
            for candidate in group:
                heads.setdefault(candidate.text, {})[head] = None
        found = []
        for text in filter(None, heads):
            everywhere = all(any(c.text == text for c in self.houdini.inductive[at]) for at in self.graph.heads)
            found.append(Clause(text, () if everywhere else tuple(dict.fromkeys(map(self.words.place, heads[text])))))
        return tuple(found)

    def refute(self, rows: int, iterations: int, props: Sequence[Property], budget: Budget) -> Findings:
        """A finding for each property that a short run with few facts settles. An error on such a run is raised."""
        budget.check()
        instance = SmallStates(self.graph, self.system.relevant, rows).instance()
        for location in instance.locations if self.harmless else ():
            location.faults = []
        return safety.refute(_BoundedSearch(self.problem, instance, budget, iterations), props)

    def explain(self, prop: Property) -> Finding:
        """Why there is no proof, and a state from which induction fails."""
        locations = self.graph.locations
        limits = [at.undecided[prop].reason for at in locations if prop in at.undecided]
        if not self.harmless:
            limits += [place.reason for at in locations for place in at.unsupported]
            limits += [f"it could not be ruled out that {e.message}" for at in locations for _, (_, e) in at.faults]
        marks, supposed = (self.marks[prop], prop.condition is not None) if self.harmless else (self.hazards, False)
        state = None
        with suppress(Undecided):
            invariant = self._formulas(self.houdini.inductive)
            state = failed_induction(self.system, self.words, invariant, marks, supposed, self.budget)
        return Finding(
            None, self.graph.partial or next(iter(limits), self.reason + self._lemma_note()), induction=state
        )

    def _lemma_note(self) -> str:
        proved = {candidate.lemma for group in self.houdini.inductive.values() for candidate in group}
        places = [lemma.span.place for lemma in self.problem.query.lemmas if lemma not in proved]
        return f" (not proved either: the lemma at {', '.join(places)})" if places else ""


def _is_monotone(condition: Condition | None, positive: bool) -> bool:
    """Whether each `learns` stands under an even number of negations, given whether the condition itself does."""
    if isinstance(condition, Not | Unmet):
        return _is_monotone(condition.condition, not positive)
    if isinstance(condition, Aggregating):
        return all(_is_monotone(atom, False) for atom in atoms(condition))
    if isinstance(condition, And | Or):
        return all(_is_monotone(part, positive) for part in condition.conditions)
    return positive or not (isinstance(condition, Flow) and condition.relation == "learns")


def _hazard(location: Location) -> Guard:
    """Where a run meets an error of the spec, or the graph may lack what follows."""
    faults = [both(edge.guard if edge else True, guard) for edge, (guard, _) in location.faults]
    return any_of([*faults, *[place.guard for place in location.unsupported]])


def _breaks(location: Location, prop: Property) -> Guard:
    return either(target_guard(location, prop), prop in location.undecided and location.undecided[prop].guard)
