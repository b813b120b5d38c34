"""Whether a rewrite says only what was said. No model is asked: one can be talked round.

A rewrite may leave words out, and change case, punctuation, articles and contractions. It may spell
a term of the vocabulary in place of something like it. It may not add or reorder words, and keeps
every number, date and negation, but for one that the speaker took back at once.
"""

import re
import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher

from speech_service.transcripts import UNSPACED

_TOKEN = re.compile(
    rf"(?:(?<!\w)[-−.])?\d+(?:[.,:/-]\d+)*|(?=\w)[{UNSPACED}]|[^\W\d{UNSPACED}]+|[^\w\s]"
)
_CONTRACTIONS = {
    r"\b(can't|cannot)\b": "can not",
    r"\bwon't\b": "will not",
    r"n't\b": " not",
    r"'m\b": " am",
    r"'re\b": " are",
    r"'ll\b": " will",
    r"'ve\b": " have",
    r"\b(it|that|there|here|what|he|she)'s\b": r"\1 is",
    r"\bgonna\b": "going to",
    r"\bwanna\b": "want to",
}
_QUANTITY = (
    r"[-−.$€£¥]?\d+(?:[.,:/-]\d+)*%?|[%$€£¥零〇一二两三四五六七八九十百千万亿半]"
    r"|zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    r"|(?:thir|four|fif|six|seven|eigh|nine)teen(?:th)?"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)t(?:y|ieth)"
    r"|first|second|third|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf)th"
    r"|hundred|thousand|[mb]illion|dozen|half|quarter|minus|percent"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun|to|yester)day|tomorrow"
    r"|january|february|march|april|may|june|july|august|september|october|november|december"
)
_IS_QUANTITY = re.compile(_QUANTITY).fullmatch
_NEGATIONS = {"no", "not", "never", "none", "nothing", "nobody", "neither", "nor", "without"}
_NEGATIONS |= set("不没沒别無无未非")
_CORRECTION = r"(?:no,|no wait\b|sorry\b|i mean\b|不对|我是说)"
_EDGE = r"(?:(?<![a-z])|(?![a-z]))"
_TAKEN_BACK = re.compile(
    rf"(?:{_EDGE}(?:{_QUANTITY}){_EDGE}[ -]?){{1,8}}+[ ,.-]*(?:{_CORRECTION}[ ,.-]*){{1,3}}"
    rf"(?=(?:{_QUANTITY}){_EDGE})"
)
_ARTICLES = {"a", "an", "the"}
_FILLERS = {"um", "uh", "er", "erm", "ah", "hmm", "like", "so", "well", "you", "know", "i", "mean"}
_FILLERS |= set("嗯呃啊那个就是")
_LIKENESS = 0.7


def why_unfaithful(spoken: str, rewrite: str, vocabulary: Sequence[str] = ()) -> str | None:
    """Completes "The rewrite ...". None if it may be used."""
    spoken, rewrite = _plain(spoken), _plain(rewrite)
    said, written = _words(spoken), _words(rewrite)
    corrected = _words(_TAKEN_BACK.sub(" ", spoken))
    if _quantities(written) not in (_quantities(said), _quantities(corrected)):
        return "changes a number or a date"
    if _negations(spoken) != _negations(rewrite):
        return "adds or drops a negation"
    if not _follows(written, said, [_words(_plain(term)) for term in vocabulary]):
        return "adds or moves words"
    if len(set(written)) < len(set(said) - _FILLERS) / 2:
        return "leaves out too much"
    return None


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    for short, long in _CONTRACTIONS.items():
        text = re.sub(short, long, text)
    return text


def _words(text: str) -> list[str]:
    return [
        token
        for token in _TOKEN.findall(text)
        if token not in _ARTICLES and (token == "%" or unicodedata.category(token[-1])[0] != "P")
    ]


def _quantities(words: list[str]) -> list[str]:
    return list(filter(_IS_QUANTITY, words))


def _negations(text: str) -> int:
    """A stutter counts once, and the "no" of a correction not at all."""
    words = _words(re.sub(rf"{_EDGE}{_CORRECTION}", " ", text))
    stutters = (words[max(0, n - 2) : n] for n in range(len(words)))
    return sum(w in _NEGATIONS and w not in last for w, last in zip(words, stutters, strict=True))


def _follows(written: list[str], said: list[str], terms: list[list[str]]) -> bool:
    """Whether each word, or something like each term, was said after the one before it."""
    place = heard = 0
    while place < len(written):
        fitting = (term for term in terms if term == written[place : place + len(term)])
        term = max(fitting, key=len, default=[])
        for end in range(heard + 1, len(said) + 1):
            if _ends_like(said[heard:end], term) if term else said[end - 1] == written[place]:
                break
        else:
            return False
        place, heard = place + (len(term) or 1), end
    return True


def _ends_like(words: list[str], term: list[str]) -> bool:
    endings = ("".join(words[-count:]) for count in range(1, len(term) + 3))
    return any(SequenceMatcher(None, each, "".join(term)).ratio() >= _LIKENESS for each in endings)
