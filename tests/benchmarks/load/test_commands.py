"""Each benchmark, cut down. No speed is asserted."""

import json
import shutil
import subprocess
import sys

import pytest
import uvloop

from backstay.local.services import ESSENTIAL
from tests.benchmarks.load.rig import PROJECT, ROOT, new_rig
from tests.benchmarks.load.soak import soak

pytestmark = pytest.mark.slow


def run(module, *arguments):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_workloads_are_measured_judged_and_drawn(tmp_path):
    line = {"peer": "slow", "workload": "long", "runs": 200, "cpu_ms_per_run": 1e6}
    (peer := tmp_path / "peer.jsonl").write_text(json.dumps(line))

    options = ("--repeats", 1, "--peer", peer, "--output", tmp_path)
    printed = run("tests.benchmarks.load", "long", "first", *options)

    figures = json.loads((tmp_path / "performance.json").read_bytes())["systems"]["Backstay"]
    assert {name: each["runs"] for name, each in figures.items()} == {"long": 200, "first": 40}
    long = figures["long"]
    assert long["cpu_ms_by_process"].keys() == {*ESSENTIAL, "postgres"}
    assert min(long["memory_mb_by_process"].values()) > 1
    assert 0 < long["db_kb_per_run"] < long["db_kb_with_warm_up"]
    assert long["rows_per_run"] > long["commits_per_run"] >= 2
    assert printed.count("| met") == 1
    assert "1,000,000 ms" in (tmp_path / "performance.svg").read_text()


def test_more_streams_than_a_login_shell_allows_open_files():
    printed = run("tests.benchmarks.load.streams", "--streams", 1100, "--seconds", 4)

    assert printed.count("all 1,100 were open at once") == 2


def test_the_soak_finds_a_tool_that_leaks(tmp_path):
    module = shutil.copytree(PROJECT, tmp_path / "project") / "modules" / "bench.py"
    answer = 'return f"value of {key}"'
    leaking = module.read_text().replace(answer, f"kept.append(key * 50_000); {answer}")
    module.write_text(f"{leaking}\nkept = []\n")

    with new_rig(project=tmp_path / "project") as rig:
        trends, done, _ = uvloop.run(soak(rig, seconds=12, rate=16, warm_up_sessions=20))

    assert done.keys() == {"chat", "query", "command", "cancel", "disconnect", "reconnect"}
    assert not trends["tool-host"].is_flat
    assert trends["serve"].is_flat
