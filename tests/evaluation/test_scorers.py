import asyncio
import math
import sys
import threading

import numpy as np
import pytest

from backstay import BackstayError
from backstay.client import Citation
from backstay.evaluation import Answer, Case, Score
from backstay.evaluation.scorers import load_scorers
from backstay.evaluation.scoring import apply

SOURCES = (Citation("a", "A", None, None, True), Citation("b", "B", None, None, False))


async def score(spec, output="", expected=None, sources=(), timeout=20, **fields):
    [scorer] = load_scorers([spec], None)
    answer = Answer({"text": output} if isinstance(output, str) else output, sources)
    return await apply(scorer, Case("1", "Hi", expected, fields), answer, timeout)


@pytest.mark.parametrize(
    ("spec", "expected", "right", "wrong"),
    [
        ("exact", "Paris", " Paris\n", "paris"),
        ("exact", "à\xa0b", "a\u0300 b", "àb"),
        ("exact", 42, "42.0", "42 or so"),
        ("exact", {"a": [1]}, {"a": [1.0]}, {"a": [True]}),
        ("exact", {"a": 1}, {"a": 1}, {"a": 1, "b": 2}),
        ("contains", ["straße", 7], "7 STRASSE", "Straße"),
        ("contains", 'say "hi" now', {"a": 'Say "hi"\nnow'}, {"a": 'Say "hi"', "b": "now"}),
        ("exact", True, "true", "1"),
        ("exact", ["a", 1], '["a", 1]', "a, 1"),
        ("contains:a:b", "unused", "xa:b", "unused"),
        ("regex", r"A-\d{4}\b", "It is A-1001.", "A-10011"),
        ("fields", {"a": {"b": None}}, {"a": {"b": None, "c": 1}, "d": 2}, {"a": {}}),
    ],
)
async def test_a_deterministic_scorer_tells_right_from_wrong(spec, expected, right, wrong):
    assert (await score(spec, right, expected)).passed is True
    assert (await score(spec, wrong, expected)).passed is False


async def test_a_field_named_after_the_scorer_comes_before_expected():
    assert (await score("contains", "one", "two", contains="one")).passed


async def test_citations_have_to_be_real_and_the_expected_ones():
    assert (await score("citations", "So [a], as rows[0] and [this](x) say.", "b", SOURCES)).passed
    assert await score("citations", "So [a].", None, SOURCES, citations="a, b") == Score(
        False, 0.5, "Not cited: b"
    )
    assert (await score("citations", "[a, z]", None, SOURCES)).reason == "No source has the id: z"
    assert (await score("citations", "可退[a]，免运费[z]", None, SOURCES)).passed is False
    assert (await score("citations", "So.", None, SOURCES[1:])).passed is False


async def cancels_itself(case, answer):
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    "function",
    [
        lambda *_: 1 / 0,
        lambda *_: sys.exit(0),
        lambda *_: next(iter(())),
        lambda *_: None,
        lambda *_: "no",
        lambda *_: 0.4,
        lambda *_: Score("no"),
        lambda *_: Score(True, math.nan),
        cancels_itself,
    ],
)
async def test_a_scorer_that_goes_wrong_has_not_passed(function):
    result = await score(function)

    assert result.passed is None
    assert "Error" in result.reason or "Exit" in result.reason


async def test_a_stuck_scorer_is_left_behind():
    release = threading.Event()

    assert await score(lambda *_: release.wait(), timeout=0.05) == Score(
        None, reason="It took over 0.05 s."
    )
    release.set()


async def test_numpy_scalars_become_plain():
    result = await score(lambda *_: Score(np.float32(1) > 0, np.float32(0.5)))

    assert (result.passed, type(result.value)) == (True, float)


@pytest.mark.parametrize(
    ("specs", "problem"),
    [
        ([], "Name a scorer"),
        (["exakt"], "There is no scorer"),
        (["exact", "exact"], "Two scorers"),
        (["regex:("], "RE2"),
        (["absent.py:f"], "There is no file"),
        ([lambda answer: True], r"has to take \(case, answer\)"),
    ],
)
def test_a_scorer_that_cannot_work_is_refused(specs, problem):
    with pytest.raises(BackstayError, match=problem):
        load_scorers(specs, None)
