"""Verdicts and the existence of a plan, by brute force over a graph of points. None means "can't tell"."""

import itertools
import math
from collections import Counter
from dataclasses import replace

from tests.differential.reference.terms import convert, key

STRATEGIES = 300
ENDED = "ended"


def successors(options):
    return [target for option in options or () for _, target in option.outcomes]


def reachable(graph, starts=None):
    found = dict.fromkeys([start for _, start in graph.starts] if starts is None else starts)
    todo = list(found)
    while todo:
        for target in successors(graph.nodes[todo.pop()].options):
            if target not in found:
                found[target] = None
                todo.append(target)
    return list(found)


def may_end(node):
    return any(option.kind == "end" for option in node.options or ())


def verdicts(graph):
    """What the graph shows. If the walk was cut short, that is only what a run can show."""
    nodes = [graph.nodes[number] for number in reachable(graph)]
    return [_verdict(graph, nodes, place, prop) for place, prop in enumerate(graph.query.properties)]


def _verdict(graph, nodes, place, prop):
    complete = all(node.options is not None for node in nodes)
    if prop.kind == "sometimes":
        return "holds" if any(node.truths[place] for node in nodes) else "fails" if complete else None
    broken = _has_cycle(graph) if prop.kind == "terminates" else any(_breaks(node, place, prop) for node in nodes)
    if prop.kind == "hides" and complete and not broken:
        broken = _shows(graph, prop)
    return "fails" if broken else "holds" if complete else None


def _breaks(node, place, prop):
    match prop.kind:
        case "finishes":
            return node.options == []
        case "goal":
            return may_end(node) and not node.truths[place]
        case "always":
            return not node.truths[place]
    return prop.kind in ("never", "hides") and node.truths[place]


def _least(candidates, joins):
    """The least set that is closed under `joins(number, set so far)`."""
    found = set()
    while True:
        size = len(found)
        for number in reversed(candidates):
            if number not in found and joins(number, found):
                found.add(number)
        if len(found) == size:
            return found


def _has_cycle(graph):
    live = sorted(reachable(graph))
    return len(_least(live, lambda n, done: done.issuperset(successors(graph.nodes[n].options)))) < len(live)


def _shows(graph, prop):
    """Whether two values of the hidden input, the others being equal, give the observers different sets of traces.

    A condition after `except` must be about the inputs alone.
    """
    name, observers, groups = prop.hidden.args[0], set(map(convert, prop.observers)), {}
    for inputs, start in graph.starts:
        public = tuple(value for other, value in inputs.items() if other != name)
        groups.setdefault((public, prop in graph.nodes[start].excepted), []).append(start)

    def seen(event):
        step, sensed = event
        return step if sensed is None and key(step) in graph.messages and observers & set(step[1:3]) else None

    return any(not _same_traces(graph, group[0], other, seen) for group in groups.values() for other in group[1:])


def _same_traces(graph, one, other, seen):
    def moves(numbers):
        found, closure, todo = {}, set(numbers), list(numbers)
        while todo:
            node = graph.nodes[todo.pop()]
            if may_end(node):
                found[ENDED] = set()
            for event, target in (outcome for option in node.options for outcome in option.outcomes):
                if seen(event):
                    found.setdefault(seen(event), set()).add(target)
                elif target not in closure:
                    closure.add(target)
                    todo.append(target)
        return found

    todo = [(frozenset([one]), frozenset([other]))]
    met = set(todo)
    while todo:
        left, right = map(moves, todo.pop())
        if left.keys() != right.keys():
            return False
        pairs = {(frozenset(left[label]), frozenset(right[label])) for label in left} - met
        met |= pairs
        todo += pairs
    return True


def can_always_end(graph):
    live = sorted(reachable(graph))
    ending = _least(live, lambda n, near: may_end(graph.nodes[n]) or near & set(successors(graph.nodes[n].options)))
    return len(ending) == len(live)


def is_valid(graph):
    """Whether a graph with one option at each point is that of a valid plan."""
    found = verdicts(graph)
    return False if "fails" in found else None if None in found else can_always_end(graph)


def plan_exists(graph):
    """`found`, `none` or None. Exact but for `hides` and for several `sometimes`, where it tries what plans it can."""
    if not graph.complete:
        return None
    game, properties = _winning(graph), graph.query.properties
    if any(not game.nodes[start].options for _, start in game.starts):
        return "none"
    hopes = [verdict for verdict, prop in zip(verdicts(game), properties, strict=True) if prop.kind == "sometimes"]
    if "fails" in hopes:
        return "none"
    if len(hopes) <= 1 and all(prop.kind != "hides" for prop in properties):
        return "found"  # a plan can steer towards the one hope first, and towards an end from there
    return _try_plans(game)


def _with_options(graph, options):
    return replace(graph, nodes=[replace(node, options=options.get(n, [])) for n, node in enumerate(graph.nodes)])


def _winning(graph):
    """The graph with only those options after which all properties of single runs can still be kept."""
    properties = list(enumerate(graph.query.properties))
    needed = all if any(prop.kind == "terminates" for _, prop in properties) else any
    options = {}
    for number, node in enumerate(graph.nodes):
        broken = {prop.kind for place, prop in properties if _breaks(node, place, prop)}
        if broken <= {"goal"}:
            options[number] = [option for option in node.options if not (broken and option.kind == "end")]

    def descends(number, near):
        return any(o.kind == "end" or needed(to in near for _, to in o.outcomes) for o in options[number])

    while True:
        options = {n: [o for o in some if all(to in options for _, to in o.outcomes)] for n, some in options.items()}
        ending = _least(list(options), descends)
        if len(ending) == len(options):
            return _with_options(graph, options)
        options = {number: some for number, some in options.items() if number in ending}


def _try_plans(game):
    """Tries plans without memory. Those are all the plans if only one path leads to each choice."""
    live = reachable(game)
    choices = [[[option] for option in game.nodes[number].options] for number in live]
    for picks in itertools.islice(itertools.product(*choices), STRATEGIES if len(live) < 200 else 3):
        if is_valid(_with_options(game, dict(zip(live, picks, strict=True)))):
            return "found"
    entries = Counter(
        [start for _, start in game.starts] + [to for n in live for to in successors(game.nodes[n].options)]
    )
    shared = reachable(game, [number for number, count in entries.items() if count > 1])
    tried_all = math.prod(map(len, choices)) <= (STRATEGIES if len(live) < 200 else 3)
    return "none" if tried_all and all(len(game.nodes[number].options) == 1 for number in shared) else None
