"""Reduces `hides` of a first belief to `hides` of inputs.

Each open place of the belief is replaced by a *stand-in* input, and a fluent with no open place gets one for its sign.
A value of the stand-ins is a *world*. The worlds of a spec are those of all terms for which it has no error.

An input has one type, so a place that may hold any term gets a case for each shape that the spec tells apart, and a
stand-in that picks the case. The shapes are learnt from a graph, so the caller repeats this until none is new.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from planner.language.patterns import input_paths, is_input
from planner.language.static.read_write_sets import Footprint, fluent_keys, overlap
from planner.model.ast.theory import And, Compare, Condition, Effect, Holds, Initially, Input, Not, Property, terms_in
from planner.model.diagnostics import Span, Undecided
from planner.model.graphs import reachable
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import Fixed, read_time
from planner.model.logic.formulas import Guard, Symbol, negate, symbols
from planner.model.logic.terms import Key, Struct, Term, Type, Unknown, Var, show
from planner.model.results import Run
from planner.model.semantics.data.record_matching import unwrapped
from planner.model.semantics.symbolic_domain import A_NUMBER
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.cfa.graph import Edge, Graph
from planner.symbolic.cfa.state_layout import may_overlap
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.solver.bdd import NEVER, Bdd
from planner.symbolic.solver.budget import Budget

_ITERATIONS = 20
_MAX_CASES = 200
_ARITHMETIC = (*t.ARITHMETIC, t.DENIAL)
Path = tuple[str, ...]
"""The name of an input, and of the fields that lead to a part of it."""
_Site = tuple[Term, ...]
_Case = tuple[tuple[Condition, ...], Term]


class Worlds(NamedTuple):
    """A problem in which the `statements` give the hidden first beliefs, in terms of the `stand_ins`."""

    problem: Problem
    statements: Sequence[Initially] = ()
    stand_ins: Sequence[str] = ()

    def as_written(self, run: Run) -> Run:
        """A run in terms of the spec, which has no stand-ins: it says instead what the first state believes."""
        machine = self.problem.machine(run.inputs)
        first = machine.start().point
        stated = [each.beliefs[0] for each in self.statements if machine.holds(first, each.condition) is True]
        supposed = [show(t.plain(machine.context.resolve(belief, {}))) for belief in stated]
        inputs = {name: value for name, value in run.inputs.items() if name not in self.stand_ins}
        return replace(run, inputs=inputs, supposing=(*supposed, *run.supposing))


def vary(problem: Problem, props: Sequence[Property], shapes_from: Graph | None = None) -> Worlds:
    """The worlds for these `hides`. With no `shapes_from`, only those with values of the kinds that are written."""
    worlds = Worlds(problem)
    for pattern in filter(None, [hidden_fluent(problem, prop) for prop in props]):
        worlds = _StandIns(worlds, pattern, shapes_from).worlds()
    return worlds


def hidden_fluent(problem: Problem, prop: Property) -> Struct | None:
    hidden = None if prop.hidden is None else unsigned(prop.hidden)
    is_fluent = isinstance(hidden, Struct) and not _is_input(hidden) and hidden.key not in problem.theory.messages
    return hidden if isinstance(hidden, Struct) and is_fluent else None


def secrets_read_by_laws(problem: Problem, prop: Property) -> list[Term]:
    """The other secrets that have a first belief and settle the hidden fluent, through any chain of laws and rules."""
    if not (pattern := hidden_fluent(problem, prop)):
        return []
    theory = problem.theory
    laws = [law for some in theory.effects.values() for law in some if law.condition]

    def read_by(law: Effect) -> set[Key]:
        return Footprint(theory).add_condition(law.condition).reads

    def feeding(law: Effect) -> list[Effect]:
        reads = read_by(law)
        return [other for other in laws if any(overlap(reads, fluent_keys(belief)) for belief in other.beliefs)]

    settling = [law for law in laws if any(_may_match(pattern, unsigned(belief)) for belief in law.beliefs)]
    read = {key for law in reachable(settling, feeding) for key in read_by(law)}
    secrets = [secret.term for secret in theory.secrets if isinstance(secret.term, Struct)]
    return [x for x in secrets if x.key != pattern.key and overlap(read, {x.key}) and _stated(problem, x)]


def unsigned(belief: Term) -> Term:
    return belief.args[0] if isinstance(belief, Struct) and belief.name == t.DENIAL else belief


class SecretInputs(NamedTuple):
    """The inputs that are the secret, and those that only help to settle it."""

    secret: list[Path]
    settling: list[Path]


def inputs_of(problem: Problem, prop: Property) -> SecretInputs:
    """What the first state makes the secret of. The problem has been through `vary`."""
    if not (pattern := hidden_fluent(problem, prop)):
        return SecretInputs(_paths_in([prop.hidden]) if _is_input(prop.hidden) else [], [])
    found = SecretInputs([], [])
    for belief, condition, _ in _stated(problem, pattern):
        whole = [part for _, part in _open_places(pattern, unsigned(belief)) if _is_input(part)]
        for path in _paths_in([belief, *terms_in(condition)]):
            is_secret = problem.theory.inputs[path[0]].is_stand_in or path in _paths_in(whole)
            (found.secret if is_secret else found.settling).append(path)
        if _reads_rules(problem, condition):
            found.settling.extend((name,) for name, each in problem.theory.inputs.items() if not each.is_stand_in)
    return found


def _is_input(term: Term | None) -> bool:
    return term is not None and is_input(term)


def _is_constant(term: Term) -> bool:
    return t.is_ground(term) and not t.flags_of(term) & t.UNEVALUATED


def _is_worked_out(term: Term) -> bool:
    """An input or arithmetic on inputs, in which no name is spelt out."""
    is_computed = isinstance(term, Struct) and term.name in _ARITHMETIC and bool(inputs_in([term]))
    return is_computed or _is_input(term)


def inputs_in(terms: Sequence[Term | None]) -> list[str]:
    parts = [part for term in terms if term is not None for part in t.subterms(term)]
    return [str(part.args[0]) for part in parts if isinstance(part, Struct) and part.name == t.INPUT]


def _paths_in(terms: Sequence[Term | None]) -> list[Path]:
    paths = [records.path_of(path) for term in terms if term is not None for path in input_paths(term)]
    return [(*inputs_in([root]), *fields) for root, fields in paths]


def _reads_rules(problem: Problem, condition: Condition | None) -> bool:
    """A private rule may read any input."""
    parts = [part for term in terms_in(condition) for part in t.subterms(term)]
    return any(isinstance(part, Struct) and part.key in problem.theory.private for part in parts)


def _stated(problem: Problem, pattern: Struct) -> list[tuple[Term, Condition | None, Span]]:
    """The first beliefs that may be instances of the pattern."""
    found = [(belief, each.condition, each.span) for each in problem.theory.initially for belief in each.beliefs]
    found += [(given.term, None, given.span) for given in problem.query.given]
    return [entry for entry in found if _may_match(pattern, _own_fluent(entry[0], problem.theory.agent))]


def _own_fluent(belief: Term, agent: Term) -> Term:
    """`B[self] x` is another way to write x."""
    bare = unsigned(belief)
    is_own = isinstance(bare, Struct) and bare.name in t.MODALS and bare.args[0] == agent
    return _own_fluent(bare.args[1], agent) if isinstance(bare, Struct) and is_own else bare


def _may_match(pattern: Term, term: Term) -> bool:
    if isinstance(term, Var) or _is_input(term):
        return True
    if not isinstance(pattern, Struct) or not isinstance(term, Struct):
        return False
    return pattern.key == term.key if (pattern.flags | term.flags) & t.UNEVALUATED else may_overlap(pattern, term)


def _open_places(pattern: Term, term: Term) -> list[tuple[Var, Term]]:
    if isinstance(pattern, Var):
        return [(pattern, term)]
    if isinstance(pattern, Struct) and isinstance(term, Struct) and pattern.key == term.key:
        return [place for pair in zip(pattern.args, term.args, strict=True) for place in _open_places(*pair)]
    return []


class _StandIns:
    """Rewrites the first beliefs that match one pattern. One that inputs already settle is left as it is."""

    def __init__(self, before: Worlds, pattern: Struct, shapes_from: Graph | None) -> None:
        self.before, self.pattern, self.shapes_from = before, pattern, shapes_from
        self.inputs = dict(before.problem.theory.inputs)
        self.span = before.problem.query.span

    def worlds(self) -> Worlds:
        problem = self.before.problem
        stated = _stated(problem, self.pattern)
        # A `given` belief comes last, and overrides what `initially` says of the same fluent.
        written = {
            unsigned(belief): (belief, span) for belief, test, span in stated if self._is_fixed(belief, test, span)
        }
        if not (written := written if stated else self._rival()):
            return self.before
        added = [statement for belief, span in written.values() for statement in self._statements(belief, span)]
        kept = [
            each
            if each.condition
            else replace(each, beliefs=tuple([b for b in each.beliefs if unsigned(b) not in written]))
            for each in problem.theory.initially
        ]
        given = tuple([belief for belief in problem.query.given if unsigned(belief.term) not in written])
        theory = replace(problem.theory, inputs=self.inputs, initially=[*kept, *added])
        stand_ins = [name for name in self.inputs if name not in problem.theory.inputs]
        varied = replace(problem, theory=theory, query=replace(problem.query, given=given))
        return Worlds(varied, [*self.before.statements, *added], [*self.before.stand_ins, *stand_ins])

    def _rival(self) -> dict[Term, tuple[Term, Span]]:
        """The first belief that denies a pattern with no open place, by giving a `one` fluent another value."""
        problem = self.before.problem
        for declared in problem.theory.functions.get(self.pattern.key, ()) if _is_constant(self.pattern) else ():
            keys = {var: part for var, part in _open_places(declared.term, self.pattern) if var.name != "_"}
            alike = t.rename(declared.term, {var: keys.get(var, var) for var in t.variables(declared.term)}.__getitem__)
            if isinstance(alike, Struct) and _may_match(alike, self.pattern):
                found = [each for each in _stated(problem, alike) if unsigned(each[0]) is each[0]]
                if len(found) == 1 and found[0][1] is None and _is_constant(found[0][0]):
                    return {found[0][0]: (found[0][0], found[0][2])}
        return {}

    def _is_fixed(self, belief: Term, condition: Condition | None, span: Span) -> bool:
        """Whether the spec spells out some value or sign of it, which a stand-in must then take over."""
        places = _open_places(self.pattern, unsigned(belief))
        if condition and (inputs_in([*terms_in(condition)]) or _reads_rules(self.before.problem, condition)):
            is_settled_by_inputs = all(_is_worked_out(part) for _, part in places)
            if is_settled_by_inputs or any(each.condition is condition for each in self.before.statements):
                return False
        if condition or not t.is_ground(belief) or _is_input(unsigned(belief)):
            raise Undecided(f"`{show(belief)}` at {span.place} has a condition or a variable; make it an input")
        if t.rename(self.pattern, dict(places).__getitem__ if self._has_all(places) else _same) is not unsigned(belief):
            raise Undecided(
                f"`{show(belief)}` at {span.place} may or may not be a `{show(self.pattern)}`; hide it as it is"
            )
        return not places or not all(_is_input(part) for _, part in places)

    def _has_all(self, places: list[tuple[Var, Term]]) -> bool:
        return len(dict(places)) == len(t.variables(self.pattern))

    def _statements(self, belief: Term, span: Span) -> list[Initially]:
        fluent, self.span = unsigned(belief), span
        if not (places := dict(_open_places(self.pattern, fluent))):
            sign = Holds(self._stand_in(types.BOOL), span)
            otherwise = t.deny(fluent) if fluent is self.pattern else belief  # or it is a rival
            return [Initially((self.pattern,), sign, span), Initially((otherwise,), Not(sign, span), span)]
        sites = [(show(fluent), types.HIDDEN, number) for number in range(len(places))]
        found = []
        for cases in product(*map(self._cases, places.values(), sites)):
            opened = t.rename(self.pattern, dict(zip(places, [value for _, value in cases], strict=True)).__getitem__)
            tests = tuple([test for some, _ in cases for test in some])
            found.append(
                Initially((opened if fluent is belief else t.deny(opened),), And(tests, span) if tests else None, span)
            )
            if len(found) > _MAX_CASES:
                raise Undecided(
                    f"the values of `{show(self.pattern)}` fall into over {_MAX_CASES} cases; make them inputs"
                )
        return found

    def _cases(self, written: Term, site: _Site) -> list[_Case]:
        """An input stays, since the spec may also use it by its name. A term around one is one more case."""
        if self.shapes_from is None or _is_worked_out(written):
            return [((), self._of_the_same_kind(written, site))]
        values, context = self.shapes_from.values, self.shapes_from.machine.context
        shapes = [self._with_stand_ins(each.value) for each in values.shapes_of(context, types.untyped(*site))]
        shapes += [written] if inputs_in([written]) else []
        if len(shapes) == 1:
            return [((), shapes[0])]
        case = self._stand_in(types.of(Struct(t.RANGE, (0, len(shapes) - 1))))
        return [((Compare("=", case, number, self.span),), shape) for number, shape in enumerate(shapes)]

    def _of_the_same_kind(self, written: Term, site: _Site) -> Term:
        if t.flags_of(written) and isinstance(written, Struct) and not written.name.isidentifier():
            return written
        if isinstance(written, int | Fixed | str):
            return self._stand_in(types.TEXT if isinstance(written, str) else types.scale_for(written))
        if isinstance(written, Struct) and written.args:
            return Struct(written.name, tuple([self._of_the_same_kind(part, site) for part in written.args]))
        return self._stand_in(types.BOOL if written in (t.TRUE, t.FALSE) else types.untyped(*site))

    def _with_stand_ins(self, shape: Term) -> Term:
        if isinstance(shape, Unknown):
            return self._stand_in(shape.type)
        return Struct(shape.name, tuple(map(self._with_stand_ins, shape.args))) if isinstance(shape, Struct) else shape

    def _stand_in(self, value_type: Type) -> Term:
        name = f"{self.pattern.name}_{len(self.inputs)}"
        while name in self.inputs:
            name += "_"
        self.inputs[name] = Input(name, value_type, self.span, is_stand_in=True)
        return Struct(t.INPUT, (name,))


def _same(var: Var) -> Term:
    return var


def symbols_of(graph: Graph, inputs: Sequence[str | Path]) -> list[Symbol]:
    return symbols_in(graph.values.inputs, [(each,) if isinstance(each, str) else each for each in inputs])


def symbols_in(inputs: Mapping[str, Term], paths: Sequence[Path]) -> list[Symbol]:
    return symbols([leaf.value for path in paths for leaf in unknowns_in(_value_at(inputs, path))])


def _value_at(inputs: Mapping[str, Term], path: Path) -> Term:
    """Whether the records around it are there is no part of it."""
    value = inputs[path[0]]
    for name in path[1:]:
        around = unwrapped(value)[1]
        if not t.is_record(around) or name not in records.fields_of(around):
            raise Undecided(f"the type of ${path[0]} does not list the field `{name}`")
        value = records.fields_of(around)[name]
    return value


def protocol_of(worlds: Worlds, graph: Graph, budget: Budget) -> Graph:
    """The graph whose errors are the spec's. An error in a plan's own guard must not rule a world out."""
    if not any(location.faults for location in graph.locations):
        return graph
    # To compute with an untyped stand-in is an error, which with a number it would not be. So numbers need a case.
    shapes = [types.DECIMAL, types.TIME] if worlds.problem.theory.has_json else []
    for name in worlds.stand_ins:
        graph.machine.context.note_shape(graph.values.inputs[name], A_NUMBER, *shapes)
    return explore(replace(worlds.problem, plan=None), budget, values=graph.values) if worlds.problem.plan else graph


def without_errors(worlds: Worlds, graph: Graph, protocol: Graph, budget: Budget) -> Graph:
    """The graph of the worlds in which no inputs and no replies lead to an error in the protocol."""
    if not any(location.faults for location in graph.locations):
        return graph
    regions, entry = Regions(budget), graph.entry_edge
    others = [pick for pick in entry.picks if pick not in symbols_of(graph, worlds.stand_ins)]
    excluded = regions.exists(others, _erring(protocol, regions))
    if graph is not protocol and not regions.is_empty(regions.unless(_erring(graph, regions), excluded)):
        raise Undecided("the plan meets an error of its own for another value of what is hidden")
    return graph.restricted(lambda edge: edge is not entry or negate(regions.formula(excluded)))


def require_no_date_in_text(problem: Problem, props: Sequence[Property]) -> None:
    """A proof takes it for an error to compute with an unknown text, and so would leave out the worlds of dates."""
    for pattern in filter(None, [hidden_fluent(problem, prop) for prop in props]):
        for belief, _, span in _stated(problem, pattern):
            places = Struct("", tuple([part for _, part in _open_places(pattern, unsigned(belief))]))
            if any(isinstance(part, str) and read_time(part) for part in t.subterms(places)):
                raise Undecided(f"a hidden text at {span.place} may be read as a time; write it as one, with no quotes")


def _erring(graph: Graph, regions: Regions) -> Bdd:
    """The inputs for which some run meets a fault."""

    def met(edge: Edge | None, guard: Guard) -> Bdd:
        return regions.of(guard) if edge is None or edge is entry else regions.on_edge(edge, regions.of(guard))

    entry = graph.entry_edge
    seeds = {
        at: regions.any_of([met(edge, guard) for edge, (guard, _) in at.faults]) for at in graph.locations if at.faults
    }
    at_once = seeds.pop(graph.start, NEVER)
    erring, converged = regions.backward_reachable(seeds, lambda edge: edge is not entry, _ITERATIONS)
    if not converged:
        raise Undecided("a loop counts, and it is not known for which hidden values it meets an error; bound it")
    later = regions.assigned(entry, erring.get(entry.target, NEVER))
    return regions.both(regions.of(entry.guard), regions.either(at_once, later))
