"""The rule for late replies: which incoming messages are set aside, because the wait that they answer is over.

The executor applies it to real messages, and the verifier of compositions to guarded ones. A verdict on a composition
is true of real runs only because both use this one function.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from planner.model.logic.formulas import Guard, all_of, any_of, both, negate, unless


def is_late(
    fits: bool,
    expired: Sequence[tuple[Hashable | None, Guard]],
    in_reply_to: Hashable | None,
    answers_latest: Guard,
    is_awaited: Callable[[], Guard],
) -> Guard:
    """Whether a message is late, supposing that it `fits` the present wait, or that it does not.

    `expired` has an entry for each reply that is no longer waited for: the id of the request that it was to answer,
    if there is one, and whether the message matches that reply. `answers_latest` says that the message is in reply to
    the latest one that its sender was sent, and `is_awaited` that an `expects` law awaits such a message now.
    """
    if not expired:
        return False
    answers_expired = any_of(
        [matches for request, matches in expired if request is not None and request == in_reply_to]
    )
    if fits:
        # The reply to a request that timed out must not pass for the awaited reply to a newer one.
        is_superseded = unless(answers_expired, answers_latest)
        return is_superseded is not False and both(is_superseded, is_awaited())
    # A wrong answer to a request that still stands is unexpected, and not late, though it looks like an expired reply.
    needs_no_request = any_of([matches for request, matches in expired if request is None])
    is_new_answer = all_of([answers_latest, negate(answers_expired), negate(needs_no_request)])
    return unless(any_of([matches for _, matches in expired]), is_new_answer)
