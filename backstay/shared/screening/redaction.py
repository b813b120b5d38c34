"""Replaces what detectors find, in plain text and inside JSON."""

import json
import re
from collections.abc import Sequence

import re2

from backstay.shared.screening.detectors import ASSIGNED_SECRET, Detector

_JSON_START = re.compile(r'\s*+[\[{"]')
_JSON_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*+')
# Whole values, with what stands between them.
_JSON_STRETCH = re.compile(rf'(?:(?:{_JSON_VALUE.pattern})[^"\d-]*+){{1,64}}+')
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
        return self._redact(text, self._suspects(text), found, _DEEPEST)

    def _suspects(self, text: str) -> Sequence[Detector]:
        plain = _NEEDLESS_ESCAPE.sub(_unescaped, text) if "\\" in text else text
        hits = self._clues.Match(plain.encode(errors="replace"))
        if hits is None:
            return self._detectors
        return [self._detectors[index] for index in sorted(hits)[:-1]]

    def _redact(
        self, text: str, suspects: Sequence[Detector], found: list[Detector], depth: int
    ) -> str:
        if suspects and depth and _is_json(text):
            text = _JSON_STRETCH.sub(lambda each: self._redact_values(each[0], found, depth), text)
            suspects = [ASSIGNED_SECRET] if ASSIGNED_SECRET in suspects else []
        for detector in suspects:
            text = _replace(text, detector, found)
        return text

    def _redact_values(self, stretch: str, found: list[Detector], depth: int) -> str:
        """Only the values that hold something are rewritten. A number becomes a string."""

        def rewrite(match: re.Match[str]) -> str:
            token = match[0]
            value = json.loads(token) if "\\" in token else token.strip('"')
            screened = self._redact(value, suspects, found, depth - 1)
            return token if screened == value else _as_json(screened)

        # One clue in a large document must not bring every value before the slow patterns.
        suspects = self._suspects(stretch)
        return _JSON_VALUE.sub(rewrite, stretch) if suspects else stretch


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else "/"


def _is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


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
