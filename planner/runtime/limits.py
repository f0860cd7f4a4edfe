"""The executor's bounds on sizes, counts and waiting times. docs/reference/wire-format.md states each."""

from planner.model import message_limits

BODY_BYTES = message_limits.BODY_BYTES
RESPONSE_BYTES = 1024 * 1024
HEADER_BYTES = 100 * 1024  # for one header of a response
HEADERS = 1_000
NESTING, PARTS = message_limits.NESTING, message_limits.PARTS
DIGITS = 4_000
BRACKETS = 25_000
NAME_CHARACTERS = message_limits.NAME_CHARACTERS
ID_CHARACTERS = 1_000
UNREAD = message_limits.UNREAD
REFUSED = 1_000  # messages that a conversation journals as set aside, from one step to the next
UNREAD_BYTES = 2**20  # past which a conversation holds no more that is early, or of a kind that it never waits for
HELD_MESSAGES, HELD_BYTES = 10_000, 64 * 2**20  # in one journal, of those that no conversation can take yet
HELD_SECONDS = 3600  # after which one that belongs to no conversation may have to make room
OPEN_CONVERSATIONS = 20_000  # on one server; one caller may have half of them
RECENT_CONVERSATIONS = 1_000  # that have ended, and stay in memory for what may still come
HOLD = 20  # seconds for which a request is kept open
PATIENCE = 30.0  # seconds for which a peer that is down is tried
SHUTDOWN_SECONDS = 10  # for which a process that is told to stop waits for the calls that have left
LONGEST_WAIT = 10**9  # seconds; a longer `after` is cut to this, which is 31 years
