"""When two texts say the same, and when one may have been made from the other."""

import re
import unicodedata
from collections.abc import Iterable

# Thai, Lao, kana and Han, in which spaces mean nothing.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\U00020000-\U000323af"
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
# Full NFKC would make 102 of ten squared.
_NARROWED = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2019: "'", 0x2013: "-"}
_TOKEN = re.compile(
    rf"""
    (?P<number> (?:(?<!\w)[-.]{{1,2}})? \d+ (?: \s? [^\w\s] \s? \d+ )* )
    | (?P<word> [{_UNSPACED}] | (?:[^\W\d_{_UNSPACED}] | (?<=[^\W\d])'(?=[^\W\d]))+ )
    | (?P<sign> (?<![\w!])!(?=\w) | !(?==) | [%‰\#&@/] )
    | (?P<other> \S )
    """,
    re.VERBOSE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|[。\uff01\uff1f\n]")
_NEGATION = re.compile(
    "no|not|never|nor|none|cannot|(ca|did|does|do|is|should|wo)nt|non|nein|nicht|kein|nie|pas|"
    "jamais|não|nunca|niet|nee|не|нет|[不没沒别別无無非勿未否안]"
)

# Words that any two memories may share.
_COMMON_WORDS = """
a about after all also always am an and answer answers any anything are as at be because been
before but by can could did dislikes do does doesnt dont enjoys every everything favorite
favourite for from had has hates have he her him his i if im in instead is it its like liked
likes love loves me more most my need needs never no not of on only or our over please prefer
preferably preference preferences preferred prefers rather really remember replies reply
response responses said says she should so something sometimes than that the their them then
there they this to use user users uses using usually very want wants was we were what when
whenever which who will with would you your
"""
_COMMON = frozenset(_COMMON_WORDS.split())
_COMMON_UNSPACED = re.compile(
    "用户|用戶|喜欢|喜歡|偏好|希望|回答|回复|使用|ユーザー|好き|好む|です|ます|[我他她你的了是在请請不]"
)
# A longer word is rarely shared by chance.
_TELLING_LENGTH = 8


def fingerprint(text: str) -> str:
    """The same for texts that differ only in case, spacing and punctuation.

    Punctuation counts within a number, as in 1.5, and after a negation, as in "No, tea".
    """
    tokens: list[str] = []
    paused = False
    for found in _TOKEN.finditer(" ".join(_plain(text).split())):
        token = found[0].replace("'", "") if found.lastgroup == "word" else found[0]
        if found.lastgroup == "other" and unicodedata.category(token[0]).startswith("P"):
            paused = paused or token not in "-\"'"
            continue
        if paused and tokens and _NEGATION.fullmatch(tokens[-1]):
            tokens.append(",")
        tokens.append(token)
        paused = False
    return " ".join(tokens) or text.strip()


def repeats(text: str, originals: Iterable[str]) -> bool:
    """Whether each sentence of the text is one of theirs."""
    known = {
        fingerprint(part) for original in originals for part in (original, *_sentences(original))
    }
    return fingerprint(text) in known or all(fingerprint(s) in known for s in _sentences(text))


def telling_words(text: str) -> frozenset[str]:
    """Its words but the common ones, and in unspaced scripts its pairs of characters."""
    words: set[str] = set()
    for part in _COMMON_UNSPACED.split(_plain(text).replace("'", "")):
        for run in re.findall(rf"[{_UNSPACED}]+|[^\W{_UNSPACED}]+", part):
            if _IS_UNSPACED.match(run):
                words.update(run[at : at + 2] for at in range(max(len(run) - 1, 1)))
            else:
                words.add(run)
    return frozenset(words - _COMMON)


def shares_wording(words: frozenset[str], original: frozenset[str]) -> bool:
    """Two of the original's words, its only one, or one that is long or a number or code."""
    shared = words & original
    return len(shared) >= (1 if len(original) == 1 else 2) or any(
        len(word) >= _TELLING_LENGTH or (len(word) > 2 and not word.isalpha()) for word in shared
    )


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text).translate(_NARROWED).casefold()


def _sentences(text: str) -> list[str]:
    return [part for part in _SENTENCE_END.split(text) if part.strip()] or [text]
