"""This version opens what each release stored. Never save a released one again to pass."""

import json
import shutil
from types import SimpleNamespace

import pytest

from tests.operations.tools import Cluster, backstay, postgres_program
from tests.stored.layout import ARTIFACTS, DUMP, FILE, KEYS, NOTES, PROJECT, RELEASES, read, run_at
from tests.support.api import Api, answer, types
from tests.support.runs import conversation, tool_results
from tests.support.scripted_model import says
from tests.support.waiting import eventually
from tests.support.work_items import decide

NO_RETENTION = {"BACKSTAY_KEEP_DELTAS_DAYS": 10_000, "BACKSTAY_KEEP_RUNS_DAYS": 10_000}


def known_part(now, saved):
    """`now` without the fields that were added since."""
    if isinstance(now, dict) and isinstance(saved, dict):
        return {name: known_part(now[name], saved[name]) for name in saved if name in now}
    if isinstance(now, list) and isinstance(saved, list) and len(now) == len(saved):
        return list(map(known_part, now, saved))
    return now


@pytest.fixture
def restored(request, tmp_path, new_mesh, model):
    folder = RELEASES / request.param
    notes = json.loads((folder / NOTES).read_bytes())
    with Cluster(tmp_path / "cluster") as cluster:
        settings = {"DATABASE_URL": cluster.new_database(), **KEYS, **NO_RETENTION}
        settings["BACKSTAY_ARTIFACTS_DIR"] = shutil.copytree(folder / ARTIFACTS, tmp_path / "files")
        postgres_program(
            *("pg_restore", "--no-owner", "--no-privileges", "--no-comments"),
            *("--single-transaction", "--dbname", settings["DATABASE_URL"], folder / DUMP),
        )
        status, said = backstay("migrate", **settings)
        assert status == 0, said
        with (
            new_mesh(PROJECT, **settings) as mesh,
            Api(mesh.url, notes["tokens"]["member"], "member") as member,
            Api(mesh.url, notes["tokens"]["reviewer"], "reviewer") as reviewer,
        ):
            # The saved release names a model server that is long gone.
            eventually(lambda: model.url in mesh.admin.get("/api/admin/deployments").text)
            yield SimpleNamespace(notes=notes, admin=mesh.admin, member=member, reviewer=reviewer)
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []


@pytest.mark.parametrize(
    "restored", sorted(each.name for each in RELEASES.iterdir()), indirect=True
)
def test_all_that_a_release_stored_is_read_and_carried_on(restored, model):
    notes, member, admin = restored.notes, restored.member, restored.admin

    for path, saved in notes["answers"].items():
        assert known_part(read(member, path), saved) == saved, path
    inbox = read(restored.reviewer, "/api/agent/work-items")
    assert known_part(inbox, notes["inbox"]) == notes["inbox"]
    assert known_part(read(admin, "/api/admin/actors"), notes["actors"]) == notes["actors"]
    assert member.get(f"/api/artifacts/{notes['artifact']}/content").content == FILE
    records, saved = read(admin, "/api/admin/audit/export")["records"], notes["auditRecords"]
    links = {record["link"] for record in saved}
    assert known_part([each for each in records if each["link"] in links], saved) == saved

    first = notes["first"]
    assert member.start(first["message"], "shop.chat", key=first["key"]).path == first["path"]

    script = model.script(says("Still on its way."))
    following = member.start(script.tag, "shop.chat", sessionId=notes["fork"])
    assert following.result()["output"] == {"text": "Still on its way."}
    assert ("assistant", "It has shipped [orders]. 已发货 📦") in conversation(script.requests[0])
    assert "A-1 has shipped." in tool_results(script.requests[0])[0]

    script = model.script(says("It is refunded."), tag=notes["waiting"]["tag"])
    answer(decide(restored.reviewer, notes["waiting"], "approved"))
    waiting = run_at(member, notes["waiting"]["path"])
    assert waiting.result()["output"] == {"text": "It is refunded."}
    assert tool_results(script.requests[0]) == ["Refunded 70."]
    assert types(waiting.events()).count("tool.completed") == 1

    answer(decide(member, notes["parked"], "answered", value={"text": "It is here."}))
    parked = run_at(member, notes["parked"]["path"])
    assert parked.result()["output"] == {"text": "A-7 has shipped. It looks fair. It is here."}

    verified = answer(admin.get("/api/admin/audit/verify", params={"head": notes["auditHead"]}))
    assert verified["faults"] == []
    assert verified["records"] > len(saved)
