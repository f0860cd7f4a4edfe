"""What a proof of a query takes on trust."""

from collections.abc import Iterator

from planner.language.shapes import direction, may_match, structs
from planner.language.uses import place
from planner.language.wording import shown, warning
from planner.model import terms as t
from planner.model import theory as n
from planner.model.source import Diagnostic, Span
from planner.model.terms import Key, Struct, Term

_Entry = tuple[tuple[int, object], Diagnostic]  # the rank of its kind and what it is about; the entry


def assumptions(theory: n.Theory, query: n.Query) -> list[Diagnostic]:
    """One entry for each kind and name, in the user's own file: a library's step stands at the call that leads to it."""
    reach = _Reach(theory, query)
    entries: dict[tuple[int, object], Diagnostic] = {}
    for about, entry in (entry for step, span in reach.steps.items() for entry in _entries(reach, step, span)):
        entries.setdefault(about, entry)
    found = [entries[about] for about in sorted(entries, key=lambda about: about[0])]
    if any(step.term.key in theory.messages for step in reach.steps):
        message = "the other agents do not talk to each other"
        found.append(Diagnostic(message, None, "`hides … from [A, B]` covers two who do", "warning"))
    return found


def _entries(reach: "_Reach", step: n.Step, span: Span) -> Iterator[_Entry]:
    theory, term = reach.theory, step.term
    if term.key in theory.messages:
        way = direction(term, theory.agent)
        laws = [law for law in theory.expects.get(term.key, ()) if may_match(law.head, term)]
        yield from _fresh(term, term.name, "its sender was told", span)
        for law in laws if way != "in" else ():
            for reply in law.replies:
                yield from _fresh(reply, reply.name, "its sender was told", _own(law.span, span))
        if way != "in" and not laws:
            message = f"`{term.name}` draws no reply other than those that the program waits for"
            yield (2, term.name), warning(message, span, "list its replies with `expects`")
        if way != "out" and step not in reach.timed:
            message = f"a wait for `{term.name}` ends with a message, however long that takes"
            yield (3, term.name), warning(message, span, "add `| after(SECONDS)` to say what happens if none comes")
    for sensor in theory.senses.get(term.key, ()):
        for outcome in sensor.outcomes if may_match(sensor.head, term) else ():
            yield from _fresh(outcome, term.name, "the action was given", _own(sensor.span, span))
    for local in theory.locals.get(term.key, ()):
        if may_match(local.head, term):
            yield (
                (1, term.name),
                warning(f"`{term.name}` is `local`: it sends nothing to anyone", _own(local.span, span)),
            )


def _fresh(term: Term, name: str, source: str, span: Span) -> Iterator[_Entry]:
    for part in structs(term):
        if part.name == t.TYPED and part.args[2] is t.TRUE:
            message = f"{shown(part.args[0])} in `{name}` is `fresh`: it reveals nothing of what {source}"
            yield (0, (name, part.args[0])), warning(message, place(part, span))


def _own(span: Span, otherwise: Span) -> Span:
    return otherwise if span.source.is_library else span


class _Reach:
    """The events that a query can reach, and which of them stand beside an `after`."""

    def __init__(self, theory: n.Theory, query: n.Query) -> None:
        self.theory = theory
        self.steps: dict[n.Step, Span] = {}
        self._openings: dict[Key, set[n.Step]] = {}
        bodies = self._follow(query.program)
        self._find_openings(bodies)
        self.timed = self._beside_after([query.program, *(clause.body for clause in bodies)])

    def _follow(self, program: n.Program) -> list[n.Clause]:
        clauses: dict[n.Clause, None] = {}
        todo = [(n.parts(program), program.span)]
        while todo:
            part = next(todo[-1][0], None)
            if part is None:
                todo.pop()
            elif isinstance(part, n.Step):
                span = _own(part.span, todo[-1][1])
                if part.term.key not in self.theory.procedures:
                    self.steps[part] = span
                for clause in reversed(self._clauses(part.term)):
                    if clause not in clauses:
                        clauses[clause] = None
                        todo.append((n.parts(clause.body), span))
        return list(clauses)

    def _clauses(self, call: Struct) -> list[n.Clause]:
        return [clause for clause in self.theory.procedures.get(call.key, ()) if may_match(clause.head, call)]

    def _find_openings(self, clauses: list[n.Clause]) -> None:
        grown = True
        while grown:
            grown = False
            for clause in reversed(clauses):
                known = self._openings.setdefault(clause.head.key, set())
                if new := self._first(clause.body) - known:
                    known |= new
                    grown = True

    def _first(self, program: n.Program) -> set[n.Step]:
        """The events with which a program can begin."""
        if isinstance(program, n.Step):
            return self._openings.get(program.term.key, set()) if self._is_call(program) else {program}
        parts = n.children(program)
        if isinstance(program, n.Seq):
            parts = tuple(part for part in parts if not isinstance(part, n.Test))[:1]
        return set().union(*map(self._first, parts))

    def _is_call(self, step: n.Step) -> bool:
        return step.term.key in self.theory.procedures

    def _beside_after(self, programs: list[n.Program]) -> set[n.Step]:
        """A step counts only if every way to it offers an `after` as well."""
        exposed: set[n.Step] = set()
        for program in programs:
            starts = [program] if program is programs[0] else []
            for part in n.parts(program):
                if isinstance(part, n.Seq):
                    starts += [p for p in part.programs if not isinstance(p, n.Test)][1:]
                elif isinstance(part, n.While | n.For):
                    starts.append(part.body)
            for start in starts:
                exposed |= self._untimed(start)
        return set(self.steps) - exposed

    def _untimed(self, start: n.Program) -> set[n.Step]:
        if isinstance(start, n.If):  # only one side is open at a time
            return self._untimed(start.then) | self._untimed(start.otherwise)
        first = self._first(start)
        return set() if any(step.term.key == n.AFTER for step in first) else first
