"""An append-only sequence that keeps all but its latest items pickled, for what a long run writes and seldom reads.

A hash-consed term takes some 400 bytes for each node, and its pickle about 20. Only pickles made here are ever loaded.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_BATCH = 64
_SHALLOW = 12


class PackedLog(Generic[T]):
    """It never changes: `appended` gives another that shares its batches."""

    __slots__ = ("_batches", "_depth", "_latest", "_length")

    def __init__(self) -> None:
        self._batches: tuple[Any, ...] = ()  # the earlier batches, and then the last
        self._latest: tuple[T, ...] = ()
        self._length = self._depth = 0

    def appended(self, item: T, depth: int) -> PackedLog[T]:
        """`depth` is that of the item's terms. A long list is left as it is, since it shares its cells with others."""
        log = type(self)()
        log._batches, log._latest = self._batches, (*self._latest, item)
        log._length, log._depth = self._length + 1, max(self._depth, depth)
        if len(log._latest) == _BATCH:
            batch = pickle.dumps(log._latest) if log._depth <= _SHALLOW else log._latest
            log._batches, log._latest, log._depth = (self._batches, batch), (), 0
        return log

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return self.since(0)

    def since(self, start: int) -> Iterator[T]:
        """The items from that place on. It unpacks no earlier batch."""
        batches, earlier, first = [self._latest], self._batches, self._length - len(self._latest)
        while first > start:
            earlier, batch = earlier
            batches.append(batch)
            first -= _BATCH
        unpacked = (pickle.loads(batch) if isinstance(batch, bytes) else batch for batch in reversed(batches))
        return islice(chain.from_iterable(unpacked), start - first, None)
