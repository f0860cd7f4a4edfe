"""`hides` of a first belief, a message or a fluent, by brute force, as docs/guarantees.md defines it.

A secret is a world and a sequence of values. Each has an automaton: the runs that begin with that sequence. Two
secrets of one length must give the observers the same traces.
"""

import itertools
from dataclasses import replace
from typing import NamedTuple

from planner.model.logic import terms as t
from tests.differential.reference.beliefs import normal
from tests.differential.reference.game import Reference
from tests.differential.reference.terms import convert, fill, key, matches, plain, renamed, unify, variables
from tests.differential.walk import Contradiction, Domains, TooBig

NOTHING, ENDED = "nothing", "ended"
LONGEST, POINTS = 3, 400
TERMS = [*map(t.Struct, ("red", "none", "odd", "true", "false")), t.NIL, "x", "y", 0, 1, 2, 3]
TERMS += [t.Struct("box", (part,)) for part in (1, 2, t.Struct("red"))]


class Move(NamedTuple):
    seen: object
    value: object  # of the secret, or None
    target: int | None


class Verdict(NamedTuple):
    """`leaks` is with the inputs known, and `shows` without. Only if the answer `is_whole` does no leak mean none."""

    leaks: bool
    shows: bool
    is_whole: bool


class Watched(Reference):
    """Notes what each event gains, and which laws it falls under."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.gained = {}

    def happening(self, point, event, ways, sensed=()):
        gains, doubts = self.changes(point.state, event, False, sensed)
        # The random specs raise doubts only by laws with a condition, and each of those counts.
        gains += [(tag, who, ("possibly", sign), f) for tag, who, sign, f in doubts if (tag, who, sign, f) not in gains]
        self.gained[point.state, plain(event), plain(sensed[-1]) if sensed else None] = gains
        return super().happening(point, event, ways, sensed)

    def has_law(self, event, pattern):
        for _, head, _, _, *written in map(renamed, self.spec.effects.get(key(event), ())):
            if (bound := unify(head, event, {})) is not None:
                beliefs = [belief for term in written for belief in normal(fill(term, bound), self.me)]
                if any(not agents and matches(pattern, fluent) for _, agents, _, fluent in beliefs):
                    return True
        return False


class Runs:
    """All points of one world, for one value of the inputs."""

    def __init__(self, theory, query, prop, inputs, domains):
        self.steps = Watched(theory, query, inputs, domains)
        self.pattern = plain(fill(convert(prop.hidden), self.steps.spec.inputs))
        self.observers = set(map(convert, prop.observers))
        self.points, self.moves, self.numbers = [], [], {}
        self.number(self.steps.start())
        for point in self.points:
            options = self.steps.options(point)
            self.moves.append([move for option in options for move in self.of_option(point, option)])

    def number(self, point):
        if point not in self.numbers:
            if len(self.points) > POINTS:
                raise TooBig
            self.numbers[point] = len(self.points)
            self.points.append(point)
        return self.numbers[point]

    def of_option(self, point, option):
        if option.kind == "end":
            return [Move(ENDED, None, None)]
        values = self.padded({event: self.value(point, *event) for event, _ in option.outcomes})
        moves = [Move(self.seen(*event), values[event], self.number(after)) for event, after in option.outcomes]
        dropped = self.steps.dropped.get(point, ()) if option.kind == "wait" else ()
        if not (drops := [value for message in dropped if (value := self.value(point, message, None))]):
            return moves
        # After a drop the wait goes on, and any number more may come.
        waiting = self.number(replace(point, is_waiting=True))
        return moves + [Move(None, value, waiting) for value in drops]

    def seen(self, step, sensed):
        is_message = sensed is None and key(step) in self.steps.spec.messages
        return step if is_message and self.observers & set(step[1:3]) else None

    def value(self, point, step, sensed):
        if key(self.pattern) in self.steps.spec.messages:
            return step if self.steps.is_incoming(step) and matches(self.pattern, step) else None
        gains = self.steps.gained.get((point.state, step, sensed), ())
        own = {
            (sign, plain(fluent)) for _, agents, sign, fluent in gains if not agents and matches(self.pattern, fluent)
        }
        return frozenset(own) or (NOTHING if self.steps.has_law(step, self.pattern) else None)

    def padded(self, values):
        if not any(values.values()):
            return values
        if variables(self.pattern):
            said = self.pattern[3 if key(self.pattern) in self.steps.spec.messages else 1 :]
            spells_out = any(isinstance(part, tuple | int | str) for part in said)
            kinds = {key(step) for (step, _), value in values.items() if value and spells_out}
            return {event: value or (NOTHING if key(event[0]) in kinds else None) for event, value in values.items()}
        spoken = {event: value or (None if event[0][0] == "after" else NOTHING) for event, value in values.items()}
        # A law with a condition has two values, also at a point where the beliefs leave only one.
        laws = [
            law for (step, _), value in values.items() if value for law in self.steps.spec.effects.get(key(step), ())
        ]
        has_two = len(set(spoken.values()) - {None}) > 1 or any(law[3] for law in laws)
        return spoken if has_two else {e: v or NOTHING for e, v in values.items()}

    def sequences(self, length):
        found, todo = set(), [(0, ())]
        met = set(todo)
        for at, sequence in todo:
            if len(sequence) == length:
                found.add(sequence)
                continue
            later = {
                (m.target, (*sequence, m.value) if m.value else sequence)
                for m in self.moves[at]
                if m.target is not None
            }
            todo += later - met
            met |= later
        return found

    def automaton(self, sequence):
        """By point and number of values come, the moves of the runs that can bring the whole sequence."""
        moves, todo = {}, [(0, 0)]
        for at, come in todo:
            if (at, come) not in moves:
                is_over = come == len(sequence)
                moves[at, come] = [
                    (move.seen, None if move.target is None else (move.target, come + bool(move.value and not is_over)))
                    for move in self.moves[at]
                    if is_over or (move.target is not None and move.value in (None, sequence[come]))
                ]
                todo += [target for _, target in moves[at, come] if target]
        alive = {state for state in moves if state[1] == len(sequence)} | {None}
        while more := {state for state in moves.keys() - alive if any(to in alive for _, to in moves[state])}:
            alive |= more
        return {state: [move for move in some if move[1] in alive] for state, some in moves.items() if state in alive}


def same_traces(one, other):
    """Each side is a list of automata, and has the traces of them all."""

    def moves(automata, states):
        found, todo = {}, list(states)
        closure = set(todo)
        for which, state in todo:
            for seen, target in automata[which].get(state, ()):
                if seen:
                    found.setdefault(seen, set()).add((which, target))
                elif (which, target) not in closure:
                    closure.add((which, target))
                    todo.append((which, target))
        return found

    todo = [tuple(frozenset((which, (0, 0)) for which in range(len(side))) for side in (one, other))]
    met = set(todo)
    for left, right in todo:
        left, right = moves(one, left), moves(other, right)
        if left.keys() != right.keys():
            return False
        later = {(frozenset(left[seen]), frozenset(right[seen])) for seen in left} - met
        met |= later
        todo += later
    return True


def worlds(theory, prop):
    """The spec with each of a sample of terms in the place of the hidden first value, or with each sign."""
    pattern = convert(prop.hidden)

    def variants(belief):
        fluent = belief.args[0] if belief.name == t.DENIAL else belief
        if not matches(pattern, convert(fluent)):
            return [belief]
        if not variables(pattern):
            return [fluent, t.deny(fluent)]
        changed = [t.Struct(fluent.name, (term,)) for term in TERMS]
        return changed if fluent is belief else [t.deny(each) for each in changed]

    statements = [
        [replace(each, beliefs=beliefs) for beliefs in itertools.product(*map(variants, each.beliefs))]
        for each in theory.initially
    ]
    return [replace(theory, initially=list(chosen)) for chosen in itertools.product(*statements)]


def hides(theory, query, prop):
    domains, by_inputs = Domains(), {}
    combinations = list(itertools.product(*(domains.values(each.type.term) for each in theory.inputs.values())))
    for number, world in enumerate(worlds(theory, prop)):
        try:
            runs = [
                Runs(world, query, prop, dict(zip(theory.inputs, each, strict=True)), domains) for each in combinations
            ]
        except (Contradiction, TypeError):  # the reference computes with whatever it is given
            continue
        for inputs, each in zip(combinations, runs, strict=True):
            by_inputs[inputs, number] = each
    leaks = shows = False
    for length in range(LONGEST + 1):
        secrets = {
            (inputs, (number, sequence)): runs.automaton(sequence)
            for (inputs, number), runs in by_inputs.items()
            for sequence in runs.sequences(length)
        }
        leaks = leaks or any(_differ([[a] for (i, _), a in secrets.items() if i == inputs]) for inputs in combinations)
        pooled = {secret: [a for (_, s), a in secrets.items() if s == secret] for _, secret in secrets}
        shows = shows or _differ(list(pooled.values()))
    is_short = not any(runs.sequences(LONGEST + 1) for runs in by_inputs.values())
    return Verdict(leaks, shows, is_short and not domains.sampled)


def _differ(sides):
    return any(not same_traces(sides[0], other) for other in sides[1:])
