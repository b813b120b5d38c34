"""The terms under which a text is found."""

import re
import unicodedata
from collections import Counter

from Stemmer import Stemmer

# Thai, Lao, kana, Han and Hangul: scripts in which a space does not end every word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
# Devanagari to Sinhala, less the full stops. Their vowels are marks, which `\w` does not match.
_INDIC = "\u0900-\u0963\u0966-\u0dff"
_RUN = re.compile(rf"([{_UNSPACED}]+)|(?:[^\W{_UNSPACED}]|[{_INDIC}])+")
# Accents, and the optional vowels of Hebrew and Arabic: people leave them out of a query.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u064b-\u0652]")

# The script chooses the stemmer, so that a text and a query always agree. A stemmer leaves words
# of other scripts alone. Neither may be shared between threads.
_ENGLISH, _RUSSIAN = Stemmer("english"), Stemmer("russian")


def terms_of(text: str) -> Counter[str]:
    """The stems of words, and in unspaced scripts each character and each pair."""
    terms: Counter[str] = Counter()
    plain = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    for run in _RUN.finditer(unicodedata.normalize("NFC", plain)):
        if characters := run[1]:
            terms.update(characters)
            terms.update(characters[at : at + 2] for at in range(len(characters) - 1))
        else:
            terms[(_ENGLISH if run[0].isascii() else _RUSSIAN).stemWord(run[0])] += 1
    return terms


# They make a question, and say nothing of its subject. In a small scope they can be rare, and
# so would pass for important.
FUNCTION_TERMS = frozenset(
    terms_of(
        "a about after all also am an and any are as at be been before being both but by can "
        "could d did do does doing during for from had has have he her him his how i if in into "
        "is it its ll m me my of on or our re s she should so some t than that the their them "
        "then there these they this those to us ve was we were what when where which while who "
        "whom whose why will with would you your"
    )
)
