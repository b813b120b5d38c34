"""The digest of a request, without hashing again what the one before it began with."""

import hashlib


class RunningDigest:
    __slots__ = ("_head", "_parts", "_state")

    def __init__(self) -> None:
        self._head = b""
        self._parts: list[bytes] = []

    def of(self, head: bytes, parts: list[bytes], *rest: bytes) -> bytes:
        """SHA-256 over the head, each part with a comma after it, and the rest."""
        state = hashlib.sha256(head)
        if parts:
            known = len(self._parts)
            if state.digest() != self._head or parts[:known] != self._parts:
                self._head, self._state, known = state.digest(), state, 0
            for part in parts[known:]:
                self._state.update(part + b",")
            self._parts, state = parts, self._state.copy()
        for each in rest:
            state.update(each)
        return state.digest()
