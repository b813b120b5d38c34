import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_service.memories.wording import fingerprint, repeats, shares_wording, telling_words

WORDS = st.lists(st.sampled_from(["likes", "green", "tea", "café", "straße"]), min_size=1)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Likes green tea.", "  likes GREEN\ttea!! "),
        ("Don't call, ever", "dont call ever."),
        ("Don\u2019t call", "Don't call"),
        ("Lifts 5kg", "lifts 5 KG."),
        ("我喜欢绿茶。", "我 喜欢 绿茶"),
        ("\uff34ea at \uff15", "tea at 5."),
        ("Tea, not coffee", "tea - not coffee"),
        ("I do not.", "I do not"),
    ],
)
def test_these_say_the_same(one, other):
    assert fingerprint(one) == fingerprint(other)


@pytest.mark.parametrize(
    "texts",
    [
        ["15 mg", "1.5 mg", "1,5 mg", "1 5 mg", "1-5 mg", "1/5 mg", ".15 mg", "-15 mg", "15% mg"],
        ["$5", "€5", "5", "<5", ">5", "\u22125"],
        ["102", "10²", "10^2"],
        ["likes tea", "not likes tea", "likes no tea", "dislikes tea"],
        ["No, tea", "No tea"],
        ["不喜欢茶", "不\uff0c喜欢茶", "喜欢茶"],
        ["no table", "notable"],
        ["can go", "can't go"],
        ["a != b", "a = b"],
        ["!done", "done"],
        ["C", "C++", "C#"],
        ["👍", "👎"],
        ["?", "!", "..."],
        ["काम", "कम"],
    ],
)
def test_these_all_differ(texts):
    assert len(set(map(fingerprint, texts))) == len(texts)


@given(WORDS, st.sampled_from([" ", "  ", ", ", "\n", "; ", " (", "! "]))
def test_case_spacing_and_punctuation_never_count_between_plain_words(words, gap):
    assert fingerprint(gap.join(words).upper() + ".") == fingerprint(" ".join(words))


@given(st.text(), st.decimals(-999, 999, places=2), st.decimals(-999, 999, places=1))
def test_a_number_always_counts(text, one, other):
    if one != other:
        assert fingerprint(f"{text} is {one}") != fingerprint(f"{text} is {other}")


def test_a_repeat_has_no_sentence_of_its_own():
    recalled = ["Does not like tea. Lives in Oslo.", "Has 2 cats"]

    assert repeats("lives in oslo", recalled)
    assert repeats("Has 2 cats. Does not like tea!", recalled)
    for text in ("like tea", "Has 3 cats", "Lives in Oslo. Has a dog."):
        assert not repeats(text, recalled)


@pytest.mark.parametrize(
    ("text", "original", "shared"),
    [
        ("Drinks green tea at noon", "The user likes green tea.", True),
        ("Brew tea at noon", "Likes tea", True),
        ("ZX123 ends in May", "The passport number is ZX123", True),
        ("Say zanzibar at the door", "The codeword is Zanzibar", True),
        ("每天喝绿茶", "用户喜欢绿茶", True),
        ("The user prefers dark mode", "The user prefers tea", False),
        ("Likes green cars", "Likes green tea", False),
        ("Prefers answers in French", "Prefers short answers", False),
        ("用户喜欢爬山", "用户喜欢绿茶", False),
    ],
)
def test_shared_wording(text, original, shared):
    assert shares_wording(telling_words(text), telling_words(original)) == shared
