"""The verdicts on a composition of roles: the built-in checks that they fit, and the properties that are written.

The stubborn-set search goes first, after some dives if there are many parties. If it does not soon end or find a
loop, symbolic bounded model checking (BMC) is tried, and failing that the first search goes on. A check holds only if
one of them has covered every run. It fails only with a run that has been replayed, except for a `sometimes`, which
fails if no run shows it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from planner.model import message_limits
from planner.model.ast.channels import RELIABLE
from planner.model.ast.theory import Property
from planner.model.diagnostics import Diagnostic, DylogError, Undecided
from planner.model.graphs import reachable
from planner.model.logic.terms import Term, flags_of, show
from planner.model.results import RULED_OUT, VACUOUS, Finding, undecided
from planner.model.semantics.unification import EvaluationError
from planner.model.step.events import Event
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.hides_safety_part import spell_out
from planner.symbolic.solver.budget import Budget
from planner.verifier.check import check_properties
from planner.verifier.composition.hiding import check as hiding
from planner.verifier.composition.hiding import independence
from planner.verifier.composition.monitor import Owner, UndecidedProperty
from planner.verifier.composition.product.data_flow import DataFlow
from planner.verifier.composition.product.dependencies import RestartSearch
from planner.verifier.composition.product.flow_conditions import asks_who_learns, flows_with_polarity, may_read
from planner.verifier.composition.product.state import Channel
from planner.verifier.composition.product.transitions import Mode, channel_kinds
from planner.verifier.composition.properties import Caveat, Check, Ends, Fit
from planner.verifier.composition.search import endless_runs
from planner.verifier.composition.search.bmc import SymbolicBmc, can_unroll
from planner.verifier.composition.search.starvation import StarvationCheck
from planner.verifier.composition.search.stubborn_sets import StubbornSetSearch
from planner.verifier.composition.symbolic_product import Findings, SymbolicProduct

FIRST_STATES = 150
"""How far the stubborn-set search goes before BMC is tried. It finds short counterexamples, and it can close a loop."""

_WITHOUT_SOLVER = 30  # it goes so many times as far if it needs no solver
_FIRST_DIVES = 4
_FEW_PARTIES = 4  # so few that the stubborn-set search may well end, should BMC not
_CROWD = 6  # with more parties, breadth first is slow to reach the end of a run
# How much more work the search does before it gives up.
_AFTER_A_DIVE, _AFTER_A_FAULT, _AFTER_GROWTH, _AFTER_SLOW_GROWTH = 200, 6000, 3000, 30_000
_TOO_MANY = "a loop keeps making new values, beliefs or unread messages, or the parties have too many states"
_STOPPED = "the search stopped soon after its first fault; --keep-going finishes it"
_UNBOUNDED = "the search does not end while that channel has no bound"
_FIT = "the roles fit together"


class Composition:
    """In a system every role's properties are judged, and otherwise the first role's.

    It calls `on_fault` for each fault as it is found. If it `stops_early`, it soon gives up on a large search then.
    """

    def __init__(
        self,
        roles: Sequence[Problem],
        budget: Budget,
        first_states: int = FIRST_STATES,
        mode: Mode | None = None,
        on_fault: Callable[[Check], None] | None = None,
        stops_early: bool = False,
    ) -> None:
        self._budget, self._first_states, self._stops_early = budget, first_states, stops_early
        self._mode = (mode or Mode())._replace(has_ids=any(role.theory.expects for role in roles))
        roles = _with_one_vocabulary(roles)
        self._judged = roles if self._mode.system else roles[:1]
        parts = [spell_out(role.theory, role.query)[1] for role in self._judged]
        # Of each `hides`, the `never learns` that a system judges.
        self._learnt = {
            prop: group[0] if self._mode.system else None
            for each in parts
            for prop, group in each.items()
            if prop.kind == "hides"
        }
        self._roles = [
            _with_properties(role, [part for prop in role.query.properties if (part := self._learnt.get(prop, prop))])
            if who < len(self._judged)
            else _with_properties(role, role.query.properties[:1])
            for who, role in enumerate(roles)
        ]
        self._flow = DataFlow(self._roles, self._mode.system)
        self._findings = Findings(on_fault=on_fault) if on_fault else Findings()
        self._findings.widens_loops = True
        self._left_out: dict[Check, str] = {}  # why each property that no search looks at cannot be evaluated
        self._search: StubbornSetSearch | None = None
        self.may_loop = True
        self._senders: list[Term] = []
        self.hears_anyone = False
        self._most_sent: Mapping[Channel, float] = {}  # at least as many as any run sends
        self.trusted: list[Diagnostic] = []
        self._incomplete = self._explore()
        self._growth = self._filling_channel() if self._incomplete not in (None, _STOPPED) else None

    @property
    def external_senders(self) -> list[str]:
        """The agents that some party waits for, and that are no party themselves."""
        return list(dict.fromkeys(["other agents" if flags_of(sender) else show(sender) for sender in self._senders]))

    @property
    def passes_through_outsiders(self) -> bool:
        """Whether a property asks who learns what, while a party tells something to an agent that has no role."""
        return bool(self._findings.told_outside) and self._flow.is_asked

    @property
    def follows_data(self) -> bool:
        return self._flow.is_on

    @property
    def unconnected_peers(self) -> list[str]:
        """The peers that no run links to the first party by messages, not even through others."""
        linked = reachable([0], lambda who: [to for sender, to in self._findings.channels if sender == who])
        return [] if self._incomplete else [self._name(who) for who in range(len(self._roles)) if who not in linked]

    @property
    def leaves_messages(self) -> bool:
        """Whether some run has a message that is not taken. A party that serves in a society would then go on."""
        return any(check in self._findings.charts for check in (Fit.TAKEN, Fit.READ))

    @property
    def may_go_on(self) -> bool:
        """Whether a party that serves can refuse a message, or be left with one that opens its role again."""
        return Caveat.SERVES_ON in self._findings.caveats

    @property
    def started_from_outside(self) -> list[str]:
        """The parties that serve, and that an agent with no role could start again. A system's role never serves."""
        servers = sorted(self._findings.started_outside & self._findings.ended)
        return [self._name(who) for who in servers if not self._roles[who].theory.system]

    @property
    def may_overflow(self) -> list[str]:
        """The parties to which some run sends more messages over one channel than the executor holds unread."""
        kinds, most = channel_kinds(self._roles, self._mode), message_limits.UNREAD
        long = [channel for channel, count in self._most_sent.items() if count > most]
        receivers = sorted({channel[1] for channel in long if not kinds.get(channel, RELIABLE).is_full(most)})
        return list(map(self._name, receivers))

    @property
    def sends(self) -> list[Event]:
        return list(self._findings.sends.values())

    def _name(self, who: int) -> str:
        return show(self._roles[who].theory.agent)

    def _explore(self) -> str | None:
        """Why some runs have not been covered, if so."""
        while True:
            try:
                product = self._cover()
                self._senders = list(product.network.outside_senders)
                self.hears_anyone = product.network.hears_anyone
                self.trusted = list(product.values.trusted.values())
                return product.values.partial or self._own_message(product)
            except RestartSearch as restart:
                self._mode = self._mode.after(restart)
            except UndecidedProperty as limit:
                self._left_out[limit.prop] = str(limit)
                self._mode = self._mode._replace(left_out=self._mode.left_out | {limit.prop})
            except (Undecided, EvaluationError) as limit:
                return str(limit)
            except RecursionError:
                return _TOO_MANY

    def _own_message(self, product: SymbolicProduct) -> str | None:
        """A real wait breaks off at a message from its own party. Here it is only left unread."""
        if not (product.network.hears_itself and self._findings.may_be_broken(Fit.READ)):
            return None
        name = self._name(min(product.network.hears_itself))
        return f"{name} may send a message to itself and then wait for anyone; test that the receiver is another agent"

    def _cover(self) -> SymbolicProduct:
        search = self._search = StubbornSetSearch(self._product(self._budget, self._mode))
        is_crowd = len(self._roles) > _CROWD
        if is_crowd and self._first_states:
            search.dive(_FIRST_DIVES)
        if is_crowd and self._has_fault():
            if not search.run(_AFTER_A_DIVE):
                raise Undecided(_STOPPED)
        elif can_unroll(search.product) and self._seems_large_and_finite(search):
            share = 0.9 if len(self._roles) > _FEW_PARTIES else 0.5
            with suppress(Undecided, DylogError, EvaluationError):  # merged states also step cases that no run has
                bmc = SymbolicBmc(self._product(self._budget.share(share), self._mode._replace(has_ids=True)))
                bmc.run(self._has_fault)
                self.may_loop, self._most_sent = False, bmc.most_sent
                return bmc.product
        self._finish(search)
        if (who := endless_runs.silent_for_ever(search)) is not None:
            raise Undecided(f"{self._name(who)} may go through a list again and again with no event; add a step")
        self.may_loop = bool(endless_runs.endless(search.graph.cyclic_edges())[0])
        self._most_sent = endless_runs.most_sent(search, message_limits.UNREAD)
        if self.may_loop:
            StarvationCheck(search).run()
        if search.product.real_places and any(map(self._findings.is_open, self._findings.doubts)):
            self._try_real_places()
        return search.product

    def _try_real_places(self) -> None:
        """A search that does not widen may find a run with a longer list, or even end."""
        self._findings.widens_loops = False
        with suppress(Undecided, RestartSearch):
            if StubbornSetSearch(self._product(self._budget.share(0.5), self._mode)).run(_AFTER_GROWTH):
                self._findings.doubts.clear()
        if not self._findings.doubts:
            raise RestartSearch

    def _seems_large_and_finite(self, search: StubbornSetSearch) -> bool:
        def is_known() -> bool:
            return bool(search.loops or search.product.real_places) or search.is_filling or self._has_fault()

        if not search.run(self._first_states, is_first_look=True) and not search.has_asked_solver:
            search.run(self._first_states * _WITHOUT_SOLVER, until=is_known, is_first_look=True)
        return not (search.is_complete or is_known())

    def _has_fault(self) -> bool:
        """One after which the search is soon to stop."""
        return self._stops_early and self._findings.has_fault

    def _product(self, budget: Budget, mode: Mode) -> SymbolicProduct:
        return SymbolicProduct(self._roles, self._findings, budget, mode)

    def _finish(self, search: StubbornSetSearch) -> None:
        has_fault = self._has_fault

        def is_settled() -> bool:
            return search.has_long_queue or has_fault()

        is_complete = search.run(until=lambda: has_fault() or search.is_filling)
        if not is_complete and not has_fault() and search.is_filling:
            search.widening.unroll_short_loops()
            # The reduction may yet let the reader catch up, unless the queue has become very long.
            is_complete = search.run(_AFTER_GROWTH) or search.run(_AFTER_SLOW_GROWTH, until=is_settled)
            if not is_complete and not endless_runs.growth(search):
                is_complete = search.run(until=has_fault)
        if not is_complete and has_fault():
            is_complete = search.run(_AFTER_A_FAULT)
        if not is_complete:
            too_many = f"there are over {len(search.graph.parents) - 1:,} global states: {_TOO_MANY}"
            raise Undecided(_STOPPED if has_fault() and not search.is_filling else too_many)

    def _filling_channel(self) -> endless_runs.Growth | None:
        if self._search is None or self._search.is_complete:
            return None
        self._search.product.renew_solver(Budget(5))  # the search may have used up the time
        with suppress(Undecided, DylogError, RestartSearch):
            return endless_runs.growth(self._search)
        return None

    def findings(self) -> dict[Property, Finding]:
        """The checks of fit, and then the system's properties or, with no system, the first role's own."""
        system = self._mode.system
        if not system:
            return self._fit() | self.findings_of(0)
        return self._fit() | {prop: self._written(prop, None) for prop in system.properties}

    def findings_of(self, who: int) -> dict[Property, Finding]:
        return {prop: self._written(prop, who) for prop in self._judged[who].query.properties[1:]}

    def _fit(self) -> dict[Property, Finding]:
        span = self._roles[0].query.span
        found = {check.value: self.finding(check) for check in Fit if check is not Fit.FRESH}
        if self._flow.trusters:
            lost = self._lost_outside() or self._lost_in_a_role(None)
            found[Fit.FRESH.value] = self._unless_lost_track(self.finding(Fit.FRESH), lost)
        if growth := self._growth:
            sender, receiver = map(self._name, growth.channel)
            grows = "grows without bound" if growth.repeats else "was still growing when the search stopped"
            advice = (
                f"have {sender} wait for {receiver}, or say `channel {sender} to {receiver}: bounded(2).` in a system"
            )
            found = {text: finding for text, finding in found.items() if finding.run}
            found[_FIT] = Finding(growth.chart, f"the channel from {sender} to {receiver} {grows}; {advice}")
        return {Property("fit", text, span): finding for text, finding in found.items()}

    def _written(self, prop: Property, owner: Owner) -> Finding:
        if prop.kind == "hides":
            return self._hides(prop, owner or 0)
        found = self._termination(prop, owner) if prop.kind == "terminates" else self.finding(prop)
        if prop.kind == "goal" and found.is_ruled_out and Ends(owner) not in self._findings.caveats:
            return VACUOUS
        if not self._asks(prop, owner):
            return found
        holds = found.run if prop.kind == "sometimes" else found.is_ruled_out
        if holds and (reason := self._unfounded(prop, owner)):
            return undecided(reason)
        return self._unless_lost_track(found, self._untracked_flow(owner))

    def _unfounded(self, prop: Property, owner: Owner) -> str | None:
        """Why the property may hold only because a value has too many origins or, for `sometimes`, too few."""
        theories = [role.theory for role in (self._roles if owner is None else [self._roles[owner]])]
        needs_run = prop.kind == "sometimes"
        relied_on = [flow for theory in theories for flow in flows_with_polarity(theory, prop, needs_run)]
        if any(may_read(flow, origin) for flow in relied_on for origin in self._findings.overstated):
            name = self._name(min(self._flow.testers))
            return f"the steps of {name} depend on where values come from, so what a reply echoes is not followed"
        denies_a_flow = needs_run and any(flows_with_polarity(theory, prop, False) for theory in theories)
        return self._untracked_flow(owner) if denies_a_flow else None

    def _hides(self, prop: Property, who: int) -> Finding:
        if not (learnt := self._learnt[prop]):
            return undecided("`hides` is judged of one role alone, without --with")
        found, search = self._written(learnt, who), self._search
        if not found.is_ruled_out or (
            search and search.is_complete and independence.decides_nothing(search, who, prop)
        ):
            return found
        try:
            return hiding.check(self._roles, self._mode, who, prop, learnt, self._budget)
        except (Undecided, EvaluationError) as limit:
            return undecided(limit)

    def _unless_lost_track(self, found: Finding, reason: str | None) -> Finding:
        return undecided(reason) if reason and not found.run else found

    def _asks(self, prop: Property, owner: Owner) -> bool:
        roles = self._roles if owner is None else [self._roles[owner]]
        return any(asks_who_learns(role.theory, prop) for role in roles)

    def _untracked_flow(self, owner: Owner) -> str | None:
        """Why a value may go where the origins of messages do not show it."""
        if self._flow.testers and self._findings.may_be_broken(Fit.FRESH):
            return "a value that is taken to be `fresh` is not; leave that word out"
        for who, machine in enumerate(self._search.network.machines if self._search else ()):
            if who != owner and self._flow.ascribes_openly(machine.context):
                return f"a first belief of {self._name(who)} about who knows a secret has a variable; list its cases"
        return self._lost_outside() or self._lost_in_a_role(owner, owner is None and self._flow.system_asks_of_values)

    def _lost_outside(self) -> str | None:
        for teller, agent in self._findings.told_outside:
            for hearer, sender in self._findings.heard_outside:
                if teller != hearer and (agent is sender or flags_of(agent) or flags_of(sender)):
                    names = f"what {self._name(teller)} tells it on to {self._name(hearer)}"
                    return f"an agent that has no role may pass {names}; give it a role"
        return None

    def _lost_in_a_role(self, owner: Owner, across_roles: bool = False) -> str | None:
        """Only a role that hears and tells all by itself has no need of the origins that a tester drops."""
        testers, bypassed = self._flow.testers, self._findings.bypassed
        if testers and (owner in bypassed if owner is not None else across_roles or len(self._roles) > 2 or bypassed):
            name = self._name(min(testers))
            return f"the steps of {name} depend on where values come from, so what others pass on is not followed"
        return None

    def finding(self, check: Check) -> Finding:
        if chart := self._findings.charts.get(check):
            return Finding(chart)
        incomplete = (_UNBOUNDED if self._growth else self._incomplete) or self._left_out.get(check)
        return Finding(None, incomplete or self._findings.doubts.get(check) or self._findings.doubts.get(None))

    def _termination(self, prop: Property, owner: Owner) -> Finding:
        search, everyone = self._search, set(range(len(self._roles)))
        asked, ending = everyone if owner is None else {owner}, set[int]()

        def going_round() -> set[int]:
            return endless_runs.going_round(search, ending) if search and not self._incomplete else everyone - ending

        if not self.may_loop or asked.isdisjoint(going_round()):
            return self.finding(prop)
        with suppress(Undecided, RestartSearch):
            if search and (chart := endless_runs.endless_run(search, owner)):
                return Finding(chart)
            for who in sorted(asked if self._incomplete else going_round(), key=lambda who: (who not in asked, who)):
                if self._ends_alone(self._roles[who], prop):
                    ending.add(who)
                    if asked.isdisjoint(going_round()):
                        return RULED_OUT
        return undecided(self.finding(prop).doubt or "no loop is known to end, and none to go on")

    def _ends_alone(self, role: Problem, prop: Property) -> bool:
        with suppress(DylogError):  # alone it may meet an error that its peers never cause
            alone = _with_properties(role, [role.query.properties[0], prop])
            return check_properties(alone, self._budget)[prop].is_ruled_out
        return False


def _with_one_vocabulary(roles: Sequence[Problem]) -> list[Problem]:
    """A role that writes no record and no type of list may still be sent one, and may read what another picks."""
    has_json, fields = any(r.theory.has_json for r in roles), frozenset().union(*[r.theory.fields for r in roles])
    return [
        replace(r, theory=replace(r.theory, has_json=has_json, borrows_json=not r.theory.has_json, fields=fields))
        for r in roles
    ]


def _with_properties(role: Problem, properties: Sequence[Property]) -> Problem:
    return replace(role, query=replace(role.query, properties=tuple(properties)))
