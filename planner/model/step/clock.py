"""The clock. The step `now(T)` is a sensing action, whose outcome is no earlier than the time that the state holds.

That time is the last reading, moved on by each `after` since. Its entries in a state exclude each other, and there is
none before the first reading. A real run holds its readings to the same bound, so it is one of the runs of a proof.
"""

from __future__ import annotations

from planner.model.ast.theory import NOW, Theory
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.fixed_point import TIME_PLACES, Fixed, fixed
from planner.model.logic.formulas import ZERO, any_of, both, operate, unless
from planner.model.logic.quantities import Quantity
from planner.model.logic.terms import Struct, Term, Var
from planner.model.semantics.context import Context
from planner.model.semantics.data.record_matching import unwrapped
from planner.model.semantics.store import CLOCK, Store
from planner.model.semantics.unification import EvaluationError, is_ordered, need_quantity
from planner.model.step.events import Act, Event


def is_reading(theory: Theory, step: Struct) -> bool:
    return theory.has_clock and step.key == NOW


def readings(store: Store, act: Act) -> list[Act]:
    """The act, with an outcome for each time that the state may hold."""
    if not isinstance(variable := act.term.args[0], Var):
        raise EvaluationError("`now` reads the clock, so its argument can have no value yet", "use a new variable")
    entries = store.family((CLOCK, None))
    found = [act._replace(guard=unless(act.guard, any_of([guard for _, guard in entries])))]
    for entry, guard in entries:
        since = types.of(Struct(t.TIMES_IN, (Struct(t.RANGE, (entry.args[0], t.UNBOUNDED)),)))
        outcome = Struct(NOW[0], (types.Pick(variable, since).term,))
        found.append(act._replace(guard=both(act.guard, guard), outcomes=(outcome,)))
    return [each for each in found if each.guard is not False]


def seconds(timer: Struct) -> Term:
    """Of an `after`. Where they are `null`, the wait has had its fault."""
    return t.plain(unwrapped(timer.args[0])[1])


def advance(context: Context, store: Store, event: Event) -> None:
    entries = store.family((CLOCK, None))
    if event.kind == "after":
        waited = _at_least_zero(context, seconds(event.term))
        later = [(need_quantity(entry.args[0]).plus(waited).term, guard) for entry, guard in entries]
    elif event.term.key == NOW:
        later = [(event.term.args[0], True)]
    else:
        return
    for entry, _ in entries:
        store.put(entry, False)
    for time, guard in later:
        store.add(Struct(CLOCK, (time,)), guard)


def _at_least_zero(context: Context, number: Term) -> Quantity:
    amount, is_negative = need_quantity(number), is_ordered(number, 0, strictly=True)
    if isinstance(is_negative, bool):
        return Quantity(ZERO) if is_negative else amount
    most = context.unknowns.most(amount.negated().units) if context.unknowns else None
    return amount if most is not None and most <= 0 else amount._replace(units=operate("max", amount.units, ZERO))


def reading(act: Act, shown: float | Fixed) -> Struct:
    """The outcome of a real reading. A clock that has been set back is taken to have stood still."""
    time = shown if isinstance(shown, Fixed) else fixed(round(shown * 1000), 3, True)
    bound = types.picks_in(act.outcomes[0])[0].type
    if isinstance(bound, types.Interval) and isinstance(low := bound.low, Fixed) and is_ordered(time, low, True):
        time = fixed(-(-low.units * 10**TIME_PLACES // 10**low.places), TIME_PLACES, True)  # as a journal can hold it
    return Struct(NOW[0], (time,))
