import json
import signal
import subprocess
import threading

import pytest

from tests.cli.commands import backstay, complaint, output
from tests.support.mesh import BACKSTAY, clean_environment
from tests.support.scripted_model import says

SCORERS = """
from backstay.evaluation import Score

def short(case, answer):
    print("noise")
    return len(answer.text) < 20

async def echoing(case, answer):
    return Score(answer.text == case.expected, reason=answer.text)
"""


@pytest.fixture
def arguments(mesh, tmp_path):
    def new(*scripts):
        rows = [json.dumps({"input": each.tag, "expected": "yes"}) for each in scripts]
        (tmp_path / "cases.jsonl").write_text("\n".join(rows))
        (tmp_path / "own.py").write_text(SCORERS)
        return ["eval", "cases.jsonl", "desk.chat", "--data-dir", str(mesh.data_dir)]

    return new


def test_a_pass_gives_0_and_json_alone(arguments, model, tmp_path):
    given = arguments(model.script(says("yes")))

    finished = backstay(*given, "-s", "own.py:short", "-s", "exact", "--json", cwd=tmp_path)

    report = json.loads(output(finished))
    assert (report["version"], report["verdict"]) == (1, "passed")
    assert "1/1 done, 1 passed" in finished.stderr


def test_a_miss_gives_3_and_text_stays_text(arguments, model, tmp_path):
    given = arguments(model.script(says("\x1b[2J[red]\nPassed")))

    finished = backstay(*given, "-s", "own.py:echoing", cwd=tmp_path)

    complaint(finished, 3)
    assert r"case 1: own.py:echoing failed (\x1b[2J[red]\nPassed)" in finished.stdout
    assert finished.stdout.endswith("Missed the gate of 100%.\n")


def test_an_evaluation_that_cannot_run_gives_1(arguments, model, tmp_path):
    given = arguments(model.script(says("yes")))

    compared = backstay(*given, "-s", "exact", "--against", "desk.absent", cwd=tmp_path)

    complaint(compared)
    assert compared.stdout.splitlines()[1].split() == ["status", "complete", "unavailable"]
    assert "cases.jsonl:1: The scorer" in complaint(backstay(*given, "-s", "fields", cwd=tmp_path))


def test_ctrl_c_cancels_the_open_runs_and_keeps_what_finished(arguments, model, admin, tmp_path):
    held = threading.Event()
    scripts = [model.script(says("yes")), model.script(says(held)), model.script()]
    command = [*BACKSTAY, *arguments(*scripts), "-s", "exact", "--concurrency", "1"]
    with subprocess.Popen(
        [*command, "--gate", "0", "--out", "report.json"], cwd=tmp_path, env=clean_environment()
    ) as process:
        try:
            assert scripts[1].requested.wait(60)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
            held.set()

    done, cut, never = json.loads((tmp_path / "report.json").read_text())["arms"][0]["trials"]
    assert (done["passed"], cut["status"], never["runId"]) == (True, "unfinished", None)
    assert admin.run(cut["runId"]).status() == "cancelled"
