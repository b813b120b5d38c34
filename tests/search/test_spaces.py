"""Vectors through a change of model, and through failures."""

import asyncio

from memory_service.search import vectors
from tests.search.support import ScriptedEmbeddings, add, catch_up, found, index_of, rows_in

TEXTS = ("a red car", "some green tea", "an old dog")


async def test_replicas_with_two_models_both_serve_throughout_a_rollout(storage):
    old = index_of(storage, ScriptedEmbeddings("first", 16))
    new = index_of(storage, ScriptedEmbeddings("second", 24))
    await add(old, "a red car")

    assert await found(new, "red", 1) == ["a red car"]  # By its words, as yet.
    await add(old, "some green tea")
    await add(new, "an old dog")
    assert await found(new, "green", 1) == ["some green tea"]
    await old.catch_up()
    await new.catch_up()

    for index in (old, new):
        for query, text in zip(("automobile", "beverage", "hound"), TEXTS, strict=True):
            assert await found(index, query, 1) == [text]
    assert await rows_in(storage, "unembedded") == 0


async def test_reindexing_resumes_where_it_stopped(storage):
    texts = [f"note {number}" for number in range(300)]
    await add(index_of(storage), *texts)
    first, second = ScriptedEmbeddings(), ScriptedEmbeddings()
    interrupted = index_of(storage, first)._vectors
    for _ in range(5):
        await interrupted.catch_up()

    await index_of(storage, second).catch_up()

    assert 1 < len(first.seen) < 100
    assert sorted(first.seen[1:] + second.seen) == sorted(texts)


async def test_a_model_is_dropped_only_after_a_week_unused_and_can_come_back(storage):
    old = index_of(storage, ScriptedEmbeddings("first"))
    new = index_of(storage, ScriptedEmbeddings("second"))
    await add(old, *TEXTS)
    await new.catch_up()
    assert await rows_in(storage, "spaces") == 2

    await storage[0].fetch("UPDATE memory_service.spaces SET used_at = now() - interval '8 days'")
    await new.catch_up()

    assert await rows_in(storage, "spaces") == 1
    assert await found(new, "hound", 1) == ["an old dog"]
    await old.catch_up()
    assert await found(old, "hound", 1) == ["an old dog"]


async def test_a_text_that_always_fails_holds_up_no_other(storage):
    index = index_of(storage, ScriptedEmbeddings())
    await add(index, "first")
    await add(index, "poison", *TEXTS)

    for _ in range(2):
        await catch_up(storage, index)

    assert await rows_in(storage, "unembedded") == 1
    assert await found(index, "hound", 1) == ["an old dog"]
    assert await found(index, "poison", 1) == ["poison"]


async def test_vectors_of_another_size_are_not_mixed_in(storage):
    model = ScriptedEmbeddings()
    index = index_of(storage, model)
    await add(index, "a red car")
    model.dimensions += 1

    await add(index, "an old dog")

    assert await found(index, "dog") == ["an old dog"]
    assert await rows_in(storage, "unembedded") == 1


async def test_what_is_sensitive_goes_to_no_outside_model(storage):
    model = ScriptedEmbeddings(is_private=False)
    index = index_of(storage, model)
    await add(index, "a red car")
    await add(index, "a secret dog", sensitive=True)
    await catch_up(storage, index)

    assert await found(index, "secret", sensitive=True) == ["a secret dog"]
    assert model.seen == ["a red car"]
    assert await rows_in(storage, "unembedded") == 0


async def test_no_caller_waits_long_for_a_model_that_is_still_loading(storage, monkeypatch):
    loaded = asyncio.Event()

    class Loading(ScriptedEmbeddings):
        async def embed(self, texts, **options):
            await loaded.wait()
            return await super().embed(texts, **options)

    index = index_of(storage, Loading())
    with monkeypatch.context() as patch:
        patch.setattr(vectors, "_CALLER_SECONDS", 0.01)
        await asyncio.wait_for(add(index, *TEXTS), 10)
        assert await asyncio.wait_for(found(index, "dog", 1), 10) == ["an old dog"]

    loaded.set()
    await catch_up(storage, index)
    assert await found(index, "hound", 1) == ["an old dog"]
