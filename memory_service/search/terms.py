"""The terms under which a text is found."""

import re
import unicodedata
from collections import Counter

# Thai, Lao, kana, Han and Hangul: scripts in which a space does not end every word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
# Devanagari to Sinhala, less the full stops. Their vowels are marks, which `\w` does not match.
_INDIC = "\u0900-\u0963\u0966-\u0dff"
_RUN = re.compile(rf"([{_UNSPACED}]+)|(?:[^\W{_UNSPACED}]|[{_INDIC}])+")
# Accents, and the optional vowels of Hebrew and Arabic: people leave them out of a query.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u064b-\u0652]")


def terms_of(text: str) -> Counter[str]:
    """Words, and in unspaced scripts each character and each pair."""
    terms: Counter[str] = Counter()
    plain = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    for run in _RUN.finditer(unicodedata.normalize("NFC", plain)):
        if characters := run[1]:
            terms.update(characters)
            terms.update(characters[at : at + 2] for at in range(len(characters) - 1))
        else:
            terms[run[0]] += 1
    return terms
