"""Checks the types of inputs and of received values, and that arithmetic is given numbers."""

from collections.abc import Iterator
from fractions import Fraction

from planner.language.messages import shown, suggest
from planner.language.patterns import (
    ARITHMETIC,
    COMPUTED,
    constant,
    direction,
    inputs_in,
    is_a,
    is_list,
    strip_prefixes,
    structs,
)
from planner.language.static.occurrences import Use, UseIndex, place
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic, Span
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.fixed_point import Fixed, read_time
from planner.model.logic.terms import Struct, Term, Type, Var


def check(index: UseIndex) -> Iterator[Diagnostic]:
    yield from _declarations(index)
    for use in index.uses:
        for part in structs(use.term):
            yield from _part(index, part, use)
        fluent = strip_prefixes(use.term)
        if use.role == "read" and is_a(fluent, t.INPUT) and not _may_be_truth(index, fluent):
            yield Diagnostic(f"{shown(fluent)} is not a `bool`, so it is no condition", use.span, "compare it")
    for atom, _ in index.atoms:
        if isinstance(atom, n.Compare) and atom.operator == "in":
            yield from _collection(atom.right, atom.span)
        elif isinstance(atom, n.Compare) and atom.operator == "starts_with":
            yield from _texts(index, (atom.left, atom.right), "`starts_with`", atom.span)
        elif isinstance(atom, n.Compare) and atom.operator not in ("=", "!="):
            yield from _numbers(index, (atom.left, atom.right), f"`{atom.operator}`", atom.span)
    for loop in index.loops:
        yield from _collection(loop.items, loop.span)
    for step, use in index.calls("step"):
        if step.key == n.AFTER and step is not n.REST:
            yield from _numbers(index, step.args, "`after`", use.span)
            if (constant(step.args[0]) or 0) < 0:
                yield Diagnostic("`after` cannot wait a negative number of seconds", use.span)
    for cost in index.theory.costs:
        if not isinstance(cost.amount, Fraction):
            yield from _numbers(index, (cost.amount,), "`costs`", cost.span)


def _declarations(index: UseIndex) -> Iterator[Diagnostic]:
    for declared in index.theory.inputs.values():
        yield from _inhabited(declared.type, declared.span)
        yield from _fixed("an input", declared.type.term, declared.span)
    for message in index.theory.messages.values():
        kinds = Struct("", tuple([kind.term for form in message.forms for kind in form]))
        yield from _fixed("a declared message", kinds, message.span)


def _fixed(owner: str, kind: Term, span: Span) -> Iterator[Diagnostic]:
    unknown: list[Term] = [*t.variables(kind), *inputs_in(kind)] if t.flags_of(kind) else []
    for part in unknown[:1]:
        yield Diagnostic(f"the type of {owner} is fixed, so it cannot depend on {shown(part)}", place(part, span))


def _part(index: UseIndex, part: Struct, use: Use) -> Iterator[Diagnostic]:
    if part.name == t.INPUT and part.args[0] not in index.theory.inputs:
        name = str(part.args[0])
        inputs = [x for x in index.theory.inputs.values() if x.span.line in (x.span.source.marks or [x.span.line])]
        hint = suggest(f"${name}", (f"${known.name}" for known in inputs))  # an importer's own stand for no line
        hint = hint or f"declare it, as in `input {name}: text.`"
        yield Diagnostic(f"there is no input `${name}`", use.place(part), hint)
    elif pick := types.as_pick(part):
        yield from _inhabited(pick.type, use.place(part))
        if not _picks(index, use):
            hint = "a type belongs in an incoming message, a sensed outcome, or a call that passes it to one"
            yield Diagnostic(f"nobody picks {shown(pick.variable)} here, so it can have no type", use.place(part), hint)
    elif part.name == t.JOIN:
        yield from _texts(index, part.args, "`++`", use.span)
    elif part.name == t.RANGE:
        yield from _numbers(index, tuple([end for end in part.args if end is not t.UNBOUNDED]), "a range", use.span)
    # A subtraction in the place of a belief has its own error.
    elif part.name in ARITHMETIC and not (use.role in ("written", "read") and part is strip_prefixes(use.term)):
        yield from _numbers(index, part.args, "arithmetic", use.span)
        if part.name in (t.MODULO, t.DIV) and constant(part.args[1]) == 0:
            yield Diagnostic(f"`{'div' if part.name == t.DIV else 'mod'} 0` has no value", use.span)


def _picks(index: UseIndex, use: Use) -> bool:
    theory, term = index.theory, use.term
    if use.role == "step" and isinstance(term, Struct):
        if term.key in theory.messages:
            return direction(term, theory.agent) != "out"
        return term.key not in index.events  # a procedure hands the type on, and an unknown step has its own error
    if use.owner in index.agent_clauses and use.role == "value":
        return any(rule.event is term for rule in theory.life.reactions) if theory.life else False
    return use.role == "reply" or (use.role == "written" and isinstance(use.owner, n.Senses))


def _inhabited(declared: Type, span: Span) -> Iterator[Diagnostic]:
    ends = (declared.low, declared.high) if isinstance(declared, types.Range | types.Interval) else (None, None)
    low, high = [None if end is None else constant(end) for end in ends]
    if declared.members == () or (low is not None and high is not None and low > high):
        hint = "no run could get past it, so every property would hold for no good reason"
        yield Diagnostic(f"the type {shown(declared.term)} has no values", span, hint)


def _type_of(index: UseIndex, term: Struct) -> Type | None:
    declared = index.theory.inputs.get(str(term.args[0]))
    return declared.type if declared else None


def _may_be_truth(index: UseIndex, term: Struct) -> bool:
    declared = _type_of(index, term)
    return declared is None or declared.members is not None


def _may_be_number(index: UseIndex, term: Term) -> bool:
    if is_a(term, t.DENIAL):
        term = term.args[0]
    if is_a(term, t.INPUT):
        declared = _type_of(index, term)
        if declared and declared.members is not None:
            return any(_may_be_number(index, item) for item in declared.members)
        return declared is not types.TEXT
    if isinstance(term, str):
        return read_time(term) is not None
    return isinstance(term, int | Fixed | Var) or is_a(term, *COMPUTED)


def _numbers(index: UseIndex, operands: tuple[Term, ...], what: str, span: Span) -> Iterator[Diagnostic]:
    for operand in operands:
        if not _may_be_number(index, operand):
            hint = None
            if isinstance(operand, Struct) and operand.name in index.theory.inputs:
                hint = f"the input is written `${operand.name}`"
            elif isinstance(operand, Struct) and not operand.args and operand is not t.NIL:
                hint = "a variable begins with a capital, and the words of a name are joined with `_`"
            yield Diagnostic(f"{what} needs numbers, and {shown(operand)} is not one", place(operand, span), hint)
            return


def _texts(index: UseIndex, operands: tuple[Term, ...], what: str, span: Span) -> Iterator[Diagnostic]:
    for operand in operands:
        declared = _type_of(index, operand) if is_a(operand, t.INPUT) else None
        may_be_text = isinstance(operand, str | Var) or is_a(operand, t.INPUT, t.JOIN, t.FIELD, t.INDEX)
        if not may_be_text or (declared and (declared.is_numeric or isinstance(declared, types.ListOf))):
            hint = "a text is written in double quotes"
            yield Diagnostic(f"{what} needs texts, and {shown(operand)} is not one", place(operand, span), hint)


def _collection(items: Term, span: Span) -> Iterator[Diagnostic]:
    if not (is_list(items) or isinstance(items, Var) or is_a(items, t.RANGE, t.INPUT, t.FIELD, t.INDEX)):
        message = f"`in` takes a list or a range, and {shown(items)} is neither"
        yield Diagnostic(message, place(items, span), "write `[a, b]` or `1..5`")
