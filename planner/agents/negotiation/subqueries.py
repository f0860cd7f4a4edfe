"""A query that splits into parts, run as a dependency graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from planner.agents.negotiation.coordinator import Process
from planner.agents.negotiation.directory import value_of
from planner.agents.negotiation.transactions import Reply, rejection
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term

_RESULT = ("result", 1)


def run(listed: Term, answer: Term, solve: Callable[[Term], Process[Reply]]) -> Process[Reply]:
    """`listed` is `[part(Name, Job), …]`. A part starts as soon as each `result(Name)` in it is known.

    After one has failed no other starts, and those under way are seen to their end.
    """
    waiting = _graph(listed, answer)
    if waiting is None:
        return rejection("bad_parts")
    results: dict[Term, Term] = {}
    running: dict[Term, Process[Reply]] = {}
    failure = None
    while running or (waiting and not failure):
        ended = len(results)
        for name in [*running, *[name for name, job in waiting.items() if _needs(job) <= results.keys()]]:
            if name in waiting:
                if failure:
                    break
                running[name] = solve(_filled(waiting.pop(name), results))
            try:
                next(running[name])
            except StopIteration as stop:
                del running[name]
                results[name] = value_of(reply := stop.value)
                if not reply.succeeded and not failure:
                    failure = Reply(reply.act, Struct("part", (name, results[name])))
        if len(results) == ended:
            yield
    return failure or Reply("answer", _filled(answer, results))


def _graph(written: Term, answer: Term) -> dict[Term, Term] | None:
    """None unless each part has a name of its own, and all can be put in an order."""
    listed, tail = t.split_list(written)
    jobs = {part.args[0]: part.args[1] for part in listed if isinstance(part, Struct) and part.key == ("part", 2)}
    known: set[Term] = set()
    while ready := {name for name, job in jobs.items() if name not in known and _needs(job) <= known}:
        known |= ready
    return jobs if tail is t.NIL and len(known) == len(listed) and _needs(answer) <= known else None


def _needs(term: Term) -> set[Term]:
    return {part.args[0] for part in t.subterms(term) if isinstance(part, Struct) and part.key == _RESULT}


def _filled(term: Term, results: Mapping[Term, Term]) -> Term:
    if not isinstance(term, Struct):
        return term
    return (
        results[term.args[0]]
        if term.key == _RESULT
        else Struct(term.name, tuple([_filled(a, results) for a in term.args]))
    )
