"""Hash-consing: equal terms and formulas are one object, so comparing and hashing them is free."""

from collections.abc import Hashable
from threading import Lock
from typing import Generic, TypeVar
from weakref import ref

T = TypeVar("T")


class _Entry(ref[T]):
    """Like `weakref.KeyedRef`, whose constructor is written in Python and costs several times as much."""

    __slots__ = ("key",)
    key: Hashable


class InternTable(Generic[T]):
    """The live objects of one class, by key. Entries are weak, so a long-running server does not grow."""

    def __init__(self) -> None:
        self.refs: dict[Hashable, _Entry[T]] = {}
        self._lock = Lock()
        self._dead: list[_Entry[T]] = []
        # The collector may call back in the middle of `add`, so the callback only takes a note.
        self._note = self._dead.append

    def get(self, key: Hashable) -> T | None:
        entry = self.refs.get(key)
        return None if entry is None else entry()

    def add(self, key: Hashable, new: T) -> T:
        """Returns `new`, or the equal object that another thread put in first."""
        entry = _Entry(new, self._note)
        entry.key = key
        with self._lock:
            while self._dead:
                dead = self._dead.pop()
                if self.refs.get(dead.key) is dead:
                    del self.refs[dead.key]
            old = self.refs.setdefault(key, entry)()
            if old is None:
                self.refs[key] = entry
            return new if old is None else old
