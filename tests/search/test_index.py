import asyncio
from functools import partial

import asyncpg
import pytest

from backstay.shared.ids import new_id
from memory_service.search import Entry, space
from memory_service.search.searching import Effort
from tests.search.support import (
    ADD,
    REMOVE,
    ScriptedEmbeddings,
    add,
    found,
    index_of,
    rows_in,
)


async def test_more_words_rarer_words_and_shorter_texts_rank_higher(storage):
    index = index_of(storage)
    best_first = ["green teas", "iced tea", "green cars", "green cars and other cars"]
    await add(index, "mornings", *reversed(best_first))

    assert await found(index, "Green tea") == best_first


async def test_chinese_and_japanese_are_found_by_a_word_inside_a_sentence(storage):
    index = index_of(storage)
    await add(index, "茶杯是绿色的", "我喜欢喝绿茶", "会議の議事録を書く", "東京に住んでいます")

    assert await found(index, "绿茶") == ["我喜欢喝绿茶", "茶杯是绿色的"]
    assert await found(index, "議事録") == ["会議の議事録を書く"]


async def test_a_match_lends_to_its_neighbours_in_its_own_group_alone(storage):
    index = index_of(storage)
    for text in ("far", "hello", "right", "Where is the key?", "Under the mat.", "thanks", "bye"):
        await add(index, text, group="talk")
        await add(index, "elsewhere", group="other")
        await add(index, "theirs", group="talk", scope="theirs")

    ranked = await found(index, "key")

    assert ranked[:3] == ["Where is the key?", "Under the mat.", "thanks"]
    assert set(ranked[3:]) == {"hello", "right"}


async def test_scores_tell_nothing_of_another_scope(storage):
    index = index_of(storage, ScriptedEmbeddings())
    await add(index, "green tea", "a green car", "an old dog", group="talk")
    search = partial(index.search, ["mine"], "green beverage", 10, tenant="default", actor_id="a")
    alone = await search()

    await add(index, *["green beverage"] * 150, group="talk", scope="theirs")

    assert len(alone) == 3
    assert await search() == alone


async def test_entries_change_only_with_their_owners_rows(storage):
    index = index_of(storage, ScriptedEmbeddings())
    (kept,) = await add(index, "kept tea")
    entry = Entry(new_id(), "mine", "default", "lost tea")

    await index.add(ADD, [], entries=[entry])
    with pytest.raises(asyncpg.DivisionByZeroError):
        await index.add(f"{ADD} 1 / (count(*) - 1) FROM new_entries", [entry.id], entries=[entry])
    with pytest.raises(asyncpg.DivisionByZeroError):
        await index.remove(f"{REMOVE} 1 / (count(*) - 1) FROM old_entries", [kept])

    assert await found(index, "tea") == ["kept tea"]


async def test_removal_leaves_nothing_even_while_entries_are_being_embedded(storage):
    model = ScriptedEmbeddings()
    index = index_of(storage, model)

    async def come_and_go(number):
        entry = Entry(new_id(), "mine", "default", f"tea tea {number}?", "group")
        adding = asyncio.create_task(index.add(ADD, [entry.id], entries=[entry]))
        is_stored = partial(rows_in, storage, f"entries WHERE id = '{entry.id}'")
        while not await is_stored():
            assert not adding.done() or await is_stored()
        await asyncio.gather(index.remove(REMOVE, [entry.id]), adding)

    await asyncio.gather(*map(come_and_go, range(20)))

    ((space_id,),) = await storage[0].fetch("SELECT id FROM memory_service.spaces")
    for table in ("entries", "postings", f"vectors_{space_id}", "scopes WHERE term_count <> 0"):
        assert await rows_in(storage, table) == 0


async def test_beyond_every_bound_a_search_still_finds_the_rare_and_stays_in_scope(
    storage, monkeypatch
):
    monkeypatch.setattr(space, "UNLINKED", 5)
    index = index_of(storage, ScriptedEmbeddings())
    index.effort = Effort(sample=16, postings=50, compared=10)
    await add(index, "an early dog")
    await add(index, *(f"common {number}" for number in range(200)), "common rare car")
    await add(index, *(f"common rare theirs {number} car" for number in range(300)), scope="theirs")

    assert await found(index, "rare common", 1) == ["common rare car"]
    assert await found(index, "automobile", 1) == ["common rare car"]
    assert await found(index, "hound", 1) == ["an early dog"]
    common = await found(index, "common", 30)
    assert len(common) == 30
    assert not any("theirs" in text for text in common)
