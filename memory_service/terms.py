"""The terms under which a text is found."""

import re
import unicodedata
from collections import Counter

# Thai, Lao, kana, Han and Hangul: scripts in which a space does not end every word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
_RUN = re.compile(rf"([{_UNSPACED}]+)|[^\W{_UNSPACED}]+")


def terms_of(text: str) -> Counter[str]:
    """Words, and in unspaced scripts each character and each pair."""
    terms: Counter[str] = Counter()
    for run in _RUN.finditer(unicodedata.normalize("NFKC", text).casefold()):
        if characters := run[1]:
            terms.update(characters)
            terms.update(characters[at : at + 2] for at in range(len(characters) - 1))
        else:
            terms[run[0]] += 1
    return terms
