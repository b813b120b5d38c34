"""Edits, rollouts and rollbacks, on a mesh that is serving."""

import json
import shutil
import subprocess
import threading
import uuid
from contextlib import contextmanager

import pytest

from backstay import Client
from backstay.local.child import free_port, spawn, stop
from backstay.local.data_dir import load_secrets
from tests.releases.conftest import Served
from tests.support.api import answer, refusal
from tests.support.mesh import BACKSTAY, clean_environment
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually


def shop(*, top="", parameters="", body="return 'one'", **fields):
    """The files of a module with one tool. Unless it is given them, its instructions are new."""
    fields = {"instructions": uuid.uuid4().hex, "route": "agent.fast", **fields}
    source = f"""\
import os
from backstay import Module
{top}
shop = Module("shop")

@shop.query
def look({parameters}) -> str:
    {body}

shop.operation("chat", tools=[look], **{fields!r})
"""
    return {"modules/shop.py": source}


def start_looking(served, model, arguments=None, after=None, **options):
    script = model.script(calls(("shop__look", arguments or {}), after=after), says("Done."))
    run = served.admin.start(script.tag, "shop.chat", **options)
    assert script.requested.wait(20)
    return run, script


def look(served, model):
    run, script = start_looking(served, model)
    assert run.result()["status"] == "completed"
    return script.requests[1]["messages"][-1]["content"]


def backstay(served, *arguments):
    command = [*BACKSTAY, *arguments, "--data-dir", served.mesh.data_dir]
    return subprocess.run(command, env=served.mesh.environment, capture_output=True, text=True)


@contextmanager
def another_tool_host(served, project, rollout=""):
    """As a deployment starts one. It stays until it has published its project."""
    environment = clean_environment(
        MODEL_URL=served.mesh.environment["MODEL_URL"],
        PROBE_DIR=served.mesh.environment["PROBE_DIR"],
        BACKSTAY_PROJECT=project,
        BACKSTAY_ROLLOUT=rollout,
        BACKSTAY_RELOAD_SECONDS=0.05,
        BACKSTAY_LISTEN=f"127.0.0.1:{free_port()}",
        BACKSTAY_MEMORY_SERVICE_ADDRESS=served.mesh.address("memory-service"),
        BACKSTAY_SESSION_STORE_ADDRESS=served.mesh.address("session-store"),
        BACKSTAY_SERVICE_TOKEN=load_secrets(served.mesh.data_dir, {})["BACKSTAY_SERVICE_TOKEN"],
    )
    process = spawn([*BACKSTAY, "start", "tool-host"], env=environment)
    try:
        eventually(lambda: len(served.status()["toolHosts"]) == 2, seconds=60)
        yield
    finally:
        stop(process)
        eventually(lambda: len(served.status()["toolHosts"]) == 1)


def test_an_edit_to_a_helper_takes_effect_and_interrupts_no_command(served, model, new_probe):
    files = shop(top="from company import words", body="return words.WORD")
    digest = served.deploy(files | {"company/words.py": "WORD = 'one'"})
    probe, pid = new_probe(), served.mesh.pid("tool-host")
    script = model.script(calls(("probe__charge", probe.arguments)), says("Done."))
    running = served.admin.start(script.tag)
    probe.wait_for("started")

    assert served.deploy({"company/words.py": "WORD = 'two'"}) == digest

    assert look(served, model) == "two"
    probe.let_go()
    assert running.result()["status"] == "completed"
    assert probe.notes() == ["started", "finished"]
    assert served.mesh.pid("tool-host") == pid


def test_a_broken_edit_leaves_the_last_good_code_in_force_and_says_why(served, model):
    good = shop(top="import company.words", body="from company import words; return words.WORD")
    digest = served.deploy(good | {"company/words.py": "WORD = 'good'"})

    for top, why in [
        ("import os; os._exit(3)", "ended the process, with status 3"),
        # The trial is passed, so this one fails inside the tool host.
        ("import sys, company.words; assert 'tool_host.reloading' not in sys.modules", "Assertion"),
        ("def", "modules/shop.py:3: SyntaxError"),
    ]:
        status = served.edit(shop(top=top) | {"company/words.py": "WORD = 'bad'"})

        (problem,) = status["problems"]
        assert why in problem
        assert status["releaseDigest"] == status["toolHosts"][0]["releaseDigest"] == digest
        assert problem in [record.get("problem") for record in served.mesh.log_records()]
        assert look(served, model) == "good"
    told = backstay(served, "releases", "status")
    assert (told.returncode, told.stderr.strip()) == (1, problem)
    assert "SyntaxError" in "".join(
        backstay(served, "doctor").stdout.partition("served project")[1:]
    )

    assert served.deploy(good) == digest


def test_a_tool_host_that_restarts_on_a_broken_project_waits_for_the_mend(served, model):
    good, go = shop(), threading.Event()
    digest = served.deploy(good)
    run, _ = start_looking(served, model, after=go)
    served.edit(shop(top="raise SystemExit"))

    served.mesh.restart("tool-host")
    go.set()

    eventually(lambda: "No tool host is serving" in served.status()["problems"][-1])
    eventually(lambda: served.status()["toolHosts"], seconds=60)
    assert "SystemExit" in served.status()["problems"][0]
    assert served.deploy(good) == digest
    assert run.result()["status"] == "completed"


def test_a_run_keeps_its_release_and_survives_only_a_compatible_change(served, model):
    first = served.deploy(shop(parameters="id: str", instructions="First."))
    soon, late = threading.Event(), threading.Event()
    surviving, script = start_looking(served, model, {"id": "a"}, soon)
    failing, _ = start_looking(served, model, {"id": "a"}, late)

    assert served.deploy(shop(parameters="id: str, unit: str = 'kg'", body="return unit")) != first
    soon.set()

    assert surviving.result()["status"] == "completed"
    assert surviving.state()["releaseDigest"] == first
    before, after = script.requests
    assert (after["messages"][0]["content"], after["tools"]) == ("First.", before["tools"])
    assert after["messages"][-1]["content"] == "kg"

    served.deploy(shop(parameters="id: str, unit: str"))
    late.set()

    error = failing.result()["error"]
    assert (error["code"], error["retryable"]) == ("RELEASE_INCOMPATIBLE", False)


def test_a_pinned_session_keeps_its_release_within_what_the_current_one_allows(served, model):
    def schema(*names):
        return {"properties": {name: {} for name in names}, "required": list(names)}

    old = served.deploy(shop(instructions="Old.", input=schema("q", "email"), send=[""]))
    made = answer(served.admin.post("/api/agent/sessions", json={"pinned": True}), 201)
    following = served.admin.new_session()
    new = served.deploy(shop(instructions="New.", input=schema("q", "more"), send=["/q"]))

    def ask(session_id, **more):
        script = model.script(says("Yes."))
        run = served.admin.start({"q": script.tag, **more}, "shop.chat", sessionId=session_id)
        run.result()
        system, *_, user = script.requests[0]["messages"]
        return run.state()["releaseDigest"], system["content"], [*json.loads(user["content"])]

    assert made["releaseDigest"] == old
    assert ask(made["sessionId"], email="a", more=1) == (old, "Old.", ["q"])
    assert ask(made["sessionId"], email="a") == (old, "Old.", ["q"])
    assert ask(following, more=1) == (new, "New.", ["q"])
    with served.admin.new_actor("admin") as other:
        stolen = other.submit({"q": "?", "more": 1}, "shop.chat", sessionId=made["sessionId"])
        assert refusal(stolen) == (404, "NOT_FOUND")


@pytest.mark.slow
def test_an_old_replica_goes_back_only_by_an_edit_or_in_a_new_rollout(served, tmp_path):
    first, second = shop(), shop()
    old = served.deploy(first)
    other = Served(served.mesh, shutil.copytree(served.path, tmp_path / "other"))
    new = served.deploy(second)

    with another_tool_host(served, other.path):
        assert served.current() == new
        other.write(second)
        eventually(
            lambda: {host["releaseDigest"] for host in served.status()["toolHosts"]} == {new}
        )
        other.write(first)
        eventually(lambda: served.current() == old)
    assert served.edit(second)["releaseDigest"] == new

    with another_tool_host(served, other.path, rollout="2"):
        assert served.current() == old
    served.activate(new)
    with another_tool_host(served, other.path, rollout="2"):
        assert served.current() == new


def test_undoing_an_edit_goes_back_and_so_can_an_admin(served):
    first, second = shop(), shop()
    old, new = served.deploy(first), served.deploy(second)

    assert served.deploy(first) == old
    assert served.deploy(second) == new

    assert backstay(served, "releases", "activate", old).returncode == 0
    status = served.edit(second)  # Publishing the same again undoes no choice.
    assert status["releaseDigest"] == old
    assert status["problems"][0].endswith(f"backstay releases activate {new}")
    recorded = "SELECT actor_id, target FROM session_store.audit WHERE action = 'release.activate'"
    assert ("admin", old) in served.mesh.sql(recorded)
    with Client.local(served.mesh.data_dir) as client:
        newest, before, *others = client.list_releases(page_size=2)
        assert (newest.digest, newest.current, newest.tool_hosts) == (new, False, 1)
        assert (before.digest, before.current, before.tool_hosts) == (old, True, 0)
        assert len(others) + 2 == len(served.mesh.sql("SELECT FROM session_store.releases"))
        assert client.activate_release(new).current


def test_releases_are_for_the_admins_of_the_default_tenant(served):
    activate = f"/api/admin/releases/{served.current()}/activate"
    for role, tenant in (("member", "default"), ("admin", "acme")):
        with served.admin.new_actor(role, tenant=tenant) as actor:
            tried = actor.get("/api/admin/releases"), actor.get("/api/admin/project")
            assert {*map(refusal, (*tried, actor.post(activate)))} == {(403, "FORBIDDEN")}
    for digest in ("0" * 32, "%00"):
        assert refusal(served.admin.post(f"/api/admin/releases/{digest}/activate"))[0] == 404
        assert refusal(served.admin.get(f"/api/admin/releases?cursor={digest}"))[0] == 400


def test_a_key_that_an_edit_names_is_kept_from_modules_and_missed_aloud(served, model):
    config = (served.path / "backstay.yaml").read_text()
    endpoint = "endpoint: '${MODEL_URL}', model: scripted"
    added = f"""deployments:
  late: {{{endpoint}, api_key: '${{LATE_KEY}}'}}
  lacking: {{{endpoint}, api_key: '${{UNSET_KEY}}'}}
"""
    files = shop(
        top="assert 'LATE_KEY' not in os.environ", body="return os.getenv('LATE_KEY', '-')"
    )
    edited = config.replace("deployments:\n", added).replace("[scripted]", "[lacking, late]")

    (problem,) = served.edit(files | {"backstay.yaml": edited})["problems"]

    assert "needs UNSET_KEY, which the agent server does not have" in problem
    run, script = start_looking(served, model)
    run.result()
    assert script.requests[1]["messages"][-1]["content"] == "-"
    assert script.headers[0]["authorization"] == f"Bearer {served.mesh.environment['LATE_KEY']}"
    served.deploy({"backstay.yaml": config})


@pytest.mark.slow
def test_a_call_that_lands_on_an_old_tool_host_is_tried_on_another(new_mesh, new_project, model):
    path = new_project()
    with new_mesh(path, replicas=2, BACKSTAY_RELOAD_SECONDS=0.05) as mesh:
        served, lagging = Served(mesh, path), mesh.address("tool-host", 1)

        status = served.edit(shop(top=f"assert os.environ['BACKSTAY_LISTEN'] != {lagging!r}"))

        assert len({host["releaseDigest"] for host in status["toolHosts"]}) == 2
        assert [look(served, model) for _ in range(8)] == ["one"] * 8


@pytest.mark.slow
def test_a_module_that_rewrites_the_project_is_not_imported_for_ever(served):
    status = served.edit(shop(top="open(__file__ + '.md', 'w').close()"))

    assert "changed during each of 3 imports" in status["problems"][0]
    served.deploy(shop())
