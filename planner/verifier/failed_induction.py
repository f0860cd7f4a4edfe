"""A counterexample to induction: a small state at a loop head from which the next steps break a property.

The state meets the property and all that has been proved of the loop. It need not be reachable, so it refutes nothing.
It shows what a lemma would have to rule out.
"""

from __future__ import annotations

from collections.abc import Iterator

from planner.model.logic.formulas import Guard, Substitution, all_of, as_value, both, negate
from planner.model.logic.functions import reassigned
from planner.model.logic.quantifiers import free_symbols
from planner.model.logic.quantities import readable
from planner.model.logic.terms import Struct, show
from planner.model.results import FailedInduction
from planner.model.semantics.store import EXCEPTED
from planner.symbolic.cfa.graph import Edge, Location
from planner.symbolic.checking.block_encoding import Marks
from planner.symbolic.invariants.certificate import Invariant
from planner.symbolic.invariants.small_states import SmallStates
from planner.symbolic.invariants.transition_system import TransitionSystem
from planner.symbolic.invariants.vocabulary import Vocabulary, fact_as_term, written
from planner.symbolic.solver.budget import Budget

_MAX_ROWS = 3


def failed_induction(
    system: TransitionSystem, words: Vocabulary, invariant: Invariant, marks: Marks, supposed: bool, budget: Budget
) -> FailedInduction | None:
    """If the marks are `supposed` away at the heads, it looks also for a step to a head at which they hold."""
    for size in range(1, _MAX_ROWS + 1):
        small = SmallStates(system.graph, system.relevant, size)
        for head in system.graph.heads:
            given = all_of([system.background(head), *invariant[head], not supposed or negate(marks[head])])
            for last, edge, arrives in _targets(system, head, marks, supposed):
                if model := _model(system, small, both(given, arrives), budget):
                    path = [*system.blocks[head].path_to(last, model), *([edge] if edge else [])]
                    return FailedInduction(
                        words.place(head), _state(words, small, head, model), _steps(words, path, model)
                    )
    return None


def _targets(
    system: TransitionSystem, head: Location, marks: Marks, supposed: bool
) -> Iterator[tuple[Location, Edge | None, Guard]]:
    for location, reach in system.blocks[head].reach.items():
        yield location, None, both(reach, marks[location])
    for edge, taken in system.steps(head) if supposed else ():
        yield edge.source, edge, both(taken, Substitution(edge.assign).guard(marks[edge.target]))


def _model(system: TransitionSystem, small: SmallStates, question: Guard, budget: Budget) -> Substitution | None:
    """With as few rows as it can have. It gives each symbol of the graph a value, the relations too."""
    question, solver, graph = small.finite(question), budget.z3.solver(budget), system.graph
    if (model := solver.check(question)) is None:
        return None
    rows = [row for rows in small.rows.values() for row in rows]
    wishes = [*[negate(row.present) for row in rows], *readable(free_symbols([question]))]
    model = solver.preferring(model, [question], wishes)
    used = [s for at in graph.locations for s in (*at.scope, *at.phis, *at.havocs, *at.axioms)]
    used += [s for edge in graph.edges for s in (*edge.picks, *edge.defined)]
    used += [s for row in rows for s in (row.present, *row.columns)]
    general = {s for relation in graph.relations for s in (relation, *relation.parameters)}
    values = model.values(wanted := [s for s in (*used, *free_symbols([question])) if s not in general])
    relations = {relation: values.value(definition) for relation, definition in small.definitions.items()}
    return reassigned(values, {s: values.value(as_value(s)) for s in wanted} | relations)


def _state(words: Vocabulary, small: SmallStates, head: Location, model: Substitution) -> tuple[str, ...]:
    graph = words.graph
    held = [(f, g) for f, g in head.state.point.store if words.matters(f, g) and model.guard(g) is True]
    facts = [*small.facts(model), *[graph.values.evaluate(fact, model) for fact, _ in held]]
    terms = [fact_as_term(graph, fact) for fact in facts if isinstance(fact, Struct) and fact.name != EXCEPTED]
    named = [(f"${name}", value) for name, value in graph.values.inputs.items()]
    named += [(var.name, value) for var, value in words.bindings[head].items()]
    values = [f"{name} = {show(graph.values.evaluate(value, model))}" for name, value in named]
    return tuple(dict.fromkeys([*values, *[written(graph, term) for term in terms if term]]))


def _steps(words: Vocabulary, path: list[Edge], model: Substitution) -> tuple[str, ...]:
    events = [edge.event.term for edge in path if edge.event]
    return tuple([written(words.graph, words.graph.values.evaluate(event, model)) for event in events])
