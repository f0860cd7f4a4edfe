"""The symbolic graph against the step function on real values, edge by edge.

Both are walked together. Values are drawn for each edge, and the real machine must take that event; events are drawn
from the real machine's options, and some edge must take them. At each point the two must agree on the errors, the
options, the beliefs and the properties.
"""

import random
from collections import Counter, deque
from contextlib import suppress
from typing import NamedTuple

from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.formulas import Substitution, Sum, all_of, as_value, equal, symbols, walk
from planner.model.logic.quantities import invented, quantity
from planner.model.plans import graph as plans
from planner.model.semantics.kd45 import implies
from planner.model.semantics.store import FORGOTTEN, TOLD, is_belief
from planner.model.semantics.symbolic_domain import A_NUMBER
from planner.model.step import forms
from planner.model.step.events import Event
from planner.symbolic.cfa.builder import explore
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.symbolic.solver.budget import Budget
from planner.verifier.composition import properties
from planner.verifier.composition.product.dependencies import RestartSearch
from planner.verifier.composition.product.transitions import after
from planner.verifier.composition.replay import GroundRun, ProductReplay
from planner.verifier.composition.symbolic_product import Findings, SymbolicProduct
from planner.verifier.counterexample_search import target_guard
from planner.verifier.replay import Replay
from tests.support import PATIENCE

HORIZON, VISITS, POINTS, DRAWS, TRIES, SILENT_EDGES = 6, 4, 120, 2, 12, 200
RUNS, RUN_LENGTH = 2, 30  # of a composition
UNNAMED = 10**6  # codes beyond it stand for terms that the graph has no code for
POINTWISE = ("always", "never", "sometimes")


class Disagreement(AssertionError):
    pass


class Pair(NamedTuple):
    """A location with values for its symbols, and the real states that agree with it. Those differ only in origins."""

    location: object
    values: dict
    states: list
    settled: frozenset  # the properties that some point so far has broken or shown


def compare(problem, tally, seed=0):
    """A graph that forgets facts is followed until it reads one, so its first steps are unrolled and compared too."""
    with suppress(Undecided):
        graph = explore(problem, Budget(PATIENCE))
        Lockstep(problem, graph, tally, seed).run()
        if not graph.exact:
            Lockstep(problem, explore(problem, Budget(PATIENCE), horizon=HORIZON), tally, seed).run()


def solved(solver, formula, free):
    """Values of the free symbols that satisfy the formula, or None."""
    model = formula is not False and solver.check(formula)
    return {symbol: model.values(free).value(as_value(symbol)) for symbol in free} if model else None


def described(state):
    return f"with {state.replay.inputs}, after {list(map(str, state.events))}"


def strongest(facts):
    """A state may or may not store the weaker forms of a belief."""
    return {f for f in facts if not any(g.args == f.args and g is not f and implies(g.name, f.name) for g in facts)}


def summary(facts):
    told = {fact for fact in facts if fact.name == TOLD and fact.args[1].name == t.GIVEN}
    return strongest({fact for fact in facts if is_belief(fact)}) | told


class Lockstep:
    def __init__(self, problem, graph, tally, seed):
        self.problem, self.graph, self.tally, self.random = problem, graph, tally, random.Random(seed)
        budget = Budget(PATIENCE)
        self.solver, self.visits, self.todo, self.taken = budget.z3.solver(budget), Counter(), deque(), set()
        guards = [edge.guard for edge in graph.edges] + [g for at in graph.locations for _, (g, _) in at.faults]
        guards += [guard for at in graph.locations for guard in (at.dead, *at.truth.values())]
        bounds = {-formula.sum.constant for formula in walk(guards)}
        self.numbers = sorted({bound + step for bound in bounds | {0} for step in (-1, 0, 1)})
        self.picks_witnesses = any(edge.selectors for edge in graph.edges)
        self.constants = graph.values._constants
        self.anything = [problem.theory.agent, t.Struct("stranger"), "a text", 7, t.Struct("box", (1,))]
        if not graph.values.trusted:
            self.anything += [t.make_list([1]), *[t.Struct(name) for name, _ in sorted(problem.theory.private)]]
        self.codes = sorted({*self.constants, self.code(problem.theory.agent), self.code("a text"), -2 * UNNAMED})

    def run(self):
        entry = self.graph.entry_edge
        for values in self.draw(entry, {}, 3 * VISITS):
            inputs = {name: self.ground(value, values) for name, value in self.graph.values.inputs.items()}
            self.take(entry, values, frozenset(), f"with {inputs}", lambda i=inputs: Replay(self.problem, i).after([]))
        for _ in range(POINTS):
            if self.todo:
                with suppress(Undecided):
                    self.expand(self.todo.popleft())
        self.tally["edges"] += len(self.graph.edges)
        self.tally["edges taken"] += len(self.taken)

    def ground(self, term, values):
        return self.graph.values.evaluate(term, Substitution(values))

    def code(self, term):
        codes = {constant: code for code, constant in self.constants.items()}
        code = codes.get(term, (UNNAMED + len(codes)) * (1 if isinstance(term, str) else -1))
        self.constants[code] = term
        return code

    # From the graph to real values

    def draw(self, edge, values, wanted=DRAWS):
        """Different values for what an edge leaves open: at the boundaries if any will do, and otherwise z3's."""
        known = [value.constant + step for value in values.values() if isinstance(value, Sum) for step in (-1, 0, 1)]
        pools = {"int": self.numbers + known, "code": self.codes}
        found = []
        for _ in range(TRIES * wanted if edge.picks else 1):
            picked = {pick: Sum.of(self.random.choice(pools[pick.kind])) for pick in edge.picks}
            if (more := self.complete(edge, values, picked)) is not None and more not in found:
                found.append(more)
                if len(found) == wanted:
                    break
        if not found and edge.picks and (more := self.complete(edge, values, {})) is not None:
            found.append(more)
        return found

    def complete(self, edge, values, picked):
        picked = picked | {selector: self.random.random() < 0.5 for selector in edge.selectors}
        free = [symbol for symbol in (*edge.picks, *edge.defined) if symbol not in picked]
        values = {symbol: value for symbol, value in values.items() if symbol not in free} | picked
        formula = Substitution(values).guard(all_of([edge.guard, *edge.defined.values()]))
        assert set(symbols([formula])) <= set(free), "a guard reads a symbol that nothing has defined"
        if not free:
            return values if formula else None
        rest = solved(self.solver, formula, free)
        return None if rest is None else values | rest

    def expand(self, pair):
        now, state = Substitution(pair.values), pair.states[0]
        moves = []
        for option in pair.location.options:
            drawn = [(edge, values) for edge in option.edges for values in self.draw(edge, pair.values)]
            if option.kind != "end" and bool(drawn) != now.guard(option.guard):
                raise Disagreement(f"{described(state)}, the guard of a {option.kind} is not that of its edges")
            moves += drawn
        for event in self.real_events(state):
            covering = [
                (edge, v) for edge in pair.location.edges if (v := self.fit(edge, event, pair.values)) is not None
            ]
            if not covering:
                raise Disagreement(f"{described(state)}, no edge takes {event}")
            moves += [move for move in covering if move not in moves]
        for edge, values in moves:
            outcome = None if edge.event.outcome is None else self.ground(edge.event.outcome, values)
            event = Event(edge.event.kind, self.ground(edge.event.term, values), outcome)
            where = f"{described(state)} and {event}"
            self.take(edge, values, pair.settled, where, lambda e=event: state.replay.advance(pair.states, [e]))

    def take(self, edge, values, settled, where, step):
        """Follows an edge and the silent ones after it, and the real machine with it."""
        now = Substitution(values)
        faults = [now.guard(g) for on, (g, _) in edge.source.faults if on and on.event is edge.event]
        for _ in range(SILENT_EDGES):
            self.taken.add(edge)
            at, values = edge.target, values | {symbol: now.value(value) for symbol, value in edge.assign.items()}
            now = Substitution(values)
            unsure = [now.guard(case.guard) for case in (*at.unsupported, *at.undecided.values())]
            if at.is_horizon or at.havocs or any(unsure):
                return
            faults += [now.guard(guard) for on, (guard, _) in at.faults if on is None]
            settled |= {p for p in at.truth if p.kind in POINTWISE and now.guard(target_guard(at, p))}
            silent = [(e, v) for e in at.edges if e.event is None for v in self.draw(e, values)]
            if any(faults) or not silent:
                break
            [(edge, values)] = silent
            now = Substitution(values)
        else:
            return  # the plan goes round in a circle
        try:
            states = step()
            for state in states:
                state.raise_errors()
        except DylogError as error:
            self.tally["errors"] += 1
            if not any(faults):
                raise Disagreement(f"{where}, the graph has no fault for: {error}") from None
            return
        if any(faults) or not states:
            raise Disagreement(f"{where}, {'only the graph has a fault' if states else 'the last event cannot happen'}")
        self.arrive(Pair(at, values, states, settled), where)

    def arrive(self, pair, where):
        at, now = pair.location, Substitution(pair.values)
        forgets = (FORGOTTEN, None) in at.state.point.store.buckets
        facts = {self.ground(fact, pair.values) for fact, guard in at.state.point.store if now.guard(guard)}
        goals = [prop for prop in at.truth if prop.kind == "goal"]
        symbolic = {
            "dead": now.guard(at.dead),
            "ends": now.guard(at.end),
            "waits": any(option.kind == "wait" and now.guard(option.guard) for option in at.options),
            "settled": pair.settled,
            "goals": [now.guard(target_guard(at, goal)) for goal in goals],
            "facts": forgets or summary(facts),
        }
        views = [(state, self.real_view(state, goals, forgets)) for state in pair.states]
        if self.picks_witnesses:  # a label is then right for some choice of the facts to keep, not for each
            del symbolic["settled"], symbolic["goals"]
        if not (agreeing := [state for state, view in views if all(view[key] == symbolic[key] for key in symbolic)]):
            differences = {key: (ours, views[0][1][key]) for key, ours in symbolic.items() if ours != views[0][1][key]}
            raise Disagreement(f"{where}, the graph and the real state have {differences}")
        self.tally["points"] += 1
        self.tally["waits that nothing can answer"] += bool(agreeing[0].at.unanswerable)
        self.visits[at] += 1
        if self.visits[at] == 1:
            self.todo.appendleft(pair._replace(states=agreeing))
        elif self.visits[at] <= VISITS or self.random.random() < 0.2:
            self.todo.append(pair._replace(states=agreeing))

    def real_view(self, state, goals, forgets):
        pointwise = [prop for prop in self.problem.query.properties if prop.kind in POINTWISE]
        earlier = state.previous.settled if state.previous else frozenset()
        state.settled = earlier | {prop for prop in pointwise if state.settles(prop)}
        return {
            "dead": state.is_dead,
            "ends": state.ends,
            "waits": (not state.interpreter or isinstance(state.node, plans.Wait)) and state.at.can_wait,
            "settled": state.settled,
            "goals": [state.settles(goal) for goal in goals],
            "facts": forgets or summary({t.plain(fact) for fact, _ in state.point.store}),
        }

    # From real values to the graph

    def real_events(self, state):
        acts, replies = state.at.acts, state.at.replies
        if state.interpreter:
            act = state.node and not state.is_dead and state.interpreter.act(state.at, state.cursor)
            acts, replies = [act] if act else [], replies if isinstance(state.node, plans.Wait) else []
        events = [Event(act.kind, t.plain(act.term)) for act in acts if act.kind != "sense"]
        unify = state.machine.context.unify
        for act in acts:
            sensed = [value for o in act.outcomes for value in self.instances(state, o) if unify(o, value, {})]
            events += [Event("sense", t.plain(act.term), value) for value in sensed]
        for reply in replies:
            messages = [
                Event(reply.kind, term)
                for typed in forms.typed(state.machine.context, reply.term)
                for term in self.instances(state, typed)
            ]
            events += [message for message in messages if state.machine.can_come(state.at, message)]
        return list(dict.fromkeys(events))

    def instances(self, state, pattern):
        """Some of them are not of their types."""
        pattern = t.plain(pattern)
        kinds = {pick.variable: pick.type for pick in types.picks_in(pattern)}
        for _ in range(DRAWS):
            env = {var: self.random.choice(self.samples(kinds.get(var))) for var in t.variables(pattern)}
            yield state.machine.context.resolve(pattern, env | dict.fromkeys(records.tails(pattern), records.EMPTY))

    def samples(self, kind):
        if kind in (None, types.ANY):
            return self.anything[:2] if self.graph.partial else self.anything
        if isinstance(kind, types.Record | types.Nullable):
            return [records.instance(kind, "", lambda _, part: self.random.choice(self.samples(part)))]
        if isinstance(kind, types.Scale | types.Interval):
            return [invented(kind, n) for n in (0, 5, 100, 10**6)]
        if isinstance(kind, types.Range):
            return [kind.low, kind.high]
        return kind.members or (self.numbers if kind.is_integer else ["a text"])

    def fit(self, edge, event, values):
        """The values with which the edge is this event, if there are any."""
        if edge.event.kind != event.kind or edge.event.term.key != event.term.key:
            return None
        ours, real = (edge.event.outcome, event.outcome) if event.kind == "sense" else (edge.event.term, event.term)
        picked = {}
        if edge.picks and not self.pick(t.plain(ours), real, edge.picks, picked):
            return None
        values = self.complete(edge, values, picked)
        is_record = edge.picks and t.flags_of(ours) & t.PARTIAL  # the graph does not follow all its fields
        return values if values is not None and (is_record or self.ground(ours, values) == real) else None

    def pick(self, ours, real, picks, picked):
        if records.is_maybe(ours):
            self.pick(ours.args[0], int(real is not t.NULL), picks, picked)
            return real is t.NULL or self.pick(ours.args[1], real, picks, picked)
        if t.is_record(ours) and t.is_record(real):
            given = records.fields_of(real)
            return all(
                self.pick(x, given.get(name, t.NULL), picks, picked) for name, x in records.fields_of(ours).items()
            )
        if isinstance(ours, t.Struct):
            alike = isinstance(real, t.Struct) and real.key == ours.key
            return alike and all(self.pick(a, b, picks, picked) for a, b in zip(ours.args, real.args, strict=True))
        if not isinstance(ours, t.Unknown) or (symbol := ours.value.terms[0][0]) not in picks:
            return True
        if isinstance(ours.type, types.Scale):
            amount = quantity(real)
            fits = amount is not None and amount.is_time == ours.type.is_time and amount.places <= ours.type.places
            picked[symbol] = amount.at(ours.type.places) if fits else Sum.of(0)
            return True
        if ours.type.is_integer:
            picked[symbol] = Sum.of(real) if isinstance(real, int) else Sum.of(0)
            return True
        picked[symbol] = Sum.of(self.code(real))
        shape = A_NUMBER if isinstance(real, int) else getattr(real, "key", None)
        return shape not in self.graph.values.shapes.get(ours.type, ())  # that shape has an edge of its own


def compare_composed(roles, tally, seed=0):
    """The same for the product of several roles, along a few random runs."""
    rng, findings, runs = random.Random(seed), Findings(), 0
    while runs < RUNS:
        with suppress(RestartSearch):
            with suppress(Undecided):
                _composed_run(SymbolicProduct(roles, findings, Budget(PATIENCE)), tally, rng)
            runs += 1


def _composed_run(product, tally, rng):
    def drawn(formula, free):
        """Small numbers and the agents' own names are wished for."""
        wishes = [Sum.of(rng.randint(-1, 3)) if s.kind == "int" else product.code(rng.choice(names)) for s in free]
        wished = all_of([equal(Sum.of(s), wish) for s, wish in zip(free, wishes, strict=True) if rng.random() < 0.6])
        found = solved(product.solver, all_of([formula, wished]), free)
        return solved(product.solver, formula, free) if found is None else found

    def kind_of(move):
        return move.party, move.kind, move.peer, move.event and move.event.term.name

    network, names = product.network, product.network.names
    values = drawn(product.domain, [pick for choice in product.input_choices for pick in choice.picks])
    now = Substitution(values)
    inputs = [{k: product.values.evaluate(v, now) for k, v in i.items()} for i in product.inputs]
    real = ProductReplay(product.roles, inputs, product.mode)
    state, run = network.start()[0], GroundRun(real.network.start()[0])
    for _ in range(RUN_LENGTH):
        where = f"with {[each.inputs for each in real.replays]}, after {[str(move.event) for _, move, _ in run.past]}"
        moves, faulty = _attempt(lambda s=state: [m for who in range(len(names)) for m in network.moves(s, who)])
        faulty = faulty or any(now.guard(guard) for _, guard in properties.faults_of(state.parties))
        _, raised = _attempt(lambda r=run: real.can_move(r.state))
        if faulty != raised:
            raise Disagreement(f"{where}, only {'the product' if faulty else 'the real run'} meets an error")
        if raised:
            tally["errors"] += 1
            return
        moves = [move for move in moves if now.guard(move.guard)]
        real_moves = [move for who in range(len(names)) for move in real.network.moves(run.state, who)]
        # A real move from outside holds only a pattern, and a filter may drop all the values that fit it.
        outside = [move for move in real_moves if move.kind == "receive" and move.peer is None]
        filtered = [move for move in outside if move.event.term.key in product.roles[move.party].theory.told]
        ours, theirs = set(map(kind_of, moves)), set(map(kind_of, real_moves))
        if difference := (ours - theirs) | (theirs - ours - set(map(kind_of, filtered))):
            raise Disagreement(f"{where}, only one of the two has {difference}")
        if not moves:
            return
        move = rng.choice(moves)
        terms = [move.event.term, move.event.outcome or 0] if move.event else []
        read = symbols([move.domain, *[leaf.value for term in terms for leaf in unknowns_in(term)]])
        values |= drawn(now.guard(move.domain), [symbol for symbol in read if symbol not in values])
        now = Substitution(values)
        outcome, faulty = _attempt(lambda s=state, m=move: network.follow(s, m))
        faults = [now.guard(guard) for guard, _ in outcome.faults] if outcome else [faulty]
        real_move = product._ground(move, now)
        later, raised = _attempt(lambda r=run, m=real_move: list(real._step(r, m)))
        if any(faults) != raised or not (raised or later):
            raise Disagreement(f"{where}, the two differ on {move}")
        if raised:
            return
        tally["points"] += 1
        state, run = after(state, move, outcome), later[0]


def _attempt(work):
    """Its result, and whether it met an error."""
    try:
        return work(), False
    except DylogError:
        return None, True
