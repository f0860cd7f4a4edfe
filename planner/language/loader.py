"""Loads a spec: follows each `use`, parses every file, builds the theory and runs the static checks."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import TypeAlias

from planner.language import limits
from planner.language.checks import check
from planner.language.files import SUFFIX, read_file, too_large
from planner.language.messages import code, shown
from planner.language.syntax.expressions import TreeReader, subtrees
from planner.language.syntax.parser import Node, parse_fragment, parse_statements
from planner.language.syntax.statements import TheoryBuilder, duplicate_error
from planner.model.ast.theory import Condition, Theory
from planner.model.diagnostics import Diagnostic, DylogError, Source, Span
from planner.model.logic.terms import Struct, Term

Loader: TypeAlias = Callable[[str, Source | None, bool], Source]
"""Takes a name as written, the source whose `use` names it (None for the spec), and whether it is a library's."""

_NO_AGENT = Struct("self")


def load(name: str, read: Loader = read_file) -> Theory:
    """Raises DylogError with every error that it can find at once."""
    return _SpecLoader(read).theory(read(name, None, False))


def load_text(text: str, name: str = "<spec>") -> Theory:
    """The same for a spec in memory. A quoted `use` is looked for beside `name`."""
    text = io.StringIO(text.removeprefix("\ufeff"), newline=None).read()
    return _SpecLoader(read_file).theory(Source(name, text))


def parse_term(text: str, agent: Struct, name: str = "<term>") -> Term:
    """Finds errors of syntax alone."""
    source = _check_size(Source(name, text))
    return TreeReader(source, agent, count(1)).term(parse_fragment(source, "lone_term"))


def parse_condition(text: str, agent: Struct, name: str = "<condition>") -> Condition:
    """Finds errors of syntax alone."""
    source = _check_size(Source(name, text))
    return TreeReader(source, agent, count(1)).condition(parse_fragment(source, "lone_condition"))


def _check_size(source: Source) -> Source:
    if len(source.text) > limits.FILE_CHARACTERS:
        raise too_large(source.name)
    return source


class _SpecLoader:
    def __init__(self, read: Loader) -> None:
        self.read = read
        self.sources: dict[tuple[str, str], Source] = {}
        self.problems: list[Diagnostic] = []
        self.wildcard_ids = count(1)

    def theory(self, spec: Source) -> Theory:
        statements = list(self._statements(spec))
        agent = self._agent(spec, statements)
        builder = TheoryBuilder()
        for source, tree in statements:
            if tree.data != "agent" and (tree.data != "query" or source is spec):
                try:
                    builder.add(TreeReader(source, agent, self.wildcard_ids), tree)
                except DylogError as error:
                    self.problems += error.diagnostics
        # With a statement missing, the checks would blame what depends on it.
        self._stop_at_errors()
        theory = builder.theory(agent, list(self.sources.values()))
        self.problems += check(theory)
        self._stop_at_errors()
        return replace(theory, warnings=tuple(self._in_order(self.problems)))

    def _statements(self, source: Source) -> Iterator[tuple[Source, Node]]:
        """A used file's statements take the place of its first `use`."""
        self.sources[source.name, source.text] = _check_size(source)
        for tree in parse_statements(source, self.problems):
            if tree.data != "use":
                yield source, tree
            elif used := self._use(source, tree):
                yield from self._statements(used)

    def _use(self, source: Source, tree: Node) -> Source | None:
        reader, token = TreeReader(source, _NO_AGENT, self.wildcard_ids), tree.children[1]
        assert isinstance(token, str)
        library = token.type == "NAME"
        try:
            if library and source.text.startswith(SUFFIX, token.end_pos):
                raise reader.error(token, "the name of a file goes in quotes", f'write `use "{token}{SUFFIX}".`')
            used = _check_size(self.read(str(token) if library else reader.text(token), source, library))
            if (used.name, used.text) in self.sources:
                return None
            if len(self.sources) >= limits.FILES:
                raise DylogError(f"a spec may be made of at most {limits.FILES} files")
        except DylogError as error:
            self.problems += [replace(d, span=d.span or reader.span(token)) for d in error.diagnostics]
            return None
        return used

    def _agent(self, spec: Source, statements: list[tuple[Source, Node]]) -> Struct:
        """A used file may repeat the spec's `agent`, so that one spec can build on another."""
        declared = [(source, tree) for source, tree in statements if tree.data == "agent"]
        declared.sort(key=lambda pair: pair[0] is not spec)
        if not (declared and declared[0][0] is spec) and not self.problems:
            message = f"{code(spec.name)} does not say whose view it describes"
            hint = "begin with `agent NAME.`; a library is checked through a spec that uses it"
            self.problems.append(Diagnostic(message, Span(spec, 0, 0), hint))
        found: list[tuple[Struct, Span]] = []
        for source, tree in declared:
            reader = TreeReader(source, _NO_AGENT, self.wildcard_ids)
            try:
                agent, span = reader.call(subtrees(tree)[0]), reader.span(tree)
                if agent.flags or agent is _NO_AGENT:
                    raise reader.error(
                        subtrees(tree)[0], f"{shown(agent)} cannot be an agent's name", "try `agent me.`"
                    )
                if found and (agent is not found[0][0] or any(s.source is source for _, s in found)):
                    raise duplicate_error("a spec describes one agent, and this is a second `agent`", span, found[0][1])
                found.append((agent, span))
            except DylogError as error:
                self.problems += error.diagnostics
        return found[0][0] if found else _NO_AGENT

    def _stop_at_errors(self) -> None:
        errors = self._in_order(p for p in self.problems if p.severity == "error")
        if len(errors) > limits.ERRORS:
            errors[limits.ERRORS :] = [Diagnostic(f"there are more errors after these {limits.ERRORS}")]
        if errors:
            raise DylogError(errors)

    def _in_order(self, problems: Iterable[Diagnostic]) -> list[Diagnostic]:
        files = {source: position for position, source in enumerate(self.sources.values())}
        return sorted(
            dict.fromkeys(problems),
            key=lambda p: (files.get(p.span.source, -1), p.span.start) if p.span else (-1, 0),
        )
