"""Identifiers and tokens."""

import hashlib
import os
import re
import secrets
import time

from backstay.errors import BackstayError, Code

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def new_id() -> str:
    """A version 7 UUID. These rise with time, so index pages fill in order."""
    clock, noise = f"{time.time_ns() // 1_000_000:012x}", os.urandom(9).hex()
    return f"{clock[:8]}-{clock[8:]}-7{noise[:3]}-8{noise[3:6]}-{noise[6:]}"


def id_within(run_id: str, place: str) -> str:
    """For what a run makes at a place in its log. It is the same however often that is tried."""
    noise = hashlib.sha256(place.encode()).hexdigest()
    return f"{run_id[:15]}{noise[:3]}-8{noise[3:6]}-{noise[6:18]}"


def not_found(noun: str) -> BackstayError:
    """The same answer for what does not exist and what is someone else's."""
    return BackstayError(Code.NOT_FOUND, f"There is no such {noun}.")


def is_id(text: str) -> bool:
    return _UUID.fullmatch(text) is not None


def checked_id(text: str, noun: str) -> str:
    if not is_id(text):
        raise not_found(noun)
    return text


def new_token() -> str:
    return "bst_" + secrets.token_urlsafe(32)


def token_hash(token: str) -> bytes:
    """Tokens are random, so a fast hash without salt gives nothing away."""
    return hashlib.sha256(token.encode()).digest()
