"""Finds the steps that are one step in different rounds of a counted loop, and how many rounds there can be."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from planner.analysis.views.flowchart.control_flow import ControlFlow, Step
from planner.analysis.views.flowchart.silent_steps import site_of
from planner.model.ast.theory import For
from planner.model.graphs import reachable, strongly_connected_components
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import Fixed
from planner.model.logic.terms import Struct, Term
from planner.model.step.continuations import Offer
from planner.model.step.events import Act

_ANY = Struct("any ")


def rounds_alike(flow: ControlFlow, apart: Mapping[Step, Hashable], is_workflow: bool) -> dict[Step, Hashable]:
    """A key for each step. From a loop on, steps at one place of the program have the same key, unless they differ in
    more than numbers and the items of lists. Steps with one key in `apart` keep one key.

    In a plan's loop the values do not count at all. Nor do they in a workflow, whose reader knows each step as one.
    """
    offers = {step: _offers(step) for step in flow.steps}
    if flow.plan and any(map(_picks_values, flow.steps)):
        return dict(apart)  # the values are what the plan is about
    sites: dict[Hashable, list[Step]] = {}
    for step, own in offers.items():
        sites.setdefault(frozenset([(offer.span, site_of(flow.code, offer.rest)) for offer in own]), []).append(step)
    repeated = [steps for site, steps in sites.items() if site and steps[1:] and _recurs(flow, steps)]
    looping = set(reachable([step for steps in repeated for step in steps], flow.successors))
    expansions = [at.offered.expansion for at in {step.location for step in looping} if at.offered]
    items = {item for expansion in expansions for goal in expansion.following for item in _items(flow, goal)}
    equal: dict[Hashable, list[Hashable]] = {}
    for step, own in offers.items():
        outline = frozenset([(offer.span, _blanked(offer.term, items), _blanked(offer.rest, items)) for offer in own])
        key = (step.kind, outline) if own and step in looping else apart[step]
        if own and ((flow.plan and step in looping) or (is_workflow and own[0].span.source.marks)):
            key = step.kind, frozenset([(offer.span, site_of(flow.code, offer.rest)) for offer in own])
        equal.setdefault(apart[step], []).append(key)
        equal.setdefault(key, []).append(apart[step])
    keys = {key: members[0] for members in strongly_connected_components(equal, equal.__getitem__) for key in members}
    return {step: keys[apart[step]] for step in flow.steps}


def _offers(step: Step) -> Sequence[Offer | Act]:
    at = step.location.offered
    if at is None or not step.edges:
        return []
    if step.kind == "wait":
        return at.incoming
    spans = {edge.event.span for edge in step.edges if edge.event}
    return [step.option.act] if step.option and step.option.act else [act for act in at.acts if act.span in spans][:1]


def _picks_values(step: Step) -> bool:
    """Whether the program offers the step with other values too, and not just where a test has ruled this one out."""
    acts = step.location.offered.acts if step.kind == "act" and step.location.offered else []
    return (
        len({act.term for act in acts for own in _offers(step) if (act.span, act.guard) == (own.span, own.guard)}) > 1
    )


def _recurs(flow: ControlFlow, steps: Sequence[Step]) -> bool:
    return not set(steps).isdisjoint(reachable([x for step in steps for x in flow.successors(step)], flow.successors))


def _items(flow: ControlFlow, goal: Term) -> Iterator[Term]:
    """Those of the lists that a continuation holds, or loops over."""
    for place, frame in flow.code.frames(goal):
        lists = [*frame.args[:-1], *([place.program.items] if isinstance(place.program, For) else [])]
        yield from [item for held in lists for item in t.split_list(t.plain(held))[0]]


def _blanked(term: Term, items: set[Term]) -> Term:
    term = t.peel(term)
    if not isinstance(term, Struct):
        return _ANY if isinstance(term, int | Fixed | t.Unknown | t.Var) or term in items else term
    if t.plain(term) in items or term is t.NIL or term.name in (t.CONS, t.SUFFIX, t.MAYBE) or t.is_record(term):
        return _ANY
    args = tuple([_blanked(arg, items) for arg in term.args])
    return Struct(term.name, args)


def most_visits(flow: ControlFlow) -> Callable[[Sequence[Step]], int | None]:
    """Gives a bound on how often one run takes any of some steps: the longest path, counted in them alone."""
    first = flow.steps_after(flow.graph.entry_edge)
    successors = {step: flow.successors(step) for step in flow.steps}
    components = strongly_connected_components(first, successors.__getitem__)
    endless = {step for members in components for step in members if members[1:] or step in successors[step]}

    def most(steps: Sequence[Step]) -> int | None:
        counted, longest = set(steps), dict[Step, int]()
        for members in components:
            later = max([longest.get(target, 0) for step in members for target in successors[step]], default=0)
            longest |= dict.fromkeys(members, later + (members[0] in counted))
        return None if counted & endless else max([longest[step] for step in first])

    return most
