"""Why a role does not offer the step that a log has: the tests, preconditions and filters that stand in its way.

A test is to blame if the program would reach that step, had the test gone the other way. The fewest such tests are
found breadth first, by forcing the outcome of those that the program consults, one more at a time.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress

from planner.model.ast.theory import And, Condition, If, Rule, Test, While
from planner.model.conformance import Logged
from planner.model.diagnostics import DylogError, Span, Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, both
from planner.model.logic.terms import Struct
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.context import Context, programs
from planner.model.semantics.solutions import Env, Solutions
from planner.model.semantics.store import Store
from planner.model.semantics.unification import EvaluationError
from planner.model.step.continuations import expand
from planner.verifier.composition.symbolic_product import SymbolicProduct
from planner.verifier.conformance.alignment import Alignment

Note = tuple[str, Span]
_Forced = Mapping[Condition, bool]
_MOST_TRIES = 64
_UNJUDGED = (DylogError, EvaluationError, Undecided)


class _ForcingEvaluator(ConditionEvaluator):
    """Records the program's `tests` as they are consulted. One that is forced to pass binds nothing."""

    def __init__(self, context: Context, store: Store, tests: Container[Condition], forced: _Forced) -> None:
        super().__init__(context, store)
        self._tests, self._forced = tests, forced
        self.consulted: dict[Condition, Env] = {}

    def solve(self, condition: Condition | None, env: Env, doubting: bool = False) -> Solutions:
        if condition is not None and condition in self._tests:
            self.consulted.setdefault(condition, env)
            if condition in self._forced:
                return [(True, env)] if self._forced[condition] else []
        return super().solve(condition, env, doubting)


def failed_tests(product: SymbolicProduct, alignment: Alignment, entry: Logged) -> list[Note]:
    """Empty where no outcome of the tests at this point leads to such a step."""
    return _Diagnosis(product, alignment, entry).notes()


class _Diagnosis:
    def __init__(self, product: SymbolicProduct, alignment: Alignment, entry: Logged) -> None:
        self._product, self._given, party = product, alignment.given, alignment.state.parties[0]
        self._machine, self._point = party.machine, party.point
        self._evaluator = party.machine.evaluator(party.point)
        step = party.machine.context.resolve(entry.term, {})
        assert isinstance(step, Struct)
        self._step = step
        found = programs(party.machine.theory, party.machine.query)
        self._tests = {part.condition for part in found if isinstance(part, Test | If | While)}

    def notes(self) -> list[Note]:
        todo: deque[_Forced] = deque([{}])
        for _ in range(_MOST_TRIES):
            if not todo:
                break
            forced = todo.popleft()
            evaluator = _ForcingEvaluator(self._machine.context, self._point.store, self._tests, forced)
            with suppress(*_UNJUDGED):  # a test that is forced may leave a variable without a value
                if self._is_reached(evaluator):
                    tests = [self._test(test, evaluator.consulted.get(test, {}), forced[test]) for test in forced]
                    return [*tests, *self._laws()]
            untried = [test for test in evaluator.consulted if test not in forced]
            todo += [{**forced, test: outcome} for test in untried for outcome in (True, False)]
        return []

    def _is_reached(self, evaluator: ConditionEvaluator) -> bool:
        offers = expand(evaluator, self._machine.code, self._point.threads).offers
        unify = self._machine.context.unify
        return any(self._can(both(offer.guard, unify(offer.term, self._step, {}))) for offer in offers)

    def _can(self, guard: Guard) -> bool:
        return guard is not False and self._product.can(*self._given, guard)

    def _test(self, test: Condition, env: Env, should_pass: bool) -> Note:
        if not should_pass:
            return f"the test `{_text(test)}` holds, which rules it out", test.span
        part = self._failing_part(test, env)
        if part is None:
            return f"the test `{_text(test)}` does not hold of these values", test.span
        return f"the test `{_text(part)}` fails", part.span

    def _failing_part(self, condition: Condition, env: Env) -> Condition | None:
        """The first conjunct that cannot hold together with those before it."""
        parts = condition.conditions if isinstance(condition, And) else (condition,)
        with suppress(*_UNJUDGED):
            for count, part in enumerate(parts, 1):
                if not self._can(self._evaluator.holds(And(parts[:count], condition.span), env)):
                    return part
        return None

    def _laws(self) -> Iterator[Note]:
        """One `possible` law is enough to allow a step, and one filter is enough to stop it."""
        theory, step = self._machine.theory, self._step
        is_incoming = step.key in theory.messages and t.plain(step.args[0]) is not theory.agent
        preconditions = [] if is_incoming else list(theory.possible.get(step.key, ()))
        applied = [found for law in preconditions if (found := self._apply(law))]
        if preconditions and not applied:
            yield f"no `possible` law of `{step.name}` is about these values", preconditions[0].span
        if all(part is not None for _, part in applied):
            yield from [(f"the precondition `{_text(part)}` fails", part.span) for _, part in applied if part]
        kind, filters = ("told", theory.told) if is_incoming else ("tell", theory.tell)
        for _, part in filter(None, map(self._apply, filters.get(step.key, ()))):
            if part:
                yield f"a `{kind}` rule requires `{_text(part)}`, which fails", part.span

    def _apply(self, law: Rule) -> tuple[Rule, Condition | None] | None:
        """None if the law is not about the step. Otherwise it comes with the part of its condition that fails."""
        env: Env = {}
        with suppress(*_UNJUDGED):
            if self._can(self._machine.context.match_head(law.head, self._step, env)):
                return law, law.condition and self._failing_part(law.condition, env)
        return None


def _text(condition: Condition) -> str:
    return " ".join(condition.span.text.split())
