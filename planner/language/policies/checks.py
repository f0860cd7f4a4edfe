"""The static checks of a policy. Each refuses something that a guard would not do as a proof reads it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from planner.language.messages import code, shown, warning
from planner.language.patterns import called, direction, is_named, may_match, strip_prefixes, structs
from planner.language.policies.lookups import field_type, guarded_calls, is_tool, replies_to, type_in
from planner.language.static.occurrences import UseIndex, flat
from planner.language.static.read_write_sets import ANYTHING, Footprint, fluent_keys
from planner.model.ast import theory as n
from planner.model.ast.lookups import ANY_CALLS, SEES, key_of, pick_name
from planner.model.diagnostics import Diagnostic, Span
from planner.model.graphs import reachable
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Type, Var
from planner.model.semantics.context import follows_data
from planner.model.semantics.unification import Matcher


def check(index: UseIndex) -> Iterator[Diagnostic]:
    theory = index.theory
    if not (calls := guarded_calls(theory)):
        hint = "add a query that does `any_calls(SERVICE)`"
        yield from [Diagnostic("`comes from` is for a guard", x.span, hint) for x in theory.comes_from.values()]
        return
    for query in [query for query in theory.queries.values() if theory.life and not any(other_steps(theory, query))]:
        message = "a guard runs no reactions, decisions, constraints or desires, and this spec has some"
        yield Diagnostic(message, query.span, "write them as `causes` laws and `tell` rules")
    for source in theory.comes_from.values():
        yield from _source(theory, source)
        yield from _reads_of_a_sensor(theory, source)
    for query in theory.queries.values() if theory.comes_from else ():
        yield from other_steps(theory, query)
    for call in calls:
        for law in theory.possible.get(call.key, ()):
            yield Diagnostic("a guard does not read `possible` laws", law.span, "write this as a `tell` rule")
        for law in [law for key in replies_to(theory, call) for law in theory.told.get(key, ())]:
            yield Diagnostic("a guard drops no result", law.span, "put this condition on the result's laws")
    for rule in _guarded_heads(theory):
        forms = theory.messages[rule.head.key].forms
        for name in _optional_fields(rule.head.args[-1], forms[0][-1]) if forms else ():
            message = (
                f"this head needs the optional field {code(name)}, so a call could skip the rule by leaving it out"
            )
            yield Diagnostic(message, rule.span, f"name the whole call in the head, and test `Call.{name}`")
    yield from _ambiguous_names(theory, calls)
    yield from _steps_of_the_proof(index, calls)
    yield from _tests_of_unnamed_facts(index)
    yield from _heads_that_never_match(theory, calls)
    yield from _whole_calls(theory, calls)
    yield from _required_origins(theory)
    yield from _hiding(theory)
    yield from _passing_secrets(theory)
    yield from _secrets_of_the_model(theory, calls)
    yield from _keys_from_results(theory, calls)


def _ambiguous_names(theory: n.Theory, calls: list[Struct]) -> Iterator[Diagnostic]:
    """A guard knows a call by the name of its tool, and a look-up by the name of its fluent."""
    for call in calls:
        if len(services := {t.show(law.head.args[1]) for law in theory.expects[call.key]}) > 1:
            message = f"{' and '.join(sorted(services))} each have `{call.name}`, and a guard cannot tell them apart"
            yield Diagnostic(message, theory.messages[call.key].span, "keep it in one file of tools")
    first: dict[str, n.ComesFrom] = {}
    for source in theory.comes_from.values():
        if first.setdefault(source.fluent.name, source) is not source:
            yield Diagnostic(f"two fluents that are looked up are called `{source.fluent.name}`", source.span)


def _steps_of_the_proof(index: UseIndex, calls: list[Struct]) -> Iterator[Diagnostic]:
    """A guard takes these only as far as `learns` needs them, and filters none."""
    inner = {(SEES, 3), *[(pick_name(call.name), 3) for call in calls]}
    for use in [use for use in index.uses if use.role != "step"]:
        for part in [part for part in structs(use.term) if part.key in inner]:
            yield Diagnostic(f"`{part.name}` is a step of the proof alone", use.span, "speak of the call or its reply")


def _tests_of_unnamed_facts(index: UseIndex) -> Iterator[Diagnostic]:
    """Such a test may meet the steps of the proof alone, or need a look-up that the text does not show."""
    for atom, _ in index.atoms:
        if isinstance(atom, n.Holds) and ANYTHING in fluent_keys(atom.term):
            hint = "write out the fluent or the event, or compare the value, as in `Call.urgent = true`"
            yield Diagnostic("a test in a policy must name what it reads", atom.span, hint)


def _heads_that_never_match(theory: n.Theory, calls: list[Struct]) -> Iterator[Diagnostic]:
    """Such a rule would let every call pass."""
    matcher = Matcher(theory, {}, None)

    def may_fit(pattern: Term, kind: Type) -> bool:
        if t.is_record(pattern):
            return all(may_fit(part, kind.part(name)) for name, part in records.fields_of(pattern).items())
        is_constant = isinstance(pattern, str | int) or (isinstance(pattern, Struct) and not pattern.args)
        return not is_constant or kind is types.ANY or matcher.has_type(pattern, kind) is not False

    events = {key for call in calls for key in (call.key, *replies_to(theory, call))}
    laws: list[n.Rule | n.Effect] = [*_guarded_heads(theory), *flat(theory.effects)]
    for law in [law for law in laws if law.head.key in events]:
        if not any(all(map(may_fit, law.head.args, form)) for form in theory.messages[law.head.key].forms):
            hint = "check the service and the status, and put a text in quotes"
            yield warning(f"no `{law.head.name}` that fits its schema matches this head", law.span, hint)


def _whole_calls(theory: n.Theory, calls: list[Struct]) -> Iterator[Diagnostic]:
    """The model makes a call differ from all earlier ones by adding a field, which the tool may well ignore."""
    keys = {call.key for call in calls}
    for rule in _guarded_heads(theory):
        if rule.head.key in keys and isinstance(call := rule.head.args[-1], Var):
            parts = dict.fromkeys([part for term in n.terms_in(rule.condition) for part in structs(term)])
            whole: list[Term] = [call, *[part for part in parts if _has_records(type_in(theory, rule.head, part))]]
            for record in whole:
                for span in _tests_of_difference(theory, rule.condition, record, is_negated=False, entered=frozenset()):
                    message = "the model can pass this test by adding any field to its call, even a `null` one"
                    yield warning(message, span, f"name the fields that count, as in `{{id: {call.name}.id}}`")


def _has_records(kind: Type) -> bool:
    kind = kind.inner if isinstance(kind, types.Nullable) else kind
    return _has_records(kind.part(None)) if isinstance(kind, types.ListOf) else isinstance(kind, types.Record)


def _tests_of_difference(
    theory: n.Theory, condition: n.Condition | None, record: Term, is_negated: bool, entered: frozenset[Key]
) -> Iterator[Span]:
    """Those that a record helps to pass by being equal to no other. A look-up is made anew for such a record."""
    inner = partial(_tests_of_difference, theory, record=record, is_negated=is_negated, entered=entered)
    match condition:
        case n.And() | n.Or():
            yield from [span for part in condition.conditions for span in inner(part)]
        case n.Not():
            yield from inner(condition.condition, is_negated=not is_negated)
        case n.Aggregating():
            yield from [span for each in condition.aggregates for span in inner(each.condition, is_negated=True)]
        case n.Compare(operator="=" | "!=") if record in (condition.left, condition.right):
            is_pattern = any(t.is_record(side) or side is t.NULL for side in (condition.left, condition.right))
            yield from [condition.span] if is_negated == (condition.operator == "=") and not is_pattern else ()
        case n.Holds() if is_named(fact := strip_prefixes(condition.term)):
            if called(condition, theory.rules):
                for rule in () if fact.key in entered else theory.rules[fact.key]:
                    for own in [own for own, given in zip(rule.head.args, fact.args, strict=True) if given is record]:
                        yield from inner(rule.condition, record=own, entered=entered | {fact.key})
            elif is_negated and fact.key not in theory.comes_from:
                is_whole = any(record in part.args for part in structs(fact) if is_named(part) or t.is_record(part))
                yield from [condition.span] if is_whole else ()


def _required_origins(theory: n.Theory) -> Iterator[Diagnostic]:
    """A call derives from all that the model has been shown, so such a test is no list of allowed values."""
    for rule in _guarded_heads(theory):
        for flow in [test for test in _unnegated(rule.condition) if isinstance(test, n.Flow)]:
            if flow.relation == "came_from" and set(t.variables(flow.subject)) & set(t.variables(rule.head.args[-1])):
                message = "once the model has seen a result of that service, this holds of whatever value it picks"
                yield warning(message, flow.span, "let a law keep the allowed values in a fluent, and test that")


def _unnegated(condition: n.Condition | None, is_negated: bool = False) -> Iterator[n.Condition]:
    """The tests that it has under an even number of `not`s."""
    if isinstance(condition, n.And | n.Or):
        yield from [test for part in condition.conditions for test in _unnegated(part, is_negated)]
    elif isinstance(condition, n.Not):
        yield from _unnegated(condition.condition, not is_negated)
    elif condition and not is_negated:
        yield condition


def _keys_from_results(theory: n.Theory, calls: list[Struct]) -> Iterator[Diagnostic]:
    """Such a look-up is made before the result is taken in, when its values have no origin yet."""
    if not follows_data(theory, theory.queries.values()):
        return
    keyed = {key for key, source in theory.comes_from.items() if key_of(source)}
    for law in [law for call in calls for key in replies_to(theory, call) for law in theory.effects.get(key, ())]:
        uses_result = set(t.variables(law.head.args[-1])) & set(t.variables(*n.terms_in(law.condition)))
        if uses_result and (found := keyed & Footprint(theory).add_condition(law.condition).reads):
            message = f"this law may look up `{min(found)[0]}` by a value of the result, which `learns` cannot follow"
            yield Diagnostic(message, law.span, "let the law keep the value, and look it up in a `tell` rule")


def _hiding(theory: n.Theory) -> Iterator[Diagnostic]:
    """A proof lets the model pick as it likes, so it would take no call to depend on what the model has read."""
    for query in [query for query in theory.queries.values() if not any(other_steps(theory, query))]:
        for prop in [prop for prop in query.properties if prop.kind == "hides"]:
            yield Diagnostic("a guard cannot keep `hides`", prop.span, "use `never learns(…)`")


def _values_asked_about(theory: n.Theory) -> Iterator[tuple[Struct, Span]]:
    """Each test in a property that shares a variable with the subject of one of its `learns`."""
    for claim in [prop.condition for query in theory.queries.values() for prop in query.properties]:
        atoms = list(n.atoms(claim))
        secret = t.variables(*[x.subject for x in atoms if isinstance(x, n.Flow) and x.relation == "learns"])
        for atom in [atom for atom in atoms if isinstance(atom, n.Holds) and set(t.variables(atom.term)) & set(secret)]:
            yield from [(atom.term, atom.span)] if is_named(atom.term) else ()


def _secrets_of_the_model(theory: n.Theory, calls: list[Struct]) -> Iterator[Diagnostic]:
    """Such a value is an origin only from its call on, though the model has had it for longer."""
    for test, span in _values_asked_about(theory):
        if test.key == n.DONE and is_named(event := test.args[0]) and any(call.key == event.key for call in calls):
            message = "the model or a look-up may pass on a call's values before the call, which `learns` does not see"
            yield warning(message, span, "`learns` follows results, inputs and secrets from where they come in")


def _passing_secrets(theory: n.Theory) -> Iterator[Diagnostic]:
    """Once the fact is gone the property says nothing of its value, though the model still knows it."""
    for fact, span in _values_asked_about(theory):
        if fact.key in theory.comes_from or fact.key in theory.functions:
            message = f"`{fact.name}` can be forgotten or replaced, and its value is then no longer kept secret"
            hint = "take it from the result, as in `never done(TOOL_reply(SERVICE, self, ok, R)), learns(WHO, R)`"
            yield warning(message, span, hint)


def other_steps(theory: n.Theory, query: n.Query) -> Iterator[Diagnostic]:
    """A guard runs no program. So a proof is about the guard only if the query's program is `any_calls` and no more."""

    def inner(part: n.Program) -> list[n.Program]:
        if isinstance(part, n.Step) and not part.term.args:
            return [clause.body for clause in theory.procedures.get(part.term.key, ())]
        return list(n.children(part))

    def is_harmless(part: n.Program) -> bool:
        if isinstance(part, n.Step):
            return part.term.key in (ANY_CALLS, n.NOW) or bool(inner(part))
        if isinstance(part, n.While):
            return isinstance(part.condition, n.Holds) and part.condition.term is t.TRUE
        return isinstance(part, n.Seq | n.Choice)

    parts = list(reachable([query.program], inner))
    has_calls = any(isinstance(part, n.Step) and part.term.key == ANY_CALLS for part in parts)
    if others := [part for part in parts if not is_harmless(part)] or ([] if has_calls else parts):
        yield Diagnostic(
            "a guard's query does nothing but `any_calls`", others[0].span, "write `do any_calls(SERVICE)`"
        )


def _guarded_heads(theory: n.Theory) -> list[n.Rule]:
    claims = [prop.condition for query in theory.queries.values() for prop in query.properties]
    events = [(claim.occurs.event, claim) for claim in claims if isinstance(claim, n.Unmet)]
    before = [n.Rule(event, x.condition, x.span) for event, x in events if isinstance(event, Struct) and event.args]
    rules = [rule for rule in (*flat(theory.tell), *before) if rule.head.key in theory.messages]
    return [rule for rule in rules if direction(rule.head, theory.agent) != "in"]


def _optional_fields(pattern: Term, kind: Type) -> Iterator[str]:
    for name, part in records.fields_of(pattern).items() if t.is_record(pattern) else ():
        if types.allows_null(field_type(kind, name)):
            yield name
        else:
            yield from [f"{name}.{inner}" for inner in _optional_fields(part, kind.part(name))]


def _source(theory: n.Theory, source: n.ComesFrom) -> Iterator[Diagnostic]:
    step, fluent = source.step, source.fluent
    is_guarded = any(call.key == step.key for call in guarded_calls(theory))
    is_call = is_guarded and direction(step, theory.agent) == "out" and is_tool(theory, replies_to(theory, step)[0])
    if not is_named(fluent) or fluent.key in theory.rules:
        yield Diagnostic(f"{shown(fluent)} is no fluent, so it cannot be looked up", source.span)
    elif not is_call and step.key not in theory.senses:
        yield Diagnostic(f"`{step.name}` is neither a call to a guarded tool nor a sensing action", source.span)
    elif loose := [var for var in t.variables(step) if var not in t.variables(fluent) + records.tails(step)]:
        yield Diagnostic(f"`{loose[0].name}` is no part of {shown(fluent)}, so it has no value", source.span)
    elif not any(may_match(strip_prefixes(belief), fluent) for belief in _found_by(theory, step)):
        hint = "add a law on its reply, or let it sense that" if is_call else None
        yield Diagnostic(f"`{step.name}` does not find out {shown(fluent)}", source.span, hint)


def _reads_of_a_sensor(theory: n.Theory, source: n.ComesFrom) -> Iterator[Diagnostic]:
    """A guard looks nothing up for a sensing action, so its laws would take a fact that is not yet known as false."""
    key = source.step.key
    laws: list[n.Rule | n.Effect] = [*theory.possible.get(key, ()), *theory.effects.get(key, ())]
    others = theory.comes_from.keys() - {source.fluent.key}
    for law in laws if key in theory.senses else ():
        if found := others & Footprint(theory).add_condition(law.condition).reads:
            message = f"a law of a sensing action cannot look up `{min(found)[0]}`"
            yield Diagnostic(message, law.span, "test it in the `tell` rule that needs this action")


def _found_by(theory: n.Theory, step: Struct) -> list[Term]:
    laws = [law for key in (step.key, *replies_to(theory, step)) for law in theory.effects.get(key, ())]
    sensed = [outcome for law in theory.senses.get(step.key, ()) for outcome in law.outcomes]
    return [*sensed, *[belief for law in laws for belief in law.beliefs]]
