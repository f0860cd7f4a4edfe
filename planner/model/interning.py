"""Hash-consing: equal terms and formulas are one object, so comparing and hashing them is free."""

from collections.abc import Hashable
from threading import Lock
from typing import Generic, TypeVar
from weakref import KeyedRef

T = TypeVar("T")


class Table(Generic[T]):
    """The live objects of one class, by key. Entries are weak, so a long-running server does not grow."""

    def __init__(self) -> None:
        self.refs: dict[Hashable, KeyedRef[Hashable, T]] = {}
        self._lock = Lock()
        self._dead: list[KeyedRef[Hashable, T]] = []
        # The collector may call back in the middle of `add`, so the callback only takes a note.
        self._note = self._dead.append

    def get(self, key: Hashable) -> T | None:
        ref = self.refs.get(key)
        return None if ref is None else ref()

    def add(self, key: Hashable, new: T) -> T:
        """Returns `new`, or the equal object that another thread put in first."""
        with self._lock:
            while self._dead:
                dead = self._dead.pop()
                if self.refs.get(dead.key) is dead:
                    del self.refs[dead.key]
            old = self.get(key)
            if old is not None:
                return old
            self.refs[key] = KeyedRef(new, self._note, key)
            return new
