"""Checks that a webhook is recent and was signed by its peer: with an HMAC, or as Standard Webhooks allows, Ed25519.

No error here repeats anything from the request, or a secret.
"""

from __future__ import annotations

import base64
import hmac
import re
from collections.abc import Mapping
from contextlib import suppress

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from planner.model.diagnostics import DylogError
from planner.runtime.engine.refusal import Refusal
from planner.runtime.transports.peers_file import Header, Webhooks

_PLACEHOLDER = re.compile(r"(\{\w*\})")
_SECONDS = re.compile(r"[0-9]{1,15}")
_MOST_SIGNATURES = 16  # in one header, since each may cost a check of Ed25519


class Verifier:
    def __init__(self, peer: str, settings: Webhooks) -> None:
        self._settings = settings
        self._signed = _PLACEHOLDER.split(settings.signed or ("{timestamp}.{body}" if settings.timestamp else "{body}"))
        self._keys: list[bytes] = []
        self._public_keys: list[Ed25519PublicKey] = []
        needed = {"{body}", "{timestamp}"} if settings.timestamp else {"{body}"}
        allowed = needed | {"{id}"} if isinstance(settings.id, Header) else needed
        if not needed <= set(self._signed[1::2]) <= allowed:
            raise DylogError(
                f"the webhooks of {peer}: `signed` must have {' and '.join(sorted(needed))}; it may have {{timestamp}} "
                "only with a `timestamp`, and {id} only if `id` is a header"
            )
        assert isinstance(settings.secret, list)
        try:
            for secret in settings.secret:
                self._add_key(str(secret))
        except ValueError:
            raise DylogError(f"the webhook secret of {peer} is not `whsec_` or `whpk_` and a key in base64") from None

    def _add_key(self, secret: str) -> None:
        if self._settings.scheme != "standard":
            self._keys.append(_bytes(secret))
        elif secret.startswith("whpk_"):
            self._public_keys.append(Ed25519PublicKey.from_public_bytes(_from_base64(secret.removeprefix("whpk_"))))
        elif key := _from_base64(secret.removeprefix("whsec_")):
            self._keys.append(key)
        else:
            raise ValueError

    def check(self, headers: Mapping[str, str], body: bytes, now: float) -> None:
        """The names of the headers are in small letters."""
        settings, parts = self._settings, {"{body}": body}
        if settings.timestamp:
            timestamp = header_value(headers, settings.timestamp)
            if not _SECONDS.fullmatch(timestamp):
                raise Refusal(401, f"the header {settings.timestamp.header} gives no timestamp")
            parts["{timestamp}"] = timestamp.encode()
        if isinstance(settings.id, Header):
            parts["{id}"] = _bytes(header_value(headers, settings.id))
        content = b"".join([parts.get(piece, piece.encode()) for piece in self._signed])
        if not self._is_signed(content, headers.get(settings.header.lower(), "")):
            raise Refusal(401, f"the header {settings.header} has no valid signature")
        if settings.timestamp and abs(now - int(timestamp)) > settings.tolerance:
            raise Refusal(401, f"the timestamp is more than {settings.tolerance:g} seconds from now")

    def _is_signed(self, content: bytes, header: str) -> bool:
        settings = self._settings
        expected = [hmac.digest(key, content, settings.algorithm) for key in self._keys]
        for written in _items(header, settings.prefix):
            with suppress(ValueError):
                given = bytes.fromhex(written) if settings.encoding == "hex" else _from_base64(written)
                if any(hmac.compare_digest(given, digest) for digest in expected):
                    return True
        for key in self._public_keys:
            for written in _items(header, "v1a,"):
                with suppress(ValueError, InvalidSignature):
                    key.verify(_from_base64(written), content)
                    return True
        return False


def header_value(headers: Mapping[str, str], place: Header) -> str:
    """Empty if there is none."""
    value = headers.get(place.header.lower(), "")
    return next(iter(_items(value, place.prefix)), "") if place.prefix else value.strip()


def _items(header: str, prefix: str) -> list[str]:
    return re.findall(rf"(?<![^\s,;]){re.escape(prefix)}([^\s,;]+)", header)[:_MOST_SIGNATURES]


def _from_base64(text: str) -> bytes:
    text = text.rstrip("=")
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
