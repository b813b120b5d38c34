"""The real models, and what an operator is told of them."""

import fcntl
import shutil

import pytest

from backstay.local.encoders import DefaultEmbedding, default_embedding
from backstay.local.programs import cached
from backstay.shared.settings import CannotStart
from memory_service.search.encoder import Encoder
from tests.mesh.test_memories import remember, search
from tests.operations.tools import backstay, new_secret
from tests.search.preferences import PREFERENCES
from tests.search.support import add, default_model, found, index_of
from tests.support.waiting import eventually

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


async def test_unrelated_short_memories_are_found_by_meaning(storage):
    index = index_of(storage, default_model())
    await add(index, *PREFERENCES, group="in order")

    ranked = {text: await found(index, question) for text, question in PREFERENCES.items()}

    assert [text for text, best in ranked.items() if text not in best] == []
    assert sum(best[0] == text for text, best in ranked.items()) >= 0.7 * len(ranked)


async def test_a_query_that_the_model_cannot_read_goes_by_its_words(storage):
    index = index_of(storage, default_model())
    await add(index, "我喜欢喝绿茶", "发票抬头请写全称", "We have a beagle.")

    assert await found(index, "绿茶") == ["我喜欢喝绿茶"]
    assert await found(index, "собака") == []
    assert "We have a beagle." in await found(index, "dog 🐶")


@pytest.fixture
def directory():
    return cached("test-reranker-1", "backstay.local.encoders.download", RERANKER)


async def test_a_converted_model_gives_the_score_that_its_authors_publish(directory):
    pair = "How many people live in Berlin?", "Berlin is well known for its museums."

    scores = await Encoder(directory, "rerank").encode(pair, searching=True)

    assert scores == [pytest.approx(-4.32, abs=0.25)]


async def test_a_reranker_prefers_the_text_that_answers(storage, directory):
    plain, reranking = index_of(storage), index_of(storage, None, Encoder(directory, "rerank"))
    answer, echo = "Berlin has a population of 3.5 million people.", "People live it up in Berlin."
    await add(plain, answer, echo, "Many people do.", "Tea.")
    question = "How many people live in Berlin?"

    assert (await found(plain, question)).index(answer) == 2
    assert (await found(reranking, question)).index(answer) < 2
    with pytest.raises(CannotStart, match="is no embedding model"):
        Encoder(directory, "embedding")


def test_serve_does_not_wait_for_a_slow_download_and_uses_the_model_once_it_is_there(
    new_mesh, cluster, tmp_path
):
    model = default_embedding()
    with (tmp_path / f"{model.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # As another process that is fetching it would.
        mesh = new_mesh(BACKSTAY_CACHE_DIR=tmp_path, DATABASE_URL=cluster.new_database())
        with mesh:
            assert "by words alone until the embedding model" in mesh.log.read_text()
            remember(mesh.admin, "We have a beagle.")
            assert len(search(mesh.admin, "beagle")) == 1
            assert search(mesh.admin, "dog") == []

            shutil.copytree(model, tmp_path / model.name)
            lock.close()

            eventually(lambda: search(mesh.admin, "dog"), seconds=60)


def test_a_model_that_cannot_be_fetched_is_done_without(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("BACKSTAY_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")

    DefaultEmbedding({})

    eventually(lambda: "by words alone until a later start" in capfd.readouterr().err, seconds=60)


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({"BACKSTAY_EMBEDDING_DIR": "."}, "backstay fetch-model"),
        (
            {"BACKSTAY_EMBEDDING_URL": "https://example.com/v1", "BACKSTAY_EMBEDDING_MODEL": "m"},
            "is not on the allowlist",
        ),
    ],
)
def test_the_doctor_names_a_model_that_cannot_be_used(variables, advice):
    status, said = backstay("doctor", **variables)

    assert status == 1
    assert advice in said


@pytest.mark.parametrize("command", ["migrate", "doctor"])
def test_a_database_without_pgvector_is_named(cluster, command):
    url = cluster.new_database(pgvector=False)

    status, said = backstay(command, DATABASE_URL=url, BACKSTAY_ENCRYPTION_KEY=new_secret())

    assert status == 1
    assert "As a superuser, run CREATE EXTENSION vector" in said
