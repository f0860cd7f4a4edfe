"""Lists the assumptions of a proof: `fresh` values, `local` actions, sends with no `expects`, and untimed waits.

They are read off the steps that the query can reach in the call graph. Whether a wait has an `after` beside it is found
as a parser generator finds FIRST sets, by iterating over the clauses to a fixpoint.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from planner.language.messages import shown, warning
from planner.language.patterns import direction, may_match, structs
from planner.language.static.occurrences import place
from planner.model.ast import agent_rules
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic, Span
from planner.model.logic import types
from planner.model.logic.terms import Struct, Term, show, variables
from planner.model.semantics.context import follows_data

_Entry = tuple[tuple[int, object], Diagnostic]  # the rank of its kind and what it is about; the entry
_LAST_GATE_RANK = 1  # the last rank of those that the gate relies on too, in a reaction, a decision or a desire
_OF_A_GUARD = (
    "nobody else changes a record between its look-up and the call",
    "the model sees nothing but what passes the guard",
)


def assumptions(theory: n.Theory, query: n.Query) -> list[Diagnostic]:
    """One entry for each kind and name. A library's step is placed at the user's call that leads to it."""
    reach = _ReachableSteps(theory, query.program)
    entries: dict[tuple[int, object], Diagnostic] = {}
    for key, entry in (entry for step, span in reach.steps.items() for entry in _entries(reach, step, span)):
        entries.setdefault(key, entry)
    for layer in (_ReachableSteps(theory, clause.body) for clause in agent_rules.as_clauses(theory)):
        for key, entry in (entry for step, span in layer.steps.items() for entry in _entries(layer, step, span)):
            if key[0] <= _LAST_GATE_RANK:
                entries.setdefault(key, entry)
    found = [entries[key] for key in sorted(entries, key=lambda key: key[0])]
    if query.is_guard:
        texts = [*_OF_A_GUARD[not theory.comes_from :], *_same_start(theory, query)]
        guarded = [Diagnostic(text, severity="warning") for text in texts]
        if not follows_data(theory, [query]):
            return guarded
        found = guarded + [entry for entry in found if entry.kind == "fresh"]
    if messages := [step.term for step in reach.steps if step.term.key in theory.messages]:
        message = "the other agents do not talk to each other"
        found.append(Diagnostic(message, None, "`hides … from [A, B]` covers two who do", "warning"))
    if any(prop.kind == "hides" for prop in query.properties) and any(
        direction(term, theory.agent) != "out" for term in messages
    ):
        message = "for `hides`: a peer that is told the secret does not choose its replies by it"
        found.append(Diagnostic(message, None, "if it may, put it among the observers", "warning"))
    for prop in query.properties:
        if prop.kind == "hides" and prop.hidden is not None and variables(prop.hidden):
            message = f"for `hides {show(prop.hidden)}`: it is no secret whether there are any, or how many"
            hint = "to hide that too, hide a fluent or a message with no open place"
            found.append(Diagnostic(message, None, hint, "warning"))
    return found


def _same_start(theory: n.Theory, query: n.Query) -> Iterator[str]:
    """A guard begins with the `given` beliefs of its own query, and a proof with those of this one."""
    given = [belief.term for belief in query.given]
    for other in theory.queries.values():
        if other.is_guard and [belief.term for belief in other.given] != given:
            yield f"the guard does not run the query `{other.name}`, whose `given` beliefs differ"


def _entries(reach: "_ReachableSteps", step: n.Step, span: Span) -> Iterator[_Entry]:
    theory, term = reach.theory, step.term
    yield from _fresh(term, term.name, "its sender was told", span)  # a call may pass the value on
    if term.key in theory.messages:
        way = direction(term, theory.agent)
        laws = [law for law in theory.expects.get(term.key, ()) if may_match(law.head, term)]
        for law in laws if way != "in" else ():
            for reply in law.replies:
                yield from _fresh(reply, reply.name, "its sender was told", _user_span(law.span, span))
        for trust in theory.fresh.get(term.key, ()) if way != "out" else ():
            yield from _trusted(trust, span) if may_match(trust.head, term) else ()
        if way != "in" and not laws:
            message = f"`{term.name}` draws no reply other than those that the program waits for"
            yield (2, term.name), warning(message, span, "list its replies with `expects`")
        if way != "out" and step in reach.untimed:
            message = f"a wait for `{term.name}` ends with a message, however long that takes"
            yield (3, term.name), warning(message, span, "add `| after(SECONDS)` to say what happens if none comes")
    for sensor in theory.senses.get(term.key, ()):
        for outcome in sensor.outcomes if may_match(sensor.head, term) else ():
            sensed = _fresh(outcome, term.name, "the action was given", _user_span(sensor.span, span))
            yield from [(key, replace(entry, kind="sensed fresh")) for key, entry in sensed]
    for local in theory.locals.get(term.key, ()):
        if may_match(local.head, term):
            message = f"`{term.name}` is `local`: it sends nothing to anyone"
            yield (
                (1, term.name),
                replace(warning(message, _user_span(local.span, span)), kind="local"),
            )


def _fresh(term: Term, name: str, source: str, span: Span) -> Iterator[_Entry]:
    for part in structs(term):
        if (pick := types.as_pick(part)) and pick.fresh:
            message = f"{shown(pick.variable)} in `{name}` is `fresh`: it reveals nothing of what {source}"
            yield (0, (name, pick.variable)), replace(warning(message, place(part, span)), kind="fresh")


def _trusted(law: n.Fresh, span: Span) -> Iterator[_Entry]:
    for value in law.values:
        message = f"{shown(value)} in `{law.head.name}` is `fresh`: it reveals nothing of what its sender was told"
        yield (0, (law.head.name, value)), replace(warning(message, _user_span(law.span, span)), kind="fresh")


def _user_span(span: Span, otherwise: Span) -> Span:
    return otherwise if span.source.is_library else span


class _FirstSet(NamedTuple):
    """Whether a program surely begins with an `after` on offer, and its first events that have none beside them."""

    timed: bool = False
    untimed: frozenset[n.Step] = frozenset()


def _any_of(options: list[_FirstSet]) -> _FirstSet:
    if any(option.timed for option in options):
        return _FirstSet(True)
    return _FirstSet(False, frozenset().union(*(option.untimed for option in options)))


class _ReachableSteps:
    """The steps that a program can reach, and which of them may be waited for with no `after` beside them."""

    def __init__(self, theory: n.Theory, program: n.Program) -> None:
        self.theory = theory
        self.steps: dict[n.Step, Span] = {}
        self._first_sets: dict[n.Clause, _FirstSet] = {}
        clauses = self._follow(program)
        self._solve_first_sets(clauses)
        self.untimed = set(self._first_set(program).untimed)
        for part in (part for body in (program, *(c.body for c in clauses)) for part in n.parts(body)):
            later = _events(part)[1:] if isinstance(part, n.Seq) else []
            for start in [part.body] if isinstance(part, n.While | n.For) else later:
                self.untimed |= self._first_set(start).untimed

    def _follow(self, program: n.Program) -> list[n.Clause]:
        clauses: dict[n.Clause, None] = {}
        todo = [(n.parts(program), program.span)]
        while todo:
            part = next(todo[-1][0], None)
            if part is None:
                todo.pop()
            elif isinstance(part, n.Step):
                span = _user_span(part.span, todo[-1][1])
                self.steps[part] = span
                for clause in reversed(self._clauses(part.term)):
                    if clause not in clauses:
                        clauses[clause] = None
                        todo.append((n.parts(clause.body), span))
        return list(clauses)

    def _clauses(self, call: Struct) -> list[n.Clause]:
        return [clause for clause in self.theory.procedures.get(call.key, ()) if may_match(clause.head, call)]

    def _solve_first_sets(self, clauses: list[n.Clause]) -> None:
        changed = True
        while changed:
            changed = False
            for clause in reversed(clauses):
                old, new = self._first_sets.get(clause, _FirstSet()), self._first_set(clause.body)
                self._first_sets[clause] = _any_of([old, new])
                changed |= self._first_sets[clause] != old

    def _first_set(self, program: n.Program) -> _FirstSet:
        if isinstance(program, n.Step):
            if program.term.key in self.theory.procedures:
                return _any_of([self._first_sets.get(clause, _FirstSet()) for clause in self._clauses(program.term)])
            return _FirstSet(True) if program.term.key == n.AFTER else _FirstSet(False, frozenset([program]))
        if isinstance(program, n.Choice):
            return _any_of([self._first_set(part) for part in program.programs])
        parts = _events(program)[:1] if isinstance(program, n.Seq) else list(n.children(program))
        sides = [self._first_set(part) for part in parts]
        # Behind a test or in a loop, an `after` is not always on offer to the steps outside.
        always = isinstance(program, n.If) or (isinstance(program, n.Seq) and parts == list(program.programs[:1]))
        timed = always and bool(sides) and all(side.timed for side in sides)
        return _FirstSet(timed, frozenset().union(*(side.untimed for side in sides)))


def _events(sequence: n.Seq) -> list[n.Program]:
    return [part for part in sequence.programs if not isinstance(part, n.Test)]
