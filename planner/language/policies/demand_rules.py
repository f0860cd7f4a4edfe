"""The demand transformation: for each event, a predicate that holds while its rules or laws lack a look-up.

A guard finds that out as it evaluates them (see `model.semantics.demand`). A proof needs it as an ordinary condition.
The invariant: where the predicate holds, the guard would not yet take the event. It may fail to hold in other such
places, as for a read under `B[…]`, which only gives the proof more runs.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from planner.language.patterns import called, is_a
from planner.model.ast import lookups
from planner.model.ast import theory as n
from planner.model.diagnostics import Span
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Var


def with_demand_rules(theory: n.Theory, events: list[Key]) -> n.Theory:
    rules = _DemandRules(theory)
    for key in events:
        for rule in theory.tell.get(key, ()):
            rules.add(lookups.lacking(rule.head), rule, is_required=True)
        for law in theory.effects.get(key, ()):
            rules.add(lookups.lacking(law.head), law, is_required=False)
    added = {key: group for key, group in rules.rules.items() if group}
    return replace(theory, rules={**theory.rules, **added}, private=theory.private.union(added))


def is_unknown(source: n.ComesFrom, span: Span) -> n.Condition:
    """Of the key that the source's own variables hold."""
    blanks = {var: Var("_", 10**7 + place) for place, var in enumerate(t.variables(source.fluent))}
    key = lookups.key_of(source)
    known = [lookups.known(source), t.rename(source.fluent, lambda var: var if var in key else blanks[var])]
    return n.And(tuple([n.Not(n.Holds(each, span), span) for each in known]), span)


class _DemandRules:
    """A test `is_required` if the call is denied where it has no solution. It then needs a fact, so a look-up."""

    def __init__(self, theory: n.Theory) -> None:
        self._theory = theory
        self.rules: dict[Key, list[n.Rule]] = {}

    def add(self, head: Struct, law: n.Rule | n.Effect, is_required: bool) -> None:
        group = self.rules.setdefault(head.key, [])
        group += [n.Rule(head, case, law.span) for case in self._cases(law.condition, is_required)]

    def _cases(self, condition: n.Condition | None, is_required: bool) -> Iterator[n.Condition]:
        """The ways in which an evaluation from left to right gets to a key that has not been looked up."""
        match condition:
            case n.And(conditions=parts):
                for place, part in enumerate(parts):
                    yield from [n.And((*parts[:place], case), part.span) for case in self._cases(part, is_required)]
            case n.Or():
                yield from [case for part in condition.conditions for case in self._cases(part, False)]
            case n.Not():
                yield from self._cases(condition.condition, False)
            case n.Aggregating():
                yield from [case for each in condition.aggregates for case in self._cases(each.condition, False)]
            case n.Holds(term=term):
                fluent = term.args[0] if is_a(term, t.DENIAL) else term
                if isinstance(fluent, Struct) and called(condition, self._theory.rules) == fluent.key:
                    yield from self._in_rules(fluent, is_required and fluent is term, condition.span)
                elif isinstance(fluent, Struct) and fluent.key in self._theory.comes_from and not is_required:
                    yield from self._unknown(self._theory.comes_from[fluent.key], fluent, condition.span)

    def _in_rules(self, call: Struct, is_required: bool, span: Span) -> Iterator[n.Condition]:
        rules = self._theory.rules[call.key]
        is_required = is_required and len(rules) == 1
        name = f"{lookups.lacking(call).name}{' if required' * is_required}"
        if (name, len(call.args)) not in self.rules:
            for rule in rules:
                self.add(Struct(name, rule.head.args), rule, is_required)
        if self.rules[name, len(call.args)]:
            yield n.Holds(Struct(name, call.args), span)

    def _unknown(self, source: n.ComesFrom, fluent: Struct, span: Span) -> Iterator[n.Condition]:
        """The key gets its value first, so that an open index in it is not read under `not`."""
        key, read = lookups.key_of(source), dict(zip(source.fluent.args, fluent.args, strict=True))
        if not all(isinstance(arg, Var) for arg in read) or len(read) < len(fluent.args):
            return
        head = Struct(f"unknown {fluent.name}/{len(fluent.args)}", tuple(key))
        self.rules.setdefault(head.key, [n.Rule(head, is_unknown(source, source.span), source.span)])
        values: list[Term] = [Var("Key", 10**7 + place) for place in range(len(key))]
        bound = [n.Compare("=", value, read[var], span) for value, var in zip(values, key, strict=True)]
        yield n.And((*bound, n.Holds(Struct(head.name, tuple(values)), span)), span)
