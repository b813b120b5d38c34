import json

import pytest

from backstay.sdk import ToolError
from backstay.shared.sandbox.once import run_once
from backstay.shared.settings import CodeSettings
from tests.artifacts.support import download, stored
from tests.sandbox.conftest import PROJECT
from tests.sandbox.support import start, told
from tests.support.api import answer
from tests.support.waiting import eventually


def code(text, **more):
    return "system__run_code", {"code": text, **more}


def shell(text, **more):
    return code(text, language="shell", **more)


def results(api, model, *steps):
    return [json.loads(each) for each in told(start(api, model, "desk.code", *steps))]


def test_files_come_and_go_as_artifacts(member, model):
    given = {"in/n.csv": stored(member, b"1,2,3")}
    total = """
import numpy
print(numpy.loadtxt("in/n.csv", delimiter=",").sum(), file=open("sum.txt", "w"))
"""
    run = start(
        member,
        model,
        "desk.code",
        [code(total, files=given), shell("cat sum.txt; rm -r in; ln -s /etc/passwd link; exit 3")],
        shell("ls"),
    )
    made, used, listed = map(json.loads, told(run))

    assert download(member, made["files"]["sum.txt"]).content == b"6.0\n"
    assert used == {"exitCode": 3, "stdout": "6.0\n", "stderr": "", "files": {}}
    assert listed["stdout"] == "sum.txt\n"
    (cited,) = run.result()["citations"]
    assert (cited["title"], member.get(cited["url"]).content) == ("sum.txt", b"6.0\n")
    assert results(member, model, shell("ls"))[0]["stdout"] == ""

    answer(member.delete(f"/api/artifacts/{given['in/n.csv']}"))
    eventually(lambda: download(member, made["files"]["sum.txt"]).status_code == 404)


def test_it_sees_nothing_of_the_mesh(mesh, member, model):
    look = f"""
import os, socket
print([os.path.exists(p) for p in ("{mesh.data_dir}", "{PROJECT}")], socket.if_nameindex())
print([name for name in os.environ if "BACKSTAY" in name or "URL" in name])
print(socket.socket().connect_ex(("127.0.0.1", {member.base_url.port})))
"""
    (seen,) = results(member, model, code(look))
    assert seen["stdout"] == "[False, False] [(1, 'lo')]\n[]\n111\n"


def test_only_what_the_actor_may_read_comes_in(mesh, member, model):
    steps = [
        shell("cat a", files={"a": stored(mesh.admin)}),
        shell("true", files={"../a": stored(member)}),
        shell("true", files={"a": stored(member, bytes(5 << 20))}),
    ]
    theirs, escaping, large = told(start(member, model, "desk.code", steps))

    assert theirs == "TOOL_FAILED: There is no artifact with the id given for a."
    assert escaping.startswith("TOOL_FAILED: Each name in `files` must be a relative path")
    assert large == "TOOL_FAILED: The artifact is over the 4,194,304 bytes that fit here."


def test_each_limit_ends_one_call(member, model):
    steps = [
        code("print('start', 'x' * 1_000_000, 'end')"),
        shell("head -c 5000000 /dev/zero > big; rm big; truncate -s 1T sparse; touch 'a\\b'"),
        code("import time; held = b'x' * (200 << 20); time.sleep(60)"),
        shell("kill -9 $PPID"),
    ]
    loud, large, greedy, wild = told(start(member, model, "desk.code", steps))

    assert len(loud) < 34_000
    assert json.loads(loud)["stdout"].endswith("xx end\n")
    assert "No space left" in large
    assert "2 files were not kept" in large
    assert greedy.startswith("TOOL_FAILED: It took over 134,217,728 bytes of memory.")
    assert wild.startswith("TOOL_FAILED: Its sandbox ended without a report.")


async def test_what_was_done_before_the_time_ran_out_is_kept():
    script = "echo one | tee made; sleep 600 & sleep 600"
    outcome = await run_once(["sh", "-c", script], {}, {}, CodeSettings(code_seconds=2))
    assert (outcome.report.status, outcome.report.stdout) == (None, "one\n")
    assert outcome.changed == {"made": b"one\n"}


async def test_files_that_cannot_be_laid_out_are_named():
    with pytest.raises(ToolError, match=r"could not be started.*'a'"):
        await run_once(["true"], {}, {"a": b"", "a/b": bytes(4 << 20)}, CodeSettings())


def test_a_workflow_runs_code(member):
    assert member.start("print(6 * 7)", "desk.flow").result()["output"] == {"text": "42\n"}


@pytest.mark.slow
def test_without_a_sandbox_nothing_runs(new_mesh, model, tmp_path):
    with new_mesh(PROJECT, BACKSTAY_BUBBLEWRAP=tmp_path / "none") as mesh:
        (refused,) = told(start(mesh.admin, model, "desk.code", shell(f"touch {tmp_path}/ran")))
    assert refused.startswith("SANDBOX_UNAVAILABLE: No sandbox is available: install bubblewrap")
    assert not (tmp_path / "ran").exists()
