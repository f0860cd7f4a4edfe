"""Random values for the open places of inputs, replies and outcomes, for searches that run on real values."""

from __future__ import annotations

from random import Random

from planner.model.diagnostics import Undecided
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.quantities import invented
from planner.model.logic.terms import Struct, Term, Type, Var
from planner.model.semantics.context import Context
from planner.model.semantics.solutions import Env
from planner.model.step import forms
from planner.model.step.events import Event, Options


def replies(context: Context, at: Options) -> list[Event]:
    """A pattern for each form of each reply that can come."""
    typed = [(reply.kind, term) for reply in at.replies for term in forms.typed(context, reply.term)]
    return [Event(kind, term) for kind, term in typed if isinstance(term, Struct)]


class RandomValues:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._habits: dict[str, int] = {}  # for each name of a variable, how many values it takes in turn

    def instance(self, context: Context, offer: Event) -> Event:
        pattern, env = offer.term if offer.outcome is None else offer.outcome, Env()
        for pick in types.picks_in(pattern):
            if isinstance(pick.variable, Var) and pick.variable not in env:
                env[pick.variable] = self.value(pick.variable.name, context.resolve_type(pick.type, env))
        env |= dict.fromkeys(records.tails(pattern), records.EMPTY)
        env |= {var: self.value(var.name, types.CONSTANT) for var in t.variables(pattern) if var not in env}
        term = t.plain(context.resolve(offer.term, env))
        assert isinstance(term, Struct)
        return Event(offer.kind, term, None if offer.outcome is None else t.plain(context.resolve(pattern, env)))

    def value(self, name: str, kind: Type) -> Term:
        return records.instance(kind, name, self._scalar)

    def _scalar(self, name: str, kind: Type) -> Term:
        n = self._random.randrange(self._habits.setdefault(name, self._random.choice((1, 1, 2, 1000))))
        if kind.members:
            return kind.members[n % len(kind.members)]
        if isinstance(kind, types.Scale | types.Interval):
            return invented(kind, 50 * (n + 1))
        if isinstance(kind, types.Range):
            low, high = t.plain(kind.low), t.plain(kind.high)
            if not isinstance(low, int) or not isinstance(high, int) or low > high:
                raise Undecided("a type has no value")
            return high if n == 1 else low + n % (high - low + 1)
        if isinstance(kind, types.HalfLine | types.ListOf | types.MapOf):
            return records.example(kind)
        return n + 1 if kind.is_integer else f"value{n + 1}" if kind is types.TEXT else Struct(f"value{n + 1}")
