"""What holds in a state. Every answer is a dictionary of bindings."""

import itertools
import operator
from dataclasses import dataclass

from planner.model.logic import terms as t
from tests.differential.reference import quantities
from tests.differential.reference.beliefs import Beliefs, as_term, normal, opposite
from tests.differential.reference.terms import (
    FALSE,
    TRUE,
    bare,
    entries,
    fill,
    inside,
    items,
    key,
    mark,
    matches,
    opened,
    origins,
    own,
    plain,
    renamed,
    unify,
    variables,
)

ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
SOURCES = "sources"  # among the bindings, while a `count` or a `sum` is worked out
RULE_DEPTH = 6  # enough for the few facts of a test's spec, and it ends left recursion


@dataclass(frozen=True)
class State:
    beliefs: Beliefs
    done: frozenset = frozenset()
    told: frozenset = frozenset()  # (agent, origin)
    wavered: frozenset = frozenset()  # (agent, fluent) where `U[agent] fluent` has changed, so once it did not hold
    clock: object = None  # no reading can be earlier
    occurred: frozenset = frozenset()  # (event, how many equal ones came before it), for those that are counted
    unmet: frozenset = frozenset()  # the `before` properties that the last event has broken


class Reader:
    def __init__(self, spec, state):
        self.spec, self.state, self.me = spec, state, spec.me

    def holds(self, condition, bound=None):
        return next(self.solve(condition, bound or {}), None) is not None

    def solve(self, condition, bound, depth=0):
        match condition:
            case ("#and",):
                yield bound
            case ("#and", first, *rest):
                for answer in self.solve(first, bound, depth):
                    yield from self.solve(("#and", *rest), answer, depth)
            case ("#or", *parts):
                for part in parts:
                    yield from self.solve(part, bound, depth)
            case ("#not", inner):
                if next(self.solve(inner, bound, depth), None) is None:
                    yield bound
            case ("#compare", sign, left, right):
                yield from self.compare(sign, fill(left, bound), fill(right, bound), bound)
            case ("#sum", result, amount, inner, ("#", *named)):
                yield bound | {result: self.total(amount, inner, named, bound)}
            case ("#unmet", _, _):
                yield from [bound] * (condition in self.state.unmet)
            case ("#occurred", event):
                for past, number in self.state.occurred:
                    answers = each(event, [past], bound)
                    yield from (taken_from(answer, (past, number)) for answer in answers)
            case ("#holds", term):
                yield from self.look_up(fill(term, bound), bound, depth)
            case ("#learns", agent, subject):
                answers = self.learns(fill(agent, bound), fill(subject, bound), bound)
                yield from (self.on_record(agent, fill(condition, bound), answer) for answer in answers)
            case ("#came_from", agent, subject):
                senders = {origin[1] for origin in origins(fill(subject, bound)) if origin[0] == "received"}
                answers = each(agent, senders, bound)
                yield from (self.on_record(agent, fill(condition, bound), answer) for answer in answers)

    def total(self, amount, condition, named, bound):
        """Two answers are one solution if they have the same values, and come from the same occurrences and places."""
        amounts = {}
        for answer in self.solve(condition, bound | {SOURCES: frozenset()}):
            values = tuple(None if variables(value := fill(var, answer)) else plain(value) for var in named)
            amounts.setdefault((answer[SOURCES], values), []).append(fill(amount, answer))
        via = origins(("#", *itertools.chain(*amounts.values()), *(fill(var, bound) for var in named)))
        return mark(sum(bare(same[0]) for same in amounts.values()), via=via)

    def on_record(self, agent, condition, answer):
        """What `learns` or `came_from` binds derives from all that the agent was told, and from inputs that name it."""
        who = plain(fill(agent, answer))
        via = {origin for hearer, origin in self.state.told if hearer == who}
        via = via.union(*(origins(value) for value in self.spec.inputs.values() if plain(value) in inside(who)))
        found = {var: fill(var, answer) for var in variables(condition)}
        return answer | {var: mark(value, via=via) for var, value in found.items() if not variables(value)}

    def compare(self, sign, left, right, bound):
        if key(left) == (t.INDEX, 2):  # what `fill` has left has no value for its index
            _, whole, index = left
            for place in entries(whole):
                answer = bound | {index: mark(place, own(whole), origins(whole) | origins(right))}
                yield from self.compare(sign, fill(left, answer), fill(right, answer), answer)
        elif sign == "starts_with":
            yield from [bound] * (isinstance(bare(left), str) and bare(left).startswith(bare(right)))
        elif sign == "=":
            yield from each(left, [right], bound)
        elif sign == "in":
            for place, item in enumerate(items(right)):
                for answer in each(left, [item], taken_from(bound, (plain(right), place))):
                    yield answer | {var: mark(fill(var, answer), via=origins(left)) for var in variables(left)}
        elif (
            (not matches(left, right))
            if sign == "!="
            else ORDER[sign](*[quantities.ordered_as(bare(side)) for side in (left, right)])
        ):
            yield bound

    def look_up(self, term, bound, depth):
        """What a look-up binds derives from its other arguments, and from the secret that it was read out of."""
        if plain(term) in (TRUE, FALSE):
            yield from [bound] * (plain(term) == TRUE)
            return
        if key(term) == ("now", 1) and self.state.clock:
            yield from each(term[1], [self.state.clock], bound)
            return
        beliefs, answers = normal(term, self.me), [bound]
        for belief in beliefs:
            answers = [more for answer in answers for more in self.believed(belief, answer, depth)]
        for answer in answers:
            fluent = plain(fill(beliefs[0][3], answer))
            via = origins(term) | ({("fluent", fluent)} if self.spec.is_source(fluent) else set())
            found = {var: fill(var, answer) for var in variables(term)}
            yield answer | {var: mark(value, via=via) for var, value in found.items() if not variables(value)}

    def believed(self, belief, bound, depth):
        operators, agents, positive, fluent = belief
        agents, fluent = tuple(plain(fill(agent, bound)) for agent in agents), fill(fluent, bound)
        belief = operators, agents, positive, fluent
        if key(fluent) in self.spec.rules:
            answers = self.defined(fluent, bound, depth)
            yield from answers if positive else [bound] * (next(answers, None) is None)
        elif agents[:1] == (self.me,):
            if next(self.believed(opposite(belief, self.me), bound, depth), None) is None:
                yield bound
        elif key(fluent) == ("done", 1):
            yield from self.done(agents, positive, opened(fluent)[1], bound)
        else:
            beliefs, wanted = self.state.beliefs, as_term(belief)
            yield from each(wanted, map(as_term, beliefs.held), bound)
            for answer in each(wanted, (renamed(as_term(general)) for general in beliefs.general), bound):
                for full in self.grounded(wanted, answer):
                    _, *who, what = plain(fill(wanted, full))
                    if self.me not in who[:1] and (operators, tuple(who), positive, what) not in beliefs.dropped:
                        yield full

    def grounded(self, term, bound):
        free = variables(fill(term, bound))
        for values in itertools.product(self.spec.universe, repeat=len(free)):
            yield bound | dict(zip(free, values, strict=True))

    def defined(self, goal, bound, depth):
        for rule in self.spec.rules[key(goal)] if depth < RULE_DEPTH else ():
            _, head, body = renamed(rule)
            if (answer := unify(head, goal, bound)) is not None:
                sources = {SOURCES: bound[SOURCES]} if SOURCES in bound else {}
                yield from (found | sources for found in self.solve(body, answer, depth + 1))

    def done(self, agents, positive, event, bound):
        if not positive:
            yield from [bound] * (not agents and not any(matches(event, past) for past in self.state.done))
            return
        for past in self.state.done:
            witnesses = plain(past)[1:3] if key(past) in self.spec.messages else ()
            answers = list(each(event, [past], bound))
            for agent in agents:
                answers = [more for answer in answers for more in each(agent, witnesses, answer)]
            yield from answers

    def learns(self, agent, subject, bound):
        others = {*self.spec.agents, *(who for who, _ in self.state.told | self.state.wavered)} - {self.me}
        for who in others if variables(agent) else [plain(agent)]:
            told = {origin for hearer, origin in self.state.told if hearer == who}
            for answer in each(agent, [who], bound):
                if origins(subject) or key(subject) is None:
                    yield from [answer] * bool((own(subject) or origins(subject)) & told)
                else:
                    yield from self.learns_fluent(who, normal(subject, self.me)[0][3], told, answer)

    def learns_fluent(self, who, pattern, told, bound):
        yield from each(pattern, [origin[1] for origin in told if origin[0] == "fluent"], bound)
        yield from each(pattern, [fluent for agent, fluent in self.state.wavered if agent == who], bound)
        for answer in self.grounded(pattern, bound):
            if not self.state.beliefs.unsure(who, fill(pattern, answer)):
                yield answer

    def weigh(self, condition, bound, sure=True):
        """The bindings under which no condition of an effect is known to be false, and whether all of them hold."""
        match condition:
            case ("#and",):
                yield bound, sure
            case ("#and", first, *rest):
                for answer, still in self.weigh(first, bound, sure):
                    yield from self.weigh(("#and", *rest), answer, still)
            case ("#or", *parts):
                for part in parts:
                    yield from self.weigh(part, bound, sure)
            case _:
                answers = list(self.solve(condition, bound))
                yield from ((answer, sure) for answer in answers)
                if not answers and condition[0] == "#holds" and self.unknown(fill(condition[1], bound)):
                    yield bound, False

    def unknown(self, term):
        if variables(term) or plain(term) in (TRUE, FALSE):
            return False
        denials = (opposite(belief, self.me) for belief in normal(term, self.me))
        return all(next(self.believed(denial, {}, 0), None) is None for denial in denials)


def taken_from(answer, source):
    return answer | {SOURCES: answer[SOURCES] | {source}} if SOURCES in answer else answer


def each(pattern, candidates, bound):
    for candidate in candidates:
        if (answer := unify(pattern, candidate, bound)) is not None:
            yield answer
