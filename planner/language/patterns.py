"""Syntactic tests on terms as they are written, for the static analyses: may two match, which way a message goes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Literal, TypeGuard

from planner.model.ast import theory as n
from planner.model.graphs import reachable
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import Fixed
from planner.model.logic.terms import Key, Struct, Term, Var

ARITHMETIC = t.ARITHMETIC
COMPUTED = (*ARITHMETIC, t.JOIN, t.FIELD, t.INDEX, t.TOPIC)
_TYPE_FORMS = (t.RECORD_OF, t.LIST_OF, t.MAP_OF, t.OR_NULL, t.DECIMALS_IN, t.UNBOUNDED.name)
_EVALUATED = (*COMPUTED, t.INPUT, t.TYPED)
_SYNTAX = frozenset((*_EVALUATED, *_TYPE_FORMS, *t.MODALS, t.DENIAL, t.CONS, t.RANGE, t.REST, t.NIL.name))


def reversed_message(message: Struct) -> Struct:
    """With its sender and its receiver swapped."""
    return Struct(message.name, (*reversed(message.args[:2]), *message.args[2:]))


def is_a(term: Term, *functors: str) -> TypeGuard[Struct]:
    return isinstance(term, Struct) and term.name in functors


def is_named(term: Term) -> TypeGuard[Struct]:
    """An atom or a compound term, as opposed to a list, a sum or other syntax."""
    return isinstance(term, Struct) and term.name not in _SYNTAX and not t.is_record(term)


def is_list(term: Term) -> bool:
    return is_a(term, t.CONS, t.NIL.name)


def has_unknown_root(term: Term) -> bool:
    """Whether only a run can tell what stands at the root."""
    return isinstance(term, Var) or is_a(term, *_EVALUATED)


def structs(term: Term) -> Iterator[Struct]:
    return (part for part in t.subterms(term) if isinstance(part, Struct))


def inputs_in(term: Term) -> list[Struct]:
    return [part for part in structs(term) if part.name == t.INPUT] if t.flags_of(term) & t.UNEVALUATED else []


def is_input(term: Term) -> bool:
    """An input, or a field of one."""
    return is_a(records.path_of(term)[0], t.INPUT)


def input_paths(term: Term) -> list[Struct]:
    """The inputs that a term reads, each with the fields that follow it."""
    found, todo = [], [term]
    while todo:  # a long list is a deep term
        if isinstance(part := todo.pop(), Struct) and part.flags & t.UNEVALUATED:
            if is_input(part):
                found.append(part)
            else:
                todo += reversed(part.args)
    return found


def is_within(part: Term, whole: Term) -> bool:
    """Whether one path is the other, or goes on from it."""
    (root, names), (other, leading) = records.path_of(part), records.path_of(whole)
    return root is other and names[: len(leading)] == leading


def prefixes(belief: Term) -> Iterator[Struct]:
    """Each `-`, `B[…]`, `M[…]` and `U[…]`, from the outside in."""
    while is_a(belief, t.DENIAL, *t.MODALS):
        yield belief
        belief = belief.args[-1]


def strip_prefixes(belief: Term) -> Term:
    """What is left of a belief without its prefixes."""
    while is_a(belief, t.DENIAL, *t.MODALS):
        belief = belief.args[-1]
    return belief


def may_match(left: Term, right: Term) -> bool:
    """False only if no values of the variables and inputs could make the two equal."""
    todo = [(left, right)]
    while todo:
        a, b = todo.pop()
        if a is b or _matches_anything(a) or _matches_anything(b):
            continue
        if t.is_record(a) and t.is_record(b):
            todo += records.common_fields(a, b)
        elif isinstance(a, Struct) and isinstance(b, Struct) and a.key == b.key:
            todo += zip(a.args, b.args, strict=True)
        elif a != b:
            return False
    return True


def _matches_anything(term: Term) -> bool:
    return has_unknown_root(term) or (is_a(term, t.DENIAL) and has_unknown_root(term.args[0]))


def subsumes(pattern: Term, term: Term) -> bool:
    """Whether the pattern matches, whatever the term's own variables turn out to be."""
    chosen: dict[Var, Term] = {}
    todo = [(pattern, term)]
    while todo:
        a, b = todo.pop()
        if isinstance(a, Var):
            if chosen.setdefault(a, b) != b:
                return False
        elif isinstance(a, Struct) and isinstance(b, Struct) and a.key == b.key:
            todo += zip(a.args, b.args, strict=True)
        elif a != b:
            return False
    return True


def with_wildcards(term: Struct, keep: Var | None = None) -> Struct:
    """The term with `_` for each variable and type but `keep`, and for any argument too deep to print."""

    def blank(part: Term) -> Term:
        if pick := types.as_pick(part):
            part = pick.variable if isinstance(pick.variable, Var) else Var("_")
        if isinstance(part, Var):
            return part if part is keep else Var("_")
        return Struct(part.name, tuple(map(blank, part.args))) if isinstance(part, Struct) else part

    shallow = (Var("_") if isinstance(arg, Struct) and arg.depth > 20 else arg for arg in term.args)
    return Struct(term.name, tuple(map(blank, shallow)))


def direction(message: Struct, agent: Struct) -> Literal["out", "in", "either", "both", "neither"]:
    """`either` where variables hide which end is ours."""
    sender, receiver = message.args[:2]
    if sender is agent or receiver is agent:
        if sender is receiver:
            return "both"
        return "out" if sender is agent else "in"
    if may_match(sender, agent):
        return "either" if may_match(receiver, agent) else "out"
    return "in" if may_match(receiver, agent) else "neither"


def constant(term: Term) -> int | Decimal | None:
    """The value of a number, or of one operation on two integers."""
    if is_a(term, t.PLUS, t.MINUS, t.TIMES):
        a, b = term.args
        if isinstance(a, int) and isinstance(b, int):
            if term.name == t.PLUS:
                return a + b
            return a - b if term.name == t.MINUS else a * b
    if isinstance(term, Fixed) and not term.is_time:
        return term.to_decimal()
    return term if isinstance(term, int) else None


def is_implication(negation: n.Not) -> bool:
    return negation.condition.span == negation.span


def conjuncts(condition: n.Condition | None) -> Iterator[n.Condition]:
    if isinstance(condition, n.And):
        for part in condition.conditions:
            yield from conjuncts(part)
    elif condition is not None:
        yield condition


Rules = Mapping[Key, Sequence[n.Rule]]
Atom = n.Holds | n.Compare | n.Flow


def called(atom: n.Condition, rules: Rules) -> Key | None:
    """The defined predicate that this asks about."""
    asked = strip_prefixes(atom.term) if isinstance(atom, n.Holds) else None
    return asked.key if isinstance(asked, Struct) and asked.key in rules else None


def reads_belief(atom: Atom, rules: Rules) -> bool:
    """A variable that stands as a condition may be any belief."""
    if isinstance(atom, n.Holds):
        asked = strip_prefixes(atom.term)
        return not (called(atom, rules) or asked in (t.TRUE, t.FALSE) or is_a(asked, t.INPUT))
    return isinstance(atom, n.Flow)


def rules_reading_beliefs(rules: Rules) -> frozenset[Key]:
    return rules_with(rules, lambda atom: reads_belief(atom, rules))


def rules_reading_inputs(rules: Rules) -> frozenset[Key]:
    return _with_callers(rules, lambda rule: any(map(inputs_in, (rule.head, *n.terms_in(rule.condition)))))


def rules_with(rules: Rules, is_selected: Callable[[Atom], bool]) -> frozenset[Key]:
    """The predicates whose rules have such an atom, however indirectly."""
    return _with_callers(rules, lambda rule: any(map(is_selected, n.atoms(rule.condition))))


def _with_callers(rules: Rules, is_selected: Callable[[n.Rule], bool]) -> frozenset[Key]:
    callers: dict[Key | None, list[Key]] = {}
    for key, group in rules.items():
        for atom in (atom for rule in group for atom in n.atoms(rule.condition)):
            callers.setdefault(called(atom, rules), []).append(key)
    selected = [key for key, group in rules.items() if any(map(is_selected, group))]
    return frozenset(reachable(selected, lambda key: callers.get(key, ())))
