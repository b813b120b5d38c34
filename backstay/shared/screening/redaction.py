"""Replaces what detectors find, in plain text and inside JSON."""

import json
import re
from collections.abc import Sequence

import re2

from backstay.shared.screening.detectors import ASSIGNED_SECRET, Detector

_JSON_START = re.compile(r'\s*+[\[{"]')
_JSON_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*+')
# The escapes that can spell part of a value.
_NEEDLESS_ESCAPE = re.compile(r"\\\\{0,7}(?:/|u00([2-7][0-9a-fA-F]))")
# JSON may be held in a string of JSON. Anything deeper is screened as plain text.
_DEEPEST = 3


class Redactor:
    """One pass of RE2 looks for every clue at once, and on clean text is all that happens."""

    def __init__(self, detectors: Sequence[Detector]) -> None:
        self._detectors = detectors
        self._clues = re2.Set.SearchSet()
        # The last always matches. So no answer means that RE2 gave up, and not that all is clean.
        for clue in (*(each.clue for each in detectors), "^"):
            self._clues.Add(clue)
        self._clues.Compile()

    def redact(self, text: str, found: list[Detector]) -> str:
        """Adds to `found` for each value replaced."""
        plain = _NEEDLESS_ESCAPE.sub(_unescaped, text) if "\\" in text else text
        hits = self._clues.Match(plain.encode(errors="replace"))
        if hits is None:
            return _redact(text, self._detectors, found, _DEEPEST)
        suspects = [self._detectors[index] for index in sorted(hits)[:-1]]
        return _redact(text, suspects, found, _DEEPEST) if suspects else text


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else "/"


def _redact(text: str, detectors: Sequence[Detector], found: list[Detector], depth: int) -> str:
    if depth and _is_json(text):
        return _redact_json(text, detectors, found, depth)
    for detector in detectors:
        text = _replace(text, detector, found)
    return text


def _is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def _redact_json(
    text: str, detectors: Sequence[Detector], found: list[Detector], depth: int
) -> str:
    """Only the values that hold something are rewritten. A number becomes a string."""

    def rewrite(match: re.Match[str]) -> str:
        token = match[0]
        value = json.loads(token) if "\\" in token else token.strip('"')
        screened = _redact(value, detectors, found, depth - 1)
        return token if screened == value else _as_json(screened)

    text = _JSON_VALUE.sub(rewrite, text)
    return _replace(text, ASSIGNED_SECRET, found) if ASSIGNED_SECRET in detectors else text


def _as_json(value: str) -> str:
    """A lone surrogate, which JSON may spell and UTF-8 cannot hold, goes back to its escape."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _replace(text: str, detector: Detector, found: list[Detector]) -> str:
    def replacement(match: re.Match[str]) -> str:
        if not detector.confirm(match["value"]):
            return match[0]
        found.append(detector)
        start, end = match.span("value")
        return f"{text[match.start() : start]}[REDACTED:{detector.name}]{text[end : match.end()]}"

    return detector.pattern.sub(replacement, text)
