"""What was heard, and its forms as text and subtitles."""

import html
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from msgspec import Struct

LONGEST_UTTERANCE_SECONDS = 30  # What Whisper takes at once.

# Scripts that are written without spaces, and their punctuation.
UNSPACED = "\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_UNSPACED = re.compile(f"[{UNSPACED}]")
_LINE_CHARACTERS = 42
_ARROW = re.compile("--+>")  # In SRT it would make a line into a cue's times.


class Hints(Struct, frozen=True):
    language: str = ""  # Empty has it detected.
    vocabulary: tuple[str, ...] = ()
    timestamps: bool = False  # Otherwise the utterance is one segment.
    hurry: bool = False  # A partial, which will soon be replaced.

    @classmethod
    def of(cls, given: dict[str, Any], *, timestamps: bool = False) -> Self:
        """From an operation's input."""
        return cls(given.get("language", ""), tuple(given.get("vocabulary", ())), timestamps)


class Segment(Struct, frozen=True, omit_defaults=True):
    start: float
    end: float
    text: str
    confidence: float | None = None


class Heard(Struct, frozen=True):
    segments: tuple[Segment, ...] = ()
    language: str = ""

    @property
    def text(self) -> str:
        return joined(segment.text for segment in self.segments)

    @property
    def confidence(self) -> float | None:
        known = (each.confidence for each in self.segments if each.confidence is not None)
        return min(known, default=None)

    def later_by(self, seconds: float) -> "Heard":
        segments = (
            Segment(round(s.start + seconds, 3), round(s.end + seconds, 3), s.text, s.confidence)
            for s in self.segments
        )
        return Heard(tuple(segments), self.language)


def gap(before: str, after: str) -> str:
    """What goes between two pieces of running text."""
    ends = before[-1:] + after[:1]
    spaced = len(ends) == 2 and not any(map(str.isspace, ends)) and not _UNSPACED.search(ends)
    return " " if spaced else ""


def joined(texts: Iterable[str]) -> str:
    parts = [""]
    for text in filter(None, texts):
        parts.append(gap(parts[-1], text) + text)
    return "".join(parts)


def as_srt(segments: Sequence[Segment]) -> str:
    cues = enumerate(_cues(segments, ","), 1)
    return "".join(f"{n}\n{times}\n{_ARROW.sub('->', text)}\n\n" for n, (times, text) in cues)


def as_vtt(segments: Sequence[Segment]) -> str:
    cues = _cues(segments, ".")
    return "WEBVTT\n\n" + "".join(
        f"{times}\n{html.escape(text, False)}\n\n" for times, text in cues
    )


def _cues(segments: Sequence[Segment], point: str) -> Iterator[tuple[str, str]]:
    for segment in segments:
        if lines := textwrap.wrap(" ".join(segment.text.split()), _LINE_CHARACTERS):
            yield (
                f"{_clock(segment.start, point)} --> {_clock(segment.end, point)}",
                "\n".join(lines),
            )


def _clock(seconds: float, point: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{milliseconds:03}"
