"""Events and tests in the user's own names: a value that is not known, or that varies, reads as the spec has it."""

from collections.abc import Sequence
from contextlib import suppress

from planner.language import parse_term
from planner.model.diagnostics import DylogError, Span
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import Fixed
from planner.model.logic.terms import GIVEN, Struct, Term, Traced, Unknown, Var
from planner.model.step.events import Event
from planner.symbolic.cfa.graph import Edge


def written_at(agent: Struct, span: Span | None) -> Term | None:
    with suppress(DylogError):
        return parse_term(span.text, agent) if span else None
    return None


def as_written(agent: Struct, edge: Edge) -> Event:
    """A value that only a run will fix reads as the step has it."""
    event = edge.event
    assert event
    written = written_at(agent, event.span)
    names = {value: var for var, value in edge.choice.bindings.items()} if edge.choice else {}
    term = _as_written(event.term, written, names)
    assert isinstance(term, Struct)
    return event._replace(term=term, outcome=None if event.outcome is None else _as_written(event.outcome, None, names))


def _as_written(term: Term, written: Term | None, names: dict[Term, Var]) -> Term:
    if isinstance(term, Traced) and len(term.own) == 1 and term.own[0][0].name == GIVEN:
        with suppress(DylogError):  # the fields that a type does not list have no name
            return parse_term(f"${term.own[0][0].args[0]}", Struct("self"))
    term = t.peel(term)
    if t.is_record(term) and written is not None and t.is_record(written):
        own, fields = records.fields_of(term), records.fields_of(written)
        return records.record({name: _as_written(own.get(name, word), word, names) for name, word in fields.items()})
    if _is_open(term):
        return names.get(t.plain(term)) or (Var("_") if written is None else written)
    if not isinstance(term, Struct) or not term.flags:
        return term
    alike = written.args if isinstance(written, Struct) and written.key == term.key else [None] * len(term.args)
    return Struct(term.name, tuple([_as_written(arg, word, names) for arg, word in zip(term.args, alike, strict=True)]))


def _is_open(term: Term) -> bool:
    """Whether it is an unknown, or stands in a proof for an unknown record, list or optional value."""
    if t.is_record(term):
        return records.tail_of(term) is not None
    return isinstance(term, Unknown) or (isinstance(term, Struct) and term.name in (t.MAYBE, t.SUFFIX))


def known_value(value: Term) -> Term | None:
    """What may stand for a variable in a test. Numbers and lists may not: `Tries > 0` says more than `3 > 0`."""
    worded = _as_written(value, None, {})
    is_list = isinstance(worded, Struct) and (worded.name in (t.CONS, t.RANGE) or worded is t.NIL)
    return None if is_list or isinstance(worded, int | Fixed) or t.variables(worded) else worded


def generalized(terms: Sequence[Term], written: Term | None, varying: dict[Term, list[Term]]) -> Term:
    """Anti-unification: where the terms differ, the written term stands. `varying` is given the values there."""
    first, *others = terms = list(dict.fromkeys(terms))
    if not others:
        return first
    if isinstance(first, Struct) and all(isinstance(term, Struct) and term.key == first.key for term in others):
        words = written.args if isinstance(written, Struct) and written.key == first.key else None
        if words or written is None:
            columns = zip(*[term.args for term in terms if isinstance(term, Struct)], strict=True)
            parts = [generalized(each, words[n] if words else None, varying) for n, each in enumerate(columns)]
            return Struct(first.name, tuple(parts))
    if written is not None and not t.variables(*terms):
        varying[written] = terms
    return written if written is not None else next(iter(t.variables(*terms)), Var("_"))
