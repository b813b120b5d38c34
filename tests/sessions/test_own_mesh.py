"""What takes a project of its own, two replicas or a crash."""

import shutil
import threading
import uuid
from pathlib import Path

import pytest

from backstay.internal.store.v1.store_pb2 import FollowRequest, FollowResponse, Read
from backstay.shared.ids import token_hash
from tests.gateway.rpcs import call, channel_to, service_token
from tests.sessions.support import everything
from tests.support.api import answer
from tests.support.mesh import PROJECT
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def mesh(new_mesh, tmp_path_factory):
    project = shutil.copytree(PROJECT, tmp_path_factory.mktemp("library") / "project")
    shutil.copy(Path(__file__).with_name("library.py"), project / "modules")
    with new_mesh(project, replicas=2) as mesh:
        yield mesh


@pytest.fixture
def member(mesh):
    with mesh.admin.new_actor("admin") as api:
        yield api


def test_a_chat_drops_the_citations_of_a_forgotten_source_in_forks_too(mesh, session):
    kept, lost = uuid.uuid4().hex, uuid.uuid4().hex
    for ids in ([kept], [kept, lost]):
        search = calls(("library__search", {"ids": ids}))
        session.start(search, says("See these."), operation="library.chat").events()
    fork = session.fork()

    def cited(messages):
        return [([c["id"] for c in m["citations"]], m["restsOnForgotten"]) for m in messages[1::2]]

    assert cited(fork.messages()) == [(["index", kept], False), (["index", kept, lost], False)]
    call(
        mesh,
        service_token(mesh),
        "InvalidateSources",
        tenant="default",
        sources=[{"kind": "library.book", "id": lost}],
        reason="INVALIDATION_REASON_DELETED",
    )

    for messages in (session.messages(), fork.messages(limit=1)):
        assert cited(messages) == [(["index", kept], False), (["index", kept], True)]


def test_a_fork_does_not_get_a_message_past_a_hook_or_a_template(member, session):
    refused = member.start("forbidden", "library.checked", sessionId=session.id)
    assert refused.result()["error"]["code"] == "PREPARE_FAILED"
    worded = member.start("quietly", "library.worded", sessionId=session.id)

    assert session.fork(atSequence=1).history() == []
    asked, _ = session.fork(atSequence=worded.events()[0]["sequence"]).history()
    assert asked == ("user", "QUIETLY")


def test_no_store_replica_serves_a_deleted_run(mesh, member, session):
    def refusals(run):
        read = FollowRequest(reads=[Read(run_id=run.id, token_hash=token_hash(member.token))])
        credential = [("authorization", f"Bearer {service_token(mesh)}")]
        for address in mesh.info["grpc"]["session-store"]:
            with channel_to(address) as channel:
                follow = channel.stream_stream("/backstay.internal.store.v1.StoreService/Follow")
                requests = kept_open(read.SerializeToString())
                page = FollowResponse.FromString(next(follow(requests, metadata=credential)))
                yield page.pages[0].error.code

    def kept_open(request):
        yield request
        done.wait()

    done, run = threading.Event(), session.turn("One.")
    try:
        assert set(refusals(run)) == {""}
        session.delete()
        eventually(lambda: set(refusals(run)) == {"NOT_FOUND"})
    finally:
        done.set()


def test_a_command_lost_after_the_deletion_is_a_work_item_without_arguments(
    mesh, member, session, new_probe
):
    probe = new_probe()
    run = session.start(calls(("probe__notify", probe.arguments)))
    probe.wait_for("started")
    session.delete()

    for replica in range(2):
        mesh.restart("tool-host", replica)

    (item,) = eventually(lambda: everything(member, "/api/agent/work-items", "workItems"))
    assert (item["runId"], item["toolKey"]) == (run.id, "probe.notify")
    assert item["arguments"] == {}
    decision = {"outcome": "happened", "result": "Sent."}
    path = f"/api/agent/work-items/{item['workItemId']}/decision"
    assert answer(member.post(path, json=decision))["outcome"] == "happened"
    assert probe.notes() == ["started"]
