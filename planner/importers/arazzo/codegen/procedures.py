"""A workflow's control-flow graph as procedures of the language: one clause for each block."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from planner.importers.arazzo import limits
from planner.importers.arazzo.codegen import conditions
from planner.importers.arazzo.codegen.context import LoweringContext
from planner.importers.arazzo.codegen.operands import REPLY, Frame, Line, Operand, Received, type_of
from planner.importers.arazzo.codegen.symbol_table import Names, Vocabulary
from planner.importers.arazzo.diagnostics import refusal
from planner.importers.arazzo.frontend import cfg as g
from planner.importers.arazzo.frontend.cfg_builder import Control
from planner.importers.arazzo.input_leaves import Leaf
from planner.importers.arazzo.ir import expr as v
from planner.importers.arazzo.ir.binding import HttpCall, choice, to_term
from planner.importers.arazzo.ir.evaluate import VARYING, evaluate
from planner.importers.arazzo.ir.tests import STATUS, Among
from planner.model.logic.terms import quote

_MILLISECONDS = 30_000


class Sent(NamedTuple):
    """A call as the spec has it. `replies` are the patterns of a success and of a failure."""

    site: g.Site
    http_call: HttpCall
    arguments: list[Operand]
    replies: list[str]


class Lowering(LoweringContext):
    """A clause's parameters are what it and its successors read, so the clauses are written until those settle."""

    def __init__(self, control: Control, vocabulary: Vocabulary) -> None:
        super().__init__(control, vocabulary)
        self.name = vocabulary.call(control.start, control.workflow.id)
        self.calls: dict[g.Call, Sent] = {}
        self.gaps: dict[str, None] = {}  # why the workflow may do more than the spec says
        self.steering: set[Hashable] = set()  # what goes into any test
        self._passed: dict[Hashable, set[Hashable]] = {}
        self.clauses: dict[g.Block, list[Line]] = {}
        for block in reversed(self.blocks):
            self._procedure(block)
            for call in [s for s in g.statements(block.body) if isinstance(s, g.Call)]:
                vocabulary.call(call, call.site.name)
        self._settle()

    def _settle(self) -> None:
        callers: dict[g.Block, list[g.Block]] = {block: [] for block in self.blocks}
        for block in self.blocks:
            for target in g.targets(block):
                callers[target].append(block)
        stale, total = set(self.blocks), 0
        while stale:
            for block in self.blocks:
                if block in stale:
                    stale.remove(block)
                    before = len(self.parameters[block])
                    self.clauses[block] = self._clause(block)
                    total += len(self.parameters[block]) - before
                    stale.update(callers[block] if len(self.parameters[block]) > before else ())
                if total > limits.VARIABLES:
                    problem = f"the steps of this workflow hand on more than {limits.VARIABLES:,} values"
                    raise refusal("unsupported", problem, self.start.span)

    def behind(self, holds: Iterable[Hashable]) -> list[Leaf | Received]:
        """The leaves and received values that may be in these, through any number of calls."""
        seen = set(holds)
        todo = list(seen)
        while todo:
            new = self._passed.get(todo.pop(), set()) - seen
            seen |= new
            todo += new
        return [item for item in seen if isinstance(item, Leaf | Received)]

    def _procedure(self, block: g.Block) -> str:
        return self.vocabulary.call(block, f"{block.name} step" if block.step else block.name)

    def _clause(self, block: g.Block) -> list[Line]:
        assert block.body
        frame = Frame(self, block, Names())
        for parameter in self.parameters[block]:
            frame.variable(parameter)
        body = self._statement(block.body, frame)
        head = _compound(self._procedure(block), map(frame.variable, self.parameters[block]))
        return [Line(f"{head} is", block.span), *_indented([*body[:-1], body[-1]._replace(text=body[-1].text + ".")])]

    def _statement(self, statement: g.Statement, frame: Frame) -> list[Line]:
        steps: list[Line] = []
        match statement:
            case g.Assign():
                return self._statement(statement.next, frame.assigned(statement.cells))
            case g.Goto():
                return self._goto(statement.block, frame)
            case g.Branch():
                return self._branch(statement, frame)
            case g.Call():
                return self._call(statement, frame)
            case g.Note():
                return self._note(statement) + self._statement(statement.next, frame)
            case g.Pause():
                seconds = frame.operand(frame.resolve(statement.seconds), steps, statement.span)
                pause = Line(f"after({seconds.text});", statement.span)
                return [*steps, pause, *self._statement(statement.next, frame)]
            case g.Stop():
                action = "give_up" if statement.meant else "stop"
                return [Line(f"{action}({self.vocabulary.step(statement.step)})", statement.span)]
            case g.Finish():
                whole = statement.outputs if self.vocabulary.outputs and statement.outputs.op == "object" else v.NOTHING
                values = [frame.operand(frame.resolve(part), steps, statement.span).text for part in whole.parts]
                outputs = [f"output({quote(name)}, {value})" for name, value in zip(whole.data, values, strict=True)]
                return [*steps, Line(f"finish([{', '.join(outputs)}])", statement.span)]

    def _goto(self, block: g.Block, frame: Frame) -> list[Line]:
        steps: list[Line] = []
        given = {parameter: frame.argument(parameter, steps, block.span) for parameter in list(self.parameters[block])}
        for parameter, operand in given.items():
            self._passed.setdefault((block, parameter), set()).update(operand.holds)
        return [*steps, Line(_compound(self._procedure(block), [x.text for x in given.values()]), block.span)]

    def _note(self, note: g.Note) -> list[Line]:
        if note.action in ("unsure", "unavailable"):
            self.obstacles[note.subject] = None
            if note.action == "unavailable":
                self.gaps[note.subject] = None
            return [Line(f"unsure({quote(note.subject)});", note.span)]
        if not self.vocabulary.fluents:
            return []
        names = [self.vocabulary.step(note.subject), *[n for site in note.sites for n in self.vocabulary.of_site(site)]]
        return [Line(f"{note.action}([{', '.join(dict.fromkeys(names))}]);", note.span)]

    def _branch(self, branch: g.Branch, frame: Frame) -> list[Line]:
        steps: list[Line] = []

        def leaf(among: Among) -> str | bool:
            subject = frame.resolve(self.control.decisions.variable(among.subject))
            if not subject.has(*VARYING):
                value = to_term(subject, evaluate(subject, lambda _: v.ABSENT))
                return (value in [x if isinstance(x, int) else choice(x) for x in among.values]) == among.positive
            if (exact := conditions.natively(subject, among, frame.native)) is not None:
                self.steering.update([self.exactly(read.data) for read in subject.reads() if read.op == "input"])
                return exact
            operand = frame.operand(subject, steps, branch.span)
            self.steering |= operand.holds
            return conditions.membership(operand.text, among)

        test = conditions.condition(branch.test, leaf)
        if isinstance(test, bool):
            return steps + self._statement(branch.then if test else branch.otherwise, frame)
        then, otherwise = [_indented(self._statement(s, frame.branched())) for s in (branch.then, branch.otherwise)]
        return [*steps, Line(f"if {test} then", branch.span), *then, Line("else"), *otherwise, Line("end")]

    def _call(self, call: g.Call, frame: Frame) -> list[Line]:
        site, vocabulary = call.site, self.vocabulary
        name, span = vocabulary.call(call, site.name), site.step["stepId"].span
        steps: list[Line] = []
        request, arguments = frame.formula(frame.resolve(site.request.wire), steps, span)
        self.obstacles |= dict.fromkeys(site.request.obstacles)
        texts = [operand.text for operand in arguments]
        steps.append(Line(_compound(name, ["self", vocabulary.source(site.service), *texts]) + ";", span))
        steps += self._reaches(site, texts)
        replies, patterns = [], []
        for sign, word, then in (("(", "success", call.success), ("|", "failure", call.failure)):
            reply, answered = vocabulary.call((call, word), f"{name}_{word}"), frame.answered(site)
            answered.operand(answered.resolve(self.control.decisions.variable(STATUS)), [], span)
            body = self._statement(then, answered)
            patterns.append(self._pattern(reply, answered, site, word == "success"))
            replies.append((reply, [value.to_json() for value in answered.reply]))
            steps += [Line(f"{sign} {patterns[-1]};", span), *_indented(body)]
        milliseconds = max(int(site.step["timeout"].value), 1) if site.step["timeout"] else _MILLISECONDS
        silence = _indented(self._statement(call.silence, frame.branched()))
        address = vocabulary.source(site.service), site.operation.method, site.operation.server
        success = site.success.to_json()
        http_call = HttpCall(name, *address, request, success, replies, milliseconds, site.request.repeatable)
        self.calls[call] = Sent(site, http_call, arguments, patterns)
        return [*steps, Line(f"| after({math.ceil(milliseconds / 1000)});", span), *silence, Line(")")]

    def _pattern(self, name: str, frame: Frame, site: g.Site, is_success: bool) -> str:
        fresh = "" if site.service in self.vocabulary.echoing else "fresh "
        status = v.apply("status", v.cell(REPLY, "status"))
        types = {value: type_of(value) for value in frame.reply}
        types |= {status: conditions.status_type(site.statuses)} if is_success else {}
        values = [f"{frame.variable(value)}: {fresh}{kind}" for value, kind in types.items()]
        return _compound(name, [self.vocabulary.source(site.service), "self", *values])

    def _reaches(self, site: g.Site, texts: list[str]) -> list[Line]:
        span, steps = site.step["stepId"].span, []
        for watched in self.vocabulary.watched:
            told = Line(f"reaches(self, {self.vocabulary.operation(watched.operation)}, [{', '.join(texts)}]);", span)
            if watched.is_called_by(site):
                steps.append(told)
            elif watched.may_be_called_by(site):
                reason = f"line {span.line}: it is not known which operation this step calls"
                steps += [Line(f"unsure({quote(reason)});", span), told]
        return steps


def _compound(name: str, arguments: Iterable[str]) -> str:
    listed = ", ".join(arguments)
    return f"{name}({listed})" if listed else name


def _indented(lines: list[Line]) -> list[Line]:
    return [Line(f"    {text}", span) for text, span in lines]
