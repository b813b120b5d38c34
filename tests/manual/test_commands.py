"""The `backstay` command and the administrative routes, against a running mesh."""

import asyncio
import json
import re
from contextlib import chdir

import pytest

from tests.documents.scans import ENGLISH, Sheet, saved
from tests.manual.pages import examples, shape
from tests.support.api import Api, answer

pytestmark = pytest.mark.slow


@examples("access.md", calls="web-shop")
def test_an_actor_is_made_and_changed(reader, calls):
    made, changed = reader.answers(calls.where({"acme": "access"}))

    assert made.keys() == {"id", "token"}
    assert (changed["tenant"], changed["roles"]) == ("access", [])


@examples("tenants.md", setting_up="tenants create")
@examples("oidc.md", linking="--oidc-subject")
@examples("forgetting.md", erasing="actors erase")
def test_a_tenant_is_set_up_and_its_actor_erased(mesh, reader, setting_up, linking, erasing):
    *opening, closing = setting_up.commands
    with Api(mesh.url, re.search(r"bst_\S+", reader.shell(*opening))[0], "ann") as ann:
        assert ann.start({}, "shop.revenue").result()["output"] == {"result": "acme in region:eu"}
        reader.shell(closing, linking)
        assert ann.submit({}, "shop.revenue").json()["error"]["code"] == "OPERATION_DISABLED"
        assert answer(mesh.admin.get("/api/admin/actors/ann"))["oidcSubject"] in linking.text
        reader.shell(erasing)
        assert ann.get("/api/agent/sessions").status_code == 401


@examples("usage.md", commands="limits set")
def test_usage_is_reported_and_limited(mesh, reader, commands):
    with mesh.admin.new_actor("member") as api:
        (run := api.start("Hi", "shop.chat")).result()
    answer(mesh.admin.post("/api/admin/tenants", json={"id": "usage"}), 201)
    own = {"acme": "usage", "RUN_ID": run.id, "ACTOR_ID": api.actor_id}
    *first, deleting = commands.where(own).commands

    def limits():
        return answer(mesh.admin.get("/api/agent/limits?tenant=usage"))["limits"]

    printed = reader.shell(*first)
    (budget,) = (each for each in limits() if each["measure"] == "cost")
    reader.shell(deleting.replace("LIMIT_ID", budget["limitId"]))

    assert all(each in printed for each in (api.actor_id, run.id, budget["limitId"]))
    assert budget["limitId"] not in str(limits())


@examples("audit.md", commands="audit verify")
def test_the_audit_log_is_read_and_verified(mesh, reader, commands):
    with mesh.admin.new_actor() as nobody:
        nobody.submit("Hi", "shop.chat")
    head = answer(mesh.admin.get("/api/admin/audit/verify"))["head"]
    always = commands.where({"2027-01-01": "2020-01-01", "2027-02-01": "2100-01-01"})

    assert nobody.actor_id in reader.shell(always, LAST_HEAD=head)
    assert nobody.actor_id in (reader.folder / "january.jsonl").read_text()


@examples("console.md", commands="backstay console")
def test_links_to_the_console(mesh, reader, commands):
    local, remote = commands.where({"https://agents.example.com": "http://localhost:1"}).commands
    elsewhere = {
        "BACKSTAY_ADDRESS": mesh.address("agent-server"),
        "BACKSTAY_TOKEN": mesh.admin.token,
    }

    assert f"{mesh.url}/console/#link=" in reader.shell(local)
    assert "http://localhost:1/console/#link=" in reader.shell(remote, **elsewhere)


@examples("commands.md", listing="adminToken")
def test_mesh_json(mesh, listing):
    info = mesh.info
    for each in (info["grpc"], info["pids"]):
        del each["document-service"], each["speech-service"]

    assert shape(info) == shape(listing.data)


@examples("knowledge.md", commands="knowledge add")
def test_a_folder_is_added_and_searched(reader, commands):
    reader.write("manuals/refunds.md", "Refunds take 14 days.")

    assert "Refunds take 14 days." in reader.shell(commands)


@examples("skills.md", commands="zipfile")
def test_a_skill_is_uploaded(mesh, reader, shopkeeper, commands):
    skill = "---\nname: house-style\ndescription: How we write.\n---\nBe brief."
    reader.write("house-style/SKILL.md", skill)
    pack, upload, prepare, confirm = commands.commands

    (archive,) = reader.answers(pack, upload)
    (draft,) = reader.answers(prepare.replace("…", archive["artifactId"]))
    reader.shell(confirm.replace("…", archive["sha256"]), SKILL_ID=draft["skill"]["skillId"])
    mesh.admin.start("Hi", "shop.write").result()

    assert "How we write." in str(shopkeeper.requests[-1])


@examples("teams.md", commands="teams show")
def test_a_team_is_run_and_shown(mesh, reader, commands):
    *first, showing = commands.commands
    assert "finder" in reader.shell(*first)

    runs = mesh.admin.get("/api/agent/runs", params={"operationKey": "desk.report"})
    assert "Order 7" in reader.shell(showing.replace("RUN_ID", answer(runs)["runs"][0]["runId"]))


@examples("terminal.md", scripts="git diff")
def test_scripts(reader, scripts):
    reader.write("scan.pdf", saved("PDF", Sheet().write(ENGLISH).scan()))
    reader.shell("git init -q; echo new > file; git add --intent-to-add file")

    asked, reviewed, triaged = reader.shell(scripts).split("\n", 2)

    assert "Friday" in asked
    assert (reviewed, json.loads(triaged)["status"]) == ("Hello.", "completed")
    assert "Keep the receipt" in (reader.folder / "scan.txt").read_text()


@examples("evaluation.md", commands="backstay eval", cases='"id": "late"', program="evaluate(")
def test_evaluations(reader, commands, cases, program):
    reader.write("cases.jsonl", cases.text)
    reader.write("cases.csv", "input,expected\nWhen do my lamps come?,Monday\n")

    reader.shell(commands)
    with chdir(reader.folder):
        asyncio.run(reader.python(program)["check"]())

    report = json.loads((reader.folder / "report.json").read_text())
    assert [arm["metrics"]["passed"] for arm in report["arms"]] == [1, 1]


@examples("operations.md", dumping="pg_dump", restoring="pg_restore")
def test_a_backup_is_restored(mesh, reader, dumping, restoring):
    url = mesh.info["databaseUrl"]
    (run := mesh.admin.start("Hi", "shop.chat")).result()
    reader.shell(dumping, 'psql "$DATABASE_URL" -c "CREATE DATABASE restored"', DATABASE_URL=url)
    (reader.folder / ".backstay").unlink()  # Its services would have been stopped.
    secrets = json.loads((mesh.data_dir / "secrets.json").read_text())

    printed = reader.shell(
        'psql "$DATABASE_URL" -c "CREATE EXTENSION vector"',
        restoring,
        'psql "$DATABASE_URL" -c "SELECT id FROM session_store.runs"',
        DATABASE_URL=url.removesuffix("postgres") + "restored",
        BACKSTAY_ENCRYPTION_KEY=secrets["BACKSTAY_ENCRYPTION_KEY"],
    )

    assert "Faults: 0." in printed
    assert run.id in printed


@examples("operations.md", transcript="backstay doctor my-agents")
def test_the_doctor(mesh, reader, transcript):
    reader.shell("backstay init my-agents")
    (command,) = transcript.commands
    _, misspelt, composes, _, ready, *_ = transcript.text.splitlines()

    lines = reader.shell(f"! {command}", BACKSTAY_LOG_LEVL="info").splitlines()

    ready = ready.replace("127.0.0.1:24101", mesh.address("session-store"))
    assert {misspelt, composes, ready} <= set(lines)
