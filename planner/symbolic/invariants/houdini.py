"""Houdini (Flanagan and Leino): the largest inductive subset of a set of candidate invariants.

It supposes all candidates, drops those that some step can break, and repeats. The candidates share their literals and
their variables, so one model of a step shows many that it breaks. A candidate is also dropped where z3 cannot prove
it. What is left should be inductive, but is believed only once `certificate` has checked it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from planner.model.logic.formulas import Formula, Guard, Substitution, Symbol, all_of, any_of, both, negate, same
from planner.symbolic.cfa.graph import Edge, Location
from planner.symbolic.checking.block_encoding import Marks
from planner.symbolic.invariants.candidates import Candidate
from planner.symbolic.invariants.transition_system import TransitionSystem
from planner.symbolic.solver.budget import Budget
from planner.symbolic.solver.quantified import QuantifiedSolver, encoded
from planner.symbolic.solver.smt import SmtText, plain_name

Conjectures = dict[Location, list[Candidate]]


class Houdini:
    """`inductive` holds what has survived so far. It is assumed, and not tried again, when more candidates come."""

    def __init__(self, system: TransitionSystem, budget: Budget) -> None:
        self.system, self.budget = system, budget
        self.inductive: Conjectures = {entry: [] for entry in system.blocks}
        self.model_based = False
        self._after = {edge: Substitution(edge.assign) for edge in system.graph.edges if edge.target.is_head}
        self._bits: dict[Formula, Symbol] = {}  # a literal's truth after the step
        self._definitions: dict[tuple[Edge, Formula], SmtText] = {}
        self._violations: dict[Candidate, Guard] = {}

    def extend(self, candidates: Mapping[Location, Sequence[Candidate]], model_based: bool, uniform: bool) -> None:
        """It is faster if `uniform`: a candidate that heads share must then hold at all of them."""
        self.model_based = model_based
        proved = {at: set(group) for at, group in self.inductive.items()}
        alive = {
            at: [*old, *[c for c in candidates.get(at, ()) if c not in proved[at]]]
            for at, old in self.inductive.items()
        }
        todo = dict.fromkeys(self.system.blocks)
        while todo:
            del todo[entry := next(iter(todo))]
            for edge, broken in self._broken_from(entry, alive, proved):
                for head in alive if uniform else [edge.target]:
                    if lost := broken.intersection(alive[head]) - proved[head]:
                        alive[head], todo[head] = [c for c in alive[head] if c not in lost], None
        self.inductive = {entry: _strongest(group, proved[entry]) for entry, group in alive.items()}

    def _broken_from(
        self, entry: Location, alive: Conjectures, proved: Mapping[Location, set[Candidate]]
    ) -> Iterator[tuple[Edge, set[Candidate]]]:
        """A candidate that is supposed at the entry, and reads nothing that a step changes, needs no question."""
        supposed, solver = set(alive[entry]), QuantifiedSolver(self.budget, self.model_based)
        solver.add([encoded(self.system.background(entry)), *[c.smtlib for c in _strongest(alive[entry])]])
        for edge, taken in self.system.steps(entry):
            after = self._after[edge]
            safe = {c for c in supposed if all(after.guard(atom) is atom for atom in c.atoms)} | proved[edge.target]
            if not safe.issuperset(alive[edge.target]):
                with solver.assuming([encoded(taken)]):
                    broken = self._broken(solver, edge, alive[edge.target], safe)
                yield edge, broken

    def _broken(
        self, solver: QuantifiedSolver, edge: Edge, alive: list[Candidate], safe: set[Candidate]
    ) -> set[Candidate]:
        defined: dict[Formula, Symbol] = {}
        broken: set[Candidate] = set()
        while goals := [c for c in _strongest([c for c in alive if c not in broken]) if c not in safe]:
            new = {atom: self._bit(atom) for goal in goals for atom in goal.atoms if atom not in defined}
            defined |= new
            solver.add([self._definition(edge, atom) for atom in new])
            with solver.assuming([encoded(any_of(map(self._violation, goals)))]):
                if solver.refutes():
                    break
                model = solver.candidate_model()
                values = model.values(defined.values()) if model else Substitution({})
            true: set[Guard] = {True} | {
                atom if values.guard(bit) else negate(atom) for atom, bit in defined.items() if model
            }
            shown = {candidate for candidate in alive if candidate.key <= true} - safe
            if shown.isdisjoint(goals) and not (shown := set(self._unproved(solver, goals))):
                break
            broken |= shown
        return broken

    def _unproved(self, solver: QuantifiedSolver, goals: list[Candidate]) -> Iterable[Candidate]:
        """One by one, where z3 has given up on them all together."""
        for goal in goals:
            with solver.assuming([encoded(self._violation(goal))]):
                if not solver.refutes():
                    yield goal

    def _bit(self, atom: Formula) -> Symbol:
        if atom not in self._bits:
            self._bits[atom] = self.system.graph.values.symbol("bool")
        return self._bits[atom]

    def _definition(self, edge: Edge, atom: Formula) -> SmtText:
        if (edge, atom) not in self._definitions:
            self._definitions[edge, atom] = encoded(same(self._bit(atom), self._after[edge].guard(atom)))
        return self._definitions[edge, atom]

    def _violation(self, candidate: Candidate) -> Guard:
        if candidate not in self._violations:
            guards = [literal.guard for literal in candidate.literals if isinstance(literal.guard, Formula)]
            bits = [negate(self._bit(g.parts[0])) if g.op == "not" else self._bit(g) for g in guards]
            self._violations[candidate] = all_of(bits)
        return self._violations[candidate]

    def support(self, marks: Marks) -> Conjectures | None:
        """A part of `inductive` that excludes the marked states and is inductive by itself, by unsatisfiable cores."""
        cores = {entry: _Cores(self, entry) for entry in self.system.blocks}
        needed: Conjectures = {entry: [] for entry in cores}
        todo = [(entry, self.system.meets(entry, marks)) for entry in cores]
        steps = [(entry, edge, taken) for entry in cores for edge, taken in self.system.steps(entry)]
        for entry, question in todo:
            used = cores[entry].against(question, needed[entry])
            if used is None:
                return None
            for candidate in used:
                needed[entry].append(candidate)
                todo += [
                    (source, both(taken, self._after[edge].guard(candidate.violation)))
                    for source, edge, taken in steps
                    if edge.target is entry
                ]
        return needed


class _Cores:
    def __init__(self, houdini: Houdini, entry: Location) -> None:
        self.houdini, self.entry = houdini, entry
        self.flags = {houdini.system.graph.values.symbol("bool"): c for c in houdini.inductive[entry]}
        self._solvers: dict[bool, QuantifiedSolver] = {}

    def against(self, question: Guard, known: list[Candidate]) -> list[Candidate] | None:
        """The candidates that refute the question, beyond those `known`; or None, if not even all of them do."""
        if question is False:
            return []
        given = [flag for flag, candidate in self.flags.items() if candidate in known]
        for model_based in (False, True):
            with (solver := self._solver(model_based)).assuming([encoded(question)]):
                if solver.refutes(given):
                    return []
                if solver.refutes(everything := list(self.flags)):
                    core = [flag for flag in solver.core(everything) if flag not in given]
                    for flag in core[::-1] if len(core) > 1 else ():
                        if solver.refutes([*given, *(fewer := [other for other in core if other is not flag])]):
                            core = fewer
                    return [self.flags[flag] for flag in core]
        return None

    def _solver(self, model_based: bool) -> QuantifiedSolver:
        if model_based not in self._solvers:
            solver = self._solvers[model_based] = QuantifiedSolver(self.houdini.budget, model_based)
            solver.add([encoded(self.houdini.system.background(self.entry))])
            solver.add([_switched(flag, candidate.smtlib) for flag, candidate in self.flags.items()])
        return self._solvers[model_based]


def _switched(flag: Symbol, text: SmtText) -> SmtText:
    return SmtText(f"(=> {plain_name(flag)} {text.body})", text.free | {plain_name(flag): "Bool"})


def _strongest(candidates: list[Candidate], keep: set[Candidate] | None = None) -> list[Candidate]:
    """Leaves out each that has all the literals of another, and so follows from it."""
    keys = {candidate.key for candidate in candidates}
    return [c for c in candidates if (keep and c in keep) or keys.isdisjoint(c.parts)]
