"""The real models, and what an operator is told of them."""

import pytest

from backstay.local.encoders import default_embedding
from backstay.local.programs import cached
from backstay.shared.settings import CannotStart
from memory_service.search.encoder import Encoder
from tests.operations.tools import backstay, new_secret
from tests.search.preferences import PREFERENCES
from tests.search.support import add, default_model, found, index_of

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


async def test_unrelated_short_memories_are_found_by_meaning_in_several_languages(storage):
    index = index_of(storage, default_model())
    await add(index, *PREFERENCES, group="in order")

    ranked = {text: await found(index, question) for text, question in PREFERENCES.items()}

    assert [text for text, best in ranked.items() if text not in best] == []
    assert sum(best[0] == text for text, best in ranked.items()) >= 0.7 * len(ranked)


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


def test_a_local_mesh_does_without_a_model_that_it_cannot_fetch(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("BACKSTAY_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")

    assert default_embedding({}) == {}
    assert "by words alone" in capfd.readouterr().err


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
