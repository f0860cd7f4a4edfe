"""Authenticated encryption (AES-GCM-SIV) of the journal and of a Temporal server's history, and its key file."""

from __future__ import annotations

import base64
import binascii
import hmac
import os
import tempfile
from pathlib import Path

import platformdirs
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

from planner.model.diagnostics import Diagnostic, DylogError

_NONCE_BYTES = 12


class DecryptionFailed(Exception):
    """Encrypted with another key, or changed since."""


class Key:
    def __init__(self, secret: bytes) -> None:
        self._cipher = AESGCMSIV(hmac.digest(secret, b"seal", "sha256"))
        self._digest_key = hmac.digest(secret, b"name", "sha256")

    def encrypt(self, data: bytes, associated_data: bytes) -> bytes:
        """`associated_data` says where the ciphertext belongs, so that it cannot be moved elsewhere."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, associated_data)

    def decrypt(self, ciphertext: bytes, associated_data: bytes) -> bytes:
        try:
            return self._cipher.decrypt(ciphertext[:_NONCE_BYTES], ciphertext[_NONCE_BYTES:], associated_data)
        except (InvalidTag, ValueError, TypeError):
            raise DecryptionFailed from None

    def digest(self, data: bytes) -> str:
        """A keyed digest, which cannot be used to test guesses at the data."""
        return hmac.digest(self._digest_key, data, "sha256").hex()[:32]


def key_file() -> Path:
    return Path(os.environ.get("DYLOG_KEY_FILE") or platformdirs.user_config_path("dylog") / "key")


def load_key(create: bool) -> Key:
    """From DYLOG_KEY or else the key file, which lives apart from the journal."""
    if written := os.environ.get("DYLOG_KEY"):
        return _decode(written.encode(errors="replace"), "DYLOG_KEY")
    path = key_file()
    try:
        if create and not path.exists():
            _create(path)
        return _decode(path.read_bytes(), f"`{path}`")
    except OSError as error:
        hint = "set DYLOG_KEY, or name the key's file in DYLOG_KEY_FILE"
        raise DylogError(Diagnostic(f"cannot use the key `{path}`: {error.strerror}", hint=hint)) from None


def _create(path: Path) -> None:
    """Whole or not at all, and never over a key that another process has just made."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.NamedTemporaryFile(dir=path.parent) as file:
        file.write(base64.b64encode(os.urandom(32)) + b"\n")
        file.flush()
        os.fsync(file.fileno())
        try:
            os.link(file.name, path)
        except FileExistsError:
            return


def _decode(written: bytes, where: str) -> Key:
    try:
        secret = base64.b64decode(written.strip(), validate=True)
    except binascii.Error:
        secret = b""
    if len(secret) != 32:
        raise DylogError(Diagnostic(f"{where} is not 32 bytes in base64", hint="`openssl rand -base64 32` makes a key"))
    return Key(secret)
