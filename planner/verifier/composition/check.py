"""The verdicts on a composition of roles: the built-in checks that they fit, and the first role's own properties.

A short stubborn-set search goes first. If that neither ends nor finds a loop, symbolic bounded model checking (BMC) is
tried, and failing that the first search goes on. A check holds only if one of them has covered every run. It fails only
with a run that has been replayed, except for a `sometimes`, which fails if no run shows it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from planner.model import message_limits
from planner.model.ast.theory import Condition, Flow, Holds, Property, atoms
from planner.model.diagnostics import Diagnostic, DylogError, Undecided
from planner.model.graphs import reachable
from planner.model.logic.formulas import both
from planner.model.logic.terms import DENIAL, FALSE, MODALS, Struct, Term, flags_of, show, subterms
from planner.model.results import RULED_OUT, VACUOUS, Finding, SequenceChart, undecided
from planner.model.semantics.unification import EvaluationError
from planner.model.step.events import Event
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from planner.verifier.check import check_properties, proved_goals
from planner.verifier.composition.product.dependencies import RestartSearch
from planner.verifier.composition.product.state import Channel
from planner.verifier.composition.properties import Caveat, Check, Fit
from planner.verifier.composition.replay import ProductReplay
from planner.verifier.composition.search.bmc import SymbolicBmc
from planner.verifier.composition.search.starvation import StarvationCheck
from planner.verifier.composition.search.stubborn_sets import MAX_STATES, StubbornSetSearch
from planner.verifier.composition.search.subsumption import Region
from planner.verifier.composition.symbolic_product import Findings, SymbolicProduct

FIRST_STATES = 150
"""How far the stubborn-set search goes before BMC is tried. It finds short counterexamples, and it can close a loop."""

_FEW_PARTIES = 4  # so few that the stubborn-set search may well end, should BMC not
_LOOPS_TRIED = 20
_TOO_MANY = "a loop keeps making new values, beliefs or unread messages, or the parties have too many states"


class Composition:
    """The first role's properties are judged beside the fit. Those of the others are not."""

    def __init__(self, roles: Sequence[Problem], budget: Budget, first_states: int = FIRST_STATES) -> None:
        self._query, self._budget, self._first_states = roles[0].query, budget, first_states
        kept = [prop for prop in self._query.properties if prop.kind != "hides"]
        self._roles = [
            _with_properties(roles[0], kept),
            *[_with_properties(role, role.query.properties[:1]) for role in roles[1:]],
        ]
        self._findings = Findings()
        self._search: StubbornSetSearch | None = None
        self.may_loop = True
        self._senders: list[Term] = []
        self.hears_anyone = False
        self._most_sent: Mapping[Channel, float] = {}  # at least as many as any run sends
        self.trusted: list[Diagnostic] = []
        self._incomplete = self._explore()

    @property
    def external_senders(self) -> list[str]:
        """The agents that some party waits for, and that are no party themselves."""
        return list(dict.fromkeys(["other agents" if flags_of(sender) else show(sender) for sender in self._senders]))

    @property
    def unconnected_peers(self) -> list[str]:
        """The peers that no run links to the first party by messages, not even through others."""
        linked = reachable([0], lambda who: [to for sender, to in self._findings.channels if sender == who])
        return (
            [] if self._incomplete else [show(r.theory.agent) for who, r in enumerate(self._roles) if who not in linked]
        )

    @property
    def leaves_messages(self) -> bool:
        """Whether some run has a message that is not taken. A party that serves in a society would then go on."""
        return any(check in self._findings.charts for check in (Fit.TAKEN, Fit.READ))

    @property
    def may_go_on(self) -> bool:
        """Whether a party that serves can refuse a message, or be left with one that opens its role again."""
        return Caveat.SERVES_ON in self._findings.caveats

    @property
    def may_overflow(self) -> list[str]:
        """The parties to which some run sends more messages over one channel than the executor holds unread."""
        receivers = sorted({to for (_, to), count in self._most_sent.items() if count > message_limits.UNREAD})
        return [show(self._roles[who].theory.agent) for who in receivers]

    @property
    def sends(self) -> list[Event]:
        return list(self._findings.sends.values())

    def _explore(self) -> str | None:
        """Why some runs have not been covered, if so."""
        while True:
            try:
                product = self._cover()
                self._senders = list(product.network.outside_senders)
                self.hears_anyone = product.network.hears_anyone
                self.trusted = list(product.values.trusted.values())
                return product.values.partial
            except RestartSearch:
                continue
            except (Undecided, EvaluationError) as limit:
                return str(limit)
            except RecursionError:
                return _TOO_MANY

    def _cover(self) -> SymbolicProduct:
        search = self._search = StubbornSetSearch(SymbolicProduct(self._roles, self._findings, self._budget))
        if not search.run(self._first_states) and not search.loops:
            share = 0.9 if len(self._roles) > _FEW_PARTIES else 0.5
            with suppress(Undecided, DylogError, EvaluationError):  # merged states also step cases that no run has
                bmc = SymbolicBmc(SymbolicProduct(self._roles, self._findings, self._budget.share(share)))
                bmc.run()
                self.may_loop, self._most_sent = False, bmc.most_sent
                return bmc.product
        if not search.run():
            raise Undecided(f"there are over {MAX_STATES:,} worlds: {_TOO_MANY}")
        self.may_loop = bool(search.cycle())
        self._most_sent = search.most_sent()
        if self.may_loop:
            StarvationCheck(search).run()
        return search.product

    def findings(self) -> dict[Property, Finding]:
        """The checks of fit, and then the first role's own properties."""
        fit = {Property("fit", check.value, self._query.span): self.finding(check) for check in Fit}
        own = {prop: self._own(prop) for prop in self._query.properties[1:]}
        surely_ends = not self.may_loop and all(finding.is_ruled_out for finding in fit.values())
        if (goals := proved_goals(own)) and not surely_ends and self._never_ends():
            own |= dict.fromkeys(goals, VACUOUS)
        return fit | own

    def _never_ends(self) -> bool:
        """Whether even `goal false` holds of the first role."""
        span = self._query.span
        unmet = Property("goal", "goal false", span, Holds(FALSE, span))
        first = _with_properties(self._roles[0], [self._query.properties[0], unmet])
        return (
            Composition([first, *self._roles[1:]], self._budget.share(0.5), self._first_states)
            .finding(unmet)
            .is_ruled_out
        )

    def _own(self, prop: Property) -> Finding:
        if prop.kind == "hides":
            return undecided("`hides` is judged of one role alone, without --with")
        found = self._termination(prop) if prop.kind == "terminates" else self.finding(prop)
        if (reason := self._untracked_flow()) and not found.run and self._asks_who_learns(prop):
            return undecided(reason)
        return found

    def _untracked_flow(self) -> str | None:
        """Why a value may go where the first party's own account of it does not show."""
        if self._findings.freshness.is_violated:
            return "a peer may put what we told it into a value that we take to be `fresh`; leave that word out"
        if self._findings.peers_talk_to_others:
            return "a peer talks with a third agent, and what it passes on is not followed"
        return None

    def _asks_who_learns(self, prop: Property) -> bool:
        """Also through a rule, or through a law that records the answer in a fluent."""
        theory = self._roles[0].theory
        behind = {key: [rule.condition for rule in group] for key, group in theory.rules.items()}
        for law in [law for group in theory.effects.values() for law in group]:
            for fluent in [_fluent_of(belief) for belief in law.beliefs]:
                if isinstance(fluent, Struct):
                    behind.setdefault(fluent.key, []).append(law.condition)

        def called(condition: Condition | None) -> list[Condition | None]:
            terms = [part for atom in atoms(condition) if isinstance(atom, Holds) for part in subterms(atom.term)]
            return [each for term in terms if isinstance(term, Struct) for each in behind.get(term.key, ())]

        read = reachable([prop.condition], called)
        return any(isinstance(atom, Flow) for condition in read for atom in atoms(condition))

    def finding(self, check: Check) -> Finding:
        if chart := self._findings.charts.get(check):
            return Finding(chart)
        return Finding(None, self._incomplete or self._findings.doubts.get(check) or self._findings.doubts.get(None))

    def _termination(self, prop: Property) -> Finding:
        if not self.may_loop:
            return self.finding(prop)
        with suppress(Undecided, RestartSearch):
            if chart := self._endless_run():
                return Finding(chart)
            alone = _with_properties(self._roles[0], [self._query.properties[0], prop])
            if check_properties(alone, self._budget)[prop].is_ruled_out:
                return RULED_OUT
        return undecided(self._incomplete or "no loop is known to end, and none to go on")

    def _endless_run(self) -> SequenceChart | None:
        """A real run that returns to a state, and in which the first party moves on the way."""
        for node, move, target in self._search.loops[:_LOOPS_TRIED] if self._search else ():
            assert self._search
            history, start = node.history(move), len(target.history())
            ground_trace = self._search.product.ground_trace(history, *node.region.given, both(move.guard, move.domain))
            if all(each.party for each in ground_trace.moves[start:]):
                continue
            # A real run remembers all that has happened, so it takes a second round to be back where it was.
            replayer = ProductReplay(self._roles, ground_trace.inputs)
            for run in replayer.runs(ground_trace.moves + ground_trace.moves[start:]):
                once = run._replace(state=run.past[len(history)][0], past=run.past[: len(history)])
                if Region(once.state, ()).shape == Region(run.state, ()).shape:
                    return replayer.chart(once, [], start)
        return None


def _fluent_of(belief: Term) -> Term:
    has_prefix = isinstance(belief, Struct) and belief.name in (DENIAL, *MODALS)
    return _fluent_of(belief.args[-1]) if isinstance(belief, Struct) and has_prefix else belief


def _with_properties(role: Problem, properties: Sequence[Property]) -> Problem:
    return replace(role, query=replace(role.query, properties=tuple(properties)))
