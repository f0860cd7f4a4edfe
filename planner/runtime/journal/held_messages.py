"""The journal's tables for messages that no conversation can take yet, and for the keys that lead to conversations.

A key is a value such as a payment's id. Only its keyed digest is stored, and the messages are encrypted. Each change is
staged, so it reaches the disk together with the entries of the same turn, or not at all.
"""

from __future__ import annotations

import msgspec

from planner.runtime import limits
from planner.runtime.core.conversation import Message
from planner.runtime.journal import entries
from planner.runtime.journal.database import Plaintext
from planner.runtime.journal.store import Journal, Removed

_decode = msgspec.json.Decoder(Message, dec_hook=entries.decode_term).decode
_IS_WANTED = """EXISTS (SELECT 1 FROM conversations
    WHERE agent = held.agent AND id = held.conversation AND status NOT IN ('completed', 'broken'))"""


class HeldMessages:
    """Those of one agent."""

    def __init__(self, journal: Journal, agent: str) -> None:
        self._journal, self._agent = journal, agent

    def key(self, *parts: str | None) -> str:
        return self._journal.key.digest(msgspec.json.encode([self._agent, *parts]))

    def conversation_of(self, key: str) -> str | None:
        """The first in the key's queue that has not ended, or else the last. Raises Removed if all are removed."""
        queue = self._queue(key)
        if not queue and self._journal.has_tombstone(key):
            raise Removed("its conversation was pruned or erased")
        return next((each for each in queue if each == queue[-1] or not self._has_ended(each)), None)

    def route(self, key: str, conversation: str) -> str:
        """Puts a conversation in the key's queue. Returns the one that has the key now."""
        queue = [each for each in self._queue(key) if each == conversation or not self._has_ended(each)]
        written = " ".join(dict.fromkeys([*queue, conversation]))  # an id has no space
        self._journal.stage("INSERT OR REPLACE INTO routes VALUES (?, ?)", key, written)
        return queue[0] if queue else conversation

    def _queue(self, key: str) -> list[str]:
        found = self._journal.stage("SELECT conversation FROM routes WHERE key = ?", key)
        return found[0][0].split() if found else []

    def _has_ended(self, conversation: str) -> bool:
        """One that has begun in this turn has no row yet."""
        statement = "SELECT 1 FROM conversations WHERE agent = ? AND id = ? AND status IN ('completed', 'broken')"
        journal, agent = self._journal, self._agent
        has_ended = journal.stage(statement, agent, conversation)
        return bool(has_ended) or journal.has_tombstone(journal.digest_of(conversation, agent))

    def assign(self, key: str, conversation: str) -> None:
        statement = "UPDATE held INDEXED BY held_by_key SET conversation = ? WHERE key = ? AND conversation IS NULL"
        self._journal.stage(statement, conversation, key)

    def hold(self, message: Message, key: str, conversation: str | None, now: float) -> bool:
        """False if there is no room. A message that is held already is not held twice."""
        journal, delivery = self._journal, self.key(key, str(message.term.args[0]), message.id)
        if journal.stage("SELECT 1 FROM held WHERE delivery = ?", delivery):
            return True
        content = Plaintext(entries.encode(message), key.encode())
        if not self._has_room(len(content.data)):
            journal.stage(f"DELETE FROM held WHERE received < ? AND NOT {_IS_WANTED}", now - limits.HELD_SECONDS)
            if not self._has_room(len(content.data)):
                return False
        values = (delivery, self._agent, conversation, key, now, len(content.data), content)
        journal.stage("INSERT OR IGNORE INTO held VALUES (NULL,?,?,?,?,?,?,?)", *values)
        return True

    def _has_room(self, size: int) -> bool:
        [(count, used)] = self._journal.stage("SELECT count(*), total(size) FROM held")
        return bool(count < limits.HELD_MESSAGES and used + size <= limits.HELD_BYTES)

    def conversations(self) -> list[str]:
        """Those for which a message is held."""
        statement = "SELECT DISTINCT conversation FROM held WHERE agent = ? AND conversation IS NOT NULL"
        return [conversation for (conversation,) in self._journal.query(statement, self._agent)]

    def messages_for(self, conversation: str) -> list[tuple[str, Message]]:
        """In the order in which they came, each with the name by which it is removed."""
        journal = self._journal
        statement = "SELECT delivery, key, sealed FROM held WHERE agent = ? AND conversation = ? ORDER BY number"
        found = journal.query(statement, self._agent, conversation)
        with journal.reporting():
            return [(name, _decode(journal.decrypt(sealed, key.encode()))) for name, key, sealed in found]

    def remove(self, name: str) -> None:
        self._journal.stage("DELETE FROM held WHERE delivery = ?", name)
