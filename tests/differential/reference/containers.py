"""Sample lists and maps, as the product's terms."""

import itertools

from planner.model.logic import records
from planner.model.logic import terms as t


def samples(functor, members):
    """Every list of up to two items, and one of three; or maps with up to two keys."""
    a, b = members[:2]
    if functor == t.MAP_OF:
        return [records.record(each) for each in ({}, {"x": a}, {"x": b}, {"y": b}, {"x": a, "xy": b, "y": a})]
    short = [each for size in range(3) for each in itertools.product((a, b), repeat=size)]
    return [t.make_list(each) for each in (*short, (a, a, b))]
