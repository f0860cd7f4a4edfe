"""Builds a query's control-flow automaton by symbolic execution of the step function, merging states at joins.

A pass visits each location once. It cannot know beforehand where the loops are, what they change, or what will be
asked of an untyped value, so each pass refines the `Precision` for the next. The graph is that of the first pass
that refines nothing: in it, every state that comes back to a loop head is an instance of the head's state.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush

from planner.model.ast.theory import (
    Belief,
    Compare,
    For,
    If,
    Program,
    Query,
    Test,
    Theory,
    While,
    atoms,
    own_terms,
    parts,
    terms_in,
)
from planner.model.diagnostics import DylogError, Undecided
from planner.model.graphs import depth_first
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.containers import suffixes_in
from planner.model.logic.formulas import Guard, Sum
from planner.model.logic.terms import Struct, Term, Var
from planner.model.plans import graph as plans
from planner.model.plans.interpreter import Cursor
from planner.model.semantics.context import TrackedHistory, programs
from planner.model.semantics.faults import Fault, as_fault
from planner.model.semantics.store import AWAITED, Store
from planner.model.semantics.unification import EvaluationError, need_number
from planner.model.step.continuations import FINISHED
from planner.model.step.events import Point
from planner.model.step.machine import Machine
from planner.symbolic.cfa.abstract_domain import AbstractDomain
from planner.symbolic.cfa.fact_abstraction import ONCE, FactAbstraction
from planner.symbolic.cfa.graph import Edge, Graph, Location, Option, State, Unsupported, targets_last_first
from planner.symbolic.cfa.list_summaries import ListSummaries
from planner.symbolic.cfa.partitioning import partition_of
from planner.symbolic.cfa.phi_nodes import Arrival, StateMerger, registers
from planner.symbolic.cfa.precision import Precision
from planner.symbolic.cfa.property_labels import PropertyLabeler
from planner.symbolic.cfa.relations import RelationalDomain
from planner.symbolic.cfa.state_layout import skeleton
from planner.symbolic.cfa.successors import Successor, Successors, case_split
from planner.symbolic.cfa.symbolic_values import SymbolicValues
from planner.symbolic.slicing import ANYTHING, Slicer
from planner.symbolic.solver.budget import Budget

MAX_LOCATIONS = 100_000
MAX_PASSES = 200
MAX_TERM_DEPTH = 400
# How many different numbers a continuation may be seen with before they go into symbols.
MAX_ROUNDS, MAX_FOR_ROUNDS = 150, 5000
_FEW_ROUNDS = 6

Priority = tuple[int, tuple[int, ...]]


@dataclass(frozen=True, repr=False)
class Problem:
    """What a graph is built for: a query's protocol or, with `plan`, the runs of that plan."""

    theory: Theory
    query: Query
    plan: plans.PlanGraph | None = None
    assumable: tuple[Belief, ...] = ()  # each is given or not, as a free truth value says
    # All values that come in one place of one kind of message, or of one sensing step, are one origin. So `learns` may
    # hold where it should not.
    merges_receptions: bool = False
    # Nor is a message an origin unless it names the `owners`, which may be any. That keeps each leak of one reception.
    follows_one_owner: bool = False
    sliced: bool = False  # the graph may leave out the facts that the query's properties do not depend on
    keeps_options: bool = False  # for a picture, which shows the tests on the way to each option

    def machine(self, inputs: dict[str, Term]) -> Machine:
        """For real values."""
        return Machine(self.theory, self.query, inputs, self.plan.conditions() if self.plan else ())


class KeepsFacts(Undecided):
    """A loop piles up facts, and the caller has no use for such a graph."""


def explore(
    problem: Problem,
    budget: Budget,
    *,
    horizon: int | None = None,
    for_planning: bool = False,
    shapes_from: Graph | None = None,
    values: SymbolicValues | None = None,
    relational: bool = False,
    may_keep_facts: bool = True,
) -> Graph:
    """With a `horizon`, loops are unrolled for that many steps and nothing is forgotten.

    In a graph `for_planning`, the facts that a loop has forgotten are taken to be absent.
    A `relational` graph holds them in relations, unless it has to tell each received value's origin from all others.
    Untyped values are split into all the shapes that were asked of them in the graph `shapes_from`.
    With the `values` of another graph of the query, a formula about the inputs means the same in both.
    """
    theory, query, plan = problem.theory, problem.query, problem.plan
    precision = Precision()
    if values is None:
        values = SymbolicValues(theory, query, repr(plan))
        values.assumable = {belief: values.symbol("bool") for belief in problem.assumable}
        values.shapes = shapes_from.values.shapes if shapes_from else {}
    theory, needs = _slice(problem)
    precision.relational = relational and (problem.merges_receptions or not needs.receptions)
    kind = RelationalDomain if precision.relational else AbstractDomain
    domain = kind(theory, query, values, precision, for_planning, plan)
    machine = Machine(theory, query, values.inputs, unknowns=domain, needs=needs)
    domain.context, domain.follows_one_owner = machine.context, problem.follows_one_owner
    domain.deadline = budget
    with budget.timing("following the clauses"):
        for number in range(MAX_PASSES):
            domain.begin_pass()
            attempt = _Pass(problem, machine, domain, budget, horizon)
            is_whole = attempt.run()
            is_growing = number < 20 and not attempt.known.keys() <= precision.ranks.keys()
            if is_whole and attempt.is_final(force_heads=number > 5 and not is_growing):
                domain.deadline = None
                budget.count("locations", len(attempt.locations))
                rows = domain.rows.values() if isinstance(domain, RelationalDomain) else ()
                has_loop = any(at.is_head for at in attempt.locations)  # only a head puts a relation in a guard
                relations = {relation: fact for relation, _, fact in rows if has_loop}
                views = {view.name: view for view in domain.totals.views.values()}
                graph = Graph(attempt.locations, machine, values, domain.exact, values.partial, relations, views)
                graph.summaries, graph.summands = attempt.lists.subjects(), domain.totals.summands
                graph.exact = graph.exact and not (theory.has_json and graph.has_inexact_calls())
                return graph
            if (precision.capacity or precision.layouts) and precision.tried_partition and not may_keep_facts:
                raise KeepsFacts
    raise Undecided("a loop keeps making new beliefs or terms; keep what it builds to a fixed size")


def _slice(problem: Problem) -> tuple[Theory, TrackedHistory]:
    theory, query = problem.theory, problem.query
    reads = [
        *(problem.plan.conditions() if problem.plan else ()),
        *[lemma.condition for lemma in query.lemmas if lemma.condition],
    ]
    if not problem.sliced:
        return theory, TrackedHistory(theory, query, reads)
    slicer = Slicer(theory, query, reads)
    cone = slicer.cone(query.properties)
    theory = slicer.sliced(cone)
    return theory, TrackedHistory(theory, query, reads, None if ANYTHING in cone else cone)


class _Pass:
    def __init__(
        self, problem: Problem, machine: Machine, domain: AbstractDomain, budget: Budget, horizon: int | None
    ) -> None:
        self.problem, self.machine, self.domain, self.budget = problem, machine, domain, budget
        self.horizon = horizon
        self.values, self.precision = domain.values, domain.precision
        self.merger = StateMerger(self.values, self.precision)
        self.abstraction = FactAbstraction(machine.context, self.merger, domain.for_planning)
        links = problem.sliced and horizon is None
        self.successors = Successors(machine, self.values, problem.plan, budget, problem.merges_receptions, links)
        self.successors.keeps_options = problem.keeps_options
        self.lists = domain.lists = ListSummaries(machine.context, self.precision, domain.inexact)
        self.locations: list[Location] = []
        self.known: dict[object, Location] = {}
        self.waiting: dict[Location, list[Arrival]] = {}
        self.queue: list[tuple[Priority, int, Location]] = []
        self.late_edges: list[Edge] = []  # into locations that had already been visited
        self.deepest: dict[int, int] = {}  # of the locations at each node of the plan
        self._before_loops: set[Location] = set()
        self.variants: dict[Term, set[Term]] = {}
        self.labeler = PropertyLabeler(machine.context, domain)

    def run(self) -> bool:
        """False if the pass was given up."""
        first = self.machine.start(supposed=self.values.assumable)
        start = Location(None, State(Point({}, Store())))
        edge = Edge(start, self.values.start.domain, None, self.values.start)
        start.options, start.faults = [Option("silent", True, [edge])], [(edge, fault) for fault in first.faults]
        self.locations.append(start)
        self._arrive(edge, State(first.point, Cursor(0) if self.problem.plan else None), 0)
        while self.queue:
            self.budget.check()
            (rank, _), _, location = heappop(self.queue)
            if not self._visit(location, rank):
                return False
        return True

    def is_final(self, force_heads: bool) -> bool:
        """Whether this pass has built the graph. If not, the next will know its order and its loops."""
        precision = self.precision
        if self._changes_partition():
            return False
        if any(edge.target.key not in precision.heads for edge in self.late_edges):
            search = depth_first(self.locations[:1], targets_last_first)
            precision.ranks = {location.key: rank for rank, location in enumerate(reversed(search.postorder))}
            heads = [target for _, target in search.back_edges]
            if force_heads:  # the order has not settled, so any edge to a visited location is taken to close a loop
                heads += [edge.target for edge in self.late_edges]
            for head in heads:
                precision.heads.setdefault(head.key, {})
            return False
        for edge in self.late_edges:
            edge.target.is_head = True
        for location in self.locations if precision.layouts else ():
            location.is_head = location.key in precision.heads  # wherever the relations are defined anew
        return not precision.refined

    def _changes_partition(self) -> bool:
        """It is tried once, when a loop first seems to pile up facts, and dropped if any cycle is left."""
        precision = self.precision
        if precision.partition and depth_first(self.locations[:1], targets_last_first).back_edges:
            precision.start_again(None)
            return True
        if (precision.capacity or precision.layouts) and not precision.tried_partition:
            precision.tried_partition = True
            if partition := partition_of(self.locations, self.machine.code):
                precision.start_again(partition)
                return True
        return False

    def _arrive(self, edge: Edge, state: State, rank: int) -> None:
        if self.precision.summarises_lists:
            state = self.lists.widened(state)
        key = self._key(edge, state)
        if key in self.precision.heads:
            state = self.abstraction.abstract(key, edge, state)
            if isinstance(self.domain, RelationalDomain) and self.precision.layouts:
                state = state._replace(
                    point=state.point._replace(store=self.domain.enter_loop(edge, state.point.store))
                )
        target = self.known.get(key)
        if target is None:
            target = self.known[key] = Location(key, state, depth=edge.source.depth + 1)
            self.waiting[target] = []
            if self.horizon:
                priority: Priority = target.depth, ()
            else:
                priority = self.precision.ranks.get(key, rank), self._progress(state)
            heappush(self.queue, (priority, len(self.known), target))
        edge.target = target
        target.incoming.append(edge)
        if target in self.waiting:
            self.waiting[target].append((edge, state))
            target.depth = min(target.depth, edge.source.depth + 1)
        else:
            self.late_edges.append(edge)
            if key in self.precision.heads:
                self.merger.close_loop(target, edge, state)

    def _key(self, edge: Edge, state: State) -> object:
        if case_split(state.point.threads):
            return edge
        key = self.merger.key(state)
        if self.horizon:
            return key, edge.source.depth
        if partition := self.precision.partition:
            key = key, partition.part_of(self.machine.code, state)
        finished = all(goal is FINISHED for goal in state.point.threads)
        if finished and not state.point.store.family((AWAITED, None)) and self._stops(state.cursor):
            # Nothing follows, so there is nothing to share, and each ending keeps what is known about it.
            return key, edge
        return (key, edge) if edge.event and self.successors.lags_behind(state.cursor) else key

    def _stops(self, cursor: Cursor | None) -> bool:
        plan = self.problem.plan
        return not plan or not cursor or cursor.node < 0 or isinstance(plan.nodes[cursor.node], plans.End)

    def _progress(self, state: State) -> tuple[int, ...]:
        """How far the program has come, so that a location tends to be visited after all that lead to it."""
        marks = []
        for goal in state.point.threads:
            mark: list[int] = []
            for place, frame in reversed(self.machine.code.frames(goal)):
                mark += (place.program.span.start, place.index)
                in_for_loop = isinstance(place.program, For) and place.index
                if in_for_loop and isinstance(items := t.peel(frame.args[-2]), Struct):
                    low = t.peel(items.args[0]) if items.name == t.RANGE else -items.depth
                    mark.append(low if isinstance(low, int) else 0)
            # Whatever stands above a frame is run before it, so a longer stack comes first.
            marks.append((*mark, 1 << 62))
        return (
            self._plan_order.get(state.cursor.node, 1 << 62) if state.cursor else 0,
            *min(marks, default=(1 << 62,)),
        )

    @cached_property
    def _plan_order(self) -> dict[int, int]:
        """The plan's nodes in reverse postorder. A plan without loops then needs no second pass to find an order."""
        nodes = self.problem.plan.nodes if self.problem.plan else ()
        search = depth_first([0], lambda node: plans.successors(nodes[node]))
        return {node: place for place, node in enumerate(reversed(search.postorder))}

    def _visit(self, location: Location, rank: int) -> bool:
        arrivals = self.waiting.pop(location)
        location.index = len(self.locations)
        self.locations.append(location)
        if not self._within_limits(location):
            return False
        if location.key in self.precision.heads:
            location.state = self.merger.open_loop(location, arrivals)
        elif len(arrivals) > 1:
            location.state = self.merger.join(location, arrivals)
        domain = self.domain
        domain.havocs, domain.axioms, domain.defined = location.havocs, location.axioms, {}
        point = location.state.point
        if self.machine.context.needs.receptions:
            point = point._replace(serial=self._serial(location))
        domain.unsupported = location.unsupported
        self.lists.forget_matches(point.store)
        if location.key in self.precision.heads and self.precision.layouts and isinstance(domain, RelationalDomain):
            self._assume(location, domain.invariants(point.store))
        location.is_horizon = self.horizon is not None and location.depth > self.horizon
        moves = [] if location.is_horizon else self._moves(location, point)
        self.labeler.label(location, point.store, self._changed(location, arrivals))
        for edge, state in moves:
            edge.defined |= domain.defined
            self._arrive(edge, state, rank)
        return True

    def _serial(self, location: Location) -> Struct:
        """The name of what is received here. The fields of a list's items are told apart only if it comes once."""
        is_first = all(edge.source in self._before_loops or not edge.source.index for edge in location.incoming)
        if self.problem.theory.has_json and is_first and location.key not in self.precision.heads:
            self._before_loops.add(location)
        return Struct(ONCE if location in self._before_loops else "at", (self.precision.number(location.key),))

    def _assume(self, head: Location, invariant: Guard) -> None:
        if invariant is not True:
            head.axioms[self.values.symbol("bool")] = invariant

    def _changed(self, location: Location, arrivals: list[Arrival]) -> list[Struct] | None:
        if location.key in self.precision.heads or location.index == 1:
            return None
        changed: list[Struct] = []
        for edge, state in arrivals:
            trail = state.point.store.trail
            while trail and trail is not edge.source.state.point.store.trail:
                changed += trail.changed
                trail = trail.earlier
        return changed

    def _moves(self, location: Location, point: Point) -> list[Successor]:
        faults: list[Fault] = []
        try:
            with self.machine.context.faults.collecting(faults):
                if isinstance(location.key, Edge):
                    return self.successors.split_cases(location, point)
                return self.successors.moves(location, point)
        except (Undecided, DylogError, EvaluationError) as error:
            # The rest of the graph can still refute, or show that no run gets here.
            location.options, location.dead, location.end = [], False, False
            location.faults = [(edge, fault) for edge, fault in location.faults if edge is None]
            if isinstance(error, Undecided):
                location.unsupported.append(Unsupported(True, str(error)))
            else:
                faults.append(as_fault(error))
            return []
        finally:
            location.faults += [(None, fault) for fault in faults]

    def _within_limits(self, location: Location) -> bool:
        """False if a counter or a list has had too many values, so that the next pass holds it in a symbol."""
        if len(self.locations) > MAX_LOCATIONS:
            raise Undecided(
                f"the program has over {MAX_LOCATIONS} places; a recursion may be building ever larger terms"
            )
        point, cursor = location.state
        goals = list(point.threads)
        if cursor and cursor.values and location.depth > self.deepest.get(cursor.node, 0):
            self.deepest[cursor.node] = location.depth  # the many values of one look-up are no counter
            goals.append(registers(cursor))
        for goal in goals:
            if goal.depth > MAX_TERM_DEPTH and goal.depth > MAX_TERM_DEPTH + self._longest_written():
                raise Undecided("a recursion builds ever larger terms; keep its arguments to a fixed size")
            if not self.horizon and self.lists.keeps_growing(goal):
                self.precision.reset_loops()
                return False
            seen = self.variants.setdefault(outline := skeleton(goal, True), set())
            seen.add(skeleton(goal))
            unrolling = len(seen) > _FEW_ROUNDS and not self.horizon and outline not in self.precision.counting
            if unrolling and len(seen) > (
                self._max_unrollings(goal, point.store, seen) if goal in point.threads else MAX_ROUNDS
            ):
                self.precision.counting.add(outline)
                self.precision.reset_loops()
                return False
        return True

    def _max_unrollings(self, goal: Struct, store: Store, seen: set[Term]) -> int:
        """A `for` is worth unrolling, as far as something bounds its range. The serial number of a fact is not."""
        frames = self.machine.code.frames(goal)
        left = [t.peel(frame.args[-2]) for place, frame in frames if isinstance(place.program, For) and place.index]
        ranges = [items.args for items in left if isinstance(items, Struct) and items.name == t.RANGE]
        if suffixes_in(goal) or any(self._is_spent(need_number(low), need_number(high)) for low, high in ranges):
            return _FEW_ROUNDS
        if left:
            return MAX_FOR_ROUNDS
        if not _may_stop_counting(self.problem.theory, self.problem.query):
            return _FEW_ROUNDS
        keeps_facts = self.precision.relational and sum(1 for _ in store) >= len(seen)
        return _FEW_ROUNDS if keeps_facts and not self._tests_counter(seen) else MAX_ROUNDS

    def _tests_counter(self, seen: set[Term]) -> bool:
        """Whether the code at a continuation compares, or matches with a constant, a number that has varied there."""
        code = self.machine.code
        for frames in zip(*[code.frames(variant) for variant in seen], strict=True):
            place = frames[0][0]
            for n, var in enumerate(place.variables):
                if len({frame.args[n] for _, frame in frames}) > 1:
                    uses = [(clause.head.args[n], clause.body) for clause in code.clauses(place)]
                    if any(_compares(body, counter) for counter, body in uses or [(var, place.program)]):
                        return True
        return False

    def _is_spent(self, low: Sum, high: Sum) -> bool:
        most = self.domain.most(high)
        # In its last round a loop has the range from one past its end left.
        return most is None or bool(high.terms and not low.terms and low.constant > most + 1)

    def _longest_written(self) -> int:
        """A list in the spec is a term as deep as it is long."""
        return max(source.text.count(",") for source in self.problem.theory.sources)


def _may_stop_counting(theory: Theory, query: Query) -> bool:
    """Not if each test compares with an input that may be any number, and no head or type can tell numbers apart."""
    code = list(programs(theory, query))
    tests = [atom for part in code if isinstance(part, Test | If | While) for atom in atoms(part.condition)]
    heads = [clause.head for clauses in theory.procedures.values() for clause in clauses]
    picks = [pick for part in code for term in own_terms(part) for pick in types.picks_in(term)]
    unbounded = {Struct(t.INPUT, (name,)) for name, declared in theory.inputs.items() if declared.type is types.INT}
    return (
        any((theory.possible, theory.told, theory.tell, theory.senses))
        or any(not isinstance(test, Compare) or unbounded.isdisjoint((test.left, test.right)) for test in tests)
        or any(list(head.args) != t.variables(head) for head in heads)
        or any(t.variables(pick.type.term) for pick in picks)
    )


def _compares(program: Program, counter: Term) -> bool:
    tests = [atom for part in parts(program) if isinstance(part, Test | If | While) for atom in atoms(part.condition)]
    compared = t.variables(*[term for test in tests if isinstance(test, Compare) for term in terms_in(test)])
    return not isinstance(counter, Var) or counter in compared
