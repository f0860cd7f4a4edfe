"""Checks the statements of a BDI agent: filters, reactions, inference rules and desires."""

from collections.abc import Iterator

from planner.language.checks.steps import check_endpoints, message_declaration
from planner.language.messages import other_arity, pattern, shown, suggest, warning
from planner.language.patterns import direction, is_named, may_match, strip_prefixes
from planner.language.static.occurrences import UseIndex, flat
from planner.model.ast import agent_rules
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic, Span
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct


def check(index: UseIndex) -> Iterator[Diagnostic]:
    yield from _filters(index)
    if agent := index.theory.life:
        yield from _events(index, agent)
        yield from _built_in(index)
        yield from _inferences(index, agent)
        yield from _decisions_read_as_beliefs(index, agent)


def warnings(index: UseIndex) -> Iterator[Diagnostic]:
    if not (agent := index.theory.life):
        return
    wanted = [
        strip_prefixes(atom.term) for rule in agent.inferences if not rule.forward for atom in _belief_atoms(rule.body)
    ]
    wanted += [
        use.term.args[0] for use in index.of("written") if is_named(use.term) and use.term.key == agent_rules.GOAL
    ]
    for abducible in agent.abducibles:
        if not any(may_match(abducible.head, term) for term in wanted):
            yield warning(f"no goal and no `<-` rule asks for `{abducible.head.name}`", abducible.span)


def _no_message(index: UseIndex, term: Struct, span: Span, what: str) -> Diagnostic:
    messages = index.theory.messages
    hint = other_arity(term.key, messages) or suggest(term.name, index.names_for(term, messages))
    return Diagnostic(
        f"{what}, and `{term.name}` is none", span, hint or f"declare it with {message_declaration(term)}"
    )


def _filters(index: UseIndex) -> Iterator[Diagnostic]:
    theory = index.theory
    for word, rules, wrong in (("told", theory.told, "out"), ("tell", theory.tell, "in")):
        for rule in flat(rules):
            if rule.head.key not in theory.messages:
                yield _no_message(index, rule.head, rule.span, f"`{word}` filters messages")
            elif direction(rule.head, theory.agent) == wrong:
                hint = "`told` is for messages to `self`, and `tell` for those from `self`"
                yield Diagnostic(f"{shown(rule.head)} goes the wrong way for `{word}`", rule.span, hint)
    for head, use in index.calls("filter"):
        if head.key in theory.messages:
            yield from check_endpoints(index, head, use)


def _events(index: UseIndex, agent: n.AgentRules) -> Iterator[Diagnostic]:
    theory = index.theory
    hint: str | None
    for rule in agent.reactions:
        if not (event := rule.event):
            continue
        if event.key in theory.messages:
            if direction(event, theory.agent) != "in":
                hint = "write `self` as its receiver; to follow a message of ours, write `when done(…) once do …`"
                yield Diagnostic(f"{shown(event)} does not come to `self`", rule.span, hint)
        elif theory.agent in event.args[1:2] and event.key not in agent_rules.RAISED:
            yield _no_message(index, event, rule.span, "an event with a receiver is a message")
        elif event.key in theory.procedures or event.key in theory.senses or event.key == n.AFTER:
            yield Diagnostic(f"`{event.name}` is a step of this agent's, not an event that comes to it", rule.span)
    for expiry in agent.expiries:
        if expiry.event.key not in index.events:
            name, known = expiry.event.name, index.events
            hint = other_arity(expiry.event.key, known) or suggest(name, index.names_for(expiry.event, known))
            yield Diagnostic(f"`{name}` is no message, action or event", expiry.span, hint)


def _built_in(index: UseIndex) -> Iterator[Diagnostic]:
    for use in index.of("written", "rule"):
        if is_named(fluent := strip_prefixes(use.term)) and fluent.key in agent_rules.TIMELY:
            message = f"an agent that lives on keeps `{pattern(fluent.key)}` up itself"
            yield Diagnostic(message, use.place(fluent), "choose another name")
    for use in index.of("read", "subject"):
        asked = use.in_property or use.owner in index.property_rules
        if asked and is_named(fluent := strip_prefixes(use.term)) and fluent.key in agent_rules.TIMELY:
            hint = "no gate can stop the clock; to speak of what has happened, write `done(…)`"
            yield Diagnostic(f"a property cannot depend on `{fluent.name}`", use.place(fluent), hint)


def _belief_atoms(body: tuple[n.Condition, ...]) -> list[n.Holds]:
    return [part for part in body if isinstance(part, n.Holds)]


def _inferences(index: UseIndex, agent: n.AgentRules) -> Iterator[Diagnostic]:
    theory = index.theory
    abducibles = {abducible.head.key for abducible in agent.abducibles}
    for rule in agent.inferences:
        if rule.head.key in abducibles:
            yield Diagnostic(f"`{rule.head.name}` is abducible, so no rule may conclude it", rule.span)
        elif rule.head is t.FALSE and not rule.forward:
            yield Diagnostic("an integrity constraint is written `… -> false.`", rule.span)
    for head, span in [(statement.head, statement.span) for statement in agent.conclusions()]:
        if head.key in theory.rules or head.key in theory.procedures or head.key in theory.senses:
            kind = "defined by `:-`" if head.key in theory.rules else "a procedure or a sensing action"
            yield Diagnostic(f"`{head.name}` is {kind}, so it cannot be decided", span, "use another name")
        elif head.key in theory.messages and direction(head, theory.agent) == "in":
            yield Diagnostic(f"{shown(head)} comes to `self`, so it cannot be decided", span)
        elif head.args[:1] == (theory.agent,) and head.args[1:] and not agent_rules.is_step(theory, head.key):
            yield _no_message(index, head, span, "what goes from `self` to another is a message")


def _decisions_read_as_beliefs(index: UseIndex, agent: n.AgentRules) -> Iterator[Diagnostic]:
    """A decision is no belief: a property that read it as one would hold for no reason."""
    decided: set[Key] = {key for key in agent.propositions() if key not in index.theory.rules}
    premises = {(part.term, part.span) for rule in agent.inferences for part in _belief_atoms(rule.body)}
    for use in index.of("read", "written", "subject"):
        fluent = strip_prefixes(use.term)
        if is_named(fluent) and fluent.key in decided and (fluent, use.span) not in premises:
            hint = "only a `<-` or `->` rule can ask for it, and not under `not`, `or` or `-`"
            yield Diagnostic(f"`{fluent.name}` is decided, not believed", use.place(fluent), hint)
