from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.artifacts.support import stored
from tests.cli.commands import backstay, complaint, output
from tests.knowledge.support import Shelf, pdf
from tests.support.api import answer, refusal
from tests.support.waiting import eventually

LONG = "".join(f"# Part {number}\n\nClause number{number} applies.\n\n" for number in range(1200))


def rows_left(mesh, tenant):
    tables = ("documents", "document_versions", "entries")
    counts = [f"(SELECT count(*) FROM memory_service.{each} WHERE tenant = $1)" for each in tables]
    return sum(mesh.sql(f"SELECT {', '.join(counts)}", tenant)[0])


def test_each_format_is_found_with_its_place(shelf):
    scan = pdf(["Welcome."], [], ["Warranty lasts two years.", "退款需要五个工作日。"])
    page = "<h1>配送</h1><p>東京への送料は無料です。".encode("shift_jis")
    added = [
        shelf.add("faq.md", text="# Shoes\nSandals go back in 30 days.", url="https://a.example/f"),
        shelf.add(None, artifactId=stored(shelf.api, scan, fileName="terms.pdf")),
        shelf.add("Post", artifactId=stored(shelf.api, page, "text/html; charset=Shift_JIS")),
    ]
    _, terms, _ = map(shelf.ready, added)

    best = [shelf.search(query)[0] for query in ("sandals", "warranty", "退款", "送料")]

    assert [(each["name"], each["locator"]) for each in best] == [
        ("faq.md", "Shoes"),
        ("terms.pdf", "page 3"),
        ("terms.pdf", "page 3"),
        ("Post", "配送"),
    ]
    assert (best[0]["text"], best[0]["url"]) == ("Sandals go back in 30 days.", added[0]["url"])
    facts = ("pages", "pagesWithoutText", "passages", "passagesIndexed", "servedVersion")
    assert [terms[each] for each in facts] == [3, 1, 2, 2, 1]
    first = answer(shelf.api.get(f"{shelf.path}/documents?limit=2"))
    rest = answer(shelf.api.get(f"{shelf.path}/documents?cursor={first['nextCursor']}"))
    names = [each["name"] for each in first["documents"] + rest["documents"]]
    assert names == ["Post", "terms.pdf", "faq.md"]


def test_a_repeat_is_the_same_document(shelf):
    with ThreadPoolExecutor(4) as pool:
        added = list(pool.map(lambda _: shelf.add("a", text="Tea."), range(4)))

    assert len({each["documentId"] for each in added}) == 1
    assert shelf.replace(added[0], text="Tea.")["version"] == 1
    assert refusal(shelf.submit("a", text="Coffee.")) == (409, "ALREADY_EXISTS")


def test_bad_submissions_are_refused(shelf, reader):
    word = stored(shelf.api, b"PK", fileName="a.docx")
    for body, cause in [
        ({}, "`text`, or its `artifactId`"),
        ({"text": " "}, "blank"),
        ({"text": "a", "name": "a\nb"}, "on one line"),
        ({"text": "a", "format": "pdf"}, "as an artifact"),
        ({"text": "a", "url": "javascript:a"}, "http(s)"),
        ({"artifactId": word}, "not those of text, Markdown, HTML or PDF"),
        ({"artifactId": word, "format": "text", "encoding": "rot13"}, "encoding is none"),
        ({"artifactId": stored(reader), "ownsArtifact": True}, "of your own"),
    ]:
        response = shelf.submit(**{"name": "a"} | body)
        assert refusal(response) == (400, "INVALID_INPUT")
        assert cause in response.json()["error"]["message"]


def test_readers_read_and_tenants_keep_apart(mesh, shelf, reader):
    document, reading = shelf.ready(shelf.add("a", text="Oolong.")), Shelf(reader)

    assert reading.texts("oolong") == ["Oolong."]
    assert refusal(reading.submit("b", text="Mine.")) == (403, "FORBIDDEN")
    assert refusal(reader.delete(shelf.at(document))) == (403, "FORBIDDEN")
    (base,) = answer(reader.get("/api/agent/knowledge-bases"))["knowledgeBases"]
    assert (base["key"], base["maySearch"], base["mayManage"]) == ("shelf.manuals", True, False)
    assert refusal(shelf.api.get(Shelf(reader, "shelf.files").at(document))) == (404, "NOT_FOUND")
    assert Shelf(mesh.admin).texts("oolong") == []


def test_a_failed_replacement_leaves_the_old_version_served(shelf):
    document = shelf.ready(shelf.add("a", text="Oolong."))

    for content, cause in [
        (pdf([], []), "probably a scan"),
        (pdf([], encrypted=True), "encrypted"),
    ]:
        shelf.replace(document, artifactId=stored(shelf.api, content, "application/pdf"))
        failed = shelf.ended(document)
        assert (failed["servedVersion"], failed["error"]["code"]) == (1, "DOCUMENT_UNREADABLE")
        assert cause in failed["error"]["message"]
    assert shelf.texts("oolong") == ["Oolong."]

    answer(shelf.api.delete(f"/api/artifacts/{failed['artifactId']}"))
    eventually(lambda: [each["version"] for each in shelf.documents()] == [1])
    assert shelf.ready(shelf.replace(document, text="Oolong tea."))["servedVersion"] == 4
    assert shelf.texts("oolong") == ["Oolong tea."]


def test_of_replacements_at_once_one_is_left(mesh, tenant, shelf):
    document = shelf.add("a", text="Oolong.")
    with ThreadPoolExecutor(4) as pool:
        versions = pool.map(
            lambda n: (shelf.replace(document, text=f"Tea {n}.")["version"], n), "abcd"
        )

    version, last = max(versions)
    assert shelf.ready(document)["servedVersion"] == version == 5
    assert shelf.texts("oolong tea") == [f"Tea {last}."]
    eventually(lambda: rows_left(mesh, tenant) == 3)


def test_a_deletion_erases_every_row_and_an_owned_artifact(mesh, tenant, shelf):
    artifact_id = stored(shelf.api, LONG.encode(), fileName="long.md")
    document = shelf.add(None, artifactId=artifact_id, ownsArtifact=True)
    eventually(lambda: shelf.get(document)["passagesIndexed"])

    answer(shelf.api.delete(shelf.at(document)))

    assert (shelf.documents(), shelf.search("clause")) == ([], [])
    assert refusal(shelf.api.delete(shelf.at(document))) == (404, "NOT_FOUND")
    eventually(lambda: not rows_left(mesh, tenant))
    assert refusal(shelf.api.get(f"/api/artifacts/{artifact_id}")) == (404, "NOT_FOUND")
    audit = answer(shelf.api.get("/api/admin/audit", params={"target": document["documentId"]}))
    assert [each["action"] for each in audit["records"]] == ["document.delete", "document.add"]


def test_deleting_the_artifact_forgets_the_document(mesh, tenant, shelf):
    artifact_id = stored(shelf.api, b"Oolong.", "text/plain")
    shelf.ready(shelf.add("a", artifactId=artifact_id))

    answer(shelf.api.delete(f"/api/artifacts/{artifact_id}"))

    assert (shelf.documents(), shelf.search("oolong")) == ([], [])
    shelf.ready(shelf.add("a", text="Sencha."))
    eventually(lambda: rows_left(mesh, tenant) == 3)


def test_nothing_is_stored_in_the_clear(mesh, shelf):
    shelf.ready(shelf.add("zebra.md", text="# zebra\nzebra", url="https://zebra.example"))

    for table in ("documents", "document_versions", "passages", "entries"):
        rows = [row for (row,) in mesh.sql(f"SELECT t::text FROM memory_service.{table} t")]
        assert rows
        assert not [row for row in rows if "zebra" in row or b"zebra".hex() in row]


def test_the_commands_keep_a_folder_in_step(mesh, shelf, tmp_path):
    def knowledge(verb, *arguments):
        where = ("--data-dir", mesh.data_dir, "shelf.manuals")
        return backstay("knowledge", verb, *where, *arguments, BACKSTAY_TOKEN=shelf.api.token)

    (tmp_path / "teas").mkdir()
    files = {"teas/a.md": b"# Tea\nOolong.", "b.txt": b"Beans.", "c.pdf": pdf([]), "d.png": b""}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)

    assert "'c.pdf': The document has no text" in complaint(knowledge("add", tmp_path))
    (tmp_path / "c.pdf").write_bytes(pdf(["Cups."]))
    assert output(knowledge("add", tmp_path)) == "0 added, 1 replaced, 2 unchanged, 0 failed\n"
    assert "] teas/a.md, Tea\nOolong.\n" in output(knowledge("search", "oolong"))
    output(knowledge("delete", "teas/a.md", "b.txt"))
    assert [line.split()[-1] for line in output(knowledge("list")).splitlines()] == [
        "NAME",
        "c.pdf",
    ]
    eventually(lambda: len(answer(shelf.api.get("/api/artifacts"))["artifacts"]) == 1)


@pytest.mark.slow
def test_ingestion_resumes_after_a_crash_and_the_old_version_serves_meanwhile(new_mesh):
    passages = "SELECT id FROM memory_service.passages"
    with new_mesh() as mesh:
        shelf = Shelf(mesh.admin)
        document = shelf.ready(shelf.add("a.md", text="The old clause."))
        old = set(mesh.sql(passages))
        shelf.replace(document, text=LONG)
        eventually(lambda: shelf.get(document)["passagesIndexed"])

        mesh.restart("memory-service")

        before = set(mesh.sql(passages)) - old
        assert 0 < len(before) < 1200
        assert shelf.texts("old clause") == ["The old clause."]
        assert shelf.ready(document)["passagesIndexed"] == 1200
        after = set(mesh.sql(passages))
        assert (len(after), before - after, old & after) == (1200, set(), set())
        assert shelf.texts("number1199")[0] == "Clause number1199 applies."
