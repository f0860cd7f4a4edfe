"""Finds which inputs and responses of a workflow reach which operations, for `dylog flows`.

The workflow's control-flow automaton is built once, and then searched again and again for a send with an origin that no
run has shown yet. Each flow that is listed was seen on a run that was replayed through the step function, and the
search ends with a proof that no run has another. If it is cut short, the result says so, and lists as doubtful what the
steps would send.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from planner.analysis import load
from planner.analysis.soundness import arazzo_gaps
from planner.importers.arazzo import Options, binding_of
from planner.importers.arazzo.codegen.operands import ResponseValue
from planner.importers.arazzo.codegen.procedures import LoweredCall, LoweredWorkflow
from planner.importers.arazzo.echoes.analysis import Echoes
from planner.importers.arazzo.frontend.cfg import CallSite
from planner.importers.arazzo.ir.input_leaves import CREDENTIALS, Leaf
from planner.model.ast.theory import Flow as FlowCondition
from planner.model.ast.theory import Property, Query, Theory
from planner.model.diagnostics import Diagnostic, Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, any_of, both
from planner.model.logic.terms import GIVEN, Struct, Term, Var
from planner.model.semantics import provenance
from planner.model.step.events import Event
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.cfa.graph import Location
from planner.symbolic.solver.budget import Budget
from planner.verifier.counterexample_search import SPURIOUS, CounterexampleSearch
from planner.verifier.replay import Replay, ReplayState


class Output(NamedTuple):
    source: str
    name: str


class Flow(NamedTuple):
    """`what` reaches an operation. If it is `echoed`, only inside a response. A `doubt` says why it may not."""

    what: str | Output
    source: str
    operation: str
    steps: tuple[str, ...]
    lines: tuple[int, ...]
    echoed: bool
    doubt: str | None


@dataclass
class WorkflowFlows:
    """If `unknown` gives a reason, there may be further flows."""

    id: str
    inputs: list[Flow] = field(default_factory=list)
    outputs: list[Flow] = field(default_factory=list)
    steering: list[str] = field(default_factory=list)
    unsent: list[str] = field(default_factory=list)
    unknown: str | None = None

    @property
    def is_certain(self) -> bool:
        return self.unknown is None and not any(flow.doubt for flow in (*self.inputs, *self.outputs))


class DataflowReport(NamedTuple):
    workflows: list[WorkflowFlows]
    warnings: list[Diagnostic]
    assumptions: list[Diagnostic]


class _ArgumentOrigin(NamedTuple):
    """An origin in one argument of one call."""

    call: str
    position: int
    origin: Struct


def analyse_dataflow(path: str, options: Options, timeout: float) -> DataflowReport:
    theory, imported = load.imported(path, options, "flows")
    binding = binding_of(theory)
    assert binding
    found = [_flows(theory, lowering, echoes, Budget(timeout)) for lowering, echoes in imported.workflows.items()]
    assumed = [
        *arazzo_gaps.assumptions(theory, binding, binding.workflows.values()),
        Diagnostic("the services do not talk to each other", severity="warning"),
    ]
    return DataflowReport(found, list(theory.warnings), assumed)


def _flows(theory: Theory, lowering: LoweredWorkflow, echoes: Echoes, budget: Budget) -> WorkflowFlows:
    seen: dict[_ArgumentOrigin, str | None] = {}
    try:
        unknown = _search(Problem(theory, _with_provenance(theory.queries[lowering.name])), budget, seen)
    except Undecided as limit:
        unknown = str(limit)
    if unknown:
        seen = dict.fromkeys(_syntactic_flows(lowering, echoes), unknown) | seen
    flows = _merged(list(_as_flows(lowering, echoes, seen)))
    inputs = [flow for flow in flows if isinstance(flow.what, str)]
    found = WorkflowFlows(lowering.cfg.workflow.id, inputs, [flow for flow in flows if isinstance(flow.what, Output)])
    found.unknown = unknown or next(iter(lowering.gaps), None)
    if found.unknown is None:
        sent = {flow.what for flow in inputs}
        steering = set(lowering.origins_of(lowering.test_operands))
        for leaf in lowering.leaves:
            if leaf.name not in sent and leaf.path[:1] != (CREDENTIALS,):
                (found.steering if leaf in steering else found.unsent).append(leaf.name)
    return found


def _syntactic_flows(lowering: LoweredWorkflow, echoes: Echoes) -> Iterator[_ArgumentOrigin]:
    """What the steps pass on if all of them can be reached: the best guess where a proof gives out."""
    for call in lowering.calls.values():
        for position, argument in enumerate(call.arguments):
            for item in echoes.within(lowering.origins_of(argument.dependencies)):
                if isinstance(item, Leaf):
                    yield _ArgumentOrigin(
                        call.http_call.name, position, provenance.of_input(lowering.symbols.input(item))
                    )
                elif item.site.service is not call.site.service:
                    sender = Struct(lowering.symbols.source(item.site.service))
                    yield _ArgumentOrigin(call.http_call.name, position, provenance.of_sender(sender))


def _with_provenance(query: Query) -> Query:
    """Values remember their senders only where a property could ask."""
    asks = Property("never", "came_from", query.span, FlowCondition("came_from", Var("_"), 0, query.span))
    return replace(query, properties=(asks,))


def _argument_origins(event: Event) -> Iterator[tuple[_ArgumentOrigin, Guard]]:
    for position, argument in enumerate(event.term.args[2:] if event.kind == "send" else ()):
        for origin, guard in provenance.origins_of(argument):
            if origin.name == GIVEN or origin is not provenance.of_sender(event.term.args[1]):
                yield _ArgumentOrigin(event.term.name, position, origin), guard


class _Replays:
    """Runs of one workflow mostly begin alike, and what they share is stepped once."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._first: dict[object, list[ReplayState]] = {}
        self._next: dict[tuple[ReplayState, Event], list[ReplayState]] = {}

    def after(self, inputs: dict[str, Term], events: list[Event]) -> list[ReplayState]:
        if (key := tuple(inputs.items())) not in self._first:
            self._first[key] = Replay(self._problem, inputs).after([])
        states = self._first[key]
        for event in events:
            if states and (states[0], event) not in self._next:
                self._next[states[0], event] = list(states[0].step(event))
            states = states and self._next[states[0], event]
        return states


def _search(problem: Problem, budget: Budget, seen: dict[_ArgumentOrigin, str | None]) -> str | None:
    """Records in `seen` what some run sends, with any doubt about that run. Gives the reason why there may be more."""
    graph = explore(problem, budget)
    possible: dict[Location, list[tuple[_ArgumentOrigin, Guard]]] = {}
    for edge in graph.edges:
        for carried, guard in _argument_origins(edge.event) if edge.event else ():
            possible.setdefault(edge.source, []).append((carried, both(edge.guard, guard)))
    search = CounterexampleSearch(problem, graph, budget, [guard for found in possible.values() for _, guard in found])
    replays = _Replays(problem)
    while targets := {
        location: guard
        for location, found in possible.items()
        if (guard := any_of([guard for carried, guard in found if carried not in seen])) is not False
    }:
        # The path to the deepest target tends to pass many others.
        last = max(targets, key=lambda location: location.depth)
        path = search.find({last: targets[last]})
        if path is None:
            del possible[last]
            continue
        before = len(seen)
        for state in replays.after(*path.ground(graph))[:1]:
            ahead = [Event(act.kind, act.term) for act in state.at.acts]
            _record([*state.events, *ahead], seen)
        if len(seen) == before:
            return SPURIOUS
    return search.doubt


def _record(events: list[Event], seen: dict[_ArgumentOrigin, str | None]) -> None:
    doubt = None
    for event in events:
        doubt = doubt or arazzo_gaps.first_unsupported([event])
        for carried, _ in _argument_origins(event):
            is_confirmed = carried in seen and seen[carried] is None
            seen[carried] = None if is_confirmed else doubt


def _as_flows(lowering: LoweredWorkflow, echoes: Echoes, seen: dict[_ArgumentOrigin, str | None]) -> Iterator[Flow]:
    symbols = lowering.symbols
    calls = {call.http_call.name: call for call in lowering.calls.values()}
    leaves = {symbols.input(leaf): (rank, leaf) for rank, leaf in enumerate(lowering.leaves)}
    found: list[tuple[int, int, Flow]] = []
    for (name, position, origin), doubt in seen.items():
        call, named = calls[name], t.plain(origin.args[0])
        held = lowering.origins_of(call.arguments[position].dependencies)
        if origin.name == GIVEN and isinstance(named, str) and named in leaves:
            rank, leaf = leaves[named]
            if leaf.path[:2] != (CREDENTIALS, call.site.service.name):
                found.append((rank, call.site.step.span.start, _flow(_name(leaf), call, leaf not in held, doubt)))
        for item in echoes.within(held) if origin.name == provenance.SENDER else ():
            if isinstance(item, ResponseValue) and Struct(symbols.source(item.site.service)) is named:
                flow = _flow(Output(item.site.service.name, _output(item)), call, item not in held, doubt)
                found.append((item.site.step.span.start, call.site.step.span.start, flow))
    return (flow for *_, flow in sorted(found, key=lambda entry: (*entry[:2], str(entry[2].what), entry[2].steps)))


def _name(leaf: Leaf) -> str:
    return leaf.name.removeprefix(f"{CREDENTIALS}.")


def _flow(what: str | Output, call: LoweredCall, echoed: bool, doubt: str | None) -> Flow:
    site = call.site
    return Flow(what, site.service.name, site.operation.name, (_step(site),), (site.step.span.line,), echoed, doubt)


def _step(site: CallSite) -> str:
    return " > ".join([*site.via, site.name])


def _output(received: ResponseValue) -> str:
    """The step's own name for a part of its response, if it has one."""
    site, paths = received.site, [read.data[1:] for read in received.value.reads()]
    fitting = [
        (len(read.data), name)
        for name, output in site.outputs.items()
        for read in output.reads()
        if any(path[: len(read.data) - 1] == read.data[1:] for path in paths)
    ]
    return f"{site.name}.{max(fitting)[1] if fitting else '/'.join(('response', *paths[0]))}"


def _merged(flows: list[Flow]) -> list[Flow]:
    """One for each value and operation."""
    groups: dict[object, list[Flow]] = {}
    for flow in flows:
        groups.setdefault((flow.what, flow.source, flow.operation), []).append(flow)
    merged = []
    for group in groups.values():
        steps = {flow.steps[0]: flow.lines[0] for flow in group}
        doubt = group[0].doubt if all(flow.doubt for flow in group) else None
        echoed = all(flow.echoed for flow in group)
        merged.append(group[0]._replace(steps=tuple(steps), lines=tuple(steps.values()), echoed=echoed, doubt=doubt))
    return merged
