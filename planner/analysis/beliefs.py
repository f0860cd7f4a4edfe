"""The beliefs of a real run's state, in the language's own words."""

from planner.model import terms as t
from planner.model.beliefs import Literal
from planner.model.machine import Machine
from planner.model.printing import show
from planner.model.store import EXCEPTED, Store, is_belief
from planner.model.terms import Struct, Term, Var

_Facts = dict[Struct, list[str]]
"""Facts of the store, each with the instances that are excepted from it."""


def held(machine: Machine, store: Store) -> tuple[list[str], list[str]]:
    """The agent's beliefs about the world, and those about other agents. Weaker forms are left out."""
    general: dict[object, tuple[Struct, list[str]]] = {
        index: (_readable(fact), [])
        for group in machine.context.defaults.values()
        for index, fact, guard in group
        if guard is True
    }
    for exception, _ in store:
        if exception.name == EXCEPTED and exception.args[0] in general:
            fact, excepted = general[exception.args[0]]
            parts = zip(fact.args, exception.args[1:], strict=True)
            excepted.append(" and ".join([_shown(part) for pattern, part in parts if not t.is_ground(pattern)]))
    facts: _Facts = dict(general.values()) | {fact: [] for fact, _ in store if is_belief(fact)}
    own = {fact: excepted for fact, excepted in facts.items() if len(fact.args) == 1}
    return _texts(own), _texts({fact: excepted for fact, excepted in facts.items() if fact not in own})


def changed(machine: Machine, before: Store, after: Store) -> tuple[list[str], list[str]]:
    """What a step gained, and what it lost."""
    modes: dict[Term, str] = {index: f.name for group in machine.context.defaults.values() for index, f, _ in group}
    new = [fact for fact, _ in after if before.get(fact) is False]
    lost = [fact for fact, _ in before if is_belief(fact) and after.get(fact) is False]
    lost += [Struct(modes[fact.args[0]], fact.args[1:]) for fact in new if fact.name == EXCEPTED]
    return _texts({fact: [] for fact in new if is_belief(fact)}), _texts({fact: [] for fact in lost})


def _readable(fact: Struct) -> Struct:
    """The model has put a number after the name of each variable."""
    renamed = t.rename(fact, lambda var: Var(var.name.split()[0]))
    assert isinstance(renamed, Struct)
    return renamed


def _texts(facts: _Facts) -> list[str]:
    """`M[a] x` and `M[a] -x` together are `U[a] x`."""
    texts = []
    for fact, excepted in facts.items():
        belief = Literal(fact.name, fact.args).term()
        twin = Struct(fact.name[:-1] + {"+": "-", "-": "+"}[fact.name[-1]], fact.args)
        if fact.name[:-1].lstrip("B") == "M" and twin in facts:
            belief, excepted = _unsure(fact.args), sorted({*excepted, *facts[twin]})
        texts.append(_shown(belief) + f", except for {', '.join(excepted)}" * bool(excepted))
    return list(dict.fromkeys(texts))


def _unsure(subject: tuple[Term, ...]) -> Term:
    belief = Struct(t.UNSURE, (subject[-2], Literal("+", subject[-1:]).term()))
    for agent in reversed(subject[:-2]):
        belief = Struct(t.BELIEVES, (agent, belief))
    return belief


def _shown(term: Term) -> str:
    return show(term, reveal=True)
