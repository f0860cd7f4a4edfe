"""Every interleaving of a composition, for every value, with no reduction and no solver.

It shares only the step function with the verifier. Whether a message is late is for the executor's own rule to say.
For a system, `channels` and `claims` are those of its generator.
"""

from itertools import product
from types import SimpleNamespace
from typing import NamedTuple

from planner.language import parse_condition
from planner.model.ast.theory import REST
from planner.model.logic import terms as t
from planner.model.semantics.context import TrackedHistory, programs
from planner.model.semantics.store import AWAITED, HAPPENED
from planner.model.step.events import Event
from planner.model.step.machine import Machine
from planner.runtime.core.conversation import Message, _is_late
from tests.differential.generator.systems import SECRET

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
    broken: bool = False
    told: frozenset = frozenset()  # the names of those to whom it has sent the secret


class Letter(NamedTuple):
    message: Message
    is_copy: bool = False


def hits(theories, most=1500, channels=None, claims=()):
    """The checks that some run breaks, and the properties that some run settles."""
    found = set()
    reads = ["$n" in "".join(part.span.text for part in programs(x, x.query())) or not x.system for x in theories]
    for values in product(*[range(1 + read) for read in reads]):
        found |= Walk(theories, values, channels or {}, claims).run(most)
    return found


def _with(pairs, key, value):
    return frozenset((dict(pairs) | {key: value}).items())


class Walk:
    def __init__(self, theories, values, channels, claims):
        self.channels, self.claims, self.beliefs = channels, claims, {}
        self.machines = [
            Machine(
                x,
                x.query(),
                {name: n if name == "n" else SECRET for name in x.inputs},
                needs=TrackedHistory(x, x.query()),
            )
            for x, n in zip(theories, values, strict=True)
        ]
        self.names = [theory.agent for theory in theories]
        self.timed = [
            bool(x.expects) or any(p.span.text.startswith("after") for p in programs(x, x.query())) for x in theories
        ]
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
        later = dict(state[1])
        read = [(c, x.message.term) for c, old in queues for x in old if later.get(c, ()).count(x) < old.count(x)]
        return {*read, *[who] * (state[0][who] is not sides[who])}

    def kind(self, channel):
        return self.channels.get(tuple(map(str, channel)), (set(), None))

    def is_held_up(self, who, sides, queues):
        for channel, letters in dict(queues).items():
            bound, reader = self.kind(channel)[1], sides[self.names.index(channel[1])]
            if channel[0] is self.names[who] and bound and len(letters) > bound and reader.status != "over":
                return True
        return False

    def rests(self, side):
        return "wait" in side.status and any(reply.term is REST for reply in self.points[side.point][1].replies)

    def is_stuck(self, who, sides, queues):
        return self.is_held_up(who, sides, queues) or not (sides[who].status == "over" or self.rests(sides[who]))

    def is_shy(self, side):
        can_send = side.status == "chose to wait" and any(a.kind == "send" for a in self.points[side.point][1].acts)
        return can_send and not self.rests(side)

    def owed(self, side, channel, letters):
        """The messages that must still be read."""
        first = [] if "lossy" in self.kind(channel)[0] else [x.message for x in letters if not x.is_copy]
        return [message for message in first if not self.is_late(side, message, False)]

    def debts(self, sides, queues):
        for who, side in enumerate(sides):
            if self.is_stuck(who, sides, queues):
                yield "deadlock", who
            if self.is_shy(side):
                yield "race", who
            yield from [(text, who) for text in self.unmet_at_rest(who, sides, queues)]
        for channel, letters in queues:
            side = sides[self.names.index(channel[1])]
            for message in self.owed(side, channel, letters):
                yield "read", (channel, message.term)
                yield from [("race", (channel, message.term)) for p in side.passed if self.matches(p, message.term)]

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
                if prop.kind not in ("goal", "hides") and machine.holds(point, prop.condition):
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
            expired={
                name: {p for p, sent in side.expired if (sent and sent.id) == name}
                for name in [sent and sent.id for _, sent in side.expired]
            },
            channel=lambda peer: SimpleNamespace(sent=dict(side.sent).get(peer)),
            position=SimpleNamespace(awaited=lambda: self.awaited(side)),
        )
        return _is_late(state, message, fits)

    def moves(self, sides, queues, who):
        side = sides[who]
        moves = {"deciding": self.decisions, "waiting": self.arrivals, "chose to wait": self.arrivals}.get(side.status)
        self.sides = sides
        for new, changed in moves(who, side, queues) if moves and not self.is_held_up(who, sides, queues) else ():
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
            yield side._replace(status="over", broken=not at.can_end), {}
        for act in at.acts:
            if act.kind == "send":
                yield from self.send(who, side, queues, act)
            if act.kind == "action":
                yield self.step(who, side, Event("action", act.term)), {}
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
        self.judge(self.sides, lambda claim: claim.event == term.name)
        side = side._replace(told=side.told | {str(peer)} if SECRET in t.subterms(term) else side.told)
        side, letters = self.step(who, side, Event("send", act.term)), queues.get(channel, ())
        words, bound = self.kind(channel)
        if "lossy" in words:
            yield side, {}
        if not ("lossy" in words and bound and len(letters) >= bound):
            yield side, {channel: (*letters, Letter(message))}

    def arrivals(self, who, side, queues):
        at = self.points[side.point][1]
        patterns = [t.plain(reply.term) for reply in at.replies if reply.kind == "receive"]
        for timer in [reply for reply in at.replies if reply.kind == "after" and reply.term is not REST]:
            expired = {(pattern, dict(side.sent).get(pattern.args[0])) for pattern in patterns}
            yield self.step(who, side._replace(expired=side.expired | expired), Event("after", timer.term)), {}
        for channel, letters in [item for item in queues.items() if item[0][1] is self.names[who]]:
            sender, (words, bound) = channel[0], self.kind(channel)
            heard = any(self.matches(pattern.args[0], sender) for pattern in patterns)
            has_other_way = any(r.term is not REST and t.plain(r.term.args[0]) is not sender for r in at.replies)
            in_mailbox = not (heard or words or bound)
            for n, (message, _) in enumerate(letters[:bound] if "unordered" in words or in_mailbox else letters[:1]):
                stays = [(), (Letter(message, True),)] if "duplicating" in words else [()]
                left = [{channel: (*letters[:n], *copy, *letters[n + 1 :])} for copy in stays]
                fits = any(self.matches(offer.term, message.term) for offer in at.incoming)
                if self.is_late(side, message, fits):
                    yield from [(side, each) for each in left]
                elif fits:
                    read = [p for p in side.passed if "unordered" not in words or self.matches(p, message.term)]
                    passed = side.passed - {pattern for pattern in read if pattern.args[0] is sender}
                    side_after = side._replace(read=_with(side.read, sender, message.id), passed=passed)
                    yield from [(self.step(who, side_after, Event("receive", message.term)), each) for each in left]
                elif heard and not ("selective" in words and (has_other_way or "unordered" in words)):
                    self.blame("taken", side, message)
                    yield side._replace(status="over", broken=True), left[0]

    def blame(self, check, side, message):
        self.found |= {check, *["race" for pattern in side.passed if self.matches(pattern, message.term)]}

    def look(self, sides, queues, at_rest):
        for channel, letters in queues.items():
            side = sides[self.names.index(channel[1])]
            for message in self.owed(side, channel, letters) if at_rest or side.status == "over" else ():
                self.blame("read", side, message)
        self.judge(sides, lambda claim: claim.kind in ("always", "never", "sometimes"))
        if not at_rest:
            return
        self.compare_beliefs(sides)
        stuck = [self.is_stuck(who, sides, queues) for who in range(len(sides))]
        self.found |= {*["deadlock"] * any(stuck), *["race"] * any(map(self.is_shy, sides))}
        self.found.update(*[self.unmet_at_rest(who, sides, queues) for who in range(len(sides))])
        if not any(stuck) and not any(side.broken for side in sides):
            self.judge(sides, lambda claim: claim.kind == "goal")

    def unmet_at_rest(self, who, sides, queues):
        machine, side = self.machines[who], sides[who]
        rests = self.rests(side) and not self.is_stuck(who, sides, queues)
        goals = [prop for prop in machine.query.properties if prop.kind == "goal" and rests]
        return [goal.text for goal in goals if not machine.holds(self.points[side.point][0], goal.condition)]

    def judge(self, sides, is_due):
        def believes(role, belief):
            who = self.names.index(t.Struct(role))
            if (key := (sides[who].point, belief)) not in self.beliefs:
                condition = parse_condition(belief, self.names[who])
                self.beliefs[key] = bool(self.machines[who].holds(self.points[key[0]][0], condition))
            return self.beliefs[key]

        for claim in filter(is_due, self.claims):
            told = set().union(*[side.told for side in sides])
            if claim.holds(believes, told) == (claim.kind in ("never", "sometimes")):
                self.found.add(claim.text)

    def compare_beliefs(self, sides):
        def believes(who, belief):
            return bool(self.machines[who].evaluator(self.points[sides[who].point][0]).believes(belief, {}))

        for holder, peer, belief in product(range(len(sides)), range(len(sides)), HEARD):
            ascribed = t.Struct(t.BELIEVES, (self.names[peer], belief))
            if holder != peer and believes(holder, t.deny(ascribed) if believes(peer, belief) else ascribed):
                self.found.add("beliefs")
