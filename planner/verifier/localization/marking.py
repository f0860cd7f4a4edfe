"""Picks the detail of a counterexample to look at first, for one role or for several.

Many a test could have kept a property, as the one that lets a customer in keeps a refund from being paid twice. So the
suspects are tried in ranks, each from the end of the run backwards, and the first that `Avoids` confirms is marked.
With none, the mark is a guess, and says so.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from planner.language.patterns import inputs_in
from planner.language.static.read_write_sets import reads
from planner.model.ast.theory import REST, Condition, Flow, Not, Property, Query, Theory, Unmet, atoms, terms_in
from planner.model.diagnostics import Span
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Term
from planner.model.results import Detail, Explanation, Mark
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.step.machine import Machine
from planner.verifier.localization.details import Item, last_laws
from planner.verifier.localization.wording import Wording

Avoids = Callable[[Item], str | None]
"""What the agent could have done in place of a step or a test so as to keep the property, if a search finds a way."""


class Suspect(NamedTuple):
    item: Item
    basis: Literal["search", "run", "guess"]
    reason: str
    span: Span | None = None  # the part of the item that is at fault, if that has a place of its own


class Disclosure(NamedTuple):
    """The step that makes a `learns` true, the text of that `learns`, and the value that is learnt."""

    position: int
    text: str
    value: Term


def read_by(theory: Theory, condition: Condition | None) -> set[Key]:
    """Fluents, events and inputs."""
    condition = condition.condition if isinstance(condition, Unmet) else condition
    return reads(theory, [condition]) | {(str(x), 0) for term in terms_in(condition) for x in inputs_in(term)}


def disclosure(
    prop: Property, evaluator_at: Callable[[int], ConditionEvaluator], last: int, wording: Wording
) -> Disclosure | None:
    """If a `learns` breaks the property: which of the steps up to the `last` state makes it true."""
    condition = prop.condition if prop.kind == "never" else None
    if prop.kind == "always" and isinstance(prop.condition, Not):
        condition = prop.condition.condition
    flows = [atom for atom in atoms(condition) if isinstance(atom, Flow) and atom.relation == "learns"]
    if not flows or isinstance(condition, Unmet):
        return None
    evaluator = evaluator_at(last)
    for _, env in evaluator.solve(condition, {})[:1]:
        for flow in [flow for flow in flows if evaluator.holds(flow, env)]:
            for before in reversed(range(last)):
                if not evaluator_at(before).holds(flow, env):
                    value = evaluator.context.resolve([*terms_in(flow)][-1], env)
                    return Disclosure(before, wording.condition(evaluator, flow, env), value)
    return None


def searched(items: Sequence[Item], ranks: Sequence[Callable[[Item], bool]], avoids: Avoids) -> Suspect | None:
    for item in dict.fromkeys([item for rank in ranks for item in reversed(items) if rank(item)]):
        if instead := avoids(item):
            who = item.party or "the agent"
            reason = f"{who} could still have kept the property here: {instead}, a bounded search finds no violation"
            return Suspect(item, "search", reason)
    return None


def with_way_out(suspect: Suspect, items: Sequence[Item], is_choice: Callable[[Item], bool], avoids: Avoids) -> Suspect:
    """Where a step is plainly what goes wrong, an earlier choice that avoids it gets only a mention."""
    choice = searched(items[: items.index(suspect.item) + 1], [is_choice], avoids)
    if choice is None or choice.item is suspect.item or choice.item.span is None:
        return choice or suspect
    place = os.path.basename(choice.item.span.place)
    return suspect._replace(
        reason=f"{suspect.reason}; a bounded search finds a safe alternative to the step at {place}"
    )


def is_timeout(item: Item) -> bool:
    return item.event is not None and item.event.kind == "after" and item.event.term is not REST


def instead_of_test(test: Item) -> str:
    return f"with this test {str(not test.outcome).lower()}"


def instead_of_step(option: Term, wording: Wording) -> str:
    """The option is an act, "wait" or "end"."""
    other = {"wait": "a wait", "end": "an end"}[option] if isinstance(option, str) else f"`{wording.term(option)}`"
    return f"with {other} in place of this step"


def last_act(items: Sequence[Item]) -> Item | None:
    return next((item for item in reversed(items) if item.is_act), None)


def repeating(items: Sequence[Item], act: Item | None) -> Item | None:
    """If the run has taken this step before: the outermost call since then that led to it, or a jump back."""
    earlier = [n for n, x in enumerate(items) if act and x.is_act and x.span == act.span and x.position < act.position]
    if not (act and earlier):
        return None
    since = items[earlier[-1] : items.index(act)]
    calls = [call for call in _callers(act) if call in since]
    return calls[-1] if calls else jump_back(items[: items.index(act) + 1], earlier[-1])


def jump_back(items: Sequence[Item], start: int = 0) -> Item | None:
    """The last `goto` from `start` on that leads to a line where the run has been."""
    found, visited = None, set[str]()
    for n, (item, following) in enumerate(pairwise(items)):
        if n >= start and item.kind == "goto" and following.span and following.span.place in visited:
            found = item
        visited |= {item.span.place} if item.span else set()
    return found


def guards_of(act: Item | None) -> Callable[[Item], bool]:
    """The tests with no event between them and the act."""
    return lambda x: act is not None and x.kind == "test" and (x.party, x.position) == (act.party, act.position)


def disclosing(step: Item, leak: Disclosure, replies: Sequence[Term] = ()) -> Suspect:
    """It also says how the value gets there: in which field of a workflow's request, or by an echo in the `replies`."""
    suspect = Suspect(step, "run", f"the property was kept up to this step, which makes `{leak.text}` true")
    secrets = {label for part in t.subterms(leak.value) for label in t.mask_labels(part)}
    arguments = step.event.term.args[2:] if step.event else ()
    if step.event and step.event.term.key == ("reaches", 3):  # a workflow's operation is told the values as one list
        arguments = tuple(t.split_list(arguments[0])[0])
    for position, argument in enumerate(arguments):
        for part in [part for part in t.subterms(argument) if secrets.intersection(t.mask_labels(part))][:1]:
            if not t.copied_input(part) and any(part in t.subterms(reply) for reply in replies):
                value = "a value here" if step.span and step.span.source.marks else f"`{t.show(part, reveal=True)}`"
                echo = f"{value} comes from a reply, which may repeat what its sender was told"
                suspect = suspect._replace(reason=f"{suspect.reason}: {echo}")
            return suspect._replace(span=step.span and step.span.gloss.places.get(position))
    return suspect


def guessed(item: Item | None, what: str) -> Suspect | None:
    return Suspect(item, "guess", f"best guess: {what}") if item else None


def marked(items: Sequence[Item], suspect: Suspect | None, read: set[Key], machine: Machine) -> Explanation:
    """It keeps the laws behind what the property and the suspect `read`. The machine is that of the suspect's role."""
    laws = last_laws(items, read)
    if suspect:
        laws += [
            suspect.item,
            *last_laws(items[: items.index(suspect.item)], read_by(machine.theory, suspect.item.condition)),
        ]
    positions = {item: n for n, item in enumerate([x for x in items if x.kind != "law" or x in laws])}
    details = [
        Detail(x.kind, x.text, x.span, x.step, positions[x.caller] if x.caller else None, x.party, x.outcome)
        for x in positions
    ]
    if suspect is None:
        return Explanation(tuple(details))
    item, basis, reason, span = suspect
    return Explanation(tuple(details), Mark(positions[item], basis, reason, span or _place(item, machine.query)))


def _place(item: Item, query: Query) -> Span | None:
    """A step in a used file is more likely called wrongly than written wrongly. So is a library's test."""
    callers = [x.span for x in _callers(item) if x.span and x.program is not query.program]
    if item.span is None or item.span.source.marks:
        return item.span
    if item.kind == "step":
        own = [span for span in (item.span, *callers) if span.source.name == query.span.source.name]
        if own:
            return own[0]
    written = [x.span for x in (item, *_callers(item)) if x.span and not x.span.source.is_library]
    return written[0] if written else item.span


def _callers(item: Item) -> Iterator[Item]:
    while item.caller:
        yield (item := item.caller)


def contrasted(one: Explanation, other: Explanation, differs_at: int) -> Explanation:
    """For `hides`: marks the first test that goes another way in the other run, or else the step that differs."""
    details = one.details
    step = next((n for n, detail in enumerate(details) if detail.step == differs_at), len(details))
    if step < len(details):  # what follows the last step is then of no account
        details = details[: max(n for n, detail in enumerate(details) if detail.kind == "step") + 1]
    parting = [n for party in {x.party for x in details} for n in _parting(details[:step], other.details, party)]
    position, reason = min(parting, default=step), "this test goes another way in the other run"
    if position == len(details):
        return Explanation(details)
    reason = reason if parting else "the observer can tell the two runs apart by this step"
    return Explanation(details, Mark(position, "run", reason, details[position].span))


def _parting(one: Sequence[Detail], other: Sequence[Detail], party: str | None) -> Iterator[int]:
    """For as long as the party makes the same tests in both runs: the positions of those that come out differently."""
    tests = [
        [(n, x) for n, x in enumerate(run) if x.kind in ("test", "plan") and x.party == party] for run in (one, other)
    ]
    for (position, ours), (_, theirs) in zip(*tests, strict=False):
        if ours.span != theirs.span:
            return
        if ours.outcome != theirs.outcome:
            yield position
