"""The readings of a message under the ontology's synonyms and symmetric relations, by breadth-first rewriting."""

from __future__ import annotations

from collections.abc import Iterator

from planner.language.patterns import is_named
from planner.model.ast import agent_rules
from planner.model.logic import terms as t
from planner.model.logic.terms import Origins, Struct, Term, Var
from planner.model.semantics import provenance
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.store import Bucket, Store

MOST_READINGS = 200
_WORD = Var("Word", -1)


def ontology(store: Store) -> list[Bucket | None]:
    """Stays the same until a word is learnt or unlearnt."""
    return [store.buckets.get((1, key)) for key in (agent_rules.SYNONYM, agent_rules.SYMMETRIC)]


def readings(evaluator: ConditionEvaluator, message: Struct) -> Iterator[Struct]:
    """The message itself, and then those with the fewest changes first. Its name and its parties stay as they are."""
    found, seen, dictionary = [message], {t.plain(message)}, _Dictionary(evaluator)
    for reading in found:
        yield reading
        for other in dictionary.inside(reading, 2):
            if len(found) == MOST_READINGS:
                break
            if (bare := t.plain(other)) not in seen and isinstance(bare, Struct):
                seen.add(bare)
                found.append(other)


class _Dictionary:
    def __init__(self, evaluator: ConditionEvaluator) -> None:
        self._solver = evaluator
        self._known: dict[str, list[tuple[str, Origins]]] = {}  # `cache` would make a cycle that keeps the state alive

    def _synonyms(self, name: str) -> list[tuple[str, Origins]]:
        if name not in self._known:
            self._known[name] = self._look_up(name)
        return self._known[name]

    def inside(self, term: Struct, first: int = 0) -> Iterator[Struct]:
        for place in range(first, len(term.args)):
            for other in self._changed(term.args[place]):
                yield Struct(term.name, (*term.args[:place], other, *term.args[place + 1 :]))

    def _changed(self, term: Term) -> Iterator[Term]:
        if not isinstance(bare := t.peel(term), Struct):
            return
        if is_named(bare):
            for name, via in self._synonyms(bare.name):
                yield _marked(provenance.inherit(Struct(name, bare.args), term), via)
            if len(bare.args) == 2 and self._solver.believes(
                Struct(agent_rules.SYMMETRIC[0], (Struct(bare.name),)), {}
            ):
                yield provenance.inherit(Struct(bare.name, bare.args[::-1]), term)
        for other in self.inside(bare):
            yield provenance.inherit(other, term)

    def _look_up(self, name: str) -> list[tuple[str, Origins]]:
        pairs = (Struct(name), _WORD), (_WORD, Struct(name))
        solutions = [
            env for pair in pairs for _, env in self._solver.believes(Struct(agent_rules.SYNONYM[0], pair), {})
        ]
        words = [self._solver.context.resolve(_WORD, env) for env in solutions]
        return [
            (bare.name, provenance.origins_of(word))
            for word in words
            if _is_word(bare := t.plain(word)) and is_named(bare)
        ]


def _is_word(term: Term) -> bool:
    return isinstance(term, Struct) and not term.args and not term.flags


def _marked(term: Term, via: Origins) -> Term:
    """A word that a peer taught may echo what that peer was told. The step function looks for origins at the leaves."""
    if via and isinstance(term, Struct) and term.args:
        return Struct(term.name, tuple([_marked(argument, via) for argument in term.args]))
    return provenance.trace(term, via=via)
