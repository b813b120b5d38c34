"""Whether a rewrite says only what was said. No model is asked: one can be talked round.

A rewrite may leave words out, and change case, punctuation, articles and contractions. It may spell
a term of the vocabulary in place of something like it. It may not add or reorder words, and keeps
every number, date and negation, but for one that the speaker took back at once. It keeps the word
after a number too, which may be its unit or a part of it.
"""

import re
import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from speech_service.transcripts import UNSPACED

_CHINESE_DAY = (
    "大?[今明昨前后後][天日晚早年]|[上下本这]{0,2}个?(?:周|週|星期|礼拜)[一二三四五六日天末]"
)
_LETTER = rf"[^\W\d{UNSPACED}]"
_TOKEN = re.compile(
    rf"(?:(?<!{_LETTER}|\d)[-−.])?\d+(?:[.,:/-]\d+)*|[-−][$€£¥]|{_CHINESE_DAY}"
    rf"|(?=\w)[{UNSPACED}]|{_LETTER}+|[^\w\s]"
)
_CONTRACTIONS = {
    r"\b(can'?t|cannot)\b": "can not",
    r"\bwon'?t\b": "will not",
    r"n't\b": " not",
    r"\b(do|does|did|is|are|was|were|has|have|had|[cw]ould|should)nt\b": r"\1 not",
    r"'m\b": " am",
    r"'re\b": " are",
    r"'ll\b": " will",
    r"'ve\b": " have",
    r"\b(it|that|there|here|what|he|she)'s\b": r"\1 is",
    r"\bgonna\b": "going to",
    r"\bwanna\b": "want to",
}
_QUANTITY = (
    rf"[-−.$€£¥]?\d+(?:[.,:/-]\d+)*%?|%|[-−]?[$€£¥]|{_CHINESE_DAY}"
    r"|[零〇一二两三四五六七八九十百千万亿半负幺俩廿壹贰叁肆伍陆柒捌玖拾佰仟兩萬億負]"
    r"|zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    r"|(?:thir|four|fif|six|seven|eigh|nine)teen(?:th)?"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)t(?:y|ieth)"
    r"|first|second|third|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf)th"
    r"|(?:hundred|thousand|(?:m|b|tr)illion|dozen)s?|half|quarter|percent"
    r"|minus|negative|twice|double|triple"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun|to|yester)day|tomorrow|tonight"
    r"|january|february|march|april|may|june|july|august|september|october|november|december"
)
_IS_QUANTITY = re.compile(_QUANTITY).fullmatch
_NEGATIONS = {"no", "not", "never", "none", "nothing", "nobody", "neither", "nor", "without"}
_NEGATIONS |= {"non", "nowhere", "unless", "except", *"不没沒别別無无未非勿莫否甭"}
_CORRECTION = r"(?:no,|no wait\b|sorry\b|i mean\b|不对|我是说)"
_EDGE = r"(?:(?<![a-z])|(?![a-z]))"
_TAKEN_BACK = re.compile(
    rf"(?:{_EDGE}(?:{_QUANTITY}){_EDGE}[ -]?){{1,8}}+[ ,.-]*(?:{_CORRECTION}[ ,.-]*){{1,3}}"
    rf"(?=(?:{_QUANTITY}){_EDGE})"
)
# Only one that is set off from its sentence: "this is no wait" and "数字不对" correct nothing.
_ASIDE = re.compile(r"(?<=[,.。—]) ?(?:no,? wait|no|不对) ?(?=[,.。—])")
_STUTTER = re.compile(r"(?<!\S)((?:\S+ ){1,3})\1+")
_ARTICLES = {"a", "an", "the"}
_FILLERS = {"um", "uh", "er", "erm", "ah", "hmm", "like", "so", "well", "you", "know", "i", "mean"}
_FILLERS |= {"actually", "basically", *"嗯呃啊那个就是"}
_LIKENESS = 0.7
_REPLACEMENT_CHARACTERS = 100


def why_unfaithful(spoken: str, rewrite: str, vocabulary: Sequence[str] = ()) -> str | None:
    """Completes "The rewrite ...". None if it may be used."""
    spoken, rewrite = _plain(spoken), _plain(rewrite)
    said, written = _words(spoken), _words(rewrite)
    corrected = _words(_without_corrections(spoken, set(written)))
    terms = [_words(_plain(term)) for term in vocabulary]
    if not any(_keeps_amounts(written, each, terms) for each in (said, corrected)):
        return "changes a number or a date"
    if _negations(written) not in (_negations(said), _negations(corrected)):
        return "adds or drops a negation"
    if not _follows(written, said, terms):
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


def _without_corrections(spoken: str, written: set[str]) -> str:
    """The "no" of "Bob, no, Alice" may go only if Alice stays."""

    def unless_ignored(aside: re.Match[str]) -> str:
        after = _words(aside.string[aside.end() : aside.end() + _REPLACEMENT_CHARACTERS])
        following = (word for word in after if word not in _FILLERS)
        return " " if next(following, None) in written else aside[0]

    return _ASIDE.sub(unless_ignored, _TAKEN_BACK.sub(" ", spoken))


def _keeps_amounts(written: list[str], said: list[str], terms: list[list[str]]) -> bool:
    now, before = _amounts(written), _amounts(said)
    respelled = {term[0] for term in terms if term}
    return len(now) == len(before) and all(
        new == old or (new[0] == old[0] and new[1] in respelled)
        for new, old in zip(now, before, strict=True)
    )


def _amounts(words: list[str]) -> list[tuple[str, str]]:
    """Each quantity, with the word after it."""
    pairs = pairwise([*(word for word in words if word not in _FILLERS), ""])
    return [pair for pair in pairs if _IS_QUANTITY(pair[0])]


def _negations(words: list[str]) -> list[str]:
    """A stutter counts once."""
    fluent = _STUTTER.sub(r"\1", "".join(f"{word} " for word in words if word not in _FILLERS))
    return [word for word in fluent.split() if word in _NEGATIONS]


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
