"""The edges of a protocol's graph in the spec's own words, and those of them that a plan takes."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from planner.language import parse_term
from planner.language.shapes import inputs_in, may_match
from planner.model import plans
from planner.model import terms as t
from planner.model.events import Event
from planner.model.plans import PlanGraph
from planner.model.printing import GIVEN
from planner.model.source import DylogError
from planner.model.terms import Struct, Term, Traced, Unknown, Var
from planner.symbolic.graph import Edge, Location, Option


def worded(agent: Struct, edge: Edge) -> Event:
    """A value that only a run will fix reads as the step has it."""
    event, written = edge.event, None
    assert event
    with suppress(DylogError):
        written = parse_term(event.span.text, agent) if event.span else None
    names = {value: var for var, value in edge.choice.bindings.items()} if edge.choice else {}
    term = _worded(event.term, written, names)
    assert isinstance(term, Struct)
    return event._replace(term=term, outcome=None if event.outcome is None else _worded(event.outcome, None, names))


def _worded(term: Term, written: Term | None, names: dict[Term, Var]) -> Term:
    if isinstance(term, Traced) and len(term.own) == 1 and term.own[0][0].name == GIVEN:
        return Struct(t.INPUT, term.own[0][0].args)
    term = t.peel(term)
    if isinstance(term, Unknown):
        return names.get(term) or (Var("_") if written is None else written)
    if not isinstance(term, Struct) or not term.flags:
        return term
    alike = written.args if isinstance(written, Struct) and written.key == term.key else [None] * len(term.args)
    return Struct(term.name, tuple([_worded(arg, word, names) for arg, word in zip(term.args, alike, strict=True)]))


def planned(plan: PlanGraph, first: Location, wording: Callable[[Edge], Event]) -> dict[Option | Edge, str]:
    """Walks the plan and the protocol side by side. An option comes with its condition, if it has just one."""
    found: dict[Option | Edge, str] = {}
    todo = [(first, 0)]
    seen = set(todo)
    for location, index in todo:
        for node, when in _decided(plan, index):
            for option in location.options:
                taken = list(_followed(option, node, wording))
                if taken or (option.kind == "end" and isinstance(node, plans.End)):
                    found[option] = when if found.get(option, when) == when else ""
                found |= {edge: "" for edge, _ in taken}
                new = {
                    (edge.target, following): None for edge, following in taken if (edge.target, following) not in seen
                }
                todo += new
                seen.update(new)
    return found


def _followed(option: Option, node: plans.Node, wording: Callable[[Edge], Event]) -> Iterator[tuple[Edge, int]]:
    if not isinstance(node, plans.Wait if option.kind == "wait" else plans.Act | plans.Sense):
        return
    for edge in option.edges:
        event = wording(edge)
        if isinstance(node, plans.Act | plans.Sense) and not _is_meant(node.event, event.term):
            continue
        if isinstance(node, plans.Act):
            yield edge, node.next
        elif isinstance(node, plans.Wait | plans.Sense):
            came = event.term if event.outcome is None else event.outcome
            yield from [(edge, arm.next) for arm in node.arms if may_match(arm.pattern, came)]


def _decided(plan: PlanGraph, first: int) -> Iterator[tuple[plans.Node, str]]:
    """The steps that the branches and lets from a node on can lead to, each with the last condition on the way."""
    todo, seen = [(first, "")], {first}
    for index, when in todo:
        node = plan.nodes[index]
        if isinstance(node, plans.Branch):
            following = [(case.next, f"if {case.guard.span.text}" if case.guard else "else") for case in node.cases]
        elif isinstance(node, plans.Let):
            following = [(node.next, when)]
        else:
            yield node, when
            continue
        todo += [pair for pair in following if pair[0] not in seen]
        seen.update(target for target, _ in following)


def _is_meant(planned: Struct, offered: Struct) -> bool:
    """To `may_match` an input is any value, but a plan that sends `$card` does not send `cash`."""
    fixed = [pair for pair in zip(planned.args, offered.args, strict=False) if all(map(t.is_ground, pair))]
    return may_match(planned, offered) and all(inputs_in(a) == inputs_in(b) for a, b in fixed)
