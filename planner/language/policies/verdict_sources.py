"""What a guard's verdicts and the keys of its look-ups derive from. The guard and the proof both take it from here.

A verdict derives from all that the guard reads to reach it: the rules and laws of the call, and the same again for
each look-up. This is told from the text, so it does not matter which tests a call gets to. The invariant: each input
and each stored fact that such a reading can meet is among the sources.

Every law counts, since it may stop the call by an error, or leave a trace in the state that a later verdict shows. So
two states that differ only in what the model has not been shown still do so after a step.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeAlias

from planner.language.patterns import input_paths, is_named, prefixes, strip_prefixes, structs
from planner.language.policies.lookups import guarded_calls, replies_to
from planner.language.static.occurrences import flat
from planner.language.static.read_write_sets import ANYTHING, WHAT_WAS_TOLD, fluent_keys, overlap, reads
from planner.model.ast import lookups
from planner.model.ast import theory as n
from planner.model.graphs import reachable
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Var
from planner.model.semantics.context import conditions, gained_terms, stated_terms

_Law: TypeAlias = n.Rule | n.Effect


class Sources(NamedTuple):
    """Each instance of a pattern in `beliefs` counts for as long as it is believed."""

    beliefs: list[Struct]
    inputs: list[Struct]


class VerdictSources:
    """The theory has the laws of its look-ups already."""

    def __init__(self, theory: n.Theory) -> None:
        self._theory = theory

    def of_calls(self, calls: Iterable[Struct], more: Iterable[n.Rule] = ()) -> Sources:
        """`more` has what else the guard asks of these calls, as the properties of its query do."""
        return self.of_rules([*[law for call in calls for law in self._laws_of(call)], *more])

    def of_rules(self, rules: Iterable[_Law]) -> Sources:
        theory, laws = self._theory, list(reachable(rules, self._behind))
        read = reads(theory, [law.condition for law in laws])
        caused = [belief for law in laws if isinstance(law, n.Effect) for belief in law.beliefs]
        tested = [term for law in laws for term in n.terms_in(law.condition)]
        # A sensed value derives from the sensor's arguments, and so does a yes or a no here.
        sensors = [x.step for key, x in theory.comes_from.items() if key in read and x.step.key in theory.senses]
        written = [*tested, *caused, *[law.head for law in laws], *sensors]
        inputs = [path for term in written for path in input_paths(term)]
        # A fact that a law displaces is gone by the time that a verdict depends on it.
        read |= {key for belief in caused for key in fluent_keys(belief) if overlap(self._ever_read, {key})}
        keys = (read | self._handed_on if ANYTHING in read else read) - {*theory.rules, n.DONE, n.NOW}
        prefixed = {key for term in tested if any(prefixes(term)) for key in fluent_keys(term)}
        prefixed |= {key for x in caused if any(p.name in t.MODALS for p in prefixes(x)) for key in fluent_keys(x)}
        prefixed |= self._handed_on if ANYTHING in read else set()
        beliefs = [x for key in sorted(keys) if key[0].isidentifier() for x in self._patterns(key, key in prefixed)]
        return Sources(list(dict.fromkeys(beliefs)), list(dict.fromkeys(inputs)))

    def _laws_of(self, step: Struct, is_look_up: bool = False) -> list[_Law]:
        """Those of a sensor, or of a call and its reply."""
        theory = self._theory
        effects = [law for key in (step.key, *replies_to(theory, step)) for law in theory.effects.get(key, ())]
        rules = theory.tell.get(lookups.quiet(step).key if is_look_up else step.key, ())
        return [*rules, *theory.possible.get(step.key, ()), *effects]

    def _behind(self, law: _Law) -> Iterator[_Law]:
        """The rules of the predicates that it reads, and the laws of the look-ups that it may need."""
        for key in sorted(reads(self._theory, [law.condition])):
            yield from self._theory.rules.get(key, ())
            if source := self._theory.comes_from.get(key):
                yield from self._laws_of(source.step, is_look_up=True)

    def _patterns(self, key: Key, is_prefixed: bool) -> Iterator[Struct]:
        """One for each form in which such a fact is stored. It `is_prefixed` if a test has `-` or `B[…]` before it."""
        fact = Struct(key[0], tuple([Var("Part", place) for place in range(key[1])]))
        if key in self._theory.messages:  # the model has been shown each reply
            yield from [Struct(n.DONE[0], (fact,)) for call in guarded_calls(self._theory) if call.key == key]
        elif key[1] or key in self._handed_on:  # any other fact has no origin
            yield fact
            forms = [_with_prefixes(belief, fact) for belief in self._gained.get(key, ())]
            yield from [form for form in forms if is_prefixed or self._decides_plain_test(form, key)]

    def _decides_plain_test(self, form: Struct, key: Key) -> bool:
        """The agent's own belief does, of either sign. But a `one` fluent has more denials than a proof can list."""
        is_own = all(agent is self._theory.agent for prefix in prefixes(form) for agent in prefix.args[:-1])
        is_denied = any(prefix.name == t.DENIAL for prefix in prefixes(form))
        return is_own and not (is_denied and key in self._theory.functions and key not in self._handed_on)

    @cached_property
    def _ever_read(self) -> set[Key]:
        """By the user's rules and laws, and by the properties that count as sources."""
        theory = self._theory
        laws: list[_Law] = [*flat(theory.tell), *flat(theory.possible), *flat(theory.effects)]
        claims = [prop.condition for query in theory.queries.values() for prop in counted_properties(theory, query)]
        return reads(theory, [*[law.condition for law in laws if law.head.name.isidentifier()], *claims])

    @cached_property
    def _gained(self) -> dict[Key, list[Term]]:
        """The beliefs that the state may come to hold, by their fluent. A sensor denies the outcomes that fail."""
        theory = self._theory
        beliefs = [belief for statement in theory.initially for belief in statement.beliefs]
        beliefs += [given.term for query in theory.queries.values() for given in query.given]
        beliefs += [belief for law in flat(theory.effects) if law.sure for belief in law.beliefs]
        beliefs += [each for law in flat(theory.senses) for x in law.outcomes for each in _either_way(x, law)]
        found: dict[Key, list[Term]] = {}
        for belief in beliefs:
            if is_named(fluent := strip_prefixes(belief)):
                found.setdefault(fluent.key, []).append(belief)
        return found

    @cached_property
    def _handed_on(self) -> set[Key]:
        """The fluents that are written as data, so that `learns` may ask about one, or a variable may hold one."""
        theory, data = self._theory, list[Term]()
        for query in theory.queries.values():
            atoms = [atom for each in conditions(theory, query) for atom in n.atoms(each)]
            holders = [*stated_terms(theory, query), *gained_terms(theory)]
            holders += [atom.term for atom in atoms if isinstance(atom, n.Holds)]
            data += [arg for x in map(strip_prefixes, holders) if is_named(x) for arg in x.args]
            data += [term for atom in atoms if not isinstance(atom, n.Holds) for term in n.terms_in(atom)]
        data += [x.term for x in theory.secrets] + [declared.type.term for declared in theory.inputs.values()]
        return {part.key for term in data for part in structs(term)} & self._gained.keys()


def counted_properties(theory: n.Theory, query: n.Query) -> list[n.Property]:
    """Those that a guard reads. A `never learns` is left out, since it would count as showing its own secret."""
    read = [prop for prop in query.properties if prop.kind in ("always", "never", "goal")]
    return [prop for prop in read if prop.kind == "goal" or WHAT_WAS_TOLD not in reads(theory, [prop.condition])]


def _either_way(outcome: Term, law: n.Senses) -> list[Term]:
    """An outcome in which the sensor picks a value is never denied."""
    is_given = set(t.variables(outcome)) <= set(t.variables(law.head))
    return [outcome, t.deny(outcome)] if is_given else [outcome]


def _with_prefixes(belief: Term, fact: Struct) -> Struct:
    """The fact under the signs and the modal operators of that belief, with a variable for each unnamed agent."""
    for depth, prefix in reversed(list(enumerate(prefixes(belief)))):
        agents = [Var("Who", depth) if t.flags_of(agent) else agent for agent in prefix.args[:-1]]
        fact = Struct(prefix.name, (*agents, fact))
    return fact
