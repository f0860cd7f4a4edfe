"""The successors of one location, for a protocol or for a plan that follows it.

Each edge is one call of the step function on unknown values, so the automaton has no semantics of its own.
"""

from __future__ import annotations

from collections.abc import Iterator

from planner.model.ast.theory import terms_in
from planner.model.diagnostics import DylogError
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, all_of, any_of, assuming, both, conjuncts, either, negate, unless
from planner.model.logic.terms import Struct
from planner.model.plans import graph as plans
from planner.model.plans.interpreter import Cursor, PlanInterpreter
from planner.model.semantics.faults import as_fault
from planner.model.semantics.store import AWAITED
from planner.model.step import forms, messages
from planner.model.step.continuations import Expansion, Pause, Threads, expand
from planner.model.step.events import Act, Event, Options, Point, Reply, Transition
from planner.model.step.machine import Machine
from planner.symbolic.cfa import chains
from planner.symbolic.cfa.graph import NO_ARM, Drop, Edge, Location, Option, State, Unsupported
from planner.symbolic.cfa.state_layout import may_overlap, skeleton
from planner.symbolic.cfa.symbolic_values import Choice, SymbolicValues
from planner.symbolic.solver.budget import Budget

_MAX_THREADS = 16


def case_split(threads: Threads) -> list[tuple[Guard, Threads]]:
    """A test and its opposite, each with the fewer continuations that it leaves; or nothing, if no test does that."""
    if not 1 < len(threads) <= _MAX_THREADS:
        return []
    needs = {goal: set(conjuncts(guard)) for goal, guard in threads.items()}
    for denial in [part for guard in threads.values() for part in conjuncts(guard) if part.op == "not"]:
        test = denial.parts[0]
        passing = [goal for goal, parts in needs.items() if test in parts or parts.issuperset(conjuncts(test))]
        if passing:
            failing = [goal for goal, parts in needs.items() if denial in parts]
            return [_case(threads, test, failing), _case(threads, negate(test), passing)]
    return []


def _case(threads: Threads, test: Guard, closed: list[Struct]) -> tuple[Guard, Threads]:
    given = assuming(test)
    kept = {goal: given.guard(guard) for goal, guard in threads.items() if goal not in closed}
    return test, {goal: guard for goal, guard in kept.items() if guard is not False}


Successor = tuple[Edge, State]
_RECENT = 16
_MAX_LETS = 3
_PASSES_OVER = "a plan passes over an item of a list where its protocol need not; let a test decide that"


class Successors:
    """Fills in a location's options, and gives the state that each edge leads to.

    If it `links`, a protocol's options in a long chain are only those of one step, and a silent one for all the rest.
    """

    def __init__(
        self,
        machine: Machine,
        values: SymbolicValues,
        plan: plans.PlanGraph | None,
        budget: Budget,
        merges_receptions: bool = False,
        links: bool = False,
    ) -> None:
        self.machine, self.values, self.merges_receptions = machine, values, merges_receptions
        self.interpreter = PlanInterpreter(machine, plan) if plan else None
        self.links, self._tails = links, set[t.Term]()
        self.keeps_options, self._budget = False, budget
        self._misfits: dict[Struct, bool] = {}
        self._lookahead = chains.Lookahead(plan) if plan else None
        self._recent: dict[tuple[int, int], tuple[Point, Options]] = {}

    def moves(self, location: Location, point: Point) -> list[Successor]:
        if self.interpreter:
            return self._follow(location, point, self.interpreter)
        return self._next_round(location, point) or self._protocol(location, point)

    def _next_round(self, location: Location, point: Point) -> list[Successor]:
        """A loop that may pass an item of an unknown list with no event gets a silent edge for each round.

        The other continuations wait meanwhile, so the edge is open only where a round is really passed.
        """
        if not self._has_silent_rounds(point):
            return []
        expansion = self._expanded(point, lambda goal, _: goal not in point.threads)
        if not expansion.paused or len(expansion.frontier) > _MAX_THREADS:
            return []
        threads, paused = expansion.frontier, list(expansion.paused)
        location.offered = Options(expansion=expansion) if self.keeps_options else None
        passes = any_of([threads.get(goal, False) for goal in paused])
        # The guards stay as they are where it passes, since `case_split` needs their tests to close the offers.
        return self._split(location, point, [(passes, threads), _case(threads, negate(passes), paused)])

    def _expanded(self, point: Point, until: Pause | None = None) -> Expansion:
        return expand(self.machine.evaluator(point), self.machine.code, point.threads, until)

    def _has_silent_rounds(self, point: Point) -> bool:
        return self.values.data.may_have_lists and bool(self._expanded(point).paused)

    def lags_behind(self, cursor: Cursor | None) -> bool:
        """Whether a plan has yet to work out what its protocol has. A join here would give them different symbols."""
        if not (self.interpreter and self.values.data.may_have_lists) or cursor is None or cursor == NO_ARM:
            return False
        return isinstance(self.interpreter.plan.nodes[cursor.node], plans.Let)

    def _in_step(self, edge: Edge, state: State, interpreter: PlanInterpreter) -> State:
        """Where a plan comes round to the next item with no event, so must the protocol. That is left to prove."""
        point, cursor = state
        assert cursor is not None
        ahead = cursor
        for _ in range(_MAX_LETS):  # the `let` that ends a round belongs to the next
            if isinstance(node := interpreter.plan.nodes[ahead.node], plans.Let) and not node.tests:
                [(_, ahead)] = interpreter.decide(self.machine.evaluator(point), ahead)
        node, registers = interpreter.plan.nodes[ahead.node], interpreter.registers(ahead)
        test = node.cases[0].guard if isinstance(node, plans.Branch) else None
        held = [t.plain(registers.get(var, var)) for var in t.variables(*terms_in(test))] if test else []
        tested = [value for value in held if isinstance(value, Struct) and value.name == t.SUFFIX]
        if not tested or not self._has_silent_rounds(point):
            return state
        expansion = self._expanded(point, lambda _, left: left in tested)
        threads = {goal: expansion.frontier[goal] for goal, left in expansion.paused.items() if left in tested}
        if len(threads) != 1:
            return state
        others = [guard for goal, guard in expansion.frontier.items() if goal not in threads]
        differs = any_of([*others, *map(negate, threads.values())])
        edge.source.unsupported.append(Unsupported(both(edge.guard, differs), _PASSES_OVER))
        return State(point._replace(threads=dict.fromkeys(threads, True)), cursor)

    def split_cases(self, location: Location, point: Point) -> list[Successor]:
        return self._split(location, point, case_split(point.threads))

    def _split(self, location: Location, point: Point, cases: list[tuple[Guard, Threads]]) -> list[Successor]:
        cases, cursor = [case for case in cases if case[0] is not False], location.state.cursor
        moves = [(Edge(location, test, None), State(point._replace(threads=left), cursor)) for test, left in cases]
        location.options = [Option("silent", edge.guard, [edge]) for edge, _ in moves]
        return moves

    def _options(self, location: Location, point: Point) -> Options:
        """The cases of a plan's branch all stand at one point, so the last few answers are kept.

        One is not kept if it comes with havoc symbols or unsupported cases: each location must note its own.
        """
        key = id(point.store), id(point.threads)
        found = self._recent.pop(key, None) or (point, self.machine.options(point))
        if not _has_guessed(location) and not location.unsupported:
            self._recent[key] = found
        if len(self._recent) > _RECENT:
            del self._recent[next(iter(self._recent))]
        return found[1]

    def _protocol(self, location: Location, point: Point) -> list[Successor]:
        """A chain that is long where it begins is linked to its end."""
        in_chain = bool(self._tails) and any(skeleton(goal) in self._tails for goal in point.threads)
        if in_chain and (moves := self._linked(location, point, True)):
            return moves
        at = self._options(location, point)
        if self.links and not in_chain and chains.is_long(at) and (moves := self._linked(location, point, False)):
            return moves
        location.faults += [(None, fault) for fault in at.faults]
        location.dead = at.dead_end
        return self._own(location, point, at)

    def _linked(self, location: Location, point: Point, in_chain: bool) -> list[Successor]:
        """The head's own moves, and one to the tail."""
        if (link := chains.link_at(self.machine, point)) is None:
            return []
        guard = link.guard
        if not in_chain or link.may_recur or not link.is_exclusive:
            later = self.machine.options(point._replace(threads={link.tail: guard}))
            guard = (in_chain or chains.is_long(later)) and not later.faults and chains.way_on(link, later)
        if guard is False or _has_guessed(location):
            return []
        self._tails.add(skeleton(link.tail))
        location.dead = unless(link.at.dead_end, guard)
        moves, edge = self._own(location, link.head, link.at), Edge(location, guard, None)
        earlier = self.machine.options(point._replace(threads=link.before)).order
        place = sum((option.act or option.kind) in earlier for option in location.options)
        location.options.insert(place, Option("silent", guard, [edge]))
        return [*moves, (edge, State(point._replace(threads={link.tail: True})))]

    def _own(self, location: Location, point: Point, at: Options) -> list[Successor]:
        location.end, location.offered = at.can_end, at if self.keeps_options else None
        found: list[Successor] = []
        offered: dict[t.Term, Guard] = {}
        for entry in at.order:
            if entry == "end":
                option, steps = Option("end", at.can_end), []
            elif entry == "wait":
                option, steps = (
                    Option("wait", at.can_wait, drops=self._drops(at)),
                    list(self._wait(location, point, at, True)),
                )
            else:
                assert isinstance(entry, Act)
                # Clauses that begin with the same step make one option: it advances them all.
                if (earlier := offered.get(entry.term, False)) is True or earlier is entry.guard:
                    continue
                offered[entry.term] = either(earlier, entry.guard)
                option = Option("act", entry.guard, act=entry)
                steps = list(self._act(location, point, at, entry.guard, entry))
            if option.guard is not False:
                location.options.append(option)
                option.edges = [edge for edge, _ in steps]
                found += [(edge, State(step.point)) for edge, step in steps]
        return found

    def _act(
        self, location: Location, point: Point, at: Options, guard: Guard, act: Act
    ) -> Iterator[tuple[Edge, Transition]]:
        if act.kind != "sense":
            edge, step = self._edge(location, point, at, guard, Event(act.kind, act.term, None, act.span), None)
            yield edge, _under_guard(step, guard, True)
        for outcome in act.outcomes:
            alone = not any(other is not outcome and may_overlap(other, outcome) for other in act.outcomes)
            for choice in self.values.choices(self.machine.context, outcome, act.term.name):
                if (fills_in := self.machine.fills_in(act, outcome, choice.value)) is False:
                    continue
                choice = choice._replace(domain=both(choice.domain, fills_in))
                event = Event("sense", act.term, choice.value, act.span, outcome)
                edge, step = self._edge(location, point, at, both(guard, choice.domain), event, choice)
                yield edge, _under_guard(step, edge.guard, True) if alone else step

    def _wait(self, location: Location, point: Point, at: Options, guard: Guard) -> Iterator[tuple[Edge, Transition]]:
        awaiting, covered = bool(point.store.family((AWAITED, None))), set[t.Term]()
        self._doubt_unanswered(location, at)
        for reply in at.replies:
            # A plan tells replies apart by their form. So where two may be alike, each edge must serve for both.
            alone = not any(other is not reply and may_overlap(other.term, reply.term) for other in at.replies)
            for choice in self._new_choices(reply, covered):
                assert isinstance(choice.value, t.Struct)
                event = Event(reply.kind, choice.value, None, reply.span)
                choice = choice._replace(domain=both(choice.domain, self.machine.from_outside(at, event)))
                if (possible := both(both(guard, reply.guard), choice.domain)) is not False:
                    edge, step = self._edge(location, point, at, possible, event, choice)
                    sure = not awaiting and event.term.key not in self.machine.theory.told
                    if not alone and forms.forms_of(self.machine.context, reply.term):  # its forms exclude each other
                        step = _under_guard(step, choice.domain, False)
                    yield edge, _under_guard(step, possible, sure) if alone else step

    def _doubt_unanswered(self, location: Location, at: Options) -> None:
        """The machine holds each place of a pattern against its type by itself, so it may allow a wait with no edge."""
        misfits, answered = list[Reply](), list[Guard]()
        for reply in at.replies:
            if self._fits_no_form(reply.term) and all(term is not reply.term for term, _ in at.unanswerable):
                misfits.append(reply)
            elif reply.guard is True:
                return
            else:
                answered.append(reply.guard)
        for reply in misfits:
            reason = f"no `{reply.term.name}` fits both a wait for it and its declaration; make their types agree"
            location.unsupported.append(Unsupported(unless(reply.guard, any_of(answered)), reason))

    def _fits_no_form(self, pattern: Struct) -> bool:
        context, pattern = self.machine.context, t.plain_struct(pattern)
        free = [arg for arg in pattern.args if t.flags_of(arg) & t.OPEN]
        if not forms.forms_of(context, pattern) or (free == t.variables(*free) and pattern.args[-1] in free):
            return False
        if pattern not in self._misfits:
            cases = any_of([choice.domain for choice in self.values.choices(context, pattern, pattern.name)])
            self._misfits[pattern] = not self._budget.z3.satisfiable(cases, self._budget)
        return self._misfits[pattern]

    def _new_choices(self, reply: Reply, covered: set[t.Term]) -> list[Choice]:
        """Patterns of one typed message often meet in a form. `covered` has those of which all values have an edge."""
        found = self.values.choices(self.machine.context, reply.term, reply.term.name)
        if not forms.forms_of(self.machine.context, reply.term):
            return found
        new = [choice for choice in found if skeleton(choice.value) not in covered]
        free = [arg for arg in t.plain_struct(reply.term).args if t.flags_of(arg)]
        if reply.guard is True and free == t.variables(*free):
            covered.update([skeleton(choice.value) for choice in found])
        return new

    def _drops(self, at: Options) -> list[Drop]:
        """Only `hides` asks about them."""
        machine, found = self.machine, []
        has_timer = any_of([reply.guard for reply in at.replies if reply.kind == "after"])
        if has_timer is False or not any(prop.kind == "hides" for prop in machine.query.properties):
            return []
        for reply in [reply for reply in at.replies if reply.term.key in machine.theory.told]:
            for choice in self.values.choices(machine.context, reply.term, reply.term.name):
                assert isinstance(choice.value, t.Struct)
                event = Event(reply.kind, choice.value, None, reply.span)
                comes = all_of([has_timer, reply.guard, choice.domain, messages.is_inward(machine.context, event.term)])
                with machine.context.faults.where(comes):
                    rejected = negate(machine.admits(at, event))
                    found += [Drop(both(comes, rejected), event, choice, rejected)]
        return [drop for drop in found if drop.guard is not False]

    def _edge(
        self, location: Location, point: Point, at: Options, guard: Guard, event: Event, choice: Choice | None
    ) -> tuple[Edge, Transition]:
        if self.merges_receptions:
            site = (event.span.start,) if event.kind == "sense" and event.span else ()
            point = point._replace(serial=Struct(event.term.name, site))
        try:
            step = self.machine.step(point, at, event)
        except DylogError as error:  # every run that takes the edge meets it, so nothing follows
            step = Transition(point._replace(threads={}), event, [], [as_fault(error)])
        edge = Edge(location, guard, step.event, choice, step.changes)
        location.faults += [(edge, fault) for fault in step.faults]
        return edge, _settle_awaited(step, guard)

    def _follow(self, location: Location, point: Point, interpreter: PlanInterpreter) -> list[Successor]:
        cursor = location.state.cursor
        assert cursor is not None
        if cursor == NO_ARM:
            location.dead = True
            return []
        node = interpreter.plan.nodes[cursor.node]
        if isinstance(node, plans.Branch | plans.Let):
            cases = interpreter.decide(self.machine.evaluator(point), cursor)
            moves = self._narrowed(location, point, node, cases)
            if self.values.data.may_have_lists:
                moves = [(edge, self._in_step(edge, state, interpreter)) for edge, state in moves]
            return self._only(location, Option("silent", any_of([guard for guard, _ in cases])), moves)
        at = self._options(location, point)
        location.offered = at if self.keeps_options else None
        location.faults += [(None, fault) for fault in at.faults]
        if isinstance(node, plans.End):
            location.end = at.can_end
            return self._only(location, Option("end", at.can_end), [])
        if isinstance(node, plans.Wait):
            option, steps = (
                Option("wait", at.can_wait, drops=self._drops(at)),
                list(self._wait(location, point, at, True)),
            )
        else:
            acts = interpreter.acts(at, cursor)
            option = Option("act", any_of([guard for guard, _ in acts]))
            acts = _as_decided(location, acts) if self.values.data.may_have_lists else acts
            steps = [step for guard, act in acts for step in self._act(location, point, at, guard, act)]
        return self._only(
            location, option, [move for edge, step in steps for move in self._answers(interpreter, edge, step)]
        )

    def _narrowed(
        self, location: Location, point: Point, node: plans.Node, cases: list[tuple[Guard, Cursor]]
    ) -> list[Successor]:
        """The protocol keeps pace with a plan that passes steps over, so that its ways meet again."""
        ahead = self._lookahead
        assert ahead is not None
        link = chains.link_at(self.machine, point) if len(cases) > 1 and ahead.goes_on_deciding(node) else None
        moves = []
        for guard, cursor in cases:
            narrowed = ahead.narrowed(link, guard, cursor.node) if link and not _has_guessed(location) else None
            moves.append((Edge(location, guard, None), State(narrowed or point, cursor)))
        return moves

    def _answers(self, interpreter: PlanInterpreter, edge: Edge, step: Transition) -> Iterator[Successor]:
        cursor = edge.source.state.cursor
        assert cursor is not None
        assert step.event is not None
        cases = interpreter.after(cursor, step.event)
        cases.append((unless(True, any_of([guard for guard, _ in cases])), NO_ARM))
        if forms.forms_of(self.machine.context, step.event.term):  # its forms exclude each other
            given = assuming(edge.guard)
            cases = [case for case in cases if given.guard(case[0]) is not False]
        for guard, following in cases:
            if (joint := both(edge.guard, guard)) is not False:
                yield Edge(edge.source, joint, edge.event, edge.choice, edge.changes), State(step.point, following)

    def _only(self, location: Location, option: Option, moves: list[Successor]) -> list[Successor]:
        option.edges = [edge for edge, _ in moves]
        location.options, location.dead = [option], negate(option.guard)
        return moves


def _as_decided(location: Location, acts: list[tuple[Guard, Act]]) -> list[tuple[Guard, Act]]:
    """Without the acts for later items of a list, which the plan's last test has ruled out. That is left to prove."""
    if len(acts) < 2 or len(location.incoming) != 1:
        return acts
    given = assuming(location.incoming[0].guard)
    closed = [guard for guard, _ in acts if given.guard(guard) is False]
    location.unsupported += [Unsupported(guard, _PASSES_OVER) for guard in closed]
    return [(guard, act) for guard, act in acts if guard not in closed]


def _has_guessed(location: Location) -> bool:
    """If so, a test may come out differently each time that it is read, and a point cannot be taken in parts."""
    return bool(location.havocs or location.axioms)


def _settle_awaited(step: Transition, guard: Guard) -> Transition:
    """A reply is awaited "unless its values are of their types", which only the edge's guard can settle."""
    doubtful = [(entry, awaited) for entry, awaited in step.point.store.family((AWAITED, None)) if awaited is not True]
    if not doubtful:
        return step
    given, store = assuming(guard), step.point.store.draft()
    for entry, awaited in doubtful:
        store.put(entry, given.guard(awaited))
    return step._replace(point=step.point._replace(store=store.finish()))


def _under_guard(step: Transition, guard: Guard, offered: bool) -> Transition:
    """Simplifies by the edge's guard. Where the event is known to be `offered`, a lone continuation is open."""
    threads = step.point.threads
    if offered and len(threads) == 1:
        threads = dict.fromkeys(threads, True)
    elif any(alive is not True for alive in threads.values()):
        given = assuming(guard)
        threads = {goal: simpler for goal, alive in threads.items() if (simpler := given.guard(alive)) is not False}
    return step._replace(point=step.point._replace(threads=threads))
