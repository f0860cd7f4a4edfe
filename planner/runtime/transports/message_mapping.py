"""Maps a plan's messages to MCP or A2A calls, and their results to replies, by the rules of the peers' file."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from planner.language import parse_term
from planner.model.diagnostics import DylogError
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import Fixed, from_decimal, read_decimal, read_time
from planner.model.logic.terms import Struct, Term, Var, show
from planner.runtime import limits
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Failure, Job, PeerStatus, Receipt
from planner.runtime.message_ids import message_id
from planner.runtime.transports.peers_file import Call, agent_named
from planner.runtime.wire import term_json, term_python
from planner.runtime.wire.term_json import Malformed

_SELF = Struct("self")
_PLACEHOLDER = re.compile(r"\{([^\W\d]\w*)(?::(name|int|decimal|time|text|bool))?\}")
_MAX_EXACT_DOUBLE = 2**53  # beyond this a double no longer tells one integer from the next
Bindings = dict[Var, Term]


class Rule(NamedTuple):
    call: Call
    pattern: Struct
    replies: list[tuple[dict[str, Any], list[Struct]]]


class Mapping:
    def __init__(self, peer: str, calls: list[Call], fields: set[str]) -> None:
        self._peer, self._fields = agent_named(peer), fields
        self.rules = []
        for number, call in enumerate(calls, 1):
            try:
                self.rules.append(self._rule(call))
            except DylogError as error:
                raise DylogError(f"peer {peer}, call {number}: {error.diagnostics[0].message}") from None

    def _rule(self, call: Call) -> Rule:
        pattern = _message(call.message, _SELF, self._peer)
        bound = set(t.variables(pattern))
        _require_bound(_placeholders([call.arguments, call.text, call.data]), bound)
        replies = [(reply.when, [_message(m, self._peer, _SELF) for m in reply.messages]) for reply in call.replies]
        for when, messages in replies:
            if unknown := set(when) - self._fields:
                raise DylogError(
                    f"`when` has `{min(unknown)}`, but a result has only {', '.join(sorted(self._fields))}"
                )
            _require_bound(iter(t.variables(*messages)), bound | set(_placeholders(when)))
        return Rule(call, pattern, replies)

    def may_cover(self, message: Struct) -> bool:
        """For a message of the plan, whose variables and inputs have no value yet."""
        return any(_overlap(rule.pattern, message) for rule in self.rules)

    def find(self, job: Job) -> tuple[Rule, Bindings] | None:
        for rule in self.rules:
            bindings: Bindings = {}
            if _bind(_as_agent(rule.pattern, job.message.term.args[0]), job.message.term, bindings):
                return rule, bindings
        return None

    def receipt(
        self, job: Job, rule: Rule, bindings: Bindings, result: dict[str, Any], memo: str = ""
    ) -> Receipt | Failure:
        """The first reply whose `when` fits. A failure fits only a `when` that names `error`."""
        standing: PeerStatus = "ended"
        if not rule.replies and not result["error"]:
            return Receipt((), standing, memo)
        for when, messages in rule.replies:
            found = dict(bindings)
            if _fits({"error": False} | when, result, found):
                terms = [term_python.fill(_as_agent(m, job.message.term.args[0]), found) for m in messages]
                numbered = enumerate([term for term in terms if isinstance(term, Struct)], 1)
                replies = [Message(term, message_id(job.message.id, n), None, job.message.id) for n, term in numbered]
                return Receipt(tuple(replies), standing, memo)
        what = "reported an error, which" if result["error"] else "gave a result that"
        return Failure("failed", f"the peer {what} no `when` of its call matches", str(result))


def _message(text: str, sender: Struct, receiver: Struct) -> Struct:
    message = parse_term(text, _SELF)
    if not isinstance(message, Struct) or message.args[:2] != (sender, receiver) or message.flags & ~t.OPEN:
        raise DylogError(f"`{text}` must be a message from {sender} to {receiver}, made of data and variables")
    return message


def _as_agent(term: Term, agent: Term) -> Term:
    if term is _SELF:
        return agent
    return Struct(term.name, tuple([_as_agent(a, agent) for a in term.args])) if isinstance(term, Struct) else term


def _placeholders(template: object) -> Iterator[Var]:
    if isinstance(template, str):
        yield from [Var(name) for name, _ in _PLACEHOLDER.findall(template)]
    elif isinstance(template, dict | list):
        for part in template.values() if isinstance(template, dict) else template:
            yield from _placeholders(part)


def _require_bound(used: Iterator[Var], bound: set[Var]) -> None:
    if unbound := [var.name for var in used if var not in bound]:
        raise DylogError(f"nothing gives {unbound[0]} a value")


def _overlap(pattern: Term, term: Term) -> bool:
    if isinstance(pattern, Var) or isinstance(term, Var) or pattern is _SELF:
        return True
    if isinstance(term, Struct) and term.flags & t.UNEVALUATED and not term_json.is_name(term.name):
        return True
    if isinstance(pattern, Struct) and isinstance(term, Struct):
        return pattern.key == term.key and all(map(_overlap, pattern.args, term.args))
    return pattern == term


def _bind(pattern: Term, term: Term, bindings: Bindings) -> bool:
    if isinstance(pattern, Var):
        return bindings.setdefault(pattern, term) == term
    if isinstance(pattern, Struct) and isinstance(term, Struct) and pattern.key == term.key:
        return all(_bind(a, b, bindings) for a, b in zip(pattern.args, term.args, strict=True))
    return pattern == term


def render(template: Any, bindings: Bindings, doubles: bool = False) -> Any:
    """A placeholder that stands alone keeps its value's type. What is filled in is not looked at again."""
    if isinstance(template, dict):
        return {key: render(part, bindings, doubles) for key, part in template.items()}
    if isinstance(template, list):
        return [render(part, bindings, doubles) for part in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return _plain(bindings[Var(whole[1])], doubles)
    return spell(template, bindings)


def spell(template: str, bindings: Bindings) -> str:
    return _PLACEHOLDER.sub(lambda m: v if isinstance(v := bindings[Var(m[1])], str) else show(v), template)


def _plain(term: Term, doubles: bool) -> Any:
    items, tail = t.split_list(term)
    if tail is t.NIL:
        return [_plain(item, doubles) for item in items]
    if doubles and any(isinstance(part, int) and abs(part) > _MAX_EXACT_DOUBLE for part in t.subterms(term)):
        raise Malformed("A2A carries numbers as doubles, which would round this one")
    if isinstance(term, Fixed):
        return _scalar(term)
    is_name = isinstance(term, Struct) and not term.args and term is not t.TRUE and term is not t.FALSE
    return show(term) if is_name else term_json.to_json(term)


def _scalar(value: Fixed) -> str | float:
    with term_json.refusing():
        text = value.to_text()
    if not value.is_time and len(value.to_decimal().as_tuple().digits) > sys.float_info.dig:
        raise Malformed("the MCP and A2A libraries carry a decimal as a double, which would round this one")
    return text if value.is_time else float(text)


def _fits(pattern: Any, given: Any, bindings: Bindings) -> bool:
    """A table fits an object that has at least its keys."""
    if isinstance(pattern, dict):
        return isinstance(given, dict) and all(k in given and _fits(v, given[k], bindings) for k, v in pattern.items())
    if isinstance(pattern, list):
        alike = isinstance(given, list) and len(given) == len(pattern)
        return alike and all(_fits(a, b, bindings) for a, b in zip(pattern, given, strict=True))
    if isinstance(pattern, str) and (whole := _PLACEHOLDER.fullmatch(pattern)):
        value = _value(given, whole[2], bindings.get(Var(whole[1])))
        return value is not None and _bind(Var(whole[1]), value, bindings)
    return bool(pattern == given) and isinstance(pattern, bool) == isinstance(given, bool)


def _value(given: Any, kind: str | None, known: Term | None) -> Term | None:
    if kind == "name" or (isinstance(given, str) and isinstance(known, Struct)):
        return Struct(given) if isinstance(given, str) and term_json.is_name(given) else None
    if kind == "time" or (isinstance(known, Fixed) and known.is_time):
        return read_time(given) if isinstance(given, str) else None
    if kind == "decimal" or isinstance(known, Fixed):
        return _decimal(given)
    try:
        value = term_json.from_json(_as_plain_json(given, 0))
    except Malformed:
        return None
    kinds = {"int": isinstance(value, int), "text": isinstance(value, str), "bool": isinstance(given, bool)}
    return value if kind is None or kinds[kind] else None


def _decimal(given: Any) -> Term | None:
    """A double gives back the digits that were written if they were few. Longer ones must come in a string."""
    with suppress(ValueError):
        if isinstance(given, float):
            return from_decimal(Decimal(short)) if float(short := f"{given:.{sys.float_info.dig}g}") == given else None
        return read_decimal(str(given)) if isinstance(given, int | str) else None
    return None


def _as_plain_json(given: Any, level: int) -> Any:
    """Makes whole floats integers, and refuses objects: a foreign one is no term, even if it has one key."""
    if isinstance(given, dict) or level > limits.NESTING:
        raise Malformed("not a value")
    if isinstance(given, list):
        return [_as_plain_json(item, level + 1) for item in given]
    return int(given) if isinstance(given, float) and given.is_integer() and abs(given) < _MAX_EXACT_DOUBLE else given
