"""Checks what stands where a belief must, the arguments of `learns` and `hides`, and that rules are stratified."""

from collections.abc import Iterator

from planner.language import patterns
from planner.language.checks.steps import check_endpoints
from planner.language.messages import other_arity, pattern, shown, suggest, written
from planner.language.patterns import direction, is_a, is_input, is_list, is_named, prefixes, strip_prefixes, structs
from planner.language.static.occurrences import Use, UseIndex, flat
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic, Span
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Var

_FLOWS = (("learns", 2), ("came_from", 2))


def check(index: UseIndex) -> Iterator[Diagnostic]:
    for use in index.uses:
        yield from _operators(index, use)
        if use.role in ("written", "read"):
            yield from _fluent(index, use)
        elif use.role == "agent":
            yield from _observer(index, use)
    for atom, _ in index.atoms:
        if isinstance(atom, n.Flow):
            yield from check_flow(index, atom)
    for _, prop in index.properties:
        if prop.hidden is not None:
            yield from _hides(index, prop, prop.hidden)
    yield from _secrets(index)
    yield from _functions(index)
    yield from _private_in_messages(index)
    yield from _initial_conditions(index)
    yield from _stratified(index)


def _operators(index: UseIndex, use: Use) -> Iterator[Diagnostic]:
    """A belief is a term, so these may stand anywhere."""
    theory = index.theory
    for part in structs(use.term):
        if part.name != t.DENIAL and part.name not in t.MODALS:
            continue
        if part.name != t.BELIEVES:
            inner = next((prefix for prefix in prefixes(part.args[-1]) if prefix.name != t.BELIEVES), None)
            if inner is not None and inner.name == t.UNSURE:
                yield _unsure_under(part, use)
        if part.name == t.DENIAL:
            continue
        if is_list(part.args[0]):
            yield Diagnostic(f"`{part.name[0]}[…]` takes one agent, not a list", use.span)
        # A library's law may never apply, so there the step function has the last word.
        elif theory.private and part.args[0] is not theory.agent and not use.in_library:
            fluent = strip_prefixes(part)
            if isinstance(fluent, Struct) and fluent.key in theory.private:
                yield _private(index, fluent, use, f"stand under `{part.name[0]}[{written(part.args[0])}]`")


def _unsure_under(outer: Struct, use: Use) -> Diagnostic:
    hint = "that would mean one belief or another: in a condition, write `not U[a] x` or `B[a] x or B[a] -x`"
    return Diagnostic(f"`U` cannot stand under `{outer.name[0]}`", use.span, hint)


def _private(index: UseIndex, predicate: Struct, use: Use, what: str) -> Diagnostic:
    return Diagnostic(
        f"`{predicate.name}` cannot {what}: its rules read our own beliefs or inputs",
        use.place(predicate),
        "it is a private abbreviation, so use the fluents that it stands for",
        also=(("it is defined here", index.theory.rules[predicate.key][0].span),),
    )


def _private_in_messages(index: UseIndex) -> Iterator[Diagnostic]:
    for message, use in index.calls("step", "reply"):
        if message.key in index.theory.messages and not use.in_library:
            for part in (part for content in message.args[2:] for part in structs(content)):
                if part.key in index.theory.private:
                    yield _private(index, part, use, "be put in a message")


def _fluent(index: UseIndex, use: Use) -> Iterator[Diagnostic]:
    fluent = strip_prefixes(use.term)
    if is_a(fluent, t.MINUS):
        hint = "put a comma before a denial, as in `a, -b`, and join words with `_`"
        yield Diagnostic(f"{shown(fluent)} is a subtraction, not a belief", use.place(fluent), hint)
    elif is_a(fluent, t.INPUT) and use.role == "written":
        hint = f"to follow a `bool` input, write `initially f if {written(fluent)}.`; inputs need no `secret`"
        yield Diagnostic(f"{shown(fluent)} is an input, not a fluent", use.place(fluent), hint)
    elif not (is_named(fluent) or isinstance(fluent, Var) or is_a(fluent, t.TOPIC, t.INPUT, t.FIELD, t.INDEX)):
        what = "a condition" if use.role == "read" else "a belief"
        yield Diagnostic(f"{shown(fluent)} is a value, not {what}", use.span)
    elif is_named(fluent):
        yield from _written_fluent(index, fluent, use) if use.role == "written" else _read_fluent(index, fluent, use)


def _written_fluent(index: UseIndex, fluent: Struct, use: Use) -> Iterator[Diagnostic]:
    if fluent.key in index.theory.rules:
        yield Diagnostic(
            f"`{fluent.name}` is defined by facts or rules, so nothing else can make it true or false",
            use.place(fluent),
            "to make it a fluent, write its facts after `initially`",
            also=(("it is defined here", index.theory.rules[fluent.key][0].span),),
        )
    elif fluent.key == n.DONE or fluent.key in _FLOWS:
        message = f"`{fluent.name}` follows from what happens, and can only be tested"
        yield Diagnostic(message, use.place(fluent), "use a fluent with another name")
    elif fluent in (t.TRUE, t.FALSE):
        yield Diagnostic(f"`{fluent.name}` is not a fluent", use.place(fluent))


def _read_fluent(index: UseIndex, fluent: Struct, use: Use) -> Iterator[Diagnostic]:
    if fluent.key in _FLOWS:
        hint = f"to negate it, write `not {fluent.name}(…)`"
        yield Diagnostic(f"`{fluent.name}` is a condition, and cannot stand under `-`, `B`, `M` or `U`", use.span, hint)
    elif fluent.key == n.DONE and not patterns.has_unknown_root(event := fluent.args[0]):
        if not isinstance(event, Struct) or event.key not in index.events:
            yield _not_an_event(index, event, use)
        elif event.key in index.theory.messages:
            yield from check_endpoints(index, event, use)


def _not_an_event(index: UseIndex, event: Term, use: Use) -> Diagnostic:
    hint = None
    if is_named(event):
        hint = other_arity(event.key, index.events) or suggest(event.name, index.names_for(event, index.events))
        if event.key in index.theory.procedures:
            hint = f"`{event.name}` is a procedure, which leaves no trace: name one of its steps"
    word = "done" if "done" in use.span.text else "before"
    return Diagnostic(f"`{word}` takes an action or a message, and {shown(event)} is neither", use.place(event), hint)


def _observer(index: UseIndex, use: Use) -> Iterator[Diagnostic]:
    if use.term is index.theory.agent:
        yield Diagnostic("this must be another agent, not `self`", use.span)
    elif is_list(use.term):
        yield Diagnostic("one agent must stand here, not a list", use.span, "write `A in […], learns(A, …)`")
    elif is_a(use.term, t.DENIAL, *t.MODALS):
        yield Diagnostic(f"{shown(use.term)} is a belief, not an agent", use.span, "the agent comes first")


def check_flow(index: UseIndex, flow: n.Flow) -> Iterator[Diagnostic]:
    subject, fluent = flow.subject, strip_prefixes(flow.subject)
    if flow.relation == "came_from":
        if t.is_ground(subject):
            hint = "name the value through `done`, as in `done(pay(self, _, X)), came_from(A, X)`"
            yield Diagnostic(f"{shown(subject)} is never received, so it comes from nobody", flow.span, hint)
    elif any(prefix.name in t.MODALS for prefix in prefixes(subject)):
        hint = f"ask about {shown(fluent)} itself"
        yield Diagnostic("`learns` takes a fluent or a value, not what someone believes", flow.span, hint)
    elif not is_named(fluent) and t.is_ground(fluent) and not patterns.inputs_in(fluent) and not _has_name(fluent):
        hint = "it follows where a value came from, not what it equals: name an input or a received value"
        yield Diagnostic(f"`learns` cannot follow the constant {shown(subject)}", flow.span, hint)
    elif is_list(fluent) and t.is_ground(fluent) and not patterns.inputs_in(fluent):
        yield Diagnostic("`learns` takes one fluent, not a list", flow.span, "write one `learns` for each")
    elif isinstance(fluent, Struct) and fluent.key in index.theory.rules:
        hint = "ask about the fluents or inputs that it stands for"
        yield Diagnostic(f"`{fluent.name}` is defined by rules, so it cannot be learnt", flow.span, hint)


def _has_name(term: Term) -> bool:
    return any(map(is_named, t.subterms(term)))


def _hides(index: UseIndex, prop: n.Property, hidden: Term) -> Iterator[Diagnostic]:
    theory = index.theory
    can_be_hidden = is_named(hidden) or is_input(hidden)
    if not can_be_hidden or not isinstance(hidden, Struct) or hidden.key in (*theory.rules, n.DONE):
        hint = "it takes one input or a field of one, one fluent without a sign, or one incoming message"
        yield Diagnostic(f"`hides` cannot hide {shown(hidden)}", prop.span, hint)
    elif hidden.key in theory.messages and direction(hidden, theory.agent) not in ("in", "either"):
        hint = "hide the input or the incoming message that it is made from"
        yield Diagnostic(f"{shown(hidden)} does not come to `self`, so it cannot be hidden", prop.span, hint)
    yield from _no_record("hides", hidden, prop.span)
    if t.variables(*prop.observers):
        yield Diagnostic("`hides` needs its observers by name", prop.span, "write `from shop` or `from [shop, bank]`")


def _no_record(keyword: str, term: Term, span: Span) -> Iterator[Diagnostic]:
    """It would be read as a pattern, but would leave out each record that has a further field."""
    if any(map(t.is_record, t.subterms(term))):
        hint = "write `_` for the whole record; to single out a field, let a law store it in a fluent of its own"
        yield Diagnostic(f"`{keyword}` cannot look into a record, as in {shown(term)}", span, hint)


def _secrets(index: UseIndex) -> Iterator[Diagnostic]:
    theory = index.theory
    declared: dict[str, list[tuple[Struct, n.Belief]]] = {}
    for secret in theory.secrets:
        yield from _no_record("secret", secret.term, secret.span)
        if is_named(secret.term):
            declared.setdefault(secret.term.name, []).append((secret.term, secret))
        elif isinstance(secret.term, Var) or is_a(secret.term, t.DENIAL, t.TOPIC, *t.MODALS):
            yield Diagnostic("a secret is a fluent, with no sign and no `B[…]`", secret.span, "try `secret pin(_).`")
    for name in declared:
        if name in theory.inputs:
            hint = f"an input needs no `secret`: remove it, and ask about `${name}`"
            also = (("the input is declared here", theory.inputs[name].span),)
            yield Diagnostic(f"`{name}` is both a secret and an input", declared[name][0][1].span, hint, also=also)
    for use in index.of("written", "read", "subject"):
        fluent = strip_prefixes(use.term)
        if is_named(fluent) and fluent.name in declared and not use.in_library:
            first, secret = declared[fluent.name][0]
            if first.key != fluent.key and not (use.role == "subject" and fluent.key in theory.messages):
                message = (
                    f"{shown(fluent)} shares its name with the secret `{pattern(first.key)}`, but is not that secret"
                )
                hint = "give both the same number of arguments, or rename one"
                yield Diagnostic(message, use.place(fluent), hint, also=(("the secret is declared here", secret.span),))


def _functions(index: UseIndex) -> Iterator[Diagnostic]:
    """A `one` that is about no fluent would leave the fluent that was meant without it."""
    if not index.theory.functions:
        return
    named = [part for use in index.uses if not use.in_property for part in structs(use.term) if is_named(part)]
    known = {part.key for part in named} - index.events - index.theory.procedures.keys()
    for key, (first, *_) in index.theory.functions.items():
        if key in index.theory.rules or key == n.DONE or key in _FLOWS:
            yield Diagnostic(f"`one` takes a fluent, and `{key[0]}` is defined by rules or built in", first.span)
        elif key not in known and not any(key == part.key for use in index.of("written") for part in structs(use.term)):
            hint = other_arity(key, known) or suggest(key[0], (name for name, _ in known))
            yield Diagnostic(f"`one` takes a fluent, and the spec has no fluent `{pattern(key)}`", first.span, hint)


def _initial_conditions(index: UseIndex) -> Iterator[Diagnostic]:
    rules = index.theory.rules
    indirect = patterns.rules_reading_beliefs(rules)
    for atom, owner in index.atoms:
        if isinstance(owner, n.Initially) and (
            patterns.reads_belief(atom, rules) or patterns.called(atom, rules) in indirect
        ):
            hint = "nothing is believed yet, so it may read only inputs, comparisons and rules that read no belief"
            yield Diagnostic("the condition of `initially` reads a belief", atom.span, hint)


def _stratified(index: UseIndex) -> Iterator[Diagnostic]:
    rules = index.theory.rules
    calls = {
        key: {callee for rule in group for atom in n.atoms(rule.condition) if (callee := patterns.called(atom, rules))}
        for key, group in rules.items()
    }
    reach: dict[Key, set[Key]] = {}
    for rule in flat(rules):
        for atom in _negated(rule.condition):
            if callee := patterns.called(atom, rules):
                if callee not in reach:
                    reach[callee] = set(reachable([callee], calls.__getitem__))
                if rule.head.key in reach[callee]:
                    hint = (
                        "a rule may not call itself, however indirectly, under `not`, `implies`, `-`, `count` or `sum`"
                    )
                    yield Diagnostic(f"`{rule.head.name}` depends on its own negation", atom.span, hint)


def _negated(condition: n.Condition | None) -> Iterator[n.Condition]:
    if isinstance(condition, n.Not):
        yield from n.atoms(condition)
    elif isinstance(condition, n.Aggregating):
        yield from [atom for each in condition.aggregates for atom in n.atoms(each.condition)]
        yield from _negated(condition.test)
    elif isinstance(condition, n.And | n.Or):
        for part in condition.conditions:
            yield from _negated(part)
    elif isinstance(condition, n.Holds) and any(p.name in (t.DENIAL, t.UNSURE) for p in prefixes(condition.term)):
        yield condition
