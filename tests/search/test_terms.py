import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_service.search.terms import terms_of


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Tea, TEA and more-tea!", {"tea": 3, "and": 1, "more": 1}),
        ("Straße ＡＢ１", {"strass": 1, "ab1": 1}),
        ("Café İstanbul", {"cafe": 1, "istanbul": 1}),
        ("Painted paintings, книга и книги", {"paint": 2, "книг": 2, "и": 1}),
        ("喝绿茶", {"喝": 1, "绿": 1, "茶": 1, "喝绿": 1, "绿茶": 1}),
        ("用Python写，好", {"用": 1, "python": 1, "写": 1, "好": 1}),
        ("한국 が", {"한": 1, "국": 1, "한국": 1, "が": 1}),
        ("हिन्दी में जवाब।", {"हिन्दी": 1, "में": 1, "जवाब": 1}),
        ("مَرْحَبًا", {"مرحبا": 1}),
        ("😀 \0 …", {}),
    ],
)
def test_terms(text, terms):
    assert terms_of(text) == terms


@given(st.text(), st.sampled_from(["NFC", "NFD", "NFKC"]))
def test_the_form_of_a_text_does_not_change_its_terms(text, form):
    assert terms_of(unicodedata.normalize(form, text)) == terms_of(text)


@given(st.text(), st.text())
def test_a_text_has_the_terms_of_its_parts(first, second):
    assert terms_of(f"{first} {second}") == terms_of(first) + terms_of(second)
