"""The ids of messages and calls.

Peers deduplicate by id, and journals store ids, so an id must come out the same whenever a conversation is replayed.
It is a path that ends in a counter:

    CONVERSATION/SENDER/RECEIVER/N   the Nth message of a plan or a BDI agent to one receiver
    CONVERSATION/AGENT/N             the Nth action of an agent, or the Nth message or call of a capsule
    REQUEST/N                        the Nth reply to a request, if the peer gave it no id
"""


def message_id(*path: object) -> str:
    return "/".join(map(str, path))


def with_counter(earlier: str, number: int) -> str:
    """Another id of the same series. This is faster than printing the agents' names again."""
    return f"{earlier.rpartition('/')[0]}/{number}"
