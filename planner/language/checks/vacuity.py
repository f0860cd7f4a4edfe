"""Finds vacuous properties: those about something that the spec never does, and those that stand outside a query."""

from collections.abc import Iterator

from planner.language import limits
from planner.language.messages import closest, one_typo_apart, shown, warning
from planner.language.patterns import direction, is_named, may_match, reversed_message, structs
from planner.language.static.occurrences import Use, UseIndex, flat
from planner.model.ast import theory as n
from planner.model.ast.agent_rules import as_clauses
from planner.model.diagnostics import Diagnostic, Span
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term

_PROPERTIES = {("terminates", 0), ("goal", 1), ("always", 1), ("never", 1), ("sometimes", 1)}
_DECLARATIONS = ("secret", "initially", "local", "assumable", "use", "agent")


def errors(index: UseIndex) -> Iterator[Diagnostic]:
    for fact in _unread_facts(index):
        if fact.head.key in _PROPERTIES and _follows_a_query(index.theory, fact.span):
            hint = "a query has one full stop, after its last property"
            yield Diagnostic(f"`{fact.head.name}` stands outside a query, so it is not checked", fact.span, hint)
    elsewhere = [use for use in index.uses if not _feeds_a_property(index, use)]
    parts = {part for use in elsewhere for part in t.subterms(use.term)}
    keys = {part.key for part in parts if is_named(part)}
    for use in index.uses:
        if use.role == "agent" and isinstance(use.term, str) and use.term not in parts and (use.term, 0) in keys:
            yield Diagnostic(f"the text {shown(use.term)} is not the agent `{use.term}`", use.span, "drop the quotes")
        elif use.owner in index.property_rules and use.role != "rule" and not use.in_library:
            yield from _typos_in_a_rule(use, keys)


def _feeds_a_property(index: UseIndex, use: Use) -> bool:
    return use.in_property or (use.owner in index.property_rules and use.role != "rule")


def _typos_in_a_rule(use: Use, keys: set[Key]) -> Iterator[Diagnostic]:
    for part in structs(use.term):
        if is_named(part) and part.key not in keys and part.key not in (n.DONE, t.TRUE.key, t.FALSE.key):
            near = sorted(name for name, arity in keys if arity == len(part.args) and one_typo_apart(name, part.name))
            if near:
                message = f"a property depends on `{part.name}`, which occurs nowhere else in the spec"
                yield Diagnostic(message, use.place(part), f"did you mean `{near[0]}`?")


def _unread_facts(index: UseIndex) -> list[n.Rule]:
    """Those that begin with a keyword. A bracket after one makes it an ordinary name."""
    rules = [r for r in flat(index.theory.rules) if r.head.key in _PROPERTIES or r.head.name in _DECLARATIONS]
    uses = index.uses if rules else ()
    read = {part.key for use in uses if use.role != "rule" for part in structs(use.term)}
    return [rule for rule in rules if rule.condition is None and rule.head.key not in read]


def _follows_a_query(theory: n.Theory, span: Span) -> bool:
    return any(q.span.source is span.source and q.span.start < span.start for q in theory.queries.values())


def warnings(index: UseIndex) -> Iterator[Diagnostic]:
    for fact in _unread_facts(index):
        hint = f"to use the keyword `{fact.head.name}`, leave the brackets out"
        hint = "a property belongs inside a query" if fact.head.key in _PROPERTIES else hint
        yield warning(f"{shown(fact.head)} is a fact that nothing reads", fact.span, hint)
    asked = [use for use in index.uses if _feeds_a_property(index, use) and not use.in_library]
    yield from _texts(index, asked)
    events = _events(index.theory)
    for use in asked[: limits.SEARCHES]:
        yield from _never_happens(index, use, events)
    yield from _unknown_agents(index, events)


def _texts(index: UseIndex, asked: list[Use]) -> Iterator[Diagnostic]:
    """A peer may send any text, so one that the spec does not know may still be meant."""
    known = {part for use in index.uses if not _feeds_a_property(index, use) for part in t.subterms(use.term)}
    for use in asked:
        for text in _texts_in(use.term) if use.role != "value" else ():
            if text not in known:
                near = closest(text, (other for other in known if isinstance(other, str)), cutoff=0.8)
                if meant := Struct(text) if Struct(text) in known else near:
                    message = f"the text {shown(text)} occurs in a property and nowhere else in the spec"
                    yield warning(message, use.span, f"did you mean {shown(meant)}?")


def _texts_in(term: Term) -> list[str]:
    return [arg for part in structs(term) if part.name != t.INPUT for arg in part.args if isinstance(arg, str)]


def _events(theory: n.Theory) -> dict[Key, list[Struct]]:
    """The steps that some query can reach, and the replies that those can draw."""
    found: dict[Key, list[Struct]] = {}
    programs = [query.program for query in theory.queries.values()] + [clause.body for clause in as_clauses(theory)]
    for program in programs:
        for step in (part.term for part in n.parts(program) if isinstance(part, n.Step)):
            if step.key not in found:
                programs += [clause.body for clause in theory.procedures.get(step.key, ())]
            found.setdefault(step.key, []).append(step)
    for reply in [reply for key in found for law in theory.expects.get(key, ()) for reply in law.replies]:
        found.setdefault(reply.key, []).append(reply)
    return found


def _never_happens(index: UseIndex, use: Use, events: dict[Key, list[Struct]]) -> Iterator[Diagnostic]:
    named = [part.args[0] for part in structs(use.term) if part.key == n.DONE]
    if isinstance(use.owner, n.Property) and use.term is use.owner.hidden:
        named.append(use.term)
    for event in named:
        if isinstance(event, Struct) and event.key in index.events:
            steps = events.get(event.key, ())
            if not any(may_match(event, step) for step in steps):
                hint = f"the spec has {min(map(shown, steps))}" if steps else None
                reversed_event = reversed_message(event)
                if event.key in index.theory.messages and any(may_match(reversed_event, step) for step in steps):
                    hint = f"the sender comes first: did you mean {shown(reversed_event)}?"
                yield warning(f"no step that a query reaches is {shown(event)}", use.place(event), hint)


def _unknown_agents(index: UseIndex, events: dict[Key, list[Struct]]) -> Iterator[Diagnostic]:
    agent = index.theory.agent
    messages = [message for key in index.theory.messages for message in events.get(key, ())]
    ends = {end for m in messages for end in m.args[:2] if end is not agent and direction(m, agent) != "neither"}
    ends.update([*index.theory.system.roles, *(index.theory.system.agents or ())] if index.theory.system else ())
    for use in index.of("agent"):
        if (
            _feeds_a_property(index, use)
            and ends
            and use.term not in ends
            and not any(may_match(use.term, e) for e in ends)
        ):
            message = f"{shown(use.term)} is nowhere an agent: no message goes to it or comes from it"
            yield warning(message, use.place(use.term))
