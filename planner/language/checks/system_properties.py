"""Checks the properties of a system against its roles. One about an unknown name would hold vacuously."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from planner.language.checks import beliefs, fields, types, unbound_variables
from planner.language.messages import other_arity, shown, suggest, written
from planner.language.patterns import inputs_in, is_a, is_named, may_match, prefixes, strip_prefixes, structs
from planner.language.static.occurrences import UseIndex, place
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic, Span
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, show

_BUILT_IN = {n.DONE, t.TRUE.key, t.FALSE.key, t.NULL.key}
_PROVES_NOTHING = "check the spelling: a property about an unknown name would prove nothing"


def check(roles: Sequence[n.Theory]) -> list[Diagnostic]:
    system = roles[0].system
    assert system
    names = _Names(roles, system)
    found = [d for prop in system.properties for atom in n.atoms(prop.condition) for d in names.in_atom(atom)]
    query = n.Query(system.name, (), n.Seq((), system.span), system.properties, False, system.span)
    index = UseIndex(replace(roles[0], queries={query.name: query}))
    found = found or [
        *_ill_formed(roles, query),
        *[d for d in unbound_variables.check(index) if d.severity == "error"],
        *[d for atom, _ in index.atoms if isinstance(atom, n.Flow) for d in beliefs.check_flow(index, atom)],
    ]
    return list(dict.fromkeys([*found, *_differing_inputs(roles, system)]))


def _ill_formed(roles: Sequence[n.Theory], query: n.Query) -> Iterator[Diagnostic]:
    """The checks of a role's property, for an onlooker who has the declarations of all roles and no law."""
    onlooker = n.Theory(
        agent=Struct("system "),
        sources=roles[0].sources,
        inputs={name: declared for role in roles for name, declared in role.inputs.items()},
        locals={key: () for role in roles for key in UseIndex(role).events},
        queries={query.name: query},
        has_json=any(role.has_json for role in roles),
        initially=(), secrets=(), messages={}, expects={}, possible={}, effects={}, senses={}, procedures={}, rules={},
        private=frozenset(), costs=(), chances=(), assumable=(),
    )  # fmt: skip
    index = UseIndex(onlooker)  # it knows no message as one, since it is at neither end
    yield from (*beliefs.check(index), *types.check(index))
    declared = {key: message for role in roles for key, message in role.messages.items()}
    agreed = {key: x for key, x in declared.items() if all(r.messages.get(key, x).forms == x.forms for r in roles)}
    yield from fields.check(UseIndex(replace(onlooker, messages=agreed)))


class _Names:
    def __init__(self, roles: Sequence[n.Theory], system: n.System) -> None:
        self._system, self._first = system, roles[0]
        self._indexes = {role.agent: UseIndex(role) for role in roles}
        uses = [use for index in self._indexes.values() for use in index.uses if not use.in_property]
        terms = [*system.roles, *[use.term for use in uses]]
        terms += [kind.term for role in roles for m in role.messages.values() for form in m.forms for kind in form]
        self._known = {part.key for term in terms for part in structs(term)} | _BUILT_IN

    def in_atom(self, atom: n.Holds | n.Compare | n.Flow) -> Iterator[Diagnostic]:
        problems = [problem for term in n.terms_in(atom) for problem in self._in_term(term, atom.span)]
        if problems:
            yield from problems
        elif isinstance(atom, n.Holds):
            yield from self._belief(atom.term, atom.span)
        elif isinstance(atom, n.Flow) and isinstance(atom.agent, str) and Struct(atom.agent) in self._system.roles:
            yield Diagnostic(
                f"the text {shown(atom.agent)} is not the agent `{atom.agent}`", atom.span, "drop the quotes"
            )
        elif isinstance(atom, n.Flow) and atom.relation == "learns":
            yield from self._learnt(strip_prefixes(atom.subject), atom.span)

    def _in_term(self, term: Term, span: Span) -> Iterator[Diagnostic]:
        for part in filter(is_named, structs(term)):
            if part.key == ("self", 0):
                yield Diagnostic("a system has no `self`", place(part, span), "name the role")
            elif part.key not in self._known:
                problem = f"`{part.name}` occurs in a property and nowhere else in the system"
                yield Diagnostic(problem, place(part, span), _hint(part, self._known) or _PROVES_NOTHING)
        for given in inputs_in(term):
            name = str(given.args[0])
            owners = [show(role) for role, index in self._indexes.items() if name in index.theory.inputs]
            if not owners:
                yield Diagnostic(f"no role has an input `${name}`", place(given, span))
            elif len(owners) > 1 and name not in self._system.common_inputs:
                hint = "rename one or, to give all one value, declare it before the first `agent`"
                yield Diagnostic(f"{' and '.join(owners)} each have an input `${name}`", place(given, span), hint)

    def _belief(self, belief: Term, span: Span) -> Iterator[Diagnostic]:
        fluent, modals = strip_prefixes(belief), [prefix for prefix in prefixes(belief) if prefix.name in t.MODALS]
        agent = modals[0].args[0] if modals else t.Var("_")
        asked = [index for role, index in self._indexes.items() if may_match(agent, role)]
        if not asked:
            hint = f"it has {', '.join(map(show, self._indexes))}"
            yield Diagnostic(f"{shown(agent)} is no role of this system", place(agent, span), hint)
        elif is_a(fluent, n.DONE[0]) and fluent.key == n.DONE:
            yield from self._event(fluent.args[0], asked, span)
        elif not is_named(fluent) or fluent.key in _BUILT_IN:
            return
        elif not modals and not self._is_common(fluent):
            holder = next((role for role, index in self._indexes.items() if fluent.key in _believable(index)), None)
            hint = f"write `B[{holder or 'ROLE'}] {written(belief)}`"
            if any(fluent.key in index.events for index in asked):
                hint = f"to say that it has happened, write `done({written(fluent)})`"
            yield Diagnostic(f"a property of a system must say who believes {shown(belief)}", span, hint)
        elif modals and fluent.key not in (known := {key for index in asked for key in _believable(index)}):
            whom = written(agent) if t.is_ground(agent) else "any role"
            problem = f"nothing makes {whom} believe or disbelieve {shown(fluent)}"
            yield Diagnostic(problem, place(fluent, span), _hint(fluent, known))

    def _is_common(self, fluent: Struct) -> bool:
        """Whether every role defines it by the same rules, which read no belief and mean the same in each."""
        theories = [index.theory for index in self._indexes.values()]
        rules = {_definition(theory, fluent.key) for theory in theories}
        return len(rules) == 1 and () not in rules and all(fluent.key not in theory.private for theory in theories)

    def _event(self, event: Term, asked: list[UseIndex], span: Span) -> Iterator[Diagnostic]:
        steps = [step for index in asked for step, _ in index.calls("step", "reply") if step.key in index.events]
        if is_named(event) and not any(may_match(event, step) for step in steps):
            alike = [shown(step) for step in steps if step.key == event.key]
            hint = f"there is {min(alike)}" if alike else _hint(event, {step.key for step in steps})
            whose = f"{asked[0].theory.agent} has no step" if len(asked) == 1 else "no role has a step"
            yield Diagnostic(f"{whose} that is {shown(event)}", place(event, span), hint)

    def _learnt(self, subject: Term, span: Span) -> Iterator[Diagnostic]:
        secrets = [secret.term for index in self._indexes.values() for secret in index.theory.secrets]
        if is_named(subject) and not any(may_match(subject, secret) for secret in secrets):
            hint = f"declare `secret {written(subject)}.` in the role that knows it, or ask about an input"
            yield Diagnostic(f"{shown(subject)} is no role's secret", place(subject, span), hint)


def _definition(theory: n.Theory, key: Key) -> tuple[tuple[str, ...], ...]:
    """The rules of a predicate and of those that it calls, each with its place and with `self` filled in."""

    def terms(rule: n.Rule) -> list[Term]:
        return [rule.head, *n.terms_in(rule.condition)]

    def named(each: Key) -> list[Key]:
        return [part.key for rule in theory.rules.get(each, ()) for term in terms(rule) for part in structs(term)]

    rules = [rule for each in sorted(reachable([key], named)) for rule in theory.rules.get(each, ())]
    return tuple([(str(rule.span), *map(show, terms(rule))) for rule in rules])


def _differing_inputs(roles: Sequence[n.Theory], system: n.System) -> Iterator[Diagnostic]:
    for name in sorted(system.common_inputs):
        first = roles[0].inputs[name]
        if other := next((role for role in roles if role.inputs[name].type.term != first.type.term), None):
            problem = (
                f"`${name}` has one value for all roles, but not the same type in {roles[0].agent} and {other.agent}"
            )
            yield Diagnostic(problem, first.span, "define its type before the first `agent`, and without `self`")


def _believable(index: UseIndex) -> set[Key]:
    """Where a law causes a variable, the role may come to believe whatever it can be sent."""
    gained = [strip_prefixes(use.term) for use in index.of("written")]
    if not all(map(is_named, gained)):
        gained += [part for use in index.uses if not use.in_property for part in structs(use.term)]
        gained += index.theory.system.mentioned() if index.theory.system else ()
    return {fluent.key for fluent in gained if is_named(fluent)} | {
        *index.theory.rules,
        *[n.NOW] * index.theory.has_clock,
    }


def _hint(part: Struct, known: set[Key]) -> str | None:
    return other_arity(part.key, known) or suggest(part.name, (name for name, _ in known if name.isidentifier()))
