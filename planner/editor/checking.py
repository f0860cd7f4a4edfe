"""Finds a spec's errors and warnings in spite of its other errors.

The loader stops at the first kind of error, since a missing statement would bring blame on others. So each statement
with an error is blanked out, and the spec is loaded again. A later finding is kept only if no blanked statement can
be its cause.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from planner.analysis import load
from planner.editor.statements import Statement, statement_at, statements
from planner.editor.symbols import BUILT_IN
from planner.editor.workspace import Workspace
from planner.importers.arazzo import Options
from planner.language.files import path_of
from planner.language.syntax.errors import starts_line
from planner.language.syntax.lexer import Lexeme, within
from planner.language.syntax.parser import keywords
from planner.language.systems import IsSystem
from planner.model.ast.theory import Theory
from planner.model.diagnostics import Diagnostic, DylogError, Span, Undecided
from planner.model.graphs import reachable

_ROUNDS = 4
_STRUCTURE = ("agent", "use", "system")  # without one of these statements, it is another spec


class Checked(NamedTuple):
    """`theories` has one for each role. They lack the statements with errors."""

    problems: list[Diagnostic]
    theories: Sequence[Theory] = ()

    @property
    def errors(self) -> list[Diagnostic]:
        return [problem for problem in self.problems if problem.severity == "error"]


def check(workspace: Workspace, spec: str) -> Checked:
    found: list[Diagnostic] = []
    blanked: list[Statement] = []
    rest, callees = workspace, _callees(workspace, spec)
    for _ in range(_ROUNDS):
        checked = _load(rest, spec)
        found += [problem for problem in checked.problems if not _may_follow(problem, blanked, callees)]
        faulty = [(error.span, _blankable(error.span)) for error in checked.errors]
        if not faulty or not all(statement for _, statement in faulty):
            break
        for span, statement in faulty:
            assert span and statement
            blanked.append(statement)
            rest = _without(rest, path_of(span.source), statement)
    return Checked([_in_text_of(workspace, problem) for problem in load.distinct(found)], checked.theories)


def _load(workspace: Workspace, spec: str) -> Checked:
    """As `dylog check` does, but without its search for the errors that only a run shows."""
    try:
        try:
            theory = load.load_any(spec, Options(), workspace.read)
        except IsSystem as system:
            roles = load.load_roles(system, workspace.read)
            return Checked(load.warnings_of(roles), roles)
        return Checked(list(theory.warnings), [theory])
    except DylogError as error:
        return Checked(list(error.diagnostics))
    except (Undecided, RecursionError) as reason:
        return Checked([Diagnostic(f"the spec was not checked to the end: {reason}", severity="warning")])


def _blankable(span: Span | None) -> Statement | None:
    if span is None or span.source.marks or span.end == 0:
        return None
    statement = statement_at(span.source.text, span.start)
    if statement is None:
        return None
    firsts = [x for x in statement.lexemes if x.start == statement.start or starts_line(span.source, x)]
    return None if any(lexeme.text in _STRUCTURE for lexeme in firsts) else statement


def _without(workspace: Workspace, path: str, statement: Statement) -> Workspace:
    if (source := workspace.source(path)) is None:
        return workspace
    blank = "\n".join([" " * len(line) for line in source.text[statement.start : statement.end].split("\n")])
    return workspace.edited({path: source.text[: statement.start] + blank + source.text[statement.end :]})


def _names(lexemes: Sequence[Lexeme]) -> Iterator[str]:
    words = (lexeme.text.lstrip("$") for lexeme in lexemes if lexeme.kind in ("NAME", "INPUT_NAME"))
    return (word for word in words if word not in keywords() and word not in BUILT_IN)


def _callees(workspace: Workspace, spec: str) -> Mapping[str, list[str]]:
    """The names in the clauses of each procedure."""
    found: dict[str, list[str]] = defaultdict(list)
    for source in filter(None, map(workspace.source, filter(workspace.is_dylog, workspace.files_of(spec)))):
        for clause in [each for each in statements(source.text) if each.tree and each.tree.data == "clause"]:
            found[clause.lexemes[0].text] += _names(clause.lexemes)
    return found


def _may_follow(problem: Diagnostic, blanked: Sequence[Statement], callees: Mapping[str, list[str]]) -> bool:
    """Whether it points at a name that a blanked statement has, or its statement may need what one defines."""
    if not blanked:
        return False
    span = problem.span
    if span is None or span.source.marks or not (statement := statement_at(span.source.text, span.start)):
        return True
    lexemes, lost = list(within(span)), {name for each in blanked for name in _names(each.lexemes)}
    if statement.lexemes[0].text in ("query", "system"):  # what a property names may have become unreachable
        lost = set(reachable(lost, lambda name: callees.get(name, ())))
    if lost.intersection(_names(lexemes)):
        return True
    if len(lexemes) == 1 and lexemes[0].kind != "VARIABLE":
        return False
    heads = {next(_names(each.lexemes), "") for each in blanked}
    return bool(heads.intersection(_names(statement.lexemes)))


def _in_text_of(workspace: Workspace, problem: Diagnostic) -> Diagnostic:
    """Blanking keeps offsets, but not the width of characters, on which an editor's columns depend."""

    def restored(span: Span) -> Span:
        span = span.origin
        source = workspace.source(path_of(span.source))
        return replace(span, source=source) if source and len(source.text) == len(span.source.text) else span

    also = tuple([(text, restored(span)) for text, span in problem.also])
    return replace(problem, span=problem.span and restored(problem.span), also=also)
