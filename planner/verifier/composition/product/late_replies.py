"""The records that the rule for late replies reads, kept for each party as the executor keeps them, but with guards.

The ids of messages multiply the states, and without them more messages seem late, never fewer. So a search may leave
them out until it first matters that one seems late, and then starts again with them.

A wait also sets aside the late messages of senders that it does not listen to. An *eager* party does so, and its waits
then depend on all those senders. Any other leaves them in their channel, as if they were slow. That loses no run,
unless the channel is bounded or a later wait takes such a message. There the search starts again with eager parties.
Only these keep what they last sent to an agent with no role, so it does the same where that may matter.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import count

from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, any_of, both, negate, unless
from planner.model.logic.terms import Struct, Term
from planner.model.semantics.store import AWAITED
from planner.model.step import late_replies as rule
from planner.model.step.events import Point
from planner.verifier.composition.product.dependencies import RestartSearch
from planner.verifier.composition.product.state import EXPIRED, GlobalState, Party, QueuedMessage, Records, add_record

SENT = "sent"  # (peer, id of the latest message to it)
LATEST_TERM = "said"  # (peer, that message), where a retry could repeat it
READ = "read"  # (peer, id of the last message taken from it)
NO_ID, FORGOTTEN_ID, OMITTED_ID = Struct("no id"), Struct("forgotten id"), Struct("omitted id")


class NeedsIds(RestartSearch):
    pass


class NeedsEagerParties(RestartSearch):
    pass


def require_ids(party: Party) -> None:
    """For a party that seems to have a late message."""
    if any(request is OMITTED_ID for (_, request, _), _ in party.recorded(EXPIRED)):
        raise NeedsIds


def is_late(party: Party, queued: QueuedMessage, fits: bool = False, only_ignored: bool = False) -> Guard:
    """Whether the message is late, supposing that it `fits` the wait. For `only_ignored`, see `wait_ends`."""
    unify = party.machine.context.unify
    expired = [
        (None if request in (NO_ID, OMITTED_ID) else request, both(guard, unify(pattern, queued.term, {})))
        for (pattern, request, ignored), guard in party.recorded(EXPIRED)
        if ignored is t.TRUE or not only_ignored
    ]
    answers_latest = party.records.get(Struct(SENT, (queued.term.args[0], queued.answers)), False)

    def is_awaited() -> Guard:
        return any_of([both(guard, unify(reply, queued.term, {})) for reply, guard in _awaited(party.point)])

    return rule.is_late(fits, expired, queued.answers, answers_latest, is_awaited)


def _awaited(point: Point) -> list[tuple[Term, Guard]]:
    return [(reply, guard) for entry, guard in point.store.family((AWAITED, None)) for reply in entry.args]


def _expired(pattern: Term, request: Term, ignored: Term = t.FALSE) -> Struct:
    return Struct(EXPIRED, (t.canonical(t.plain(pattern)), request, ignored))


def time_out(party: Party, records: Records, has_ids: bool) -> None:
    """All the replies that the party was waiting for expire."""
    for reply in party.at.replies:
        if reply.kind == "receive" and not has_ids:
            add_record(records, _expired(reply.term, OMITTED_ID), reply.guard)
        elif reply.kind == "receive":
            sender, unify = t.plain(reply.term.args[0]), party.machine.context.unify
            named = not t.flags_of(sender) & (t.OPEN | t.PICKED)
            requests = [(id_, both(g, unify(peer, sender, {}))) for (peer, id_), g in party.recorded(SENT) if named]
            for request, guard in [*requests, (NO_ID, negate(any_of([guard for _, guard in requests])))]:
                add_record(records, _expired(reply.term, request), both(reply.guard, guard))


def wait_ends(party: Party, records: Records, senders: Iterable[Term]) -> None:
    """Marks the replies that this wait might have set aside, had the party been eager."""
    unify = party.machine.context.unify
    for (pattern, request, ignored), guard in party.recorded(EXPIRED):
        assert isinstance(pattern, Struct)
        if ignored is t.FALSE and not party.is_eager:
            not_listening = any_of(
                [unless(fits, party.listens_to(s)) for s in senders if (fits := unify(pattern.args[0], s, {}))]
            )
            add_record(records, _expired(pattern, request, t.TRUE), both(guard, not_listening))


def read(records: Records, queued: QueuedMessage) -> None:
    if queued.id is not NO_ID:
        _replace(records, READ, queued.term.args[0], queued.id)


def _replace(records: Records, name: str, peer: Term, value: Term) -> None:
    for old in [old for old in records if old.name == name and old.args[0] is peer]:
        del records[old]
    records[Struct(name, (peer, value))] = True


def answered(party: Party, peer: Term) -> list[tuple[Term, Guard]]:
    """What a message to the peer is in reply to, case by case."""
    cases = [(id_, guard) for (sender, id_), guard in party.recorded(READ) if sender is peer]
    return [*cases, (NO_ID, negate(any_of([guard for _, guard in cases])))]


def send(state: GlobalState, sender: int, receiver: int, message: Struct, records: Records) -> Term:
    """Notes that the message goes, and gives its id. Ids are used again, so that a loop can return to a state."""
    party, peer = state.parties[sender], state.parties[receiver].name
    _note_retry(party, message, records)
    taken = in_use(state, sender, receiver)
    for (pattern, request, ignored), _ in party.recorded(EXPIRED):
        matters = party.machine.theory.expects and request in taken
        if isinstance(request, Struct) and request.name == str(receiver) and not matters:
            add_record(
                records,
                _expired(pattern, FORGOTTEN_ID, ignored),
                records.pop(Struct(EXPIRED, (pattern, request, ignored))),
            )
    ids = (Struct(str(receiver), (n,)) for n in count())
    chosen = next(id_ for id_ in ids if id_ not in taken)
    _replace(records, SENT, peer, chosen)
    return chosen


def send_outside(party: Party, message: Struct, records: Records, peers: Iterable[Term]) -> None:
    """Likewise for an agent with no role. That matters only while a peer's reply is awaited."""
    unify = party.machine.context.unify
    senders = [reply.args[0] for reply, _ in _awaited(party.point) if isinstance(reply, Struct)]
    if party.is_eager:
        _note_retry(party, message, records)
    elif party.machine.context.unknowns and any(unify(s, peer, {}) is not False for peer in peers for s in senders):
        raise NeedsEagerParties


def _note_retry(party: Party, message: Struct, records: Records) -> None:
    """A message that repeats the latest to its receiver may draw a second reply, so all that is awaited expires."""
    if not party.machine.theory.expects:
        return
    unify, receiver = party.machine.context.unify, message.args[1]
    retry = any_of([both(guard, unify(said, message, {})) for (_, said), guard in party.recorded(LATEST_TERM)])
    for reply, guard in _awaited(party.point):
        add_record(records, _expired(reply, NO_ID), both(retry, guard))
    for (peer, said), _ in party.recorded(LATEST_TERM):
        record = Struct(LATEST_TERM, (peer, said))
        add_record(records, record, unless(records.pop(record), unify(peer, receiver, {})))
    records[Struct(LATEST_TERM, (receiver, message))] = True


def meaning(sender: Party, id_: Term) -> Term:
    """All that the rule can tell of one of a party's ids. With no `expects` law, that is whether it is a latest one."""
    if id_ is NO_ID or sender.machine.theory.expects:
        return id_
    return t.TRUE if id_ in [latest for (_, latest), _ in sender.recorded(SENT)] else NO_ID


def own_records(party: Party) -> Iterator[tuple[Struct, Guard]]:
    """A party's records, with each of its ids by its meaning, and without those that hold the ids of others."""
    for record, guard in party.records.items():
        if record.name in (SENT, EXPIRED) and record.args[1] not in (NO_ID, FORGOTTEN_ID, OMITTED_ID):
            yield Struct(record.name, (record.args[0], meaning(party, record.args[1]), *record.args[2:])), guard
        elif record.name != READ:
            yield record, guard


def last_read(state: GlobalState) -> frozenset[tuple[int, Term, Term]]:
    """For each party and peer, the meaning of the id that its next message will answer."""
    read = [(who, args) for who, party in enumerate(state.parties) for args, _ in party.recorded(READ)]
    if not read:
        return frozenset()
    senders = {party.name: party for party in state.parties}
    found = [(who, peer, meaning(senders[peer], id_)) for who, (peer, id_) in read if isinstance(peer, Struct)]
    return frozenset([entry for entry in found if entry[2] is not NO_ID])


def in_use(state: GlobalState, sender: int, receiver: int) -> frozenset[Term]:
    """The ids of this channel that a message, now or later, can be in reply to."""
    ids = [
        *[queued.id for queued, _ in state.queues.get((sender, receiver), ())],
        *[queued.answers for queued, _ in state.queues.get((receiver, sender), ())],
        *[id_ for (peer, id_), _ in state.parties[receiver].recorded(READ) if peer is state.parties[sender].name],
    ]
    return frozenset(ids)
