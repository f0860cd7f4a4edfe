"""Folds the rounds of each retry and counted loop into one, and joins the steps into a flowchart.

The chart is a quotient of the control flow: each step of a run lies in one node, and each link stands for at least one
arc that a run takes. So every run is a path of the chart, though a path that goes round too often is no run.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from planner.analysis.views.flowchart.chart import Check, Link, Node, merged, simplify
from planner.analysis.views.flowchart.control_flow import ControlFlow, Step
from planner.analysis.views.flowchart.joining import Joined, joined
from planner.analysis.views.flowchart.loops import most_visits, rounds_alike
from planner.analysis.views.flowchart.safety import planned
from planner.analysis.views.flowchart.silent_steps import ENTRY, Arc, PlanPoint, Test, node_at, site_of
from planner.analysis.views.flowchart.wording import generalized, written_at
from planner.analysis.views.flowchart.workflows import in_workflow_terms, workflow_criteria, workflow_words
from planner.language.patterns import ARITHMETIC, is_a, may_match
from planner.model.ast import theory as n
from planner.model.ast.rewriting import condition_text, with_terms
from planner.model.graphs import reachable, strongly_connected_components
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, show
from planner.model.plans import graph as plans
from planner.model.step.events import Event
from planner.symbolic.cfa.graph import Edge, Option

_MOST_COUNTED = 200


@dataclass
class Flowchart:
    """The first node is the start. `is_folded` says whether unfolding would show more."""

    flow: ControlFlow
    nodes: list[Node]
    has_plan: bool
    is_folded: bool
    is_unfolded: bool  # on request


def flowchart(flow: ControlFlow, marked: plans.PlanGraph | None = None, fold: bool = True) -> Flowchart:
    """`marked` is a plan to mark in a protocol. A plan's rounds stay apart if only its own choices tell them apart."""
    apart = {step: _own_key(flow, step) for step in flow.steps}
    words = workflow_words(flow.theory) if fold else None
    alike = rounds_alike(flow, apart, words is not None) if fold else apart
    is_folded = len(set(alike.values())) < len(set(apart.values()))
    nodes = _Builder(flow, alike, marked).nodes()
    if flow.plan and is_folded and not all(map(_is_determined, nodes)):
        nodes, is_folded = _Builder(flow, apart, marked).nodes(), False
    if words:
        nodes, is_folded = in_workflow_terms(nodes, words), True
    _count_rounds(flow, nodes)
    return Flowchart(flow, nodes, marked is not None, is_folded, not fold)


def _own_key(flow: ControlFlow, step: Step) -> Hashable:
    return (node_at(step.location), step.kind) if flow.plan and step.edges else step


def _is_determined(node: Node) -> bool:
    tests = [link.checks for link in node.links if link.target.kind not in ("dead", "error", "unsupported")]
    return not node.is_decision or len(tests) < 2 or (all(tests) and len(set(tests)) == len(tests))


def _count_rounds(flow: ControlFlow, nodes: Sequence[Node]) -> None:
    """A loop's first step gets the count, and so does each later one whose count is another."""
    order, visits = {node: number for number, node in enumerate(nodes)}, most_visits(flow)
    for members in strongly_connected_components(nodes[:1], Node.targets):
        counts: set[int | None] = {None, 0, 1}
        for node in sorted(members, key=order.__getitem__)[:_MOST_COUNTED]:
            if (
                node.steps[1:]
                and (members[1:] or node in node.targets())
                and (most := visits(node.steps)) not in counts
            ):
                node.most = most
                counts.add(most)


class _Builder:
    def __init__(self, flow: ControlFlow, keys: Mapping[Step, Hashable], marked: plans.PlanGraph | None) -> None:
        self.flow, self.written = flow, cache(lambda span: written_at(flow.theory.agent, span))
        self.criteria = workflow_criteria(flow.theory, flow.plan)
        self.planned = _planned(flow, marked) if marked else {}
        self.place = cache(lambda point: site_of(flow.code, point) if isinstance(point, Struct) else point)
        groups: dict[Hashable, list[Step]] = {}
        for step in flow.steps:
            groups.setdefault((keys[step], step.option in flow.unsafe), []).append(step)
        has_good_end = any(step.kind == "end" for step in flow.steps)  # else `sometimes` is not about how runs end
        self.boxes = [self._node(steps, has_good_end) for steps in groups.values()]
        self.node_of = {step: node for node in self.boxes for step in node.steps}

    def nodes(self) -> list[Node]:
        start = Node("start", links=[self._link([self.flow.graph.entry_edge], None)])
        for node in self.boxes:
            outcomes: dict[Hashable, list[Edge]] = {}
            for step in node.steps:
                for number, edge in enumerate(step.edges):
                    if self.flow.steps_after(edge):
                        outcomes.setdefault(self._outcome_key(node, number, edge), []).append(edge)
            node.links = [self._link(edges, node) for edges in outcomes.values()]
        return simplify(start)

    def _outcome_key(self, node: Node, number: int, edge: Edge) -> Hashable:
        """The rounds of a loop have their outcomes in one order. Outcomes that read alike are merged later."""
        event = self._worded(edge)
        shape = event.term.key if event.outcome is None else getattr(event.outcome, "key", None)
        rivals = [other for step in node.steps if step.location is edge.source for other in step.edges]
        texts = list(dict.fromkeys([str(self._worded(e)) for e in rivals if e.event and e.event.span == event.span]))
        return event.span, shape, texts.index(str(event))

    def _node(self, steps: list[Step], has_good_end: bool) -> Node:
        first = steps[0]
        node = Node(first.kind, None, first.subjects, first.option in self.flow.unsafe, steps=steps)
        if first.kind == "short" and not has_good_end:
            node.kind, node.subjects = "end", ()
        if first.kind in ("missed", "dead", "error"):
            node.is_unsafe = True
        if first.kind == "act":
            node.event = self._event([step.edges[0] for step in steps], node.varying)._replace(outcome=None)
        node.number = node_at(first.location) if self.flow.plan and node_at(first.location) >= 0 else None
        return node

    def _worded(self, edge: Edge) -> Event:
        """A plan's steps have the names that its guards use."""
        event, plan = self.flow.wording(edge), self.flow.plan
        node = plan.nodes[node_at(edge.source)] if plan else None
        if isinstance(node, plans.Act | plans.Sense):
            event = event._replace(term=node.event)
        if isinstance(node, plans.Wait | plans.Sense) and (arms := self._arms(edge)):
            # One wait of the program may be several arms of the plan, as for an integer status and for `invalid`.
            patterns = [node.arms[number].pattern for _, number in arms]
            pattern = generalized(patterns, None, {}) if patterns[1:] else patterns[0]
            is_reply = isinstance(node, plans.Wait) and isinstance(pattern, Struct)
            return event._replace(term=pattern) if is_reply else event._replace(outcome=pattern)  # type: ignore[arg-type]
        return event

    def _arms(self, edge: Edge) -> list[tuple[int, int]]:
        here, plan = node_at(edge.source), self.flow.plan
        if plan and edge.event and isinstance(node := plan.nodes[here], plans.Wait | plans.Sense):
            event = self.flow.wording(edge)
            came = event.term if event.outcome is None else event.outcome
            leading = [number for number, arm in enumerate(node.arms) if arm.next == node_at(edge.target)]
            fitting = [number for number in leading if may_match(node.arms[number].pattern, came)]
            return [(here, number) for number in fitting or leading[:1]]
        return []

    def _event(self, edges: Sequence[Edge], varying: dict[Term, list[Term]]) -> Event:
        first, *_ = events = list(map(self._worded, edges))
        term = generalized([event.term for event in events], self.written(first.span), varying)
        assert isinstance(term, Struct)
        outcomes = [event.outcome for event in events if event.outcome is not None]
        return Event(first.kind, term, generalized(outcomes, None, {}) if outcomes else None)

    def _link(self, edges: Sequence[Edge], source: Node | None) -> Link:
        flow = self.flow
        is_plain = source is None or (source.event is not None and source.event.kind != "sense")
        breaks: dict[str, bool] = {}
        for name, is_sure in [pair for edge in edges for pair in flow.breaks[edge].items()]:
            breaks[name] = breaks.get(name, False) or is_sure
        tests = [flow.tests_of_reply(edge) if source and source.kind == "wait" else [] for edge in edges]
        checks = [
            _check([test], self.criteria)
            for test in tests[0]
            if all(test[:2] in [x[:2] for x in each] for each in tests)
        ]
        target = self._decision(edges)
        return Link(
            target,
            tuple(checks),
            None if is_plain else self._event(edges, {}),
            flow.unsafe.issuperset(edges),
            tuple(sorted(breaks.items())),
            is_planned=any(link.is_planned for link in target.links),
            arm=min(self._arms(edges[0]), default=None),
        )

    def _decision(self, edges: Sequence[Edge]) -> Node:
        """A plan's own guards are used if they are the same in each round, and else the program's tests."""
        if self.flow.plan:
            entries = [Arc(("plan",), PlanPoint(node_at(edge.target))) for edge in edges]
            root = self._tests(edges, ("plan",), entries)
            if len(set(entries)) == 1 or self._is_one_decision(root):
                return root
        return self._tests(edges, ENTRY, [])

    def _is_one_decision(self, root: Node) -> bool:
        """It is simplified up to the steps, which stand in for themselves meanwhile."""
        inside = reachable([root], lambda node: [] if node.steps else node.targets())
        copies = {node: replace(node, subjects=(*node.subjects, str(id(node)) * bool(node.steps))) for node in inside}
        for node, copy in copies.items():
            copy.links = [] if node.steps else [replace(link, target=copies[link.target]) for link in node.links]
        return all(map(_is_determined, simplify(Node("start", links=[Link(copies[root])]))))

    def _tests(self, edges: Sequence[Edge], entry: Hashable, entries: Sequence[Arc]) -> Node:
        """The arcs that follow any of the edges, as decisions. Those that lead to no step are left out."""
        arcs = [*[(arc, True) for arc in entries], *[pair for edge in edges for pair in self.flow.after[edge].items()]]
        arcs = joined(arcs, entry, self.place, self.node_of)
        checks, sources = _telling_checks([arc for arc, _ in arcs], self.criteria), dict[Hashable, list[Hashable]]()
        for arc, _ in arcs:
            sources.setdefault(arc.target, []).append(arc.source)

        def leading_to(steps: Iterable[Hashable]) -> set[Hashable]:
            return set(reachable(steps, lambda point: sources.get(point, ())))

        whens: dict[Hashable, set[str]] = {}
        for edge, step in [(each, step) for each in edges for step in self.flow.steps_after(each)]:
            if step.option and (edge, step.option) in self.planned and step.kind != "missed":
                whens.setdefault(step, set()).update(self.planned[edge, step.option])
        live, taken = leading_to([to for to in sources if isinstance(to, Step)]), leading_to(whens)
        confirmed = leading_to([arc.target for arc, is_sure in arcs if is_sure and isinstance(arc.target, Step)])
        nodes = {point: self.node_of[point] if isinstance(point, Step) else self._point(point) for point in live}
        for (source, target, test), is_sure in [pair for pair in arcs if pair[0].target in live]:
            check = test and checks.get((source, test.condition))
            link = Link(
                nodes[target],
                (check._replace(holds=test.holds),) if test and check else (),
                is_sure=is_sure and target in confirmed,
                is_planned=target in taken,
                when=frozenset(whens.get(target, ())),
            )
            nodes[source].links.append(link)
        for node in [node for node in nodes.values() if not node.steps]:
            node.links = merged(node.links)
            if node.kind == "let" and node.links[1:]:  # a run may also stop at it
                node.links = [Link(Node("decision", links=node.links))]
        return nodes.get(entry) or Node("unsupported", subjects=("no step was found",))

    def _point(self, point: Hashable) -> Node:
        if not isinstance(point, PlanPoint) or not self.flow.plan or point.node < 0:
            return Node("decision")
        node = self.flow.plan.nodes[point.node]
        if isinstance(node, plans.Let) and (kept := _worth_showing(self.flow.theory, node)):
            return Node("let", subjects=kept, number=point.node)
        return Node("decision", number=point.node if isinstance(node, plans.Branch) else None)


def _planned(flow: ControlFlow, plan: plans.PlanGraph) -> dict[tuple[Edge, Option], set[str]]:
    """A plan only repeats a workflow's criteria, so its conditions are left out there."""
    found = planned(plan, flow.graph.entry_edge, flow.wording)
    return {key: set() for key in found} if workflow_words(flow.theory) else found


def _worth_showing(theory: n.Theory, let: plans.Let) -> tuple[str, ...]:
    """A counter's first value and its steps are left to the count of the rounds."""

    def counts(var: Term, term: Term) -> bool:
        return isinstance(term, int) or (
            is_a(term, *ARITHMETIC) and term.args[0] == var and isinstance(term.args[1], int)
        )

    if all(counts(var, term) for var, term in let.values) and not let.tests:
        return ()
    values = [f"{var.name} = {show(term)}" for var, term in let.values]
    return (*values, *[f"{var.name} = ({_text(test)})" for var, test in let.tests])


def _telling_checks(
    arcs: Sequence[Arc], criteria: Mapping[n.Condition, str]
) -> dict[tuple[Hashable, n.Condition | str], Check]:
    """For each point and condition, unless the test at that place of the program always has one result."""
    tests: dict[tuple[Hashable, n.Condition | str], list[Test]] = {}
    for source, _, test in arcs:
        if test:
            tests.setdefault((source, test.condition), []).append(test)
    places = {key: (key[0].place if isinstance(key[0], Joined) else key[0], key[1]) for key in tests}
    results = {(places[key], test.holds) for key, found in tests.items() for test in found}
    return {
        key: _check(found, criteria) for key, found in tests.items() if (places[key], not found[0].holds) in results
    }


def _check(tests: Sequence[Test], criteria: Mapping[n.Condition, str]) -> Check:
    """A variable is replaced by its value if that is the same each time."""
    condition, holds, _ = tests[0]
    if isinstance(condition, str):
        return Check(condition, holds)
    if condition in criteria:
        return Check(criteria[condition], holds)
    values = dict(frozenset.intersection(*[test.values for test in tests]))
    if values.keys().isdisjoint(t.variables(*n.terms_in(condition))):
        return Check(_text(condition), holds)
    filled = with_terms(condition, lambda term: t.rename(term, lambda var: values.get(var, var)))
    return Check(condition_text(filled, show), holds)


def _text(condition: n.Condition) -> str:
    """A condition that spans lines may hold comments."""
    return condition_text(condition, show) if "\n" in condition.span.text else condition.span.text
