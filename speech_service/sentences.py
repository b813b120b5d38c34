"""Cuts text into what a voice says in one go. Its time and memory grow faster than its text."""

import re

LONGEST_SENTENCE = 300

# A stop after an initial or a title ends nothing.
_END = re.compile(r"(?<!\b[A-Z])(?<!\b[DM][rs])(?<!\bMrs)[.!?…]+[\"'”’)]*\s|[。！？\n]")
_BREATHS = (re.compile(r".*(?:[,;:]\s|[，；：、])", re.DOTALL), re.compile(r".*\s", re.DOTALL))


def take_sentences(text: str) -> tuple[list[str], str]:
    """The whole sentences of a text that is still arriving, and the rest."""
    found: list[str] = []
    start = 0
    while True:
        stop = start + LONGEST_SENTENCE
        if match := _END.search(text, start, stop):
            stop = match.end()
        elif stop >= len(text):
            return found, text[start:]
        elif match := _BREATHS[0].match(text, start, stop) or _BREATHS[1].match(text, start, stop):
            stop = match.end()
        if any(map(str.isalnum, sentence := text[start:stop].strip())):
            found.append(sentence)
        start = stop


def sentences(text: str) -> list[str]:
    return take_sentences(text + "\n")[0]
