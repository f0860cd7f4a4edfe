"""The product's own step function, alone and under a plan, in the shape that `walk` takes."""

import itertools

from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import terms as t
from planner.model.plans import graph as plans
from planner.model.plans.interpreter import Cursor, PlanInterpreter
from planner.model.semantics.store import HAPPENED
from planner.model.step.events import Event
from planner.model.step.machine import Machine
from tests.differential.reference.terms import convert
from tests.differential.walk import Contradiction, Option, TooBig


class Model:
    def __init__(self, theory, query, inputs, domains, reads=()):
        self.machine, self.domains = Machine(theory, query, inputs, reads), domains

    def start(self):
        return _translating(self.machine.start).point

    def key(self, point):
        """A real run remembers every event. Those that no condition asks about would only multiply the points."""
        needs = self.machine.context.needs
        threads, facts, serial = point.key()
        kept = (f for f, _ in facts if f.name != HAPPENED or needs.any_event or f.args[0].key in needs.events)
        return threads, frozenset(kept), serial

    def holds(self, point, condition):
        return _translating(self.machine.holds, point, condition)

    def options(self, point):
        at = self.offered(point)
        acts = {act.term: act for act in at.acts}.values()
        options = [Option("act", self.outcomes(point, at, self.results(act))) for act in acts]
        if at.can_wait:
            options.append(Option("wait", self.outcomes(point, at, self.replies(at))))
        return options + [Option("end", [])] * at.can_end

    def offered(self, point):
        return _translating(self.machine.options, point)

    def results(self, act):
        if act.kind != "sense":
            return [Event(act.kind, act.term)]
        sensed = dict.fromkeys(instance for outcome in act.outcomes for instance in self.instances(outcome))
        return [Event("sense", act.term, outcome) for outcome in sensed]

    def replies(self, at):
        events = dict.fromkeys(Event(reply.kind, term) for reply in at.replies for term in self.instances(reply.term))
        return [event for event in events if self.machine.can_come(at, event)]

    def instances(self, pattern):
        pattern = t.plain(pattern)
        typed = [part for part in t.subterms(pattern) if isinstance(part, t.Struct) and part.name == t.TYPED]
        kinds, free = {part.args[0]: part.args[1] for part in typed}, t.variables(pattern)
        for values in itertools.product(*(self.domains.values(kinds.get(var)) for var in free)):
            yield self.machine.context.resolve(pattern, dict(zip(free, values, strict=True)))

    def outcomes(self, point, at, events):
        steps = [_translating(self.machine.step, point, at, event) for event in events]
        return [(label(step.event), self.arrive(step)) for step in steps]

    def arrive(self, step):
        return step.point


def label(event):
    return convert(event.term), None if event.outcome is None else convert(event.outcome)


def _translating(function, *arguments):
    try:
        return function(*arguments)
    except Undecided as limit:
        raise TooBig(limit) from limit
    except DylogError as error:
        if "contradict each other" in str(error):
            raise Contradiction from error
        raise


class Planned(Model):
    """A point is the model's with a cursor. Wherever the plan does not fit the protocol, there is no option."""

    def __init__(self, plan, theory, query, inputs, domains):
        super().__init__(theory, query, inputs, domains, plan.conditions())
        self.interpreter, self.cursor = PlanInterpreter(self.machine, plan), None

    def start(self):
        point = super().start()
        return point, self.settle(point, Cursor(0))

    def key(self, point):
        return super().key(point[0]), point[1]

    def holds(self, point, condition):
        return super().holds(point[0], condition)

    def settle(self, point, cursor):
        """Passes branches and assignments. None if the guards leave a gap, or never lead to a step."""
        for _ in range(200):
            if not isinstance(self.interpreter.plan.nodes[cursor.node], plans.Branch | plans.Let):
                return cursor
            if not (cases := self.interpreter.decide(self.machine.evaluator(point), cursor)):
                break
            [(_, cursor)] = cases
        return None

    def options(self, point):
        point, self.cursor = point
        if self.cursor is None:
            return []
        at, node = self.offered(point), self.interpreter.plan.nodes[self.cursor.node]
        if isinstance(node, plans.End):
            return [Option("end", [])] * at.can_end
        if isinstance(node, plans.Wait):
            return [Option("wait", self.outcomes(point, at, self.replies(at)))] if at.can_wait else []
        acts = self.interpreter.acts(at, self.cursor)
        return [Option("act", self.outcomes(point, at, self.results(act))) for _, act in acts]

    def arrive(self, step):
        cases = self.interpreter.after(self.cursor, step.event)
        return step.point, self.settle(step.point, cases[0][1]) if cases else None
