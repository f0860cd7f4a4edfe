"""What lies between two events, as arcs with the user's own tests on them: those of the program, or those of a plan.

Each test has an arc for either result. Where a failed test stops the program, its arc leads nowhere. So a test tells
runs apart just if both of its arcs can be taken.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from planner.analysis.views.flowchart.wording import known_value
from planner.model.ast import theory as n
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, any_of, both, negate
from planner.model.logic.terms import Struct, Term, Var, show
from planner.model.plans import graph as plans
from planner.model.step.continuations import FINISHED, Code, Expansion
from planner.symbolic.cfa.graph import Location

Site = tuple[str, ...]
"""A place in the program and the calls that lead to it, without any values."""
ENTRY = "entry"


class Test(NamedTuple):
    """A condition, or words for a test that has none. `values` has those of its variables that are known."""

    condition: n.Condition | str
    holds: bool
    values: frozenset[tuple[Var, Term]] = frozenset()

    def opposite(self) -> "Test":
        return self._replace(holds=not self.holds)


class Arc(NamedTuple):
    """Its ends are continuations, points of a plan, or steps."""

    source: Hashable
    target: Hashable | None
    test: Test | None = None


class PlanPoint(NamedTuple):
    """A node of a plan or, in a branch, the point at which a case is tried."""

    node: int
    case: int = 0


Arcs = Iterator[tuple[Arc, Guard]]


def site_of(code: Code, goal: Term) -> Site:
    return tuple([frame.name for _, frame in code.frames(goal)])


def tested(source: Hashable, test: Test | None, reach: Guard, ways: Sequence[tuple[Guard, Hashable]]) -> Arcs:
    """The arcs on which a test passes, and the one on which it stops the program."""
    yield from [(Arc(source, target, test), both(reach, guard)) for guard, target in ways]
    if test:
        yield Arc(source, None, test.opposite()), both(reach, negate(any_of([guard for guard, _ in ways])))


def program_arcs(code: Code, expansion: Expansion, names: dict[Guard, Test]) -> Arcs:
    """`names` is given the test that each formula stands for."""
    for goal, following in expansion.following.items():
        reach = expansion.guards.get(goal, False)
        if reach is False or goal is FINISHED or goal in expansion.reached or goal in expansion.paused:
            continue
        assert isinstance(goal, Struct)
        for test, ways in _by_test(code, goal, following):
            yield from tested(goal, test, reach, ways)
            if test and not isinstance(whole := any_of([guard for guard, _ in ways]), bool):
                names.setdefault(whole, test)
                names.setdefault(negate(whole), test.opposite())


def _by_test(
    code: Code, goal: Struct, following: list[tuple[Guard, Term]]
) -> list[tuple[Test | None, list[tuple[Guard, Term]]]]:
    place, rest = code.places[goal.name], goal.args[-1]
    program = place.program
    known = [(var, known_value(value)) for var, value in zip(place.variables, goal.args, strict=False)]
    values = frozenset([(var, value) for var, value in known if value is not None])

    def into(part: n.Program, after: Term, inside: bool = True) -> list[tuple[Guard, Term]]:
        first = site_of(code, code.push(part, {}, after))
        return [(guard, target) for guard, target in following if (site_of(code, target) == first) is inside]

    def either_way(test: Test, part: n.Program, after: Term) -> list[tuple[Test | None, list[tuple[Guard, Term]]]]:
        return [(test, into(part, after)), (test.opposite(), into(part, after, inside=False))]

    match program:
        case n.Test():
            return [(Test(program.condition, True, values), following)]
        case n.If():
            return either_way(Test(program.condition, True, values), program.then, rest)
        case n.While():
            return either_way(Test(program.condition, True, values), program.body, goal)
        case n.For():
            more = Test(f"there is a next {program.variable.name} in {show(program.items)}", True)
            return either_way(more, program.body, code.push(program, {}, rest, 1))
        case n.Step():
            clauses = code.procedures.get(program.term.key, ())
            return [(_head_test(clause.head), into(clause.body, rest)) for clause in clauses]
    return [(None, following)]


def _head_test(head: Struct) -> Test | None:
    """It shows only what the head asks of its arguments."""
    uses = Counter(t.subterms(head))
    asked = Struct(
        head.name, tuple([Var("_") if isinstance(arg, Var) and uses[arg] == 1 else arg for arg in head.args])
    )
    return None if list(head.args) == t.variables(head) else Test(f"called as {show(asked)}", True)


def precondition(theory: n.Theory, act: Struct) -> Test | None:
    """What a `possible` law or a `tell` rule asks of an act, if there is just one."""
    laws = [*theory.possible.get(act.key, ()), *theory.tell.get(act.key, ())]
    if len(laws) != 1 or laws[0].condition is None:
        return Test(f"{act.name} is possible", True) if laws else None
    known = [(var, known_value(value)) for var, value in zip(laws[0].head.args, act.args, strict=True)]
    values = frozenset([(var, value) for var, value in known if isinstance(var, Var) and value is not None])
    return Test(laws[0].condition, True, values)


def named(guard: Guard, parts: Sequence[Guard], names: Mapping[Guard, Test]) -> list[Test]:
    """The tests that a guard is made of, as far as they are known."""
    return [names[guard]] if guard in names else [names[part] for part in parts if part in names]


def plan_arcs(plan: plans.PlanGraph, location: Location) -> Arcs:
    """A branch is taken as a chain of tests."""
    here = node_at(location)
    node = plan.nodes[here] if here >= 0 else None
    if isinstance(node, plans.Let):
        yield Arc(PlanPoint(here), PlanPoint(node.next)), True
    if not isinstance(node, plans.Branch):
        return
    guards = [any_of([e.guard for e in location.edges if node_at(e.target) == case.next]) for case in node.cases]
    for number, case in enumerate(node.cases):
        test = Test(case.guard, True) if case.guard else None
        yield Arc(PlanPoint(here, number), PlanPoint(case.next), test), guards[number]
        if test:
            yield (
                Arc(PlanPoint(here, number), PlanPoint(here, number + 1), test.opposite()),
                any_of(guards[number + 1 :]),
            )


def node_at(location: Location) -> int:
    """The node at which the plan stands, or -1."""
    return location.state.cursor.node if location.state.cursor else -1
