"""Says the events of a compiled workflow in the workflow's own words: its step ids and its runtime expressions.

To a proof, most values of a workflow are texts that it never looks into, and a criterion on them is a free choice. The
solver's examples for those need not meet the criteria, so only the expression is shown, and no value.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import unquote

from planner.importers.arazzo.ir.binding import KEY_CELL, Binding, HttpCall
from planner.importers.arazzo.ir.evaluate import NO_RESPONSE, evaluate
from planner.importers.arazzo.ir.expr import REPLY, RESPONSE, STATUS, Expr, cell, field_name, response_fields
from planner.importers.arazzo.ir.input_leaves import CREDENTIALS, Leaf
from planner.importers.arazzo.markers import is_imported
from planner.importers.openapi.pointers import Path
from planner.model.ast import theory as n
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, Var, show
from planner.model.results import Explanation, Run

PAUSE = "after the retry's delay"
_COUNTED = {"begin": "begins", "succeed": "succeeds"}
_OPERATORS = {"regex": "matches", "jsonpath": "matches"}


class Words:
    """A plan file has no glosses, so there a step goes by its name in the spec."""

    def __init__(self, theory: n.Theory, binding: Binding) -> None:
        self.theory, self.binding = theory, binding
        self.source = next(source for source in theory.sources if is_imported(source))
        self.replies = {name: call for call in binding.http_calls.values() for name, _ in call.replies}
        self._inputs = {name: leaf for entry in binding.workflows.values() for name, leaf in entry.inputs.items()}
        self._documents = {span.source.text for span in self.source.marks.values()}
        bodies = [clause.body for clauses in theory.procedures.values() for clause in clauses]
        steps = [part for body in bodies for part in n.parts(body) if isinstance(part, n.Step)]
        self._glosses = {_subject(step.term): step.span.gloss.text for step in steps if step.span.gloss.text}

    def is_bookkeeping(self, term: Struct) -> bool:
        return term.name in _COUNTED or term.name in self.binding.computations

    def name(self, term: Struct) -> str:
        """The id of the step that a request or a local action is about."""
        return self._glosses.get(subject := _subject(term), subject[-1])

    def event(self, term: Struct) -> str | None:
        """None if it is no event of the workflow. A message begins with `to PARTY: ` or `from PARTY: `."""
        term = t.plain_struct(term)
        if call := self.binding.http_calls.get(term.name):
            values = _grouped(map(self._argument, call.request.arguments))
            return f"to {call.source}: {self.name(term)}" + f" with {values}" * bool(values)
        if call := self.replies.get(term.name):
            return f"from {call.source}: {self._reply(call, term)}"
        if term.name == "computed" and term.args and show(term.args[0]) in self.binding.computations:
            return "its result"
        if computation := self.binding.computations.get(term.name):
            return f"work out {self.expression(Expr.from_json(computation.formula.value))}"
        match term.name, *term.args:
            case "after", int(seconds):
                return f"after {seconds} s"
            case "after", Var(name=name) if name.startswith("Seconds"):
                return PAUSE
            case (("stop" | "give_up"), _):
                return f"fail at {self.name(term)}"
            case (("begin" | "succeed"), _):
                return f"{self.name(term)} {_COUNTED[term.name]}"
            case "finish", outputs:
                names = ", ".join([str(x.args[0]) for x in t.split_list(outputs)[0] if isinstance(x, Struct)])
                return "complete" + f", with the outputs {names}" * bool(names)
            case "reaches", _, operation, _:
                return f"to {show(operation)}: all of that request"
        return None

    def _reply(self, call: HttpCall, reply: Struct) -> str:
        is_success, status = reply.name == call.replies[0][0], reply.args[2]
        outcome = self._glosses.get(_subject(reply), "success" if is_success else "failure")
        if not isinstance(status, int) or not self.fits(reply):
            return outcome
        return f"{outcome}, " + ("no response" if status == NO_RESPONSE else f"$statusCode {status}")

    def fits(self, reply: Struct) -> bool:
        """Whether its status can give this reply. A proof lets a failure have any status."""
        call, status = self.replies[reply.name], t.plain(reply.args[2])
        criteria = Expr.from_json(call.success).parts
        known = [evaluate(part, lambda _: status) for part in criteria if part.reads() == [STATUS]]
        if reply.name == call.replies[0][0]:
            return all(known)
        return status == NO_RESPONSE or not all(known) or len(known) < len(criteria)

    def fields(self, reply: str) -> list[str]:
        """The part of the response that each value of a reply is read from, as in `pay.body#/receipt`."""
        call = self.replies[reply]
        read = [response_fields(Expr.from_json(value)) for value in dict(call.replies)[reply]]
        return [" and ".join([field_name(self.name(Struct(call.name)), field) for field in each]) for each in read]

    def input(self, name: str) -> str:
        return self._argument(self._inputs[name]) if name in self._inputs else f"${name}"

    def _argument(self, argument: Leaf | list[str]) -> str:
        return _input(argument.name.split(".")) if isinstance(argument, Leaf) else self.expression(cell(*argument))

    def expression(self, expr: Expr, response: str = "$response") -> str:
        """As a workflow writes it, as far as that can be done. `response` names the response that it reads."""
        parts = [self.expression(part, response) for part in expr.parts]
        match expr.op, *expr.data:
            case (("compare" | "regex" | "jsonpath"), *relation):
                return f"{parts[0]} {_OPERATORS.get(expr.op) or relation[0]} {parts[1]}"
            case (("truth" | "wrap" | "integer" | "default" | "test" | "which" | "status"), *_):
                return parts[0]
            case "input", *path:
                return _input(path)
            case "cell", name, *path:
                return _cell(name, tuple(path), response)
            case "json", written:
                return self.literal(json.loads(written))
            case "text", written:
                return self.literal(written)
            case ("key",):
                return f"an {KEY_CELL}"
        reads = [self.expression(read, response) for read in expr.reads()]
        return f"a value made of {' and '.join(reads)}" if reads else "a value"

    def literal(self, value: object) -> str:
        """The importer masks literal secrets in the document that it cites, but not in the text that it writes."""
        text = value if isinstance(value, str) else json.dumps(value)
        if any("***" in each for each in self._documents) and not any(text in each for each in self._documents):
            text = "***"
        return f"'{text}'" if isinstance(value, str) else text

    def inputs(self, values: Mapping[str, Term], other: Mapping[str, Term] | None = None) -> list[str]:
        """Those whose values a proof has followed. Of the rest, those that differ in the `other` run are named."""
        unseen = {name for entry in self.binding.workflows.values() for name in entry.unseen}
        written = "".join([source.text for source in self.theory.sources if source is not self.source])
        found = []
        for name, value in values.items():
            text = show(value, reveal=True)
            if name == self.binding.format.unset:
                continue
            if name not in self._inputs or (name not in unseen and (not isinstance(value, str) or text in written)):
                found.append(f"{self.input(name)} = {text}")
            elif other is not None and other.get(name, value) != value:
                found.append(f"{self.input(name)} = <{'one' if text < show(other[name]) else 'another'} value>")
        return found

    def events(self, terms: Sequence[Struct]) -> list[str | None]:
        """Those of a run, in which a pause is told from a time-out by what goes before it."""
        found, is_waiting = list[str | None](), False
        for term in terms:
            found.append(PAUSE if term.key == n.AFTER and not is_waiting else self.event(term))
            is_waiting = term.name in self.binding.http_calls or (is_waiting and term.name in ("reaches", "unsure"))
        return found

    def explanation(self, run: Run) -> Explanation:
        texts, details = self.events([event.term for event in run.events]), []
        is_real = all(self.fits(event.term) for event in run.events if event.term.name in self.replies)
        has_status = True  # to a proof, the lack of a response is the status 0
        for detail in run.explanation.details:
            if detail.step is not None and (text := texts[detail.step]) and not text.startswith("work out"):
                has_status = not text.endswith("no response") and run.events[detail.step].kind != "after"
            gloss = detail.span.gloss.text if detail.span else ""
            if detail.step is not None and not run.explain and self.is_bookkeeping(run.events[detail.step].term):
                continue  # a run with no explanation has only steps, and nothing refers to their positions
            if detail.step is not None and (detail.span is None or detail.span.source is self.source):
                detail = detail._replace(text=texts[detail.step] or detail.text)
            elif detail.kind == "test" and gloss and not (is_real and has_status):
                detail = detail._replace(text=f"{gloss} is {str(detail.outcome).lower()}")
            details.append(detail)
        return run.explanation._replace(details=tuple(details))


def _subject(term: Struct) -> tuple[str, ...]:
    if term.name in ("stop", "give_up", *_COUNTED) and term.args:
        return "step", show(t.plain([*t.split_list(term.args[0])[0], term.args[0]][0]))
    return (term.name,)


def _grouped(expressions: Iterable[str]) -> str:
    """Several fields of one object stand under its name."""
    groups: dict[str, dict[str, None]] = {}
    for expression in expressions:
        owner, dot, field = expression.rpartition(".")
        groups.setdefault(owner + dot, {})[field] = None
    return ", ".join(
        [
            f"{x}{{{', '.join(own)}}}" if len(own) > 2 else ", ".join([x + field for field in own])
            for x, own in groups.items()
        ]
    )


def _input(path: Sequence[str]) -> str:
    return f"the credential {'.'.join(path[1:])}" if CREDENTIALS in path[:1] else ".".join(["$inputs", *path])


def _cell(name: str, path: Path, response: str) -> str:
    if name in (REPLY, RESPONSE):
        return "$statusCode" if (response, path) == ("$response", ("status",)) else field_name(response, path)
    if not name.startswith("of "):
        return ".".join([f"${name.removeprefix('$')}", *path])
    workflow, owner, *rest = map(unquote, name.split(" ")[1:])
    if rest:
        return f"an {KEY_CELL}" if rest == [KEY_CELL] else f"({owner} has run)"
    prefix = {"$inputs": "$inputs", "$outputs": f"$workflows.{workflow}.outputs"}.get(owner, f"$steps.{owner}.outputs")
    return ".".join([prefix, *path])
