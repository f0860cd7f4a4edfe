"""Tests, calls and facts as text, with their values in place of their variables.

It shows no secret that the run's events do not. What was read out of a secret fluent is masked, an input that is a text
goes by its name, and a workflow's literal stands only if the masked document has it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from planner.model.ast.theory import Aggregating, And, Compare, Condition, Flow, Holds, Not, Or, terms_in
from planner.model.diagnostics import DylogError, Span
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, show
from planner.model.semantics import provenance
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.derived import aggregates
from planner.model.semantics.solutions import Env
from planner.model.semantics.unification import EvaluationError
from planner.model.step.events import Event

_CHARACTERS = 48  # of one value
_SECRET = Struct("<secret>")
_LITERAL = re.compile(r'"((?:[^"\\]|\\.)*)"?|(\d{13,})')
_STAND_IN = re.compile(r'"|\b(true|false|other)\b')
_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|%.*')


class Wording:
    def __init__(self, events: Iterable[Event]) -> None:
        terms = [term for event in events for term in (event.term, event.outcome) if term is not None]
        self._seen = {part for term in terms for part in t.subterms(t.plain(term))}
        # A peer may happen to send a secret's value. That does not show it to be the secret.
        self._shown_secrets = {t.plain(part) for term in terms for part in t.subterms(term) if _is_secret(part)}

    def test(self, evaluator: ConditionEvaluator, condition: Condition, env: Env, outcome: bool) -> str:
        """Such as `Price <= $budget: 480 <= 500 is true`. Where the test is true, `env` is its solution."""
        written, values = _written(condition), self.condition(evaluator, condition, env)
        if gloss := condition.span.gloss.text:
            # Only a number is the value that the criterion reads. Any other stands for the criterion's outcome.
            written, values = gloss, gloss if _STAND_IN.search(values) else values.replace(" = ", " == ")
        text = f"{written if written == values else f'{written}: {values}'} is {str(outcome).lower()}"
        return _without_masked_literals(text, condition.span, self._seen)

    def condition(self, evaluator: ConditionEvaluator, condition: Condition, env: Env) -> str:
        """Only the parts that decide it."""
        if isinstance(condition, And):
            solutions = [env]
            for part in condition.conditions:
                if not (further := [bound for before in solutions for _, bound in evaluator.solve(part, before)]):
                    return self.condition(evaluator, part, solutions[0])
                solutions = further
            return ", ".join([self.condition(evaluator, part, solutions[0]) for part in condition.conditions])
        if isinstance(condition, Or):
            passing = next(([part] for part in condition.conditions if evaluator.solve(part, env)), None)
            return " or ".join([self.condition(evaluator, part, env) for part in passing or condition.conditions])
        if isinstance(condition, Not):
            inner = self.condition(evaluator, condition.condition, env)
            return f"not ({inner})" if isinstance(condition.condition, And | Or) else f"not {inner}"
        if isinstance(condition, Aggregating):
            for each in condition.aggregates:
                env = env | dict.fromkeys(t.variables(each.result), aggregates.evaluate(evaluator, each, env)[0][1])
            return self.condition(evaluator, condition.test, env)
        try:
            return self._atom(evaluator, condition, env)
        except (EvaluationError, DylogError):  # it has a part that only its own evaluation binds
            return _written(condition)

    def _atom(self, evaluator: ConditionEvaluator, atom: Condition, env: Env) -> str:
        terms = list(terms_in(atom))
        values = [evaluator.context.resolve(term, env) for term in terms]
        if isinstance(atom, Compare):
            is_plain = atom.operator == "=" and not t.flags_of(atom.right) and not atom.span.gloss.text
            if is_plain and t.plain(values[0]) == atom.right:
                return _written(atom)  # `Status = 503` says what the value is
            return f" {atom.operator} ".join([self._clipped(value, with_inputs=True) for value in values])
        if all(var.name == "_" for var in t.variables(*terms)):
            return _written(atom)
        assert isinstance(atom, Holds | Flow)
        return self.term(Struct(atom.relation, tuple(values)) if isinstance(atom, Flow) else values[0])

    def term(self, term: Term) -> str:
        """A call or a fact. Each long argument is cut short."""
        bare = t.peel(self._public(term, with_inputs=False))
        if isinstance(bare, Struct) and bare.args and bare.name.isidentifier():
            return f"{bare.name}({', '.join([self._clipped(arg) for arg in bare.args])})"
        return self._clipped(term, most=3 * _CHARACTERS)

    def _clipped(self, value: Term, with_inputs: bool = False, most: int = _CHARACTERS) -> str:
        text = show(self._public(value, with_inputs))
        return text if len(text) <= most else f"{text[: most - 3]}..."

    def _public(self, term: Term, with_inputs: bool) -> Term:
        """Drops the origins of each part that may be shown. `show` masks those that keep theirs."""
        if isinstance(term, t.Traced):
            value = t.plain(term)
            if _is_secret(term) and value not in self._shown_secrets:
                return _SECRET
            is_plain = not isinstance(value, str) and not (isinstance(value, Struct) and value.args)
            if t.copied_input(term):
                return value if is_plain and with_inputs else term
            if t.is_masked(term) and not is_plain and value not in self._seen:
                return term
            term = term.value
        if isinstance(term, Struct) and term.flags & t.TRACED:
            return t.map_arguments(term, lambda part: self._public(part, with_inputs))
        return term


def _is_secret(term: Term) -> bool:
    origins = (*term.own, *term.via) if isinstance(term, t.Traced) else ()
    is_read_out = any(origin.name == provenance.FLUENT for origin, _ in origins)
    return is_read_out or any(not label.startswith("$") for label in t.mask_labels(term))


def _written(condition: Condition) -> str:
    lines = _COMMENT.sub(lambda match: match[1] or "", condition.span.text).splitlines()
    return " ".join(filter(None, map(str.strip, lines)))


def _without_masked_literals(text: str, span: Span, seen: set[Term]) -> str:
    """An importer masks literal secrets in the document that it cites, but not in the text that it writes."""
    if span.origin is span:
        return text

    def masked(match: re.Match[str]) -> str:
        literal = match[2] or match[1]
        return match[0] if literal in seen or literal in span.origin.source.text else "***"

    return _LITERAL.sub(masked, text)
