"""Unknown values as integer symbols, and the case split of an untyped value (lazy initialization).

A number stands for itself, a text has a code of 0 or more, and an atom a negative one. An untyped value is split only
into the shapes that something has asked about, and one last case for all other terms. Where those cases may miss a
behaviour, `partial` says why, and nothing may be proved.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations, count
from typing import NamedTuple

from planner.model.ast.theory import Belief, Flow, Holds, Query, Theory, atoms
from planner.model.diagnostics import Diagnostic, Span, Undecided
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import (
    ZERO,
    Guard,
    Substitution,
    Sum,
    Symbol,
    all_of,
    any_of,
    at_most,
    both,
    equal,
    negate,
)
from planner.model.logic.terms import Key, Struct, Term, Traced, Type, Unknown, Var
from planner.model.logic.types import Untyped
from planner.model.semantics import provenance
from planner.model.semantics.context import Context, conditions
from planner.model.semantics.symbolic_domain import A_BELIEF, A_CONTAINER, A_NUMBER
from planner.model.semantics.unification import Matcher, number

MAX_CASES = 2000
MAX_SHAPE_DEPTH = 5
_INSIDE, _DENIED = "inside ", "denied "


class Choice(NamedTuple):
    """One case of what the other side can pick for a pattern: `value` over `picks`, wherever `domain` holds."""

    value: Term
    picks: tuple[Symbol, ...]
    domain: Guard
    bindings: dict[Var, Term]
    pattern: Term | None = None


class SymbolicValues:
    """Outlives the passes over a query. `shapes` is what those passes have asked of untyped values."""

    def __init__(self, theory: Theory, query: Query, more_text: str = "") -> None:
        self._theory, self._query = theory, query
        self._text = more_text + "".join(source.text for source in theory.sources)
        self._numbers = count()
        self._codes: dict[Struct | str, int] = {}
        self._constants: dict[int, Struct | str] = {}
        self.shapes: dict[Type, dict[Key, None]] = {}
        self.bounds: dict[Symbol, tuple[int, int]] = {}
        self._open: dict[Symbol, Type] = {}
        self._named: dict[Symbol, Guard] = {}
        self._stems = Counter[str]()
        self.partial: str | None = None
        self.trusted: dict[str, Diagnostic] = {}  # what has been assumed of untyped values
        self.container = self._unused("holding")
        self.inputs: dict[str, Term] = {}
        self.assumable: dict[Belief, Symbol] = {}
        self.start = self._pick_inputs()

    def symbol(self, kind: str, hint: str = "") -> Symbol:
        return Symbol(next(self._numbers), kind, hint)

    def code(self, constant: Struct | str) -> Sum:
        if constant not in self._codes:
            n = len(self._codes)
            self._codes[constant] = n = n if isinstance(constant, str) else -1 - n
            self._constants[n] = constant
        return Sum.of(self._codes[constant])

    def constant(self, code: int) -> Struct | str:
        """The atom or text of a code. One that nothing has named gets a name that the spec does not use."""
        if code in self._constants:
            return self._constants[code]
        return self._unused(f"text{code}") if code >= 0 else Struct(self._unused(f"other{-code}"))

    def distinct_names(self, picks: Collection[Symbol]) -> list[Guard]:
        """For each text or untyped value, that it is a constant named after its variable and no other's."""
        for pick in [pick for pick in picks if pick in self._open and pick not in self._named]:
            stem = pick.hint.strip("$_").lower().replace(" ", "_") or "value"
            self._stems[stem] += 1
            name = self._unused(f"{stem}{'_' * stem[-1].isdigit()}{self._stems[stem]}")
            self._named[pick] = equal(Sum.of(pick), self.code(name if self._open[pick] is types.TEXT else Struct(name)))
        return [self._named[pick] for pick in picks if pick in self._named]

    def _unused(self, name: str) -> str:
        while name in self._text:
            name += "_"
        return name

    def most(self, total: Sum) -> int | None:
        """A bound on a sum that follows from the types of the values in it."""
        bounds = self.bounds
        if any(symbol not in bounds for symbol, _ in total.terms):
            return None
        return total.constant + sum([max(n * bound for bound in bounds[symbol]) for symbol, n in total.terms])

    def unknown(self, value: Sum, value_type: Type) -> Term:
        if value.terms:
            return Unknown(value, value_type)
        return value.constant if value_type.is_integer else self.constant(value.constant)

    def domain(self, value: Unknown) -> Guard:
        """That a value is of its type, which matching takes for granted."""
        if (items := value.type.members) is not None:
            return any_of([equal(value.value, self.code(item)) for item in items if isinstance(item, Struct | str)])
        if types.is_sender(value):
            return negate(equal(value.value, self.code(self._theory.agent)))
        return value.type is not types.TEXT or at_most(ZERO, value.value)

    def evaluate(self, term: Term, model: Substitution) -> Term:
        """The ground term, without origins, that a symbolic one is in a model."""
        term = t.peel(term)
        if isinstance(term, Unknown):
            return self.unknown(model.sum(term.value), term.type)
        if isinstance(term, Struct) and term.flags & (t.SYMBOLIC | t.TRACED):
            args = tuple([self.evaluate(arg, model) for arg in term.args])
            return t.deny(args[0]) if term.name == t.DENIAL else Struct(term.name, args)
        return term

    def note_shape(self, value: Unknown, shape: Key) -> bool:
        """Notes a shape, and says whether it is new."""
        assert isinstance(value.type, Untyped)
        site = value.type.site
        under = site[-1]
        cannot_be_denied = under == _DENIED and shape in ((t.DENIAL, 1), A_NUMBER)
        nests_containers = _INSIDE in site and shape == A_CONTAINER
        if cannot_be_denied or nests_containers:
            return False
        if shape == A_CONTAINER and types.is_hidden(value) and not self._tests_knowledge:
            return False  # which other secrets a hidden value holds then changes nothing that a run does
        if len(site) > 2 + 2 * MAX_SHAPE_DEPTH:
            self.partial = f"{site[1]} in `{site[0]}` has no type, and is taken apart without end; give it one"
            return False
        if shape == A_BELIEF:
            self.partial = (
                f"{site[1]} in `{site[0]}` may be any belief at all; "
                f"list what it can be, as in `{site[1]}: [rain, -rain]`"
            )
            return any([self.note_shape(value, key) for key in ((t.DENIAL, 1), *self._fluents())])  # noqa: C419
        asked = self.shapes.setdefault(value.type, {})
        is_new = shape not in asked
        asked[shape] = None
        return is_new

    def take_on_trust(self, value: Unknown, claim: str, span: Span | None) -> None:
        assert isinstance(value.type, Untyped)
        origin, name, *below = value.type.site
        subject = f"a part of `{name}`" if len(below) > 1 else f"`{name}`"
        message = f"{subject} in `{origin}` has no type, and is taken to be {claim}"
        hint = "list the values that it can have"
        if types.is_hidden(value):
            message, hint = f"a hidden value of `{origin}` is taken to be {claim}", "make it an input with a type"
        self.trusted.setdefault(message, Diagnostic(message, span, hint, "warning"))

    def _fluents(self) -> list[Key]:
        """Fluents worth trying in a counterexample."""
        theory = self._theory
        beliefs = [secret.term for secret in theory.secrets] + [given.term for given in self._query.given]
        beliefs += [a.term for c in conditions(theory, self._query) for a in atoms(c) if isinstance(a, Holds)]
        beliefs += [belief for statement in theory.initially for belief in statement.beliefs]
        found: dict[Key, None] = {}
        for belief in beliefs:
            while isinstance(belief, Struct) and (belief.name == t.DENIAL or belief.name in t.MODALS):
                belief = belief.args[-1]
            if isinstance(belief, Struct) and belief.key not in theory.rules and belief.name.isidentifier():
                found[belief.key] = None
        found.pop(("done", 1), None)
        return list(found)[:30]

    def _pick_inputs(self) -> Choice:
        picks: list[Symbol] = []
        domains: list[Guard] = []
        for name, declared in self._theory.inputs.items():
            resolved = Matcher(self._theory, self.inputs, None).resolve_type(declared.type, {})
            cases = list(self._typed(resolved, f"${name}"))
            if len(cases) != 1:
                raise Undecided(f"the values of ${name} are of mixed kinds; list only numbers, or only atoms and texts")
            self.inputs[name] = cases[0].value
            picks += cases[0].picks
            domains.append(cases[0].domain)
        return Choice(t.NIL, tuple(picks), all_of(domains), {})

    def choices(self, context: Context, pattern: Term, origin: str) -> list[Choice]:
        """Every case of what the other side can pick for the variables of a pattern."""
        cases = [Choice(pattern, (), True, {})]
        for part in t.subterms(pattern):
            if types.is_pick(part) or isinstance(part, Var):
                cases = [more for case in cases for more in self._extend(context, case, part, origin)]
                if len(cases) > MAX_CASES:
                    raise Undecided(f"the values in `{origin}` fall into over {MAX_CASES} cases; give them types")
        return [
            case._replace(value=t.plain(context.resolve(pattern, case.bindings)), pattern=pattern) for case in cases
        ]

    def _extend(self, context: Context, case: Choice, part: Term, origin: str) -> Iterator[Choice]:
        pick = types.as_pick(part)
        value = context.resolve(pick.variable if pick else part, case.bindings)
        kind = context.resolve_type(pick.type, case.bindings) if pick else None
        if not isinstance(value, Var):
            domain = case.domain if kind is None else both(case.domain, context.has_type(value, kind))
            yield from [] if domain is False else [case._replace(domain=domain)]
            return
        pattern = case.value
        is_sender = isinstance(pattern, Struct) and pattern.key in context.theory.messages and pattern.args[0] is value
        site = types.untyped(origin, value.name, *([types.SENDER] if is_sender else []))
        for new in self._untyped(context, site, value.name) if kind is None else self._typed(kind, value.name):
            if (domain := both(case.domain, new.domain)) is not False:
                yield Choice(case.value, case.picks + new.picks, domain, case.bindings | {value: new.value})

    def _fresh(self, value_type: Type, hint: str) -> tuple[Unknown, Symbol]:
        symbol = self.symbol("int" if value_type.is_integer else "code", hint)
        if value_type is types.TEXT or isinstance(value_type, Untyped):
            self._open[symbol] = value_type
        return Unknown(Sum.of(symbol), value_type), symbol

    def _typed(self, kind: Type, hint: str) -> Iterator[Choice]:
        if isinstance(kind, Untyped):  # only a stand-in input has such a type, and it is any atom or text
            value, symbol = self._fresh(kind, hint)
            yield Choice(value, (symbol,), True, {})
            return
        if kind.members is None:
            value, symbol = self._fresh(types.TEXT if kind is types.TEXT else types.INT, hint)
            domain = at_most(ZERO, value.value) if kind is types.TEXT else True
            if isinstance(kind, types.Range):
                low, high = number(kind.low), number(kind.high)
                if low is None or high is None:
                    raise Undecided(f"the bounds of {hint} are not numbers")
                domain = at_most(low, high) is not False and both(at_most(low, value.value), at_most(value.value, high))
                if not low.terms and not high.terms:
                    self.bounds[symbol] = low.constant, high.constant
            yield Choice(value, (symbol,), domain, {})
            return
        items = list(dict.fromkeys(kind.members))
        numbers = [item for item in items if isinstance(item, int)]
        names = [item for item in items if isinstance(item, str) or (isinstance(item, Struct) and not item.args)]
        for group in (numbers, names):
            if len(group) > 1:
                value, symbol = self._fresh(types.INT if group is numbers else types.enumeration([*names]), hint)
                codes = [Sum.of(item) if isinstance(item, int) else self.code(item) for item in group]
                yield Choice(value, (symbol,), any_of([equal(value.value, code) for code in codes]), {})
                items = [item for item in items if item not in set(group)]
        for item in items:
            if not t.is_ground(item):
                raise Undecided(f"the values listed for {hint} have variables in them")
            yield Choice(item, (), True, {})

    def shapes_of(self, context: Context, site: Untyped) -> list[Choice]:
        return list(self._untyped(context, site, ""))

    def _untyped(self, context: Context, site: Untyped, hint: str) -> Iterator[Choice]:
        """The shapes that something has asked about, and last all other terms, which only equality tells apart."""
        asked = self.shapes.get(site, {})
        for name, arity in asked:
            if (name, arity) == A_NUMBER:
                yield from self._typed(types.INT, hint)
            elif (name, arity) == A_CONTAINER:
                yield from self._containers(context, site, hint)
            else:
                yield from self._compound(context, name, [self._below(site, name, i) for i in range(arity)], hint)
        value, symbol = self._fresh(site, hint)
        excluded = [self.code(Struct(key[0])) for key in asked if not key[1] and key not in (A_NUMBER, A_CONTAINER)]
        excluded += [self.code(context.theory.agent), self.code(t.NIL)] if types.is_sender(value) else []
        yield Choice(value, (symbol,), all_of([negate(equal(value.value, code)) for code in excluded]), {})

    def _below(self, site: Untyped, name: str, i: int) -> Untyped:
        return types.untyped(*site.site, f"{name}/{i}", _DENIED if name == t.DENIAL else "")

    def _compound(self, context: Context, name: str, sites: list[Untyped], hint: str) -> Iterator[Choice]:
        cases: list[tuple[tuple[Term, ...], tuple[Symbol, ...], Guard]] = [((), (), True)]
        for site in sites:
            cases = [
                ((*args, new.value), picks + new.picks, both(domain, new.domain))
                for args, picks, domain in cases
                for new in self._untyped(context, site, hint)
            ]
            if len(cases) > MAX_CASES:
                raise Undecided(f"{hint} falls into over {MAX_CASES} cases; give it a type")
        for args, picks, domain in cases:
            yield Choice(Struct(name, args), picks, domain, {})

    def _containers(self, context: Context, site: Untyped, hint: str) -> Iterator[Choice]:
        """Terms that hold some of the watched fluents, of either sign, somewhere inside."""
        literals = [(key, denied) for key in context.watched for denied in (False, True)]
        sizes = range(1, len(literals) + 1) if len(literals) <= 4 else (1, len(literals))
        if self._joins_secrets and (len(literals) > 4 or any(arity for _, arity in context.watched)):
            self.partial = f"{site.site[1]} in `{site.site[0]}` is passed on, and may hold any secrets; give it a type"
        for held in [group for size in sizes for group in combinations(literals, size)]:
            cases: list[tuple[tuple[Term, ...], tuple[Symbol, ...], Guard]] = [((), (), True)]
            for (name, arity), denied in held:
                sites = [types.untyped(*site.site, _INSIDE, f"{name}/{i}") for i in range(arity)]
                cases = [
                    ((*args, t.deny(new.value) if denied else new.value), picks + new.picks, both(domain, new.domain))
                    for args, picks, domain in cases
                    for new in self._compound(context, name, sites, hint)
                ][: MAX_CASES + 1]
            for args, picks, domain in cases:
                yield Choice(Struct(self.container, args), picks, domain, {})

    @property
    def _joins_secrets(self) -> bool:
        """Whether a condition can tell which several secrets one message held."""
        reads = [[a for a in atoms(c) if isinstance(a, Flow)] for c in conditions(self._theory, self._query)]
        return any(len(flows) > 1 for flows in reads)

    @cached_property
    def _tests_knowledge(self) -> bool:
        """Whether a run can turn on what another agent has learnt, or is believed to believe."""
        read = [a for each in conditions(self._theory, replace(self._query, properties=())) for a in atoms(each)]
        parts = [part for atom in read if isinstance(atom, Holds) for part in t.subterms(atom.term)]
        is_nested = any(isinstance(part, Struct) and part.name in t.MODALS for part in parts)
        return is_nested or any(isinstance(atom, Flow) for atom in read)

    def is_container(self, term: Term) -> bool:
        return any(isinstance(part, Struct) and part.name == self.container for part in t.subterms(term))

    def truth(self, guard: Guard) -> tuple[Term, Symbol, Guard]:
        """An unknown `bool`, its symbol, and the formula that ties it to the guard."""
        value, symbol = self._fresh(types.BOOL, "")
        cases = [(guard, t.TRUE), (negate(guard), t.FALSE)]
        return value, symbol, any_of([both(g, equal(value.value, self.code(atom))) for g, atom in cases])


def unknowns_in(term: Term) -> list[Unknown]:
    return [part for part in t.subterms(term) if isinstance(part, Unknown)] if t.flags_of(term) & t.SYMBOLIC else []


def comes_from_inputs(term: Term) -> bool:
    """Whether each origin in the term is an input, for certain."""
    parts: list[Traced] = list(provenance.traced_parts(term))
    return all(not p.via and all(g is True and o.name != provenance.RECEPTION for o, g in p.own) for p in parts)
