"""Address aliases: `tom@office` is the agent `tom` at the address that the peers' file gives for `office`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from planner.language.syntax.lexer import scan
from planner.model.ast.theory import Theory
from planner.model.logic.terms import Struct, Term
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Failure, Job, Receipt, Transport, is_in_order
from planner.runtime.transports.peers_file import Peer


def with_aliases(peers: Mapping[str, Peer], theories: Iterable[Theory]) -> dict[str, Peer]:
    """The peers, and each `agent@alias` that a spec names and that has no entry of its own."""
    texts = [source.text for theory in theories for source in theory.sources if "@" in source.text]
    names = [word.text for text in texts for word in scan(text) if word.kind == "NAME" and "@" in word.text]
    found = {name: peers[alias] for name in names if (alias := name.partition("@")[2]) in peers}
    return found | dict(peers)


class AliasedTransport:
    """At home the agent has its short name. Only the parties of a message are renamed, not what it holds."""

    def __init__(self, name: str, transport: Transport) -> None:
        self._long, self._short, self._transport = Struct(name), Struct(name.partition("@")[0]), transport
        self.is_in_order = is_in_order(transport)

    async def attempt(self, job: Job) -> Receipt | Failure:
        result = await self._transport.attempt(replace(job, message=_renamed(job.message, self._long, self._short)))
        if isinstance(result, Failure):
            return result
        return replace(result, messages=tuple([_renamed(m, self._short, self._long) for m in result.messages]))

    async def repeatable(self, job: Job) -> bool:
        return await self._transport.repeatable(replace(job, message=_renamed(job.message, self._long, self._short)))

    async def close(self) -> None:
        await self._transport.close()


def _renamed(message: Message, old: Term, new: Term) -> Message:
    term = message.term
    parties = [new if party is old else party for party in term.args[:2]]
    return replace(message, term=Struct(term.name, (*parties, *term.args[2:])))
