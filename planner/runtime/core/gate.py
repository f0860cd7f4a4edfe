"""The gate: a runtime monitor for the `tell` rules and for the query's `always` and `never` properties.

Every message and action of a plan, a reaction or a decision is stepped here before it is carried out, and is refused if
the state after it breaks such a property. A proved plan is never refused. Capsules and environments have no query, and
do not pass the gate.
"""

from planner.model.step import filters
from planner.model.step.events import Event, Options, Point, Transition
from planner.model.step.machine import Machine


class Stopped(Exception):
    """The event must not happen. `reason` says why without naming it."""

    def __init__(self, text: str, reason: str | None = None) -> None:
        super().__init__(text)
        self.reason = reason or text


def checked_step(machine: Machine, point: Point, at: Options, event: Event) -> Transition:
    """Steps a message or an action that has not happened yet, and refuses it if it breaks `always` or `never`."""
    for _, rejection in filters.rejections(machine.evaluator(point), machine.theory.tell, event.term):
        raise Stopped(f"the gate stopped {event}: {filters.reason(rejection)}", filters.reason(rejection))
    transition = machine.step(point, at, event)
    check(machine, transition)
    return transition


def check(machine: Machine, transition: Transition) -> None:
    """Refuses a transition that leads to a state which breaks `always` or `never`."""
    for wanted in machine.query.properties:
        if wanted.kind in ("always", "never"):
            holds = machine.holds(transition.point, wanted.condition)
            if holds is not (wanted.kind == "always"):
                broken = f"would break `{wanted.text}`"
                raise Stopped(
                    f"the gate stopped {transition.event}, which {broken}", f"the gate stopped it: it {broken}"
                )
