"""Weakens `tell` rules by leaving out tests. The invariant: a call that passes a rule passes its weakened form.

A test goes if it reads a hidden fluent, goes through a list or computes, and so does each later one that needs a value
from it, though of a fact it is still asked that there is one. Of a defined predicate that only tests, a weakened
copy is kept.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import TypeGuard

from planner.language.patterns import conjuncts, is_a, is_list, is_named, rules_with, structs
from planner.language.static.read_write_sets import Footprint
from planner.model.ast import theory as n
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Var


class Weakener:
    """`copies` has the rules of the weakened predicates."""

    def __init__(self, theory: n.Theory, visible: Collection[Key]) -> None:
        self._theory, self._visible = theory, visible
        self._computing = rules_with(theory.rules, _computes)
        self.copies: dict[Key, list[n.Rule]] = {}

    def weakened(self, rule: n.Rule) -> n.Rule:
        """The rule itself, if nothing has to go."""
        bound, lost = set(t.variables(rule.head)), set[Var]()
        parts, kept = list(conjuncts(rule.condition)), list[n.Condition]()
        for part in parts:
            used = set(t.variables(*n.terms_in(part)))
            if lost.isdisjoint(used) and self._stays(part):
                kept.append(part)
                bound |= used if isinstance(part, n.Holds | n.Compare) else set()
            elif used <= bound - lost and isinstance(part, n.Holds) and self._is_defined(part.term):
                kept.append(replace(part, term=self._copy(part.term)))
            else:
                kept += [_some_instance(part)] if self._is_fact(part) and self._stays(part) else []
                lost |= used - bound
        return rule if kept == parts else replace(rule, condition=n.And(tuple(kept), rule.span) if kept else None)

    def _is_defined(self, term: t.Term) -> TypeGuard[Struct]:
        return isinstance(term, Struct) and term.key in self._theory.rules

    def _is_fact(self, part: n.Condition) -> TypeGuard[n.Holds]:
        return isinstance(part, n.Holds) and is_named(part.term) and part.term.key not in (*self._theory.rules, n.DONE)

    def _stays(self, part: n.Condition) -> bool:
        reads = Footprint(self._theory).add_condition(part).reads
        is_plain = self._computing.isdisjoint(reads) and not any(map(_computes, n.atoms(part)))
        return is_plain and all(key in self._visible or key in self._theory.rules for key in reads)

    def _copy(self, call: Struct) -> Struct:
        name = f"{call.name}, weakened"
        if (key := (name, len(call.args))) not in self.copies:
            self.copies[key] = []
            rules = map(self.weakened, self._theory.rules[call.key])
            self.copies[key] = [replace(rule, head=Struct(name, rule.head.args)) for rule in rules]
        return Struct(name, call.args)


def _some_instance(test: n.Holds) -> n.Holds:
    assert isinstance(test.term, Struct)
    return replace(test, term=Struct(test.term.name, tuple([Var("_", 10**7 + i) for i in range(len(test.term.args))])))


def _computes(atom: n.Condition) -> bool:
    if isinstance(atom, n.Compare) and atom.operator == "in" and not is_list(atom.right):
        return True
    return any(is_a(part, t.INDEX, t.JOIN, *t.ARITHMETIC) for term in n.terms_in(atom) for part in structs(term))
