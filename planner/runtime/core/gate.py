"""The gate: a runtime monitor for the `tell` rules and for the query's `always`, `never` and `before` properties.

Every message and action of a plan, a reaction or a decision is stepped here before it is carried out, and is refused if
the state after it breaks such a property. A proved plan is never refused. Capsules and environments have no query, and
do not pass the gate.
"""

from planner.model.ast.theory import Property, Unmet
from planner.model.logic.terms import is_ground
from planner.model.step import filters
from planner.model.step.events import Act, Event, Options, Point, Transition
from planner.model.step.machine import Machine


class Stopped(Exception):
    """The event must not happen. `reason` says why without naming it."""

    def __init__(self, text: str, reason: str | None = None) -> None:
        super().__init__(text)
        self.reason = reason or text


def checked_step(machine: Machine, point: Point, at: Options, event: Event) -> Transition:
    """Steps a message or an action that has not happened yet, and refuses it if it breaks such a property."""
    for _, rejection in filters.rejections(machine.evaluator(point), machine.theory.tell, event.term):
        raise Stopped(f"the gate stopped {event}: {filters.reason(rejection)}", filters.reason(rejection))
    transition = machine.step(point, at, event)
    check(machine, transition)
    return transition


def check(machine: Machine, transition: Transition) -> None:
    """Refuses a transition that leads to a state which breaks `always`, `never` or `before`."""
    for wanted in machine.query.properties:
        if wanted.kind in ("always", "never"):
            holds = machine.holds(transition.point, wanted.condition)
            if holds is not (wanted.kind == "always"):
                raise _breaking(transition.event, wanted)


def check_sensing(machine: Machine, point: Point, act: Act) -> None:
    """A sensing action can be stepped only once it has an outcome, but `before` reads the state as it is now."""
    for wanted in machine.query.properties if is_ground(act.term) else ():
        required = machine.requirements[wanted.condition] if isinstance(wanted.condition, Unmet) else {}
        if filters.rejections(machine.evaluator(point), required, act.term):
            raise _breaking(Event(act.kind, act.term), wanted)


def _breaking(event: Event | None, wanted: Property) -> Stopped:
    broken = f"would break {wanted.title}"
    return Stopped(f"the gate stopped {event}, which {broken}", f"the gate stopped it: it {broken}")
