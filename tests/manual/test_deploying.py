"""The chart takes the manual's values, and Compose its variables."""

import json

import pytest

from tests.deploy.chart import LEAST, Release
from tests.deploy.workloads import DEPLOY, output_of, run_program
from tests.manual.pages import block, examples
from tests.manual.reader import Reader


@pytest.mark.parametrize(
    ("example", "pod", "expected"),
    [
        (block("deploy.md", "# values.yaml"), "tool-host", "shop:42"),
        (block("deploy.md", "configMap"), "tool-host", "modules/shop.py"),
        (block("artifacts.md", "networkPolicy"), "session-store", "s3.internal.example"),
        (block("temporal.md", "networkPolicy"), "agent-server", "temporal:7233"),
    ],
    ids=str,
)
def test_values_reach_their_pod(example, pod, expected):
    assert expected in json.dumps(Release(LEAST | example.data).pods[pod])


@examples("deploy.md", setting_up="cd deploy/compose")
def test_compose_is_set_up(tmp_path, setting_up):
    reader = Reader(tmp_path)
    file = reader.write(
        "deploy/compose/compose.yaml", (DEPLOY / "compose/compose.yaml").read_text()
    )
    reader.shell(setting_up)

    config = "--file", file, "config", "--format", "json"
    services = json.loads(output_of(run_program("docker-compose", "docker-compose=5", *config)))

    assert services["services"]["tool-host"]["environment"]["MODEL_NAME"] == "large"
    assert "MODEL_API_KEY" in services["services"]["agent-server"]["environment"]
    assert file.with_name(".env").stat().st_mode & 0o077 == 0
