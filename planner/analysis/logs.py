"""Parses the log of a conversation, from text, dylog's JSON or a HAR file, and checks it against a protocol."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

import msgspec

from planner.importers.har import archive
from planner.language import limits, parse_term
from planner.language.files import read_source, too_large
from planner.language.messages import one_typo_apart
from planner.model.ast.theory import AFTER, Query, Theory
from planner.model.conformance import Conformance, Logged
from planner.model.diagnostics import Diagnostic, DylogError, Source
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, show
from planner.model.results import EntryKind
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from planner.verifier.conformance.check import conformance
from planner.verifier.conformance.log import Log

_TEXT = r'"(?:[^"\\]|\\.)*"'
_INPUT = re.compile(rf"\$(\w+)(?:\.(?:\w+|…|{_TEXT}))*")
_PIECE = re.compile(
    rf"{_TEXT}|(?P<masked><from [^>]*>|<secret>|<text>|…|\b_\b)"
    rf"|(?P<input>{_INPUT.pattern})|(?P<arrow>->)|(?P<comment>%.*)"
)


class _Record(msgspec.Struct):
    """What `run`, `society` and `history ID` print with --json."""

    trace: list[str] | None = None
    dropped: list[object] | None = None
    agent: str | None = None
    conversations: list[_Record] = []


def read_log(
    path: str, theory: Theory, as_sent: bool = False, strict: bool = False, servers: Mapping[str, str] = {}
) -> Log:
    """Keeps the entries that the theory's agent has a part in. A `strict` log is taken to leave no step out."""
    source = read_source(path, archive.CHARACTERS)
    if archive.is_har(source):
        from planner.analysis.har_log import har_log

        return har_log(source, theory, servers)
    if servers:
        raise DylogError(f"--peer is for a HAR file, and `{path}` is not one")
    if len(source.text) > limits.FILE_CHARACTERS:
        raise too_large(path)
    lines, unit, of_society = source.lines, "line", False
    if source.text.lstrip().startswith("{"):
        record, unit = _record(source), "event"
        of_society = record.dropped is not None or (record.agent == "society" and theory.agent.name != "society")
        lines, as_sent = record.trace or [], as_sent or of_society
    entries = [
        entry
        for number, line in enumerate(lines, 1)
        for entry in _entry(theory, line, number, f"{unit} {number} of {path}", as_sent)
    ]
    kept = [entry for entry in entries if _concerns(theory, entry.term, as_sent)]
    if entries and not kept:
        hint = "a log names each agent as its `agent` statement does"
        raise DylogError(Diagnostic(f"{theory.agent} has no part in any event of {path}", hint=hint))
    others = [entry for entry in entries if not _concerns(theory, entry.term, as_sent)]
    messages = () if of_society else tuple([entry for entry in others if entry.term.key in theory.messages])
    return Log(
        kept,
        as_sent,
        unit,
        frozenset() if strict else _omissions(entries, as_sent, is_trace=unit == "event"),
        frozenset([entry.term.key for entry in others if entry.term.key not in theory.messages]),
        messages,
        tuple([entry for entry in messages if any(_is_typo(theory, party) for party in entry.term.args[:2])]),
    )


def _is_typo(theory: Theory, party: Term) -> bool:
    """A name that the spec has is meant, however like ours it is."""
    name, ours = party if isinstance(party, str) else show(party), show(theory.agent)
    if name.strip().casefold() == ours.casefold():
        return True
    is_known = any(re.search(rf"\b{re.escape(name)}\b", source.text) for source in theory.sources)
    return one_typo_apart(name, ours) and not is_known


def _omissions(entries: list[Logged], as_sent: bool, is_trace: bool) -> frozenset[EntryKind]:
    """A trace of dylog's own leaves nothing out, but that of a society does not say whose a step is."""
    if is_trace and not as_sent:
        return frozenset()
    may_time_out = not is_trace or any(entry.term.key == AFTER for entry in entries)
    return frozenset(["action", "sense", "after"] if may_time_out else ["action", "sense"])


def _record(source: Source) -> _Record:
    try:
        record = msgspec.json.decode(source.text, type=_Record)
    except msgspec.DecodeError as error:
        raise DylogError(f"`{source.name}` is not a log: {error}") from None
    record = record.conversations[0] if len(record.conversations) == 1 else record
    if record.trace is None:
        hint = "save what `dylog run`, `dylog society` or `dylog history ID` prints with --json"
        raise DylogError(Diagnostic(f"`{source.name}` has no `trace`", hint=hint))
    return record


def _entry(theory: Theory, line: str, number: int, place: str, as_sent: bool) -> Iterator[Logged]:
    """No error repeats the line, which may hold a secret."""
    text = _PIECE.sub(lambda piece: "" if piece["comment"] else piece[0], line).strip().removesuffix(".")
    if not text:
        return
    marked, masks = _blanked(theory, text, as_sent)
    try:
        terms = [parse_term(part, theory.agent) for part in marked.split("\0")]
    except DylogError:
        terms = []
    if len(terms) not in (1, 2) or not isinstance(terms[0], Struct) or not terms[0].name.isidentifier():
        hint = "write one a line, as in `offer(shop, buyer, 12)`, `look(door) -> open` or `after(30)`"
        raise DylogError(Diagnostic(f"{place} is not an event", hint=hint))
    for part in [part for term in terms for part in t.subterms(term) if isinstance(part, Struct)]:
        _check_value(theory, part, place)
    if any(var.name != "_" for var in t.variables(*terms)):
        hint = "begin a name with a small letter, put a text in quotes, and write `_` for a value that is not known"
        raise DylogError(Diagnostic(f"{place} has a variable, which would match anything", hint=hint))
    if terms[1:] and terms[0].key in (*theory.messages, AFTER):
        raise DylogError(f"{place} has an outcome after `->`, which only a sensing action has")
    blanks = [t.Var("_", 10**6 + index) for index in range(len(masks))]
    unused = iter(blanks)
    terms = [t.rename(term, lambda _: next(unused)) for term in terms]
    assert isinstance(terms[0], Struct)
    yield Logged(terms[0], terms[1] if terms[1:] else None, text, number, dict(zip(blanks, masks, strict=True)))


def _blanked(theory: Theory, text: str, as_sent: bool) -> tuple[str, list[tuple[str, ...]]]:
    """The text with `_` for each mask and a NUL for the arrow, and those of our inputs that each mask names."""
    masks: list[tuple[str, ...]] = []

    def blank(piece: re.Match[str]) -> str:
        ours = [found[0][1:] for found in _INPUT.finditer(piece[0]) if found[1] in theory.inputs]
        if piece["masked"] or (piece["input"] and (piece[0].endswith("…") or (as_sent and not ours))):
            masks.append(tuple([name for name in ours if not name.endswith("…")]))
            return "_"
        return "\0" if piece["arrow"] else piece[0]

    return _PIECE.sub(blank, text), masks


def _check_value(theory: Theory, part: Struct, place: str) -> None:
    if part.name == t.INPUT and part.args[0] not in theory.inputs:
        raise DylogError(f"{place} has ${part.args[0]}, which is no input of {theory.sources[0].name}")
    if part.name in (t.TYPED, t.RANGE, t.TOPIC, *t.ARITHMETIC):
        raise DylogError(f"{place} has a type or a calculation where a value should be")


def _concerns(theory: Theory, event: Struct, as_sent: bool) -> bool:
    """A log of what was sent has the actions of all agents, and does not say whose each is."""
    ends: tuple[Term, ...] = event.args[:2]
    is_ours = len(ends) == 2 and (theory.agent in ends or not all(map(t.is_ground, ends)))
    return is_ours or not (as_sent or event.key in theory.messages)


def conforms(theory: Theory, query: Query, log: Log, timeout: float = 30) -> Conformance:
    return conformance(Problem(theory, query), log, Budget(timeout))
