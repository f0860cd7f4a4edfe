"""Explains a counterexample of several roles: each role's details, in the order of the chart, and one mark."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from planner.language.static.read_write_sets import fluent_keys
from planner.model.ast.theory import Property
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Term, show
from planner.model.results import Explanation, SequenceChart, entry_detail
from planner.model.step.events import Event
from planner.verifier.composition import properties
from planner.verifier.composition.false_beliefs import false_beliefs
from planner.verifier.composition.monitor import Monitor
from planner.verifier.composition.product.state import WAITS, Channel, GlobalState
from planner.verifier.composition.product.transitions import Move, Network, Outcome, after, message_read
from planner.verifier.composition.properties import Check, Fit
from planner.verifier.localization import marking
from planner.verifier.localization.details import Item, Role
from planner.verifier.localization.lookahead import FAILURES, GOAL, SAFETY, TERMINATION, Lookahead, Option, Samples
from planner.verifier.localization.marking import Suspect, guessed, is_timeout, last_act, read_by
from planner.verifier.localization.silent_paths import Sequel, switched
from planner.verifier.localization.wording import Wording
from planner.verifier.replay import Replay

Past = Sequence[tuple[GlobalState, Move, Outcome]]
_Order = tuple[int, int, int]  # a move; before, at or after it; and the entry
_STEPS = 600  # of one search; most are looked up, since the product keeps each step of a role
_EVENTS = ("send", "receive", "action", "sense", "after")


class Replayer(Protocol):
    """What is needed here of `ProductReplay`, which calls this module."""

    replays: list[Replay]
    network: Network
    monitor: Monitor

    def moves(self, state: GlobalState, who: int, wanted: Term | None = None) -> list[Move]: ...
    def can_move(self, state: GlobalState) -> bool: ...


def explained(
    replayer: Replayer, chart: SequenceChart, past: Past, last: GlobalState, check: Check, loop: int | None
) -> Explanation | None:
    """With no `check`, the run goes on for ever: from the move `loop`, or while some party waits in vain."""
    with suppress(*FAILURES):
        return _Counterexample(replayer, chart, past, last, check, loop).explanation()
    return None


class _Counterexample:
    def __init__(
        self, replayer: Replayer, chart: SequenceChart, past: Past, last: GlobalState, check: Check, loop: int | None
    ) -> None:
        self.replayer, self.chart, self.past, self.check, self.loop = replayer, chart, past, check, loop
        self.states = [*[state for state, _, _ in past], last]
        self.wording, self.samples = Wording(chart.events), Samples(chart.events)
        # Of each move, the position of its entry: the others say what a channel did.
        self.entries = [n for n, entry in enumerate(chart.entries) if entry.kind not in ("lose", "repeat")]
        self.moves: dict[Item, int] = {}  # the move that each item belongs to, or comes before
        self.items = self._merged()
        self.prop = check if isinstance(check, Property) else None
        theories = [each.machine.theory for each in replayer.replays]
        inputs = {name: declared for theory in theories for name, declared in theory.inputs.items()}
        self._theories = [replace(theory, inputs=inputs) for theory in theories]
        self.read = self._read_by(self.prop) if self.prop else set()
        is_goal = self.prop and self.prop.kind == "goal"
        self.lookahead = Lookahead[GlobalState](
            TERMINATION if loop is not None else GOAL if is_goal else SAFETY, _STEPS
        )

    def _read_by(self, part: Property | Item) -> set[Key]:
        """A system's property may read any role's rules and inputs."""
        return set[Key]().union(*[read_by(theory, part.condition) for theory in self._theories])

    def who(self, item: Item) -> int:
        return self.chart.parties.index(item.party or "")

    def _merged(self) -> list[Item]:
        """What leads to an act stands just before it. What leads to a wait stands where the wait begins."""
        placed = [*self._overtakings(), *[x for who in range(len(self.chart.parties)) for x in self._of_party(who)]]
        known = {item.step for _, item in placed}
        for n, entry in enumerate(self.chart.entries):
            if n not in known:
                _, text, span, *_ = entry_detail(entry, n)
                move = bisect_right(self.entries, n) - (entry.kind != "repeat")
                placed.append(((move, 0, n), Item("step", text, span, -1, step=n, party=entry.party)))
        return [item for _, item in sorted(placed, key=lambda pair: pair[0])]

    def _of_party(self, who: int) -> Iterator[tuple[_Order, Item]]:
        own = [n for n, (_, move, _) in enumerate(self.past) if move.party == who]
        taken = [n for n in own if self.past[n][1].kind in _EVENTS]
        events = [event for n in taken if (event := self.past[n][2].event)]
        end = next((n for n in own if self.past[n][1].kind in ("end", "dead end", "refuse")), len(self.past))
        moves, replay = [*taken, end], self.replayer.replays[who]
        role = Role(replay.machine, [self.states[n].parties[who].point for n in moves], events, self.wording)
        for item in role.items(self._sequel(who, end), replay.interpreter):
            move = self.moves[item] = moves[item.position]
            item.party, kind = self.chart.parties[who], self.past[move][1].kind if move < len(self.past) else "wait"
            if item.kind == "step":
                item.step = self.entries[move]
                yield (move, 0, item.step), item
            elif item.kind in ("rule", "law") or kind not in ("receive", "after", "refuse", "wait"):
                yield (move, 1 if item.kind == "law" else -1, 0), item
            else:
                yield (moves[item.position - 1] if item.position else -1, 2, 0), item

    def _sequel(self, who: int, end: int) -> Sequel:
        """A party that has yet to move is followed only to where it waits."""
        if end < len(self.past):
            return "end" if self.past[end][1].kind == "end" else "stop"
        is_about_waits = not isinstance(self.check, Property) or self.check.kind == "goal"
        return "stop" if is_about_waits and self.states[-1].parties[who].waiting else None

    def _overtakings(self) -> Iterator[tuple[_Order, Item]]:
        network, on_the_way = self.replayer.network, dict[Channel, list[Term]]()
        system = network.machines[0].theory.system
        for n, (state, move, outcome) in enumerate(self.past):
            if move.peer is not None and outcome.enqueued:
                on_the_way.setdefault((move.party, move.peer), []).append(t.plain(outcome.enqueued.term))
            elif move.peer is not None and move.position is not None:
                sent, message = on_the_way.get((move.peer, move.party), []), t.plain(message_read(state, move).term)
                sender, receiver = network.names[move.peer], network.names[move.party]
                for rule in system.channels if system and message in sent[1:] and sent[0] is not message else ():
                    if rule.kind.unordered and sender in rule.senders and receiver in rule.receivers:
                        text = f"{self._text(message)} before {self._text(sent[0])}, which was sent first"
                        yield (n, 1, -1), Item("channel", text, rule.span, -1, party=str(receiver))
                        break
                if message in sent:
                    sent.remove(message)

    def _text(self, message: Term) -> str:
        return next((x.text(reveal=True) for x in self.chart.events if t.plain(x.term) is message), show(message))

    def explanation(self) -> Explanation:
        suspect = None
        with suppress(*FAILURES):
            suspect = self._suspect()
        machine = self.replayer.replays[self.who(suspect.item) if suspect else 0].machine
        return marking.marked(self.items, suspect, self.read, machine)

    def _suspect(self) -> Suspect | None:
        items, prop, monitor = [x for x in self.items if x in self.moves], self.prop, self.replayer.monitor
        if self.check is Fit.BELIEFS:
            return self._misleading_law(items)
        leak = prop and marking.disclosure(
            prop, lambda n: monitor.evaluator(self.states[n], prop), len(self.past), self.wording
        )
        steps = [marking.disclosing(x, leak) for x in items if leak and x.step == self.entries[leak.position]]
        for suspect in steps or self._refused(items):
            return marking.with_way_out(suspect, items, self._is_choice, self._avoids)
        act = last_act(items)
        ranks = [self._is_related, lambda x: x.kind == "test" or is_timeout(x) or self._is_choice(x)]
        suspects = [x for x in items if self.moves[x] >= (self.loop or 0) and (self.check or self.loop is not None)]
        found = marking.searched(suspects, ranks, self._avoids)
        found = found or self._misleading_law([x for x in items if x.literal and x.literal.fluent.key in self.read])
        return found or guessed(act, "the last thing that a party does before the violation")

    def _misleading_law(self, items: list[Item]) -> Suspect | None:
        wrong = {(str(x.holder.name), key) for x in false_beliefs(self.states[-1]) for key in fluent_keys(x.belief)}
        laws = [x for x in items if x.literal and x.literal.subject[1:] and (x.party, x.literal.fluent.key) in wrong]
        return guessed(laws[-1] if laws else None, "the last law that bears on this belief")

    def _refused(self, items: list[Item]) -> list[Suspect]:
        """The sending of the first message that its receiver cannot take, if that is what is wrong."""
        for n, (state, move, _) in enumerate(self.past if not self.prop else ()):
            if move.kind == "refuse" or (move.kind == "drop" and self.check is Fit.TAKEN):
                message = t.plain(message_read(state, move).term)
                sends = [x for x in items if x.is_act and x.event and t.plain(x.event.term) is message]
                reason = f"{self.chart.parties[move.party]} cannot take this message when it comes"
                return [Suspect(x, "run", reason) for x in sends if self.moves[x] < n][-1:]
        return []

    def _is_choice(self, item: Item) -> bool:
        return item.is_act and len(self.states[self.moves[item]].parties[self.who(item)].at.order) > 1

    def _is_related(self, item: Item) -> bool:
        """A test that reads what the property reads, or a time-out on which its party gives up and does not retry."""
        if is_timeout(item):
            acts = [x for x in self.items if x.party == item.party and x.is_act]
            following = [x.span for x in acts if x.position > item.position][:1]
            return not any(x.span in following for x in acts if x.position < item.position)
        return item.kind == "test" and not self.read.isdisjoint(self._read_by(item))

    def _avoids(self, item: Item) -> str | None:
        if self.lookahead.is_spent or self.replayer.replays[self.who(item)].interpreter:
            return None
        game, state = _Game(self, item), self.states[self.moves[item]]
        if item.event is None:
            ways = [(marking.instead_of_test(item), option) for option in game.switched(state)]
        elif is_timeout(item):
            ways = [("with no time-out", option) for _, option in game.offered(state)]
        else:
            others = [pair for pair in game.offered(state) if t.plain(pair[0]) is not t.plain(item.event.term)]
            ways = [(marking.instead_of_step(what, self.wording), option) for what, option in others]
        ahead = len(self.past) - self.moves[item]
        return next((text for text, option in ways if self.lookahead.keeps(game, option, ahead)), None)


class _Game:
    """The product, in which the suspect's party decides at once, and the others move in any order."""

    def __init__(self, run: _Counterexample, suspect: Item) -> None:
        self._run, self._replayer, self._suspect, self._who = run, run.replayer, suspect, run.who(suspect)

    def key(self, state: GlobalState) -> Hashable:
        return state.parties, *state.queues.items()

    def options(self, state: GlobalState) -> Iterator[Option[GlobalState]]:
        yield from (option for _, option in self.offered(state))
        yield from self.switched(state)

    def switched(self, state: GlobalState) -> Iterator[Option[GlobalState]]:
        test, party = self._suspect, state.parties[self._who]
        if test.kind == "test" and test.program and not party.over:
            with suppress(*FAILURES):  # the other branch may read what only this one binds
                for point in switched(party.machine, party.point, test.program, bool(test.outcome)):
                    other = replace(party, point=point, records={k: v for k, v in party.records.items() if k != WAITS})
                    parties = tuple([other if each is party else each for each in state.parties])
                    yield from [option for _, option in self.offered(state._replace(parties=parties))]

    def offered(self, state: GlobalState) -> Iterator[tuple[Term, Option[GlobalState]]]:
        own: dict[Term, list[Move]] = {}
        for move in self._moves(state, self._who) if state.parties[self._who].deciding else ():
            own.setdefault(move.event.term if move.event else move.kind, []).append(move)
        for what, moves in own.items():
            yield what, [False] if what == "dead end" else self._outcomes(state, moves)
        if not own:
            moves = [move for who in range(len(state.parties)) for move in self._moves(state, who)]
            yield "wait", self._outcomes(state, moves, may_rest=True)

    def _moves(self, state: GlobalState, who: int) -> list[Move]:
        """Roles may share their text, so the suspect time-out is told by its place."""
        suspect = self._suspect
        place = suspect.span and is_timeout(suspect) and suspect.span.place
        moves = self._replayer.moves(state, who)
        return [
            x for x in moves if not (x.kind == "after" and x.event and x.event.span and x.event.span.place == place)
        ]

    def _outcomes(
        self, state: GlobalState, moves: Sequence[Move], may_rest: bool = False
    ) -> Iterator[GlobalState | bool]:
        monitor, broken = self._replayer.monitor, (self._run.check, True)
        if may_rest and not (moves and self._replayer.can_move(state)):
            yield broken not in properties.at_rest(monitor, state)
        for move in [each for given in moves for each in self._with_values(state, given)]:
            outcome = self._replayer.network.follow(state, move)
            yield broken not in properties.on_move(monitor, state, move, outcome) and after(state, move, outcome)

    def _with_values(self, state: GlobalState, move: Move) -> list[Move]:
        if not move.event or not (move.kind == "sense" or (move.kind == "receive" and move.peer is None)):
            return [move]
        samples = self._run.samples.of(state.parties[move.party].machine.context, move.event)
        picked = [
            (x, _picked(each)) for each in samples for x in self._replayer.moves(state, move.party, _picked(each))
        ]
        return [x for x, value in picked if x.event and x.kind == move.kind and _picked(x.event) is value]


def _picked(event: Event) -> Term:
    return event.term if event.outcome is None else event.outcome
