"""The facts of a state, each with the condition under which it is there: beliefs, history, what was told."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from planner.model.ast.theory import Unmet
from planner.model.logic.formulas import Guard, either
from planner.model.logic.terms import OPEN, SYMBOLIC, TRACED, Key, Struct, Term, Traced, flags_of, peel, plain
from planner.model.persistent.layered_dict import LayeredDict
from planner.model.persistent.packed_log import PackedLog

# A belief's fact is named by its modes and sign, such as "BM+", and holds its agents and then its fluent.
HAPPENED = "happened"  # (event)
OCCURRED = "occurred"  # (a number of its own among those of its kind, event); only for events that are counted
TOTAL = "total"  # (view with its keys and its value); only proofs keep one
TOLD = "told"  # (agent, origin)
LAPSED = "lapsed"  # (agent, fluent): U[agent] fluent has failed at some time
AWAITED = "awaited"  # (replies…)
EXCEPTED = "excepted"  # (number of an initial belief about everything, agents…, fluent)
CANDIDATE = "candidate"  # (fluent): see `functional_fluents`
UNMET = "unmet"  # (which `before` the last event has broken)
CLOCK = "clock"  # (time): see `step.clock`
FORGOTTEN = "forgotten"  # (fact with its values left out, what is remembered of it); only proofs forget
_ONE_FAMILY = {TOLD, AWAITED, CLOCK, UNMET, FORGOTTEN}
_FEW = 8
_MANY = 256  # facts in one family, from which on a real run does not copy them at each step

V = TypeVar("V")

Family: TypeAlias = tuple[str | int, Key | None]
"""Facts that one look-up can match: their name (for beliefs, their length) and what they are about."""


def family_of(fact: Struct) -> Family:
    name, subject = fact.name, fact.args[-1]
    if name in _ONE_FAMILY:
        return name, None
    if isinstance(subject, Traced):
        subject = subject.value
    about = subject.key if isinstance(subject, Struct) else None
    return (len(fact.args), about) if name[-1] in "+-" else (name, about)


def unmet_fact(unmet: Unmet) -> Struct:
    """Claims that nobody has written may share a place, so the event is named too."""
    return Struct(UNMET, (Struct(f"before {cast(Struct, unmet.occurs.event).name} {unmet.span.start}"),))


def is_belief(fact: Struct) -> bool:
    return fact.name[-1] in "+-"


class Bucket:
    """One family. A fact that is not `loose` matches only itself, so a look-up finds it by hashing."""

    __slots__ = ("facts", "loose", "memo", "names")

    def __init__(self, old: Bucket | None = None, layered: bool = False) -> None:
        self.facts: dict[Struct, Guard] | LayeredDict[Struct, Guard] = old.facts.copy() if old else {}
        self.loose: dict[Struct, None] | LayeredDict[Struct, None] = old.loose.copy() if old else {}
        if layered and isinstance(self.facts, dict) and isinstance(self.loose, dict):
            self.facts, self.loose = LayeredDict(self.facts), LayeredDict(self.loose)
        self.names: dict[str, None] = old.names.copy() if old else {}
        self.memo: dict[Term, Guard] = {}

    @property
    def size(self) -> int:
        return len(self.facts)

    def set(self, fact: Struct, guard: Guard) -> None:
        self.facts[fact] = guard
        self.names[fact.name] = None
        if fact.flags & (OPEN | SYMBOLIC | TRACED):
            self.loose[fact] = None

    def candidates(self, pattern: Struct) -> list[Struct]:
        """The facts that may match a pattern, which must hold no origins."""
        if pattern.flags & (OPEN | SYMBOLIC):
            facts = self.facts if isinstance(self.facts, dict) else _indexed(self.facts, pattern)
            return self._with_same_constant(pattern, [fact for fact in facts if fact.name == pattern.name])
        others = self.loose if isinstance(self.loose, dict) else _indexed(self.loose, pattern)
        loose = [fact for fact in others if fact.name == pattern.name]
        return [pattern, *loose] if pattern in self.facts else loose

    def _with_same_constant(self, pattern: Struct, facts: list[Struct]) -> list[Struct]:
        """Drops those that differ from the pattern in its first known argument, which is quicker than unifying."""
        subject = pattern.args[-1]
        if len(facts) > _FEW and isinstance(subject, Struct) and pattern.name not in _ONE_FAMILY:
            for place, value in enumerate(subject.args):
                if not flags_of(value):
                    return [f for f in facts if f in self.loose or cast(Struct, f.args[-1]).args[place] == value]
        return facts


def _indexed(facts: LayeredDict[Struct, V], pattern: Struct) -> list[Struct]:
    """Leaves out those that differ from the pattern in one of its known arguments."""
    subject = pattern.args[-1]
    if not isinstance(subject, Struct) or pattern.name in _ONE_FAMILY:
        return list(facts)
    places = tuple([place for place, value in enumerate(subject.args) if not flags_of(value)])

    def known(fact: Struct) -> tuple[Term, ...] | None:
        args = cast(Struct, peel(fact.args[-1])).args
        values = tuple([plain(args[place]) for place in places])
        return None if any(map(flags_of, values)) else values

    return facts.narrowed(places, known, known(pattern)) if places else list(facts)


class _PackedBucket(Bucket):
    """A bucket whose later facts stay packed until something reads it."""

    __slots__ = ("earlier", "later")

    def __init__(self, old: Bucket, fact: Struct) -> None:
        self.earlier: Bucket | None = old
        self.later: PackedLog[Struct] = PackedLog()
        if isinstance(old, _PackedBucket) and old.earlier:
            self.earlier, self.later = old.earlier, old.later
        self.later = self.later.appended(fact, fact.depth)

    @property
    def size(self) -> int:
        """While it is packed, a fact counts as often as it was added."""
        return self.earlier.size + len(self.later) if self.earlier else len(self.facts)

    def __getattr__(self, name: str) -> Any:
        if name not in Bucket.__slots__:
            raise AttributeError(name)
        whole = Bucket(self.earlier, layered=True)
        for fact in self.later:
            whole.set(fact, True)
        self.facts, self.loose, self.names, self.memo = whole.facts, whole.loose, whole.names, whole.memo
        self.earlier, self.later = None, PackedLog()
        return getattr(self, name)


class Trail(NamedTuple):
    """The facts changed by each step so far, newest first, so that joining two states costs only their difference."""

    changed: tuple[Struct, ...]
    earlier: Trail | None
    length: int


class Store:
    """Never changed once a step has finished with it. `draft` gives a copy to change."""

    __slots__ = ("_changed", "_mine", "buckets", "trail")

    def __init__(self, buckets: dict[Family, Bucket] | None = None, trail: Trail | None = None) -> None:
        self.buckets = buckets or {}
        self.trail = trail
        self._mine: set[Family] = set()
        self._changed: dict[Struct, None] = {}

    def draft(self) -> Store:
        return Store(self.buckets.copy(), self.trail)

    def get(self, fact: Struct) -> Guard:
        bucket = self.buckets.get(family_of(fact))
        return bucket.facts.get(fact, False) if bucket else False

    def family(self, family: Family) -> list[tuple[Struct, Guard]]:
        bucket = self.buckets.get(family)
        return list(bucket.facts.items()) if bucket else []

    def names(self, family: Family) -> dict[str, None]:
        """The names of a family's facts, those that a proof has forgotten included."""
        bucket, forgotten = self.buckets.get(family), self.buckets.get((FORGOTTEN, None))
        names = bucket.names if bucket else {}
        if not forgotten:
            return names
        shapes = [shape for marker in forgotten.facts if isinstance(shape := marker.args[0], Struct)]
        return names | {shape.name: None for shape in shapes if family_of(shape) == family}

    def put(self, fact: Struct, guard: Guard) -> None:
        family = family_of(fact)
        bucket = self.buckets.get(family)
        if guard is (bucket.facts.get(fact, False) if bucket else False):
            return
        if bucket is None or family not in self._mine:
            bucket = self.buckets[family] = Bucket(bucket, self._is_large(bucket))
            self._mine.add(family)
        bucket.memo.clear()
        self._changed[fact] = None
        if guard is False:
            del bucket.facts[fact]
            bucket.loose.pop(fact, None)
        else:
            bucket.set(fact, guard)

    def _is_large(self, bucket: Bucket | None) -> bool:
        """A proof, which has a trail, reads its facts far more often than it copies them."""
        return self.trail is None and bucket is not None and bucket.size >= _MANY

    def add(self, fact: Struct, guard: Guard) -> None:
        if guard is not False:
            self.put(fact, either(self.get(fact), guard))

    def archive(self, fact: Struct, guard: Guard) -> None:
        """The same as `add`, for a fact that is unlikely ever to be read."""
        bucket = self.buckets.get(family := family_of(fact))
        if bucket and guard is True and self._is_large(bucket) and family not in self._mine:
            self.buckets[family] = _PackedBucket(bucket, fact)
        else:
            self.add(fact, guard)

    def finish(self) -> Store:
        if self.trail and self._changed:
            self.trail = Trail(tuple(self._changed), self.trail, self.trail.length + 1)
        self._mine, self._changed = set(), {}
        return self

    def __iter__(self) -> Iterator[tuple[Struct, Guard]]:
        for bucket in self.buckets.values():
            yield from bucket.facts.items()
