"""Random specs with random reactions beside their query, lived against honest peers. DYLOG_SEEDS says how many.

Whatever the reactions do, a proved plan never gets stuck or ends short of its goal: it is proved again or abandoned.
And it is never abandoned where `verify` has said that the query finishes.
"""

import os
from collections import Counter

import pytest

from planner.agents.bdi.agent import BdiAgent
from planner.agents.member import Remark
from planner.analysis.verify import verify
from planner.language import load_text
from planner.model.diagnostics import DylogError
from planner.model.logic.terms import Struct
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import LocalEffects
from planner.runtime.engine.simulated_peers import NoMoreReplies, RandomPeer
from tests.differential.generator.specs import Specs
from tests.differential.walk import Domains

SEEDS = range(int(os.environ.get("DYLOG_SEEDS", "60")))


class Reacting(Specs):
    def property(self):
        text = super().property()
        return "terminates" if text.startswith("hides") else text

    def rules(self):
        sends = [(name, to, sort) for name, sender, to, sort in self.events if sender == "self" and sort]
        steps = ["twitch", *[f"{name}(self, ann, {self.value([], sort)})" for name, _, sort in sends]]
        effects = [self.effect(self.pick("twitch", "twitch", "poke"), []) for _ in range(self.pick(1, 2))]
        effects += [f"{self.pick('twitch', 'poke')} causes {self.pick('', '-')}{self.pick('p', 'q', 'r')}."]
        guarded = [f"{name}(self, _, _) possible if not {self.pick('p', 'q', 'r')}." for name, _, _ in sends[:1]]
        return [*super().rules(), *effects, *guarded, f"local twitch. on poke do {self.pick(*steps)}."]


def live(theory, chance, seed):
    """Until the plan is over, or for thirty turns."""
    inputs = {name: chance.choice(Domains().values(declared.type.term)) for name, declared in theory.inputs.items()}
    agent, peer, remarks = (
        BdiAgent(theory, theory.query(), inputs, LocalEffects({}, {}), seed=seed),
        RandomPeer(seed),
        [],
    )
    now = 0
    for _ in range(30):
        intention = agent._intentions._intention
        if intention is None:
            break
        if chance.random() < 0.2:
            deeds = agent.perceive(Struct("poke"), now)
        elif agent.has_work:
            deeds = agent.tick(now)
        elif (reply := peer.pick(intention.role, position := agent._intentions._position(intention))) is position.timer:
            deeds = agent.tick(now := agent.due())
        else:
            deeds = agent.take(Message(reply), now)
        remarks += [deed.text for deed in deeds if isinstance(deed, Remark)]
    return remarks, agent


@pytest.mark.slow
def test_no_reaction_breaks_what_was_proved():
    tally = Counter()
    for seed in SEEDS:
        specs = Reacting(seed)
        try:
            theory = load_text(text := specs.spec(1, filters=True))
            remarks, agent = live(theory, specs.random, seed)
        except (DylogError, NoMoreReplies):
            continue  # the spec has an error or no plan
        tally["lives"] += 1
        tally["planned again"] += any("again" in remark for remark in remarks)
        if endings := [remark for remark in remarks if remark.startswith("abandons")]:
            tally["abandoned"] += 1
            assert "no plan can be proved" in endings[0], (seed, text)
            assert verify(theory, theory.query()).properties[0].verdict != "holds", (seed, text)
        state, ended = agent.state, agent.member_status().status == "completed"
        for claim in theory.query().properties:
            if claim.kind in ("always", "never") or (claim.kind == "goal" and ended):
                assert state.machine.holds(state.point(), claim.condition) is (claim.kind != "never"), (seed, text)
    print(tally)
    assert tally["lives"] > len(SEEDS) / 6
    assert tally["planned again"] > 0
