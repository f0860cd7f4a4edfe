"""Lowers a workflow's control-flow graph to procedures: a clause for each block, and a tail call for each jump.

A clause's parameters are the values that are live at its block. They are found by a backward liveness analysis: a
clause is generated again whenever one that it calls gains a parameter, until none does.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Set
from typing import NamedTuple

from planner.importers.arazzo import limits
from planner.importers.arazzo.codegen import conditions
from planner.importers.arazzo.codegen.context import LoweringContext
from planner.importers.arazzo.codegen.operands import ClauseScope, Line, Operand, ResponseValue, type_of
from planner.importers.arazzo.codegen.symbol_table import NameAllocator, SymbolTable
from planner.importers.arazzo.frontend import cfg as g
from planner.importers.arazzo.frontend.body_types import is_required
from planner.importers.arazzo.frontend.cfg_builder import WorkflowCfg
from planner.importers.arazzo.ir import expr as v
from planner.importers.arazzo.ir.binding import Formula, HttpCall, choice, to_term
from planner.importers.arazzo.ir.evaluate import REQUIRED, VARYING, evaluate
from planner.importers.arazzo.ir.expr import REPLY
from planner.importers.arazzo.ir.input_leaves import Leaf
from planner.importers.arazzo.ir.predicates import STATUS, Membership
from planner.importers.openapi.diagnostics import import_error
from planner.importers.openapi.pointers import ABSENT, Json, Path
from planner.model.diagnostics import Span
from planner.model.graphs import reachable
from planner.model.logic.terms import quote

_MILLISECONDS = 30_000


class LoweredCall(NamedTuple):
    """A call as the spec has it. `replies` are the patterns of a success, if there can be one, and of a failure."""

    site: g.CallSite
    http_call: HttpCall
    arguments: list[Operand]
    replies: list[str]
    received: list[ResponseValue]

    @property
    def criteria(self) -> list[ResponseValue]:
        """What decides which of the two replies comes, besides the status."""
        return [ResponseValue(self.site, read) for read in self.site.success.reads() if read != v.STATUS]

    @property
    def fields(self) -> list[Path]:
        """The parts of the response that the workflow reads, or that the step has an output for."""
        values = [*[each.value for each in self.received], self.site.success, *self.site.outputs.values()]
        return v.response_fields(v.apply("array", *values))


class LoweredWorkflow(LoweringContext):
    """A clause's parameters are what it and its successors read, so the clauses are written until those settle."""

    def __init__(self, cfg: WorkflowCfg, symbols: SymbolTable) -> None:
        super().__init__(cfg, symbols)
        self.name = symbols.call(cfg.start, cfg.workflow.id)
        self.calls: dict[g.Call, LoweredCall] = {}
        self.gaps: dict[str, None] = {}  # why the workflow may do more than the spec says
        self.test_operands: set[Hashable] = set()  # what goes into any test
        self._arguments_of: dict[Hashable, set[Hashable]] = {}
        self._echoing: Set[ResponseValue] = set()
        self.clauses: dict[g.Block, list[Line]] = {}
        for block in reversed(self.blocks):
            self._procedure(block)
            for call in [s for s in g.statements(block.body) if isinstance(s, g.Call)]:
                symbols.call(call, call.site.name)
        self._solve_parameters()

    def _solve_parameters(self) -> None:
        callers = g.predecessors(self.blocks)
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
                    raise import_error("unsupported", problem, self.start.span)

    def set_echoing(self, values: Set[ResponseValue]) -> None:
        """Takes `fresh` off these values. Which they are depends on what is sent, so it shows only after lowering."""
        self._echoing, sites = values, {value.site for value in values}
        for block in self.blocks:
            if any(isinstance(statement, g.Call) and statement.site in sites for statement in g.statements(block.body)):
                self.clauses[block] = self._clause(block)

    def origins_of(self, dependencies: Iterable[Hashable]) -> list[Leaf | ResponseValue]:
        """The leaves and received values that may be in these, through any number of calls."""
        seen = reachable(dependencies, lambda item: self._arguments_of.get(item, ()))
        return [item for item in seen if isinstance(item, Leaf | ResponseValue)]

    def _procedure(self, block: g.Block) -> str:
        return self.symbols.call(block, f"{block.name} step" if block.step else block.name)

    def _clause(self, block: g.Block) -> list[Line]:
        assert block.body
        scope = ClauseScope(self, block, NameAllocator())
        for parameter in self.parameters[block]:
            scope.variable(parameter)
        body = self._statement(block.body, scope)
        head = _compound(self._procedure(block), map(scope.variable, self.parameters[block]))
        return [Line(f"{head} is", block.span), *_indented([*body[:-1], body[-1]._replace(text=body[-1].text + ".")])]

    def _statement(self, statement: g.Statement, scope: ClauseScope) -> list[Line]:
        steps: list[Line] = []
        match statement:
            case g.Assign():
                return self._statement(statement.next, scope.assigned(statement.cells))
            case g.Goto():
                return self._goto(statement, scope)
            case g.Branch():
                return self._branch(statement, scope)
            case g.Call():
                return self._call(statement, scope)
            case g.LocalAction():
                return self._note(statement) + self._statement(statement.next, scope)
            case g.Pause():
                seconds = scope.operand(scope.resolve(statement.seconds), steps, statement.span)
                pause = Line(f"after({seconds.text});", statement.span)
                return [*steps, pause, *self._statement(statement.next, scope)]
            case g.Stop():
                action = "give_up" if statement.explicit else "stop"
                return [Line(f"{action}({self.symbols.step(statement.step)})", statement.span, (statement.step,))]
            case g.Finish():
                whole = statement.outputs if self.symbols.outputs and statement.outputs.op == "object" else v.NOTHING
                values = [scope.operand(scope.resolve(part), steps, statement.span).text for part in whole.parts]
                outputs = [f"output({quote(name)}, {value})" for name, value in zip(whole.data, values, strict=True)]
                return [*steps, Line(f"finish([{', '.join(outputs)}])", statement.span)]

    def _goto(self, jump: g.Goto, scope: ClauseScope) -> list[Line]:
        block, steps = jump.block, list[Line]()
        given = {parameter: scope.argument(parameter, steps, block.span) for parameter in list(self.parameters[block])}
        for parameter, operand in given.items():
            self._arguments_of.setdefault((block, parameter), set()).update(operand.dependencies)
        call = _compound(self._procedure(block), [x.text for x in given.values()])
        return [*steps, Line(call, jump.span or block.span, (jump.written,))]

    def _note(self, note: g.LocalAction) -> list[Line]:
        if note.action in ("unsure", "unavailable"):
            self.obstacles[note.subject] = None
            if note.action == "unavailable":
                self.gaps[note.subject] = None
            return [Line(f"unsure({quote(note.subject)});", note.span)]
        if not self.symbols.fluents:
            return []
        names = [self.symbols.step(note.subject), *[n for site in note.sites for n in self.symbols.of_site(site)]]
        return [
            Line(
                f"{note.action}([{', '.join(dict.fromkeys(names))}]);", note.span, (note.subject,), is_bookkeeping=True
            )
        ]

    def _branch(self, branch: g.Branch, scope: ClauseScope) -> list[Line]:
        steps: list[Line] = []

        def leaf(member: Membership) -> str | bool:
            scrutinee = scope.resolve(self.cfg.predicates.variable(member.scrutinee))
            if not scrutinee.has(*VARYING):
                value = to_term(scrutinee, evaluate(scrutinee, lambda _: ABSENT))
                return (value in [x if isinstance(x, int) else choice(x) for x in member.values]) == member.positive
            if (exact := conditions.native_condition(scrutinee, member, scope.native)) is not None:
                self.test_operands.update([self.leaf_at(read.data) for read in scrutinee.reads() if read.op == "input"])
                for part in [part for part in scrutinee.inside() if part.op == "integer"]:
                    self.test_operands |= scope.operand(part, steps, branch.span).dependencies
                return exact
            operand = scope.operand(scrutinee, steps, branch.span)
            self.test_operands |= operand.dependencies
            return conditions.membership(operand.text, member)

        test = conditions.condition(branch.test, leaf)
        if isinstance(test, bool):
            return steps + self._statement(branch.then if test else branch.otherwise, scope)
        then, otherwise = [_indented(self._statement(s, scope.branched())) for s in (branch.then, branch.otherwise)]
        return [
            *steps,
            Line(f"if {test} then", branch.span, branch.written),
            *then,
            Line("else"),
            *otherwise,
            Line("end"),
        ]

    def _call(self, call: g.Call, scope: ClauseScope) -> list[Line]:
        site, symbols = call.site, self.symbols
        name, span = symbols.call(call, site.name), site.step["stepId"].span
        steps: list[Line] = []
        request, arguments = scope.formula(scope.resolve(site.request.wire), steps, span)
        self.obstacles |= dict.fromkeys(site.request.obstacles)
        texts = [operand.text for operand in arguments]
        places = _argument_places(site, request, scope)
        message = _compound(name, ["self", symbols.source(site.service), *texts])
        steps.append(Line(f"{message};", span, (site.name,), places))
        steps += self._reaches(site, texts, places)
        replies: list[tuple[str, list[list[Json]]]] = []
        patterns: list[str] = []
        received = []
        for word, then in (("success", call.success), ("failure", call.failure)):
            reply, after_reply = symbols.call((call, word), f"{name}_{word}"), scope.after_reply(site)
            if word == "success" and not site.statuses:
                replies.append((reply, []))
                continue
            sign = "|" if patterns else "("
            after_reply.operand(after_reply.resolve(self.cfg.predicates.variable(STATUS)), [], span)
            body = self._statement(then, after_reply)
            values = {x: _as_in_success(x, site) if word == "success" else x for x in after_reply.reply}
            patterns.append(self._pattern(reply, after_reply, values, word == "success"))
            replies.append((reply, [value.to_json() for value in values.values()]))
            received += [ResponseValue(site, value) for value in after_reply.reply]
            outcome = "success so far" if word == "success" and site.has_later_criteria else word
            steps += [Line(f"{sign} {patterns[-1]};", span, (outcome,)), *_indented(body)]
        milliseconds = max(int(site.step["timeout"].value), 1) if site.step["timeout"] else _MILLISECONDS
        timeout = _indented(self._statement(call.timeout, scope.branched()))
        address = symbols.source(site.service), site.operation.method, site.operation.server
        success = site.success.to_json()
        http_call = HttpCall(name, *address, request, success, replies, milliseconds, site.request.repeatable)
        self.calls[call] = LoweredCall(site, http_call, arguments, patterns, received)
        return [*steps, Line(f"| after({math.ceil(milliseconds / 1000)});", span), *timeout, Line(")")]

    def _pattern(self, name: str, scope: ClauseScope, read: dict[v.Expr, v.Expr], is_success: bool) -> str:
        """`read` says how each value of the reply is read from the response."""
        site, status = scope.site, v.apply("status", v.cell(REPLY, "status"))
        assert site
        types = {value: type_of(how) for value, how in read.items()}
        types |= {status: conditions.status_type(site.statuses)} if is_success else {}
        fresh = {value: "" if ResponseValue(site, value) in self._echoing else "fresh " for value in types}
        values = [f"{scope.variable(value)}: {fresh[value]}{kind}" for value, kind in types.items()]
        return _compound(name, [self.symbols.source(site.service), "self", *values])

    def _reaches(self, site: g.CallSite, texts: list[str], places: Mapping[int | str, Span]) -> list[Line]:
        span, steps = site.step["stepId"].span, []
        for party in self.symbols.operation_parties:
            text = f"reaches(self, {self.symbols.operation(party.operation)}, [{', '.join(texts)}]);"
            message = Line(text, span, places=places)
            if party.is_called_by(site):
                steps.append(message)
            elif party.may_be_called_by(site):
                reason = f"line {span.line}: it is not known which operation this step calls"
                steps += [Line(f"unsure({quote(reason)});", span), message]
        return steps


def _argument_places(site: g.CallSite, request: Formula, scope: ClauseScope) -> dict[int | str, Span]:
    """For each value that the request is made of, the first expression of the workflow that reads it."""
    found: dict[int | str, Span] = {}
    for span, expr in site.request.expressions.items():
        for read in scope.resolve(expr).reads():
            for position, value in enumerate(request.arguments):
                is_leaf = isinstance(value, Leaf) and read.op == "input" and value.overlaps(read.data)
                if is_leaf or value == list(read.data):
                    found.setdefault(position, span)
    return found


def _as_in_success(value: v.Expr, site: g.CallSite) -> v.Expr:
    is_sure = value.op == "integer" and is_required(value.parts[0].data[1:], site)
    return value._replace(data=(*value.data, REQUIRED)) if is_sure else value


def _compound(name: str, arguments: Iterable[str]) -> str:
    listed = ", ".join(arguments)
    return f"{name}({listed})" if listed else name


def _indented(lines: list[Line]) -> list[Line]:
    return [line._replace(text=f"    {line.text}") for line in lines]
