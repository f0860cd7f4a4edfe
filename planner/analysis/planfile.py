"""Plan files: versioned JSON that holds a plan's graph and the text of the spec that it was made for.

Reading one checks its form alone. Only the verifier can say whether the plan is any good.
"""

import codecs
import os
import posixpath
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, TypeVar

import msgspec

from planner.analysis.load import with_warnings
from planner.importers.arazzo.markers import is_imported
from planner.importers.services import imported_source, with_marks
from planner.language import load, parse_condition, parse_term
from planner.language.services import Mentions
from planner.model.ast.theory import Condition, Query, Theory, terms_in
from planner.model.diagnostics import IMPORTED, Diagnostic, DylogError, Source
from planner.model.logic.terms import INPUT, Struct, Term, Var, show, subterms
from planner.model.plans import graph as plans
from planner.model.plans.graph import Plan, PlanGraph

FORMAT, VERSION = "dylog-plan", 1
MOST_BYTES = 64_000_000
_VARIABLE = re.compile(r'("(?:[^"\\]|\\.)*"|%.*|[$.]\w+|\b[BMU]\b)|\b[A-Z]\w*')  # the group is what to pass over
_REMAKE = "make the plan again with `dylog plan SPEC -o FILE`"

T = TypeVar("T")
_Index = Annotated[int, msgspec.Meta(ge=0)]


class _Record(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, tag_field="node"):
    pass


class _Part(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class _Arm(_Part):
    on: str
    next: _Index
    binds: tuple[str, ...] = ()


class _Case(_Part):
    next: _Index
    guard: str | None = None
    binds: tuple[str, ...] = ()


class _Act(_Record, tag="act"):
    event: str
    next: _Index
    carries: tuple[str, ...] | None = None


class _Sense(_Record, tag="sense"):
    event: str
    arms: list[_Arm]
    carries: tuple[str, ...] | None = None


class _Wait(_Record, tag="wait"):
    arms: list[_Arm]


class _Branch(_Record, tag="branch"):
    cases: list[_Case]


class _Let(_Record, tag="let"):
    next: _Index
    values: dict[str, str] = {}
    tests: dict[str, str] = {}


class _End(_Record, tag="end"):
    pass


_Node = _Act | _Sense | _Wait | _Branch | _Let | _End


class _Source(_Part):
    """`uses` and `libraries` give the position in the file's sources of what each of its `use` statements names."""

    name: str
    text: str
    library: bool = False
    uses: dict[str, _Index] = {}
    libraries: dict[str, _Index] = {}
    role: str | None = None


class _Header(msgspec.Struct):
    format: str = ""
    version: int = 0


class _File(_Part):
    format: str
    version: int
    query: str
    nodes: Annotated[list[_Node], msgspec.Meta(min_length=1)]
    sources: Annotated[list[_Source], msgspec.Meta(min_length=1)]
    linear: bool = False


def dump(plan: Plan) -> bytes:
    nodes = [_write_node(node) for node in plan.graph.nodes]
    file = _File(FORMAT, VERSION, plan.query.name, nodes, _write_sources(plan.theory), plan.graph.linear)
    return msgspec.json.format(msgspec.json.encode(file), indent=2) + b"\n"


def read(path: str | os.PathLike[str]) -> Plan:
    name = os.fspath(path)
    try:
        with open(name, "rb") as file:
            return parse(file.read(MOST_BYTES + 1), name)
    except OSError as error:
        raise DylogError(f"cannot read the plan `{name}`: {error.strerror}") from None


def parse(data: bytes, name: str) -> Plan:
    file = _decode(data, name)
    try:
        theory = _read_sources(file.sources)
    except DylogError as error:
        raise DylogError([*_damaged(name, "the spec inside it has errors").diagnostics, *error.diagnostics]) from None
    if file.query not in theory.queries:
        raise _damaged(name, f"the spec inside it has no query called `{file.query}`")
    nodes = []
    for index, record in enumerate(file.nodes):
        try:
            nodes.append(_NodeReader(theory, f"node {index}", len(file.nodes)).node(record))
        except DylogError as error:
            raise _damaged(name, f"in node {index}, {error.diagnostics[0].message}") from None
    graph = PlanGraph(tuple(nodes), file.linear)
    for term in (*graph.terms(), *[term for condition in graph.conditions() for term in terms_in(condition)]):
        for part in subterms(term):
            if isinstance(part, Struct) and part.name == INPUT and part.args[0] not in theory.inputs:
                raise _damaged(name, f"it reads `{show(part)}`, which is no input of the spec inside it")
    return Plan(theory, theory.queries[file.query], graph)


def require_same_text(plan: Plan, theory: Theory, name: str = "the plan") -> None:
    """Refuses a plan that was made for any text but that of this spec and of all that it uses."""
    made, now = plan.theory.sources, theory.sources
    if made[0].role != now[0].role and made[0].text == now[0].text:
        raise DylogError(f"{name} was made for the role {made[0].role}, not for {now[0].role}")
    changed = [new for old, new in zip(made, now, strict=False) if _comparable(old) != _comparable(new)]
    if changed or len(made) != len(now):
        culprit = (changed or now)[0].name
        raise DylogError(Diagnostic(f"{name} was made for other text than `{culprit}` has now", hint=_REMAKE))


def _comparable(source: Source) -> str:
    """The importer chooses the names of a workflow's variables, and a plan stays valid when it chooses others."""
    if not is_imported(source):
        return source.text
    numbers: dict[str, str] = {}
    return _VARIABLE.sub(lambda x: x[1] or numbers.setdefault(x[0], f"<{len(numbers)}>"), source.text)


def query_in(plan: Plan, theory: Theory, wanted: str | None, name: str = "the plan") -> Query:
    """The query of this spec that the plan was made for, which must be the one wanted, if any is."""
    require_same_text(plan, theory, name)
    if wanted not in (None, plan.query.name):
        raise DylogError(f"{name} was made for the query {plan.query.name}, not for {wanted}")
    return theory.query(plan.query.name)


def is_marked(path: str) -> bool:
    """Whether the file says that it is a plan."""
    return f'"{FORMAT}"'.encode() in _contents(path)


def looks_like_plan(path: str) -> bool:
    """Whether a file that may be a spec, a workflow or a plan is a plan, however damaged."""
    return is_marked(path) or (path.endswith(".json") and b'"arazzo"' not in _contents(path))


def _contents(path: str) -> bytes:
    if path.endswith(".dylog") or not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        return file.read(MOST_BYTES)


def _damaged(name: str, problem: str) -> DylogError:
    return DylogError(Diagnostic(f"the plan `{name}` is damaged: {problem}", hint=_REMAKE))


def _decode(data: bytes, name: str) -> _File:
    if len(data) > MOST_BYTES:
        raise DylogError(f"`{name}` is too large: a plan file may have {MOST_BYTES:,} bytes")
    data = data.removeprefix(codecs.BOM_UTF8)
    foreign = Diagnostic(f"`{name}` is not a plan file", hint="`dylog plan SPEC -o FILE` writes one")
    try:
        header = msgspec.json.decode(data, type=_Header)
    except (ValueError, RecursionError) as error:
        reason = f"{foreign.message}, or is damaged: {error}" if data.lstrip().startswith(b"{") else foreign.message
        raise DylogError(replace(foreign, message=reason)) from None
    if header.format != FORMAT:
        raise DylogError(foreign)
    if header.version != VERSION:
        problem = f"the plan `{name}` has format version {header.version}, and this dylog reads version {VERSION}"
        raise DylogError(Diagnostic(problem, hint=_REMAKE))
    try:
        return msgspec.json.decode(data, type=_File)
    except ValueError as error:
        raise _damaged(name, str(error)) from None


def _write_sources(theory: Theory) -> list[_Source]:
    """Loads the spec once more, from memory, to see which source each `use` names.

    Names are rebuilt from the `use` statements, so that none depends on where the spec lies.
    """
    spec = theory.sources[0]
    records = {spec: _Source(os.path.basename(spec.name), spec.text, role=spec.role)}

    def serve(name: str, user: Source | None, library: bool) -> Source:
        if user is None:
            return spec
        used = _used(theory, name, user, library)
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(records[user].name), name))
        beside += IMPORTED * used.name.endswith(IMPORTED)
        records.setdefault(used, _Source(used.name if library else beside, used.text, used.is_library))
        (records[user].libraries if library else records[user].uses)[name] = list(records).index(used)
        return used

    def serve_services(mentions: Mentions) -> Source:
        made = imported_source(theory.sources)
        assert made
        records[made] = _Source(posixpath.basename(mentions.uses[0].file) + IMPORTED, made.text)
        return made

    load(spec.name, serve, serve_services)
    return list(records.values())


def _used(theory: Theory, name: str, user: Source, library: bool) -> Source:
    path = os.path.realpath(os.path.join(os.path.dirname(user.name), name))
    for source in theory.sources:
        if library and source.is_library and posixpath.basename(source.name) == f"{name}.dylog":
            return source
        if not library and not source.is_library and os.path.realpath(source.name.removesuffix(IMPORTED)) == path:
            return source
    raise DylogError(f"`{name}` has moved since the spec was read; load the spec again")


def _read_sources(records: list[_Source]) -> Theory:
    sources = [Source(record.name, record.text, record.library, role=record.role) for record in records]

    def serve(name: str, user: Source | None, library: bool) -> Source:
        if user is None:
            return sources[0]
        record = records[sources.index(user)]
        position = (record.libraries if library else record.uses).get(name, len(sources))
        if position >= len(sources):
            raise DylogError(f"the plan does not hold the text of `{name}`")
        return sources[position]

    def serve_services(mentions: Mentions) -> Source:
        if (made := imported_source(sources)) is None:
            raise DylogError(f"the plan does not hold what was imported from `{mentions.uses[0].file}`")
        return with_marks(made, mentions.uses)

    theory = load(sources[0].name, serve, serve_services)
    made = [source for source in theory.sources if source.name.endswith(IMPORTED) or is_imported(source)]
    return with_warnings(theory, made, ())


def _write_node(node: plans.Node) -> _Node:
    match node:
        case plans.Act():
            return _Act(show(node.event), node.next, node.carries)
        case plans.Sense():
            return _Sense(show(node.event), _write_arms(node.arms), node.carries)
        case plans.Wait():
            return _Wait(_write_arms(node.arms))
        case plans.Branch():
            return _Branch([_Case(c.next, c.guard.span.text if c.guard else None, _names(c.binds)) for c in node.cases])
        case plans.Let():
            values = {var.name: show(term) for var, term in node.values}
            return _Let(node.next, values, {var.name: test.span.text for var, test in node.tests})
    return _End()


def _write_arms(arms: tuple[plans.Arm, ...]) -> list[_Arm]:
    return [_Arm(show(arm.pattern), arm.next, _names(arm.binds)) for arm in arms]


def _names(registers: tuple[Var, ...]) -> tuple[str, ...]:
    return tuple([var.name for var in registers if var.name != "_"])


class _NodeReader:
    def __init__(self, theory: Theory, place: str, count: int) -> None:
        self.agent, self.types, self.place, self.count = theory.agent, theory.types, place, count

    def node(self, record: _Node) -> plans.Node:
        match record:
            case _Act():
                return plans.Act(self.event(record.event), self.target(record.next), record.carries)
            case _Sense():
                return plans.Sense(self.event(record.event), self.arms(record.arms), record.carries)
            case _Wait():
                return plans.Wait(self.arms(record.arms))
            case _Branch():
                return plans.Branch(tuple([self.case(case) for case in record.cases]))
            case _Let():
                values, tests = self.written(record.values, self.term), self.written(record.tests, self.condition)
                return plans.Let(values, tests, self.target(record.next))
        return plans.End()

    def arms(self, arms: list[_Arm]) -> tuple[plans.Arm, ...]:
        return tuple(
            [plans.Arm(self.pattern(a.on), tuple(map(self.register, a.binds)), self.target(a.next)) for a in arms]
        )

    def case(self, case: _Case) -> plans.Case:
        guard = None if case.guard is None else self.condition(case.guard)
        return plans.Case(guard, self.target(case.next), tuple(map(self.register, case.binds)))

    def written(self, texts: dict[str, str], parse: Callable[[str], T]) -> tuple[tuple[Var, T], ...]:
        return tuple([(self.register(name), parse(text)) for name, text in texts.items()])

    def target(self, index: int) -> int:
        if index >= self.count:
            raise DylogError(f"the next node is {index}, but the last node is {self.count - 1}")
        return index

    def term(self, text: str) -> Term:
        return parse_term(text, self.agent, self.place)

    def pattern(self, text: str) -> Term:
        return parse_term(text, self.agent, self.place, self.types)

    def condition(self, text: str) -> Condition:
        return parse_condition(text, self.agent, self.place)

    def event(self, text: str) -> Struct:
        term = self.term(text)
        if not isinstance(term, Struct) or not term.name.isidentifier():
            raise DylogError(f"`{show(term)}` is not an action or a message")
        return term

    def register(self, text: str) -> Var:
        term = self.term(text)
        if not isinstance(term, Var) or term.name == "_":
            raise DylogError(f"`{show(term)}` is not a variable")
        return term
