"""Every interleaving of a composition, for every value, with no reduction and no solver.

It shares only the step function with the verifier. Whether a message is late is for the executor's own rule to say.
"""

from itertools import product
from types import SimpleNamespace
from typing import NamedTuple

from planner.model.logic import terms as t
from planner.model.semantics.context import TrackedHistory
from planner.model.semantics.store import AWAITED, HAPPENED
from planner.model.step.events import Event
from planner.model.step.machine import Machine
from planner.runtime.core.conversation import Message, _is_late

HEARD = [sign(t.Struct("heard", (n,))) for n in range(3) for sign in (lambda x: x, t.deny)]


class TooLarge(Exception):
    pass


class Side(NamedTuple):
    point: object  # a key of `Walk.points`
    status: str = "deciding"
    sent: frozenset = frozenset()  # (peer, the latest message to it)
    read: frozenset = frozenset()  # (peer, the id of the last message taken from it)
    expired: frozenset = frozenset()
    passed: frozenset = frozenset()


def hits(theories, most=1500):
    """The checks that some run breaks, and the properties of the first party that some run settles."""
    found = set()
    for values in product(range(2), repeat=len(theories)):
        found |= Walk(theories, values).run(most)
    return found


def _with(pairs, key, value):
    return frozenset((dict(pairs) | {key: value}).items())


class Walk:
    def __init__(self, theories, values):
        self.machines = [
            Machine(x, x.query(), {"n": n}, needs=TrackedHistory(x, x.query()))
            for x, n in zip(theories, values, strict=True)
        ]
        self.names = [theory.agent for theory in theories]
        self.timed = [bool(x.expects) or "after" in x.sources[0].text for x in theories]
        self.points, self.steps, self.found = {}, {}, set()

    def run(self, most):
        first = tuple(self.arrive(who, Side(None), m.start().point) for who, m in enumerate(self.machines)), frozenset()
        self.compare_beliefs(first[0])
        todo, seen, graph = [first], {first}, {}
        for sides, queues in todo:
            steps = [(who, state) for who in range(len(sides)) for state in self.moves(sides, dict(queues), who)]
            following = [state for _, state in steps]
            graph[sides, queues] = [(state, self.settled(sides, queues, who, state)) for who, state in steps]
            self.look(sides, dict(queues), at_rest=not following)
            todo += [state for state in set(following) if state not in seen]
            seen.update(following)
            if len(seen) > most:
                raise TooLarge
        self.starve(graph)
        return self.found

    def settled(self, sides, queues, who, state):
        """The party whose wait a move ends, and the channel that it reads."""
        shorter = [channel for channel, letters in queues if len(dict(state[1]).get(channel, ())) < len(letters)]
        return {*shorter, *[who] * (state[0][who] is not sides[who])}

    def debts(self, sides, queues):
        for who, side in enumerate(sides):
            if side.status != "over":
                yield "deadlock", who
            if side.status == "chose to wait" and any(act.kind == "send" for act in self.points[side.point][1].acts):
                yield "race", who
        for channel, messages in queues:
            side = sides[self.names.index(channel[1])]
            for message in [message for message in messages if not self.is_late(side, message, False)]:
                yield "read", channel
                yield from [("race", channel) for pattern in side.passed if self.matches(pattern, message.term)]

    def starve(self, graph):
        """Finds what is owed in some state, and is settled on no way on from it."""
        owed, earlier = {state: set(self.debts(*state)) for state in graph}, {state: [] for state in graph}
        for state, edges in graph.items():
            for later, _ in edges:
                earlier[later].append(state)
        for check, what in set().union(*owed.values()):
            todo = [s for s in graph if (check, what) not in owed[s] or any(what in done for _, done in graph[s])]
            optimistic = set(todo)
            for state in todo:
                todo += set(earlier[state]) - optimistic
                optimistic.update(earlier[state])
            self.found |= {check} if len(optimistic) < len(graph) else set()

    def arrive(self, who, side, point):
        machine = self.machines[who]
        key = who, frozenset(point.threads), frozenset(fact for fact, _ in point.store if fact.name != HAPPENED)
        if key not in self.points:
            self.points[key] = point, machine.options(point)
            for prop in machine.query.properties[1:]:
                if prop.kind != "goal" and machine.holds(point, prop.condition):
                    self.found.add(prop.text)
        at = self.points[key][1]
        return side._replace(point=key, status="waiting" if at.can_wait and not (at.acts or at.can_end) else "deciding")

    def step(self, who, side, event):
        if (side.point, event) not in self.steps:
            self.steps[side.point, event] = self.machines[who].step(*self.points[side.point], event).point
        return self.arrive(who, side, self.steps[side.point, event])

    def matches(self, pattern, term):
        return self.machines[0].context.unify(pattern, term, {})

    def awaited(self, side):
        return [reply for entry, _ in self.points[side.point][0].store.family((AWAITED, None)) for reply in entry.args]

    def is_late(self, side, message, fits):
        state = SimpleNamespace(
            role=self,
            expired={p: {sent and sent.id for q, sent in side.expired if q is p} for p, _ in side.expired},
            channel=lambda peer: SimpleNamespace(sent=dict(side.sent).get(peer)),
            position=SimpleNamespace(awaited=lambda: self.awaited(side)),
        )
        return _is_late(state, message, fits)

    def moves(self, sides, queues, who):
        side = sides[who]
        moves = {"deciding": self.decisions, "waiting": self.arrivals, "chose to wait": self.arrivals}.get(side.status)
        for new, changed in moves(who, side, queues) if moves else ():
            yield (
                (*sides[:who], new, *sides[who + 1 :]),
                frozenset(item for item in (queues | changed).items() if item[1]),
            )

    def decisions(self, who, side, queues):
        machine, (point, at) = self.machines[who], self.points[side.point]
        if at.can_wait:
            yield side._replace(status="chose to wait"), {}
        if at.can_end or at.dead_end:
            goals = [prop for prop in machine.query.properties if prop.kind == "goal"]
            self.found |= (
                {g.text for g in goals if not machine.holds(point, g.condition)} if at.can_end else {"finishes"}
            )
            yield side._replace(status="over"), {}
        for act in at.acts:
            if act.kind == "send":
                yield self.send(who, side, queues, act)
            for n in range(3) if act.kind == "sense" else ():
                yield self.step(who, side, Event("sense", act.term, t.Struct("rolled", (n,)))), {}

    def send(self, who, side, queues, act):
        term = t.plain(act.term)
        peer, latest = term.args[1], dict(side.sent).get(term.args[1])
        number = (int(latest.id) if latest else 0) + 1
        message = Message(term, str(number) if self.timed[who] else None, None, dict(side.read).get(peer))
        expired = {(reply, None) for reply in self.awaited(side) if latest and latest.term is term}
        passed = {t.plain(reply.term) for reply in self.points[side.point][1].replies if reply.kind == "receive"}
        sent = _with(side.sent, peer, message) if self.timed[who] else side.sent
        side = side._replace(sent=sent, expired=side.expired | expired, passed=side.passed | passed)
        channel = self.names[who], peer
        return self.step(who, side, Event("send", act.term)), {channel: (*queues.get(channel, ()), message)}

    def arrivals(self, who, side, queues):
        at = self.points[side.point][1]
        patterns = [t.plain(reply.term) for reply in at.replies if reply.kind == "receive"]
        for timer in [reply for reply in at.replies if reply.kind == "after"]:
            expired = {(pattern, dict(side.sent).get(pattern.args[0])) for pattern in patterns}
            yield self.step(who, side._replace(expired=side.expired | expired), Event("after", timer.term)), {}
        for (sender, receiver), (message, *rest) in queues.items():
            if receiver is not self.names[who]:
                continue
            heard = any(self.matches(pattern.args[0], sender) for pattern in patterns)
            fits, left = any(self.matches(o.term, message.term) for o in at.incoming), {(sender, receiver): tuple(rest)}
            if self.is_late(side, message, fits):
                yield side, left
            elif fits:
                passed = frozenset(pattern for pattern in side.passed if pattern.args[0] is not sender)
                side_after = side._replace(read=_with(side.read, sender, message.id), passed=passed)
                yield self.step(who, side_after, Event("receive", message.term)), left
            elif heard:
                self.blame("taken", side, message)
                yield side._replace(status="over"), left

    def blame(self, check, side, message):
        self.found |= {check, *["race" for pattern in side.passed if self.matches(pattern, message.term)]}

    def look(self, sides, queues, at_rest):
        for (_, receiver), messages in queues.items():
            side = sides[self.names.index(receiver)]
            for message in messages if at_rest or side.status == "over" else ():
                if not self.is_late(side, message, False):
                    self.blame("read", side, message)
        for side in sides if at_rest else ():
            sends = any(act.kind == "send" for act in self.points[side.point][1].acts)
            self.found |= set() if side.status == "over" else {"deadlock", *["race"] * sends}
        if at_rest:
            self.compare_beliefs(sides)

    def compare_beliefs(self, sides):
        def believes(who, belief):
            return bool(self.machines[who].evaluator(self.points[sides[who].point][0]).believes(belief, {}))

        for holder, peer, belief in product(range(len(sides)), range(len(sides)), HEARD):
            ascribed = t.Struct(t.BELIEVES, (self.names[peer], belief))
            if holder != peer and believes(holder, t.deny(ascribed) if believes(peer, belief) else ascribed):
                self.found.add("beliefs")
