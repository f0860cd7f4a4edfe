"""The local steps of client.dylog."""

import base64
import hashlib
import secrets

ACCESS_TOKENS = {}


def random():
    return secrets.token_urlsafe(32)


def s256(verifier):
    return base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")


def store(server, access_token):
    ACCESS_TOKENS[str(server)] = access_token
