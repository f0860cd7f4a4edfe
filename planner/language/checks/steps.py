"""Checks that each step is exactly one of a procedure, a message, an action and `after`, and that laws suit it."""

from collections.abc import Iterator
from fractions import Fraction

from planner.language.messages import other_arity, pattern, shown, suggest
from planner.language.patterns import direction, is_list, is_named, may_match, strip_prefixes
from planner.language.static.occurrences import Use, UseIndex, flat
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic
from planner.model.graphs import reachable
from planner.model.logic.terms import Key, Struct, Var

_BUILT_IN = (n.DONE, ("learns", 2), ("came_from", 2), ("true", 0), ("false", 0), ("topic", 1), ("self", 0))
_ENDS_A_PROGRAM = ("terminates", "end", "goal", "always", "never", "sometimes", "before")


def check(index: UseIndex) -> Iterator[Diagnostic]:
    yield from _one_meaning(index)
    for step, use in index.calls("step"):
        if step.key not in index.events and step.key not in index.theory.procedures:
            yield _unknown_step(index, step, use)
    for term, use in index.calls("step", "law", "reply"):
        if term.key in index.theory.messages:
            yield from check_endpoints(index, term, use)
    yield from _rests(index)
    yield from _laws(index)
    yield from _replies(index)
    yield from _costs(index)
    yield from _chances(index)


def _one_meaning(index: UseIndex) -> Iterator[Diagnostic]:
    theory = index.theory
    for head, use in index.calls("clause", "rule", "law"):
        follows_a_wait = isinstance(use.owner, n.Effect | n.Cost)
        if head.key in _BUILT_IN if use.role == "rule" else head.key == n.AFTER and not follows_a_wait:
            yield Diagnostic(f"`{pattern(head.key)}` is built in", use.place(head), "choose another name")
        elif use.role != "rule" and head.key == ("skip", 0):
            yield Diagnostic("`skip` is built in", use.place(head), "choose another name")
        elif use.role == "law" and head.key in theory.procedures and head.key not in theory.messages:
            hint = "a procedure is no event: give this law to one of its steps, or rename one of the two"
            also = (("it is a procedure here", theory.procedures[head.key][0].span),)
            yield Diagnostic(f"`{head.name}` is both a procedure and an action", use.place(head), hint, also=also)
        elif use.role == "clause" and head.key in theory.messages:
            also = (("it is a message here", theory.messages[head.key].span),)
            message = f"`{head.name}` is both a procedure and a message"
            yield Diagnostic(message, use.place(head), "rename the procedure", also=also)


def _rests(index: UseIndex) -> Iterator[Diagnostic]:
    bodies = [clause.body for clause in flat(index.theory.procedures)]
    for part in [
        part for body in (*bodies, *[q.program for q in index.theory.queries.values()]) for part in n.parts(body)
    ]:
        for step in part.programs[:-1] if isinstance(part, n.Seq) else ():
            if isinstance(step, n.Step) and step.term is n.REST:
                hint = (
                    "it stands beside the messages that are waited for, as in `serve is ask(C, self); …; serve | rest.`"
                )
                yield Diagnostic("no step can follow `rest`", step.span, hint)


def _unknown_step(index: UseIndex, step: Struct, use: Use) -> Diagnostic:
    known = {*index.events, *index.theory.procedures}
    if arity := other_arity(step.key, known):
        declared = [m.head for m in index.theory.messages.values() if m.head.name == step.name]
        return Diagnostic(arity, use.span, f"it is declared as {shown(declared[0])}" if declared else None)
    if step.name in _ENDS_A_PROGRAM:
        hint: str | None = f"remove the `;` before `{step.name}`"
    elif step.key in index.theory.rules or any(_has_key(made, step.key) for made in index.of("written")):
        hint = f"to test it, write `?{step.name}{'(…)' if step.args else ''}`"
    else:
        hint = suggest(step.name, index.names_for(step, known)) or declaration_for(step, index.theory.agent)
    return Diagnostic(f"`{step.name}` is no procedure, message or action", use.place(step), hint)


def _has_key(use: Use, key: Key) -> bool:
    fluent = strip_prefixes(use.term)
    return isinstance(fluent, Struct) and fluent.key == key


def looks_like_message(step: Struct, agent: Struct) -> bool:
    return len(step.args) >= 2 and agent in step.args[:2]


def message_declaration(step: Struct) -> str:
    contents = ["What"] if len(step.args) == 3 else [f"X{i}" for i in range(1, len(step.args) - 1)]
    return f"`message {step.name}({', '.join(['From', 'To', *contents])}).`"


def declaration_for(step: Struct, agent: Struct) -> str:
    if looks_like_message(step, agent):
        return f"declare it with {message_declaration(step)}, or `use` the protocol that does"
    head = pattern(step.key)
    return f"define it with `{head} is …`, or make it an action with `{head} possible.`"


def check_endpoints(index: UseIndex, message: Struct, use: Use) -> Iterator[Diagnostic]:
    way, name = direction(message, index.theory.agent), message.name
    if any(map(is_list, message.args[:2])):
        hint = f"to reach several, write `for To in […] do {name}(self, To, …) end`"
        yield Diagnostic(f"`{name}` has one sender and one receiver, not a list", use.place(message), hint)
    elif way in ("both", "neither") and _is_for_other_roles(index, message, use):
        return
    elif way == "both":
        hint = "a message passes between `self` and another agent"
        yield Diagnostic(f"`{name}` here goes from `self` to `self`", use.place(message), hint)
    elif way == "neither":
        hint = "the first two arguments are sender and receiver, and a spec sees only its own agent's messages"
        yield Diagnostic(f"`{name}` here is neither from `self` nor to `self`", use.place(message), hint)


def _is_for_other_roles(index: UseIndex, message: Struct, use: Use) -> bool:
    """What all roles of a system share may have a law, or a procedure that this role never calls, about others."""
    system, theory = index.theory.system, index.theory
    if not system or not system.is_common(use.span) or isinstance(use.owner, n.Query | n.Property):
        return False
    names_a_role = any(
        end in system.roles and end.name in use.span.text for end in message.args[:2] if isinstance(end, Struct)
    )
    if not isinstance(use.owner, n.Clause):
        return names_a_role

    def steps(program: n.Program) -> list[Key]:
        return [part.term.key for part in n.parts(program) if isinstance(part, n.Step)]

    def callees(key: Key) -> list[Key]:
        return [called for clause in theory.procedures.get(key, ()) for called in steps(clause.body)]

    used = reachable([key for query in theory.queries.values() for key in steps(query.program)], callees)
    return names_a_role and use.owner.head.key not in used


def _laws(index: UseIndex) -> Iterator[Diagnostic]:
    theory = index.theory
    for head, use in index.calls("law"):
        if head.key not in theory.messages:
            continue
        if isinstance(use.owner, n.Rule) and direction(head, theory.agent) == "in":
            hint = "the other side decides what it sends; test with `?…` after it has come"
            yield Diagnostic(f"an incoming `{head.name}` is always possible", use.span, hint)
        elif isinstance(use.owner, n.Senses):
            hint = "to get an answer from another agent, receive a message"
            yield Diagnostic(f"`{head.name}` is a message, and only an action senses", use.span, hint)
        elif isinstance(use.owner, n.Local):
            hint = "`local` says that an action sends nothing to anyone"
            yield Diagnostic(f"`{head.name}` is a message, so it cannot be `local`", use.span, hint)


def _replies(index: UseIndex) -> Iterator[Diagnostic]:
    theory = index.theory
    for term, use in index.calls("law", "reply"):
        if not isinstance(use.owner, n.Expects):
            continue
        if term.key not in theory.messages:
            hint = other_arity(term.key, theory.messages) or suggest(term.name, index.names_for(term, theory.messages))
            hint = hint or f"declare it with {message_declaration(term)}"
            yield Diagnostic(f"`expects` relates messages, and `{term.name}` is none", use.place(term), hint)
        elif direction(term, theory.agent) == ("out" if use.role == "reply" else "in"):
            hint = "write `question(self, Other) expects answer(Other, self).`"
            problem = "is no reply: we send it" if use.role == "reply" else "comes to us, so it can expect nothing"
            yield Diagnostic(f"{shown(term)} {problem}", use.place(term), hint)


def _costs(index: UseIndex) -> Iterator[Diagnostic]:
    known = {*index.events, *index.theory.procedures}
    steps = {step.key for step, _ in index.calls("step")}  # an unknown step has its own error
    for cost in index.theory.costs:
        if cost.head.key not in known and cost.head.key not in steps:
            hint = other_arity(cost.head.key, known) or suggest(cost.head.name, index.names_for(cost.head, known))
            yield Diagnostic(f"`{cost.head.name}` has a cost, but is no message or action", cost.span, hint)
        if isinstance(cost.amount, Fraction) and cost.amount < 0:
            yield Diagnostic("a cost cannot be negative", cost.span)


def _chances(index: UseIndex) -> Iterator[Diagnostic]:
    theory = index.theory
    sensed = [strip_prefixes(outcome) for law in flat(theory.senses) for outcome in law.outcomes]
    for chance in theory.chances:
        outcome = chance.outcome
        if isinstance(outcome, Struct) and outcome.key in theory.messages:
            if direction(outcome, theory.agent) in ("in", "either"):
                continue
            hint: str | None = "only a message to `self` is left to chance"
        elif any(may_match(strip_prefixes(outcome), known) for known in (*sensed, Struct("after", (Var("_"),)))):
            continue
        else:
            keys, fluent = [*theory.messages, *(s.key for s in sensed if is_named(s))], strip_prefixes(outcome)
            hint = None
            if is_named(fluent):
                hint = other_arity(fluent.key, keys) or suggest(fluent.name, (name for name, _ in keys))
        yield Diagnostic(f"{shown(outcome)} is no incoming message, sensed outcome or `after`", chance.span, hint)
