from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.api import answer, refusal

MEMORIES = "/api/agent/memories"


def store(api, text):
    return api.post(MEMORIES, json={"kind": "user-preference", "text": text})


def remember(api, text):
    return answer(store(api, text), 201)["memoryId"]


def search(api, query, **fields):
    return answer(api.post(f"{MEMORIES}/search", json={"query": query, **fields}))["results"]


def found(api, query, **fields):
    return [result["text"] for result in search(api, query, **fields)]


def listed(api):
    return [memory["text"] for memory in answer(api.get(MEMORIES))["memories"]]


@pytest.mark.parametrize(
    "text", ["Tea.", " NUL \0, 😀, 中文 and \u2028\n", "😀", "a" * 16_384], ids=len
)
def test_a_memory_comes_back_as_it_was_given(member, text):
    memory_id = remember(member, text)

    (memory,) = answer(member.get(MEMORIES))["memories"]
    age = datetime.now(UTC) - datetime.fromisoformat(memory.pop("createdAt"))
    assert abs(age) < timedelta(minutes=5)
    given = {"memoryId": memory_id, "kind": "user-preference", "text": text}
    assert memory == given | {"scope": "actor", "sensitive": False, "sources": []}


def test_repeats_give_one_memory_even_at_the_same_time(member):
    with ThreadPoolExecutor(8) as threads:
        ids = set(threads.map(lambda _: remember(member, "Green tea."), range(16)))

    assert [result["memoryId"] for result in search(member, "tea")] == list(ids)
    assert listed(member) == ["Green tea."]


def test_a_blank_or_long_text_is_refused(member):
    for send in (store, lambda api, text: api.post(f"{MEMORIES}/search", json={"query": text})):
        assert refusal(send(member, " \n\u3000")) == (400, "INVALID_INPUT")
        assert refusal(send(member, "é" * 8192 + "a")) == (413, "PAYLOAD_TOO_LARGE")
    assert listed(member) == []


def test_pages_go_newest_first_whatever_changes_between_them(member):
    ids = [remember(member, f"Note {number}") for number in range(6)]

    first = answer(member.get(MEMORIES, params={"limit": 3}))
    answer(member.delete(f"{MEMORIES}/{ids[3]}"))
    remember(member, "Later")
    last = answer(member.get(MEMORIES, params={"limit": 3, "cursor": first["nextCursor"]}))

    assert [memory["memoryId"] for memory in first["memories"] + last["memories"]] == ids[::-1]
    assert "nextCursor" not in last


def test_a_page_holds_fifty_and_a_search_ten_unless_told(member):
    for number in range(51):
        remember(member, f"Note {number}")

    assert len(listed(member)) == 50
    assert [len(found(member, "note", **limit)) for limit in ({}, {"limit": 100})] == [10, 51]
    for limit in (0, 101):
        response = member.post(f"{MEMORIES}/search", json={"query": "note", "limit": limit})
        assert refusal(response) == (400, "INVALID_INPUT")


def test_more_words_rarer_words_and_shorter_texts_rank_higher(member):
    best_first = [
        "likes green tea",
        "likes iced tea",
        "likes green cars",
        "likes green cars more than any other cars",
    ]
    for text in (*best_first, "hates mornings"):
        remember(member, text)

    results = search(member, "green tea")

    assert [result["text"] for result in results] == [*best_first, "hates mornings"]
    scores = [result["score"] for result in results]
    assert scores == sorted(set(scores), reverse=True)
    assert scores[-1] > 0
    assert found(member, "green tea", limit=2) == best_first[:2]


def test_search_ignores_case_accents_and_punctuation(member):
    remember(member, "Meets at the CAFÉ, on Hauptstraße.")
    remember(member, "Meets at the bar, on Main Street.")

    for query in ("café", "Cafe?", "HAUPTSTRASSE", "'; cafe --"):
        assert "CAFÉ" in found(member, query)[0]
    for query in ("%", "😀", "\0"):
        assert len(found(member, query)) == 2


def test_chinese_is_found_by_a_word_inside_a_sentence(member):
    for text in ("我喜欢喝绿茶", "茶杯是绿色的", "请用中文回答"):
        remember(member, text)

    assert found(member, "绿茶", limit=2) == ["我喜欢喝绿茶", "茶杯是绿色的"]
    assert found(member, "中文", limit=1) == ["请用中文回答"]


def test_deleting_erases_the_memory_and_its_terms(mesh, member):
    remember(member, "Black tea.")
    memory_id = remember(member, "Green tea.")
    terms = "SELECT count(*) FROM memory_service.entries WHERE id = $1"
    assert mesh.sql(terms, memory_id) == [(1,)]

    assert answer(member.delete(f"{MEMORIES}/{memory_id}")) == {}

    assert found(member, "green tea") == listed(member) == ["Black tea."]
    assert mesh.sql(terms, memory_id) == [(0,)]
    assert refusal(member.delete(f"{MEMORIES}/{memory_id}")) == (404, "NOT_FOUND")
    assert remember(member, "Green tea.") != memory_id


@pytest.mark.parametrize("tenant", ["default", "acme"])
def test_not_even_an_admin_reaches_or_sways_anothers_memories(mesh, member, tenant):
    memory_id = remember(member, "Green tea.")
    before = search(member, "tea")

    with mesh.admin.new_actor("admin", tenant=tenant) as other:
        assert found(other, "tea") == listed(other) == []
        assert refusal(other.delete(f"{MEMORIES}/{memory_id}")) == (404, "NOT_FOUND")
        assert remember(other, "Green tea.") != memory_id
        remember(other, "More tea, and more tea.")

    assert search(member, "tea") == before
