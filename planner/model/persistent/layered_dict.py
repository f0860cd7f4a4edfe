"""A dictionary that is cheap to copy: a large layer that the copies share, under a small layer of changes.

Invariant: it has the items, in the order, that a `dict` would have after the same operations. The shared layer never
changes. The layers are merged when the changes outgrow the square root of its size, so a copy costs about that much.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, ItemsView, Iterator, MutableMapping
from math import isqrt
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")
_FEW_CHANGES = 32


class LayeredDict(MutableMapping[K, V]):
    __slots__ = ("_added", "_indexes", "_removed", "_shared")

    def __init__(self, items: dict[K, V]) -> None:
        """`items` must not be changed afterwards."""
        self._shared = items
        self._indexes: dict[Hashable, dict[Hashable, list[K]]] = {}  # of the shared layer, made on demand
        self._removed: set[K] = set()  # from the shared layer
        self._added: dict[K, V] = {}

    def copy(self) -> LayeredDict[K, V]:
        if len(self._added) + len(self._removed) > max(_FEW_CHANGES, isqrt(len(self._shared))):
            return LayeredDict(self._merged())
        twin = LayeredDict(self._shared)
        twin._indexes, twin._removed, twin._added = self._indexes, self._removed.copy(), self._added.copy()
        return twin

    def _merged(self) -> dict[K, V]:
        merged = self._shared.copy()
        for key in self._removed:
            del merged[key]
        merged.update(self._added)
        return merged

    def _is_shared(self, key: object) -> bool:
        return key in self._shared and key not in self._removed

    def __contains__(self, key: object) -> bool:
        return key in self._added or self._is_shared(key)

    def __getitem__(self, key: K) -> V:
        return self._shared[key] if self._is_shared(key) else self._added[key]

    def __setitem__(self, key: K, value: V) -> None:
        if self._is_shared(key):  # it has to keep its place
            if self._shared[key] is value:
                return
            self._shared = self._shared | {key: value}
        else:
            self._added[key] = value

    def __delitem__(self, key: K) -> None:
        if self._is_shared(key):
            self._removed.add(key)
        else:
            del self._added[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self._merged())

    def items(self) -> ItemsView[K, V]:
        return self._merged().items()

    def __len__(self) -> int:
        return len(self._shared) - len(self._removed) + len(self._added)

    def narrowed(self, index: Hashable, feature: Callable[[K], Hashable], wanted: Hashable) -> list[K]:
        """The keys whose feature is `wanted` or None, in order. `index` is a name for that function."""
        if (groups := self._indexes.get(index)) is None:
            groups = {}
            for key in self._shared:
                groups.setdefault(feature(key), []).append(key)
            self._indexes[index] = groups
        if None in groups:
            return [key for key in self if feature(key) in (wanted, None)]
        shared = [key for key in groups.get(wanted, ()) if key not in self._removed]
        return shared + [key for key in self._added if feature(key) in (wanted, None)]
