"""Hands a resolution to the process that has a conversation, by way of the journal.

The owner answers a request in the transaction that writes its entries, so it is applied once or not at all. A request
expires, since a verdict on one step must not be taken for a later one.
"""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable

import msgspec

from planner.model.diagnostics import Diagnostic, DylogError
from planner.runtime.engine.driver import Driver
from planner.runtime.engine.manual_resolution import Resolution, entries_for
from planner.runtime.journal import entries
from planner.runtime.journal.database import Plaintext
from planner.runtime.journal.store import Journal, Row

_ANSWER_SECONDS = 30
_POLL_SECONDS = 0.05
_decode = msgspec.json.Decoder(Resolution, dec_hook=entries.decode_term).decode


def ask_owner(journal: Journal, row: Row, resolution: Resolution) -> None:
    """Returns once the owner has journalled the resolution. Raises if nothing was recorded."""
    token, expires = secrets.token_hex(8), time.time() + _ANSWER_SECONDS
    with journal.transaction() as db:
        sealed = journal.key.encrypt(entries.encode(resolution), token.encode())
        db.execute("DELETE FROM requests WHERE expires < ?", [time.time() - 3600])  # of commands that were killed
        db.execute("INSERT INTO requests VALUES (?, ?, ?, 0, ?)", [token, row.number, expires, sealed])
    answered = "SELECT sealed FROM requests WHERE token = ? AND answered"
    try:
        while time.time() < expires and not journal.query(answered, token):
            time.sleep(_POLL_SECONDS)
    finally:
        with journal.transaction() as db:
            answer = db.execute(answered, [token]).fetchone()
            db.execute("DELETE FROM requests WHERE token = ?", [token])
    if answer is None:
        raise DylogError(f"another process is running conversation {row.id}, and it did not answer")
    if problems := msgspec.json.decode(journal.decrypt(answer[0], token.encode())):
        raise DylogError([Diagnostic(message, hint=hint) for message, hint in problems])


def answer_requests(journal: Journal, find: Callable[[str], Driver | None]) -> None:
    """For the conversations that `find` knows. The others are some other process's."""
    waiting = """SELECT token, number, id, sealed FROM requests JOIN conversations ON number = conversation
        WHERE NOT answered AND expires > ?"""
    if not journal.query(waiting, time.time()):
        return
    for token, number, conversation, sealed in journal.stage(waiting, time.time()):
        driver = find(conversation)
        if not (driver and driver.log and driver.log.number == number):
            continue
        resolution, new_entries, problems = _decode(journal.decrypt(sealed, token.encode())), [], []
        try:
            new_entries = entries_for(driver.durable, resolution, time.time(), driver.current_job is not None)
        except DylogError as error:
            problems = [(each.message, each.hint) for each in error.diagnostics]
        answer = Plaintext(msgspec.json.encode(problems), token.encode())
        journal.stage("UPDATE requests SET answered = 1, sealed = ? WHERE token = ?", answer, token)
        for entry in new_entries:
            driver.record(entry)
        driver.advance()
