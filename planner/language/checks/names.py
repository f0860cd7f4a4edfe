"""Checks that the names in properties are defined. A property about an unknown name would hold vacuously."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from planner.language import limits
from planner.language.messages import closest, other_arity, pattern, shown, suggest, warning, written
from planner.language.patterns import is_a, is_named, may_match, prefixes, strip_prefixes, structs
from planner.language.static.occurrences import Use, UseIndex
from planner.model.ast import agent_rules
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term

_BUILT_IN = {n.DONE, t.TRUE.key, t.FALSE.key, ("learns", 2), ("came_from", 2)}


def check(index: UseIndex) -> Iterator[Diagnostic]:
    names = _Names(index)
    for use in index.uses:
        if use.in_property:
            yield from names.in_property(use)
    yield from names.in_property_rules()
    yield from sorted(islice(names.unknown_agents(), limits.WARNINGS), key=lambda problem: problem.severity)
    yield from never_assigned(index, names)


def never_assigned(index: UseIndex, names: "_Names | None" = None) -> Iterator[Diagnostic]:
    names = names or _Names(index)
    for use in index.of("read"):
        if not use.in_library:
            yield from names.never_assigned(use)


def _fluent_of(use: Use) -> Struct | None:
    fluent = strip_prefixes(use.term)
    return fluent if use.role in ("written", "read", "subject") and is_named(fluent) else None


def _data(use: Use) -> Iterator[Struct]:
    """The names in a use that are only passed along, and so may end up anywhere."""
    root = _fluent_of(use) or (None if use.role in ("value", "agent") else use.term)
    roots = [root, strip_prefixes(use.term)] if isinstance(use.owner, n.Chance) else [root]
    if isinstance(root, Struct) and root.key == n.DONE:
        roots.append(root.args[0])
    return (part for part in structs(use.term) if is_named(part) and part not in roots)


def _any_value(declared: Term, fluent: Term) -> Term:
    """The fluent, with `_` wherever its `one` declaration has a value."""
    if isinstance(declared, Struct) and isinstance(fluent, Struct) and declared.key == fluent.key:
        return Struct(fluent.name, tuple(map(_any_value, declared.args, fluent.args)))
    return declared if isinstance(declared, t.Var) and declared.name == "_" else fluent


class _Names:
    def __init__(self, index: UseIndex) -> None:
        self.index, self.theory = index, index.theory
        self.elsewhere = [use for use in index.uses if not use.in_property]
        self.assigned = [strip_prefixes(use.term) for use in index.of("written")]
        if self.theory.life:
            built_in = (*agent_rules.TIMELY, *self.theory.life.propositions())
            self.assigned += [Struct(name, (t.Var("_"),) * arity) for name, arity in built_in]
        # What a library only asks about, such as `authority`, is the user's to supply.
        self.known = {part.key for use in self.elsewhere for part in _data(use)} | _BUILT_IN
        self.known |= {
            f.key for use in self.elsewhere if (f := _fluent_of(use)) and (use.role == "written" or not use.in_library)
        }
        declared = [kind.term for m in self.theory.messages.values() for form in m.forms for kind in form]
        self.known.update([part.key for term in declared for part in structs(term)])
        self.known.update([t.NULL.key] if self.theory.has_json else [])
        self.known.update(agent_rules.TIMELY if self.theory.life else ())
        self.roles = self.theory.system.roles if self.theory.system else (self.theory.agent,)
        self.known |= {*self.theory.rules, *(part.key for role in self.roles for part in structs(role))}

    def in_property(self, use: Use) -> Iterator[Diagnostic]:
        fluent, theory = _fluent_of(use), self.theory
        is_hidden = isinstance(use.owner, n.Property) and use.owner.hidden is fluent
        events = {part.args[0] for part in structs(use.term) if part.key == n.DONE}  # these have their own check
        for part in filter(is_named, structs(use.term)):
            if part.key in self.known or part in events or (is_hidden and part.key in theory.messages):
                continue
            if use.role == "agent" and theory.system and theory.system.may_talk_to(part):
                continue  # another role may be the only one that talks to it
            if part is fluent and (part.key in self.index.events or part.key in theory.procedures):
                yield self._event_as_fluent(part, use)
            elif part.key not in self.index.events:
                yield self._unknown(part, use)

    def _event_as_fluent(self, event: Struct, use: Use) -> Diagnostic:
        hint = f"to say that it has happened, write `done({written(event)})`"
        if event.key in self.theory.procedures:
            kind, hint = "a procedure", "name a fluent that it causes, or `done(…)` of one of its steps"
        else:
            kind = "a message" if event.key in self.theory.messages else "an action"
        if use.role == "subject":
            hint = "name a value in it through `done`, as in `done(bid(_, self, P)), learns(A, P)`"
        return Diagnostic(f"`{event.name}` is {kind}, not a fluent", use.place(event), hint)

    def _unknown(self, part: Struct, use: Use) -> Diagnostic:
        if arity := other_arity(part.key, self.known):
            known = min(key for key in self.known if key[0] == part.name)
            return Diagnostic(arity, use.place(part), f"did you mean `{pattern(known)}`?")
        names = [*self.index.names_for(part, self.known), *(f"${name}" for name in self.theory.inputs)]
        hint = f"did you mean `${part.name}`?" if part.name in self.theory.inputs else suggest(part.name, names)
        hint = hint or "check the spelling: a property about an unknown name would prove nothing"
        return Diagnostic(f"`{part.name}` occurs in a property and nowhere else in the spec", use.place(part), hint)

    @cached_property
    def _sources(self) -> dict[Key, set[Struct]]:
        """All that may come to be believed. Where a law causes a variable, any term that is passed along may."""
        found = [fluent for fluent in self.assigned if is_named(fluent)]
        if len(found) < len(self.assigned):
            found += [part for use in self.elsewhere for part in _data(use)]
        sources: dict[Key, set[Struct]] = {}
        for fluent in found:
            sources.setdefault(fluent.key, set()).add(fluent)
        return sources

    def _is_fluent(self, term: Term) -> bool:
        return is_named(term) and term.key not in self.theory.rules and term.key not in _BUILT_IN

    def in_property_rules(self) -> Iterator[Diagnostic]:
        """A property is no safer from a typo for being written through a rule."""
        candidates = {*self._sources, *self.theory.rules}
        for use in self.index.of("read", "subject"):
            fluent = strip_prefixes(use.term)
            if use.owner not in self.index.property_rules or use.in_library or not is_named(fluent):
                continue
            if self._is_fluent(fluent) and fluent.key not in candidates:
                message = f"a property depends on `{fluent.name}`, which nothing in the spec makes true or false"
                if hint := other_arity(fluent.key, candidates) or suggest(
                    fluent.name, (name for name, _ in candidates)
                ):
                    yield Diagnostic(message, use.span, hint)

    def never_assigned(self, use: Use) -> Iterator[Diagnostic]:
        fluent = strip_prefixes(use.term)
        if not is_named(fluent) or not self._is_fluent(fluent) or is_a(use.term, t.UNSURE, t.POSSIBLE):
            return
        if self.theory.life and is_a(use.term, t.BELIEVES) and not all(map(is_named, self.assigned)):
            return  # a BDI agent may be told anything
        sources = self._sources.get(fluent.key, set())
        if fluent in sources or any(may_match(fluent, source) for source in sources):
            return
        is_denied = self._denied_by_one(fluent)
        if is_denied and any(prefix.name == t.DENIAL for prefix in prefixes(use.term)):
            return
        candidates = {*self._sources, *self.theory.rules}
        if sources:
            hint: str | None = f"the spec has {min(map(shown, sources))}"
        elif fluent.name in self.theory.inputs:
            hint = f"did you mean `${fluent.name}`?"
        elif fluent.key in self.index.events:
            hint = f"to say that it has happened, write `done({written(fluent)})`"
        else:
            hint = other_arity(fluent.key, candidates) or suggest(fluent.name, (name for name, _ in candidates))
        lacks = "true" if is_denied else "true or false"
        yield warning(f"nothing in the spec makes {shown(fluent)} {lacks}", use.place(fluent), hint)

    def _denied_by_one(self, fluent: Struct) -> bool:
        """Whether a `one` declaration covers it, and the spec may give its key another value."""
        return any(
            may_match(_any_value(declared.term, fluent), source)
            for declared in self.theory.functions.get(fluent.key, ())
            if may_match(declared.term, fluent)
            for source in self._sources.get(fluent.key, ())
        )

    def unknown_agents(self) -> Iterator[Diagnostic]:
        """An observer whose name the spec uses only for something else."""
        possible = {role.key for role in self.roles if role is not self.theory.agent}
        for use in self.elsewhere:
            term = use.term
            if isinstance(term, Struct) and term.key in self.theory.messages and use.role != "value":
                modals = [part.args[0] for part in structs(term) if part.name in t.MODALS]
                # An agent that is named in what we receive may be written to next.
                ours = term.args[0] is self.theory.agent
                possible.update(p.key for end in (*term.args[: 2 if ours else None], *modals) for p in structs(end))
            elif use.role != "agent":
                possible.update(part.key for part in _data(use))
        named = {part.key for use in self.elsewhere if use.role != "agent" for part in structs(use.term)}
        for use in self.index.of("agent"):
            if is_named(use.term) and use.term.key not in possible and not use.in_library:
                near = closest(use.term.name, (name for name, _ in possible))
                message = f"{shown(use.term)} is nowhere an agent: no message goes to it or comes from it"
                hint = f"did you mean `{near}`?" if near else None
                if use.term.key in named or not (near or use.in_property):
                    yield warning(message, use.place(use.term), hint)
                elif not use.in_property:  # there it has its own error
                    yield Diagnostic(message, use.place(use.term), hint)
