"""Makes the reply to a call of a service. One whose body does not fit the declared type has the status `invalid`.

The test is the model's own, so every reply that a run takes is one that the proof has covered.
"""

from __future__ import annotations

from decimal import Decimal

import msgspec

from planner.importers.openapi import limits
from planner.importers.openapi.located_yaml import json_depth
from planner.importers.openapi.pointers import Json
from planner.importers.services.binding import INVALID, reply_name
from planner.model.logic import terms as t
from planner.model.logic.json_values import NotJson, from_json
from planner.model.logic.terms import Struct, Term
from planner.model.semantics.context import Context
from planner.model.step import forms

_EXACT_JSON = msgspec.json.Decoder(float_hook=Decimal)


def parsed(text: str) -> Json:
    """Its value with exact numbers or, if it is not JSON within the limits, the text itself."""
    if text.count(",") > limits.RESPONSE_COMMAS or json_depth(text) > limits.NESTING:
        return text
    try:
        return _EXACT_JSON.decode(text)
    except (ValueError, ArithmeticError, RecursionError):
        return text


def reply_to(context: Context, call: Struct, status: Term, body: Json) -> tuple[Struct, str | None]:
    """With what is wrong with the body, if that has made it `invalid`."""

    def with_values(status: Term, value: Term) -> Struct:
        return Struct(reply_name(call.name), (call.args[1], call.args[0], status, value))

    _, form = next(forms.selected(context, with_values(status, t.NULL)))
    try:
        reply = with_values(status, from_json(body, form[-1]))
        problem = None if forms.fits(context, reply) is True else forms.mismatch(context, reply)
        return with_values(Struct(INVALID), from_json(body)) if problem else reply, problem
    except NotJson as error:
        return with_values(Struct(INVALID), t.NULL), f"cannot be read: {error}"
