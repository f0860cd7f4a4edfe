"""Explains a counterexample of one role: a spec, a plan, a workflow or a policy."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress

from planner.model.ast import lookups
from planner.model.ast.theory import Property
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Term
from planner.model.results import Explanation
from planner.model.step.events import Event
from planner.verifier.localization import marking
from planner.verifier.localization.details import Item, Role
from planner.verifier.localization.lookahead import FAILURES, GOAL, SAFETY, TERMINATION, Lookahead, Option, Samples
from planner.verifier.localization.marking import Suspect, guessed, instead_of_step, is_timeout, last_act, read_by
from planner.verifier.localization.silent_paths import Sequel, switched
from planner.verifier.localization.wording import Wording
from planner.verifier.random_values import replies
from planner.verifier.replay import ReplayState

_STEPS = 100  # of one search


def explained(last: ReplayState, prop: Property | None, loop: int | None, ended: bool) -> Explanation | None:
    """With no `prop`, the run goes on for ever. None if it meets an error off the path that the replay took."""
    with suppress(*FAILURES):
        return _Counterexample(last, prop, loop, ended).explanation()
    return None


class _Counterexample:
    def __init__(self, last: ReplayState, prop: Property | None, loop: int | None, ended: bool) -> None:
        self.states, self.events, self.machine = last.history, last.events, last.machine
        self.prop, self.kind, self.loop = prop, prop.kind if prop else "terminates", loop
        self.wording, self.samples = Wording(self.events), Samples(self.events)
        sequel: Sequel = "end" if ended else None if self.kind in ("always", "never") else "stop"
        role = Role(self.machine, [state.point for state in self.states], self.events, self.wording)
        self.items = role.items(sequel if loop is None else self.events[loop], last.interpreter)
        self.read = self._read_by(prop) if prop and prop.kind != "hides" else set()
        aim = {"terminates": TERMINATION, "goal": GOAL}.get(self.kind, SAFETY)
        self.lookahead = Lookahead[ReplayState](aim, _STEPS)

    def _read_by(self, part: Property | Item) -> set[Key]:
        return read_by(self.machine.theory, part.condition)

    def explanation(self) -> Explanation:
        suspect = None
        with suppress(*FAILURES):
            if self.kind != "hides":  # there the mark comes from comparing two runs
                suspect = self._allowing_rule() if self.machine.query.is_guard else self._suspect()
        return marking.marked(self.items, suspect, self.read, self.machine)

    def _suspect(self) -> Suspect | None:
        items, act = self.items, last_act(self.items)
        if self.kind == "finishes" and not self.states[-1].at.dead_end:
            return guessed(items[-1] if items else None, "the plan cannot go on after this")
        leak = self.prop and marking.disclosure(
            self.prop, lambda n: self.states[n].evaluator, len(self.events), self.wording
        )
        if leak:
            step = next(item for item in items if item.step == leak.position)
            received = [event.term for event in self.events[: leak.position] if event.kind == "receive"]
            return marking.with_way_out(marking.disclosing(step, leak, received), items, self._is_choice, self._avoids)
        if self.kind == "finishes" and self.events and not self.states[-1].point.threads:
            step = next(item for item in items if item.step == len(self.events) - 1)
            suspect = Suspect(step, "run", "the program waits here, and has no branch that takes this")
            return marking.with_way_out(suspect, items, self._is_choice, self._avoids)
        ranks: list[Callable[[Item], bool]] = [lambda x: self._is_related(x) or (x is act and self._is_choice(x))]
        if self.kind in ("always", "never"):
            ranks += [marking.guards_of(act), is_timeout, self._is_choice]
        else:  # what is left undone, at an end or for ever, may be so by any decision
            ranks += [lambda x: x.kind == "test" or self._is_choice(x), is_timeout]
        if found := marking.searched([x for x in items if x.position >= (self.loop or 0)], ranks, self._avoids):
            return found
        if self.kind == "finishes":
            return guessed(items[-1] if items else None, "the run cannot go on after this")
        if self.kind == "terminates":
            rounds = [item for item in items if item.kind in ("call", "goto", "test")]
            return guessed(marking.jump_back(items) or (rounds[-1] if rounds else act), "the run comes round here")
        if again := marking.repeating(items, act):
            return guessed(again, "this leads the agent to its last step once more")
        return guessed(act or (items[-1] if items else None), "the agent's last step before the violation")

    def _is_choice(self, item: Item) -> bool:
        return item.kind == "step" and len(self.states[item.position].at.order) > 1

    def _is_related(self, item: Item) -> bool:
        return item.kind == "test" and not self.read.isdisjoint(self._read_by(item))

    def _avoids(self, item: Item) -> str | None:
        if self.lookahead.is_spent:
            return None
        game, ahead = _Game(self, item), len(self.events) - item.position
        state = ReplayState(self.states[0].replay, self.states[item.position].point, None)  # free of any plan
        if item.event is None:
            ways = [(marking.instead_of_test(item), option) for option in game.switched(state)]
        else:
            taken = t.plain(item.event.term) if item.is_act else None if is_timeout(item) else "wait"
            ways = [
                ("with no time-out" if is_timeout(item) and what == "wait" else instead_of_step(what, self.wording), x)
                for what, x in game.offered(state)
                if t.plain(what) != taken
            ]
        return next((text for text, option in ways if self.lookahead.keeps(game, option, ahead)), None)

    def _allowing_rule(self) -> Suspect | None:
        """A guard's only choice is to deny a call, and the run kept the property until after the last."""
        calls = [x for x in self.items if x.event and x.event.kind == "send" and lookups.is_call(x.event.term)]
        if not calls:
            return None
        rules = [x for x in self.items if x.kind == "rule" and x.position == calls[-1].position]
        if not rules:
            return Suspect(calls[-1], "run", "the last call before the violation, which no rule restricts")
        rule = max(rules, key=lambda rule: len(self.read & self._read_by(rule)))
        return Suspect(rule, "run", "this rule allows the last call before the violation")


class _Game:
    """The protocol, in which the suspect test may go either way each time, or the suspect time-out never comes."""

    def __init__(self, run: _Counterexample, suspect: Item) -> None:
        self._run, self._suspect = run, suspect

    def key(self, state: ReplayState) -> Hashable:
        return state.point.key()

    def options(self, state: ReplayState) -> Iterator[Option[ReplayState]]:
        yield from (option for _, option in self.offered(state))
        yield from self.switched(state)

    def switched(self, state: ReplayState) -> Iterator[Option[ReplayState]]:
        test = self._suspect
        if test.kind == "test" and test.program:
            with suppress(*FAILURES):  # the other branch may read what only this one binds
                for point in switched(state.machine, state.point, test.program, bool(test.outcome)):
                    yield from [option for _, option in self.offered(ReplayState(state.replay, point, None))]

    def offered(self, state: ReplayState) -> Iterator[tuple[Term, Option[ReplayState]]]:
        at, prop = state.at, self._run.prop
        if at.can_end:
            yield "end", [not prop or prop.kind != "goal" or state.evaluator.holds(prop.condition) is True]
        for act in {t.plain(act.term): act for act in at.acts}.values():
            offers = [Event(act.kind, act.term, outcome) for outcome in act.outcomes or [None]]
            yield act.term, self._outcomes(state, offers)
        if at.can_wait:
            timers = [reply.span for reply in at.replies if reply.kind == "after"]
            waits_on = is_timeout(self._suspect) and self._suspect.span in timers
            offers = [x for x in replies(state.machine.context, at) if not (waits_on and x.kind == "after")]
            yield "wait", self._outcomes(state, offers)

    def _outcomes(self, state: ReplayState, offers: Sequence[Event]) -> Iterable[ReplayState | bool]:
        prop, context = self._run.prop, state.machine.context
        for offer in offers:
            is_picked = offer.kind in ("receive", "sense")
            for event in self._run.samples.of(context, offer) if is_picked else [offer]:
                for later in state.step(offer._replace(outcome=event.outcome) if offer.kind == "sense" else event):
                    yield False if prop and prop.kind in ("always", "never") and later.settles(prop) else later
