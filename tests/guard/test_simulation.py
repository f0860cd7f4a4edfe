"""The proof's program simulates the guard: each random session under a random policy is one of its runs.

Where calls overlap, the run may take their steps in another order. It must still end in the same state, and break
the `never` or the `before` if the session has broken it on the way. Where a policy follows data, the run must give
each fact and each party the same origins or, if the policy only bans learning, at least those.
"""

import json
import random
from datetime import UTC, datetime
from itertools import count

import pytest

import planner
from planner.language.policies.verdict_sources import needs_exact_origins
from planner.language.static.read_write_sets import ANYTHING
from planner.model.ast import lookups
from planner.model.ast.theory import Unmet
from planner.model.logic import terms as t
from planner.model.semantics import provenance
from planner.model.semantics.store import AWAITED, CLOCK, HAPPENED, TOLD
from planner.model.step import clock
from planner.model.step.events import Event
from planner.model.step.machine import Machine
from planner.runtime.inputs import from_python

RECORD = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TOOLS, KEYS, FLAGS = ("pay", "ship", "get", "who"), (1, 2), ("a", "b", "c")
PRELUDE = """agent me. use "s.json" as s. one last(_). one since(_).
who_reply(s, self, error, _) causes a, b, c, last(2), since(0).
get_reply(s, self, ok, R) causes item(R.n, R.n). item(N, _) comes from get(self, s, {n: N}).
who_reply(s, self, ok, R) causes user(R.n). user(_) comes from who(self, s, {n: 1}).
ask(N) senses fine(N). fine(N) comes from ask(N).
rate(N) senses level(N, low) | level(N, high) | c. level(N, _) comes from rate(N).
pay(self, s, _) causes busy. pay_reply(s, self, _, _) causes -busy.
good(N) :- item(N, _), not a. good(N) :- level(N, high).
"""
READS = ("item({}, _)", "item({}, 2)", "user({})", "fine({})", "level({}, low)", "good({})", "B[self] item({}, _)")
READS += ("last({})", "done(pay(self, s, {{n: {}}}))", "done(ship_reply(s, self, _, _))", "done(ask({}))", *FLAGS)
WRITES = (*FLAGS, "-a", "-b", "last({})", "item({}, 2)", "-item({}, 1)", "user({})", "level({}, low)")
STATES = (*FLAGS, "last(1)", "item(1, _)", "item(2, 2)", "user(_)", "fine(1)", "level(1, low)", "since(_)")
EVENTS = ("ship(self, s, _)", "pay_reply(s, self, _, _)", "ship_reply(s, self, _, _)", "ask(_)", "rate(_)")
SENSED = ("fine(X.n)", "not level(X.n, high)", "not item(X.n, 0)")
FOUND_BY = {
    "get": ("item", "good", "picked"),
    "who": ("user",),
}  # a look-up that needs itself makes the search too long
TIMES = ("now(_)", "(now(T), since(U), T > U)")
INPUTS = {"i": 1, "j": 2, "k": 1}
SECRETS = "input i: int. input j: int. input k: int. initially last($i), level($j, low)."
SENDERS = "echoed :- last(L), came_from(s, L). picked :- item(1, V), came_from(model, V)."
SECRET_READS, SECRET_WRITES = ("last({})", "level({}, _)", "item($k, _)"), ("last({})", "item({}, $k)", "user($k)")
FLOWS = ("learns(model, $i)", "learns(s, $j)", "learns(model, $k)", "echoed", "picked")


def policy_text(pick, flows=None):
    """It uses a few of the fluents, so that its laws often meet. With `flows` it has secrets, and those tests."""
    reads, writes = pick.sample(READS, 5), pick.sample(WRITES, 4)
    if flows is not None:
        reads = [*reads[:2], *pick.sample(SECRET_READS, 2), *pick.sample(flows, min(2, len(flows)))]
        writes = [*writes[:2], *pick.sample(SECRET_WRITES, 2)]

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
        usable = [read for read in reads if not any(own in read for own in FOUND_BY.get(tool, ()))]
        tested = keys[1:] if status and flows is not None else keys  # `learns` allows no look-up by a result
        condition = f" if {literals(usable, 2, tested)}" if pick.random() < 0.7 else ""
        return f"{head} causes {pick.choice(writes).format(pick.choice(keys))}{condition}."

    laws = [law() for _ in range(pick.randint(2, 6))]
    laws += [
        f"tell {pick.choice(TOOLS)}(self, s, X) if {literals([*reads, pick.choice(TIMES)], 2, ('X.n', '1'))}."
        for _ in range(2)
    ]
    laws += [f"tell ship(self, s, X) if {pick.choice(SENSED)}."]
    laws += [f"{pick.choice(('ask', 'rate'))}(_) possible if busy."] * (pick.random() < 0.3)
    # `busy` holds only between a call and its reply, so these are the claims that an overlap can break.
    claims = pick.choice(
        [
            f"never {pick.choice(STATES)}, {literals(STATES, 1)}",
            f"never busy, {literals([*STATES, *[f'done({event})' for event in EVENTS]], 1)}",
            f"before {pick.choice(EVENTS)}: {pick.choice(('not busy', literals(STATES, 1)))}",
        ]
    )
    if flows is None:
        return with_queries("\n".join(laws), claims)
    follows = "never busy, not busy, learns(s, $i)"  # which stops no call
    return with_queries("\n".join([SECRETS, SENDERS * bool(flows), *laws]), claims, follows)


def with_queries(laws, claim, follows=""):
    return f"{PRELUDE}{laws}\nquery rules: do any_calls(s) {follows}. query claim: do any_calls(s) {claim}."


# Each step that a call to `ship` can take, with the laws that bring it about.
STEPS = {
    "ship(self, s, _)": "",
    "ship_reply(s, self, _, _)": "",
    "ask(_)": "tell ship(self, s, _) if fine(1).",
    "rate(_)": "tell ship(self, s, _) if not level(1, high).",
    "get(self, s, _)": "tell ship(self, s, _) if item(1, _).",
    "get_reply(s, self, ok, _)": "tell ship(self, s, _) if item(1, _).",
}


def conflicts():
    """Each way in which such a step can meet the pending reply to `pay`. That call is made once, and first."""
    once = "tell pay(self, s, _) if not a, not b, not c, not done(ask(_)), not done(pay(self, s, _))."
    for step, needs in STEPS.items():
        laws = f"{once} {needs} {step} causes a."
        yield f"{laws} {step} causes b if busy.", "never b"
        yield f"{laws} pay_reply(s, self, _, _) causes -a.", "never b"
        yield f"{laws} pay_reply(s, self, _, _) causes b if a.", "never b"
        yield laws, "never busy, a"
        yield laws, "before pay_reply(s, self, _, _): not a"
        if not step.startswith("get"):
            yield laws, f"before {step}: not busy"
        if "reply" not in step:
            yield f"{laws} {f'tell {step}' if 'self' in step else f'{step} possible'} if busy.", "never a"
    yield f"{once} {STEPS['rate(_)']} pay_reply(s, self, _, _) causes b if c.", "never b"
    yield f"{once} {STEPS['ask(_)']} pay_reply(s, self, _, _) causes b if done(ask(_)).", "never b"
    timed = f"{once} pay(self, s, _) causes since(T) if now(T). tell ship(self, s, _) if now(_)."
    yield timed, "never busy, since(T), now(U), U > T"


def episodes(theory, pick, length):
    """Each lasts until no call is under way. It has a list of steps for each check and each result, and the state.

    There is no state once a reply could not be taken in, and the program may then be anywhere in that call.
    """

    def look_up(tool, arguments):
        return pick.choice([*[arguments] * 5, {"n": pick.choice(KEYS)}, "no record"])

    seconds = count(10**9)
    actions = {
        "ask": lambda _: pick.random() < 0.7,
        "rate": lambda key: pick.choice((f"level({key}, low)", f"level({key}, high)", "c")),
        "now": lambda: datetime.fromtimestamp(next(seconds), UTC),
    }
    session = planner.Guard(theory, "rules", inputs=inputs_of(theory), actions=actions).session(call=look_up)
    monitor, commit, chains, pending = session._monitor, session._monitor.commit, [], []

    def noting(entry, point=None):
        earlier = monitor.point
        commit(entry, point)
        chains[-1] += [] if is_forgetting(entry.term) or entry.kind == "verdict" else [(entry, earlier, monitor.point)]

    monitor.commit = noting
    for place in range(length):
        chains, to_make = [], pick.choices(TOOLS + TOOLS[:2], k=pick.choice((1, 2, 2, 3)))
        to_make = to_make if place and pick.random() < 0.6 else ["pay", "ship"]
        while to_make or pending:
            chains.append([])
            if theory.inputs and pick.random() < 0.2:
                session.tools()
            if to_make and (not pending or not place or pick.random() < 0.8):
                pending += filter(None, [session.check(to_make.pop(0), {"n": pick.choice(KEYS)})])
            else:
                how = pick.choice([{}] * 6 + [{"error": True}, {"lost": True}])
                result = pick.choice([{"n": 1}, {"n": 2}] * 5 + ["no record"])
                session.record(pending.pop(pick.randrange(len(pending))), result, **how)
        yield [chain for chain in chains if chain], None if ANYTHING in monitor.unknown else monitor.point


def is_forgetting(term):
    return term.name.startswith("forget ")


def inputs_of(theory):
    return {name: INPUTS[name] for name in theory.inputs}


def traced_facts(point):
    kept = [fact for fact, _ in point.store if fact.name not in (AWAITED, CLOCK)]
    return [x for x in kept if x.name != HAPPENED or x.args[0].name.removesuffix("_reply") in TOOLS]


def facts(point):
    return frozenset(t.plain(fact) for fact in traced_facts(point) if fact.name != TOLD)


def told(point):
    return frozenset(fact for fact in traced_facts(point) if fact.name == TOLD)


def origins(point):
    """What each party was told, and what each fact derives from."""
    readable = [fact for fact in traced_facts(point) if "looked up " not in t.show(fact)]
    return told(point) | {(t.plain(x), origin) for x in readable for origin, _ in provenance.origins_of(x)}


class Program:
    def __init__(self, theory):
        self.theory, self.machine = (
            theory,
            Machine(theory, theory.query("rules"), from_python(theory, inputs_of(theory))),
        )
        self.is_exact = needs_exact_origins(theory)
        self.claim = theory.query("claim").properties[-1].condition

    def start(self):
        """A proof begins with a reading of the clock."""
        at = self.machine.options(point := self.machine.start().point)
        if not self.theory.has_clock:
            return point
        return self.machine.step(point, at, Event("sense", at.acts[0].term, clock.reading(at.acts[0], 0))).point

    def breaks(self, earlier, entry, point):
        """Whether the step from `earlier` to `point` breaks the claim. It has no entry if only a proof takes it."""
        if not isinstance(self.claim, Unmet):
            return self.machine.holds(point, self.claim)
        is_its_event = entry and entry.term.key == self.claim.occurs.event.key
        return is_its_event and not self.machine.holds(earlier, self.claim.condition)

    def steps(self, point, entry):
        """Each point one step on, and whether that step is the entry and not one that only a proof takes."""
        at, term = self.machine.options(point), entry and entry.term
        events = [(Event("after", reply.term), False) for reply in at.replies if reply.kind == "after"]
        for act in sorted(at.acts, key=lambda act: act.term.name == lookups.SEES):
            bare = t.plain(act.term)
            if act.kind == "sense" and entry and entry.kind == "sense":
                is_same = act.term.name == term.name == "now" or bare is term
                events += [(Event("sense", act.term, entry.outcome), True)] * is_same
            elif bare is term or is_forgetting(bare) or bare.name in ("not made", "look-up fails", lookups.SEES):
                events.append((Event(act.kind, act.term), bare is term))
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
        has_origins = origins(point) == origins(last) if self.is_exact else origins(point) >= origins(last)
        return facts(point) == facts(last) and has_origins and self.machine.options(point).finished

    def follow(self, first, chains, last):
        """Depth first, in the session's own order before any other. Gives the point between two turns, or None."""
        is_broken = any(self.breaks(earlier, entry, point) for chain in chains for entry, earlier, point in chain)
        todo, seen = [(first, (0,) * len(chains), is_broken and not self.breaks(first, None, first))], set()
        while todo:
            point, places, unbroken = todo.pop()
            if (key := (frozenset(point.threads), facts(point), origins(point), places, unbroken)) in seen:
                continue
            if self.is_exact and last and not told(point) <= told(last):
                continue
            seen.add(key)
            heads = [(n, chains[n][place][0]) for n, place in enumerate(places) if place < len(chains[n])]
            if not heads and not unbroken and (last is None or self.rests_at(point, last)):
                return point
            for n, entry in reversed(heads or [(None, None)]):
                for after, is_entry in self.steps(point, entry):
                    moved = tuple(place + (is_entry and k == n) for k, place in enumerate(places))
                    todo.append((after, moved, unbroken and not self.breaks(point, is_entry and entry, after)))
        return None


def unmatched(text, pick, folder, sessions=3, length=6):
    """The first episode that the program has no run for, with the number of steps that it has followed."""
    tools = [{"name": name, "inputSchema": RECORD, "outputSchema": RECORD} for name in TOOLS]
    (folder / "s.json").write_text(json.dumps(tools))
    (path := folder / "policy.dylog").write_text(text)
    program, followed = Program(theory := planner.load(path)), 0
    for _ in range(sessions):
        point = program.start()
        for chains, last in episodes(theory, pick, length):
            if (point := program.follow(point, chains, last)) is None:
                steps = [[t.show(entry.outcome or entry.term) for entry, *_ in chain] for chain in chains]
                return "\n".join([text.removeprefix(PRELUDE), *map(str, steps)]), followed
            followed += sum(map(len, chains))
    return None, followed


@pytest.mark.slow
def test_each_session_is_a_run_of_the_proof(tmp_path):
    results = [unmatched(policy_text(pick), pick, tmp_path) for pick in map(random.Random, range(16, 24))]
    assert [found for found, _ in results if found] == [] and sum(steps for _, steps in results) > 300


@pytest.mark.slow
def test_no_overlap_gives_a_run_that_the_proof_lacks(tmp_path):
    texts = [with_queries(laws, claim) for laws, claim in conflicts()]
    results = [unmatched(text, random.Random(0), tmp_path, sessions=8, length=1) for text in texts]
    assert [found for found, _ in results if found] == [] and all(steps >= 16 for _, steps in results)


@pytest.mark.slow
@pytest.mark.parametrize("flows", [(), FLOWS], ids=["bans", "tests"])
def test_a_run_of_the_proof_has_the_origins_of_the_session(tmp_path, flows):
    picks = map(random.Random, (0, 1, 2, 10, 11, 13, 21))
    results = [unmatched(policy_text(pick, flows), pick, tmp_path, sessions=3, length=2) for pick in picks]
    assert [found for found, _ in results if found] == [] and sum(steps for _, steps in results) > 100
