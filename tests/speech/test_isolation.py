"""The generated tests of governance do not start the speech service."""

import pytest

from tests.speech.support import stream
from tests.support.api import answer, refusal

GONE = (404, "NOT_FOUND")


@pytest.mark.slow
@pytest.mark.parametrize("tenant", ["default", "elsewhere"])
def test_nobody_else_reaches_a_dictation_a_recording_or_a_conversation(mesh, tenant):
    admin = mesh.admin
    with (
        admin.new_actor("member", "caller") as owner,
        admin.new_actor("member", "caller", tenant=tenant) as other,
        stream(owner, "dictate") as socket,
    ):
        path, source = socket.run.path, {"source": owner.upload(b"RIFF")}
        bound = {"operationKey": "desk.chat", "sessionId": owner.new_session()}

        for part in ("", "/events", "/result"):
            assert refusal(other.get(path + part)) == GONE
        assert refusal(other.post(f"{path}/cancel", json={})) == GONE
        assert refusal(other.submit(source, "speech.transcribe.batch", runtime="speech")) == GONE
        assert refusal(other.post("/api/speech/live-sessions", json=bound)) == GONE
        assert answer(owner.get(path))["status"] == "running"
