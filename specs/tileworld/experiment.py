"""A bold and a cautious agent in a slow and in a fast world: `python experiment.py [SEEDS]`.

To act takes one unit of time, and to deliberate a fifth of one. The rate of a world is the chance, in each unit,
that a given hole closes by itself. When one closes or is filled, another opens somewhere else.
"""

import random
import sys
from pathlib import Path

import planner

LENGTH, HOLES, DURATION, THOUGHT = 24, 2, 400, 0.2
RATES = {"slow": 0.002, "fast": 0.3}


class Corridor:
    def __init__(self, spec, rate, seed):
        self.chance, self.rate = random.Random(seed), rate
        self.place, self.holes, self.filled, self.has_acted = 0, [], 0, False
        self.agent = planner.Agent(spec, actions={"step_towards": self.step_towards, "dig": self.dig})

    def step_towards(self, hole):
        self.place += (hole > self.place) - (hole < self.place)
        self.has_acted = True
        return self.place == hole

    def dig(self, hole):
        self.has_acted = True
        if hole in self.holes:
            self.holes.remove(hole)
            self.filled += 1

    def change(self, elapsed):
        self.holes = [hole for hole in self.holes if self.chance.random() < (1 - self.rate) ** elapsed]
        while len(self.holes) < HOLES:
            self.holes.append(self.chance.choice([n for n in range(LENGTH) if n not in (self.place, *self.holes)]))

    def show(self, place, holes):
        """Tells the agent what differs from what it saw last."""
        events = [f"moved({place}, {self.place})"] * (place != self.place)
        events += [f"closed({hole})" for hole in holes if hole not in self.holes]
        for event in events + [f"opened({hole})" for hole in self.holes if hole not in holes]:
            self.agent.perceive(event)

    def score(self):
        time = 0
        while time < DURATION:
            seen, self.has_acted = (self.place, list(self.holes)), False
            self.agent.step()
            time += (elapsed := 1 if self.has_acted else THOUGHT)
            self.change(elapsed)
            self.show(*seen)
        return self.filled


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
    specs = {name: planner.load(Path(__file__).with_name(f"{name}.dylog")) for name in ("bold", "cautious")}
    print(f"{'holes filled':14}{'bold':>6}{'cautious':>10}")
    for world, rate in RATES.items():
        bold, cautious = (sum(Corridor(spec, rate, seed).score() for seed in seeds) for spec in specs.values())
        print(f"{world + ' world':14}{bold / len(seeds):6.1f}{cautious / len(seeds):10.1f}")
