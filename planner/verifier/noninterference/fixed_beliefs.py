"""Finds a hidden first belief that is the same in every world, so that a comparison of the worlds says nothing of it.

A condition may always hold, a `given` may override it, or the spec may have an error for every other value.
"""

from __future__ import annotations

from collections.abc import Sequence

from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Substitution, Sum, Symbol, all_of, any_of, both, equal, negate, symbols
from planner.model.logic.terms import Struct, Term, show
from planner.model.semantics.derived.functional_fluents import denied_by
from planner.model.semantics.store import is_belief
from planner.symbolic.cfa.graph import Graph
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.solver.budget import Budget


def doubt_about(graph: Graph, pattern: Term, needs_one: bool, varied: Sequence[Symbol], budget: Budget) -> str | None:
    """Why the worlds do not vary the pattern. It `needs_one` first belief if no event gives it a value."""
    solver, worlds = Regions(budget).solver, graph.entry_edge.guard
    context, first = graph.machine.context, _first(graph)
    for fluent, guard in [(fluent, guard) for fluent, guard, is_denied in first if not is_denied]:
        denies = both(guard, any_of([when for when, _ in denied_by(context, fluent, pattern)]))
        is_varied = (read := set(symbols([denies]))) and read.issubset(varied)
        if denies is not False and not is_varied and solver.check(worlds, denies) is not None:
            return f"the first state denies `{show(pattern)}` by another value of that `one`; hide all its values"
    matching = [(fluent, both(guard, context.unify(pattern, fluent, {}))) for fluent, guard, _ in first]
    believed = [(fluent, guard) for fluent, guard in matching if solver.check(worlds, guard) is not None]
    if needs_one and not believed:
        return f"no first state gives `{show(pattern)}` a value to hide"
    for fluent, guard in believed:
        values = [leaf.value for leaf in unknowns_in(fluent)]
        twins = {symbol: graph.values.symbol(symbol.kind) for symbol in symbols([worlds, guard, *values])}
        other = Substitution(
            {symbol: twin if symbol.kind == "bool" else Sum.of(twin) for symbol, twin in twins.items()}
        )
        same = all_of([other.guard(guard), *[equal(value, other.sum(value)) for value in values]])
        if solver.check(worlds, guard, other.guard(worlds), negate(same)) is None:
            return (
                f"the spec allows only one first value of `{show(pattern)}`, so there is none to compare it with; "
                "state it once, with no prefix or condition, and let no other value be an error"
            )
    return None


def _first(graph: Graph) -> list[tuple[Term, Guard, bool]]:
    """The fluents of the agent's own first beliefs, each with the inputs that give it, and whether it is denied."""
    store = graph.machine.start(supposed=graph.values.assumable).point.store
    own = [(fact, guard) for fact, guard in store if is_belief(fact) and len(fact.args) == 1]
    found = [(t.plain(fact.args[0]), guard, fact.name != "+") for fact, guard in own]
    return [each for each in found if isinstance(each[0], Struct)]
