"""An agent's description of itself: its typed methods and its capabilities."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from planner.agents.negotiation.spec_facts import Facts, error
from planner.language.messages import shown, suggest
from planner.model.ast.theory import Rule
from planner.model.logic import terms as t
from planner.model.logic import types as value_types
from planner.model.logic.terms import Struct, Term
from planner.runtime.wire import term_json

ANY, NAME, NONE = Struct("any"), Struct("name"), Struct("none")
DESCRIBE = Struct("describe")
_BASIC = (*value_types.NAMED, NAME, ANY)
LIST, BETWEEN = ("list", 1), ("between", 2)
Types: TypeAlias = Mapping[Term, Term]


class Method(NamedTuple):
    """`signature` has types for arguments. One that `updates` has effects, and so needs a transaction."""

    signature: Struct
    result: Term
    updates: bool
    fact: Rule

    def takes(self, job: Term) -> bool:
        alike = isinstance(job, Struct) and job.key == self.signature.key
        return alike and (not self.signature.args or coerce(job, self.signature, whole=True) is job)

    def written(self) -> Struct:
        return Struct("update" if self.updates else "method", (self.signature, self.result))


class Description(NamedTuple):
    agent: Struct
    about: str
    capabilities: Sequence[Term]
    methods: Sequence[Method]

    def method_for(self, job: Term) -> Method | None:
        return next((method for method in self.methods if method.takes(job)), None)

    def written(self) -> Struct:
        methods = dict.fromkeys([method.written() for method in self.methods])
        return Struct("description", (self.about, t.make_list(self.capabilities), t.make_list(methods)))


def read_types(facts: Facts, shared: Types) -> dict[Term, Term]:
    """A type may be built of those that were named before it."""
    types = dict(shared)
    for fact in facts.stated("type", 2):
        name, kind = fact.head.args
        if not isinstance(name, Struct) or name.args or name in (*_BASIC, NONE):
            raise error(fact.span, f"{shown(name)} cannot be the name of a type")
        if types.setdefault(name, expanded := _expand(kind, types, fact)) is not expanded:
            raise error(fact.span, f"the type {shown(name)} already means {shown(types[name])}")
    return types


def read_description(facts: Facts, types: Types, arity: int) -> Description:
    """A capsule's methods have a third argument, which says how each is done."""
    stated = [*facts.stated("method", arity), *facts.stated("update", arity)]
    about = facts.single("about")
    if about and not isinstance(about.head.args[0], str):
        raise error(about.span, "`about` takes a text in quotes")
    return Description(
        facts.agent,
        str(about.head.args[0]) if about else "",
        [fact.head.args[0] for fact in facts.stated("capability", 1)],
        [read_method(fact.head, types, fact) for fact in stated],
    )


def read_method(written: Struct, types: Types, fact: Rule) -> Method:
    signature, result = written.args[:2]
    if not isinstance(signature, Struct) or not term_json.is_name(signature.name):
        raise error(fact.span, "a method is a name with a type for each argument, as in `price(text, int)`")
    typed = Struct(signature.name, tuple([_expand(kind, types, fact) for kind in signature.args]))
    return Method(typed, result if result is NONE else _expand(result, types, fact), written.name == "update", fact)


def _expand(kind: Term, types: Types, fact: Rule) -> Term:
    if kind in _BASIC or kind in types or value_types.of(kind).members:
        return types.get(kind, kind)
    if isinstance(kind, Struct) and kind.key == BETWEEN:
        low, high = kind.args
        if isinstance(low, int) and isinstance(high, int) and low <= high:
            return kind
    elif isinstance(kind, Struct) and kind.args and term_json.is_name(kind.name):
        return Struct(kind.name, tuple([_expand(part, types, fact) for part in kind.args]))
    known = [str(name) for name in (*_BASIC, *types)]
    hint = suggest(str(kind), known) or f"write {', '.join(known)}, [a, b], between(1, 9), list(int) or pair(int, text)"
    raise error(fact.span, f"{shown(kind)} is not a type", hint)


def coerce(value: Term, kind: Term, whole: bool = False) -> Term | None:
    """The value as one of that type, or None. A program's text may be a name, its row a term, and its 1 `true`.

    With `whole`, the type is a method's signature, which may be called `list` or `between` like any other.
    """
    assert isinstance(kind, Struct)
    wanted = value_types.of(kind)
    if kind is ANY:
        return value
    if wanted in (value_types.INT, value_types.TEXT):
        return value if isinstance(value, int if wanted.is_integer else str) else None
    if wanted is value_types.BOOL and isinstance(value, int):
        return {0: t.FALSE, 1: t.TRUE}.get(value)
    named = Struct(value) if isinstance(value, str) and term_json.is_name(value) else value
    if kind is NAME:
        return named if isinstance(named, Struct) and not named.args and term_json.is_name(named.name) else None
    if listed := wanted.members:
        return value if value in listed else named if named in listed else None
    if kind.key == BETWEEN and not whole:
        low, high = kind.args
        assert isinstance(low, int) and isinstance(high, int)
        return value if isinstance(value, int) and low <= value <= high else None
    items, tail = t.split_list(value)
    if kind.key == LIST and not whole:
        fitted = _coerce_all(items, [kind.args[0]] * len(items)) if tail is t.NIL else None
        return None if fitted is None else t.make_list(fitted)
    parts = value.args if isinstance(value, Struct) and value.key == kind.key else items if tail is t.NIL else [value]
    fitted = _coerce_all(parts, kind.args) if len(parts) == len(kind.args) else None
    return None if fitted is None else Struct(kind.name, tuple(fitted))


def _coerce_all(values: Sequence[Term], kinds: Sequence[Term]) -> list[Term] | None:
    fitted = [found for value, kind in zip(values, kinds, strict=True) if (found := coerce(value, kind)) is not None]
    return fitted if len(fitted) == len(values) else None
