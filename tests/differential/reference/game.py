"""The points of a conversation, the options at each, and where they lead."""

import itertools
from dataclasses import dataclass, replace
from functools import cache

from planner.model.logic import terms as t
from tests.differential.reference import quantities
from tests.differential.reference.beliefs import Beliefs, as_term, normal, opposite, weaker
from tests.differential.reference.conditions import Reader, State
from tests.differential.reference.spec import Spec
from tests.differential.reference.terms import (
    FALSE,
    TRUE,
    bare,
    canonical,
    convert,
    deny,
    entries,
    fill,
    inside,
    items,
    key,
    mark,
    merge,
    opened,
    origins,
    plain,
    renamed,
    unify,
    variables,
)
from tests.differential.walk import Contradiction, Option, TooBig

SILENT_STEPS = 2000


@dataclass(frozen=True)
class Point:
    state: State
    ways: frozenset  # each is ("#seq", *programs)
    awaited: frozenset = frozenset()  # ("#", message, *replies)
    receptions: int = 0
    is_waiting: bool = False  # a message has been dropped, and the wait goes on


class Reference:
    def __init__(self, theory, query, inputs, domains):
        self.spec = Spec(theory, query, inputs, domains)
        self.me = self.spec.me
        self.true_in = cache(self.true_in)
        self.dropped = {}  # by point, the messages that a filter drops while the wait goes on

    def key(self, point):
        return point

    def holds(self, point, condition):
        return self.true_in(point.state, condition)

    def true_in(self, state, condition):
        return Reader(self.spec, state).holds(fill(convert(condition), self.spec.inputs))

    def start(self):
        beliefs = Beliefs()
        for secret in self.spec.secrets:
            for sign in (True, False):
                beliefs = beliefs.adding(("M", (t.Var("Anyone"),), sign, secret))
        for _, condition, *written in self.spec.initially:
            for answer in Reader(self.spec, State(beliefs)).solve(condition, {}):
                for belief in (belief for term in written for belief in normal(fill(term, answer), self.me)):
                    if beliefs.has(opposite(belief, self.me)):
                        raise Contradiction(belief)
                    beliefs = beliefs if belief[1][:1] == (self.me,) else beliefs.adding(belief)
        for belief in (belief for term in self.spec.given for belief in normal(term, self.me)):
            beliefs = beliefs.gaining(belief, self.me)
        return Point(State(beliefs), frozenset({("#seq", self.spec.program)}))

    # Silent steps

    def unfold(self, point):
        """Every way to go on, read up to its next event."""
        reader, seen, todo, ready = Reader(self.spec, point.state), set(), list(point.ways), []
        while todo:
            if (way := canonical(todo.pop())) in seen:
                continue
            seen.add(way)
            if len(seen) > SILENT_STEPS or len(way) > 40:
                raise TooBig
            if len(way) == 1 or (way[1][0] == "#step" and key(way[1][1]) not in self.spec.procedures):
                ready.append(way)
            else:
                todo += [fill(("#seq", *first, *way[2:]), bound) for first, bound in self.silent(way[1], reader)]
        return ready

    def silent(self, program, reader):
        match program:
            case ("#seq", *parts):
                yield parts, {}
            case ("#choice", *parts):
                yield from (([part], {}) for part in parts)
            case ("#test", condition):
                yield from (([], answer) for answer in reader.solve(condition, {}))
            case ("#if", condition, then, otherwise):
                yield [("#test", condition), then], {}
                yield [("#test", ("#not", condition)), otherwise], {}
            case ("#while", _, _):
                _, condition, body = renamed(program)
                yield [("#if", condition, ("#seq", body, program), ("#seq",))], {}
            case ("#for", variable, members, body):
                if key(members) == (t.RANGE, 2):  # each number is computed from the first; the last only decides
                    count = len(items(members))
                    members = [fill((t.PLUS, members[1], step), {}) for step in range(count)]
                else:
                    members = items(members)
                yield [renamed(fill(body, {variable: member})) for member in members], {}
            case ("#step", call):
                for _, head, body in map(renamed, self.spec.procedures[key(call)]):
                    if (answer := unify(head, call, {})) is not None:
                        yield [body], answer

    # Options

    def options(self, point):
        ways, reader = self.unfold(point), Reader(self.spec, point.state)
        offers = [(way[1][1], ("#seq", *way[2:])) for way in ways if len(way) > 1]
        timers = [offer for offer in offers if key(offer[0]) == ("after", 1)]
        incoming = [offer for offer in offers if self.is_incoming(offer[0])]
        acts = [
            canonical(fill(("#", step, rest), answer))[1:]
            for step, rest in offers
            if (step, rest) not in timers + incoming
            for answer in self.permitted(step, reader)
        ]
        acts = [
            (step, rest) for step, rest in acts if self.passes(self.spec.tell, step, reader) and not point.is_waiting
        ]
        options = [Option("act", self.acting(point, step, acts)) for step in {step for step, _ in acts}]
        if timers or incoming:
            options.append(
                Option("wait", self.receiving(point, incoming, bool(timers)) + self.timing_out(point, timers))
            )
        options = [option for option in options if option.outcomes]
        if ("#seq",) in ways and not point.awaited and not point.is_waiting:
            options.append(Option("end", []))
        return options

    def is_incoming(self, step):
        return key(step) in self.spec.messages and plain(step[1]) != self.me

    def passes(self, filters, message, reader):
        rules = [
            (unify(head, message, {}), condition) for _, head, condition in map(renamed, filters.get(key(message), ()))
        ]
        return all(answer is None or reader.holds(condition, answer) for answer, condition in rules)

    def permitted(self, step, reader):
        if key(step) not in self.spec.possible:
            yield {}
        for _, head, condition in map(renamed, self.spec.possible.get(key(step), ())):
            if (answer := unify(head, step, {})) is not None:
                yield from reader.solve(condition, answer)

    def acting(self, point, step, acts):
        for _, head, *outcomes in map(renamed, self.spec.senses.get(key(step), ())):
            if (answer := unify(step, head, {})) is not None:
                return self.sensing(point, fill(("#", head, *outcomes), answer), acts)
        return [((plain(step), None), self.happening(point, step, advanced(acts, step)))]

    def sensing(self, point, law, acts):
        _, step, *outcomes = law
        results, is_reading = [], key(step) == ("now", 1)
        if is_reading and point.state.clock:
            outcomes = [("now", (t.TYPED, step[1], (t.TIMES_IN, (t.RANGE, bare(point.state.clock), None)), FALSE))]
        for outcome in outcomes:
            for instance in self.instances(outcome):
                seen = self.stamped(instance, [outcome], ("sensed", None, point.receptions), self.carried(step))
                answer = unify(outcome, seen, {})
                others = [deny(fill(other, answer)) for other in outcomes if other is not outcome]
                event = fill(step, answer)
                ways = advanced(acts, event)
                event = fill(event, dict.fromkeys(variables(event), ("_",)))
                after = self.happening(point, event, ways, [] if is_reading else [*others, seen])
                results.append(((plain(event), instance), self.counted(after, outcome)))
        return results

    def timing_out(self, point, timers):
        if not timers:
            return []
        event = min((step for step, _ in timers), key=plain)
        return [
            ((plain(event), None), self.happening(replace(point, awaited=frozenset()), event, advanced(timers, event)))
        ]

    def receiving(self, point, incoming, has_timer):
        replies = [reply for entry in point.awaited for reply in entry[2:]]
        results = []
        for message in {m for pattern in [step for step, _ in incoming] + replies for m in self.instances(pattern)}:
            if message[1] == self.me or not any(self.fits(p, message) for p in [*dict(incoming), *replies]):
                continue
            takers = [offer for offer in incoming if self.fits(offer[0], message)]
            patterns = [step for step, _ in takers] or [reply for reply in replies if self.fits(reply, message)]
            echo = {origin for agent, origin in point.state.told if agent == message[1]}
            event = self.stamped(message, patterns, ("received", message[1], point.receptions), echo)
            awaited = {entry for entry in point.awaited if not any(self.fits(reply, message) for reply in entry[2:])}
            if self.passes(self.spec.told, event, Reader(self.spec, point.state)):
                after = self.happening(replace(point, awaited=frozenset(awaited)), event, advanced(takers, event))
            elif has_timer:
                self.dropped.setdefault(point, set()).add(message)
                continue
            else:
                after = replace(point, ways=frozenset(), awaited=frozenset(awaited))
            results.append(((message, None), self.counted(after, ("#", *patterns))))
        return results

    # Values that the other side picks

    def values(self, kind):
        if quantities.is_scaled(plain(kind)):
            return self.spec.domains.of_scaled(plain(kind))
        if key(kind) in ((t.RANGE, 2), (t.CONS, 2)):
            return [plain(member) for member in items(kind)]
        return [convert(value) for value in self.spec.domains.values(kind and as_struct(plain(kind)))]

    def instances(self, pattern):
        kinds = {part[1]: part[2] for part in inside(pattern) if key(part) == (t.TYPED, 3)}
        free = variables(pattern)
        for values in itertools.product(*(self.values(kinds.get(var)) for var in free)):
            yield plain(fill(pattern, dict(zip(free, values, strict=True))))

    def fits(self, pattern, message):
        answer = unify(pattern, message, {})
        typed = [part for part in inside(pattern) if key(part) == (t.TYPED, 3)]
        return answer is not None and all(is_of(fill(part[1], answer), part[2]) for part in typed)

    def stamped(self, term, patterns, origin, echo):
        """The term as it arrived: each value that was picked is an origin of its own."""
        parts = [opened(p) for p in patterns if key(p) == key(term) and key(p)]
        stamp = term
        if parts and isinstance(term, tuple):
            columns = list(zip(*parts, strict=True))
            stamp = (term[0], *(self.stamped(term[i], columns[i], (*origin, i), echo) for i in range(1, len(term))))
        if picks := [p for p in patterns if isinstance(p, t.Var) or key(p) == (t.TYPED, 3)]:
            fresh = all(key(p) == (t.TYPED, 3) and p[3] == TRUE for p in picks)
            stamp = mark(stamp, {origin}, frozenset(() if fresh else echo))
            lists = [p[2] for p in picks if key(p) == (t.TYPED, 3) and key(p[2]) == (t.CONS, 2)]
            for item in [item for listed in lists for item in items(listed) if plain(item) == plain(term)]:
                stamp = mark(merge(stamp, item), via=origins(item))
        for pattern in patterns:
            stamp = merge(stamp, pattern)
        return stamp

    def counted(self, point, pattern):
        counts = self.spec.tells_receptions_apart and bool(variables(pattern))
        return replace(point, receptions=point.receptions + counts)

    # What an event does

    def happening(self, point, event, ways, sensed=()):
        state, awaited = point.state, point.awaited
        sent = key(event) in self.spec.messages and not self.is_incoming(event)
        beliefs = self.revised(state, event, sent, sensed)
        pairs = beliefs.mentioned() | state.beliefs.mentioned()
        wavered = {pair for pair in pairs if beliefs.unsure(*pair) != state.beliefs.unsure(*pair)}
        told = {(plain(event[2]), origin) for origin in self.carried(event)} if sent else set()
        done = {event} if {key(event), None} & self.spec.events_asked else set()
        expected = []
        for _, head, *replies in map(renamed, self.spec.expects.get(key(event), ())):
            if (answer := unify(head, event, {})) is not None:
                expected += [fill(reply, answer) for reply in replies]
        awaited |= {canonical(("#", plain(event), *expected))} if expected else set()
        occurrence = event, sum(past == event for past, _ in state.occurred)
        occurred = state.occurred | ({occurrence} if key(event) in self.spec.events_counted else set())
        history = state.done | done, state.told | told, state.wavered | wavered
        state = State(beliefs, *history, clock_after(state, event), occurred, self.unmet(state, event))
        return Point(state, ways, awaited, point.receptions)

    def unmet(self, state, event):
        reader = Reader(self.spec, state)
        matched = [(claim, unify(claim[1], event, {})) for claim in self.spec.requirements]
        return frozenset(claim for claim, bound in matched if bound is not None and not reader.holds(claim[2], bound))

    def rivals(self, belief):
        """The denials that `one` adds to a gain, for the values that random specs have."""
        operators, agents, positive, fluent = belief
        for declared in self.spec.functions if positive else ():
            if (bound := unify(declared, fluent, {})) is not None:
                alike = fill(declared, {var: value for var, value in bound.items() if var.name != "_"})
                for answer in Reader(self.spec, None).grounded(alike, {}):
                    if plain(rival := fill(alike, answer)) != plain(fluent):
                        yield operators, agents, False, plain(rival)

    def spoken(self, event):
        """All that stands in an event, but for the literal that is the whole of a named argument."""
        named = self.spec.messages[key(event)].named if key(event) in self.spec.messages else ()
        for position, argument in enumerate(plain(event)[1:]):
            literals = list(literals_in(argument))
            yield from literals[1:] if position in named else literals

    def carried(self, event):
        fluents = {literal[1] if literal[0] == t.DENIAL else literal for literal in self.spoken(event)}
        return origins(event) | {("fluent", fluent) for fluent in fluents if key(fluent) in self.spec.fluents_asked}

    def changes(self, state, event, sent, sensed):
        gains = [belief for term in sensed if not variables(term) for belief in normal(term, self.me)]
        doubts, reader = [], Reader(self.spec, state)
        for _, head, causes, condition, *written in map(renamed, self.spec.effects.get(key(event), ())):
            if (bound := unify(head, event, {})) is not None:
                for answer, holds in reader.weigh(condition, bound):
                    found = [belief for term in written for belief in normal(fill(term, answer), self.me)]
                    found = [b for b in found if key(b[3]) not in self.spec.rules and key(b[3]) != ("done", 1)]
                    (gains if causes and holds else doubts).extend(found)
        for literal in self.spoken(event) if sent else ():
            if self.spec.is_secret(literal) or self.spec.is_secret(deny(literal)):
                doubts += normal((t.BELIEVES, event[2], literal), self.me)
        doubts += [belief for belief in gains if belief[1][:1] == (self.me,)]
        return [belief for belief in gains if belief[1][:1] != (self.me,)], doubts

    def revised(self, state, event, sent, sensed):
        gains, doubts = self.changes(state, event, sent, sensed)
        gains += [rival for belief in gains for rival in self.rivals(belief)]
        implied = {plain(as_term(weak)) for belief in gains for weak in weaker(belief)}
        beliefs = state.beliefs
        for belief in gains:
            if plain(as_term(opposite(belief, self.me))) in implied:
                raise Contradiction(belief)
            beliefs = beliefs.gaining(belief, self.me)
        for belief in doubts:
            beliefs = beliefs.doubting_opposite(belief, self.me)
        return beliefs


def as_struct(term):
    return t.Struct(term[0], tuple(map(as_struct, term[1:]))) if isinstance(term, tuple) else term


def clock_after(state, event):
    if key(event) == ("after", 1) and state.clock:
        return bare(state.clock) + max(0, bare(event[1]))
    return event[1] if key(event) == ("now", 1) else state.clock


def advanced(offers, event):
    """What is left of every way that the event matches."""
    answers = ((unify(step, event, {}), rest) for step, rest in offers)
    return frozenset(canonical(fill(rest, answer)) for answer, rest in answers if answer is not None)


def literals_in(term):
    if isinstance(term, tuple):
        yield term
        for part in (term[1] if term[0] == t.DENIAL else term)[1:]:
            yield from literals_in(part)


def is_of(value, kind):
    value = bare(value)
    if quantities.is_scaled(plain(kind)):
        return quantities.is_of(value, plain(kind))
    if key(kind) in ((t.LIST_OF, 1), (t.MAP_OF, 1)):
        return all(is_of(item, kind[1]) for item in entries(value).values())
    if kind in (("int",), ("text",)):
        return isinstance(value, int if kind == ("int",) else str)
    return plain(value) in ([TRUE, ("false",)] if kind == ("bool",) else map(plain, items(kind)))
