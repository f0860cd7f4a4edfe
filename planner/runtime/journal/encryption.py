"""Authenticated encryption (AES-GCM-SIV) of the journal and of a Temporal server's history, and its key file.

The file, or DYLOG_KEY, may list several keys, the newest first. A journal is under one of them at a time.
"""

from __future__ import annotations

import base64
import binascii
import hmac
import os
import shutil
import tempfile
from contextlib import suppress
from copy import copy
from pathlib import Path

import filelock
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

    def proof(self) -> bytes:
        """What a journal stores to know its key by. It holds the key of the digests, which outlives a rotation."""
        return self.encrypt(self._digest_key, b"key")

    def with_digests_of(self, proof: bytes) -> Key:
        """Raises DecryptionFailed if the proof is another key's. Before version 3 of the journal a proof is empty."""
        key = copy(self)
        key._digest_key = self.decrypt(proof, b"key") or self._digest_key
        return key


def key_of(proof: bytes) -> Key | None:
    for key in load_keys(create=False):
        with suppress(DecryptionFailed):
            return key.with_digests_of(proof)
    return None


def successor(old: Key) -> Key:
    """The first of the keys. If that is `old`, a new one is put before it in the key file."""
    with suppress(DecryptionFailed):
        load_keys(create=False)[0].with_digests_of(old.proof())
        if os.environ.get("DYLOG_KEY"):
            hint = "put a new key before it, with a comma between, and restart what uses the journal"
            raise DylogError(Diagnostic("the journal already has the first key of DYLOG_KEY", hint=hint))
        _prepend_key(key_file().resolve())
    new = load_keys(create=False)[0]
    return new.with_digests_of(new.encrypt(old._digest_key, b"key"))


def key_file() -> Path:
    return Path(os.environ.get("DYLOG_KEY_FILE") or platformdirs.user_config_path("dylog") / "key")


def load_keys(create: bool) -> list[Key]:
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
        file.write(_new_line())
        file.flush()
        os.fsync(file.fileno())
        try:
            os.link(file.name, path)
        except FileExistsError:
            return


def _new_line() -> bytes:
    return base64.b64encode(os.urandom(32)) + b"\n"


def _prepend_key(path: Path) -> None:
    """The old keys stay, for backups and other journals. The new one is on disk before anything depends on it."""
    try:
        with filelock.FileLock(f"{path}.lock"), tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(_new_line() + path.read_bytes())
            file.flush()
            os.fsync(file.fileno())
            shutil.copymode(path, file.name)
            if os.name == "posix":  # root may rotate the key of a service
                os.chown(file.name, path.stat().st_uid, path.stat().st_gid)
            os.replace(file.name, path)
        if os.name == "posix":
            os.fsync(folder := os.open(path.parent, os.O_RDONLY))
            os.close(folder)
    except OSError as error:
        hint = "put a new key on its first line yourself, and keep the old one below"
        raise DylogError(Diagnostic(f"cannot add a key to `{path}`: {error.strerror}", hint=hint)) from None


def _decode(written: bytes, where: str) -> list[Key]:
    return [_decode_one(word, where) for word in written.replace(b",", b" ").split() or [b""]]


def _decode_one(written: bytes, where: str) -> Key:
    try:
        secret = base64.b64decode(written, validate=True)
    except binascii.Error:
        secret = b""
    if len(secret) != 32:
        raise DylogError(Diagnostic(f"{where} is not 32 bytes in base64", hint="`openssl rand -base64 32` makes a key"))
    return Key(secret)
