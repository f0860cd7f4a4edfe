"""Loads a spec: follows each `use`, parses every file, builds the theory and runs the static checks."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

from planner.language import clock, limits
from planner.language.checks import check
from planner.language.files import SUFFIX, read_file, too_large
from planner.language.messages import code, shown, warning
from planner.language.policies import as_guarded
from planner.language.services import Importer, Mentions, no_importer
from planner.language.syntax.errors import starts_line
from planner.language.syntax.expressions import TreeReader, Vocabulary
from planner.language.syntax.lexer import join_fields, scan
from planner.language.syntax.parser import Node, parse_fragment, parse_statements, subtrees, word
from planner.language.syntax.statements import TheoryBuilder
from planner.language.syntax.type_reader import TypeReader
from planner.language.systems import NO_AGENT, OF_THE_WHOLE, IsSystem, SystemFile, agent_named
from planner.model.ast.theory import Condition, Theory
from planner.model.diagnostics import Diagnostic, DylogError, Source, Span
from planner.model.logic.terms import Struct, Term, Type

Loader: TypeAlias = Callable[[str, Source | None, bool], Source]
"""Takes a name as written, the source whose `use` names it (None for the spec), and whether it is a library's."""

_NEEDS_SYSTEM = "a file of several roles says `system NAME.`"
_DOT_IN_WORD = re.compile(r'[^\s.]\.(?!dylog")[^\s\d.]')  # spares most specs a second scan


def load(name: str, read: Loader = read_file, importer: Importer = no_importer) -> Theory:
    """Raises DylogError with every error that it can find at once."""
    return _load(read(name, None, False), read, importer)


def load_text(text: str, name: str = "<spec>", importer: Importer = no_importer, read: Loader = read_file) -> Theory:
    """The same for a spec in memory. A quoted `use` is looked for beside `name`."""
    text = io.StringIO(text.removeprefix("\ufeff"), newline=None).read()
    return _load(Source(name, text), read, importer)


def load_draft(spec: Source, read: Loader, importer: Importer) -> Theory:
    """The statements that can be read, unchecked. An editor takes types from it; nothing may be proved of it."""
    return _DraftLoader(read, importer, has_fields=True).unchecked(spec)


def _load(spec: Source, read: Loader, importer: Importer) -> Theory:
    """`X.name` can also end one statement and begin the next. That holds in a spec that is valid with no newer form."""
    loader, errors = _SpecLoader(read, importer, has_fields=True), None
    try:
        theory = loader.theory(spec)
    except IsSystem:
        raise
    except DylogError as error:
        errors = error
    if dots := loader.ambiguous_dots():
        with suppress(DylogError):
            if not (older := _SpecLoader(read, importer, has_fields=False).theory(spec)).has_json:
                hint = "put a space after it; to read a field, the spec needs a record or its type"
                doubts = [warning("this full stop ends a statement", dot, hint) for dot in dots]
                return replace(older, warnings=(*doubts[: limits.WARNINGS], *older.warnings))
    if errors:
        raise errors
    return theory


def parse_term(text: str, agent: Struct, name: str = "<term>", types: Mapping[str, Type] | None = None) -> Term:
    """Finds errors of syntax alone. With the spec's `types`, it reads a pattern."""
    source = _check_size(Source(name, text))
    read, tree = TreeReader(source, agent, Vocabulary(TypeReader(types))), parse_fragment(source, "lone_term")
    return read.term(tree) if types is None else read.pattern(tree)


def parse_condition(text: str, agent: Struct, name: str = "<condition>") -> Condition:
    """Finds errors of syntax alone."""
    source = _check_size(Source(name, text))
    return TreeReader(source, agent, Vocabulary()).condition(parse_fragment(source, "lone_condition"))


def _check_size(source: Source) -> Source:
    if len(source.text) > limits.FILE_CHARACTERS:
        raise too_large(source.name)
    return source


def _defines(statement: Node, name: str) -> bool:
    """Whether it is about an atom of this name, as a clause or a law is."""
    heads = [] if statement.data in ("query", "agent", "rule") else subtrees(statement)
    return any(
        head.data == "call" and head.children == [name]
        for head in heads[: None if statement.data in ("local", "abducible") else 1]
    )


def _misplaced(read: TreeReader, tree: Node) -> None:
    if tree.data == "system":
        raise read.error(
            tree.children[0], "a system cannot be a part of another file", "move what both need to a third"
        )
    raise read.error(tree.children[0], "`channel` belongs in the file of a system", _NEEDS_SYSTEM)


class _SpecLoader:
    def __init__(self, read: Loader, importer: Importer, has_fields: bool) -> None:
        self.read, self.importer, self.has_fields = read, importer, has_fields
        self.sources: dict[tuple[str, str], Source] = {}
        self.problems: list[Diagnostic] = []
        self.vocabulary = Vocabulary()
        self._played: dict[Source, Node] = {}  # the file that a role is taken from, with the words that name it

    def theory(self, spec: Source) -> Theory:
        theory = self.unchecked(spec)
        self.problems += check(theory)
        self._stop_at_errors()
        return replace(as_guarded(clock.with_readings(theory)), warnings=tuple(self._in_order(self.problems)))

    def unchecked(self, spec: Source) -> Theory:
        trees = self._parsed(spec)
        whole = self._system_file(spec, trees)
        common, own = [list(self._statements(spec, part)) for part in (whole.statements if whole else ([], trees))]
        statements = common + own
        agent = self._agent(spec, statements, whole)
        self.vocabulary.defines_rest = any(_defines(tree, "rest") for _, tree in statements)
        if any(tree.data == "service" for _, tree in statements):
            statements, self.vocabulary.has_new_form = self._with_services(agent, statements), True
        builder = TheoryBuilder()
        for source, tree in statements:
            if tree.data == "type_definition":
                self._read(self.vocabulary.types.declare, source, agent, tree)
        for source, tree in statements:
            if tree.data in OF_THE_WHOLE:
                self._read(_misplaced, source, agent, tree)
            elif tree.data != "agent" and (tree.data != "query" or source is spec or self._is_played(source, tree)):
                self._read(builder.add, source, agent, tree)
        # With a statement missing, the checks would blame what depends on it.
        self._stop_at_errors()
        placed = [(TreeReader(source, agent, self.vocabulary).span(tree), tree) for source, tree in common]
        system = whole.system(placed, self._of_others(spec, whole)) if whole else None
        theory = replace(builder.theory(agent, list(self.sources.values()), self.vocabulary), system=system)
        return clock.with_clock(theory)

    def _of_others(self, spec: Source, whole: SystemFile) -> list[Node] | None:
        """Their files and errors are not this role's. None if some cannot be read, as from a plan of this role."""
        loader = _SpecLoader(self.read, self.importer, self.has_fields)
        trees = [tree for _, tree in loader._statements(spec, whole.of_others)]
        return None if loader.problems else trees

    def _with_services(self, agent: Struct, statements: list[tuple[Source, Node]]) -> list[tuple[Source, Node]]:
        """Their text comes first, so that no other declaration of a message can hide its forms."""
        mentions = Mentions()
        for source, tree in statements:
            self._read(mentions.add, source, agent, tree)
        self._stop_at_errors()
        made = self.importer(mentions)
        return [
            *self._statements(made, self._parsed(made)),
            *[each for each in statements if each[1].data != "service"],
        ]

    def _read(self, add: Callable[[TreeReader, Node], None], source: Source, agent: Struct, tree: Node) -> None:
        try:
            add(TreeReader(source, agent, self.vocabulary), tree)
        except DylogError as error:
            self.problems += error.diagnostics

    def ambiguous_dots(self) -> list[Span]:
        """The dot of each field, unless a brace shows that the spec is no older than fields."""
        sources = [source for source in self.sources.values() if _DOT_IN_WORD.search(source.text)]
        lexemes = [(source, lexeme) for source in sources for lexeme in join_fields(scan(source.text))]
        if any(lexeme.text == "{" for _, lexeme in lexemes):
            return []
        return [Span(source, x.start, x.start + 1) for source, x in lexemes if x.kind == "FIELD"]

    def _parsed(self, source: Source) -> list[Node]:
        self.sources[source.name, source.text] = _check_size(source)
        return list(parse_statements(source, self.problems, self.has_fields))

    def _system_file(self, spec: Source, trees: list[Node]) -> SystemFile | None:
        if not any(tree.data == "system" for tree in trees) and spec.role is None:
            if self.problems and any(x.text == "system" and starts_line(spec, x) for x in scan(spec.text)):
                self._stop_at_errors()  # the heading is at fault, and each role would be blamed as a second `agent`
            return None
        self._stop_at_errors()
        if not any(tree.data == "system" for tree in trees):
            raise DylogError(f"{code(spec.name)} is no system, so it has no role {code(str(spec.role))}")
        return SystemFile(spec, trees, self.vocabulary)

    def _statements(self, source: Source, trees: list[Node]) -> Iterator[tuple[Source, Node]]:
        """A used file's statements take the place of its first `use`. Those of a role's file follow its `agent`."""
        for tree in trees:
            named = next(tree.find_data("role_file"), None) if tree.data == "agent" else None
            if tree.data != "use":
                yield source, tree
            if (tree.data == "use" or named) and (used := self._use(source, named or tree)):
                self._played |= {used: named} if named else {}
                yield from self._statements(used, self._parsed(used))

    def _is_played(self, source: Source, query: Node) -> bool:
        named = self._played.get(source)
        return named is not None and named.children[3:] in ([], [word(query, 1)])

    def _use(self, source: Source, tree: Node) -> Source | None:
        reader, token = TreeReader(source, NO_AGENT, self.vocabulary), tree.children[1]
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

    def _agent(self, spec: Source, statements: list[tuple[Source, Node]], whole: SystemFile | None) -> Struct:
        """A used file may repeat the spec's `agent`, so that one spec can build on another."""
        declared = [(source, tree) for source, tree in statements if tree.data == "agent"]
        declared.sort(key=lambda pair: pair[0] is not spec)
        if not (declared and declared[0][0] is spec) and not self.problems:
            message = f"{code(spec.name)} does not say whose view it describes"
            hint = "begin with `agent NAME.`; a library or a role is checked through the spec or system that uses it"
            self.problems.append(Diagnostic(message, Span(spec, 0, 0), hint))
        found: list[tuple[Struct, Span]] = []
        for source, tree in declared:
            reader = TreeReader(source, NO_AGENT, self.vocabulary)
            try:
                first, *others = [call for call in subtrees(tree) if call.data == "call"]
                agent, span = whole.agent if whole and source is spec else agent_named(reader, first), reader.span(tree)
                if others and not (whole and source is spec):
                    raise reader.error(others[0], "a spec describes one agent", _NEEDS_SYSTEM)
                if found and source in self._played and agent is not found[0][0]:
                    hint = "give both one name, or leave `agent` out of the file"
                    problem = f"this file is of {shown(agent)}, but is named as the role of {shown(found[0][0])}"
                    raise DylogError(Diagnostic(problem, span, hint, also=(("it is named here", found[0][1]),)))
                if found and (agent is not found[0][0] or any(s.source is source for _, s in found)):
                    problem, also = (
                        "a spec describes one agent, and this is a second `agent`",
                        ("the first is here", found[0][1]),
                    )
                    raise DylogError(Diagnostic(problem, span, None if whole else _NEEDS_SYSTEM, also=(also,)))
                found.append((agent, span))
            except DylogError as error:
                self.problems += error.diagnostics
        return found[0][0] if found else NO_AGENT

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


class _DraftLoader(_SpecLoader):
    def _stop_at_errors(self) -> None:
        self.problems.clear()
