"""Walks the step function on real values, and a flowchart beside it. The chart is read only by its words."""

import itertools
import re
from contextlib import suppress

from planner.analysis.views.flowchart.workflows import workflow_binding
from planner.language import parse_condition
from planner.language.patterns import may_match
from planner.model.ast.theory import terms_in
from planner.model.diagnostics import DylogError
from planner.model.logic import terms as t
from planner.symbolic.cfa.builder import Problem
from planner.verifier.replay import Replay
from tests.differential.stepping import Model
from tests.differential.walk import Domains

ENDS = ("end", "short", "missed")


class Samples(Domains):
    """Of a long range, its ends and the numbers that the spec compares with. One text stands for all."""

    def __init__(self, theory):
        super().__init__()
        self.numbers = {int(number) for source in theory.sources for number in re.findall(r"= (\d+)", source.text)}

    def values(self, kind):
        if kind is not None and kind.name == t.RANGE and (high := t.plain(kind.args[1])) - t.plain(kind.args[0]) > 9:
            self.sampled, low = True, t.plain(kind.args[0])
            return sorted({low, high, *[number for number in self.numbers if low <= number <= high]})
        return super().values(kind)[: 1 if kind is t.Struct("text") else None]


class Walk:
    """Raises if a run is no path of the chart. `is_whole` says whether it has seen every run."""

    def __init__(self, chart, limit=1500):
        flow = chart.flow
        self.chart, self.theory, self.used, self.is_whole = chart, flow.theory, set(), True
        self.binding = None if chart.is_unfolded else workflow_binding(flow.theory)
        domains, kinds = Samples(flow.theory), [given.type.term for given in flow.theory.inputs.values()]
        combinations = list(itertools.product(*map(domains.values, kinds)))
        for values in combinations:
            inputs = dict(zip(flow.theory.inputs, values, strict=True))
            self.model = Model(flow.theory, flow.query, inputs, domains, flow.plan.conditions() if flow.plan else ())
            [first] = Replay(Problem(flow.theory, flow.query, flow.plan), inputs, self.model.machine).after([])
            self.explore(first, max(limit // len(combinations), 40))
        self.is_whole &= not domains.sampled

    def explore(self, first, limit):
        todo, seen = [(first, frozenset([(self.chart.nodes[0], 0)]))], set()
        for state, links in todo:
            if (key := (self.model.key(state.point), state.cursor, links)) in seen:
                continue
            if len(seen) == limit:
                self.is_whole = False
                return
            seen.add(key)
            todo += self.moves(state, links)

    def moves(self, state, links):
        ways = [way for link in links for way in self.ways(state, (link,))]
        if state.is_dead:
            self.take(state, "a dead end", [way for way in ways if target(way).kind == "dead"])
        if state.ends and (not self.binding or any(node.event and node.event.kind == "action" for node, _ in links)):
            kind = "missed" if any(state.settles(p) for p in state.machine.query.properties if p.kind == "goal") else ""
            self.take(
                state,
                "an end",
                [w for w in ways if target(w).kind in ENDS and (target(w).kind == "missed") == bool(kind)],
            )
        events = [event for act in state.at.acts for event in self.model.results(act)]
        for event in events + (self.model.replies(state.at) if state.at.can_wait else []):
            for later in state.step(event):
                if self.binding and self.is_hidden(state, event, ways):
                    yield later, links
                    continue
                onward = {(way, link) for way in ways for link in self.matching(target(way), later.event)}
                self.take(state, event, [way for way, _ in onward])
                yield later, frozenset([link for _, link in onward])

    def is_hidden(self, state, event, ways):
        """A workflow's last action is drawn as its end, and its computations are not drawn."""
        name = event.term.name
        if any(target(way).event and target(way).event.term.name == name for way in ways):
            return False
        if name in ("finish", "stop", "give_up"):
            words = ("completed",) if name == "finish" else (str(event.term.args[0]),)
            self.take(state, event, [way for way in ways if target(way).subjects == words])
        return name in ("finish", "stop", "give_up", "begin", "succeed", *self.binding.computations)

    def ways(self, state, way):
        """Each is the links from one step to the next."""
        node = target(way)
        if node.kind not in ("decision", "let"):
            yield way
        for number, link in enumerate(node.links if node.kind in ("decision", "let") else ()):
            if (node, number) not in way and all(self.may_pass(state, check) for check in link.checks):
                yield from self.ways(state, (*way, (node, number)))

    def may_pass(self, state, check):
        """A guard with no variable is evaluated as it is drawn."""
        with suppress(DylogError):
            condition = parse_condition(check.text, self.theory.agent)
            if not t.variables(*terms_in(condition)) and not self.binding:
                return state.evaluator.holds(condition) is check.holds
        return True

    def matching(self, node, event):
        for number, link in enumerate(node.links):
            drawn = link.event or node.event
            is_step = drawn and drawn.kind == event.kind and may_match(drawn.term, t.plain(event.term))
            if is_step and (event.outcome is None or may_match(drawn.outcome, t.plain(event.outcome))):
                yield node, number

    def take(self, state, what, ways):
        assert ways, f"after {list(map(str, state.events))} the chart lacks {what}"
        self.used.update([link for way in ways for link in way], [(way[0], target(way)) for way in ways])

    def unused(self):
        """The links that no run took, and each pair of an event and a next step that none did. Dotted ones aside."""
        links = [(node, number) for node in self.chart.nodes for number, link in enumerate(node.links) if link.is_sure]
        found = [
            f"{node.kind} {node.event}: {node.links[n].checks} {node.links[n].event}"
            for node, n in links
            if (node, n) not in self.used
        ]
        for first in [link for link in links if link[0].kind not in ("decision", "let")]:
            todo = [target((first,))]
            for node in todo:
                if node.kind in ("decision", "let"):
                    todo += [link.target for link in node.links if link.is_sure and link.target not in todo]
                elif (first, node) not in self.used:
                    found.append(f"{node.kind} {node.event} after {first[0].event} {first[0].links[first[1]].event}")
        return found


def target(way):
    node, number = way[-1]
    return node.links[number].target
