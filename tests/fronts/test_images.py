"""Images inside a message, in each protocol."""

import base64
import random
from io import BytesIO

import httpx
import openai
import pytest
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors
from PIL import Image

from backstay.shared.limits import MAX_BODY_WITH_IMAGES_BYTES, MIB
from tests.artifacts.pictures import opened, picture
from tests.fronts.test_a2a import agent, message, seen
from tests.fronts.test_openai import ask, client_of
from tests.support.api import answer
from tests.support.scripted_model import says
from tests.support.waiting import eventually

RED = base64.b64encode(picture()).decode()


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def shown_to(script):
    """The text and the first image of the newest message."""
    text, part = script.requests[0]["messages"][-1]["content"]
    return text["text"], opened(part["image_url"]["url"])


def stored(api):
    return answer(api.get("/api/artifacts"))["artifacts"]


def test_a_photo_is_seen_in_its_turn_and_stored_once(user, model):
    noise = Image.frombytes("RGB", (700, 600), random.Random(1).randbytes(700 * 600 * 3))
    noise.save(file := BytesIO(), "PNG")
    assert file.tell() > MIB
    photo = image(f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}")
    script = model.script(says("Noise."), says("Yes."))
    content = [{"type": "text", "text": script.tag}, photo]
    keyed = {"extra_headers": {"Idempotency-Key": script.tag}}
    with client_of(user) as client:
        first, repeat = (ask(client, content, "desk.look", **keyed) for _ in range(2))
        ask(client, script.tag, "desk.talk", [("user", [photo]), ("assistant", "Noise.")])

    assert (first.id, first.choices[0].message.content) == (repeat.id, "Noise.")
    assert shown_to(script)[1].tobytes() == noise.tobytes()
    assert "no longer shown: 1" in script.requests[1]["messages"][1]["content"]
    assert len(stored(user)) == 1


@pytest.mark.slow
def test_an_image_goes_with_the_last_session_that_has_it(site, user, model):
    def session_of_a_look(*images):
        content = [{"type": "text", "text": model.script(says("Red.")).tag}, *images]
        with client_of(user) as client:
            run_id = ask(client, content, "desk.look").id.removeprefix("chatcmpl-")
        return answer(user.get(f"/api/agent/runs/{run_id}"))["sessionId"]

    def left_without(session_id):
        answer(user.delete(f"/api/agent/sessions/{session_id}"))
        due = "SELECT FROM session_store.artifacts WHERE actor_id = $1 AND sealed IS NOT NULL"
        soon = f"{due} AND review_at < now() + interval '1 minute'"
        eventually(lambda: not site.sql(soon, user.actor_id))
        return [each["artifactId"] for each in stored(user)]

    own = user.upload(picture(), "image/png")
    asked = {"message": model.script(says("Red.")).tag, "images": [own]}
    (uploaded := user.start(asked, "desk.look")).result()
    first, second = (session_of_a_look(image(f"data:image/png;base64,{RED}")) for _ in range(2))
    fork = answer(user.post(f"/api/agent/sessions/{second}/fork"), 201)["sessionId"]
    inline, _ = left_without(uploaded.session_id)

    assert left_without(first) == left_without(second) == [inline, own["artifactId"]]
    assert left_without(fork) == [own["artifactId"]]
    eventually(lambda: not (site.data_dir / "artifacts" / inline).exists())


@pytest.mark.slow
def test_the_image_of_a_run_that_was_refused_goes_in_time(site, user):
    with client_of(user) as client, pytest.raises(openai.BadRequestError):
        ask(client, [image("data:image/png;base64,AAAA")], "desk.look")
    assert len(stored(user)) == 1

    earlier = "review_at = review_at - interval '10 minutes'"
    site.sql(f"UPDATE session_store.artifacts SET {earlier} WHERE actor_id = $1", user.actor_id)
    eventually(lambda: not stored(user))


@pytest.mark.parametrize(
    ("operation", "urls", "cause"),
    [
        ("desk.talk", [f"data:image/png;base64,{RED}"], "takes no images"),
        ("desk.look", [f"data:image/png;base64,{RED}"] * 3, "at most 2"),
        ("desk.look", ["dent.png"], "None is fetched"),
        ("desk.look", ["data:image/png;base64,é"], "not valid base64"),
    ],
)
def test_an_image_that_is_refused_is_not_stored(user, operation, urls, cause):
    with client_of(user) as client, pytest.raises(openai.BadRequestError, match=cause):
        ask(client, [*map(image, urls)], operation)

    assert stored(user) == []


def test_only_an_actors_images_may_make_a_body_large(site, user):
    def status(text, api=user):
        body = {"model": "desk.talk", "messages": [{"role": "user", "content": text}]}
        return api.post("/v1/chat/completions", json=body).status_code

    assert {status("a" * size) for size in (2 * MIB, 5 * MIB, MAX_BODY_WITH_IMAGES_BYTES)} == {413}
    headers = {"Authorization": "Bearer wrong"}
    with httpx.Client(base_url=site.url, headers=headers, trust_env=False, verify=False) as nobody:
        assert status(" " * 2 * MIB, nobody) == 401


def test_ag_ui_takes_an_image(user, model):
    script = model.script(says("Red."))
    source = {"type": "data", "value": RED, "mimeType": "image/png"}
    content = [{"type": "text", "text": script.tag}, {"type": "image", "source": source}]
    messages = [{"id": "1", "role": "user", "content": content}]
    events = user.post("/ag-ui/desk.look", json={"threadId": "", "runId": "", "messages": messages})

    assert "RUN_FINISHED" in events.text
    assert shown_to(script)[1].getpixel((0, 0)) == (255, 0, 0)


async def test_a2a_takes_an_image_where_its_card_says_so(user, model):
    script = model.script(says("Red."))
    request = message(script.tag)
    request.message.parts.add(raw=picture(), media_type="image/png")
    async with agent(user, "desk.look") as seeing, agent(user, "desk.talk") as blind:
        card = await seeing.get_extended_agent_card(a2a.GetExtendedAgentCardRequest())
        task = await seen(seeing.send_message(request))
        with pytest.raises(errors.ContentTypeNotSupportedError):
            await seen(blind.send_message(request))

    assert ("image/png" in card.default_input_modes, task.text) == (True, "Red.")
    text, shown = shown_to(script)
    assert (text, shown.size) == (script.tag, (40, 20))
