"""Collectors on a planet with one cluster of samples, with and without crumbs: `python planet.py [SEEDS]`."""

import inspect
import random
import sys
from collections import Counter
from pathlib import Path

import planner

SPEC = planner.load(Path(__file__).with_name("collector.dylog"))
RADIUS, BASE, CLUSTER, SAMPLES = 4, (0, 0), (3, 2), 12
BOULDERS = {(-2, 1), (0, -3), (-1, 3), (2, -2)}
HEADINGS = [(0, 1), (1, 0), (0, -1), (-1, 0)]


class Planet:
    def __init__(self, seed, keeps_crumbs):
        self.chance, self.keeps_crumbs = random.Random(seed), keeps_crumbs
        self.samples, self.crumbs, self.delivered = Counter({CLUSTER: SAMPLES}), Counter(), 0

    def is_open(self, place):
        return max(map(abs, place)) <= RADIUS and place not in BOULDERS


def distance(place):
    """The strength of the base's signal falls with it."""
    return abs(place[0]) + abs(place[1])


class Vehicle:
    def __init__(self, planet):
        self.planet, self.place, self.heading = planet, BASE, planet.chance.choice(HEADINGS)
        self.agent = planner.Agent(SPEC, actions=dict(inspect.getmembers(self, inspect.ismethod)))

    def towards(self, heading):
        return self.place[0] + heading[0], self.place[1] + heading[1]

    def neighbours(self):
        return [place for place in map(self.towards, HEADINGS) if self.planet.is_open(place)]

    def take_turn(self):
        signs = {
            "obstacle": not self.planet.is_open(self.towards(self.heading)),
            "base": self.place == BASE,
            "sample": self.planet.samples[self.place],
            "crumb": self.planet.crumbs[self.place],
        }
        self.agent.perceive(planner.Compound("sees", [planner.Name(sign) for sign in signs if signs[sign]]))
        self.agent.step()

    def change_direction(self):
        self.heading = self.planet.chance.choice([h for h in HEADINGS if self.planet.is_open(self.towards(h))])

    def wander(self):
        self.place = self.towards(self.heading)
        self.heading = self.planet.chance.choice([self.heading, *HEADINGS])

    def pick_up_sample(self):
        self.planet.samples[self.place] -= 1

    def drop_sample(self):
        self.planet.delivered += 1

    def drop_crumbs_and_go_up_gradient(self):
        self.planet.crumbs[self.place] += 2 * self.planet.keeps_crumbs
        self.place = min(self.neighbours(), key=distance)

    def pick_up_crumb_and_go_down_gradient(self):
        self.planet.crumbs[self.place] -= 1
        self.place = max(self.neighbours(), key=lambda p: (distance(p), self.planet.crumbs[p]))


def rounds_to_collect(seed, keeps_crumbs):
    planet = Planet(seed, keeps_crumbs)
    vehicles, rounds = [Vehicle(planet) for _ in range(3)], 0
    while planet.delivered < SAMPLES:
        rounds += 1
        for vehicle in vehicles:
            vehicle.take_turn()
    return rounds


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
    for label, keeps_crumbs in (("with crumbs", True), ("without", False)):
        mean = sum(rounds_to_collect(seed, keeps_crumbs) for seed in seeds) / len(seeds)
        print(f"{label:12}{SAMPLES} samples home in {mean:.0f} rounds")
