"""Reads the spec of a capsule or an environment: the facts that configure it, and the rules that decide for it."""

from __future__ import annotations

from pathlib import Path

from planner.language.messages import one_typo_apart, other_arity, shown
from planner.model.ast.theory import Holds, Query, Rule, Seq, Theory, terms_in
from planner.model.diagnostics import Diagnostic, DylogError, Span
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Var
from planner.model.step.machine import Machine
from planner.runtime import limits


def error(span: Span, problem: str, hint: str | None = None) -> DylogError:
    return DylogError(Diagnostic(problem, span, hint))


class Facts:
    def __init__(self, theory: Theory) -> None:
        self.theory, self.agent = theory, theory.agent
        nowhere = Span(theory.sources[0], 0, 0)
        self._machine = Machine(theory, Query("", (), Seq((), nowhere), (), False, nowhere), {})

    def stated(self, name: str, arity: int) -> list[Rule]:
        facts = list(self.theory.rules.get((name, arity), ()))
        for fact in facts:
            if fact.condition or fact.head.flags:
                raise error(fact.span, f"`{name}` is stated as a plain fact, with no condition, variable or arithmetic")
        return facts

    def single(self, name: str) -> Rule | None:
        facts = self.stated(name, 1)
        if len(facts) > 1:
            raise error(facts[1].span, f"`{name}` is stated twice")
        return facts[0] if facts else None

    def seconds(self, name: str) -> int | None:
        fact = self.single(name)
        if fact is None:
            return None
        if not isinstance(seconds := fact.head.args[0], int) or not 0 < seconds <= limits.LONGEST_WAIT:
            raise error(fact.span, f"`{name}` takes a number of seconds from 1 to {limits.LONGEST_WAIT:,}")
        return seconds

    def find(self, name: str, *arguments: Term) -> list[Term]:
        """The values that the rules give for one more argument, in their order."""
        return [values[0] for values in self.find_several(1, name, *arguments)]

    def find_several(self, count: int, name: str, *arguments: Term) -> list[list[Term]]:
        wanted = [Var("Found", index) for index in range(count)]
        return [
            row for row in self._solve(Struct(name, (*arguments, *wanted)), wanted) if not any(map(t.flags_of, row))
        ]

    def holds(self, name: str, *arguments: Term) -> bool:
        return bool(self._solve(Struct(name, arguments), []))

    def _solve(self, goal: Struct, wanted: list[Var]) -> list[list[Term]]:
        if goal.key not in self.theory.rules:
            return []
        machine, asked = self._machine, Holds(goal, self.theory.rules[goal.key][0].span)
        solutions = machine.evaluator(machine.start().point).solve(asked, {})
        return [[t.plain(machine.context.resolve(var, env)) for var in wanted] for _, env in solutions]

    def require_only(self, vocabulary: frozenset[Key], what: str) -> None:
        """A misspelt constraint would let everything through, and nothing here could keep a secret."""
        theory = self.theory
        for span in [x.span for x in theory.inputs.values()] + [x.span for x in theory.secrets]:
            raise error(span, f"{what} proves nothing, so it takes no input and keeps no secret")
        for rule in [rule for table in (theory.told, theory.tell) for group in table.values() for rule in group]:
            raise error(rule.span, f"{what} has no filter", "write `declines` in a capsule, or `forbids` around it")
        if theory.life:
            raise DylogError(f"{self.agent} is {what}, so it has no reactions, decisions or desires")
        rules = [rule for group in theory.rules.values() for rule in group]
        read = [term for rule in rules for term in terms_in(rule.condition)]
        called = {part.key for term in read for part in t.subterms(term) if isinstance(part, Struct)}
        for key, group in theory.rules.items():
            if key not in vocabulary and key not in called:
                near = [name for name, _ in sorted(vocabulary) if name != key[0] and one_typo_apart(name, key[0])]
                if hint := other_arity(key, vocabulary) or (near and f"did you mean `{near[0]}`?"):
                    raise error(group[0].span, f"{shown(group[0].head)} means nothing to {what}", str(hint))


def path_in(fact: Rule, written: Term) -> Path:
    """A file is found from the folder of the spec that names it."""
    if not isinstance(written, str):
        raise error(fact.span, "the name of a file goes in quotes")
    return Path(fact.span.source.name).parent / written
