"""The proof's program simulates the guard: each random session under a random policy is one of its runs.

Where calls overlap, the run may take their steps in another order. It must still end in the same state, and break
each property that the session has broken on the way.
"""

import json
import random
from datetime import UTC, datetime
from itertools import count

import pytest

import planner
from planner.language.static.read_write_sets import ANYTHING
from planner.model.ast import lookups
from planner.model.logic import terms as t
from planner.model.semantics.store import AWAITED, CLOCK, HAPPENED
from planner.model.step import clock
from planner.model.step.events import Event
from planner.model.step.machine import Machine

RECORD = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TOOLS, KEYS, FLAGS = ("pay", "ship", "get", "who"), (1, 2), ("a", "b", "c")
PRELUDE = """agent me. use "s.json" as s. one last(_). one since(_).
who_reply(s, self, error, _) causes a, b, c, last(2), since(0).
get_reply(s, self, ok, R) causes item(R.n, R.n). item(N, _) comes from get(self, s, {n: N}).
who_reply(s, self, ok, R) causes user(R.n). user(_) comes from who(self, s, {n: 1}).
ask(N) senses fine(N). fine(N) comes from ask(N).
rate(N) senses level(N, low) | level(N, high). level(N, _) comes from rate(N).
good(N) :- item(N, _), not a. good(N) :- level(N, high).
"""
READS = ("item({}, _)", "item({}, 2)", "user({})", "fine({})", "level({}, low)", "good({})", "B[self] item({}, _)")
READS += ("last({})", "done(pay(self, s, {{n: {}}}))", "done(ship_reply(s, self, _, _))", "done(ask({}))", *FLAGS)
WRITES = (*FLAGS, "-a", "-b", "last({})", "item({}, 2)", "-item({}, 1)", "user({})", "level({}, low)")
STATES = (*FLAGS, "last(1)", "item(1, _)", "item(2, 2)", "user(_)", "fine(1)", "level(1, low)", "since(_)")
TIMES = ("now(_)", "(now(T), since(U), T > U)")


def policy_text(pick):
    """It uses a few of the fluents, so that its laws often meet."""
    reads, writes = pick.sample(READS, 5), pick.sample(WRITES, 4)

    def literals(atoms, most, keys=("1",)):
        drawn = [pick.choice(atoms).format(pick.choice(keys)) for _ in range(pick.randint(1, most))]
        return ", ".join(pick.choice(("", "", "not ")) + atom for atom in drawn)

    def law():
        tool, status = pick.choice(TOOLS + TOOLS[:2]), pick.choice((None, "ok", "ok", "_", "error"))
        head = f"{tool}_reply(s, self, {status}, X)" if status else f"{tool}(self, s, X)"
        keys = ("X.n", "1") if status in (None, "ok") else ("1", "2")
        is_timed = not status and tool in TOOLS[:2]  # a law may not read the time from before a wait
        if is_timed and pick.random() < 0.3:
            return f"{head} causes since(T) if now(T)."
        condition = f" if {literals(reads, 2, keys)}" if pick.random() < 0.7 else ""
        return f"{head} causes {pick.choice(writes).format(pick.choice(keys))}{condition}."

    laws = [law() for _ in range(pick.randint(2, 6))]
    laws += [
        f"tell {pick.choice(TOOLS)}(self, s, X) if {literals([*reads, pick.choice(TIMES)], 2, ('X.n', '1'))}."
        for _ in range(2)
    ]
    claims = " ".join(f"never {pick.choice(STATES)}, {literals(STATES, 1)}" for _ in range(pick.randint(1, 2)))
    queries = f"query rules: do any_calls(s). query claim: do any_calls(s) {claims}."
    return "\n".join([PRELUDE, *laws, queries])


def episodes(theory, pick):
    """Each lasts until no call is under way. It has a list of steps for each check and each result, and the state.

    There is no state once a reply could not be taken in, and the program may then be anywhere in that call.
    """

    def look_up(tool, arguments):
        return pick.choice([*[arguments] * 5, {"n": pick.choice(KEYS)}, "no record"])

    seconds = count(10**9)
    actions = {
        "ask": lambda _: pick.random() < 0.7,
        "rate": lambda key: f"level({key}, {pick.choice(('low', 'high'))})",
        "now": lambda: datetime.fromtimestamp(next(seconds), UTC),
    }
    session = planner.Guard(theory, "rules", actions=actions).session(call=look_up)
    monitor, commit, chains, pending = session._monitor, session._monitor.commit, [], []

    def noting(entry, point=None):
        commit(entry, point)
        chains[-1] += [] if is_forgetting(entry.term) else [(entry, monitor.point)]

    monitor.commit = noting
    for _ in range(6):
        chains, to_make = [], pick.choice((1, 2, 2, 3))
        while to_make or pending:
            chains.append([])
            if to_make and (not pending or pick.random() < 0.8):
                to_make -= 1
                pending += filter(None, [session.check(pick.choice(TOOLS + TOOLS[:2]), {"n": pick.choice(KEYS)})])
            else:
                how = pick.choice([{}] * 6 + [{"error": True}, {"lost": True}])
                result = pick.choice([{"n": 1}, {"n": 2}] * 5 + ["no record"])
                session.record(pending.pop(pick.randrange(len(pending))), result, **how)
        yield [chain for chain in chains if chain], None if ANYTHING in monitor.unknown else monitor.point


def is_forgetting(term):
    return term.name.startswith("forget ")


def facts(point):
    kept = [fact for fact, _ in point.store if fact.name not in (AWAITED, CLOCK)]
    return frozenset(x for x in kept if x.name != HAPPENED or x.args[0].name.removesuffix("_reply") in TOOLS)


class Program:
    def __init__(self, theory):
        self.theory, self.machine = theory, Machine(theory, theory.query("rules"), {})
        self.claims = [prop.condition for prop in theory.query("claim").properties if prop.kind == "never"]

    def start(self):
        """A proof begins with a reading of the clock."""
        at = self.machine.options(point := self.machine.start().point)
        if not self.theory.has_clock:
            return point
        return self.machine.step(point, at, Event("sense", at.acts[0].term, clock.reading(at.acts[0], 0))).point

    def broken(self, point):
        return frozenset(claim for claim in self.claims if self.machine.holds(point, claim))

    def steps(self, point, entry):
        """Each point one step on, and whether that step is the entry and not one that only a proof takes."""
        at, term = self.machine.options(point), entry and entry.term
        events = [(Event("after", reply.term), False) for reply in at.replies if reply.kind == "after"]
        for act in at.acts:
            if act.kind == "sense" and entry and entry.kind == "sense":
                is_same = act.term.name == term.name == "now" or act.term is term
                events += [(Event("sense", act.term, entry.outcome), True)] * is_same
            elif act.term is term or is_forgetting(act.term) or act.term.name in ("not made", "look-up fails"):
                events.append((Event(act.kind, act.term), act.term is term))
        for message in self.incoming(entry) if entry else ():
            if self.machine.can_come(at, event := Event("receive", message)):
                events.append((event, message is term))
        taken = [(self.machine.step(point, at, event).point, is_entry) for event, is_entry in events]
        return [(after, is_entry) for after, is_entry in taken if after.threads]

    def incoming(self, entry):
        parties = (lookups.MODEL, self.theory.agent)
        if entry.kind == "call":
            yield t.Struct(lookups.pick_name(entry.term.name), (*parties, entry.term.args[2]))
        yield from [entry.term] * (entry.kind == "receive")
        for source in self.theory.comes_from.values():
            if entry.term.name in (source.step.name, lookups.quiet(source.step).name):
                keys = [(key,) for key in KEYS] if lookups.key_of(source) else [()]
                yield from [t.Struct(lookups.need_name(source), (*parties, *key)) for key in keys]

    def rests_at(self, point, last):
        return facts(point) == facts(last) and self.machine.options(point).finished

    def follow(self, first, chains, last):
        """Depth first, in the session's own order before any other. Gives the point between two turns, or None."""
        needed = frozenset().union(*[self.broken(point) for chain in chains for _, point in chain])
        todo, seen = [(first, (0,) * len(chains), needed - self.broken(first))], set()
        while todo:
            point, places, unbroken = todo.pop()
            if (key := (frozenset(point.threads), facts(point), places, unbroken)) in seen:
                continue
            seen.add(key)
            heads = [(n, chains[n][place][0]) for n, place in enumerate(places) if place < len(chains[n])]
            if not heads and not unbroken and (last is None or self.rests_at(point, last)):
                return point
            for n, entry in reversed(heads or [(None, None)]):
                for after, is_entry in self.steps(point, entry):
                    moved = tuple(place + (is_entry and k == n) for k, place in enumerate(places))
                    todo.append((after, moved, unbroken and unbroken - self.broken(after)))
        return None


def unmatched(seed, folder):
    """The first episode that the program has no run for, with the number of steps that it has followed."""
    pick = random.Random(seed)
    tools = [{"name": name, "inputSchema": RECORD, "outputSchema": RECORD} for name in TOOLS]
    (folder / "s.json").write_text(json.dumps(tools))
    (path := folder / "policy.dylog").write_text(text := policy_text(pick))
    program, followed = Program(theory := planner.load(path)), 0
    for _ in range(3):
        point = program.start()
        for chains, last in episodes(theory, pick):
            if (point := program.follow(point, chains, last)) is None:
                steps = [[t.show(entry.outcome or entry.term) for entry, _ in chain] for chain in chains]
                return "\n".join([text.removeprefix(PRELUDE), *map(str, steps)]), followed
            followed += sum(map(len, chains))
    return None, followed


@pytest.mark.slow
def test_each_session_is_a_run_of_the_proof(tmp_path):
    results = [unmatched(seed, tmp_path) for seed in range(16, 24)]
    assert [found for found, _ in results if found] == [] and sum(steps for _, steps in results) > 300
