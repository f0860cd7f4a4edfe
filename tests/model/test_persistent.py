"""The collections that a long run keeps its facts and its trace in."""

import random

from planner.model.persistent.layered_dict import LayeredDict
from planner.model.persistent.packed_log import PackedLog


def test_each_version_of_a_layered_dict_is_what_a_dict_would_be():
    chance, versions = random.Random(0), [(LayeredDict({}), {})]
    for _ in range(600):
        layered, plain = [each.copy() for each in chance.choice(versions[-3:])]
        for key in chance.sample(range(150), 3):
            if key in plain and chance.random() < 0.4:
                del layered[key], plain[key]
            else:
                layered[key] = plain[key] = chance.random() < 0.8
        versions.append((layered, plain))

    def feature(key):
        return None if key == 7 else key % 5

    for layered, plain in versions:
        assert (list(layered.items()), len(layered)) == (list(plain.items()), len(plain))
        assert [key for key in range(150) if key in layered] == sorted(plain)
        assert layered.narrowed("fifths", feature, 3) == [key for key in plain if feature(key) in (3, None)]


def test_each_version_of_a_packed_log_keeps_its_items_in_order():
    logs = [PackedLog()]
    for number in range(300):
        logs.append(logs[-1].appended(number, depth=50 if number == 100 else 1))
    assert [(list(log), len(log)) for log in logs] == [(list(range(length)), length) for length in range(301)]
    assert [list(logs[-1].since(start)) for start in range(301)] == [list(range(start, 300)) for start in range(301)]
