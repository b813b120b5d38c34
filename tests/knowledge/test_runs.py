import json

import pytest

from tests.artifacts.support import stored
from tests.knowledge.support import Shelf
from tests.support.api import answer
from tests.support.scripted_model import calls, says

FACT = "Sandals go back within 37 days."


def ask(api, model, operation, *replies, **options):
    """The result, and the last request as text."""
    script = model.script(*replies or [says("Fine.")])
    run = api.start(f"{script.tag} And sandals?", operation, **options)
    result = run.result()
    assert result["status"] == "completed", result
    return result, json.dumps(script.requests[-1])


def test_an_answer_cites_what_was_retrieved(shelf, reader, model):
    shelf.ready(shelf.add("faq.md", text=f"# Shoes\n{FACT}", url="https://shop.example/faq"))
    mark = shelf.search("sandals")[0]["citationId"]

    result, request = ask(reader, model, "shelf.ask", says(f"37 days [{mark}]."))

    assert (FACT in request, mark in request, "shop.example" in request) == (True, True, False)
    place = {"title": "faq.md", "url": "https://shop.example/faq", "locator": "Shoes"}
    assert result["citations"] == [{"id": mark, **place, "cited": True}]


def test_the_model_searches_for_itself(shelf, reader, model):
    shelf.ready(shelf.add("faq", text=FACT))
    search = calls(("system__search_knowledge", {"query": "sandals"}))

    assert FACT not in ask(reader, model, "shelf.dig")[1]
    result, request = ask(reader, model, "shelf.dig", search, says("37 days."))

    assert FACT in request
    assert [each["title"] for each in result["citations"]] == ["faq"]


def test_a_sensitive_base_serves_its_readers_and_is_audited(shelf, reader, model):
    files = Shelf(shelf.api, "shelf.files")
    files.ready(files.add("faq", text=FACT))

    assert FACT not in ask(reader, model, "shelf.confide")[1]
    assert FACT not in ask(shelf.api, model, "shelf.ask")[1]
    assert FACT in ask(shelf.api, model, "shelf.confide")[1]
    audit = answer(shelf.api.get("/api/admin/audit", params={"target": "shelf.files"}))
    assert [each["action"] for each in audit["records"]] == ["knowledge.search"]


@pytest.mark.parametrize("how", ["deleted", "replaced", "artifact", "permission"])
def test_what_is_forgotten_leaves_the_conversation(mesh, shelf, reader, model, how):
    artifact_id = stored(shelf.api, FACT.encode(), "text/plain")
    document = shelf.ready(shelf.add("faq", artifactId=artifact_id))
    session = {"sessionId": reader.new_session()}
    ask(reader, model, "shelf.ask", says("It is 37 days."), **session)
    assert "It is 37 days." in ask(reader, model, "shelf.ask", **session)[1]

    if how == "deleted":
        answer(shelf.api.delete(shelf.at(document)))
    elif how == "replaced":
        shelf.ready(shelf.replace(document, text="Sandals are final sale."))
    elif how == "artifact":
        answer(shelf.api.delete(f"/api/artifacts/{artifact_id}"))
    else:
        mesh.admin.set_roles(reader, "talker")

    request = ask(reader, model, "shelf.ask", **session)[1]
    assert "37 days" not in request
    assert ("final sale" in request) == (how == "replaced")
