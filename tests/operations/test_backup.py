import threading

import pytest

from tests.operations.keepsakes import Keepsakes
from tests.operations.tools import backstay, new_secret, postgres_program
from tests.support.api import TERMINAL, Api, Run, answer, text_of, types
from tests.support.scripted_model import calls, says
from tests.support.work_items import decide

pytestmark = pytest.mark.slow


def test_a_dump_and_its_key_make_a_whole_service(
    new_mesh, model, new_probe, database_url, tmp_path
):
    key = {"BACKSTAY_ENCRYPTION_KEY": new_secret()}
    dump, dumped = tmp_path / "backstay.dump", threading.Event()
    started, later = new_probe(), new_probe(held=False)

    with new_mesh(**key) as original, original.admin.new_actor("member") as member:
        keepsakes = Keepsakes(member, model)
        # Each script goes on with what the model says when the restored run asks again.
        speaking = member.start(model.script(says("One, ", dumped, "two."), says("Anew.")).tag)
        speaking.wait_for("output.delta")
        commanding = member.start(
            model.script(calls(("probe__notify", started.arguments)), *[says("Done.")] * 2).tag
        )
        started.wait_for("started")
        turn = calls(("probe__notify", later.arguments), after=dumped), says("Sent.")
        script = model.script(*turn, *turn)
        thinking = member.start(script.tag)
        assert script.requested.wait(20)

        postgres_program("pg_dump", "--format=custom", "--file", dump, original.info["databaseUrl"])

        dumped.set()
        started.let_go()
        forgotten = member.start(model.script(says("Too late.")).tag)
        for run in (speaking, commanding, thinking, forgotten):
            assert run.result()["status"] == "completed"

    plain = postgres_program("pg_restore", "--file=-", dump)
    assert keepsakes.run_id in plain
    for private in ("It is blue.", "Ships by rail", member.token):
        assert private not in plain
        assert private.encode().hex() not in plain

    postgres_program(
        *("pg_restore", "--no-owner", "--no-privileges", "--no-comments", "--single-transaction"),
        *("--dbname", database_url, dump),
    )
    status, said = backstay(
        "migrate", DATABASE_URL=database_url, BACKSTAY_ENCRYPTION_KEY=new_secret()
    )
    assert status == 1
    assert "is not the key that this database was encrypted with" in said

    with (
        new_mesh(DATABASE_URL=database_url, **key) as restored,
        Api(restored.url, member.token, member.actor_id) as api,
    ):
        keepsakes.assert_whole(api)
        assert api.get(forgotten.path).status_code == 404
        runs = [Run(api, run.created) for run in (speaking, commanding, thinking)]
        answer(decide(restored.admin, runs[1].wait_for("tool.outcome-unknown"), "fail"))
        logs = [run.events() for run in runs]
        for run, events in zip(runs, logs, strict=True):
            assert types(events).count("run.resumed") == 1
            assert [event for event in events if event["type"] in TERMINAL] == events[-1:]
            endings = restored.sql(
                "SELECT count(*) FROM session_store.events WHERE run_id = $1 "
                "AND kind IN ('run_completed', 'run_failed', 'run_cancelled')",
                run.id,
            )
            assert endings == [(1,)]

    assert text_of(logs[0]) == "Anew."
    # A command that the dump shows as started is not repeated blindly.
    assert started.notes() == ["started", "finished"]
    assert logs[1][-1]["error"]["code"] == "TOOL_OUTCOME_UNKNOWN"
    # One that began after the dump is forgotten, and runs again, as the manual warns.
    assert later.notes() == ["started", "finished"] * 2
    assert text_of(logs[2]) == "Sent."
