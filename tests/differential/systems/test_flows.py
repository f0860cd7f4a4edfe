"""The verdicts on `learns`, `came_from` and `fresh` in random systems, against a search that takes no short cut.

That search has real values, tries every order of moves, tracks every origin and event, and remembers no answer.

For more seeds: python -m tests.differential.systems.test_flows FIRST LAST
"""

import itertools
import sys
from collections import Counter

import pytest

from planner.analysis.verify_roles import Peer, Search, verify_with
from planner.model.diagnostics import DylogError
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.step.machine import Machine
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from planner.verifier.composition import properties
from planner.verifier.composition.check import Composition, _with_one_vocabulary
from planner.verifier.composition.monitor import Monitor
from planner.verifier.composition.product.data_flow import DataFlow
from planner.verifier.composition.product.transitions import ExternalValue, Mode, Network, after
from tests.differential.generator.flows import flows
from tests.verifier.composition.composing import PATIENCE, roles_of

SEEDS = range(24)


class TrackingAll(DataFlow):
    def __init__(self, roles, system):
        super().__init__(roles, system)
        self.testers = self._echoing = set()
        self.is_on = self._traces_senders = True
        self._asking = self._curious = set(range(len(roles)))

    def histories(self):
        found = super().histories()
        for needs in found:
            needs.senders = needs.receptions = needs.any_event = True
            needs.fluents |= {("ill", 0): None, ("pin", 1): None}
        return found


class ReadingAll(Monitor):
    def asking_who_learns(self, who):
        return list(self.network.machines[who].query.properties[1:])

    def _key(self, state, prop):
        return (object(),)

    def in_state(self, state, moved=None):
        return super().in_state(state)


class TooLarge(Exception):
    pass


def _instance(term):
    """What the generator lets the outside pick has one value."""
    if pick := types.as_pick(term):
        return pick.type.members[0]
    return t.Struct(term.name, tuple(map(_instance, term.args))) if isinstance(term, t.Struct) else term


def _values(kind):
    if kind.members:
        return kind.members
    return [records.record({name: _values(kind.part(name))[0] for name in kind.fields})]


def settled(roles, system, most):
    """The checks that some run breaks or, for `sometimes`, shows."""
    declared = {name: each.type for role in roles for name, each in role.theory.inputs.items()}
    found = set()
    for values in itertools.product(*map(_values, declared.values())):
        flow, given = TrackingAll(roles, system), dict(zip(declared, values, strict=True))
        machines = [
            Machine(role.theory, role.query, {name: given[name] for name in role.theory.inputs}, needs=needs)
            for role, needs in zip(roles, flow.histories(), strict=True)
        ]
        network = Network(roles, machines, flow, lambda _, p, *__: [ExternalValue(_instance(p))], Mode(system))
        found |= {check for check, guard in _hits(network, ReadingAll(network, Mode(system)), most) if guard is True}
    return found


def _hits(network, monitor, most):
    todo, seen = [network.start()[0]], set()
    yield from properties.at_start(monitor, todo[0], ())
    for state in todo:
        moves = [move for who in range(len(state.parties)) for move in network.moves(state, who)]
        yield from () if moves else properties.at_rest(monitor, state)
        for move in moves:
            outcome = network.follow(state, move)
            yield from properties.on_move(monitor, state, move, outcome)
            later = after(state, move, outcome)
            if (key := (later.parties, *later.queues.items())) not in seen:
                seen.add(key)
                todo.append(later)
        if len(todo) > most:
            raise TooLarge


def verdicts(theories, first_states):
    """By the owner and text of each property: whether it holds, or None."""
    roles, system = [Problem(theory, theory.query()) for theory in theories], theories[0].system
    composition = Composition(roles, Budget(PATIENCE), first_states, Mode(system))
    found = {(None, prop): finding for prop, finding in composition.findings().items()}
    for who, role in enumerate(roles):
        found |= {(str(role.theory.agent), prop): each for prop, each in composition.findings_of(who).items()}
    return {
        (owner, prop.text): bool(each.run) == (prop.kind == "sometimes") if each.run or each.is_ruled_out else None
        for (owner, prop), each in found.items()
        if prop.kind != "fit" or prop.text == properties.Fit.FRESH
    }


def compare(drawn, first_states, most=300):
    """The verdicts, or none if the system is ill-formed or too large. With `first_states` at 0, BMC is tried."""
    try:
        theories = roles_of(drawn.text())
        roles, system = _with_one_vocabulary([Problem(each, each.query()) for each in theories]), theories[0].system
        hit = settled(roles, system, most)
    except (DylogError, TooLarge):
        return []
    testers = {str(roles[who].theory.agent) for who in DataFlow(roles, system).testers}
    assert testers >= drawn.testers, drawn.text()
    owners = {None: system.properties} | {str(role.theory.agent): role.query.properties[1:] for role in roles}
    expected = {(o, p.text): (p in hit) == (p.kind == "sometimes") for o, props in owners.items() for p in props}
    expected[None, properties.Fit.FRESH.value] = properties.Fit.FRESH not in hit
    found = verdicts(roles_of(drawn.text(sorted(drawn.roles, reverse=not first_states))), first_states)
    for key, holds in found.items():
        may_differ = (testers and not holds) or (holds is None and "clerk" in drawn.text())
        assert holds == expected[key] or may_differ, f"{key} is {holds} in\n{drawn.text()}"
    if first_states and theories[0].query().properties[1:]:
        _compare_with_peers(theories, expected, drawn)
    return list(found.values())


def _compare_with_peers(theories, expected, drawn):
    """Under `--with` a reply echoes as well, so a `never` of a flow can only fail more often."""
    first, *others = theories
    for verdict in verify_with(first, first.query(), list(map(Peer, others)), search=Search(PATIENCE)).properties:
        if verdict.verdict == "holds" and verdict.text.startswith("never") and " not " not in verdict.text:
            assert expected["a", verdict.text], f"{verdict.text} holds under --with in\n{drawn.text()}"


@pytest.mark.slow
def test_no_short_cut_changes_a_verdict():
    tally = Counter(holds for seed in SEEDS for holds in compare(flows(seed), seed % 2 * 10**6))
    assert min(tally[True], tally[False]) >= 8


if __name__ == "__main__":
    total = Counter()
    for number in range(*map(int, sys.argv[1:])):
        try:
            total.update(compare(flows(number), number % 2 * 10**6) or ["passed over"])
        except AssertionError as error:
            total["DISAGREE"] += 1
            print(number, error, flush=True)
    print(dict(total))
