import threading

import pytest

from tests.support.api import answer, refusal, types
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually
from tests.support.work_items import decide

# In days.
TWO_SECONDS = 2 / 86_400


@pytest.fixture(scope="module")
def forgetful(new_mesh):
    with new_mesh(
        BACKSTAY_KEEP_DELTAS_DAYS=TWO_SECONDS, BACKSTAY_KEEP_RUNS_DAYS=3 * TWO_SECONDS
    ) as mesh:
        yield mesh


def count(mesh, table, run, condition="true"):
    statement = f"SELECT count(*) FROM session_store.{table} WHERE run_id = $1 AND {condition}"
    return mesh.sql(statement, run.id)[0][0]


def test_deltas_go_first_then_the_run_and_its_receipts_but_never_history(
    forgetful, model, new_probe
):
    api = forgetful.admin
    waiting = api.start(model.script(calls("Wait. ", ("probe__pay", {"key": "k"}))).tag)
    waiting.wait_for("approval.required")
    rest = threading.Event()
    paying = calls(("probe__pay", new_probe(held=False).arguments))
    script = model.script(paying, says("Pa", rest, "id."))
    run = api.start(script.tag)
    answer(decide(api, run.wait_for("approval.required"), "approved"))
    run.wait_for("output.delta")
    rest.set()
    events = run.events()
    last_delta = max(event["sequence"] for event in events if event["type"] == "output.delta")
    assert count(forgetful, "commands", run) == count(forgetful, "work_items", run) == 1

    eventually(lambda: api.get(f"{run.path}/events").status_code != 200)

    for cursor in (0, last_delta - 1):
        assert refusal(api.get(f"{run.path}/events?after={cursor}")) == (410, "CURSOR_EXPIRED")
    assert types(run.events(after=last_delta)) == ["usage.reported", "run.completed"]
    assert answer(api.get(f"{run.path}/result"))["output"] == {"text": "Paid."}
    assert count(forgetful, "events", run, "kind = 'output_delta'") == 0
    replay = answer(api.get(f"/api/agent/sessions/{run.session_id}/replay"))
    assert "output.delta" not in types(replay["events"])

    eventually(lambda: api.get(run.path).status_code == 404)

    assert count(forgetful, "commands", run) == count(forgetful, "work_items", run) == 0
    usage = answer(api.get("/api/agent/usage/attempts", params={"runId": run.id}))
    assert [attempt["usage"]["outputTokens"] for attempt in usage["attempts"]] == [5, 5]
    assert waiting.wait_for("output.delta")["text"] == "Wait. "
    forgetful.restart("agent-server")  # Or the history would come from its memory.
    following = model.script(says("Next."))
    api.start(following.tag, sessionId=run.session_id).wait_for("run.completed")
    assert following.requests[0]["messages"][:-1] == [
        *script.requests[1]["messages"],
        {"role": "assistant", "content": "Paid."},
    ]


def test_a_run_whose_command_is_unaccounted_for_is_kept(forgetful, model, new_probe):
    api, letter = forgetful.admin, new_probe()
    kept = api.start(model.script(calls(("probe__notify", letter.arguments))).tag)
    letter.wait_for("started")
    kept.cancel()
    later = api.start(model.script(says("Done.")).tag)

    eventually(lambda: api.get(later.path).status_code == 404)

    assert kept.state()["status"] == "cancelled"
    letter.let_go()
    eventually(lambda: api.get(kept.path).status_code == 404)
