"""The case split of what the other side can pick, and of an untyped value (lazy initialization).

An untyped value is split only into the shapes that something has asked about, and one last case for all other terms.
Where those cases may miss a behaviour, `partial` says why, and nothing may be proved.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from planner.model.ast.theory import Belief, Flow, Holds, Query, Theory, atoms
from planner.model.diagnostics import Diagnostic, Span, Undecided
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.formulas import (
    ZERO,
    Guard,
    Sum,
    Symbol,
    all_of,
    any_of,
    at_most,
    both,
    either,
    equal,
    negate,
)
from planner.model.logic.quantities import quantity, units_of
from planner.model.logic.terms import Key, Struct, Term, Traced, Type, Unknown, Var
from planner.model.logic.types import Untyped
from planner.model.semantics import provenance
from planner.model.semantics.context import Context, conditions
from planner.model.semantics.information_flow import lists_a_fluent
from planner.model.semantics.symbolic_domain import A_BELIEF, A_CONTAINER, A_FIELD, A_NUMBER, Shape
from planner.model.semantics.unification import Matcher, number
from planner.model.step import forms
from planner.symbolic.data.unknown_data import UnknownData
from planner.symbolic.data.value_codes import ValueCodes

MAX_CASES = 2000
MAX_SHAPE_DEPTH = 5
_BY_FIELD = "compare records of different types field by field"
_INSIDE, _DENIED = "inside ", "denied "


class Choice(NamedTuple):
    """One case of what the other side can pick for a pattern: `value` over `picks`, wherever `domain` holds."""

    value: Term
    picks: tuple[Symbol, ...]
    domain: Guard
    bindings: dict[Var, Term]
    pattern: Term | None = None


class SymbolicValues(ValueCodes):
    """Outlives the passes over a query. `shapes` is what those passes have asked of untyped values."""

    def __init__(self, theory: Theory, query: Query, more_text: str = "") -> None:
        super().__init__(theory, more_text)
        self._query = query
        self.shapes: dict[Type, dict[Shape, None]] = {}
        self.partial: str | None = None
        self.list_length: int | None = None  # of every list that comes: a small scope, in which to find a run
        self.trusted: dict[str, Diagnostic] = {}  # what has been assumed of untyped values
        self.container = self._unused("holding")
        self.data = UnknownData(self)
        self.context: Context | None = None  # of the proof, once there is one
        self.inputs: dict[str, Term] = {}
        self.assumable: dict[Belief, Symbol] = {}
        self.owners: dict[object, Symbol] = {}  # see `Problem.follows_one_owner`
        self.start = self.pick_inputs(theory, self.inputs)

    def any_item(self, kind: Type) -> tuple[Term, tuple[Symbol, ...], Guard]:
        """A value that stands for each item of a list or a map, with its symbols and what they can be."""
        cases = list(self._of_type(self.context, kind, "Item", f"items of {kind}"))
        if len(cases) != 1:
            raise Undecided(f"the items of a list or a map of `{kind}` are looked into; give them a type of one kind")
        return cases[0][:3]

    def note_shape(self, value: Unknown, shape: Shape) -> bool:
        """Notes a shape, and says whether it is new."""
        assert isinstance(value.type, Untyped)
        site = value.type.site
        if types.owner_of(value.type) and isinstance(shape, types.Record):
            self._compared.setdefault(value.type, {})[shape] = None
        if types.owner_of(value.type) and not (isinstance(shape, tuple) and shape[0].startswith(A_FIELD)):
            return False
        if str(site[0]).startswith("$") and not types.is_hidden(value):
            is_field = types.owner_of(value.type) and isinstance(shape, tuple)
            self.partial = _untyped_part(str(site[0]), [shape] if is_field else [])
            return False
        under = site[-1]
        cannot_be_denied = under == _DENIED and shape in ((t.DENIAL, 1), A_NUMBER, types.DECIMAL)
        nests_containers = _INSIDE in site and shape == A_CONTAINER
        if cannot_be_denied or nests_containers:
            return False
        if shape == A_CONTAINER and types.is_hidden(value) and not self._tests_knowledge:
            return False  # which other secrets a hidden value holds then changes nothing that a run does
        if len(site) + 2 * str(site[0]).count(".") > 2 + 2 * MAX_SHAPE_DEPTH:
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
        if is_new:
            self.data.start_again()
        return is_new

    def take_on_trust(self, value: Unknown, claim: str, span: Span | None) -> None:
        assert isinstance(value.type, Untyped)
        origin, name, *below = value.type.site
        subject = f"a part of `{name}`" if len(below) > 1 else f"`{name}`"
        message = f"{subject} in `{origin}` has no type, and is taken to be {claim}"
        hint = "list the values that it can have"
        if owner := types.owner_of(value.type):
            message, hint = f"the further fields of a `{owner}` are taken to be {claim}", "send only the fields needed"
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

    def pick_inputs(self, theory: Theory, inputs: dict[str, Term], context: Context | None = None) -> Choice:
        """Adds to `inputs` an unknown for each input of the theory that is not there yet.

        With a `context` they are a peer's, and their records are split into fields as received ones are.
        """
        picks: list[Symbol] = []
        domains: list[Guard] = []
        for name, declared in [item for item in theory.inputs.items() if item[0] not in inputs]:
            resolved = Matcher(theory, inputs, None).resolve_type(declared.type, {})
            cases = list(self._of_type(context, resolved, f"${name}", name if context else f"${name}"))
            if len(cases) > 1 and len(list(self._of_type(None, resolved, name, f"${name}"))) == 1:
                raise Undecided(_untyped_part(f"${name}", self._further_fields(resolved)))
            if len(cases) != 1:
                raise Undecided(f"the values of ${name} are of mixed kinds; list only numbers, or only atoms and texts")
            inputs[name] = cases[0].value
            picks += cases[0].picks
            domains.append(cases[0].domain)
        return Choice(t.NIL, tuple(picks), all_of(domains), {})

    def _further_fields(self, kind: Type) -> list[Shape]:
        """Those that have been asked of a record, though its type does not list them."""
        if not isinstance(kind, types.Record):
            return []
        listed = [(A_FIELD + name, 0) for name in kind.fields]
        return [shape for shape in self.shapes.get(types.tail(kind, str(kind)), ()) if shape not in listed]

    def choices(self, context: Context, pattern: Term, origin: str) -> list[Choice]:
        """Every case of what the other side can pick for the variables of a pattern."""
        if not forms.forms_of(context, pattern):
            return self._choices(context, pattern, pattern, origin, {})
        assert isinstance(pattern, Struct)
        found = []
        for _, form in forms.selected(context, pattern):
            tails: dict[Var, Type] = {}
            typed = [forms.narrowed(arg, kind, tails) for arg, kind in zip(pattern.args, form, strict=True)]
            for case in self._choices(context, pattern, Struct(pattern.name, tuple(typed)), origin, tails):
                listed = context.resolve(
                    pattern, {var: value for var, value in case.bindings.items() if var not in tails}
                )
                assert isinstance(listed, Struct)
                is_first = any_of([guard for guard, other in forms.selected(context, listed) if other is form])
                fits = both(is_first, context.has_type(listed.args[-1], form[-1]))
                found.append(case._replace(domain=both(case.domain, fits)))
        return [case for case in found if case.domain is not False]

    def _choices(
        self, context: Context, pattern: Term, typed: Term, origin: str, tails: dict[Var, Type]
    ) -> list[Choice]:
        """`typed` is the pattern with all that is known of its variables."""
        cases = [Choice(typed, (), True, {})]
        for part in t.subterms(typed):
            if t.is_record(part) and records.is_pattern(part):
                cases = [more for case in cases for more in self._with_tail(context, case, part, origin, tails)]
            elif types.is_pick(part) or isinstance(part, Var):
                cases = [more for case in cases for more in self._extend(context, case, part, origin)]
            if len(cases) > MAX_CASES:
                raise Undecided(f"the values in `{origin}` fall into over {MAX_CASES} cases; give them types")
        cases = [
            case._replace(value=t.plain(context.resolve(pattern, case.bindings)), pattern=pattern) for case in cases
        ]
        if typed is pattern and not t.flags_of(pattern) & t.PARTIAL:
            return cases
        return [case._replace(domain=both(case.domain, context.unify(pattern, case.value, {}))) for case in cases]

    def _with_tail(
        self, context: Context, case: Choice, part: Struct, origin: str, tails: dict[Var, Type]
    ) -> list[Choice]:
        (variable,), known = t.variables(part.args[-1]), t.field_names(part.name)
        kind = tails.get(variable, types.ANY_RECORD)
        assert isinstance(kind, types.Record)
        rests = self._record(context, kind, _as_hint(origin), f"{origin} {' '.join(known)}", known)
        return [case] if variable in case.bindings else _bound(case, variable, rests)

    def _extend(self, context: Context, case: Choice, part: Term, origin: str) -> list[Choice]:
        pick = types.as_pick(part)
        value = context.resolve(pick.variable if pick else part, case.bindings)
        kind = context.resolve_type(pick.type, case.bindings) if pick else types.ANY
        if not isinstance(value, Var):
            domain = both(case.domain, kind is types.ANY or context.has_type(value, kind))
            return [] if domain is False else [case._replace(domain=domain)]
        pattern = case.value
        if (
            isinstance(pattern, Struct)
            and pattern.key in context.theory.messages
            and pattern.args[0] is value
            and not pick
        ):
            site = types.untyped(origin, value.name, types.SENDER)
            return _bound(case, value, self._untyped(context, site, value.name))
        if isinstance(kind, types.Nullable) and not t.flags_of(pattern) & t.PARTIAL:  # outside a record it has origins
            cases = [Choice(t.NULL, (), True, {}), *self._of_type(context, kind.inner, value.name, origin)]
            return _bound(case, value, cases)
        return _bound(case, value, self._of_type(context, kind, value.name, origin))

    def _of_type(self, context: Context | None, kind: Type, hint: str, origin: str) -> Iterator[Choice]:
        """An input has no `context`: it is picked before anything is asked of it."""
        if context and isinstance(kind, types.Record | types.ListOf | types.MapOf) and t.flags_of(kind.term):
            # An unknown is trusted to be of its type, and no formula would show what a type's own unknowns rule out.
            for case in self._of_type(context, _fixed(kind), hint, origin):
                yield case._replace(domain=both(case.domain, context.has_type(case.value, kind)))
        elif isinstance(kind, types.Record):
            yield from self._record(context, kind, hint, origin, ())
        elif isinstance(kind, types.Nullable):
            flag, symbol = self._flag(hint, 0, 1)
            for case in self._of_type(context, kind.inner, hint, origin):
                domain = both(self._within(symbol), either(at_most(Sum.of(symbol), ZERO), case.domain))
                yield Choice(records.maybe(flag, case.value), (symbol, *case.picks), domain, {})
        elif isinstance(kind, types.ListOf) and self.list_length is not None:
            items = [self._of_type(context, kind.item, hint, f"{origin}[{n}]") for n in range(self.list_length)]
            yield from [
                x._replace(value=t.make_list(x.value.args))
                for x in _product(items, hint)
                if isinstance(x.value, Struct)
            ]
        elif kind is types.ANY:
            site = types.untyped(origin, hint)
            yield from self._untyped(context, site, hint) if context else self._typed(site, hint)
        elif context and kind.members and self._deciding_parties.issuperset(kind.members):
            yield from [Choice(party, (), True, {}) for party in kind.members]
        else:
            yield from self._typed(kind, hint)

    @cached_property
    def _deciding_parties(self) -> set[Term]:
        """The agents that decide between declarations, as two servers of one kind do. Each gets a case of its own.

        As one unknown they would leave open, at a loop head, which of them is to reply and in what form.
        """
        alternatives = [form for each in self._theory.messages.values() if each.forms[1:] for form in each.forms]
        return {party for form in alternatives for kind in form[:2] for party in kind.members or ()}

    @cached_property
    def _fresh_fields(self) -> set[str]:
        laws = [law for group in self._theory.fresh.values() for law in group]
        return {name for law in laws for value in law.values for name in records.path_of(value)[1]}

    def _record(
        self, context: Context | None, kind: types.Record, hint: str, origin: str, known: Collection[str]
    ) -> Iterator[Choice]:
        """A record without the `known` fields. Of the others it has those that the spec names, and a tail."""
        origin = str(kind) if context and kind.fields else origin  # then all values of one type have one skeleton
        tail = types.tail(kind, origin)
        names = [name for name in kind.fields if not context or name in self._theory.fields]
        if context and context.watched:
            names += [name for name, part in kind.fields.items() if lists_a_fluent(context, part)]
        names += [shape[0].removeprefix(A_FIELD) for shape in self.shapes.get(tail, ()) if isinstance(shape, tuple)]
        if context and context.needs.denies_flow:  # a tail has origins, and an empty record none
            names += [name for name in kind.required if isinstance(kind.part(name), types.Record)]
        if self._fresh_fields.issuperset(set(kind.required).difference(names, known)):
            names += kind.required  # a tail may echo, so it cannot stand for trusted fields alone
        names = sorted(set(names).difference(known))
        least = int(not {*names, *known}.issuperset(kind.required))
        (opaque, code), (flag, symbol) = self._fresh(tail, hint), self._flag(hint, least, least + 1)
        self._named[symbol] = equal(Sum.of(symbol), Sum.of(least))
        parts = [self._of_type(context, kind.part(name), _as_hint(name), f"{origin}.{name}") for name in names]
        for case in _product(parts, hint):
            assert isinstance(case.value, Struct)
            value = records.record(dict(zip(names, case.value.args, strict=True)), records.maybe(flag, opaque))
            yield Choice(value, (code, symbol, *case.picks), both(self._within(symbol), case.domain), {})

    def _flag(self, hint: str, low: int, high: int) -> tuple[Unknown, Symbol]:
        value, symbol = self._fresh(types.INT, hint)
        self.bounds[symbol] = low, high
        return value, symbol

    def _within(self, flag: Symbol) -> Guard:
        low, high = self.bounds[flag]
        return both(at_most(Sum.of(low), Sum.of(flag)), at_most(Sum.of(flag), Sum.of(high)))

    def _fresh(self, value_type: Type, hint: str) -> tuple[Unknown, Symbol]:
        symbol = self.symbol_of(value_type, hint)
        self.data.may_have_lists |= isinstance(value_type, types.ListOf)
        if value_type is types.TEXT or isinstance(value_type, Untyped):
            self._open[symbol] = value_type
        return Unknown(Sum.of(symbol), value_type), symbol

    def _typed(self, kind: Type, hint: str) -> Iterator[Choice]:
        if isinstance(
            kind, Untyped | types.Scale | types.ListOf | types.MapOf
        ):  # only a stand-in input is untyped, and it is any atom or text
            value, symbol = self._fresh(kind, hint)
            yield Choice(value, (symbol,), True, {})
            return
        if isinstance(kind, types.Interval):
            value, symbol = self._fresh(types.TIME if kind.is_time else types.DECIMAL, hint)
            yield Choice(value, (symbol,), Matcher(self._theory, {}, None).has_type(value, kind), {})
            return
        if kind.members is None:
            value, symbol = self._fresh(types.TEXT if kind is types.TEXT else types.INT, hint)
            domain = at_most(ZERO, value.value) if kind is types.TEXT else True
            if isinstance(kind, types.HalfLine):
                domain = Matcher(self._theory, {}, None).has_type(value, kind)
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
        amounts = {item: amount for item in items if (amount := quantity(item)) and not amount.units.terms}
        numbers, times = [[item for item in amounts if amounts[item].is_time == is_time] for is_time in (False, True)]
        names = [item for item in items if isinstance(item, str) or (isinstance(item, Struct) and not item.args)]
        if self._theory.has_json:  # a code never matches a record or a list of unknown length
            names = [name for name in names if name not in (t.NIL, records.EMPTY)]
        for group in (numbers, times, names):
            if len(group) > 1:
                held = types.enumeration([*names]) if group is names else types.scale_for(*group)
                value, symbol = self._fresh(held, hint)
                codes = [self.code(n) for n in names] if group is names else [units_of(n, held) for n in group]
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
        keys = [shape for shape in asked if isinstance(shape, tuple)]
        for kind in [shape for shape in asked if isinstance(shape, Type)]:
            yield from self._of_type(context, kind, hint, ".".join(map(str, site.site)))
        for name, arity in keys:
            if (name, arity) == A_NUMBER:
                yield from self._typed(types.INT, hint)
            elif (name, arity) == A_CONTAINER:
                yield from self._containers(context, site, hint)
            else:
                yield from self._compound(context, name, [self._below(site, name, i) for i in range(arity)], hint)
        value, symbol = self._fresh(site, hint)
        excluded = [self.code(Struct(key[0])) for key in keys if not key[1] and key not in (A_NUMBER, A_CONTAINER)]
        excluded += [self.code(context.theory.agent), self.code(t.NIL)] if types.is_sender(value) else []
        yield Choice(value, (symbol,), all_of([negate(equal(value.value, code)) for code in excluded]), {})

    def _below(self, site: Untyped, name: str, i: int) -> Untyped:
        return types.untyped(*site.site, f"{name}/{i}", _DENIED if name == t.DENIAL else "")

    def _compound(self, context: Context, name: str, sites: list[Untyped], hint: str) -> Iterator[Choice]:
        yield from _product([self._untyped(context, site, hint) for site in sites], hint, name)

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


def _untyped_part(name: str, fields: list[Shape]) -> str:
    """What to say of an input. A record may have more fields than its type lists, and those have no type."""
    if not fields or not isinstance(fields[0], tuple):
        return f"a part of `{name}` that has no type is looked into; give it one, or {_BY_FIELD}"
    field = t.show_field(fields[0][0].removeprefix(A_FIELD))
    problem = f"`{name}` may have a field `{field}`, which its type does not list, and that is read or compared"
    return f"{problem}; list it, as in `{field}?: text`, or {_BY_FIELD}"


def _fixed(kind: Type) -> Type:
    """A type with no unknowns in it that has all the values which this one may have."""
    if not t.flags_of(kind.term):
        return kind
    if isinstance(kind, types.Record):
        return types.record({name: _fixed(part) for name, part in kind.fields.items()})
    if isinstance(kind, types.Nullable):
        return types.nullable(_fixed(kind.inner))
    if isinstance(kind, types.ListOf | types.MapOf):
        return types.of(Struct(t.LIST_OF if isinstance(kind, types.ListOf) else t.MAP_OF, (_fixed(kind.item).term,)))
    if kind.is_numeric:
        return types.INT if kind.is_integer else types.TIME if kind.is_time else types.DECIMAL
    own = {
        each.type if isinstance(each, Unknown) else {int: types.INT, str: types.TEXT}.get(type(each))
        for each in kind.members or ()
    }
    return types.INT if own == {types.INT} else types.TEXT if own == {types.TEXT} else types.ANY


def _bound(case: Choice, variable: Var, values: Iterable[Choice]) -> list[Choice]:
    return [
        Choice(case.value, case.picks + new.picks, domain, case.bindings | {variable: new.value})
        for new in values
        if (domain := both(case.domain, new.domain)) is not False
    ]


def _product(parts: list[Iterator[Choice]], hint: str, name: str = "") -> list[Choice]:
    """The cases of a compound term, from those of its arguments."""
    cases: list[tuple[tuple[Term, ...], tuple[Symbol, ...], Guard]] = [((), (), True)]
    for part in map(list, parts):
        cases = [
            ((*args, x.value), picks + x.picks, both(domain, x.domain)) for args, picks, domain in cases for x in part
        ]
        if len(cases) > MAX_CASES:
            raise Undecided(f"{hint} falls into over {MAX_CASES} cases; give it a type")
    return [Choice(Struct(name, args), picks, domain, {}) for args, picks, domain in cases]


def _as_hint(field: str) -> str:
    """A field's name as that of a variable."""
    name = "".join([word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", field)])
    return name if name[:1].isalpha() else f"Field{name}"


def unknowns_in(term: Term) -> list[Unknown]:
    return [part for part in t.subterms(term) if isinstance(part, Unknown)] if t.flags_of(term) & t.SYMBOLIC else []


def comes_from_inputs(term: Term) -> bool:
    """Whether each origin in the term is an input, for certain."""
    parts: list[Traced] = list(provenance.traced_parts(term))
    return all(not p.via and all(g is True and o.name != provenance.RECEPTION for o, g in p.own) for p in parts)
