"""Parses criterion objects (simple, regex and JSONPath conditions) to Boolean expressions of the IR."""

import json
import re
from functools import cache

from lark import Lark, Token, Tree, UnexpectedInput

from planner.importers.arazzo import limits
from planner.importers.arazzo.frontend.runtime_expressions import Scope
from planner.importers.arazzo.frontend.templates import split_query
from planner.importers.arazzo.ir import expr as v
from planner.importers.arazzo.ir.expr import Expr, apply, constant
from planner.importers.arazzo.ir.predicates import statuses
from planner.importers.openapi.located_yaml import Node
from planner.language.messages import code

_GRAMMAR = r"""
?any: all ("||" all)*
?all: comparison ("&&" comparison)*
?comparison: operand (RELATION operand)?
?operand: "!" operand -> negation
    | "(" any ")"
    | "{" EXPRESSION "}"
    | EXPRESSION | LITERAL | STRING | DOUBLE_QUOTED
RELATION: "==" | "!=" | "<=" | ">=" | "<" | ">"
EXPRESSION: /\$[^\s=!<>&|(){}]+/
LITERAL: /true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?/
STRING: /'([^']|'')*'/
DOUBLE_QUOTED: /"[^"]*"/
%ignore /\s+/
"""
_DEEPEST = 40
_JAVASCRIPT = {
    r"[=!]==": "Arazzo has `==` and `!=`, and not JavaScript's `===` and `!==`",
    r"\bundefined\b": "what is missing equals `null`",
    r"\w\(": "a simple condition calls no function; a `regex` or a `jsonpath` criterion may serve",
}
_REGEX_LITERAL = re.compile(r"/((?:[^/\\\[]|\\.|\[(?:[^\]\\]|\\.)*\])+)/(?!.*(.).*\2)([dgimsuvy]*)")
_HOLDS_A_PATH = re.compile(r"url|uri|location|path|href|link", re.IGNORECASE)


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="any", parser="lalr")


def criteria(scope: Scope, nodes: Node) -> list[Expr]:
    """All of these must be true."""
    found = [_criterion(scope, node) for node in nodes]
    return [part for expr in found for part in (expr.parts if expr.op == "and" else [expr])]


def _criterion(scope: Scope, node: Node) -> Expr:
    kind, condition = node["type"]["type"].text or node["type"].text or "simple", node["condition"]
    if kind == "simple":
        return _simple(scope, condition)
    if not node["context"]:
        return scope.warn_opaque(
            "expression", f"a `{kind}` condition needs `context`", condition, scope.all_readable(condition.text)
        )
    context = scope.expression(node["context"].text.strip("{} \n"), node["context"])
    if kind in ("regex", "jsonpath"):
        found = (_regex if kind == "regex" else _jsonpath)(scope, context, condition)
        return _unless_misread(scope, found, condition)
    problem = "XPath is not supported" if kind == "xpath" else f"a condition cannot be of type `{kind}`"
    return scope.warn_opaque("unsupported", problem, condition, [context, scope.template(condition.text, condition)])


def _unless_misread(scope: Scope, test: Expr, condition: Node) -> Expr:
    """No one writes a pattern to match no status: `'2XX'` or `/^2/` is in the notation of some other runner."""
    if test.reads() != [v.STATUS] or test.has("opaque") or statuses(test):
        return test
    problem = "no status code matches this, and runners differ on what it means"
    return scope.warn_opaque("expression", problem, condition, [v.STATUS], hint="compare `$statusCode` with numbers")


def _regex(scope: Scope, context: Expr, condition: Node) -> Expr:
    text = condition.text
    literal = _REGEX_LITERAL.fullmatch(text.strip())
    if literal and context != v.STATUS:  # a proof follows a test of the status, so it could not cover both readings
        inner, flags = literal[1], "".join(sorted(set(literal[3]) & set("ims")))
        meant = f"(?{flags})" * bool(flags) + (rf"\A(?:{inner})" if "y" in literal[3] else inner)
        hint = f"write {code(meant)}, or `[/]` for a slash that is meant"
        if literal[3] or inner.startswith("^") or inner.endswith("$"):
            problem = "dylog takes the slashes of `/…/` as delimiters, but another runner may match the slashes as text"
            scope.findings.warn("expression", problem, condition.span, hint)
            text = meant
        elif not any(_HOLDS_A_PATH.search(key) for read in context.reads() for key in read.data[-1:]):
            problem = "runners differ on whether the slashes around this regex are matched as text"
            return scope.warn_opaque(
                "expression", problem, condition, [context, scope.template(text, condition)], hint=hint
            )
    pattern = scope.template(text, condition)
    if v.is_constant(pattern):
        import regex

        try:
            regex.compile(text)
        except (regex.error, RecursionError, OverflowError) as error:
            return scope.warn_opaque("expression", f"this is not a regular expression: {error}", condition, [context])
    return apply("regex", context, pattern)


def _jsonpath(scope: Scope, context: Expr, condition: Node) -> Expr:
    text = condition.text.strip()
    query = scope.query(text, condition)
    sample = re.sub(r"(\.?)\{\s*\$[^{}]*\}", lambda embedded: ".a" if embedded[1] else "0", text)
    if counted := scope.counting_query(context, condition):
        return counted
    if split_query(sample):
        _warn_of_filter_on_object(scope, context, condition)
        return apply("jsonpath", context, query)
    if text.startswith("$") and sample.count("$") == 1 and split_query(f"$[?@{sample[1:]}]"):
        problem = "this is a comparison, not a JSONPath query; it is read as a filter on the context"
        scope.findings.warn("expression", problem, condition.span, "a `simple` condition says the same")
        return apply("jsonpath", apply("wrap", context), scope.query(f"$[?@{text[1:]}]", condition))
    return scope.warn_opaque("expression", "this is not a JSONPath query (RFC 9535)", condition, [context, query])


def _warn_of_filter_on_object(scope: Scope, context: Expr, condition: Node) -> None:
    """`$[?@.ok]` tests each member of an object, where its author mostly means the object itself."""
    tested = re.match(r"\s*\$\[\s*\?[^@]*(@\.(\w+))", condition.text)
    is_of_body = context.op == "cell" and context.data[:2] == (v.RESPONSE, "body")
    if tested and is_of_body and scope.describes(scope.step, (*context.data[2:], tested[2])):
        problem = f"{code(tested[1])} looks inside each member of this object, and not at the object's own field"
        scope.findings.warn("expression", problem, condition.find(tested[1]), f"write {code('$.' + tested[2])}")


def _simple(scope: Scope, condition: Node) -> Expr:
    text, problem = condition.text, "is too long"
    try:
        if len(text) <= limits.CONDITION_CHARACTERS:
            found = _truth(_read(scope, condition, _parser().parse(text)))
            if found.depth <= _DEEPEST:
                return found
    except UnexpectedInput as error:
        rest = text[error.pos_in_stream or 0 :].strip()
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        problem = "ends too soon" if ended else f"cannot be read from {code(rest[:20])} on"
    parts = [scope.expression(found, condition, True) for found in re.findall(r"\$[\w.#/~\[\]-]+", text)[:20]]
    hint = next((advice for idiom, advice in _JAVASCRIPT.items() if re.search(idiom, text)), None)
    return scope.warn_opaque("expression", f"this condition {problem}", condition, parts, hint=hint)


def _truth(expr: Expr) -> Expr:
    return expr if expr.op in ("compare", "not", "and", "or") else apply("truth", expr)


def _read(scope: Scope, node: Node, tree: "Tree[Token] | Token") -> Expr:
    if isinstance(tree, Token):
        return _operand(scope, node, tree)
    if tree.data == "comparison":
        left, relation, right = tree.children
        sides = _read(scope, node, left), _read(scope, node, right)
        found = apply("compare", *sides, data=["==" if relation == "!=" else str(relation)])
        if any(side.op == "text" for side in sides):
            found = _unless_misread(scope, found, node)
        return apply("not", found) if relation == "!=" else found
    operator = {"any": "or", "all": "and", "negation": "not"}[tree.data]
    return apply(operator, *[_truth(_read(scope, node, child)) for child in tree.children])


def _operand(scope: Scope, node: Node, token: Token) -> Expr:
    if token.type == "EXPRESSION":
        return scope.expression(str(token), node, in_condition=True)
    if token.type == "LITERAL":
        return constant(json.loads(token))
    if token.type == "DOUBLE_QUOTED":
        scope.findings.warn("expression", "a string in a condition takes single quotes", node.find(token))
    return scope.template(token[1:-1].replace("''", "'") if token.type == "STRING" else token[1:-1], node)
