"""z3 on formulas with relations and quantifiers, by E-matching or by model-based quantifier instantiation (MBQI).

Neither is complete, so only a refutation means anything. The work of each check is limited in z3's own steps and not
in seconds, so the answers do not depend on the machine's load.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress

import z3

from planner.model.logic.formulas import Guard, Symbol
from planner.symbolic.solver.budget import Budget
from planner.symbolic.solver.smt import PROJECTED, Model, SmtText, applied, conjoin, plain_name, timed_check, to_smtlib

_MAX_STEPS = 1_000_000
_MAX_GENERATION = 5.0  # how long a chain of instances may get, each of which matches a term that the last has made
_WITNESS_WEIGHT = 2  # an instance that makes a new value counts for so many links of such a chain
_MBQI_ROUNDS = 20


def encoded(guard: Guard) -> SmtText:
    return to_smtlib(guard, congruent=True)


class QuantifiedSolver:
    def __init__(self, budget: Budget, model_based: bool = False) -> None:
        self._budget, self._z3 = budget, budget.z3
        self._projections = frozenset[str]()
        self._solver = z3.SimpleSolver(ctx=self._z3.context)
        self._solver.set(auto_config=False, mbqi=model_based, rlimit=_MAX_STEPS)
        self._solver.set("mbqi.max_iterations", _MBQI_ROUNDS)
        self._solver.set("arith.solver", 6 if model_based else 2)  # the older is faster, and the newer knows products
        self._solver.set("qi.eager_threshold", _MAX_GENERATION)
        self._solver.set("qi.lazy_threshold", _MAX_GENERATION)

    def add(self, texts: Iterable[SmtText]) -> None:
        if not (given := list(texts)):
            return
        text = conjoin(given)
        new = [name for name in text.free if PROJECTED in name and name not in self._projections]
        self._projections = self._projections.union(new)
        self._solver.add(self._z3.parse(conjoin([text, *[_projection(name, text.free) for name in new]])))

    @contextmanager
    def assuming(self, texts: Iterable[SmtText]) -> Iterator[None]:
        """What is added meanwhile is taken back too."""
        self._solver.push()
        outer = self._projections
        try:
            self.add(texts)
            yield
        finally:
            self._solver.pop()
            self._projections = outer

    def refutes(self, flags: Sequence[Symbol] = ()) -> bool:
        """Whether what has been added is proved to have no model in which the flags are true."""
        answer = timed_check(self._solver, self._budget, *[z3.Bool(plain_name(f), self._z3.context) for f in flags])
        if answer == z3.unknown:
            self._budget.check()
        return bool(answer == z3.unsat)

    def core(self, flags: Sequence[Symbol]) -> list[Symbol]:
        """After a refutation, the flags that it has used."""
        used = {str(flag.decl().name()) for flag in self._solver.unsat_core()}
        return [flag for flag in flags if plain_name(flag) in used]

    def candidate_model(self) -> Model | None:
        """After no refutation, a model of the instances that were tried, unless z3 was stopped before it had one."""
        try:
            return Model(self._solver.model(), self._z3.context)
        except z3.Z3Exception:
            return None


def _projection(predicate: str, signatures: dict[str, str]) -> SmtText:
    """Defines `has(K)` for `exists V. R(K, V)`, with one Skolem function `val(K)` for all the formulas that say it.

    With a function for each of them, the instances multiply. Where K is a key, `val` is the fluent as a function.
    """
    relation, mask = predicate.split(PROJECTED)
    sorts, given = signatures[relation][1:].split(")")[0].split(), [bit == "1" for bit in mask]
    columns = [f"c{n}" for n in range(len(sorts))]
    keys, has = list(compress(columns, given)), applied(predicate, list(compress(columns, given)))
    values = {f"{predicate}.{n}": n for n, is_given in enumerate(given) if not is_given}
    found = [column if given[n] else applied(f"{predicate}.{n}", keys) for n, column in enumerate(columns)]

    def implication(variables: list[str], premise: str, conclusion: str, weight: int) -> str:
        bound = "".join([f"({variable} {sorts[columns.index(variable)]})" for variable in variables])
        body = f"(=> {premise} {conclusion})"
        return f"(forall ({bound}) (! {body} :weight {weight} :pattern ({premise})))" if variables else body

    both_ways = implication(columns, applied(relation, columns), has, 1)
    both_ways += implication(keys, has, applied(relation, found), _WITNESS_WEIGHT)
    domain = " ".join(compress(sorts, given))
    return SmtText(f"(and {both_ways})", {name: f"({domain}) {sorts[n]}" for name, n in values.items()})
