"""Candidate invariants for one loop head, enumerated in stages from the short to the long.

A candidate says that no values make all its literals true. The first literals are a *body* of up to two facts, which
brings in the variables; the others are about those variables and the program's. Nothing here is believed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, combinations, islice, permutations, product, zip_longest
from typing import NamedTuple

from planner.model.ast.theory import DONE, Condition, Property, Unmet
from planner.model.logic.formulas import (
    Formula,
    Guard,
    Sum,
    Value,
    all_of,
    as_value,
    at_most,
    both,
    divides,
    equal,
    negate,
    same_value,
)
from planner.model.logic.quantifiers import Relation, exists, free_symbols, renaming
from planner.model.logic.quantities import scaled
from planner.model.logic.terms import Struct, Type, plain, show, subterms
from planner.model.plans.graph import PlanGraph
from planner.model.semantics.provenance import origins_of
from planner.model.semantics.store import FORGOTTEN
from planner.model.semantics.unification import need_quantity
from planner.symbolic.cfa.graph import Location
from planner.symbolic.cfa.phi_nodes import registers
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.symbolic.invariants.sorts import Sorts
from planner.symbolic.invariants.transition_system import TransitionSystem
from planner.symbolic.invariants.vocabulary import Column, HeadVocabulary, Literal, Operand, Predicate, Vocabulary
from planner.symbolic.solver.quantified import encoded
from planner.symbolic.solver.smt import SmtText

_MAX_OF_A_KIND = 1500
_MAX_THRESHOLDS, _MAX_CONSTANTS, _MAX_MODULUS, _MAX_WAYS = 12, 6, 12, 200

Literals = tuple[Literal | None, ...]


class Candidate:
    def __init__(self, literals: Sequence[Literal], lemma: Property | None = None) -> None:
        self.literals, self.lemma = literals, lemma
        self.key = frozenset([literal.guard for literal in literals])
        self.parts = [frozenset(part) for n in range(1, len(self.key)) for part in combinations(self.key, n)]

    @cached_property
    def atoms(self) -> list[Formula]:
        guards = [literal.guard for literal in self.literals if isinstance(literal.guard, Formula)]
        return [guard.parts[0] if guard.op == "not" else guard for guard in guards]

    @cached_property
    def violation(self) -> Guard:
        return all_of([literal.guard for literal in self.literals])

    @cached_property
    def formula(self) -> Guard:
        variables = dict.fromkeys([variable for literal in self.literals for variable in literal.variables])
        return negate(exists(list(variables), self.violation))

    @cached_property
    def smtlib(self) -> SmtText:
        return encoded(self.formula)

    @cached_property
    def text(self) -> str:
        """As a condition of the language. Empty if it is about the encoding alone."""
        *given, last = self.literals
        if not all(literal.opposite for literal in self.literals):
            return ""
        return f"{', '.join([literal.text for literal in given])} implies {last.opposite}" if given else last.opposite


class Body(NamedTuple):
    literals: Literals
    variables: tuple[Operand, ...]
    facts: tuple[tuple[Predicate, Sequence[Operand]], ...] = ()

    def implies(self, predicate: Predicate, way: Sequence[Operand | None]) -> bool:
        """Whether that is one of its facts, perhaps with some places left open."""
        rows = [operands for own, operands in self.facts if own is predicate]
        return any(all(asked in (None, held) for asked, held in zip(way, row, strict=True)) for row in rows)


class Candidates:
    """`pool` holds those of all heads. Where two heads say the same of the relations, they share a candidate."""

    def __init__(self, words: HeadVocabulary, pool: dict[frozenset[Guard], Candidate]) -> None:
        self._pool = pool
        self._sizes: list[int] = []  # how many had been found at the end of each stage
        self.words, self.shared, self.sorts = words, words.shared, words.shared.sorts
        self._found: dict[frozenset[Guard], Candidate] = {}

    def up_to(self, stage: int, claims: Iterable[Property]) -> list[Candidate]:
        """Each stage adds to those before it. The `claims` are the properties and lemmas that may help."""
        for claim in claims:
            for literal in self._stated(claim):
                self._add([literal], claim if claim.kind == "lemma" else None)
        stages = [self._short, self._longer, self._longest]
        if self.shared.graph.values.owners:  # the rows are then wide with origins, which makes all others slow
            stages.insert(0, lambda: [self._owned()])
        while len(self._sizes) <= stage:
            for kind in stages[len(self._sizes)]():
                for literals in islice(kind, _MAX_OF_A_KIND):
                    self._add(literals)
            self._sizes.append(len(self._found))
        return list(self._found.values())[: self._sizes[stage]]

    def from_claims(self, claims: Sequence[Property]) -> list[Candidate]:
        """The claims themselves, what a `before` will ask after the head, and the types and keys of wide rows.

        The stages have a candidate for each way to compare columns, which is too many where a row holds a record.
        """
        found: list[Sequence[Literal]] = [literals for claim in claims for literals in self._ahead(claim)]
        found += [[literal] for claim in claims if claim.condition for literal in self._stated(claim)]
        if wide := self.shared.system.wide_relations:
            found += [*self._well_typed(), *[key for relation in wide for key in self._primary_keys(relation)]]
        return [Candidate(literals) for literals in found if literals[0].guard is not False]

    def _add(self, literals: Sequence[Literal | None], lemma: Property | None = None) -> None:
        known = [literal for literal in literals if literal]
        key = frozenset([literal.guard for literal in known])
        if (
            len(key) == len(literals)
            and key not in self._found
            and not any(negate(guard) in key or guard is False for guard in key)
        ):
            if key not in self._pool:
                self._pool[key] = Candidate(known, lemma)
            self._found[key] = self._pool[key]

    def _short(self) -> list[Iterable[Literals]]:
        """Types, keys, bounds, and that one fact implies or excludes another."""
        return [
            self._well_typed(),
            [(side,) for side in self._unquantified],
            [body.literals for body in self._facts],
            self._keys(),
            self._beside_totals(),
            ((*body.literals, side) for body in self._facts for side in self._atoms(body)),
            ((*body.literals, side) for body in self._facts for side in self._comparisons(body.variables)),
        ]

    def _longer(self) -> list[Iterable[Literals]]:
        """Comparisons between two facts, and what holds only while the program's variables have certain values."""
        return [
            ((*body.literals, side) for body in self._pairs for side in self._between(body.variables)),
            ((*body.literals, side) for body in self._facts for side in self._atoms(body, True)),
            ((*body.literals, side) for body in self._facts_in_hand() for side in self._comparisons(body.variables)),
            ((*body.literals, side) for body in self._facts for side in self._switches),
            ((a, b) for a in self._switches if not a.has_blank for b in self._unquantified),
            ((*body.literals, side) for body in self._facts for side in self._arithmetic(body.variables)),
            [(side,) for side in self._arithmetic(())],
        ]

    def _longest(self) -> list[Iterable[Literals]]:
        """Three literals, and sums of three totals."""

        def with_two(body: Body, others: list[Literal]) -> Iterator[Literals]:
            return ((*body.literals, a, b) for a in others for b in self._atoms(body))

        return [
            _interleaved(
                [(*body.literals, a, b) for a, b in combinations(self._atoms(body), 2)] for body in self._facts
            ),
            _interleaved(with_two(body, self._comparisons(body.variables)) for body in self._facts),
            ((*body.literals, side) for body in self._pairs for side in self._atoms(body)),
            ((*body.literals, side) for body in self._pairs for side in self._arithmetic(body.variables)),
            ((*body.literals, side) for body in self._triples() for side in self._sums(body.variables)),
            combinations(self._unquantified, 2),
        ]

    def _stated(self, claim: Property) -> Iterator[Literal]:
        """A lemma is tried as it stands, and with the values that the program has for variables of the same names."""
        assert claim.condition
        for env in [{}, self.shared.bindings[self.words.head]] if claim.kind == "lemma" else [{}]:
            if (truth := self.words.read(claim.condition, env)) is not None:
                if isinstance(claim.condition, Unmet):  # it is about the last step, so it says nothing of the state
                    yield Literal(truth)
                    continue
                text = _one_line(claim.condition)
                is_denied = claim.kind in ("never", "sometimes")
                yield Literal(truth, text, f"not ({text})") if is_denied else Literal(negate(truth), "", text)

    def _ahead(self, claim: Property) -> Iterator[list[Literal]]:
        system, head = self.shared.system, self.words.head
        known = set(system.live[head])
        asked = [at.truth.get(claim, False) for at in system.blocks[head].reach if not at.is_head]
        for breach in dict.fromkeys(asked):
            if not isinstance(breach, bool) and known.issuperset(free_symbols([breach])):
                yield [Literal(breach)]
                yield from ([Literal(breach), side] for side in self._unquantified)

    def _well_typed(self) -> Iterator[tuple[Literal, ...]]:
        point, cursor = self.words.head.state
        terms = [*point.threads.items(), *point.store, *([(registers(cursor), True)] if cursor else [])]
        for term, guard in terms:
            for leaf in unknowns_in(term) if term.name != FORGOTTEN else ():
                yield (Literal(both(guard, negate(self.shared.graph.values.domain(leaf)))),)

    @cached_property
    def _switches(self) -> list[Literal]:
        """Truth values of the state: fluents with no quantified variable, and those that the language cannot name."""
        found = [self.words.atom(p, way) for p in self.shared.predicates for way in self._ways(p, self.words.locals)]
        found += [Literal(s) for s in self.words.head.scope if s.kind == "bool" and s in self.shared.relevant]
        columns = {parameter for relation in self.shared.graph.relations for parameter in relation.parameters}
        named = {literal.guard: literal for literal in reversed(found) if literal and literal.guard not in columns}
        return _both_signs(list(named.values())[::-1])

    @cached_property
    def _unquantified(self) -> list[Literal]:
        known = self.words.locals
        bounds = [literal for operand in known for literal in self._against_constants(operand)]
        return self._switches + _both_signs(
            [*bounds, *_orders(combinations(known, 2)), *self._distances(permutations(known, 2))]
        )

    def _ways(self, predicate: Predicate, operands: Sequence[Operand]) -> Iterator[tuple[Operand | None, ...]]:
        """The ways to fill a predicate's columns, with none of the operands twice."""
        options = [
            [*[o for o in operands if _fits(o, column, self.sorts.of(column))], None, *self._constants(column)]
            for column in predicate.columns.values()
        ]
        for way in islice(product(*options), _MAX_WAYS):
            if len(set(used := [operand for operand in way if operand in operands])) == len(used):
                yield way

    def _constants(self, column: Column) -> list[Operand]:
        return [Operand(show(name), name, column) for name in list(column.constants)[:_MAX_CONSTANTS]]

    def _atoms(self, body: Body, with_locals: bool = False) -> list[Literal]:
        """Facts about some of the variables, and their negations."""
        variables = body.variables
        operands = [*variables, *self.words.locals] if with_locals else variables
        ways = [(p, way) for p in self.shared.predicates for way in self._ways(p, operands) if not body.implies(p, way)]
        return _both_signs([self.words.atom(p, way) for p, way in ways if not set(way).isdisjoint(variables)])

    def _against_constants(self, operand: Operand) -> list[Literal]:
        if operand.kind.is_numeric:
            thresholds = self.sorts.thresholds(operand.sort)[:_MAX_THRESHOLDS]
            return [_bound(operand, n) for n in thresholds]
        columns = [c for p in self.shared.predicates for c in p.columns.values() if self.sorts.of(c) == operand.sort]
        names = dict.fromkeys([*(operand.term.type.members or ()), *[n for c in columns for n in c.constants]])  # type: ignore[union-attr]
        unify = self.words.machine.context.unify
        return [_relate(unify(operand.term, n, {}), operand, "=", "!=", show(n)) for n in list(names)[:_MAX_CONSTANTS]]

    def _comparisons(self, variables: Sequence[Operand]) -> list[Literal]:
        bounds = [literal for variable in variables for literal in self._against_constants(variable)]
        return _both_signs([*bounds, *_orders(product(variables, self.words.locals))]) + self._between(variables)

    def _between(self, variables: Sequence[Operand]) -> list[Literal]:
        return _both_signs([*_orders(combinations(variables, 2)), *self._distances(permutations(variables, 2))])

    def _distances(self, pairs: Iterable[tuple[Operand, Operand]]) -> Iterator[Literal]:
        """That one decimal or time is at most, or at least, a constant of the program ahead of another."""
        for a, b in [(a, b) for a, b in pairs if a.sort == b.sort and a.kind.is_numeric and _are_alike(a.kind, b.kind)]:
            for offset in self.sorts.offsets(a.sort)[:_MAX_CONSTANTS]:
                moved, text = b.amount.plus(need_quantity(offset)), f"{b.text} + {offset}"
                yield _relate(a.amount.at_most(moved), a, "<=", ">", text, b)
                yield _relate(moved.at_most(a.amount), a, ">=", "<", text, b)

    def _arithmetic(self, variables: Sequence[Operand]) -> list[Literal]:
        """Differences of 1, remainders, and sums."""
        numbers = [operand for operand in (*variables, *self.words.locals) if operand.kind.is_integer]
        found: list[Literal] = []
        for a, b in permutations(numbers, 2):
            if a.sort == b.sort and (a in variables or b in variables or not variables):
                found.append(_relate(at_most(a.value, b.value.plus(Sum.of(1))), a, "<=", ">", f"{b.text} + 1", b))
                found += self._remainders(a, b) if numbers.index(a) < numbers.index(b) else []
        found += [literal for a in (variables or numbers) if a.kind.is_integer for literal in self._remainders(a, None)]
        return _both_signs(found) + self._sums(variables)

    def _remainders(self, a: Operand, b: Operand | None) -> Iterator[Literal]:
        value, text = (a.value.plus(b.value, -1), f"({a.text} - {b.text})") if b else (a.value, a.text)
        for modulus in self.sorts.moduli(a.sort):
            for rest in range(modulus) if modulus <= _MAX_MODULUS else (0, 1, modulus - 1):
                guard = divides(modulus, value.plus(Sum.of(rest), -1))
                yield _relate(guard, a._replace(text=f"{text} mod {modulus}"), "=", "!=", str(rest), b)

    def _sums(self, variables: Sequence[Operand]) -> list[Literal]:
        numbers = [operand for operand in (*variables, *self.words.locals) if _is_number(operand.kind)]
        found = []
        for (a, b), c in product(combinations(numbers, 2), numbers):
            if c not in (a, b) and a.sort == b.sort == c.sort and {a, b, c} >= set(numbers).intersection(variables):
                total, left = a.amount.plus(b.amount), a._replace(text=f"{a.text} + {b.text}")
                found.append(_relate(total.at_most(c.amount), left, "<=", ">", c.text, b, c).negated())
                found.append(_relate(c.amount.at_most(total), left, ">=", "<", c.text, b, c).negated())
        return found

    def _extended(self, body: Body, predicate: Predicate, way: Sequence[Operand | None]) -> Body:
        """The body and one more fact, with a new variable for each operand that is None."""
        used = Counter([variable.sort for variable in body.variables])
        operands, variables = [], list(body.variables)
        for column, operand in zip(predicate.columns.values(), way, strict=True):
            if operand is None:
                variables.append(operand := self.shared.variable(column, used[self.sorts.of(column)]))
                used[operand.sort] += 1
            operands.append(operand)
        literals = (*body.literals, self.words.atom(predicate, operands))
        return Body(literals, tuple(variables), (*body.facts, (predicate, operands)))

    @cached_property
    def _facts(self) -> list[Body]:
        finite = [predicate for predicate in self.shared.predicates if not predicate.holds_for_all_keys]
        found = [self._extended(Body((), ()), p, way) for p in finite for way in self._ways(p, ())]
        return [body for body in found if body.variables and all(body.literals)]

    def _facts_in_hand(self) -> Iterator[Body]:
        """Facts about a value that the program holds, such as the balance of the account that it has just tested."""
        for predicate in self.shared.predicates:
            for way in self._ways(predicate, self.words.locals):
                if None in way and not set(way).isdisjoint(self.words.locals):
                    yield self._extended(Body((), ()), predicate, way)

    def _joined(self, body: Body, predicates: Iterable[Predicate]) -> Iterator[Body]:
        """With a further fact, which brings a new variable. It shares one too, unless either has only one."""
        for predicate in predicates:
            for way in self._ways(predicate, body.variables):
                is_linked = not set(way).isdisjoint(body.variables) or len(way) == 1 or len(body.variables) == 1
                is_linked &= not (predicate.holds_for_all_keys and None in way[:-1])
                if None in way and is_linked and all((more := self._extended(body, predicate, way)).literals):
                    yield more

    @cached_property
    def _pairs(self) -> list[Body]:
        return [pair for body in self._facts for pair in self._joined(body, self.shared.predicates)]

    def _triples(self) -> Iterator[Body]:
        """Three different predicates that each hold one number, and otherwise the same key."""
        for first, second, third in combinations([p for p in self._counting if not p.holds_for_all_keys], 3):
            for pair in self._joined(self._extended(Body((), ()), first, [None] * len(first.columns)), [second]):
                yield from self._joined(pair, [third])

    def _beside_totals(self) -> Iterator[Literals]:
        """How a key's total compares with the numbers in one or two facts about that key."""
        totals = [p for p in self.shared.predicates if p.holds_for_all_keys]
        fluents = [p for p in self._counting if p.pattern.name not in self.shared.graph.views and p.pattern.key != DONE]
        for first, total in product(fluents, totals):
            fact = self._extended(Body((), ()), first, [None] * len(first.columns))
            for pair in self._joined(fact, [total]):
                sides = self._between(pair.variables) + self._sums(pair.variables)
                yield from ((*pair.literals, side) for side in sides if pair.variables[-1].variable in side.variables)
                for triple in self._joined(pair, fluents[fluents.index(first) + 1 :]):
                    yield from ((*triple.literals, side) for side in self._sums(triple.variables))

    @cached_property
    def _counting(self) -> list[Predicate]:
        return [p for p in self.shared.predicates if any(column.kind.is_numeric for column in p.columns.values())]

    def _owned(self) -> Iterator[Literals]:
        """That a row or a term, or one with a certain origin, names an owner or a fixed receiver."""
        graph, point = self.shared.graph, self.words.head.state.point
        holders = [(term, Literal(g)) for term, g in (*point.threads.items(), *point.store) if term.name != FORGOTTEN]
        for relation, fact in [item for item in graph.relations.items() if item[0] in self.shared.relevant]:
            columns = tuple([graph.values.symbol(parameter.kind) for parameter in relation.parameters])
            renamed = renaming(relation.parameters, columns)
            row = Literal(renamed.guard(relation.of_parameters), variables=columns)
            holders.append((graph.values.substituted(fact, renamed), row))
        sent_to = [plain(edge.event.term.args[1]) for edge in graph.edges if edge.event and edge.event.kind == "send"]
        agents = [*map(Sum.of, graph.values.owners.values())]
        agents += [graph.values.code(a) for a in dict.fromkeys(sent_to) if isinstance(a, Struct) and not a.args]
        for term, held in holders:
            names = [leaf.value for leaf in unknowns_in(plain(term)) if not leaf.type.is_numeric]
            names += [graph.values.code(a) for a in subterms(plain(term)) if isinstance(a, Struct) and not a.args]
            for body in [(held,), *[(held, Literal(counts)) for _, counts in origins_of(term)]]:
                body = tuple([literal for literal in body if literal.guard is not True])
                yield from [body] if body else []
                for name, agent in product(names, agents):
                    yield (*body, Literal(negate(equal(name, agent))))

    def _primary_keys(self, relation: Relation) -> Iterator[tuple[Literal, ...]]:
        """For each column, that it is a primary key: no two different rows have the same value there.

        Unlike `_keys`, this reads the relation itself, so it covers the columns that no condition can name.
        """
        symbol = self.shared.graph.values.symbol
        first = tuple([symbol(parameter.kind) for parameter in relation.parameters])
        second = tuple([symbol(parameter.kind) for parameter in relation.parameters])
        for key in [n for n, column in enumerate(first) if column.kind != "bool"]:
            other = (*second[:key], first[key], *second[key + 1 :])
            alike = map(same_value, map(as_value, first), map(as_value, other))
            rows = [Literal(relation(*map(as_value, row)), variables=row) for row in (first, other)]
            yield (*rows, Literal(negate(all_of(alike))))

    def _keys(self) -> Iterator[Literals]:
        """Functional dependencies: two facts that agree in some columns agree in another."""
        graph = self.shared.graph
        declared = {*graph.views, *[name for name, _ in graph.machine.theory.functions]}
        for predicate in [p for p in self.shared.predicates if p.pattern.name not in declared]:
            size = len(predicate.columns)
            first = self._extended(Body((), ()), predicate, [None] * size)
            for key in [key for n in {0, 1, 2, size - 1} if n >= 0 for key in combinations(range(size), n)]:
                pair = self._extended(first, predicate, [first.variables[i] if i in key else None for i in range(size)])
                for a, b in zip(
                    [v for i, v in enumerate(first.variables) if i not in key], pair.variables[size:], strict=True
                ):
                    yield (*pair.literals, _relate(equal(a.value, b.value), a, "=", "!=", b.text, b).negated())


def candidates_at_heads(
    system: TransitionSystem, roots: Sequence[Value], plan: PlanGraph | None
) -> tuple[Vocabulary, dict[Location, Candidates]]:
    words, pool = Vocabulary(system, Sorts(system.graph, roots), plan), dict[frozenset[Guard], Candidate]()
    return words, {head: Candidates(HeadVocabulary(words, head), pool) for head in system.graph.heads}


def _fits(operand: Operand, column: Column, sort: object) -> bool:
    return operand.sort == sort and _are_alike(operand.kind, column.kind)


def _is_number(kind: Type) -> bool:
    return kind.is_numeric and not kind.is_time


def _are_alike(a: Type, b: Type) -> bool:
    """Both numbers, both times, or both neither."""
    return a.is_numeric == b.is_numeric and _is_number(a) == _is_number(b)


def _bound(operand: Operand, units: int) -> Literal:
    """A decimal is said to be below 5, and not to be at most 4.999…"""
    is_strict = not operand.kind.is_integer and units % 10 == 9
    signs = ("<", ">=") if is_strict else ("<=", ">")
    bound = scaled(Sum.of(units + is_strict), operand.kind).term
    return _relate(at_most(operand.value, Sum.of(units)), operand, *signs, show(bound))


def _relate(guard: Guard, left: Operand, sign: str, opposite: str, right: str, *others: Operand | None) -> Literal:
    variables = tuple([operand.variable for operand in (left, *others) if operand and operand.variable])
    return Literal(guard, f"{left.text} {sign} {right}", f"{left.text} {opposite} {right}", variables)


def _orders(pairs: Iterable[tuple[Operand, Operand]]) -> Iterator[Literal]:
    for a, b in pairs:
        if a.sort == b.sort and _are_alike(a.kind, b.kind):
            yield _relate(a.amount.equals(b.amount), a, "=", "!=", b.text, b)
            if a.kind.is_numeric:
                yield _relate(a.amount.at_most(b.amount), a, "<=", ">", b.text, b)
                yield _relate(b.amount.at_most(a.amount), a, ">=", "<", b.text, b)


def _both_signs(literals: Iterable[Literal | None]) -> list[Literal]:
    known = [literal for literal in literals if literal and not isinstance(literal.guard, bool)]
    return [signed for literal in known for signed in (literal, literal.negated())]


def _interleaved(groups: Iterable[Iterable[Literals]]) -> Iterator[Literals]:
    """Some of each group, so that a limit on their number leaves none of them out."""
    return filter(None, chain.from_iterable(zip_longest(*groups)))


def _one_line(condition: Condition) -> str:
    return " ".join(condition.span.text.split())
