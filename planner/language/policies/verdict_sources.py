"""What a guard's verdicts and the keys of its look-ups derive from. The guard and the proof both take it from here.

A verdict derives from all that the guard reads to reach it: the rules and laws of the call, and the same again for
each look-up. This is told from the text, so it does not matter which tests a call gets to. The invariant: each input
and each stored fact that such a reading can meet is among the sources.

Every law counts, since it may stop the call by an error, or leave a trace in the state that a later verdict shows. So
two states that differ only in what the model has not been shown still do so after a step.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

from planner.language.patterns import conjuncts, input_paths, is_named, prefixes, strip_prefixes, structs
from planner.language.policies.lookups import guarded_calls, replies_to
from planner.language.static.occurrences import flat
from planner.language.static.read_write_sets import ANYTHING, WHAT_WAS_TOLD, fluent_keys, overlap, reads
from planner.model.ast import lookups
from planner.model.ast import theory as n
from planner.model.graphs import reachable
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Var
from planner.model.semantics.context import conditions, gained_terms, stated_terms
from planner.model.step import filters

_Law: TypeAlias = n.Rule | n.Effect


class Sources(NamedTuple):
    """Each instance of a pattern in `beliefs` counts for as long as it is believed."""

    beliefs: list[Struct]
    inputs: list[Struct]


class VerdictSources:
    """The theory has the laws of its look-ups already."""

    def __init__(self, theory: n.Theory) -> None:
        self._theory = theory

    def of_calls(self, calls: Iterable[Struct], more: Iterable[_Law] = ()) -> Sources:
        """`more` has what else the guard asks of these calls, as the properties of its query do."""
        return self.of_rules([*[law for call in calls for law in self._laws_of(call)], *more])

    def of_rules(self, rules: Iterable[_Law]) -> Sources:
        theory, laws = self._theory, list(reachable(rules, self._behind))
        atoms = [atom for law in laws for atom in n.atoms(law.condition) if _reads_values(atom)]
        read = reads(replace(theory, rules={}), atoms)
        caused = [belief for law in laws if isinstance(law, n.Effect) for belief in law.beliefs]
        tested = [term for atom in atoms for term in n.terms_in(atom)]
        # A sensed value derives from the sensor's arguments, and so does a yes or a no here.
        needed = [source for key, source in theory.comes_from.items() if key in read]
        sensed = [(x.step, law) for x in needed for law in theory.senses.get(x.step.key, ())]
        written = [*tested, *caused, *[law.head for law in laws], *[source.fluent for source in needed]]
        written += [term for step, law in sensed for term in (step, law.head, *law.outcomes)]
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
        """What defines the predicates and the first beliefs that it reads, and the laws of its look-ups."""
        for key in sorted(reads(self._theory, [law.condition])):
            yield from self._theory.rules.get(key, ())
            yield from [rule for keys, rule in self._first_conditions if overlap(keys, {key})]
            if source := self._theory.comes_from.get(key):
                yield from self._laws_of(source.step, is_look_up=True)

    def _patterns(self, key: Key, is_prefixed: bool) -> Iterator[Struct]:
        """One for each form in which such a fact is stored. It `is_prefixed` if a test has `-` or `B[…]` before it."""
        fact = Struct(key[0], tuple([Var("Part", place) for place in range(key[1])]))
        is_new = key[1] and key not in self._theory.messages and key not in self._seen_before
        if is_new or key in self._handed_on:  # any other fact adds no origin
            yield fact
            forms = [_with_prefixes(belief, fact) for belief in self._gained.get(key, ())]
            yield from [form for form in forms if is_prefixed or self._decides_plain_test(form, key)]

    def _decides_plain_test(self, form: Struct, key: Key) -> bool:
        """The agent's own belief does, of either sign. But a `one` fluent has more denials than a proof can list."""
        is_own = all(agent is self._theory.agent for prefix in prefixes(form) for agent in prefix.args[:-1])
        is_denied = any(prefix.name == t.DENIAL for prefix in prefixes(form))
        return is_own and not (is_denied and key in self._theory.functions and key not in self._handed_on)

    @cached_property
    def _first_conditions(self) -> list[tuple[set[Key], n.Rule]]:
        """That of each `initially … if`, with the fluents that it settles."""
        return [
            (set[Key]().union(*map(fluent_keys, x.beliefs)), n.Rule(Struct("initially"), x.condition, x.span))
            for x in self._theory.initially
            if x.condition
        ]

    @cached_property
    def _ever_read(self) -> set[Key]:
        """By the user's rules and laws, and by the properties that count as sources."""
        theory = self._theory
        laws: list[_Law] = [*flat(theory.tell), *flat(theory.possible), *flat(theory.effects)]
        claims = [prop.condition for query in theory.queries.values() for prop in _counted_properties(theory, query)]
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
    def _seen_before(self) -> set[Key]:
        """The fluents that hold nothing but numbers, texts and parts of the model's own calls and their replies.

        It is shown each reply, and that echoes the call.
        """
        theory = self._theory
        events = {key for call in guarded_calls(theory) for key in (call.key, *replies_to(theory, call))}
        others = [belief for statement in theory.initially for belief in statement.beliefs]
        others += [given.term for query in theory.queries.values() for given in query.given]
        others += [outcome for law in flat(theory.senses) for outcome in law.outcomes]
        for law in flat(theory.effects):
            shown = set(t.variables(law.head)) if law.head.key in events else set()
            others += [x for x in law.beliefs if not _is_made_of(x, shown)]
        keys = set[Key]().union(*map(fluent_keys, others))
        return {key for key in self._gained if not overlap({key}, keys)}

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


def claims_as_rules(theory: n.Theory, query: n.Query) -> list[n.Rule]:
    """What a guard reads of the query for every call, which leaves out each `before`."""
    props = [prop for prop in _counted_properties(theory, query) if not isinstance(prop.condition, n.Unmet)]
    return [n.Rule(Struct(prop.kind), prop.condition, prop.span) for prop in props]


def befores_as_rules(query: n.Query) -> list[n.Rule]:
    required = filters.requirements(query)
    claims = [(prop, required[c]) for prop in query.properties if isinstance(c := prop.condition, n.Unmet)]
    return [n.Rule(r.head, r.condition, p.span, p.name or p.text) for p, rules in claims for r in flat(rules)]


def _counted_properties(theory: n.Theory, query: n.Query) -> list[n.Property]:
    """Those that a guard reads. A `never learns` is left out, since it would count as showing its own secret."""
    read = [prop for prop in query.properties if prop.kind in ("always", "never", "goal")]
    return [prop for prop in read if prop.kind == "goal" or WHAT_WAS_TOLD not in reads(theory, [prop.condition])]


def needs_exact_origins(theory: n.Theory) -> bool:
    """Whether a guard's values must have the very origins that they have in some run of the proof.

    For a mere ban on learning it is enough that a run tells each party at least as much. A ban on `came_from` is not
    one, since a reply that is overtaken by a call may echo it, and so have more origins than in a proof.
    """
    laws: list[_Law] = [*flat(theory.tell), *flat(theory.possible), *flat(theory.effects)]
    claims = [part for query in theory.queries.values() for prop in query.properties for part in _beside_bans(prop)]
    return WHAT_WAS_TOLD in reads(theory, [*[law.condition for law in laws], *claims])


def _beside_bans(prop: n.Property) -> Iterator[n.Condition | None]:
    claim = prop.condition
    if prop.kind == "always" and isinstance(claim, n.Not):
        claim = claim.condition
    elif prop.kind != "never":
        yield claim
        return
    yield from [part for part in conjuncts(claim) if not (isinstance(part, n.Flow) and part.relation == "learns")]


def _reads_values(atom: n.Condition) -> bool:
    """`learns` and `came_from` read where a value has been. Only an agent or a fluent's arguments are compared."""
    if not isinstance(atom, n.Flow):
        return True
    fluent = strip_prefixes(atom.subject)
    compared = [x for x in fluent.args if not (isinstance(x, Var) and x.name == "_")] if is_named(fluent) else []
    return bool(compared or input_paths(atom.agent))


def _is_made_of(belief: Term, variables: set[Var]) -> bool:
    """Whether each argument is a number, a text, or one of the variables or a field of it."""
    roots = [records.path_of(arg)[0] for arg in fact.args] if is_named(fact := strip_prefixes(belief)) else [fact]
    return not any(x.args[:-1] for x in prefixes(belief)) and all(
        isinstance(x, int | str) or x in variables for x in roots
    )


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
