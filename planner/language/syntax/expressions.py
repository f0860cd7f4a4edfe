"""Builds terms, conditions and programs from parse trees."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count, repeat
from typing import Any, cast

from lark import Token, Tree

from planner.language import limits
from planner.language.messages import code
from planner.language.patterns import strip_prefixes
from planner.language.syntax.parser import Node, extent, outer_token, subtrees, word
from planner.language.syntax.type_reader import TypeReader, read_range
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic, DylogError, Source, Span
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import SECONDS_IN, Fixed, fixed, read_time
from planner.model.logic.terms import Key, Struct, Term, Type, Var

_OPERATORS = {"+": t.PLUS, "-": t.MINUS, "*": t.TIMES, "mod": t.MODULO, "div": t.DIV, "++": t.JOIN}


@dataclass(eq=False, repr=False)
class Vocabulary:
    """What the readers of a spec's sources share. `wildcard_ids` numbers each `_`."""

    types: TypeReader = field(default_factory=TypeReader)
    wildcard_ids: Iterator[int] = field(default_factory=lambda: count(1))
    fields: dict[str, Span] = field(default_factory=dict)  # those that a term names, each with its first place
    counted: set[Key] = field(default_factory=set)  # the events in a `count` or a `sum`
    has_new_form: bool = False  # one that came with records; `types` knows of its own
    defines_rest: bool = False  # the spec has an action or a procedure of that name


class TreeReader:
    """Reads the trees of one source."""

    def __init__(self, source: Source, agent: Struct, vocabulary: Vocabulary, of_system: bool = False) -> None:
        self.source, self.agent, self.vocabulary = source, agent, vocabulary
        self._of_system = of_system  # then `B[r] x` reads the state of r
        self._records = 0  # how many have been read
        self._aggregates: list[n.Aggregate] | None = None  # of the test that is being read, if one is

    def span(self, tree: Node | Token) -> Span:
        return Span(self.source, *extent(tree))

    def error(self, tree: Node | Token, message: str, hint: str | None = None) -> DylogError:
        return DylogError(Diagnostic(message, self.span(tree), hint))

    def deeper(self, tree: Node, depth: int) -> int:
        if depth >= limits.NESTING:
            message = f"this is nested more than {limits.NESTING} levels deep"
            raise self.error(outer_token(tree, 0), message, "give the inner part a name of its own")
        return depth + 1

    # Terms

    def term(self, tree: Node, depth: int = 0) -> Term:
        term = self._term(tree, self.deeper(tree, depth))
        if isinstance(term, Struct) and term.depth > limits.TERM_DEPTH:
            raise self.error(outer_token(tree, 0), f"this chains more than {limits.TERM_DEPTH:,} items or operators")
        return term

    def _term(self, tree: Node, depth: int) -> Term:
        match tree.data:
            case "call":
                return self._resolve_builtin(self._call(tree, depth))
            case "variable":
                return self.variable(tree)
            case "integer":
                return int(self.digits(tree))
            case "string":
                return self.text(outer_token(tree, 0))
            case "input_name":
                return Struct(t.INPUT, (word(tree)[1:],))
            case "list":
                return self._list(tree, depth)
            case "prefixed":
                return self._prefixed(tree, depth)
            case "sum" | "product":
                return self._arithmetic(tree, depth)
            case "extent":
                return read_range(self, tree, depth)
            case "typed":
                variable, kind = subtrees(tree)
                fresh = len(tree.children) == 4
                return types.Pick(self.variable(variable), self.type(kind, depth), fresh).term
            case "aggregate":
                return self._aggregate(tree, depth)
            case "group" | "lone_term":
                return self.term(subtrees(tree)[0], depth)
        self.vocabulary.has_new_form = True
        return self._json_term(tree, depth)

    def _json_term(self, tree: Node, depth: int) -> Term:
        parts = subtrees(tree)
        match tree.data:
            case "record":
                return self._record(parts, depth)
            case "field":
                return Struct(t.FIELD, (self.term(parts[0], depth), self._mention(outer_token(tree, -1))))
            case "index":
                return Struct(t.INDEX, (self.term(parts[0], depth), self.term(parts[1], depth)))
            case "duration":
                amount, seconds = self.term(parts[0], depth), SECONDS_IN[word(parts[1]).removesuffix("s")]
                if isinstance(amount, Fixed):
                    return fixed(amount.units * seconds, amount.places)
                return amount * seconds if isinstance(amount, int) else Struct(t.TIMES, (amount, seconds))
            case "decimal":
                whole, _, fraction = self.digits(tree).partition(".")
                return fixed(int(whole + fraction), len(fraction))
            case "time":
                if (time := read_time(word(tree))) is None:
                    raise self.error(tree, "there is no such time", "write one as in 2025-01-31T09:30:00Z")
                return time
            case "nullable" | "container" | "bounded" | "half_line":
                raise self.error(tree, "this is a type, but a value must stand here", "a variable goes before a type")
        hint = "`B[…]` and `-` take one belief: write `B[a] p, B[a] q`, and `not (…)` to negate a condition"
        raise self.error(
            tree,
            f"{code(self.span(tree).text)} is a condition, but a value or a belief must stand here",
            hint,
        )

    def pattern(self, tree: Node, depth: int = 0) -> Term:
        """A term that may be matched against a value."""
        before = self._records
        term = self.term(tree, depth)
        return records.as_pattern(term, self._wildcard) if self._records > before else term

    def call(self, tree: Node, depth: int = 0) -> Struct:
        """A head or a step. Its records are patterns until they are sent, stored or bound."""
        return Struct(word(tree), tuple(map(self.pattern, subtrees(tree), repeat(depth))))

    def _call(self, tree: Node, depth: int) -> Struct:
        return Struct(word(tree), tuple(map(self.term, subtrees(tree), repeat(depth))))

    def _record(self, entries: list[Node], depth: int) -> Term:
        fields: dict[str, Term] = {}
        self._records += 1
        for entry in entries:
            key = outer_token(entry, 0)
            if word(entry, 1) == "?":
                raise self.error(
                    entry, "only a type has optional fields", "read it as `Record.name`, which may be `null`"
                )
            if (name := self._mention(key)) in fields:
                raise self.error(key, f"the field {code(name)} stands twice")
            fields[name] = self.term(subtrees(entry)[0], depth)
        return records.record(fields)

    def label(self, tree: Node) -> str:
        name, self.vocabulary.has_new_form = self.text(outer_token(tree, -1)), True
        if not name.strip() or not name.isprintable():
            raise self.error(tree, "the name of a property or a rule is one line of text, and not an empty one")
        return name

    def field_name(self, token: Token) -> str:
        written = token.update(value=token.removeprefix("."))
        return self.text(written) if written.startswith('"') else str(written)

    def _mention(self, token: Token) -> str:
        self.vocabulary.fields.setdefault(name := self.field_name(token), self.span(token))
        return name

    def _wildcard(self) -> Var:
        return Var("_", next(self.vocabulary.wildcard_ids))

    def _resolve_builtin(self, term: Struct) -> Struct:
        if term.key == ("self", 0):
            return self.agent
        return Struct(t.TOPIC, term.args) if term.key == ("topic", 1) else term

    def variable(self, tree: Node) -> Var:
        return self._wildcard() if word(tree) == "_" else Var(word(tree))

    def digits(self, tree: Node) -> str:
        if len(word(tree)) > limits.DIGITS:
            raise self.error(tree, f"this number has more than {limits.DIGITS:,} digits")
        return word(tree)

    def text(self, token: Token) -> str:
        try:
            text: str = json.loads(token, strict=False)
            text.encode()
        except ValueError:
            hint = r"the escapes are \", \\, \n, \t, \r, \b, \f, \/ and \u with four hexadecimal digits"
            raise self.error(token, "this text has a `\\` that stands for no character", hint) from None
        return text

    def _list(self, tree: Node, depth: int) -> Term:
        items = subtrees(tree)
        tail = self.term(subtrees(items.pop())[0], depth) if items and items[-1].data == "tail" else t.NIL
        return t.make_list(list(map(self.term, items, repeat(depth))), tail)

    def _prefixed(self, tree: Node, depth: int) -> Term:
        term = self.term(subtrees(tree)[-1], depth)
        for prefix in reversed(tree.children[:-1]):
            if isinstance(prefix, Tree):
                term = Struct(f"{word(prefix)[0]}[]", (self.term(subtrees(prefix)[0], depth), term))
            else:
                term = t.deny(term)
        return term

    def _arithmetic(self, tree: Node, depth: int) -> Term:
        first, *rest = subtrees(tree)
        term = self.term(first, depth)
        for sign, operand in zip(tree.children[1::2], rest, strict=True):
            self.vocabulary.has_new_form |= sign in ("div", "++")
            term = Struct(_OPERATORS[str(sign)], (term, self.term(operand, depth)))
        return term

    def type(self, tree: Node, depth: int = 0) -> Type:
        return self.vocabulary.types.type(self, tree, depth)

    # Conditions

    def condition(self, tree: Node, depth: int = 0) -> n.Condition:
        span, depth = self.span(tree), self.deeper(tree, depth)
        if tree.data in ("group", "proviso", "lone_condition"):
            return self.condition(subtrees(tree)[0], depth)
        if tree.data not in ("condition", "disjunction", "conjunction", "negation"):
            outer, self._aggregates = self._aggregates, []
            test, aggregates, self._aggregates = self._test(tree, span, depth), self._aggregates, outer
            return n.Aggregating(tuple(aggregates), test, span) if aggregates else test
        parts = tuple([self.condition(part, depth) for part in subtrees(tree)])
        if tree.data == "condition":
            return n.Not(n.And((parts[0], n.Not(parts[1], parts[1].span)), span), span)
        if tree.data == "negation":
            return n.Not(parts[0], span)
        return n.Or(parts, span) if tree.data == "disjunction" else n.And(parts, span)

    def _test(self, tree: Node, span: Span, depth: int) -> n.Condition:
        if tree.data == "comparison":
            left, right = (self.pattern(side, depth) for side in subtrees(tree))
            self.vocabulary.has_new_form |= word(tree, 1) == "starts_with"
            return n.Compare(cast(Any, word(tree, 1)), left, right, span)
        term = self.pattern(tree, depth)
        if isinstance(term, Struct) and term.key in (("learns", 2), ("came_from", 2)):
            return n.Flow(cast(Any, term.name), term.args[0], term.args[1], span)
        return n.Holds(term, span)

    def _aggregate(self, tree: Node, depth: int) -> Term:
        """Gives the variable that stands for the result."""
        self.vocabulary.has_new_form = True
        *amounts, inside = subtrees(tree)
        if (word(tree), len(amounts)) not in (("count", 0), ("sum", 1)):
            hint = "write `count {CONDITION}` or `sum {AMOUNT : CONDITION}`"
            raise self.error(tree, f"{code(word(tree))} cannot stand before these braces", hint)
        if (found := self._aggregates) is None:
            hint = f"give it a name in a condition first, as in `Total = {word(tree)} {{…}}`"
            raise self.error(tree, f"`{word(tree)}` cannot be worked out here", hint)
        self._aggregates, self.vocabulary.has_new_form = None, True
        amount = self.term(amounts[0], depth) if amounts else 1
        self._aggregates = found
        condition = self._counted(self.condition(inside, depth))
        found.append(n.Aggregate(not amounts, amount, condition, self._wildcard(), self.span(tree)))
        return found[-1].result

    def _counted(self, condition: n.Condition) -> n.Condition:
        if isinstance(condition, n.And | n.Or):
            return replace(condition, conditions=tuple(map(self._counted, condition.conditions)))
        if not (isinstance(condition, n.Holds) and isinstance(term := condition.term, Struct)):
            return condition
        done = term.args[1] if self._of_system and term.key == (t.BELIEVES, 2) else term
        if not (isinstance(done, Struct) and done.key == n.DONE):
            if term.name != t.DENIAL and isinstance(inner := strip_prefixes(term), Struct) and inner.key == n.DONE:
                hint = "write `done(…)` alone" + (", or with one `B[ROLE]` before it" if self._of_system else "")
                problem = "as a belief, an event would count once however often it happens"
                raise DylogError(Diagnostic(problem, condition.span, hint))
            return condition
        if not isinstance(event := done.args[0], Struct) or not event.name.isidentifier():
            hint = "name the action or the message, and join several by `or`"
            raise DylogError(Diagnostic("only events of a known kind can be counted", condition.span, hint))
        self.vocabulary.counted.add(event.key)
        return (n.Counted if done is term else n.CountedBy)(term, condition.span)

    # Programs

    def program(self, tree: Node, depth: int = 0) -> n.Program:
        span, depth, parts = self.span(tree), self.deeper(tree, depth), subtrees(tree)
        match tree.data:
            case "call" if not parts and word(tree) == "rest" and not self.vocabulary.defines_rest:
                return n.Step(n.REST, span)
            case "call":
                is_sent = bool(parts) and parts[0].data == "call" and word(parts[0]) == "self"
                return n.Step(self._call(tree, depth) if is_sent else self.call(tree, depth), span)
            case "test":
                return n.Test(self.condition(parts[0], depth), span)
            case "block":
                return self.program(parts[0], depth - 1 if parts[0].data != "block" else depth)
            case "program":
                return n.Choice(tuple([self.program(part, depth) for part in parts]), span)
            case "branch":
                then = self.program(parts[1], depth)
                end = self.span(tree.children[-1])
                otherwise = self.program(parts[2], depth) if len(parts) == 3 else n.Seq((), end)
                return n.If(self.condition(parts[0], depth), then, otherwise, span)
            case "while_loop":
                return n.While(self.condition(parts[0], depth), self.program(parts[1], depth), span)
            case "for_loop":
                variable, items = self.variable(parts[0]), self.term(parts[1], depth)
                return n.For(variable, items, self.program(parts[2], depth), span)
        return n.Seq(tuple([self.program(part, depth) for part in parts]), span)
