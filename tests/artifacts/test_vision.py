"""Images in runs, as the scripted server receives them."""

import json
import shutil
import threading
import uuid

import pytest

from backstay.shared.models import ModelClient
from backstay.shared.models.vision_probe import probe_vision
from backstay.shared.project import ProjectError
from backstay.shared.project.composition import compose
from backstay.shared.release import Deployment
from tests.artifacts.pictures import opened, picture, png_claiming
from tests.artifacts.support import MIB, stored
from tests.support.api import answer, refusal
from tests.support.mesh import PROJECT
from tests.support.scripted_model import ScriptedModel, calls, fails, says

CONFIG = """
deployments:
  blind: {endpoint: "${MODEL_URL}", model: blind}
  eyes: {endpoint: "${MODEL_URL}", model: eyes, capabilities: [tools, vision], context_tokens: 2000}
routes: {agent.fast: [blind], agent.vision: [blind, eyes]}
roles: {member: ["*"], reviewer: [], archivist: [system.artifacts.read]}
"""
QUESTION = {"properties": {"question": {"type": "string"}}, "additionalProperties": False}
OPERATIONS = {
    "inspect": {"route": "agent.vision", "max_images": 2, "tools": ["probe.echo", "probe.look"]},
    "custom": {"route": "agent.vision", "max_images": 1, "input": QUESTION, "send": [""]},
}


def project_in(directory, operations):
    shutil.copytree(PROJECT / "modules", directory / "modules")
    (directory / "backstay.yaml").write_text(CONFIG)
    module = {"module": "own", "operations": operations}
    (directory / "modules/own.yaml").write_text(json.dumps(module))
    return directory


@pytest.fixture(scope="module")
def mesh(new_mesh, tmp_path_factory):
    with new_mesh(project_in(tmp_path_factory.mktemp("vision"), OPERATIONS)) as mesh:
        yield mesh
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []


def showing(message, *artifact_ids):
    return {"message": message, "images": [{"artifactId": each} for each in artifact_ids]}


def seen(message):
    """Its text, and the colour of each image."""
    text, *images = message["content"]
    assert [part["type"] for part in (text, *images)] == ["text", *["image_url"] * len(images)]
    return text["text"], [opened(part["image_url"]["url"]).getpixel((0, 0)) for part in images]


def test_images_go_inline_to_the_deployment_that_can_see(member, model):
    script = model.script(calls(("probe__echo", {"text": "a"})), says("Red and blue."))
    # The second is far longer than the deployment's window would be as text.
    ids = [stored(member, picture()), stored(member, picture(colour="blue", size=(2000, 2000)))]

    run = member.start(showing(script.tag, *ids), "own.inspect")

    assert run.result()["output"] == {"text": "Red and blue."}
    assert [(each["model"], seen(each["messages"][0])) for each in script.requests] == 2 * [
        ("eyes", (script.tag, [(255, 0, 0), (0, 0, 255)]))
    ]


def test_a_custom_input_takes_them_beside_its_own_fields(mesh, member, model):
    script = model.script(says("Red."))
    given = {"question": script.tag, "images": [{"artifactId": stored(member, picture())}]}

    run = member.start(given, "own.custom")

    assert run.result()["status"] == "completed"
    assert seen(script.requests[0]["messages"][0]) == (
        f'{{"question":"{script.tag}"}}',
        [(255, 0, 0)],
    )
    started = answer(mesh.admin.get(f"{run.path}/trajectory"))["steps"][0]
    assert (started["inputModalities"], started["artifacts"]) == (["text", "image"], 1)


def test_nothing_but_references_is_taken(member, model):
    reference = {"artifactId": stored(member, picture())}
    url = f"{model.url}/a.png"
    wrong = [url, "/tmp/a.png", "data:image/png;base64,AAAA", {"url": url}, {"artifactId": url}]
    wrong += [reference | {"url": url}, {"artifactId": 7}, reference["artifactId"]]

    for images in (*([each] for each in wrong), reference, [reference] * 3):
        response = member.submit({"message": "Look.", "images": images}, "own.inspect")
        assert refusal(response) == (400, "INVALID_INPUT"), images
    undeclared = member.submit({"message": "Look.", "images": [reference]})
    assert refusal(undeclared) == (400, "INVALID_INPUT")


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (b"", 400),
        (b"<svg xmlns='http://www.w3.org/2000/svg'/>", 400),
        (picture("TIFF"), 400),
        (picture("JPEG")[:-20], 400),
        (png_claiming(5000, 5001), 413),
        (picture() + bytes(10 * MIB), 413),
    ],
    ids=["empty", "svg", "tiff", "cut short", "too many pixels", "too many bytes"],
)
def test_an_image_is_judged_on_its_content_at_admission(mesh, member, content, status):
    given = showing("Look.", stored(member, content, "image/png"))

    assert member.submit(given, "own.inspect").status_code == status
    assert mesh.sql("SELECT FROM session_store.runs WHERE actor_id = $1", member.actor_id) == []


def test_anothers_image_is_not_found(member, actor):
    for artifact_id in (stored(actor(), picture()), str(uuid.uuid4()), "nonsense"):
        response = member.submit(showing("Look.", artifact_id), "own.inspect")
        assert refusal(response) == (404, "NOT_FOUND")


@pytest.mark.parametrize("loss", ["deleted", "revoked"])
def test_an_image_that_goes_between_requests_is_not_sent_again(mesh, actor, model, new_probe, loss):
    owner, reader, probe = actor(), actor("member", "archivist"), new_probe()
    script = model.script(calls(("probe__look", probe.arguments)), says("Never."))
    artifact_id = stored(owner, picture())
    run = reader.start(showing(script.tag, artifact_id), "own.inspect")
    probe.wait_for("started")

    if loss == "deleted":
        answer(owner.delete(f"/api/artifacts/{artifact_id}"))
    else:
        mesh.admin.set_roles(reader, "member")
    probe.let_go()

    assert run.result()["error"]["code"] == "NOT_FOUND"
    assert len(script.requests) == 1
    following = model.script(says("Fine."))
    assert reader.start(following.tag, sessionId=run.session_id).result()["status"] == "completed"


def test_later_turns_show_a_note_and_a_repeat_finds_its_run(member, model):
    first, second = model.script(says("Red.")), model.script(says("Fine."))
    artifact_id = stored(member, picture())
    run = member.start(showing(first.tag, artifact_id), "own.inspect", key="once")
    run.events()

    member.start(second.tag, "own.inspect", sessionId=run.session_id).events()

    assert [message["content"] for message in second.requests[0]["messages"]] == [
        f"{first.tag}\n\n(Images that came with this message, and are no longer shown: 1.)",
        "Red.",
        second.tag,
    ]
    answer(member.delete(f"/api/artifacts/{artifact_id}"))
    assert member.start(showing(first.tag, artifact_id), "own.inspect", key="once").id == run.id


def test_a_resumed_run_finds_its_images_from_the_log(mesh, member, model):
    script = model.script(says("Lost.", after=threading.Event()), says("Red."))
    run = member.start(showing(script.tag, stored(member, picture())), "own.inspect")
    assert script.requested.wait(20)

    mesh.restart("agent-server")

    assert run.result()["output"] == {"text": "Red."}
    assert script.requests[0] == script.requests[1]


def test_only_a_deployment_that_declares_vision_is_shown_a_test_image(mesh, model, monkeypatch):
    script = model.script(says("Red."))
    monkeypatch.setattr(model, "script_for", lambda _: script)
    monkeypatch.setattr(model.RequestHandlerClass, "do_GET", lambda me: me.send_error(404), False)

    listed = answer(mesh.admin.get("/api/admin/deployments"))["deployments"]

    assert [each["readiness"] for each in listed] == ["unknown", "ready"]
    assert [request["model"] for request in script.requests] == ["eyes"]


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        (says("Red."), "ready"),
        (says("I am bored: there is no image."), "unready"),
        (fails(400), "unready"),
        (says("Red.", after=threading.Event()), "unknown"),
    ],
)
async def test_the_probe_asks_the_colour_of_a_red_square(reply, state):
    with ScriptedModel() as server:
        script = server.script(reply)
        server.script_for = lambda _: script
        deployment = Deployment(name="eyes", endpoint=server.url, model="eyes")
        async with ModelClient() as models:
            verdict = await probe_vision(models, deployment, 0.5 if state == "unknown" else 20)
        assert script.requested.wait(20)

    assert verdict.state == state
    assert seen(script.requests[0]["messages"][0])[1] == [(255, 0, 0)]


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"route": "agent.fast"}, "lacks the capability vision"),
        ({"max_images": 17}, "16"),
        ({"input": {"properties": {"images": {}}}, "send": [""]}, "reads `images` itself"),
    ],
)
def test_a_mistake_in_the_declaration_is_reported(tmp_path, model, fields, problem):
    (tmp_path / "modules").mkdir()
    (tmp_path / "backstay.yaml").write_text(CONFIG)
    operations = {"inspect": {"route": "agent.vision", "max_images": 1} | fields}
    (tmp_path / "modules/own.yaml").write_text(
        json.dumps({"module": "own", "operations": operations})
    )

    with pytest.raises(ProjectError, match=problem):
        compose(tmp_path, {"MODEL_URL": model.url})
