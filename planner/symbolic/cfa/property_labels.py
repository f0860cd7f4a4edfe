"""Labels each location with the truth of each property's condition, incrementally.

A run breaks `never C` at some first point, through an instance of C that did not hold a step earlier. So where a
state follows from one that has been labelled, only instances that touch a changed fact need to be looked at. Such a
label tells whether a run breaks the property somewhere, not whether C holds at each later location.
"""

from __future__ import annotations

from collections.abc import ItemsView, Sequence
from contextlib import suppress
from typing import Any

from planner.model.ast.theory import DONE, And, Compare, Condition, Holds, Not, Property, aggregates_in, atoms
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, any_of, both, negate
from planner.model.logic.terms import Struct, Term, Var
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.context import Context
from planner.model.semantics.faults import Fault, as_fault
from planner.model.semantics.solutions import Env
from planner.model.semantics.store import FORGOTTEN, Bucket, Family, Store
from planner.model.step import clock
from planner.symbolic.cfa.abstract_domain import AbstractDomain, existential_lookups
from planner.symbolic.cfa.graph import Location, Unsupported

_MAX_INSTANCES = 12


class PropertyLabeler:
    def __init__(self, context: Context, domain: AbstractDomain) -> None:
        self.context, self.domain = context, domain
        self._instances = {prop: _Instances.of(context, prop) for prop in domain.query.properties}
        self._lemmas = [lemma for lemma in domain.query.lemmas if any(aggregates_in(lemma.condition))]
        self._last: dict[Property, tuple[_Reads, Guard]] = {}

    def label(self, location: Location, store: Store, changed: Sequence[Struct] | None) -> None:
        """`changed` lists the facts that any edge into the location writes, if all come from labelled states."""
        for prop in self._instances:
            if prop.condition is not None and (prop.kind != "goal" or location.end is not False):
                self._label(location, prop, store, changed)
        for lemma in self._lemmas if changed is None else ():  # it may need a running total that nothing else does
            with suppress(Undecided, DylogError), self.context.faults.collecting([]):
                self.domain.unsupported = []
                ConditionEvaluator(self.context, store).holds(lemma.condition)

    def _label(self, location: Location, prop: Property, store: Store, changed: Sequence[Struct] | None) -> None:
        domain = self.domain
        forgets = (FORGOTTEN, None) in store.buckets and not domain.precision.relational
        domain.unsupported, domain.witnesses = [], existential_lookups(prop) if forgets and prop.kind != "hides" else []
        location.truth[prop] = False
        faults: list[Fault] = []
        try:
            with self.context.faults.collecting(faults):
                location.truth[prop] = self._truth(prop, store, changed)
        except Undecided as limit:  # it is this property alone that cannot be evaluated
            domain.unsupported.append(Unsupported(True, str(limit)))
        except DylogError as error:
            faults.append(as_fault(error))
        is_read = location.end if prop.kind in ("goal", "hides") else True
        location.faults += [(None, (both(is_read, guard), diagnostic)) for guard, diagnostic in faults]
        if domain.unsupported:
            where = any_of([case.guard for case in domain.unsupported])
            location.undecided[prop] = Unsupported(where, domain.unsupported[0].reason)
        domain.witnesses = []

    def _truth(self, prop: Property, store: Store, changed: Sequence[Struct] | None) -> Guard:
        if (FORGOTTEN, None) in store.buckets:
            return ConditionEvaluator(self.context, store).holds(prop.condition)
        instances = self._instances[prop]
        if instances and changed is not None and (touched := instances.touched(changed)) is not None:
            evaluator = ConditionEvaluator(self.context, store)
            new = any_of([evaluator.holds(instances.condition, env) for env in touched])
            return negate(new) if prop.kind == "always" else new
        if prop not in self._last or not self._last[prop][0].unchanged_in(store):
            reads, faults = _Reads(store.buckets), self.context.faults.count
            truth = ConditionEvaluator(self.context, Store(reads)).holds(prop.condition)
            if self.domain.unsupported or self.context.faults.count > faults:  # each location must note its own
                return truth
            self._last[prop] = reads, truth
        return self._last[prop][1]


class _Reads(dict[Family, Bucket]):
    """A state's buckets, which notes those that a condition looks at."""

    def __init__(self, buckets: dict[Family, Bucket]) -> None:
        super().__init__(buckets)
        self._read: dict[Family, Bucket | None] = {}
        self._all = False

    def get(self, family: Family, default: Any = None) -> Any:
        found = self._read[family] = super().get(family)
        return found

    def items(self) -> ItemsView[Family, Bucket]:  # type: ignore[override]
        self._all = True
        return super().items()

    def unchanged_in(self, store: Store) -> bool:
        return not self._all and all(store.buckets.get(family) is bucket for family, bucket in self._read.items())

    def __bool__(self) -> bool:
        return True


class _Instances:
    """A conjunction over plain fluents. Its `variables` are bound by beliefs that it needs, so a fact can fix them."""

    def __init__(self, condition: And, fluents: list[Struct], variables: set[Var], context: Context) -> None:
        self.condition, self.fluents, self.variables, self.context = condition, fluents, variables, context

    @staticmethod
    def of(context: Context, prop: Property) -> _Instances | None:
        condition = prop.condition
        if prop.kind == "always":
            condition = condition.condition if isinstance(condition, Not) else None
        if prop.kind not in ("never", "always", "sometimes") or not isinstance(condition, And):
            return None
        fluents = [_fluent(context, atom) for atom in atoms(condition) if not isinstance(atom, Compare)]
        first = condition.conditions[0]
        if None in fluents or not isinstance(first, Holds) or any(aggregates_in(condition)):
            return None
        variables = {var for var in t.variables(first.term) if var.name != "_"}
        return _Instances(condition, [fluent for fluent in fluents if fluent], variables, context)

    def touched(self, changed: Sequence[Struct]) -> list[Env] | None:
        """Bindings that cover each instance which the last step can have changed; None if that may be any."""
        found: list[Env] = []
        for problem in dict.fromkeys([t.plain(fact.args[-1]) for fact in changed]):
            for fluent in self.fluents:
                if not isinstance(problem, Struct) or problem.key != fluent.key:
                    continue
                env: Env = {}
                if problem.flags:
                    return None
                if self.context.unify(fluent, problem, env) is not False:
                    fixed = {var: value for var, value in env.items() if var in self.variables}
                    if not fixed:
                        return None
                    found += [] if fixed in found else [fixed]
        return found if len(found) <= _MAX_INSTANCES else None


def _fluent(context: Context, atom: Condition) -> Struct | None:
    """The fluent or event that an own belief is about, if it is written out and needs no working out."""
    term: Term | None = atom.term if isinstance(atom, Holds) else None
    if isinstance(term, Struct) and (term.name == t.DENIAL or term.key == DONE):
        denied, term = term.name == t.DENIAL, term.args[0]
        if denied and isinstance(term, Struct) and (term.key == DONE or term.key in context.theory.functions):
            return None
    if not isinstance(term, Struct) or term.flags & ~t.OPEN or not term.name.isidentifier():
        return None
    inner = [part for part in t.subterms(term) if isinstance(part, Struct)]
    is_stored = term.key not in context.theory.rules and not clock.is_reading(context.theory, term)
    plain = is_stored and all(part.name != t.DENIAL for part in inner)
    return term if plain else None
