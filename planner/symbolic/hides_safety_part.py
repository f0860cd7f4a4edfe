"""The part of `hides` that single runs settle, written out as properties of their own."""

from __future__ import annotations

from dataclasses import replace
from itertools import count

from planner.model.ast.theory import DONE, And, Condition, Flow, Holds, Not, Or, Property, Query, Theory, terms_in
from planner.model.diagnostics import Source, Span
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, Var, show

Parts = dict[Property, tuple[Property, ...]]


def spell_out(theory: Theory, query: Query) -> tuple[Query, Parts]:
    """A query with a `never learns` before each `hides`, and the properties of it that stand for each written one."""
    parts: Parts = {prop: _parts(theory, prop) if prop.kind == "hides" else (prop,) for prop in query.properties}
    return replace(query, properties=tuple([part for group in parts.values() for part in group])), parts


def _parts(theory: Theory, prop: Property) -> tuple[Property, ...]:
    assert isinstance(prop.hidden, Struct)
    numbers = count(1)
    hidden = t.rename(prop.hidden, lambda var: Var(f"Value{next(numbers)}") if var.name == "_" else var)
    is_message = prop.hidden.key in theory.messages
    known = Holds(Struct(DONE[0], (hidden,)) if is_message else hidden, prop.span)
    subjects: list[Term] = [*t.variables(hidden)] if is_message else [prop.hidden]
    told = [_learns(observer, subject) for observer in prop.observers for subject in subjects]
    leaks: list[Condition] = [_of_received(known, leak) if is_message else leak for leak in told]
    if prop.condition and set(t.variables(hidden)).intersection(t.variables(*terms_in(prop.condition))):
        # A copy, since what a proof remembers for a look-up depends on the tests that follow it.
        prop = replace(prop, condition=And((replace(known), prop.condition), prop.condition.span))
    return Property("never", prop.text, prop.span, Or(tuple(leaks), prop.span), name=prop.name), prop


def _of_received(message: Holds, leak: Flow) -> And:
    """`learns` takes a spelt-out name for a fluent, which even a stranger knows if it is no secret."""
    is_not_common = Not(replace(leak, agent=Struct("stranger ")), leak.span)
    return And((message, leak, is_not_common), _text(f"{show(message.term)}, {leak.span.text}"))


def _learns(observer: Term, problem: Term) -> Flow:
    return Flow("learns", observer, problem, _text(f"learns({show(observer)}, {show(problem)})"))


def _text(text: str) -> Span:
    return Span(Source(UNWRITTEN, text), 0, len(text))


UNWRITTEN = "<hides>"
"""The name of the source of a condition that stands nowhere in the spec."""
