"""Terms as nested tuples `(name, *arguments)`. Conditions and programs are such tuples too."""

import itertools
import operator
from dataclasses import dataclass
from fractions import Fraction

from planner.model.ast import theory as n
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import Fixed
from tests.differential.reference import quantities

ARITHMETIC = {t.PLUS: operator.add, t.MINUS: operator.sub, t.TIMES: operator.mul, t.MODULO: operator.mod}
ARITHMETIC[t.DIV] = operator.floordiv
TRUE, FALSE = ("true",), ("false",)
_numbers = itertools.count(10**6)


@dataclass(frozen=True, slots=True)
class Value:
    """`own` are the inputs and receptions that it is or was computed from, `via` all else that it derives from."""

    term: object
    own: frozenset
    via: frozenset


def convert(node):
    """A term, a condition or a program of the parsed theory, as tuples."""
    match node:
        case t.Struct():
            return (node.name, *map(convert, node.args))
        case t.Traced():
            return convert(node.value)
        case Fixed():
            return quantities.value_of(node)
        case None:
            return ("#and",)
        case n.Counted():
            return ("#occurred", convert(node.event))
        case n.Aggregating():
            return ("#and", *map(convert, node.aggregates), convert(node.test))
        case n.Aggregate():
            inner = convert(node.condition)
            in_events = [var for part in inside(inner) if key(part) == ("#occurred", 1) for var in variables(part)]
            telling = [var for var in variables(inner) if var.name != "_" or var not in in_events]
            return ("#sum", node.result, convert(node.amount), inner, ("#", *telling))
        case n.Unmet():
            return ("#unmet", convert(node.occurs.event), convert(node.condition))
        case n.Holds() | n.Step():
            return ("#holds" if isinstance(node, n.Holds) else "#step", convert(node.term))
        case n.Not() | n.Test():
            return ("#not" if isinstance(node, n.Not) else "#test", convert(node.condition))
        case n.And() | n.Or():
            return ("#and" if isinstance(node, n.And) else "#or", *map(convert, node.conditions))
        case n.Compare():
            return ("#compare", node.operator, convert(node.left), convert(node.right))
        case n.Flow():
            return ("#" + node.relation, convert(node.agent), convert(node.subject))
        case n.Seq() | n.Choice():
            return ("#seq" if isinstance(node, n.Seq) else "#choice", *map(convert, node.programs))
        case n.If():
            return ("#if", convert(node.condition), convert(node.then), convert(node.otherwise))
        case n.While():
            return ("#while", convert(node.condition), convert(node.body))
        case n.For():
            return ("#for", node.variable, convert(node.items), convert(node.body))
    return node


def key(term):
    term = bare(term)
    return (term[0], len(term) - 1) if isinstance(term, tuple) else None


def bare(term):
    return term.term if isinstance(term, Value) else term


def plain(term):
    term = bare(term)
    return tuple(map(plain, term)) if isinstance(term, tuple) else term


def mark(term, own=frozenset(), via=frozenset()):
    if isinstance(term, Value):
        return Value(term.term, term.own | own, term.via | via)
    return Value(term, frozenset(own), frozenset(via)) if own or via else term


def opened(term):
    """A compound value with its origins handed down to its parts."""
    if isinstance(term, Value) and isinstance(term.term, tuple):
        return (term.term[0], *(mark(part, term.own, term.via) for part in term.term[1:]))
    return bare(term)


def inside(term):
    yield term
    if isinstance(term, Value):
        yield from inside(term.term)
    elif isinstance(term, tuple):
        for part in term[1:]:
            yield from inside(part)


def variables(term):
    return list(dict.fromkeys(part for part in inside(term) if isinstance(part, t.Var)))


def own(term):
    return frozenset().union(*(part.own for part in inside(term) if isinstance(part, Value)))


def origins(term):
    return frozenset().union(*(part.own | part.via for part in inside(term) if isinstance(part, Value)))


def deny(term):
    if isinstance(term, Value):
        return mark(deny(term.term), term.own, term.via)
    if isinstance(term, int | Fraction):
        return -term
    return term[1] if key(term) == (t.DENIAL, 1) else (t.DENIAL, term)


def fill(term, bound):
    """Puts in the bound variables and inputs, and works out all that can be worked out."""
    if isinstance(term, t.Var):
        return fill(bound[term], bound) if term in bound else term
    if not isinstance(term, tuple) or len(term) == 1:
        return term
    name, *parts = term
    if name == t.INPUT:
        return bound.get(term, term)
    parts = [fill(part, bound) for part in parts]
    if name in ARITHMETIC and all(quantities.is_quantity(bare(part)) for part in parts):
        left, right = (part if isinstance(part, Value) else Value(part, frozenset(), frozenset()) for part in parts)
        return mark(ARITHMETIC[name](left.term, right.term), left.own | right.own, left.via | right.via)
    if name == t.JOIN and all(isinstance(bare(part), str) for part in parts):
        left, right = (part if isinstance(part, Value) else Value(part, frozenset(), frozenset()) for part in parts)
        return mark(left.term + right.term, left.own | right.own, left.via | right.via)
    if name == t.INDEX and not any(isinstance(x, t.Var) or key(x) == (t.INPUT, 1) for x in inside((name, *parts))):
        return mark(entries(parts[0]).get(plain(parts[1]), ("null",)), via=origins(parts[1]))
    if name == t.DENIAL:
        return deny(parts[0])
    if name == t.TOPIC and not isinstance(parts[0], t.Var):
        return deny(parts[0]) if key(parts[0]) == (t.DENIAL, 1) else parts[0]
    if name == t.TYPED and not isinstance(parts[0], t.Var):
        return parts[0]
    return (name, *parts)


def unify(left, right, bound):
    """The bindings extended so that the two terms are equal, or None. Origins play no part in equality."""
    left, right = fill(left, bound), fill(right, bound)
    if left is right:
        return bound
    if isinstance(left, t.Var):
        return {**bound, left: right}
    if isinstance(right, t.Var):
        return {**bound, right: left}
    for one, other in ((left, right), (right, left)):
        if key(one) == (t.TYPED, 3):
            return unify(one[1], other, bound)
    for one, other in ((left, right), (right, left)):
        if key(one) == (t.DENIAL, 1) and isinstance(bare(one)[1], t.Var) and key(other) != (t.DENIAL, 1):
            return unify(one[1], deny(other), bound)
    if key(left) is None or key(left) != key(right):
        return bound if bare(left) == bare(right) else None
    for one, other in zip(opened(left)[1:], opened(right)[1:], strict=True):
        if (bound := unify(one, other, bound)) is None:
            return None
    return bound


def matches(left, right):
    return unify(left, right, {}) is not None


def merge(left, right):
    """Two equal terms as one, with the origins of both. Where `right` is still open, `left` stands."""
    if isinstance(right, Value):
        return mark(merge(left, right.term), right.own, right.via)
    if isinstance(left, Value):
        return mark(merge(left.term, right), left.own, left.via)
    if isinstance(left, tuple) and key(left) == key(right):
        return tuple(map(merge, left, right))
    return left


def renamed(term):
    return fill(term, {var: t.Var("V", next(_numbers)) for var in variables(term)})


def canonical(term):
    term = renamed(term)
    return fill(term, {var: t.Var("C", number) for number, var in enumerate(variables(term))})


def entries(term):
    """The items of a list by their places, or of a map by their keys."""
    if key(term) and key(term)[0].startswith(t.RECORD):
        return dict(zip(t.field_names(key(term)[0]), opened(term)[1:], strict=True))
    return dict(enumerate(items(term)))


def items(term):
    """The members of a list or a range."""
    if key(term) == (t.RANGE, 2):
        low, high = bare(term[1]), bare(term[2])
        return [mark(number, via=origins(term)) for number in range(low, high + 1)]
    found = []
    while key(term) == (t.CONS, 2):
        _, first, term = opened(term)
        found.append(first)
    return found
